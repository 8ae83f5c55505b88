import tracemalloc

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave


def iterate(x, steps):
    for _ in range(steps):
        x = np.sin(x[::-1])
    return np.sum(x)


def test_a_repeated_call_allocates_only_its_result():
    gradient, x = zy.grad(iterate, backend="native"), wave(10_000)
    for _ in range(2):
        gradient(x, 50)
    tracemalloc.start()
    gradient(x, 50)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.5 * x.nbytes


def test_the_tape_of_a_counted_loop_is_allocated_once_at_its_size():
    gradient, x = zy.grad(iterate, backend="native"), wave(10_000)
    gradient(x, 1)
    tracemalloc.start()
    gradient(x, 130)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * 130 * x.nbytes


def test_a_tape_grows_and_shrinks_between_calls():
    native, oracle = (zy.grad(iterate, backend=backend) for backend in ("native", "interpreter"))
    for steps in (3, 70, 0, 9, 200):
        assert_same(native(wave(30), steps), oracle(wave(30), steps))


@pytest.mark.parametrize("side", [2.0**25, 2.0**40])
def test_running_out_of_memory_raises_and_the_function_still_works(side):
    def scratch(x, side):
        room = np.zeros((int(side), int(side)))
        room[0, 0] = x
        return np.sum(room)

    compiled = zy.jit(scratch, backend="native")
    with pytest.raises(MemoryError):
        compiled(1.5, side)
    assert compiled(1.5, 3.0) == 1.5
