import ml_dtypes
import numpy as np
import pytest

import zymase as zy
from tests.ir_support import count, native_ir, ops_in_loops
from tests.support import assert_like_numpy, wave
from zymase.errors import CompilerBug
from zymase.ir import build, ops
from zymase.ir.builder import function
from zymase.ir.core import Type
from zymase.ir.interpreter import interpret
from zymase.ir.stages import run_pass
from zymase.rewrite.passes import optimise


def test_equal_work_is_done_once():
    assert count(native_ir(zy.jit(lambda x: np.exp(x) + np.exp(x)), wave(5)), ops.EXP) == 1


def test_a_carried_value_that_nothing_reads_is_dropped():
    def wasteful(x):
        unused, total = x, 0.0
        for k in range(len(x)):
            unused = np.sin(unused)
            total += x[k]
        return total

    assert count(native_ir(zy.jit(wasteful), wave(5)), ops.SIN) == 0


def test_invariant_work_leaves_a_loop_but_not_a_branch():
    def relax(x, rate):
        for _ in range(9):
            x = x * np.exp(rate)
            if x[0] > 0:
                x = x + np.sin(rate)
        return x

    inner = {op.definition for op in ops_in_loops(native_ir(zy.jit(relax), wave(5), wave(5)))}
    assert ops.SIN in inner
    assert ops.EXP not in inner


def test_an_unused_read_is_still_checked(backend):
    def peeks(x, k):
        x[k]
        return 0

    with pytest.raises(IndexError):
        zy.jit(peeks, backend=backend)(wave(3), 3)


def test_a_check_does_not_leave_a_loop_that_may_not_run():
    def sums(x, k, trips):
        total = np.float64(0)
        for _ in range(trips):
            total += x[k]
        return total

    assert_like_numpy(sums, (wave(3), 10**9, 0), (wave(3), 1, 2))


def test_a_reshape_does_not_leave_the_check_of_its_size():
    def sums(x, side, trips):
        total = np.zeros(3)
        for k in range(trips):
            total += np.exp(x.reshape(int(side), 3))[k % 2]
        return total

    assert_like_numpy(sums, (wave(6), 1e9, 0), (wave(6), 2.0, 3))


def test_the_root_of_minus_infinity_is_numpys():
    assert_like_numpy(lambda x: (x**0.5, x[0] ** 0.5, x[1] ** 0.5), (np.array([-np.inf, 2.0]),))


def test_the_sign_of_a_zero_survives_a_root_and_a_subtraction():
    assert_like_numpy(lambda x: 1 / x[0] ** 0.5, (np.array([-0.0]),))
    assert_like_numpy(lambda z: np.sqrt(z - np.conj(0j)), (np.array([complex(-4, -0.0)]),))


def test_a_negative_power_of_a_complex_infinity_is_nan():
    assert np.isnan(zy.jit(lambda z: z**-2)(np.array([complex(np.inf, 1)])))


def test_a_power_in_float16_is_rounded_once():
    x = np.linspace(0.9, 2, 200, dtype=np.float16)
    np.testing.assert_allclose(zy.jit(lambda x: x**15)(x), x**15, rtol=1e-3)


def test_a_divisor_whose_reciprocal_its_dtype_lacks_stays():
    x = np.array([2.0**-7], ml_dtypes.float8_e4m3fn)
    block = function([Type(x.dtype, x.shape)], lambda x: [build.div(x, 2.0**-9)])
    assert interpret(optimise(block), [x])[0] == 4


def test_a_while_loop_that_counts_becomes_a_for():
    def walk(x, n):
        i, j = 1, n
        while i < n:
            x[i] += x[i - 1]
            i += 3
        while j >= 2:
            j -= 2
            x[j] *= 0.5
        return i, j

    assert count(native_ir(zy.jit(walk), wave(12), 12), ops.WHILE) == 0
    assert_like_numpy(walk, *[(wave(12), n) for n in range(-2, 13)])


def test_a_crash_names_its_pass():
    with pytest.raises(CompilerBug, match="'broken'"):
        run_pass("broken", lambda: 1 / 0)
