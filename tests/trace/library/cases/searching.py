import numpy as np

from tests.support import wave
from tests.trace.library.case import Case

ORDERED = np.array([-np.inf, -1, 0, 0, 0, 0.5, 2, np.nan, np.nan])
KEYS = np.array([[0, -3, np.nan, 2], [np.inf, 0.5, 0.25, -np.inf]])
KNOTS = np.array([-0.8, -0.3, 0.1, 0.2, 0.9])
LABELS = np.array([3, 0, 3, 1, 3], np.uint8)

CASES = [
    Case(
        (np.searchsorted, "ndarray.searchsorted"),
        lambda a, v: (np.searchsorted(a, v), a.searchsorted(v, "right"), a.searchsorted(0), a[:0].searchsorted(v)),
        (ORDERED, KEYS),
    ),
    Case(np.searchsorted, lambda a, v: np.searchsorted(a, v, sorter=np.argsort(a)), (LABELS, KEYS)),
    Case(
        np.digitize,
        lambda x, bins: [np.digitize(x, b, right) for b in (bins, bins[::-1]) for right in (False, True)],
        (KEYS, ORDERED[1:-2]),
    ),
    Case(np.interp, lambda a: np.interp(1.2 * a[0], KNOTS + a[1] / 50, a[2]), (wave(3, 5),), smooth=True),
    Case(np.interp, lambda x: np.interp(3 * x, KNOTS, KNOTS**2 + 1j * KNOTS, period=1.3), (wave(2, 2),), smooth=True),
    Case(
        np.interp,
        lambda x, xp, fp: (np.interp(x, xp, fp), np.interp(x, xp[:1], fp[:1], -7, 7), np.interp(1, xp, xp, right=0)),
        (np.append(KEYS, [-1, -0.5, 1]), ORDERED[1:-2], np.array([1, np.inf, 3, 4, np.inf, np.inf])),
    ),
    Case(np.bincount, lambda x, n: (np.bincount(x), np.bincount(x, minlength=n), np.bincount(x[:0])), (LABELS, 6)),
    Case(np.bincount, lambda w, x: np.bincount(x, w**2, 2), (wave(5), LABELS), smooth=True),
    Case(
        (np.histogram, np.histogram_bin_edges),
        lambda x, top: (
            (np.histogram(x), np.histogram(x, 4, (-0.5, 0.5), density=True), np.histogram(x, 3, (0, top))),
            (np.histogram(x, KNOTS), np.histogram(x[:0], 2), np.histogram_bin_edges(x.astype(np.float32), 3)),
        ),
        (np.round(wave(5, 6), 1), 0.9),
    ),
    Case(
        np.histogram,
        lambda x: (np.histogram(x[x > 0], 3), np.histogram(x, [0, 1, 3], weights=x)),
        (LABELS.astype(int),),
    ),
    Case(np.histogram, lambda w, x: np.histogram(x, KNOTS, weights=w, density=True)[0], (2 + wave(9), wave(9)), True),
]
