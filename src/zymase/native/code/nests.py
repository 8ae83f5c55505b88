"""Writes a nest of loops, whose innermost one runs in SIMD lanes or has the hints that LLVM's vectoriser needs."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from zymase.ir.core import Extent
from zymase.llvm import simd
from zymase.llvm.writer import ACCESS_GROUP, NOT_UNROLLED, TRUE, Int, Reg, i64
from zymase.native.code.elements import Elements, Place
from zymase.native.plan.access import LONGEST_UNROLLED

Places: TypeAlias = dict[int, Place]
"""The position along each axis that is being looped over."""

Body: TypeAlias = Callable[[Places], None]

_LEAST_OVERLAPPED = 4  # In vectors.
_AS_WRITTEN = (NOT_UNROLLED, '!{!"llvm.loop.isvectorized", i32 1}')
_MOST_SEGMENTS = 9
_STRIP = 64


class Loop(NamedTuple):
    """A loop over one axis. It is `independent` if no step touches an element that another writes.

    `cuts` are the positions at which overlays start and end. An innermost loop takes `lanes` steps at once.
    A loop with a `part` takes only the steps that start from its first position, and before its second.
    """

    axis: int
    extent: Extent
    independent: bool = True
    cuts: Collection[int] = ()
    lanes: int = 1
    part: Sequence[Reg] = ()

    def segments(self) -> list[range]:
        """Return the pieces between the cuts, in each of which it is known what array is read, if it has pieces."""
        if not isinstance(self.extent, int):
            return []
        edges = sorted({0, self.extent, *(cut for cut in self.cuts if 0 < cut < self.extent)})
        return list(itertools.starmap(range, itertools.pairwise(edges))) if 2 < len(edges) <= _MOST_SEGMENTS + 1 else []


class Nest:
    """The innermost loop is split at its cuts.

    If outer loops have cuts too, it is written twice: for their longest segments, where no overlay needs a
    test, and for the rest. A nest that `folds` into registers is left for LLVM to unroll. One that is
    `repeatable` may visit a place twice.
    """

    def __init__(self, elements: Elements, body: Body, *, folds: bool = False, repeatable: bool = False) -> None:
        self.elements, self.writer = elements, elements.writer
        self.body, self.folds, self.repeatable = body, folds, repeatable

    def write(self, loops: Sequence[Loop], around: Places) -> None:
        if not loops:
            self._body(around)
            return
        *outer, innermost = loops
        with contextlib.ExitStack() as open_loops:
            places = around | {loop.axis: open_loops.enter_context(self._count(loop, 0, loop.extent)) for loop in outer}
            in_core, core = self._core(outer, places)
            with self.writer.when(in_core):
                self._row(innermost, places | core)
            if core:
                with self.writer.when(self.writer.binary("xor", in_core, 1)):
                    self._row(innermost, places)

    def write_in_strips(self, loops: Sequence[Loop]) -> None:
        """Run the whole nest for one strip of the innermost loop at a time, whose lines then stay in the cache."""
        writer, (*outer, inner) = self.writer, loops
        assert isinstance(inner.extent, int)
        with writer.counted(-(-inner.extent // _STRIP), _AS_WRITTEN) as strip:
            first = i64(writer.mul(strip, _STRIP))
            self.write([*outer, inner._replace(part=(first, i64(writer.add(first, _STRIP))))], {})

    def _core(self, loops: Sequence[Loop], places: Places) -> tuple[Reg, Places]:
        """Return whether each loop is in its longest segment, and the places as they are known to be then."""
        writer, in_core, core = self.writer, TRUE, Places()
        for loop in loops:
            if longest := max(loop.segments(), key=len, default=None):
                place = core[loop.axis] = places[loop.axis]._replace(low=longest[0], high=longest[-1])
                along = writer.binary("sub", i64(place.counter), longest.start)
                in_core = writer.binary("and", in_core, writer.binary("icmp ult", along, len(longest)))
        return in_core, core

    def _row(self, loop: Loop, places: Places) -> None:
        if loop.lanes > 1 and loop.extent != 1:
            self._row_in_lanes(loop, places)
            return
        pieces: list[tuple[int, Extent]] = [(segment.start, len(segment)) for segment in loop.segments()]
        for start, count in pieces or [(0, loop.extent)]:
            with self._count(loop, start, count, innermost=True) as place:
                self._body(places | {loop.axis: place})

    def _row_in_lanes(self, loop: Loop, places: Places) -> None:
        """Vectors start at multiples of their width. One that a cut goes through stands outside any loop.

        What is left at the end runs as a narrower vector, under a mask, or by overlapping the vector before it.
        """
        writer, width, count = self.writer, loop.lanes, self.elements.memory.index(loop.extent)

        def step(first: Int, span: range | None, live: range | Reg = range(width)) -> None:
            lanes = simd.width_for(len(live)) if isinstance(live, range) else width
            low, high = (span[0], span[-1]) if span else (0, math.inf)
            with self.elements.in_lanes(simd.Lanes(writer, lanes, live) if lanes > 1 else None):
                self._body(places | {loop.axis: Place(first, 1, 0, low, high, int(lanes > 1))})

        if not isinstance(count, int):
            with self._steps(
                loop, 0, writer.binary("lshr", count, width.bit_length() - 1), width, _AS_WRITTEN
            ) as number:
                step(writer.mul(number, width), None)
            rest = writer.binary("and", count, width - 1)
            with (
                writer.when(writer.binary("icmp ne", rest, 0)),
                self._at(loop, last := writer.binary("sub", count, rest)),
            ):
                step(last, None, rest)
        elif self.repeatable and count % width and count > _LEAST_OVERLAPPED * width and not loop.segments():
            with self._steps(loop, 0, count // width + 1, width, _AS_WRITTEN) as number:
                step(writer.intrinsic("umin", i64(writer.mul(number, width)), i64(count - width)), range(count))
        else:
            cuts = [count, *(segment.start for segment in loop.segments())]
            edges = {0, *(min(side * (side * cut // width) * width, count) for cut in cuts for side in (1, -1))}
            for span in itertools.starmap(range, itertools.pairwise(sorted(edges))):
                if len(span) <= width:
                    with self._at(loop, span.start):
                        step(span.start, span, range(len(span)))
                    continue
                with self._steps(loop, span.start, len(span) // width, width, _AS_WRITTEN) as number:
                    step(writer.add(writer.mul(number, width), span.start), span)

    @contextlib.contextmanager
    def _steps(self, loop: Loop, start: int, count: Int, width: int, hints: Sequence[str]) -> Iterator[Int]:
        """Count the steps of `width` from `start` on, but for those outside the loop's part."""
        writer = self.writer

        def steps_before(position: Reg) -> Reg:
            ahead = writer.intrinsic("smax", i64(writer.add(position, width - 1 - start)), i64(0))
            return writer.intrinsic("smin", writer.binary("udiv", ahead, width), i64(count))

        first, end = map(steps_before, loop.part) if loop.part else (0, count)
        with writer.counted(writer.add(end, writer.mul(first, -1)), hints) as number:
            yield writer.add(first, number)

    def _at(self, loop: Loop, position: Int) -> contextlib.AbstractContextManager[None]:
        """Take one step, if it is in the loop's part."""
        if not loop.part:
            return contextlib.nullcontext()
        is_after = (self.writer.binary("icmp sle", edge, position) for edge in loop.part)
        return self.writer.when(self.writer.binary("xor", *is_after))

    def _body(self, places: Places) -> None:
        with self.elements.afresh(f", !llvm.access.group {ACCESS_GROUP}"):
            self.body(places)

    @contextlib.contextmanager
    def _count(self, loop: Loop, start: int, count: Extent, *, innermost: bool = False) -> Iterator[Place]:
        if count == 1:
            with self._at(loop, start):
                yield Place.at(start)
            return
        hints = [f'!{{!"llvm.loop.parallel_accesses", {ACCESS_GROUP}}}'] * loop.independent
        if isinstance(count, int) and count <= LONGEST_UNROLLED:
            hints += ['!{!"llvm.loop.unroll.full"}'] * (innermost and not loop.part)
        elif self.elements.lanes or not innermost:
            hints += _AS_WRITTEN
        elif not self.folds:
            # Unrolled vector loops leave long scalar tails on short rows, and are slower to compile.
            hints += [NOT_UNROLLED, '!{!"llvm.loop.interleave.count", i32 1}']
        with self._steps(loop, start, self.elements.memory.index(count), 1, hints) as counter:
            yield Place(counter, 1, start, 0, count - 1 if isinstance(count, int) else math.inf)
