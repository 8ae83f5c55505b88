"""The table of functions that the tracer implements itself, instead of interpreting them."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from zymase.trace.context import refuse

Implementation = Callable[..., Any]
_F = TypeVar("_F", bound=Implementation)

FUNCTIONS: dict[object, Implementation] = {}
METHODS: dict[str, Implementation] = {}
PROPERTIES: dict[str, Implementation] = {}

# SciPy is slow to import, so the implementations of each package wait until the user's code has imported it.
_ON_DEMAND = {"scipy.fft": "scipy_fft", "scipy.linalg": "scipy_linalg"}


def implements(*functions: object, method: str = "", attribute: str = "") -> Callable[[_F], _F]:
    """Register the traced form of some functions, and of the array method or attribute that does the same.

    A keyword that the implementation does not name is refused.
    """

    def register(implementation: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        METHODS.update(dict.fromkeys(method.split(), implementation))
        PROPERTIES.update(dict.fromkeys(attribute.split(), implementation))
        return implementation

    return register


def load_for(function: object) -> None:
    """Make sure that the table is complete for `function`."""
    if isinstance(function, np.ufunc) or str(getattr(function, "__module__", "")).startswith("scipy"):
        for package, module in _ON_DEMAND.items():
            if package in sys.modules:
                importlib.import_module(f"zymase.trace.library.{module}")


def name_of(function: object) -> str:
    module = getattr(function, "__module__", None) or ""
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None) or type(function).__name__
    return f"{module}.{name}".removeprefix("builtins").lstrip("._")


def run(name: object, implementation: Implementation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as mismatch:
            refuse(f"this call of {name if isinstance(name, str) else name_of(name)} is not supported: {mismatch}")
        raise


def dispatch(function: object, /, *args: Any, **kwargs: Any) -> Any:
    """Call the traced form of a function."""
    if function not in FUNCTIONS:
        load_for(function)
    if function not in FUNCTIONS:
        refuse(f"{name_of(function)} is not supported on traced values; write it with functions that are")
    return run(function, FUNCTIONS[function], args, kwargs)
