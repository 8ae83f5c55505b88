import itertools
import operator

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ir_support import build_for
from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import as_value

BINARY = {
    ops.ADD: operator.add,
    ops.SUB: operator.sub,
    ops.MUL: operator.mul,
    ops.MIN: min,
    ops.MAX: max,
    ops.FLOOR_DIV: lambda a, b: a // b if b else 0,
    ops.MOD: lambda a, b: a % b if b else 0,
}

expressions = st.recursive(
    st.sampled_from("nij") | st.integers(-3, 4),
    lambda inner: st.tuples(st.sampled_from(list(BINARY)), inner, inner),
    max_leaves=5,
)


def evaluate(expression, names, apply):
    if isinstance(expression, tuple):
        return apply(expression[0], *(evaluate(part, names, apply) for part in expression[1:]))
    return names.get(expression, expression)


def in_triangular_nest(ask):
    """Return `ask(names)`, called inside `for i in range(n): for j in range(i):`."""
    answers = []

    def body(small):
        n = build.convert(small, np.int64)
        return build.loop(
            n, [], lambda i: build.loop(i, [], lambda j: answers.append(ask({"n": n, "i": i, "j": j})) or [])
        )

    build_for(body, np.int8(0))
    return answers[0]


def proves(low, high, given=None):
    def ask(names):
        def value(expression):
            return as_value(evaluate(expression, names, build.emit))

        if given:
            current().ranges.assume(build.lt(value(given[0]), value(given[1])), given[2])
        return current().ranges.at_most(value(low), value(high))

    return in_triangular_nest(ask)


def test_counters_are_bounded_through_their_limits():
    assert proves((ops.ADD, "j", 2), "n")
    assert not proves((ops.ADD, "j", 3), "n")


def test_a_branch_adds_facts():
    assert proves(1, "j", given=(0, "j", True))
    assert not proves(1, "j", given=(0, "j", False))


def test_division_and_modulo_have_bounds():
    assert proves((ops.MUL, (ops.FLOOR_DIV, "i", 2), 2), "i")
    assert proves((ops.MOD, (ops.ADD, "i", 1), 7), 6)


def test_a_sum_that_may_wrap_is_not_trusted():
    def body(k):
        assert not current().ranges.at_most(k, build.add(k, 1))
        return k

    build_for(body, np.int64(0))


@settings(max_examples=600, deadline=None, derandomize=True)
@given(expressions, expressions, st.none() | st.tuples(expressions, expressions, st.booleans()))
def test_whatever_is_proved_is_true(low, high, condition):
    proved = proves(low, high, condition)
    for j, i, n in itertools.combinations(range(8), 3):

        def number(expression, names={"n": n, "i": i, "j": j}):  # noqa: B006
            return evaluate(expression, names, lambda op, a, b: BINARY[op](a, b))

        reached = condition is None or (number(condition[0]) < number(condition[1])) == condition[2]
        assert not (proved and reached) or number(low) <= number(high)
