"""Sources that ask for derivatives themselves, in this process and through `zymase cc`."""

import ctypes
import subprocess

import numpy as np
import pytest

import zymase as zy
from tests.foreign.support import library_fixture, needs_gcc
from tests.support import wave
from zymase.cli import main

IN_C = """
#include <math.h>
#include <string.h>
int enzyme_const, enzyme_dup, enzyme_dupnoneed, enzyme_out;
double __enzyme_autodiff(void*, ...);
double __enzyme_fwddiff(void*, ...);
struct three { double a, b, c; } __enzyme_autodiff3(void*, ...);
struct two { float a, b; } __enzyme_autodiff2(void*, ...);

static double cube(double x) { return x * x * x; }
double slope(double x) { return __enzyme_autodiff(cube, x); }
double tangent(double x, double dx) { return __enzyme_fwddiff(cube, x, dx); }

__attribute__((enzyme_inactive)) static double held(double x) { return x; }
static double kept(double x) { return x; }
void* __enzyme_inactive_fn = kept;
static double in_part(double x) { return x * held(x) * kept(x); }
double slope_in_part(double x) { return __enzyme_autodiff(in_part, x); }

static double product(double a, double k, double b, double c) { return a * b * c * k; }
static float ratio(float a, float b) { return a / b; }
void several(double* out) {
  struct three d = __enzyme_autodiff3(product, enzyme_out, 2.0, enzyme_const, 10.0, 3.0, enzyme_out, 5.0);
  struct two e = __enzyme_autodiff2(ratio, 1.0f, 2.0f);
  out[0] = d.a, out[1] = d.b, out[2] = d.c, out[3] = e.a, out[4] = e.b;
}

static double loss(const double* x, const double* w, long n) {
  double sum = 1;
  for (long i = 0; i < n; i++) sum = sin(sum) + w[i] * x[i] * x[i];
  return sum;
}
double value(const double* x, const double* w, long n) { return loss(x, w, n); }
void gradient(const double* x, double* dx, const double* w, int n) {
  __enzyme_autodiff(loss, enzyme_dup, x, dx, enzyme_const, w, n);
}
void hessian_times(const double* x, const double* v, double* dx, double* out, const double* w, int n) {
  __enzyme_fwddiff(gradient, x, v, enzyme_dup, dx, out, enzyme_const, w, n);
}

static void copy(float* out, const float* in, long n) { memcpy(out, in, n * sizeof *in); }
void pull_back(const float* in, float* din, float* dout, long n) {
  __enzyme_autodiff(copy, enzyme_dupnoneed, (float*)0, dout, in, din, n);
}

struct mesh { int count; double* points; struct { double weight; struct mesh* next; } link; };
static double size(struct mesh* m) {
  struct mesh own = *m;
  return own.link.weight * own.points[own.count - 1] * (own.link.next ? size(own.link.next) : 1);
}
void nested(double* x, double* dx) {
  struct mesh b = {1, x + 1, {5}}, a = {1, x, {7, &b}}, db = {1, dx + 1}, da = {1, dx, {0, &db}};
  __enzyme_autodiff(size, &a, &da);
  dx[2] = da.link.weight, dx[3] = db.link.weight;
}
"""

IN_CPP = """
#include <cstdio>
#include <enzyme/utils>
#include <vector>
struct Law { double k; virtual double at(double x) const { return k * x; } };
struct Steep : Law { double at(double x) const override { return k * x * x; } };
double total(const std::vector<double>& v, const Law* law) {
  std::vector<double> own = v;
  double sum = 0;
  for (double x : own) sum += law->at(x);
  return sum;
}
int main() {
  std::vector<double> v{1, 2}, dv(2);
  Steep law, dlaw;
  law.k = 3, dlaw.k = 0;
  __enzyme_autodiff<void>((void*)total, enzyme_dup, &v, &dv, enzyme_dup, &law, &dlaw);
  std::printf("%g %g %g", dv[0], dv[1], dlaw.k);
}
"""

X, W = wave(4), wave(4, phase=1)


lib = library_fixture(IN_C)


def test_numbers(lib):
    assert (lib.slope(2.0), lib.tangent(2.0, 10.0)) == (12, 120)
    assert lib.slope_in_part(3.0) == 9
    lib.several(out := np.zeros(5))
    np.testing.assert_array_equal(out, [150, 100, 60, 0.5, -0.25])


def test_gradient_is_added_to_the_shadow(lib):
    lib.gradient(X, shadow := np.ones(4), W, 4)
    np.testing.assert_allclose(shadow, 1 + zy.grad(lib.value)(X, W, 4))


