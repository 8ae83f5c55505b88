"""Where each value of a function lives while the code for it is written."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.core import Constant, DType, Extent, Shape, Type, Value
from zymase.llvm import arena
from zymase.llvm.writer import NULL, Int, Reg, Writer, i64
from zymase.native import scalars
from zymase.native.plan.storage import Layouts, axes_in_memory, on_stack

_TOO_MANY_BYTES = 2**62


class Buffer(NamedTuple):
    """Contiguous elements. `block` is what to release; a growable array also counts its rows."""

    pointer: Reg
    block: Reg = NULL
    length: Reg = i64(0)
    capacity: Reg = i64(0)


class View(NamedTuple):
    """Elements in memory, with strides that count elements."""

    dtype: DType
    pointer: Reg
    strides: tuple[Int, ...]


class Memory:
    def __init__(self, writer: Writer, lazy: set[Value], layouts: Layouts) -> None:
        self.writer = writer
        self.lazy = lazy
        self.layouts = dict(layouts)
        self.registers: dict[Value, Reg] = {}
        self.buffers: dict[Value, Buffer] = {}
        self.placed: dict[Value, Reg] = {}
        self.growth_sites = 0

    def scalar(self, value: Value) -> Reg:
        return scalars.literal(value.data, value.dtype) if isinstance(value, Constant) else self.registers[value]

    def index(self, extent: Extent) -> Int:
        if isinstance(extent, Constant):
            return int(extent.data)
        return extent if isinstance(extent, int) else self.registers[extent]

    def extents(self, shape: Shape) -> list[Int]:
        return [self.index(extent) for extent in shape]

    def byte_count(self, dtype: DType, extents: Sequence[Int]) -> Int:
        return self.writer.mul(dtype.itemsize, *extents)

    def acquire(self, dtype: DType, extents: Sequence[Int]) -> Reg:
        """Take a block from the arena. A size that would overflow becomes one that cannot be had."""
        writer = self.writer
        size = self.byte_count(dtype, [n for n in extents if isinstance(n, int)])
        assert isinstance(size, int)
        total: Int = min(size, _TOO_MANY_BYTES)
        for extent in (n for n in extents if isinstance(n, Reg)):
            low, overflows = writer.with_overflow("umul", i64(total), extent)
            total = writer.select(overflows, i64(_TOO_MANY_BYTES), low)
        return arena.acquire(writer, total)

    def allocate(self, value: Value) -> Buffer:
        """Make room for an array of fixed shape."""
        if value in self.placed:
            return Buffer(self.placed[value])
        if on_stack(value.type):
            return Buffer(self.writer.alloca(scalars.memory_type(value.dtype), value.type.static_size or 1))
        block = self.acquire(value.dtype, self.extents(value.shape))
        return Buffer(block, block)

    def alike(self, value: Value, dtype: DType | None = None) -> Value:
        """Make a stand-in with the shape and the layout of an array, for a buffer that is on its way there."""
        other = Value(Type(value.dtype if dtype is None else dtype, value.shape))
        if value in self.layouts:
            self.layouts[other] = self.layouts[value]
        return other

    def reserve(self, buffer: Buffer, type: Type, length: Int, expected: Int) -> Buffer:
        """Give a growable array `length` rows, of which the new ones are not set.

        It gets room for the `expected` rows at once. Each place that grows an array also remembers how far it
        got, so later calls allocate only once.
        """
        writer, row = self.writer, self.extents(type.shape[1:])
        pointer, capacity = writer.spill(buffer.pointer), writer.spill(buffer.capacity)
        with writer.when(writer.binary("icmp slt", buffer.capacity, length), rarely=True):
            reached = arena.capacity_slot(writer, self.growth_sites)
            self.growth_sites += 1
            # It counts elements, since the size of a row can change between calls.
            width = writer.intrinsic("smax", i64(writer.mul(*row)), i64(1))
            before = writer.binary("udiv", writer.load("i64", reached), width)
            too_few = writer.binary("icmp slt", before, writer.intrinsic("smax", i64(length), i64(expected)))
            doubled = i64(writer.add(length, buffer.capacity))
            rows = writer.select(too_few, writer.intrinsic("smax", doubled, i64(expected)), before)
            block = self.acquire(type.dtype, [rows, *row])
            writer.copy_bytes(block, buffer.pointer, self.byte_count(type.dtype, [buffer.length, *row]))
            with writer.when(too_few):
                arena.discard(writer, buffer.pointer)
            arena.release(writer, writer.select(too_few, NULL, buffer.pointer))
            for value, slot in ((i64(writer.mul(rows, width)), reached), (rows, capacity), (block, pointer)):
                writer.store(value, slot)
        grown = writer.load("ptr", pointer)
        return Buffer(grown, grown, i64(length), writer.load("i64", capacity))

    def contiguous(self, type: Type, pointer: Reg, last: int | None = None) -> View:
        strides: list[Int] = [1] * len(type.shape)
        for inner, outer in itertools.pairwise(reversed(axes_in_memory(len(strides), last))):
            strides[outer] = self.writer.mul(strides[inner], self.index(type.shape[inner]))
        return View(type.dtype, pointer, tuple(strides))

    def address(self, view: View, index: Sequence[Int]) -> Reg:
        offset: Int = 0
        for position, stride in zip(index, view.strides, strict=True):
            offset = self.writer.add(offset, self.writer.mul(position, stride))
        return self.writer.offset(view.pointer, scalars.memory_type(view.dtype), offset)

    def within(self, view: View, window: ops.Window) -> View:
        start = self.address(view, [self.index(span.start) for span in window])
        pairs = zip(window, view.strides, strict=True)
        return View(view.dtype, start, tuple(self.writer.mul(stride, span.step) for span, stride in pairs if span.step))

    def view(self, value: Value) -> View:
        """Locate an array that is stored, or is a slice, transpose or reshape of one."""
        op = value.op
        if op is None or value not in self.lazy:
            return self.contiguous(value.type, self.buffers[value].pointer, self.layouts.get(value))
        source = self.view(op.operands[0])
        if op.definition is ops.SLICE:
            return self.within(source, ops.window_of(op))
        if op.definition is ops.TRANSPOSE:
            return source._replace(strides=tuple(source.strides[axis] for axis in op.attrs["order"]))
        assert op.definition is ops.RESHAPE, f"{op} is not in memory"
        return self.contiguous(value.type, source.pointer)

    def address_of(self, value: Value) -> Reg:
        """Locate a contiguous array, or a copy of a scalar, for a call that takes pointers."""
        if value.shape:
            return self.view(value).pointer
        slot = self.writer.alloca(scalars.memory_type(value.dtype))
        self.store(value.dtype, self.scalar(value), slot)
        return slot

    def room_for(self, result: Value) -> Reg:
        """Return where such a call is to write a result."""
        buffer = self.allocate(result)
        if result.shape:
            self.buffers[result] = buffer
        return buffer.pointer

    def read_back(self, results: Iterable[Value], pointers: Iterable[Reg]) -> None:
        """Load the scalars among the results that a call has written."""
        pairs = zip(results, pointers, strict=True)
        self.registers.update((x, self.load(x.dtype, pointer)) for x, pointer in pairs if not x.shape)

    def load(self, dtype: DType, pointer: Reg, suffix: str = "") -> Reg:
        loaded = self.writer.load(scalars.memory_type(dtype), pointer, f", align {dtype.alignment}{suffix}")
        return self.writer.binary("icmp ne", loaded, 0) if dtype.kind == "b" else loaded

    def store(self, dtype: DType, element: Reg, pointer: Reg, suffix: str = "") -> None:
        stored = self.writer.cast("zext", element, scalars.memory_type(dtype))
        self.writer.store(stored, pointer, f", align {dtype.alignment}{suffix}")
