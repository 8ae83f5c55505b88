import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same


@pytest.mark.parametrize(
    ("function", "at", "slopes"),
    [
        (lambda x: np.sum(np.abs(x)), [0.0, -2.0], [0.0, -1.0]),
        (lambda x: np.maximum(x[0], x[1]), [3.0, 3.0], [0.5, 0.5]),
        (lambda x: np.min(x), [1.0, 4.0, 1.0], [0.5, 0.0, 0.5]),
        (lambda x: max(x[0], x[1]), [3.0, 3.0], [1.0, 0.0]),
        (lambda x: np.prod(x), [2.0, 0.0, 5.0], [0.0, 10.0, 0.0]),
        (lambda x: x[0] ** x[1], [0.0, 2.0], [0.0, 0.0]),
        (lambda x: np.sum(x ** np.arange(3)), [0.0, 0.0, 0.0], [0.0, 1.0, 0.0]),
        (lambda x: np.hypot(x[0], x[1]), [0.0, 0.0], [0.0, 0.0]),
        (lambda x: np.sum(np.floor(x) + np.sign(x)), [0.0, 1.5], [0.0, 0.0]),
        (lambda x: np.sum(np.sqrt(x)), [0.0, 4.0], [np.inf, 0.25]),
        (lambda x: np.sum(np.where(x > 0, np.log(x), x)), [-1.0, 0.0, 2.0], [1.0, 1.0, 0.5]),
        (lambda x: np.sqrt(np.sum(x * x)) ** 2, [0.0, 0.0], [0.0, 0.0]),
    ],
)
def test_gradient_at_a_singular_point_follows_the_manual(function, at, slopes, backend):
    assert_same(zy.grad(function, backend=backend)(np.array(at)), np.array(slopes))


def test_without_strong_zero_the_untaken_side_poisons_the_gradient(backend):
    gradient = zy.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), x)), backend=backend, strong_zero=False)
    assert_same(gradient(np.array([-1.0, 4.0])), np.array([np.nan, 0.25]))
