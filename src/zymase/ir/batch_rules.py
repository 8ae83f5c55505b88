"""How each op runs for a whole batch of examples at once.

A value that varies between the examples becomes a *stack*, with one more axis. That is the first, except
in a growable array, where it follows the axis that grows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from zymase.ir import build, ops, stacks
from zymase.ir.build import convert, lt, select
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Extent, Op, OpDef, Shape, Type, Value, as_value, constant
from zymase.ir.ops import Padding, Span, Window


class Batch(Copier):
    """Maps each `varying` value to its stack, and any other to the one value that all examples share."""

    def __init__(self, size: Extent, varying: set[Value]) -> None:
        super().__init__()
        self.size, self.varying = size, varying

    def stacked_type(self, old: Value) -> Type:
        shape, axis = self.shape(old.shape), old.type.growable
        return Type(old.dtype, (*shape[:axis], self.size, *shape[axis:]))

    def stack(self, old: Value) -> Value:
        """Return the stack of a value, even if it does not vary."""
        if old in self.varying:
            return self[old]
        if not old.type.growable:
            return build.broadcast(self[old], self.stacked_type(old).shape)
        if old.made_by(ops.GROWABLE):
            return build.zeros(self.stacked_type(old))
        rows = build.contents(self[old])
        return build.growable(build.move_axis(build.broadcast(rows, (self.size, *rows.shape)), 0, 1))

    def example(self, old: Value, number: Extent) -> Value:
        """Return what one example has for a value."""
        if old not in self.varying:
            return self[old]
        if not old.type.growable:
            return stacks.part(self[old], Span(number), 0)
        return build.growable(stacks.part(build.contents(self[old]), Span(number), 1))

    def first(self, mask: Value) -> Value:
        """Return the number of the first example that `mask` holds for."""
        return build.reduce(ops.MIN, select(mask, build.iota(mask.shape), as_value(build.total(self.size, -1))))


Results: TypeAlias = "Value | Sequence[Value] | None"
Rule: TypeAlias = Callable[[Batch, Op], Results]

RULES: dict[OpDef, Rule] = {}
"""A rule gets an op with a varying operand. It emits the stacks of the results, or returns None to ask for a loop."""

_rule = ops.registrar(RULES)


def _shifted(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


def rule_of(definition: OpDef) -> Rule | None:
    return _on_stacks if isinstance(definition, ops.Elementwise) else RULES.get(definition)


@_rule(ops.CHOLESKY, ops.CHOLESKY_OR_NAN, ops.DET, ops.SLOGDET, ops.LU, ops.EIGH, ops.EIG, ops.PINV)
@_rule(ops.SORT, ops.ARGSORT, ops.FFT)
def _on_stacks(batch: Batch, op: Op) -> Results:
    """The rule of an op that takes any leading axes."""
    return stacks.emit(op.definition, *map(batch.stack, op.operands), **op.attrs)


@_rule(ops.SVD, ops.QR, ops.EXTEND)
def _on_first_stack(batch: Batch, op: Op) -> Results:
    return stacks.emit(op.definition, batch.stack(op.operands[0]), *batch.all(op.operands[1:]), **op.attrs)


@_rule(ops.CALL)
def _call(batch: Batch, op: Op) -> Results:
    callee: ops.Opaque = op.attrs["callee"]
    return callee.batched(batch.all(op.operands), [x in batch.varying for x in op.operands], batch.size)


# Whole arrays


@_rule(ops.BROADCAST)
def _broadcast(batch: Batch, op: Op) -> Results:
    return build.broadcast(batch[op.operands[0]], batch.stacked_type(op.result).shape, (0, *_shifted(op.attrs["axes"])))


@_rule(ops.TRANSPOSE)
def _transpose(batch: Batch, op: Op) -> Results:
    return build.transpose(batch[op.operands[0]], (0, *_shifted(op.attrs["order"])))


@_rule(ops.RESHAPE)
def _reshape(batch: Batch, op: Op) -> Results:
    return build.reshape(batch[op.operands[0]], batch.stacked_type(op.result).shape)


@_rule(ops.CONCATENATE)
def _concatenate(batch: Batch, op: Op) -> Results:
    total, *parts = op.operands
    return build.emit(ops.CONCATENATE, batch[total], *map(batch.stack, parts), axis=op.attrs["axis"] + 1)


@_rule(ops.REDUCE)
def _reduce(batch: Batch, op: Op) -> Results:
    return build.reduce(op.attrs["combine"], batch[op.operands[0]], _shifted(op.attrs["axes"]))


@_rule(ops.PAD)
def _pad(batch: Batch, op: Op) -> Results:
    x, fill = op.operands
    if fill in batch.varying or isinstance(batch.size, Value):
        return None
    return build.pad(batch[x], batch[fill], (Padding(), *op.attrs["padding"]))


# Products and solves. An operand that the examples share is not repeated.


@_rule(ops.DOT)
def _dot(batch: Batch, op: Op) -> Results:
    varies = [x in batch.varying for x in op.operands]
    contract, paired = (
        [_shifted(axes) if moves else axes for axes, moves in zip(op.attrs[name], varies, strict=True)]
        for name in ("contract", "batch")
    )
    if all(varies):
        return build.dot(batch[op.operands[0]], batch[op.operands[1]], contract, [(0, *axes) for axes in paired])
    landing = len(paired[0]) if varies[0] else op.operands[0].rank - len(contract[0])
    return build.move_axis(build.dot(batch[op.operands[0]], batch[op.operands[1]], contract, paired), landing, 0)


def _merged(stack: Value, axis: int) -> Value:
    """Fold the axis of the examples into the one that is number `axis` of each, as its slower part."""
    x = build.move_axis(stack, 0, axis)
    return build.reshape(x, (*x.shape[:axis], build.product(x.shape[axis : axis + 2]), *x.shape[axis + 2 :]))


def _unmerged(x: Value, axis: int, stacked: Shape) -> Value:
    size, *shape = stacked
    return build.move_axis(build.reshape(x, (*shape[:axis], size, *shape[axis:])), axis, 0)


@_rule(ops.CONVOLVE)
def _convolve(batch: Batch, op: Op) -> Results:
    """The examples become more images, more output features or more groups."""
    (x, kernel), last = op.operands, op.result.rank - 1
    if isinstance(batch.size, Value):
        return None
    if kernel not in batch.varying:
        operands, axis = (_merged(batch[x], 0), batch[kernel]), 0
    elif x not in batch.varying:
        operands, axis = (batch[x], _merged(batch[kernel], last)), last
    else:
        operands, axis = (_merged(batch[x], last - 1), _merged(batch[kernel], last - 1)), last - 1
    return _unmerged(build.emit(ops.CONVOLVE, *operands, **op.attrs), axis, batch.stacked_type(op.result).shape)


@_rule(ops.SOLVE, ops.TRIANGULAR_SOLVE)
def _solve(batch: Batch, op: Op) -> Results:
    a, b = op.operands
    if a in batch.varying:
        return _on_stacks(batch, op)
    solved = build.emit(op.definition, batch[a], _merged(batch[b], b.rank - 1), **op.attrs)
    return _unmerged(solved, b.rank - 1, batch[b].shape)


# Windows


def is_scattered(op: Op, varying: set[Value]) -> bool:
    """Tell whether the window of a read or a write starts at another place in each example."""
    return any(span.start in varying for span in ops.window_of(op))


def _for_all_examples(batch: Batch, op: Op) -> tuple[Window, int]:
    """Add the examples to a window that they share. Also return their axis in the part that it covers."""
    window, axis = [span.renamed(batch.shape) for span in ops.window_of(op)], op.operands[0].type.growable
    window.insert(axis, Span(0, batch.size, 1))
    return tuple(window), len(ops.window_shape(tuple(window[:axis])))


def scattered_positions(batch: Batch, op: Op) -> list[Value]:
    """List the positions in a scattered window, up to the last axis that it does not cover whole."""
    window = list(ops.window_of(op))
    while window[-1] == Span(0, op.operands[0].shape[len(window) - 1], 1):
        window.pop()
    shape = (batch.size, *batch.shape(ops.window_shape(tuple(window))))
    positions, axes = [], iter(range(1, len(shape)))
    for start, _, step in window:
        starts = build.broadcast(batch.stack(as_value(start)), shape, [0])
        positions.append(build.add(starts, build.mul(build.iota(shape, next(axes)), step)) if step else starts)
    return positions


def _with_numbers(positions: Sequence[Value]) -> list[Value]:
    return [build.iota(positions[0].shape, 0), *positions]


def _gathered(batch: Batch, x: Value, positions: Sequence[Value]) -> Value:
    array = build.contents(batch[x]) if x.type.growable else batch[x]
    if x not in batch.varying:
        return build.gather(array, positions)
    return build.gather(build.move_axis(array, x.type.growable, 0), _with_numbers(positions))


@_rule(ops.SLICE)
def _slice(batch: Batch, op: Op) -> Results:
    if is_scattered(op, batch.varying):
        return _gathered(batch, op.operands[0], scattered_positions(batch, op))
    window, axis = _for_all_examples(batch, op)
    return build.move_axis(build.read(batch[op.operands[0]], window), axis, 0)


@_rule(ops.UPDATE, ops.ACCUMULATE)
def _write(batch: Batch, op: Op) -> Results:
    x, part, adds = batch.stack(op.operands[0]), batch.stack(op.operands[1]), op.definition is ops.ACCUMULATE
    if is_scattered(op, batch.varying):
        return build.scatter(x, part, _with_numbers(scattered_positions(batch, op)), ops.ADD if adds else None)
    window, axis = _for_all_examples(batch, op)
    return (build.accumulate if adds else build.update)(x, build.move_axis(part, 0, axis), window)


@_rule(ops.GATHER)
def _gather(batch: Batch, op: Op) -> Results:
    return _gathered(batch, op.operands[0], [batch.stack(p) for p in op.operands[1:]])


@_rule(ops.SCATTER)
def _scatter(batch: Batch, op: Op) -> Results:
    x, parts, *positions = map(batch.stack, op.operands)
    return build.scatter(x, parts, _with_numbers(positions), op.attrs["combine"])


@_rule(ops.APPEND)
def _append(batch: Batch, op: Op) -> Results:
    x, rows = map(batch.stack, op.operands)
    return build.emit(ops.APPEND, x, build.move_axis(rows, 0, 1))


@_rule(ops.LENGTH)
def _length(batch: Batch, op: Op) -> Results:
    return as_value(build.length(batch[op.operands[0]]))


# Checks


def _require(batch: Batch, holds: Value, failure: Any, shown: Sequence[Value]) -> None:
    """Fail as the first example for which a check does not hold."""

    def fail() -> list[Value]:
        number = batch.first(build.invert(holds))
        current().emit(ops.CHECK, [constant(False), *(batch.example(x, number) for x in shown)], {"failure": failure})
        return []

    if batch.varying.isdisjoint(shown):
        build.check(holds, failure, *batch.all(shown))
    else:
        build.branch(build.reduce(ops.AND, holds), list, fail)


@_rule(ops.CHECK)
def _check(batch: Batch, op: Op) -> Results:
    _require(batch, batch.stack(op.operands[0]), op.attrs["failure"], op.operands[1:])
    return []


@_rule(ops.POSITION)
def _position(batch: Batch, op: Op) -> Results:
    index, extent = map(batch.stack, op.operands)
    inside = build.both(build.le(build.neg(extent), index), lt(index, extent))
    _require(batch, inside, ops.out_of_bounds(op.attrs["axis"]), op.operands)
    return select(lt(index, 0), build.add(index, extent), index)


@_rule(ops.CHECKED)
def _checked(batch: Batch, op: Op) -> Results:
    """A result that has wrapped around is at least 2**64 away from the true one, which floats can tell."""
    operands, combine = [batch.stack(x) for x in op.operands], op.attrs["combine"]
    result, rough = build.apply(combine, *operands), build.apply(combine, *(convert(x, float) for x in operands))
    build.check(lt(build.absolute(build.sub(rough, convert(result, float))), 2.0**63), ops.INT_OVERFLOW)
    return result
