"""Functions that the tracer interprets, and how their arguments are bound."""

from __future__ import annotations

import ast
import inspect
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from zymase.ir import build, ops
from zymase.trace.containers import adopt
from zymase.trace.context import Remedy, refuse, require, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.crossing import ResultCell
from zymase.trace.flow.join import Maybe
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.lists import plain
from zymase.trace.python.frames import Frame, names_in
from zymase.trace.python.iteration import OneShot, Pull
from zymase.trace.python.source import Definition
from zymase.trace.values import Transient

_SPARE_FRAMES = 150
_Parameter = inspect.Parameter


@dataclass(eq=False)
class Closure(Transient):
    """A definition, with the frame around it if the interpreter ran that too."""

    stands_for = types.FunctionType

    node: Definition
    host: types.FunctionType
    parent: Frame | None
    defaults: tuple[Any, ...]
    keyword_defaults: dict[str, Any]

    def __post_init__(self) -> None:
        self.__name__ = self.__qualname__ = getattr(self.node, "name", "<lambda>")

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        spec = self.node.args
        positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        defaults = dict(zip(reversed(positional), reversed(self.defaults), strict=False)) | self.keyword_defaults
        groups = {
            _Parameter.POSITIONAL_ONLY: spec.posonlyargs,
            _Parameter.POSITIONAL_OR_KEYWORD: spec.args,
            _Parameter.VAR_POSITIONAL: [spec.vararg] if spec.vararg else [],
            _Parameter.KEYWORD_ONLY: spec.kwonlyargs,
            _Parameter.VAR_KEYWORD: [spec.kwarg] if spec.kwarg else [],
        }
        parameters = [
            _Parameter(arg.arg, kind, default=defaults.get(arg.arg, _Parameter.empty))
            for kind, group in groups.items()
            for arg in group
        ]
        try:
            bound = inspect.Signature(parameters).bind(*map(plain, args), **{k: plain(x) for k, x in kwargs.items()})
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        if spec.kwarg:
            adopt(bound.arguments[spec.kwarg.arg])
        return bound.arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _stack_is_nearly_full():
            refuse("this recursion is too deep, or its depth depends on the data; write it as a loop")
        arguments = self._bind(args, kwargs)
        if names_in(self.node).is_generator:
            return OneShot(lambda consumer: self._run(arguments, consumer), lambda: self.resumable(*args, **kwargs))
        return self._run_as_loop(arguments) if trace().uses(self.node, Remedy.ROLL) else self._run(arguments)

    def _frame(self, arguments: dict[str, Any]) -> Frame:
        frame = Frame(self.node, self.host, self.parent)
        for name, value in arguments.items():
            store(frame.cell(name), value)
        return frame

    def resumable(self, /, *args: Any, **kwargs: Any) -> Pull:
        from zymase.trace.python.generators import Resumable

        assert isinstance(self.node, ast.FunctionDef)
        return Resumable(self._frame(self._bind(args, kwargs)), self.node.body).pull

    def _run(
        self,
        arguments: dict[str, Any],
        consumer: loops.Body | None = None,
        call_again: Callable[..., bool] | None = None,
    ) -> Any:
        # Statements hold expressions, which call closures, which run statements.
        from zymase.trace.python.statements import Statements

        frame = self._frame(arguments)
        frame.consumer, frame.call_again = consumer, call_again
        interpreter = Statements(frame)
        if isinstance(self.node, ast.Lambda):
            interpreter.leave(interpreter.held(self.node.body))
        else:
            interpreter.run(self.node.body, interpreter.leave)
        trace().builder.position = frame.caller or trace().builder.position
        return _returned(frame.result.get())

    def _run_as_loop(self, arguments: dict[str, Any]) -> Any:
        """Make each call of the function by itself, in tail position, one more trip of a loop."""
        parameters = {name: Cell(f"'{name}'", value) for name, value in arguments.items()}
        result, again = ResultCell("the result of this function"), Cell("a call in tail position", False)

        def call_again(function: Any, /, *args: Any, **kwargs: Any) -> bool:
            if is_itself := function is self or (function is self.host and self.parent is None):
                trace().journal.apply({parameters[name]: x for name, x in self._bind(args, kwargs).items()})
                store(again, True)
            return is_itself

        def trip(count: Any) -> Any:
            require(build.lt(count, sys.getrecursionlimit()), RecursionError, "maximum recursion depth exceeded")
            store(again, False)
            store(result, self._run({name: cell.get() for name, cell in parameters.items()}, None, call_again))
            return again.get()

        loops.loop(trace().site(self.node), ops.NO_LIMIT, trip)
        return _returned(result.get())


def _stack_is_nearly_full() -> bool:
    try:
        sys._getframe(sys.getrecursionlimit() - _SPARE_FRAMES)
    except ValueError:
        return False
    return True


def _returned(result: Any) -> Any:
    """Every path has returned by now, so the result is there."""
    if not isinstance(result, Maybe):
        return result
    value = _returned(result.value)
    return value if result.absent is UNBOUND else Maybe(result.present, value, result.absent)
