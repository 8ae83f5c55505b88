import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from tests.support import wave
from tests.trace.library.case import REAL, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)

CASES = [
    Case(np.block, lambda m: np.block([[m * i + j for i in range(2)] for j in range(3)]), (M,)),
    Case(
        (np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.unstack),
        lambda t, k: (
            np.split(t, 2, -1),
            np.split(t[0, 0], k),
            np.array_split(t, 3, 2),
            np.hsplit(t, [1]),
            np.hsplit(t[0, 0], 2),
            np.vsplit(t, 2),
            np.dsplit(t, [3, 9]),
            np.unstack(t, axis=1),
        ),
        (T, np.array([1, 3])),
        dtypes="b",
    ),
    Case(np.rot90, lambda t: [np.rot90(t, k, (2, 0)) for k in range(-1, 4)], (T,), dtypes="b"),
    Case(np.broadcast_arrays, lambda m: [x + 0 for x in np.broadcast_arrays(m, m[0], m[:, :1], 2)], (M,), dtypes="b"),
    Case(
        np.trim_zeros,
        lambda x: (np.trim_zeros(x), np.trim_zeros(x, "f"), np.trim_zeros(x, "b"), np.trim_zeros(0 * x)),
        (np.array([0, 0, 1.0, 0, 2, 0]),),
        dtypes="b",
    ),
    Case(
        sliding_window_view,
        lambda m: (
            sliding_window_view(m, (2, 3)),
            sliding_window_view(m, 2, axis=-1)[1:, ::2],
            sliding_window_view(m[0], (2, 2), (0, 0)),
            sliding_window_view(m[1], 3, writeable=True),
        ),
        (M,),
        smooth=True,
        dtypes="b",
    ),
    Case(as_strided, lambda m: as_strided(m, (2, 2, 3), (m.strides[0], *m.strides)).copy(), (M,), smooth=True),
    Case(
        np.roll,
        lambda m, k: (
            np.roll(m, 1),
            np.roll(m, -5, 1),
            np.roll(m, (1, k), (0, 1)),
            np.roll(m, 1, (0, 1)),
            np.roll(m, (1, 2), 1),
            np.roll(m[:0], 1, 0),
        ),
        (M, 2),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.tile,
        lambda m, n: (
            np.tile(m, n),
            np.tile(m, (2, 1, n)),
            np.tile(m[0], (n, 1)),
            np.tile(m, 1),
            np.tile(m[0, 0], 3),
            np.tile(m, (0, 1)),
        ),
        (M, 2),
        smooth=True,
        dtypes="b",
    ),
    Case(
        (np.repeat, "ndarray.repeat"),
        lambda m, k: (
            np.repeat(m, 2),
            m.repeat(3, 0),
            np.repeat(m, k, 1),
            np.repeat(m, [0, 1, 2], 0),
            np.repeat(m[0, 0], k[0]),
            np.repeat(m, k[:1], 0),
        ),
        (M, np.array([2, 0, 0, 3])),
        smooth=True,
        dtypes="b",
    ),
    Case(np.resize, lambda m: (np.resize(m, (5, 3)), np.resize(m, 2), np.resize(m[:0], 2)), (M,), dtypes="b"),
    Case(
        np.block,
        lambda m, x: (np.block([[m, m[:, :1]], [x]]), np.block([x, 1]), np.block([[[m]], [[m]]]), np.block(m)),
        (M, V),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.delete,
        lambda m, k: (
            np.delete(m, 2),
            np.delete(m, k[0], 1),
            np.delete(m, k, 0),
            np.delete(m, slice(1, None, 2), 1),
            np.delete(m[0], m[0] > 0),
            np.delete(m[0], []),
        ),
        (M, np.array([-1, 0, 0])),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.insert,
        lambda m, k: (
            np.insert(m, 1, 5),
            np.insert(m, k[0], m[:, 0], 1),
            np.insert(m, [1], m[:, :2], 1),
            np.insert(m[0], k, m[1]),
            np.insert(m, slice(0, 3, 2), 0, 0),
            np.insert(m[0], 4, m[1]),
            np.insert(m[0], [], 1),
        ),
        (M, np.array([-1, 0, 4, 0])),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.pad,
        lambda m, n: (
            np.pad(m, 1),
            np.pad(m, ((0, n), (1, 0)), constant_values=((1, 2), (m[0, 0], 4))),
            np.pad(m[0], (n, 1), constant_values=7.5),
            np.pad(m[:0], [[1], [2]]),
        ),
        (M, 2),
        smooth=True,
        dtypes="fb?",
    ),
    Case(
        np.pad,
        lambda m: [
            np.pad(m, width, mode) for mode in ("edge", "wrap", "reflect", "symmetric") for width in ((2, 1), (0, 9))
        ],
        (M,),
        smooth=True,
        dtypes="b",
    ),
    Case(
        np.pad,
        lambda m: (
            np.pad(m, 2, "linear_ramp", end_values=(1, -2)),
            np.pad(m, 1, "maximum"),
            np.pad(m, 1, "minimum", stat_length=2),
            np.pad(m, (1, 2), "mean"),
            np.pad(m, 1, "median"),
            np.pad(m, 2, "reflect", reflect_type="odd"),
            np.pad(m[:1], 2, "reflect"),
        ),
        (M,),
        dtypes=REAL,
    ),
]
