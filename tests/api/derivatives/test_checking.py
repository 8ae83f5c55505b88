import numpy as np
import pytest

import zymase as zy
from tests.support import wave

X = wave(4)


def scales_in_place(model, x):
    x *= model["gain"]
    return {"y": np.tanh(x) * model["tied"][0] * model["tied"][1], "n": model["n"]}


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (scales_in_place, ({"gain": 1.5, "tied": [X, X], "n": 3}, X.copy())),
        (lambda z: np.abs(np.fft.fft(z * z)), (X + 0.5j,)),
        (lambda x, unused: np.log(x).sum(), (1e-9 * np.abs(X), 0.0)),
        (lambda a: np.linalg.cholesky(a), (np.diag([1, 1e-3, 1]),)),
        (lambda x: np.sin(1e3 * x) + 1e4, (X,)),
    ],
)
def test_right_derivatives_pass_and_arguments_stay(function, args):
    before = repr(args)
    assert zy.check_grad(function, *args, backend="interpreter") < 1e-5
    assert repr(args) == before


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-4), (np.float32, 3e-2)])
def test_a_rule_that_is_slightly_wrong_is_named(dtype, error):
    product = zy.custom_jvp(lambda a, b: a * np.sin(b))
    product.defjvps(lambda da, y, a, b: da * np.sin(b), lambda db, y, a, b: db * a * np.cos(b) * (1 + error))
    x = X.astype(dtype)
    zy.check_grad(lambda a: product(a, x), x)
    with pytest.raises(AssertionError, match=r"direction of pair\[1\], reverse mode gives") as caught:
        zy.check_grad(lambda pair: product(*pair), [x, x + 1])
    assert isinstance(caught.value, zy.ZymaseError)


@pytest.mark.parametrize(
    ("function", "x", "message"), [(np.log, -1.0, "not finite"), (np.abs, 3, "needs floats"), (np.argmax, X, "needs")]
)
def test_a_check_that_could_not_fail_is_refused(function, x, message):
    with pytest.raises(zy.ZymaseError, match=message):
        zy.check_grad(function, x)


@pytest.mark.parametrize(("function", "rtol"), [(3, 1e-6), (np.sin, "small"), (np.sin, np.nan)])
def test_a_wrong_use_is_refused(function, rtol):
    with pytest.raises(zy.ZymaseError, match=r"only a function|rtol must be"):
        zy.check_grad(function, X, rtol=rtol)


def test_random_draws_are_repeated_or_refused():
    def noisy(x, random):
        return np.sum(np.sin(x * random.normal(size=3)))

    random = np.random.default_rng(0)
    assert zy.check_grad(noisy, np.ones(3), random, backend="interpreter") < 1e-6
    assert random.normal() == np.random.default_rng(0).normal()
    with pytest.raises(zy.ZymaseError, match="same result twice"):
        zy.check_grad(lambda x: noisy(x, random), np.ones(3))
