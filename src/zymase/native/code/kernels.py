"""The fused kernels, which fill, update, reduce and scatter arrays."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from zymase.errors import Position
from zymase.ir import build, ops
from zymase.ir.core import DType, Op, OpDef, Shape, Value
from zymase.llvm import arena, simd
from zymase.llvm.writer import Int, Reg, Writer
from zymase.native import scalars
from zymase.native.code.elements import Elements, Index, Place
from zymase.native.code.memory import Memory, View
from zymase.native.code.nests import Loop, Nest, Places
from zymase.native.kinds import keeps_order
from zymase.native.own_ops import UNSET
from zymase.native.parallel.nests import shared_nest
from zymase.native.plan import access
from zymase.native.plan.storage import Layouts

_LEAST_OUTLINED = 256
_MOST_ACCUMULATORS = 4
_MOST_WORK_UNROLLED = 12
_LONGEST_NARROW_SUM = 32
_LONGEST_NARROW_SUM_IN_MEMORY = 1024  # Wider totals cost more there than in registers.
_LARGEST_WALKED_BY_COLUMNS = 1 << 20  # In bytes.


def _index(places: Places, axes: Sequence[int]) -> Index:
    """An axis that has no loop is merged into the next one, which runs on past its end."""
    return tuple(places.get(axis, Place.at(0)) for axis in axes)


def _merged(loops: list[Loop], survey: access.Survey, strides: dict[int, Int], layouts: Layouts) -> list[Loop]:
    """Make one loop of neighbours that walk every array as one. `strides` are the target's."""
    merged = loops[-1:]
    for inner, outer in itertools.pairwise(reversed(loops)):
        step, n = strides.get(inner.axis, 0), inner.extent
        if (
            isinstance(n, int)
            and isinstance(step, int)
            and isinstance(outer.extent, int)
            and (strides.get(outer.axis, 0), outer.independent) == (step * n, inner.independent)
            and survey.can_merge(outer.axis, inner.axis, n, layouts)
        ):
            merged[0] = merged[0]._replace(extent=build.product([merged[0].extent, outer.extent]))
        else:
            merged.insert(0, outer)
    return merged


def _resized(writer: Writer, x: Reg, source: DType, target: DType) -> Reg:
    if source == target:
        return x
    parts = writer.parts(x) if x.is_pair else [x]
    resized = [scalars.convert(writer, part, ops.real_dtype(source), ops.real_dtype(target)) for part in parts]
    return writer.pair(*resized) if x.is_pair else resized[0]


