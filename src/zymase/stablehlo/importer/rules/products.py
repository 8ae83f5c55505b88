"""Products, convolutions and Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from zymase.errors import ZymaseError
from zymase.ir import build, ops
from zymase.ir.core import INDEX, DType, Value, kind_of, sizes
from zymase.ir.ops import Axes
from zymase.stablehlo.importer.rules.shapes import known, spread
from zymase.stablehlo.importer.rules.windows import sliding_of
from zymase.stablehlo.importer.table import Read, give_up, reads


def _working_dtype(op: Read, operands: Sequence[Value], precision: Sequence[str]) -> DType:
    """Choose the dtype to multiply in. An op that is more than a plain product in its result's dtype is kept."""
    result = op.type.dtype
    widens = all(x.kind == kind_of(result) and x.dtype.itemsize <= result.itemsize for x in operands)
    if set(precision) - {"DEFAULT"} or result.kind == "b" or not widens:
        op.keep()
    if result.kind == "b":
        return INDEX
    inexact = (x.dtype for x in operands if x.kind in "fc")
    return max([result, *inexact], key=lambda dtype: ("iufc".index(kind_of(dtype)), dtype.itemsize))


@reads("dot_general")
def _dot_general(op: Read, a: Value, b: Value, *, dot_dimension_numbers: Any, precision_config: Any = ()) -> Value:
    numbers, dtype = dot_dimension_numbers, _working_dtype(op, (a, b), precision_config)
    contract = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
    batch = numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions
    return build.convert(build.dot(build.convert(a, dtype), build.convert(b, dtype), contract, batch), op.type.dtype)


@reads("dot")
def _dot(op: Read, a: Value, b: Value, *, precision_config: Any = ()) -> Value:
    dtype = _working_dtype(op, (a, b), precision_config)
    return build.convert(
        build.dot(build.convert(a, dtype), build.convert(b, dtype), ([a.rank - 1], [0])), op.type.dtype
    )


# Einsum. MLIR checks nothing about an equation, so that is done here.


def _labels(equation: str, operands: Sequence[Value]) -> tuple[list[list[Any]], list[Any]]:
    """Name each axis of the operands and of the result. Those of an ellipsis are numbered from the right."""
    left, arrow, right = "".join(equation.split()).partition("->")
    terms = left.split(",")

    def spelled(term: str, dotted: int) -> list[Any]:
        before, dots, after = term.partition("...")
        if not all(map(str.isalpha, before + after)):
            raise ZymaseError(f"the einsum equation {equation!r} may hold only letters and one ellipsis for each array")
        return [*before, *(range(-dotted, 0) if dots else ()), *after]

    inputs = [spelled(term, x.rank - len(term) + 3) for term, x in zip(terms, operands, strict=False)]
    if len(terms) != len(operands) or any(len(names) != x.rank for names, x in zip(inputs, operands, strict=True)):
        raise ZymaseError(
            f"the einsum equation {equation!r} does not fit operands of shapes {[x.shape for x in operands]}"
        )
    dotted = max(sum(isinstance(name, int) for name in names) for names in inputs)
    once = sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
    return inputs, spelled(right if arrow else "..." + "".join(once), dotted)


