"""`scipy.integrate.solve_ivp`. SciPy's own Runge-Kutta steppers are interpreted, and so take the steps that they would.

Only the loop around them is written here, in plain Python that is interpreted too.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.integrate
from scipy.integrate._ivp.ivp import MESSAGES, OdeResult

from zymase.trace.context import Refusal, refuse, require
from zymase.trace.library.composing import xp
from zymase.trace.operands import as_array, items_in, value_of
from zymase.trace.python.calls import call
from zymase.trace.table import dispatch, implements, refused

_STEPPERS = ("RK23", "RK45", "DOP853")
_FINISHED = MESSAGES[0]


def _start(stepper: Any, fun: Any, args: Any, *problem: Any, **options: Any) -> Any:
    return stepper(lambda t, y: fun(t, y, *args), *problem, **options)


def _at_each_step(solver: Any) -> tuple[Any, Any]:
    times, states = [solver.t], [solver.y]
    while solver.status == "running":
        solver.step()
        if solver.status != "failed":
            times.append(solver.t)
            states.append(solver.y)
    return np.array(times), np.array(states).T


def _at_given_times(solver: Any, times: Any) -> tuple[Any, Any]:
    states, done = np.zeros((solver.n, len(times)), solver.y.dtype), 0
    while solver.status == "running":
        solver.step()
        reached = done
        while (
            solver.status != "failed" and reached < len(times) and solver.direction * (times[reached] - solver.t) <= 0
        ):
            reached += 1
        if reached > done:
            between = solver._dense_output_impl()
            for k in range(done, reached):
                states[:, k] = between(times[k])
            done = reached
    return times[:done].copy(), states[:, :done]


def _result(solver: Any, t: Any, y: Any) -> Any:
    success = solver.status == "finished"
    outcome = {"status": 0 if success else -1, "message": _FINISHED if success else solver.TOO_SMALL_STEP}
    counts = {"nfev": solver.nfev, "njev": 0, "nlu": 0}
    return OdeResult(t=t, y=y, sol=None, t_events=None, y_events=None, **counts, **outcome, success=success)


@implements(scipy.integrate.solve_ivp)
def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    *,
    args: Any = None,
    first_step: Any = None,
    max_step: Any = np.inf,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
) -> Any:
    if method not in _STEPPERS:
        refuse(f"solve_ivp is supported with the methods {', '.join(_STEPPERS)}")
    first, last = (dispatch(float, t) for t in items_in(t_span))
    options = {"first_step": first_step, "max_step": max_step, "rtol": rtol, "atol": atol}
    solver = call(
        _start, getattr(scipy.integrate, method), fun, () if args is None else args, first, y0, last, **options
    )
    if t_eval is None:
        return call(_result, solver, *call(_at_each_step, solver))
    times, direction = as_array(t_eval), xp.sign(last - first)
    if times.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    has_steps = (direction != 0) & (xp.size(y0) > 0)
    require(value_of(has_steps), Refusal, "solve_ivp with t_eval needs a state and a span of time that are not empty")
    is_inside = (direction * (times - first) >= 0) & (direction * (times - last) <= 0)
    require(value_of(is_inside), ValueError, "Values in `t_eval` are not within `t_span`.")
    require(value_of(direction * xp.diff(times) > 0), ValueError, "Values in `t_eval` are not properly sorted.")
    return call(_result, solver, *call(_at_given_times, solver, times))


refused(scipy.integrate.odeint, reason="scipy.integrate.odeint is compiled Fortran or C; use solve_ivp")
refused(
    *(scipy.integrate.quad, scipy.integrate.dblquad, scipy.integrate.tplquad, scipy.integrate.nquad),
    reason="adaptive quadrature is not supported; use scipy.integrate.fixed_quad, or simpson on samples",
)
