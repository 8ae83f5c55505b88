import numpy as np

from tests.support import wave
from tests.trace.library.case import ANY, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)


def filled_diagonals(m, t):
    np.fill_diagonal(m, m[0, 1])
    np.fill_diagonal(m[:, 1:], m[2, :2])
    np.fill_diagonal(t[:, :2, :2], 1)


def joined_into(m):
    out = np.zeros((6, 4), complex)
    np.concatenate([m, m], out=out)
    np.stack([m[0], m[1]], out=out[:2])
    return out


def joined_rows(m):
    rows = [row for row in m if row[0] > 0]
    return np.vstack(rows), np.hstack(rows), np.dstack(rows), np.column_stack(rows), np.stack(rows, 1)


CASES = [
    Case((np.vstack, np.hstack, np.dstack, np.column_stack, np.stack), joined_rows, (M,), smooth=True),
    Case(
        np.reshape,
        lambda t: (np.reshape(t, (6, -1)), np.reshape(t, -1, copy=True), np.reshape(t[:0], (3, 0))),
        (T,),
        smooth=True,
        dtypes="b",
    ),
    Case(
        "ndarray.reshape",
        lambda t: (t.reshape(4, 6, order="F"), t[0, 0, 0].reshape(1, 1), t[0, 0, 0].reshape(())),
        (T,),
        dtypes="b",
    ),
    Case(
        "ndarray.reshape",
        lambda t: (t[0, :, ::2].reshape(6), t[1, :, 1:].reshape(9, order="A"), t[1, 0].reshape(2, 2)),
        (T,),
        dtypes="b",
    ),
    Case(
        (np.ravel, "ndarray.ravel"),
        lambda t: (np.ravel(t[0]), t[1, 0, ::2].ravel(), t[1, 1, 1].ravel()),
        (T,),
        dtypes="b",
    ),
    Case("ndarray.ravel", lambda t: t.ravel("F"), (T,), dtypes="b"),
    Case("ndarray.ravel", lambda t: t.swapaxes(0, 1).ravel("K"), (T,), dtypes="b"),
    Case("ndarray.flatten", lambda t: (t.flatten(), t.flatten("F"), t.flatten("A")), (T,), dtypes="b"),
    Case(
        (np.transpose, "ndarray.transpose", "ndarray.T", "ndarray.mT", np.matrix_transpose, np.linalg.matrix_transpose),
        lambda t: (
            np.transpose(t, (1, -1, 0)),
            t.transpose(),
            t.transpose(0, 2, 1),
            t.T,
            t.mT,
            np.matrix_transpose(t),
            np.linalg.matrix_transpose(t),
            t[0, 0, 0].T,
        ),
        (T,),
        smooth=True,
        dtypes="b",
    ),
    Case(
        (np.swapaxes, "ndarray.swapaxes", np.moveaxis, np.rollaxis),
        lambda t: (
            np.swapaxes(t, 0, -1),
            t.swapaxes(1, 1),
            np.moveaxis(t, (0, 1), (-1, 0)),
            np.rollaxis(t, 2),
            np.rollaxis(t, 0, 3),
            np.rollaxis(t, 0, -1),
        ),
        (T,),
        dtypes="b",
    ),
    Case(
        (np.expand_dims, np.squeeze, "ndarray.squeeze", np.atleast_1d, np.atleast_2d, np.atleast_3d),
        lambda m: (
            np.expand_dims(m, (0, -1)),
            np.squeeze(m[:1, None]),
            m[:1, :1].squeeze(1),
            np.squeeze(m[0, 0]),
            np.atleast_1d(m[0, 0]),
            np.atleast_2d(m[0], m),
            np.atleast_3d(m, m[0], 1),
        ),
        (M,),
        dtypes="b",
    ),
    Case(
        np.broadcast_to,
        lambda m: (np.broadcast_to(m[:, :1], (2, 3, 5)), np.broadcast_to(m[0, 0], 2), np.broadcast_to(m[:1], (0, 4))),
        (M,),
        smooth=True,
        dtypes="b",
    ),
    Case(
        (np.flip, np.flipud, np.fliplr),
        lambda t: (np.flip(t), np.flip(t, (0, -1)), np.flipud(t), np.fliplr(t)),
        (T,),
        dtypes="b",
    ),
    Case(
        (np.diagonal, "ndarray.diagonal", np.diag, np.diagflat),
        lambda t, k: (
            np.diagonal(t, 1, 2, 1),
            t.diagonal(-1),
            t[0].diagonal(k[0]),
            t[0].diagonal(9),
            np.diag(t[0], 1),
            np.diag(t[0, 0], -2),
            np.diagflat(t[:, 0, :2]),
        ),
        (T, np.array([-1])),
        smooth=True,
        dtypes="?",
    ),
    Case(np.fill_diagonal, filled_diagonals, (M, T), dtypes=ANY),
    Case(
        (np.triu, np.tril),
        lambda t, k: (np.triu(t), np.triu(t[0], k), np.tril(t, -1), np.tril(t[0, 0])),
        (T, 2),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        (np.concatenate, np.append),
        lambda m, x: (
            np.concatenate([m, m[:1], m[:0]]),
            np.concatenate((m, [[1], [2], [3]]), -1),
            np.concatenate([m, x], None),
            np.concatenate(m),
            np.concatenate([x, x], dtype=complex),
            np.append(x, 1),
            np.append(m, m, 1),
        ),
        (M, V),
        smooth=True,
        dtypes=ANY,
    ),
    Case((np.concatenate, np.stack), joined_into, (M,), dtypes="b"),
    Case(
        (np.stack, np.vstack, np.hstack, np.dstack, np.column_stack),
        lambda m: [
            (np.stack(x, -1), np.vstack(x), np.hstack(x), np.dstack(x), np.column_stack(x))
            for x in ([m, m], (m[0], m[1]), [m[0, 0], 1], m, m[None])
        ],
        (M,),
        dtypes="b",
    ),
]
