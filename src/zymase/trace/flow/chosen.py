"""The forms of a choice among known objects, and of text that is made at run time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from zymase.ir.core import INDEX, Type, Value
from zymase.trace import host
from zymase.trace.choices import Choice, Options, choice, code_of, is_named, merged, options_of
from zymase.trace.containers import owned
from zymase.trace.context import Remedy, Site, trace
from zymase.trace.flow.join import Form, Join
from zymase.trace.values import Transient

# A loop may make a new string on every trip, and then its options never settle.
_MOST_WIDENINGS = 40


def can_be_chosen(value: Any, join: Join) -> bool:
    """A mutable container is copied, unless that has been found not to do for its class, or at this join."""
    if isinstance(value, Choice):
        return all(can_be_chosen(option, join) for _, option in value.options)
    if cell := owned(value):
        sites = cast(Site, type(value)), join.site
        return cell.born < join.opened and any(trace().uses(site, Remedy.CHOOSE) for site in sites)
    is_old_closure = isinstance(value, Transient) and callable(value) and value.born < join.opened
    return is_old_closure or is_named(value)


@dataclass(frozen=True, eq=False)
class Choices(Form):
    options: Options = ()
    widenings: int = 0

    def widen(self, value: Any, join: Join) -> Form:
        options = merged([self.options, options_of(value)])
        if len(options) == len(self.options):
            return self
        if self.widenings == _MOST_WIDENINGS:
            return join.broken("takes too many values, as the data decides")
        return Choices(options, self.widenings + 1)

    def types(self) -> list[Type]:
        return [Type(INDEX)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [code_of(value)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return choice(next(values), self.options)


@dataclass(frozen=True, eq=False)
class Texts(Form):
    """Any strings. Python makes each on its own path and keeps it, so only its number crosses."""

    def widen(self, value: Any, join: Join) -> Form:
        return self if host.is_text(value) else join.mismatch("a string", value)

    def types(self) -> list[Type]:
        return [Type(INDEX)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [host.number_of_text(value)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return host.kept_text(next(values))
