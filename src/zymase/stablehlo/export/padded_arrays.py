"""Rearranges, reduces and factorises padded arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.core import Extent, Op, Type, Value, as_value, sizes
from zymase.ir.ops import Span
from zymase.stablehlo.export.host import InNumPy
from zymase.stablehlo.export.padded_windows import fitted
from zymase.stablehlo.export.padding import Padder, pads


@pads(ops.IOTA)
def _iota(p: Padder, op: Op) -> Value:
    return build.iota(p.bounds(op.result))


@pads(ops.BROADCAST)
def _broadcast(p: Padder, op: Op) -> Value:
    return build.broadcast(p[op.operands[0]], p.bounds(op.result), op.attrs["axes"])


@pads(ops.TRANSPOSE, ops.FFT)
def _as_it_is(p: Padder, op: Op) -> Sequence[Value]:
    return p.rebuild(op, p.all(op.operands))


@pads(ops.RESHAPE)
def _reshape(p: Padder, op: Op) -> Value:
    source, bounds = op.operands[0], p.bounds(op.result)
    x, before, after = p[source], source.shape, op.result.shape
    if 0 in bounds or 0 in x.shape:
        return p.blank(op.result)
    kept = next((k for k, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    kept = min(len(before), len(after)) if kept is None else kept
    flat, count = build.reshape(x, (*bounds[:kept], math.prod(sizes(x)[kept:]))), math.prod(bounds[kept:])
    # Padding on the first of the axes that change lies at the end of each row, as it did.
    if all(isinstance(n, int) for n in (*before[kept + 1 :], *after[kept + 1 :])):
        return build.reshape(fitted(flat, (*bounds[:kept], count)), bounds)
    stored = _renumbered(build.iota((count,)), bounds[kept:], p.shape(after[kept:]))
    stored = _renumbered(stored, p.shape(before[kept:]), x.shape[kept:])
    return build.reshape(build.move_axis(build.gather(build.move_axis(flat, -1, 0), [stored]), 0, -1), bounds)


def _renumbered(flat: Value, before: Sequence[Extent], after: Sequence[Extent]) -> Value:
    """Turn flat positions in one shape into those of the same indices in another."""
    if tuple(before[1:]) == tuple(after[1:]):
        return flat
    inner = build.maximum(before[-1], 1)
    outer = _renumbered(build.apply(ops.TRUNC_DIV, flat, inner), before[:-1], after[:-1])
    return build.add(build.mul(outer, after[-1]), build.apply(ops.TRUNC_MOD, flat, inner))


@pads(ops.CONCATENATE)
def _concatenate(p: Padder, op: Op) -> Value:
    parts, axis = op.operands[1:], op.attrs["axis"]
    joined = build.concatenate(p.all(parts), axis)
    start = as_value(0)
    for k, part in enumerate(parts):
        if not all(isinstance(earlier.shape[axis], int) for earlier in parts[:k]):
            joined = build.update(joined, p[part], build.along(joined.shape, axis, Span(start, p[part].shape[axis], 1)))
        start = build.add(start, p.extent(part, axis))
    return fitted(joined, p.bounds(op.result))


@pads(ops.REDUCE)
def _reduce(p: Padder, op: Op) -> Sequence[Value]:
    (x,) = op.operands
    return p.rebuild(op, [p.masked(x, ops.identity_of(op.attrs["combine"], x.dtype), op.attrs["axes"])])


@pads(ops.DOT)
def _dot(p: Padder, op: Op) -> Sequence[Value]:
    return p.rebuild(op, [p.masked(x, 0, axes) for x, axes in zip(op.operands, op.attrs["contract"], strict=True)])


@pads(ops.SORT, ops.ARGSORT)
def _sort(p: Padder, op: Op) -> Sequence[Value]:
    """Every sort is stable here, so padding that sorts last stays last."""
    (x,), descending = op.operands, op.attrs["descending"]
    if x.kind in "fc":
        last = complex(np.nan, np.nan) if x.kind == "c" else np.nan
    else:
        last = not descending if x.kind == "b" else ops.identity_of(ops.MAX if descending else ops.MIN, x.dtype)
    return p.rebuild(op, [p.masked(x, last, [x.rank - 1])])


@pads(ops.CHOLESKY, ops.CHOLESKY_OR_NAN, ops.SOLVE, ops.TRIANGULAR_SOLVE, ops.DET, ops.SLOGDET, ops.LU)
def _with_square_matrix(p: Padder, op: Op) -> Sequence[Value]:
    """An identity in the corner leaves the rest of the answer as it is."""
    a, *sides = op.operands
    return p.rebuild(op, [p.masked(a, stacks.identity(p[a].type)), *(p.masked(b, 0) for b in sides)])


@pads(ops.EIGH, ops.EIG, ops.SVD, ops.QR, ops.PINV)
def _with_any_matrix(p: Padder, op: Op) -> Sequence[Value]:
    """Padding inside a matrix would change the answer, so such a one goes to NumPy."""
    a, *rest = op.operands
    if all(isinstance(n, int) for n in a.shape[-2:]):
        return p.rebuild(op, [p.masked(a, 0), *p.all(rest)])
    return _on_the_host(p, op)


@pads(ops.CALL)
def _on_the_host(p: Padder, op: Op) -> Sequence[Value]:
    callee = InNumPy(op, [Type(x.dtype, p.bounds(x)) for x in op.results])
    return stacks.emit(ops.CALL, *p.all(callee.inputs), callee=callee)
