"""Catching errors that depend on the data, and context managers."""

import contextlib
import math
import threading
import warnings

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, wave
from tests.trace.python.checks import assert_fails_like_python, like_python, marked_line, refused


@like_python((np.array([1.0, 900.0, 0.0, -2.0]),))
def test_each_error_reaches_its_own_handler(x):
    def guarded(v):
        try:
            y = 1 / float(v) + math.exp(v)
        except OverflowError:
            return math.inf
        except (KeyError, ArithmeticError):
            return 0.0
        else:
            return -y

    return [guarded(v) for v in x]


@like_python(derivatives=True)
def test_a_handler_sees_the_writes_that_came_before_the_error(x):
    y, done = x.copy(), []
    try:
        for k in range(len(x)):
            y[k] *= 3
            done.append(math.sqrt(x[k]))
            y[k] += done[-1]
    except ValueError:
        y[0] = y[k] * len(done)
    return np.sum(y**2) + sum(done)


@like_python((np.array([0.5, 1.0]),), (np.array([2.0, 1.0]),), derivatives=True)
def test_a_factorisation_is_tried_again_with_more_jitter(x):
    jitter = 1e-3
    while True:
        try:
            factor = np.linalg.cholesky(np.array([[x[0], x[1]], [x[1], x[0]]]) + jitter * np.eye(2))
            break
        except np.linalg.LinAlgError:
            jitter *= 10
    return np.log(np.diag(factor)).sum()


@like_python((np.ones((2, 2)),), (wave(2, 2),))
def test_a_singular_system_is_caught(a):
    try:
        return np.linalg.solve(a, a[0])
    except np.linalg.LinAlgError:
        return np.zeros(2)


class StepError(RuntimeError):
    pass


def _step(v):
    if v < 0:
        raise StepError(f"{v:.2f} is negative")
    if v > 0.8:
        raise KeyError("large")
    return v


def test_a_caught_error_can_be_printed_and_raised_again(backend, capsys):
    def steps(x, fatal):
        total = 0.0
        for v in x:
            try:
                try:
                    total += _step(v)
                except KeyError:
                    total += x[int(v * 9)]
            except IndexError:
                continue
            except StepError as error:
                print("skipped:", error, error.args, isinstance(error, RuntimeError))
                if v < fatal:
                    raise
        return total

    want, text = steps(wave(6), -2.0), capsys.readouterr().out
    compiled = zy.jit(steps, backend=backend)
    assert (compiled(wave(6), -2.0), capsys.readouterr().out) == (pytest.approx(want), text)
    with pytest.raises(StepError, match=r"-0\.61 is negative"):
        compiled(wave(6), 0.0)


def test_an_error_that_no_handler_names_is_raised():
    def root(v):
        try:
            return math.sqrt(1 / v)
        except ZeroDivisionError:
            return 0.0

    assert_fails_like_python(root, (0.0,), (-1.0,))


def _cleans_up(x):
    try:
        try:
            return math.sqrt(x[0])  # raises
        finally:
            x[1] = 0
    except ValueError:
        return -1.0


def _differentiates(x):
    try:
        return zy.grad(lambda v: math.sqrt(v))(x[0])  # raises
    except ValueError:
        return -1.0


def _has_an_unknown_handler(x):
    try:
        return math.sqrt(x[0])  # raises
    except ValueError:
        return threading.get_ident()


@pytest.mark.parametrize("function", [_cleans_up, _differentiates, _has_an_unknown_handler])
def test_an_error_that_cannot_be_caught_is_refused_when_it_happens(function):
    assert_like_numpy(function, (wave(2),), backends=["interpreter"])
    with pytest.raises(zy.ZymaseError, match=f"cannot catch it here.*\n.*line {marked_line(function, 'raises')}"):
        zy.jit(function, backend="interpreter")(-wave(2))


def test_a_limit_of_compiled_code_is_not_taken_for_the_programs_own_error():
    def whole(v, k):
        try:
            return int(v) + k**3
        except OverflowError:
            return 0

    compiled = zy.jit(whole, backend="interpreter")
    assert compiled(math.inf, 1) == 0
    for args in ((1e30, 1), (1.0, 2**30)):
        with pytest.raises(zy.ZymaseError, match="64 bits"):
            compiled(*args)


class Override:
    def __init__(self, options, **changes):
        self.options, self.changes = options, changes

    def __enter__(self):
        self.saved = dict(self.options)
        self.options.update(self.changes)
        return self.options

    def __exit__(self, kind, error, traceback):
        self.options.update(self.saved)
        return kind is KeyError


@contextlib.contextmanager
def _doubled(options):
    options["scale"] *= 2
    try:
        yield options["scale"]
    finally:
        options["scale"] /= 2


@like_python(derivatives=True)
def test_context_managers_enter_and_leave_on_every_way_out(x):
    options, total = {"scale": x[0]}, 0.0
    for v in x:
        with Override(options, scale=v) as inner, _doubled(options) as scale:
            if v < -0.65:
                break
            total += inner["scale"] * scale
        with contextlib.suppress(ValueError):
            total += math.log(v)
    with Override(options, scale=1.0):
        total += options["missing"]
    return total * options["scale"]


def test_settings_for_warnings_and_printing_hold_only_inside(capsys, recwarn):
    def noisy(x):
        with warnings.catch_warnings(), np.printoptions(precision=2):
            warnings.simplefilter("ignore")
            warnings.warn("inside", stacklevel=1)
            print(x)
            text = f"{x}"
        warnings.warn("outside", stacklevel=1)
        print(x, text)

    zy.jit(noisy, backend="interpreter")(np.array([0.123]))
    assert capsys.readouterr().out == "[0.12]\n[0.123] [0.12]\n"
    assert [str(warning.message) for warning in recwarn] == ["outside"]


@refused("does not turn NumPy's warnings into errors")
def test_warnings_as_errors_are_refused(x):
    with warnings.catch_warnings():
        warnings.simplefilter("error")  # refused
        return 1 / x


_LOCK = threading.Lock()


@refused("cannot see what the context manager")
def test_an_unknown_context_manager_is_refused(x):
    with _LOCK:  # refused
        return x


@contextlib.contextmanager
def _counting_failures(counts):
    try:
        yield
    except ValueError:
        counts[0] += 1


@like_python()
def test_a_generator_catches_the_errors_of_the_block_that_it_manages(x):
    counts = [0]
    for k in range(len(x)):
        with _counting_failures(counts):
            x[k] = math.sqrt(x[k])
    return counts


class Forgiving:
    def __init__(self, forgives):
        self.forgives = forgives

    def __enter__(self):
        pass

    def __exit__(self, *error):
        return self.forgives


@like_python((wave(2),), (-wave(2),))
def test_the_data_decides_whether_a_manager_swallows_an_error(x):
    try:
        with Forgiving(x[0] > 0):
            raise KeyError
    except KeyError:
        return 1
    return 0


def _raise_again():
    raise


@like_python()
def test_an_error_is_raised_again_by_a_callee_and_its_name_is_dropped(x):
    try:
        try:
            raise KeyError
        except KeyError as error:  # noqa: F841
            _raise_again()
    except KeyError:
        with contextlib.suppress(NameError):
            return error  # noqa: F821
        return x


@refused(r"attribute \.close of a generator")
def test_what_compiled_code_lacks_is_not_caught_as_an_error(x):
    values = (v for v in x)
    try:
        values.close()  # refused
    except AttributeError:
        return x


@like_python()
def test_a_strict_zip_runs_until_its_lengths_differ(x):
    with contextlib.suppress(ValueError):
        for k, item in zip(range(3), x, strict=True):
            x[k] = 2 * item
