import itertools

import numpy as np
import pytest
import scipy.linalg

import zymase as zy
from tests.support import assert_like_numpy, assert_same

NATIVE = ("native",)


def everything(a, b):
    positive = a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)
    solves = [scipy.linalg.solve_triangular(positive, b, trans, lower) for trans, lower in ((0, 0), (1, 0), (0, 1))]
    return np.linalg.solve(a, b), np.linalg.det(a), np.linalg.slogdet(a), np.linalg.cholesky(positive), solves


@pytest.mark.parametrize(("size", "dtype"), [(1, float), (2, np.float32), (3, float), (4, float)])
def test_every_order_of_pivots_is_right_without_lapack(size, dtype, monkeypatch):
    rng = np.random.default_rng(size)
    dominant = np.diag(rng.choice([-2, 3], size)) + np.triu(rng.uniform(-1, 1, (size, size)), -1)
    a = np.array([dominant[list(order)] for order in itertools.permutations(range(size))], dtype)
    b = rng.normal(size=(len(a), size, 2)).astype(dtype)
    compiled, want = zy.jit(everything, backend="native"), everything(a, b)
    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    assert_same(compiled(a, b), want)


def test_determinants_of_singular_huge_and_undefined_matrices():
    matrices = [np.zeros((3, 3)), np.ones((3, 3)), np.diag([1e200, -1e200, 1e-200]), np.diag([1, np.nan, 2])]
    assert_like_numpy(lambda a: (np.linalg.det(a), np.linalg.slogdet(a)), (np.array(matrices),), backends=NATIVE)


def test_a_nearly_singular_matrix_gets_lapacks_own_answer():
    a = np.array([[1, 2], [1, 2 + 1e-14]])
    np.testing.assert_array_equal(zy.jit(np.linalg.inv, backend="native")(a), np.linalg.inv(a))


def test_a_determinant_that_is_lost_in_rounding_is_lapacks_own():
    def determinants(a):
        return np.linalg.det(a), *np.linalg.slogdet(a)

    a = np.arange(1.0, 10).reshape(3, 3)
    assert zy.jit(determinants, backend="native")(a) == determinants(a)


def in_a_loop(function):
    def twice(a, *rest):
        for k in range(2):
            results = function(a[k], *rest)
        return results

    return twice


@pytest.mark.parametrize(("size", "dtype"), [(5, float), (6, np.float32), (23, float)])
def test_a_loop_calls_lapack_without_visiting_python(size, dtype, monkeypatch):
    rng = np.random.default_rng(size)
    a = (rng.normal(size=(2, 3, size, size)) / size + np.eye(size)[rng.permutation(size)]).astype(dtype)
    b = rng.normal(size=(3, size, 2)).astype(dtype)
    compiled, want = zy.jit(in_a_loop(everything), backend="native"), everything(a[1], b)
    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    assert_same(compiled(a, b), want)


def test_a_faulty_matrix_in_a_loop_gets_numpys_answer():
    faulty = [np.ones((6, 6)), np.diag([1, 2, np.nan, 4, 5, 6]), np.diag([1, 2, 3, -np.inf, 5, 6])]
    calls = [(np.array([a, a]),) for a in faulty]
    assert_like_numpy(in_a_loop(lambda a: (np.linalg.det(a), np.linalg.slogdet(a))), *calls, backends=NATIVE)
    for function in (np.linalg.inv, np.linalg.cholesky):
        with pytest.raises(np.linalg.LinAlgError):
            zy.jit(in_a_loop(function), backend="native")(*calls[0])


@pytest.mark.parametrize("shape", [(2, 5, 3), (2, 2, 3, 5)])
def test_a_loop_takes_qr_without_visiting_python(shape, monkeypatch):
    def factors(a):
        return (*np.linalg.qr(a), *np.linalg.qr(a, "complete"))

    monkeypatch.setattr("zymase.native.code.callouts.evaluate", None)
    assert_like_numpy(in_a_loop(factors), (np.random.default_rng(0).normal(size=shape),), backends=NATIVE)
