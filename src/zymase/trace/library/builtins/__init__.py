"""Python's built-in functions, and the helpers of the standard library that numerical code leans on."""

from zymase.trace.library.builtins import collections, folds, iterators, messages, numbers, objects

__all__ = ["collections", "folds", "iterators", "messages", "numbers", "objects"]
