"""`np.fft`. A transform over several axes takes one axis at a time."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import Value
from zymase.trace.library.ufuncs import deliver
from zymase.trace.operands import as_array, axis_from, check_device, is_scalar
from zymase.trace.table import Implementation, dispatch, implements
from zymase.trace.values import Array, python_int

# The power of the size by which each `norm` divides a forward transform. The inverse takes the rest.
_FORWARD_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def power_of_size(norm: Any, *, inverse: bool) -> float:
    if norm not in _FORWARD_POWERS:
        raise ValueError(f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".')
    return abs(inverse - _FORWARD_POWERS[norm])


def _scaled(x: Value, factor: float) -> Value:
    """Scale each part alone, as a complex product would turn an infinity into NaN."""
    if x.dtype.kind != "c":
        return build.mul(x, factor)
    return build.apply(ops.COMPLEX, build.mul(build.real(x), factor), build.mul(build.imag(x), factor))


class Transform(NamedTuple):
    """A `real` transform has a real signal. A `hermitian` one has a real spectrum, and swaps the two roles."""

    inverse: bool
    real: bool = False
    hermitian: bool = False

    def along(self, x: Value, n: Any, axis: Any, norm: Any) -> Value:
        power = power_of_size(norm, inverse=self.inverse)
        inverse, axis = self.inverse != self.hermitian, axis_from(axis, x.rank)
        from_half, from_real = self.real and inverse, self.real and not inverse
        if from_real and x.dtype.kind == "c":
            raise TypeError("a real Fourier transform cannot take complex numbers")
        given = python_int(x.shape[axis])
        size = operator.index((2 * given - 2 if from_half else given) if n is None else n)
        if size < 1:
            raise ValueError(f"Invalid number of FFT data points ({size}) specified.")
        original, dtype = x.dtype, np.result_type(x.dtype, 1j)
        x = build.convert(build.move_axis(x, axis, -1), ops.real_dtype(dtype) if from_real else dtype)
        x = stacks.resized(build.conj(x) if self.hermitian else x, size // 2 + 1 if from_half else size)
        x = build.emit(ops.FFT, x, size=size, inverse=inverse, real=self.real)
        x = build.conj(x) if self.hermitian else x
        x = _scaled(x, size**-power) if power else x
        return build.move_axis(build.convert(x, original) if from_half and original == np.float16 else x, -1, axis)

    def one_axis(self, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
        return deliver(self.along(as_array(a).read(), n, axis, norm), out)

    def many_axes(self, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: Any = None) -> Any:
        x = as_array(a).read()
        axes = list(range(-(x.rank if s is None else len(s)), 0) if axes is None else axes)
        if s is not None and len(s) != len(axes):
            raise ValueError("Shape and axes have different lengths.")
        if not axes and not self.real:
            return as_array(a)
        sizes = [None] * len(axes) if s is None else s
        *others, last = [(python_int(x.shape[k]) if n == -1 else n, k) for n, k in zip(sizes, axes, strict=True)]
        steps = [(self, *last), *((Transform(self.inverse), *other) for other in others[::-1])]
        for transform, n, axis in steps[::-1] if self.real and self.inverse else steps:
            x = transform.along(x, n, axis, norm)
        return deliver(x, out)

    def two_axes(self, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None) -> Any:
        return self.many_axes(a, s, axes, norm, out)


_PLAIN = {
    "fft": Transform(inverse=False),
    "ifft": Transform(inverse=True),
    "rfft": Transform(inverse=False, real=True),
    "irfft": Transform(inverse=True, real=True),
}


def _frequencies(half: bool, n: Any, d: Any = 1.0, device: Any = None) -> Any:
    check_device(device)
    if not is_scalar(n) or as_array(n).dtype.kind not in "iu":
        raise ValueError("n should be an integer")
    k = dispatch(np.arange, n // 2 + 1 if half else n)
    return (k if half else np.where(2 * k < n, k, k - n)) * (1.0 / (n * d))


def _shift(sign: int, x: Any, axes: Any = None) -> Array:
    x = as_array(x)
    axes = range(x.ndim) if axes is None else [axes] if is_scalar(axes) else axes
    return as_array(np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], list(axes)))


TRANSFORMS: dict[str, Implementation] = {
    **{name: transform.one_axis for name, transform in _PLAIN.items()},
    **{f"{name}2": transform.two_axes for name, transform in _PLAIN.items()},
    **{f"{name}n": transform.many_axes for name, transform in _PLAIN.items()},
    "hfft": Transform(inverse=False, real=True, hermitian=True).one_axis,
    "ihfft": Transform(inverse=True, real=True, hermitian=True).one_axis,
}

HELPERS: dict[str, Implementation] = {
    "fftfreq": functools.partial(_frequencies, False),
    "rfftfreq": functools.partial(_frequencies, True),
    "fftshift": functools.partial(_shift, 1),
    "ifftshift": functools.partial(_shift, -1),
}

for _name, _implementation in (*TRANSFORMS.items(), *HELPERS.items()):
    implements(getattr(np.fft, _name))(_implementation)
