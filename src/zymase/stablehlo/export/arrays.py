"""Writes the ops that compute on, rearrange and reduce whole arrays."""

from __future__ import annotations

import math

import numpy as np

from zymase.ir import build, ops
from zymase.ir.core import Constant, DType, Op, OpDef, Type, Value, kind_of, sizes
from zymase.stablehlo import names
from zymase.stablehlo.export.text import Tensor
from zymase.stablehlo.export.writer import Writer, writes

_COMPARISONS: dict[OpDef, str] = {ops.EQ: "EQ", ops.NE: "NE", ops.LT: "LT", ops.LE: "LE"}
_CHANGE_TYPE = (ops.IS_FINITE, ops.REAL, ops.IMAG)


@writes(*names.ELEMENTWISE)
def _elementwise(w: Writer, op: Op) -> Tensor:
    name, operands, result = names.ELEMENTWISE[op.definition], w.all(op.operands), op.results[0].type
    if name.startswith("chlo"):
        given = ", ".join(x.spelled for x in operands)
        text = f"{name} {', '.join(x.name for x in operands)} : {given} -> {w.text.spell(result)}"
        return w.text.shared(text, operands, result)
    return w.text.op(name, operands, result, short=op.definition not in _CHANGE_TYPE)


@writes(ops.SHIFT_RIGHT)
def _shift_right(w: Writer, op: Op) -> Tensor:
    name = names.ELEMENTWISE[ops.SHIFT_RIGHT_LOGICAL if op.result.kind == "u" else ops.SHIFT_RIGHT]
    return w.text.op(name, w.all(op.operands), op.result.type, short=True)


@writes(ops.POW)
def _power(w: Writer, op: Op) -> Tensor | None:
    """XLA reads only six bits of an integer exponent."""
    known = build.number_of(op.operands[1])
    return _elementwise(w, op) if op.result.kind in "fc" or (known is not None and 0 <= known < 64) else None


@writes(ops.COMPLEX)
def _complex(w: Writer, op: Op) -> Tensor:
    parts = w.emit(lambda: [build.convert(x, ops.real_dtype(op.result.dtype)) for x in op.operands])
    return w.text.op(names.ELEMENTWISE[ops.COMPLEX], parts, op.result.type)


@writes(ops.ABS)
def _absolute(w: Writer, op: Op) -> Tensor:
    return w[op.operands[0]] if op.result.kind == "u" else _elementwise(w, op)


@writes(ops.SIGN)
def _sign(w: Writer, op: Op) -> Tensor:
    (x,) = op.operands
    if x.kind == "u":
        return w.emit(lambda: build.minimum(x, 1))[0]
    sign = _elementwise(w, op)
    if x.kind == "i":
        return sign
    return select(w, w.emit(lambda: build.eq(x, 0))[0], w.number(0, x.dtype, sign.shape), sign)


@writes(*_COMPARISONS)
def _compare(w: Writer, op: Op) -> Tensor:
    return w.text.op(f"stablehlo.compare {_COMPARISONS[op.definition]},", w.all(op.operands), op.result.type)


