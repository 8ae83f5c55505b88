"""Generators that stop at each `yield` and go on from there later, as `next` needs.

Any other use of a generator is cheaper: its body is run once, and calls the loop over it at each `yield`.
"""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from zymase.ir import ops
from zymase.trace.choices import Choice
from zymase.trace.context import refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.branches import branch, choose, split
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.python import calls, objects
from zymase.trace.python.frames import Frame, in_scope
from zymase.trace.python.iteration import Counted, OneShot, Take, counted, pull_from
from zymase.trace.python.optional import storable, usable
from zymase.trace.python.statements import Statements
from zymase.trace.values import Array

_START, _END = "start", "end"
_OUTERMOST = "_outermost_iterable_"


def _yields_in(statement: ast.AST) -> list[ast.AST]:
    return [node for node in in_scope([statement]) if isinstance(node, ast.Yield | ast.YieldFrom)]


class Resumable(Statements):
    """A `yield` leaves the function as a `return` does, after noting its `place`."""

    def __init__(self, frame: Frame, body: Sequence[ast.stmt]) -> None:
        super().__init__(frame)
        self.body = body
        self.place = Cell("the place of this generator", _START)
        self._yields = dict(enumerate(node for statement in body for node in _yields_in(statement)))
        self._loops: dict[tuple[ast.For, str], Cell] = defaultdict(lambda: Cell("this loop's items", born=frame.born))

    def pull(self, take: Take) -> Any:
        def go_on(place: str) -> None:
            store(self.place, _END)
            self.clear_jumps()
            if place == _START:
                self.run(self.body)
            elif place != _END:
                self._resume(self.body, self._yields[int(place)])

        position, place = trace().builder.position, storable(self.place.get())
        split(place, go_on) if isinstance(place, Choice) else go_on(place)
        trace().builder.position = position
        has_item = objects.equal(storable(self.place.get()), _END, "ne")
        branch(trace().site((self.frame.scope, "item")), has_item, lambda: take(storable(self.frame.result.get())))
        store(self.frame.result, UNBOUND)
        return has_item

    def _resume(self, statements: Sequence[ast.stmt], target: ast.AST) -> None:
        """Run statements from just after a `yield` that is somewhere in them."""
        place, statement = next((k, x) for k, x in enumerate(statements) if target in _yields_in(x))
        self.frame.go_to(statement)
        if isinstance(statement, ast.If | ast.For | ast.While):
            is_in_body = any(target in _yields_in(x) for x in statement.body)
            rest = functools.partial(self._resume, statement.body if is_in_body else statement.orelse, target)
            self._repeat(statement, rest) if is_in_body and not isinstance(statement, ast.If) else rest()
        self.unless(self.frame.skipping.get(), statement, lambda: self.run(statements[place + 1 :]))

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.YieldFrom):
            self._cannot_stop_in(node)
        if not isinstance(node.value, ast.Yield):
            super()._Expr(node)
            return
        self.leave(node.value.value and self.held(node.value.value))
        store(self.place, next(str(number) for number, each in self._yields.items() if each is node.value))

    def _Return(self, node: ast.Return) -> None:
        if node.value:
            self.held(node.value)
        self.leave(self.frame.result.get())

    def _For(self, node: ast.For) -> None:
        if not _yields_in(node):
            super()._For(node)
            return
        # A sequence can cross a join, and an iterator cannot.
        items = self.value(node.iter)
        is_sequence = isinstance(items, Array | Counted | range | list | tuple)
        store(self._loops[node, "items"], items if is_sequence else calls.call(iter, items))
        store(self._loops[node, "count"], 0)
        self._repeat(node, None)

    def _While(self, node: ast.While) -> None:
        self._repeat(node, None) if _yields_in(node) else super()._While(node)

    def _repeat(self, node: ast.For | ast.While, rest_of_trip: Callable[[], None] | None) -> None:
        """Run a loop that yields. The first trip is traced apart, as it is often the last."""
        site = trace().site((node, rest_of_trip is None))

        def trip(item: Any) -> None:
            if isinstance(node, ast.For):
                self.assign(node.target, item)
            self.run(node.body)

        def drive(body: loops.Body) -> None:
            def step(_: Any = None) -> Any:
                goes_on = Cell("the loop's condition", False)
                self._next_trip(node, lambda item: store(goes_on, body(functools.partial(trip, item))))
                return goes_on.get()

            starts = choose((site, "first"), body(rest_of_trip) if rest_of_trip else True, step, lambda: False)
            loops.loop(site, ops.NO_LIMIT, step, starts)

        self._loop(node, drive, lambda run: run())

    def _next_trip(self, node: ast.For | ast.While, take: Take) -> None:
        self.frame.go_to(node)
        if isinstance(node, ast.While):
            branch(trace().site(node.test), self.condition(node.test), lambda: take(None))
        elif isinstance(items := usable(self._loops[node, "items"].get()), OneShot):
            items.pull(take)
        else:
            pull_from(counted(items), self._loops[node, "count"], take)

    def _cannot_stop_in(self, node: ast.stmt) -> None:
        if _yields_in(node):
            refuse("a generator that is taken up again can yield only in if, for and while; make it a list")
        getattr(super(), f"_{type(node).__name__}")(node)

    _Try = _With = _Match = _cannot_stop_in


@functools.lru_cache(maxsize=1024)
def as_function(node: ast.GeneratorExp) -> ast.FunctionDef:
    """Write a generator expression as a function. Its parameter is the outermost iterable."""
    if any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node)):
        refuse("a generator that is taken up again cannot use :=; make it a list")
    statement: ast.stmt = ast.Expr(ast.Yield(node.elt))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            statement = ast.If(test, [statement], [])
        items = ast.Name(_OUTERMOST, ast.Load()) if clause is node.generators[0] else clause.iter
        statement = ast.For(clause.target, items, [statement], [])
    function: Any = ast.parse("def generator(items): pass").body[0]
    function.name, function.args.args[0].arg, function.body = "<genexpr>", _OUTERMOST, [statement]
    located: ast.FunctionDef = ast.fix_missing_locations(ast.copy_location(function, node))
    return located
