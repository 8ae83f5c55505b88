"""Text, printing, warnings and logging, which act at run time."""

from __future__ import annotations

import functools
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.errors import call_at
from zymase.ir.core import BOOL, Type
from zymase.trace import host
from zymase.trace.containers import kind_of
from zymase.trace.context import refuse, trace
from zymase.trace.python.calls import takes_optional
from zymase.trace.table import implements
from zymase.trace.values import scalar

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
    (enabled,) = host.call(lambda level: (np.array(logger.isEnabledFor(level)),), (level,), {}, [Type(BOOL)])
    return scalar(enabled, python=True)


@implements(np.errstate)
def _errstate(**settings: Any) -> Any:
    if any(isinstance(x, str) and x not in ("ignore", "warn") for x in settings.values()):
        refuse("compiled code does not trap floating-point errors; test the result with np.isfinite")
    return np.errstate(**settings)
