"""Python's operators. Between two Python numbers they follow Python's rules, and otherwise NumPy's."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import INDEX, Value
from zymase.trace.concrete import concrete, dependence
from zymase.trace.context import Refusal, require
from zymase.trace.library import true_types
from zymase.trace.library.ufuncs import apply_ufunc
from zymase.trace.operands import python_type, value_of
from zymase.trace.python import objects, pure
from zymase.trace.table import FUNCTIONS, dispatch, implements
from zymase.trace.values import BINARY_OPERATORS, Array, Scalar, scalar

_UFUNCS: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
    "matmul": np.matmul,
}

_UNBOUNDED = {"add": ops.ADD, "sub": ops.SUB, "mul": ops.MUL}
_POWERS: dict[tuple[type, float], np.ufunc] = {(int, 2): np.square, (int, -1): np.reciprocal, (float, 0.5): np.sqrt}
_MOST_UNROLLED_POWERS = 64
_DIVISIONS = ("truediv", "floordiv", "mod")
_KEEP_BOOLS = ("and", "or", "xor")


def _operate(name: str, *operands: Any) -> Any:
    if not objects.are_numeric(operands):
        return objects.operate(name, *operands)
    kinds = set(map(python_type, operands))
    if None in kinds or name == "matmul":
        if name in _DIVISIONS:
            true_types.check_divisor(operands)
        return true_types.of_operator(_on_arrays(name, *operands), operands)
    if complex in kinds and name in ("lt", "le", "gt", "ge"):
        raise TypeError("complex numbers have no order")
    if kinds <= {bool, int} and name != "truediv" and not (kinds == {bool} and name in _KEEP_BOOLS):
        return scalar(_on_integers(name, *(value_of(x, INDEX) for x in operands)), python=True)
    if name == "truediv" and kinds <= {bool, int}:
        operands = tuple(Scalar(value_of(x, np.dtype(float)), python=True) for x in operands)
    if name in _DIVISIONS:
        require(build.ne(value_of(operands[1]), 0), ZeroDivisionError, "division by zero")
    result = value_of(apply_ufunc(_UFUNCS[name], *operands))
    if name == "pow":
        _check_power(value_of(operands[0], result.dtype), value_of(operands[1], result.dtype), result)
    return scalar(result, python=True)


def _on_arrays(name: str, *operands: Any, **out: Any) -> Any:
    """NumPy takes a few powers of an array by other ufuncs, which differ in dtype or at infinity."""
    if name == "pow" and isinstance(base := operands[0], Array) and type(exponent := operands[1]) in (int, float):
        shortcut = _POWERS.get((type(exponent), exponent))
        if shortcut is np.square or (shortcut and base.dtype.kind in "fc"):
            return dispatch(shortcut, base, **out)
    return dispatch(_UFUNCS[name], *operands, **out)


def _check_power(base: Value, exponent: Value, result: Value) -> None:
    def finite(x: Value) -> Value:
        return value_of(np.isfinite(Scalar(x)))

    negative = build.lt(build.real(exponent), 0)
    if build.number_of(negative) is not False:
        require(build.invert(build.both(negative, build.eq(base, 0))), ZeroDivisionError, "zero to a negative power")
    fractional = build.ne(build.real(exponent), build.apply(ops.FLOOR, build.real(exponent)))
    if base.dtype.kind == "f" and build.number_of(fractional) is not False:
        is_real = build.invert(build.both(build.both(fractional, finite(exponent)), build.lt(base, 0)))
        require(is_real, Refusal, "a negative Python float to a fractional power is complex; use complex(x)")
    overflows = build.both(build.both(finite(base), finite(exponent)), build.invert(finite(result)))
    require(build.invert(overflows), OverflowError, "Numerical result out of range")


def _on_integers(name: str, a: Value, b: Value | None = None) -> Value:
    """Compute on Python integers, and fail where 64 bits cannot hold the result."""
    if b is None:
        if name in ("neg", "abs"):
            negated = build.checked(ops.SUB, 0, a)
            return negated if name == "neg" else build.maximum(a, negated)
        return a if name == "pos" else build.invert(a)
    if name in _UNBOUNDED:
        return build.checked(_UNBOUNDED[name], a, b)
    at_most = current().ranges.at_most
    if name == "pow":
        return _integer_power(a, b)
    if name in ("floordiv", "mod") and not at_most(1, b):
        require(build.ne(b, 0), ZeroDivisionError, "integer division or modulo by zero")
    if name == "floordiv" and not at_most(1, b):
        build.check(build.either(build.ne(b, -1), build.ne(a, -(2**63))), ops.INT_OVERFLOW)
    if name in ("lshift", "rshift") and not at_most(0, b):
        require(build.le(0, b), ValueError, "negative shift count")
    result = value_of(apply_ufunc(_UFUNCS[name], Scalar(a), Scalar(b)))
    if name == "lshift":
        build.check(build.eq(build.apply(ops.SHIFT_RIGHT, result, b), a), ops.INT_OVERFLOW)
    return result


def _is_negative(exponent: Value) -> bool:
    """Tell whether a power of an integer is a float. In `2**-k` it is taken for one even where k is 0."""
    low, high = current().ranges.interval(exponent)
    if current().ranges.at_most(0, exponent):
        return False
    depends = dependence(exponent)
    if not depends.on_data and (not depends.sites or high - low < _MOST_UNROLLED_POWERS):
        return bool(concrete(exponent, "an exponent") < 0)
    return high <= 0


def _integer_power(base: Value, exponent: Value) -> Value:
    if _is_negative(exponent):
        require(build.either(build.ne(base, 0), build.eq(exponent, 0)), ZeroDivisionError, "zero to a negative power")
        return build.power(build.convert(base, float), build.convert(exponent, float))
    if build.number_of(exponent) == 2:
        return build.checked(ops.MUL, base, base)
    require(build.le(0, exponent), Refusal, "an integer to a negative power is a float; make the base a float")
    size = build.power(build.absolute(build.convert(base, float)), build.convert(exponent, float))
    build.check(build.lt(size, 2.0**63), ops.INT_OVERFLOW)
    return build.power(base, exponent)


def _in_place(name: str, target: Any, other: Any) -> Any:
    if not objects.are_numeric((target, other)):
        return objects.operate(f"i{name}", target, other)
    return _on_arrays(name, target, other, out=target) if isinstance(target, Array) else _operate(name, target, other)


for _name in _UFUNCS:
    implements(getattr(operator, f"__{_name}__"))(functools.partial(_operate, _name))
for _name in BINARY_OPERATORS:
    implements(getattr(operator, f"__i{_name}__"))(functools.partial(_in_place, _name))
implements(abs)(FUNCTIONS[operator.abs])


@implements(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return _operate("pow", base, exp) if mod is None else pure.call(pow, (base, exp, mod), {})
