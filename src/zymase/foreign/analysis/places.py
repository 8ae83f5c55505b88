"""Sets of byte offsets, and tables that are keyed by them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

_T = TypeVar("_T")

_MOST_LISTED = 64


class Place(NamedTuple):
    """`offset` plus any multiple of `stride`. With a stride of 0 it is exact."""

    offset: int = 0
    stride: int = 0

    def plus(self, offset: int, stride: int = 0) -> Place:
        offset, stride = self.offset + offset, math.gcd(self.stride, stride)
        return Place(offset % stride if stride else offset, stride)

    def minus(self, other: Place) -> Place:
        return self.plus(-other.offset, other.stride)

    def times(self, factor: int) -> Place:
        return Place().plus(self.offset * factor, self.stride * factor)

    def joined(self, other: Place) -> Place:
        return self if self == other else self.plus(0, math.gcd(other.stride, self.offset - other.offset))

    def aligned(self, alignment: int) -> Place:
        """Use what an access claims about its address. Every object starts at a multiple of 8."""
        alignment = min(alignment, 8)
        return Place(0, alignment) if self.stride and not alignment % self.stride and not self.offset else self

    def between(self, start: int, stop: int) -> range:
        if self.stride:
            return range(start + (self.offset - start) % self.stride, stop, self.stride)
        return range(self.offset, self.offset + (start <= self.offset < stop))

    def within(self, size: int | None, width: int = 1) -> list[Place]:
        """Keep the offsets where `width` bytes fit into `size` bytes, or into any number if that is None."""
        if size is None:
            return [self] if self.stride or self.offset >= 0 else []
        offsets = self.between(0, size - width + 1)
        return (
            [Place(offset) for offset in offsets]
            if len(offsets) <= _MOST_LISTED and not 0 < self.stride < 4
            else [self]
        )


ANYWHERE = Place(0, 1)


class Slots(Generic[_T]):
    """What each place in one object holds."""

    def __init__(self) -> None:
        self._by_stride: dict[int, dict[int, _T]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_stride)

    def items(self) -> list[tuple[Place, _T]]:
        return [(Place(at, stride), x) for stride, slots in self._by_stride.items() for at, x in slots.items()]

    def covering(self, place: Place) -> Iterator[_T]:
        """Yield what each slot holds that has all the offsets of a place."""
        offset, step = place
        for stride, slots in self._by_stride.items():
            if not (step % stride if stride else step) and (at := offset % stride if stride else offset) in slots:
                yield slots[at]

    def setdefault(self, place: Place, content: _T) -> _T:
        return self._by_stride.setdefault(place.stride, {}).setdefault(place.plus(0).offset, content)

    def near(self, place: Place, start: int, stop: int) -> Iterator[tuple[int, _T]]:
        """Yield each slot that may lie from `start` to `stop` bytes past a place, with that distance."""
        for stride, slots in self._by_stride.items():
            step = math.gcd(stride, place.stride)
            if step == stride and stop - start <= len(slots):
                for distance in range(start, stop):
                    at = (place.offset + distance) % stride if stride else place.offset + distance
                    if at in slots:
                        yield distance, slots[at]
            else:
                for at, content in slots.items():
                    for distance in Place(at - place.offset, step).between(start, stop):
                        yield distance, content
