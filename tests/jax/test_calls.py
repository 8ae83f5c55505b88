"""The functions that stand in for those of `enzyme_ad.jax`."""

import ctypes
import io

import jax
import jax.numpy as jnp
import llvmlite.binding as binding
import numpy as np
import pytest
from jax import lax

import zymase as zy
import zymase.jax as zj
from tests.jax.oracle import array, assert_close, both_modes, total
from zymase.llvm import jit


def test_trees_keywords_and_static_arguments():
    def f(model, steps, x, *, mode):
        for _ in range(steps):
            x = getattr(jnp, mode)(model["w"] * x + model["b"][0])
        return {"x": x, "best": (jnp.argmax(x), None)}

    compiled = zj.enzyme_jax_ir(jit_options={"static_argnums": 1, "static_argnames": "mode"})(f)
    model = {"w": array(3), "b": [0.5]}
    for steps, mode in ((2, "sin"), (1, "tanh")):
        got, want = (both_modes(lambda m, g=g: g(m, steps, array(3), mode=mode))(model) for g in (compiled, f))  # noqa: B023
        assert_close(got, want)


def test_a_python_number_stays_weak():
    assert (zj.enzyme_jax_ir(lambda x: x * 2)(1.5) * jnp.ones(2, jnp.float16)).dtype == jnp.float16


def test_a_pullback_can_be_called_twice():
    _, pullback = jax.vjp(zj.enzyme_jax_ir(lambda x: lax.fori_loop(0, 3, lambda _, y: y * x, x)), array(3))
    for scale in (1, 2):
        assert_close(pullback(jnp.full(3, scale, jnp.float32)), (4 * scale * array(3) ** 3,))


def test_print_mlir_shows_the_optimised_module(capsys):
    log = io.StringIO()
    for where in (log, True):
        zj.enzyme_jax_ir(jit_options={"print_mlir": where})(lambda x: jnp.sin(x.T.T))(array(2, 3))
    assert "stablehlo.sine" in log.getvalue() and "transpose" not in log.getvalue()
    assert capsys.readouterr().out == log.getvalue()


def scalar_loop(x):
    return lax.fori_loop(1, len(x), lambda i, y: y.at[i].set(jnp.sin(y[i - 1]) * x[i]), x)


@pytest.mark.parametrize(
    ("function", "pipeline", "is_native"),
    [
        (scalar_loop, None, True),
        (scalar_loop, zj.JaXPipeline(), False),
        (lambda x: jnp.tanh(jnp.outer(x, x) @ jnp.outer(x, -x)), None, False),
        (jnp.sin, zj.XLAPipeline(), True),
    ],
)
def test_each_sweep_of_a_scalar_loop_becomes_one_call(function, pipeline, is_native):
    gradient = jax.value_and_grad(total(zj.enzyme_jax_ir(pipeline_options=pipeline)(function)))
    text = jax.jit(gradient).lower(array(300)).as_text()
    assert text.count("custom_call @zymase_") == 2 * is_native
    assert not (is_native and "stablehlo.while" in text)


def test_a_gradient_runs_the_forward_pass_once():
    compiled = zj.enzyme_jax_ir(pipeline_options=zj.JaXPipeline())(
        lambda x: lax.fori_loop(0, 9, lambda _, y: jnp.tanh(y), x)
    )
    text = jax.jit(jax.value_and_grad(total(compiled))).lower(array(3)).as_text()
    assert text.count("stablehlo.while") == 2


def test_a_scan_does_not_save_the_weights_on_every_trip():
    step, w = zj.enzyme_jax_ir(lambda w, h: jnp.tanh(w.T @ h)), array(8, 8)
    _, pullback = jax.vjp(lambda w: lax.scan(lambda h, _: (step(w, h), None), array(8), None, 50)[0], w)
    assert max(x.size for x in jax.tree.leaves(pullback)) == 50 * 8


MODULE = """
func.func @main(%x: tensor<3xf32>, %y: tensor<f32>) -> (tensor<3xf32>, tensor<3xi1>) {
  %0 = stablehlo.broadcast_in_dim %y, dims = [] : (tensor<f32>) -> tensor<3xf32>
  %1 = stablehlo.multiply %x, %0 : tensor<3xf32>
  %2 = stablehlo.sine %1 : tensor<3xf32>
  %3 = stablehlo.compare LT, %x, %0 : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>
  return %2, %3 : tensor<3xf32>, tensor<3xi1>
}"""


def test_hlo_call_runs_and_differentiates_a_module():
    def call(x):
        return zj.hlo_call(x, 0.5, source=MODULE, passes="enzyme-hlo-opt")

    def port(x):
        return [jnp.sin(0.5 * x), x < 0.5]

    assert_close(call(array(3)), port(array(3)))
    assert_close(jax.vmap(jax.hessian(total(call)))(array(2, 3)), jax.vmap(jax.hessian(total(port)))(array(2, 3)))
    with pytest.raises(zy.ZymaseError, match=r"argument 0 of @main must be float32 of shape \(3,\)"):
        call(array(4))
    with pytest.raises(zy.ZymaseError, match="does not fit its type"):
        zj.hlo_call(300, source="func.func @main(%x: tensor<i8>) -> tensor<i8> { return %x : tensor<i8> }")


def test_export_writes_llvm_that_stands_alone(tmp_path):
    weights = np.asarray(array(40, 40))

    def f(inputs, scale):
        big = jnp.sin(jnp.tile(inputs["x"], (2000, 1)) @ weights)
        return jnp.sum(big * big, 0) * scale, jax.grad(total(scalar_loop))(inputs["x"]) + inputs["y"]

    inputs = {"x": np.asarray(array(40)), "y": np.array(2, np.float32)}
    zj.export(tmp_path / "f.ll", f, inputs, 3, jit_options={"static_argnums": 1})
    text = (tmp_path / "f.ll").read_text()
    declared = {function.name for function in binding.parse_assembly(text).functions if function.is_declaration}
    assert all(name.startswith("llvm.") or hasattr(ctypes.CDLL(None), name) for name in declared)
    library, outs = (
        jit.Library(jit.object_code(text), (), "entry"),
        (np.empty(40, np.float32), np.empty(40, np.float32)),
    )
    tables = ((ctypes.c_void_p * 2)(*(x.ctypes.data for x in arrays)) for arrays in (outs, inputs.values()))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library.address)(*tables)
    assert_close(outs, f(inputs, 3))


def test_export_refuses_what_needs_python(tmp_path):
    with pytest.raises(zy.ZymaseError, match="leaves some of it to Python: fft"):
        zj.export(tmp_path / "f.ll", jnp.fft.fft, array(64) + 1j)
