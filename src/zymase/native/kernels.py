"""Writes the fused loop nests that fill, update, reduce and scatter arrays."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from zymase.ir import ops
from zymase.ir.core import INDEX, Op, OpDef, Shape, Value
from zymase.ir.ranges import Ranges
from zymase.llvm.writer import Int, Reg, i64
from zymase.native import scalars
from zymase.native.expand import UNSET
from zymase.native.memory import Memory, View

Index: TypeAlias = "tuple[Int, ...]"

_LONGEST_UNROLLED = 4
_MOST_ACCUMULATORS = 8


class Kernels:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.writer = memory.writer
        self.ranges = Ranges()
        self._group = self.writer.module.node()
        self._tag = ""
        self._known: dict[tuple[Value, Index], Reg] = {}

    # One element

    def element(self, value: Value, index: Index) -> Reg:
        if not value.shape:
            return self.memory.scalar(value)
        if (value, index) not in self._known:
            op = value.op
            if op and value in self.memory.lazy:
                self._known[value, index] = self._compute(op, index)
            else:
                self._known[value, index] = self._load(self.memory.view(value), index)
        return self._known[value, index]

    def _load(self, view: View, index: Index) -> Reg:
        return self.memory.load(view.dtype, self.memory.address(view, index), self._tag)

    def _store(self, view: View, index: Index, element: Reg, combine: OpDef | None) -> None:
        address = self.memory.address(view, index)
        if combine:
            old = self.memory.load(view.dtype, address, self._tag)
            element = scalars.apply(self.writer, combine, view.dtype, old, element)
        self.memory.store(view.dtype, element, address, self._tag)

    def _compute(self, op: Op, index: Index) -> Reg:
        writer, first = self.writer, op.operands[0]
        match op.definition:
            case ops.SLICE:
                kept = iter(index)
                offsets = (
                    (span.start, writer.mul(next(kept), span.step) if span.step else 0) for span in ops.window_of(op)
                )
                return self.element(first, tuple(writer.add(self.memory.index(start), k) for start, k in offsets))
            case ops.BROADCAST:
                return self.element(first, tuple(index[axis] for axis in op.attrs["axes"]))
            case ops.TRANSPOSE:
                return self.element(first, tuple(index[op.attrs["order"].index(axis)] for axis in range(first.rank)))
            case ops.RESHAPE:
                return self._load(self.memory.contiguous(op.result.type, self.memory.view(first).pointer), index)
            case ops.IOTA:
                return i64(index[0])
            case ops.GATHER:
                return self.element(first, self._indirect(op.operands[1:], index))
        if op.definition is UNSET:
            return scalars.literal(0, op.result.dtype)
        operands = [self.element(x, index) for x in op.operands]
        if op.definition is ops.CONVERT:
            return scalars.convert(writer, operands[0], first.dtype, op.result.dtype)
        if op.definition is ops.MOD and self._is_near(*op.operands):
            return scalars.near_modulo(writer, *operands)
        return scalars.apply(writer, op.definition, first.dtype, *operands)

    def _indirect(self, positions: Sequence[Value], index: Index) -> Index:
        rank = positions[0].rank
        return (*(self.element(p, index[:rank]) for p in positions), *index[rank:])

    def _is_near(self, index: Value, period: Value) -> bool:
        if index.shape or index.dtype != INDEX:
            return False
        form, at_most = self.ranges.form(period), self.ranges.at_most
        return at_most(form * -1, index) and at_most(index, form * 2, 1)

    def scalar(self, op: Op) -> Reg:
        """Compute the result of an op that could be lazy, but for having no axes."""
        self._known = {}
        return self._compute(op, ())

    # Loop nests

    @contextlib.contextmanager
    def _nest(self, shape: Shape, independent: Sequence[bool], *, folds: bool = False) -> Iterator[Index]:
        """Loop over a shape. The steps along an `independent` axis touch no element that another writes."""
        outer_tag = self._tag
        with contextlib.ExitStack() as loops:
            index: list[Int] = []
            for extent, free in zip(shape, independent, strict=True):
                hints = [f'!{{!"llvm.loop.parallel_accesses", {self._group}}}'] * free
                if isinstance(extent, int) and extent <= _LONGEST_UNROLLED:
                    hints += ['!{!"llvm.loop.unroll.full"}'] * (extent is shape[-1])
                elif not folds:
                    hints += ['!{!"llvm.loop.unroll.disable"}', '!{!"llvm.loop.interleave.count", i32 1}']
                index.append(
                    0 if extent == 1 else loops.enter_context(self.writer.counted(self.memory.index(extent), hints))
                )
            self._known, self._tag = {}, f", !llvm.access.group {self._group}"
            yield tuple(index)
        self._known, self._tag = {}, outer_tag

    def write(self, target: View, value: Value, combine: OpDef | None = None) -> None:
        """Store a value into memory that it does not read, except at the very element being written."""
        if value.made_by(UNSET):
            return
        with self._nest(value.shape, [True] * value.rank) as index:
            self._store(target, index, self.element(value, index), combine)

    def fill(self, target: View, op: Op) -> None:
        """Store the result of an op that could have been lazy."""
        with self._nest(op.result.shape, [True] * op.result.rank) as index:
            self._store(target, index, self._compute(op, index), None)

    def scatter(self, target: View, op: Op) -> None:
        parts, positions = op.operands[1], op.operands[2:]
        with self._nest(parts.shape, [axis >= positions[0].rank for axis in range(parts.rank)]) as index:
            self._store(target, self._indirect(positions, index), self.element(parts, index), op.attrs["combine"])

    def reduce(self, target: View, op: Op) -> None:
        """Reduce in the operand's own order, in registers over its last run of reduced axes.

        A few short axes after that run are unrolled, with a register for each of their elements.
        """
        writer, x, axes, combine = self.writer, op.operands[0], op.attrs["axes"], op.attrs["combine"]
        tail = op.result.type._replace(shape=x.shape[axes[-1] + 1 :]).static_shape
        start = end = x.rank
        if tail is not None and math.prod(tail) <= _MOST_ACCUMULATORS:
            start = end = axes[-1] + 1
            while start - 1 in axes:
                start -= 1
        lanes = list(itertools.product(*map(range, tail))) if tail and end < x.rank else [()]
        revisits = axes[0] < start
        # Summed as doubles, singles are at least as accurate as with NumPy's pairwise sum.
        wide = np.dtype(np.float64) if x.dtype == np.float32 and combine is ops.ADD and start < end else x.dtype
        if revisits:
            with self._nest(op.result.shape, [True] * op.result.rank) as index:
                self._store(target, index, scalars.literal(ops.identity_of(combine, x.dtype), x.dtype), None)
        with self._nest(x.shape[:start], [axis not in axes for axis in range(start)]) as outer:
            kept = tuple(position for axis, position in enumerate(outer) if axis not in axes)
            if start == end:
                self._store(target, kept, self.element(x, outer), combine)
                return
            totals = [writer.spill(scalars.literal(ops.identity_of(combine, wide), wide)) for _ in lanes]
            with self._nest(x.shape[start:end], [False] * (end - start), folds=True) as inner:
                for lane, total in zip(lanes, totals, strict=True):
                    term = writer.cast("fpext", self.element(x, (*outer, *inner, *lane)), scalars.register_type(wide))
                    writer.store(scalars.fold(writer, combine, wide, writer.load(term.type, total), term), total)
            for lane, total in zip(lanes, totals, strict=True):
                result = writer.cast(
                    "fptrunc", writer.load(scalars.register_type(wide), total), scalars.register_type(x.dtype)
                )
                self._store(target, (*kept, *lane), result, combine if revisits else None)
