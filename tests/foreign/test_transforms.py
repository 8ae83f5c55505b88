"""Foreign functions among NumPy code, under every transform and on every engine."""

import numpy as np
import pytest
from scipy import special

import zymase as zy
from tests.foreign.support import library_fixture
from tests.support import assert_like_numpy, assert_right_derivatives, wave

SOURCE = """
#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

double energy(const double* x, double k, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += k * k * sin(x[i]) * x[(i + 1) % n];
  return sum;
}

void step(double* u, const double* source, int* calls, double dt, long n) {
  for (long i = 1; i < n; i++) u[i] += dt * (u[i - 1] * u[i] + cos(source[i]));
  ++*calls;
}

void scaled(double* out, const double* in, const double* weights, long n) {
  for (long i = 0; i < n; i++) out[i] = in[n - 1 - i] * (weights ? weights[i] : in[i]);
}

void squares(double complex* out, const double complex* z, long n) {
  for (long i = 0; i < n; i++) out[i] = z[i] * z[i] + conj(z[0]);
}

float norm(const float* x, long n) { return n ? hypotf(*x, norm(x + 1, n - 1)) : 0; }

static struct { int count; double stiffness; } model = {0, 2};
void set_stiffness(double k) { model.stiffness = k * k; }
double spring(double x) { return model.count++, model.stiffness * x * x; }
int springs(void) { return model.count; }

static uint64_t bits(double v) { uint64_t u; memcpy(&u, &v, 8); return u; }
static double real(uint64_t u) { double v; memcpy(&v, &u, 8); return v; }

double logsumexp(const double* x, long n) {
  double top = x[0], sum = 1;
  for (long i = 1; i < n; i++) {
    uint64_t gap = bits(x[i] - top), is_less = (int64_t)gap >> 63;
    double small = exp(real(gap | 1ULL << 63));
    sum = real((bits(sum + small) & is_less) | (bits(sum * small + 1) & ~is_less));
    top = real(bits(x[i]) ^ ((bits(x[i]) ^ bits(top)) & is_less));
  }
  return top + log(sum);
}
"""

X = wave(5)


lib = library_fixture(SOURCE)


def energy(x, k):
    return k * k * np.sum(np.sin(x) * np.roll(x, -1))


def test_one_gradient_crosses_both_languages_in_a_loop(lib):
    def simulate(u, sources, dt):
        u, calls, total = u.copy(), np.zeros(1, np.int32), 0.0
        for t in range(len(sources)):
            lib.step(u, np.tanh(sources[t]), calls, dt, len(u))
            u *= 0.9
            if u[1] > 0:
                total += lib.energy(u[::2], dt, 3)
        return total + calls[0] * u[-1]

    calls = [(X, wave(6, 5), 0.3)]
    assert_like_numpy(simulate, *calls)
    assert_right_derivatives(simulate, *calls)


def test_arrays_whose_length_depends_on_the_data(lib):
    def triangle(a):
        return sum(lib.energy(a[i, :i], a[i, i], i) for i in range(len(a)))

    assert_right_derivatives(triangle, (wave(4, 4),))


def test_rows_of_one_array_may_be_read_and_written(lib):
    def history(x):
        rows = np.zeros((4, 5))
        rows[0] = x
        for t in range(3):
            lib.scaled(rows[t + 1], rows[t], None, 5)
        lib.scaled(rows[:, 0], rows[:, 1], x, 4)
        return rows.sum()

    assert_like_numpy(history, (X,))
    assert_right_derivatives(history, (X,))


def test_one_array_may_be_passed_twice(lib):
    def in_place(x):
        y = x.copy()
        lib.scaled(y, y, y, 5)
        return y @ x

    assert_like_numpy(in_place, (X,))
    assert_right_derivatives(in_place, (X,))


def test_arrays_that_overlap_in_part_are_refused(lib, backend):
    with pytest.raises(zy.ZymaseError, match="overlaps"):
        zy.jit(lambda x: lib.scaled(x[1:], x[:-1], None, 4), backend=backend)(X.copy())


def test_complex_arrays(lib):
    def loss(z):
        out = np.empty_like(z)
        lib.squares(out, z, len(z))
        return np.abs(out + 1j).sum()

    assert_right_derivatives(loss, (wave(3) + 1j * wave(3, phase=1),))


