import numpy as np

from tests.support import wave
from tests.trace.library.case import ANY, INEXACT, NUMBERS, REAL, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)

GAPS = np.where(np.eye(3, 4, 1) + np.eye(3, 4, -2), np.nan, M)
EMPTY_ROW = np.vstack([GAPS, np.full(4, np.nan)])


def reduced_into(m):
    out = np.zeros((5, 4), complex)
    np.sum(m, 0, out=out[0])
    m.mean(0, out=out[1])
    np.cumsum(m, 0, out=out[2:])
    np.std(m, 1, out=out.real[:3, 0])
    return out


CASES = [
    Case(
        (np.sum, "ndarray.sum", np.prod, "ndarray.prod"),
        lambda t: (
            np.sum(t),
            t.sum((0, -1), keepdims=True),
            np.sum(t, 1, initial=2, where=t != t[0]),
            t[:0].sum(0),
            t.sum(()),
            np.sum(t[0, 0, 0]),
            np.prod(t, 0),
            t.prod(-1, complex),
            np.sum([t[0, 0, 0], 1]),
        ),
        (T,),
        smooth=True,
        dtypes="efDbB?",
    ),
    Case(
        (np.max, np.amax, "ndarray.max", np.min, np.amin, "ndarray.min", np.ptp),
        lambda t: (
            np.max(t),
            np.amax(t, (0, 2)),
            t.max(1, keepdims=True),
            np.min(t[:0], initial=1),
            np.amin(t, 0, where=t > 0, initial=1),
            t.min(-1),
            np.ptp(t, 1),
        ),
        (T,),
        smooth=True,
        dtypes="efDbB",
    ),
    Case((np.max, np.argmax, np.argmin), lambda m: (np.max(m, 1), np.argmax(m, 0), np.argmin(m)), (GAPS,)),
    Case(
        (np.argmax, "ndarray.argmax", np.argmin, "ndarray.argmin"),
        lambda t: (
            np.argmax(t),
            t.argmax(1),
            np.argmin(t, keepdims=True),
            t.argmin(-1, keepdims=True),
            np.argmax(t[0, 0, 0]),
        ),
        (T,),
        dtypes=ANY,
    ),
    Case(
        (np.all, "ndarray.all", np.any, "ndarray.any", np.count_nonzero),
        lambda t: (
            np.all(t),
            (t > 0).all(1),
            np.any(t > 0.9, (0, 1), keepdims=True),
            t.any(where=t == 0),
            np.all(t[:0]),
            np.count_nonzero(t > 0, 1),
            np.count_nonzero(t),
        ),
        (T,),
        dtypes=ANY,
    ),
    Case(
        (np.mean, "ndarray.mean", np.var, "ndarray.var", np.std, "ndarray.std"),
        lambda t: (
            np.mean(t),
            t.mean((0, 1), where=t != t[0, 0], keepdims=True),
            np.var(t, 1, ddof=1),
            t.var(mean=t.mean(keepdims=True)),
            np.std(t, correction=1),
            t.std(-1, ddof=1, keepdims=True),
        ),
        (T,),
        smooth=True,
        dtypes="efDb?",
    ),
    Case((np.sum, "ndarray.mean", np.cumsum, np.std), reduced_into, (M,), dtypes="D"),
    Case(
        (np.cumsum, "ndarray.cumsum", np.cumprod, "ndarray.cumprod", np.cumulative_sum, np.cumulative_prod),
        lambda m: (
            np.cumsum(m),
            m.cumsum(0),
            np.cumprod(m, -1, complex),
            m[:0].cumprod(0),
            np.cumulative_sum(m, axis=1, include_initial=True),
            np.cumulative_prod(m[0], include_initial=True),
        ),
        (M,),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        ("ufunc.reduce", "ufunc.accumulate", "ufunc.reduceat"),
        lambda m, k: (
            np.subtract.reduce(m),
            np.logaddexp.reduce(m, None),
            np.hypot.reduce(m, 1, where=m > 0),
            np.logical_xor.reduce(m > 0),
            np.maximum.accumulate(m, 1),
            np.add.reduceat(m, k, 1),
            np.maximum.reduceat(m[0], [0, 2]),
        ),
        (M, np.array([0, 3, 1, 1])),
        smooth=True,
        dtypes=REAL,
    ),
    Case(
        np.average,
        lambda m, w: (
            np.average(m),
            np.average(m, 0, returned=True),
            np.average(m, 1, w[0], True),
            np.average(m, weights=w),
            np.average(m, (1, 0), w, keepdims=True),
            np.average(m, -1, [1, 2, 3, 4]),
        ),
        (M, M + 2),
        smooth=True,
        dtypes=NUMBERS,
    ),
    Case(
        (np.cov, np.corrcoef),
        lambda m, w: (
            np.cov(m),
            np.cov(m[0]),
            np.cov(m[0], m[1], bias=True),
            np.cov(m, m[:, 0], rowvar=False, ddof=2),
            np.cov(m, fweights=[1, 2, 1, 3], aweights=w),
            np.corrcoef(m),
            np.corrcoef(m[0], m[2]),
            np.corrcoef(m[0]),
        ),
        (M**3, np.array([1, 2, 4, 1])),
        smooth=True,
        dtypes=NUMBERS,
    ),
    Case(
        (np.nansum, np.nanprod, np.nancumsum, np.nancumprod, np.nanmax, np.nanmin),
        lambda m: (
            np.nansum(m, 1),
            np.nanprod(m, keepdims=True),
            np.nancumsum(m),
            np.nancumprod(m, 0),
            np.nanmax(m, 1),
            np.nanmin(m),
            np.nanmin(m, 1, initial=0),
        ),
        (EMPTY_ROW,),
        dtypes=INEXACT,
    ),
    Case(
        (np.nanmean, np.nanvar, np.nanstd),
        lambda m: (np.nanmean(m, 1), np.nanvar(m, 1, ddof=3), np.nanstd(m, 0, keepdims=True)),
        (EMPTY_ROW,),
        dtypes=INEXACT,
    ),
    Case(
        (np.nanargmax, np.nanargmin, np.nanmean, np.nanstd),
        lambda m, gaps: [
            (np.nanargmax(x), np.nanargmin(x, 1), np.nanmean(x), np.nanstd(x, 0), np.nanmax(x))
            for x in [np.where(gaps, np.nan, m)]
        ],
        (M, np.isnan(GAPS)),
        smooth=True,
    ),
]
