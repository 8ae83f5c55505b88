"""The functions of Python and NumPy, by topic, in terms of the IR's few ops. Importing fills the table."""

from zymase.trace.library import (
    builtins,
    creation,
    indexing,
    math_module,
    operators,
    products,
    reductions,
    shapes,
    ufuncs,
)

__all__ = ["builtins", "creation", "indexing", "math_module", "operators", "products", "reductions", "shapes", "ufuncs"]
