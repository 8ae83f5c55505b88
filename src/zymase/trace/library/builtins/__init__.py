"""Python's built-in functions, and the helpers of the standard library that numerical code leans on."""

from zymase.trace.library.builtins import (  # noqa: F401
    collections,
    folds,
    iterators,
    lists,
    messages,
    numbers,
    objects,
    outside,
)
