import numpy as np
import pytest

import zymase as zy


def test_several_quantiles_of_nothing_are_refused_as_numpy_changes_their_shape(backend):
    compiled = zy.jit(lambda x: np.nanpercentile(x[x > 0], [0, 100]), backend=backend)
    assert compiled(np.array([3.0, -1.0, 5.0])).tolist() == [3.0, 5.0]
    with pytest.raises(zy.ZymaseError, match="empty array"):
        compiled(-np.ones(3))
