"""Helpers for the functions that are written in terms of other NumPy functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import Extent, Value
from zymase.trace.operands import plain_layout
from zymase.trace.table import dispatch
from zymase.trace.values import Array, new_array

_MOST_UNROLLED = 12


class _TracedNumPy:
    """NumPy's functions in their traced forms, which give traced arrays even where no argument is one."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(dispatch, getattr(np, name))


xp = _TracedNumPy()


def fresh(result: Any, *sources: Any) -> Any:
    """Give a result memory of its own. It counts as in C order if it has `sources`, and they all are."""
    if not isinstance(result, Array):
        return result
    return new_array(result.read(), plain_layout(*sources, shape=result.extents) if sources else None)


def along(a: Array, axis: int, key: Any) -> Any:
    """Index one axis."""
    return a[(*[slice(None)] * axis, key, ...)]


def repeated(count: Extent, first: Value, step: Callable[[Extent, Value], Value]) -> Value:
    """Apply `step` once for each count. A few steps are written out, so that they can fuse."""
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        return functools.reduce(lambda value, k: step(k, value), range(count), first)
    return build.loop(count, [first], lambda k, value: [step(k, value)])[0]
