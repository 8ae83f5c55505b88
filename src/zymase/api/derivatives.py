"""Derivatives of traced calls: optimise, differentiate, optimise again, and put the result in the trace."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from zymase.api import engines, progress
from zymase.api.budgets import budget_for, held_in_copies
from zymase.api.caching import cached
from zymase.api.compiled import Compiled
from zymase.api.device_array import DeviceArray
from zymase.api.devices import OnDevice
from zymase.api.nans import UNSEEN
from zymase.api.options import Options, require_flag
from zymase.api.pairing import conforming, filled, partners, require_fit, skeletons
from zymase.derive import forward, reverse
from zymase.derive.batching import inline_batched
from zymase.derive.checkpointing.budget import Budget
from zymase.errors import UsersFrames, ZymaseError
from zymase.ir import build, remarks
from zymase.ir.copier import Copier, inline
from zymase.ir.core import Block, Extent, Type, Value
from zymase.ir.stages import run_pass
from zymase.trace import containers
from zymase.trace.context import refuse, tracing
from zymase.trace.guests import as_guest
from zymase.trace.lists import plain
from zymase.trace.operands import dtype_of, is_scalar, value_of
from zymase.trace.python.calls import Traceable
from zymase.trace.python.optional import usable
from zymase.trace.subfunction import Subfunction, distinct_inexact, isolate, without_rows
from zymase.trace.values import Array, array_or_scalar


def _jvp(function: Block, input_count: int, output_count: int, options: Options, mode: str) -> Block:
    inputs, outputs = range(len(function.args) - input_count, len(function.args)), range(output_count)
    jvp = run_pass("jvp", forward.jvp, options.optimise(function), inputs, outputs, mode)
    return options.optimise(jvp, has_tangents=True)


def jvp_of(call: Subfunction, options: Options, mode: str = "forward") -> Block:
    return cached(_jvp, call.function, call.input_count, call.output_count, options, mode)


def _sweeps(
    function: Block, counts: tuple[int, int], options: Options, budget: Budget, may_trust: bool
) -> tuple[reverse.Sweeps, bool]:
    """Also tell whether a tape was taken on trust."""
    jvp, trusted = _jvp(function, *counts, options, "reverse"), list[bool]()
    for listener in remarks.listeners():
        listener.applied(jvp.args, function.args)
    budget = replace(budget, on_trust=functools.partial(trusted.append, True) if may_trust else None)
    return run_pass("transpose", reverse.split, jvp, *counts, budget), any(trusted)


def sweeps_of(call: Subfunction, options: Options) -> tuple[Any, list[Value], Block]:
    """Emit the forward sweep. Return the call's result, the residuals, and the reverse sweep."""
    for listener in remarks.listeners():
        listener.applied(call.function.args, call.operands)
    budget, counts = budget_for(options), (call.input_count, call.output_count)
    terms = replace(budget, on_trust=None), bool(budget.on_trust)
    (first, backward), is_trusted = cached(_sweeps, call.function, counts, options, *terms)
    if is_trusted and budget.on_trust:
        budget.on_trust()
    values, count = inline(first, call.operands), len(call.function.results)
    return call.finish(values[:count]), values[count:], backward


def traced_tree(skeleton: Any, values: Sequence[Value]) -> Any:
    return containers.adopt(filled(skeleton, lambda slot: slot.traced(values)))


def for_each_seed(
    function: Block, fixed: Sequence[Value], seeds: Sequence[Value], count: Extent, shared: int
) -> list[Value]:
    """Emit a function for stacks of `count` seeds. Its first `shared` results do not depend on those."""
    mapped = [False] * len(fixed) + [True] * len(seeds)
    batched = functools.partial(inline_batched, shared=range(shared), effects_once=True)
    return run_pass("vmap", batched, function, [*fixed, *seeds], mapped, count)


def real_scalar(result: Any) -> Any:
    value = usable(result)
    if not (is_scalar(value) or isinstance(value, Array)):
        refuse(f"a gradient needs a real scalar result, but the function returned a {type(value).__name__}")
    if (shape := value_of(value).shape) or dtype_of(value).kind != "f":
        refuse(f"a gradient needs a real scalar result, not {dtype_of(value)} of shape {shape}; sum it, or use vjp")
    return value


