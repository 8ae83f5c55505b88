"""Lets Python run its signal handlers now and then, so that Ctrl-C stops a long loop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from zymase.ir import ops
from zymase.ir.core import Op
from zymase.ir.ranges import Ranges
from zymase.llvm import arena
from zymase.llvm.writer import Writer, i64
from zymase.native.kinds import worked_through

_WORK_BETWEEN_PAUSES = 2**26  # In elements, each of which takes about a nanosecond.
_LONGEST_UNWATCHED = 2**32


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

    def _is_watched(self, loop: Op) -> bool:
        """A short inner loop is left alone, as a pause in it would keep LLVM from optimising it."""
        inner = list(loop.regions[0].walk())
        is_short = loop.definition is ops.FOR and self.ranges.interval(loop.operands[0])[1] <= _LONGEST_UNWATCHED
        is_outer = any(op.definition in ops.LOOPS or (not op.regions and worked_through(op)) for op in inner)
        return is_outer or not is_short

    def _work(self, loop: Op) -> int:
        """Guess the work of one trip, less that of the inner loops which count their own."""
        total = 0
        for op in loop.regions[0].ops:
            if op.definition not in ops.LOOPS:
                total += 1 if op.regions else self.ranges.estimate(worked_through(op))
            elif not self._is_watched(op):
                total += self.ranges.estimate(op.operands[:1]) * self._work(op)
        return max(total, 1)

    def count_trip(self, loop: Op) -> None:
        if not self._is_watched(loop):
            return
        writer = self.writer
        left = writer.binary("sub", writer.load("i64", self._work_left), min(self._work(loop), _WORK_BETWEEN_PAUSES))
        writer.store(left, self._work_left)
        with writer.when(writer.binary("icmp slt", left, 0), rarely=True):
            writer.store(i64(_WORK_BETWEEN_PAUSES), self._work_left)
            arena.pause(writer)
