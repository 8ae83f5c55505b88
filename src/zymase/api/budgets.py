"""The memory budget of each derivative, from its own options and those of the function that is being compiled.

With no `memory`, a tape of unknown size is first taken on trust, which costs ordinary programs nothing. A call in
which it outgrows the default budget is given up before it has had any effect, and made again with checkpoints.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from zymase.api import machine
from zymase.api.options import Options
from zymase.derive.checkpointing.budget import DEFAULT, Budget
from zymase.derive.checkpointing.forecast import OVER_BUDGET, OverBudget
from zymase.ir.analysis import has_effects
from zymase.ir.core import Block, Effect

_SHARE_OF_FREE_MEMORY = 5
_SHARE_OF_AN_OUTER_BUDGET = 16  # An outer derivative takes checkpoints of an inner one's.
_STATIC_DEFAULT = 2**28  # Exported code may run anywhere, so this machine's memory says nothing.


def _default_for(options: Options) -> Budget:
    static = options.backend == "xla"
    if options.budget is not None:
        return Budget(options.budget // _SHARE_OF_AN_OUTER_BUDGET, strict=False, static=static)
    if static:
        return Budget(_STATIC_DEFAULT, strict=False, static=True)
    # A power of two, so that the code seldom changes with the machine's load.
    return Budget(2 ** (machine.free_memory() // _SHARE_OF_FREE_MEMORY).bit_length(), strict=False)


def budget_for(options: Options) -> Budget:
    """Return the budget of a derivative. The engine is that of the outermost transform."""
    default = DEFAULT.get() or _default_for(options)
    return default if options.budget is None else Budget(options.budget, static=default.static, copies=default.copies)


@contextmanager
def held_in_copies(count: int) -> Iterator[None]:
    """Tell the derivatives traced meanwhile that a batch, or tangents, will make `count` of each of their tapes."""
    default = DEFAULT.get()
    token = DEFAULT.set(default and replace(default, copies=default.copies * max(count, 1)))
    try:
        yield
    finally:
        DEFAULT.reset(token)


class Terms(NamedTuple):
    """The `limit` on a call's scratch memory, and the errors that mean that a tape has `outgrown` the budget."""

    limit: int | None
    outgrown: tuple[type[MemoryError], ...]


class Trust:
    """Gives the derivatives in one trace their default budget, and counts those that are taken on trust."""

    def __init__(self, options: Options, *, granted: bool, copies: int) -> None:
        default, self._taken = _default_for(options), 0
        granted = granted and options.budget is None and not default.static
        self.budget = replace(default, copies=copies, on_trust=self._take if granted else None)

    def _take(self) -> None:
        self._taken += 1

    @contextmanager
    def extended(self) -> Iterator[None]:
        token = DEFAULT.set(self.budget)
        try:
            yield
        finally:
            DEFAULT.reset(token)

    def terms(self, function: Block) -> Terms | None:
        """Return how to run a traced function, or None if its tapes could outgrow the budget after an effect."""
        if not self._taken:
            return Terms(None, ())
        if not has_effects(function):
            return Terms(self.budget.size, (MemoryError,))
        quiet = itertools.takewhile(lambda op: op.effect < Effect.EXTERNAL, function.ops)
        foretold = sum(op.attrs.get("failure") == OVER_BUDGET for op in quiet)
        return Terms(None, (OverBudget,)) if foretold == self._taken else None
