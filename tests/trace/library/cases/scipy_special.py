import numpy as np
from scipy import special as sp

from tests.support import wave
from tests.trace.library.case import Case

UNARY = (sp.erf, sp.erfc, sp.gamma, sp.gammaln, sp.digamma, sp.expit, sp.log_expit, sp.logit, sp.entr, sp.ndtr)
UNARY += (sp.log_ndtr, sp.log1p, sp.expm1, sp.softplus)
BINARY = (sp.xlogy, sp.xlog1py, sp.rel_entr)
EDGES = np.array([0, 1, -1, 0.5, -2.5, 1e-300, 12, -20, -40, 800, -800, np.inf, -np.inf, np.nan])
INSIDE = np.array([0.1, 0.5, 0.8])
LOGITS = np.array([[0, -40, -50], [900, 900, 1], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1], [-np.inf, 0, 1]])


def unary(x):
    return [f(x) for f in UNARY]


def binary(x):
    return [f(x[:, None], x[::-1]) for f in BINARY]


def normalised(x):
    return [f(x, axis=axis) for f in (sp.logsumexp, sp.softmax, sp.log_softmax) for axis in (None, -1)]


CASES = [
    Case(UNARY, lambda x, y, n: (unary(x), unary(y), unary(n)), (EDGES, INSIDE.astype(np.float32), np.arange(3))),
    Case(UNARY, unary, (INSIDE,), smooth=True),
    Case(
        (sp.expit, sp.log_expit, sp.log_ndtr),
        lambda x: (sp.expit(x), sp.log_expit(x), sp.log_ndtr(x) / 100),
        (np.array([0.0, -800, 800, -35]),),
        smooth=True,
    ),
    Case(BINARY, binary, (np.delete(EDGES, 5),)),
    Case(BINARY, binary, (INSIDE,), smooth=True),
    Case(sp.xlogy, lambda x: sp.xlogy(x[0], x[1]), (np.array([0.0, 3.0]),), smooth=True),
    Case(sp.betaln, lambda x: sp.betaln(x[:, None], x), (np.array([0.3, 2, 70, 2e4, 1e12]),)),
    Case((sp.betaln, sp.polygamma), lambda x: (sp.betaln(x, 0.5), sp.polygamma(1, x)), (INSIDE,), smooth=True),
    Case(
        (sp.logsumexp, sp.softmax, sp.log_softmax),
        lambda *xs: [normalised(x) for x in xs],
        (LOGITS, wave(3).astype(np.float32), np.arange(3)),
    ),
    Case((sp.logsumexp, sp.softmax, sp.log_softmax), normalised, (np.array([[1.0, 1, 0], [0.3, -2, 0]]),), True),
    Case(
        sp.logsumexp,
        lambda x: (sp.logsumexp(x, 0, x[0] - 0.5, True, True), sp.logsumexp([x[0, 0], 1], b=[1, x[1, 1] ** 2])),
        (wave(2, 3),),
        smooth=True,
    ),
    Case(
        sp.logsumexp,
        lambda x: (sp.logsumexp(x, 1, [0, 1, 2]), sp.logsumexp(x[:, :0], 1), sp.logsumexp(x[0, 1])),
        (LOGITS[:2],),
    ),
]
