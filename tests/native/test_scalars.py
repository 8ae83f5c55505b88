"""The quick ways to divide, to take remainders and to call the library must agree with the slow ones."""

import numpy as np
import pytest
import scipy.special

import zymase as zy
from tests.ir_support import build_for, run
from tests.support import assert_like_numpy
from zymase.ir import build, ops
from zymase.llvm import host
from zymase.native.lower import division

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True)
def on_any_register(monkeypatch):
    monkeypatch.setattr(division, "_LEAST_REGISTER", 16 if host.has_feature("fma") else 64)


def odd_numbers(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 5, info.tiny, 1, 3, 1 - info.epsneg, info.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def assert_same_bits(got, want):
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got) | np.isnan(got), np.signbit(want) | np.isnan(want))


@each_float
def test_dividing_many_numbers_by_few_keeps_every_bit(dtype):
    rng = np.random.default_rng(1)
    x, divisors = (np.exp(9 * rng.normal(size=n).clip(-3, 3)).astype(dtype) for n in (2000, 300))
    x[:300], x[300:600] = divisors, 3 * divisors
    assert_same_bits(zy.jit(lambda x, c: x / c[:, None], backend="native")(x, divisors), x / divisors[:, None])


@each_float
def test_dividing_odd_numbers_is_right(dtype):
    x, divide = np.tile(odd_numbers(dtype), 4), zy.jit(lambda x, c: x / c, backend="native")
    for divisor in odd_numbers(dtype):
        with np.errstate(all="ignore"):
            got, want = divide(x, divisor), x / divisor
        np.testing.assert_allclose(got, want, rtol=2 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)
        np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


@each_float
def test_remainders_keep_every_bit(dtype):
    rng, fmod = np.random.default_rng(2), zy.jit(np.fmod, backend="native")
    y = np.exp(rng.normal(size=(1000, 1))).astype(dtype)
    multiples = y * rng.integers(-1000, 1000, size=(1000, 7)).astype(dtype)
    odd = odd_numbers(dtype)
    for x, divisor in ((multiples, y), (np.nextafter(multiples, 0), y), (1e9 * multiples, -y), (odd, odd[:, None])):
        with np.errstate(all="ignore"):
            assert_same_bits(fmod(x, divisor), np.fmod(x, divisor))


@each_float
def test_exp_and_log_are_right_outside_their_usual_range(dtype):
    x = np.concatenate([odd_numbers(dtype), np.array([-87, -103, -105, -708, -745, -747], dtype)])
    assert_like_numpy(lambda x: (np.exp(x), np.log(x), np.exp(x) > 0), (x,), backends=["native"])


def test_the_inverse_error_function_of_singles_needs_no_python(monkeypatch):
    x = np.concatenate([np.linspace(-1, 1, 2001), 1 - np.geomspace(6e-8, 1, 500), [1e-30, 2, np.nan]]).astype(
        np.float32
    )
    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    (got,) = run(build_for(lambda x: build.emit(ops.ERF_INV, x), x), [x], "native")
    np.testing.assert_allclose(got, scipy.special.erfinv(x.astype(float)), rtol=5e-7)
