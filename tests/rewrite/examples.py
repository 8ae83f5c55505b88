"""An example for each pattern."""

import numpy as np

from tests.support import wave
from zymase.ir import build, ops, stacks
from zymase.ir.build import add, apply, broadcast, concatenate, convert, mul, read, reshape, transpose, update
from zymase.ir.builder import function
from zymase.ir.core import constant
from zymase.ir.ops import Padding, Span

ROW, CORNER = (Span(1), Span(0, 4, 1)), (Span(0), Span(3))


def summed_over_counts(term, k):
    return build.loop(5, [k], lambda i, total: [add(total, build.convert(term(i), k.dtype))])


def positive(k):
    return build.lt(0, k)


def count_by_twos(x, stop):
    def step(i, go, y):
        return [build.lt(mul(add(i, 1), 2), stop), mul(y, x)]

    return build.loop(ops.NO_LIMIT, [build.lt(0, stop), x], step, ops.WHILE)


def flipped(x):
    return transpose(x, (1, 0))


def zeros(x):
    return build.zeros(x.type)


def whole(x):
    return convert(build.select(build.lt(x, 0.25), build.full(x.type, 3), 1), "i4")


def framed(x, fill=0):
    return build.pad(x, fill, [Padding(1, 2), Padding(2, 0)])


def taller(x, low=1, high=1):
    return build.pad(x, 0, [Padding(low, high), Padding()])


def rows(x, count):
    """Repeat the rows of `x`, in a way that no pattern sees through."""
    return build.gather(x, [constant(np.arange(count) ** 2 % 5 % 3)])


def last_of_row(x, i):
    return build.gather(read(x, (Span(i), Span(3, 4, -1))), [constant(0)])


def with_column_set(x, i):
    return flipped(build.scatter(flipped(x), build.exp(read(x, (Span(0, 3, 1), Span(3)))), [i]))


def through_barrier(*values):
    body, spelling = function([x.type for x in values], lambda *args: args), Barrier()
    return stacks.emit(ops.COMPOSITE, *values, body=body, spelling=spelling)


class Barrier:
    name = "stablehlo.optimization_barrier"


def sum_of_products(x):
    pairs = [[build.dot(x, y, ([1], [1])) for y in (rows(x, n), mul(rows(x, n), 3))] for n in (5, 6)]
    return [add(*pairs[0]), build.sub(*pairs[1])]


