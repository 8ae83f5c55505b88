"""Control flow, scopes and the other statements, on traced values."""

import contextlib
import dataclasses
import functools

import numpy as np
import pytest

import zymase as zy
from tests.support import wave
from tests.trace.python.checks import like_python, refused


@like_python(derivatives=True)
def test_else_runs_unless_a_loop_breaks(x):
    for value in x:
        if value < -0.5:
            found = value**2
            break
    else:
        found = np.sum(x**3)
    k = 0
    while k < 4:
        if x[k] < 0:
            break
        k += 1
    else:
        found = found * x[0]
    return found + k


@like_python(derivatives=True)
def test_return_leaves_nested_loops(x):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            if x[i] * x[j] < -0.4:
                return total * x[j]
            if x[j] > 0.8:
                continue
            total += x[i] * x[j]
    return np.float64(total)


@like_python()
def test_boolean_operators_give_an_operand(x):
    a, b = x[0], x[2]
    return a > 0 and b > 0, a > 0 or b > 0, not a > 0, (a > 0) * a or b, -0.9 < b < a < 0.8, a if a > b else -b


@like_python((wave(3), 1), (wave(3), 3), (wave(3), 7))
def test_short_circuits_guard_an_index(x, k):
    return bool(k < len(x) and x[k] > 0), bool(k >= len(x) or x[k] > 0), bool(0 <= k < len(x) > abs(x[k]))


@like_python()
def test_a_value_may_be_none_in_some_runs(x):
    def first_negative():
        for value in x:
            if value < 0:
                return value

    best = None
    for value in x:
        if best is None or value > best:
            best = value
    found = first_negative()
    return (
        best,
        found,
        found or np.float64(2),
        found is None,
        isinstance(found, float),
        bool(found == x[2]),
        None in [found],
    )


@like_python()
def test_what_may_be_none_is_counted(x):
    return [x[0] if x[0] > 0 else None, x[2] if x[2] > 0 else None].count(None)


@like_python()
def test_a_status_string_may_depend_on_the_data(x):
    status = "running"
    for value in x:
        if value < -0.7:
            status = "failed"
    return status, status == "failed", status in ("failed", "other"), f"{status}!", status.upper(), bool(status)


@like_python()
def test_assignments_unpack(x):
    first, *middle, last = x
    (a, b), [c] = x[:2], [x[2]]
    a, b = b, a
    d = e = x[3]
    count: int = 3
    named = {"a": a}
    del c, d
    return (
        first,
        middle,
        last,
        a,
        b,
        e,
        count,
        (y := x * 2)[0] + y[1],
        [*x[:2], *(1, 2)],
        {**named, "b": b},
    )


@like_python(derivatives=True)
def test_closures_share_their_variables(x):
    total = x[0]

    def add(value, *, scale=x[1]):
        nonlocal total
        total = total + value * scale

    for value in x:
        if value > 0:
            add(value)
    late = [lambda: k for k in (1, 2)]  # noqa: B023
    early = [lambda k=k: k for k in range(3)]
    return total * late[0]() + early[1]()


def _weighted(first, /, second=2.0, *rest, scale, shift=1.0, **more):
    return scale * (first + second + sum(rest)) + shift + sum(more.values())


@like_python(derivatives=True)
def test_arguments_bind_in_every_way(x):
    options = {"scale": x[0], "first": x[1]}
    bound = functools.partial(_weighted, x[2], shift=x[3])
    return _weighted(*x, **options) + bound(scale=2.0) + bound(x[4], shift=0.0, scale=x[1])


def _doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@_doubled
@np.errstate(divide="ignore")
def _square(x):
    return x * x


@like_python()
def test_decorators_apply_outside_and_inside(x):
    @_doubled
    def cube(y):
        return y**3

    return _square(x) + cube(x), cube.__name__, callable(cube), callable(x)


def _power(x, n):
    return 1.0 if n == 0 else x * _power(x, n - 1)


def _fibonacci(n):
    return n if n < 2 else _fibonacci(n - 1) + _fibonacci(n - 2)


@like_python((wave(3), 3), (wave(3), 6), derivatives=True)
def test_recursion_on_an_integer_unfolds(x, n):
    return np.sum(_power(x, n)) * _fibonacci(n)


def _bisect(f, low, high):
    middle = (low + high) / 2
    if high - low < 1e-12:
        return middle
    return _bisect(f, low, middle) if f(middle) > 0 else _bisect(f, high=high, low=middle)


@like_python()
def test_recursion_in_tail_position_is_a_loop(x):
    return float(_bisect(lambda t: t**3 - x[0], -1.0, 1.0))


def _forever(x):
    return x if x < 0 else _forever(x)


def test_endless_recursion_ends_as_in_python():
    with pytest.raises(RecursionError):
        zy.jit(_forever)(np.ones(()))


def _halvings(x):
    return 0 if x < 0.01 else 1 + _halvings(x / 2)  # refused


def test_recursion_on_the_data_is_refused():
    refused("depth depends on the data", np.array(0.5))(_halvings)()


@dataclasses.dataclass
class Point:
    x: float
    y: float


@like_python(
    *((wave(2), shape) for shape in ("sum", 3, 4, 7, (1.5, 2.5, 3.5), {"k": 2.0, "m": 1}, None)),
    *((wave(2), Point(x, 2.0)) for x in (0.0, 1.0, 5.0)),
)
def test_match_takes_the_first_case_that_fits(x, shape):
    match shape:
        case "sum" | "total":
            return x.sum()
        case 3 | 4 as k:
            return x[0] * k
        case int(k):
            return x[1] - k
        case (first, *rest):
            return x * first + len(rest)
        case {"k": k, **rest}:
            return x * k, rest
        case Point(0.0, y):
            return x + y
        case Point(x=a) if a > 2:
            return x * a
        case None:
            return -x
        case _:
            return x * 0


@like_python()
def test_match_on_the_data(x):
    out = np.zeros(5)
    for k, value in enumerate(x):
        match int(value * 2), bool(value > 0):
            case (0, True):
                out[k] = 1
            case (1 | -1, _):
                out[k] = value
    return out


@like_python()
def test_finally_runs_on_every_way_out(x):
    calls = np.zeros(1)

    def scan():
        for value in x:
            try:
                if value < -0.5:
                    return value
                if value < 0.5:
                    continue
                calls[0] += 10
            finally:
                calls[0] += 1
        return x[0]

    return scan(), calls


@like_python((wave(3), {"a": 2.0}, 1), (wave(3), {}, 2))
def test_errors_that_do_not_depend_on_the_data_are_caught(x, options, k):
    try:
        scale = options["a"] * x[k]
    except (KeyError, AttributeError) as error:
        scale = len(error.args)
    else:
        scale += 1
    try:
        size = len(scale)
    except TypeError:
        size = 0
    return x * scale + size


@like_python()
def test_errstate_and_imports_are_accepted(x):
    import math as m

    from numpy import log

    with np.errstate(all="ignore"), contextlib.nullcontext(2.0) as two:
        return log(x) * m.pi * two


@refused("does not trap floating-point errors")
def test_trapping_floating_point_errors_is_refused(x):
    with np.errstate(divide="raise"):  # refused
        return 1 / x


@refused("ClassDef")
def test_defining_a_class_is_refused(x):
    class Local:  # refused
        pass

    return x


@like_python()
def test_lambdas_on_one_line_are_told_apart(x):
    return [function(x) for function in _LAMBDAS]


_LAMBDAS = (lambda x: 1, lambda x: 2, lambda x: x + 1, lambda x: x + 2, lambda x: (lambda x: x * 3)(x + 1), lambda x: x)
