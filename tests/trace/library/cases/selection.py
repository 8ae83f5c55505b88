import numpy as np

from tests.support import wave
from tests.trace.library.case import NUMBERS, REAL, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)

K = np.array([[2, 0], [-1, 2]])


def putting(m, k):
    np.put(m, k, m[1, :3])
    m.put([13], 0, mode="wrap")
    np.put_along_axis(m[1:], k, m[0, 1], 1)
    return m


def masking(m, x):
    np.place(m, m.real > 0.5, x[:2])
    np.putmask(m, m.real < -0.5, x)
    np.putmask(x, x.real > 0, 0)
    return m


def flat_writes(m):
    m.flat[::5] += m[1, 0]
    m.flat[[1, 2, 3]] = m[2, :2]
    m.T.flat[1] = m.flat[-1]
    return m.flat[2:7], [2 * x for x in m.flat]


def scattering(x, k):
    np.add.at(x, k, x[:4].reshape(2, 2))
    np.multiply.at(x, k.ravel(), x[1])
    np.maximum.at(x, [0, 0, 1], x[2:])
    np.square.at(x, slice(2))
    np.logical_or.at(flags := np.zeros((3, 2), bool), (k, 1), True)
    return x, flags


CASES = [
    Case(
        (np.take, "ndarray.take"),
        lambda m, k: (
            np.take(m, k),
            m.take(k, 1),
            np.take(m, 5 * k, 0, mode="wrap"),
            np.take(m, 5 * k, -1, mode="clip"),
            np.take(m, 2),
            np.take(m, 1, 0),
            np.take(m, [], 1),
            np.take([4, 5, 6], k),
        ),
        (M, K),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.take_along_axis,
        lambda m, k: (
            np.take_along_axis(m[1:], k, 1),
            np.take_along_axis(m, k[:, :1], 0),
            np.take_along_axis(m, k[0], None),
        ),
        (M, K),
        smooth=True,
        dtypes="b",
    ),
    Case(
        (np.compress, "ndarray.compress", np.extract),
        lambda m: (np.compress([True, False, True], m, 1), m.compress(m[:, 0] > 0, axis=0), np.extract(m > 0, m)),
        (M,),
        smooth=True,
        dtypes="b",
    ),
    Case(
        (np.choose, "ndarray.choose"),
        lambda m, k: (
            np.choose(k % 3, [m[0, :2], 7, m[:2, :1]]),
            k.choose(m[:, :2], mode="wrap"),
            np.choose(k[0, 0], m),
            k.choose([1, m[0, 0]], mode="clip"),
        ),
        (M, K),
        smooth=True,
        dtypes=REAL,
    ),
    Case(
        np.select,
        lambda m: (np.select([m > 0.5, m > 0], [m, 2 * m[0]], -1), np.select([m[0, 0] > 0], [2.0])),
        (M,),
        smooth=True,
        dtypes="fb",
    ),
    Case(
        (np.nonzero, "ndarray.nonzero", np.flatnonzero, np.argwhere),
        lambda t: (
            np.nonzero(t > 0),
            t[0, 0].nonzero(),
            np.flatnonzero(t > 0.9),
            np.argwhere(t[0] < 0),
            np.argwhere(t[0, 0, 0]),
            np.argwhere(t > 9),
        ),
        (T,),
        dtypes="b",
    ),
    Case(
        (np.unravel_index, np.ravel_multi_index),
        lambda t, k: (
            np.unravel_index(t.argmax(), t.shape),
            np.unravel_index(k + 9, (3, 4), "F"),
            np.ravel_multi_index(abs(k), (3, 4)),
            np.ravel_multi_index((k, 1), (2, 3), ("wrap", "clip"), "F"),
            np.ravel_multi_index((k[0, 0], 1), (3, 3)),
        ),
        (T, K),
    ),
    Case((np.put, "ndarray.put", np.put_along_axis), putting, (M, K), smooth=True, dtypes="b"),
    Case((np.place, np.putmask), masking, (M, V), smooth=True, dtypes=NUMBERS),
    Case("ndarray.flat", flat_writes, (M,), smooth=True, dtypes="b"),
    Case("ufunc.at", scattering, (V, K), smooth=True, dtypes="fb?"),
]
