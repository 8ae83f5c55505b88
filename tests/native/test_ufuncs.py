"""Ops that run in the C loops of NumPy's ufuncs."""

import numpy as np
import pytest
import scipy.special

import zymase as zy
from tests.support import assert_like_numpy, wave
from zymase.llvm import ufuncs
from zymase.native.parallel import cuts


def functions(x):
    z, total = x + 1j * x[::-1], 0j
    for k in range(len(x)):
        total += np.sqrt(z[k, 0]) + np.log(z[:k]).sum()
    return total, np.sin(z) ** z, scipy.special.psi(x + 2)


def transforms(x):
    rows = x[x[:, 0] > 0]
    odd = np.fft.rfft(rows[:, 1:])
    return np.fft.ifft2(x + 1j), np.fft.irfft(np.fft.rfft(x[0])), odd, np.fft.irfft(odd, 5)


def factorisations(x):
    stack = x.reshape(-1, 3, 2) + 1j
    square = stack @ stack.conj().mT + np.eye(3, dtype=x.dtype)
    (u, s, vh), (w, v) = np.linalg.svd(stack, full_matrices=False), np.linalg.eigh(square, "U")
    solved = np.linalg.solve(square, stack), np.linalg.cholesky(square), np.linalg.det(square)
    return (
        u * s[:, None] @ vh,
        np.linalg.svd(stack.real)[0],
        v * w[:, None] @ v.mT.conj(),
        np.linalg.eigvalsh(square.real),
        solved,
    )


@pytest.mark.parametrize("function", [functions, transforms, factorisations])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_no_python_is_needed_on_any_thread(function, dtype, monkeypatch):
    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    monkeypatch.setattr(cuts, "_LEAST_WORK_OF_A_TASK", 1)
    x = np.random.default_rng(0).uniform(-1, 1, (19, 6)).astype(dtype)
    assert_like_numpy(function, (x,), (-abs(x),), backends=["native"])


def test_a_loop_that_gives_booleans():
    assert_like_numpy(lambda x: (x <= x[::-1], np.isnan(x)), (wave(5).astype(np.float16),), backends=["native"])


def test_a_matrix_that_a_loop_fails_on_raises_numpys_error():
    stack = np.array([np.eye(2), np.ones((2, 2))], complex)
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        zy.jit(lambda a: np.linalg.solve(a, a), backend="native")(stack)


def test_a_numpy_whose_loops_cannot_be_found(monkeypatch):
    monkeypatch.setattr(ufuncs, "_fields", lambda ufunc: None)
    monkeypatch.setattr(ufuncs, "_function_and_data", ufuncs._function_and_data.__wrapped__)
    assert_like_numpy(transforms, (wave(5, 6),), backends=["native"])
