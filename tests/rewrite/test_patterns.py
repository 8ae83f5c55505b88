import numpy as np
import pytest

from tests.ir_support import build_for
from tests.support import assert_same, wave
from zymase.ir import build, ops
from zymase.ir.build import add, apply, broadcast, mul, read, reshape, transpose, update
from zymase.ir.core import constant
from zymase.ir.interpreter import interpret
from zymase.ir.ops import Span
from zymase.ir.printer import to_text
from zymase.ir.verifier import verify
from zymase.rewrite.matcher import PATTERNS, rewrite
from zymase.rewrite.passes import optimise

ROW, CORNER = (Span(1), Span(0, 4, 1)), (Span(0), Span(3))


def summed_over_counts(term, k):
    return build.loop(5, [k], lambda i, total: [add(total, build.convert(term(i), k.dtype))])


def positive(k):
    return build.lt(0, k)


def count_by_twos(x, stop):
    def step(i, go, y):
        return [build.lt(mul(add(i, 1), 2), stop), mul(y, x)]

    return build.loop(ops.NO_LIMIT, [build.lt(0, stop), x], step, ops.WHILE)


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
    "write_what_was_read": lambda x, k: update(x, read(x, ROW), ROW),
    "update_to_accumulate": lambda x, k: [update(x, f(read(x, ROW), 2), ROW) for f in (add, build.sub)],
    "loop_of_at_most_one_trip": lambda x, k: [build.loop(n, [x], lambda i, y: [mul(y, x)])[0] for n in (-1, 1)],
    "while_to_for": lambda x, k: build.loop(k, [constant(True), x], lambda i, go, y: [go, mul(y, x)], ops.WHILE),
    "count_trips_of_while": lambda x, k: count_by_twos(x, build.minimum(build.maximum(k, -9), 9)),
    "carry_in_closed_form": lambda x, k: build.loop(k, [x, k], lambda i, y, n: [y, add(n, 3)]),
    "same_result_on_both_sides": lambda x, k: build.branch(positive(k), lambda: [x, k], lambda: [x, add(k, 1)]),
    "branch_to_select": lambda x, k: build.branch(positive(k), lambda: [mul(k, k)], lambda: [k]),
}


def test_every_pattern_has_an_example():
    assert set(EXAMPLES) == set(PATTERNS)


@pytest.mark.parametrize("name", EXAMPLES)
def test_pattern_fires_alone_and_keeps_the_result(name):
    block = build_for(EXAMPLES[name], wave(3, 4), np.int64(0))
    rewritten = rewrite(block, [PATTERNS[name]])
    verify(rewritten)
    assert to_text(rewritten) != to_text(rewrite(block, []))
    for k in (0, 3):
        assert_same(interpret(rewritten, [wave(3, 4), k]), interpret(block, [wave(3, 4), k]))


@pytest.mark.parametrize("name", EXAMPLES)
def test_default_pipeline_keeps_nans_infinities_and_signed_zeros(name):
    x = np.resize([np.nan, np.inf, -0.0, 0.0, -2.0], (3, 4))
    block = build_for(EXAMPLES[name], x, np.int64(0))
    for got, want in zip(interpret(optimise(block), [x, 2]), interpret(block, [x, 2]), strict=True):
        assert_same(got, want)
