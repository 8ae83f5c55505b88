"""Runs one stage of the compiler, with the checks and the reports that every stage gets."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from zymase.errors import CompilerBug, ZymaseError
from zymase.ir import remarks, verifier
from zymase.ir.core import Block

_Result = TypeVar("_Result")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run_pass(name: str, transform: Callable[..., _Result], *args: Any) -> _Result:
    """Run one stage so that a crash names it. If verifying is on, verify the IR that it gives."""
    for listener in remarks.listeners():
        listener.pass_starts(name, args)
    try:
        with _collecting_seldom():
            result = transform(*args)
        if verifier.is_enabled():
            for part in result if isinstance(result, tuple) else [result]:
                if isinstance(part, Block):
                    verifier.verify(part)
    except Exception as error:
        if isinstance(error, ZymaseError | MemoryError) and not isinstance(error, CompilerBug):
            raise
        raise CompilerBug(f"internal error in the pass '{name}': {error!r}") from error
    for listener in remarks.listeners():
        listener.pass_ends(name, result)
    return result


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Passes make many objects that live long. At its usual pace, the collector takes up to a third of the time."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
