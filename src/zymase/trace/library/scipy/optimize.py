"""The solvers of `scipy.optimize` that lead into compiled code, and what to do instead."""

import scipy.optimize

from zymase.trace.table import refused

_ROOT_FINDERS = "bisect brenth brentq fsolve ridder root"
_MINIMISERS = "curve_fit least_squares leastsq linprog minimize nnls"

for _name in _ROOT_FINDERS.split():
    refused(
        getattr(scipy.optimize, _name),
        reason=f"scipy.optimize.{_name} is not supported; use scipy.optimize.newton, or write the iteration as a loop",
    )

for _name in _MINIMISERS.split():
    refused(
        getattr(scipy.optimize, _name),
        reason=f"scipy.optimize.{_name} is not supported; call it outside, and give it the compiled function",
    )