class Kernels:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.writer = memory.writer
        self.elements = Elements(memory)
        self.position: Position | None = None

    def scalar(self, op: Op) -> Reg:
        """Compute the result of an op that could be lazy, but for having no axes."""
        with self.elements.afresh():
            return self.elements.compute(op, ())

    def write(self, target: View, value: Value, combine: OpDef | None = None) -> None:
        """Store a value into memory that it does not read, except at the very element being written."""
        elements = self.elements
        if not value.made_by(UNSET):
            self._map(target, None, value, lambda at: elements.put(target, at, elements.get(value, at), combine))

    def fill(self, target: View, op: Op, *, in_place: bool) -> None:
        """Store the result of an op that could have been lazy. Only `in_place` does it read the target."""

        def body(at: Index) -> None:
            self.elements.put(target, at, self.elements.compute(op, at))

        if op.definition is not UNSET:
            self._map(target, op, op.result, body, repeatable=not in_place)

    def scatter(self, target: View, op: Op) -> None:
        elements, parts, positions = self.elements, op.operands[1], op.operands[2:]

        def write_one(places: Places) -> None:
            index = _index(places, range(parts.rank))
            elements.put(target, elements.indirect(positions, index), elements.get(parts, index), op.attrs["combine"])

        loops = [Loop(axis, n, axis >= positions[0].rank) for axis, n in enumerate(parts.shape)]
        Nest(elements, write_one).write(loops, {})

    def reduce(self, target: View, op: Op) -> None:
        """Store the result of a reduction into contiguous memory.

        It folds in registers, unless that would walk down the columns of an array too large for the cache.
        """
        x, axes = op.operands[0], op.attrs["axes"]
        survey = access.Survey(None, x, self.memory.lazy)
        loops = self._loops(survey, x.shape, target, axes)
        if keeps_order(op) and not loops[-1].independent:
            loops = [loop._replace(lanes=1) for loop in sorted(loops, key=lambda loop: loop.axis)]
        last, count = self._with_accumulators(loops[-1], survey), self._estimate(loops[-1:])
        is_scalar = last.lanes == 1 and count > access.LONGEST_UNROLLED
        in_memory = last.independent and (is_scalar or (count > last.lanes and self._is_large(survey, axes)))
        terms = math.prod(self._bound(loop) for loop in loops if not loop.independent)
        is_long = terms > (_LONGEST_NARROW_SUM_IN_MEMORY if in_memory else _LONGEST_NARROW_SUM)
        running = scalars.running_dtype(op.attrs["combine"], x.dtype) if is_long else x.dtype
        with (
            self._totals(target, op.result, running if in_memory else x.dtype) as totals,
            shared_nest(self.elements, self.position, survey, loops, totals, op) as (own_loops, own_totals),
            self._apart(x.shape),
        ):
            if in_memory:
                self._fold_in_memory(own_totals, op, own_loops)
            else:
                own_loops = [*own_loops[:-1], own_loops[-1]._replace(lanes=last.lanes)]
                kept, run = ([loop for loop in own_loops if loop.independent == side] for side in (True, False))
                fold = functools.partial(self._fold_in_registers, own_totals, op, run, running)
                Nest(self.elements, fold).write(kept, {})

    def _with_accumulators(self, loop: Loop, survey: access.Survey) -> Loop:
        """Give the innermost loop of a reduction lanes for several registers, which hide the time of one addition."""
        lanes, count = loop.lanes, self._estimate([loop])
        if lanes > 1 and survey.work <= _MOST_WORK_UNROLLED:
            most = _MOST_ACCUMULATORS if isinstance(loop.extent, int) else 2
            lanes *= min(simd.width_for(count // (1 if loop.independent else 4) // lanes), most)
        return loop._replace(lanes=lanes if loop.independent else min(lanes, simd.width_for(count)))

    @contextlib.contextmanager
    def _totals(self, target: View, result: Value, dtype: DType) -> Iterator[View]:
        """Give memory for the totals of a reduction. If their `dtype` is not the target's, round them into it after."""
        if dtype == target.dtype:
            yield target
            return
        memory, elements, wide = self.memory, self.elements, self.memory.alike(result, dtype)
        buffer = memory.buffers[wide] = memory.allocate(wide)
        yield memory.view(wide)

        def round_one(at: Index) -> None:
            elements.put(target, at, _resized(self.writer, elements.get(wide, at), dtype, target.dtype))

        self._map(target, None, wide, round_one)
        arena.release(self.writer, buffer.block)

    def _fold_in_registers(self, target: View, op: Op, run: Sequence[Loop], running: DType, around: Places) -> None:
        writer, elements, x, combine = self.writer, self.elements, op.operands[0], op.attrs["combine"]
        start, across = scalars.literal(ops.identity_of(combine, running), running), run[-1].lanes
        empty = writer.splat(start, max(across, elements.lanes.width if elements.lanes else 1))
        total = writer.spill(empty)
        fold = functools.partial(scalars.fold, writer, combine, running)

        def add_term(places: Places) -> None:
            term = _resized(writer, elements.get(x, _index(places, range(x.rank))), x.dtype, running)
            if across > 1:
                term = (elements.lanes or simd.Lanes(writer, 1, range(1))).padded(term, start, across)
            writer.store(fold(writer.load(empty.type, total), writer.splat(term, empty.lanes)), total)

        Nest(elements, add_term, folds=True).write(run, around)
        result = writer.load(empty.type, total)
        result = simd.fold(writer, result, fold) if across > 1 else result
        result = _resized(writer, result, running, x.dtype)
        elements.put(target, _index(around, ops.other_axes(x.rank, op.attrs["axes"])), result)

    def _fold_in_memory(self, target: View, op: Op, loops: Sequence[Loop]) -> None:
        elements, x, combine = self.elements, op.operands[0], op.attrs["combine"]
        kept = ops.other_axes(x.rank, op.attrs["axes"])
        start = scalars.literal(ops.identity_of(combine, target.dtype), target.dtype)

        def add_term(places: Places) -> None:
            term = _resized(self.writer, elements.get(x, _index(places, range(x.rank))), x.dtype, target.dtype)
            elements.put(target, _index(places, kept), term, combine)

        everywhere = [loop._replace(cuts=()) for loop in loops if loop.independent]
        Nest(elements, lambda places: elements.put(target, _index(places, kept), start)).write(everywhere, {})
        Nest(elements, add_term).write(loops, {})

    def _estimate(self, loops: Sequence[Loop]) -> int:
        return self.elements.ranges.estimate(tuple(loop.extent for loop in loops))

    def _bound(self, loop: Loop) -> int:
        return self.elements.ranges.interval(loop.extent)[1]

    def _is_large(self, survey: access.Survey, axes: Sequence[int]) -> bool:
        arrays = (x.array for x in survey.accesses if not x.walk().axes.isdisjoint(axes))
        estimate = self.elements.ranges.estimate
        return any(estimate(x.shape) * x.dtype.itemsize > _LARGEST_WALKED_BY_COLUMNS for x in arrays)

    def _loops(self, survey: access.Survey, shape: Shape, target: View, reduced: Sequence[int] = ()) -> list[Loop]:
        """List a nest's loops. They keep the order of the axes, but for the one in lanes, which comes last."""
        strides = dict(zip(ops.other_axes(len(shape), reduced), target.strides, strict=True))
        layouts = self.memory.layouts
        loops = [Loop(axis, n, axis not in reduced, survey.cuts[axis]) for axis, n in enumerate(shape)]
        if access.is_tiny(shape):
            return loops
        loops = _merged(loops, survey, strides, layouts)
        sizes = [self._estimate([loop for loop in loops if loop.axis == axis]) for axis in range(len(shape))]
        in_order = next((axis for axis in reversed(strides) if strides[axis] in (1, -1) and sizes[axis] > 1), None)
        walks = [x.walk(layouts.get(x.array)) for x in survey.accesses]
        is_wide = any(walk.wide for walk in walks)
        _, best = access.cheapest_axis(
            survey, walks, access.Walk(frozenset(strides), in_order, is_wide), sizes, reduced
        )
        *outer_loops, last = sorted(loops, key=lambda loop: loop.axis == best)
        return [*outer_loops, last._replace(lanes=survey.lanes)]

    def _map(
        self, target: View, op: Op | None, value: Value, body: Callable[[Index], None], *, repeatable: bool = False
    ) -> None:
        survey = access.Survey(op, value, self.memory.lazy)
        nest = Nest(self.elements, lambda places: body(_index(places, range(value.rank))), repeatable=repeatable)
        loops = self._loops(survey, value.shape, target)
        with (
            shared_nest(self.elements, self.position, survey, loops, target) as (own_loops, _),
            self._apart(value.shape),
        ):
            if own_loops and not own_loops[-1].part and self._crosses_rows(survey, own_loops):
                nest.write_in_strips(own_loops)
            else:
                nest.write(own_loops, {})

    def _crosses_rows(self, survey: access.Survey, loops: Sequence[Loop]) -> bool:
        """Tell whether the innermost loop goes down a long column of an array whose rows an outer loop goes along."""
        *outer, inner = loops
        walks = (x.walk(self.memory.layouts.get(x.array)) for x in survey.accesses)
        along = {loop.axis for loop in outer}
        is_long = isinstance(inner.extent, int) and inner.extent > access.MOST_LINES_KEPT
        return is_long and any(walk.wide and inner.axis in walk.axes and walk.in_order in along for walk in walks)

    def _apart(self, shape: Shape) -> contextlib.AbstractContextManager[None]:
        """Give a nest over `shape` a function of its own, if it is long enough for the call not to matter."""
        is_long = self.elements.ranges.estimate(shape) >= _LEAST_OUTLINED
        return self.writer.outlined() if is_long else contextlib.nullcontext()
