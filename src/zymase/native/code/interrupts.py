"""Lets Python run its signal handlers now and then, so that Ctrl-C stops a long loop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from zymase.ir import ops
from zymase.ir.core import Op
from zymase.ir.ranges import Ranges
from zymase.ir.trips import WINDOWED
from zymase.llvm import arena
from zymase.llvm.writer import NOT_UNROLLED, TRUE, Int, Reg, Writer, i64
from zymase.native.kinds import worked_through

_WORK_BETWEEN_PAUSES = 2**26  # In elements, each of which takes about a nanosecond.
_LONGEST_UNWATCHED = 2**28


class Interrupts:
    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.ranges = Ranges()
        self._work_left = writer.spill(i64(_WORK_BETWEEN_PAUSES))

    @contextmanager
    def in_a_task(self) -> Iterator[None]:
        """Count on from where the last task of the same thread stopped."""
        writer, outer, period = self.writer, self._work_left, i64(_WORK_BETWEEN_PAUSES)
        self._work_left = writer.spill(writer.binary("sub", period, writer.load("i64", arena.work_slot(writer))))
        yield
        writer.store(writer.binary("sub", period, writer.load("i64", self._work_left)), arena.work_slot(writer))
        self._work_left = outer

    @contextmanager
    def trips(self, loop: Op, count: Int, counter: Reg, flag: Reg | None) -> Iterator[Reg]:
        """Write a loop as `Writer.counted` does, with pauses if it may run for long."""
        writer, work = self.writer, min(self._work(loop), _WORK_BETWEEN_PAUSES)
        writer.store(i64(0), counter)
        if _is_outer(loop):
            with writer.counted(count, (), counter, flag) as number:
                yield number
                with writer.when(writer.binary("icmp slt", self._spend(work), 0), rarely=True):
                    self._pause()
            return
        # A count that comes from the data, such as that of a sparse row, is mostly too small to be worth unrolling for.
        hints = [NOT_UNROLLED] * (self.ranges.interval(loop.operands[0])[1] > 2**32)
        with self._in_stretches(loop, count, counter, work) as end, writer.counted(end, hints, counter, flag) as number:
            yield number
        self._spend(writer.mul(writer.load("i64", counter), work))

    @contextmanager
    def _in_stretches(self, loop: Op, count: Int, counter: Reg, work: int) -> Iterator[Int]:
        """Give the end of each stretch, and pause between them. A call in an innermost loop would slow it down."""
        if self._is_short(loop):
            yield count
            return
        writer, more = self.writer, self.writer.spill(TRUE)
        with writer.counted(ops.NO_LIMIT, flag=more):
            end = i64(writer.add(writer.load("i64", counter), _WORK_BETWEEN_PAUSES // work))
            yield writer.intrinsic("smin", end, i64(count))
            writer.store(is_cut := writer.binary("icmp eq", writer.load("i64", counter), end), more)
            with writer.when(is_cut, rarely=True):
                self._pause()

    def _spend(self, work: Int) -> Reg:
        left = self.writer.binary("sub", self.writer.load("i64", self._work_left), work)
        self.writer.store(left, self._work_left)
        return left

    def _pause(self) -> None:
        self.writer.store(i64(_WORK_BETWEEN_PAUSES), self._work_left)
        arena.pause(self.writer)

    def _is_short(self, loop: Op) -> bool:
        """A loop that indexes an array with its counter ends, one way or another, when it has gone through it."""
        (body,) = loop.regions
        counter = body.args[0]
        changing = set(body.values())
        sums = (op for op in body.ops if op.definition in (ops.ADD, ops.SUB))
        shifted = {op.result for op in sums if [x for x in op.operands if x in changing] == [counter]}
        indices = (op.operands[0] for op in body.ops if op.definition is ops.POSITION)
        starts = (span.start for op in body.ops if op.definition in WINDOWED for span in ops.window_of(op))
        walks = not {counter, *shifted}.isdisjoint([*indices, *starts])
        return walks or self.ranges.interval(loop.operands[0])[1] <= _LONGEST_UNWATCHED

    def _work(self, loop: Op) -> int:
        """Guess the work of one trip. Inner loops count their own."""
        return max(sum(1 if op.regions else self.ranges.estimate(worked_through(op)) for op in loop.regions[0].ops), 1)


def _is_outer(loop: Op) -> bool:
    return any(op.definition in ops.LOOPS or (not op.regions and worked_through(op)) for op in loop.regions[0].walk())
