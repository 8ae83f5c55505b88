"""A compiled NumPy function on JAX's arrays and tracers."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import zymase as zy
from tests.jax.oracle import array, assert_close
from tests.support import finite_differences, wave


def simulate(rates, u0, steps):
    u = u0.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            u[i] += rates[i] * (u[i - 1] - 2 * u[i] + u[i + 1]) - 0.1 * u[i] ** 3
    return u


def misfit(rates, u0):
    return np.sum((simulate(rates, u0, 4) - 0.2) ** 2)


RATES, U0 = 0.2 + 0.1 * wave(6), wave(6, phase=1.0)
compiled = zy.jit(misfit)


def test_arrays_of_jax_give_arrays_of_jax():
    result = zy.jit(simulate)(jnp.asarray(RATES), jnp.asarray(U0), 4)
    assert isinstance(result, jax.Array) and result.dtype == jnp.float32
    np.testing.assert_allclose(result, simulate(RATES, U0, 4), atol=1e-6)
    np.testing.assert_allclose(
        zy.grad(misfit)(jnp.asarray(RATES), U0), finite_differences(misfit, RATES, U0), atol=1e-5
    )


@pytest.mark.parametrize("is_64_bit", [False, True])
def test_jax_differentiates_and_maps_it(is_64_bit):
    want, tolerance = finite_differences(misfit, RATES, U0), 1e-8 if is_64_bit else 1e-5
    with jax.enable_x64(is_64_bit):
        rates = jnp.asarray(RATES)
        for derivative in (jax.grad(compiled), jax.jit(jax.jacfwd(compiled))):
            np.testing.assert_allclose(derivative(rates, U0), want, atol=tolerance)
        stacked = jax.vmap(compiled, (0, None))(jnp.stack([rates, 2 * rates]), U0)
        np.testing.assert_allclose(stacked, [misfit(RATES, U0), misfit(2 * RATES, U0)], atol=tolerance)


def test_a_second_derivative_through_float64_in_32_bit_mode():
    def f(x):
        total = np.zeros(3)
        for _ in range(3):
            total = np.sin(total + x)
        return np.sum(total)

    def port(x):
        return jnp.sum(jnp.sin(jnp.sin(jnp.sin(x) + x) + x))

    assert_close(jax.jacrev(jax.grad(zy.jit(f)))(array(3)), jax.hessian(port)(array(3)))


def test_numpys_own_numbers_keep_their_precision_in_32_bit_mode():
    def f(x, big, count, z):
        return x * (big[1] - big[0]) + (count[0] - 2**40) + (z.imag - 1e9)

    args = np.array([1e9, 1e9 + 2]), np.array([2**40 + 1]), 1 + (1e9 + 0.5) * 1j
    np.testing.assert_array_equal(jax.jit(lambda x: zy.jit(f)(x, *args))(jnp.ones(2)), [3.5, 3.5])


@pytest.mark.parametrize("outer", [lambda f: f, jax.jit], ids=["eager", "traced"])
def test_an_integer_result_does_not_wrap_in_32_bit_mode(outer):
    total = outer(zy.jit(lambda x: np.sum(x)))
    assert total(jnp.array([2**30, 5])) == 2**30 + 5
    with pytest.raises(Exception, match="a result does not fit int32"):
        total(jnp.array([2**30, 2**30])).block_until_ready()


def test_optax_fits_the_parameters_of_a_simulation():
    observed, model, optimiser = simulate(RATES, U0, 4), zy.jit(simulate), optax.adam(0.02)

    @jax.jit
    def step(params, state):
        loss, gradient = jax.value_and_grad(lambda p: jnp.sum((model(p["rates"], p["u0"], 4) - observed) ** 2))(params)
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(params, updates), state, loss

    params = {"rates": jnp.full(6, 0.05), "u0": jnp.zeros(6)}
    state, losses = optimiser.init(params), []
    for _ in range(300):
        params, state, loss = step(params, state)
        losses.append(loss)
    assert losses[-1] < 1e-5 * losses[0]


def test_tracers_may_be_captured_or_held_by_objects():
    class Model:
        def __init__(self, gain):
            self.gain = gain

    def through(x):
        return zy.jit(lambda model: {"y": np.sum(model.gain * x[::-1]), "label": "a"})(Model(2 * x))["y"]

    assert_close(jax.grad(through)(array(3)), 4 * array(3)[::-1])


def test_a_loop_of_traced_length_and_one_to_a_tolerance_are_reversed():
    def root(a, most):
        x, count = a, 0
        while abs(x * x - a) > 1e-6 and count < most:
            x, count = 0.5 * (x + a / x), count + 1
        return x

    np.testing.assert_allclose(jax.jit(jax.grad(zy.jit(root)))(2.0, 50), 0.5 / np.sqrt(2), rtol=1e-4)


def test_an_array_of_traced_length_is_differentiated():
    series = zy.jit(lambda x, n: np.sum(np.sin(x * np.arange(n)) ** 2))
    want = sum(k * np.sin(k) for k in range(5))
    np.testing.assert_allclose(jax.jit(jax.grad(series))(0.5, 5), want, rtol=1e-5)


def test_an_array_that_is_written_and_returned_comes_back_new():
    def relax(u):
        u[1:] += u[:-1]
        return u

    u = jnp.ones(3)
    for run in (zy.jit(relax), jax.jit(zy.jit(relax))):
        np.testing.assert_array_equal(run(u), [1, 2, 2])
    np.testing.assert_array_equal(u, [1, 1, 1])


def test_a_failed_check_reaches_the_caller():
    take = zy.jit(lambda x, k: x[k])
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        jax.grad(take)(array(3), np.array(7))
    with pytest.raises(Exception, match=r"index 7 is out of bounds(.|\n)*x\[k\]"):
        jax.jit(take)(array(3), 7).block_until_ready()


def clear(u):
    u[0] = 0


def fill(x, out=np.zeros(3)):  # noqa: B008
    out[:] = x
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (clear, "'u' is a JAX array, so a write to it would be lost"),
        (fill, "cannot write to a NumPy array"),
        (lambda x: x[x > 0], "must not depend on the data"),
        (lambda x: x + np.random.normal(size=3), "draw its random numbers outside"),
        (lambda x: f"{x[0]}", "cannot return text"),
    ],
)
def test_what_jax_cannot_express_is_refused(function, message):
    with pytest.raises(zy.ZymaseError, match=message):
        jax.jit(zy.jit(function))(array(3))


def test_what_works_only_outside_jax_says_so():
    with pytest.raises(zy.ZymaseError, match=r"use jax\.vjp"):
        zy.vjp(np.sin, array(3))[1](array(3))
    with pytest.raises(zy.ZymaseError, match="debug_nans cannot follow"):
        jax.jit(zy.jit(np.sin, debug_nans=True))(array(3))
    resident = zy.to_device(np.ones(3, np.float32))
    with pytest.raises(zy.ZymaseError, match="cannot take a DeviceArray"):
        jax.jit(lambda x: zy.jit(np.add)(x, resident))(array(3))
    assert_close(jax.jit(zy.jit(np.add))(array(3), jax.dlpack.from_dlpack(resident)), array(3) + 1)


def test_a_traced_integer_is_never_taken_for_a_constant():
    layers = (lambda x: x, lambda x: x.astype(int)[:1])
    with pytest.raises(zy.ZymaseError):
        jax.jit(zy.jit(lambda x, k: layers[k](x)))(array(3), 1)


def test_a_call_that_is_the_whole_body_of_a_loop_is_made_on_every_trip():
    step = zy.jit(lambda state: (state[0] + 1, state[1] * 2))
    run = jax.jit(lambda x: jax.lax.while_loop(lambda state: state[0] < 5, step, (x, x)))
    # A loop whose call has been lifted out would never end, so look before running it.
    entry = run.lower(jnp.float32(1)).compile().as_text().partition("ENTRY")[2]
    assert "custom-call" not in entry
    assert run(jnp.float32(1)) == (5, 16)
