"""Any ufunc of `scipy.special`, computed by SciPy at run time."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import scipy.special

from zymase.errors import ZymaseError, located
from zymase.ir import build, ops, stacks
from zymase.ir.builder import current
from zymase.ir.core import Data, Effect, Extent, Type, Value, constant
from zymase.trace.concrete import concrete, dependence
from zymase.trace.context import trace, tracing
from zymase.trace.library.elementwise import RULES, RULES_OF_SEVERAL
from zymase.trace.library.routines import Tangents
from zymase.trace.library.scipy.special.partials import PARTIALS
from zymase.trace.library.ufuncs import apply_ufunc
from zymase.trace.operands import value_of
from zymase.trace.table import implements
from zymase.trace.values import new_array


class _Ufunc(ops.Opaque):
    def __init__(self, ufunc: np.ufunc) -> None:
        self.ufunc, self.name = ufunc, f"scipy.special.{ufunc.__name__}"
        self.effect = Effect.GUARDED if ufunc.__name__.startswith("_") else Effect.NONE  # Some private ones raise.

    def result_types(self, *operands: Value) -> list[Type]:
        dtypes = self.ufunc.resolve_dtypes((*(x.dtype for x in operands), *[None] * self.ufunc.nout))
        return [Type(dtype, operands[0].shape) for dtype in dtypes[self.ufunc.nin :]]

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        results = self.ufunc(*operands)
        return list(map(np.asarray, results if self.ufunc.nout > 1 else [results]))

    def jvp(self, operands: Sequence[Value], results: Sequence[Value], tangents: Tangents) -> Tangents:
        partials = PARTIALS.get(self.ufunc.__name__, [None] * len(operands))
        terms: list[list[Value]] = [[] for _ in results]
        for place, (tangent, partial) in enumerate(zip(tangents, partials, strict=True)):
            if not tangent:
                continue
            if not partial:
                reason = f"{self.name} has no derivative for argument {place + 1}; keep that one constant"
                raise located(ZymaseError(reason), current().position)
            slopes = partial(*map(new_array, (*results, *operands)))
            for found, result, slope in zip(terms, results, slopes if results[1:] else [slopes], strict=True):
                found.append(build.scale(build.convert(tangent, result.dtype), value_of(slope, result.dtype)))
        return [functools.reduce(build.add, found) for found in terms]

    def batched(self, operands: Sequence[Value], mapped: Sequence[bool], size: Extent) -> Sequence[Value]:
        shape = operands[list(mapped).index(True)].shape
        return stacks.emit(ops.CALL, *(build.broadcast(x, shape) for x in operands), callee=self)


_callee = functools.cache(_Ufunc)  # Calls are shared only if their callee is one object.


def _is_steady(x: Value) -> bool:
    """Tell a value that only constants and steady integer arguments decide, as it may be needed for a shape."""
    inputs, sites, on_data, _ = dependence(x)
    return not (sites or on_data) and all(
        n.dtype.kind in "iu" and not n.shape and trace().fixable[n] not in trace().hints.volatile for n in inputs
    )


def left_to_scipy(ufunc: np.ufunc, *operands: Value) -> Sequence[Value]:
    shape = operands[0].shape
    if shape and all(numbers := list(map(build.splat_of, operands))):
        return [build.broadcast(x, shape) for x in left_to_scipy(ufunc, *filter(None, numbers))]
    if tracing() and all(map(_is_steady, operands)):
        known = (concrete(x, f"an argument of {ufunc.__name__}") for x in operands)
        return [constant(x, x.dtype) for x in _callee(ufunc).evaluate(*known)]
    return stacks.emit(ops.CALL, *operands, callee=_callee(ufunc))


def _only_result(ufunc: np.ufunc, *operands: Value) -> Value:
    return left_to_scipy(ufunc, *operands)[0]


# `scipy.stats` and the Python code of `scipy.special` call the private ones.
for _ufunc in (*vars(scipy.special).values(), *vars(scipy.special._ufuncs).values()):
    if isinstance(_ufunc, np.ufunc) and not _ufunc.signature:
        if _ufunc.nout > 1:
            RULES_OF_SEVERAL[_ufunc] = functools.partial(left_to_scipy, _ufunc)
        else:
            RULES.setdefault(_ufunc, functools.partial(_only_result, _ufunc))
        implements(_ufunc)(functools.partial(apply_ufunc, _ufunc))
