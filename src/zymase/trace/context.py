"""The state of one attempt to trace a function, and the ways in which an attempt ends early."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from zymase.errors import CompilerBug, ZymaseError, located
from zymase.ir import build
from zymase.ir.builder import Builder
from zymase.ir.core import Block, Effect, Extent, Op, OpDef, Value
from zymase.ir.ops import Failure
from zymase.trace.journal import Cell, Journal

Site: TypeAlias = Hashable
"""Names a loop or a branch of the source, and the calls that led to it."""


class Remedy(enum.Enum):
    """Another way to trace a site, for when the usual one has failed."""

    KEEP_UNBOUND = enum.auto()  # Carry the variables that have no value on one way in.
    PEEL = enum.auto()  # Trace the first iteration apart.
    ROLL = enum.auto()  # Keep its place at run time: in a list, an iterator, a recursion or a loop too long to unroll.
    CHOOSE = enum.auto()  # Carry which container it is, and not a copy. The site of this one may be a class.
    FLAG = enum.auto()  # Carry whether each float is Python's or NumPy's. This one is for all sites at once: None.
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
    first_refusal: ZymaseError | None = None  # Why the latest site had to be decided while tracing.
    causes: dict[Site, ZymaseError] = field(default_factory=dict)  # The same, for each site that a poison named.
    cannot_unroll: ZymaseError | None = None  # That refusal, once its loop has proved too long.


class Retrace(BaseException):
    """Starts the trace again, with new hints. User code must not be able to catch it."""


class Raised(Exception):
    """The path being traced always raises, and the check that does so has been emitted."""


class Refusal(ZymaseError):
    """Zymase cannot compile something that plain Python could run."""


NOT_THE_USERS = (Refusal, CompilerBug, MemoryError, RecursionError)
"""The errors that end a trace. Any other ends only one path of it, as it would in Python."""


@dataclass(frozen=True)
class Poison:
    """Stands where a value cannot be known. It does no harm until it is read."""

    reason: str
    site: Site = None
    remedies: tuple[Remedy, ...] = ()

    def refuse(self) -> NoReturn:
        trace().retry(self.site, self.remedies, refusal(self.reason))


class WatchedBuilder(Builder):
    """Shows each new op that may raise to its `watchers`, of which each open `try` has one."""

    def __init__(self) -> None:
        super().__init__()
        self.watchers: list[Callable[[Op], None]] = []

    @contextmanager
    def watched(self, watcher: Callable[[Op], None]) -> Iterator[None]:
        self.watchers.append(watcher)
        try:
            yield
        finally:
            self.watchers[-1:] = []

    def emit(
        self, definition: OpDef, operands: Sequence[Value], attrs: Mapping[str, Any], regions: tuple[Block, ...] = ()
    ) -> Sequence[Value]:
        emitted = self.scopes[-1].block.ops
        count, results = len(emitted), super().emit(definition, operands, attrs, regions)
        if definition.effect >= Effect.CHECK and len(emitted) > count:
            for watcher in self.watchers:
                watcher(emitted[-1])
        return results

    def stop_watching(self) -> None:
        """Ops are about to be emitted apart from the stores that they go with, so no `try` can go on after one."""
        self.watchers.clear()


class Trace:
    def __init__(self, hints: Hints, capture: Callable[[Any], Cell]) -> None:
        self.hints = hints
        self.capture = capture
        self.builder = WatchedBuilder()
        self.journal = Journal()
        self.call_stack: list[object] = []
        # The parameters that could be fixed, by label; and the site and first value of whatever crosses a join.
        self.fixable: dict[Value, str] = {}
        self.joined: dict[Value, tuple[Site, Value | None]] = {}
        self.objects: dict[int, Any] = {}
        self.copies: dict[int, tuple[Any, Site]] = {}  # The containers that stand for others, and who made them.
        self.mixed: set[Value] = set()  # Numbers that were of a narrower kind on some path into their join.
        self.codes: dict[Hashable, tuple[int, Any]] = {}  # Of the options of choices.
        self.tables: dict[Hashable, Value] = {}  # The arrays that have been made of lists of inputs.
        self.shortcuts: set[Site] = set()  # Where a list was read as an array, only to save time.
        self.setting = Cell("the setting of warnings or of printing", None)
        self.handling: Any = None  # The error that a bare `raise` raises.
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

    def try_next(self, site: Site, remedies: tuple[Remedy, ...]) -> None:
        """Start again with the first remedy that is yet to be tried, if there is one."""
        for remedy in remedies:
            if not self.uses(site, remedy):
                self.hints.remedies.add((site, remedy))
                raise Retrace

    def retry(self, site: Site, remedies: tuple[Remedy, ...], otherwise: ZymaseError) -> NoReturn:
        if next((remedy for remedy in remedies if not self.uses(site, remedy)), None) is Remedy.STATIC:
            self.hints.first_refusal = self.hints.causes[site] = otherwise
        self.try_next(site, remedies)
        raise otherwise


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def tracing() -> bool:
    return _current.get() is not None


def trace() -> Trace:
    if active := _current.get():
        return active
    raise ZymaseError("a traced value was used after its function had been compiled; return it instead")


def here(tag: object) -> Site:
    """Name a branch or a loop that the current line needs, though the source does not spell it out."""
    return trace().site((tag, trace().builder.position))


def current_line() -> int | str:
    return position.line if (position := trace().builder.position) else "?"


def store(cell: Cell, content: Any) -> None:
    trace().journal.store(cell, content)


def refusal(reason: str) -> ZymaseError:
    return located(Refusal(reason), trace().builder.position)


def refuse(reason: str) -> NoReturn:
    raise refusal(reason)


def require(holds: Value, kind: type[BaseException], message: str, *shown: Extent) -> None:
    """Raise at run time unless all of `holds` is true. `shown` fills the braces of `message`."""
    build.check(holds, Failure(kind, message), *shown)
