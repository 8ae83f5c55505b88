import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, wave


def test_vectorize_refuses_a_result_that_arithmetic_made_from_an_int_or_a_float():
    with pytest.raises(zy.ZymaseError, match="dtype from the first result"):
        zy.jit(lambda x: np.vectorize(lambda v: 2 * (0 if v < 0 else v))(x))(wave(4))
    assert_like_numpy(lambda x: np.vectorize(lambda v: 2 * (0.0 if v < 0 else v))(x), (wave(4),))


def test_vectorize_follows_a_change_of_its_function():
    mapped, x = np.vectorize(lambda v: 2 * v), wave(4)
    compiled = zy.jit(lambda x: mapped(x), backend="interpreter")
    np.testing.assert_array_equal(compiled(x), 2 * x)
    mapped.pyfunc = lambda v: -v
    np.testing.assert_array_equal(compiled(x), -x)
