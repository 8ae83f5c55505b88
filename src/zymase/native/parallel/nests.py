"""Shares a loop nest among threads, by giving each task a part of one of its loops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from zymase.errors import Position
from zymase.ir.core import Op, Type
from zymase.ir.remarks import Topic, remark
from zymase.native.code.elements import Elements
from zymase.native.code.memory import View
from zymase.native.code.nests import Loop
from zymase.native.kinds import keeps_order
from zymase.native.parallel.cuts import Cut, Partials
from zymase.native.plan.access import Survey

_INNERMOST_GRAIN = 256  # No vector is wider, and no two tasks then write much of the same line of the cache.
_ENOUGH_TASKS = 8
_LARGEST_IN_FIRST_CACHE = 8192
_WORK_OF_A_STREAM = 2  # Of bringing an element from a cache further out, or taking one there.


@contextmanager
def shared_nest(
    elements: Elements,
    position: Position | None,
    survey: Survey,
    loops: list[Loop],
    target: View,
    reduction: Op | None = None,
) -> Iterator[tuple[list[Loop], View]]:
    """Give the loops and the target of one task, or those of the whole nest if it is too small to share.

    The outermost loop that makes enough tasks is cut, so that a thread has the same rows in one nest after another.
    """
    memory, writer, estimate = elements.memory, elements.writer, elements.ranges.estimate
    size, arrays = estimate(tuple(loop.extent for loop in loops)), {access.array for access in survey.accesses}
    streams = sum(estimate(x.shape) > _LARGEST_IN_FIRST_CACHE for x in arrays) + (not reduction)
    work = size * (survey.work + len(survey.accesses) + streams * _WORK_OF_A_STREAM)
    private = estimate(reduction.result.shape) if reduction else 0
    lengths = [max(estimate((loop.extent,)), 1) for loop in loops]
    cuts = [
        Cut(
            max(int(work // length), 1),
            _INNERMOST_GRAIN if loop is loops[-1] else 1,
            0 if loop.independent else private,
        )
        for loop, length in zip(loops, lengths, strict=True)
    ]
    in_order = reduction and keeps_order(reduction)
    counts = [
        1 if in_order and not loop.independent else min(cut.tasks_in(length), _ENOUGH_TASKS)
        for loop, cut, length in zip(loops, cuts, lengths, strict=True)
    ]
    if max(counts, default=1) < 2:
        yield loops, target
        return
    remark(Topic.THREADED, position)
    chosen, cut = loops[counts.index(max(counts))], cuts[counts.index(max(counts))]
    length = memory.index(chosen.extent)
    count, partials = cut.count_tasks(writer, length), None
    if reduction and not chosen.independent:
        partials = Partials(memory, Type(target.dtype, reduction.result.shape), reduction.attrs["combine"], count)
    with cut.run(writer, length, count) as part:
        own = [loop._replace(part=(part.first, part.end)) if loop is chosen else loop for loop in loops]
        yield own, target._replace(pointer=partials.of(part.task)) if partials else target
    if partials:
        partials.combine_into(target.pointer, replace=True)
