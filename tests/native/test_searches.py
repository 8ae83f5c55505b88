import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir
from tests.support import assert_like_numpy
from zymase.ir import ops
from zymase.native.kinds import visits_to_python

LENGTH = 70_001


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_the_first_best_element_of_a_long_vector_is_found_in_one_pass(dtype):
    def marked(places, marks):
        x = np.zeros(LENGTH, dtype)
        x[places] = marks
        return (x,)

    def search(x):
        return x.argmax(), x.argmin()

    ends = [0, 1023, 1024, LENGTH - 1025, LENGTH - 1024, 69_631, 69_632, LENGTH - 1]
    calls = [marked([k, -1], sign) for k in ends for sign in (1, -1)]
    calls += [marked([5, k], [9, np.nan]) for k in ends if dtype is np.float32]
    assert_like_numpy(search, *calls, backends=["native"])
    lowered = native_ir(zy.jit(search), *calls[0])
    assert max(op.result.type.static_size for op in lowered.walk() if op.definition is ops.EQ) < LENGTH
    assert not visits_to_python(lowered)
