import numpy as np

from tests.support import wave
from tests.trace.library.case import ANY, REAL, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)


def filling(x, m):
    a, b = np.empty(3, x.dtype), np.empty_like(m, order="C")
    a.fill(x[0])
    b[...] = 2
    np.copyto(b, m[0], where=m != m[1, 1])
    return a, b


def as_pairs(m):
    z = m.view(complex)
    z[0] *= 1j
    z[1:].view(float)[:, 1] = 2
    return z, (z * z).view(float), m.__array__().__neg__()


CASES = [
    Case("ndarray.view", as_pairs, (M,), smooth=True),
    Case(
        (np.zeros, np.ones, np.full),
        lambda x, n: (
            np.zeros((n, 2), order="f"),
            np.ones(n, x.dtype, device="cpu"),
            np.full((2, 5), x),
            np.full((), x[1], int),
        ),
        (V, 3),
        dtypes=REAL,
    ),
    Case(
        (np.zeros_like, np.ones_like, np.full_like),
        lambda t: (
            np.zeros_like(t),
            np.ones_like(t.swapaxes(0, 1), np.int8),
            np.full_like(t, t[0, 0, 0], shape=(2, 1)),
            np.ones_like(t, order="A"),
            np.zeros_like(t[0, 0, 0]),
        ),
        (T,),
        dtypes=ANY,
    ),
    Case((np.empty, np.empty_like, "ndarray.fill", np.copyto), filling, (V, M), smooth=True, dtypes=ANY),
    Case(
        (np.array, np.copy, "ndarray.copy"),
        lambda m: (
            np.array([[m[0, 0], 1], (2.5, True)]),
            np.array(m, ndmin=3),
            np.array([m[0], m[1]], order="F"),
            np.copy(m),
            m.copy(),
            m.copy("K"),
            m[0, 0].copy(),
        ),
        (M,),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        np.asarray,
        lambda m: (np.asarray(m), np.asarray(m[0, 0]), np.asarray([]), np.asarray(m, complex, copy=True)),
        (M,),
        dtypes=ANY,
    ),
    Case(
        (np.ascontiguousarray, np.asanyarray),
        lambda m: (np.ascontiguousarray(np.asanyarray(m)), np.ascontiguousarray(m[0, 0])),
        (M,),
        dtypes="f",
    ),
    Case(
        (np.asfortranarray, np.asarray_chkfinite),
        lambda m: np.asfortranarray(np.asarray_chkfinite(m)),
        (M,),
        dtypes="f",
    ),
    Case(
        (np.from_dlpack, "ndarray.view"),
        lambda m: (np.from_dlpack(m), m.view()),
        (M,),
    ),
    Case(
        ("ndarray.astype", np.astype),
        lambda m: (
            m.astype(np.int16),
            m.astype(bool),
            m.astype(np.float16, order="C"),
            m[0, 0].astype(complex),
            np.astype(m, m.dtype, copy=False),
        ),
        (3 * M,),
        dtypes="fb?",
    ),
    Case(
        [np.dtype(code).type for code in "?bBhHiIlLqQefdFD"],
        lambda x: [np.array(np.dtype(code).type(value)) for code in "?bBhHiIlLqQefdFD" for value in (x[0], x)],
        (abs(9 * V),),
    ),
    Case(
        (np.eye, np.identity, np.tri),
        lambda n, k: (
            np.eye(n, 4, k),
            np.eye(2, dtype=bool, order="F"),
            np.identity(n, int),
            np.tri(n, 2, -k),
            np.tri(n, dtype=bool),
        ),
        (3, 1),
        dtypes="f",
    ),
]
