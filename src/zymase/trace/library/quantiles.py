"""Medians and quantiles, read from a sorted copy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import as_array, axes_from, dtype_of, python_type, stretch, value_of
from zymase.trace.table import implements
from zymase.trace.values import Array, new_array, python_int


def _plotting_position(offset: float) -> Callable[[Any, Any], Any]:
    return lambda n, q: n * q + offset + q * (1 - 2 * offset) - 1


# Where the quantile `q` lies among `n` sorted samples. Some methods pick a sample; the others go between two.
_PICKS: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q) - 1,
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
_PLACES: dict[str, Callable[[Any, Any], Any]] = {
    **_PICKS,
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (np.floor(n * q) + np.ceil(n * q) - 1) / 2,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": _plotting_position(1 / 2),
    "weibull": _plotting_position(0),
    "median_unbiased": _plotting_position(1 / 3),
    "normal_unbiased": _plotting_position(3 / 8),
}


class _Samples:
    """An array with some axes merged into a last one, and sorted along it. NaN comes last."""

    def __init__(self, a: Any, axis: Any, *, skip_nan: bool) -> None:
        self.original = as_array(a)
        self.axes, x = axes_from(axis, self.original.ndim), self.original.read()
        if x.dtype.kind == "c":
            refuse("medians and quantiles of complex numbers are not supported")
        kept = ops.other_axes(x.rank, self.axes)
        self.batch, size = tuple(x.shape[k] for k in kept), build.product(x.shape[k] for k in self.axes)
        rows = stacks.sort(build.reshape(build.transpose(x, [*kept, *self.axes]), (*self.batch, size)))
        # A spare place gives an empty row something to read.
        self.rows = stacks.resized(rows, build.greatest(size, 1))
        self.count = np.sum(~np.isnan(new_array(rows)), -1) if skip_nan else as_array(python_int(size))
        self.undefined = (self.count == 0) | (not skip_nan and np.isnan(new_array(self.rows)[..., -1]))

    def at(self, place: Any) -> Array:
        """Read whole places, whose axes are those of the quantiles and then of the batch."""
        k = value_of(np.maximum(np.minimum(place, self.count - 1), 0), np.dtype(int))
        k = stretch(k, k.shape[: max(k.rank - len(self.batch), 0)] + self.batch)
        lead = range(k.rank - len(self.batch), k.rank)
        return new_array(build.gather(self.rows, [*(build.iota(k.shape, axis) for axis in lead), k]))

    def finish(self, result: Any, out: Any, keepdims: Any) -> Any:
        x = value_of(np.where(self.undefined, np.nan, result) if result.dtype.kind == "f" else result)
        if keepdims:
            kept = (1 if k in self.axes else n for k, n in enumerate(self.original.extents))
            x = build.reshape(x, (*x.shape[: x.rank - len(self.batch)], *kept))
        return deliver(x, out, casting="unsafe")


def _median(
    skip_nan: bool, a: Any, axis: Any = None, out: Any = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    samples = _Samples(a, axis, skip_nan=skip_nan)
    low, high = samples.at((samples.count - 1) // 2), samples.at(samples.count // 2)
    middle = np.where(samples.count % 2 == 1, low, np.mean(np.stack([low, high]), 0))
    return samples.finish(middle, out, keepdims)


def _quantile(
    function: Any,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: str = "linear",
    keepdims: Any = False,
) -> Any:
    name = function.__name__
    samples, whole = _Samples(a, axis, skip_nan=name.startswith("nan")), 100 if name.endswith("percentile") else 1
    like_q = kind(0) if (kind := python_type(q)) else np.zeros((), dtype_of(q))
    dtype = function(np.ones(1, samples.original.dtype), like_q, method=method).dtype
    q = as_array(q, np.dtype(float)) / whole
    if q.ndim > 2:
        raise ValueError("q must be a scalar or 1d")
    require(value_of((q >= 0) & (q <= 1)), ValueError, f"{name}s must be in the range [0, {whole}]")
    if not name.startswith("nan"):
        require(value_of(samples.count > 0), IndexError, f"an empty array has no {name}")
    elif as_array(q).ndim:
        # NumPy drops the axes of `q` from its result then, so the shape would depend on the data.
        reason = f"np.{name} of an empty array is supported for a single q only"
        require(value_of(samples.original.size > 0), Refusal, reason)
    place = _PLACES[method](samples.count, as_array(q)[(..., *[None] * len(samples.batch))])
    result: Any = samples.at(np.floor(place))
    whole_places = method in _PICKS or (method == "linear" and whole == 1 and dtype_of(like_q).kind != "f")
    if not whole_places:
        low, high, share = result, samples.at(np.floor(place) + 1), (place - np.floor(place)).astype(dtype)
        result = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share)).astype(dtype)
    return samples.finish(result, out, keepdims)


implements(np.median)(functools.partial(_median, False))
implements(np.nanmedian)(functools.partial(_median, True))

for _function in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile):
    implements(_function)(functools.partial(_quantile, _function))
