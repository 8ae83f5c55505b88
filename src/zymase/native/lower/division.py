"""Divides many numbers by few with multiplications, which are several times faster, and keeps the quotient's bits.

With r the rounded reciprocal of c, q = x * r can be wrong in its last place. One step of Newton's method with
fused multiply-adds, q + (x - q * c) * r, gives the correctly rounded quotient unless x - q * c underflows.
"""

from __future__ import annotations

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Value
from zymase.llvm import host
from zymase.native.own_ops import QUOTIENT

_LEAST_REUSE = 32
_LEAST_REGISTER = 64  # In bytes. With narrower ones, the divider keeps up.
_LIFT = 2.0**64  # Brings a subnormal divisor to where it has a reciprocal.


def divide(x: Value, divisor: Value) -> Value | None:
    spread, estimate = divisor.made_by(ops.BROADCAST), current().ranges.estimate
    if not (spread and x.dtype.char in "fd" and host.vector_bytes() >= _LEAST_REGISTER):
        return None
    few = spread.operands[0]
    if estimate(x.shape) < _LEAST_REUSE * estimate(few.shape):
        return None
    one = build.full(few.type, 1)
    lift = build.select(build.lt(build.absolute(few), float(np.finfo(x.dtype).tiny)), build.mul(one, _LIFT), one)
    lifted = build.mul(few, lift)
    parts = (build.broadcast(part, x.shape, spread.attrs["axes"]) for part in (lifted, build.div(one, lifted), lift))
    return build.emit(QUOTIENT, x, *parts)
