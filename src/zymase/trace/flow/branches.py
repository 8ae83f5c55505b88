"""Traces both sides of a branch on a run-time condition."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from zymase.errors import duplicate
from zymase.ir import build, ops
from zymase.ir.builder import Scope
from zymase.ir.core import Block, Value, constant
from zymase.trace.concrete import concrete, dependence
from zymase.trace.context import NOT_THE_USERS, Raised, Refusal, Remedy, Site, here, store, trace
from zymase.trace.flow.crossing import Crossing, ResultCell
from zymase.trace.flow.join import Maybe
from zymase.trace.journal import Changes
from zymase.trace.values import Scalar, scalar


@dataclass(frozen=True, eq=False)
class _Again:
    """The failure of a check that stands for an error which tracing ran into."""

    error: Exception

    @property
    def kind(self) -> type[Exception]:
        return type(self.error)

    def __call__(self) -> Exception:
        return duplicate(self.error)


def raise_at_run_time(error: Exception) -> None:
    """Emit an error that tracing ran into, for the runs that get this far."""
    if isinstance(error, NOT_THE_USERS):
        raise error
    if not isinstance(error, Raised):
        build.check(constant(False), _Again(error.with_traceback(None)))


@dataclass
class Path:
    """One way to a join: the block that it has emitted, which is the last of `scopes`, and what it has stored."""

    scopes: list[Scope]
    changes: Changes
    raises: bool

    @property
    def block(self) -> Block:
        return self.scopes[-1].block

    @contextmanager
    def _resumed(self) -> Iterator[None]:
        journal = trace().journal
        mark = journal.mark()
        journal.apply(self.changes)
        with trace().builder.within(self.scopes):
            yield
        journal.roll_back(mark)

    @staticmethod
    def meet(paths: Sequence[Path], crossing: Crossing) -> None:
        """Make each block give what crosses. A form may open only on the last path, so all are seen twice."""
        changed = {cell: None for path in paths for cell in path.changes}
        for path in (*paths, *paths):
            with path._resumed():
                crossing.widen(changed)
        for path in paths:
            with path._resumed():
                path.block.results = crossing.flatten()

    def splice(self) -> None:
        """Move the ops to the end of the open block."""
        scope = trace().builder.scopes[-1]
        scope.block.ops += self.block.ops
        scope.available.update(self.scopes[-1].available)


def _trace_side(condition: Value, holds: bool, run: Callable[[], object]) -> Path:
    builder, journal = trace().builder, trace().journal
    mark, raises = journal.mark(), False
    with builder.region(given=(condition, holds)):
        try:
            run()
        except Exception as error:
            raise_at_run_time(error)
            raises = True
        side = Path(list(builder.scopes), journal.changes(mark), raises)
    journal.roll_back(mark)
    return side


def branch(
    site: Site, condition: Any, then: Callable[[], object], otherwise: Callable[[], object] = lambda: None
) -> None:
    """Run one of two functions. `condition` is a bool, plain or traced."""
    active = trace()
    if isinstance(condition, Scalar) and active.uses(site, Remedy.STATIC):
        condition = _decide(condition.value)
    if not isinstance(condition, Scalar):
        (then if condition else otherwise)()
        return
    test = condition.value
    crossing = Crossing(site, (Remedy.STATIC,), elastic=active.uses(site, Remedy.STATIC))
    try:
        sides = [_trace_side(test, True, then), _trace_side(test, False, otherwise)]
    except Refusal as refusal:
        # The side that cannot be compiled may be one that these arguments never take.
        active.retry(site, () if dependence(test).on_data else (Remedy.STATIC,), refusal)
    if any(side.raises for side in sides):
        _leave_on_failure(test, sides)
        return
    Path.meet(sides, crossing)
    results = active.builder.emit(ops.IF, [test], {}, tuple(side.block for side in sides))
    crossing.claim(results)
    crossing.rebuild(results)


def _decide(condition: Value) -> Any:
    if dependence(condition).on_data:
        return Scalar(condition, python=True)
    return bool(concrete(condition, "this condition", trace().hints.first_refusal))


def _leave_on_failure(test: Value, sides: list[Path]) -> None:
    """Keep only a raising side in the branch. What follows continues the other, so nothing is joined."""
    builder = trace().builder
    builder.emit(ops.IF, [test], {}, tuple(side.block if side.raises else Block() for side in sides))
    survivor = next((side for side in sides if not side.raises), None)
    if survivor is None:
        raise Raised
    survivor.splice()
    trace().journal.apply(survivor.changes)


def choose(site: Site, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Evaluate one of two expressions."""
    if not isinstance(condition, Scalar):
        return then() if condition else otherwise()
    result = ResultCell("this expression")
    branch(site, condition, lambda: store(result, then()), lambda: store(result, otherwise()))
    return result.get()


def switch(site: Site, number: Value, cases: Sequence[int], action: Callable[[int], Any]) -> Any:
    """Evaluate `action` on the one of some ascending `cases` that `number` is."""
    if len(cases) == 1:
        return action(cases[0])
    middle = len(cases) // 2
    halves = (functools.partial(switch, site, number, half, action) for half in (cases[:middle], cases[middle:]))
    return choose(site, scalar(build.lt(number, cases[middle]), python=True), *halves)


def split(value: Any, action: Callable[[Any], Any]) -> Any:
    """Evaluate `action` on what a choice holds, or a value that is None in some runs."""
    if isinstance(value, Maybe):
        sides = (functools.partial(action, side) for side in (value.value, None))
        return choose(here("present"), scalar(value.present, python=True), *sides)
    options = dict(value.options)
    return switch(here("choice"), value.code, list(options), lambda code: action(options[code]))
