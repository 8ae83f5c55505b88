import numpy as np

from tests.support import wave
from tests.trace.library.case import Case


def each(*equations):
    """Apply each equation to the leading operands that it needs."""
    return lambda *xs: [np.einsum(equation, *xs[: equation.count(",") + 1]) for equation in equations]


def write_through_views(a):
    np.einsum("ii->i", a)[:] = 0.5
    np.einsum("ij->ji", a)[0, 1] += 1


def with_keywords(a, out):
    np.einsum("ij,kj", a, a, out=out)
    return np.einsum("ij,ij->i", a, a, dtype=np.float32, casting="same_kind", optimize=True)


CASES = [
    Case(np.einsum, each("iij", "iij->ji", "ijk->", "kji", "...j->...", "iii->i", "i...i"), (wave(3, 3, 3),), True),
    Case(
        np.einsum,
        each("bij,bjk->bik", "bij,bjk", "...ij, ...jk", "bij,bjk->kj", "aij,bjk->", "bij,bjk->jkbi", "bij,bjk,kk->ib"),
        (wave(2, 3, 4), wave(2, 4, 3), wave(3, 3)),
        smooth=True,
    ),
    Case(
        np.einsum,
        each("ij,ij->i", "ij,jk", "...,...", "ij,kl->ijkl", "ij,jk,k,"),
        (wave(3, 1), wave(3, 3), wave(3), 2.0),
        True,
    ),
    Case(np.einsum, lambda z: np.einsum("ia,ja,ij->a", z, z.conj(), z @ z.T), (wave(2, 3) + 1j * wave(3),), True),
    Case(np.einsum, lambda a: (np.einsum(a, [0, 1], a.T, [1, 30]), np.einsum(a, [..., 1], [1, ...])), (wave(2, 3),)),
    Case(
        np.einsum,
        lambda *xs: [(np.einsum("ij,kj", x, x), np.einsum("ij->i", x)) for x in xs],
        (wave(2, 3) > 0, (90 * wave(2, 3)).astype(np.int8), wave(2, 3).astype(np.float16), wave(2, 0)),
    ),
    Case(np.einsum, lambda a, x: np.einsum("ij,ik,i->jk", a[x > 0], a[x > 0], x[x > 0]), (wave(5, 2), wave(5)), True),
    Case(np.einsum, lambda a: [np.einsum(e, a) for e in ("ji", "ii->i", "ij->j")], (wave(3, 3),), dtypes="fDb?"),
    Case(np.einsum, write_through_views, (wave(3, 3),)),
    Case(np.einsum, with_keywords, (wave(2, 3), np.zeros((2, 2)))),
]
