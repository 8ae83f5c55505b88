import numpy as np
import scipy.sparse

from tests.support import wave
from tests.trace.library.case import Case

DENSE = np.triu(wave(3, 4))


def uses_of(cls):
    a = cls(DENSE)
    names = ["__matmul__", "__rmatmul__", "__mul__", "__rmul__", "__truediv__", "__neg__", "dot", "transpose"]

    def call(x):
        products = a @ x, x[:3] @ a, a.transpose().dot(x[:3]), -(2 * a * 3) / 4 @ x
        return products, a.toarray(), a.diagonal()

    return Case(
        [getattr(cls, name) for name in [*names, "toarray", "diagonal"]],
        call,
        (wave(4),),
        smooth=cls is scipy.sparse.dia_array,
    )


FORMATS = ("csr", "csc", "coo", "dia")
CASES = [uses_of(getattr(scipy.sparse, f"{name}_{kind}")) for name in FORMATS for kind in ("array", "matrix")]
