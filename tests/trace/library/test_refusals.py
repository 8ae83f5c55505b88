import math

import numpy as np
import pytest
import scipy.fft
import scipy.ndimage
import scipy.special

import zymase as zy
from tests.support import wave
from zymase.trace.context import Refusal

X = wave(3, 4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.add(x, x, where=x > 0), "pass out="),
        (lambda x: np.add(x, x, signature="dd->d"), "unexpected keyword argument 'signature'"),
        (lambda x: np.zeros(3, like=x), "unexpected keyword argument 'like'"),
        (lambda x: np.fill_diagonal(x, 0, wrap=True), "unexpected keyword argument 'wrap'"),
        (lambda x: x.view(np.int64), "use .astype"),
        (lambda x: x.astype(np.longdouble), "dtype float128 is not supported"),
        (lambda x: x.tobytes(), "tobytes"),
        (lambda x: x.base, "base"),
        (lambda x: x.flags.owndata, "flag owndata"),
        (lambda x: x[[0, 1]].strides, "cannot tell this array's strides"),
        (lambda x: np.shares_memory(y := np.zeros(3), y[1:]), "share memory"),
        (lambda x: np.lib.stride_tricks.as_strided(x[0], (5,), (8,)), "must stay inside"),
        (lambda x: np.pad(x, 9, "reflect", reflect_type="odd"), "shorter than the array"),
        (lambda x: np.pad(x, 1, lambda *args: None), "supports the modes"),
        (lambda x: np.r_["1", x, x], "use np.concatenate"),
        (lambda x: np.squeeze(x[x > 0]), "pass axis="),
        (lambda x: np.vectorize(lambda y: 0 if y < 0 else y)(x), "dtype from the first result"),
        (lambda x: np.vectorize(np.sum, signature="(n)->()")(x), "write the loop"),
        (lambda x: np.block([row for row in x if row[0] > 0]), "length depends on the data"),
        (lambda x: scipy.ndimage.median_filter(x, 2), "scipy.ndimage.median_filter is not supported"),
        (lambda x: np.packbits(x > 0), "numpy.packbits is not supported"),
    ],
)
def test_what_is_not_supported_is_refused_at_the_users_line(function, message):
    with pytest.raises(Refusal, match=message) as caught:
        zy.jit(function, backend="interpreter")(X.copy())
    assert caught.value.position[:2] == (__file__, function.__code__.co_firstlineno)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(2),
        lambda x: np.testing.assert_allclose(x, 0),
        lambda x: x.sum([0, 1]),
        lambda x: x.sum(where=x),
        lambda x: np.clip(x, 0),
        lambda x: np.clip(x, 0, 1, min=0),
        lambda x: np.round(x > 0, 1),
        lambda x: np.var(x, ddof=1, correction=1),
        lambda x: np.cov(x, ddof=0.5),
        lambda x: np.nanmean(x, dtype=int),
        lambda x: np.quantile(x, [[[0.5]]]),
        lambda x: np.rollaxis(x, 0, -3),
        lambda x: np.zeros(3, order="K"),
        lambda x: np.delete(x, True),
        lambda x: np.gradient(x > 0),
        lambda x: np.correlate(x[0, 0], x[0]),
        lambda x: np.dot(x, x[0], np.zeros(3, complex)),
        lambda x: np.linalg.outer(x, x),
        lambda x: np.linalg.lstsq(x / 0, x[:, 0]),
        lambda x: np.polyfit(x[0], x[1], 3, cov=True),
        lambda x: np.polynomial.chebyshev.chebval(x, x[x > 9]),
        lambda x: math.isclose(x[0, 0], 1, rel_tol=-1),
        lambda x: scipy.fft.fftn(x, axes=(0, 0)),
        lambda x: scipy.special.log_softmax(x[:, :0], 1),
        lambda x: x[x > 9].max(),
        lambda x: x[x > 9].argmin(),
        lambda x: x.reshape(5, -1),
        lambda x: x[x > 0].reshape(4, -1),
        lambda x: x @ x,
        lambda x: np.subtract.reduce(x, None),
        lambda x: np.concatenate([x, x.T]),
        lambda x: np.concatenate([x, x], dtype=int),
        lambda x: np.split(x, 2),
        lambda x: np.repeat(x[0], np.sign(x[0]).astype(int)),
        lambda x: np.choose(np.sign(x).astype(int), [1, 2]),
        lambda x: np.insert(x[0], x.argmax(), 0),
        lambda x: np.unravel_index(x.argmax(), (2,)),
        lambda x: np.pad(x[x > 9], 1, "edge"),
        lambda x: np.pad(x, -1),
        lambda x: np.pad(x, 1, "edge", constant_values=1),
        lambda x: np.gradient(x[x > 9]),
        lambda x: np.convolve(x[0], x[x > 9]),
        lambda x: np.average(x, weights=0 * x),
        lambda x: np.nanargmax(x * np.nan),
        lambda x: np.asarray_chkfinite(x / 0),
        lambda x: np.zeros(3, device="gpu"),
        lambda x: np.lib.stride_tricks.sliding_window_view(x[x > 0.9], 5),
    ],
)
def test_bad_input_raises_what_numpy_raises(function):
    with pytest.raises(Exception) as plain:
        function(X.copy())
    with pytest.raises(plain.type) as caught:
        zy.jit(function, backend="interpreter")(X.copy())
    assert isinstance(caught.value, zy.ZymaseError)
    assert f"line {function.__code__.co_firstlineno}" in str(caught.value)
