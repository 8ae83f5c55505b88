"""Writes the code for one element of an array, which for a lazy array means computing it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

from zymase.ir import ops
from zymase.ir.core import INDEX, Op, OpDef, Value
from zymase.ir.ranges import Ranges
from zymase.llvm import simd
from zymase.llvm.writer import Int, Reg, i64
from zymase.native import scalars
from zymase.native.code.memory import Memory, View
from zymase.native.kinds import cost_of
from zymase.native.own_ops import OVERLAY, UNSET


class Place(NamedTuple):
    """The position `counter * step + offset`, where the counter stays between `low` and `high`.

    From one SIMD lane to the next, the position moves by `stride`. The counter may also be a vector itself.
    """

    counter: Int
    step: int = 1
    offset: int = 0
    low: float = -math.inf
    high: float = math.inf
    stride: int = 0

    @staticmethod
    def at(position: Int) -> Place:
        return Place(0, 1, position, 0, 0) if isinstance(position, int) else Place(position)

    def moved(self, start: int, step: int = 1) -> Place:
        return self._replace(step=self.step * step, offset=start + self.offset * step, stride=self.stride * step)

    def bounds(self) -> list[float]:
        return sorted(end * self.step + self.offset for end in (self.low, self.high))


Index: TypeAlias = tuple[Place, ...]


class Elements:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.writer = memory.writer
        self.ranges = Ranges()
        self.lanes: simd.Lanes | None = None
        self._tag = ""
        self._known: dict[tuple[Value, Index, range | None], Reg] = {}

    @contextmanager
    def afresh(self, tag: str = "") -> Iterator[None]:
        """Reuse no element from before, whose code may not have run. `tag` is the metadata for each access."""
        outer = self._known, self._tag
        self._known, self._tag = {}, tag
        yield
        self._known, self._tag = outer

    @contextmanager
    def in_lanes(self, lanes: simd.Lanes | None) -> Iterator[None]:
        """Make each element a vector, unless it is the same in every lane."""
        outer, self.lanes = self.lanes, lanes
        yield
        self.lanes = outer

    def get(self, value: Value, index: Index) -> Reg:
        if not value.shape:
            return self.memory.scalar(value)
        key = value, index, self.lanes.live if self.lanes else None
        if key not in self._known:
            op = value.op if value in self.memory.lazy else None
            self._known[key] = self.compute(op, index) if op else self._load(self.memory.view(value), index)
        return self._known[key]

    def put(self, view: View, index: Index, element: Reg, combine: OpDef | None = None) -> None:
        if combine:
            element = scalars.apply(self.writer, combine, view.dtype, self._load(view, index), element)
        address = self._address(view, index)
        if self.lanes:
            self.lanes.store(self.writer.cast("zext", element, "i8") if view.dtype.kind == "b" else element, address)
        else:
            self.memory.store(view.dtype, element, address.pointer, self._tag)

    def indirect(self, positions: Sequence[Value], index: Index) -> Index:
        rank = positions[0].rank
        return (*(Place(self.get(p, index[:rank])) for p in positions), *index[rank:])

    def compute(self, op: Op, index: Index) -> Reg:
        writer, first = self.writer, op.operands[0]
        match op.definition:
            case ops.SLICE:
                kept = iter(index)
                return self.get(
                    first, tuple(self._along(s, next(kept) if s.step else Place.at(0)) for s in ops.window_of(op))
                )
            case ops.BROADCAST:
                return self.get(first, tuple(index[axis] for axis in op.attrs["axes"]))
            case ops.TRANSPOSE:
                return self.get(first, tuple(index[op.attrs["order"].index(axis)] for axis in range(first.rank)))
            case ops.RESHAPE:
                return self._load(self.memory.contiguous(op.result.type, self.memory.view(first).pointer), index)
            case ops.IOTA:
                return self._positions(index[0])
            case ops.GATHER:
                return self.get(first, self.indirect(op.operands[1:], index))
        if op.definition is OVERLAY:
            return self._overlay(op, index)
        if op.definition is UNSET:
            return Reg(scalars.register_type(op.result.dtype), "poison")
        operands = [self.get(x, index) for x in op.operands]
        if op.definition is ops.CONVERT:
            return scalars.convert(writer, operands[0], first.dtype, op.result.dtype)
        if op.definition is ops.BITCAST:
            return writer.cast("bitcast", operands[0], scalars.register_type(op.result.dtype))
        if op.definition is ops.MOD and self._is_near(*op.operands):
            return scalars.near_modulo(writer, *operands)
        if self.lanes and cost_of(op) >= ops.LIBM_COST:
            # A lane that is not in use must not send the library down a slow path.
            tame = scalars.literal(0.5, first.dtype)
            operands = [self.lanes.padded(x, tame) if x.lanes > 1 else x for x in operands]
        return scalars.apply(writer, op.definition, first.dtype, *operands)

    def _number(self, place: Place) -> Int:
        return self.writer.add(self.writer.mul(place.counter, place.step), place.offset)

    def _positions(self, place: Place) -> Reg:
        first = i64(self._number(place))
        if self.lanes and place.stride:
            return self.writer.binary("add", first, simd.numbered(self.lanes.width, place.stride))
        return first

    def _address(self, view: View, index: Index) -> simd.Address:
        writer, numbers = self.writer, list(map(self._number, index))
        stride: Int = 0
        offsets: Int = 0
        for axis, (place, step) in enumerate(zip(index, view.strides, strict=True)):
            stride = writer.add(stride, writer.mul(place.stride, step))
            if i64(numbers[axis]).lanes > 1:
                offsets, numbers[axis] = writer.add(offsets, writer.mul(numbers[axis], step)), 0
        pointer, type = self.memory.address(view, numbers), scalars.memory_type(view.dtype)
        return simd.Address(type, view.dtype.alignment, pointer, stride, offsets if isinstance(offsets, Reg) else None)

    def _load(self, view: View, index: Index) -> Reg:
        address = self._address(view, index)
        if not self.lanes:
            return self.memory.load(view.dtype, address.pointer, self._tag)
        loaded = self.lanes.load(address)
        return self.writer.binary("icmp ne", loaded, 0) if view.dtype.kind == "b" else loaded

    def _along(self, span: ops.Span, place: Place) -> Place:
        start, step = self.memory.index(span.start), span.step or 1
        if isinstance(start, int):
            return place.moved(start, step)
        return Place(self.writer.add(start, self._number(place.moved(0, step))), stride=place.stride * step)

    def _overlay(self, op: Op, index: Index) -> Reg:
        """Choose between the two arrays. Where the nest cannot tell which, read the part's nearest element."""
        writer, (under, part) = self.writer, op.operands
        places = [place.moved(-start) for place, start in zip(index, op.attrs["corner"], strict=True)]
        sizes = part.type.static_shape or ()
        if any(place.bounds()[1] < 0 or place.bounds()[0] >= size for place, size in zip(places, sizes, strict=True)):
            return self.get(under, index)
        inside: Reg | None = None
        lanes = self.lanes
        for axis, (place, size) in enumerate(zip(places, sizes, strict=True)):
            low, high = place.bounds()
            if lanes and place.stride and isinstance(place.counter, int):
                first = place.counter * place.step + place.offset
                live = [lane for lane in lanes.live if 0 <= first + lane * place.stride < size]
                if not live:
                    return self.get(under, index)
                lanes = lanes.only(range(live[0], live[-1] + 1)) if len(live) < len(lanes.live) else lanes
            elif low < 0 or high >= size:
                number = self._positions(place)
                fits = writer.binary("icmp ult", number, size)
                inside = writer.binary("and", inside, fits) if inside else fits
                nearest = writer.intrinsic("smax", number, number.like(0))
                nearest = writer.intrinsic("smin", nearest, number.like(size - 1))
                places[axis] = Place(nearest, low=max(low, 0), high=min(high, size - 1))
        with self.in_lanes(lanes):
            element = self.get(part, tuple(places))
        if lanes and lanes is not self.lanes:
            inside = writer.binary("and", inside, lanes.mask) if inside else lanes.mask
        return writer.select(inside, element, self.get(under, index)) if inside else element

    def _is_near(self, index: Value, period: Value) -> bool:
        if index.shape or index.dtype != INDEX:
            return False
        form, at_most = self.ranges.form(period), self.ranges.at_most
        return at_most(1, period) and at_most(form * -1, index) and at_most(index, form * 2, 1)
