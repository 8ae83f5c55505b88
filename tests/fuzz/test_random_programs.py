import collections

import hypothesis

from tests.fuzz.checks import Checker
from tests.fuzz.programs import Tangle, programs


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
    tally = check_programs(programs(size=4), 12)
    assert tally["programs refused"] <= tally["programs"] / 5
    assert tally["derivatives discarded"] < tally["derivatives compared"] / 10


def test_programs_that_tangle_their_arrays_are_right_or_refused():
    tally = check_programs(programs(size=6, writer=Tangle), 60, only=("values", "interpreter"))
    assert 0 < tally["programs refused"] < tally["programs"] / 2
