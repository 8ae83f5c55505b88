"""The cells that change between a split and its join, and which of their arrays may then share memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from zymase.ir.core import Type, Value, now
from zymase.trace.containers import ContainerCell
from zymase.trace.context import Poison, Remedy, Site, refusal, store, trace
from zymase.trace.flow.forms import Form, Join, Same, widen
from zymase.trace.journal import Cell
from zymase.trace.values import Base


class ResultCell(Cell):
    """Holds the result of a function or an expression, which has no value until some path gives it one."""


class Crossing:
    def __init__(self, site: Site, remedies: tuple[Remedy, ...]) -> None:
        self.join = Join(site, now(), remedies)
        self.forms: dict[Cell, Form] = {}
        self._shared: set[tuple[Form, Form | Base]] = set()

    def include(self, cells: Iterable[Cell]) -> None:
        """Start to follow some cells, from what they hold now. Those born inside need no following."""
        for cell in cells:
            if cell.born < self.join.opened and cell not in self.forms:
                self.forms[cell] = Same(cell.get())

    def widen(self) -> bool:
        """Cover what the cells hold now, and tell whether that changed anything."""
        before, join = list(self.forms.values()), self.join
        for cell, form in self.forms.items():
            join.subject = cell.name
            join.keeps_unbound = isinstance(cell, ResultCell) or trace().uses(join.site, Remedy.KEEP_UNBOUND)
            self.forms[cell] = widen(form, cell.get(), join)
        return before != list(self.forms.values())

    def types(self) -> list[Type]:
        return [type for form in self.forms.values() for type in form.types()]

    def flatten(self) -> list[Value]:
        """Read the cells at the end of one path, and note which of their arrays share memory there."""
        join = self.join
        join.arrived = {}
        values = [x for cell, form in self.forms.items() for x in form.flatten(cell.get(), join)]
        reach = {form: base.with_doubles() for form, base in join.arrived.items()}
        for form, bases in reach.items():
            self._shared.update((form, base) for base in bases if base.born < join.opened)
        self._shared.update((a, b) for a, b in itertools.permutations(reach, 2) if join.arrived[b] in reach[a])
        return values

    @property
    def sharing(self) -> int:
        return len(self._shared)

    def rebuild(self, values: Sequence[Value], first: Sequence[Value | None] | None = None) -> None:
        """Store in each cell the value that stands for all paths. `first` is what a loop starts with."""
        join, rest = self.join, iter(values)
        join.built = {}
        trace().joined.update(
            (x, (join.site, start)) for x, start in zip(values, first or [None] * len(values), strict=True)
        )
        for cell, form in self.forms.items():
            content = form.build(rest, join)
            if isinstance(content, Poison) and isinstance(cell, ContainerCell):
                trace().retry(content.site, content.remedies, refusal(content.reason))
            store(cell, content)
        for form, other in self._shared:
            double = other if isinstance(other, Base) else join.built.get(other)
            if form in join.built and double:
                join.built[form].may_be([double], join.site)
