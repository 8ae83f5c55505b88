"""Calling ufuncs: promotion, broadcasting, `out=` and `where=`; and the functions that act like them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, DType, Shape, Value
from zymase.trace import layout as layouts
from zymase.trace.context import refuse
from zymase.trace.layout import Layout
from zymase.trace.library import true_types
from zymase.trace.library.composing import UNSET, stand_in
from zymase.trace.library.elementwise import RULES, RULES_OF_SEVERAL
from zymase.trace.operands import (
    as_array,
    broadcast,
    checked_dtype,
    dtype_of,
    layout_after,
    operand,
    plain_layout,
    python_type,
    result_dtype,
    stretch,
    value_of,
)
from zymase.trace.table import dispatch, implements
from zymase.trace.values import Array, Scalar, Traced, array_or_scalar, new_array, scalar, shape_text
from zymase.trace.views import Part

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def loop_dtypes(
    ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None, casting: Any = "same_kind"
) -> tuple[DType, ...]:
    """Ask NumPy which of a ufunc's loops it would use."""
    kinds = [python_type(x) for x in operands]
    if ufunc in _COMPARISONS and int in kinds and all(dtype_of(x).kind in "biu" for x in operands):
        # A Python integer is compared by its value, whatever the other dtype can hold.
        operands, kinds = [np.uint64(x) if type(x) is int and x >= 2**63 else x for x in operands], [None, None]
    given = [
        kind if kind not in (None, bool) and None in kinds else dtype_of(x)
        for x, kind in zip(operands, kinds, strict=True)
    ]
    wanted: dict[str, Any] = (
        {} if dtype is None else {"signature": (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)}
    )
    return tuple(map(checked_dtype, ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), casting=casting, **wanted)))


def mask_from(where: Any, shape: Shape) -> Value:
    """Read a `where` argument."""
    if isinstance(where, Array) and where.dtype != BOOL:
        raise TypeError(f"Cannot cast array data from {where.dtype!r} to dtype('bool') according to the rule 'safe'")
    return stretch(value_of(where, BOOL), shape)


def deliver(result: Value, out: Any, *, where: Any = True, layout: Layout = None, casting: Any = "same_kind") -> Any:
    """Return a result as a new array, or write it to `out`."""
    (out,) = out if isinstance(out, tuple) else (out,)
    if out is None or out is ...:
        if where is not True:
            refuse("where= without out= leaves elements unset; pass out=, or use np.where")
        return (array_or_scalar if out is None else new_array)(result, layout)
    if not isinstance(out, Array):
        raise TypeError("return arrays must be of ArrayType")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast output from {result.dtype!r} to {out.dtype!r} with casting rule '{casting}'")
    if result.rank > out.ndim:
        raise ValueError(f"non-broadcastable output operand with shape {shape_text(out.extents)}")
    result = stretch(build.convert(result, out.dtype), out.extents)
    out.write(result if where is True else build.select(mask_from(where, out.extents), result, out.read()))
    return out


def _outputs(ufunc: np.ufunc, args: Sequence[Any], out: Any) -> tuple[Any, ...]:
    """Return the array for each result, or None, whether given by position or by keyword."""
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes {ufunc.nin} positional arguments but {len(args)} were given")
    if out is None:
        return (*args[ufunc.nin :], *[None] * (ufunc.nargs - len(args)))
    if len(args) > ufunc.nin:
        raise TypeError("cannot specify 'out' as both a positional and keyword argument")
    outputs = out if isinstance(out, tuple) else (out,)
    if len(outputs) != ufunc.nout:
        raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
    return outputs


