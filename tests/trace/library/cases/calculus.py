import numpy as np
from numpy.polynomial import chebyshev, hermite, hermite_e, laguerre, legendre

from tests.support import wave
from tests.trace.library.case import ANY, INEXACT, NUMBERS, REAL, Case

V, W, M, T = wave(5), wave(5, phase=1.0), wave(3, 4), wave(2, 3, 4)

GRID = np.array([0.0, 0.5, 1.5, 1.75])
MODES = ("full", "same", "valid")

SERIES = (chebyshev.chebval, legendre.legval, hermite.hermval, hermite_e.hermeval, laguerre.lagval)

CASES = [
    Case(
        (np.diff, np.ediff1d),
        lambda m: (
            np.diff(m),
            np.diff(m, 2, 0),
            np.diff(m, prepend=0, append=m[:, :2]),
            np.diff(m, 5),
            np.diff(m > 0),
            np.ediff1d(m, m[0, 0], m[1]),
        ),
        (M,),
        smooth=True,
        dtypes=NUMBERS,
    ),
    Case(
        np.gradient,
        lambda m, x: (
            np.gradient(m),
            np.gradient(m, 0.5, x),
            np.gradient(m, x[1], axis=0, edge_order=2),
            np.gradient(m[0], x, edge_order=2),
            np.gradient(m[0, :2]),
        ),
        (M, 4 * GRID),
        smooth=True,
        dtypes="fl",
    ),
    Case(
        np.trapezoid,
        lambda m, x: (
            np.trapezoid(m),
            np.trapezoid(m, x),
            np.trapezoid(m, x[1:], axis=0),
            np.trapezoid(m[0], dx=x[1]),
            np.trapezoid(m, m),
        ),
        (M, GRID),
        smooth=True,
        dtypes=NUMBERS,
    ),
    Case(
        np.unwrap,
        lambda m: (np.unwrap(m), np.unwrap(m, axis=0, period=2.5), np.unwrap(m, 4.5)),
        (3 * M,),
        smooth=True,
        dtypes=REAL,
    ),
    Case(
        np.convolve,
        lambda x, y: [np.convolve(*pair, mode) for pair in ((x, y), (y, x)) for mode in MODES],
        (V, wave(2)),
        smooth=True,
        dtypes=ANY,
    ),
    Case(
        np.correlate,
        lambda x, y: [np.correlate(*pair, mode) for pair in ((x, y), (y, x), (y, y)) for mode in MODES],
        (wave(17), wave(14)),
        dtypes="D",
    ),
    Case(
        (np.convolve, np.correlate),
        lambda x, y: (np.convolve(x[x > 0], y, "same"), np.correlate(x[x > 0.9], y, "same"), np.convolve(x, 2)),
        (wave(20), wave(4)),
        smooth=True,
    ),
    Case(
        (np.polyval, np.polynomial.polynomial.polyval),
        lambda p, m: (
            np.polyval(p, m),
            np.polyval(p[:3], 0.5),
            np.polyval([1, 0, 2], p),
            np.polyval(p[:0], m),
            np.polynomial.polynomial.polyval(m, p[:4]),
            np.polynomial.polynomial.polyval(0.5, m),
        ),
        (wave(14), M),
        smooth=True,
        dtypes=INEXACT,
    ),
    Case(
        (np.polyder, np.polyint, np.polyadd, np.polysub),
        lambda p: (
            np.polyder(p),
            np.polyder(p, 2),
            np.polyint(p),
            np.polyint(p, 2, [1, 2]),
            np.polyadd(p, p[:2]),
            np.polysub([1, 2], p),
        ),
        (V,),
        smooth=True,
        dtypes=NUMBERS,
    ),
    Case(
        SERIES, lambda c, m: [(series(m, c), series(c[0], m[:1])) for series in SERIES], (V, M), smooth=True, dtypes="D"
    ),
    Case(np.polymul, lambda p: (np.polymul(p, p[:2]), np.polymul([0, 0, 2], p), np.polymul(0 * p, p)), (V,)),
]
