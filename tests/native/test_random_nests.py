import os

import pytest

from tests.native.random_nests import check


@pytest.mark.skipif(os.name != "posix", reason="the arguments are fenced with mprotect")
@pytest.mark.parametrize("seed", range(8))
def test_a_random_program_gives_numpys_results(seed):
    check(seed)
