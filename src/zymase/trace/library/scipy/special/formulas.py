"""The ufuncs of `scipy.special` that become plain ops on real numbers, and so fuse and run on any device.

Each formula is arranged so that its derivative does not overflow either.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
import scipy.special

from zymase.ir import build, ops
from zymase.ir.build import add, apply, both, div, either, eq, exp, le, log, lt, mul, ne, neg, select, sub
from zymase.ir.core import Value
from zymase.trace.context import refuse
from zymase.trace.library.elementwise import RULES, Rule
from zymase.trace.library.scipy.special.ufuncs import left_to_scipy
from zymase.trace.operands import as_array, value_of
from zymase.trace.table import implements
from zymase.trace.values import new_array

_log1p, _erfc, _lgamma = (functools.partial(apply, op) for op in (ops.LOG1P, ops.ERFC, ops.LGAMMA))


def _decay(x: Value) -> Value:
    """Return exp(-|x|). With a select for the absolute value, the formulas below stay smooth at zero."""
    return exp(select(lt(x, 0), x, neg(x)))


def _expit(x: Value) -> Value:
    decay = _decay(x)
    return div(select(lt(x, 0), decay, 1), add(1, decay))


def _log_expit(x: Value) -> Value:
    return sub(select(lt(x, 0), x, 0), _log1p(_decay(x)))


def _logit(p: Value) -> Value:
    return select(lt(p, 0.25), log(div(p, sub(1, p))), _log1p(div(sub(add(p, p), 1), sub(1, p))))


def _times_logarithm(logarithm: Rule, x: Value, y: Value) -> Value:
    factor = logarithm(y)
    ignored = both(both(eq(x, 0), eq(y, y)), build.invert(lt(build.absolute(factor), np.inf)))
    return mul(x, select(ignored, 0, factor))


def _ndtr(x: Value) -> Value:
    return mul(0.5, _erfc(mul(x, -math.sqrt(0.5))))


def _log_ndtr(x: Value) -> Value:
    # Far out, where the probability underflows, the asymptotic series takes over.
    series, square = build.full(x.type, 1), mul(x, x)
    for odd in range(13, 0, -2):
        series = sub(1, mul(series, div(odd, square)))
    tail = sub(log(div(series, mul(x, -math.sqrt(2 * math.pi)))), mul(square, 0.5))
    return select(lt(x, -30), tail, select(lt(x, 0), log(_ndtr(x)), _log1p(neg(_ndtr(neg(x))))))


def _betaln(a: Value, b: Value) -> Value:
    small, large, total = select(lt(a, b), a, b), select(lt(a, b), b, a), add(a, b)
    # For a large argument the two log-gammas would cancel, so Stirling's series gives their difference.
    stirling = add(mul(sub(0.5, large), _log1p(div(small, large))), mul(small, sub(1, log(total))))
    stirling = add(stirling, div(div(div(small, large), total), 12))
    far = both(lt(1e4, large), lt(1e4, total))
    ordinary = add(_lgamma(small), select(far, stirling, sub(_lgamma(large), _lgamma(total))))
    # Where the total is a pole too, the ratio of the two has a limit only if the other argument is positive.
    is_pole = both(le(small, 0), eq(small, apply(ops.FLOOR, small)))
    cancels = both(both(lt(0, large), le(total, 0)), eq(large, apply(ops.FLOOR, large)))
    limit = add(_lgamma(large), sub(_lgamma(sub(1, total)), _lgamma(sub(1, small))))
    at_infinity = both(eq(large, np.inf), lt(small, np.inf))
    return select(is_pole, select(cancels, limit, np.inf), select(at_infinity, mul(small, -np.inf), ordinary))


def _entr(x: Value) -> Value:
    return select(lt(x, 0), -np.inf, neg(_times_logarithm(log, x, x)))


def _rel_entr(x: Value, y: Value) -> Value:
    ratio = div(x, y)
    close = both(lt(0.5, ratio), lt(ratio, 2))
    inside = mul(x, select(close, _log1p(div(sub(x, y), y)), sub(log(x), log(y))))
    defined = either(both(lt(0, x), lt(0, y)), either(ne(x, x), ne(y, y)))
    return select(defined, inside, select(both(eq(x, 0), le(0, y)), build.zeros(x.type), np.inf))


FORMULAS: dict[str, Rule] = {
    "erf": functools.partial(apply, ops.ERF),
    "erfc": _erfc,
    "erfinv": functools.partial(apply, ops.ERF_INV),
    "gamma": functools.partial(apply, ops.GAMMA),
    "gammaln": lambda x: select(eq(x, -np.inf), float(scipy.special.gammaln(-np.inf)), _lgamma(x)),
    "digamma": lambda x: build.emit(ops.POLYGAMMA, x, order=0),
    "betaln": _betaln,
    "expit": _expit,
    "log_expit": _log_expit,
    "logit": _logit,
    "xlogy": functools.partial(_times_logarithm, log),
    "xlog1py": functools.partial(_times_logarithm, _log1p),
    "entr": _entr,
    "rel_entr": _rel_entr,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "log1p": _log1p,
    "expm1": functools.partial(apply, ops.EXPM1),
}

_NEED_DOUBLES = ("betaln", "log_ndtr", "ndtr", "rel_entr")


def _rule(name: str, *operands: Value) -> Value:
    dtype = operands[0].dtype
    if dtype.kind == "c":
        return left_to_scipy(getattr(scipy.special, name), *operands)[0]
    wide = float if name in _NEED_DOUBLES else dtype
    return build.convert(FORMULAS[name](*(build.convert(x, wide) for x in operands)), dtype)


RULES.update({getattr(scipy.special, name): functools.partial(_rule, name) for name in FORMULAS})


@implements(scipy.special.polygamma)
def _polygamma(n: Any, x: Any) -> Any:
    if as_array(x).dtype.kind == "c":
        refuse("scipy.special.polygamma is supported on real numbers only")
    order = operator.index(n)
    dtype = scipy.special.polygamma(order, np.ones(1, as_array(x).dtype)).dtype
    if order == 0:
        return as_array(scipy.special.digamma(x), dtype)
    return new_array(build.emit(ops.POLYGAMMA, value_of(x, dtype), order=order))


@implements(scipy.special.softplus)
def _softplus(x: Any, **kwargs: Any) -> Any:
    return np.logaddexp(0, x, **kwargs)