class Derivative(Compiled):
    """A derivative with respect to the arguments at `argnums`."""

    def __init__(
        self, function: Callable[..., Any], options: Options, argnums: int | Sequence[int], has_aux: bool
    ) -> None:
        super().__init__(function, options)
        require_flag("has_aux", has_aux)
        self._numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
        if not self._numbers or not all(isinstance(k, Integral) and not isinstance(k, bool) for k in self._numbers):
            raise ZymaseError(f"argnums must be an integer or a tuple of integers, not {argnums!r}")
        self._argnums, self.has_aux = argnums, has_aux

    def value_in(self, result: Any) -> Any:
        """Return the part of the function's result that is differentiated."""
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            refuse("with has_aux=True, the function must return a pair: the value and the auxiliary data")
        return result[0] if self.has_aux else result

    def chosen(self, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[int], tuple[Any, ...]]:
        """Return the arguments, the numbers of the differentiated ones in order, and their skeletons."""
        if not all(-len(args) <= k < len(args) for k in self._numbers):
            refuse(f"argnums={self._argnums!r} does not fit the {len(args)} positional arguments given")
        marked = sorted({k % len(args) for k in self._numbers})
        args = tuple(plain(usable(x)) if k in marked else x for k, x in enumerate(args))
        for k in marked:
            if not distinct_inexact(without_rows(args[k])):
                refuse(f"argument {k} holds no floats, so it has no gradient; pass it as a float or a float array")
        return args, marked, skeletons([args[k] for k in marked], merge_repeats=True)

    def arranged(self, trees: Sequence[Any], marked: list[int], count: int) -> Any:
        """Put a tree for each marked one of `count` arguments in the form that `argnums` has."""
        chosen = tuple(trees[marked.index(k % count)] for k in self._numbers)
        return chosen if isinstance(self._argnums, Sequence) else chosen[0]


class ValueAndGradient(Derivative):
    transform = "value_and_grad"

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        args, marked, trees = self.chosen(args)
        call = isolate(self.target(), args, kwargs, marked, lambda result: real_scalar(self.value_in(result)))
        result, residuals, backward = sweeps_of(call, self._options)
        found = traced_tree(trees, inline(backward, [*residuals, build.full(backward.args[-1].type, 1)]))
        return tuple(result) if self.has_aux else result, self.arranged(found, marked, len(args))


class Gradient(ValueAndGradient):
    transform = "grad"

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        result, gradient = super().traced(*args, **kwargs)
        return (gradient, result[1]) if self.has_aux else gradient


def _snapshot(leaf: Any) -> Any:
    return array_or_scalar(leaf.read()) if isinstance(leaf, Array) else leaf


class ForwardProduct(Compiled):
    """Takes the function as its first argument, so that one of these serves every object of a class."""

    def parameter_names(self) -> list[str]:
        return ["fn", "primals", "tangents"]

    def traced(self, /, *args: Any, **_: Any) -> Any:
        function, primals, tangents = args
        if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)) or len(primals) != len(
            tangents
        ):
            refuse("jvp needs primals and tangents as two tuples of the same length")
        found = partners(skeletons(primals, merge_repeats=True), tangents, "tangents")
        # A tangent is read before the call, which may write to it.
        seeds = {slot.number: (_snapshot(leaf), path) for slot, (leaf, path) in found.items()}
        with held_in_copies(2):
            call = isolate(function, primals, {}, range(len(primals)), lambda result: result)
        # The floats that a partial call holds have no place among the tangents.
        given = [
            conforming(*seeds[k], x.type) if k in seeds else build.zeros(x.type) for k, x in enumerate(call.inputs)
        ]
        values, count = inline(jvp_of(call, self._options), [*call.operands, *given]), len(call.function.results)
        result = call.finish(values[:count])
        return result, traced_tree(skeletons([result], merge_repeats=False)[0], values[count:])


class ReverseProduct(Compiled):
    """Takes the function as its first argument, as `ForwardProduct` does."""

    copies_of_residuals = 2  # The pullback holds one, and compiled code keeps the other as scratch memory.

    def parameter_names(self) -> list[str]:
        return ["fn", *super().parameter_names()]

    def traced(self, /, *given: Any, **_: Any) -> Any:
        function, *args = given
        arguments = skeletons(args, merge_repeats=True)
        call = isolate(function, args, {}, range(len(args)), lambda result: result)
        result, residuals, backward = sweeps_of(call, self._options)
        if self._options.debug_nans:
            UNSEEN.update(set(residuals).difference(map(value_of, distinct_inexact(result))))
        saved, (returned,) = tuple(map(array_or_scalar, residuals)), skeletons([result], merge_repeats=False)
        return result, containers.adopt(Pullback(_Backward(backward, self._options), saved, returned, arguments))


class _Backward:
    """A reverse sweep, which is compiled when it is first run outside a trace."""

    def __init__(self, function: Block, options: Options) -> None:
        self.function, self._options = function, options

    @functools.cached_property
    def run(self) -> engines.Runner:
        with progress.shown("a pullback"):
            return engines.prepare(self.function, self._options, {})

    @functools.cached_property
    def run_on_device(self) -> engines.Runner:
        return OnDevice(self.function, self._options, {})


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
