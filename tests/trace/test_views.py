import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import zymase as zy
from tests.support import assert_like_numpy, assert_same, wave
from zymase.ir import ops
from zymase.trace import program
from zymase.trace.context import Refusal

CHANGES = [
    lambda a: a.T,
    lambda a: a[1:],
    lambda a: a[..., ::-1],
    lambda a: a[..., ::2],
    lambda a: a[0, ...],
    lambda a: a[:, None],
    lambda a: a.swapaxes(0, 1),
    lambda a: a.reshape(-1),
    lambda a: a.reshape(2, -1),
    lambda a: a.reshape(-1, 2, order="F"),
    lambda a: a.ravel(),
    lambda a: a[1:].reshape(2, -1, 2)[1],
    lambda a: a[1:].reshape(-1)[3, ...],
    lambda a: a[..., 2:].reshape(*a.shape[:-1], 2, -1)[..., 1, :],
    lambda a: a.real,
    lambda a: a.imag,
    lambda a: a * 2,
    lambda a: a + a.T.copy().T,
    lambda a: a + a[:1],
    lambda a: a.astype(complex),
    lambda a: a.sum(0, keepdims=True),
    lambda a: a.diagonal(),
    np.ascontiguousarray,
    np.zeros_like,
    lambda a: np.concatenate([a, a]),
    lambda a: np.stack([a, a], -1),
    lambda a: sliding_window_view(a, 1, 0, writeable=True),
]


def written_through(a, changes):
    chain = [a]
    for change in changes:
        chain.append(change(chain[-1]))
    chain[-1] *= 3
    return chain


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(CHANGES), min_size=1, max_size=5), st.sampled_from("CF"))
def test_a_write_reaches_the_arrays_that_it_reaches_in_numpy(changes, order):
    ours, theirs = (np.array(wave(2, 3, 4) + 1j, order=order) for _ in range(2))
    try:
        want = written_through(theirs, changes)
    except (ValueError, IndexError, TypeError):
        return
    try:
        got = zy.jit(written_through, backend="interpreter")(ours, changes)
    except Refusal as refusal:
        assert "may or may not share memory" in str(refusal)
    else:
        assert_same(got, want)


def test_a_write_through_a_new_axis_that_was_sliced_away_changes_nothing():
    def scaled(x, y, k):
        x[None][1:] *= 5
        x[:, None][:, : int(k[0])] *= 2
        y[None][: int(k[0])] = 7
        x[2:2].reshape(2, -1, 1)[1] += 1

    assert_like_numpy(scaled, *((wave(3), np.array(1.0), np.array([k])) for k in (0.0, 1.0)))


def test_a_result_is_a_view_of_the_argument_that_it_came_from(backend):
    x = wave(8)
    steps, windows = zy.jit(lambda x: (x[1 :: int(x[0] + 3)], sliding_window_view(x, 3)[::2]), backend=backend)(x)
    x *= 2
    assert_same((steps, windows), (x[1::3], sliding_window_view(x, 3)[::2]))


def test_a_reshape_that_may_be_a_copy_cannot_be_written_and_then_read_through_the_original():
    def zeroed(m, k):
        part = m[:, : int(k[0])]
        part.reshape(-1)[0] = 0
        return m.sum()

    with pytest.raises(Refusal, match="may or may not share memory"):
        zy.jit(zeroed)(wave(3, 3), np.array([2.0]))


def traced_ops(function, *args, monkeypatch):
    """Return the ops that the tracer emits, before any rewrite."""
    blocks, original = [], program._attempt
    monkeypatch.setattr(program, "_attempt", lambda *args: blocks.append(found := original(*args)) or found)
    assert_like_numpy(function, args)
    return list(blocks[-1][0].walk())


def test_an_element_of_a_skewed_or_complex_view_costs_no_whole_array(monkeypatch):
    def smoothed(x, z):
        windows, diagonal, total = sliding_window_view(x[0], 3), x.diagonal(), 0.0
        for i in range(len(windows)):
            total += windows[i].max() + windows[i, 1] + diagonal[i]
            z.real[i] = total

    emitted = traced_ops(smoothed, wave(9, 9), np.zeros(9, complex), monkeypatch=monkeypatch)
    assert not [op for op in emitted if op.definition in (ops.GATHER, ops.COMPLEX) and op.result.shape]


def test_a_part_of_a_reshaped_slice_is_written_in_place(monkeypatch):
    def counted(state, m):
        grid, blocks = state[1:].reshape(-1, 4), state[1:].reshape(3, 2, 2)
        for i in range(3):
            grid[i, i] += m[1:].ravel()[2 * i]
            grid[i] *= 2
            blocks[i] += blocks[i].T
            m.T.flat[i + 2] = i

    emitted = traced_ops(counted, wave(13), wave(3, 3), monkeypatch=monkeypatch)
    assert not [op for op in emitted if op.definition is ops.RESHAPE]


def test_a_moving_window_has_a_constant_width(monkeypatch):
    def matched(a, b, width):
        total = 0.0
        for i in range(len(a) - width):
            for j in range(len(b) - width):
                total += np.sum((a[i : i + width] - b[j : j + width]) ** 2)
        return total

    emitted = traced_ops(matched, wave(9), wave(7), 3, monkeypatch=monkeypatch)
    assert not [value for op in emitted for value in op.results if value.type.run_time_extents]


def test_equal_masks_are_counted_once(monkeypatch):
    emitted = traced_ops(lambda x, y: x[x > 0] * y[x > 0], wave(9), wave(9, phase=1), monkeypatch=monkeypatch)
    assert [op.definition for op in emitted if op.definition in (ops.FOR, ops.CHECK)] == [ops.FOR]