def select(w: Writer, condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    text = f"stablehlo.select {condition.name}, {if_true.name}, {if_false.name}"
    operands = [condition, if_true, if_false]
    return w.text.shared(f"{text} : {condition.spelled}, {if_true.spelled}", operands, if_true.type)


@writes(ops.SELECT)
def _select(w: Writer, op: Op) -> Tensor:
    condition, if_true, if_false = op.operands
    is_zero, sign = condition.made_by(ops.EQ), if_false.made_by(ops.SIGN)
    tests_it = is_zero and is_zero.operands[0] is if_true and build.number_of(is_zero.operands[1]) == 0
    if tests_it and sign and sign.operands[0] is if_true and if_true.kind == "f":
        return _elementwise(w, sign)  # StableHLO's own, which keeps the sign of a zero.
    return select(w, w[build.splat_of(condition) or condition], w[if_true], w[if_false])


def _counting_axis(x: Value) -> int | None:
    """Return the axis along which `x` counts from zero, if that is how it was made."""
    if op := x.made_by(ops.BROADCAST):
        axis = _counting_axis(op.operands[0])
        return None if axis is None else int(op.attrs["axes"][axis])
    if (op := x.made_by(ops.CONVERT)) and _holds_every_index(x.dtype, max(sizes(x), default=0)):
        return _counting_axis(op.operands[0])
    return 0 if x.made_by(ops.IOTA) else None


def _holds_every_index(dtype: DType, count: int) -> bool:
    if dtype.kind in "iu":
        return count <= np.iinfo(dtype).max
    return dtype.kind == "f" and count <= 2 ** np.finfo(dtype).nmant


@writes(ops.IOTA)
def _iota(w: Writer, op: Op) -> Tensor | None:
    if (axis := _counting_axis(op.result)) is None:
        return None
    return w.text.shared(f"stablehlo.iota dim = {axis} : {w.text.spell(op.result.type)}", [], op.result.type)


@writes(ops.CONVERT, ops.SATURATE)
def _convert(w: Writer, op: Op) -> Tensor:
    x = w[op.operands[0]]
    return x if x.dtype == op.result.dtype else _iota(w, op) or w.text.op("stablehlo.convert", [x], op.result.type)


@writes(ops.BITCAST)
def _bitcast(w: Writer, op: Op) -> Tensor:
    return w.text.op("stablehlo.bitcast_convert", w.all(op.operands), op.result.type)


@writes(ops.REDUCE_PRECISION)
def _reduce_precision(w: Writer, op: Op) -> Tensor:
    form = ", format = e{exponent_bits}m{mantissa_bits}".format_map(op.attrs)
    return w.text.op("stablehlo.reduce_precision", w.all(op.operands), op.result.type, form, short=True)


@writes(ops.BROADCAST)
def _broadcast(w: Writer, op: Op) -> Tensor:
    shape, own = sizes(op.result), op.attrs["axes"]
    if isinstance(fill := build.splat_of(op.result), Constant):
        return w.text.constant(fill.data, shape)
    axes = [own.index(k) if k in own else None for k in range(len(shape))]
    return _iota(w, op) or w.shapes.view(w[op.operands[0]], axes, shape)


@writes(ops.TRANSPOSE)
def _transpose(w: Writer, op: Op) -> Tensor:
    return w.shapes.view(w[op.operands[0]], op.attrs["order"], sizes(op.result))


@writes(ops.RESHAPE)
def _reshape(w: Writer, op: Op) -> Tensor:
    return w.shapes.reshape(w[op.operands[0]], sizes(op.result))


@writes(ops.CONCATENATE)
def _concatenate(w: Writer, op: Op) -> Tensor:
    return w.shapes.concatenate(w.all(op.operands[1:]), op.attrs["axis"])


@writes(ops.PAD)
def _pad(w: Writer, op: Op) -> Tensor:
    return w.shapes.pad(w[op.operands[0]], w[op.operands[1]], op.attrs["padding"])


@writes(ops.REDUCE)
def _reduce(w: Writer, op: Op) -> Tensor:
    x, combine = w[op.operands[0]], op.attrs["combine"]
    start = w.number(ops.identity_of(combine, x.dtype), x.dtype)
    head = f"stablehlo.reduce({x.name} init: {start.name}) applies {names.ELEMENTWISE[combine]}"
    text = f"{head} across dimensions = {list(op.attrs['axes'])} : {w.signature([x, start], op.results)}"
    return w.text.shared(text, [x, start], op.result.type)


def _factors(w: Writer, op: Op) -> list[Tensor]:
    """Return the operands of a product, as they were before both were widened from one type."""
    narrow = [widening.operands[0] for x in op.operands if (widening := x.made_by(ops.CONVERT))]
    alike = len(narrow) == 2 and narrow[0].dtype == narrow[1].dtype and narrow[0].kind == op.result.kind == "f"
    # XLA would multiply single precision as it is, and only then widen it.
    return w.all(narrow if alike and narrow[0].dtype.itemsize < op.result.dtype.itemsize == 4 else op.operands)


def _needs_precision(w: Writer, dtype: DType) -> bool:
    return w.target.full_precision and w.target.platform != "cpu" and kind_of(dtype) in "fc" and dtype.char in "fF"


@writes(ops.DOT)
def _dot(w: Writer, op: Op) -> Tensor:
    factors, batch, contract = _factors(w, op), op.attrs["batch"], op.attrs["contract"]
    tail = f", batching_dims = {list(batch[0])} x {list(batch[1])}" if batch[0] else ""
    tail += f", contracting_dims = {list(contract[0])} x {list(contract[1])}"
    tail += ", precision = [HIGHEST, HIGHEST]" * _needs_precision(w, factors[0].dtype)
    return w.text.op("stablehlo.dot_general", factors, op.result.type, tail)


@writes(ops.CONVOLVE)
def _convolve(w: Writer, op: Op) -> Tensor:
    def grouped(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-2], math.prod(shape[-2:]))

    shape, sliding = sizes(op.result), op.attrs["sliding"]
    if 0 in shape or 0 in op.operands[0].shape or 0 in op.operands[1].shape:
        return w.number(0, op.result.dtype, shape)
    x, kernel = (w.shapes.reshape(x, grouped(x.shape)) for x in _factors(w, op))
    space = "".join(f"{k}, " for k in range(len(sliding)))
    window = {
        "stride": [axis.stride for axis in sliding],
        "pad": [[axis.padding.low, axis.padding.high] for axis in sliding],
        "lhs_dilate": [axis.padding.interior + 1 for axis in sliding],
        "rhs_dilate": [axis.dilation for axis in sliding],
    }
    highest = ", precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"
    result = Type(op.result.dtype, grouped(shape))
    text = (
        f"stablehlo.convolution({x.name}, {kernel.name}) dim_numbers = [b, {space}f]x[{space}i, o]->[b, {space}f], "
        f"window = {{{', '.join(f'{key} = {value}' for key, value in window.items() if sliding)}}} "
        f"{{batch_group_count = 1 : i64, feature_group_count = {shape[-2]} : i64"
        f"{highest * _needs_precision(w, x.dtype)}}} : ({x.spelled}, {kernel.spelled}) -> {w.text.spell(result)}"
    )
    return w.shapes.reshape(w.text.shared(text, [x, kernel], result), shape)
