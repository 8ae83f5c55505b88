"""The discrete cosine and sine transforms. Each is one part of a Fourier transform of about twice the length."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np
import scipy.fft

from zymase.ir import build, ops, stacks
from zymase.trace.context import refuse
from zymase.trace.library.composing import fresh, xp
from zymase.trace.library.fourier import power_of_size
from zymase.trace.library.scipy.fft.fourier import distinct_axes
from zymase.trace.operands import (
    as_array,
    dtype_of,
    one_or_many,
    result_dtype,
    value_of,
)
from zymase.trace.table import implements
from zymase.trace.values import new_array


class _Kind(NamedTuple):
    """The sum over n of `x[n]` times twice the cosine or sine of `pi * (k + k_shift) * (n + n_shift) / (size + extra)`.

    The elements at `halved` count half.
    """

    k_shift: float
    n_shift: float
    extra: int = 0
    halved: tuple[int, ...] = ()


_KINDS = {
    "dct": {1: _Kind(0, 0, -1, (0, -1)), 2: _Kind(0, 0.5), 3: _Kind(0.5, 0, halved=(0,)), 4: _Kind(0.5, 0.5)},
    "dst": {1: _Kind(1, 1, 1), 2: _Kind(1, 0.5), 3: _Kind(0.5, 1, halved=(-1,)), 4: _Kind(0.5, 0.5)},
}
_INVERSE_TYPES = {1: 1, 2: 3, 3: 2, 4: 4}


def _along_last(family: str, type: int, x: Any, size: int, power: float, *, orthogonal: bool) -> Any:
    if x.dtype.kind == "c":
        parts = (_along_last(family, type, part, size, power, orthogonal=orthogonal) for part in (x.real, x.imag))
        return new_array(build.apply(ops.COMPLEX, *map(value_of, parts)))
    kind, places = _KINDS[family][type], np.arange(size)
    if (half_period := size + kind.extra) < 1 or size < 1:
        raise ValueError(f"invalid number of data points ({size}) specified")
    before = np.exp(-1j * np.pi * kind.k_shift * places / half_period) if kind.k_shift else np.ones(size)
    after = 2 * np.exp(-1j * np.pi * (places + kind.k_shift) * kind.n_shift / half_period) / (2 * half_period) ** power
    before[list(kind.halved)] *= math.sqrt(0.5) if orthogonal else 0.5
    after[list(_KINDS[family][_INVERSE_TYPES[type]].halved)] *= math.sqrt(0.5) if orthogonal else 1
    transform = np.fft.fft if kind.k_shift else np.fft.rfft
    spectrum = transform(new_array(stacks.resized(x.read(), size)) * as_array(before), 2 * half_period)[
        ..., :size
    ] * as_array(after)
    return (spectrum.real if family == "dct" else -spectrum.imag).astype(x.dtype)


def _many_axes(
    name: str,
    x: Any,
    type: Any = 2,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    orthogonalize: Any = None,
) -> Any:
    inverse, type = name.startswith("i"), operator.index(type)
    if type not in _INVERSE_TYPES:
        raise ValueError(f"invalid {name} type")
    type, power = _INVERSE_TYPES[type] if inverse else type, power_of_size(norm, inverse=inverse)
    if orthogonalize is not None and dtype_of(x).kind == "c":
        refuse("orthogonalize= is supported on real numbers only; transform the two parts")
    orthogonal = bool(norm == "ortho" if orthogonalize is None else orthogonalize)
    result: Any = as_array(x, np.result_type(result_dtype(as_array(x), 1.0), np.float32))
    sizes = None if s is None else one_or_many(s)
    axes = distinct_axes(result, sizes, axes)
    for axis, n in zip(axes, sizes or [-1] * len(axes), strict=True):
        rows, size = xp.moveaxis(result, axis, -1), operator.index(result.shape[axis] if n == -1 else n)
        result = xp.moveaxis(_along_last(name[-3:], type, rows, size, power, orthogonal=orthogonal), -1, axis)
    return fresh(result)


def _one_axis(
    name: str,
    x: Any,
    type: Any = 2,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: Any = False,
    workers: Any = None,
    orthogonalize: Any = None,
) -> Any:
    return _many_axes(name, x, type, n, axis, norm, orthogonalize=orthogonalize)


for _name in ("dct", "idct", "dst", "idst"):
    implements(getattr(scipy.fft, _name))(functools.partial(_one_axis, _name))
    implements(getattr(scipy.fft, f"{_name}n"))(functools.partial(_many_axes, _name))
