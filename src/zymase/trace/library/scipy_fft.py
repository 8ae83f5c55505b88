"""`scipy.fft`, which differs from `np.fft` in its keywords."""

from __future__ import annotations

import functools
import inspect
import operator
from typing import Any

import numpy as np
import scipy.fft

from zymase.trace.context import refuse
from zymase.trace.library.fourier import HELPERS, TRANSFORMS
from zymase.trace.operands import as_array, is_scalar
from zymase.trace.table import implements, like


def _transform(name: str, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(getattr(scipy.fft, name)).bind(*args, **kwargs).arguments
    if given.pop("plan", None) is not None:
        refuse(f"scipy.fft.{name} does not support plan=")
    for hint in ("overwrite_x", "workers"):  # Neither changes the result.
        given.pop(hint, None)
    given.update({key: [given[key]] for key in ("s", "axes") if is_scalar(given.get(key))})
    x = as_array(given.pop("x"))
    return TRANSFORMS[name](as_array(x, np.dtype(np.float32)) if x.dtype == np.float16 else x, **given)


for _name in TRANSFORMS:
    _function = getattr(scipy.fft, _name)
    implements(_function)(like(_function, functools.partial(_transform, _name)))

for _name, _helper in HELPERS.items():
    implements(getattr(scipy.fft, _name))(_helper)


@implements(scipy.fft.next_fast_len)
def _next_fast_len(target: Any, real: Any = False) -> Any:
    return scipy.fft.next_fast_len(operator.index(target), bool(real))
