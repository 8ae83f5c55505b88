"""`scipy.ndimage`."""

from zymase.trace.library.scipy.ndimage import filters, resampling  # noqa: F401
