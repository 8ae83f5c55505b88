"""Building a library, calling it from Python, and what is refused."""

import concurrent.futures
import copy
import subprocess

import numpy as np
import pytest

import zymase as zy
from tests.foreign.support import library_fixture, needs_gcc
from tests.support import wave
from zymase.foreign import clang

SOURCE = """#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
double mystery(double);
double calls_mystery(double x) { return mystery(x) + 1; }
double with_assembly(double x) { __asm__("nop" : "+r"(x)); return x; }
double checked(const double* x, int n) { assert(n > 1); return x[0] * x[1]; }
double scrambles(double x) { long u; memcpy(&u, &x, 8); u *= 3; memcpy(&x, &u, 8); return x; }
void flips_a_half(double* x) { ((int*)x)[1] ^= 1 << 31; }
double noisy(double x) { return x * rand(); }
double prints(double x) { printf("at %g\\n", x); fflush(stdout); return x * x; }
void fill(double* out, const double* in, long n) { for (long i = 0; i < n; i++) out[i] = 2 * in[i]; }
double untyped(const void* x) { return *(const double*)x; }
signed char narrow(signed char a, _Bool negate, unsigned short b, float c) { return negate ? -a : b + c; }
struct point { double x, y; };
double length(const struct point* p) { return hypot(p->x, p->y); }
double by_value(struct point p) { return p.x; }
double doubles_by_half(const double* x, long n) {
  double a[4] = {x[0], x[1]};
  typedef int __attribute__((may_alias)) word;
  ((word*)a)[2 * n - 3] += 1 << 20;
  return a[n - 2];
}
double shuffles_pointers(double x) {
  double y = 2 * x, *all[4] = {&x, &y, &y, &x};
  for (char *p = (char*)all, t; p < (char*)(all + (int)x); p++) t = *p, *p = p[8], p[8] = t;
  return *all[0];
}
double scrambles_in_memory(double x) {
  volatile double a[4] = {x, x, x, x};
  ((volatile long*)a)[(int)x] *= 3;
  return a[(int)(2 * x) - 2];
}
static double behind(double address, int depth) {
  return depth ? behind(address, depth - 1) * behind(address, 0) : *(double*)(long)address;
}
double converts_a_pointer(double x) { return behind((long)&x, x); }
double boxes_a_pointer(double x) {
  volatile union { double number; long bits; } box = {.bits = (long)&x | 0x7ffcL << 48};
  union { double number; long bits; } open = {box.number};
  return *(double*)(open.bits & (1L << 48) - 1);
}
double copies_a_pointer_as_a_double(double x) {
  volatile union { double number, *link; } a[2] = {{x}, {.link = &x}};
  a[0].number = a[(int)x].number;
  return *a[0].link;
}
double through_text(double x) { char text[32]; snprintf(text, 32, "%.17g", x); return atof(text); }
double clashes(const double* x, long n) {
  double a[4] = {x[0], x[1]};
  for (long k = 0; k < 8 * n; k++) ((volatile char*)a)[k + 16] = ((volatile char*)a)[k];
  return a[n - 1] * a[n + 1];
}
"""


lib = library_fixture(SOURCE)


def test_numbers_take_the_types_of_the_prototype(lib):
    assert (lib.narrow(5, True, 0, 0), lib.narrow(0, False, b=3, c=1.5)) == (-5, 4)
    assert lib.narrow(5, True, 0, 0).dtype == np.int8
    assert lib.length(np.array([3.0, 4.0])) == lib.length(np.array([3 + 4j])) == 5


def test_copy_of_a_library_is_that_library(lib):
    assert copy.deepcopy([lib, lib.fill]) == [lib, lib.fill]


def test_writes_reach_arrays_with_gaps_and_arrays_that_overlap(lib):
    a = np.arange(6.0)
    lib.fill(a[::2], a[1::2], 3)
    np.testing.assert_array_equal(a, [2, 1, 6, 3, 10, 5])
    lib.fill(a[1:], a, 5)
    np.testing.assert_array_equal(a, 2.0 ** np.arange(1, 7))


