"""Runs the statements that clean up or catch errors: `try` and `with`."""

from __future__ import annotations

import ast
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from zymase.trace import host
from zymase.trace.context import NOT_THE_USERS, Raised, Refusal, Remedy, here, refuse, store, trace
from zymase.trace.flow.branches import branch
from zymase.trace.flow.catching import attempt, uncatchable
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.python import attributes, calls, displays, objects
from zymase.trace.python.iteration import for_each
from zymase.trace.table import name_of

if TYPE_CHECKING:
    from zymase.trace.python.statements import Statements

Run = Callable[[], None]


def _contains(statements: Sequence[ast.stmt], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for statement in statements for node in ast.walk(statement))


def _check_may_catch(scope: Statements, body: Sequence[ast.stmt]) -> None:
    """A loop over a generator is traced inside its `yield`, but only a `with` sends its errors there."""
    consumer = scope.frame.consumer
    if consumer and not isinstance(consumer, _ManagedBody) and _contains(body, ast.Yield, ast.YieldFrom):
        refuse("a generator cannot yield where it catches errors; yield after the try or the with")


def run_try(scope: Statements, node: ast.Try) -> None:
    if node.handlers:
        _check_may_catch(scope, node.body)
    if _contains(node.finalbody, ast.Return, ast.Break, ast.Continue, ast.Yield):
        refuse("compiled code cannot jump out of a finally clause; jump after it")
    run: Run = functools.partial(_try_and_handle, scope, node) if node.handlers else lambda: scope.run(node.body)
    if not node.finalbody:
        run()
        return
    error = _error_of(run)
    position = trace().builder.position
    with scope.jumps_held():
        scope.run(node.finalbody)
    if error:
        trace().builder.position = position
        raise error


def _error_of(run: Run) -> Exception | None:
    """Run what a clean-up must follow, and return the error that tracing ran into, if any."""
    try:
        with uncatchable():
            run()
    except (*NOT_THE_USERS, Raised):
        raise
    except Exception as error:
        return error
    return None


def _try_and_handle(scope: Statements, node: ast.Try) -> None:
    def classes() -> list[Any]:
        return [scope.value(handler.type) if handler.type else BaseException for handler in node.handlers]

    def follow(possible: Sequence[int]) -> None:
        number, *others = possible
        then = functools.partial(_handle, scope, node, number, outcome.errors[number])
        branch((site, number), not others or outcome.handler == number, then, lambda: follow(others))

    site = trace().site(node)
    names_error = any(_uses_error(handler) for handler in node.handlers)
    outcome = attempt(site, lambda: scope.run(node.body), classes, names_error=names_error)
    follow(list(outcome.errors))


def _uses_error(handler: ast.ExceptHandler) -> bool:
    return any(
        (isinstance(node, ast.Name) and node.id == handler.name) or (isinstance(node, ast.Raise) and not node.exc)
        for node in ast.walk(handler)
    )


def _handle(scope: Statements, node: ast.Try, number: int, error: Any) -> None:
    frame = scope.frame
    if number == 0:
        scope.unless(frame.skipping.get(), node, lambda: scope.run(node.orelse))
        return
    handler = node.handlers[number - 1]
    if handler.name:
        store(frame.cell(handler.name), error)
    outer, trace().handling = trace().handling, error
    scope.clear_jumps()
    try:
        scope.run(handler.body)
    except Refusal as refusal:
        # Most runs raise nothing. They need no handler, and the others can be refused when they do.
        is_sure = isinstance(error, BaseException)
        trace().retry(trace().site(node), () if is_sure else (Remedy.STATIC,), refusal)
    finally:
        trace().handling = outer
        if handler.name:
            store(frame.cell(handler.name), UNBOUND)


def run_with(scope: Statements, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
    if not items:
        scope.run(body)
        return
    item, manager = items[0], scope.value(items[0].context_expr)

    def inside(entered: Any) -> None:
        if item.optional_vars:
            scope.assign(item.optional_vars, entered)
        run_with(scope, items[1:], body)
        scope.frame.go_to(item.context_expr)

    if isinstance(manager, np.errstate | contextlib.nullcontext):
        inside(getattr(manager, "enter_result", None))
    elif isinstance(manager, host.Setting):
        with manager.applied(), uncatchable():
            inside(None)
    elif type(manager) is contextlib.suppress:
        _check_may_catch(scope, body)
        classes = [vars(manager)["_exceptions"]]
        attempt(trace().site(item), lambda: inside(None), lambda: classes)
    elif isinstance(manager, contextlib._GeneratorContextManager):
        _with_generator(manager.gen, inside)
    else:
        _with_object(manager, inside, lambda: _check_may_catch(scope, body))


class _ManagedBody:
    """The body of a `with`, as the consumer of its manager's generator."""

    def __init__(self, inside: Callable[[Any], None]) -> None:
        self.inside, self.count = inside, Cell("the count of yields", 0)

    def __call__(self, entered: Any) -> bool:
        store(self.count, self.count.get() + 1)
        self.inside(entered)
        return True


def _with_generator(generator: Any, inside: Callable[[Any], None]) -> None:
    for_each(None, generator, body := _ManagedBody(inside))
    if not (isinstance(count := body.count.get(), int) and count == 1):
        refuse("the generator of a context manager must yield exactly once, whatever the data")


def _with_object(manager: Any, inside: Callable[[Any], None], swallow: Run) -> None:
    enter: Callable[..., Any]
    leave: Callable[..., Any]
    if isinstance(manager, displays.Bar):
        enter, leave = (lambda x: x), (lambda x, *_: calls.call(attributes.get_attribute(x, "close")))
    elif all(methods := [attributes.special(manager, name) for name in ("enter", "exit")]):
        enter, leave = (functools.partial(calls.call, method) for method in methods)
    else:
        refuse(f"Zymase cannot see what the context manager {name_of(type(manager))} does; use it outside")
    entered = enter(manager)
    error = _error_of(lambda: inside(entered))
    position = trace().builder.position
    swallows = leave(manager, type(error) if error else None, error, None)
    if error:
        trace().builder.position = position
        branch(here("swallows"), objects.truth(swallows), swallow, functools.partial(host.raise_error, error))
