"""Text, printing, warnings and logging, which act at run time."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from zymase.errors import call_at
from zymase.trace import host
from zymase.trace.containers import kind_of
from zymase.trace.context import refuse, trace
from zymase.trace.python import objects, pure
from zymase.trace.python.calls import takes_optional
from zymase.trace.table import implements

for _function in (str, repr, ascii, format):
    implements(_function)(takes_optional(functools.partial(host.text, _function)))


@implements(print)
@takes_optional
def _print(*args: Any, **kwargs: Any) -> None:
    if kind_of(type(kwargs.get("file"))):
        refuse("compiled code can print only to a real file or an io.StringIO; call this object's write method instead")
    host.call(print, args, kwargs)


def _call_from_users_line(function: Callable[..., Any], /, *args: Any, stacklevel: Any = 1, **kwargs: Any) -> None:
    """Call a function that reports the file, line and module of its caller."""
    here = trace().builder.position
    assert here
    position = list(here.outwards())[: max(int(stacklevel), 1)][-1]
    namespaces = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    namespace = next((names for names in namespaces if names.get("__file__") == position.file), {})

    def report(*args: Any, **kwargs: Any) -> None:
        call_at(position, functools.partial(function, *args, **kwargs), namespace)

    host.call(report, args, kwargs)


_LEVELS = ("debug", "info", "warning", "error", "critical", "log")
_REPORTERS = (warnings.warn, *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS))

for _reporter in _REPORTERS:
    implements(_reporter)(takes_optional(functools.partial(_call_from_users_line, _reporter)))

implements(logging.getLogger)(logging.getLogger)


@implements(logging.Logger.isEnabledFor)
def _is_enabled_for(logger: logging.Logger, level: Any) -> Any:
    return host.number(bool, logger.isEnabledFor, level)


implements(np.printoptions)(lambda **options: _setting(np.printoptions, **options))


@implements(warnings.catch_warnings)
def _catch_warnings(*, action: str | None = None, category: Any = Warning) -> host.Setting:
    _check_action(action)
    return _setting(warnings.catch_warnings, action=action, category=category)


def _setting(manager: Any, /, *args: Any, **kwargs: Any) -> host.Setting:
    return host.Setting(functools.partial(manager, *map(objects.hashable, args), **pure.call(dict, (), kwargs)))


def _check_action(action: str | None) -> None:
    if action == "error":
        refuse("compiled code does not turn NumPy's warnings into errors; test the result with np.isfinite")


@contextlib.contextmanager
def _filtered(add_filter: Any, /, *args: Any, **kwargs: Any) -> Iterator[None]:
    with warnings.catch_warnings():
        add_filter(*args, **kwargs)
        yield


def _add_filter(add_filter: Any, /, action: str, *args: Any, **kwargs: Any) -> None:
    _check_action(action)
    if (setting := host.Setting.current()) and setting.uses(warnings.catch_warnings):
        _setting(_filtered, add_filter, action, *args, **kwargs).start()
    else:
        host.call(add_filter, (action, *args), kwargs)


for _adder in (warnings.simplefilter, warnings.filterwarnings):
    implements(_adder)(functools.partial(_add_filter, _adder))


@implements(np.errstate)
def _errstate(**settings: Any) -> Any:
    if any(isinstance(x, str) and x not in ("ignore", "warn") for x in settings.values()):
        refuse("compiled code does not trap floating-point errors; test the result with np.isfinite")
    return np.errstate(**settings)
