"""Functions of JAX's keep their meaning, and so do their derivatives."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import zymase as zy
from tests.jax.oracle import ENGINES, array, assert_close, both_modes, total
from zymase.jax import enzyme_jax_ir


@jax.custom_vjp
def clipped_backwards(x, limit):
    return x * x


clipped_backwards.defvjp(
    lambda x, limit: (x * x, (x, limit)), lambda saved, ct: (jnp.clip(ct * saved[0], -saved[1], saved[1]), None)
)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def rounded(x, slope):
    return jnp.round(3 * x)


@rounded.defjvp
def _(slope, primals, tangents):
    return rounded(*primals, slope), slope * jnp.cos(primals[0]) * tangents[0]


def definite(x):
    return x @ x.T + 2 * jnp.eye(len(x))


TIES = np.array([[0.0, 2.0, 2.0], [-1.0, 0.0, 2.0], [1.0, -1.0, 0.5]])
INDEX = np.array([0, 2, 0])

AT_TIES = {
    "prod at a zero": lambda x: jnp.prod(x, 1),
    "max and min with ties": lambda x: (jnp.max(x), jnp.min(x, 0), jnp.maximum(x, x.T)),
    "cumprod and cummax": lambda x: (jnp.cumprod(x, 1), lax.cummax(x, 1)),
    "sort and top_k": lambda x: (jnp.sort(x), lax.top_k(x, 2)),
    "scatter-max": lambda x: (x[0].at[INDEX].max(x[1]), x[0].at[INDEX].add(x[1])),
    "scatter-mul at zeros": lambda x: lax.fori_loop(0, 3, lambda i, y: y.at[i].multiply(x[:, i] * y[i]), x),
    "abs, relu and clamp": lambda x: (jnp.abs(x), jax.nn.relu(x), lax.clamp(-1.0, x, 2.0)),
}
ANYWHERE = {
    "stop_gradient": lambda x: x * lax.stop_gradient(x),
    "custom_jvp in a loop": lambda x: lax.fori_loop(0, 2, lambda _, y: rounded(y, 2.0) * x, x),
    "complex": lambda x: jnp.exp(1j * x) * jnp.conj(x[0] + 1j * x) / jnp.abs(x + 1j) + jnp.sqrt(x + 2j),
    "fft": lambda x: (jnp.fft.fft(x), jnp.fft.irfft(jnp.fft.rfft(x) ** 2, 3)),
    "cholesky and solve": lambda x: (jnp.linalg.cholesky(definite(x)), jnp.linalg.solve(definite(x), x[0])),
    "random numbers": lambda x: x * jax.random.normal(jax.random.key(3), x.shape),
}


@pytest.mark.parametrize("name", AT_TIES | ANYWHERE)
def test_values_and_derivatives_match_plain_jax(name):
    f, x = (AT_TIES[name], jnp.asarray(TIES)) if name in AT_TIES else (ANYWHERE[name], array(3, 3))
    want = both_modes(f)(x)
    for pipeline in ENGINES.values():
        assert_close(both_modes(enzyme_jax_ir(pipeline_options=pipeline)(f))(x), want)


@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_narrow_floats_work(dtype):
    def f(x):
        return jnp.tanh(x @ x) * 2

    x = (0.3 + 0.2 * array(3, 3)).astype(dtype)  # Positive, so that no sum cancels.
    for pipeline in ENGINES.values():
        compiled = enzyme_jax_ir(pipeline_options=pipeline)(f)
        assert_close(*(jax.jit(jax.value_and_grad(lambda x, g=g: jnp.sum(g(x))))(x) for g in (compiled, f)))


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint2, jnp.float4_e2m1fn])
def test_numbers_of_under_a_byte_pass_to_machine_code_and_back(dtype):
    def f(x, y):
        return x.astype(float) + y, y.astype(dtype)

    x, y = (jnp.arange(1000) % 4).astype(dtype), jnp.arange(1000.0) % 3
    for got, want in zip(enzyme_jax_ir(pipeline_options=ENGINES["native"])(f)(x, y), f(x, y), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def test_a_complex_argument_follows_jaxs_convention():
    def f(z):
        return jnp.tanh(z) * jnp.conj(z) + z**2

    z = array(3) + 1j * array(3, phase=1.0)
    assert_close(both_modes(enzyme_jax_ir(f))(z), both_modes(f)(z))


def test_custom_vjp_keeps_its_meaning_under_vmap_and_a_second_derivative():
    def f(x):
        return lax.scan(lambda c, v: (c + clipped_backwards(c + v, 0.3), c), 0.1, x)

    for transform in (
        jax.grad,
        lambda g: jax.jacrev(jax.grad(g)),
        lambda g: jax.grad(total(lambda x: jax.vmap(g)(x[None]))),
    ):
        assert_close(transform(total(enzyme_jax_ir(f)))(array(4)), transform(total(f))(array(4)))
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(enzyme_jax_ir(f), (array(4),), (array(4),))


def test_an_iterative_solver_keeps_its_implicit_derivative():
    def f(x):
        return jax.scipy.sparse.linalg.cg(lambda v: definite(x) @ v, x[0], maxiter=1)[0]

    assert_close(both_modes(enzyme_jax_ir(f))(array(3, 3)), both_modes(f)(array(3, 3)))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_64_bit", [False, True])
def test_reverse_mode_goes_through_a_while_loop(engine, is_64_bit):
    def f(x):
        return lax.while_loop(lambda y: jnp.sum(y) < 40, lambda y: y + 0.01 * (1.5 + jnp.sin(y * x)), x)

    with jax.enable_x64(is_64_bit):
        compiled = enzyme_jax_ir(pipeline_options=ENGINES[engine])(f)
        got, want = jax.jacrev(compiled)(0.1 * array(2)), jax.jacfwd(f)(0.1 * array(2))
        np.testing.assert_allclose(got, want, rtol=1e-10 if is_64_bit else 1e-3)


def test_a_while_loop_is_reversed_under_vmap_and_twice():
    def cube(a):
        return lax.while_loop(lambda y: y < a**3 - 1e-3, lambda y: y * a, a)

    a, compiled = jnp.array([1.5, 2.0]), enzyme_jax_ir(cube)
    assert_close(jax.grad(lambda a: jnp.sum(jax.vmap(compiled)(a)))(a), 3 * a**2)
    assert_close(jax.vmap(jax.grad(jax.grad(compiled)))(a), 6 * a)


def test_keys_go_in_and_come_out():
    def f(key, x):
        key, own = jax.random.split(key)
        return key, jnp.where(jax.random.bernoulli(own, 0.5, x.shape), x, 0)

    keys = jax.random.split(jax.random.key(0))
    for got, want in zip(*(jax.vmap(g, (0, None))(keys, array(9)) for g in (enzyme_jax_ir(f), f)), strict=True):
        assert got.dtype == want.dtype and (got == want).all()


def test_numpy_code_and_other_decorated_functions_are_compiled_in():
    inner, numpy_code = enzyme_jax_ir(jnp.sin), zy.jit(lambda x: np.cumsum(x * x))
    got = both_modes(enzyme_jax_ir(lambda x: numpy_code(inner(x))))(array(4))
    assert_close(got, both_modes(lambda x: jnp.cumsum(jnp.sin(x) ** 2))(array(4)))


def test_a_function_that_calls_python_is_left_to_jax_with_a_warning():
    def f(x):
        return jax.pure_callback(np.cos, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    with pytest.warns(UserWarning, match=r"f is left to JAX(.|\n)*return jax.pure_callback"):
        assert_close(enzyme_jax_ir(f)(array(3)), jnp.cos(array(3)))
