import numpy as np

from tests.support import wave
from tests.trace.library.case import INEXACT, NUMBERS, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)

CASES = [
    Case(
        np.arange,
        lambda n, x, k: (
            np.arange(n),
            np.arange(n, -2, -2, np.int8),
            np.arange(0.5, n, x),
            np.arange(0, 1, x, np.float32),
            np.arange(1, 9, k[0]),
            np.arange(k[1], 0, -k[0]),
            np.arange(k[0], 0),
            np.arange(0, 1, 0.25),
            np.arange(stop=n, dtype=float),
        ),
        (4, 0.3, np.array([3, 8])),
    ),
    Case(
        np.linspace,
        lambda x, n: (
            np.linspace(x[0], x[1], n),
            np.linspace(x, 2, 3, endpoint=False, axis=1),
            np.linspace(0, x[2], 4, retstep=True),
            np.linspace(x[0], 1, 1),
            np.linspace(x[0], 1, 0),
            np.linspace(-3, 7, n, dtype=int),
        ),
        (V, 6),
        smooth=True,
        dtypes=INEXACT,
    ),
    Case(
        (np.logspace, np.geomspace),
        lambda x: (
            np.logspace(x[0], x[1], 4),
            np.logspace(0, x, 3, False, 2, axis=-1),
            np.geomspace(x[0], x[1], 4),
            np.geomspace(-x, -9, 3, False, axis=1),
        ),
        (V + 2,),
        smooth=True,
        dtypes=INEXACT,
    ),
    Case(
        np.meshgrid,
        lambda x, y: (
            np.meshgrid(x, y),
            np.meshgrid(x, y, [1, 2], indexing="ij"),
            np.meshgrid(x, y, x, sparse=True),
            np.meshgrid(x),
        ),
        (V, wave(3)),
        smooth=True,
        dtypes="b",
    ),
    Case(
        ("mgrid[...]", "ogrid[...]"),
        lambda x, n: (
            np.mgrid[:n],
            np.mgrid[1:n, 0:6:2],
            np.mgrid[0:x:4j, -1:1:0.5],
            np.ogrid[:n, :2],
            np.ogrid[0 : x : n * 1j, 0 : 1 : x / 4],
            np.mgrid[x:2:3j],
        ),
        (0.9, 3),
        dtypes="f",
    ),
    Case(
        ("r_[...]", "c_[...]", "s_[...]", "index_exp[...]"),
        lambda x, m: (
            np.r_[x, 0, x[0], [1, 2]],
            np.r_[1:4, x],
            np.r_[0:1:3j],
            np.r_[m, m],
            np.c_[m, x[:3]],
            np.c_[x, x],
            m[np.s_[1:, ::2]],
            np.index_exp[1:],
        ),
        (V, M),
        dtypes=NUMBERS,
    ),
    Case(
        (np.indices, np.ix_),
        lambda m, k: (
            np.indices(m.shape),
            np.indices((2, 3), float, sparse=True),
            m[np.ix_(k, m[0] > 0)],
            m[np.ix_([], [1])],
        ),
        (M, np.array([2, 0])),
        dtypes="f",
    ),
    Case(
        np.vander,
        lambda x: (np.vander(x), np.vander(x, 3, increasing=True), np.vander(x, 0)),
        (V,),
        smooth=True,
        dtypes=NUMBERS,
    ),
    Case(
        (
            np.tril_indices,
            np.triu_indices,
            np.diag_indices,
            np.tril_indices_from,
            np.triu_indices_from,
            np.diag_indices_from,
        ),
        lambda m, n: (
            np.tril_indices(n, -1),
            np.triu_indices(n, 1, 4),
            np.diag_indices(n, 3),
            m[np.tril_indices_from(m)],
            m[np.triu_indices_from(m, k=2)],
            np.diag_indices_from(m[:, 1:]),
        ),
        (M, 3),
    ),
]
