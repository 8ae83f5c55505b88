"""Each name of a real Enzyme-JAX pipeline, chosen alone, on StableHLO."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import zymase as zy
from tests.rewrite.stablehlo_text import (
    barrier,
    branch,
    broadcast,
    compare,
    concatenate,
    conj,
    const,
    convert,
    dot,
    each,
    first_of_pair,
    iota,
    module,
    op,
    op_names,
    pad,
    part,
    reshape,
    reverse,
    set_row,
    take_rows,
    total,
    transpose,
    update,
    window,
)
from tests.stablehlo_support import by_xla
from tests.support import assert_same, wave
from zymase.api.modules import optimise_in_place
from zymase.rewrite import pipeline
from zymase.rewrite.enzyme_names import DONE_ANYWAY
from zymase.stablehlo.source import parsed

PIPELINE = (Path(__file__).parents[2] / "benchmarks" / "enzyme_pipeline.txt").read_text()
NAMES = set(re.findall(r"(\w+)<", PIPELINE))

add, mul, exp = (partial(each, name) for name in ("add", "multiply", "exponential"))
BINARY = {"add": "add", "subtract": "subtract", "mul": "multiply", "div": "divide"}
EXTREMA = {"min": "minimum", "max": "maximum"}
UNARY = {"sqrt": "sqrt", "cos": "cosine", "sin": "sine", "tanh": "tanh", "exp": "exponential", "negate": "negate"}


def table():
    return const(2 + wave(3, 4).round(2))


def tall_pad(x, fill=0):
    return pad(x, (1, 1), fill=fill)


def index(*numbers):
    return const(numbers, dtype=np.int32)


def twice(make):
    return lambda x, y: [make(x, y), make(x, y)]


def _binary_cases(name, spelled):
    f = partial(each, spelled)
    yield f"cse_{name}", (twice(f), spelled)
    yield f"binop_pad_pad_{name}", (lambda x, y: f(tall_pad(x, 1), tall_pad(y, 2)), f"{spelled} pad")
    if name in BINARY:
        yield f"binop_const_pad_{name}", (lambda x: f(tall_pad(x), 3), f"{spelled} pad")
        yield f"bin_broadcast_splat_{name}", (lambda s: f(broadcast(s, (3, 4)), 3), f"{spelled} broadcast_in_dim")
    else:
        yield f"{name}_simplify", (lambda x: [f(x, x), f(table(), 2)], "")
    if name in ("add", "mul"):
        yield (
            f"concat_push_binop_{name}",
            (lambda x, y: concatenate(f(x, y), f(y, x)), f"concatenate concatenate {spelled}"),
        )
        yield (
            f"binop_binop_pad_pad_{name}",
            (lambda tall, x, y: f(f(tall, tall_pad(x)), tall_pad(y)), f"{spelled} pad {spelled}"),
        )


# For each name, a function, and the ops that are left of it.
CASES = {
    **{key: case for pair in (BINARY | EXTREMA).items() for key, case in _binary_cases(*pair)},
    **{
        f"{name}_simplify": (
            partial(lambda f: lambda: [f(table()), f(const(2, (50, 50)))], partial(each, spelled))(),
            "",
        )
        for name, spelled in UNARY.items()
    },
    "cse_broadcast_in_dim": (twice(lambda x, y: broadcast(x, (2, 3, 4), (1, 2))), "broadcast_in_dim"),
    "cse_slice": (twice(lambda x, y: part(x, (1, 2))), "slice"),
    "cse_transpose": (twice(lambda x, y: transpose(x)), "transpose"),
    "cse_convert": (twice(lambda x, y: convert(x, "f4")), "convert"),
    "cse_pad": (twice(lambda x, y: tall_pad(x)), "pad"),
    "cse_dot_general": (twice(lambda x, y: dot(x, y, [1], [1])), "dot_general"),
    "cse_reshape": (twice(lambda x, y: reshape(x, 12)), "reshape"),
    "cse_neg": (twice(lambda x, y: each("negate", x)), "negate"),
    "cse_concatenate": (twice(concatenate), "concatenate"),
    "compare_op_canon": (lambda n: [compare(n, n, "GE"), compare(table(), table(), "LT")], ""),
    "select_op_canon": (lambda x, y: op("select", [const(True, (3, 4), bool), x, y], x.like), ""),
    "real_op_canon": (lambda x, y: each("real", each("complex", x, y, dtype=complex), dtype=float), ""),
    "imag_op_canon": (lambda x, y: each("imag", each("complex", x, y, dtype=complex), dtype=float), ""),
    "add_simplify": (lambda x: add(x, 0), ""),
    "sub_simplify": (lambda x: each("subtract", const(0, (3, 4)), each("subtract", x, 0)), "negate"),
    "mul_simplify": (lambda x: [mul(x, 1), mul(x, 0)], ""),
    "div_simplify": (lambda x: [each("divide", x, 1), each("divide", const(0, (3, 4)), x)], ""),
    "rem_simplify": (lambda n: [each("remainder", n, 1), each("remainder", table(), 2)], ""),
    "pow_simplify": (lambda y: each("power", y, 0.5), "sqrt"),
    "and_simplify": (lambda n: [each("and", n, 0), each("and", n, -1)], ""),
    "or_simplify": (lambda n: [each("or", n, 0), each("or", n, -1)], ""),
    "shift_right_logical_simplify": (
        lambda n: [each("shift_right_logical", x, k) for x, k in ((n, 0), (index(-8, 8), 1))],
        "",
    ),
    "const_prop_through_barrier": (lambda x: barrier(table(), x)[0], ""),
    "convert_op_canon": (lambda x: convert(x, "f8"), ""),
    "convert_simplify": (lambda: convert(table(), "f4"), ""),
    "convert_convert_float": (lambda x: convert(convert(x, "f4"), "f8"), ""),
    "convert_concat": (lambda x, y: convert(concatenate(x, y), "i4"), "convert convert concatenate"),
    "broadcast_in_dim_op_canon": (lambda x: broadcast(x, (3, 4), (0, 1)), ""),
    "broadcast_in_dim_simplify": (lambda: broadcast(table(), (2, 3, 4), (1, 2)), ""),
    "broadcast_to_reshape": (lambda x: broadcast(x, (3, 1, 4), (0, 2)), "reshape"),
    "broadcast_reshape": (lambda x: broadcast(reshape(x, 3, 1, 4), (3, 5, 4), (0, 1, 2)), "broadcast_in_dim"),
    "iota_simplify": (lambda: iota((3, 4), 1), ""),
    "transpose_simplify": (lambda x: [transpose(x, (0, 1)), transpose(table())], ""),
    "transpose_is_reshape": (lambda row: transpose(row), "reshape"),
    "reshape_op_canon": (lambda x: reshape(x, 3, 4), ""),
    "reshape_simplify": (lambda: [reshape(table(), 12), reshape(const(2, (50, 50)), 2500)], ""),
    "merge_consecutive_reshapes": (lambda x: reshape(reshape(x, 12), 2, 6), "reshape"),
    "reshape_iota": (lambda: [reshape(iota((2000,)), 1, 2000), reshape(iota((12,)), 3, 4)], "iota"),
    "reshape_empty_broadcast": (lambda x: reshape(broadcast(x, (6, 3, 4), (1, 2)), 2, 3, 3, 4), "broadcast_in_dim"),
    "reorder_elementwise_and_shape_op": (lambda x: exp(transpose(x)), "exponential transpose"),
    "noop_slice": (lambda x: part(x, (0, 3)), ""),
    "slice_simplify": (lambda: part(table(), (1, 3)), ""),
    "slice_slice": (lambda x: part(part(x, (1, 3), (0, 4, 2)), (1, 2)), "slice"),
    "slice_elementwise": (lambda x: part(exp(x), (1, 2)), "slice exponential"),
    "slice_pad": (lambda x: part(tall_pad(x), (0, 2)), "slice pad"),
    "slice_concat": (lambda x, y: part(concatenate(x, y), (2, 4)), "slice slice concatenate"),
    "slice_dot_general": (lambda x, wide: part(dot(x, wide), (1, 2)), "slice dot_general"),
    "slice_of_dynamic_update": (
        lambda x, row: [part(update(x, y, 1, 0), span) for y, span in ((row, (1, 2)), (exp(row), (2, 3)))],
        "slice",
    ),
    "slice_reshape_slice": (lambda x: part(reshape(part(x, (1, 3)), 2, 2, 2), (1, 2)), "slice reshape"),
    "slice_reshape_concat": (lambda x, y: part(reshape(concatenate(x, y), 6, 2, 2), (3, 6)), "reshape"),
    "slice_reshape_elementwise": (lambda x: part(reshape(exp(x), 3, 2, 2), (1, 2)), "slice exponential reshape"),
    "slice_reshape_transpose": (lambda x: part(reshape(transpose(x), 4, 1, 3), (1, 3)), "slice transpose reshape"),
    "slice_reshape_dot_general": (
        lambda x, wide: part(reshape(dot(x, wide), 3, 2, 3), (1, 2)),
        "slice dot_general reshape",
    ),
    "slice_reshape_pad": (lambda x: part(reshape(tall_pad(x), 5, 2, 2), (0, 2)), "slice pad reshape"),
    "dynamic_update_slice_elim": (lambda x, y, k: update(x, y, k, k), ""),
    "dynamic_update_to_concat": (lambda x, row: update(x, row, 1, 0), "slice slice concatenate"),
    "gather_op_canon": (lambda x: take_rows(x, index([0], [2])), "slice"),
    "gather_simplify": (lambda n: take_rows(const(2, (3, 4)), part(n, (0, 3), (0, 1))), ""),
    "concatenate_op_canon": (lambda: concatenate(table(), table()), ""),
    "concat_const_prop": (lambda: concatenate(const(1, (3, 4)), const(2, (3, 4))), ""),
    "concat_fuse": (lambda x, y: concatenate(concatenate(x, y), x), "concatenate"),
    "concat_to_broadcast": (lambda row: concatenate(row, row, row), "broadcast_in_dim"),
    "concat_to_pad": (lambda x: concatenate(x, const(0, (2, 4))), "pad"),
    "concat_pad": (lambda x, y: concatenate(pad(x, (2, 0)), y), "concatenate pad"),
    "concat_appending_reshape": (
        lambda x, y: concatenate(reshape(x, 1, 3, 4), reshape(y, 1, 3, 4)),
        "concatenate reshape",
    ),
    "pad_simplify": (lambda x: [pad(x), tall_pad(table())], ""),
    "negative_pad_to_slice": (lambda x: pad(x, (-1, 0)), "slice"),
    "pad_pad": (lambda x: tall_pad(tall_pad(x)), "pad"),
    "pad_reshape_pad": (lambda x: tall_pad(reshape(tall_pad(x), 20)), "reshape pad"),
    "transpose_pad": (lambda x: transpose(tall_pad(x)), "transpose pad"),
    "broadcast_pad": (lambda x: broadcast(tall_pad(x), (5, 2, 4), (0, 2)), "broadcast_in_dim pad"),
    "mul_zero_pad": (lambda x, tall: mul(tall, tall_pad(x)), "slice multiply pad"),
    "div_zero_pad": (lambda x, tall: each("divide", tall_pad(x), tall), "slice divide pad"),
    "zero_product_reshape_pad": (
        lambda x, wide: mul(reshape(pad(x, (0, 3)), 4, 6), wide),
        "reshape slice multiply pad",
    ),
    "binop_const_reshape_pad": (lambda x: add(reshape(tall_pad(x), 20), 3), "reshape add pad"),
    "unary_pad_push_convert": (lambda x: convert(tall_pad(x, 1), "f4"), "convert pad"),
    "unary_pad_push_tanh": (lambda x: each("tanh", tall_pad(x, 1)), "tanh pad"),
    "unary_pad_push_exp": (lambda x: exp(tall_pad(x)), "exponential pad"),
    "add_pad_pad_to_concat": (lambda x, y: add(pad(x, (3, 0)), pad(y, (0, 3))), "concatenate"),
    "reduce_to_reshape": (lambda row: total(row, 0), "reshape"),
    "reduce_concat": (lambda x, y: total(concatenate(x, y), 0), "reduce reduce add"),
    "reduce_pad": (lambda x: total(tall_pad(x), 0), "reduce"),
    "broadcast_reduce": (lambda x: total(broadcast(x, (5, 3, 4), (1, 2)), 0), "multiply"),
    "dot_general_simplify": (lambda x: dot(x, const(0, (4, 2))), ""),
    "dot_transpose": (lambda x, y: dot(x, transpose(y)), "dot_general"),
    "transpose_dot_reorder": (lambda x, wide: transpose(dot(x, wide)), "dot_general"),
    "dot_reshape_dot": (lambda x, y: dot(reshape(x, 12), reshape(y, 12), [0], [0]), "dot_general"),
    "dot_reshape_pad": (lambda x, wide: dot(reshape(pad(x, (0, 3)), 4, 6), wide, [0], [0]), "reshape pad dot_general"),
    "pad_dot_general": (lambda x, tall: dot(tall_pad(x), tall, [0], [0]), "slice dot_general"),
    "dynamic_reshape_op_canon": (lambda x: op("dynamic_reshape", [x, index(2, 6)], np.zeros((2, 6))), "reshape"),
    "get_dimension_size_op_canon": (lambda x: op("get_dimension_size", [x], np.int32(0), "dimension = 1 : i64"), ""),
    "get_tuple_element_op_canon": (first_of_pair, ""),
    "noop_reduce_op_canon": (lambda x: total(x), ""),
    "empty_reduce_op_canon": (lambda x: total(part(x, (0, 0)), 0), ""),
    "zero_extent_tensor_canon": (lambda x: exp(part(x, (0, 0))), ""),
    "dynamic_slice_to_static": (
        lambda x: op(
            "dynamic_slice", [x, *[const(1, dtype=np.int32)] * 2], np.zeros((2, 2)), "slice_sizes = array<i64: 2, 2>"
        ),
        "slice",
    ),
    "scatter_to_dynamic_update_slice": (lambda x, row: set_row(x, row, index(1)), "dynamic_update_slice"),
}


def joined(x, y):
    return exp(each("complex", x, y, dtype=complex))


# The same for names that the pipeline lacks.
FURTHER_CASES = {
    "cse_dynamic_slice": (lambda x, k: [window(x, k, 2, 2) for _ in "ab"], "dynamic_slice"),
    "cse_dynamic_update_slice": (lambda x, row, k: [update(x, row, k, k) for _ in "ab"], "dynamic_update_slice"),
    "cse_reverse": (twice(lambda x, y: reverse(x, 0)), "reverse"),
    "clamp_const_prop": (lambda: each("clamp", const(2, (3, 4)), table(), 2.5), ""),
    "noop_reverse": (lambda row: reverse(row, 0), ""),
    "reverse_transpose": (lambda x: reverse(transpose(x), 0), "reverse transpose"),
    "reshape_insertions_broadcast_in_dim_simplify": (
        lambda x: reshape(broadcast(x, (5, 3, 4), (1, 2)), 5, 1, 3, 4),
        "broadcast_in_dim",
    ),
    "dynamic_slice_simplify": (lambda k: window(const(2, (3, 4)), k, 2, 2), ""),
    "transpose_iota": (lambda: transpose(iota((300, 40))), "iota"),
    "broadcast_iota": (lambda: broadcast(iota((300,)), (300, 40), (0,)), "iota"),
    "full_reduce_reshape_or_transpose": (lambda x: total(transpose(x), 0, 1), "reduce"),
    "real_conj_simplify": (lambda x, y: each("real", conj(joined(x, y)), dtype=float), "complex exponential real"),
    "negate_imag_conj": (
        lambda x, y: each("negate", each("imag", conj(joined(x, y)), dtype=float)),
        "complex exponential imag",
    ),
    "conj_real": (lambda x: convert(conj(x), "f8"), ""),
    "if_inline": (lambda x, y: branch("if", const(True, dtype=bool), lambda: exp(x), lambda: y), "exponential"),
    "case_to_if": (lambda x, y, k: branch("case", k, lambda: x, lambda: y), "convert compare if"),
}

# For each name, the shapes in a chain of dynamic broadcasts, their other operands, and the ops that are left.
DYNAMIC_CASES = {
    "dynamic_broadcast_in_dim_op_not_actually_dynamic": (
        ["3", "?x?"],
        ["%fixed, dims = [1]"],
        "broadcast_in_dim convert",
    ),
    "chained_dynamic_broadcast_in_dim_canonicalization": (
        ["?", "?", "?x?"],
        ["%one, dims = [0]", "%two, dims = [1]"],
        "dynamic_broadcast_in_dim",
    ),
    "dynamic_broadcast_in_dim_all_dims_non_expanding": (
        ["?", "?"],
        ["%one, dims = [0] {known_nonexpanding_dimensions = array<i64: 0>}"],
        "",
    ),
}


def dynamic_module(shapes, broadcasts):
    types = [f"tensor<{shape}xf64>" for shape in shapes]
    lines = [
        f"%x{k + 1} = stablehlo.dynamic_broadcast_in_dim %x{k}, {rest}"
        f" : ({types[k]}, tensor<{shapes[k + 1].count('?')}xi32>) -> {types[k + 1]}"
        for k, rest in enumerate(broadcasts)
    ]
    return f"""func.func @main(%x0: {types[0]}, %one: tensor<1xi32>, %two: tensor<2xi32>) -> {types[-1]} {{
      %fixed = stablehlo.constant dense<[2, 3]> : tensor<2xi32>
      {" ".join(lines)}
      return %x{len(lines)} : {types[-1]}
    }}"""


def choosing(*choices):
    return f"enzyme-hlo-generate-td{{patterns={';'.join(choices)}}},transform-interpreter,enzyme-hlo-remove-transform"


def optimised(text, passes):
    fired = Counter()
    with parsed(text) as source:
        optimise_in_place(source, pipeline.parse(passes), fired)
        return source.written(), fired


def assert_same_results(after, before, args):
    pairs = zip(*(zy.hlo_call(*args, source=text, backend="interpreter") for text in (after, before)), strict=True)
    for got, want in pairs:
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-12, strict=True)


def test_every_name_of_the_pipeline_has_a_case():
    assert len(NAMES) == 132
    assert set(CASES) | set(DYNAMIC_CASES) == NAMES


@pytest.mark.parametrize("name", CASES | FURTHER_CASES)
def test_a_name_does_its_rewrite_alone_and_keeps_the_result(name):
    example, left = (CASES | FURTHER_CASES)[name]
    before, args = module(example)
    after, fired = optimised(before, choosing(name))
    assert op_names(after) == left != op_names(before)
    assert bool(fired[name]) == (name not in DONE_ANYWAY)
    assert_same_results(after, before, args)


@pytest.mark.parametrize("name", DYNAMIC_CASES)
def test_import_simplifies_a_dynamic_broadcast(name):
    *chain, left = DYNAMIC_CASES[name]
    assert op_names(zy.optimize_module(dynamic_module(*chain), choosing(name))) == left


@pytest.mark.parametrize("passes", [PIPELINE, "enzyme-hlo-opt", None], ids=["real", "every-pattern", "default"])
def test_a_whole_pipeline_keeps_the_result_of_every_case(passes):
    assert not pipeline.parse(passes).idle
    for example, _ in CASES.values():
        before, args = module(example)
        assert_same_results(zy.optimize_module(before, passes), before, args)


OUTWARD = {
    "iota then reshape": (lambda: reshape(iota((12,)), 3, 1, 4), "", ""),
    "pad then reshape": (
        lambda x: exp(reshape(tall_pad(x), 5, 2, 2)),
        "exponential reshape pad",
        "reshape exponential pad",
    ),
    "broadcast of a pad": (CASES["broadcast_pad"][0], *["broadcast_in_dim pad"] * 2),
    "elementwise product": (CASES["mul_zero_pad"][0], "slice multiply pad", "pad multiply"),
    "padded rows": (lambda x, wide: dot(tall_pad(x), wide), "dot_general pad", "pad dot_general"),
    "padded sum": (CASES["pad_dot_general"][0], "slice dot_general", "pad dot_general"),
    "finite constant": (lambda x: dot(tall_pad(x), table(), [1], [1]), *["dot_general pad"] * 2),
}


@pytest.mark.parametrize("name", OUTWARD)
def test_no_work_is_done_on_padding_unless_that_could_hide_a_nan(name):
    example, *left = OUTWARD[name]
    before, args = module(example)
    for passes, wanted in zip((PIPELINE, None), left, strict=True):
        after = zy.optimize_module(before, passes)
        assert op_names(after) == wanted
        assert_same(by_xla(after, *args), by_xla(before, *args))


def test_an_argument_sets_the_limit_of_folding_or_lets_a_product_pad_its_result():
    small, rows = module(lambda: iota((12,)))[0], module(OUTWARD["padded rows"][0])[0]
    assert [op_names(zy.optimize_module(small, choosing(f"iota_simplify({n})"))) for n in (11, 12)] == ["iota", ""]
    products = [op_names(zy.optimize_module(rows, choosing(f"pad_dot_general({n})"))) for n in (0, 1)]
    assert products == ["pad dot_general", "dot_general pad"]
