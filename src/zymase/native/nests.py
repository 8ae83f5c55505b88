"""Writes a nest of loops, with the hints that LLVM's vectoriser needs."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from zymase.ir.core import Extent
from zymase.llvm.writer import ACCESS_GROUP, TRUE, Reg, i64
from zymase.native.elements import Elements, Place

Places: TypeAlias = dict[int, Place]
"""The position along each axis that is being looped over."""

Body: TypeAlias = Callable[[Places], None]

_LONGEST_UNROLLED = 4
_MOST_SEGMENTS = 9


class Loop(NamedTuple):
    """A loop over one axis. It is `independent` if no step touches an element that another writes.

    `cuts` are the positions at which overlays start and end.
    """

    axis: int
    extent: Extent
    independent: bool = True
    cuts: Collection[int] = ()

    def segments(self) -> list[range]:
        """Return the pieces between the cuts, in each of which it is known what array is read, if it has pieces."""
        if not isinstance(self.extent, int):
            return []
        edges = sorted({0, self.extent, *(cut for cut in self.cuts if 0 < cut < self.extent)})
        return list(itertools.starmap(range, itertools.pairwise(edges))) if 2 < len(edges) <= _MOST_SEGMENTS + 1 else []


class Nest:
    """The innermost loop is split at its cuts.

    If outer loops have cuts too, it is written twice: for their longest segments, where no overlay needs a
    test, and for the rest. A nest that `folds` into registers is left for LLVM to unroll.
    """

    def __init__(self, elements: Elements, body: Body, *, folds: bool = False) -> None:
        self.elements, self.writer = elements, elements.writer
        self.body, self.folds = body, folds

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
        pieces: list[tuple[int, Extent]] = [(segment.start, len(segment)) for segment in loop.segments()]
        for start, count in pieces or [(0, loop.extent)]:
            with self._count(loop, start, count, innermost=True) as place:
                self._body(places | {loop.axis: place})

    def _body(self, places: Places) -> None:
        with self.elements.afresh(f", !llvm.access.group {ACCESS_GROUP}"):
            self.body(places)

    @contextlib.contextmanager
    def _count(self, loop: Loop, start: int, count: Extent, *, innermost: bool = False) -> Iterator[Place]:
        if count == 1:
            yield Place.at(start)
            return
        hints = [f'!{{!"llvm.loop.parallel_accesses", {ACCESS_GROUP}}}'] * loop.independent
        if isinstance(count, int) and count <= _LONGEST_UNROLLED:
            hints += ['!{!"llvm.loop.unroll.full"}'] * innermost
        elif not self.folds:
            # Unrolled vector loops leave long scalar tails on short rows, and are slower to compile.
            hints += ['!{!"llvm.loop.unroll.disable"}', '!{!"llvm.loop.interleave.count", i32 1}']
        with self.writer.counted(self.elements.memory.index(count), hints) as counter:
            yield Place(counter, 1, start, 0, count - 1 if isinstance(count, int) else math.inf)
