"""Text streams and the progress bars of `tqdm`. Compiled code only writes to them, so Python does that at run time."""

from __future__ import annotations

import io
import operator
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

from zymase.trace import host
from zymase.trace.context import here, refuse
from zymase.trace.flow.loops import Body
from zymase.trace.immutable import package_of
from zymase.trace.python import calls
from zymase.trace.python.iteration import Counted, OneShot, for_each
from zymase.trace.python.optional import usable
from zymase.trace.values import Array

_SHOWING = (
    *("update", "refresh", "reset", "clear", "close", "write", "flush"),
    *("set_description", "set_description_str", "set_postfix", "set_postfix_str"),
)


def is_bar(cls: type) -> bool:
    return cls.__name__.startswith("tqdm") and package_of(cls) == "tqdm"


def is_display(cls: type) -> bool:
    return issubclass(cls, io.TextIOBase) or is_bar(cls)


def method(owner: Any, cls: type, name: str) -> Any:
    """Return a method of a display of class `cls`."""
    if name not in _SHOWING or not hasattr(cls, name):
        refuse(f"compiled code can only write to a {cls.__name__}; use .{name} outside")

    def natively(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(owner, name)(*args, **kwargs)

    def traced(*args: Any, **kwargs: Any) -> Any:
        host.call(natively, (owner, *args), kwargs)
        # A stream tells how many characters it has taken.
        return host.Deferred(len, args, {}) if name == "write" and not is_bar(cls) else None

    return calls.Native(traced)


@dataclass(frozen=True, eq=False)
class Bar(host.Kept):
    """A progress bar that compiled code has made. The tracer runs over its `iterable`, and Python only draws."""

    iterable: Any = None

    def iterator(self) -> OneShot:
        if self.iterable is None:
            raise TypeError("'NoneType' object is not iterable")

        def run(consumer: Body) -> None:
            def step(item: Any) -> Any:
                goes_on = consumer(item)
                host.call(_advance, (self, goes_on), {})
                return goes_on

            for_each(here("bar"), self.iterable, step)
            host.call(operator.methodcaller("close"), (self,), {})

        return OneShot(run)


def _advance(bar: Any, goes_on: bool) -> None:
    bar.update(int(goes_on))


def new_bar(cls: type, /, iterable: Any = None, desc: Any = None, total: Any = None, **options: Any) -> Bar:
    iterable = usable(iterable)
    if total is None and isinstance(iterable, Sized | Array | Counted):
        total = calls.call(len, iterable)
    made = host.Kept.made(cls, None, desc, total, **options)
    return Bar(made.function, made.args, made.kwargs, cls, iterable)
