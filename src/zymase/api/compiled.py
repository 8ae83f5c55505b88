"""A function that compiles itself for each kind of call, and keeps the code."""

from __future__ import annotations

import collections
import functools
import inspect
import threading
import types
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from zymase.api import engines
from zymase.api.options import Options
from zymase.errors import CompilerBug, ZymaseError
from zymase.trace.context import trace, tracing
from zymase.trace.program import Program, Request, trace_call
from zymase.trace.python.calls import Traceable, call
from zymase.trace.roots import Attribute
from zymase.trace.structure import Flattener, Structure

_MOST_KEPT = 64
_CHANGES_UNTIL_VOLATILE = 2
_COMPILES_UNTIL_WARNING = 8


class _Entry(NamedTuple):
    key: Hashable
    program: Program
    runner: engines.Runner


class Compiled(Traceable):
    """Runs `traced` as compiled code. Called from traced code, it becomes part of that trace instead."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not callable(function):
            raise ZymaseError(f"only a function can be compiled, not a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._made_in_trace = tracing()
        self._options = options
        self._entries: dict[Hashable, list[_Entry]] = {}
        self._ages: collections.deque[_Entry] = collections.deque()
        self._changes: collections.Counter[str] = collections.Counter()
        self._compiles = 0
        self._lock = threading.RLock()

    def target(self) -> Any:
        """Return the function as the trace sees it. A method's object, say, is an input like any other."""
        return self._function if self._made_in_trace else trace().capture(Attribute(self, "_function")).get()

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(self.target(), *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if tracing():
            return self.traced(*args, **kwargs)
        arguments = Flattener()
        key = tuple(map(arguments.visit, (*args, *kwargs.values()))), tuple(kwargs)
        try:
            entry, inputs = self._find(key, arguments) or self._compile(key, arguments)
            return entry.program.run(entry.runner, inputs)
        except ZymaseError as error:
            # The message names the user's line, and the compiler's frames would only bury it.
            raise error.with_traceback(
                error.__traceback__ if isinstance(error, CompilerBug) else None
            ) from error.__cause__

    def _find(self, key: Hashable, arguments: Flattener) -> tuple[_Entry, Flattener] | None:
        for entry in self._entries.get(key, ()):
            if inputs := entry.program.match(arguments):
                return entry, inputs
        return None

    def _trace(
        self, structures: tuple[Structure, ...], keywords: tuple[str, ...], arguments: Flattener
    ) -> tuple[Program, Flattener]:
        labels = [*self._parameter_names(len(structures) - len(keywords)), *keywords]
        volatile = frozenset(label for label, count in self._changes.items() if count >= _CHANGES_UNTIL_VOLATILE)
        return trace_call(Request(self, arguments, structures, labels, len(keywords), volatile))

    def _parameter_names(self, count: int) -> list[str]:
        try:
            parameters = inspect.signature(self._function).parameters.values()
        except (TypeError, ValueError):
            parameters = {}.values()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        return [names[k] if k < len(names) else f"args[{k}]" for k in range(count)]

    def _compile(
        self, key: tuple[tuple[Structure, ...], tuple[str, ...]], arguments: Flattener
    ) -> tuple[_Entry, Flattener]:
        with self._lock:
            if found := self._find(key, arguments):
                return found
            if self._ages:
                self._note_causes(self._ages[-1], key, arguments)
            program, inputs = self._trace(*key, arguments)
            entry = _Entry(key, program, engines.prepare(program.function, self._options, program.replaces))
            self._entries[key] = [entry, *self._entries.get(key, ())]
            self._ages.append(entry)
            if len(self._ages) > _MOST_KEPT:
                oldest = self._ages.popleft()
                if remaining := self._entries.pop(oldest.key)[:-1]:
                    self._entries[oldest.key] = remaining
            return entry, inputs

    def _note_causes(self, last: _Entry, key: Any, arguments: Flattener) -> None:
        """Count what forced this compilation, and warn once if there have been many."""
        if key == last.key:
            causes = last.program.differences(arguments)
            self._changes.update(causes)
        else:
            old: Any = last.key
            names = [*self._parameter_names(len(key[0]) - len(key[1])), *key[1]]
            causes = [name for name, a, b in zip(names, key[0], old[0], strict=False) if a != b]
        self._compiles += 1
        if self._compiles == _COMPILES_UNTIL_WARNING:
            name, what = getattr(self, "__name__", "a function"), ", ".join(map(repr, causes)) or "its arguments"
            warnings.warn(f"{name} is being compiled again and again, because of changes in {what}", stacklevel=4)
