import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp

import zymase as zy
from tests.support import assert_like_numpy, finite_differences


def blowing_up(start):
    """Backwards in time, the solution leaves every bound if it starts below -1/3."""
    solved = solve_ivp(lambda t, y: y * y, (3, 0), start, t_eval=[3, 2.9, 2.8, 0])
    return solved.t, solved.y, solved.success, solved.message


def test_given_times_are_reached_unless_the_solver_fails():
    assert_like_numpy(blowing_up, (np.array([0.5]),), (np.array([-1.0]),), backends=["native"])


def test_the_gradient_is_that_of_the_steps_taken():
    def loss(rate):
        return np.sum(solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], "RK23", [0.3, 1]).y ** 2)

    np.testing.assert_allclose(zy.grad(loss, backend="interpreter")(1.5), finite_differences(loss, 1.5), rtol=1e-7)


def test_the_extra_arguments_may_be_an_array():
    def solved(args):
        return solve_ivp(lambda t, y, rate=1.0: -rate * y, (0, 1), [1.0], "RK23", args=args).y

    assert_like_numpy(solved, (np.zeros(1),), backends=["interpreter"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y: solve_ivp(np.multiply, (0, 1), y, "LSODA"), "RK23, RK45, DOP853"),
        (lambda y: solve_ivp(np.multiply, (0, 1), y, events=np.add), "events"),
        (lambda y: odeint(np.multiply, y, [0, 1]), "use solve_ivp"),
    ],
)
def test_other_solvers_are_refused(function, message):
    with pytest.raises(zy.ZymaseError, match=message):
        zy.jit(function)(np.ones(2))
