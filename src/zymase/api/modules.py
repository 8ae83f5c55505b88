"""From StableHLO to StableHLO: optimising a module, and differentiating one of its functions."""

from __future__ import annotations

import functools
from collections.abc import MutableMapping, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from zymase.api.budgets import budget_for
from zymase.api.derivatives.sweeps import optimised_jvp
from zymase.api.options import Options
from zymase.derive import reverse
from zymase.errors import ZymaseError
from zymase.ir import build
from zymase.ir.builder import function as new_function
from zymase.ir.copier import inline
from zymase.ir.core import Block, Value
from zymase.ir.stages import run_pass

if TYPE_CHECKING:
    from zymase.rewrite.pipeline import Pipeline
    from zymase.stablehlo.source import Source

_Module = TypeVar("_Module")


def optimize_module(module: _Module, pipeline: str | None = None) -> _Module:
    """Optimise every function of a StableHLO module, with the default pipeline or the one that a string describes.

    Text gives text, bytecode gives bytecode, and a portable artifact gives one of the same version. A jaxlib
    `ir.Module` is changed in place and returned.
    """
    from zymase.rewrite.pipeline import parse

    return optimised(module, parse(pipeline))


def optimised(module: _Module, pipeline: Pipeline) -> _Module:
    """`optimize_module`, for a pipeline that has been parsed."""
    # Imported here, so that importing Zymase does not load JAX.
    from zymase.stablehlo.source import parsed

    with parsed(module) as source:
        optimise_in_place(source, pipeline)
        return module if source.module is module else cast(_Module, source.written())


def optimise_in_place(source: Source, pipeline: Pipeline, stats: MutableMapping[str, int] | None = None) -> None:
    """`stats` gains the number of times that each pattern fired."""
    from zymase.stablehlo.modules import transform_functions

    transform = functools.partial(transform_functions, inlines=pipeline.inlines, drops_symbols=pipeline.drops_symbols)
    run_pass("module", transform, source, lambda function: pipeline.run(function, stats))


def inexact_places(values: Sequence[Value]) -> list[int]:
    """Return the numbers of the values that hold real or complex floats."""
    return [k for k, x in enumerate(values) if x.kind in "fc"]


def has_gradient(function: Block) -> bool:
    """Tell whether a function's only inexact result is a real scalar."""
    inexact = [function.results[k] for k in inexact_places(function.results)]
    return len(inexact) == 1 and inexact[0].kind == "f" and not inexact[0].shape


def derivative(function: Block, inputs: Sequence[int], options: Options, *, forwards: bool, with_value: bool) -> Block:
    """Differentiate a function's inexact results with respect to the arguments numbered `inputs`.

    The derivative takes the function's arguments, and then the tangents of those, or the results' cotangents. A
    gradient takes no cotangent. It gives the function's results first if `with_value`.
    """
    outputs, arg_count, result_count = inexact_places(function.results), len(function.args), len(function.results)
    if not (inputs and outputs):
        raise ZymaseError(f"the function has no derivative, as no {'result' if inputs else 'argument'} holds floats")
    jvp = optimised_jvp(function, inputs, outputs, options, "forward" if forwards else "reverse")
    first_kept = 0 if with_value else result_count
    if forwards:
        return options.optimise(Block(jvp.args, jvp.ops, jvp.results[first_kept:]))
    first, backward = run_pass("transpose", reverse.split, jvp, len(inputs), len(outputs), budget_for(options))
    seed_types = [function.results[k].type for k in outputs]

    def both_sweeps(*args: Value) -> list[Value]:
        values = inline(first, args[:arg_count])
        seeds = args[arg_count:] or [build.full(seed_types[0], 1)]
        return [*values[first_kept:result_count], *inline(backward, [*values[result_count:], *seeds])]

    types = [x.type for x in function.args] + ([] if has_gradient(function) else seed_types)
    return options.optimise(new_function(types, both_sweeps))
