"""Values whose type, shape or presence depends on the path that led to them."""

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, wave

# More than a loop may be unrolled, so these pass only if it stays a loop.
MANY = 2001

BOTH_SIGNS = (wave(6),), (-wave(6),)


def interpreted(function):
    return zy.jit(function, backend="interpreter")


def test_value_that_both_sides_replace_may_have_had_another_type():
    def rebind(x):
        y = "unset"
        if x[0] > 0:  # noqa: SIM108
            y = x * 2
        else:
            y = x - 1
        return y

    assert_like_numpy(rebind, *BOTH_SIGNS)


def test_condition_of_a_while_loop_may_short_circuit():
    def count(x):
        k = 0
        while k < 6 and x[k] > -0.5:
            k += 1
        return k

    assert_like_numpy(count, *BOTH_SIGNS, (np.ones(6),))


def test_integer_and_float_join_as_a_float(backend):
    got = zy.jit(lambda x: 1 if x > 0 else 2.5, backend=backend)(3.0)
    assert (got, type(got)) == (1.0, float)


def test_python_integer_joins_a_narrow_one():
    def brightest(image):
        best, least, total = 0, 256, 0
        for pixel in image:
            best, least = max(best, pixel), min(least, pixel)
            if pixel > 100:
                total += pixel
        return int(best), int(least), int(total)

    images = (np.zeros(MANY, np.uint8),), ((127 + 120 * wave(MANY)).astype(np.uint8),)
    assert_like_numpy(brightest, *images)


@pytest.mark.parametrize(
    ("one", "other", "use"),
    [
        (2**31 - 1, np.int32(5), lambda t: t + 1),
        (0, np.uint8(5), lambda t: t - 1),
        (2, np.uint8(4), np.sqrt),
        (np.int8(100), np.int64(100), lambda t: t * 2),
        (100, np.int64(100), lambda t: (t + np.full(2, 100, np.int8))[0]),
    ],
)
def test_run_is_refused_if_the_true_type_of_an_integer_would_give_another_result(backend, one, other, use):
    compiled = zy.jit(lambda x: float(use(one if x > 0 else other)), backend=backend)
    assert compiled(-1.0) == use(other)
    with pytest.raises(zy.ZymaseError, match="which type of integer"):
        compiled(1.0)


def test_true_type_of_an_integer_outlives_a_derivative():
    def inner(x, small):
        return x * x, 0 if x > 0 else small

    compiled = interpreted(lambda x, small: zy.grad(inner, has_aux=True)(x, small)[1] - 1)
    assert compiled(-1.0, np.uint8(3)) == 2
    with pytest.raises(zy.ZymaseError, match="which type of integer"):
        compiled(1.0, np.uint8(3))


@pytest.mark.parametrize(("start", "dtype"), [(1e300, np.float32), (1e-60, np.float32), (-1, np.uint64)])
def test_python_number_does_not_join_a_type_that_cannot_hold_it(start, dtype):
    def last_large(x):
        found = start
        for item in x:
            if item > 5:
                found = item
        return found

    with pytest.raises(zy.ZymaseError, match="cannot hold"):
        interpreted(last_large)(np.ones(MANY, dtype))


def test_literal_does_not_join_a_type_that_cannot_hold_it():
    with pytest.raises(zy.ZymaseError, match=r"either 1e\+300 or a float32, which cannot hold"):
        interpreted(lambda x: 1e300 if x[0] > 0 else x[1])(np.ones(2, np.float32))


def test_sum_that_starts_as_a_python_zero_stays_float32():
    def total(x):
        s = 0
        for item in x:
            s += item
        return s

    assert_like_numpy(total, (wave(MANY).astype(np.float32),))


def test_first_iteration_keeps_the_type_that_it_started_with():
    def shifts(x):
        k, out = 3, np.zeros(4)
        for i in range(4):
            out[i] = (np.ones(1, np.int8) * 100 * k)[0]
            k = x[i]
        return out

    assert_like_numpy(shifts, (wave(4),))


def test_first_iteration_may_change_the_dtype_or_broadcast():
    def accumulate(x, steps):
        rotated, widened = np.arange(6), np.zeros(1)
        for _ in range(steps):
            rotated, widened = rotated * 0.999 + x, widened + x
        return rotated, widened

    assert_like_numpy(accumulate, (wave(6), MANY), (wave(6), 1), (wave(6), 0))


def test_value_that_starts_as_none():
    def differences(x):
        previous, total = None, 0.0
        for item in x:
            if previous is not None:
                total += abs(item - previous)
            previous = item
        return total

    assert_like_numpy(differences, (wave(MANY),))


def test_variable_that_one_path_leaves_unbound(backend):
    def last_positive(x):
        for item in x:
            if item > 0:
                found = item
        return found

    compiled = zy.jit(last_positive, backend=backend)
    assert compiled(wave(6)) == last_positive(wave(6))
    with pytest.raises(UnboundLocalError):
        compiled(-np.ones(6))


