"""Carries numbers that cannot pass through JAX as they are: those of 64 bits in its 32-bit mode, or of under 8."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import jax
import numpy as np

from zymase.errors import located
from zymase.ir import build, ops, stacks
from zymase.ir.builder import function as build_function
from zymase.ir.copier import inline
from zymase.ir.core import Block, Data, DType, Type, Value, is_small_type, limits
from zymase.ir.ops import Span
from zymase.stablehlo.export.intervals import Intervals

_WORD, _DOUBLE_WORD = np.dtype(np.uint32), np.dtype(np.uint64)


def held_as(dtype: DType) -> DType:
    """Return the dtype that JAX now gives to an array of NumPy's."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def is_too_wide(dtype: DType) -> bool:
    return held_as(dtype) != dtype


def is_64_bit() -> bool:
    return not is_too_wide(_DOUBLE_WORD)


def unpacked(dtype: DType) -> DType:
    """Return a dtype of whole bytes for one of under 8 bits. XLA packs those several to a byte, and NumPy does not."""
    return ops.in_wide_sums(dtype) if is_small_type(dtype) and limits(dtype).bits < 8 else dtype


def with_signature(function: Block, params: Sequence[DType], results: Sequence[DType]) -> Block:
    """Return a function that takes and gives other dtypes. Inside, it keeps its own."""
    if [*params, *results] == [x.dtype for x in (*function.args, *function.results)]:
        return function

    def body(*args: Value) -> list[Value]:
        values = inline(function, [build.convert(x, p.dtype) for x, p in zip(args, function.args, strict=True)])
        return list(map(build.convert, values, results))

    return build_function([Type(dtype, x.shape) for x, dtype in zip(function.args, params, strict=True)], body)


def retyped(function: Block, change: Callable[[DType], DType]) -> Block:
    return with_signature(function, *([change(x.dtype) for x in side] for side in (function.args, function.results)))


def _overflow(dtype: DType) -> ops.Failure:
    return ops.Failure(OverflowError, f"a result does not fit {held_as(dtype)}; set jax_enable_x64, or return a float")


def _would_wrap(dtype: DType) -> bool:
    return dtype.kind in "iu" and is_too_wide(dtype)


def for_jax(result: Data) -> jax.Array:
    """JAX itself would let an integer wrap around."""
    if _would_wrap(result.dtype) and (result.astype(held_as(result.dtype)) != result).any():
        raise located(_overflow(result.dtype)(), None)
    return jax.numpy.asarray(result)


def checking_results(function: Block) -> Block:
    """Return a function that makes the check of `for_jax`, where that can fail."""
    if not (wide := [k for k, x in enumerate(function.results) if _would_wrap(x.dtype)]):
        return function
    intervals = Intervals(function)

    def body(*args: Value) -> list[Value]:
        results = inline(function, args)
        for k in wide:
            x, (low, high), held = results[k], intervals[function.results[k]], held_as(results[k].dtype)
            if low < limits(held).min or high > limits(held).max:
                build.check(build.eq(build.convert(build.convert(x, held), x.dtype), x), _overflow(x.dtype))
        return results

    return build_function([x.type for x in function.args], body)


# As words of 32 bits along a new first axis, a number passes unchanged, but has no derivative.


def type_in_words(type: Type) -> Type:
    return Type(_WORD, (type.dtype.itemsize // 4, *type.shape))


def data_in_words(data: Data) -> Data:
    return np.moveaxis(np.array(data[..., None], order="C").view(_WORD), -1, 0)


def in_words(x: Value) -> Value:
    """Emit `data_in_words` of an array of integers."""
    bits = build.convert(x, _DOUBLE_WORD)
    halves = (build.convert(half, _WORD) for half in (bits, build.apply(ops.SHIFT_RIGHT, bits, 32)))
    return build.concatenate([build.broadcast(half, (1, *x.shape)) for half in halves])


def from_words(words: Value, dtype: DType) -> Value:
    def number(first: int, part: DType) -> Value:
        low, high = (build.convert(stacks.part(words, Span(first + k), 0), _DOUBLE_WORD) for k in (0, 1))
        bits = build.either(low, build.apply(ops.SHIFT_LEFT, high, 32))
        return build.emit(ops.BITCAST, bits, dtype=part) if part.kind == "f" else build.convert(bits, part)

    if dtype.kind != "c":
        return number(0, dtype)
    return build.emit(ops.COMPLEX, *(number(first, np.dtype(float)) for first in (0, 2)))


def taking_words(function: Block, in_words: Sequence[bool]) -> Block:
    """Return a function that takes some of its arguments as words."""

    def body(*args: Value) -> list[Value]:
        given = zip(args, function.args, in_words, strict=True)
        return inline(function, [from_words(x, param.dtype) if flag else x for x, param, flag in given])

    types = [type_in_words(x.type) if flag else x.type for x, flag in zip(function.args, in_words, strict=True)]
    return build_function(types, body) if any(in_words) else function
