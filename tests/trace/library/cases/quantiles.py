import numpy as np

from tests.support import wave
from tests.trace.library.case import Case

GAPS = np.where(wave(3, 6, phase=1.0) > 0.5, np.nan, wave(3, 6))
GAPS[0] = wave(6)
WHOLE = np.array([[4, 1, 9, 2], [7, 7, 0, 3]], np.int16)
METHODS = ["lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf", "closest_observation"]
METHODS += ["interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased", "normal_unbiased"]

CASES = [
    Case((np.median, np.quantile), lambda a: (np.median(a, 0), np.quantile(a, 0.25, 1)), (wave(4, 3),), dtypes="efl"),
    Case(
        np.median,
        lambda a: (np.median(a), np.median(a, 1), np.median(a, (2, 0), keepdims=True)),
        (wave(2, 3, 2),),
        True,
    ),
    Case(
        (np.median, np.nanmedian),
        lambda a, b: (np.median(a, 1), np.nanmedian(a, 0), np.nanmedian(a), np.median(b, 1), np.median(a[a > 0])),
        (GAPS.astype(np.float32), WHOLE),
    ),
    Case(np.quantile, lambda q, a: np.quantile(a, q, axis=1), (np.array([0.1, 0.7]), wave(2, 5)), smooth=True),
    Case(np.percentile, lambda a: np.percentile(a, [[0, 30], [85, 100]], 0, keepdims=True), (wave(4, 2),), smooth=True),
    Case(np.quantile, lambda a, q: [np.quantile(a, q, method=m) for m in METHODS], (WHOLE, np.arange(17) / 16)),
    Case(
        (np.quantile, np.nanquantile, np.nanpercentile),
        lambda a, b: (
            np.quantile(a, 0.3, 1),
            np.nanquantile(a, [0.3, 1], 1),
            np.nanpercentile(a, 40),
            np.quantile(b, 1),
        ),
        (GAPS.astype(np.float32), WHOLE),
    ),
]
