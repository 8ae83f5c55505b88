"""Finds the position of a long vector's maximum or minimum in one pass through it, where the IR spells two."""

from __future__ import annotations

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Type, Value, limits
from zymase.ir.ops import Span
from zymase.native.kinds import is_stored
from zymase.native.own_ops import unset

_NOWHERE = limits(INDEX).max
_BLOCK = 1024
_SHORTEST = 64 * _BLOCK  # The second pass through a shorter one finds it in the cache.


def first_best(positions: Value) -> Value | None:
    """Emit the minimum of `positions`, if that is the first place at which a vector has its best element, or NaN."""
    length = positions.type.static_size or 0
    if positions.rank != 1 or length < _SHORTEST or not (found := _searched(positions)):
        return None
    x, combine = found
    count = length // _BLOCK
    bests = unset(Type(x.dtype, (count + 1,)))
    for place, first, n in ((0, 0, count), (count, length - _BLOCK, 1)):  # The last block overlaps the one before.
        blocks = build.reshape(build.read(x, (Span(first, n * _BLOCK, 1),)), (n, _BLOCK))
        bests = build.update(bests, build.reduce(combine, blocks, [1]), (Span(place, n, 1),))
    start = build.minimum(build.mul(_in_two_passes(bests, combine), _BLOCK), length - _BLOCK)
    return build.add(start, _in_two_passes(build.read(x, (Span(start, _BLOCK, 1),)), combine))


def _in_two_passes(x: Value, combine: ops.Elementwise) -> Value:
    wins = build.either(build.eq(x, build.reduce(combine, x)), build.ne(x, x))
    return build.reduce(ops.MIN, build.select(wins, build.iota(x.shape), _NOWHERE))


def _searched(positions: Value) -> tuple[Value, ops.Elementwise] | None:
    """Recognise what `_in_two_passes` emits, for a vector that is not computed on the way."""
    choice = positions.made_by(ops.SELECT)
    if not (choice and choice.operands[1].made_by(ops.IOTA) and build.number_of(choice.operands[2]) == _NOWHERE):
        return None
    wins = choice.operands[0]
    is_best, *is_nan = either.operands if (either := wins.made_by(ops.OR)) else [wins]
    if not (equal := is_best.made_by(ops.EQ)):
        return None
    x, best = equal.operands[0], build.splat_of(equal.operands[1])
    fold = best and best.made_by(ops.REDUCE)
    nans = [test.operands if (test := mask.made_by(ops.NE)) else None for mask in is_nan]
    if not fold or fold.operands[0] is not x or fold.attrs["combine"] not in (ops.MAX, ops.MIN):
        return None
    is_plain = nans == [(x, x)] or (x.kind in "iu" and not nans)
    return (x, fold.attrs["combine"]) if is_plain and is_stored(x) else None
