import numpy as np
from numpy import linalg as la

from tests.trace.library.case import Case
from tests.trace.library.cases.linalg import SINGLE, WHOLE, general, twisted

VECTOR_ORDERS = (None, 0, 1, 2, 3, -1.5, np.inf, -np.inf)
MATRIX_ORDERS = (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)

CASES = [
    Case(la.norm, lambda x: [la.norm(x, order) for order in VECTOR_ORDERS], (general(4),), smooth=True),
    Case(la.norm, lambda x: [la.norm(x, order) for order in MATRIX_ORDERS], (general(2, 3),), smooth=True),
    Case(
        la.norm, lambda x: (la.norm(x), la.norm(x, 3, 1, True), la.norm(x, 1, (2, 0), True)), (twisted(2, 2, 2),), True
    ),
    Case(
        la.norm,
        lambda a, b: (la.norm(a, 3, 0), la.norm(a, keepdims=True), la.norm(b, 0, 1), la.norm(2)),
        (SINGLE, WHOLE),
    ),
    Case(la.norm, lambda x: (la.norm(x), la.norm(x, 3), la.norm(x, 1)), (np.zeros(3),), smooth=True),
    Case(
        (la.vector_norm, la.matrix_norm),
        lambda x: (
            (la.vector_norm(x), la.vector_norm(x, axis=(0, 2), ord=1, keepdims=True)),
            (la.matrix_norm(x), la.matrix_norm(x, ord=2, keepdims=True)),
        ),
        (general(2, 3, 2),),
    ),
    Case(la.cond, lambda a: [(la.cond(a, p), la.cond(0 * a[0], p)) for p in (None, -2, 1, "fro")], (general(2, 3, 3),)),
]
