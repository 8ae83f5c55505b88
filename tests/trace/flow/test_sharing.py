"""Arrays that may or may not be the same memory once paths have joined."""

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, wave

# More than a loop may be unrolled, so these pass only if it stays a loop.
MANY = 2001


def smooth(old, new):
    new[1:-1] = 0.5 * old[1:-1] + 0.26 * np.sin(old[:-2] + old[2:])


def relax(a, b, steps):
    for _ in range(steps):
        smooth(a, b)
        a, b = b, a
    return a.sum()


def buffers(*rest):
    return wave(20), wave(20, phase=1.0), *rest


def test_swapped_arguments_stay_in_a_rolled_loop():
    assert_like_numpy(relax, *(buffers(steps) for steps in (0, 1, 2, MANY, MANY + 1)))


def test_swapped_arguments_have_derivatives():
    def loss(a, b, steps):
        return relax(a, b, steps) + a[3] * b[4]

    assert_right_derivatives(loss, buffers(3), buffers(4))


def test_derivative_leaves_swapped_arguments_as_one_call_would(backend):
    ours, theirs = buffers(5), buffers(5)
    zy.grad(relax, backend=backend)(*ours)
    relax(*theirs)
    np.testing.assert_allclose(ours[:2], theirs[:2])


def test_swapped_argument_is_returned_as_the_same_object(backend):
    def latest(a, steps):
        b = a.copy()
        for _ in range(steps):
            smooth(a, b)
            a, b = b, a
        return a, b[1:]

    assert_like_numpy(latest, (wave(20), 2), (wave(20), 3), backends=[backend])
    compiled, x = zy.jit(latest, backend=backend), wave(20)
    assert compiled(x, 2)[0] is x
    assert [np.shares_memory(x, part) for part in compiled(x, 3)] == [False, True]


def test_identity_of_swapped_arrays_is_known_at_run_time():
    def finish_in_place(out, steps):
        a, b = out, out.copy()
        for _ in range(steps):
            smooth(a, b)
            a, b = b, a
        if a is not out:
            out[:] = a
            return True
        return False

    assert_like_numpy(finish_in_place, (wave(20), MANY), (wave(20), 2))


def test_identity_of_a_chosen_row_is_refused():
    def is_first(A):
        first = A[0]
        return (first if A[0, 0] > 0 else A[1]) is first

    with pytest.raises(zy.ZymaseError, match="one object depends on the data"):
        zy.jit(is_first, backend="interpreter")(wave(2, 2))


def test_swap_that_the_data_decides_then_a_write():
    def jacobi(a, b, tolerance):
        for _ in range(MANY):
            smooth(a, b)
            if np.abs(a - b)[1:-1].max() < tolerance:
                break
            a, b = b, a
        b[0] = 7.0
        return b.copy()

    assert_like_numpy(jacobi, *(buffers(tolerance) for tolerance in (9.0, 0.1, 0.05, 0.02)))


def test_three_arguments_rotate():
    def leapfrog(old, now, new, steps):
        for _ in range(steps):
            new[:] = np.sin(2 * now - old)
            old, now, new = now, new, old
        return now[0]

    assert_like_numpy(leapfrog, *((wave(5), wave(5, phase=1.0), np.zeros(5), steps) for steps in range(5)))


def test_caller_sees_what_a_swapping_callee_left():
    def cycles(u, rounds):
        scratch = u.copy()
        for k in range(rounds):
            relax(u, scratch, k + int(u[2] > 0))
            u[0] += scratch[1]
        return scratch

    assert_like_numpy(cycles, (wave(20), 4), (wave(20, phase=2.0), 5))


def test_reading_either_of_two_arrays_is_allowed():
    def pick(a, b):
        chosen = a if a[0] > b[0] else b
        return chosen * 2, a, b

    assert_like_numpy(pick, buffers(), buffers()[::-1])


def test_choice_between_whole_arrays_sees_a_later_write():
    def pick_then_write(a, b):
        chosen = a if a[0] > b[0] else b
        a[1] = 0.0
        return chosen[1]

    assert_like_numpy(pick_then_write, buffers(), buffers()[::-1])


def test_first_iteration_may_write_to_a_buffer_that_is_then_dropped():
    def halve(a, b):
        while a[0] > 0.1:
            b[:] = a / 2
            a, b = b, np.zeros_like(a)
        return a.sum()

    assert_like_numpy(halve, buffers(), buffers()[::-1])


def test_array_that_a_loop_sometimes_replaces_can_be_written():
    def restart(x):
        u = x.copy()
        while u.sum() < 30:
            if u[0] > u[1]:
                u = np.abs(u[::-1])
            u[1:] += 0.3
        return u

    assert_like_numpy(restart, (wave(20),), (-wave(20),))


def test_view_that_moves_along_its_base_stays_a_view():
    def march(U):
        previous = U[0]
        for i in range(1, len(U)):
            U[i] = 0.5 * U[i] + np.sin(previous[::-1]) / 3
            previous[0] = U[i, 1]
            previous = U[i]
        return previous

    assert_like_numpy(march, (wave(MANY + 1, 3),))
    assert_right_derivatives(lambda U: march(U) @ U[2], (wave(5, 3),))


def test_row_that_the_data_chooses_can_be_written():
    def pivot(A):
        best = A[0, 1:]
        for row in A:
            if row[1] > best[0]:
                best = row[1:]
        best *= 2
        return A[:, 1].sum()

    assert_like_numpy(pivot, (wave(6, 3),), (-wave(6, 3),))


def test_refusal_keeps_its_cause_when_unrolling_fails():
    def nested(a, b):
        k = 0
        while a[0] > k:
            chosen = a[1:] if k % 2 else b[1:]
            chosen[0] = 0.0
            k += 1

    with pytest.raises(zy.ZymaseError, match=r"may or may not share memory.*cannot be unrolled"):
        zy.jit(nested, backend="interpreter")(*buffers())


def write_through_the_choice(a, b):
    chosen = a if a[0] > b[0] else b
    chosen[1] = 0.0


def write_behind_a_chosen_row(a, b):
    chosen = a[:5] if a[0] > b[0] else b[5:10]
    a[1] = 0.0
    return chosen[1]


def write_to_a_possible_copy(a, b):
    while a[0] > b[0]:
        a = a - 1
    a[1] = 0.0


def write_to_an_array_in_a_list(a, b):
    history = []
    while a[0] > 0.1:
        a /= 2
        history.append(a)
    return np.array(history)


@pytest.mark.parametrize(
    "function",
    [
        write_through_the_choice,
        write_behind_a_chosen_row,
        write_to_a_possible_copy,
        write_to_an_array_in_a_list,
    ],
)
def test_write_that_another_array_might_see_is_refused(function):
    with pytest.raises(zy.ZymaseError, match=r"may or may not share memory with the one written on line \d+"):
        zy.jit(function, backend="interpreter")(*buffers())
