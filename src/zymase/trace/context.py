"""The state of one attempt to trace a function, and the ways in which an attempt ends early."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from zymase.errors import ZymaseError, located
from zymase.ir import build
from zymase.ir.builder import Builder
from zymase.ir.core import Extent, Value
from zymase.ir.ops import Failure
from zymase.trace.journal import Cell, Journal

Site: TypeAlias = Hashable
"""Names a loop or a branch of the source, and the calls that led to it."""


class Remedy(enum.Enum):
    """Another way to trace a site, for when the usual one has failed."""

    KEEP_UNBOUND = enum.auto()  # Carry the variables that have no value on one way in.
    PEEL = enum.auto()  # Trace the first iteration apart.
    ROLL = enum.auto()  # Make a list of repeated numbers an array from the start, as a counter indexes it.
    STATIC = enum.auto()  # Decide it while tracing: unroll the loop, or take one side of the branch.


@dataclass
class Hints:
    """What earlier attempts have learnt. Inputs go by their labels.

    An input is `fixed` if the trace needs its value. One that is `volatile` has changed between calls,
    so it is fixed only if there is no other way.
    """

    volatile: frozenset[str] = frozenset()
    fixed: set[str] = field(default_factory=set)
    remedies: set[tuple[Site, Remedy]] = field(default_factory=set)
    first_refusal: ZymaseError | None = None


class Retrace(BaseException):
    """Starts the trace again, with new hints. User code must not be able to catch it."""


class Raised(Exception):
    """The path being traced always raises, and the check that does so has been emitted."""


class Refusal(ZymaseError):
    """Zymase cannot compile something that plain Python could run."""


@dataclass(frozen=True)
class Poison:
    """Stands where a value cannot be known. It does no harm until it is read."""

    reason: str
    site: Site = None
    remedies: tuple[Remedy, ...] = ()

    def refuse(self) -> NoReturn:
        trace().retry(self.site, self.remedies, refusal(self.reason))


class Trace:
    def __init__(self, hints: Hints, capture: Callable[[Any], Cell]) -> None:
        self.hints = hints
        self.capture = capture
        self.builder = Builder()
        self.journal = Journal()
        self.call_stack: list[object] = []
        # The parameters that could be fixed, by label; and the site and first value of whatever crosses a join.
        self.fixable: dict[Value, str] = {}
        self.joined: dict[Value, tuple[Site, Value | None]] = {}
        self.objects: dict[int, Any] = {}
        self.mixed: set[Value] = set()  # Numbers that were of a narrower kind on some path into their join.
        self.dtype_log: list[tuple[object, object]] = []

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with self.builder.active():
                yield
        finally:
            _current.reset(token)

    def site(self, node: object) -> Site:
        return (*self.call_stack, node)

    def uses(self, site: Site, remedy: Remedy) -> bool:
        return (site, remedy) in self.hints.remedies

    def retry(self, site: Site, remedies: tuple[Remedy, ...], otherwise: ZymaseError) -> NoReturn:
        """Start again with the first remedy that is yet to be tried."""
        for remedy in remedies:
            if not self.uses(site, remedy):
                self.hints.remedies.add((site, remedy))
                if remedy is Remedy.STATIC:
                    self.hints.first_refusal = otherwise
                raise Retrace
        raise otherwise


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def tracing() -> bool:
    return _current.get() is not None


def trace() -> Trace:
    if active := _current.get():
        return active
    raise ZymaseError("a traced value was used after its function had been compiled; return it instead")


def store(cell: Cell, content: Any) -> None:
    trace().journal.store(cell, content)


def refusal(reason: str) -> ZymaseError:
    return located(Refusal(reason), trace().builder.position)


def refuse(reason: str) -> NoReturn:
    raise refusal(reason)


def require(holds: Value, kind: type[BaseException], message: str, *shown: Extent) -> None:
    """Raise at run time unless all of `holds` is true. `shown` fills the braces of `message`."""
    build.check(holds, Failure(kind, message), *shown)
