import numpy as np
import scipy.linalg as sla

from tests.trace.library.case import Case
from tests.trace.library.cases.linalg import WHOLE, dominant, general, twisted

STRUCTURES = ("gen", "sym", "her", "pos", "upper triangular")


def each_triangle(a):
    return [sla.solve_triangular(a, a[0] ** 2, trans, lower) for trans in (0, "T", 2) for lower in (False, True)]


def through_cholesky(a):
    factors = sla.cho_factor(a), sla.cho_factor(a, lower=True)
    return sla.cholesky(a), sla.cholesky(a, True), factors[0][0], [sla.cho_solve(c, a[:, :2] ** 2) for c in factors]


def through_lu(a):
    factors = sla.lu_factor(a)
    return factors, [sla.lu_solve(factors, a[0] ** 2, trans) for trans in (0, 1, 2)]


def eigenproblems(a):
    """The signs of the vectors jump under the least change, so they are squared."""
    pairs = sla.eigh(a, lower=False), sla.eigh(a, a @ a.T, subset_by_index=[1, 2])
    return [(values, vectors**2) for values, vectors in pairs], sla.eigvalsh(a)


def factored(a):
    return (
        sla.svd(a, False),
        sla.svdvals(a),
        sla.qr(a),
        sla.qr(a, mode="r"),
        sla.pinv(a, atol=0.1),
        sla.lstsq(a, a[:, 0] ** 2),
    )


def equations(a):
    return sla.solve_banded((1, 2), a, a[0]), sla.solve_continuous_lyapunov(a, a**2), sla.sqrtm(a)


CASES = [
    Case((sla.eigh, sla.eigvalsh), eigenproblems, (dominant(general(3, 3)),), smooth=True),
    Case(sla.eigh, lambda *xs: [sla.eigh(a) for a in xs], (np.eye(4) + 1, general(4, 4))),
    Case((sla.svd, sla.svdvals, sla.qr, sla.pinv, sla.lstsq), factored, (general(4, 3),)),
    Case((sla.solve_banded, sla.solve_continuous_lyapunov, sla.sqrtm), equations, (dominant(twisted(4, 4)),), True),
    Case(sla.solve_sylvester, lambda a: sla.solve_sylvester(a, a[:2, :2], a[:, :2]), (general(3, 3),)),
    Case(
        (sla.toeplitz, sla.circulant, sla.block_diag),
        lambda a: (sla.toeplitz(a[0]), sla.toeplitz(a[0], a[:, 1]), sla.circulant(a[0]), sla.block_diag(a, 1, a[0])),
        (general(2, 3),),
        dtypes="D",
    ),
    Case(sla.solve_triangular, each_triangle, (dominant(twisted(3, 3)),), smooth=True),
    Case(sla.solve_triangular, each_triangle, (dominant(general(3, 3)),)),
    Case(
        sla.solve_triangular,
        lambda a: sla.solve_triangular(a, a.T, lower=True, unit_diagonal=True),
        (general(5, 5),),
        True,
    ),
    Case(sla.solve_triangular, lambda a: sla.solve_triangular(a, a[0], check_finite=False), (general(2, 3, 3),)),
    Case((sla.cholesky, sla.cho_factor, sla.cho_solve), through_cholesky, (dominant(twisted(3, 3)),), smooth=True),
    Case((sla.lu_factor, sla.lu_solve), through_lu, (twisted(3, 3),), smooth=True),
    Case(
        sla.solve,
        lambda a: [sla.solve(a, a[0] ** 2, lower, assume_a=kind) for kind in STRUCTURES for lower in (False, True)],
        (dominant(twisted(3, 3)),),
    ),
    Case(
        (sla.solve, sla.inv, sla.det),
        lambda a: (sla.solve(a, a**2, transposed=True), sla.inv(a), sla.det(a)),
        (general(3, 3),),
        smooth=True,
    ),
    Case(
        (sla.solve, sla.inv, sla.det, sla.expm, sla.norm),
        lambda *xs: [(sla.solve(a, a[0]), sla.inv(a), sla.det(a), sla.expm(a), sla.norm(a[0])) for a in xs],
        (np.array([[4, 2, 4], [2, 3, 1], [0, 1, 2]], np.float32), WHOLE),
    ),
    Case(sla.norm, lambda a: (sla.norm(a[0]), sla.norm(a, 1), sla.norm(1e200 * a[1]) / 1e200), (general(2, 3),), True),
    Case(sla.expm, lambda a: sla.expm(5j * a), (twisted(2, 2),), smooth=True),
    Case(sla.expm, lambda a: sla.expm(a * np.array([0, 1e-3, 30])[:, None, None]), (general(3, 5, 5),)),
    Case(sla.expm, lambda a: sla.expm(a), (np.array([[1, 1e8], [0, -1]]),)),
]
