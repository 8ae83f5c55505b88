"""Traces the body of a `try`, whose errors may depend on the data.

The state of the cells is noted at each op that may raise. If a handler would catch its error, the op becomes a
way out of the body, and that state joins the one at the body's end.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from zymase.errors import ZymaseError
from zymase.ir import build, ops
from zymase.ir.builder import Scope, current
from zymase.ir.core import Block, Constant, Effect, Op, Value, as_value
from zymase.trace import host
from zymase.trace.context import NOT_THE_USERS, Raised, Refusal, Remedy, Site, refuse, require, trace
from zymase.trace.flow.branches import Path, raise_at_run_time
from zymase.trace.flow.crossing import Crossing
from zymase.trace.flow.exits import TESTS, Exits, Report, holds
from zymase.trace.journal import Changes
from zymase.trace.values import python_int

_MOST_NOTED = 500
_MOST_EXITS = 40
_CANNOT_CATCH = "this error depends on the data, and compiled code cannot catch it here; test for it with if"


class Outcome(NamedTuple):
    """`handler` counts from one, is zero if nothing was raised, and may be traced.

    `errors` has the error that goes with each number that it can be.
    """

    handler: Any
    errors: dict[int, Any]


@contextmanager
def uncatchable() -> Iterator[None]:
    """Keep any `try` outside from going on after an error in here, as that would skip a clean-up."""
    builder = trace().builder
    outer, builder.watchers = builder.watchers, []
    try:
        yield
    finally:
        builder.watchers = outer


def attempt(
    site: Site, body: Callable[[], None], handlers: Callable[[], list[Any]], *, names_error: bool = False
) -> Outcome:
    """Run `body`. `handlers` gives the class, or the tuple of classes, that each handler catches."""
    return _Attempt(site, functools.cache(handlers), names_error).run(body)


class _Attempt:
    def __init__(self, site: Site, handlers: Callable[[], list[Any]], names_error: bool) -> None:
        self.site, self.handlers, self.names_error = site, handlers, names_error
        self.crossing = Crossing(site, (Remedy.STATIC,), elastic=True)
        self.mark = trace().journal.mark()
        self.states: dict[Op, Changes] = {}
        self.exits: list[Op] = []

    def _note(self, op: Op) -> None:
        if len(self.states) < _MOST_NOTED and _kind_raised_by(op):
            self.states[op] = trace().journal.changes(self.mark)

    def _handler_for(self, kind: type[BaseException]) -> int:
        return next((number for number, caught in enumerate(self.handlers(), 1) if issubclass(kind, caught)), 0)

    def run(self, body: Callable[[], None]) -> Outcome:
        builder, error = trace().builder, None
        with builder.region() as block:
            with builder.watched(self._note):
                try:
                    body()
                except NOT_THE_USERS:
                    raise
                except Exception as raised:
                    error = raised
            position = builder.position
            self._find_exits(block, 0)
            builder.position = position
            if self.exits and error:
                raise_at_run_time(error)
                self._exit_at_end(block, error)
            end = Path(list(builder.scopes), trace().journal.changes(self.mark), error is not None)
        if self.exits:
            return self._join(end)
        end.splice()
        if error is None:
            return Outcome(0, {0: None})
        if isinstance(error, Raised) or not (handler := self._handler_for(type(error))):
            builder.position = position
            raise error
        return Outcome(handler, {handler: error})

    def _exit_at_end(self, block: Block, error: Exception) -> None:
        if not isinstance(error, Raised) and self._handler_for(type(error)):
            self.exits.append(block.ops[-1])
            self.states[block.ops[-1]] = trace().journal.changes(self.mark)

    def _find_exits(self, block: Block, loop_depth: int) -> None:
        """List the ops whose errors are caught. One that cannot be an exit gets a refusal, for the runs that fail."""
        for op in list(block.ops):
            for region in op.regions:
                self._find_exits(region, loop_depth + (op.definition in ops.LOOPS))
            kind, callee = _kind_raised_by(op), op.attrs.get("callee")
            if kind is BaseException and isinstance(callee, host.HostCall):
                callee.refuse_instead_of(tuple(self.handlers()), _CANNOT_CATCH)
            elif kind is BaseException:
                trace().builder.position = op.position
                refuse("compiled code cannot catch the errors of this call; move it out of the try")
            elif kind and self._handler_for(kind):
                if self._can_exit(op, loop_depth):
                    self.exits.append(op)
                else:
                    _refuse_before(op, block, trace().hints.causes.get(self.site))

    def _can_exit(self, op: Op, loop_depth: int) -> bool:
        if op not in self.states or op.definition not in TESTS:
            return False
        if len(self.exits) == _MOST_EXITS or trace().uses(self.site, Remedy.STATIC):
            return False
        # An inner loop would start each time with a fresh array to hand out, which could cost more than the loop.
        changed = self.crossing.outer(self.states[op])
        return loop_depth < 2 or not any(isinstance(x := self.states[op][cell], Value) and x.shape for cell in changed)

    def _join(self, end: Path) -> Outcome:
        trace().journal.roll_back(self.mark)
        outer = trace().builder.scopes
        failures = {op: Path([*outer, Scope(Block(), False)], self.states[op], False) for op in self.exits}
        Path.meet([*failures.values(), *[end] * (not end.raises)], self.crossing)
        columns = list(zip(*(path.block.results for path in failures.values()), strict=True))
        # A value from before the body that all exits agree on need not be handed out by each.
        common = [x if all(y is x for y in rest) and self._is_old(x) else None for x, *rest in columns]
        handlers = {op: self._handler_for(_kind_raised_by(op) or BaseException) for op in self.exits}

        def report(op: Op) -> Report:
            failures[op].splice()
            error = _kept_error(op) if self.names_error else as_value(0)
            own = (x for x, same in zip(failures[op].block.results, common, strict=True) if same is None)
            return [as_value(handlers[op]), error, *own]

        def leave(given: Report) -> list[Value]:
            own = iter(given[2:])
            return [*given[:2], *(same or next(own) for same in common)]

        zero, types = as_value(0), self.crossing.types()
        with trace().builder.within(end.scopes):
            end.block.results = [zero, zero, *(map(build.zeros, types) if end.raises else end.block.results)]
        reported = [zero.type, zero.type, *(type for type, same in zip(types, common, strict=True) if same is None)]
        position = current().position
        with uncatchable():
            results = Exits({op: functools.partial(report, op) for op in self.exits}).emit(end.block, reported, leave)
        current().position = position
        self.crossing.claim([x for x in results if x.made_by(ops.IF)])
        self.crossing.rebuild(results[2:])
        errors: dict[int, Any] = {} if end.raises else {0: None}
        for number in sorted(set(handlers.values())):
            kind, *others = {_kind_raised_by(op) for op in self.exits if handlers[op] == number}
            errors[number] = host.Kept.at(results[1], kind if kind and not others else BaseException)
        return Outcome(python_int(results[0]), errors)

    def _is_old(self, value: Value) -> bool:
        return isinstance(value, Constant) or self.crossing.join.sees(value)


def _kind_raised_by(op: Op) -> type[BaseException] | None:
    """Return the kind of error that Python would raise where `op` fails, or `BaseException` if that is unknown."""
    if op.regions or op.effect < Effect.CHECK:
        return None
    if op.definition is ops.POSITION:
        return IndexError
    if isinstance(callee := op.attrs.get("callee"), host.HostCall):
        return callee.raises
    if op.definition not in (ops.CHECK, ops.CALL):
        return LinAlgError
    kind: type[BaseException] = getattr(failure := op.attrs.get("failure"), "kind", BaseException)
    return None if kind is Refusal or failure is ops.INT_OVERFLOW else kind


def _refuse_before(op: Op, block: Block, cause: ZymaseError | None) -> None:
    why = f" ({cause.args[0]})".replace("{", "{{").replace("}", "}}") if cause else ""
    builder, before = trace().builder, Block()
    builder.position = op.position
    with builder.within([Scope(before, False)]):
        require(holds(op), Refusal, _CANNOT_CATCH + why)
    place = block.ops.index(op)
    block.ops[place : place + (not op.results)] = before.ops


def _kept_error(op: Op) -> Value:
    """Emit a call that makes the error of an op which has failed, and keeps it for the handler."""

    def make(operands: Sequence[Any]) -> Any:
        assert op.definition.evaluate
        try:
            op.definition.evaluate(*operands, **op.attrs)
        except BaseException as error:
            return error.with_traceback(None)
        return LinAlgError("the matrix is too close to singular")  # Its test rounded the other way.

    return host.keep(make, op.operands)