def _only(x: Value, names: list[Any], needed: Sequence[Any]) -> tuple[Value, list[Any]]:
    """Take the diagonal of each repeated label, and sum over those that are not `needed`."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) < len(names):
        shape = tuple(x.shape[names.index(name)] for name in distinct)
        x = build.gather(x, [build.iota(shape, distinct.index(name)) for name in names])
    summed = [axis for axis, name in enumerate(distinct) if name not in needed]
    return build.reduce(ops.ADD, x, summed), [name for name in distinct if name in needed]


@reads("einsum", "unary_einsum")
def _einsum(op: Read, *operands: Value, einsum_config: str) -> Value:
    (inputs, output), dtype = _labels(einsum_config, operands), _working_dtype(op, operands, ())
    axes = [pair for names, x in zip(inputs, operands, strict=True) for pair in zip(names, sizes(x), strict=True)]
    extents = dict(sorted(axes, key=lambda pair: pair[1] != 1))
    fits = all(n in (1, extents[name]) for name, n in axes) and len(set(output)) == len(output)
    if not fits or tuple(map(extents.get, output)) != op.type.shape:
        shapes = " and ".join(str(x.shape) for x in operands)
        raise ZymaseError(f"the einsum equation {einsum_config!r} cannot make shape {op.type.shape} from {shapes}")
    full = [
        spread(x, tuple(extents[name] for name in names), range(x.rank))
        for names, x in zip(inputs, operands, strict=True)
    ]
    x, names = _only(build.convert(full[0], dtype), inputs[0], output + inputs[-1] if len(full) == 2 else output)
    if len(full) == 2:
        other, others = _only(build.convert(full[1], dtype), inputs[1], output + names)
        batch = [name for name in names if name in others and name in output]
        summed = [name for name in names if name in others and name not in output]
        x = build.dot(
            x, other, *([list(map(side.index, group)) for side in (names, others)] for group in (summed, batch))
        )
        names = batch + [name for name in names + others if name not in batch + summed]
    return build.convert(build.transpose(x, [names.index(name) for name in output]), op.type.dtype)


@reads("convolution", "dynamic_conv", kept=True)
def _convolution(
    op: Read,
    x: Value,
    kernel: Value,
    *dynamic_padding: Value,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    window_strides: Axes = (),
    padding: Any = (),
    lhs_dilation: Axes = (),
    rhs_dilation: Axes = (),
    window_reversal: Sequence[bool] = (),
) -> Value:
    numbers, dtype = dimension_numbers, _working_dtype(op, (x, kernel), ())
    image_axes = [numbers.input_batch_dimension, *numbers.input_spatial_dimensions, numbers.input_feature_dimension]
    kernel_features = [numbers.kernel_input_feature_dimension, numbers.kernel_output_feature_dimension]
    out_axes = [numbers.output_batch_dimension, *numbers.output_spatial_dimensions, numbers.output_feature_dimension]
    x = build.transpose(build.convert(x, dtype), image_axes)
    kernel = build.transpose(build.convert(kernel, dtype), [*numbers.kernel_spatial_dimensions, *kernel_features])
    kernel = build.reverse(kernel, (axis for axis, flips in enumerate(window_reversal) if flips))
    groups, (images, *space, features) = feature_group_count * batch_group_count, sizes(x)
    if batch_group_count > 1:
        x = build.move_axis(build.reshape(x, (groups, images // groups, *space, features)), 0, -2)
    else:
        x = build.reshape(x, (images, *space, groups, features // groups))
    kernel = build.reshape(kernel, (*kernel.shape[:-1], groups, sizes(kernel)[-1] // groups))
    sliding = sliding_of(
        len(space), window_strides, known(*dynamic_padding) if dynamic_padding else padding, lhs_dilation, rhs_dilation
    )
    out = build.emit(ops.CONVOLVE, x, kernel, sliding=tuple(sliding))
    out = build.transpose(
        build.reshape(out, (*out.shape[:-2], math.prod(sizes(out)[-2:]))), build.inverse_order(out_axes)
    )
    return build.convert(out, op.type.dtype) if out.shape == op.type.shape else give_up()


@reads("fft", kept=True)
def _fft(op: Read, x: Value, *, fft_type: str, fft_length: Axes) -> Value:
    if 0 in x.shape:
        return build.zeros(op.type)
    inverse, real, axes = fft_type[0] == "I", "R" in fft_type, range(-len(fft_length), 0)
    # A real transform has its real axis first on the way there, and last on the way back.
    for axis in axes if inverse else reversed(axes):
        rows = build.move_axis(x, axis, -1)
        rows = build.emit(ops.FFT, rows, size=fft_length[axis], inverse=inverse, real=real and axis == -1)
        x = build.move_axis(rows, -1, axis)
    return build.mul(x, 1 / math.prod(fft_length)) if inverse else x