def apply_ufunc(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    outputs, operands = _outputs(ufunc, args, out), [operand(x) for x in args[: ufunc.nin]]
    if where is True and out is not ... and not any(isinstance(x, Traced) for x in (*operands, *outputs)):
        with np.errstate(all="ignore"):
            return ufunc(*operands, out=outputs, dtype=dtype, casting=casting)
    loop = functools.partial(loop_dtypes, ufunc, dtype=dtype, casting=casting)

    def compute(operands: Sequence[Any]) -> Sequence[Value]:
        values = list(map(value_of, operands, loop(operands)))
        target = next((x for x in outputs if isinstance(x, Array) and x.ndim >= max(v.rank for v in values)), None)
        values = broadcast(*values) if target is None else [stretch(x, target.extents) for x in values]
        return RULES_OF_SEVERAL[ufunc](*values) if ufunc in RULES_OF_SEVERAL else [RULES[ufunc](*values)]

    results = compute(operands := true_types.with_room(operands))
    really = true_types.check(operands, results, loop, compute)
    shape = results[0].shape
    layout = (
        layout_after(*operands, *outputs, shape=shape) if layouts.letter(order) == "K" else layouts.named(order, shape)
    )
    pairs = zip(results, outputs, strict=True)
    delivered = tuple(deliver(*pair, where=where, layout=layout, casting=casting) for pair in pairs)
    if really:
        delivered = tuple(Scalar(x.value, really=really) if isinstance(x, Scalar) else x for x in delivered)
    return delivered if ufunc in RULES_OF_SEVERAL else delivered[0]


for _ufunc in (*RULES, *RULES_OF_SEVERAL):
    implements(_ufunc)(functools.partial(apply_ufunc, _ufunc))

implements(method="conj conjugate")(lambda a: np.conjugate(a) if dtype_of(a).kind == "c" else a)
implements(divmod)(lambda a, b, /: (a // b, a % b))


@implements(np.ufunc.outer)
def _outer(ufunc: np.ufunc, a: Any, b: Any, /, **kwargs: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return dispatch(ufunc, a.arranged([*range(a.ndim), *[None] * b.ndim]), b, **kwargs)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(as_array(condition))
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    operands = [operand(x) for x in (condition, *choices)]
    dtype = result_dtype(*operands[1:])
    # Unlike a ufunc, np.where wraps a Python integer that the dtype cannot hold.
    sides = (
        build.convert(value_of(x, INDEX if python_type(x) is int and dtype.kind in "iu" else dtype), dtype)
        for x in operands[1:]
    )
    result = build.select(*broadcast(value_of(operands[0], BOOL), *sides))
    return new_array(result, layout_after(*operands, shape=result.shape))


@implements(method="clip")
def _clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    result, given = as_array(a), [x for x in (a, min, max) if x is not None]
    for ufunc, bound in ((np.maximum, min), (np.minimum, max)):
        if result.dtype.kind in "iu" and type(bound) is int:
            limits = np.iinfo(result.dtype)
            bound = None if (bound <= limits.min if ufunc is np.maximum else bound >= limits.max) else bound
        result = result if bound is None else apply_ufunc(ufunc, result, bound)
    return deliver(value_of(result), out, layout=plain_layout(*map(operand, given), shape=value_of(result).shape))


@implements(np.clip)
def _clip_function(
    a: Any, a_min: Any = UNSET, a_max: Any = UNSET, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    if (a_min is UNSET) != (a_max is UNSET):
        raise TypeError("clip() needs both 'a_min' and 'a_max'; pass None for no bound")
    if a_min is not UNSET and not (min is None and max is None):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    return _clip(a, min, max, out) if a_min is UNSET else _clip(a, a_min, a_max, out)


@implements(np.round, np.around, method="round")
def _round(a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = as_array(a), operator.index(decimals)
    if a.dtype.kind == "c":
        parts = (value_of(_round(part, decimals)) for part in (a.real, a.imag))
        return deliver(build.apply(ops.COMPLEX, *parts), out)
    if a.dtype.kind in "iu" and decimals >= 0:
        # Some versions of NumPy give the argument itself, and others a copy.
        same = deliver(a.read(), out)
        if out is None and a.ndim and np.round(probe := np.zeros(1, int)) is probe:
            return a
        return same
    np.round(stand_in(a), decimals)  # NumPy raises for booleans.
    factor = float(f"1e{abs(decimals)}")
    result = (
        np.rint(a) if decimals == 0 else np.rint(a * factor) / factor if decimals > 0 else np.rint(a / factor) * factor
    )
    return deliver(value_of(result, a.dtype if a.dtype.kind in "iu" else None), out, layout=plain_layout(a))


def _part(a: Any, take: Any) -> Any:
    if not isinstance(a, Array):
        value = value_of(a, INDEX if python_type(a) is bool else None)
        return scalar(take(value), python=bool(python_type(a)))
    if a.dtype.kind != "c":
        return a if take is build.real else replace(new_array(take(a.read()), plain_layout(a)), writable=False)
    part = a.through(Part(a.extents, imaginary=take is build.imag), a.layout and tuple(2 * n for n in a.layout))
    return replace(part, dtype=ops.real_dtype(a.dtype))


implements(np.real, attribute="real")(lambda val: _part(operand(val), build.real))
implements(np.imag, attribute="imag")(lambda val: _part(operand(val), build.imag))


@implements(np.angle)
def _angle(z: Any, deg: bool = False) -> Any:
    z = as_array(z)
    angle = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return angle * (180 / np.pi) if deg else angle