BAD_CALLS = {
    "dtype": (
        lambda lib: lib.checked(np.ones(2, np.float32), 2),
        "x must be an array of float64, not an array of float32",
    ),
    "byte order": (lambda lib: lib.narrow(np.ones(2, ">f8"), 0, 0, 0), "must be an integer|not supported"),
    "list": (lambda lib: lib.checked([1.0, 2.0], 2), "not a list"),
    "float for integer": (lambda lib: lib.checked(np.ones(2), 2.0), "n must be an integer"),
    "overflow": (lambda lib: lib.checked(np.ones(2), np.int64(2**40)), "out of bounds"),
    "count": (lambda lib: lib.checked(np.ones(2)), "missing a required argument"),
    "read-only": (lambda lib: lib.fill(np.broadcast_to(1.0, 2), np.ones(2), 2), "read-only"),
    "dtype by use": (lambda lib: lib.untyped(np.ones(2, np.int64)), "array of int64, but is used as one of double"),
    "struct": (lambda lib: lib.by_value(1.0), "pass it by pointer"),
    "name": (lambda lib: lib.absent(), "absent"),
    "undefined": (lambda lib: lib.calls_mystery(1.0), "mystery is not defined"),
    "assertion": (lambda lib: lib.checked(np.ones(2), 1), r"(?s)an assertion failed.*line 9\b.*assert\(n > 1\)"),
}


@pytest.mark.parametrize("wrap", [lambda f: f, zy.jit], ids=["plain", "compiled"])
@pytest.mark.parametrize(("call", "message"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_call_is_refused(lib, wrap, call, message):
    with pytest.raises(zy.ZymaseError, match=message):
        wrap(call)(lib)


def test_failure_in_a_derivative_leaves_it_usable(lib, backend):
    gradient = zy.grad(lib.checked, backend=backend)
    with pytest.raises(zy.ZymaseError, match="assertion"):
        gradient(np.ones(2), 1)
    np.testing.assert_array_equal(gradient(np.array([2.0, 3.0]), 2), [3, 2])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("calls_mystery", r"(?s)in calls_mystery: mystery has no body.*line 7\b"),
        ("with_assembly", r"(?s)in with_assembly: inline assembly.*line 8\b"),
        ("scrambles", r"(?s)bits of another.*line 10\b"),
        ("shuffles_pointers", "pointers may be copied here in pieces"),
        ("scrambles_in_memory", "bits of another"),
        ("boxes_a_pointer", "cannot follow a pointer"),
        ("converts_a_pointer", "cannot follow a pointer"),
        ("copies_a_pointer_as_a_double", "a pointer is copied here as a double"),
        ("through_text", "written as text and read again"),
        ("noisy", r"(?s)rand would give other numbers.*line 12\b"),
    ],
)
def test_what_has_no_derivative_is_refused_with_its_line(lib, name, message):
    with pytest.raises(zy.ZymaseError, match=message):
        zy.grad(getattr(lib, name))(1.5)


def test_inline_assembly_runs(lib):
    assert lib.with_assembly(1.5) == 1.5


def test_change_to_half_of_a_float_is_refused(lib):
    with pytest.raises(zy.ZymaseError, match="a part of them"):
        zy.grad(lambda x: (lib.flips_a_half(x), x[0])[1])(np.ones(1))


def test_change_to_what_might_be_an_integer_is_checked_at_run_time(lib):
    for derivative in (zy.jacfwd, zy.grad):
        with pytest.raises(zy.ZymaseError, match="a part of a float was changed"):
            derivative(lib.doubles_by_half)(wave(2), 2)


def test_adjoints_that_meet_in_single_bytes_are_refused(lib):
    with pytest.raises(zy.ZymaseError, match="hides their type"):
        zy.grad(lib.clashes)(wave(2), 2)


def test_derivative_prints_once(lib, capfd):
    assert zy.grad(lib.prints)(3.0) == 6
    assert capfd.readouterr().out == "at 3\n"


