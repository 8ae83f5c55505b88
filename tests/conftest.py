import gc
import os

import pytest

from tests.support import BACKENDS

os.environ["ZYMASE_VERIFY"] = "1"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"  # For the tests of sharding.
os.environ["ZYMASE_CACHE_MB"] = "0"


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(params=dict.fromkeys([*BACKENDS, "xla"]))
def every_backend(request):
    return request.param


@pytest.fixture(autouse=True)
def quick_collections():
    """Hide what earlier tests have left from the garbage collector, which would scan it again and again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Turn the disk cache on, in a folder of its own."""
    monkeypatch.setenv("ZYMASE_CACHE_MB", "100")
    monkeypatch.setenv("ZYMASE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
