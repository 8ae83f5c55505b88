"""Traces code into a block that is not emitted, and that must leave no trace in the objects outside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from zymase.ir.core import Block, Value, now
from zymase.trace import containers
from zymase.trace.choices import Choice
from zymase.trace.context import Poison, refuse, trace
from zymase.trace.flow.forms import identical
from zymase.trace.flow.join import Maybe
from zymase.trace.journal import Cell
from zymase.trace.lists import Rows
from zymase.trace.operands import is_scalar
from zymase.trace.values import Array, Base, Transient


def is_numeric(leaf: object) -> bool:
    return isinstance(leaf, Array) or is_scalar(leaf)


def settled_tree(tree: Any, action: str, *, born_after: int | None = None) -> Any:
    """Refuse a tree whose structure depends on the data, or that hides values which were traced since some time."""
    for leaf in containers.leaves(tree):
        if isinstance(leaf, Rows):
            leaf.cannot(f"{action}; make it an array").refuse()
        if isinstance(leaf, Poison):
            leaf.refuse()
        is_new = born_after is not None and isinstance(leaf, Transient) and leaf.born > born_after
        if is_new or isinstance(leaf, Maybe | Choice):
            refuse(f"only arrays, numbers and constants can {action}, in containers that do not depend on the data")
    return tree


class Sealed:
    def __init__(self, params: Sequence[Value]) -> None:
        self.params, self.mark, self.opened = params, trace().journal.mark(), now()

    @contextmanager
    def open(self) -> Iterator[Block]:
        trace().builder.stop_watching()
        with trace().builder.region(self.params) as block:
            yield block

    def undo(self) -> list[Cell]:
        """Take back the stores to cells that are older than the block, and list those that they really changed."""
        journal = trace().journal
        changes = journal.changes(self.mark)
        journal.roll_back(self.mark)
        journal.apply({cell: content for cell, content in changes.items() if cell.born > self.opened})
        for cell in changes:
            if isinstance(cell, Base) and cell.born > self.opened:
                cell.forget_origins()
        return [cell for cell, content in changes.items() if not identical(cell.get(), content)]
