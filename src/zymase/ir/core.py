"""The data structures of the IR: types, SSA values, ops and blocks."""

from __future__ import annotations

import enum
import importlib
import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zymase.errors import Position

DType: TypeAlias = np.dtype[Any]
Data: TypeAlias = NDArray[Any]
Extent: TypeAlias = "int | Value"
Shape: TypeAlias = "tuple[Extent, ...]"

BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)

GROWING = -1
"""The first extent of a growable array, whose length only the `length` op can tell."""


def kind_of(dtype: DType) -> str:
    """Return NumPy's letter for a kind of number, also for bfloat16 and the other small types of `ml_dtypes`."""
    return dtype.kind if dtype.kind != "V" or dtype.names else {"in": "i", "ui": "u"}.get(dtype.name[:2], "f")


def is_small_type(dtype: DType) -> bool:
    """Tell whether a dtype is one of `ml_dtypes`, which only StableHLO brings in."""
    return dtype.isbuiltin == 2


def limits(dtype: DType) -> Any:
    """Return `np.iinfo` or `np.finfo` of a dtype."""
    library = importlib.import_module("ml_dtypes") if is_small_type(dtype) else np
    return library.iinfo(dtype) if kind_of(dtype) in "iu" else library.finfo(dtype)


def alien_dtype(spelling: str) -> DType:
    """Stand for a type that the IR cannot compute with, such as a token. Its values are scalars of kind V."""
    return np.dtype([(spelling, np.uint8)])


class Type(NamedTuple):
    """An array type. Each extent is a constant, or an int64 value that is never negative."""

    dtype: DType
    shape: Shape = ()

    @property
    def growable(self) -> bool:
        return bool(self.shape) and self.shape[0] == GROWING

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        for n in self.shape:
            if not isinstance(n, int) or n == GROWING:
                return None
        return self.shape  # type: ignore[return-value]

    @property
    def static_size(self) -> int | None:
        shape = self.static_shape
        return None if shape is None else math.prod(shape)

    @property
    def run_time_extents(self) -> list[Value]:
        return [n for n in self.shape if isinstance(n, Value)]


_serials = itertools.count(1)


def now() -> int:
    """Return a number between the serials of all past values and all future ones."""
    return next(_serials)


class Value:
    """An SSA value: the result of `op`, or a block's argument if `op` is None.

    A value's `serial` is greater than that of every value it was computed from.
    """

    __slots__ = ("__weakref__", "dtype", "op", "serial", "shape", "type")

    def __init__(self, type: Type, op: Op | None = None) -> None:
        self.type = type
        self.dtype, self.shape = type
        self.op = op
        self.serial = next(_serials)

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def made_by(self, *definitions: OpDef) -> Op | None:
        """Return the op that defines this value, if it is of one of the given kinds."""
        return self.op if self.op and self.op.definition in definitions else None

    def __repr__(self) -> str:
        return f"%{self.serial}"


class Counter(Value):
    """The first argument of a loop's body, which counts from 0 and stays below `limit`."""

    __slots__ = ("limit",)

    def __init__(self, limit: Value) -> None:
        super().__init__(Type(INDEX))
        self.limit = limit


class Constant(Value):
    """A known value. It belongs to no block, so it may be used anywhere."""

    __slots__ = ("data",)

    def __init__(self, data: Data) -> None:
        super().__init__(Type(data.dtype, data.shape))
        self.data = data

    def __repr__(self) -> str:
        return f"const{list(self.shape)}" if self.shape else str(self.data)


_scalars: weakref.WeakValueDictionary[tuple[DType, bytes], Constant] = weakref.WeakValueDictionary()


def constant(value: object, dtype: DTypeLike | None = None) -> Constant:
    """Make a constant. Equal scalars are one object, so that identity compares them."""
    data = np.array(value, dtype, order="C")
    data.flags.writeable = False
    if data.ndim:
        return Constant(data)
    key = data.dtype, data.tobytes()
    return _scalars.get(key) or _scalars.setdefault(key, Constant(data))


def sizes(x: Value) -> tuple[int, ...]:
    """Return the shape of a value that is known to have constant extents."""
    return x.shape  # type: ignore[return-value]


def as_value(extent: Extent) -> Value:
    return extent if isinstance(extent, Value) else _index(extent)


@lru_cache(4096)
def _index(number: int) -> Constant:
    return constant(number, INDEX)


def as_extent(value: Extent) -> Extent:
    return int(value.data) if isinstance(value, Constant) else value


class Effect(enum.IntEnum):
    """How freely an op may be moved or dropped. Each level has the limits of those before it."""

    NONE = 0
    GUARDED = 1  # Valid only where it stands, so it must not be run ahead of time.
    CHECK = 2  # May raise what NumPy raises, so it must not be dropped.
    EXTERNAL = 3  # Seen from outside, so it must not be repeated or merged.


@dataclass(frozen=True, eq=False)
class OpDef:
    """A row of the op table.

    `infer` maps operands and attributes to result types, and raises if they do not fit.
    `evaluate` maps NumPy operands and attributes to NumPy results.
    """

    name: str
    infer: Callable[..., Type | list[Type]]
    evaluate: Callable[..., Any] | None
    effect: Effect = Effect.NONE

    def effect_given(self, attrs: Mapping[str, Any]) -> Effect:
        """Return the effect of one use of the op, which is at most `effect`."""
        return self.effect

    def __repr__(self) -> str:
        return self.name


class Op:
    """One use of an `OpDef`. Ops are never changed: a pass builds new ones."""

    def __init__(
        self,
        definition: OpDef,
        operands: tuple[Value, ...],
        attrs: Mapping[str, Any],
        regions: tuple[Block, ...],
        position: Position | None,
    ) -> None:
        self.definition = definition
        self.operands = operands
        self.attrs = attrs
        self.regions = regions
        self.position = position
        self.results = tuple([Value(type, self) for type in self.infer()])

    def infer(self) -> list[Type]:
        regions = {"regions": self.regions} if self.regions else {}
        types = self.definition.infer(*self.operands, **self.attrs, **regions)
        return [types] if isinstance(types, Type) else types

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def effect(self) -> Effect:
        return self._effect_with_regions if self.regions else self.definition.effect_given(self.attrs)

    @cached_property
    def _effect_with_regions(self) -> Effect:
        inner = (op.effect for region in self.regions for op in region.ops)
        return max([self.definition.effect_given(self.attrs), *inner])

    @cached_property
    def captures(self) -> tuple[Value, ...]:
        """The outer values that the regions use."""
        return unique(value for region in self.regions for value in region.captures())

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands + self.captures if self.regions else self.operands

    def __repr__(self) -> str:
        return f"{list(self.results)} = {self.definition}{self.operands}"


@dataclass(eq=False)
class Block:
    """A region of an op, or, if it captures nothing, a whole function."""

    args: Sequence[Value] = ()
    ops: list[Op] = field(default_factory=list)
    results: Sequence[Value] = ()

    def values(self) -> Iterator[Value]:
        """Yield the values that this block itself defines."""
        yield from self.args
        for op in self.ops:
            yield from op.results

    def captures(self) -> tuple[Value, ...]:
        own = set(self.values())
        used = itertools.chain((value for op in self.ops for value in op.inputs), self.results)
        return unique(v for v in used if v not in own and not isinstance(v, Constant))

    def walk(self) -> Iterator[Op]:
        """Yield every op, nested ones included, in source order."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()


def unique(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(values))
