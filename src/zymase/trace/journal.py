"""The journal of stores, by which a branch or a retry goes back to an earlier state."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from typing import Any, Self

from zymase.ir.core import now


class _Unbound(enum.Enum):
    UNBOUND = enum.auto()


UNBOUND = _Unbound.UNBOUND


class Cell:
    """A place that traced code can store to. It did not exist before the time `born`."""

    def __init__(self, name: str, content: Any = UNBOUND, born: int | None = None) -> None:
        self.name = name
        self.content = content
        self.born = now() if born is None else born

    def get(self) -> Any:
        return self.content

    def set(self, content: Any) -> None:
        self.content = content


class Shared(Cell):
    """A cell that, after a join, may or may not be the same object as some others: its `doubles`.

    Each comes with the site that is to blame. A change to the cell poisons them, so nothing reads what might be stale.
    """

    def __init__(self, name: str, content: Any = UNBOUND, born: int | None = None) -> None:
        super().__init__(name, content, born)
        self.doubles: dict[Self, Hashable] = {}

    def may_be(self, others: Iterable[Self], site: Hashable) -> None:
        for other in others:
            if other is not self:
                self.doubles[other] = other.doubles[self] = site

    def with_doubles(self) -> set[Self]:
        return {self, *self.doubles}


Changes = dict[Cell, Any]


class Journal:
    def __init__(self) -> None:
        self._entries: list[tuple[Cell, Any]] = []

    def store(self, cell: Cell, content: Any) -> None:
        self._entries.append((cell, cell.get()))
        cell.set(content)

    def apply(self, changes: Changes) -> None:
        for cell, content in changes.items():
            self.store(cell, content)

    def mark(self) -> int:
        return len(self._entries)

    def changes(self, mark: int) -> Changes:
        """Return what each cell that was stored to since `mark` holds now."""
        return {cell: cell.get() for cell, _ in self._entries[mark:]}

    def roll_back(self, mark: int) -> None:
        while len(self._entries) > mark:
            cell, content = self._entries.pop()
            cell.set(content)
