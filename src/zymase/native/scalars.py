"""The machine code for one element of each elementwise op."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from zymase.ir import ops
from zymase.ir.core import DType, OpDef, is_small_type
from zymase.llvm import host, maths, simd
from zymase.llvm.writer import FALSE, Reg, Writer
from zymase.native.own_ops import QUOTIENT

Rule: TypeAlias = Callable[..., Reg]

# Half floats and smaller types are only moved, as their bits. NumPy does their arithmetic.
_FLOAT_TYPES = {"e": "i16", "f": "float", "d": "double", "F": "{float, float}", "D": "{double, double}"}


def memory_type(dtype: DType) -> str:
    return (not is_small_type(dtype) and _FLOAT_TYPES.get(dtype.char)) or f"i{8 * dtype.itemsize}"


def register_type(dtype: DType) -> str:
    return "i1" if dtype.kind == "b" else memory_type(dtype)


def literal(number: Any, dtype: DType) -> Reg:
    number, type = np.asarray(number, dtype), register_type(dtype)
    if dtype.kind == "c":
        return Reg(type, f"{{{literal(number.real, number.real.dtype)}, {literal(number.imag, number.real.dtype)}}}")
    if dtype.char in "fd":
        return Reg(type, "0x" + struct.pack(">d", number).hex())
    return Reg(type, str(int(number.view(f"i{dtype.itemsize}"))))


def _kind(dtype: DType) -> str:
    return "half" if dtype.char == "e" or is_small_type(dtype) else dtype.kind


def _opcode(text: str) -> Rule:
    return lambda w, a, b: w.binary(text, a, b)


def _intrinsic(name: str) -> Rule:
    return lambda w, *args: w.intrinsic(name, *args)


def _libm(name: str) -> Rule:
    return lambda w, *args: maths.call(w, name, *args)


def _float_extremum(predicate: str) -> Rule:
    # Either NaN wins, as in NumPy. The inner choice is the machine's own instruction.
    return lambda w, a, b: w.select(w.binary("fcmp uno", a, a), a, w.select(w.binary(f"fcmp {predicate}", a, b), a, b))


def _float_sign(w: Writer, x: Reg) -> Reg:
    unit = w.intrinsic("copysign", x.like(1.0), x)
    return w.select(w.binary("fcmp one", x, "0.0"), unit, w.intrinsic("fabs", x))


def _exp(w: Writer, x: Reg) -> Reg:
    """The SIMD library takes lanes that underflow one by one, and masks and Gaussian kernels are full of those."""
    if x.lanes == 1:
        return maths.call(w, "exp", x)
    vanishes, zero = w.binary("fcmp olt", x, "-104.0" if x.element == "float" else "-746.0"), x.like(0.0)
    return w.select(vanishes, zero, maths.call(w, "exp", w.select(vanishes, zero, x)))


def _log(w: Writer, x: Reg) -> Reg:
    """The same holds for the logarithms that `np.where` is about to discard."""
    if x.lanes == 1:
        return maths.call(w, "log", x)
    is_outside = w.binary("fcmp ole", x, "0.0")
    special = w.select(w.binary("fcmp oeq", x, "0.0"), x.like("0xFFF0000000000000"), x.like("0x7FF8000000000000"))
    return w.select(is_outside, special, maths.call(w, "log", w.select(is_outside, x.like(1.0), x)))


def _fmod(w: Writer, x: Reg, y: Reg) -> Reg:
    """A fused multiply-add gives the remainder exactly, where the quotient is a whole number that floats can hold."""
    if not host.has_feature("fma"):
        return maths.call(w, "fmod", x, y)
    top, bottom = w.intrinsic("fabs", x), w.intrinsic("fabs", y)
    times = w.intrinsic("trunc", w.binary("fdiv", top, bottom))
    rest = w.intrinsic("fma", w.let(x.type, f"fneg {times}"), bottom, top)
    rest = w.select(w.binary("fcmp olt", rest, "0.0"), w.binary("fadd", rest, bottom), rest)
    result = w.spill(w.intrinsic("copysign", rest, x))
    is_odd = w.binary("or", w.binary("fcmp uge", times, str(2.0**23)), w.binary("fcmp uno", rest, rest))
    with w.when(simd.fold(w, is_odd, functools.partial(w.binary, "or")), rarely=True):
        w.store(maths.call(w, "fmod", x, y), result)
    return w.load(x.type, result)


def _signed_divmod(w: Writer, a: Reg, b: Reg) -> tuple[Reg, Reg]:
    """Divide as NumPy does: toward minus infinity, with zero for a divisor of zero, and with no trap."""
    if (divisor := b.literal) and divisor > 0 and divisor.bit_count() == 1:
        return w.binary("ashr", a, divisor.bit_length() - 1), w.binary("and", a, divisor - 1)
    by_zero, by_minus_one = w.binary("icmp eq", b, 0), w.binary("icmp eq", b, -1)
    safe = w.select(w.binary("or", by_zero, by_minus_one), b.like(1), b)
    quotient, rest = w.binary("sdiv", a, safe), w.binary("srem", a, safe)
    over = w.binary("and", w.binary("icmp ne", rest, 0), w.binary("icmp slt", w.binary("xor", rest, b), 0))
    quotient = w.select(
        by_minus_one, w.binary("sub", a.like(0), a), w.binary("sub", quotient, w.cast("zext", over, a.type))
    )
    return w.select(by_zero, a.like(0), quotient), w.select(over, w.binary("add", rest, b), rest)


def _unsigned_division(opcode: str) -> Rule:
    def divide(w: Writer, a: Reg, b: Reg) -> Reg:
        result = w.binary(opcode, a, w.intrinsic("umax", b, b.like(1)))
        return w.select(w.binary("icmp eq", b, 0), a.like(0), result)

    return divide


def near_modulo(w: Writer, index: Reg, period: Reg) -> Reg:
    """The modulo of an index that is known to lie less than one period outside."""
    below = w.select(w.binary("icmp slt", index, 0), w.binary("add", index, period), index)
    return w.select(w.binary("icmp slt", index, period), below, w.binary("sub", index, period))


def _shift(opcode: str) -> Rule:
    def shift(w: Writer, a: Reg, count: Reg) -> Reg:
        bits = int(a.element[1:])
        emptied = w.binary("ashr", a, bits - 1) if opcode == "ashr" else a.like(0)
        return w.select(w.binary("icmp ult", count, bits), w.binary(opcode, a, count), emptied)

    return shift


def _integer_power(w: Writer, base: Reg, exponent: Reg) -> Reg:
    result, square, rest = (w.spill(x) for x in (base.like(1), base, exponent))
    more = w.spill(w.binary("icmp ne", exponent, 0))
    with w.counted(64, flag=more):
        so_far, factor, bits = (w.load(base.type, slot) for slot in (result, square, rest))
        w.store(w.select(w.cast("trunc", bits, "i1"), w.binary("mul", so_far, factor), so_far), result)
        w.store(w.binary("mul", factor, factor), square)
        w.store(w.binary("lshr", bits, 1), rest)
        w.store(w.binary("icmp ugt", bits, 1), more)
    return w.load(base.type, result)


def _quotient(w: Writer, x: Reg, divisor: Reg, reciprocal: Reg, lift: Reg) -> Reg:
    """Newton's step would turn an infinity into NaN and lose the sign of a zero, where the guess is right as it is."""
    guess = w.binary("fmul", x, reciprocal)
    rest = w.intrinsic("fma", w.let(x.type, f"fneg {guess}"), divisor, x)
    better = w.intrinsic("fma", rest, reciprocal, guess)
    return w.binary("fmul", w.select(w.binary("fcmp one", better, "0.0"), better, guess), lift)


