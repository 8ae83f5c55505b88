"""`scipy.special`."""

from zymase.trace.library.scipy.special import formulas, softmax, ufuncs  # noqa: F401
