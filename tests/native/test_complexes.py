import itertools

import numpy as np
import pytest

import zymase as zy

NUMBERS = np.array([complex(*parts) for parts in itertools.product([0, 1, -2.5, np.inf, -np.inf, np.nan], repeat=2)])


@pytest.mark.parametrize("function", [lambda z: np.exp(z), lambda z: z[:, None] / z], ids=["exp", "divide"])
def test_zeros_infinities_and_nans_land_in_the_parts_where_numpy_has_them(function):
    with np.errstate(all="ignore"):
        want = function(NUMBERS)
    np.testing.assert_allclose(zy.jit(function, backend="native")(NUMBERS).view(float), want.view(float), rtol=1e-14)
