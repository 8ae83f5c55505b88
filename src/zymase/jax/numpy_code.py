"""Runs a traced NumPy function whose inputs include arrays of JAX's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from zymase.api.engines import Runner
from zymase.api.options import Options
from zymase.errors import ZymaseError
from zymase.jax import widths
from zymase.jax.functions import Function
from zymase.jax.primitive import bind, prepared
from zymase.trace.library.draws import has_draws
from zymase.trace.program import Program
from zymase.trace.structure import Flattener


def runner_for_jax(
    program: Program, inputs: Flattener, options: Options, name: str, prepare: Callable[[], Runner]
) -> Runner:
    """Arrays that are at hand on the CPU need nothing of JAX: the usual runner, from `prepare`, reads them in place."""
    if inputs.is_abstract:
        return _as_primitive(program, inputs, options, name)
    runner = prepare()

    def run(args: Sequence[Any]) -> list[Any]:
        return [x if k in program.writes else widths.for_jax(np.asarray(x)) for k, x in enumerate(runner(args))]

    return run


def _as_primitive(program: Program, inputs: Flattener, options: Options, name: str) -> Runner:
    block = program.function
    if inputs.has_residents:
        raise ZymaseError(f"under JAX, {name} cannot take a DeviceArray; pass jax.dlpack.from_dlpack(...) of it")
    if options.debug_nans:
        raise ZymaseError(f"debug_nans cannot follow JAX's transformations of {name}; call it on NumPy's arrays")
    if program.writes:
        raise ZymaseError(f"under JAX, {name} cannot write to a NumPy array from outside; write to a copy")
    if any(x.type.static_shape is None for x in block.results):
        raise ZymaseError(f"under JAX, the shapes of the results of {name} must not depend on the data")
    if has_draws(block):
        raise ZymaseError(f"JAX may repeat or drop a call of {name}, so draw its random numbers outside, and pass them")
    # The native engine is the one that is held to NumPy's answers under JAX's compiler options.
    options = replace(options, backend="native") if options.backend == "auto" else options
    is_numpys = [source.leaves[0] not in inputs.guests for source in program.sources]

    @functools.cache
    def function(is_64_bit: bool) -> tuple[Function, list[bool]]:
        in_words = [flag and widths.is_too_wide(x.dtype) for x, flag in zip(block.args, is_numpys, strict=True)]
        return prepared(widths.taking_words(widths.checking_results(block), in_words), options, name), in_words

    def run(args: Sequence[Any]) -> list[Any]:
        callee, in_words = function(widths.is_64_bit())
        operands = []
        for x, param, type, from_numpy, as_words in zip(
            args, block.args, callee.params, is_numpys, in_words, strict=True
        ):
            # JAX may read an array later, or keep it as a constant, so it gets a copy.
            array: Any = np.array(x, param.dtype, order="C") if from_numpy else jnp.asarray(x, type.dtype)
            operands.append(widths.data_in_words(array) if as_words else array)
        return bind(callee, operands)

    return run
