"""The variables of an interpreted function, and how names are found."""

from __future__ import annotations

import ast
import builtins
import functools
import types
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from zymase.errors import Position
from zymase.ir.core import now
from zymase.trace.context import trace
from zymase.trace.flow.crossing import ResultCell
from zymase.trace.journal import UNBOUND, Cell
from zymase.trace.python.source import file_of
from zymase.trace.roots import Enclosed, Global

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Names:
    local: frozenset[str]
    explicitly_global: frozenset[str] = frozenset()
    is_generator: bool = False


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk some trees, but not the functions and the comprehensions in them."""
    for node in nodes:
        yield node
        if isinstance(node, _COMPREHENSIONS):
            yield from (inner.target for inner in ast.walk(node) if isinstance(inner, ast.NamedExpr))
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            yield from in_scope(ast.iter_child_nodes(node))


def _bound_name(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
            return name
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.ExceptHandler(name=str(name)):
            return name
        case ast.MatchAs(name=name) | ast.MatchStar(name=name) | ast.MatchMapping(rest=name):
            return name
        case ast.alias(name=name, asname=alias):
            return alias or name.partition(".")[0]
    return None


@functools.lru_cache(maxsize=4096)
def names_in(scope: ast.AST) -> Names:
    """Find the names that a function or a comprehension binds."""
    roots = (
        [each.target for each in scope.generators]
        if isinstance(scope, _COMPREHENSIONS)
        else ast.iter_child_nodes(scope)
    )
    nodes = list(in_scope(roots))
    outer = {
        kind: {name for node in nodes if isinstance(node, kind) for name in node.names}
        for kind in (ast.Global, ast.Nonlocal)
    }
    local = set(filter(None, map(_bound_name, nodes))) - outer[ast.Global] - outer[ast.Nonlocal]
    yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)
    return Names(frozenset(local), frozenset(outer[ast.Global]), yields)


@functools.lru_cache(maxsize=4096)
def tail_recursions(scope: ast.AST) -> set[ast.AST]:
    """Find the `return` statements that may call their own function, and then have nothing left to do."""

    def calls_it(node: ast.expr | None) -> bool:
        if isinstance(node, ast.IfExp):
            return calls_it(node.body) or calls_it(node.orelse)
        return isinstance(node, ast.Call) and getattr(node.func, "id", None) == getattr(scope, "name", "")

    nodes = list(in_scope(ast.iter_child_nodes(scope)))
    guarded = {inner for node in nodes if isinstance(node, ast.Try | ast.With) for inner in ast.walk(node)}
    found: set[ast.AST] = {node for node in nodes if isinstance(node, ast.Return) and calls_it(node.value)}
    return set() if names_in(scope).is_generator else found - guarded


def built_in(name: str) -> Any:
    """Only what a program has added to Python's own names is guarded."""
    value = getattr(builtins, name, UNBOUND)
    is_pythons = getattr(value, "__module__", None) == "builtins"
    return value if is_pythons else trace().capture(Global(vars(builtins), name)).get()


class Frame:
    """One call. `host` is the real function whose source this is, or lies within.

    A jump sets `skipping` until its target is reached; `break` and `return` also set their own flags.
    """

    def __init__(self, scope: ast.AST, host: types.FunctionType, parent: Frame | None) -> None:
        self.scope, self.names, self.host, self.parent = scope, names_in(scope), host, parent
        self.born = now()
        # A comprehension shows in a traceback as part of the function around it.
        inline = parent if isinstance(scope, _COMPREHENSIONS) else None
        self.caller: Position | None = inline.caller if inline else trace().builder.position
        self._name: str = inline._name if inline else getattr(scope, "name", "<lambda>")
        self._file = file_of(host)
        self._variables: dict[str, Cell] = {}
        self.result = ResultCell("the result of this function")
        self.skipping, self.returned = Cell("a jump", False), Cell("a return", False)
        self.broken: list[Cell] = []
        self.consumer: Callable[[Any], Any] | None = None
        self.call_again: Callable[..., bool] | None = None  # Takes a call in tail position, if it is one of itself.

    @property
    def jumps(self) -> list[Cell]:
        return [self.skipping, self.returned, *self.broken[-1:]]

    def cell(self, name: str) -> Cell:
        if name in self.names.local:
            if name not in self._variables:
                self._variables[name] = Cell(f"'{name}'", born=self.born)
            return self._variables[name]
        if name not in self.names.explicitly_global:
            if self.parent:
                return self.parent.cell(name)
            if name in (free := self.host.__code__.co_freevars) and self.host.__closure__:
                return trace().capture(Enclosed(self.host.__closure__[free.index(name)], name))
        return trace().capture(Global(self.host.__globals__, name))

    def without_value(self, name: str) -> Any:
        """Look up a name that has no value in its own cell."""
        if name in self.names.local:
            raise UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")
        if self.parent and name not in self.names.explicitly_global:
            return self.parent.without_value(name)
        if (value := built_in(name)) is UNBOUND:
            raise NameError(f"name '{name}' is not defined")
        return value

    def go_to(self, node: ast.stmt | ast.expr | ast.pattern | ast.ExceptHandler) -> None:
        trace().builder.position = Position(self._file, node.lineno, self._name, self.caller)
