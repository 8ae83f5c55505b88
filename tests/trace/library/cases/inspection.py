import numpy as np

from tests.support import wave
from tests.trace.library.case import ANY, INEXACT, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)


def quiet_sum_of_logs(m):
    total = 0.0
    with np.errstate(invalid="ignore"), np.printoptions(precision=2):
        for index in np.ndindex(m.shape):
            total += np.log(m[index] + index[0] + 1)
    return total


ASSERTIONS = [getattr(np.testing, f"assert_{name}") for name in ("allclose", "equal", "array_equal", "almost_equal")]
ASSERTIONS += [np.testing.assert_array_almost_equal, np.testing.assert_array_less]

CASES = [
    Case(ASSERTIONS, lambda m: [check(m, m + (check is ASSERTIONS[-1])) for check in ASSERTIONS], (M,)),
    Case((np.errstate, np.printoptions, np.ndindex), quiet_sum_of_logs, (M,)),
    Case(
        (np.shape, np.ndim, np.size, "ndarray.size", "ndarray.itemsize", "ndarray.nbytes"),
        lambda m, x: (
            np.shape(m),
            np.ndim([m, m]),
            np.size(m, 1),
            m.size,
            m.itemsize,
            m.nbytes,
            np.shape(x),
            np.ndim(None),
            np.size(x),
            m[m != 0].size,
        ),
        (M, 2.0),
        dtypes=ANY,
    ),
    Case(
        (np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj),
        lambda m, x: [
            ask(y)
            for ask in (np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj)
            for y in (m, x, m[0, 0], m[0, 0, ...], [x])
        ],
        (M, 2.0),
        dtypes="D",
    ),
    Case(
        (np.result_type, np.can_cast, np.common_type, np.finfo, np.iinfo, np.issubdtype),
        lambda m, x: (
            np.result_type(m, x),
            np.can_cast(m, np.float32),
            np.common_type(m),
            np.finfo(m.dtype).eps,
            np.finfo(x).max,
            np.iinfo(m.argmax()).max,
            np.issubdtype(m.dtype, np.floating),
        ),
        (M, 2.0),
        dtypes=INEXACT,
    ),
    Case(
        ("ndarray.__array_namespace__", "ndarray.device", "ndarray.to_device"),
        lambda m: m.__array_namespace__().ones(4, device=m.device) + m.to_device("cpu"),
        (M,),
    ),
    Case(np.broadcast_shapes, lambda m: np.broadcast_shapes(m.shape, (2, 1, 1), m[0][m[0] < 9].shape), (M,)),
    Case(
        ("ndarray.flags", "ndarray.strides", np.isfortran),
        lambda m: (
            m.flags.c_contiguous,
            m.T.flags["F_CONTIGUOUS"],
            m.diagonal().flags.writeable,
            m[::-1, ::2].strides,
            np.isfortran(m.T),
        ),
        (M,),
        dtypes="f",
    ),
    Case(
        ("ndarray.item", "ndarray.tolist"),
        lambda m: (m.item(5), m.item(1, 2), m[:1, :1].item(), m[:2, :2].tolist(), m[0, 0].tolist()),
        (M,),
        dtypes=ANY,
    ),
]
