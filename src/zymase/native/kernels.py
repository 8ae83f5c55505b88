"""The fused kernels, which fill, update, reduce and scatter arrays."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Sequence

from zymase.ir import ops
from zymase.ir.core import Op, OpDef, Shape, Value
from zymase.llvm.writer import Reg
from zymase.native import access, scalars
from zymase.native.elements import Elements, Index, Place
from zymase.native.expand import UNSET
from zymase.native.memory import Memory, View
from zymase.native.nests import Loop, Nest, Places

_MOST_ACCUMULATORS = 8
_LEAST_OUTLINED = 256


def _index(places: Places, axes: Sequence[int] | None = None) -> Index:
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

        def write_one(places: Places) -> None:
            index = _index(places)
            elements.put(target, elements.indirect(positions, index), elements.get(parts, index), op.attrs["combine"])

        loops = [Loop(axis, n, axis >= positions[0].rank) for axis, n in enumerate(parts.shape)]
        Nest(elements, write_one).write(loops, {})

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

        def in_memory(places: Places) -> None:
            elements.put(target, _index(places, kept), elements.get(x, _index(places)), combine)

        def in_registers(around: Places) -> None:
            totals = [writer.spill(scalars.literal(ops.identity_of(combine, wide), wide)) for _ in lanes]

            def fold(places: Places) -> None:
                for lane, total in zip(lanes, totals, strict=True):
                    term = writer.cast("fpext", elements.get(x, _index(places | lane)), wide_type)
                    writer.store(scalars.fold(writer, combine, wide, writer.load(wide_type, total), term), total)

            Nest(elements, fold, folds=True).write(run, around)
            for lane, total in zip(lanes, totals, strict=True):
                result = writer.cast("fptrunc", writer.load(wide_type, total), type)
                elements.put(target, _index(around | lane, kept), result, combine if revisits else None)

        if revisits:
            start = scalars.literal(ops.identity_of(combine, x.dtype), x.dtype)
            everywhere = list(itertools.starmap(Loop, enumerate(op.result.shape)))
            Nest(elements, lambda places: elements.put(target, _index(places), start)).write(everywhere, {})
        with self._apart(x.shape):
            Nest(elements, in_registers if run else in_memory).write(outer, {})

    def _loops(self, op: Op | None, value: Value, *, has_target: bool) -> list[Loop]:
        uses = access.survey(op, value, self.memory.lazy)
        order = access.loop_order(uses, value.shape, has_target=has_target)
        return [Loop(axis, value.shape[axis], cuts=uses[axis].cuts) for axis in order]

    def _map(self, op: Op | None, value: Value, body: Callable[[Index], None]) -> None:
        with self._apart(value.shape):
            Nest(self.elements, lambda places: body(_index(places))).write(self._loops(op, value, has_target=True), {})

    def _apart(self, shape: Shape) -> contextlib.AbstractContextManager[None]:
        """Give a nest over `shape` a function of its own, if it is long enough for the call not to matter."""
        is_long = self.elements.ranges.estimate(shape) >= _LEAST_OUTLINED
        return self.writer.outlined() if is_long else contextlib.nullcontext()


def _split_reduction(loops: list[Loop]) -> tuple[list[Loop], list[Loop], list[Places]]:
    """Return the outer loops, the run of reduced ones to fold in registers, and the places inside that run."""
    end = max(k for k, loop in enumerate(loops) if not loop.independent) + 1
    sizes = [loop.extent if isinstance(loop.extent, int) else math.inf for loop in loops[end:]]
    if not math.prod(sizes) <= _MOST_ACCUMULATORS:
        return loops, [], []
    start = max((k + 1 for k, loop in enumerate(loops[:end]) if loop.independent), default=0)
    inside = itertools.product(*(range(int(size)) for size in sizes))
    lanes = [{loop.axis: Place.at(k) for loop, k in zip(loops[end:], lane, strict=True)} for lane in inside]
    return loops[:start], loops[start:end], lanes
