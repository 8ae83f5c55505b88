"""Spells some ops in simpler ones, for any stage that has no rule of its own for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from zymase.ir import build, ops
from zymase.ir.build import absolute, add, apply, convert, div, eq, le, lt, mul, ne, select, sub
from zymase.ir.copier import Copier, inline
from zymase.ir.core import Block, DType, Extent, Op, OpDef, Type, Value, limits
from zymase.ir.ops import Padding, Sliding, Span

Expansion: TypeAlias = Callable[..., "Value | Sequence[Value]"]

EXPANSIONS: dict[OpDef, Expansion] = {}
"""Each takes an op's operands and attributes, and emits what computes its results."""


def expand_op(op: Op, operands: Sequence[Value]) -> Sequence[Value]:
    """Emit the expansion of `op`, for new operands of the same types. It may hold other ops that expand."""
    results = EXPANSIONS[op.definition](*operands, **op.attrs)
    return [results] if isinstance(results, Value) else results


def expand(function: Block, chosen: Callable[[Op], bool] = lambda op: True) -> Block:
    """Replace the chosen ops that have an expansion, until none is left."""
    while found := {op for op in function.walk() if op.definition in EXPANSIONS and chosen(op)}:
        function = _Expander(found).copy_function(function)
    return function


class _Expander(Copier):
    def __init__(self, chosen: set[Op]) -> None:
        super().__init__()
        self.chosen = chosen

    def copy_op(self, op: Op) -> None:
        if op in self.chosen:
            self.bind(op.results, expand_op(op, self.all(op.operands)))
        else:
            super().copy_op(op)


_expands = ops.registrar(EXPANSIONS)

EXPANSIONS[ops.COMPOSITE] = lambda *operands, body, spelling: inline(body, operands)
EXPANSIONS[ops.STRONG_MUL] = lambda a, b: select(eq(b, 0), 0, build.scale(a, b))
EXPANSIONS[ops.RSQRT] = lambda x: div(1, build.sqrt(x))
EXPANSIONS[ops.LOGISTIC] = lambda x: div(1, add(1, build.exp(build.neg(x))))
EXPANSIONS[ops.IS_FINITE] = lambda x: eq(sub(x, x), 0)


@_expands(ops.ROUND_AWAY)
def _round_away(x: Value) -> Value:
    whole = apply(ops.TRUNC, x)
    return select(le(0.5, absolute(sub(x, whole))), add(whole, apply(ops.SIGN, x)), whole)


@_expands(ops.SATURATE)
def _saturate(x: Value, *, dtype: DType) -> Value:
    x, low, high = x if x.dtype.itemsize > 2 else convert(x, np.float32), int(limits(dtype).min), int(limits(dtype).max)
    inside = convert(select(eq(x, x), apply(ops.MAX, x, float(low)), 0), dtype)
    return select(le(high + 1.0, x), high, inside)


@_expands(ops.SHIFT_RIGHT_LOGICAL)
def _shift_right_logical(a: Value, b: Value) -> Value:
    unsigned = ops.unsigned_dtype(a.dtype)
    return convert(apply(ops.SHIFT_RIGHT, convert(a, unsigned), convert(b, unsigned)), a.dtype)


@_expands(ops.TRUNC_DIV)
def _trunc_div(a: Value, b: Value) -> Value:
    rounded_down = build.both(ne(apply(ops.MOD, a, b), 0), ne(lt(a, 0), lt(b, 0)))
    quotient = add(apply(ops.FLOOR_DIV, a, b), convert(rounded_down, a.dtype))
    return select(eq(b, 0), build.invert(build.zeros(a.type)), quotient)


@_expands(ops.TRUNC_MOD)
def _trunc_mod(a: Value, b: Value) -> Value:
    return sub(a, mul(apply(ops.TRUNC_DIV, a, b), b))


@_expands(ops.PAD)
def _pad(x: Value, fill: Value, *, padding: tuple[Padding, ...]) -> Value:
    sizes = cast("tuple[int, ...]", x.shape)
    kept, places = zip(*map(Padding.survivors, padding, sizes), strict=True) if padding else ((), ())
    blank = build.broadcast(fill, tuple(map(Padding.applied_to, padding, sizes)))
    return build.update(blank, build.read(x, build.window(kept)), build.window(places)) if all(kept) else blank


def over_grid(
    counts: Sequence[int], initial: Sequence[Value], body: Callable[..., Sequence[Value]], *, unrolled: int = 9
) -> Sequence[Value]:
    """Emit `body(index, *carried)` for each index of a grid: in line for a few, and otherwise as loops."""

    def along(index: tuple[Extent, ...], carried: Sequence[Value]) -> Sequence[Value]:
        if len(index) == len(counts):
            return body(index, *carried)
        if math.prod(counts) > unrolled:
            return build.loop(counts[len(index)], carried, lambda k, *values: along((*index, k), values))
        for k in range(counts[len(index)]):
            carried = along((*index, k), carried)
        return carried

    return along((), initial)


@_expands(ops.CONVOLVE)
def _convolve(x: Value, kernel: Value, *, sliding: tuple[Sliding, ...]) -> Value:
    """Take one product for each point of the kernel, or for each point of the result if those are fewer."""
    result = cast(Type, ops.CONVOLVE.infer(x, kernel, sliding=sliding))
    places, points = cast("tuple[Any, Any]", (result.shape[1:-2], kernel.shape[:-3]))
    rank = len(sliding)
    if 0 in result.shape or 0 in kernel.shape:
        return build.zeros(result)
    x = build.pad(x, 0, (Padding(), *(axis.padding for axis in sliding), Padding(), Padding()))

    def patch(index: Sequence[Extent], spacing: Sequence[int], sizes: Sequence[int], steps: Sequence[int]) -> Value:
        spans = map(Span, (build.total(pair) for pair in zip(spacing, index, strict=True)), sizes, steps)
        return build.read(x, (*ops.whole(x.shape[:1]), *spans, *ops.whole(x.shape[-2:])))

    strides, dilations = [axis.stride for axis in sliding], [axis.dilation for axis in sliding]

    def add_point(index: Sequence[Extent], total: Value) -> list[Value]:
        weights = build.read(kernel, (*map(Span, index), *ops.whole(kernel.shape[-3:])))
        term = build.dot(patch(index, dilations, places, strides), weights, ([rank + 2], [0]), ([rank + 1], [1]))
        return [add(total, build.move_axis(term, 0, -2))]

    def set_place(index: Sequence[Extent], out: Value) -> list[Value]:
        contract = ([*range(1, rank + 1), rank + 2], range(rank + 1))
        part = build.dot(patch(index, strides, points, dilations), kernel, contract, ([rank + 1], [rank + 1]))
        window = (*ops.whole(out.shape[:1]), *map(Span, index), *ops.whole(out.shape[-2:]))
        return [build.update(out, build.move_axis(part, 0, -2), window)]

    counts, step = (points, add_point) if math.prod(points) <= math.prod(places) else (places, set_place)
    return over_grid(counts, [build.zeros(result)], step)[0]
