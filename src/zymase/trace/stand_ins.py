"""Which of Python's classes each value of the tracer's stands for."""

from __future__ import annotations

from typing import Any

import numpy as np

from zymase.trace import host
from zymase.trace.context import refuse
from zymase.trace.lists import plain
from zymase.trace.operands import python_type
from zymase.trace.values import Array, Scalar, Transient


def type_of(x: Any, /) -> type:
    if isinstance(x, Scalar):
        return python_type(x) or x.dtype.type
    if isinstance(x, Array):
        return np.ndarray
    if isinstance(x, host.Kept) and x.cls is BaseException:
        refuse("the class of this error depends on the data; give each class an except clause of its own")
    if isinstance(x, host.Live | host.Kept):
        return x.cls
    if type(x) is host.Deferred:
        return x.function if isinstance(x.function, type) else x.refuse()
    return (isinstance(x, Transient) and x.stands_for) or type(plain(x))
