"""Decorators that turn a plain function into a test of how it compiles."""

import copy
import inspect

import numpy as np
import pytest

import zymase as zy
from tests.support import BACKENDS, assert_like_numpy, assert_right_derivatives, wave

WAVES = ((wave(5),), (wave(5, phase=2.0),), (np.abs(wave(5)),))


def like_python(*calls, derivatives=False):
    """The compiled function must return and write what the plain one does. By default it takes an array of five."""

    def decorate(function):
        def test():
            assert_like_numpy(function, *calls or WAVES)
            if derivatives:
                assert_right_derivatives(function, *calls or WAVES)

        return test

    return decorate


def marked_line(function, mark):
    lines, first = inspect.getsourcelines(function)
    return next(first + k for k, line in enumerate(lines) if line.rstrip().endswith(f"# {mark}"))


def refused(reason, *args):
    """Plain Python can run the function, but Zymase must refuse the line that is marked so."""

    def decorate(function):
        def test():
            function(*copy.deepcopy(args or WAVES[0]))
            with pytest.raises(zy.ZymaseError, match=reason) as caught:
                zy.jit(function, backend="interpreter")(*args or WAVES[0])
            assert f'File "{function.__code__.co_filename}", line {marked_line(function, "refused")}' in str(
                caught.value
            )

        return test

    return decorate


def assert_fails_like_python(function, good, *bad):
    """One compiled function must succeed on `good`, and raise what Python raises on each of `bad`."""
    assert_like_numpy(function, good)
    for backend in BACKENDS:
        compiled = zy.jit(function, backend=backend)
        compiled(*copy.deepcopy(good))
        for args in bad:
            with pytest.raises(BaseException) as plain:
                function(*copy.deepcopy(args))
            with pytest.raises(type(plain.value)) as caught:
                compiled(*copy.deepcopy(args))
            assert isinstance(caught.value, zy.ZymaseError) or not isinstance(plain.value, Exception)
