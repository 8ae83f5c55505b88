"""What lies in the bytes that a copy or a fill touches. Reverse mode must know, as it adds where they copy."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zymase.foreign.analysis.activity import Activity
from zymase.foreign.analysis.places import Place
from zymase.foreign.analysis.pointers import Targets
from zymase.foreign.code.types import DOUBLE, POINTER, Type

_LONGEST_PERIOD = 4096


class Layout(NamedTuple):
    """Floats and pointers to shadows, at offsets that repeat every `period` bytes.

    At the `doubtful` offsets lies either a double or a pointer. If floats of several kinds may overlap,
    the layout is not `known`.
    """

    period: int
    floats: tuple[tuple[int, Type], ...]
    pointers: tuple[int, ...]
    doubtful: tuple[int, ...] = ()
    known: bool = True

    @property
    def has_floats(self) -> bool:
        return bool(self.floats or self.doubtful)

    @property
    def has_pointers(self) -> bool:
        return bool(self.pointers or self.doubtful)


def layout_of(activity: Activity, ends: Iterable[Targets], size: int | None, *, has_pointers: bool = True) -> Layout:
    """Describe `size` bytes, or any number of them, that start at each of some addresses."""
    slots = {slot for targets in ends for slot in _slots(activity, targets, size) if has_pointers or slot[1] != POINTER}
    period = math.lcm(*(place.stride for place, _ in slots if place.stride), 1)
    if period > _LONGEST_PERIOD:
        period = math.gcd(*(place.stride for place, _ in slots))
        slots = {(place.plus(0, period), type) for place, type in slots}
    if not any(place.stride for place, _ in slots):
        period = size or max((place.offset + type.size for place, type in slots), default=1)
        period = period if size else 1 << 62
    found = {(at, type) for place, type in slots for at in place.plus(0, period).between(0, period)}
    doubtful = {at for at, type in found if type == POINTER and (at, DOUBLE) in found}
    ordered = sorted((x for x in found if x[1] != POINTER or x[0] not in doubtful), key=lambda x: (x[0], x[1].text))
    ends_of = [(at, at + type.stored_size) for at, type in ordered]
    apart = all(a[1] <= b[0] for a, b in itertools.pairwise([*ends_of, *((period + at, 0) for at, _ in ends_of[:1])]))
    floats = tuple((at, type) for at, type in ordered if type != POINTER and not (type == DOUBLE and at in doubtful))
    pointers = tuple(at for at, type in ordered if type == POINTER)
    return Layout(period, floats, pointers, tuple(sorted(doubtful)), apart and all(at >= 0 for at, _ in floats))


def _slots(activity: Activity, targets: Targets, size: int | None) -> Iterator[tuple[Place, Type]]:
    for memory, start in targets.items():
        floats = activity.floats.get(memory, {})
        typed = [(slot, type) for type, slots in floats.items() if type.kind == "float" for slot, _ in slots.items()]
        typed += [(slot, POINTER) for slot, held in memory.pointers.items() if not activity.shadowed.isdisjoint(held)]
        for slot, type in typed:
            relative = slot.minus(start)
            yield from ((place, type) for place in relative.within(size, type.stored_size))
            if size is not None and size < type.stored_size and relative.between(1 - type.stored_size, size):
                yield Place(0, 1), type
