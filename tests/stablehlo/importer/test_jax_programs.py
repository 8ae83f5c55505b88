"""What JAX lowers gives JAX's values and gradients."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
import pytest
from jax import lax

import zymase as zy
from tests.stablehlo_support import by_jax, lowered, weighted_sum
from tests.support import assert_same, finite_differences, wave

RANDOM = np.random.default_rng(0)
ROW, WIDE, TALL, SQUARE = (RANDOM.normal(size=shape) for shape in (7, (3, 5), (5, 3), (4, 4)))
STACK, IMAGES, KERNEL = (RANDOM.normal(size=shape) for shape in ((2, 3, 3), (2, 4, 6, 5), (6, 2, 3, 2)))
POSITIVE = np.abs(ROW) + 0.3
PLACES = np.array([2, 0, 9, 2, -1], np.int32)


def definite(a):
    return a @ a.mT + 3 * jnp.eye(a.shape[-1])


def complex_of(a):
    return a + 1j * jnp.flip(a) ** 2


def recurrence(x):
    return lax.scan(lambda h, row: (jnp.tanh(h * row + 0.1), h), jnp.ones(5), x, reverse=True)


def scalar_loop(x):
    return lax.fori_loop(1, 7, lambda i, y: y.at[i].set(y[i - 1] * 0.5 + jnp.sin(x[i])), x)


def pooled(x, start, combine, **more):
    return lax.reduce_window(x, start, combine, (1, 1, 3, 2), (1, 1, 2, 1), ((0, 0), (0, 0), (1, 0), (1, 1)), **more)


def pool_gradient(x):
    return jax.grad(lambda y: jnp.sum(pooled(y, -jnp.inf, lax.max) ** 3))(x)


def pair_reduction(x):
    def compose(a, b):
        return a[0] * b[0], a[1] + b[1]

    return lax.reduce((x, x**2), (1.0, 0.0), compose, (1,))


def eigen_projection(a):
    values, vectors = jnp.linalg.eigh(definite(a))
    return values, (vectors * jnp.log(values)[..., None, :]) @ vectors.conj().mT


def eigenvectors_cubed(a):
    values, vectors = lax.linalg.eig(a, compute_left_eigenvectors=False)
    return (vectors * values**3) @ jnp.linalg.inv(vectors)


def times_q(a, **how):
    reflectors, taus = jnp.linalg.qr(a, mode="raw")
    return lax.linalg.ormqr(reflectors.T, taus, a if how["left"] else a.T, **how)


def polar_factor(a):
    u, s, vt = jnp.linalg.svd(a, full_matrices=False)
    return s, u @ vt


PROGRAMS = {
    "softmax": (lambda x: jax.nn.log_softmax(x) + jax.nn.gelu(x, approximate=False) * jax.nn.sigmoid(x), WIDE),
    "gamma functions": (lambda x: (jsp.special.gammaln(x), jsp.special.digamma(x), lax.polygamma(1.0, x)), POSITIVE),
    "zeta": (lambda x: jsp.special.zeta(2.5, x), POSITIVE),
    "bessel": (lambda x: (jsp.special.i1e(3 * x), jsp.special.i0e(3 * x)), ROW),
    "error functions": (lambda x: (lax.erf_inv(jnp.tanh(x)), lax.erfc(x), jsp.special.ndtr(x)), ROW),
    "complex functions": (lambda x: [f(complex_of(x)) for f in (jnp.arcsin, jnp.arctanh, jnp.sinh, jnp.sign)], ROW),
    "complex parts": (lambda x: [f(complex_of(x)) for f in (jnp.abs, jnp.angle, jnp.conj, jnp.sqrt)], ROW),
    "take": (lambda x: (x[PLACES], jnp.take(x, PLACES, axis=1, mode="fill", fill_value=2.0)), WIDE),
    "batched gather": (lambda x: jnp.take_along_axis(x, jnp.argsort(-x, axis=1)[:, :2], axis=1), WIDE),
    "windows by vmap": (lambda x: jax.vmap(lambda k: lax.dynamic_slice(x, (k, k), (2, 2)))(PLACES), TALL),
    "scatter add": (lambda x: x.at[PLACES].add(x**2), TALL),
    "scatter set": (lambda x: x.at[PLACES[:3], 1:].set(x[2:, :2] ** 2), TALL),
    "scatter max": (lambda x: x.at[PLACES].max(x[::-1] * 1.1), TALL),
    "scatter min": (lambda x: x.at[PLACES].min(x[::-1] * 1.1), TALL),
    "scatter multiply": (lambda x: x.at[PLACES].multiply(x), TALL),
    "scatter subtract": (lambda x: x.at[PLACES].subtract(x**2), TALL),
    "scatter a function": (lambda x: x.at[PLACES].apply(jnp.sin), ROW),
    "segments": (lambda x: jax.ops.segment_sum(x, PLACES, 3), TALL),
    "sort": (lambda x: (jnp.sort(x, axis=0), jnp.argsort(x, descending=True), jnp.median(x)), WIDE),
    "sort by two keys": (lambda x: lax.sort((jnp.round(x), -x, x**2), num_keys=2), ROW),
    "top k": (lambda x: lax.top_k(x, 2), WIDE),
    "arg max": (lambda x: (jnp.argmax(x, axis=1), jnp.argmin(x), x.max(axis=0), x.prod(axis=1)), WIDE),
    "pair reduction": (pair_reduction, WIDE),
    "cumulative": (lambda x: (x.cumsum(1), x.cumprod(0), lax.cummax(x, 1, True), lax.cumlogsumexp(x, 1)), WIDE),
    "convolution": (
        lambda x: lax.conv_general_dilated(x, KERNEL * x.mean(), (2, 1), ((1, 2), (-1, 1)), (1, 2), (2, 1), None, 2),
        IMAGES,
    ),
    "convolution's gradient": (jax.grad(lambda k: jnp.sum(lax.conv(IMAGES[:, :2], k, (2, 2), "SAME") ** 2)), KERNEL),
    "pooling": (lambda x: (pooled(x, -jnp.inf, lax.max), pooled(x, 0.0, lax.add, base_dilation=(1, 1, 2, 1))), IMAGES),
    "select and scatter": (pool_gradient, IMAGES),
    "padding": (lambda x: (lax.pad(x, x[0, 0], ((1, -1, 1), (-2, 2, 0))), jnp.pad(x, 2, mode="reflect")), WIDE),
    "fourier": (lambda x: (jnp.fft.fft2(x), jnp.fft.irfft2(jnp.fft.rfft2(x) ** 2, (3, 5)), jnp.fft.irfft(x)), WIDE),
    "products": (lambda x: (jnp.einsum("bij,bkj,ck->cbi", x, x, x[0]), jnp.einsum("bii->b", x)), STACK),
    "scan": (recurrence, WIDE),
    "scalar loop": (scalar_loop, ROW),
    "unknown length": (lambda x: lax.while_loop(lambda y: y.sum() < 99, lambda y: y * 1.3 + x, x), POSITIVE),
    "branches": (lambda x: [lax.switch(k, [jnp.sin, jnp.cos, jnp.exp], x) for k in PLACES + (x[0] > 9)], ROW),
    "cond": (lambda x: lax.cond(x[0] > 0, jnp.sin, jnp.exp, x), ROW),
    "checkpoint": (jax.grad(lambda x: jax.checkpoint(lambda y: jnp.sin(jnp.sin(y)))(x).sum()), ROW),
    "random": (lambda x: x * jax.random.normal(jax.random.key(3), x.shape), ROW),
    "cholesky": (lambda a: jnp.linalg.cholesky(definite(a)), STACK),
    "complex cholesky": (lambda a: jnp.linalg.cholesky(complex_of(a) @ complex_of(a).conj().T + jnp.eye(4)), SQUARE),
    "triangular solve": (lambda a: jsp.linalg.solve_triangular(definite(a), a[0], trans=1, lower=True), SQUARE),
    "solve": (lambda a: (jnp.linalg.solve(a, a[0] ** 2), jnp.linalg.inv(a), jnp.linalg.slogdet(a)), SQUARE),
    "lu of a wide matrix": (jsp.linalg.lu, WIDE),
    "lu of a tall matrix": (jsp.linalg.lu, TALL),
    "qr": (lambda a: (jnp.linalg.qr(a), jnp.linalg.qr(complex_of(a))), TALL),
    "eigh": (eigen_projection, STACK),
    "eig": (lambda a: (eigenvectors_cubed(a), eigenvectors_cubed(complex_of(a)), jnp.linalg.eigvals(a)), SQUARE),
    "product with q": (lambda a: (times_q(a, left=True), times_q(complex_of(a), left=False, transpose=True)), TALL),
    "svd": (lambda a: (polar_factor(a), polar_factor(a.T), jnp.linalg.svdvals(a)), WIDE),
    "least squares": (lambda a: jnp.linalg.lstsq(a, a[:, 0] ** 2)[0], TALL),
    "matrix exponential": (jsp.linalg.expm, SQUARE),
    "tridiagonal": (lambda a: lax.linalg.tridiagonal_solve(a[0].at[0].set(0), a[1], a[2].at[-1].set(0), a), SQUARE),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_match(name, backend):
    function, x = PROGRAMS[name]
    assert_same(zy.hlo_call(x, source=lowered(function, x), backend=backend), by_jax(function, x))


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_match_differences_of_the_values_that_jax_gives(name):
    function, x = PROGRAMS[name]
    text, direction = lowered(function, x), wave(*x.shape)
    gradient = zy.grad(lambda y: weighted_sum(zy.hlo_call(y, source=text)), backend="interpreter")(x)
    slope = finite_differences(lambda t: weighted_sum(by_jax(function, x + t * direction)), 0.0)
    np.testing.assert_allclose(np.vdot(gradient, direction), slope, rtol=1e-6)


@pytest.mark.parametrize("factorise", [jnp.linalg.cholesky, jnp.linalg.eigvalsh, jnp.linalg.svdvals])
def test_a_matrix_that_lapack_fails_on_gives_nan_beside_the_others(factorise, backend):
    matrices = np.stack([np.eye(3) + 0.1, np.full((3, 3), np.nan)])
    assert_same(
        zy.hlo_call(matrices, source=lowered(factorise, matrices), backend=backend), by_jax(factorise, matrices)
    )


def test_a_lapack_call_with_no_rule_is_run_by_xla():
    text = lowered(jsp.linalg.hessenberg, SQUARE)
    assert_same(zy.hlo_call(SQUARE, source=text, backend="native"), by_jax(jsp.linalg.hessenberg, SQUARE))


@pytest.mark.parametrize("function", [lambda x: jnp.ldexp(x, 3), lambda x: jnp.frexp(x)[0]])
def test_a_derivative_that_would_be_lost_in_the_bits_of_a_float_is_refused(function):
    text = lowered(function, ROW)
    with pytest.raises(zy.ZymaseError, match="from the bits of another"):
        zy.grad(lambda x: zy.hlo_call(x, source=text)[0].sum(), backend="interpreter")(ROW)


def test_the_exponent_of_a_float_may_scale_it():
    text = lowered(lambda x: x * jnp.ldexp(1.0, -jnp.frexp(x)[1]), ROW)
    gradient = zy.grad(lambda x: zy.hlo_call(x, source=text)[0].sum(), backend="interpreter")(ROW)
    assert_same(gradient, 2.0 ** -np.frexp(ROW)[1])


def test_a_float_may_be_split_into_its_leading_bits_and_the_rest():
    def square(x):
        head = lax.bitcast_convert_type(lax.bitcast_convert_type(x, jnp.int64) & -(2**27), x.dtype)
        return head * head + (x - head) * (x + head)

    text = lowered(square, ROW)
    assert_same(zy.grad(lambda x: zy.hlo_call(x, source=text)[0].sum(), backend="interpreter")(ROW), 2 * ROW)
