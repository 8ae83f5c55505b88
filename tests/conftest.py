import os

import pytest

from tests.support import BACKENDS

os.environ["ZYMASE_VERIFY"] = "1"


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param
