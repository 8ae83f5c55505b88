"""`scipy.stats`."""

from zymase.trace.library.scipy.stats import distributions, summaries  # noqa: F401
