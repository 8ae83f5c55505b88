"""What every object that stands in for a user's function has in common."""

from __future__ import annotations

import copy
import functools
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, Self, SupportsIndex

from zymase.trace.context import trace, tracing
from zymase.trace.python.calls import Traceable
from zymase.trace.roots import Attribute

_PICKLERS_OF_SOURCE = {"cloudpickle", "dill"}


class Wrapper(Traceable):
    """Has the name, docstring and signature of a function, and is bound, copied and pickled as that would be."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self.made_in_trace = tracing()

    def seen(self, name: str) -> Any:
        """Return an attribute as the trace sees it. A method's object, say, is an input like any other."""
        return getattr(self, name) if self.made_in_trace else trace().capture(Attribute(self, name)).get()

    def target(self) -> Any:
        return self.seen("_function")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if copy.deepcopy(self._function, memo) is self._function:
            return self
        twin = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A decorated function goes by its name. Any other goes as its function and options, without its code."""
        name = getattr(self, "__qualname__", "")
        found: object = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self and not (self.__module__ == "__main__" and _receiver_lacks_main()):
            return name
        return object.__reduce_ex__(self, protocol)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("__")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        functools.update_wrapper(self, self._function, updated=())


def _receiver_lacks_main() -> bool:
    """Tell whether this is the pickler of joblib, Dask or the like, whose workers never run the user's script."""
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(_PICKLERS_OF_SOURCE.intersection(module.split(".")) for module in modules)
