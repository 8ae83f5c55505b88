import importlib
from pathlib import Path

import numpy as np
import pytest

from tests.support import assert_like_numpy, assert_right_derivatives

TOPICS = sorted(path.stem for path in Path(__file__).with_name("cases").glob("*.py"))
CASES = [case for topic in TOPICS for case in importlib.import_module(f"tests.trace.library.cases.{topic}").CASES]


def name_of(case):
    first = case.covers[0] if isinstance(case.covers, tuple | list) else case.covers
    return getattr(first, "__name__", first)


def weighted_sum(result):
    if isinstance(result, tuple | list):
        return sum(weighted_sum(part) for part in result)
    flat = np.ravel(result)
    weights = np.cos(np.arange(flat.size))
    return np.sum(flat.real * weights) + np.sum(flat.imag * weights**2)


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_gives_what_the_real_function_gives(case):
    assert_like_numpy(case.call, case.args)


@pytest.mark.parametrize("case", [case for case in CASES if case.smooth], ids=name_of)
def test_derivatives_match_finite_differences(case):
    assert_right_derivatives(lambda *args: weighted_sum(case.call(*args)), case.args)
