"""The assertions of `np.testing`. NumPy checks each one at run time, in order."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import numpy.testing

from zymase.trace import host
from zymase.trace.table import implements, like

_NAMES = "allclose almost_equal array_almost_equal array_equal array_less equal"


def _check(assertion: Any, /, *args: Any, **kwargs: Any) -> None:
    host.call(assertion, args, kwargs)


for _name in _NAMES.split():
    _assertion = getattr(np.testing, f"assert_{_name}")
    implements(_assertion)(like(_assertion, functools.partial(_check, _assertion)))
