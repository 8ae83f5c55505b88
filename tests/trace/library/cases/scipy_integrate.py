import numpy as np
from scipy.integrate import solve_ivp

from tests.trace.library.case import Case


def steps(rate):
    return dict(solve_ivp(lambda t, y, rate: -rate * t * y, (0, 2), [1, 2], "RK23", args=(rate,)))


CASES = [Case(solve_ivp, steps, (np.array([1.0, 0.5]),))]
