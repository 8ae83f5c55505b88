import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave

X, A = wave(3), wave(2, 3, phase=1.0)

both_modes = pytest.mark.parametrize("jacobian", [zy.jacfwd, zy.jacrev])


@both_modes
def test_a_jacobian_has_the_arguments_structure_inside_the_results(jacobian, backend):
    def function(p, x):
        return {"y": p["A"] @ x * p["n"], "norm": p["a"] * (x @ x), "n": p["n"]}, "aux"

    got = jacobian(function, (0, 1), True, backend=backend)({"A": A, "a": 2.0, "n": 3}, X)
    for_y = {"A": 3 * np.eye(2)[:, :, None] * X, "a": np.zeros(2), "n": None}, 3 * A
    for_norm = {"A": np.zeros((2, 3)), "a": X @ X, "n": None}, 4 * X
    assert_same(got, ({"y": for_y, "norm": for_norm, "n": None}, "aux"))


@both_modes
def test_writes_and_effects_happen_once(jacobian, backend, capsys):
    def function(x):
        for k in range(1, 3):
            print("step", k)
            x[k] *= x[k - 1]
        return x

    x, (a, b, c) = X.copy(), X
    assert_same(jacobian(function, backend=backend)(x), np.array([[1, 0, 0], [b, a, 0], [b * c, a * c, a * b]]))
    assert_same(x, np.cumprod(X))
    assert capsys.readouterr().out == "step 1\nstep 2\n"


@both_modes
def test_shapes_can_depend_on_the_data(jacobian, backend):
    assert_same(jacobian(lambda x: x[x > 0] ** 2, backend=backend)(X), np.diag(2 * X)[X > 0])
    assert_same(zy.jit(lambda x: jacobian(np.sin)(x[x > 0]), backend=backend)(X), np.diag(np.cos(X[X > 0])))
    assert_same(jacobian(np.sin, backend=backend)(X[:0]), np.zeros((0, 0)))


def test_complex_numbers_can_be_on_the_side_that_is_not_spanned():
    assert_same(zy.jacfwd(lambda x: np.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    assert_same(zy.jacrev(lambda z: abs(z) ** 2)(X + 1j), np.diag(2 * X + 2j))
    with pytest.raises(zy.ZymaseError, match="real arguments"):
        zy.jacfwd(np.abs)(X + 1j)
    with pytest.raises(zy.ZymaseError, match="real results"):
        zy.jacrev(lambda x: x * 1j)(X)


def test_a_hessian_has_a_block_for_each_pair_of_arguments(backend):
    got = zy.hessian(lambda a, x: (a**3 * (x @ x), x), (0, 1), True, backend=backend)(2.0, X)
    assert_same(got, (((12 * X @ X, 24 * X), (24 * X, 16 * np.eye(3))), X))


def test_a_pullback_can_be_mapped(backend):
    _, pullback = zy.vjp(lambda x: A @ x, X, backend=backend)
    assert_same(zy.vmap(pullback, backend=backend)(np.eye(2)), (A,))
