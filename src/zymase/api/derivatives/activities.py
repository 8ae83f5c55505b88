"""The modes and activities of `autodiff`, and zero shadows."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from zymase.ir.core import kind_of
from zymase.trace import containers
from zymase.trace.context import tracing
from zymase.trace.operands import dtype_of, is_scalar, python_type
from zymase.trace.subfunction import without_rows
from zymase.trace.table import implements

_Tree = TypeVar("_Tree")


class Mode(enum.Enum):
    Forward = enum.auto()
    Reverse = enum.auto()
    ForwardWithPrimal = enum.auto()
    ReverseWithPrimal = enum.auto()


Forward, Reverse, ForwardWithPrimal, ReverseWithPrimal = Mode


@dataclass(frozen=True, eq=False)
class Activity(containers.PlainObject):
    val: Any


@dataclass(frozen=True, eq=False)
class Const(Activity):
    """An argument that is not differentiated."""


@dataclass(frozen=True, eq=False)
class Active(Activity):
    """An argument whose gradient reverse mode returns."""


@dataclass(frozen=True, eq=False)
class Duplicated(Activity):
    """An argument with a shadow of the same structure, which holds its tangent or collects its gradient."""

    dval: Any


@dataclass(frozen=True, eq=False)
class BatchDuplicated(Activity):
    """An argument with a tuple of shadows, for several derivatives at once."""

    dval: Sequence[Any]


def make_zero(tree: _Tree) -> _Tree:
    """Return a shadow for `tree`: a copy with zeros for its floats, which shares all its other leaves."""
    arrays: dict[int, Any] = {}

    def zero(leaf: Any) -> Any:
        if is_scalar(leaf):
            return (python_type(leaf) or dtype_of(leaf).type)(0) if dtype_of(leaf).kind in "fc" else leaf
        dtype = getattr(leaf, "dtype", None)
        if not (isinstance(dtype, np.dtype) and kind_of(dtype) in "fc" and hasattr(leaf, "__len__")):
            return leaf
        return arrays[id(leaf)] if id(leaf) in arrays else arrays.setdefault(id(leaf), np.zeros_like(leaf))

    shadow: _Tree = containers.map_leaves(zero, without_rows(tree) if tracing() else tree)
    return shadow


implements(make_zero)(make_zero)
