import collections

import hypothesis

from tests.fuzz import integers
from tests.fuzz.checks import Checker
from tests.fuzz.programs import QUICK_SIZES, Tangle, programs


def check_programs(strategy, count, only=None):
    tally = collections.Counter()

    @hypothesis.settings(max_examples=count, derandomize=True, deadline=None, phases=[hypothesis.Phase.generate])
    @hypothesis.given(strategy)
    def check(source):
        hypothesis.note(source)
        Checker(source, tally).run(only)

    check()
    return tally


def test_random_programs_agree_with_numpy_and_finite_differences():
    tally = check_programs(programs(budget=4, sizes=QUICK_SIZES), 10)
    assert tally["programs refused"] <= tally["programs"] / 5
    assert tally["derivatives discarded"] < tally["derivatives compared"] / 10


def test_programs_that_tangle_their_arrays_are_right_or_refused():
    tally = check_programs(programs(writer=Tangle, sizes=QUICK_SIZES), 60, only=("values", "interpreter"))
    assert tally["programs refused"] < tally["programs"] / 2


def test_integers_of_mixed_types_are_right_or_refused():
    tally = integers.check(range(40), "interpreter")
    assert tally["refused"] < tally["right"] / 10
