"""The table of functions that the tracer implements itself, instead of interpreting them."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from zymase.trace.context import refuse

Implementation = Callable[..., Any]
_F = TypeVar("_F", bound=Implementation)

_NO_VALUE = vars(np)["_NoValue"]

FUNCTIONS: dict[object, Implementation] = {}
METHODS: dict[str, Implementation] = {}
PROPERTIES: dict[str, Implementation] = {}
REFUSED: set[object] = set()
"""The functions that are in the table only to refuse traced values better than interpreting them would."""

# These packages are slow to import, so their implementations wait until the user's code has imported them.
_ON_DEMAND = {
    "numpy.random": "draws",
    "numpy.testing": "assertions",
    "scipy._lib._array_api": "scipy.shims",
    "scipy.fft": "scipy.fft",
    "scipy.integrate": "scipy.integrate",
    "scipy.interpolate": "scipy.interpolate",
    "scipy.linalg": "scipy.linalg",
    "scipy.ndimage": "scipy.ndimage",
    "scipy.optimize": "scipy.optimize",
    "scipy.signal": "scipy.signal",
    "scipy.sparse": "scipy.sparse",
    "scipy.sparse.linalg": "scipy.sparse.solves",
    "scipy.spatial.distance": "scipy.distance",
    "scipy.special": "scipy.special",
    "scipy.stats": "scipy.stats",
}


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


def refused(*functions: object, reason: str) -> None:
    """Refuse some functions at once, where interpreting them would end in a refusal that helps less."""
    REFUSED.update(functions)
    FUNCTIONS.update(dict.fromkeys(functions, lambda *args, **kwargs: refuse(reason)))


def like(function: Any, implementation: Implementation) -> Implementation:
    """Give an implementation that takes `*args` the parameters of the function that it stands for."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        signature.bind(*args, **kwargs)
        return implementation(*args, **kwargs)

    signature = vars(checked)["__signature__"] = inspect.signature(function)
    return checked


def load_all() -> None:
    """Complete the table, however slow that is."""
    for module in _ON_DEMAND.values():
        importlib.import_module(f"zymase.trace.library.{module}")


def load_for(function: object) -> None:
    """Make sure that the table is complete for `function`. SciPy's ufuncs do not tell where they are from."""
    home = str(getattr(function, "__module__", ""))
    if function not in FUNCTIONS and (
        isinstance(function, np.ufunc) or home.startswith(("scipy", "numpy.random", "numpy.testing"))
    ):
        for package in filter(sys.modules.__contains__, _ON_DEMAND):
            importlib.import_module(f"zymase.trace.library.{_ON_DEMAND[package]}")


def name_of(function: object) -> str:
    module = (getattr(function, "__module__", None) or "").partition("._")[0]  # Private modules mean nothing to users.
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None) or type(function).__name__
    return f"{module}.{name}".removeprefix("builtins").lstrip("._")


def run(name: object, implementation: Implementation, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Wrappers of NumPy's functions pass on its marker for a keyword that was not given.
    kwargs = {key: value for key, value in kwargs.items() if value is not _NO_VALUE}
    try:
        return implementation(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*args, **kwargs)
        except TypeError as mismatch:
            refuse(f"this call of {name if isinstance(name, str) else name_of(name)} is not supported: {mismatch}")
        raise


def unsupported(function: object) -> NoReturn:
    refuse(f"{name_of(function)} is not supported on traced values; write it with functions that are")


def dispatch(function: object, /, *args: Any, **kwargs: Any) -> Any:
    """Call the traced form of a function."""
    load_for(function)
    if function not in FUNCTIONS:
        unsupported(function)
    return run(function, FUNCTIONS[function], args, kwargs)
