import numpy as np
import pytest

import zymase as zy
from zymase.api.options import Options


@pytest.mark.parametrize(
    ("memory", "size"),
    [
        (None, None),
        (0, 0),
        (4096, 4096),
        (2e9, 2 * 10**9),
        (np.int32(7), 7),
        ("100", 100),
        ("100 B", 100),
        ("64kB", 64_000),
        ("256MB", 256 * 10**6),
        (" 1.5 GiB ", 3 * 2**29),
        (".5tb", 5 * 10**11),
    ],
)
def test_memory_is_bytes_or_a_size_in_words(memory, size):
    assert Options(memory=memory).budget == size


@pytest.mark.parametrize("memory", [-1, float("nan"), True, "", "MB", "-1MB", "12 ft", "1 iB", "1M", b"1", [1], 1j])
def test_any_other_memory_is_refused(memory):
    with pytest.raises(zy.ZymaseError, match="memory must be a number of bytes"):
        Options(memory=memory)


def test_a_transform_keeps_the_options_of_the_function_that_it_wraps():
    inner = zy.jit(np.sqrt, backend="interpreter", debug_nans=True)
    for outer in (zy.grad(inner), zy.compile(inner, 1.0, fast_math=True), zy.compile(inner, 1.0)):
        assert "interpreter, because" in str(zy.compile(outer, 1.0).explain())
        with pytest.raises(FloatingPointError):
            outer(np.float64(-1))
    assert "native, because" in str(zy.compile(zy.grad(inner, backend="native"), 1.0).explain())
