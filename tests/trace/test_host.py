"""Printing, warnings, logging, assertions and exceptions act when the compiled code runs."""

import logging
import pickle
import sys
import warnings

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, wave
from tests.trace.python.checks import assert_fails_like_python, marked_line

LOG = logging.getLogger("solver")


def _report(x, n):
    print("start", n, np.zeros(n))
    kept, best = [], None
    for k, value in enumerate(x):
        if value > 0:
            kept.append(float(value))
            best = k
            print(f"{k:>2}: {value:.{n}f} {value!r} {k = }".upper(), "%d%%" % k, "{:.1f}".format(value), sep="|")  # noqa: UP031, UP032
    before = f"{x}"
    x *= 2
    entries = {"kept": kept, "best": best}
    print(before, x, entries, entries.values(), "-" * len(kept), round(float(x[0]), 2), file=sys.stderr)
    return np.sum(x * x)


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
def test_print_shows_what_python_shows_once_a_call(transform, backend, capsys):
    compiled = transform(_report, backend=backend)
    for x in (wave(4), -np.abs(wave(4))):
        _report(x.copy(), 2)
        want = capsys.readouterr()
        compiled(x, 2)
        assert capsys.readouterr() == want


def test_text_can_be_returned():
    assert_like_numpy(
        lambda x, k: (f"{x[k]:.3f}", str(k) + "!", ", ".join(f"{v:.1f}" for v in (x[0], k))), (wave(3), 1)
    )


class Diverged(ArithmeticError):
    def __init__(self, step, size):
        super().__init__(f"step {step} reached {size:.1f}")
        self.step = step


def _checked(x):
    assert x[0] > 0, f"{x[0]:.2f} is not positive"
    if x[1] > 5:
        raise Diverged(0, 5.0)
    if x[1] < -5:
        raise SystemExit(3)
    if x[2] > 5:
        raise KeyError from ValueError("cause")
    for step in range(4):
        x = x * x
        if x.max() > 100:
            raise Diverged(step, x.max())  # diverges
    return np.sum(x)


def test_assert_and_raise_act_at_run_time():
    bad = [-1, 0, 0], [1, 6, 0], [1, -6, 0], [1, 0, 6], [2, 0, 0]
    assert_fails_like_python(_checked, (np.full(3, 0.9),), *((np.array(x, float),) for x in bad))
    assert_right_derivatives(_checked, (np.full(3, 0.9),))


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
def test_a_raised_error_keeps_its_details_and_names_its_line(transform, backend):
    compiled = transform(_checked, backend=backend)
    with pytest.raises(AssertionError, match=r"-1\.00 is not positive"):
        compiled(-np.ones(3))
    with pytest.raises(KeyError) as keyed:
        compiled(np.array([1.0, 0, 6]))
    assert isinstance(keyed.value.__cause__, ValueError)
    with pytest.raises(Diverged, match=rf"step 2 reached 256\.0\n.*line {marked_line(_checked, 'diverges')}") as caught:
        compiled(np.array([2.0, 0, 0]))
    restored = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(restored, Diverged)
    assert (restored.step, str(restored)) == (2, str(caught.value))


@pytest.mark.parametrize("transform", [zy.jit, zy.grad])
def test_what_comes_before_a_certain_error_still_happens(transform, backend, capsys):
    def doomed(x):
        print("before")
        if x[0] < 0:
            raise ValueError("first")
        raise NotImplementedError

    compiled = transform(doomed, backend=backend)
    with pytest.raises(ValueError, match="first"):
        compiled(-np.ones(1))
    with pytest.raises(NotImplementedError):
        compiled(np.ones(1))
    assert capsys.readouterr().out == "before\n" * 2


def _warn_if_negative(value):
    if value < 0:
        warnings.warn(f"{value:.1f} is negative", RuntimeWarning, stacklevel=2)


def _noisy(x):
    for value in x:
        _warn_if_negative(value)
        LOG.info("value %.1f", value)
    if LOG.isEnabledFor(logging.DEBUG):
        logging.getLogger("solver").debug(f"sum {x.sum():.1f}")


@pytest.mark.parametrize("level", [logging.DEBUG, logging.WARNING])
def test_warnings_and_logs_come_from_the_users_lines(level, backend, caplog):
    def observe(function):
        caplog.clear()
        with warnings.catch_warnings(record=True, action="always") as caught, caplog.at_level(level, "solver"):
            function(wave(4))
        logged = [(r.getMessage(), r.levelno, r.pathname, r.lineno, r.funcName) for r in caplog.records]
        return logged, [(str(w.message), w.category, w.filename, w.lineno) for w in caught]

    assert observe(zy.jit(_noisy, backend=backend)) == observe(_noisy)
