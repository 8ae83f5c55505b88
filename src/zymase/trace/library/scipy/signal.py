"""The convolutions and the recursive filters of `scipy.signal`.

Much else there, such as `fftconvolve` and `filtfilt`, is Python code that is interpreted like the user's.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import scipy.signal
from scipy.signal import _sigtools

from zymase.ir import build
from zymase.ir.ops import Span
from zymase.trace.context import refuse, require
from zymase.trace.library.composing import carried, fresh, stand_in, summing_dtype, xp
from zymase.trace.library.convolution import valid_correlation
from zymase.trace.operands import (
    as_array,
    index_of,
    result_dtype,
    value_of,
)
from zymase.trace.table import implements
from zymase.trace.values import new_array, packed_array

_PAD_MODES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def _slid(a: Any, kernel: Any, mode: str, before: Callable[[Any], Any], padding: str = "constant", **fill: Any) -> Any:
    """Correlate two arrays. In the mode "same", a kernel of width n has `before(n)` taps before its middle."""
    widths = [
        {"valid": (0, 0), "same": (before(n), n - 1 - before(n)), "full": (n - 1, n - 1)}[mode] for n in kernel.shape
    ]
    dtype = result_dtype(a, kernel)
    padded, wide = xp.pad(as_array(a, dtype), widths, padding, **fill), summing_dtype(dtype)
    return packed_array(build.convert(valid_correlation(value_of(padded, wide), value_of(kernel, wide)), dtype))


def _in_two_dimensions(
    convolving: bool, in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    a, kernel = as_array(in1), as_array(in2)
    if a.ndim != 2 or kernel.ndim != 2:
        raise ValueError("the inputs must both be 2-D arrays")
    if mode not in ("valid", "same", "full") or boundary not in _PAD_MODES:
        raise ValueError("mode must be 'valid', 'same' or 'full', and boundary 'fill', 'wrap' or 'symm'")
    dtype = scipy.signal.convolve2d(stand_in(a), stand_in(kernel), fillvalue=stand_in(fillvalue)).dtype
    a, kernel = as_array(a, dtype), as_array(xp.flip(kernel) if convolving else kernel.conj(), dtype)
    if mode == "valid" and not all(map(operator.ge, a.shape, kernel.shape)):
        if not all(map(operator.le, a.shape, kernel.shape)):
            raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
        a, kernel = (xp.flip(x if convolving else x.conj()) for x in (kernel, a))
    fill = {"constant_values": fillvalue} if _PAD_MODES[boundary] == "constant" else {}
    result = _slid(a, kernel, mode, lambda n: (n - 1 + convolving) // 2, _PAD_MODES[boundary], **fill)
    return result if convolving or mode != "valid" else fresh(result)  # SciPy may give a reversed view.


implements(scipy.signal.convolve2d)(functools.partial(_in_two_dimensions, True))
implements(scipy.signal.correlate2d)(functools.partial(_in_two_dimensions, False))


@implements(_sigtools._correlateND)
def _correlate(a: Any, kernel: Any, out: Any, mode: Any) -> Any:
    """Stand in for the compiled part of `correlate` and `convolve`. They have padded `a` at its ends."""
    result = _slid(a, as_array(kernel).conj(), ("valid", "same", "full")[mode], lambda n: n // 2)
    return packed_array(result[tuple(map(slice, out.shape))].read())


# Recursive filters


def _filtered(b: Any, a: Any, x: Any, delays: Any) -> tuple[Any, Any]:
    """Filter along the first axis, in the transposed direct form. `a[0]` is taken for 1."""
    order, rows = operator.index(delays.shape[0]), x.read()

    def step(k: Any, y: Any, *held: Any) -> list[Any]:
        window = build.along(rows.shape, 0, Span(index_of(k)))
        sample = new_array(build.read(rows, window))
        filtered = b[0] * sample + held[0] if held else b[0] * sample
        following = [
            later + sample * b[j] - filtered * a[j]
            for j, later in zip(range(1, order + 1), (*held[1:], 0), strict=False)
        ]
        return [new_array(build.update(y.read(), value_of(filtered), window)), *following]

    y, *final = carried(x.shape[0], [xp.zeros_like(x), *delays], step)
    return y, xp.stack(final) if final else delays


def _signal_and_delays(x: Any, zi: Any, axis: Any, order: Any, dtype: Any) -> tuple[Any, Any]:
    """Put the axis of time first, and give the delays their whole shape."""
    x = xp.moveaxis(as_array(x, dtype), axis, 0)
    if zi is not None and as_array(zi).ndim != x.ndim:
        raise ValueError("zi must have as many dimensions as x")
    return x, xp.broadcast_to(
        xp.moveaxis(as_array(zi, dtype), axis, 0) if zi is not None else dtype.type(0), (order, *x.shape[1:])
    )


def _filter_dtype(*arrays: Any) -> Any:
    dtype = result_dtype(*(as_array(x) for x in arrays if x is not None))
    if dtype.char not in "fdFD":
        refuse("a recursive filter is supported on floats and complex numbers; cast the signal with .astype(float)")
    return dtype


@implements(scipy.signal.lfilter)
def _lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    b, a, dtype = xp.atleast_1d(b), xp.atleast_1d(a), _filter_dtype(b, a, x, zi)
    if b.ndim != 1 or a.ndim != 1 or 0 in (*a.extents, *b.extents):
        raise ValueError("the coefficients must be vectors that are not empty")
    b, a, size = as_array(b, dtype), as_array(a, dtype), max(map(operator.index, (a.shape[0], b.shape[0])))
    x, delays = _signal_and_delays(x, zi, axis, size - 1, dtype)
    if a.extents == (1,):
        taps = (b / a[0])[::-1].arranged([0, *[None] * (x.ndim - 1)])
        full = _slid(x, taps, "full", abs)
        full[: size - 1] += delays
        y, final = full[: x.shape[0]], full[x.shape[0] :]
    else:
        require(value_of(a[0] != 0), ValueError, "the first coefficient of the denominator must not be zero")
        b, a = (xp.pad(c / a[0], (0, size - c.shape[0])) for c in (b, a))
        y, final = _filtered(b, a, x, delays)
    y, final = (fresh(xp.moveaxis(part, 0, axis)) for part in (y, final))
    return y if zi is None else (y, final)


@implements(scipy.signal.sosfilt)
def _sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    dtype = _filter_dtype(sos, x, zi)
    sections = xp.atleast_2d(as_array(sos, dtype))
    if sections.ndim != 2 or sections.extents[1] != 6:
        raise ValueError("sos array must be shape (n_sections, 6)")
    require(value_of(sections[:, 3] == 1), ValueError, "sos[:, 3] should be all ones")
    finals = []
    for section, start in zip(sections, [None] * len(sections) if zi is None else as_array(zi), strict=True):
        samples, delays = _signal_and_delays(x, start, axis, 2, dtype)
        filtered = _filtered(section[:3], section[3:], samples, delays)
        x, final = (xp.moveaxis(part, 0, axis) for part in filtered)
        finals.append(final)
    return fresh(x) if zi is None else (fresh(x), fresh(xp.stack(finals)))
