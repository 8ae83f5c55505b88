import collections

import hypothesis

from tests.fuzz.checks import Checker
from tests.fuzz.programs import programs


def test_random_programs_agree_with_numpy_and_finite_differences():
    tally = collections.Counter()

    @hypothesis.settings(max_examples=15, derandomize=True, deadline=None, phases=[hypothesis.Phase.generate])
    @hypothesis.given(programs(size=4))
    def check(source):
        hypothesis.note(source)
        Checker(source, tally).run()

    check()
    assert tally["programs refused"] <= tally["programs"] / 5
    assert tally["derivatives discarded"] < tally["derivatives compared"] / 20
