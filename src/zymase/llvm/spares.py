"""The arenas that compiled functions keep between calls, within one bound for the whole process.

Without it, a gradient that has met many shapes would keep a tape for each.
"""

from __future__ import annotations

import itertools
import weakref

from zymase.llvm.arena import Arena

MOST_IDLE_BYTES = 2**30

_clock = itertools.count()
_all: weakref.WeakValueDictionary[int, Spares] = weakref.WeakValueDictionary()


class Spares:
    """The idle arenas of one function. Each step on them is atomic, so threads need no lock."""

    def __init__(self) -> None:
        self._arenas: list[Arena] = []
        self._last_used = next(_clock)
        _all[self._last_used] = self

    def take(self) -> Arena | None:
        """Return an idle arena. If there is none, make room for the one that the caller will make."""
        try:
            return self._arenas.pop()
        except IndexError:
            Spares._drop_least_used()
            return None

    def keep(self, arena: Arena) -> None:
        self._last_used = next(_clock)
        self._arenas.append(arena)

    @staticmethod
    def _drop_least_used() -> None:
        alive = [spares for reference in _all.valuerefs() if (spares := reference())]
        room = MOST_IDLE_BYTES
        for spares in sorted(alive, key=lambda spares: -spares._last_used):
            room -= sum(arena.size for arena in list(spares._arenas))
            if room < 0:
                spares._arenas.clear()
