import numpy as np
import pytest

import zymase as zy
from tests.stablehlo_support import one_op
from tests.support import assert_same, finite_differences, wave

ENGINES = ("interpreter", "native", "xla")

TWO_FUNCTIONS = """
func.func @main(%x: tensor<3xf64>) -> (tensor<3xf64>, tensor<3xf64>, tensor<3xf64>) {
  %ones = stablehlo.constant dense<1.0> : tensor<3xf64>
  return %x, %x, %ones : tensor<3xf64>, tensor<3xf64>, tensor<3xf64>
}
func.func @scale(%x: tensor<3xf32>, %factor: tensor<f32>) -> tensor<3xf32> {
  %0 = chlo.broadcast_multiply %x, %factor : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}
"""
X32 = wave(3).astype(np.float32)


class Tensor:
    def __init__(self, data, labels):
        self.data, self.labels = data, labels

    def type(self):
        return "tensor<" + "".join(f"{n}x" for n in self.data.shape) + "f64>"


def contract(a, b):
    sizes = dict(zip(a.labels + b.labels, a.data.shape + b.data.shape, strict=True))
    labels = "".join(label for label in sizes if (label in a.labels) != (label in b.labels))
    result = Tensor(np.empty([sizes[label] for label in labels]), labels)
    source = f"""func.func @main(%a: {a.type()}, %b: {b.type()}) -> {result.type()} {{
      %0 = stablehlo.einsum %a, %b, config = "{a.labels},{b.labels}->{labels}"
          : ({a.type()}, {b.type()}) -> {result.type()}
      return %0 : {result.type()}
    }}"""
    (result.data,) = zy.hlo_call(a.data, b.data, source=source)
    return result


@pytest.mark.parametrize("engine", ENGINES)
def test_a_class_can_contract_itself_by_writing_stablehlo_in_compiled_code(engine):
    a, b = Tensor(wave(2, 3), "ij"), Tensor(wave(3, 4), "jk")
    assert_same(zy.jit(contract, backend=engine)(a, b), Tensor(a.data @ b.data, "ik"))
    gradients = zy.grad(lambda a, b: contract(a, b).data.sum(), (0, 1), backend=engine)(a, b)
    assert_same([g.data for g in gradients], [np.ones((2, 4)) @ b.data.T, a.data.T @ np.ones((2, 4))])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_call_in_a_loop_is_differentiated_with_the_loop(engine):
    sine = one_op("stablehlo.sine", [wave(3)], [wave(3)])

    def run(x, step):
        y = x.copy()
        for k in range(4):
            y[k : k + 3] += step(y[k : k + 3])
        return y @ y

    gradient = zy.grad(run, backend=engine)(wave(6), lambda x: zy.hlo_call(x, source=sine)[0])
    np.testing.assert_allclose(gradient, finite_differences(run, wave(6), np.sin), rtol=1e-6)


@pytest.mark.parametrize("engine", ENGINES)
def test_results_are_arrays_of_their_own(engine):
    x = wave(3)
    for result in zy.hlo_call(x, source=TWO_FUNCTIONS, backend=engine):
        assert not np.any(result == 7)
        result[:] = 7
    assert_same(zy.hlo_call(x, source=TWO_FUNCTIONS, backend=engine), (wave(3), wave(3), np.ones(3)))


def test_a_python_number_takes_its_parameters_dtype():
    def scale(x, factor):
        return zy.hlo_call(x, factor, source=TWO_FUNCTIONS, function="scale")

    for factor in (2, 2.0):
        assert_same(scale(X32, factor), (2 * X32,))
        assert_same(zy.jit(scale)(X32, factor), (2 * X32,))


@pytest.mark.parametrize("wrap", [lambda function: function, zy.jit], ids=["alone", "compiled"])
@pytest.mark.parametrize(
    ("args", "function", "message"),
    [
        ((X32,), "main", r"argument 0 of @main must be float64 of shape \(3,\), not float32"),
        ((wave(4),), "main", r"not float64 of shape \(4,\)"),
        ((np.ma.masked_less(wave(3), 0),), "main", "(?i)mask"),
        ((X32, 1j), "scale", "argument 1 of @scale must be float32"),
        ((X32,), "scale", "takes 2 arrays, but 1 were given"),
        ((X32,), "shift", "has no function @shift; it has @main, @scale"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(args, function, message, wrap):
    with pytest.raises(zy.ZymaseError, match=message):
        wrap(lambda *args: zy.hlo_call(*args, source=TWO_FUNCTIONS, function=function))(*args)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_op_that_nobody_can_run_is_refused_by_name(engine):
    text = one_op("stablehlo.custom_call", [X32], [X32], 'call_target_name = "no_such_kernel"')
    with pytest.raises(zy.ZymaseError, match="no_such_kernel"):
        zy.hlo_call(X32, source=text, backend=engine)
    with pytest.raises(zy.ZymaseError, match=r"@no_such_kernel at <stablehlo>:2:\d+ has no derivative"):
        zy.grad(lambda x: zy.hlo_call(x, source=text)[0].sum(), backend=engine)(X32)
