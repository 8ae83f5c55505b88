import numpy as np
import pytest
import scipy.sparse

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave

DENSE = np.where(abs(wave(4, 5)) > 0.6, wave(4, 5), 0) * [[1], [0], [1], [1]]
GLOBAL = scipy.sparse.csr_matrix(DENSE)
CLASSES = ["csr_array", "csc_matrix", "coo_array", "dia_matrix"]


def products(a, x, y):
    return a @ x, y @ a, a.T @ y, a.dot(np.outer(x, y)), 2.5 * a @ x, -a.transpose().T / 3 @ x


@pytest.mark.parametrize("name", CLASSES)
def test_products_match_scipy_for_each_new_matrix(name, backend):
    compiled = zy.jit(products, backend=backend)
    for dense in (DENSE, DENSE[::-1, ::-1]):
        args = getattr(scipy.sparse, name)(dense), wave(5), wave(4)
        assert_same(compiled(*args), products(*args))


@pytest.mark.parametrize("dtypes", [(int, np.float32), (np.float32, np.float32), (bool, bool), (float, complex)])
def test_dtypes_are_promoted_as_in_scipy(dtypes, backend):
    a, x = scipy.sparse.csr_array((3 * DENSE).astype(dtypes[0])), wave(5).astype(dtypes[1])
    assert_same(zy.jit(lambda a, x: a @ x, backend=backend)(a, x), a @ x)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_scaled_matrix_comes_back_with_scipys_dtype_and_memory_of_its_own(dtype):
    def scaled(a):
        return -a, a / 4, 2 * a, a.transpose(copy=True)

    a = scipy.sparse.csr_array(abs(9 * DENSE).astype(dtype))
    for got, want in zip(zy.jit(scaled, backend="interpreter")(a), scaled(a), strict=True):
        assert_same((type(got), got.toarray()), (type(want), want.toarray()))
        assert not np.shares_memory(got.indices, a.indices)


def test_a_captured_matrix_is_read_again_on_each_call(backend):
    a = GLOBAL.copy()
    compiled = zy.jit(lambda x: a * x, backend=backend)
    assert_same(compiled(wave(5)), DENSE @ wave(5))
    a.data *= 2
    assert_same(compiled(wave(5)), 2 * DENSE @ wave(5))


def test_derivatives_pass_through_products_in_a_loop():
    def iterate(x):
        for _ in range(3):
            x = np.sin(GLOBAL.T @ (GLOBAL @ x))
        return x.sum()

    assert_right_derivatives(iterate, (wave(5),))


@pytest.mark.parametrize("name", CLASSES[:3])
def test_the_gradient_for_a_matrix_has_its_pattern(name, backend):
    a = getattr(scipy.sparse, name)(DENSE)
    gradient = zy.grad(lambda a: wave(4) @ (a @ wave(5)), backend=backend)(a)
    a.data = gradient.data
    assert_same(a.toarray(), np.outer(wave(4), wave(5)) * (DENSE != 0))


def test_a_matrix_can_be_built_from_constants_inside(backend):
    def diffuse(u):
        line = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(len(u), len(u))).tocsr()
        plane = scipy.sparse.kron(line, scipy.sparse.eye(len(u))) + scipy.sparse.kron(np.eye(len(u)), line @ line)
        return plane.tocsr() @ u.ravel(), scipy.sparse.csc_array(np.tri(len(u))) @ u

    assert_same(zy.jit(diffuse, backend=backend)(wave(3, 3)), diffuse(wave(3, 3)))


def test_a_matrix_is_assembled_from_indices_that_depend_on_the_data(backend):
    def laplacian(weights, ends):
        adjacent = scipy.sparse.csr_array((weights, (ends[:, 0], ends[:, 1])), shape=(9, 9))
        adjacent = adjacent + adjacent.T
        return (scipy.sparse.diags_array(adjacent.sum(1)) - adjacent)[1:][:, 1:]

    args = wave(40), np.arange(80).reshape(40, 2) ** 3 % 11 % 9
    got, want = zy.jit(laplacian, backend=backend)(*args), laplacian(*args)
    got.check_format()
    assert_same((type(got), got.toarray()), (type(want), want.toarray()))


def test_the_padding_of_diagonals_does_not_become_entries():
    def stored(x):
        a = scipy.sparse.diags_array([x, x], offsets=[1, -1]).tocsr()
        return a.data, a.indices, a.indptr

    assert_like_numpy(stored, (wave(3),), backends=["interpreter"])


@pytest.mark.parametrize("name", CLASSES[:3])
def test_a_new_matrix_shares_its_data_where_scipys_does(name):
    def doubled(a, x):
        a = a.copy()  # SciPy leaves notes of its own on a matrix that it converts.
        made = [type(a)(a), type(a)(a, copy=True), a.tocoo(), a.tocoo(copy=False), a.tocoo(copy=True)]
        made += [scipy.sparse.coo_array((x, ([0, 1], [1, 0])), copy=copy) for copy in (False, True)]
        a.data *= 2
        x *= 2
        return [b.toarray() for b in made]

    assert_like_numpy(doubled, (getattr(scipy.sparse, name)(DENSE), wave(2)), backends=["interpreter"])


def test_writing_into_a_matrix_is_refused():
    def write(a):
        a[0, 0] = 1.0

    with pytest.raises(zy.ZymaseError):
        zy.jit(write)(GLOBAL.copy())


def test_indices_outside_the_matrix_raise(backend):
    a = GLOBAL.copy()
    a.indices[-1] = 5
    with pytest.raises(ValueError, match="do not fit"):
        zy.jit(lambda a, x: a @ x, backend=backend)(a, wave(5))


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda a: a + 1, "csr_array"),
        (lambda a: a.multiply(a), "csr_array"),
        (lambda a: a * wave(5), "csr_array"),
        (lambda a: a.todense(), "csr_matrix"),
        (lambda a: a @ wave(5), "bsr_array"),
    ],
)
def test_other_uses_are_refused(function, name):
    with pytest.raises(zy.ZymaseError, match=r"only|tocsr|toarray|needs constants"):
        zy.jit(function)(getattr(scipy.sparse, name)(DENSE))
