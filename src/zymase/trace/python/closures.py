"""Functions that the tracer interprets, and how their arguments are bound."""

from __future__ import annotations

import ast
import inspect
import sys
import types
from dataclasses import dataclass
from typing import Any

from zymase.trace.containers import adopt
from zymase.trace.context import refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.join import Maybe
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import plain
from zymase.trace.python.frames import Frame, names_in
from zymase.trace.python.iteration import OneShot
from zymase.trace.python.source import Definition
from zymase.trace.values import Transient

_SPARE_FRAMES = 150
_Parameter = inspect.Parameter


@dataclass(eq=False)
class Closure(Transient):
    """A definition, with the frame around it if the interpreter ran that too."""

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
            return OneShot(lambda consumer: self._run(arguments, consumer))
        return self._run(arguments, None)

    def _run(self, arguments: dict[str, Any], consumer: loops.Body | None) -> Any:
        # Statements hold expressions, which call closures, which run statements.
        from zymase.trace.python.statements import Statements

        frame = Frame(self.node, self.host, self.parent)
        frame.consumer = consumer
        for name, value in arguments.items():
            store(frame.cell(name), value)
        interpreter = Statements(frame)
        if isinstance(self.node, ast.Lambda):
            interpreter.leave(interpreter.held(self.node.body))
        else:
            interpreter.run(self.node.body, interpreter.leave)
        trace().builder.position = frame.caller or trace().builder.position
        return _returned(frame.result.get())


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
