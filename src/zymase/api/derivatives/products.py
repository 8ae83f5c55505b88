"""`jvp`, `vjp` and its pullback.

Each takes the function as its first argument, so that one compiled function serves every object of a class.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from zymase.api import engines, progress
from zymase.api.budgets import held_in_copies
from zymase.api.compiled import Compiled
from zymase.api.derivatives.gradients import without_aux
from zymase.api.derivatives.pairing import conforming, filled, partners, require_fit, skeletons, traced_tree
from zymase.api.derivatives.sweeps import jvp_of, sweeps_of
from zymase.api.device_array import DeviceArray
from zymase.api.devices import OnDevice
from zymase.api.nans import UNSEEN
from zymase.api.options import Options
from zymase.errors import UsersFrames, ZymaseError
from zymase.ir import build
from zymase.ir.copier import Copier, inline
from zymase.ir.core import Block, Type
from zymase.trace import containers
from zymase.trace.context import refuse, tracing
from zymase.trace.guests import as_guest
from zymase.trace.operands import is_scalar, value_of
from zymase.trace.python.calls import Traceable
from zymase.trace.subfunction import distinct_inexact, isolate
from zymase.trace.values import Array, array_or_scalar


def _snapshot(leaf: Any) -> Any:
    return array_or_scalar(leaf.read()) if isinstance(leaf, Array) else leaf


def _split(result: Any, has_aux: bool) -> tuple[Any, ...]:
    return tuple(result) if has_aux else (result,)


class ForwardProduct(Compiled):
    def parameter_names(self) -> list[str]:
        return ["fn", "primals", "tangents"]

    def traced(self, /, *args: Any, has_aux: bool = False, **_: Any) -> Any:
        function, primals, tangents = args
        are_sequences = isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)
        if not are_sequences or len(primals) != len(tangents):
            refuse("jvp needs primals and tangents as two tuples of the same length")
        found = partners(skeletons(primals, merge_repeats=True), tangents, "tangents")
        # A tangent is read before the call, which may write to it.
        seeds = {slot.number: (_snapshot(leaf), path) for slot, (leaf, path) in found.items()}
        with held_in_copies(2):
            call = isolate(function, primals, {}, range(len(primals)), lambda result: without_aux(result, has_aux))
        # The floats that a partial call holds have no place among the tangents.
        given = [
            conforming(*seeds[k], x.type) if k in seeds else build.zeros(x.type) for k, x in enumerate(call.inputs)
        ]
        values, count = inline(jvp_of(call, self.options), [*call.operands, *given]), len(call.function.results)
        result, *aux = _split(call.finish(values[:count]), has_aux)
        return result, traced_tree(skeletons([result], merge_repeats=False)[0], values[count:]), *aux


class ReverseProduct(Compiled):
    copies_of_residuals = 2  # The pullback holds one, and compiled code keeps the other as scratch memory.

    def parameter_names(self) -> list[str]:
        return ["fn", *super().parameter_names()]

    def traced(self, /, *given: Any, has_aux: bool = False, **_: Any) -> Any:
        function, *args = given
        arguments = skeletons(args, merge_repeats=True)
        call = isolate(function, args, {}, range(len(args)), lambda result: without_aux(result, has_aux))
        whole, residuals, backward = sweeps_of(call, self.options)
        result, *aux = _split(whole, has_aux)
        if self.options.debug_nans:
            UNSEEN.update(set(residuals).difference(map(value_of, distinct_inexact(result))))
        saved, (returned,) = tuple(map(array_or_scalar, residuals)), skeletons([result], merge_repeats=False)
        return result, containers.adopt(Pullback(_Backward(backward, self.options), saved, returned, arguments)), *aux


class _Backward:
    """A reverse sweep, which is compiled when it is first run outside a trace."""

    def __init__(self, function: Block, options: Options) -> None:
        self.function, self.options = function, options

    @functools.cached_property
    def run(self) -> engines.Runner:
        with progress.shown("a pullback"):
            return engines.prepare(self.function, self.options, {})

    @functools.cached_property
    def run_on_device(self) -> engines.Runner:
        return OnDevice(self.function, self.options, {})


class Pullback(Traceable, containers.PlainObject):
    """Maps a cotangent of the result to a tuple of the arguments' cotangents. It can be called many times."""

    def __init__(
        self, backward: _Backward, residuals: tuple[Any, ...], result: Any, arguments: tuple[Any, ...]
    ) -> None:
        self._backward, self._residuals, self._result, self._arguments = backward, residuals, result, arguments

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        function, copier = self._backward.function, Copier()
        leaves = [
            *((x, "a residual") for x in self._residuals),
            *partners(self._result, _only(args, kwargs), "the cotangent").values(),
        ]
        for param, (leaf, path) in zip(function.args, leaves, strict=True):
            copier.new[param] = conforming(leaf, path, copier.type(param.type))
        return traced_tree(self._arguments, inline(function, copier.all(function.args)))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if tracing():
            return self.traced(*args, **kwargs)
        with UsersFrames():
            return self._run(_only(args, kwargs))

    def _run(self, cotangent: Any) -> Any:
        params, seeds = self._backward.function.args, partners(self._result, cotangent, "the cotangent").values()
        if any(map(as_guest, (*self._residuals, *(leaf for leaf, _ in seeds)))):
            raise ZymaseError("this pullback cannot take JAX's arrays; use jax.vjp of a zy.jit function")
        known = dict(zip(params, self._residuals, strict=False))
        for param, (leaf, path) in zip(params[len(known) :], seeds, strict=True):
            shape = tuple(n if isinstance(n, int) else int(known[n]) for n in param.shape)
            is_array = type(leaf) in (np.ndarray, DeviceArray)
            dtype = leaf.dtype if is_array else np.asarray(leaf).dtype if is_scalar(leaf) else None
            require_fit(dtype, getattr(leaf, "shape", ()), Type(param.dtype, shape), path)
        args = [*self._residuals, *(leaf for leaf, _ in seeds)]
        on_device = any(isinstance(x, DeviceArray) for x in args)
        results = (self._backward.run_on_device if on_device else self._backward.run)(args)
        return filled(self._arguments, lambda slot: slot.plain(results))


def _only(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) != 1 or kwargs:
        raise ZymaseError("a pullback takes one cotangent, with the structure of the function's result")
    return args[0]
