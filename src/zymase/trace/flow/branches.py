"""Traces both sides of a branch on a run-time condition."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from zymase.errors import CompilerBug, duplicate
from zymase.ir import build, ops
from zymase.ir.builder import Scope
from zymase.ir.core import Block, Value, constant
from zymase.trace.concrete import concrete, dependence
from zymase.trace.context import Raised, Refusal, Remedy, Site, store, trace
from zymase.trace.flow.crossing import Crossing, ResultCell
from zymase.trace.journal import Changes
from zymase.trace.values import Scalar


def raise_at_run_time(error: Exception) -> None:
    """Emit an error that tracing ran into, for the runs that get this far."""
    if isinstance(error, Refusal | CompilerBug | MemoryError | RecursionError):
        raise error
    if not isinstance(error, Raised):
        error.__traceback__ = None
        build.check(constant(False), lambda: duplicate(error))


@dataclass
class _Side:
    scopes: list[Scope]
    changes: Changes
    raises: bool

    @property
    def block(self) -> Block:
        return self.scopes[-1].block

    @contextmanager
    def resumed(self) -> Iterator[None]:
        journal = trace().journal
        mark = journal.mark()
        journal.apply(self.changes)
        with trace().builder.within(self.scopes):
            yield
        journal.roll_back(mark)


def _trace_side(condition: Value, holds: bool, run: Callable[[], object]) -> _Side:
    builder, journal = trace().builder, trace().journal
    mark, raises = journal.mark(), False
    with builder.region(given=(condition, holds)):
        try:
            run()
        except Exception as error:
            raise_at_run_time(error)
            raises = True
        side = _Side(list(builder.scopes), journal.changes(mark), raises)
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
    changed = sides[0].changes | sides[1].changes
    for side in (*sides, *sides):
        with side.resumed():
            crossing.widen(changed)
    for side in sides:
        with side.resumed():
            side.block.results = crossing.flatten()
    results = active.builder.emit(ops.IF, [test], {}, tuple(side.block for side in sides))
    crossing.claim(results)
    crossing.rebuild(results)


def _decide(condition: Value) -> Any:
    if dependence(condition).on_data:
        return Scalar(condition, python=True)
    return bool(concrete(condition, "this condition", trace().hints.first_refusal))


def _leave_on_failure(test: Value, sides: list[_Side]) -> None:
    """Keep only a raising side in the branch. What follows continues the other, so nothing is joined."""
    builder = trace().builder
    builder.emit(ops.IF, [test], {}, tuple(side.block if side.raises else Block() for side in sides))
    survivor = next((side for side in sides if not side.raises), None)
    if survivor is None:
        raise Raised
    builder.scopes[-1].block.ops += survivor.block.ops
    builder.scopes[-1].available.update(survivor.scopes[-1].available)
    trace().journal.apply(survivor.changes)


def choose(site: Site, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Evaluate one of two expressions."""
    if not isinstance(condition, Scalar):
        return then() if condition else otherwise()
    result = ResultCell("this expression")
    branch(site, condition, lambda: store(result, then()), lambda: store(result, otherwise()))
    return result.get()
