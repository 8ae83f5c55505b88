"""Matches the patterns of a `match` statement. Structure is known while tracing, and values may be traced."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from zymase.trace.containers import adopt
from zymase.trace.context import store, trace
from zymase.trace.flow.branches import branch, choose
from zymase.trace.python import calls, objects
from zymase.trace.python.expressions import Expressions
from zymase.trace.python.iteration import items_of
from zymase.trace.python.optional import usable

# A class pattern of one of these matches its one positional argument against the whole subject.
_MATCH_THEMSELVES = (bool, int, float, str, bytes, list, tuple, dict, set, frozenset)


def _either(pattern: ast.pattern, condition: Any, if_true: Any, if_false: Any) -> Any:
    return choose(trace().site(pattern), condition, lambda: if_true, lambda: if_false)


class Matcher:
    """Each `_MatchName` method gives a bool, plain or traced. Names are bound only once a whole pattern fits."""

    def __init__(self, scope: Expressions) -> None:
        self.scope = scope
        self.bindings: dict[str, Any] = {}

    def attempt(self, case: ast.match_case, subject: Any, body: Callable[[], None], rest: Callable[[], None]) -> None:
        def fitted() -> None:
            for name, value in self.bindings.items():
                store(self.scope.frame.cell(name), value)
            branch(trace().site(case.guard), self.scope.condition(case.guard) if case.guard else True, body, rest)

        branch(trace().site(case), self.fits(case.pattern, subject), fitted, rest)

    def fits(self, pattern: ast.pattern, subject: Any) -> Any:
        self.scope.frame.go_to(pattern)
        return getattr(self, f"_{type(pattern).__name__}")(pattern, subject)

    def _all(self, pairs: Iterable[tuple[ast.pattern, Any]]) -> Any:
        so_far: Any = True
        for pattern, subject in pairs:
            so_far = so_far is not False and so_far & self.fits(pattern, subject)
        return so_far

    def _bind(self, name: str | None, value: Any) -> None:
        if name:
            self.bindings[name] = value

    def _MatchValue(self, pattern: ast.MatchValue, subject: Any) -> Any:
        return objects.truth(objects.operate("eq", usable(subject), self.scope.value(pattern.value)))

    def _MatchSingleton(self, pattern: ast.MatchSingleton, subject: Any) -> Any:
        return objects.same_object(subject, pattern.value)

    def _MatchAs(self, pattern: ast.MatchAs, subject: Any) -> Any:
        self._bind(pattern.name, subject)
        return self.fits(pattern.pattern, subject) if pattern.pattern else True

    def _MatchOr(self, pattern: ast.MatchOr, subject: Any) -> Any:
        so_far: Any = False
        for alternative in pattern.patterns:
            inner = Matcher(self.scope)
            fits = so_far is not True and inner.fits(alternative, subject)
            for name, value in inner.bindings.items() if fits is not False else ():
                self._bind(name, _either(alternative, so_far, self.bindings.get(name), value))
            so_far = so_far | fits
        return so_far

    def _MatchSequence(self, pattern: ast.MatchSequence, subject: Any) -> Any:
        if not calls.call(isinstance, subject, Sequence) or calls.call(isinstance, subject, str | bytes):
            return False
        items, parts = items_of(subject), list(pattern.patterns)
        for place, part in enumerate(pattern.patterns):
            if isinstance(part, ast.MatchStar) and (end := len(items) - len(parts) + place + 1) >= place:
                self._bind(part.name, adopt(items[place:end]))
                del items[place:end], parts[place]
        return len(items) == len(parts) and self._all(zip(parts, items, strict=True))

    def _MatchMapping(self, pattern: ast.MatchMapping, subject: Any) -> Any:
        keys = list(map(self.scope.value, pattern.keys))
        if not calls.call(isinstance, subject, Mapping):
            return False
        if not all(calls.call(operator.contains, subject, key) for key in keys):
            return False
        entries = calls.call(dict, subject)
        self._bind(pattern.rest, adopt({key: value for key, value in entries.items() if key not in keys}))
        return self._all(zip(pattern.patterns, map(entries.get, keys), strict=True))

    def _MatchClass(self, pattern: ast.MatchClass, subject: Any) -> Any:
        cls = self.scope.value(pattern.cls)
        if not calls.call(isinstance, subject, cls):
            return False
        if cls in _MATCH_THEMSELVES and not pattern.kwd_attrs:
            return self._all((part, subject) for part in pattern.patterns)
        names = [*calls.call(getattr, cls, "__match_args__", ())[: len(pattern.patterns)], *pattern.kwd_attrs]
        parts = [*pattern.patterns, *pattern.kwd_patterns]
        if len(names) < len(parts):
            raise TypeError(f"{cls.__name__}() accepts fewer positional sub-patterns")
        if not all(calls.call(hasattr, subject, name) for name in names):
            return False
        return self._all((part, calls.call(getattr, subject, name)) for part, name in zip(parts, names, strict=True))
