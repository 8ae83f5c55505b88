"""The transpose of each linear op: how its result's cotangent adds to its operands' cotangents."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from zymase.errors import ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.analysis import unreshaped
from zymase.ir.core import Op, OpDef, Shape, Type, Value, as_extent
from zymase.ir.ops import Span, Window


class Adjoints:
    """One accumulator for each linear value, which reads add into. A missing one is zero.

    Reshapes share one accumulator, so that reading an element of one stays cheap. A growable accumulator
    is read as if zeros followed its last row. `primal` gives the value that the forward sweep had.
    """

    def __init__(self, linear: set[Value], primal: Callable[[Value], Value]) -> None:
        self.linear = linear
        self.primal = primal
        self.sums: dict[Value, Value] = {}

    def shape(self, shape: Shape) -> Shape:
        return tuple(n if isinstance(n, int) else as_extent(self.primal(n)) for n in shape)

    def window(self, op: Op) -> Window:
        return tuple(span.renamed(self.shape) for span in ops.window_of(op))

    def zeros(self, value: Value) -> Value:
        return build.zeros(Type(value.dtype, self.shape(value.shape)))

    def get(self, value: Value) -> Value:
        total = self.sums.get(unreshaped(value))
        return build.reshape(total, self.shape(value.shape)) if total else self.zeros(value)

    def put(self, value: Value, total: Value) -> None:
        owner = unreshaped(value)
        self.sums[owner] = build.reshape(total, self.shape(owner.shape))

    def add(self, value: Value, cotangent: Callable[[], Value]) -> None:
        if value not in self.linear:
            return
        term = cotangent()
        if unreshaped(value) not in self.sums:
            self.put(value, term)
        elif term.type.growable:
            rows = build.contents(term)
            self.add_into(value, rows, ops.whole(rows.shape))
        else:
            self.put(value, build.add(self.get(value), term))

    def add_into(self, value: Value, part: Value, window: Window) -> None:
        self.put(value, build.accumulate(_covering(self.get(value), window), part, window))


def _covering(x: Value, window: Window) -> Value:
    """Give a growable accumulator enough rows for a window."""
    if not x.type.growable:
        return x
    start, size, step = window[0]
    return build.emit(ops.EXTEND, x, build.total(start, (step, size) if step > 0 else 1))


Rule: TypeAlias = Callable[[Adjoints, Op, Value], None]

RULES: dict[OpDef, Rule] = {}

rule = ops.registrar(RULES)


def transpose_call(adjoints: Adjoints, op: Op) -> None:
    cotangents = [adjoints.sums.pop(result, None) for result in op.results]
    if not any(cotangents):
        return
    linear = [x in adjoints.linear for x in op.operands]
    operands = [adjoints.zeros(x) if x in adjoints.linear else adjoints.primal(x) for x in op.operands]
    try:
        terms = op.attrs["callee"].transpose(operands, linear, cotangents)
    except ZymaseError as error:
        raise located(error, op.position) from None
    for operand, term in zip(op.operands, terms, strict=True):
        if term:
            adjoints.add(operand, lambda: term)  # noqa: B023


def _each(definition: OpDef, *parts: Callable[[Op, Value], Value]) -> None:
    """Define a rule that needs no primal, from what each operand receives."""

    @rule(definition)
    def transpose(adjoints: Adjoints, op: Op, ct: Value) -> None:
        for operand, part in zip(op.operands, parts, strict=False):
            adjoints.add(operand, lambda: part(op, ct))  # noqa: B023


def _same(op: Op, ct: Value) -> Value:
    return ct


def _negated(op: Op, ct: Value) -> Value:
    return build.neg(ct)


_each(ops.ADD, _same, _same)
_each(ops.SUB, _same, _negated)
_each(ops.NEG, _negated)
_each(ops.EXTEND, _same)
_each(ops.CONVERT, lambda op, ct: build.convert(ct, op.operands[0].dtype))
_each(ops.REAL, lambda op, ct: build.apply(ops.COMPLEX, ct, 0))
_each(ops.IMAG, lambda op, ct: build.apply(ops.COMPLEX, 0, ct))
_each(ops.COMPLEX, lambda op, ct: build.real(ct), lambda op, ct: build.imag(ct))
_each(ops.TRANSPOSE, lambda op, ct: build.transpose(ct, build.inverse_order(op.attrs["order"])))
_each(ops.BROADCAST, lambda op, ct: build.reduce(ops.ADD, ct, ops.other_axes(ct.rank, op.attrs["axes"])))


@rule(ops.MUL, ops.SCALE, ops.STRONG_MUL)
def _product(adjoints: Adjoints, op: Op, ct: Value) -> None:
    x, factor = op.operands if op.operands[0] in adjoints.linear else op.operands[::-1]
    adjoints.add(x, lambda: build.apply(op.definition, ct, build.conj(adjoints.primal(factor))))


@rule(ops.SELECT)
def _select(adjoints: Adjoints, op: Op, ct: Value) -> None:
    condition = adjoints.primal(op.operands[0])
    adjoints.add(op.operands[1], lambda: build.select(condition, ct, 0))
    adjoints.add(op.operands[2], lambda: build.select(condition, 0, ct))


@rule(ops.REDUCE)
def _sum(adjoints: Adjoints, op: Op, ct: Value) -> None:
    x = op.operands[0]
    adjoints.add(x, lambda: build.broadcast(ct, adjoints.shape(x.shape), ops.other_axes(x.rank, op.attrs["axes"])))


@rule(ops.CONCATENATE)
def _concatenate(adjoints: Adjoints, op: Op, ct: Value) -> None:
    axis, span = op.attrs["axis"], Span(0, 0, 1)
    for part in op.operands[1:]:
        span = Span(build.total(span.start, span.size), adjoints.shape(part.shape)[axis], 1)
        adjoints.add(part, lambda: build.read(ct, build.along(ct.shape, axis, span)))  # noqa: B023


@rule(ops.PAD)
def _pad(adjoints: Adjoints, op: Op, ct: Value) -> None:
    (x, fill), padding = op.operands, op.attrs["padding"]
    kept, places = zip(*map(ops.Padding.survivors, padding, x.type.static_shape or ()), strict=True)
    if all(kept):
        margins = (ops.Padding(axis.start, n - axis.stop) for axis, n in zip(kept, x.shape, strict=True))
        adjoints.add(x, lambda: build.pad(build.read(ct, build.window(places)), 0, margins))
    adjoints.add(fill, lambda: build.reduce(ops.ADD, build.update(ct, 0, build.window(places)) if all(kept) else ct))


@rule(ops.SLICE)
def _slice(adjoints: Adjoints, op: Op, ct: Value) -> None:
    adjoints.add_into(op.operands[0], ct, adjoints.window(op))


@rule(ops.UPDATE, ops.ACCUMULATE)
def _write(adjoints: Adjoints, op: Op, ct: Value) -> None:
    window = adjoints.window(op)
    ct = _covering(ct, window)
    adjoints.add(op.operands[1], lambda: build.read(ct, window))
    adjoints.add(op.operands[0], lambda: build.update(ct, 0, window) if op.definition is ops.UPDATE else ct)


@rule(ops.GATHER)
def _gather(adjoints: Adjoints, op: Op, ct: Value) -> None:
    x, *positions = op.operands
    adjoints.put(x, build.scatter(adjoints.get(x), ct, [adjoints.primal(p) for p in positions], ops.ADD))


@rule(ops.SCATTER)
def _scatter(adjoints: Adjoints, op: Op, ct: Value) -> None:
    positions = [adjoints.primal(p) for p in op.operands[2:]]
    rest, parts = (ct, build.gather(ct, positions)) if op.attrs["combine"] else _take_back(ct, positions)
    adjoints.add(op.operands[1], lambda: parts)
    adjoints.add(op.operands[0], lambda: rest)


def _take_back(ct: Value, positions: Sequence[Value]) -> tuple[Value, Value]:
    """Read and zero each position, last first, so that only the last of any repeats gets the cotangent."""
    flat, row = [build.flatten(p) for p in positions], ct.shape[len(positions) :]
    count = flat[0].shape[0]

    def step(counter: Value, rest: Value, parts: Value) -> list[Value]:
        k = Span(build.total(count, -1, (-1, counter)))
        window = (*(Span(build.read(p, (k,))) for p in flat), *ops.whole(row))
        parts = build.update(parts, build.read(rest, window), (k, *ops.whole(row)))
        return [build.update(rest, 0, window), parts]

    rest, parts = build.loop(count, [ct, build.zeros(Type(ct.dtype, (count, *row)))], step)
    return rest, build.reshape(parts, positions[0].shape + row)
