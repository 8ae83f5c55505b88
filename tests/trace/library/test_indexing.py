import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave

SEEDED = settings(max_examples=150, derandomize=True, database=None, deadline=None)

BOUNDS = st.none() | st.integers(-5, 5)
ITEMS = st.one_of(
    st.integers(-3, 2),
    st.builds(slice, BOUNDS, BOUNDS, st.sampled_from([None, 1, 2, -1, -3])),
    st.sampled_from([None, ..., True, False, [], [0, 2, 0], [[1], [-1]]]),
    arrays(np.int8, st.sampled_from([(), (1,), (3,), (2, 1)]), elements=st.integers(-3, 2)),
    arrays(bool, st.sampled_from([(), (3,), (3, 3)])),
)


def read_then_write(x, key):
    part = x[key]
    before = part.copy()
    x[key] = -2 * before
    x[key] += 1
    return before, part


@SEEDED
@given(st.lists(ITEMS, max_size=4).map(tuple))
def test_any_key_reads_and_writes_as_in_numpy(key):
    ours, theirs = wave(3, 3, 3), wave(3, 3, 3)
    compiled = zy.jit(read_then_write, backend="interpreter")
    try:
        want = read_then_write(theirs, key)
    except IndexError:
        with pytest.raises(IndexError):
            compiled(ours, key)
    else:
        assert_same((compiled(ours, key), ours), (want, theirs))


def test_bounds_and_steps_may_depend_on_the_data():
    def sliced(x, k):
        start, stop, step = k.astype(int)
        x[start::step] *= 2
        return x[start:stop:step], x[:stop:step].sum(), x[start:stop], x[start:stop:-2].copy()

    keys = itertools.product((-9, -2, 0, 3, 9), (-9, -1, 0, 4, 9), (-7, -2, 1, 3))
    assert_like_numpy(sliced, *((wave(6), np.array(key, float)) for key in keys))


def butterflies(x):
    x, half = x.copy(), 1
    while half < len(x) and x[0] < 1e9:
        for offset in range(half):
            low, high = x[offset :: 2 * half].copy(), x[offset + half :: 2 * half]
            x[offset :: 2 * half] += high
            x[offset + half :: 2 * half] = low - high
        half *= 2
    return np.sum(x * x * np.arange(len(x)))


def test_a_step_may_change_in_a_loop_that_cannot_be_unrolled():
    assert_like_numpy(butterflies, (wave(16),))
    assert_right_derivatives(butterflies, (wave(8),))


def test_several_axes_may_have_run_time_steps():
    def coarsened(u, levels):
        for level in range(int(levels[0])):
            step = 2**level
            coarse = u[::step, ::step]
            coarse[1:-1, 1:-1] = 0.5 * (coarse[:-2, 1:-1] + coarse.T[1:-1, 2:].T)
        return u[:: int(levels[0]), [0, 1]]

    assert_like_numpy(coarsened, (wave(9, 9), np.array([3.0])))


def test_a_run_time_step_of_zero_is_an_error(backend):
    with pytest.raises(ValueError, match="slice step cannot be zero"):
        zy.jit(lambda x: x[:: int(x[0])].sum(), backend=backend)(np.zeros(3))


def test_overlapping_slices_are_read_before_they_are_written():
    def shifted(x, m):
        x[1:] = x[:-1]
        x[:-1] += x[1:]
        x[:] = x[::-1]
        x[[1, 2, 1]] = x[:3]
        m += m.T
        m[1:] -= m[0]
        m -= m[0]

    assert_like_numpy(shifted, (wave(40), wave(5, 5)))


def test_a_mask_may_select_nothing_or_everything():
    def masked(x, y, limit):
        y[x > limit] = x[x > limit] * y[x > limit]
        x[x[:, 0] > limit, 1:] = 0
        return x[:, y[0] > limit], y[x > limit]

    assert_like_numpy(masked, *((wave(3, 4), wave(3, 4, phase=1), limit) for limit in (-2.0, 0.0, 2.0)))


def test_a_mask_with_no_axes_works_on_a_scalar_array():
    def rectified(x):
        out = np.zeros_like(x)
        out[x > 0] = np.sqrt(x[x > 0])
        return out

    assert_like_numpy(rectified, (np.array(4.0),), (np.array(-4.0),))


def test_assignment_casts_as_numpy_does():
    def assigned(k, flags, x):
        k[0], k[1], k[2:] = x[0], -2.9, x[1:]
        flags[:] = x
        x[:2] = [k[0], True]

    assert_like_numpy(assigned, (np.zeros(4, np.int16), np.zeros(3, bool), np.array([3.7, 0, -1.5])))


def test_a_stored_number_wraps_or_raises_as_in_numpy(backend):
    def wrapping(signed, unsigned, n, x):
        unsigned[0], unsigned[1], signed[[0]] = n, x, n

    assert_like_numpy(wrapping, (np.zeros(2, np.int8), np.zeros(2, np.uint8), np.int64(300), np.float64(9.5)))
    with pytest.raises(OverflowError, match="300 out of bounds for int8"):
        zy.jit(operator.setitem, backend=backend)(np.zeros(2, np.int8), 0, np.int64(300))


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (lambda x, k: x[k[0]], IndexError, "index 4 is out of bounds for axis 0 with size 3"),
        (lambda x, k: x[:, -k - 1], IndexError, "index -5 is out of bounds for axis 1 with size 4"),
        (lambda x, k: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x, k: x[x[0, 0]], IndexError, "only integers"),
        (lambda x, k: x[x[0] > 0], IndexError, r"boolean index of shape \(4,\) did not match"),
        (lambda x, k: x[0, : k[1]][x[0] > 0], IndexError, r"indexed array of shape \(\?,\)"),
        (lambda x, k: x[[0, 1, 2], k - 1], IndexError, "shape mismatch"),
        (lambda x, k: np.take(x[0], k), IndexError, "index 4 is out of bounds"),
        (lambda x, k: np.copyto(x[:, : k[1]], x), ValueError, "could not broadcast an axis of length 4 to length 2"),
        (lambda x, k: np.copyto(x.diagonal(), 0), ValueError, "read-only"),
    ],
)
def test_a_bad_index_raises_what_numpy_raises(function, kind, message, backend):
    args = wave(3, 4), np.array([4, 2])
    with pytest.raises(kind):
        function(*args)
    with pytest.raises(kind, match=message) as caught:
        zy.jit(function, backend=backend)(*args)
    assert caught.value.position.file == __file__
