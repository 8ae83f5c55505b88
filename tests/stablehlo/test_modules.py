"""What Zymase does not understand comes out of `optimize_module` as it went in."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import zymase as zy
from tests.stablehlo_support import by_jax, by_xla, lowered
from tests.support import assert_same, wave

STRANGE = """
module @model attributes {mhlo.num_partitions = 2 : i32, my.note = "kept"} {
  sdy.mesh @mesh = <["a"=2]>
  func.func public @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>}, %token: !stablehlo.token)
      -> (tensor<4xf32> {jax.result_info = "out"}, !stablehlo.token) {
    %0 = stablehlo.transpose %x, dims = [0] : (tensor<4xf32>) -> tensor<4xf32>
    %1 = "my.op"(%0) ({
      ^bb0(%y: tensor<4xf32>):
        %z = stablehlo.add %y, %0 : tensor<4xf32>
        "my.yield"(%z) : (tensor<4xf32>) -> ()
    }) {level = 3 : i8} : (tensor<4xf32>) -> tensor<4xf32>
    %2 = stablehlo.custom_call @kernel(%1) {called_computations = [@helper], backend_config = "%x = 1"}
        : (tensor<4xf32>) -> tensor<4xf32>
    %3 = stablehlo.sine %2 {mhlo.sharding = "{replicated}", my.flag} : tensor<4xf32>
    %4 = sdy.sharding_constraint %3 <@mesh, [{}]> : tensor<4xf32>
    stablehlo.custom_call @log(%4) {has_side_effect = true} : (tensor<4xf32>) -> ()
    %5 = "stablehlo.outfeed"(%4, %token) {outfeed_config = ""} : (tensor<4xf32>, !stablehlo.token) -> !stablehlo.token
    %6 = stablehlo.composite "my.twice" %4 {decomposition = @twice} : (tensor<4xf32>) -> tensor<4xf32>
    %7 = call @declared(%6) : (tensor<4xf32>) -> tensor<4xf32>
    return %7, %5 : tensor<4xf32>, !stablehlo.token
  }
  func.func private @helper(%x: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.transpose %x, dims = [] : (tensor<f32>) -> tensor<f32>
    return %0 : tensor<f32>
  }
  func.func private @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
    %0 = stablehlo.add %x, %x : tensor<4xf32>
    return %0 : tensor<4xf32>
  }
  func.func private @declared(tensor<4xf32>) -> tensor<4xf32>
  func.func private @unused() {
    return
  }
}
"""
KEPT = [
    'module @model attributes {mhlo.num_partitions = 2 : i32, my.note = "kept"}',
    'sdy.mesh @mesh = <["a"=2]>',
    '{sdy.sharding = #sdy.sharding<@mesh, [{"a"}]>}',
    '{jax.result_info = "out"}',
    '"my.op"(%arg0)',
    "{level = 3 : i8}",
    '{backend_config = "%x = 1", called_computations = [@helper]}',
    '{mhlo.sharding = "{replicated}", my.flag}',
    "<@mesh, [{}]>",
    "stablehlo.custom_call @log",
    "stablehlo.outfeed",
    'stablehlo.composite "my.twice"',
    "func.func private @twice",
    "call @declared",
]


def test_unknown_ops_attributes_and_shardings_survive():
    optimised = zy.optimize_module(STRANGE)
    assert [text for text in KEPT if text not in optimised] == []
    assert "transpose" not in optimised and "@unused" not in optimised
    assert zy.optimize_module(optimised) == optimised


def test_calls_and_unused_functions_stay_unless_the_pipeline_says():
    x = wave(4)
    text = lowered(lambda y: jax.jit(jnp.sin)(y) + 1, x)
    assert "call @" in zy.optimize_module(text, "canonicalize")
    inlined = zy.optimize_module(text, "inline")
    assert "call @" not in inlined and "private @" in inlined
    assert "private @" not in zy.optimize_module(text, "inline,symbol-dce")
    assert_same(by_xla(inlined, x), (np.sin(x) + 1,))


def test_tuples_keep_their_place_in_a_signature():
    pair = "tuple<tensor<2xf64>, tuple<tensor<f64>>>"
    text = f"""func.func @main(%pair: {pair}) -> tuple<tensor<2xf64>, {pair}> {{
      %0 = stablehlo.get_tuple_element %pair[0] : ({pair}) -> tensor<2xf64>
      %1 = stablehlo.negate %0 : tensor<2xf64>
      %2 = stablehlo.tuple %1, %pair : tuple<tensor<2xf64>, {pair}>
      return %2 : tuple<tensor<2xf64>, {pair}>
    }}"""
    optimised, x = zy.optimize_module(text), wave(2)
    assert f"(%arg0: {pair}) -> tuple<" in optimised
    assert_same(zy.hlo_call(x, 3.0, source=optimised, backend="interpreter"), (-x, x, np.array(3.0)))


def test_dynamic_shapes_stay_dynamic_and_are_settled_by_the_arguments():
    def function(x):
        return jnp.concatenate([x, x * jnp.arange(x.shape[0])[:, None]]).sum(axis=1), x.T

    with jax.enable_x64(True):
        spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), float)
        optimised = zy.optimize_module(jax.export.export(jax.jit(function))(spec).mlir_module())
    assert "tensor<?x2xf64>" in optimised
    for x in (wave(3, 2), wave(5, 2)):
        assert_same(zy.hlo_call(x, source=optimised, backend="interpreter"), by_jax(function, x))
    with pytest.raises(zy.ZymaseError, match="shapes do not fit"):
        zy.hlo_call(wave(3, 4), source=optimised)


def test_a_recursive_function_stays_a_call():
    text = """func.func @main(%x: tensor<f64>) -> tensor<f64> {
      %0 = call @main(%x) : (tensor<f64>) -> tensor<f64>
      return %0 : tensor<f64>
    }"""
    assert "call @main" in zy.optimize_module(text)
    with pytest.raises(zy.ZymaseError, match="recursive"):
        zy.hlo_call(1.0, source=text, backend="native")


def test_a_counted_loop_comes_back_as_one_loop():
    def function(x):
        return lax.fori_loop(2, 1000, lambda i, y: jnp.sin(y) + i, x)

    optimised = zy.optimize_module(lowered(function, x := wave(3)))
    assert optimised.count("stablehlo.while") == 1 and optimised.count("stablehlo.sine") == 1
    assert_same(by_xla(optimised, x), by_jax(function, x))


def _calls(depth, each):
    """A module in which each function calls the next one `each` times."""
    header = "func.func {}(%v0: tensor<f64>) -> tensor<f64> {{\n"
    call = "%v{1} = call @f{2}(%v{0}) : (tensor<f64>) -> tensor<f64>\n"
    text = ""
    for level in range(depth):
        text += header.format(f"private @f{level}" if level else "@main")
        text += "".join(call.format(k, k + 1, level + 1) for k in range(each)) + f"return %v{each} : tensor<f64>\n}}\n"
    return (
        text + header.format(f"private @f{depth}") + "%s = stablehlo.sine %v0 : tensor<f64>\nreturn %s : tensor<f64>}"
    )


def test_input_past_the_limits_is_refused():
    assert zy.hlo_call(0.5, source=_calls(40, 1), backend="interpreter") == pytest.approx([np.sin(0.5)])
    with pytest.raises(zy.ZymaseError, match=r":\d+:\d+: regions and calls nest more than 48 deep"):
        zy.optimize_module(_calls(2000, 1))
    with pytest.raises(zy.ZymaseError, match="exceeds 2,000,000 ops"):
        zy.optimize_module(_calls(40, 2))


def test_a_huge_constant_is_never_spelled_out():
    text = """func.func @main() -> tensor<1000000x1000000xf32> {
      %0 = stablehlo.constant dense<2.0> : tensor<1000000x1000000xf32>
      %1 = stablehlo.iota dim = 0 : tensor<1000000x1000000xf32>
      %2 = stablehlo.multiply %0, %1 : tensor<1000000x1000000xf32>
      return %2 : tensor<1000000x1000000xf32>
    }"""
    assert len(zy.optimize_module(text)) < 1000
    for backend in ("interpreter", "native", "xla"):
        with pytest.raises(MemoryError):
            zy.hlo_call(source=text, backend=backend)


def test_a_module_that_calls_python_is_optimised_but_not_run():
    text = zy.optimize_module(lowered(lambda x: jax.debug.print("{}", x) or x, wave(2)))
    assert "python_cpu_callback" in text
    with pytest.raises(zy.ZymaseError, match=r":\d+:\d+: this calls a Python function that is not in the module"):
        zy.hlo_call(wave(2), source=text)