def test_threads_have_tapes_of_their_own():
    source = "double f(double x, long n) { double v = x; while (n--) v = v * x + 1; return v; }"
    gradient = zy.grad(zy.foreign_library(source, "c").f)
    xs = np.linspace(0.1, 0.9, 16)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(gradient, xs, [100_000] * 16)), 1 / (1 - xs) ** 2)


def test_tape_larger_than_memory_is_refused():
    source = "double f(double x, long n) { double v = x; while (n--) v = v * x + 1; return v; }"
    with pytest.raises(zy.ZymaseError, match="more memory"):
        zy.grad(zy.foreign_library(source, "c").f)(0.5, 2**44)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("double f() { return y; }", "c"), r"(?s)1:21: error.*undeclared identifier 'y'"),
        (('void f(void) { __asm__("no such thing"); }', "c"), "clang failed"),
        (("int f;", "fortran"), "lang must be"),
        ((b"int f;",), "a text or a Path"),
        (("int f;", "c", "-O3"), "flags must be a list"),
        (("int f;", "c", ["; echo no"]), "clang failed"),
        (("int f;", "c", ["-lzymase_has_none"]), "cannot be loaded"),
        (("define nonsense", "llvm"), "not valid LLVM IR"),
    ],
)
def test_bad_source_is_refused(arguments, message):
    with pytest.raises(zy.ZymaseError, match=message):
        zy.foreign_library(*arguments)


def test_without_clang_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(clang, "zig_folder", lambda: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(zy.ZymaseError, match="pip install ziglang"):
        zy.foreign_library("int f;", "c")


def test_llvm_ir_needs_no_clang(monkeypatch):
    monkeypatch.delattr(clang, "run")
    source = """
    define float @f(ptr %x, float %k) {
      %v = load <2 x float>, ptr %x, align 4
      %p = call float @llvm.vector.reduce.fmul(float %k, <2 x float> %v)
      ret float %p
    }"""
    gradients = zy.grad(zy.foreign_library(source, "llvm").f, (0, 1))(np.float32([2, 3]), 5.0)
    np.testing.assert_array_equal(np.hstack(gradients), [15, 10, 6])


@needs_gcc
def test_rules_and_inactive_functions_of_another_library(tmp_path):
    (tmp_path / "other.c").write_text(
        "double cube(double x, int k) { return k*x*x*x; } double seen(double x) { return x; }"
    )
    subprocess.run(["gcc", "-shared", "-fPIC", tmp_path / "other.c", "-o", tmp_path / "libother.so"], check=True)
    source = """
    double cube(double x, int k), seen(double x);
    double slope(double x, int k) { return 3 * cube(x, k) / x; }
    static double frozen(double x) { return x; }
    double f(double x) { return cube(x, K) + seen(x) * x + frozen(x) * x; }
    """
    flags = ["-DK=2", f"-L{tmp_path}", "-lother"]
    f = zy.foreign_library(source, "c", flags, rules={"cube": ["slope", None]}, inactive=["seen", "frozen"]).f
    assert (f(2.0), zy.grad(f)(2.0), zy.grad(zy.grad(f))(2.0)) == (24, 28, 24)


def test_further_sources_in_the_flags_are_differentiated_too(tmp_path):
    (tmp_path / "cube.c").write_text("double cube(double x) { return K * x * x * x; }")
    source = 'extern "C" double cube(double), f(double x); double f(double x) { return x + cube(x); }'
    lib = zy.foreign_library(source, flags=["-std=c++20", "-D", "K=2", str(tmp_path / "cube.c")])
    assert (zy.grad(lib.f)(2.0), lib.cube(2.0)) == (25, 16)


@pytest.mark.parametrize(
    ("advice", "message"),
    [
        ({"rules": {"g": []}}, "one partial for each"),
        ({"rules": {"g": ["h"]}}, "h must take and return"),
        ({"inactive": ["nothing"]}, "no function called nothing"),
    ],
)
def test_bad_advice_is_refused(advice, message):
    with pytest.raises(zy.ZymaseError, match=message):
        zy.foreign_library("double g(double x) { return x; } int h(void) { return 1; }", "c", **advice)
