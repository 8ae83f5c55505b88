"""Plain NumPy on four CPU devices, and on two processes."""

import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import zymase as zy
from examples import two_processes
from tests.stablehlo_support import lowered
from tests.support import assert_same, wave
from tests.xla_support import on_the_host, optimised_hlo
from zymase.demo import waves
from zymase.jax import hlo_call


def sharded(tree, *spec, shape=(4,)):
    mesh = jax.make_mesh(shape, ("x", "y")[: len(shape)], devices=jax.devices("cpu"))
    return zy.to_device(tree, NamedSharding(mesh, PartitionSpec(*spec)))


def exchanged(hlo):
    """Map each kind of collective to the most elements that one of them delivers."""
    most = {}
    for types, kind in re.findall(r"= (.*?) (all-\S+?|collective-\S+?|reduce-scatter)\(", hlo):
        sizes = (np.prod(list(map(int, re.findall(r"\d+", shape)))) for shape in re.findall(r"\[(.*?)\]", types))
        most[kind] = max(most.get(kind, 0), *sizes)
    return most


@pytest.mark.parametrize(("spec", "shape"), [(("x",), (4,)), (("x", "y"), (2, 2))], ids=["rows", "blocks"])
def test_a_stencil_gradient_exchanges_halos_and_never_gathers_the_grid(spec, shape):
    survey, velocity = waves.make_survey(48), waves.hidden_model(48)
    rest, gradient = (survey, 8, np.zeros((192, 64))), zy.grad(waves.misfit)
    spread = sharded(velocity, *spec, shape=shape)
    got, want = gradient(spread, *rest), gradient(velocity, *rest)
    np.testing.assert_allclose(got, want, atol=1e-10 * np.abs(want).max())
    assert got.sharding == spread.sharding
    traffic = exchanged(optimised_hlo(gradient, spread, *rest))
    assert "collective-permute" in traffic and max(traffic.values()) <= 2 * 48


def test_a_training_step_is_data_parallel():
    theirs, batch = [wave(5, 8), wave(8)], (wave(400, 5), wave(400, phase=1.0))
    ours, step = zy.to_device(theirs), zy.jit(two_processes.train)
    traffic = exchanged(optimised_hlo(step, ours, *sharded(batch, "x")))
    two_processes.train(theirs, *batch)
    assert_same(on_the_host(ours), theirs)
    assert traffic == {"all-reduce": 5 * 8}
    assert ours[0].sharding.is_fully_replicated and len(ours[0].sharding.device_set) == 4


def writes(u, k):
    u[0] = u[-1]
    u[1:-1:3, ::-1] = -u[2::3]
    u[k, 1] += 5
    u[[k], [2]] -= 1
    u[k - 1] = u[k] * 2
    print(u[u > 1.5].sum().round(6))
    return np.roll(u, 1, 0), np.sort(u, 0), np.cumsum(u, 0), u[k : k + 2].copy(), u[u > 0], np.linalg.qr(u)[1]


def test_writes_prints_and_errors_are_numpys(capsys):
    compiled, ours, theirs = zy.jit(writes), sharded(wave(16, 4), "x"), wave(16, 4)
    sharding = ours.sharding
    for k in (1, 11):
        assert_same(on_the_host((compiled(ours, k), ours)), (writes(theirs, k), theirs))
        first, second = capsys.readouterr().out.split()
        assert first == second and ours.sharding == sharding
    with pytest.raises(IndexError, match="index 16"):
        compiled(ours, 16)


def test_an_array_moves_between_shardings_with_its_views():
    x = sharded(wave(4, 8), "x")
    whole, row = sharded((x, x[1]), None, "x")
    row += 1
    assert whole.sharding.spec == PartitionSpec(None, "x")
    assert_same(np.array(whole), np.array(x) + (np.arange(4) == 1)[:, None])


def test_a_sharding_that_does_not_fit_is_refused():
    for array, message in [(wave(6), r"shape \(6,\) cannot be given"), (np.array(1.0), r"shape \(\) cannot be given")]:
        with pytest.raises(zy.ZymaseError, match=message):
            sharded(array, "x")
    with pytest.raises(zy.ZymaseError, match=r"must be a jax\.sharding\.NamedSharding"):
        zy.to_device(wave(4), PartitionSpec("x"))
    pair = NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:2], "x"), PartitionSpec("x"))
    with pytest.raises(zy.ZymaseError, match="different meshes"):
        sharded(wave(4), "x") + zy.to_device(wave(4), pair)


def test_two_processes_agree_with_one():
    finished = subprocess.run(
        [sys.executable, Path(two_processes.__file__)], capture_output=True, text=True, timeout=600
    )
    assert finished.returncode == 0, finished.stderr
    for name in ("wave gradient", "training step"):
        assert float(re.search(f"{name}: 4 devices in 2 processes, (\\S+)", finished.stdout)[1]) < 1e-10


def test_a_module_with_a_shard_map_is_optimised_and_runs_on_as_many_devices():
    mesh, x = jax.make_mesh((4,), ("i",), (jax.sharding.AxisType.Auto,)), wave(8)
    squares = jax.shard_map(
        lambda y: jax.lax.psum(y**2, "i"), mesh=mesh, in_specs=PartitionSpec("i"), out_specs=PartitionSpec()
    )
    text = zy.optimize_module(lowered(lambda y: squares(y.T + 1), x))
    want = ((x + 1) ** 2).reshape(4, 2).sum(0)
    assert_same(on_the_host(zy.hlo_call(sharded(x, "x"), source=text)), (want,))
    with jax.enable_x64(True):
        (total,) = hlo_call(jax.device_put(x, NamedSharding(mesh, PartitionSpec("i"))), source=text)
        assert_same(np.array(total), want)
        for call in (zy.hlo_call, hlo_call):
            with pytest.raises(zy.ZymaseError, match="device count of 4, but this call's is 1"):
                call(x, source=text)


def test_a_sum_over_replicas_that_are_not_there_is_refused():
    text = """func.func @main(%x: tensor<f64>) -> tensor<f64> {
      %y = "stablehlo.all_reduce"(%x) ({
        ^bb0(%a: tensor<f64>, %b: tensor<f64>):
          %c = stablehlo.add %a, %b : tensor<f64>
          stablehlo.return %c : tensor<f64>
      }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (tensor<f64>) -> tensor<f64>
      return %y : tensor<f64>
    }"""
    for x in (1.0, sharded(np.ones(()))):
        with pytest.raises(zy.ZymaseError, match=r"all_reduce .* talks to other replicas"):
            zy.hlo_call(x, source=text)
