import itertools
import operator

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave

CODES = "?bBiLlefdFD"
PYTHON_NUMBERS = (True, 3, 2.5, 1 + 2j)


def kinds_of(code):
    array = np.array([3, 1], code)
    return array, array[0], array[0, ...]


def combined(a, b):
    return a * b, a / b, a == b, np.where([True, False], a, b), np.array([a, a]) + np.array(b)


@pytest.mark.parametrize("code", CODES)
def test_arrays_scalars_and_python_numbers_promote_as_in_numpy(code):
    others = [*PYTHON_NUMBERS, *(kinds_of(other)[k % 3] for k, other in enumerate(CODES))]
    pairs = list(itertools.product(kinds_of(code), others))
    assert_like_numpy(lambda pairs: [combined(a, b) for a, b in pairs], (pairs,), backends=["interpreter"])


@pytest.mark.parametrize("number", [300, -1])
def test_a_python_integer_must_fit_the_dtype_beside_it(number, backend):
    with pytest.raises(OverflowError, match=f"Python integer {number} out of bounds for uint8"):
        zy.jit(operator.add, backend=backend)(np.ones(2, np.uint8), number)


def test_a_python_integer_is_compared_by_its_value():
    def compared(small, large, number):
        return small < number, small == -number, large >= number, large == 2**64 - 1

    small, large = np.array([44, 255], np.uint8), np.array([5, 2**64 - 1], np.uint64)
    assert_like_numpy(compared, (small, large, 300), (small, large, -1))


def test_an_update_in_place_keeps_its_dtype_or_raises():
    def scaled(x, factor):
        x *= factor

    assert_like_numpy(scaled, (np.ones(2, np.float32), np.float64(0.1)), (np.ones(2, np.int8), np.array([300, 2])))
    with pytest.raises(TypeError, match="Cannot cast"):
        zy.jit(scaled)(np.ones(2, int), 0.5)


def test_a_long_float16_sum_rounds_once():
    assert_like_numpy(lambda x: (x.sum(), x.mean(), x.var()), (np.full(5000, 0.1, np.float16),))


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.asfortranarray(wave(3, 4)),
        lambda: wave(6, 8)[::-2, 1::2],
        lambda: wave(3, 4).astype(">f8"),
        lambda: np.zeros((3, 4), [("flag", "u1"), ("x", "f8")])["x"],
        lambda: wave(0, 4),
        lambda: wave(1)[0, ...],
    ],
    ids=["fortran", "backwards", "byte-swapped", "unaligned", "empty", "0-d"],
)
def test_an_argument_may_have_any_layout(make, backend):
    def updated(x, y):
        x += np.sin(y)
        return x.sum(), (x * y).ravel()

    ours, theirs = make(), make()
    assert_same(zy.jit(updated, backend=backend)(ours, read_only(make())), updated(theirs, read_only(make())))
    assert_same(ours, theirs)


def of_lengths(x, y, lengths):
    a, b = x[: int(lengths[0])], y[: int(lengths[1])]
    x[: int(lengths[2]), 0] += b[:, 1]
    return np.sum((a * b + a) * np.broadcast_to(b, (int(lengths[2]), 2)))


def test_a_length_that_is_one_at_run_time_is_broadcast():
    lengths = [(3, 3, 3), (1, 3, 3), (3, 1, 3), (1, 1, 2), (1, 0, 0), (0, 1, 0)]
    calls = [(wave(4, 2), wave(5, 2), np.array(each, float)) for each in lengths]
    assert_like_numpy(of_lengths, *calls)
    assert_right_derivatives(lambda x, *rest: of_lengths(x.copy(), *rest), *calls)


def test_other_lengths_must_match(backend):
    with pytest.raises(ValueError, match="could not broadcast an axis of length 3 to length 2"):
        zy.jit(of_lengths, backend=backend)(wave(4, 2), wave(5, 2), np.array([2.0, 3, 3]))


def test_a_message_marks_a_run_time_length():
    with pytest.raises(ValueError, match=r"shapes \(\?, 4\) \(3,\)"):
        zy.jit(lambda m: m[m[:, 0] > 0] + m[:, 0])(wave(3, 4))
