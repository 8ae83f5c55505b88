"""Ops that act on each element alone."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.errors import ZymaseError
from zymase.ir import build, ops
from zymase.ir.build import add, apply, both, convert, div, either, eq, imag, lt, mul, ne, real, select
from zymase.ir.core import DType, OpDef, Value, is_small_type, kind_of, limits
from zymase.stablehlo.importer.regions import on_arrays
from zymase.stablehlo.importer.rules.shapes import spread
from zymase.stablehlo.importer.table import Read, give_up, reads
from zymase.stablehlo.names import ELEMENTWISE

_DIRECT: dict[str, list[Any]] = defaultdict(list)
for _definition, _name in ELEMENTWISE.items():
    _DIRECT[_name].append(_definition)


def _applying(definition: OpDef) -> Callable[..., Value]:
    return lambda *operands: apply(definition, *operands)


def magnitude(z: Value) -> Value:
    return apply(ops.HYPOT, real(z), imag(z))


def _complex_less(a: Value, b: Value) -> Value:
    return either(lt(real(a), real(b)), both(eq(real(a), real(b)), lt(imag(a), imag(b))))


def _complex_sign(z: Value) -> Value:
    size = magnitude(z)
    return select(eq(size, 0), z, apply(ops.COMPLEX, div(real(z), size), div(imag(z), size)))


def _complex_atan2(y: Value, x: Value) -> Value:
    return mul(-1j, build.log(div(add(x, mul(1j, y)), build.sqrt(add(mul(x, x), mul(y, y))))))


def _integer_power(base: Value, exponent: Value) -> Value:
    inverse = select(eq(build.absolute(base), 1), build.power(base, apply(ops.AND, exponent, 1)), 0)
    return select(lt(exponent, 0), inverse, build.power(base, exponent))


def _arithmetic_shift(a: Value, b: Value) -> Value:
    signed = np.dtype(f"i{a.dtype.itemsize}")
    return convert(apply(ops.SHIFT_RIGHT, convert(a, signed), convert(b, signed)), a.dtype)


def _is(number: float) -> Callable[[Value], Value]:
    return lambda x: eq(x, number)


# What an op means on one kind of number, in one op of the IR.
_SAME_AS: dict[tuple[str, str], Callable[..., Value]] = {
    ("stablehlo.add", "b"): either,
    ("stablehlo.maximum", "b"): either,
    ("stablehlo.multiply", "b"): both,
    ("stablehlo.minimum", "b"): both,
    ("stablehlo.shift_right_logical", "u"): _applying(ops.SHIFT_RIGHT),
    ("stablehlo.real", "f"): real,
    ("stablehlo.imag", "f"): imag,
    ("chlo.conj", "f"): real,
    ("chlo.conj", "c"): build.conj,
    ("chlo.is_pos_inf", "f"): _is(math.inf),
    ("chlo.is_neg_inf", "f"): _is(-math.inf),
    ("chlo.is_inf", "f"): lambda x: eq(build.absolute(x), math.inf),
    ("chlo.digamma", "f"): lambda x: build.emit(ops.POLYGAMMA, x, order=0),
    ("stablehlo.log2", "f"): _applying(ops.LOG2),
    **{("chlo.tan", kind): _applying(ops.TAN) for kind in "fc"},
    **{("chlo.square", kind): lambda x: mul(x, x) for kind in "iuf"},
}

# What it means where the IR has no such op. These are kept.
_SPELLED_OUT: dict[tuple[str, str], Callable[..., Value]] = {
    ("stablehlo.abs", "c"): magnitude,
    ("stablehlo.sign", "c"): _complex_sign,
    ("stablehlo.sign", "f"): lambda x: apply(ops.COPYSIGN, apply(ops.SIGN, x), x),
    ("stablehlo.maximum", "c"): lambda a, b: select(_complex_less(b, a), a, b),
    ("stablehlo.minimum", "c"): lambda a, b: select(_complex_less(a, b), a, b),
    ("stablehlo.atan2", "c"): _complex_atan2,
    ("stablehlo.cbrt", "c"): lambda z: build.power(z, 1 / 3),
    ("stablehlo.shift_right_arithmetic", "u"): _arithmetic_shift,
    ("stablehlo.power", "i"): _integer_power,
    ("stablehlo.log2", "c"): _applying(ops.LOG2),
    ("chlo.square", "c"): lambda z: mul(z, z),
    **{("stablehlo.exp2", kind): lambda x: build.power(2, x) for kind in "fc"},
    **{("stablehlo.fma", kind): lambda a, b, c: add(mul(a, b), c) for kind in "iufc"},
}

# An op on a type of at most eight bits that NumPy lacks is computed in a wider type. These depend on the width, so
# they are left to XLA.
_ON_BITS = {
    "stablehlo.popcnt",
    "stablehlo.count_leading_zeros",
    "stablehlo.shift_right_logical",
    "stablehlo.shift_right_arithmetic",
    "chlo.next_after",
}


def _by_name(op: Read, name: str, *operands: Value) -> Value:
    key, dtype = (name, operands[0].kind), operands[0].dtype
    if key == ("stablehlo.remainder", "c"):
        raise ZymaseError("StableHLO does not define the remainder of complex numbers, and XLA crashes on it")
    if is_small_type(dtype) and dtype.itemsize == 1:
        if name in _ON_BITS:
            give_up()
        op.keep()
        wide = _by_name(
            op, name, *(convert(x, {"f": np.float32, "i": np.int8, "u": np.uint8}[key[1]]) for x in operands)
        )
        return wide if wide.kind == "b" else convert(wide, dtype)
    is_plain_power = key == ("stablehlo.power", "i") and (build.number_of(operands[1]) or 0) > 0
    if key in _SAME_AS:
        return _SAME_AS[key](*operands)
    if key in _SPELLED_OUT and not is_plain_power:
        op.keep()
        return _SPELLED_OUT[key](*operands)
    definition = next((d for d in _DIRECT[name] if key[1] in d.kinds), None)
    return apply(definition or give_up(), *operands)


@reads(*{*_DIRECT, *(name for name, _ in (*_SAME_AS, *_SPELLED_OUT))})
def _elementwise(op: Read, *operands: Value, result_accuracy: str = "DEFAULT") -> Value:
    if "DEFAULT" not in result_accuracy:
        op.keep()
    return _by_name(op, op.name, *operands)


def total_order(x: Value) -> Value:
    """Map floats to integers of the same order, in which -NaN < -inf, -0.0 < 0.0 and inf < NaN."""
    if x.kind != "f":
        return x
    x = x if x.dtype.itemsize > 2 else convert(x, np.float32)
    bits = build.emit(ops.BITCAST, x, dtype=np.dtype(f"i{x.dtype.itemsize}"))
    return select(lt(bits, 0), apply(ops.XOR, bits, limits(bits.dtype).max), bits)


@reads("compare")
def _compare(op: Read, a: Value, b: Value, *, comparison_direction: str, compare_type: str = "") -> Value:
    if comparison_direction[0] == "G":
        a, b = b, a
    if compare_type == "TOTALORDER":
        op.keep()
        a, b = total_order(a), total_order(b)
    if comparison_direction in ("EQ", "NE"):
        return eq(a, b) if comparison_direction == "EQ" else ne(a, b)
    if a.kind == "c":
        op.keep()
        return _complex_less(a, b) if comparison_direction[1] == "T" else either(_complex_less(a, b), eq(a, b))
    return lt(a, b) if comparison_direction[1] == "T" else build.le(a, b)


@reads("select")
def _select(op: Read, condition: Value, if_true: Value, if_false: Value) -> Value:
    return select(condition, if_true, if_false)


@reads("clamp")
def _clamp(op: Read, low: Value, x: Value, high: Value) -> Value:
    if x.kind == "c":
        op.keep()
    low, high = (build.broadcast(bound, x.shape) for bound in (low, high))
    return _by_name(op, "stablehlo.minimum", _by_name(op, "stablehlo.maximum", x, low), high)


@reads("convert")
def _convert(op: Read, x: Value) -> Value:
    if x.type == op.type:
        return build.emit(ops.CONVERT, x, dtype=x.dtype)
    if x.kind in "fc" and kind_of(op.type.dtype) in "iu":
        return build.emit(ops.SATURATE, real(x), dtype=op.type.dtype)
    return convert(real(x) if op.type.dtype.kind == "b" else x, op.type.dtype)


@reads("reduce_precision")
def _reduce_precision(op: Read, x: Value, *, exponent_bits: int, mantissa_bits: int) -> Value:
    return build.emit(ops.REDUCE_PRECISION, x, exponent_bits=exponent_bits, mantissa_bits=mantissa_bits)


def _bitcast(x: Value, dtype: DType) -> Value:
    return x if x.dtype == dtype else build.emit(ops.BITCAST, x, dtype=dtype)


@reads("bitcast_convert")
def _bitcast_convert(op: Read, x: Value) -> Value:
    source, target = x.dtype, op.type.dtype
    if source == target:
        return x
    if any(dtype.kind in "bc" or limits(dtype).bits % 8 for dtype in (source, target)):
        give_up()
    if source.itemsize == target.itemsize:
        return _bitcast(x, target)
    op.keep()
    # The narrow type has one more axis, along which the low bits come first.
    narrow, wide = sorted(map(ops.unsigned_dtype, (source, target)), key=lambda dtype: dtype.itemsize)
    shape = max(x.shape, op.type.shape, key=len)
    shifts = mul(convert(build.iota(shape, len(shape) - 1), wide), 8 * narrow.itemsize)
    if source.itemsize > target.itemsize:
        repeated = build.broadcast(_bitcast(x, wide), shape, range(x.rank))
        return _bitcast(convert(apply(ops.SHIFT_RIGHT, repeated, shifts), narrow), target)
    parts = apply(ops.SHIFT_LEFT, convert(_bitcast(x, narrow), wide), shifts)
    return _bitcast(build.reduce(ops.OR, parts, [x.rank - 1]), target)


@reads("map", kept=True)
def _map(op: Read, *operands: Value, dimensions: Any) -> list[Value]:
    return on_arrays(op.block(0), operands)


@reads("chlo.bessel_i1e", kept=True)
def _bessel_i1e(op: Read, x: Value) -> Value:
    # CHLO's formula has a factor of sign(x) * abs(x), whose derivative would be lost at zero.
    return select(eq(x, 0), mul(x, 0.5), op.decomposed([x])[0])


@reads("chlo.polygamma", kept=True)
def _polygamma(op: Read, order: Value, x: Value) -> Value:
    known = build.number_of(order)
    if known is None or known not in range(100):
        return op.decomposed([order, x])[0]
    return build.emit(ops.POLYGAMMA, x, order=int(known))


# CHLO's broadcasting forms

_BROADCASTING = {
    f"chlo.broadcast_{name.partition('.')[2]}": name
    for definition, name in ELEMENTWISE.items()
    if isinstance(definition, ops.Elementwise) and definition.arity == 2
}


def _to_result(op: Read, operands: tuple[Value, ...], axes: tuple[int, ...] | None) -> list[Value]:
    shape = op.type.shape
    last = [range(len(shape) - x.rank, len(shape)) for x in operands]
    return [
        spread(x, shape, axes if axes and x.rank < len(shape) else own) for x, own in zip(operands, last, strict=True)
    ]


@reads(*_BROADCASTING)
def _broadcasting(op: Read, *operands: Value, broadcast_dimensions: tuple[int, ...] | None = None) -> Value:
    return _by_name(op, _BROADCASTING[op.name], *_to_result(op, operands, broadcast_dimensions))


@reads("chlo.broadcast_compare")
def _broadcast_compare(
    op: Read,
    *operands: Value,
    comparison_direction: str,
    compare_type: str = "",
    broadcast_dimensions: tuple[int, ...] | None = None,
) -> Value:
    a, b = _to_result(op, operands, broadcast_dimensions)
    return _compare(op, a, b, comparison_direction=comparison_direction, compare_type=compare_type)


@reads("chlo.broadcast_select")
def _broadcast_select(op: Read, *operands: Value) -> Value:
    return select(*_to_result(op, operands, None))
