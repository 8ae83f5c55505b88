"""Decides which loads the reverse sweep can repeat, so that their values need not be saved.

A load can be repeated if nothing overwrites its region later. It can also be repeated if the reverse sweep undoes
those writes, which pays where the loads lie in deeper loops than the writes.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable

from zymase.foreign.analysis.regions import Regions
from zymase.foreign.code.module import Instruction
from zymase.foreign.prepare.loops import Loop, Nest, Scope


def _depth(scope: Scope) -> int:
    return 1 + _depth(scope.parent) if isinstance(scope, Loop) else 0


class Replay:
    """`written_later` are the regions that may change once the function has returned."""

    def __init__(
        self, nest: Nest, regions: Regions, writes: Callable[[Instruction], Iterable[str]], written_later: set[str]
    ) -> None:
        self.nest, self.regions, self.written_later = nest, regions, written_later
        self.order = {x: number for number, x in enumerate(nest.function.instructions())}
        self.writers: dict[str, list[Instruction]] = collections.defaultdict(list)
        for x in self.order:
            for region in writes(x):
                self.writers[region].append(x)
        self.undone: set[str] = set()

    def _start(self, load: Instruction) -> int:
        """Return the first instruction that may run after a load."""
        first, scope = load, self.nest.scope_of[load.block]
        while isinstance(scope, Loop):
            first, scope = scope.first.instructions[0], scope.parent
        return self.order[first]

    def _lasts(self, load: Instruction) -> bool:
        region = load.region.removesuffix("'")
        return region not in self.written_later and all(
            self.order[x] < self._start(load) for x in self.writers[region][-1:]
        )

    def _lasts_its_trip(self, load: Instruction) -> bool:
        scope, later = self.nest.scope_of[load.block], self.order[load]
        return not any(self.order[x] > later and self.nest.is_within(x.block, scope) for x in self.writers[load.region])

    def can_repeat(self, load: Instruction) -> bool:
        if not load.region or load not in self.order:
            return False
        return self._lasts(load) or (load.region in self.undone and self._lasts_its_trip(load))

    def undo_where_it_pays(self, wanted: Iterable[Instruction]) -> list[Instruction]:
        """Choose regions for some loads that the reverse sweep needs. Return the writes that it must then undo."""
        helped: dict[str, list[Instruction]] = collections.defaultdict(list)
        for load in wanted:
            if load.region in self.regions.members and not self._lasts(load) and self._lasts_its_trip(load):
                helped[load.region].append(load)
        pointers, chosen = self.regions.pointers, []
        lasting = set(pointers.reached_from(x for name, x in pointers.objects.items() if isinstance(name, str)))
        for region, loads in helped.items():
            start = min(map(self._start, loads))
            writers = [x for x in self.writers[region] if self.order[x] >= start]
            is_private = not any(x.exposed or x.pointers or x in lasting for x in self.regions.members[region])
            is_possible = is_private and region not in self.written_later and all(x.region for x in writers)
            if is_possible and self._weight(writers) < self._weight(loads):
                self.undone.add(region)
                chosen += writers
        return chosen

    def _weight(self, accesses: Iterable[Instruction]) -> float:
        """Guess how often some accesses run. A copy or a fill is a loop of its own."""
        return sum(16.0 ** (_depth(self.nest.scope_of[x.block]) + (x.opcode == "call")) for x in accesses)