def test_values_that_cannot_join_do_no_harm_until_read():
    def scratch(x, read):
        temporary = x if x[0] > 0 else "nothing"
        return temporary if read else x.sum()

    def unread(x):
        if x[0] > 0:  # noqa: SIM108
            temporary = x
        else:
            temporary = "nothing"  # noqa: F841
        return x.sum()

    assert_like_numpy(unread, *BOTH_SIGNS)
    with pytest.raises(zy.ZymaseError, match=r"is either a float64 array of shape \(6\) or a str"):
        interpreted(scratch)(wave(6), True)


def test_shape_found_inside_a_branch():
    def select(x):
        kept = x[x > 0] if x[0] > 0 else x[x < -0.5] * 2
        kept[::2] += 1
        return kept

    assert_like_numpy(select, *BOTH_SIGNS, (np.zeros(6),))


def test_different_constant_shapes_that_the_data_chooses_between():
    def trimmed(A):
        part = A[1:] * 2 if A[0, 0] > 0 else A[:, 2:] + 1
        return part, part.shape, (part @ part.T).sum()

    assert_like_numpy(trimmed, (wave(4, 5),), (-wave(4, 5),))
    assert_right_derivatives(lambda A: trimmed(A)[2], (wave(4, 5),), (-wave(4, 5),))


def test_array_that_a_loop_extends_stays_in_a_rolled_loop():
    def extend(x):
        out = np.empty(0)
        for item in x:
            if item > 0.9:
                out = np.concatenate([out, np.array([item, np.sin(len(out))])])
        return out

    assert_like_numpy(extend, (wave(MANY),), (np.zeros(MANY),))


def test_array_that_a_loop_filters():
    def sieve(limit):
        candidates, primes = np.arange(2, limit), []
        while candidates.size:
            primes.append(candidates[0])
            candidates = candidates[candidates % candidates[0] != 0]
        return np.array(primes)

    assert_like_numpy(sieve, (60,))


def test_short_loop_that_halves_an_array_keeps_constant_shapes():
    def levels(x):
        found = []
        for _ in range(3):
            x = x[::2] + x[1::2]
            found.append(x)
        return found

    assert_like_numpy(levels, (wave(16),))


def test_status_string_that_the_data_decides():
    def search(x):
        status = "exhausted"
        for item in x:
            if item > 1:
                status = "found" if item < 2 else "diverged"
                break
        return status, status == "found", status in ("diverged", "absent"), f"it was {status}", isinstance(status, str)

    assert_like_numpy(search, *((scale * wave(MANY),) for scale in (1, 1.5, 9)))


def test_containers_join_item_by_item():
    def state(x):
        best = {"at": -1, "pair": (x[:2] * 0, 0.0)}
        for k in range(len(x) - 1):
            if x[k] > best["pair"][1]:
                best = {"at": k, "pair": (x[k : k + 2].copy(), float(x[k]))}
        return best

    assert_like_numpy(state, *BOTH_SIGNS)


def test_length_of_a_list_that_every_iteration_extends_can_be_a_shape():
    def pairs(x):
        items = []
        for item in x:
            items.append(item)
            items.append(-item)
        return np.array(items).reshape(-1, 2) @ np.ones(2), np.eye(len(items) // MANY)

    assert_like_numpy(pairs, (wave(MANY),))


def test_error_in_a_loop_is_raised_only_if_it_runs(backend):
    def mismatched(x):
        for _ in range(int(x[0] > 0)):
            x = x + np.ones(5)
        return x.sum()

    compiled = zy.jit(mismatched, backend=backend)
    assert compiled(-np.ones(6)) == -6
    with pytest.raises(ValueError, match="broadcast"):
        compiled(np.ones(6))


def test_loop_that_must_be_unrolled_and_cannot_be_says_why():
    def pick(x):
        for k in range(MANY):
            x = np.cumsum(x.reshape(2, 3), axis=k % 2).ravel() / 3
        return x

    with pytest.raises(zy.ZymaseError, match=r"changes in a loop.*more than 2000 iterations"):
        interpreted(pick)(wave(6))


def test_division_of_a_total_that_is_still_pythons_raises_an_error_to_catch():
    def mean_of_positive(x):
        total, count, kept = 0.0, 0, [item for item in x if item > 0]
        for item in x:
            if item > 0:
                total, count = total + item, count + 1
        try:
            return float(2 * total / count + sum(kept) / len(kept))
        except ZeroDivisionError:
            return -1.0

    def inverse_of_total(x):
        total = 0.0
        for item in x[x > -1]:
            total += item
        try:
            return float(1 / total)
        except ZeroDivisionError:
            return -1.0

    for function in (mean_of_positive, inverse_of_total):
        assert_like_numpy(function, (wave(MANY),), (np.zeros(MANY),), (np.full(MANY, -2.0),))
