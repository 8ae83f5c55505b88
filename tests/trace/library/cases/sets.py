import numpy as np

from tests.support import wave
from tests.trace.library.case import Case

WHOLE = np.round(20 * wave(5, 6)).astype(np.int32) // 3
ROWS = np.array([[1, 0, 2], [0, 5, 0], [1, 0, 2], [0, 4, 0]])
GAPS = np.array([2.0, np.nan, 1, 2, np.nan, -np.inf])

CASES = [
    Case(
        np.unique,
        lambda a: (np.unique(a), np.unique(a, True, True, True), np.unique(a[:0], return_counts=True)),
        (WHOLE,),
    ),
    Case(np.unique, lambda a: (np.unique(a, True, True, True), np.unique(a, equal_nan=False)), (GAPS,)),
    Case(np.unique, lambda a: (np.unique(a, True, True, True, axis=0), np.unique(a[1::2], axis=1)), (ROWS,)),
    Case((np.unique, np.isin), lambda a: (np.unique(a, True), np.isin(a, a[0])), (ROWS / 2,), dtypes="fDB?"),
    Case(np.unique, lambda a: np.unique(a) @ np.unique(a**3), (wave(5),), smooth=True),
    Case(
        (np.unique_all, np.unique_counts, np.unique_inverse, np.unique_values),
        lambda a, b: (
            np.unique_all(b),
            np.unique_counts(a),
            np.unique_inverse(a),
            np.unique_values(a),
            np.unique_values(b),
        ),
        (WHOLE, GAPS),
    ),
    Case(
        np.isin,
        lambda a, b: (np.isin(a, [1, 2]), np.isin(b, a, invert=True), np.isin(b, b[~(b < 2)]), np.isin(2, a)),
        (WHOLE, GAPS),
    ),
    Case(
        (np.union1d, np.intersect1d, np.setdiff1d),
        lambda a, b: (np.union1d(a, b), np.intersect1d(a, b), np.setdiff1d(a, b), np.setdiff1d(b[0], a[0], True)),
        (WHOLE, ROWS),
    ),
]
