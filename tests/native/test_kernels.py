import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir
from tests.support import assert_like_numpy, wave
from zymase.llvm import host
from zymase.native.code import kernels
from zymase.native.entry import write_program


def strides(x):
    y = x.copy()
    y[::-1, ::2] += x[:, ::-2]
    y[1:, ::-1] *= x[:-1]
    return y, x.T + x[:, 0], x[::2, ::-3] - x[0, 0], x[:, ::5] > x[:, :1]


def folds(x):
    cube = x[:, None, :] - x[None, :3, :]
    sums = [cube.sum(axis=axes) for axes in (0, 1, 2, (0, 1), (0, 2), (1, 2), None)]
    return sums, x.max(axis=0), x.min(axis=1), np.any(x > 0, axis=0), np.all(x != 0), np.argmax(x), x[:2].prod(axis=0)


def growing_windows(x):
    y, tops = x.copy(), np.zeros(x.shape[1], x.dtype)
    for k in range(1, x.shape[1] + 1):
        y[0, :k] += x[1, :k][::-1]
        y[1, :k][::-1] -= x[2, :k]
        y[2:, ::2][:, : k // 2] += x[2:, : k // 2]
        tops[k - 1] = x[:, :k].max() + x[:, :k].min(axis=0)[-1]
    return y, tops


def lookups(x):
    n = x.shape[1]
    order = np.arange(n) * 7 % n
    total = np.zeros(n, x.dtype)
    for k in range(n):
        total[:k] += x[1, order[:k]]
    return total, (x + x)[:, order], np.roll(x, 3, 1)[:, order], np.roll(x, -1, 1)[:, ::-1] - np.roll(x, (1, 9), (0, 1))


@pytest.mark.parametrize("function", [strides, folds, growing_windows, lookups])
@pytest.mark.parametrize(
    ("register", "dtype", "shape"), [(16, np.int16, (5, 19)), (32, np.float32, (4, 43)), (64, np.float64, (9, 45))]
)
def test_every_width_of_register_gives_numpys_result(function, register, dtype, shape, monkeypatch):
    monkeypatch.setattr(host, "vector_bytes", lambda: register)
    assert_like_numpy(function, (np.round(20 * wave(*shape)).astype(dtype),), backends=["native"])


def complex_sums(x):
    y, totals = x.copy(), np.zeros(x.shape[1], x.dtype)
    for k in range(x.shape[1]):
        y[0, :k] += x[1, :k][::-1] * x[2, :k]
        y[1:, k] = np.where(x[1:, k].real > 0, 1j, x[:-1, 0])
        totals[k] = x[:, :k].sum()
    rolled = np.roll(x, 3, 1) - np.roll(x, (1, -1), (0, 1))[::-1, ::-1]
    return y, totals, x.sum(axis=0), x.sum(axis=1), rolled.T / x[:, 0], rolled[:, np.arange(30) * 7 % 30], abs(x)


@pytest.mark.parametrize(("register", "dtype"), [(32, np.complex64), (64, np.complex128)])
def test_complex_numbers_run_in_lanes(register, dtype, monkeypatch):
    monkeypatch.setattr(host, "vector_bytes", lambda: register)
    assert_like_numpy(
        complex_sums, ((wave(9, 45) + 2 + 1j * wave(9, 45, phase=2)).astype(dtype) - 1.5,), backends=["native"]
    )


def test_a_large_array_is_folded_a_row_at_a_time(monkeypatch):
    monkeypatch.setattr(kernels, "_LARGEST_WALKED_BY_COLUMNS", 0)
    assert_like_numpy(folds, (wave(5, 75),), backends=["native"])


def test_a_nan_wins_from_any_lane():
    calls = [(np.where(np.arange(37) == k, np.nan, wave(37)),) for k in range(37)]
    assert_like_numpy(lambda x: (x.max(), x.min()), *calls, backends=["native"])


def test_lanes_that_are_not_in_use_divide_by_nothing():
    def quotients(x):
        return [np.sum(x[:k] // x[::-1][:k] + x[:k] % x[::-1][:k]) for k in range(len(x))], 100 // x

    assert_like_numpy(quotients, (np.arange(1, 14),), backends=["native"])


@pytest.mark.parametrize(
    "function", [lambda a: a.T @ a[:, 0], lambda a: a @ a[0], lambda a: a.reshape(-1, 2) * 2], ids=["a.T", "a", "pairs"]
)
def test_memory_is_walked_in_order(function):
    text = str(write_program(native_ir(zy.jit(function), wave(32, 64)), {}).module)
    assert "load <" in text
    assert not [line for line in text.splitlines() if "insertelement" in line and not line.endswith("i32 0")]


def test_blas_takes_a_transposed_column_of_any_length():
    def products(column, a):
        total = np.zeros((1, a.shape[1]))
        for k in range(len(a)):
            total += column[:k].T @ a[:k]
        return total

    assert_like_numpy(products, (wave(400, 1), wave(400, 200)), backends=["native"])


def test_a_large_transpose_runs_in_strips():
    def mixed(a):
        b = a.copy()
        b[1:, 2:] += a.T[:-1, :-2]
        return a + a.T, b, np.roll(a, 3, 1) * a.T

    assert_like_numpy(mixed, (wave(389, 389),), backends=["native"])


def test_dividing_by_a_power_of_two_rounds_down():
    x = np.array([-128, -9, -8, -1, 0, 7, 8, 127], np.int8)
    assert_like_numpy(lambda x: (x // 8, x % 8, x[1] // 2, x[1] % 2, x // 1, x % -128), (x,), backends=["native"])


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_columns_of_singles_sum_as_accurately_as_numpys_pairs(dtype):
    x = np.full((100_000, 80), 0.1, dtype)
    sums = zy.jit(lambda x: (x.T.copy().sum(axis=1), x.sum()), backend="native")(x)
    np.testing.assert_allclose(sums[0], np.full(80, 10_000, dtype), rtol=1e-6, strict=True)
    np.testing.assert_allclose(sums[1], 800_000, rtol=1e-6)


@pytest.mark.parametrize("shape", [(3000,), (300_000,), (3, 3000), (400, 400)])
def test_a_product_takes_its_factors_in_order_and_so_does_not_overflow(shape):
    def products(x):
        turns = np.where(np.arange(shape[-1]) % 2, 1 / 1024, 1024.0) * np.exp(x - x)
        return x.prod(), x.prod(axis=0), turns.prod(), turns.prod(axis=-1), (turns * turns.max()).prod(axis=-1)

    assert_like_numpy(products, (np.arange(float(np.prod(shape))).reshape(shape),), backends=["native"])
