"""The form of a string that differs from path to path, such as the status that a solver returns."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from zymase.ir import build
from zymase.ir.core import INDEX, Type, Value, as_value, constant
from zymase.ir.ops import Span
from zymase.trace.flow.join import Form, Join
from zymase.trace.host import Text
from zymase.trace.operands import value_of
from zymase.trace.values import scalar


class Word(Text):
    """One of some known strings. Unlike other text, it can be compared and can cross a join."""

    @staticmethod
    def among(options: tuple[str, ...], position: Value) -> Word:
        return Word(operator.getitem, (options, scalar(position, python=True)), {})


def is_word(x: object) -> bool:
    return type(x) in (str, Word)


def _options(word: str | Word) -> tuple[str, ...]:
    return (word,) if isinstance(word, str) else word.args[0]


def _position(word: str | Word, options: tuple[str, ...]) -> Value:
    """Find a word among some options that include all of its own."""
    if isinstance(word, str):
        return as_value(options.index(word))
    own, position = _options(word), value_of(word.args[1])
    if own == options[: len(own)]:
        return position
    places = constant([options.index(option) for option in own], INDEX)
    return build.read(places, (Span(position),))


def _merged(*groups: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(option for group in groups for option in group))


def compare(name: str, a: str | Word, b: str | Word) -> Any:
    """Apply the comparison that the `operator` module calls `name`."""
    ordered = tuple(sorted(_merged(_options(a), _options(b))))
    return getattr(operator, name)(*(scalar(_position(x, ordered), python=True) for x in (a, b)))


@dataclass(frozen=True, eq=False)
class Words(Form):
    options: tuple[str, ...] = ()

    def widen(self, value: Any, join: Join) -> Form:
        if not is_word(value):
            return join.mismatch("a string", value)
        options = _merged(self.options, _options(value))
        return self if options == self.options else Words(options)

    def types(self) -> list[Type]:
        return [Type(INDEX)]

    def flatten(self, value: Any, join: Join) -> list[Value]:
        return [_position(value, self.options)]

    def build(self, values: Iterator[Value], join: Join) -> Any:
        return Word.among(self.options, next(values))
