import numpy as np
import pytest

import zymase as zy
from tests.ir_support import native_ir
from tests.support import assert_like_numpy, wave
from zymase.ir import ops
from zymase.native.entry import write_program
from zymase.native.own_ops import MATMUL
from zymase.native.plan.fusion import lazy_values


def stored(function, *args):
    block = native_ir(zy.jit(function), *args)
    lazy = lazy_values(block)
    return [x.op.definition for op in block.walk() for x in op.results if x.shape and x not in lazy]


def test_slices_broadcasts_and_arithmetic_fuse_into_a_reduction():
    assert stored(lambda x: np.sum((x[1:, None] - x[None, :-1]) ** 2), wave(50)) == []


def test_a_costly_array_with_several_readers_is_computed_once():
    def differences(x):
        y = np.exp(x)
        return np.sum(y[1:] - y[:-1])

    assert stored(differences, wave(50)) == [ops.EXP]


def test_a_very_long_chain_compiles():
    def chain(x):
        for step in [0.001 * k for k in (1, 2, 3, 4, 5)] * 120:
            x = x + step
        return x

    assert_like_numpy(chain, (wave(20),), backends=["native"])


def test_a_long_float32_sum_is_as_accurate_as_numpys():
    x = np.full(3_000_000, 0.1, np.float32)
    exact = np.sum(x, dtype=np.float64)
    assert abs(zy.jit(lambda x: np.sum(x))(x) - exact) <= abs(np.sum(x) - exact)


def test_blas_takes_transposed_sliced_and_strided_operands():
    def products(a, b):
        return a.T @ b, a[3:, 1:] @ b[1:, 2:].T[:29], a[::2, ::-1] @ b, (a * 2) @ np.broadcast_to(b[0], b.shape)

    calls = [(wave(30, 30).astype(dtype), wave(30, 31).astype(dtype) + 2) for dtype in (np.float64, np.complex128)]
    assert_like_numpy(products, *calls, backends=["native"])


def test_blas_takes_run_time_extents_down_to_zero():
    def growing(a):
        total = np.zeros((40, 40))
        for k in range(40):
            total += a[:, :k] @ a[:k]
        return total

    assert_like_numpy(growing, (wave(40, 40),), backends=["native"])


def test_equal_loop_nests_share_their_code():
    def relax(x):
        for _ in (1, 2, 3, 4):
            x = np.exp(-x[::-1] * x[0])
            x = x[1:].sum() + x
        return x

    module = write_program(native_ir(zy.jit(relax), wave(1000)), {}).module
    assert 0 < len(module.outlined) < 8
    assert_like_numpy(relax, (wave(1000) / 1000,), backends=["native"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_blas_takes_products_with_a_vector_and_with_a_transpose(dtype):
    def products(a):
        row, column, part = a[1], a[:, 2], a[3:, 1:]
        with_vectors = a @ row, column @ a, a.T @ column, row @ a.T, part @ row[:0:-1], a[3:, :1].T @ part, a @ a[:1].T
        return with_vectors, a @ a.T, a.T @ a, part.T @ part

    a = (2 + wave(190, 200) + 0.3j * wave(190, 200, phase=1) if dtype is np.complex128 else 2 + wave(190, 200)).astype(
        dtype
    )
    assert stored(products, a).count(MATMUL) == 10
    assert_like_numpy(products, (a,), backends=["native"])


def test_a_product_that_is_reshaped_is_not_stored():
    def pooled(a, b):
        return (2 * a * b[3:].astype(float)).reshape(10, 4, 5, 6).sum(axis=(1, 3))

    args = wave(40, 30), wave(43, 30).astype(np.float32)
    assert_like_numpy(pooled, args, backends=["native"])
    function = native_ir(zy.jit(pooled), *args)
    assert {op.result for op in function.ops if op.definition is ops.MUL} <= lazy_values(function)
