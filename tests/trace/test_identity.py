"""Arguments and results keep their identity, and share memory as they would in plain Python."""

import types

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave


def test_a_returned_argument_is_the_same_object(backend):
    def pass_on(x, items, pair, space):
        x += 1
        items.append(x)
        return x, items, pair, space, space.inner, pair[0]

    args = wave(3), [1.0], (wave(2), 2.0), types.SimpleNamespace(inner={"a": wave(2)})
    result = zy.jit(pass_on, backend=backend)(*args)
    expected = *args, args[3].inner, args[2][0]
    assert all(got is want for got, want in zip(result, expected, strict=True))
    assert args[1][1] is args[0]


@pytest.mark.parametrize("order", "CF")
def test_a_returned_view_shares_memory_with_its_argument(backend, order):
    def views(x, k):
        return x[k], x.T[::-1], x[:, k:], x.reshape(-1), x.copy()

    ours, theirs = (np.array(wave(3, 4), order=order) for _ in range(2))
    got, want = zy.jit(views, backend=backend)(ours, 1), views(theirs, 1)
    ours += 1
    theirs += 1
    assert_same(got, want)


def test_results_share_memory_with_each_other_and_not_with_other_calls(backend):
    def make(x):
        y = x * 2
        return y, y[1:], y, np.ones(3), x + 0

    compiled, x = zy.jit(make, backend=backend), wave(3)
    first, second = compiled(x), compiled(x)
    assert first[0] is first[2]
    assert np.shares_memory(first[0], first[1])
    assert not any(np.shares_memory(a, b) for a in first for b in (x, *second))
    assert all(a.flags.writeable for a in first)


def _aliased_pairs():
    line, grid = wave(6), wave(3, 3)
    yield wave(3), wave(3, phase=1.0)
    yield (line[:3],) * 2
    yield from ((line[:3], line[1:4]), (line[2:5], line[:3]), (line[::2], line[::-2]), (grid[0], grid[:, 1]))


def test_overlapping_arguments_see_each_others_writes(backend):
    def mix(a, b):
        for k in range(len(a)):
            a[k] += 2 * b[k]
        b *= 0.5
        return a is b, a + b

    compiled = zy.jit(mix, backend=backend)
    for ours, theirs in zip(_aliased_pairs(), _aliased_pairs(), strict=True):
        assert_same(compiled(*ours), mix(*theirs))
        assert_same(ours, theirs)


def test_an_argument_may_overlap_a_captured_array(backend):
    def bump(x):
        x += 1
        return store.sum()

    store, compiled = np.zeros(4), zy.jit(bump, backend=backend)
    assert [compiled(x) for x in (np.zeros(2), store[:2], store[2:], store)] == [0, 2, 4, 8]


def test_shared_and_cyclic_containers(backend):
    def visit(node, a, b):
        node.next.next.value += 1.0
        a.append(node.value)
        ring = {"size": len(b)}
        ring["self"] = ring
        return ring, node.next

    compiled = zy.jit(visit, backend=backend)
    first = types.SimpleNamespace(value=1.0)
    first.next = types.SimpleNamespace(value=5.0, next=first)
    shared, apart = [], []
    ring, second = compiled(first, shared, shared)
    assert (ring["size"], shared, first.value) == (1, [2.0], 2.0)
    assert ring["self"] is ring
    assert second is first.next
    assert second.next is first
    assert compiled(first, [], apart)[0]["size"] == 0


def test_a_rebound_field_leaves_the_old_array_alone(backend):
    def step(state):
        state.old, state.new = state.new, state.old
        state.new[:] = state.old * 2
        state.extra = state.new + 1
        del state.spare

    a, b = wave(3), np.zeros(3)
    state = types.SimpleNamespace(old=b, new=a, spare=1)
    zy.jit(step, backend=backend)(state)
    assert state.old is a
    assert state.new is b
    assert_same(vars(state), {"old": wave(3), "new": 2 * wave(3), "extra": 2 * wave(3) + 1})


def test_a_read_only_argument_cannot_be_written(backend):
    def clear(x):
        x[0] = 0

    compiled = zy.jit(clear, backend=backend)
    compiled(wave(3))
    with pytest.raises(ValueError, match="read-only"):
        compiled(np.broadcast_to(wave(3), 3))