# For each pattern, IR that it must change, of a 3x4 float array `x` and an integer `k`.
EXAMPLES = {
    "fold_constants": lambda x, k: build.exp(constant(wave(3))),
    "add_zero": lambda x, k: add(k, 0),
    "subtract_zero": lambda x, k: build.sub(x, 0),
    "multiply_by_one": lambda x, k: mul(1, x),
    "cancel_negations": lambda x, k: build.neg(build.neg(x)),
    "add_negation": lambda x, k: build.sub(x, build.neg(build.exp(x))),
    "divide_by_power_of_two": lambda x, k: build.div(x, -4),
    "divide_by_reciprocal": lambda x, k: build.div(x, 3),
    "unroll_power": lambda x, k: [build.power(x, n) for n in (0, 1, 5, -2, 0.5)],
    "scale_to_multiply": lambda x, k: [build.scale(x, 3), build.scale(0, x), build.scale(2, x)],
    "assume_finite_factor": lambda x, k: build.scale(x, x),
    "select_known_side": lambda x, k: build.select(constant(False), x, 1),
    "select_to_logic": lambda x, k: build.select(positive(k), positive(x), build.lt(x, 0.5)),
    "logic_with_constant": lambda x, k: [f(positive(x), c) for f in (build.both, build.either) for c in (True, False)],
    "part_of_complex": lambda x, k: build.imag(apply(ops.COMPLEX, 1, x)),
    "position_in_range": lambda x, k: summed_over_counts(lambda i: build.emit(ops.POSITION, add(i, -2), 5, axis=0), k),
    "cannot_overflow": lambda x, k: summed_over_counts(lambda i: build.emit(ops.CHECKED, i, i, combine=ops.MUL), k),
    "check_holds": lambda x, k: list(build.current().emit(ops.CHECK, [constant(True)], {"failure": ValueError})),
    "cancel_index_terms": lambda x, k: summed_over_counts(lambda i: build.sub(add(i, 3), i), k),
    "ordered_extremum": lambda x, k: summed_over_counts(lambda i: add(build.minimum(i, 4), build.maximum(i, 4)), k),
    "known_order": lambda x, k: summed_over_counts(lambda i: build.lt(i, 5), k),
    "known_equality": lambda x, k: summed_over_counts(lambda i: build.ne(i, 5), k),
    "modulo_in_range": lambda x, k: summed_over_counts(lambda i: apply(ops.MOD, i, 5), k),
    "broadcast_after_elementwise": lambda x, k: mul(broadcast(x, (3, 2, 4), (0, 2)), 2),
    "merge_broadcasts": lambda x, k: broadcast(broadcast(x, (3, 2, 4), (0, 2)), (3, 2, 5, 4), (0, 1, 3)),
    "merge_transposes": lambda x, k: transpose(transpose(reshape(x, (2, 3, 2)), (1, 2, 0)), (0, 2, 1)),
    "transpose_of_broadcast": lambda x, k: transpose(broadcast(x, (2, 3, 4)), (2, 0, 1)),
    "merge_reshapes": lambda x, k: reshape(reshape(x, (12,)), (6, 2)),
    "reshape_of_splat": lambda x, k: reshape(broadcast(k, (3, 4)), (12,)),
    "reduce_unit_axes": lambda x, k: build.reduce(ops.ADD, reshape(x, (3, 1, 4)), [1, 2]),
    "whole_window": lambda x, k: build.accumulate(x, x, ops.whole(x.shape)),
    "slice_of_broadcast": lambda x, k: read(broadcast(x, (2, 3, 4)), (Span(0, 2, 1), *ROW)),
    "element_of_iota": lambda x, k: read(build.iota((9,)), (Span(k),)),
    "read_written_element": lambda x, k: read(update(x, 7, CORNER), CORNER),
    "fill_diagonal_by_select": lambda x, k: build.scatter(
        build.neg(read(x, ops.whole((3, 3)))), broadcast(constant(7.0), (3,)), [build.iota((3,))] * 2
    ),
    "write_without_unit_axes": lambda x, k: update(
        x, broadcast(convert(k, "f8"), (1, 1)), (Span(1, 1, 1), Span(k, 1, 1))
    ),
    "write_what_was_read": lambda x, k: update(x, read(x, ROW), ROW),
    "update_to_accumulate": lambda x, k: [update(x, f(read(x, ROW), 2), ROW) for f in (add, build.sub)],
    "masked_update_to_accumulate": lambda x, k: update(
        x, build.select(positive(k), add(old := read(x, ROW), 2), old), ROW
    ),
    "loop_of_at_most_one_trip": lambda x, k: [build.loop(n, [x], lambda i, y: [mul(y, x)])[0] for n in (-1, 1)],
    "while_to_for": lambda x, k: build.loop(k, [constant(True), x], lambda i, go, y: [go, mul(y, x)], ops.WHILE),
    "count_trips_of_while": lambda x, k: count_by_twos(x, build.minimum(build.maximum(k, -9), 9)),
    "carry_in_closed_form": lambda x, k: build.loop(k, [x, k], lambda i, y, n: [y, add(n, 3)]),
    "same_result_on_both_sides": lambda x, k: build.branch(positive(k), lambda: [x, k], lambda: [x, add(k, 1)]),
    "branch_to_select": lambda x, k: build.branch(positive(k), lambda: [mul(k, k)], lambda: [k]),
    "spell_out_constant": lambda x, k: [build.iota((5,)), broadcast(constant(wave(3)), (2, 3))],
    "constant_through_barrier": lambda x, k: through_barrier(x, constant(2.0)),
    "share_equal_ops": lambda x, k: [build.exp(x), build.exp(x)],
    "add_zero_unsafe": lambda x, k: add(x, 0),
    "multiply_zero": lambda x, k: mul(0, k),
    "multiply_zero_unsafe": lambda x, k: [mul(x, 0), build.div(0, x)],
    "subtract_from_zero": lambda x, k: build.sub(0, whole(x)),
    "subtract_from_zero_unsafe": lambda x, k: build.sub(0, x),
    "cancel_equal_operands": lambda x, k: [f(k, k) for f in (build.sub, build.eq, build.ne, build.lt, build.le)],
    "cancel_equal_operands_unsafe": lambda x, k: [build.sub(x, x), build.eq(x, x)],
    "repeat_operand": lambda x, k: [build.maximum(x, x), build.minimum(x, x), build.both(k, k), build.either(k, k)],
    "divide_by_one": lambda x, k: [build.div(x, 1), apply(ops.TRUNC_MOD, k, 1), apply(ops.TRUNC_DIV, k, 1)],
    "change_no_bits": lambda x, k: [apply(f, k, 0) for f in (ops.XOR, ops.SHIFT_LEFT, ops.SHIFT_RIGHT_LOGICAL)],
    "assume_finite": lambda x, k: apply(ops.IS_FINITE, x),
    "divide_indices": lambda x, k: summed_over_counts(lambda i: apply(ops.TRUNC_MOD, apply(ops.TRUNC_DIV, i, 2), 2), k),
    "merge_conversions": lambda x, k: convert(convert(convert(x, "f4"), "f8"), "f4"),
    "merge_float_conversions": lambda x, k: convert(convert(apply(ops.FLOOR, mul(x, 9)), "f2"), "f8"),
    "widen_index_arithmetic": lambda x, k: summed_over_counts(lambda i: mul(add(convert(i, "i4"), 1), 3), k),
    "change_nothing": lambda x, k: build.emit(ops.TRANSPOSE, build.emit(ops.RESHAPE, x, 3, 4), order=(0, 1)),
    "rearrange_after_elementwise": lambda x, k: add(flipped(x), flipped(build.exp(x))),
    "pad_of_nothing_new": lambda x, k: [
        build.emit(ops.PAD, x, constant(0.0), padding=(Padding(),) * 2),
        framed(zeros(x)),
    ],
    "negative_pad_as_slice": lambda x, k: build.pad(x, 7, [Padding(-1, 2, 1), Padding(1, -2)]),
    "slice_of_pad": lambda x, k: read(framed(x, 7), (Span(0, 3, 2), Span(1, 4, 1))),
    "merge_pads": lambda x, k: framed(framed(x)),
    "transpose_of_pad": lambda x, k: flipped(framed(x)),
    "broadcast_of_pad": lambda x, k: broadcast(framed(x), (6, 2, 6), (0, 2)),
    "reshape_of_pad": lambda x, k: reshape(taller(x), (10, 2)),
    "elementwise_of_pads": lambda x, k: build.exp(add(mul(framed(x), 2), framed(x, 3))),
    "product_with_zero_pad": lambda x, k: build.scale(taller(x), rows(x, 5)),
    "product_with_zero_pad_unsafe": lambda x, k: mul(rows(x, 5), taller(x)),
    "abutting_pads_as_concatenation": lambda x, k: build.sub(taller(x, 3, 0), taller(build.exp(x), 0, 3)),
    "regroup_pads": lambda x, k: add(add(rows(mul(x, x), 5), taller(x)), taller(x)),
    "reshape_of_broadcast": lambda x, k: reshape(broadcast(x, (6, 3, 4)), (2, 3, 12)),
    "reshape_of_iota": lambda x, k: [reshape(convert(build.iota((n,)), "f4"), (2, n // 2)) for n in (6, 4000)],
    "reshape_of_unit_axes": lambda x, k: build.emit(ops.RESHAPE, x, 3, 1, 4),
    "broadcast_of_reshape": lambda x, k: broadcast(build.emit(ops.RESHAPE, x, 3, 1, 4), (2, 3, 1, 4)),
    "rearrangement_as_reshape": lambda x, k: transpose(broadcast(x, (1, 3, 4)), (1, 0, 2)),
    "merge_slices": lambda x, k: read(read(x, (Span(2, 3, -1), Span(1, 2, 2))), (Span(1, 2, 1), Span(1))),
    "slice_of_transpose": lambda x, k: read(
        transpose(reshape(x, (2, 3, 2)), (2, 0, 1)), (Span(0, 2, 1), Span(1), Span(1, 2, 1))
    ),
    "slice_of_reshape": lambda x, k: read(reshape(x, (6, 2)), (Span(2, 4, 1), Span(0, 2, 1))),
    "slice_of_elementwise": lambda x, k: read(build.exp(mul(x, x)), ROW),
    "slice_of_reduction": lambda x, k: read(build.reduce(ops.MAX, x, [0]), (Span(k),)),
    "slice_of_dot": lambda x, k: read(build.matmul(flipped(x), x), ROW),
    "slice_of_update": lambda x, k: [read(update(x, 7, ROW), (Span(1), Span(2))), read(update(x, 8, ROW), CORNER)],
    "gather_as_slice": lambda x, k: build.gather(flipped(x), [constant([3, 1])]),
    "gather_of_splat": lambda x, k: build.gather(zeros(x), [broadcast(build.minimum(k, 2), (5,))]),
    "gather_through_view": lambda x, k: build.loop(3, [x], lambda i, y: [mul(y, last_of_row(y, i))]),
    "scatter_through_view": lambda x, k: build.loop(3, [x], lambda i, y: [with_column_set(y, i)]),
    "flatten_concatenation": lambda x, k: concatenate([concatenate([x, build.exp(x)]), read(x, ops.whole((0, 4))), x]),
    "concatenation_as_broadcast": lambda x, k: concatenate([read(x, ops.whole((3, 1)))] * 2, 1),
    "rejoin_slices": lambda x, k: concatenate([read(x, (Span(1), Span(0, 1, 1))), read(x, (Span(1), Span(1, 2, 1)))]),
    "slice_of_concatenation": lambda x, k: read(concatenate([x, build.exp(x)]), (Span(1, 3, 2), Span(1))),
    "convert_parts": lambda x, k: convert(concatenate([x, build.exp(x)]), "f4"),
    "concatenate_operands": lambda x, k: concatenate([add(x, 1), add(build.exp(x), 2)], 1),
    "concatenate_before_reshape": lambda x, k: concatenate(
        [build.emit(ops.RESHAPE, y, 1, 3, 4) for y in (x, mul(x, x))]
    ),
    "concatenation_as_pad": lambda x, k: concatenate([zeros(x), x], 1),
    "concatenation_of_pad": lambda x, k: concatenate([x, taller(x)]),
    "update_as_concatenation": lambda x, k: update(x, 7, (Span(1, 1, 1), Span(0, 4, 1))),
    "reduction_of_broadcast": lambda x, k: build.reduce(ops.ADD, broadcast(x, (5, 2, 3, 4)), [0, 2]),
    "reduction_of_pad": lambda x, k: build.reduce(ops.MAX, framed(x, -np.inf), [1]),
    "reduction_of_concatenation": lambda x, k: [
        build.reduce(ops.ADD, concatenate([x, add(x, n)]), [n]) for n in (0, 1)
    ],
    "reduction_of_transpose": lambda x, k: build.reduce(ops.ADD, transpose(reshape(x, (2, 3, 2)), (2, 0, 1)), [1]),
    "merge_reductions": lambda x, k: build.reduce(ops.ADD, build.reduce(ops.ADD, reshape(x, (2, 3, 2)), [1]), [1]),
    "dot_with_zeros": lambda x, k: build.matmul(zeros(x), constant(wave(4, 2))),
    "dot_with_zeros_unsafe": lambda x, k: build.matmul(zeros(x), flipped(x)),
    "dot_of_transpose": lambda x, k: build.matmul(flipped(x), x),
    "transpose_of_dot": lambda x, k: flipped(build.matmul(x, constant(wave(4, 2)))),
    "dot_of_reshapes": lambda x, k: build.dot(build.flatten(x), build.flatten(mul(x, x)), ([0], [0])),
    "dot_of_zero_pad": lambda x, k: build.matmul(framed(x), constant(wave(6, 2))),
    "dot_of_zero_pad_unsafe": lambda x, k: build.matmul(framed(x), rows(x, 6)),
    "dot_of_wide_zero_pad": lambda x, k: build.matmul(
        build.pad(rows(x, 20), 0, [Padding(9, 9), Padding(1, 1)]), rows(x, 6)
    ),
    "dot_of_concatenation": lambda x, k: [
        build.dot(
            concatenate([broadcast(y, (9, 9, 4, 12)) for y in (build.flatten(x), constant(wave(12)))], axis),
            constant(wave(9 * (1 + (axis == 0)), 9)),
            ([0, 1], [0, 1]),
        )
        for axis in (0, 2)
    ],
    "sum_of_batched_dot": lambda x, k: build.reduce(
        ops.ADD, build.dot(x, broadcast(x, (2, 3, 4)), ([1], [2]), ([0], [1])), [0]
    ),
    "sum_of_products_as_dot": lambda x, k: build.reduce(
        ops.ADD, mul(broadcast(flipped(x), (2, 4, 3)), broadcast(rows(x, 2), (2, 4, 3), (0, 1))), [1]
    ),
    "factor_out_of_dots": lambda x, k: sum_of_products(whole(x)),
    "factor_out_of_dots_unsafe": lambda x, k: sum_of_products(x),
}
