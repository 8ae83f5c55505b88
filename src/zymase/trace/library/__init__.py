"""The functions of Python and NumPy, by topic, in terms of the IR's few ops. Importing fills the table."""

from zymase.trace.library import (
    builtins,
    creation,
    indexing,
    linalg,
    math_module,
    norms,
    operators,
    products,
    reductions,
    shapes,
    sorting,
    ufuncs,
)

__all__ = [
    "builtins",
    "creation",
    "indexing",
    "linalg",
    "math_module",
    "norms",
    "operators",
    "products",
    "reductions",
    "shapes",
    "sorting",
    "ufuncs",
]
