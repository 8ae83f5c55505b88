"""The registry of ops, and what their type rules share."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from zymase.errors import CompilerBug
from zymase.ir.core import INDEX, OpDef, Shape, Value, as_extent

TABLE: dict[str, OpDef] = {}

_Definition = TypeVar("_Definition", bound=OpDef)
_Rule = TypeVar("_Rule")


def register(definition: _Definition) -> _Definition:
    TABLE[definition.name] = definition
    return definition


def registrar(rules: dict[OpDef, _Rule]) -> Callable[..., Callable[[_Rule], _Rule]]:
    """Make the decorator `@rule(ADD, SUB)`, which enters a function in a stage's table of `rules` for some ops."""

    def for_ops(*definitions: OpDef) -> Callable[[_Rule], _Rule]:
        def enter(rule: _Rule) -> _Rule:
            rules.update(dict.fromkeys(definitions, rule))
            return rule

        return enter

    return for_ops


def require(holds: object, rule: str) -> None:
    if not holds:
        raise CompilerBug(f"ill-typed IR: {rule}")


def extents(values: Iterable[Value]) -> Shape:
    """Read operands as a shape."""
    shape = []
    for n in values:
        if n.shape or n.dtype != INDEX:
            require(False, "extents and positions are int64 scalars")
        shape.append(as_extent(n))
    return tuple(shape)