def _complex_add(w: Writer, a: Reg, b: Reg) -> Reg:
    return w.pair(*(w.binary("fadd", x, y) for x, y in zip(w.parts(a), w.parts(b), strict=True)))


_LIBM_OPS = [d for d in ops.TABLE.values() if isinstance(d, ops.Elementwise) and d.cost >= ops.LIBM_COST]
_NOT_IN_LIBM = (ops.POLYGAMMA, ops.ERF_INV, ops.LOGISTIC)

# For each op, the rule for each group of dtype kinds.
_RULES: dict[OpDef, dict[str, Rule]] = {
    **{definition: {"f": _libm(definition.name)} for definition in _LIBM_OPS if definition not in _NOT_IN_LIBM},
    ops.FMOD: {"f": _fmod},
    ops.EXP: {"f": _exp},
    ops.LOG: {"f": _log},
    ops.ADD: {"iu": _opcode("add"), "f": _opcode("fadd"), "c": _complex_add},
    ops.SUB: {"iu": _opcode("sub"), "f": _opcode("fsub")},
    ops.MUL: {"iu": _opcode("mul"), "f": _opcode("fmul")},
    ops.DIV: {"f": _opcode("fdiv")},
    QUOTIENT: {"f": _quotient},
    ops.SCALE: {"f": lambda w, t, k: w.select(w.binary("fcmp oeq", t, "0.0"), t.like(0.0), w.binary("fmul", t, k))},
    ops.FLOOR_DIV: {"i": lambda w, a, b: _signed_divmod(w, a, b)[0], "u": _unsigned_division("udiv")},
    ops.MOD: {"i": lambda w, a, b: _signed_divmod(w, a, b)[1], "u": _unsigned_division("urem")},
    ops.POW: {
        "i": lambda w, a, b: _integer_power(w, a, w.intrinsic("smax", b, b.like(0))),
        "u": _integer_power,
        "f": _libm("pow"),
    },
    ops.NEG: {"iu": lambda w, x: w.binary("sub", x.like(0), x), "f": lambda w, x: w.let(x.type, f"fneg {x}")},
    ops.ABS: {
        "i": lambda w, x: w.intrinsic("abs", x, FALSE),
        "u": lambda w, x: x,
        "f": _intrinsic("fabs"),
    },
    ops.SIGN: {
        "i": lambda w, x: w.intrinsic("smax", w.intrinsic("smin", x, x.like(1)), x.like(-1)),
        "u": lambda w, x: w.intrinsic("umin", x, x.like(1)),
        "f": _float_sign,
    },
    ops.COPYSIGN: {"f": _intrinsic("copysign")},
    ops.MAX: {"i": _intrinsic("smax"), "u": _intrinsic("umax"), "f": _float_extremum("ogt")},
    ops.MIN: {"i": _intrinsic("smin"), "u": _intrinsic("umin"), "f": _float_extremum("olt")},
    ops.FLOOR: {"f": _intrinsic("floor")},
    ops.CEIL: {"f": _intrinsic("ceil")},
    ops.TRUNC: {"f": _intrinsic("trunc")},
    ops.ROUND: {"f": _intrinsic("rint")},
    ops.SQRT: {"f": _intrinsic("sqrt")},
    ops.AND: {"biu": _opcode("and")},
    ops.OR: {"biu": _opcode("or")},
    ops.XOR: {"biu": _opcode("xor")},
    ops.NOT: {"biu": lambda w, x: w.binary("xor", x, -1)},
    ops.SHIFT_LEFT: {"iu": _shift("shl")},
    ops.SHIFT_RIGHT: {"i": _shift("ashr"), "u": _shift("lshr")},
    ops.POPCOUNT: {"iu": _intrinsic("ctpop")},
    ops.LEADING_ZEROS: {"iu": lambda w, x: w.intrinsic("ctlz", x, FALSE)},
    ops.EQ: {"biu": _opcode("icmp eq"), "f": _opcode("fcmp oeq")},
    ops.NE: {"biu": _opcode("icmp ne"), "f": _opcode("fcmp une")},
    ops.LT: {"i": _opcode("icmp slt"), "bu": _opcode("icmp ult"), "f": _opcode("fcmp olt")},
    ops.LE: {"i": _opcode("icmp sle"), "bu": _opcode("icmp ule"), "f": _opcode("fcmp ole")},
    ops.REAL: {"c": lambda w, z: w.parts(z)[0]},
    ops.IMAG: {"c": lambda w, z: w.parts(z)[1]},
    ops.COMPLEX: {"f": Writer.pair},
    ops.SELECT: {"b": lambda w, *args: w.select(*args)},
}

