"""Checks arithmetic on numbers whose type the data decides, against what their true types would give."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from zymase.ir import build
from zymase.ir.builder import current
from zymase.ir.core import BOOL, INDEX, DType, Value, constant
from zymase.trace.context import Refusal, Remedy, here, require, trace
from zymase.trace.flow.branches import branch
from zymase.trace.flow.number_form import type_flags
from zymase.trace.operands import is_scalar, python_type, value_of
from zymase.trace.values import NumberType, Scalar, scalar

_DIFFERS = "the data decides which type of integer this has, and the result differs between them; give it one type"


def with_room(operands: Sequence[Any]) -> list[Any]:
    """Widen what may be a Python integer, if its dtype may not hold another Python integer beside it."""
    pythons = [x for x in operands if python_type(x) is int]

    def widened(x: Any) -> Any:
        if not (isinstance(x, Scalar) and None in x.really and np.can_cast(x.dtype, INDEX)):
            return x
        limits, interval = np.iinfo(x.dtype), current().ranges.interval
        ends = [end for n in pythons for end in (interval(n.value) if isinstance(n, Scalar) else [n])]
        if x.dtype == INDEX or all(limits.min <= end <= limits.max for end in ends):
            return x
        return Scalar(build.convert(x.value, INDEX), really=type_flags(x))

    return list(map(widened, operands))


def check(
    operands: Sequence[Any],
    results: Sequence[Value],
    loop: Callable[[Sequence[Any]], Sequence[DType]],
    compute: Callable[[Sequence[Any]], Sequence[Value]],
) -> dict[NumberType, Value]:
    """Refuse the runs in which the results are wrong. Return the other types of integer that they may really have."""
    if not any(map(_is_doubtful_integer, operands)):
        return {}
    taken, really = results[0].dtype, dict[NumberType, Value]()

    def compare(operands: Sequence[Any]) -> None:
        for ours, true in zip(results, compute(operands), strict=True):
            require(_agree(ours, true), Refusal, _DIFFERS)

    for case in itertools.product(*map(_cases, operands)):
        holds, true_operands = functools.reduce(build.both, (flag for flag, _ in case)), [x for _, x in case]
        dtype = loop(true_operands)[-1]
        is_as_precise = taken.kind in "fc" and dtype.kind in "fc" and taken.itemsize >= dtype.itemsize
        if dtype != taken and not is_as_precise:
            branch(here("true type"), scalar(holds, python=True), functools.partial(compare, true_operands))
        if dtype != taken and taken.kind in "iu" and dtype.kind in "iu":
            really[dtype] = build.either(really.get(dtype, constant(False)), holds)
    return really


def _all_python(operands: Sequence[Any]) -> Value | None:
    flags = [type_flags(x).get(None) if is_scalar(x) else None for x in operands]
    return None if None in flags else functools.reduce(build.both, filter(None, flags))


def check_divisor(operands: Sequence[Any]) -> None:
    """A total that starts as `0.0` stays Python's until a NumPy number is added, and only Python's division raises.

    To follow that slows loops down, so it is done only in a function that may catch the error.
    """
    active = trace()
    if active.builder.watchers and all(map(is_scalar, operands)):
        active.try_next(None, (Remedy.FLAG,))
    if active.uses(None, Remedy.FLAG) and (is_python := _all_python(operands)):
        by_zero = build.both(is_python, build.eq(value_of(operands[1]), 0))
        require(build.invert(by_zero), ZeroDivisionError, "division by zero")


def of_operator(result: Any, operands: Sequence[Any]) -> Any:
    """Where a ufunc makes one of NumPy's numbers from Python's, an operator makes one of Python's."""
    if not (isinstance(result, Scalar) and result.dtype != BOOL and (is_python := _all_python(operands))):
        return result
    others = {kind: build.both(flag, build.invert(is_python)) for kind, flag in result.really.items()}
    return Scalar(result.value, really={**others, None: is_python})


def _is_doubtful_integer(x: Any) -> bool:
    return isinstance(x, Scalar) and bool(x.really) and x.dtype.kind in "iu"


def _cases(operand: Any) -> Iterator[tuple[Value, Any]]:
    """Yield what an operand may be, each after the flag that tells whether it is."""
    if not _is_doubtful_integer(operand):
        yield constant(True), operand
        return
    for kind, flag in type_flags(operand).items():
        yield flag, Scalar(build.convert(operand.value, INDEX if kind is None else kind), python=kind is None)


def _agree(a: Value, b: Value) -> Value:
    # Either conversion alone may wrap one number around to the other.
    same = build.both(build.eq(a, build.convert(b, a.dtype)), build.eq(build.convert(a, b.dtype), b))
    if a.dtype.kind in "fc":
        return build.either(same, build.both(build.ne(a, a), build.ne(b, b)))
    return build.both(same, build.eq(build.lt(a, 0), build.lt(b, 0)))
