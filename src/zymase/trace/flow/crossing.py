"""The cells that change between a split and its join, and which of their arrays and containers may then be one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from zymase.ir.core import Type, Value, now
from zymase.trace.containers import ContainerCell
from zymase.trace.context import Poison, Remedy, Site, store, trace
from zymase.trace.flow.forms import Same, widen
from zymase.trace.flow.join import Form, Join
from zymase.trace.journal import Cell, Shared
from zymase.trace.lists import plain


class ResultCell(Cell):
    """Holds the result of a function or an expression, which has no value until some path gives it one."""


class Crossing:
    def __init__(self, site: Site, remedies: tuple[Remedy, ...], *, elastic: bool) -> None:
        self.join = Join(site, now(), remedies, elastic)
        self.forms: dict[Cell, Form] = {}
        self._shared: set[tuple[Form, Form | Shared]] = set()
        self._frozen: dict[Form, Poison] = {}

    def outer(self, cells: Iterable[Cell]) -> list[Cell]:
        """Leave out the cells born after the split, which need no following."""
        return [cell for cell in cells if cell.born < self.join.opened]

    def start_from(self, cells: Iterable[Cell]) -> None:
        """Follow some more cells, which cross with what they hold now if a loop does not run."""
        for cell in self.outer(cells):
            self.forms.setdefault(cell, Same(cell.get()))

    def widen(self, cells: Iterable[Cell]) -> bool:
        """Cover what some cells hold now, and tell whether that changed anything."""
        before, join = dict(self.forms), self.join
        for cell in self.outer(cells):
            join.subject = cell.name
            join.keeps_unbound = isinstance(cell, ResultCell) or trace().uses(join.site, Remedy.KEEP_UNBOUND)
            self.forms[cell] = widen(before.get(cell), cell.get(), join)
        return before != self.forms

    def types(self) -> list[Type]:
        return [type for form in self.forms.values() for type in form.types()]

    def flatten(self) -> list[Value]:
        """Read the cells at the end of one path, and note which of their arrays share memory there."""
        join = self.join
        join.arrived = {}
        values = [x for cell, form in self.forms.items() for x in form.flatten(plain(cell.get()), join)]
        reach = {form: base.with_doubles() for form, base in join.arrived.items()}
        for form, bases in reach.items():
            self._shared.update((form, base) for base in bases if base.born < join.opened)
        self._shared.update((a, b) for a, b in itertools.permutations(reach, 2) if join.arrived[b] in reach[a])
        self._frozen.update((form, why) for form, cell in join.arrived.items() if (why := _why_frozen(cell)))
        return values

    @property
    def sharing(self) -> int:
        """Count what is known to be held twice. A loop's body that was traced before this grew may have missed it."""
        return len(self._shared) + len(self._frozen) + sum(bool(_why_frozen(cell)) for cell in self.forms)

    def claim(self, values: Sequence[Value], first: Sequence[Value] = ()) -> None:
        """Note that some values depend on the path taken. `first` is what a loop starts with."""
        trace().joined.update((x, (self.join.site, start)) for x, start in itertools.zip_longest(values, first))

    def rebuild(self, values: Sequence[Value]) -> None:
        """Store in each cell the value that stands for all paths."""
        join, rest = self.join, iter(values)
        join.built = {}
        for cell, form in self.forms.items():
            store(cell, form.build(rest, join))
        for form, other in self._shared:
            double = other if isinstance(other, Shared) else join.built.get(other)
            if form in join.built and double:
                join.built[form].may_be([double], join.site)
        for form, why in self._frozen.items():
            if isinstance(copy := join.built.get(form), ContainerCell):
                copy.frozen = why


def _why_frozen(cell: Cell) -> Poison | None:
    return cell.why_frozen() if isinstance(cell, ContainerCell) else None
