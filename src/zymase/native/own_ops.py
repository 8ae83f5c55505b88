"""The ops that only the native engine has. The passes in `lower/` bring them in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Extent, OpDef, Shape, Type, Value
from zymase.ir.ops.table import extents
from zymase.llvm.ufuncs import Loop

UNSET = OpDef("unset", lambda *sizes, dtype: Type(dtype, extents(sizes)), None)
"""An array of which every element will be written before it is read."""

OVERLAY = OpDef("overlay", lambda under, part, corner: under.type, None)
"""The first operand, with the second laid over it from the constant position `corner` on."""

MATMUL = OpDef("matmul", lambda a, b: Type(a.dtype, (a.shape[0], b.shape[1])), None)
"""The product of two matrices, by BLAS."""

ROUTINE = OpDef("routine", lambda *args, name: [x.type for x in args if x.shape], None)
"""Call a routine of BLAS or LAPACK with a copy of each operand. The results are the arrays as it leaves them."""


def named_extents(loop: Loop, operands: Sequence[Value]) -> tuple[Shape, dict[str, Extent]]:
    """Return the shape that counts the items of a `UFUNC` op, and the extent of each axis that its loop names."""
    pairs = zip(loop.axes[: loop.inputs], operands, strict=False)
    known = {name: n for names, x in pairs for name, n in zip(names, x.shape[x.rank - len(names) :], strict=True)}
    known.update(zip(loop.names[len(known) :], extents(operands[loop.inputs :]), strict=True))
    return operands[0].shape[: operands[0].rank - len(loop.axes[0])], known


def _infer_ufunc(*operands: Value, loop: Loop, work: int) -> list[Type]:
    batch, known = named_extents(loop, operands)
    outputs = zip(loop.letters[loop.inputs :], loop.axes[loop.inputs :], strict=True)
    return [Type(np.dtype(letter), (*batch, *(known[name] for name in names))) for letter, names in outputs]


UFUNC = OpDef("ufunc", _infer_ufunc, None)
"""Run a `loop` of NumPy's, which takes `work` for each item. The extents that only outputs have follow the inputs."""

QUOTIENT = ops.Elementwise("quotient", lambda x, *_: x.type, None, kinds="f", arity=4, cost=6)
"""Takes x, c, the reciprocal of c, and a power of two to multiply x / c by. See `lower/division.py`."""


def unset(type: Type) -> Value:
    return build.emit(UNSET, *type.shape, dtype=type.dtype)


def overlay(under: Value, part: Value, corner: Sequence[int]) -> Value:
    return build.emit(OVERLAY, under, part, corner=tuple(corner))
