"""`scipy.fft`."""

from zymase.trace.library.scipy.fft import cosines, fourier  # noqa: F401
