import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_same, wave


def sorts(x):
    for k in range(2):
        results = np.sort(x[k]), np.sort(x[k, 0]), np.argsort(x[k], axis=0), np.argsort(x[k, 1], kind="stable")
    return results


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_a_loop_sorts_short_rows_without_visiting_python(dtype, monkeypatch):
    x = (1e6 * wave(2, 5, 19)).astype(dtype)
    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    assert_same(zy.jit(sorts, backend="native")(x), sorts(x))


def test_ties_and_nans_fall_as_in_numpy():
    x = np.round(2 * wave(2, 20, 19))
    assert_like_numpy(sorts, (x,), (np.where(x == 1, np.nan, np.where(x == 2, np.inf, x)),), backends=["native"])


@pytest.mark.parametrize("digits", [2, 15], ids=["with ties", "without"])
def test_a_long_stable_argsort_is_stable(digits):
    assert_like_numpy(lambda x: np.argsort(x, kind="stable"), (np.round(wave(3, 900), digits),))