# LLVM vectorises a reduction only in these forms. A product keeps its order.
_FOLDS: dict[OpDef, Rule] = {
    ops.ADD: _opcode("fadd reassoc"),
    ops.MUL: _opcode("fmul"),
    ops.MAX: _intrinsic("maximum"),
    ops.MIN: _intrinsic("minimum"),
}


def rule_for(definition: OpDef, dtype: DType) -> Rule | None:
    """Find the rule for an op whose first operand has `dtype`."""
    return next((rule for kinds, rule in _RULES.get(definition, {}).items() if _kind(dtype) in kinds), None)


def apply(writer: Writer, definition: OpDef, dtype: DType, *operands: Reg) -> Reg:
    rule = rule_for(definition, dtype)
    assert rule, f"{definition} on {dtype} goes to NumPy"
    return rule(writer, *writer.in_step(*operands))


def running_dtype(combine: OpDef, dtype: DType) -> DType:
    """Summed as doubles, singles are at least as accurate as with NumPy's pairwise sum."""
    return np.result_type(dtype, float) if dtype in (np.float32, np.complex64) and combine is ops.ADD else dtype


def fold(writer: Writer, combine: OpDef, dtype: DType, total: Reg, term: Reg) -> Reg:
    if dtype.kind == "f" and total.lanes == 1:
        return _FOLDS[combine](writer, total, term)
    return apply(writer, combine, dtype, total, term)


def can_convert(source: DType, target: DType) -> bool:
    return _kind(source) in "biuf" and _kind(target) in "iuf"


def convert(writer: Writer, x: Reg, source: DType, target: DType) -> Reg:
    type, widens = register_type(target), target.itemsize > source.itemsize or source.kind == "b"
    if source.kind != "f":
        signed = source.kind == "i"
        if target.kind == "f":
            return writer.cast("sitofp" if signed else "uitofp", x, type)
        return writer.cast(("sext" if signed else "zext") if widens else "trunc", x, type)
    if target.kind == "f":
        return writer.cast("fpext" if widens else "fptrunc", x, type)
    # Out of range, NumPy gives whatever the machine does. Freezing keeps that from being undefined.
    wide = "i32" if np.can_cast(target, np.int32) else "i64"
    whole = writer.cast("fptosi", x, wide)
    if target == np.uint64:
        whole = writer.select(writer.binary("fcmp olt", x, "0.0"), whole, writer.cast("fptoui", x, wide))
    return writer.cast("trunc", writer.let(whole.type, f"freeze {whole}"), type)
