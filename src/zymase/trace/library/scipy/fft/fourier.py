"""The Fourier transforms, which differ from those of `np.fft` in their keywords."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np
import scipy.fft

from zymase.trace.context import refuse
from zymase.trace.library.fourier import HELPERS, TRANSFORMS
from zymase.trace.operands import as_array, axes_from, is_scalar
from zymase.trace.table import implements, like
from zymase.trace.values import Array


def distinct_axes(x: Array, sizes: Any, axes: Any) -> tuple[int, ...]:
    """Unlike NumPy, SciPy takes no axis twice."""
    return axes_from(range(-len(sizes), 0) if axes is None and sizes is not None else axes, x.ndim)


def _transform(name: str, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(getattr(scipy.fft, name)).bind(*args, **kwargs).arguments
    if given.pop("plan", None) is not None:
        refuse(f"scipy.fft.{name} does not support plan=")
    if given.get("workers") == 0:
        raise ValueError("workers must not be zero")
    for hint in ("overwrite_x", "workers"):  # Neither changes the result.
        given.pop(hint, None)
    given.update({key: [given[key]] for key in ("s", "axes") if is_scalar(given.get(key))})
    x = as_array(given.pop("x"))
    if name[-1] in "2n":
        given["axes"] = axes = distinct_axes(
            x, given.get("s"), given.get("axes", (-2, -1) if name[-1] == "2" else None)
        )
        if name.startswith("irfft") and given.get("s") is None and axes and x.extents[axes[-1]] == 1:
            given["s"] = [-1] * len(axes)  # NumPy raises here, and SciPy gives one point.
    return TRANSFORMS[name](as_array(x, np.dtype(np.float32)) if x.dtype == np.float16 else x, **given)


for _name in TRANSFORMS:
    _function = getattr(scipy.fft, _name)
    implements(_function)(like(_function, functools.partial(_transform, _name)))

for _name in ("fftshift", "ifftshift"):
    implements(getattr(scipy.fft, _name))(HELPERS[_name])

implements(scipy.fft.fftfreq)(lambda n, d=1.0: HELPERS["fftfreq"](n, d))
implements(scipy.fft.rfftfreq)(lambda n, d=1.0: HELPERS["rfftfreq"](n, d))
