import numpy as np

from tests.support import assert_like_numpy, wave


def test_numpys_marker_for_a_missing_keyword_counts_as_missing():
    assert_like_numpy(lambda x: np.sum(x, axis=0, keepdims=np._NoValue, initial=np._NoValue), (wave(2, 3),))
