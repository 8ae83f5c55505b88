from collections import Counter

import numpy as np
import pytest

from tests.ir_support import build_for, count
from tests.rewrite import manual
from tests.rewrite.examples import EXAMPLES, flipped, framed
from tests.rewrite.test_enzyme_names import FURTHER_CASES, NAMES, choosing
from tests.support import assert_same, wave
from zymase import ZymaseError
from zymase.ir import build, ops
from zymase.ir.core import Constant, constant
from zymase.ir.interpreter import interpret
from zymase.ir.ops import Padding, Span
from zymase.rewrite import catalogue, enzyme_names, matcher, pipeline
from zymase.rewrite.pipeline import parse
from zymase.rewrite.syntax import Choice

X = wave(3, 4)


def run(text, body, *args):
    block, fired = build_for(body, *args), Counter()
    rewritten = parse(text).run(block, fired)
    assert_same(interpret(rewritten, args), interpret(block, args))
    return rewritten, fired


@pytest.mark.parametrize(
    ("text", "inlines", "drops_symbols"),
    [
        (None, True, True),
        ("", False, False),
        (" cse ,\r\n symbol-dce, ", False, True),
        ("\ufeffbuiltin.module(inline{default-pipeline=canonicalize max-iterations=4}, func.func(cse))", True, False),
        ('mark-func-memory-effects,enzyme{postpasses="arith-raise{stablehlo=true},cse"},enzyme-batch', False, False),
    ],
)
def test_a_pipeline_says_what_the_reader_of_a_module_must_do(text, inlines, drops_symbols):
    assert (parse(text).inlines, parse(text).drops_symbols) == (inlines, drops_symbols)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("canonicalise", "no pass 'canonicalise'; did you mean 'canonicalize'"),
        (choosing("slice_pda<16>"), "no pattern 'slice_pda'; did you mean 'slice_pad'"),
        ("enzyme-hlo-generate-td{pattern=pad_pad}", "needs the option patterns="),
        ("enzyme-hlo-generate-td{patterns=pad_pad}", "no transform-interpreter"),
        ("enzyme-hlo-generate-td{patterns=pad_pad slice_pad},transform-interpreter", "no option .* 'slice_pad'"),
        ("enzyme-hlo-opt{no_nans=true}", "did you mean 'no_nan'"),
        ("enzyme-hlo-opt{no_nan=perhaps}", "no_nan must be a whole number, true or false"),
        (choosing("pad_pad<high>"), "a pattern is written"),
        (choosing("iota_simplify(1e3)"), "an argument of iota_simplify must be a whole number"),
        ("inline{max-iterations=4", "lacks a '}'"),
        ("cse)", r"unmatched '\)'"),
        ('enzyme{postpasses="cse}', "unmatched '\"'"),
        ("cse canonicalize", "a pass is written"),
        ("inline{=4}", "an option is written"),
        ("any(" * 5000 + ")" * 5000, "nests more than 16 deep"),
        (["cse"], "a pipeline is a string"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_pipeline_is_refused_with_its_cause(text, message):
    with pytest.raises(ZymaseError, match=message):
        parse(text)


def test_a_lenient_parse_lists_what_it_skips_and_what_does_nothing():
    parsed = parse(f"fold-laundry,{choosing('pad_pad', 'pad_pda', 'widen_wrap', 'slice_licm(0)')}", lenient=True)
    assert (parsed.skipped, parsed.idle) == (["fold-laundry", "pad_pda"], ["widen_wrap"])


def test_only_the_chosen_patterns_fire_and_are_counted():
    def body(x):
        return flipped(flipped(framed(framed(framed(x)))))

    rewritten, fired = run(choosing("pad_pad"), body, X)
    assert (count(rewritten, ops.PAD), count(rewritten, ops.TRANSPOSE), fired) == (1, 2, {"pad_pad": 2})


def test_the_pattern_with_the_greater_benefit_fires():
    for low, high in (("unary_pad_push_exp", "elementwise_pad"), ("elementwise_pad", "unary_pad_push_exp")):
        assert run(choosing(f"{low}<1>", f"{high}<2>"), lambda x: build.exp(framed(x)), X)[1] == {high: 1}


def test_nans_are_assumed_away_only_on_request():
    texts = ["enzyme-hlo-opt", choosing("no_nan_self_sub_simplify(0)")]
    texts += ["enzyme-hlo-opt{no_nan=true}", choosing("no_nan_self_sub_simplify(1)")]
    assert [count(run(text, lambda x: build.sub(x, x), X)[0], ops.SUB) for text in texts] == [1, 1, 0, 0]


def test_every_name_that_selects_a_pattern_selects_ops_that_it_has_a_rule_for():
    for uses in enzyme_names.SELECTIONS.values():
        assert all(set(use.roots) <= set(matcher.PATTERNS[use.pattern].roots) for use in uses)
    assert catalogue.IDLE.isdisjoint({*enzyme_names.SELECTIONS, *enzyme_names.DONE_ANYWAY, *enzyme_names.PASS_NAMES})
    assert {line.split()[0] for line in catalogue.listing().splitlines()} == catalogue.NAMES


def test_patterns_that_undo_each_other_stop():
    def body(x):
        return [build.exp(build.emit(ops.RESHAPE, x := build.neg(x), 3, 1, 4)) for _ in range(1500)]

    _, fired = run(choosing("reshape_of_unit_axes", "broadcast_to_reshape"), body, X)
    assert fired["broadcast_to_reshape"] > 1500 < fired["reshape_of_unit_axes"]
    assert fired.total() < 4 * (1000 + matcher.FIRINGS_PER_OP * 4500)


def test_firings_grow_linearly_where_each_slice_could_move_through_all_the_ops_before_it():
    def firings(length):
        def body(x):
            for _ in range(length):
                x = build.read(build.neg(build.exp(x)), (Span(1, x.shape[0] - 1, 1),))
            return x

        return run(choosing("slice_elementwise", "slice_slice"), body, wave(length + 1))[1].total()

    assert firings(800) < 2.5 * firings(400)


def test_folding_never_makes_a_large_constant():
    def body():
        huge = build.pad(constant(wave(2)), 1, [Padding(10**12, 0)])
        kernel = constant(wave(2, 1, 1, 1))
        sliding = (ops.Sliding(stride=10**12, padding=Padding(10**12, 0)),)
        return [
            build.reduce(ops.ADD, huge),
            build.iota((10**12,)),
            build.emit(ops.CONVOLVE, constant(wave(1, 2, 1, 1)), kernel, sliding=sliding),
        ]

    for text in (None, "enzyme-hlo-opt{max_constant_expansion=1000000000000000}", choosing(f"iota_simplify({10**15})")):
        rewritten = parse(text).run(build_for(body))
        assert not any(isinstance(x, Constant) for x in rewritten.results)


def siblings(x, a, b, v):
    return [build.dot(x, w, ([1], [0])) for w in (a, b, v, build.neg(v))]


def test_products_that_share_an_operand_merge_on_request_or_where_it_pays():
    def dots(text, rows, inner):
        args = wave(rows, inner), wave(inner, 2, phase=1), wave(inner, 3, phase=2), wave(inner, phase=3)
        return count(
            run(text, lambda x, a, b, v: siblings(x, a, b, v) + siblings(x, a, b, build.exp(v))[2:3], *args)[0], ops.DOT
        )

    assert (dots(None, 5, 4), dots("merge-products", 5, 4), dots(None, 200, 100)) == (5, 4, 3)


def test_the_manual_lists_the_catalogue_as_it_is():
    text = manual.PAGE.read_text()
    assert text == manual.current_text(), "run `python -m tests.rewrite.manual`"
    assert all(f"`{name}`" in text for name in pipeline._PASSES)


def operands_for(definition, array):
    kind = next(kind for kind in "fic" if kind in definition.kinds)
    x = build.convert(array, {"f": "f8", "i": "i4", "c": "c16"}[kind])
    return [build.lt(array, 0), x, build.neg(x)] if definition is ops.SELECT else [x] * definition.arity


def uses_of_every_op(x, k):
    """Apply each elementwise op that some name selects, twice to an argument and once to a constant."""
    named = {root for uses in enzyme_names.SELECTIONS.values() for use in uses for root in use.roots}
    plain = [op for op in matcher.ELEMENTWISE if op in named and op not in (ops.CONVERT, ops.SATURATE)]
    on_x = [build.emit(op, *operands) for op in plain for operands in [operands_for(op, x)] * 2]
    return on_x + [build.emit(op, *[constant(np.arange(1, 5), y.dtype) for y in operands_for(op, x)]) for op in plain]


def uses_of_arrays(x, k):
    table, rows = constant(X), [constant([2, 0, 0])]
    moves = [(build.gather(y, rows), build.scatter(y, y, rows), build.reduce(ops.ADD, y, [0])) for y in (x, x, table)]
    return [
        *sum(moves, ()),
        build.both(*(framed(build.lt(x, n)) for n in (0, 1))),
        build.iota((3,)),
        build.iota((3,)),
        build.update(table, 0, ops.whole((1, 1))),
        build.invert(build.invert(k)),
        build.add(x, build.neg(x)),
    ]


def test_each_further_name_of_enzymes_fires_on_some_example_and_keeps_its_result():
    blocks = [build_for(body, X, np.int64(0)) for body in (*EXAMPLES.values(), uses_of_arrays, uses_of_every_op)]
    idle = []
    for name in enzyme_names.SELECTIONS.keys() - NAMES - FURTHER_CASES.keys():
        patterns = catalogue.select([Choice(name, arguments=(1,) * name.startswith("no_nan"))])
        for block in (block for block in blocks if any(op.definition in patterns[0].roots for op in block.walk())):
            rewritten = matcher.rewrite(block, patterns, fired := Counter())
            if fired:
                assert_same(interpret(rewritten, [X, 2]), interpret(block, [X, 2]), name)
                break
        else:
            idle.append(name)
    assert idle == []


def test_enzymes_names_for_loops_lift_and_raise():
    def body(x):
        def step(i, total):
            return [build.add(total, build.mul(build.exp(x), build.convert(i, float)))]

        return build.loop(9, [x], step)

    lifted = run(choosing("elementwise_licm(0)"), body, X)[0]
    assert [count(block, ops.EXP) for block in (lifted, lifted.ops[-1].regions[0])] == [1, 0]
    for name in (name for name, each in enzyme_names.PASS_NAMES.items() if each == "raise-loops"):
        assert count(run(choosing(name), body, X)[0], ops.FOR) == 0
