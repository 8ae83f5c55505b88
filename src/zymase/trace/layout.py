"""NumPy's rules for memory layout, which decide whether a reshape is a view or a copy.

A layout is a tuple of strides in elements, or None where the tracer cannot tell what NumPy would choose.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from zymase.ir.core import Data, Extent, Shape

Layout: TypeAlias = "tuple[int, ...] | None"

_STAND_IN = 2**12


def _sizes(shape: Shape) -> list[int]:
    """Give each run-time extent a size of its own, so that strides agree only if they do at run time."""
    return [n if isinstance(n, int) else _STAND_IN + n.serial for n in shape]


def _is_static(shape: Sequence[Extent]) -> bool:
    return all(isinstance(n, int) for n in shape)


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


def letter(order: str) -> str:
    """Read an `order` argument."""
    if order.upper() not in ("C", "F", "A", "K"):
        raise ValueError("order must be one of 'C', 'F', 'A', or 'K'")
    return order.upper()


def named(order: str, shape: Shape) -> Layout:
    """Return the layout that an `order` argument asks for, if it does not depend on an operand."""
    return {"C": packed(shape), "F": fortran(shape)}.get(letter(order))


def axis_order(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def is_packed(shape: Shape, layout: Layout, like: tuple[int, ...]) -> bool | None:
    if 0 in shape or all(n == 1 for n in shape):
        return True
    if layout is None:
        return None
    fits = all(n == 1 or a == b for n, a, b in zip(shape, layout, like, strict=True))
    return fits if fits or _is_static(shape) else None


def in_c_order(shape: Shape, layout: Layout) -> bool:
    """Tell whether each axis that counts is known to be slower than the next, with or without gaps."""
    if sum(n != 1 for n in shape) < 2:
        return True
    strides = [abs(stride) for n, stride in zip(shape, layout or (), strict=False) if n != 1 and stride]
    return layout is not None and strides == sorted(strides, reverse=True)


def moved(layout: Layout, moves: Sequence[Sequence[Extent]]) -> Layout:
    """Return the layout of a view, each of whose axes makes one of `moves`."""
    if layout is None or not all(map(_is_static, moves)):
        return None
    return tuple(sum(n * stride for n, stride in zip(_sizes(tuple(move)), layout, strict=True)) for move in moves)


def _ranked(strides: Sequence[int]) -> list[int]:
    """Make strides small, and keep their order."""
    return [sorted({0, *map(abs, strides)}).index(abs(stride)) for stride in strides]


def of_result(shape: Shape, operands: Sequence[tuple[Shape, Layout]]) -> Layout:
    """Return the layout of a ufunc's result, which follows that of its operands."""
    layouts = [(part, layout) for part, layout in operands if len(part) > 1]
    if all(in_c_order(part, layout) for part, layout in layouts):
        return packed(shape)
    if any(layout is None for _, layout in layouts):
        return None
    dummies = [_dummy([min(max(n, 1), 2) for n in _sizes(part)], _ranked(layout or ())) for part, layout in layouts]
    strides = np.nditer([*dummies, None], op_dtypes=["u1"] * (len(dummies) + 1)).operands[-1].strides
    lead = len(shape) - len(strides)
    return packed(shape, [*range(lead), *(lead + axis for axis in axis_order(strides))])


def reshaped(shape: Shape, layout: Layout, new: Shape) -> tuple[bool | None, Layout]:
    """Tell whether a reshape is a view (None if that is unknown), and the layout of its result."""
    if is_packed(shape, layout, packed(shape)):
        return True, packed(new)
    if layout is None:
        return (True if len(shape) == 1 else None), None
    if not _is_static((*shape, *new)):
        if len(shape) == 1:
            return True, tuple(stride * layout[0] for stride in packed(new))
        return None, None
    try:
        return True, np.reshape(_dummy(_sizes(shape), layout), _sizes(new), copy=False).strides
    except ValueError:
        return False, packed(new)
