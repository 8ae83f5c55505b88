"""StableHLO's names for the IR's types and ops. Import and export read the same tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import ml_dtypes
import numpy as np

from zymase.ir import ops
from zymase.ir.core import DType, OpDef, Type

_SMALL_FLOATS = (
    "f8E3M4", "f8E4M3", "f8E4M3B11FNUZ", "f8E4M3FN", "f8E4M3FNUZ", "f8E5M2", "f8E5M2FNUZ", "f8E8M0FNU", "f4E2M1FN",
)  # fmt: skip

DTYPES: dict[str, DType] = {
    "i1": np.dtype(bool),
    **{f"{prefix}{bits}": np.dtype(f"{prefix[0]}{bits // 8}") for prefix in ("i", "ui") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"complex<f{bits}>": np.dtype(f"complex{2 * bits}") for bits in (32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{
        f"{prefix}i{bits}": np.dtype(getattr(ml_dtypes, f"{prefix}int{bits}"))
        for prefix in ("", "u")
        for bits in (2, 4)
    },
    **{name: np.dtype(getattr(ml_dtypes, f"float{name[1]}_{name[2:].lower()}")) for name in _SMALL_FLOATS},
}

ELEMENT_TYPES = {dtype: name for name, dtype in DTYPES.items()}


def type_text(type: Type) -> str:
    """Spell a type that has constant extents, or that stands for an alien one."""
    if type.dtype.names:
        return str(type.dtype.names[0])
    return f"tensor<{''.join(f'{n}x' for n in type.shape)}{ELEMENT_TYPES[type.dtype]}>"


def row_major(rank: int) -> Iterable[int]:
    return reversed(range(rank))


def layouts_text(types: Iterable[Type], layout: Callable[[int], Iterable[int]] = row_major) -> str:
    """Spell a custom call's layouts. `layout` lists the axes of an array of some rank, from the fastest."""
    orders = (list(layout(len(type.shape))) for type in types)
    return "[" + ", ".join(f"dense<{order or ''}> : tensor<{len(order)}xindex>" for order in orders) + "]"


ELEMENTWISE: dict[OpDef, str] = {
    ops.ADD: "stablehlo.add",
    ops.SUB: "stablehlo.subtract",
    ops.MUL: "stablehlo.multiply",
    ops.DIV: "stablehlo.divide",
    ops.TRUNC_DIV: "stablehlo.divide",
    ops.FMOD: "stablehlo.remainder",
    ops.TRUNC_MOD: "stablehlo.remainder",
    ops.POW: "stablehlo.power",
    ops.NEG: "stablehlo.negate",
    ops.ABS: "stablehlo.abs",
    ops.SIGN: "stablehlo.sign",
    ops.MAX: "stablehlo.maximum",
    ops.MIN: "stablehlo.minimum",
    ops.FLOOR: "stablehlo.floor",
    ops.CEIL: "stablehlo.ceil",
    ops.ROUND: "stablehlo.round_nearest_even",
    ops.ROUND_AWAY: "stablehlo.round_nearest_afz",
    ops.IS_FINITE: "stablehlo.is_finite",
    ops.SQRT: "stablehlo.sqrt",
    ops.RSQRT: "stablehlo.rsqrt",
    ops.CBRT: "stablehlo.cbrt",
    ops.EXP: "stablehlo.exponential",
    ops.EXPM1: "stablehlo.exponential_minus_one",
    ops.LOG: "stablehlo.log",
    ops.LOG1P: "stablehlo.log_plus_one",
    ops.LOGISTIC: "stablehlo.logistic",
    ops.SIN: "stablehlo.sine",
    ops.COS: "stablehlo.cosine",
    ops.TAN: "stablehlo.tan",
    ops.TANH: "stablehlo.tanh",
    ops.ATAN2: "stablehlo.atan2",
    ops.AND: "stablehlo.and",
    ops.OR: "stablehlo.or",
    ops.XOR: "stablehlo.xor",
    ops.NOT: "stablehlo.not",
    ops.SHIFT_LEFT: "stablehlo.shift_left",
    ops.SHIFT_RIGHT: "stablehlo.shift_right_arithmetic",
    ops.SHIFT_RIGHT_LOGICAL: "stablehlo.shift_right_logical",
    ops.POPCOUNT: "stablehlo.popcnt",
    ops.LEADING_ZEROS: "stablehlo.count_leading_zeros",
    ops.REAL: "stablehlo.real",
    ops.IMAG: "stablehlo.imag",
    ops.COMPLEX: "stablehlo.complex",
    ops.NEXTAFTER: "chlo.next_after",
    ops.ASIN: "chlo.asin",
    ops.ACOS: "chlo.acos",
    ops.ATAN: "chlo.atan",
    ops.SINH: "chlo.sinh",
    ops.COSH: "chlo.cosh",
    ops.ASINH: "chlo.asinh",
    ops.ACOSH: "chlo.acosh",
    ops.ATANH: "chlo.atanh",
    ops.ERF: "chlo.erf",
    ops.ERFC: "chlo.erfc",
    ops.ERF_INV: "chlo.erf_inv",
    ops.LGAMMA: "chlo.lgamma",
}
"""Ops that mean the same in both, on the kinds of number that both take, but for three cases.

Unsigned integers shift right logically, the IR takes a negative integer exponent as zero, and the IR's sign of -0.0
is 0.0.
"""
