"""Programs of the form `double name(const double* x, long n)`, with g++ and finite differences as their oracle."""

import ctypes
import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import zymase as zy
from tests.support import finite_differences

X = np.array([0.7, -1.3, 2.1, -0.4, 0.9, 1.45, -0.15, 0.35])
PROGRAMS = Path(__file__).with_name("programs")
EIGEN = Path("/usr/include/eigen3")
FLAGS = (f"-I{EIGEN}",)

needs_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="the oracle is g++")


def language(path):
    return "c" if path.suffix == ".c" else "c++"


def names_in(path):
    return re.findall(r"^(?:extern \"C\" )?double (\w+)\(const double\* x, long n\)", path.read_text(), re.MULTILINE)


@functools.cache
def library(path):
    return zy.foreign_library(path, language(path), FLAGS)


def library_fixture(source, lang="c"):
    """Make a fixture that compiles a source when a test first needs it."""
    return pytest.fixture(scope="module")(lambda: zy.foreign_library(source, lang))


@functools.cache
def built_with_gcc(path):
    with tempfile.TemporaryDirectory() as folder:
        compiler = "gcc" if language(path) == "c" else "g++"
        subprocess.run(
            [compiler, *FLAGS, "-w", "-shared", "-fPIC", path, "-o", f"{folder}/oracle.so", "-lm"], check=True
        )
        return ctypes.CDLL(f"{folder}/oracle.so")


def oracle_of(compiled, name):
    function = getattr(compiled, name)
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_void_p, ctypes.c_long]
    return lambda x: function(x.ctypes.data, len(x))


def along(function):
    return zy.jit(lambda x, direction: zy.jvp(lambda v: function(v, len(v)), (x,), (direction,))[1])


def assert_right(function, oracle, x=X, *, second_order=False):
    """A program that computes in float32 says so in its name, and is held to that precision."""
    step, tolerance = (2e-3, 3e-3) if "float" in function.__name__ else (1e-6, 1e-6)
    slope, direction = finite_differences(oracle, x, step=step), np.cos(np.arange(len(x)))
    close = functools.partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance * np.abs(slope).max())
    gradient = zy.grad(function)
    np.testing.assert_allclose(function(x, len(x)), oracle(x), rtol=tolerance**2)
    for _ in range(2):  # Nothing may be left behind for the next call.
        close(gradient(x, len(x)), slope, err_msg="reverse")
    close(along(function)(x, direction), slope @ direction, err_msg="forward")
    if second_order:
        ahead, behind = (gradient(x + h * direction, len(x)) for h in (step, -step))
        product = along(gradient)(x, direction)
        np.testing.assert_allclose(
            product, (ahead - behind) / (2 * step), rtol=tolerance, atol=10 * tolerance * np.abs(product).max() + 1e-8
        )
