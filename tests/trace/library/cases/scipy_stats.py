import numpy as np
from scipy import stats
from scipy.spatial import distance

from tests.support import wave
from tests.trace.library.case import Case

POINTS = np.array([-1, 0, 0.3, 1, 2, 2.5, np.inf, np.nan])
CONTINUOUS = "pdf logpdf cdf logcdf sf logsf ppf isf".split()  # noqa: SIM905
DISCRETE = "pmf logpmf cdf logcdf sf logsf".split()  # noqa: SIM905
SUMMARIES = (stats.skew, stats.kurtosis, stats.zscore, stats.sem, stats.gmean, stats.entropy)
METRICS = ("sqeuclidean", "cityblock", "chebyshev", "cosine", "correlation")


def likelihood(p, x):
    frozen = stats.gamma.freeze(p[0], scale=p[1])
    return stats.norm.logpdf(x, p[0], p[1]), frozen.logpdf(x), stats.beta.pdf(x, *p), stats.poisson.logpmf(3, p)


def distances(x):
    weighted = distance.cdist(x, x[:2], "mahalanobis", VI=x.T @ x), distance.pdist(x, "seuclidean", V=x[0] ** 2)
    return [distance.pdist(x, name) for name in METRICS], distance.pdist(x, "minkowski", p=3), weighted


CASES = [
    Case(
        [f"rv_continuous.{name}" for name in CONTINUOUS],
        lambda x, scale: [getattr(stats.expon, name)(x, scale=scale) for name in CONTINUOUS],
        (POINTS, np.array([[2], [-1]])),
    ),
    Case(
        [f"rv_discrete.{name}" for name in DISCRETE],
        lambda k, p: [getattr(stats.binom, name)(k, 2, p) for name in DISCRETE],
        (POINTS[:-2], np.array([[0.3], [2]])),
    ),
    Case("rv_continuous.freeze", likelihood, (np.array([1.5, 2]), np.array([0.2, 0.7])), smooth=True),
    Case(SUMMARIES, lambda x: ([f(x) for f in SUMMARIES], stats.entropy(x, x[0], 2, 1)), (wave(4, 2) ** [2, 0],)),
    Case((distance.cdist, distance.pdist), distances, (wave(4, 3) ** 3,)),
    Case(
        (distance.squareform, distance.cdist),
        lambda x: (distance.squareform(distance.pdist(x)), distance.squareform(distance.cdist(x, x))),
        (wave(4, 2),),
        smooth=True,
    ),
]
