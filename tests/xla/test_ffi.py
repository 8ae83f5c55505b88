"""Machine code of the native engine, called from a program that XLA runs."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import numpy as np
import pytest

import zymase as zy
from tests.ir_support import traced_ir
from tests.support import wave
from zymase.api.native_calls import native_call
from zymase.api.options import Options
from zymase.llvm.arena import Arena
from zymase.xla import ffi


def from_xla(function, *args):
    """Return the call, and a function of JAX's that makes it."""
    block = traced_ir(zy.jit(function), *args)
    call = native_call(block, Options())
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in block.results]
    record = np.int64(call._record.number)
    return call, jax.jit(lambda *args: jax.ffi.ffi_call(ffi._handler().target, shapes)(*args, record=record))


def smooth(x, k):
    weights = np.arange(40, dtype=np.float32) ** 2
    y = x.copy()
    for _ in range(3):
        y = np.cumsum(y * weights)[::-1] / 1000
    return y, y[k]


X = wave(40).astype(np.float32)


def test_arguments_constants_and_results_reach_their_places():
    _call, run = from_xla(smooth, X, np.int32(3))
    for got, want in zip(run(X, np.int32(3)), smooth(X, 3), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4)


def test_a_repeated_call_does_not_visit_python():
    _call, run = from_xla(smooth, X, np.int32(3))
    jax.block_until_ready(run(X, np.int32(3)))
    with mock.patch("zymase.llvm.arena._Lane.answer") as answer, mock.patch.object(Arena, "__init__") as make:
        jax.block_until_ready(run(X, np.int32(4)))
    assert not answer.called and not make.called


def test_a_failed_check_becomes_an_error_that_names_the_line():
    _call, run = from_xla(smooth, X, np.int32(3))
    with pytest.raises(Exception, match=r"IndexError: index 40 is out of bounds(.|\n)*y\[k\]") as caught:
        jax.block_until_ready(run(X, np.int32(40)))
    assert isinstance(ffi.original_error(caught.value), IndexError)
    np.testing.assert_allclose(run(X, np.int32(5))[1], smooth(X, 5)[1], rtol=1e-4)


def test_an_op_that_numpy_runs_is_served():
    _call, run = from_xla(lambda x: np.fft.ifft(np.sort(x)).real, X)
    np.testing.assert_allclose(run(X)[0], np.fft.ifft(np.sort(X)).real, atol=1e-6)


def test_calls_from_several_threads_do_not_share_scratch_memory():
    _call, run = from_xla(smooth, X, np.int32(3))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: np.asarray(run(X * n, np.int32(0))[0]), range(200)))
    np.testing.assert_allclose(results, [smooth(X * n, 0)[0] for n in range(200)], rtol=1e-4)


def test_a_dropped_call_frees_its_scratch_memory_and_still_runs():
    call, run = from_xla(smooth, X, np.int32(3))
    jax.block_until_ready(run(X, np.int32(3)))
    arenas = call._record._arenas
    assert arenas
    del call
    gc.collect()
    assert not arenas
    np.testing.assert_allclose(run(X, np.int32(3))[0], smooth(X, 3)[0], rtol=1e-4)


def test_code_is_unloaded_once_its_executables_have_gone_and_their_runs_have_ended():
    def slow(x):
        for _ in range(200_000):
            x = np.cos(x)
        return x

    def compile_another():
        _call, run = from_xla(np.sin, X)
        run(X)
        gc.collect()

    call, run = from_xla(slow, X)
    record, (pending,) = weakref.ref(call._record), run(X)
    del call, run
    gc.collect()
    compile_another()
    np.testing.assert_allclose(pending, 0.7390851, rtol=1e-5)
    compile_another()
    assert record() is None


def test_a_program_whose_code_has_been_unloaded_is_refused():
    run = from_xla(np.sin, X)[1]
    gc.collect()
    gc.collect()
    with pytest.raises(Exception, match="has been unloaded"):
        run(X)
