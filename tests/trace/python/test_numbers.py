"""Python's numbers follow Python's rules, and NumPy's follow NumPy's."""

import cmath
import math
import operator

import numpy as np
import pytest

import zymase as zy
from tests.support import wave
from tests.trace.python.checks import assert_fails_like_python, like_python


@like_python((7, 2), (-7, 2), (7, -3), (0, 5), (-(2**40), 7))
def test_integer_arithmetic(a, b):
    bits = a & b, a | b, a ^ b, ~a, a >> 1, a << abs(b)
    return a + b, a - b, a * b, a / b, a // b, a % b, divmod(a, b), -a, abs(a), b**3, 2**b, bits, a < b, a == 7.0


@like_python((np.array([-np.inf, -0.0, 2.0]),))
def test_the_powers_that_numpy_takes_by_other_ufuncs(x):
    y = x.copy()
    y **= 0.5
    return (x > 0) ** 2, x**0.5, x**-1, y


@like_python((wave(70),))
def test_powers_of_an_integer_by_a_counter(x):
    return sum(x[k] * 2**-k * (-1) ** k for k in range(70)), [10**k for k in range(-2, 3)]


@like_python((7.5, 2.0), (-7.5, 2.0), (7.5, -0.3), (0.0, 3.0), (1e300, 7.0), (2.5, math.inf), (math.nan, 1.0))
def test_float_arithmetic(a, b):
    return a + b, a * b, a / b, a // b, a % b, abs(a) ** 0.5, -a, a < b, a != a, max(a, b), min(b, a), bool(a)


@like_python((2.5,), (3.5,), (-0.5,), (-2.675,), (0.285,), (1e15,))
def test_rounding(a):
    return (
        int(a),
        round(a),
        round(a, 2),
        round(np.float64(a), 1),
        math.floor(a),
        math.ceil(a),
        math.trunc(a),
        a.is_integer(),
    )


@like_python((1 + 2j, 0.5), (-3j, 2.0))
def test_complex_arithmetic(z, a):
    ours = z * a, z / a, a / z, z**2, abs(z), z.conjugate(), z.real, z.imag, complex(a, 1), complex(a)
    return ours, cmath.exp(z), cmath.sqrt(z), cmath.log(z), cmath.phase(z), cmath.polar(z), cmath.rect(a, a)


@like_python((0.5,), (-2.0,))
def test_booleans_are_integers(a):
    p, q = a > 0, a < 1
    return p + q, p & q, p ^ q, -p, p * a, p is True, int(p), float(q), sum([p, q])


@like_python((0.3, 2), (0.9, 50))
def test_the_math_module(a, n):
    names = ["sqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "tan", "acos", "atanh", "erf", "degrees"]
    names += ["gamma", "lgamma"]
    pairs = math.atan2(a, n), math.pow(a, n), math.hypot(a, n, 1), math.log(n, a), math.fmod(n, a), math.copysign(a, -n)
    others = math.isclose(a, 0.3), math.isfinite(a), math.dist((a, 1), (n, 2)), math.modf(n * a), math.gcd(n, 20)
    return [getattr(math, name)(a) for name in names], pairs, others, math.isqrt(n), math.factorial(n % 7), pow(n, 5, 7)


@like_python(derivatives=True)
def test_the_math_module_has_derivatives(x):
    return math.exp(x[0]) * math.atan2(x[1], x[2]) + float(x[3]) ** 2 + math.hypot(*x) + round(float(x[4]), 1) * x[0]


@like_python((wave(2).astype(np.float32), 0.1, np.float64(0.1), np.array(0.1), 3))
def test_three_kinds_of_number(x, python, scalar, array, n):
    kinds = python, scalar, array, float(scalar), array.item(), array[()]
    return [(x * k, k * 2, k + n, -k) for k in kinds], x[0] * python, np.sin(python), np.int8(n) + n


@like_python((np.array(1.0), np.float64(1.0), 1.0))
def test_only_arrays_change_in_place(array, scalar, python):
    aliases = array, scalar, python
    array += 1
    scalar += 1
    python += 1
    return aliases, array, scalar, python


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (operator.truediv, (1.0, 2.0), [(1.0, 0.0), (0.0, -0.0)]),
        (operator.truediv, (1, 2), [(1, 0)]),
        (operator.floordiv, (1, 2), [(1, 0)]),
        (operator.mod, (1.0, 2.0), [(1.0, 0.0)]),
        (operator.pow, (2.0, -1.0), [(0.0, -1.0), (10.0, 400.0)]),
        (operator.lshift, (1, 2), [(1, -1)]),
        (int, (1.5,), [(math.nan,), (math.inf,)]),
        (math.sqrt, (1.0,), [(-1.0,)]),
        (math.log, (1.0,), [(0.0,), (-1.0,)]),
        (math.lgamma, (-0.5,), [(0.0,), (-2.0,)]),
        (math.exp, (1.0,), [(1e3,)]),
        (math.pow, (2.0, 0.5), [(0.0, -1.0), (-1.0, 0.5), (10.0, 400.0)]),
        (lambda x, k: x[k], (wave(3), -3), [(wave(3), 3), (wave(3), -4)]),
        (lambda x: max(v for v in x if v > 0), (wave(3),), [(-np.ones(3),)]),
    ],
)
def test_errors_are_pythons(function, good, bad):
    assert_fails_like_python(function, good, *bad)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (operator.mul, (2**40, 2**40)),
        (operator.pow, (3, 50)),
        (operator.lshift, (3, 70)),
        (int, (1e30,)),
        (int, (np.uint64(2**63),)),
        (lambda n: math.prod(range(1, n)), (30,)),
        (operator.pow, (-8.0, 0.5)),
    ],
)
def test_what_a_machine_number_cannot_hold_is_an_error(function, args, backend):
    with pytest.raises(zy.ZymaseError, match=r"64|complex"):
        zy.jit(function, backend=backend)(*args)
