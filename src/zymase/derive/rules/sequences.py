"""The derivatives of sorts and Fourier transforms."""

from __future__ import annotations

import numpy as np

from zymase.derive.rules import transpose
from zymase.derive.rules.forward import Tangents, linear, rule
from zymase.derive.rules.transpose import Adjoints
from zymase.ir import build, ops, stacks
from zymase.ir.core import Op, Value, constant


@rule(ops.SORT)
def _sort(op: Op, tangents: Tangents) -> Value:
    """Each tangent follows its element. Equal elements keep their order."""
    assert tangents[0]
    ordered = stacks.take(tangents[0], stacks.argsort(op.operands[0], descending=op.attrs["descending"]))
    if op.attrs["ranks"] is None:
        return ordered
    return build.scatter(build.zeros(ordered.type), ordered, stacks.in_each_row(stacks.argsort(op.result)), ops.ADD)


rule(ops.FFT)(linear)


@transpose.rule(ops.FFT)
def _fft_transposed(adjoints: Adjoints, op: Op, ct: Value) -> None:
    size, inverse, real = op.attrs["size"], op.attrs["inverse"], op.attrs["real"]

    def weighted(half: Value, factor: float) -> Value:
        """Scale the frequencies that stand for their mirror images too."""
        weights = np.where(2 * np.arange(size // 2 + 1) % size, factor, 1)
        return build.mul(half, build.broadcast(constant(weights, half.dtype), half.shape))

    back = build.emit(
        ops.FFT, weighted(ct, 0.5) if real and not inverse else ct, **{**op.attrs, "inverse": not inverse}
    )
    adjoints.add(op.operands[0], lambda: weighted(back, 2) if real and inverse else back)
