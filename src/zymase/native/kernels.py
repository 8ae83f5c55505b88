"""Writes the fused loop nests that fill, update, reduce and scatter arrays."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, cast

from zymase.ir import ops
from zymase.ir.core import Extent, Op, OpDef, Shape, Value
from zymase.llvm.writer import ACCESS_GROUP, TRUE, Reg, i64
from zymase.native import access, scalars
from zymase.native.elements import Elements, Index, Place
from zymase.native.expand import UNSET
from zymase.native.memory import Memory, View

_LONGEST_UNROLLED = 4
_MOST_ACCUMULATORS = 8
_MOST_SEGMENTS = 9
_LEAST_OUTLINED = 256


class _Loop(NamedTuple):
    """A loop over one axis. It is `independent` if no step touches an element that another writes."""

    axis: int
    extent: Extent
    independent: bool = True
    cuts: Collection[int] = ()


_Places = dict[int, Place]
_Body = Callable[[_Places], None]


def _index(places: _Places, axes: Sequence[int] | None = None) -> Index:
    return tuple(places[axis] for axis in (sorted(places) if axes is None else axes))


class Kernels:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.writer = memory.writer
        self.elements = Elements(memory)

    def scalar(self, op: Op) -> Reg:
        """Compute the result of an op that could be lazy, but for having no axes."""
        with self.elements.afresh():
            return self.elements.compute(op, ())

    def write(self, target: View, value: Value, combine: OpDef | None = None) -> None:
        """Store a value into memory that it does not read, except at the very element being written."""
        if not value.made_by(UNSET):
            self._map(None, value, lambda at: self.elements.put(target, at, self.elements.get(value, at), combine))

    def fill(self, target: View, op: Op) -> None:
        """Store the result of an op that could have been lazy."""
        if op.definition is not UNSET:
            self._map(op, op.result, lambda at: self.elements.put(target, at, self.elements.compute(op, at)))

    def scatter(self, target: View, op: Op) -> None:
        elements, parts, positions = self.elements, op.operands[1], op.operands[2:]

        def write_one(places: _Places) -> None:
            index = _index(places)
            elements.put(target, elements.indirect(positions, index), elements.get(parts, index), op.attrs["combine"])

        self._nest([_Loop(axis, n, axis >= positions[0].rank) for axis, n in enumerate(parts.shape)], {}, write_one)

    def reduce(self, target: View, op: Op) -> None:
        """Reduce in the order that suits memory, in registers over the innermost run of reduced axes.

        A few short axes inside that run are unrolled, with a register for each of their elements.
        """
        writer, elements = self.writer, self.elements
        x, axes, combine = op.operands[0], op.attrs["axes"], op.attrs["combine"]
        kept = ops.other_axes(x.rank, axes)
        loops = [loop._replace(independent=loop.axis in kept) for loop in self._loops(None, x, has_target=False)]
        outer, run, lanes = _split_reduction(loops)
        revisits = not all(loop.independent for loop in outer)
        wide = scalars.running_dtype(combine, x.dtype)
        wide_type, type = scalars.register_type(wide), scalars.register_type(x.dtype)

        def in_memory(places: _Places) -> None:
            elements.put(target, _index(places, kept), elements.get(x, _index(places)), combine)

        def in_registers(around: _Places) -> None:
            totals = [writer.spill(scalars.literal(ops.identity_of(combine, wide), wide)) for _ in lanes]

            def fold(places: _Places) -> None:
                for lane, total in zip(lanes, totals, strict=True):
                    term = writer.cast("fpext", elements.get(x, _index(places | lane)), wide_type)
                    writer.store(scalars.fold(writer, combine, wide, writer.load(wide_type, total), term), total)

            self._nest(run, around, fold, folds=True)
            for lane, total in zip(lanes, totals, strict=True):
                result = writer.cast("fptrunc", writer.load(wide_type, total), type)
                elements.put(target, _index(around | lane, kept), result, combine if revisits else None)

        if revisits:
            start = scalars.literal(ops.identity_of(combine, x.dtype), x.dtype)
            everywhere = list(itertools.starmap(_Loop, enumerate(op.result.shape)))
            self._nest(everywhere, {}, lambda places: elements.put(target, _index(places), start))
        with self._apart(x.shape):
            self._nest(outer, {}, in_registers if run else in_memory)

    def _loops(self, op: Op | None, value: Value, *, has_target: bool) -> list[_Loop]:
        uses = access.survey(op, value, self.memory.lazy)
        order = access.loop_order(uses, value.shape, has_target=has_target)
        return [_Loop(axis, value.shape[axis], cuts=uses[axis].cuts) for axis in order]

    def _map(self, op: Op | None, value: Value, body: Callable[[Index], None]) -> None:
        with self._apart(value.shape):
            self._nest(self._loops(op, value, has_target=True), {}, lambda places: body(_index(places)))

    def _apart(self, shape: Shape) -> contextlib.AbstractContextManager[None]:
        """Give a nest over `shape` a function of its own, if it is long enough for the call not to matter."""
        is_long = self.elements.ranges.estimate(shape) >= _LEAST_OUTLINED
        return self.writer.outlined() if is_long else contextlib.nullcontext()

    def _nest(self, loops: Sequence[_Loop], places: _Places, body: _Body, *, folds: bool = False) -> None:
        """Write the loops. The innermost is split at its cuts, and written twice if the others have cuts.

        One copy is for the core of those others, where no overlay needs a test.
        """
        writer, places, core = self.writer, dict(places), _Places()
        with contextlib.ExitStack() as open_loops:
            in_core = TRUE
            for loop in loops[:-1]:
                places[loop.axis] = place = open_loops.enter_context(self._count(loop, 0, loop.extent, folds=folds))
                if len(segments := _segments(loop)) > 1:
                    start, count = max(segments, key=lambda segment: cast("int", segment[1]))
                    core[loop.axis] = place._replace(low=start, high=start + cast("int", count) - 1)
                    inside = writer.binary(
                        "icmp ult", writer.binary("sub", i64(place.counter), start), cast("int", count)
                    )
                    in_core = writer.binary("and", in_core, inside)
            for condition, known in ((in_core, core), (writer.binary("xor", in_core, 1), {}))[: 1 + bool(core)]:
                with writer.when(condition):
                    self._innermost(loops[-1] if loops else None, places | known, body, folds=folds)

    def _innermost(self, loop: _Loop | None, places: _Places, body: _Body, *, folds: bool) -> None:
        for start, count in _segments(loop) if loop else ():
            assert loop
            with self._count(loop, start, count, folds=folds, innermost=True) as place:
                self._innermost(None, places | {loop.axis: place}, body, folds=folds)
        if loop is None:
            with self.elements.afresh(f", !llvm.access.group {ACCESS_GROUP}"):
                body(places)

    @contextlib.contextmanager
    def _count(
        self, loop: _Loop, start: int, count: Extent, *, folds: bool, innermost: bool = False
    ) -> Iterator[Place]:
        if count == 1:
            yield Place.at(start)
            return
        hints = [f'!{{!"llvm.loop.parallel_accesses", {ACCESS_GROUP}}}'] * loop.independent
        if isinstance(count, int) and count <= _LONGEST_UNROLLED:
            hints += ['!{!"llvm.loop.unroll.full"}'] * innermost
        elif not folds:
            # Unrolled vector loops leave long scalar tails on short rows, and are slower to compile.
            hints += ['!{!"llvm.loop.unroll.disable"}', '!{!"llvm.loop.interleave.count", i32 1}']
        with self.writer.counted(self.memory.index(count), hints) as counter:
            yield Place(counter, 1, start, 0, count - 1 if isinstance(count, int) else math.inf)


def _segments(loop: _Loop) -> list[tuple[int, Extent]]:
    """Split a loop where overlays start and end, so that each piece knows which array it reads."""
    extent = loop.extent
    if not isinstance(extent, int):
        return [(0, extent)]
    edges = sorted({0, extent, *(cut for cut in loop.cuts if 0 < cut < extent)})
    pieces = itertools.pairwise(edges if len(edges) <= _MOST_SEGMENTS + 1 else (0, extent))
    return [(start, end - start) for start, end in pieces]


def _split_reduction(loops: list[_Loop]) -> tuple[list[_Loop], list[_Loop], list[_Places]]:
    """Return the outer loops, the run of reduced ones to fold in registers, and the places inside that run."""
    end = max(k for k, loop in enumerate(loops) if not loop.independent) + 1
    sizes = [loop.extent if isinstance(loop.extent, int) else math.inf for loop in loops[end:]]
    if not math.prod(sizes) <= _MOST_ACCUMULATORS:
        return loops, [], []
    start = max((k + 1 for k, loop in enumerate(loops[:end]) if loop.independent), default=0)
    lanes = itertools.product(*(range(int(size)) for size in sizes))
    return (
        loops[:start],
        loops[start:end],
        [{x.axis: Place.at(k) for x, k in zip(loops[end:], lane, strict=True)} for lane in lanes],
    )
