"""Sorts short rows by counting, for each element, those that come before it. That needs no branch."""

from __future__ import annotations

import math

from zymase.ir import build, ops, stacks
from zymase.ir.build import both, either, eq, lt, ne
from zymase.ir.core import INDEX, Op, Value

_MOST_COMPARISONS = 2**14  # These take about as long as a visit to Python.


def is_short(op: Op) -> bool:
    if op.definition not in (ops.SORT, ops.ARGSORT) or op.attrs["ranks"] is not None or op.attrs["descending"]:
        return False
    x = op.operands[0]
    shape = x.type.static_shape
    return bool(shape and x.dtype.char in "fdilIL" and 0 < math.prod(shape) * shape[-1] <= _MOST_COMPARISONS)


def spell_out(op: Op, x: Value) -> Value:
    """Equal elements keep their order. Where NumPy's unstable algorithms might not, they are called after all."""
    pairs, last = (*x.shape, x.shape[-1]), x.rank
    mine, other = build.broadcast(x, pairs, range(last)), build.broadcast(x, pairs, [*range(last - 1), last])
    is_less, is_tied = lt(other, mine), eq(other, mine)
    if x.kind == "f":
        is_less = either(is_less, both(ne(mine, mine), eq(other, other)))
        is_tied = either(is_tied, both(ne(mine, mine), ne(other, other)))
    is_earlier_tie = both(is_tied, lt(build.iota(pairs, last), build.iota(pairs, last - 1)))
    ranks = build.reduce(ops.ADD, build.convert(either(is_less, is_earlier_tie), INDEX), [last])
    parts = x if op.definition is ops.SORT else build.iota(x.shape, last - 1)
    arranged = build.scatter(build.zeros(parts.type), parts, stacks.in_each_row(ranks))
    if op.definition is ops.SORT or op.attrs["kind"] == "stable":
        return arranged
    has_ties = build.reduce(ops.OR, is_earlier_tie)
    return build.branch(has_ties, lambda: [build.emit(ops.ARGSORT, x, **op.attrs)], lambda: [arranged])[0]
