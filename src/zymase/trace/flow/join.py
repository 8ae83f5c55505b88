"""A join, where several paths of control meet, and the protocol by which a Python value crosses one.

A form covers the values that have arrived so far, and `widen` makes it cover one more. It turns any of
them into IR values, and builds from IR values the one Python value that stands for them all.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeGuard

from zymase.ir.core import Extent, Type, Value
from zymase.trace.choices import Choice
from zymase.trace.context import Poison, Remedy, Site, refuse
from zymase.trace.journal import UNBOUND, Shared
from zymase.trace.operands import is_scalar
from zymase.trace.values import Array, Transient


@dataclass(frozen=True, eq=False)
class Maybe:
    """`value` where `present` is true, and otherwise `absent`, which is None or `UNBOUND`."""

    present: Value
    value: Any
    absent: Any

    def _refuse(self, *_: object) -> NoReturn:
        refuse("a value that is None in some runs cannot be used in this way; test it with 'is None' first")

    __eq__ = __hash__ = _refuse


def may_be_unbound(x: object) -> TypeGuard[Maybe]:
    return isinstance(x, Maybe) and x.absent is UNBOUND


@dataclass
class Join:
    """A join that opened at the time `opened`. `remedies` are for values that cannot cross it.

    Different constant shapes, or strings made at run time, may meet only if the join is `elastic`, since more can be
    done with them if the paths are traced apart.
    """

    site: Site
    opened: int
    remedies: tuple[Remedy, ...]
    elastic: bool
    subject: str = ""
    keeps_unbound: bool = False
    # For each form of arrays or containers, the cell that it has built, and the one that has arrived by this path.
    built: dict[Form, Shared] = field(default_factory=dict)
    arrived: dict[Form, Shared] = field(default_factory=dict)

    def broken(self, problem: str) -> Broken:
        return Broken(Poison(f"{self.subject} {problem}", self.site, (*self.remedies, Remedy.CHOOSE)))

    def mismatch(self, one: str, other: Any) -> Broken:
        if isinstance(other, Choice) and describe(other) == one:
            return self.broken(f"is either {one} made here or one of several earlier ones; copy it each time")
        return self.broken(f"is either {one} or {describe(other)}, as the data decides; give it one type and shape")

    def sees(self, extent: Extent) -> bool:
        """Tell whether a number was known before the paths split."""
        return isinstance(extent, int) or extent.serial < self.opened


def describe(value: Any) -> str:
    if isinstance(value, Type | Array):
        shape = value.shape if isinstance(value, Type) else value.extents
        return f"a {value.dtype} array of shape ({', '.join(str(n) if isinstance(n, int) else '?' for n in shape)})"
    if isinstance(value, Choice):
        return describe(value.options[0][1])
    cls = (isinstance(value, Transient) and value.stands_for) or type(value)
    return "a number" if is_scalar(value) else f"a {cls.__name__}"


class Form:
    def widen(self, value: Any, join: Join) -> Form:
        """Return a form that covers `value` too: this very one, if it does so already."""
        raise NotImplementedError

    def types(self) -> list[Type]:
        return []

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return []

    def build(self, values: Iterator[Value], join: Join) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Broken(Form):
    """Values that cannot cross. That does no harm unless the result is read."""

    poison: Poison

    def widen(self, value: Any, join: Join) -> Form:
        return self

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return self.poison
