"""NumPy's rules for memory layout, which decide whether a reshape is a view or a copy.

A layout is a tuple of strides in elements, or None where the tracer cannot tell what NumPy would choose.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zymase.ir.core import Data, Shape

Layout: TypeAlias = "tuple[int, ...] | None"

_STAND_IN = 3  # For a run-time extent. Only the order of such strides means anything.


def _sizes(shape: Shape) -> list[int]:
    return [n if isinstance(n, int) else _STAND_IN for n in shape]


def _dummy(shape: Sequence[int], strides: Sequence[int]) -> Data:
    """Make an array to ask NumPy about. Its elements must never be touched."""
    return as_strided(np.empty(1, np.uint8), shape, strides, writeable=False)


def packed(shape: Shape, order: Sequence[int] | None = None) -> tuple[int, ...]:
    """Lay a shape out with no gaps. `order` lists the axes from the slowest to the fastest."""
    strides, stride, sizes = [0] * len(shape), 1, _sizes(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= max(sizes[axis], 1)
    return tuple(strides)


def fortran(shape: Shape) -> tuple[int, ...]:
    return packed(shape[::-1])[::-1]


def axis_order(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def is_packed(shape: Shape, layout: Layout, like: tuple[int, ...]) -> bool | None:
    if layout is None:
        return None
    return 0 in shape or all(n == 1 or a == b for n, a, b in zip(shape, layout, like, strict=True))


def of_result(shape: Shape, operands: Sequence[tuple[Shape, Layout]]) -> Layout:
    """Return the layout of a ufunc's result, which follows that of its operands."""
    layouts = [(part, layout) for part, layout in operands if len(part) > 1]
    if all(layout and list(layout) == sorted(map(abs, layout), reverse=True) for _, layout in layouts):
        return packed(shape)
    if any(layout is None for _, layout in layouts):
        return None
    dummies = [_dummy([min(max(n, 1), 2) for n in _sizes(part)], layout or ()) for part, layout in layouts]
    strides = np.nditer([*dummies, None], op_dtypes=["u1"] * (len(dummies) + 1)).operands[-1].strides
    lead = len(shape) - len(strides)
    return packed(shape, [*range(lead), *(lead + axis for axis in axis_order(strides))])


def reshaped(shape: Shape, layout: Layout, new: Shape) -> tuple[bool | None, Layout]:
    """Tell whether a reshape is a view (None if that is unknown), and the layout of its result."""
    if layout is None:
        return None, packed(new) if len(new) < 2 else None
    if not all(isinstance(n, int) for n in (*shape, *new)):
        if len(shape) == 1:
            return True, tuple(stride * layout[0] for stride in packed(new))
        return None, None
    try:
        return True, np.reshape(_dummy(_sizes(shape), layout), _sizes(new), copy=False).strides
    except ValueError:
        return False, packed(new)
