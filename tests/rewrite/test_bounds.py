import pytest

import zymase as zy
from tests.ir_support import native_ir, ops_in_loops
from tests.support import assert_like_numpy, wave
from zymase.ir import ops


def smooth(x, n):
    for i in range(1, n):
        x[i] += 0.5 * x[i - 1]


def test_a_bound_that_is_an_argument_is_checked_before_the_loop():
    inner = ops_in_loops(native_ir(zy.jit(smooth), wave(9), 9))
    assert inner
    assert not {ops.POSITION, ops.CHECK} & {op.definition for op in inner}
    assert_like_numpy(smooth, *[(wave(9), n) for n in (9, 4, 1, -3)])


def test_the_error_names_the_first_index_out_of_range(backend):
    with pytest.raises(IndexError, match=r"index 9 is out of bounds for axis 0 with size 9\n.*\n *x\[i\] \+="):
        zy.jit(smooth, backend=backend)(wave(9), 12)


def test_an_index_under_a_branch_or_before_a_break_is_checked_only_when_used():
    def guarded(x, n):
        for i in range(n):
            if x[i % 3] > 5:
                x[i] = 0.0
        for i in range(n):
            if x[i] < 0:
                break
        return i

    assert_like_numpy(guarded, (wave(9), 50))


def test_a_loop_that_prints_gets_as_far_as_python_would(backend, capsys):
    def show(x, n):
        for i in range(n):
            print(i, x[i] > 9)

    with pytest.raises(IndexError):
        zy.jit(show, backend=backend)(wave(2), 5)
    assert capsys.readouterr().out == "0 False\n1 False\n"


def test_an_extent_that_is_the_counter_is_checked_in_the_loop(backend):
    def firsts(x):
        total = x[0]
        for i in range(len(x)):
            total += x[:i][0]
        return total

    with pytest.raises(IndexError):
        zy.jit(firsts, backend=backend)(wave(50))