def test_single_precision(lib):
    x = X.astype(np.float32)
    value, gradient = zy.value_and_grad(lib.norm)(x, 5)
    assert value.dtype == gradient.dtype == np.float32
    np.testing.assert_allclose(gradient, x / np.linalg.norm(x), rtol=1e-5)


@pytest.mark.parametrize("outer", [zy.jacfwd, zy.jacrev])
@pytest.mark.parametrize("inner", [zy.jacfwd, zy.jacrev])
def test_second_derivatives_in_every_order(lib, outer, inner):
    def foreign(x, k):
        u = x * x
        lib.step(u, x, np.zeros(1, np.int32), k, 5)
        return lib.energy(u, k, 5) ** 2

    def plain(x, k):
        u = x * x
        for i in range(1, 5):
            u[i] += k * (u[i - 1] * u[i] + np.cos(x[i]))
        return energy(u, k) ** 2

    got, want = (outer(inner(f, (0, 1)), (0, 1), backend="interpreter")(X, 0.3) for f in (foreign, plain))
    for a, b in zip(sum(got, ()), sum(want, ()), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("transform", [zy.jacfwd, zy.jacrev])
def test_third_derivatives(lib, transform):
    got, want = (transform(zy.jacrev(zy.grad(f)))(X, 0.7) for f in (lambda x, k: lib.energy(x, k, 5), energy))
    np.testing.assert_allclose(got, want, rtol=1e-10, atol=1e-14)


def test_hessian_and_vmap(lib, backend):
    xs = wave(3, 5)
    got = zy.vmap(zy.hessian(lib.energy), (0, None, None), backend=backend)(xs, 0.7, 5)
    np.testing.assert_allclose(got, [zy.hessian(energy, backend="interpreter")(x, 0.7) for x in xs], atol=1e-14)


def test_pullback_can_be_called_twice(lib):
    _, pullback = zy.vjp(lambda x: lib.energy(x, 2.0, 5), X)
    np.testing.assert_allclose(pullback(3.0)[0], 3 * pullback(1.0)[0])


def test_autodiff_follows_enzymes_conventions(lib):
    out, seed, shadow = np.zeros(5), np.ones(5), np.full(5, 10.0)
    arguments = zy.Duplicated(out, seed), zy.Duplicated(X, shadow), zy.Const(wave(5, phase=1)), zy.Const(5)
    zy.autodiff(zy.Reverse, lib.scaled, zy.Const, *arguments)
    np.testing.assert_allclose(out, X[::-1] * wave(5, phase=1))
    np.testing.assert_allclose(shadow, 10 + wave(5, phase=1)[::-1])
    assert not seed.any()


def test_log_sum_exp_that_works_on_the_bits_of_floats(lib):
    def apply(loss, net, images):
        return loss(1 / (1 + np.exp(-(net["weights"] @ images + net["bias"][:, None]))))

    def in_c(y):
        return sum(lib.logsumexp(y[:, k], 10) for k in range(y.shape[1]))

    net, found = {"weights": wave(10, 10), "bias": wave(10)}, []
    for loss in (in_c, lambda y: special.logsumexp(y, axis=0).sum()):
        shadow = zy.make_zero(net)
        arguments = zy.Const(loss), zy.Duplicated(net, shadow), zy.Const(wave(10, 4, phase=2))
        found.append((zy.autodiff(zy.ReverseWithPrimal, apply, zy.Active, *arguments)[1], *shadow.values()))
    for got, want in zip(*found, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-10)


def test_derivative_passes_through_a_global_variable_which_changes_once(lib, backend):
    def total(k, x):
        first = lib.spring(x)
        lib.set_stiffness(k)
        second = lib.spring(x)
        lib.set_stiffness(1.0)
        return first + second

    lib.set_stiffness(3.0)
    before = lib.springs()
    assert zy.grad(total, (0, 1), backend=backend)(2.0, 5.0) == (2 * 2 * 25, 2 * 5 * (9 + 4))
    assert lib.springs() == before + 2
    assert lib.spring(2.0) == 4


def test_native_engine_calls_the_code_without_python(lib):
    assert "back into Python" not in str(zy.compile(zy.grad(lib.energy), X, 1.0, 5).explain())
