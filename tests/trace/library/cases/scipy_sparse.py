import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as sla

from tests.support import wave
from tests.trace.library.case import Case

DENSE = np.triu(wave(3, 4))


def uses_of(cls):
    a = cls(DENSE)
    names = ["__matmul__", "__rmatmul__", "__mul__", "__rmul__", "__truediv__", "__neg__", "dot", "transpose"]
    is_array = isinstance(a, sp.sparray)
    names += ["todense"] * is_array

    def call(x):
        products = a @ x, x[:3] @ a, a.transpose().dot(x[:3]), -(2 * a * 3) / 4 @ x
        return products, a.toarray(), a.diagonal(), a.diagonal(2), *([a.todense()] if is_array else [])

    return Case(
        [getattr(cls, name) for name in [*names, "toarray", "diagonal"]],
        call,
        (wave(4),),
        smooth=cls is sp.dia_array,
    )


def dense(matrices):
    return [(type(a).__name__, a.toarray()) for a in matrices]


def building(x):
    made = [cls((x, ([0, 1, 0, 2], [1, 1, 1, 0]))) for cls in CLASSES if "dia" not in cls.__name__]
    made += [sp.diags([x[:2], x[3]], [0, 1], (3, 2)), sp.diags_array(x[:2], shape=(3, 2))]
    kinds = [a for a in made if isinstance(a, sp.sparray)]
    converted = [convert() for a in kinds for convert in (a.tocsr, a.tocsc, a.tocoo)]
    combined = [b for a in kinds for b in (a + made[1], a - a)]
    parts = made[0][::2], made[0][np.ix_([1, 0], [1])], sp.kron(made[0], made[1].T @ made[2], "csr")
    return dense([*made, *converted, *combined, *parts]), [(a.sum(), a.sum(0)) for a in kinds]


def solving(k):
    a = sp.diags_array([k, k[1:] ** 2, -1.0], offsets=[0, 1, -1], shape=(3, 3), format="csc")
    return sla.spsolve(a, k), sla.splu(a).solve(np.eye(3)[:, :2]), sla.factorized(a)(np.ones(3))


FORMATS = ("csr", "csc", "coo", "dia")
CLASSES = [getattr(sp, f"{name}_{kind}") for name in FORMATS for kind in ("array", "matrix")]
BUILDING = [sp.diags, sp.kron, *CLASSES[:6], sp.csr_array.__getitem__, sp.csr_array.__add__, sp.csr_array.__sub__]
BUILDING += [
    getattr(cls, name) for cls in CLASSES[::2] for name in ("tocsr", "tocsc", "tocoo", "sum", "__add__", "__sub__")
]
CASES = [
    *map(uses_of, CLASSES),
    Case(BUILDING, building, (wave(4),)),
    Case((sla.spsolve, sla.splu, sla.factorized, sp.diags_array), solving, (wave(3) + 2,), smooth=True),
]
