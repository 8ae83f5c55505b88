"""The kinds of item that a list can hold as the rows of an array, and how a run's rows become items again."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from zymase.ir import ops
from zymase.ir.core import INDEX, Data, Type
from zymase.ir.ops import Span
from zymase.trace.choices import Options
from zymase.trace.containers import Contents, rebuild

Item: TypeAlias = "Field | Coded | Record"


class Field(NamedTuple):
    """A number or an array, or lists of those: the first `depth` axes stand for lists."""

    row: Type
    python: bool = False
    depth: int = 0

    def unpacked(self, row: Data) -> Any:
        if self.depth and not self.python:
            return list(map(self._replace(depth=self.depth - 1).unpacked, row))
        return row.tolist() if self.python else row[()]


class Coded(NamedTuple):
    """One of some known objects, such as strings."""

    options: Options

    @property
    def row(self) -> Type:
        return Type(INDEX)

    def unpacked(self, row: Data) -> Any:
        return dict(self.options)[int(row)]


class Record(NamedTuple):
    """A tuple, a dict or an object, whose `parts` have constant shapes. Its row holds their elements end to end."""

    cls: type
    keys: tuple[Hashable, ...] | None
    parts: tuple[Item, ...]

    @property
    def _sizes(self) -> list[int]:
        return [part.row.static_size or 0 for part in self.parts]

    @property
    def spans(self) -> list[Span]:
        return list(map(Span, itertools.accumulate(self._sizes, initial=0), self._sizes, itertools.repeat(1)))

    @property
    def row(self) -> Type:
        return Type(np.result_type(*(part.row.dtype for part in self.parts)), (sum(self._sizes),))

    def made_of(self, parts: Iterable[Any]) -> Any:
        return rebuild(self.cls, Contents(self.keys, tuple(parts)))

    def unpacked(self, row: Data) -> Any:
        def unpack(part: Item, span: Span) -> Any:
            dtype, elements = part.row.dtype, row[ops.numpy_key([span])]
            array = (elements if dtype.kind == "c" else elements.real).astype(dtype).reshape(part.row.static_shape)
            return part.unpacked(array)

        return self.made_of(map(unpack, self.parts, self.spans))
