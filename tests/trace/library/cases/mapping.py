import numpy as np

from tests.support import wave
from tests.trace.library.case import Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)


def clipped(x, limit=0.5):
    if x > limit:
        return limit * x
    return x * x


def weighted_by_place(m):
    total = 0.0
    for (i, j), x in np.ndenumerate(m):
        total += (i - 2 * j) * x
    return total


CLIPPED = np.vectorize(clipped, otypes=[float])

CASES = [
    Case(
        np.fromfunction,
        lambda x, n: (
            np.fromfunction(lambda i, j: i * x + j, (n, 2)),
            np.fromfunction(lambda i, by: i * by, (3,), dtype=int, by=n),
        ),
        (0.5, 3),
        smooth=True,
    ),
    Case(
        np.fromiter,
        lambda x: (
            np.fromiter((y * y for y in x), float),
            np.fromiter(range(5), np.int8, 3),
            np.fromiter((y for y in x if y > 0), float),
        ),
        (V,),
        smooth=True,
    ),
    Case(np.ndenumerate, weighted_by_place, (M,), smooth=True, dtypes="l"),
    Case(
        np.piecewise,
        lambda m: (
            np.piecewise(m, [m < -0.5, m > 0.5], [np.exp, lambda x: x - x.max(), 3]),
            np.piecewise(m[0], m[0] > 9, [np.max, np.square]),
            np.piecewise(m[0, 0], [m[0, 0] > 0], [np.negative]),
        ),
        (M,),
        smooth=True,
        dtypes="f",
    ),
    Case(
        np.apply_along_axis,
        lambda t: (
            np.apply_along_axis(np.sum, 1, t),
            np.apply_along_axis(lambda x, k: np.outer(x, x[:k]), 0, t, 1),
            np.apply_along_axis(np.diff, -1, t[0, 0]),
        ),
        (T,),
        smooth=True,
        dtypes="b",
    ),
    Case(
        (np.vectorize, np.vectorize.__call__),
        lambda m: (
            CLIPPED(m),
            np.vectorize(clipped)(m[0], limit=m[:, :1] + 0.01),
            np.vectorize(lambda x: (x > 0, 2 * x))(m),
        ),
        (M,),
        smooth=True,
        dtypes="f",
    ),
]
