import numpy as np

from tests.support import wave
from tests.trace.library.case import ANY, NUMBERS, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)


def product_in_place(m):
    m @= m.T @ m
    return np.dot(m, m.T, out=np.zeros((3, 3), m.dtype))


CASES = [
    Case(
        (np.matmul, np.linalg.matmul),
        lambda t, m: (
            t @ m.T,
            m[0] @ m[1],
            m[:, 0] @ t,
            np.matmul(t[:, None], t.mT),
            np.linalg.matmul(m, m[0]),
            m[:, :0] @ m[:0],
            np.matmul(m, m.T, dtype=complex),
        ),
        (T, M),
        smooth=True,
        dtypes="fDb?",
    ),
    Case((np.matmul, np.dot), product_in_place, (M,), dtypes="b"),
    Case(
        (np.dot, "ndarray.dot", np.inner, np.vdot),
        lambda t, m: (
            np.dot(t, t.mT),
            m.dot(m[0]),
            np.dot(m[0], m[1]),
            np.dot(2, m),
            np.inner(t, m),
            np.inner(m, 2.0),
            np.vdot(m, t[1]),
        ),
        (T, M),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        (np.tensordot, np.linalg.tensordot, np.outer, np.linalg.outer),
        lambda t, m: (
            np.tensordot(t, m),
            np.tensordot(t, m, ([2], [1])),
            np.tensordot(m, m),
            np.linalg.tensordot(m, m[0], axes=0),
            np.outer(m, m[0]),
            np.linalg.outer(m[0], m[1]),
        ),
        (T, M),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        (np.vecdot, np.matvec, np.vecmat),
        lambda t, m: (
            np.vecdot(t, m),
            np.vecdot(m, m, axis=0, keepdims=True),
            np.vecdot(m[0], m[1]),
            np.matvec(t, m[:2]),
            np.matvec(m, m[0]),
            np.vecmat(m[:, 0], t),
        ),
        (T, M),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        (np.trace, "ndarray.trace"),
        lambda t: (np.trace(t[0]), t.trace(1, 1, 2), np.trace(t, dtype=complex)),
        (T,),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        np.kron,
        lambda m, x: (np.kron(m, m[:2, :2]), np.kron(x, m), np.kron(x, x[:2]), np.kron(2, x)),
        (M, V),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.cross,
        lambda m, x: (
            np.cross(x[:3], x[2:]),
            np.cross(m.T, x[:3]),
            np.cross(m, m[::-1], axis=0),
            np.cross([0, 0, 1], m, axisb=0),
        ),
        (M, V),
        smooth=True,
        dtypes=NUMBERS,
    ),
]
