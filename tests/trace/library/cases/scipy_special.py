import numpy as np
from scipy import special as sp

from tests.support import wave
from tests.trace.library.case import Case

UNARY = (sp.erf, sp.erfc, sp.gamma, sp.gammaln, sp.digamma, sp.expit, sp.log_expit, sp.logit, sp.entr, sp.ndtr)
UNARY += (sp.erfinv, sp.log_ndtr, sp.log1p, sp.expm1, sp.softplus)
BINARY = (sp.xlogy, sp.xlog1py, sp.rel_entr)
EDGES = np.array([0, 1, -1, 0.5, -2.5, 1e-300, 12, -20, -40, 800, -800, np.inf, -np.inf, np.nan])
INSIDE = np.array([0.1, 0.5, 0.8])
LOGITS = np.array([[0, -40, -50], [900, 900, 1], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1], [-np.inf, 0, 1]])


# Arguments for the ufuncs that SciPy computes at run time. The floats have a derivative.
LEFT_TO_SCIPY = {
    (0.4,): """erfi erfcx erfcinv ndtri dawsn wofz fresnel loggamma j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e airy exp1
        expi sici ellipk ellipe cbrt exp2 exp10 exprel sindg cosdg""",
    (1.5, 0.4): "beta binom poch boxcox boxcox1p huber pseudo_huber kl_div",
    (3, 0.4): """gammainc gammaincc gammaincinv gammainccinv chdtr chdtrc pdtr pdtrc stdtr stdtrit jv yv iv kv yn kn ive
        kve hankel1 hankel2 eval_legendre eval_chebyt eval_chebyu eval_hermite eval_hermitenorm eval_laguerre expn
        hyp0f1""",
    (3, 2, 0.4): "betainc betaincc betaincinv eval_gegenbauer eval_genlaguerre hyp1f1",
    (3, 2, 4, 0.4): "eval_jacobi hyp2f1",
    (0.3, 1.5, 0.4): "voigt_profile",
}
CALLS = [(getattr(sp, name), args) for args, names in LEFT_TO_SCIPY.items() for name in names.split()]


def left_to_scipy(x):
    return [f(*(a * x if isinstance(a, float) else a for a in args)) for f, args in CALLS]


def unary(x):
    return [f(x) for f in UNARY]


def binary(x):
    return [f(x[:, None], x[::-1]) for f in BINARY]


def normalised(x):
    return [f(x, axis=axis) for f in (sp.logsumexp, sp.softmax, sp.log_softmax) for axis in (None, -1)]


CASES = [
    Case([f for f, _ in CALLS], left_to_scipy, (np.array([0.5, 1.0]),)),
    Case((np.i0, sp.erf), lambda x: (np.i0(x), sp.erf(1j * x), sp.jv(0.5, x) * x), (INSIDE,), smooth=True),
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
