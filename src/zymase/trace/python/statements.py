"""Runs statements."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from zymase.ir import build, ops
from zymase.trace import host
from zymase.trace.context import Remedy, refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.branches import branch, choose
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.operands import value_of
from zymase.trace.python import attributes, calls, handlers, objects
from zymase.trace.python.expressions import OPERATORS, Expressions
from zymase.trace.python.frames import tail_recursions
from zymase.trace.python.iteration import for_each
from zymase.trace.python.matching import Matcher
from zymase.trace.python.objects import negation
from zymase.trace.python.optional import on_each_option, storable, usable
from zymase.trace.roots import Global
from zymase.trace.values import Scalar, scalar

_MOST_NESTED_TAIL_CALLS = 12


def _either(a: Any, b: Any) -> Any:
    if isinstance(a, Scalar) and isinstance(b, Scalar):
        return scalar(build.either(value_of(a), value_of(b)), python=True)
    return True if a is True or b is True else b if a is False else a


def _guarded(module: Any) -> Any:
    """A module may be dropped and imported afresh between calls."""
    trace().capture(Global(sys.modules, module.__name__))
    return module


class Statements(Expressions):
    """Each `_Name` method runs the kind of node that it is named for."""

    def run(self, statements: Sequence[ast.stmt], then: Callable[[], None] = lambda: None) -> None:
        """Run statements, and `then` if none of them jumped."""
        for place, statement in enumerate(statements):
            self.frame.go_to(statement)
            method = getattr(self, f"_{type(statement).__name__}", None)
            if method is None:
                refuse(f"this kind of statement ({type(statement).__name__}) is not supported; move it outside")
            method(statement)
            if self.frame.skipping.get() is not False:
                rest = functools.partial(self.run, statements[place + 1 :], then)
                self.unless(self.frame.skipping.get(), statement, rest)
                return
        then()

    def unless(self, jumped: Any, node: ast.AST, run: Callable[[], None]) -> None:
        def resume() -> None:
            self.clear_jumps()
            run()

        branch(trace().site((node, "jumped")), jumped, lambda: None, resume)

    def clear_jumps(self) -> None:
        """Note that no jump is under way, as is so wherever code runs at all."""
        for flag in self.frame.jumps:
            if flag.get() is not False:
                store(flag, False)

    @contextlib.contextmanager
    def jumps_held(self) -> Iterator[None]:
        """Let statements run whether or not a jump is under way, and then let it go on."""
        jumps = {flag: flag.get() for flag in self.frame.jumps}
        self.clear_jumps()
        yield
        trace().journal.apply(jumps)

    def leave(self, result: Any = None) -> None:
        store(self.frame.result, result)
        store(self.frame.returned, True)
        store(self.frame.skipping, True)

    def _Return(self, node: ast.Return) -> None:
        if node.value and node in tail_recursions(self.frame.scope):
            self._return_itself(node.value)
        else:
            self.leave(node.value and self.held(node.value))

    def _return_itself(self, node: ast.expr) -> None:
        """Return what may be a call of the running function. A deep recursion of that kind becomes a loop."""
        if isinstance(node, ast.IfExp):
            sides = (functools.partial(self._return_itself, side) for side in (node.body, node.orelse))
            branch(trace().site(node), self.condition(node.test), *sides)
        elif not isinstance(node, ast.Call):
            self.leave(self.held(node))
        else:
            function, args, kwargs = self.parts_of_call(node)
            if self.frame.call_again and self.frame.call_again(function, *args, **kwargs):
                self.leave(UNBOUND)
                return
            if trace().call_stack.count(node) == _MOST_NESTED_TAIL_CALLS:
                trace().try_next(self.frame.scope, (Remedy.ROLL,))
            self.leave(storable(self.call(node, function, args, kwargs)))

    def _Break(self, node: ast.Break) -> None:
        store(self.frame.broken[-1], True)
        store(self.frame.skipping, True)

    def _Continue(self, node: ast.Continue) -> None:
        store(self.frame.skipping, True)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    def _Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Yield):
            self._hand_over(node, node.value.value and self.held(node.value.value))
        elif isinstance(node.value, ast.YieldFrom):
            items = self.value(node.value.value)
            self._loop(node, lambda body: for_each(trace().site(node), items, body), lambda x: self._hand_over(node, x))
        else:
            self.held(node.value)

    def _hand_over(self, node: ast.stmt, item: Any) -> None:
        assert self.frame.consumer
        branch(trace().site((node, "yield")), self.frame.consumer(item), lambda: None, self.leave)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.held(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.held(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            right = self.value(node.value)
            self.frame.go_to(node)
            return self.noted(node, objects.operate(f"i{OPERATORS[type(node.op)]}", usable(old), right))

        match node.target:
            case ast.Attribute(value=owner_node, attr=name):
                owner = self.value(owner_node)
                attributes.set_attribute(owner, name, updated(attributes.get_attribute(owner, name)))
            case ast.Subscript(value=owner_node, slice=key_node):
                owner, key = self.value(owner_node), self.value(key_node)
                objects.set_item(owner, key, updated(objects.get_item(owner, key)))
            case target:
                self.assign(target, updated(self.value(target)))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            match target:
                case ast.Name(id=name) if name in self.frame.names.local:
                    if self.frame.cell(name).get() is UNBOUND:
                        self.frame.without_value(name)
                    store(self.frame.cell(name), UNBOUND)
                case ast.Subscript(value=owner, slice=key):
                    objects.delete_item(self.value(owner), self.value(key))
                case ast.Attribute(value=owner, attr=name):
                    attributes.delete_attribute(self.value(owner), name)
                case ast.Tuple(elts=parts):
                    self._Delete(ast.Delete(parts))
                case _:
                    refuse("compiled code cannot delete a variable of another scope; set it to None instead")

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.value(decorator) for decorator in node.decorator_list]
        function = self._Lambda(node)
        for decorator in reversed(decorators):
            function = calls.call(decorator, function)
        store(self.frame.cell(node.name), function)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, top = importlib.import_module(alias.name), alias.name.partition(".")[0]
            store(self.frame.cell(alias.asname or top), _guarded(module if alias.asname else sys.modules[top]))

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        module = __import__(
            node.module or "", self.frame.host.__globals__, None, [a.name for a in node.names], node.level
        )
        for alias in node.names:
            store(self.frame.cell(alias.asname or alias.name), attributes.get_attribute(_guarded(module), alias.name))

    def _If(self, node: ast.If) -> None:
        branch(
            trace().site(node), self.condition(node.test), lambda: self.run(node.body), lambda: self.run(node.orelse)
        )

    def _For(self, node: ast.For) -> None:
        iterable = self.value(node.iter)

        def iteration(item: Any) -> None:
            self.assign(node.target, item)
            self.run(node.body)

        self._loop(node, lambda body: for_each(trace().site(node), iterable, body), iteration)

    def _While(self, node: ast.While) -> None:
        def drive(body: loops.Body) -> None:
            def then_test(count: Any) -> Any:
                return choose(trace().site(node.test), body(count), lambda: self.condition(node.test), lambda: False)

            loops.loop(trace().site(node), ops.NO_LIMIT, then_test, self.condition(node.test))

        self._loop(node, drive, lambda _: self.run(node.body))

    def _Match(self, node: ast.Match) -> None:
        @on_each_option(1, or_none=True)
        def attempt(subject: Any, cases: Sequence[ast.match_case]) -> None:
            if cases:
                rest = functools.partial(attempt, subject, cases[1:])
                Matcher(self).attempt(cases[0], subject, lambda: self.run(cases[0].body), rest)

        attempt(self.held(node.subject), node.cases)

    def _loop(self, node: ast.stmt, drive: Callable[[loops.Body], None], iteration: Callable[[Any], None]) -> None:
        frame, broken = self.frame, Cell("a break", False)

        def body(item: Any) -> Any:
            self.clear_jumps()
            iteration(item)
            frame.go_to(node)
            if frame.skipping.get() is not False:
                store(frame.skipping, False)
            return negation(_either(broken.get(), frame.returned.get()))

        frame.broken.append(broken)
        try:
            drive(body)
        finally:
            frame.broken.pop()
        if frame.returned.get() is not False:
            store(frame.skipping, frame.returned.get())
        if otherwise := getattr(node, "orelse", None):
            self.unless(_either(broken.get(), frame.returned.get()), otherwise[0], lambda: self.run(otherwise))

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            host.raise_error(host.exception(AssertionError, *([self.value(node.msg)] if node.msg else [])))

        if __debug__:
            branch(trace().site(node), self.condition(node.test), lambda: None, fail)

    def _Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            caught = trace().handling
            host.raise_error(RuntimeError("No active exception to reraise") if caught is None else caught)
        error, cause = self.value(node.exc), node.cause and self.value(node.cause)
        self.frame.go_to(node)
        host.raise_error(calls.call(error) if isinstance(error, type) else error, cause)

    def _Try(self, node: ast.Try) -> None:
        handlers.run_try(self, node)

    def _With(self, node: ast.With) -> None:
        handlers.run_with(self, node.items, node.body)
