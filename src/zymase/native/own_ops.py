"""The ops that only the native engine has. The passes in `lower/` bring them in."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.core import OpDef, Type, Value
from zymase.ir.ops.table import extents

UNSET = OpDef("unset", lambda *sizes, dtype: Type(dtype, extents(sizes)), None)
"""An array of which every element will be written before it is read."""

OVERLAY = OpDef("overlay", lambda under, part, corner: under.type, None)
"""The first operand, with the second laid over it from the constant position `corner` on."""

MATMUL = OpDef("matmul", lambda a, b: Type(a.dtype, (a.shape[0], b.shape[1])), None)
"""The product of two matrices, by BLAS."""

ROUTINE = OpDef("routine", lambda *args, name: [x.type for x in args if x.shape], None)
"""Call a routine of BLAS or LAPACK with a copy of each operand. The results are the arrays as it leaves them."""

QUOTIENT = ops.Elementwise("quotient", lambda x, *_: x.type, None, kinds="f", arity=4, cost=6)
"""Takes x, c, the reciprocal of c, and a power of two to multiply x / c by. See `lower/division.py`."""


def unset(type: Type) -> Value:
    return build.emit(UNSET, *type.shape, dtype=type.dtype)


def overlay(under: Value, part: Value, corner: Sequence[int]) -> Value:
    return build.emit(OVERLAY, under, part, corner=tuple(corner))
