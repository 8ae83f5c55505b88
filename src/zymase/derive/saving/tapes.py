"""Tapes: growable arrays that the forward sweep pushes on, and the reverse sweep reads from the end."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from zymase.derive.saving.plans import BlockPlan, OpPlan
from zymase.ir import build, ops
from zymase.ir.core import GROWING, INDEX, Block, Extent, Op, Shape, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.ir.ranges import Ranges


@dataclass(frozen=True, eq=False)
class Tape:
    """Holds one entry of type `entry` for each run of a block.

    It is `flat`, and holds bare elements, if the entries can differ in shape. The lengths of growable
    entries go on a second tape.
    """

    entry: Type
    flat: bool
    lengths: Tape | None = None

    @property
    def type(self) -> Type:
        return Type(self.entry.dtype, (GROWING,) if self.flat else (GROWING, *self.entry.shape))

    def push(self, arrays: dict[Tape, Value], value: Value) -> None:
        if self.lengths:
            value = build.contents(value)
            self.lengths.push(arrays, as_value(value.shape[0]))
        if self.flat:
            arrays[self] = build.emit(ops.APPEND, arrays[self], build.flatten(value))
        else:
            arrays[self] = build.push(arrays[self], value)

    def pop(self, arrays: dict[Tape, Value], cursors: dict[Tape, Value], reshape: Callable[[Shape], Shape]) -> Value:
        """Step the cursor back, and read the entry there. `reshape` renames run-time extents."""
        shape = reshape(self.entry.shape)
        if self.lengths:
            shape = (self.lengths.pop(arrays, cursors, reshape), *shape[1:])
        cursors[self] = build.sub(cursors[self], self.rows(shape))
        return self.read(arrays[self], cursors[self], shape)

    def rows(self, shape: Shape) -> Extent:
        return build.product(shape) if self.flat else 1

    def read(self, array: Value, start: Value, shape: Shape) -> Value:
        if self.flat:
            return build.reshape(build.read(array, (Span(start, self.rows(shape), 1),)), shape)
        return build.read(array, (Span(start), *ops.whole(shape)))


class Tapes:
    """The tapes that a plan calls for: one for each saved value, and one for each undone write."""

    def __init__(self, function: Block) -> None:
        self._top_level = set(function.values())
        self._outer_extents = {n for x in self._top_level for n in x.type.run_time_extents}
        self._ranges = Ranges()
        self._tapes: dict[tuple[int, Value | Op], Tape] = {}

    def of(self, plan: BlockPlan) -> dict[Value | Op, Tape]:
        entries: dict[Value | Op, Value] = {value: value for value in plan.saved}
        entries.update(plan.overwritten().items())
        for key, value in entries.items():
            if (id(plan), key) not in self._tapes:
                lengths = Tape(Type(INDEX), flat=False) if value.type.growable else None
                flat = bool(lengths) or not all(map(self._is_fixed, value.type.run_time_extents))
                self._tapes[id(plan), key] = Tape(value.type, flat, lengths)
        return {key: self._tapes[id(plan), key] for key in entries}

    def _is_fixed(self, extent: Value) -> bool:
        """Tell whether an extent is valid all through the function. Outside its branch, one may be negative."""
        return extent in self._outer_extents or (extent in self._top_level and self._ranges.interval(extent)[0] >= 0)

    def under(self, plan: OpPlan) -> Iterator[Tape]:
        for region in plan.regions:
            for tape in self.of(region).values():
                yield from (tape, tape.lengths) if tape.lengths else (tape,)
            for nested in region.nested.values():
                yield from self.under(nested)
