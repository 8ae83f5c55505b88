"""JAX's transformations of a function that has gone through Zymase."""

import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import zymase as zy
from tests.jax.oracle import ENGINES, array, assert_close, total
from zymase.jax import enzyme_jax_ir
from zymase.xla import ffi


def recurrence(x):
    last, squares = lax.scan(lambda c, v: (jnp.tanh(c * v + 0.3), c * c), x[0], x)
    return jnp.sin(x) * last + squares


def in_scan(f):
    return lambda x: lax.scan(lambda c, _: (0.3 * f(c), f(x)), x, None, 3)


TRANSFORMS = {
    "nothing": lambda f: f,
    "jit": jax.jit,
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (jnp.cos(x),)),
    "grad": lambda f: jax.grad(total(f)),
    "jit of value_and_grad": lambda f: jax.jit(jax.value_and_grad(total(f))),
    "vmap along the last axis": lambda f: lambda x: jax.vmap(f, 1)(jnp.outer(x, x[:3])),
    "jacfwd": jax.jacfwd,
    "jacrev": jax.jacrev,
    "hessian": lambda f: jax.hessian(total(f)),
    "jacrev of jacrev": lambda f: jax.jacrev(jax.grad(total(f))),
    "jacrev of jacfwd": lambda f: jax.jacrev(jax.jacfwd(total(f))),
    "linearize": lambda f: lambda x: jax.linearize(f, x)[1](jnp.cos(x)),
    "linear_transpose of jvp": lambda f: lambda x: jax.linear_transpose(lambda t: jax.jvp(f, (x,), (t,))[1], x)(x),
    "grad of scan": lambda f: jax.grad(total(in_scan(f))),
    "grad of cond": lambda f: jax.grad(total(lambda x: lax.cond(x[0] > 0, f, jnp.cos, x))),
    "grad of checkpoint": lambda f: jax.grad(total(jax.checkpoint(f))),
    "grad of vmap of checkpoint": lambda f: lambda x: jax.grad(total(jax.vmap(jax.checkpoint(f))))(jnp.outer(x, x)),
    "hessian of scan of checkpoint": lambda f: jax.hessian(total(in_scan(jax.checkpoint(f)))),
}

# One function for each engine serves every case, as it would in a program, so what it has cached is tested too.
COMPILED = [enzyme_jax_ir(pipeline_options=pipeline)(recurrence) for pipeline in ENGINES.values()]


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transformation_matches_plain_jax(name):
    want = TRANSFORMS[name](recurrence)(array(5))
    for compiled in COMPILED:
        assert_close(TRANSFORMS[name](compiled)(array(5)), want)


def test_jacobians_hessians_and_vmap_of_a_sum():
    def add_one(x, y):
        return x + 1 + y

    x, y, compiled = jnp.array([1.0, 2, 3]), jnp.array([10.0, 20, 30]), enzyme_jax_ir()(add_one)
    np.testing.assert_array_equal(compiled(x, y), [12, 23, 34])
    for transform in (jax.jacrev, jax.jacfwd, jax.hessian, jax.vmap):
        assert_close(transform(compiled)(x, y), transform(add_one)(x, y))


def test_a_narrow_product_is_not_merged_with_its_tangent():
    def f(w, x):
        return jnp.sum(jnp.tanh(x @ w))

    args = array(512, 10) / 20, array(256, 512)
    want = jax.grad(f)(*args)
    np.testing.assert_allclose(jax.grad(enzyme_jax_ir(pipeline_options=ENGINES["xla"])(f))(*args), want, atol=1e-3)
    numpy_code = zy.grad(lambda w, x: np.sum(np.tanh(x @ w)), backend="xla")
    np.testing.assert_allclose(numpy_code(*map(np.asarray, args)), want, atol=1e-3)


@pytest.mark.parametrize("transform", [jax.jit, jax.grad])
def test_dropped_functions_leave_no_machine_code_behind(transform):
    def loaded_after_a_call():
        transform(lambda x, f=zy.jit(lambda x: np.sin(x)): f(x))(1.0).block_until_ready()  # noqa: B008
        while gc.collect():
            pass
        return len(ffi._records)

    counts = [loaded_after_a_call() for _ in range(3)]
    assert counts[2] <= counts[1]
