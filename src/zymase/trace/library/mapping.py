"""The functions that call one of the user's for each element or slice. Their loops stay loops."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.core import BOOL, DType, Shape, as_value
from zymase.trace.context import refuse, require, trace
from zymase.trace.flow.number_form import may_be_narrower
from zymase.trace.library.composing import fresh, xp
from zymase.trace.library.shapes import move_axis
from zymase.trace.operands import as_array, axis_from, dtype_of, index_of, is_single, shape_from, value_of, with_shape
from zymase.trace.python.calls import Traceable, call
from zymase.trace.python.iteration import Counted, OneShot, collect, for_each
from zymase.trace.python.optional import usable
from zymase.trace.roots import Attribute
from zymase.trace.table import dispatch, implements
from zymase.trace.values import Transient, new_array, python_int
from zymase.trace.views import unravelled


def _each(tag: str, count: Any, action: Callable[[Any], None]) -> None:
    def body(k: Any) -> bool:
        action(k)
        return True

    for_each(trace().site(tag), dispatch(range, count), body)


def _call(function: Any, *args: Any, **kwargs: Any) -> Any:
    return usable(call(function, *args, **kwargs))


def _dtype_for_all(first: Any, name: str) -> DType:
    """NumPy casts every result to the dtype of the first, so that must not depend on the path taken."""
    if may_be_narrower(first):
        refuse(f"{name} takes its dtype from the first result, whose type depends on the data; write 0.0 for 0")
    return dtype_of(first)


def _place(k: Any, shape: Shape) -> tuple[Any, ...]:
    """Return the index of the element at a count in C order."""
    return tuple(map(python_int, unravelled(as_value(index_of(k)), shape)[: len(shape)]))


@implements(np.fromfunction)
def _from_function(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return _call(function, *xp.indices(shape, dtype), **kwargs)


@implements(np.fromiter)
def _from_iterable(iter: Any, dtype: Any, count: Any = -1) -> Any:
    items = xp.array(collect(trace().site("fromiter"), iter), dtype)
    if count < 0:
        return items
    return new_array(with_shape(items[:count].read(), shape_from(count), "iterator too short"))


@implements(np.ndenumerate)
def _enumerate(arr: Any) -> Any:
    a = as_array(arr)

    def item(k: Any) -> tuple[Any, Any]:
        place = _place(python_int(k), a.extents)
        return place, a[place]

    return OneShot(Counted(build.product(a.extents), item))


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x, functions = as_array(x), list(funclist)
    is_one = is_single(condlist) or (x.ndim and is_single(condlist[0]))
    conditions = [as_array(c, BOOL) for c in ([condlist] if is_one else condlist)]
    if len(functions) == len(conditions) + 1:
        conditions.append(as_array(~functools.reduce(operator.or_, conditions)))
    if len(functions) != len(conditions):
        raise ValueError(f"with {len(conditions)} condition(s), either that many functions or one more are expected")
    result = xp.zeros_like(x)
    for place, (condition, function) in enumerate(zip(conditions, functions, strict=True)):
        if not callable(function):
            result[condition] = function
            continue
        chosen = x[condition]

        def fill(_: Any) -> None:
            result[condition] = _call(function, chosen, *args, **kw)  # noqa: B023

        # NumPy calls a function only if it has some elements to work on.
        _each(f"piece {place}", python_int(build.least(chosen.extents[0], 1)), fill)
    return result


@implements(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    a = as_array(arr)
    axis = axis_from(axis, a.ndim)
    rows = move_axis(a, axis, -1)
    outer = rows.extents[:-1]
    count = python_int(build.product(outer))
    require(value_of(count > 0), ValueError, "Cannot apply_along_axis when any iteration dimensions are 0")

    def answer(k: Any) -> Any:
        return _call(func1d, rows[_place(k, outer)], *args, **kwargs)

    first = answer(0)
    result = xp.zeros((*rows.shape[:-1], *xp.shape(first)), _dtype_for_all(first, "np.apply_along_axis"))
    result[_place(0, outer)] = first
    _each("slices", count - 1, lambda k: result.__setitem__(_place(k + 1, outer), answer(k + 1)))
    return move_axis(result, range(len(outer), result.ndim), range(axis, axis + xp.ndim(first)))


@implements(np.vectorize.__call__)
def _call_vectorized(self: Any, *args: Any, **kwargs: Any) -> Any:
    if self.signature or self.excluded or self.cache:
        refuse("np.vectorize is not supported with signature=, excluded= or cache=; write the loop")
    function = self.pyfunc if isinstance(self, _Vectorized) else trace().capture(Attribute(self, "pyfunc")).get()
    arrays = xp.broadcast_arrays(*args, *kwargs.values())
    shape, count = arrays[0].extents, arrays[0].size

    def answers(items: Sequence[Any]) -> tuple[Any, ...]:
        result = _call(function, *items[: len(args)], **dict(zip(kwargs, items[len(args) :], strict=True)))
        return result if isinstance(result, tuple) else (result,)

    if not self.otypes:
        require(value_of(count > 0), ValueError, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    dtypes = self.otypes or [_dtype_for_all(x, "np.vectorize") for x in answers([a[(0,) * a.ndim] for a in arrays])]
    results = [xp.zeros(arrays[0].shape, dtype) for dtype in dtypes]

    def fill(k: Any) -> None:
        place = _place(k, shape)
        for result, answer in zip(results, answers([a[place].item() for a in arrays]), strict=True):
            result[place] = answer

    _each("elements", count, fill)
    results = [fresh(result, *arrays) for result in results]
    return results[0] if len(results) == 1 else tuple(results)


@dataclass(frozen=True, eq=False)
class _Vectorized(Transient, Traceable):
    """What `np.vectorize` gives inside compiled code."""

    pyfunc: Any
    otypes: Any = None
    doc: Any = None
    excluded: Any = None
    cache: bool = False
    signature: Any = None

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_vectorized(self, *args, **kwargs)


implements(np.vectorize)(_Vectorized)