def test_seed_of_an_output_is_used_up(lib):
    lib.pull_back(np.ones(2, np.float32), shadow := np.float32([1, 1]), seed := np.float32([2, 3]), 2)
    np.testing.assert_array_equal([shadow, seed], [[3, 4], [0, 0]])


def test_shadows_of_structs_lead_to_shadows(lib):
    lib.nested(np.array([2.0, 3.0]), shadow := np.zeros(4))
    np.testing.assert_array_equal(shadow, [105, 70, 30, 42])


def test_derivative_can_be_differentiated(lib):
    def slopes(x):
        lib.gradient(x, shadow := np.zeros(4), W, 4)
        return shadow

    hessian = zy.hessian(lib.value)(X, W, 4)
    lib.hessian_times(X, W, np.zeros(4), product := np.zeros(4), W, 4)
    np.testing.assert_allclose(product, hessian @ W)
    np.testing.assert_allclose(zy.jacrev(slopes)(X), hessian)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("__enzyme_autodiff(g, p, 1.0)", "is a shadow missing"),
        ("__enzyme_autodiff(g, p, p, 1.0, 2.0)", "too many arguments"),
        ("__enzyme_autodiff(g, enzyme_out, p, 1.0)", "enzyme_dup or enzyme_const"),
        ("__enzyme_autodiff(g, enzyme_width, 2, p, p, p, 1.0)", "enzyme_width is not supported"),
        ("__enzyme_autodiff(p, 1.0)", "must be known when compiling"),
    ],
)
def test_bad_request_is_refused_with_its_line(call, message):
    source = f"""extern int enzyme_out, enzyme_width; double __enzyme_autodiff(void*, ...);
    double g(double* p, double x) {{ return *p * x; }}
    double f(double* p) {{ return {call}; }}"""
    with pytest.raises(zy.ZymaseError, match=rf"(?s){message}.*line 3"):
        zy.foreign_library(source, "c")


@needs_gcc
def test_command_builds_a_library_that_needs_no_python(tmp_path, lib):
    (tmp_path / "kernel.c").write_text(IN_C)
    assert main(["cc", "-O3", str(tmp_path / "kernel.c"), "-o", str(tmp_path / "kernel.so")]) == 0
    shadow, built = np.zeros(4), ctypes.CDLL(str(tmp_path / "kernel.so"))
    built.gradient(*(ctypes.c_void_p(x.ctypes.data) for x in (X, shadow, W)), 4)
    np.testing.assert_allclose(shadow, zy.grad(lib.value)(X, W, 4))

    (tmp_path / "main.c").write_text("double slope(double); int main() { return slope(2); }")
    subprocess.run(["gcc", tmp_path / "main.c", tmp_path / "kernel.so", "-o", tmp_path / "main"], check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 12


@needs_gcc
def test_command_builds_a_program(tmp_path):
    (tmp_path / "main.cpp").write_text(IN_CPP)
    assert main(["cc", str(tmp_path / "main.cpp"), "-o", str(tmp_path / "main")]) == 0
    assert subprocess.run([tmp_path / "main"], capture_output=True, text=True).stdout == "6 12 5"


def test_command_builds_an_object_file_of_any_name(tmp_path):
    (tmp_path / "f.c").write_text("double f(double x) { return x; }")
    assert main(["cc", "-c", str(tmp_path / "f.c"), "-o", str(tmp_path / "f.obj")]) == 0
    assert (tmp_path / "f.obj").read_bytes()[16] == 1  # ELF's type for a relocatable file.


@needs_gcc
def test_constructors_and_destructors_run_in_order_with_any_linker(tmp_path):
    (tmp_path / "main.c").write_text("""
    #include <stdio.h>
    double __enzyme_autodiff(void*, ...);
    static double square(double x) { return x * x; }
    __attribute__((constructor)) static void second(void) { puts("second"); }
    __attribute__((constructor)) static void third(void) { puts("third"); }
    __attribute__((constructor(200))) static void first(void) { printf("%g\\n", __enzyme_autodiff(square, 3.0)); }
    __attribute__((destructor)) static void last(void) { puts("last"); }
    int main(void) { puts("main"); }""")
    assert main(["cc", str(tmp_path / "main.c"), "-o", str(tmp_path / "main.o")]) == 0
    assert b".ctors" not in (tmp_path / "main.o").read_bytes()  # LLVM's linker would not run those.
    subprocess.run(["gcc", tmp_path / "main.o", "-o", tmp_path / "main"], check=True)
    assert subprocess.check_output([tmp_path / "main"]).split() == [b"6", b"second", b"third", b"main", b"last"]


def test_command_reports_a_missing_file(tmp_path, capsys):
    assert main(["cc", str(tmp_path / "none.c"), "-o", str(tmp_path / "none.so")]) == 1
    assert "there is no file" in capsys.readouterr().err
