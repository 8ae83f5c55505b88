"""What patterns need to know about shapes, windows and paddings that are constant."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

from zymase.ir import build, ops
from zymase.ir.core import Op, Shape, Value, sizes
from zymase.ir.ops import Padding, Span, Window
from zymase.rewrite.matcher import source


def is_solid(*values: Value) -> bool:
    """Tell whether the values have constant extents, none of them zero."""
    return all(x.type.static_size for x in values)


def without_units(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, n in enumerate(shape) if n != 1]


def positions(window: Window) -> list[range] | None:
    """Return the positions along each axis of a window, if they are constants."""
    if not all(isinstance(span.start, int) and isinstance(span.size, int) for span in window):
        return None
    spans = cast("Sequence[tuple[int, int, int]]", window)
    return [range(start, start + size * (step or 1), step or 1) for start, size, step in spans]


def like(window: Window, picked: Iterable[range]) -> Window:
    """Return the window of some positions that drops the same axes as `window`."""
    return tuple(new if old.step else Span(new.start) for old, new in zip(window, build.window(picked), strict=True))


def kept_axes(window: Window) -> list[int]:
    return [axis for axis, span in enumerate(window) if span.step]


def overlap(picked: range, places: range) -> tuple[range, range]:
    """Return the indices, into each of two rising ranges, of the numbers that they share."""
    common, offset = math.gcd(picked.step, places.step), places.start - picked.start
    if offset % common or not (picked and places):
        return range(0), range(0)
    period = places.step // common
    first = max(-(-offset // picked.step), 0)
    first += (offset // common * pow(picked.step // common, -1, period) - first) % period
    ours = range(first, min((places[-1] - picked.start) // picked.step + 1, len(picked)), period)
    start, step = (first * picked.step - offset) // places.step, picked.step // common
    return ours, range(start, start + len(ours) * step, step)


# Reshapes


def reshape(x: Value, shape: Shape) -> Value:
    """Emit a reshape even where only axes of length one come or go, and leave its form to the patterns."""
    return x if x.shape == shape else build.emit(ops.RESHAPE, x, *shape)


def unreshaped(x: Value) -> Value:
    """Look through reshapes, and through the slices and broadcasts that only drop or add axes of length one."""
    while op := source(x, ops.RESHAPE, ops.SLICE, ops.BROADCAST):
        inner = op.operands[0]
        if op.definition is not ops.RESHAPE and without_units(inner.shape) != without_units(x.shape):
            break
        if op.definition is ops.SLICE and any(span.step not in (0, 1) for span in ops.window_of(op)):
            break
        x = inner
    return x


class Group(NamedTuple):
    """Some axes before a reshape, and the axes after it that hold the same elements. None has length one.

    `old_row` and `new_row` count the elements for each position along the first axis of each.
    """

    old: list[int]
    new: list[int]
    old_row: int
    new_row: int


def groups(before: Sequence[int], after: Sequence[int]) -> list[Group]:
    """Split a reshape between shapes with no zero into the smallest parts that act alone."""
    olds, news, found = long_axes(tuple(before)), long_axes(tuple(after)), list[Group]()
    while olds:
        old, new = [olds.pop(0)], [news.pop(0)]
        while (a := math.prod(before[k] for k in old)) != (b := math.prod(after[k] for k in new)):
            (old if a < b else new).append((olds if a < b else news).pop(0))
        found.append(Group(old, new, a // before[old[0]], b // after[new[0]]))
    return found


# Pads


class Padded(NamedTuple):
    """An array with elements, and a padding that cuts none of them off."""

    core: Value
    fill: Value
    padding: tuple[Padding, ...]

    @property
    def window(self) -> Window:
        """Where the core lies."""
        return build.window(axis.survivors(n)[1] for axis, n in zip(self.padding, sizes(self.core), strict=True))


def as_padded(op: Op | None) -> Padded | None:
    if op is None or not is_solid(op.operands[0]) or any(min(axis) < 0 for axis in op.attrs["padding"]):
        return None
    return Padded(op.operands[0], op.operands[1], op.attrs["padding"])


def padded(x: Value) -> Padded | None:
    return as_padded(source(x, ops.PAD))
