"""`np.pad`. The axes are padded one after another, so that each fills the corners that the earlier ones made."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.builder import current
from zymase.ir.core import DType, Extent
from zymase.ir.ops import Span
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import fresh, xp
from zymase.trace.library.indexing import assigned_value
from zymase.trace.library.shapes import move_axis
from zymase.trace.operands import as_array, axis_from, is_single, one_or_many, shape_from, stretch
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, python_int

Side = Callable[..., Any]
"""Makes the padding of the first axis from the array, the width, the side (0 for before) and the mode's option."""


def _pairs(x: Any, rank: int) -> list[tuple[Any, Any]]:
    """Read an argument that gives a number for each side of each axis."""
    if is_single(x):
        return [(x, x)] * rank
    items = list(x)
    rows = [items] if all(map(is_single, items)) else list(map(one_or_many, items))
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"np.pad needs one or two numbers, for all axes or for each of {rank}")
    return [(row[0], row[-1]) for row in rows] * (1 if len(rows) == rank else rank)


def _constant(value: Any, dtype: DType) -> Any:
    """NumPy makes the value a NumPy scalar first, and a negative one of those wraps around in an unsigned array."""
    return as_array(value)[()] if dtype.kind == "u" else value


def _edge(a: Array, width: Extent, side: int) -> Any:
    return a[-side]


def _ramp(a: Array, width: Extent, side: int, end: Any) -> Any:
    return xp.linspace(end, a[-side], python_int(width), endpoint=False, dtype=a.dtype)[:: -1 if side else 1]


def _statistic(name: str, a: Array, width: Extent, side: int, length: Any) -> Any:
    result = getattr(xp, name)((a[::-1] if side else a)[:length], axis=0)
    return xp.round(result) if a.dtype.kind in "iu" else result


def _places(a: Array, width: Extent, side: int) -> Any:
    """Return the positions of the padding, counted from the start of the array."""
    return xp.arange(python_int(width)) + (a.shape[0] if side else -python_int(width))


def _wrapped(a: Array, width: Extent, side: int) -> Any:
    if current().ranges.at_most(width, a.extents[0]):
        return a.window(build.along(a.extents, 0, Span(0 if side else build.difference(a.extents[0], width), width, 1)))
    return a[_places(a, width, side) % a.shape[0]]


def mirrored_places(places: Any, size: Any, skipped: int = 1) -> Any:
    """Fold any positions into an axis, as if it were mirrored again and again."""
    period = xp.maximum(2 * (size - skipped), 1)
    return xp.minimum(places % period, period - 1 + skipped - places % period)


def _mirrored(skipped: int, a: Array, width: Extent, side: int, reflect_type: str) -> Any:
    """Mirror an array about its edge, which is `skipped` or repeated."""
    if current().ranges.at_most(width, a.extents[0], skipped):
        start = build.total(a.extents[0], -1 - skipped) if side else build.total(width, skipped - 1)
        part = a.window(build.along(a.extents, 0, Span(start, width, -1)))
        return 2 * a[-side] - part if reflect_type == "odd" else part
    if reflect_type == "odd":
        refuse("reflect_type='odd' is supported only where the padding is known to be shorter than the array")
    return a[mirrored_places(_places(a, width, side), a.shape[0], skipped)]


# For each mode: how to make a side, and the name and default of its option.
_MODES: dict[str, tuple[Side, dict[str, Any]]] = {
    "constant": (lambda a, width, side, value: _constant(value, a.dtype), {"constant_values": 0}),
    "empty": (lambda a, width, side: 0, {}),
    "edge": (_edge, {}),
    "linear_ramp": (_ramp, {"end_values": 0}),
    "wrap": (_wrapped, {}),
    "reflect": (functools.partial(_mirrored, 1), {"reflect_type": "even"}),
    "symmetric": (functools.partial(_mirrored, 0), {"reflect_type": "even"}),
    "maximum": (functools.partial(_statistic, "max"), {"stat_length": None}),
    "minimum": (functools.partial(_statistic, "min"), {"stat_length": None}),
    "mean": (functools.partial(_statistic, "mean"), {"stat_length": None}),
    "median": (functools.partial(_statistic, "median"), {"stat_length": None}),
}


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Any:
    if not isinstance(mode, str) or mode not in _MODES:
        refuse(f"np.pad supports the modes {', '.join(_MODES)}")
    make, defaults = _MODES[mode]
    if unknown := kwargs.keys() - defaults.keys():
        raise ValueError(f"unsupported keyword arguments for mode '{mode}': {unknown}")
    a = as_array(array)
    if isinstance(pad_width, dict):
        widths = {axis_from(axis, a.ndim): one_or_many(width) for axis, width in pad_width.items()}
        pad_width = [widths.get(axis, [0]) for axis in range(a.ndim)]
    options = [
        [(x, x)] * a.ndim if x is None or isinstance(x, str) else _pairs(x, a.ndim)
        for x in (defaults | kwargs).values()
    ]
    value = a.read()
    for axis, pair in enumerate(_pairs(pad_width, a.ndim)):
        inner, parts = move_axis(new_array(value), axis, 0), [value]
        for side, width in enumerate(shape_from(pair)):
            if width != 0:
                if mode not in ("constant", "empty"):
                    require(
                        build.lt(0, inner.extents[0]), ValueError, f"can't extend empty axis {axis} using mode '{mode}'"
                    )
                part = assigned_value(make(inner, width, side, *(option[axis][side] for option in options)), a.dtype)
                parts.insert(2 * side, build.move_axis(stretch(part, (width, *inner.extents[1:])), 0, axis))
        value = build.concatenate(parts, axis)
    return fresh(new_array(value), a)
