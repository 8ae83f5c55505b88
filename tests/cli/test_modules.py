"""`zymase opt`, `run` and `grad`."""

import io
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

from tests.stablehlo_support import by_jax, by_xla, lowered
from tests.support import assert_same, finite_differences, wave
from zymase.cli import main

W, X = wave(2, 3), wave(3, phase=1.0)


def layer(w, x):
    return jnp.tanh(w @ jnp.negative(-x)), x * 2


def loss(w, x):
    return jnp.sum(layer(w, x)[0] ** 2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("layer.mlir").write_text(lowered(layer, W, X))
    np.save("w.npy", W)
    np.save("x.npy", X)


@pytest.fixture
def zymase(capsys):
    """Run a command. Return its output, or its complaint if it `fails`."""

    def run(command, fails=False):
        assert main(command.split()) == int(fails)
        out, err = capsys.readouterr()
        assert not (fails and out) and "Traceback" not in err
        return err if fails or "--stats" in command else out

    return run


def test_opt_writes_the_optimised_module(zymase):
    text = zymase("opt layer.mlir")
    assert "negate" not in text
    assert_same(by_xla(text, W, X), by_jax(layer, W, X))
    assert "negate" in zymase("opt layer.mlir --pipeline cse")


def test_opt_reads_standard_input_with_a_mark_and_crlf(zymase, monkeypatch):
    data = Path("layer.mlir").read_text().replace("\n", "\r\n").encode("utf-8-sig")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert zymase("opt") == zymase("opt layer.mlir")


def test_opt_converts_between_text_and_bytecode(zymase):
    zymase("opt layer.mlir --emit bytecode -o layer.mlirbc")
    assert Path("layer.mlirbc").read_bytes().startswith(b"ML\xefR")
    assert zymase("opt layer.mlirbc --emit text") == zymase("opt layer.mlir")


def test_opt_counts_and_lists_patterns(zymase):
    count, name = zymase("opt layer.mlir --stats").split()[:2]
    assert count == "1" and name in zymase("opt --list-patterns")
    Path("passes").write_text(f"enzyme-hlo-generate-td{{patterns={name}}},\r\ntransform-interpreter", "utf-8-sig")
    assert zymase("opt layer.mlir --pipeline-file passes --stats").split() == [count, name]
    assert "did you mean 'canonicalize'" in zymase("opt layer.mlir --pipeline canonicalise", fails=True)


@pytest.mark.parametrize("command", ["opt", "grad", "run"])
def test_a_malformed_module_is_located_and_the_output_is_left_alone(command, zymase):
    Path("bad.mlir").write_text("func.func @main() {\n  retrun\n}")
    Path("out.npz").write_text("as it was")
    before = set(Path().iterdir())
    assert zymase(f"{command} bad.mlir -o out.npz", fails=True).startswith("zymase: bad.mlir:2:3: ")
    assert Path("out.npz").read_text() == "as it was" and set(Path().iterdir()) == before


def test_the_command_exits_with_a_status_and_one_line():
    done = subprocess.run([sys.executable, "-m", "zymase", "opt"], input="}", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("zymase: <stdin>:1:1: ") and done.stderr.count("\n") == 1


@pytest.mark.parametrize("inputs", ["w.npy x.npy", "both.npz"])
def test_run_saves_its_results(inputs, zymase):
    np.savez("both.npz", weights=np.asfortranarray(W), inputs=X.astype(">f8"))
    zymase(f"run layer.mlir {inputs} -o out.npz")
    assert_same(tuple(np.load("out.npz").values()), by_jax(layer, W, X))


def test_run_takes_numbers_and_prints(zymase):
    Path("scale.mlir").write_text(lowered(lambda x, k: x * k, np.float32(0), np.float32(0)))
    assert zymase("run scale.mlir 1.5 -2") == "result 0: float32 of shape ()\n-3.0\n"
    assert zymase("run --function @main scale.mlir -1e3 --backend interpreter -- -inf").endswith("\ninf\n")
    assert "does not fit its type" in zymase("run scale.mlir 1e39 1", fails=True)


def test_run_reads_and_writes_bfloat16_as_raw_bytes(zymase):
    np.save("half.npy", x := X.astype(ml_dtypes.bfloat16))
    Path("negate.mlir").write_text(lowered(jnp.negative, x))
    zymase("run negate.mlir half.npy -o out.npy")
    assert np.load("out.npy").view(x.dtype).tolist() == (-x).tolist()


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("w.npy", "takes 2 arrays, but 1 were given\n  float64 of shape (2, 3)\n  float64 of shape (3,)"),
        ("x.npy w.npy", "argument 0 of @main must be float64 of shape (2, 3)"),
        ("w.npy layer.mlir", "layer.mlir is neither an .npy nor an .npz file"),
        ("w.npy cut.npy", "cut.npy cannot be read"),
        ("w.npy garbled.npy", "garbled.npy cannot be read"),
        ("w.npy pickled.npy", "pickled.npy cannot be read"),
        ("w.npy absent.npy", "absent.npy is not a file, a number or an option"),
        ("w.npy x.npy --engine xla", "--engine is not a file, a number or an option"),
        ("w.npy x.npy -o out.npy", "name an .npz file, as there are 2 results"),
        ("w.npy x.npy -o nowhere/out.npz", "there is no folder"),
    ],
)
def test_run_refuses(rest, message, zymase):
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    Path("garbled.npy").write_bytes(Path("x.npy").read_bytes().replace(b"}", b"("))
    np.save("pickled.npy", np.array([{}]))
    assert message in zymase(f"run layer.mlir {rest}", fails=True)


def test_grad_of_a_scalar_is_its_gradient(zymase):
    Path("loss.mlir").write_text(lowered(loss, W, X))
    assert_same(by_xla(zymase("grad loss.mlir"), W, X), by_jax(jax.grad(loss, (0, 1)), W, X))
    text = zymase("grad loss.mlir --argnums 1,0 --with-value")
    assert_same(by_xla(text, W, X), by_jax(jax.value_and_grad(loss, (1, 0)), W, X))


def test_grad_of_arrays_takes_cotangents_or_tangents(zymase):
    seeds = wave(2), wave(3)
    assert_same(by_xla(zymase("grad layer.mlir"), W, X, *seeds), by_jax(lambda: jax.vjp(layer, W, X)[1](seeds)))
    text = zymase("grad layer.mlir --mode forward --argnums 1")
    assert "then the tangents of arguments [1]" in text
    assert_same(by_xla(text, W, X, seeds[1]), by_jax(lambda: jax.jvp(lambda x: layer(W, x), (X,), seeds[1:])[1]))


@pytest.mark.parametrize("option", ["", "--memory 1kB"])
def test_grad_reverses_a_loop_of_unknown_length(option, zymase):
    def grown(x):
        return jax.lax.while_loop(lambda y: y @ y < 50, lambda y: y + 0.01 * jnp.tanh(y), x).sum()

    Path("grown.mlir").write_text(text := lowered(grown, X))
    want = finite_differences(lambda x: by_xla(text, x)[0], X)
    np.testing.assert_allclose(by_xla(zymase(f"grad grown.mlir {option}"), X)[0], want, rtol=1e-6)


def test_grad_refuses(zymase):
    Path("count.mlir").write_text(lowered(jnp.argmax, X))
    assert "no result holds floats" in zymase("grad count.mlir", fails=True)
    assert "those are [0, 1]" in zymase("grad layer.mlir --argnums 2", fails=True)
