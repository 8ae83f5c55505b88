"""Values that a join has left unfit for direct use: missing in some runs, unknown, or lists of unknown length."""

from __future__ import annotations

from typing import Any

from zymase.trace.context import Poison, Refusal, require
from zymase.trace.flow.join import Maybe
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import GrowingList, plain, rows_of

_NONE_HERE = "a value that depends on the data is None here; test it with 'is None' first"


def storable(value: Any) -> Any:
    """Check that a cell or a container holds something, which may still be None in some runs."""
    while isinstance(value, Maybe) and value.absent is UNBOUND:
        require(value.present, UnboundLocalError, "a variable is read before it has a value")
        value = value.value
    if isinstance(value, Poison):
        value.refuse()
    return plain(value)


def usable(value: Any) -> Any:
    """Make what a cell or a container holds ready to compute with."""
    value = storable(value)
    if isinstance(value, Maybe):
        require(value.present, Refusal, _NONE_HERE)
        return usable(value.value)
    return GrowingList(value) if type(value) is list and rows_of(value) else value
