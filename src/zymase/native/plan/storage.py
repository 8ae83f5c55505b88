"""The forms that a stored array can take."""

from __future__ import annotations

from typing import TypeAlias

from zymase.ir.core import Type, Value

_LARGEST_ON_STACK = 16

Layouts: TypeAlias = dict[Value, int]
"""For each array that is not in C order, the axis that comes last in memory. The others keep their order."""


def axes_in_memory(rank: int, last: int | None) -> list[int]:
    return sorted(range(rank), key=lambda axis: axis == last)


def on_stack(type: Type) -> bool:
    """Small arrays live on the stack, where LLVM can turn them into registers."""
    return type.static_size is not None and type.static_size <= _LARGEST_ON_STACK
