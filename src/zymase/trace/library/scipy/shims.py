"""The private helpers with which SciPy's Python code asks what kind of array it has been given.

With these in the table, the rest of such code is interpreted like the user's own. They come and go between
versions of SciPy, so each is registered only if it is there.
"""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np
from scipy._lib import _array_api as helpers

from zymase.trace.containers import map_leaves
from zymase.trace.library.composing import require_finite, stand_in
from zymase.trace.lists import rows_of
from zymase.trace.operands import as_array
from zymase.trace.python.calls import call
from zymase.trace.table import Implementation, dispatch, implements

# The answers of these, and of every `is_*`, depend only on the types of their arguments.
_QUESTIONS = ("array_namespace", "device", "xp_result_device", "xp_result_type", "xp_default_dtype")

# SciPy's stand-in for NumPy wraps these only to accept a device, or what NumPy 1 did not.
_WRAPPED = """arange asarray astype clip empty empty_like eye full full_like linspace ones ones_like reshape
zeros zeros_like"""


def _ask(question: Any, *args: Any, **kwargs: Any) -> Any:
    return question(*(stand_in(as_array(x)) if rows_of(x) else map_leaves(stand_in, x) for x in args), **kwargs)


def _asarray(
    array: Any,
    dtype: Any = None,
    order: Any = None,
    copy: Any = None,
    *,
    xp: Any = None,
    check_finite: Any = False,
    subok: Any = False,
) -> Any:
    result = dispatch(np.asarray, array, dtype, order, copy=copy or None)
    if check_finite:
        require_finite(result)
    return result


def _promote(*args: Any, broadcast: Any = False, force_floating: Any = False, xp: Any) -> Any:
    if not args:
        return args
    dtype = _ask(helpers.xp_result_type, *args, force_floating=force_floating, xp=xp)
    arrays = [as_array(x, dtype) for x in args if x is not None]
    spread = iter(dispatch(np.broadcast_arrays, *arrays) if broadcast else arrays)
    results = tuple(None if x is None else next(spread) for x in args)
    return results[0] if len(results) == 1 else results


def _without_device(function: Any, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    return dispatch(function, *args, **kwargs)


for _module in (helpers, inspect.getmodule(helpers.is_numpy)):
    for _name, _function in vars(_module).items():
        if _name.startswith("is_") or _name in _QUESTIONS:
            implements(_function)(functools.partial(_ask, _function))

_SHIMS: dict[str, Implementation] = {"_asarray": _asarray, "xp_promote": _promote, "xp_size": lambda x: x.size}

for _name in _SHIMS.keys() & vars(helpers).keys():
    implements(getattr(helpers, _name))(_SHIMS[_name])

for _name in _WRAPPED.split():
    if (_wrapper := getattr(helpers.np_compat, _name)) is not getattr(np, _name):
        implements(_wrapper)(functools.partial(_without_device, getattr(np, _name)))

# The wrapper of `solve` calls NumPy's private loops, to read a vector as NumPy 2 does anyway.
if helpers.np_compat.linalg.solve is not np.linalg.solve:
    implements(helpers.np_compat.linalg.solve)(functools.partial(dispatch, np.linalg.solve))


def _apply_where(
    cond: Any, args: Any, f1: Any, f2: Any = None, /, *, fill_value: Any = None, kwargs: Any = None, xp: Any = None
) -> Any:
    """Run both functions on all the elements. SciPy gives each only its own, in shapes that depend on the data."""
    given = args if isinstance(args, tuple) else (args,)
    cond, *arrays = dispatch(np.broadcast_arrays, cond, *given, *(kwargs or {}).values())
    named = dict(zip(kwargs or (), arrays[len(given) :], strict=True))
    sides = (fill_value if f is None else call(f, *arrays[: len(given)], **named) for f in (f1, f2))
    return dispatch(np.where, cond, *sides)


implements(helpers.xpx.apply_where)(_apply_where)
