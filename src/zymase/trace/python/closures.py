"""Functions that the tracer interprets, and how their arguments are bound."""

from __future__ import annotations

import ast
import importlib
import inspect
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from zymase.trace.containers import adopt
from zymase.trace.context import refuse, store, trace
from zymase.trace.flow import loops
from zymase.trace.flow.forms import Maybe
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import plain
from zymase.trace.python.frames import Frame, names_in
from zymase.trace.python.iteration import OneShot
from zymase.trace.python.source import Definition
from zymase.trace.values import Transient

_DEEPEST_CALL = 100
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
        self.__name__ = getattr(self.node, "name", "<lambda>")

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        spec = self.node.args
        positional = [arg.arg for arg in (*spec.posonlyargs, *spec.args)]
        defaults = dict(zip(reversed(positional), reversed(self.defaults), strict=False)) | self.keyword_defaults
        groups = (spec.posonlyargs, spec.args, filter(None, [spec.vararg]), spec.kwonlyargs, filter(None, [spec.kwarg]))
        kinds = zip(sorted(type(_Parameter("_", _Parameter.KEYWORD_ONLY).kind)), groups, strict=True)
        parameters = [
            _Parameter(a.arg, kind, default=defaults.get(a.arg, _Parameter.empty))
            for kind, group in kinds
            for a in group
        ]
        try:
            bound = inspect.Signature(parameters).bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if len(trace().call_stack) > _DEEPEST_CALL:
            refuse("this recursion is too deep, or its depth depends on the data; write it as a loop")
        arguments = self._bind(args, kwargs)
        if names_in(self.node).is_generator:
            return OneShot(lambda consumer: self._run(arguments, consumer))
        return self._run(arguments, None)

    def _run(self, arguments: dict[str, Any], consumer: loops.Body | None) -> Any:
        frame, position = Frame(self.node, self.host, self.parent), trace().builder.position
        frame.consumer = consumer
        for name, value in arguments.items():
            store(
                frame.cell(name),
                adopt(value) if self.node.args.kwarg and name == self.node.args.kwarg.arg else plain(value),
            )
        interpreter = _statements()(frame)
        if isinstance(self.node, ast.Lambda):
            interpreter.leave(interpreter.held(self.node.body))
        else:
            interpreter.run(self.node.body, interpreter.leave)
        trace().builder.position = position or trace().builder.position
        return _returned(frame.result.get())


def _statements() -> Callable[[Frame], Any]:
    # Statements hold expressions, which make closures, which run statements.
    return importlib.import_module("zymase.trace.python.statements").Statements  # type: ignore[no-any-return]


def _returned(result: Any) -> Any:
    """Every path has returned by now, so the result is there."""
    if not isinstance(result, Maybe):
        return result
    value = _returned(result.value)
    return value if result.absent is UNBOUND else Maybe(result.present, value, result.absent)
