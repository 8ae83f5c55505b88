"""Cuts work into tasks for the thread pool.

The cuts depend on the work alone, never on the count of threads, and partial totals are combined in order. So results
are the same to the last bit on any count of threads.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from zymase.ir import ops
from zymase.ir.core import DType, OpDef, Type
from zymase.llvm import arena, pool, threads
from zymase.llvm.writer import TRUE, Int, Reg, Writer, i64
from zymase.native import scalars
from zymase.native.code.memory import Memory

# Work is counted in additions of one element within a vector.
_WORK_PER_NANOSECOND = 10
_LEAST_WORK_OF_A_TASK = 48_000  # A job of two such tasks just pays for the microsecond or two that sharing it takes.
_WORK_TO_PAY_FOR_A_PARTIAL = 40  # For each of its elements.
_MOST_BYTES_OF_PARTIALS = 2**24
_MOST_WORK = 2.0**60
_DOUBLE = np.dtype(np.float64)


class Part(NamedTuple):
    """The positions that one task has, from `first` up to `end`."""

    task: Reg
    first: Reg
    end: Reg


class Cut(NamedTuple):
    """A way to cut a range into tasks. Its positions take `work` each, and stay together in runs of `grain`.

    Each task keeps its own partial totals, of `private` elements in all. The work is at least 1, and may be known only
    at run time.
    """

    work: Int
    grain: int = 1
    private: int = 0

    @property
    def _least_work(self) -> int:
        return max(_LEAST_WORK_OF_A_TASK, _WORK_TO_PAY_FOR_A_PARTIAL * self.private)

    @property
    def _most_tasks(self) -> int:
        return min(max(_MOST_BYTES_OF_PARTIALS // (8 * self.private + 1), 2), pool.MOST_THREADS)

    def tasks_in(self, length: int) -> int:
        """A power of two divides evenly among the usual counts of threads."""
        assert isinstance(self.work, int)
        least_length = max(-(-self._least_work // self.work), self.grain)
        return 1 << (min(max(length // least_length, 1), self._most_tasks).bit_length() - 1)

    def count_tasks(self, writer: Writer, length: Int) -> Int:
        if isinstance(length, int) and isinstance(self.work, int):
            return self.tasks_in(length)
        enough = writer.binary("udiv", i64(writer.add(self.work, self._least_work - 1)), self.work)
        fitting = writer.binary("sdiv", i64(length), writer.intrinsic("smax", enough, i64(self.grain)))
        count = writer.intrinsic("smin", fitting, i64(self._most_tasks))
        zeros = writer.intrinsic("ctlz", writer.intrinsic("smax", count, i64(1)), TRUE)
        return writer.binary("lshr", i64(-(2**63)), zeros)

    @contextmanager
    def run(self, writer: Writer, length: Int, count: Int, *, apart: bool = False) -> Iterator[Part]:
        """Run what the body writes for each of `count` parts of a range. See `threads.tasks`."""
        nanoseconds = estimate(writer, [(1 / _WORK_PER_NANOSECOND, [length, self.work])])
        with threads.tasks(writer, count, nanoseconds, apart=apart) as task:
            runs = writer.binary("udiv", i64(writer.add(length, self.grain - 1)), self.grain)
            each, left_over = (writer.binary(opcode, runs, count) for opcode in ("udiv", "urem"))

            def start(number: Int) -> Reg:
                extra = writer.binary("udiv", i64(writer.mul(number, left_over)), count)
                before = writer.add(writer.mul(number, each), extra)
                return writer.intrinsic("smin", i64(writer.mul(before, self.grain)), i64(length))

            yield Part(task, start(task), start(writer.add(task, 1)))


class Partials:
    """A total of its own for each of `count` tasks."""

    def __init__(self, memory: Memory, type: Type, combine: OpDef, count: Int) -> None:
        self.memory, self.writer = memory, memory.writer
        self.dtype, self.combine, self.count = type.dtype, combine, count
        self.size = self.writer.mul(*memory.extents(type.shape))
        self._block = memory.acquire(type.dtype, [count, *memory.extents(type.shape)])

    def _at(self, pointer: Reg, position: Int) -> Reg:
        return self.writer.offset(pointer, scalars.memory_type(self.dtype), position)

    def of(self, task: Reg) -> Reg:
        return self._at(self._block, self.writer.mul(task, self.size))

    def clear(self, task: Reg) -> None:
        row = self.of(task)
        with self.writer.counted(self.size) as position:
            self.memory.store(self.dtype, nothing(self.combine, self.dtype), self._at(row, position))

    def combine_into(self, target: Reg, *, replace: bool = False) -> None:
        """Combine the totals with a contiguous array, or with each other to `replace` it. Then release them."""
        memory, writer, dtype = self.memory, self.writer, self.dtype
        if replace:
            writer.copy_bytes(target, self._block, memory.byte_count(dtype, [self.size]))
        with writer.outlined(), writer.counted(writer.add(self.count, -replace)) as step:
            row = self.of(i64(writer.add(step, int(replace))))
            with writer.counted(self.size) as position:
                pair = (memory.load(dtype, self._at(array, position)) for array in (target, row))
                memory.store(dtype, scalars.apply(writer, self.combine, dtype, *pair), self._at(target, position))
        arena.release(writer, self._block)


def nothing(combine: OpDef, dtype: DType) -> Reg:
    """Return what a partial total starts from."""
    return scalars.literal(ops.neutral_of(combine, dtype), dtype)


def estimate(writer: Writer, terms: Iterable[tuple[float, Sequence[Int]]]) -> Reg:
    """Emit a sum of weighted products of counts, which stays between 1 and what can be added to without overflow."""
    total = scalars.literal(1, _DOUBLE)
    for weight, counts in terms:
        term = scalars.literal(weight, _DOUBLE)
        for count in counts:
            factor = writer.cast("sitofp", writer.intrinsic("smax", i64(count), i64(0)), "double")
            term = writer.binary("fmul", term, factor)
        total = writer.binary("fadd", total, term)
    return writer.cast("fptosi", writer.intrinsic("minnum", total, scalars.literal(_MOST_WORK, _DOUBLE)), "i64")


def sum_of_products(writer: Writer, terms: Sequence[Sequence[Int]]) -> Int:
    """A negative factor, such as the limit of a loop that never runs, counts as zero."""
    total: Int = 0
    for term in terms:
        factors = (max(n, 0) if isinstance(n, int) else writer.intrinsic("smax", n, i64(0)) for n in term)
        total = writer.add(total, writer.mul(*factors))
    return total
