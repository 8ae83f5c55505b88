"""Runs the gradient of a wave simulation, and a step of training, across two processes on this machine.

    python examples/two_processes.py

Each process has two CPU devices. The functions are plain NumPy, and `to_device` is all that spreads them out. On a
cluster, start `work` on each machine after `jax.distributed.initialize()`.
"""

import functools
import os
import socket
import subprocess
import sys

import numpy as np

import zymase as zy
from zymase.demo import waves

PROCESSES = 2
STEPS = 32
LOOPBACK = "127.0.0.1"


def loss(weights, x, y):
    return np.mean((np.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def train(weights, x, y):
    for weight, slope in zip(weights, zy.grad(loss)(weights, x, y), strict=True):
        weight -= 0.1 * slope


def work():
    """Every process runs this, with the same data."""
    import jax
    from jax.sharding import NamedSharding, PartitionSpec

    mesh = jax.make_mesh((jax.device_count(),), ("rows",))
    by_rows, everywhere = NamedSharding(mesh, PartitionSpec("rows")), NamedSharding(mesh, PartitionSpec())

    survey, velocity = waves.make_survey(48), np.full((48, 48), waves.BACKGROUND)
    survey.wavelet = survey.wavelet[:STEPS]
    observed = waves.simulate(waves.hidden_model(48), survey, 0)
    gradient = zy.grad(waves.misfit)
    spread = gradient(zy.to_device(velocity, by_rows), survey, 0, observed)
    report("wave gradient", spread, gradient(velocity, survey, 0, observed))

    rng = np.random.default_rng(0)
    weights, batch = [rng.normal(size=(5, 8)), rng.normal(size=8)], (rng.normal(size=(64, 5)), rng.normal(size=64))
    shared = zy.to_device(weights, everywhere)
    zy.jit(train)(shared, *zy.to_device(batch, by_rows))
    train(weights, *batch)
    report("training step", shared[0], weights[0])


def report(name, spread, alone):
    error = np.abs(np.asarray(spread) - alone).max() / np.abs(alone).max()
    devices = spread.sharding.device_set
    processes = {device.process_index for device in devices}
    print(f"{name}: {len(devices)} devices in {len(processes)} processes, {error:.0e} from one process's answer")
    if not error < 1e-10:
        sys.exit("the answers differ")


def join(port, number):
    """Join the other process, and listen on nothing but the loopback interface."""
    import jax
    from jaxlib import _jax

    # JAX has no option for this. By default, its CPU collectives listen on the address of the machine's name.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname=LOOPBACK)
    jax.distributed.initialize(
        coordinator_address=f"{LOOPBACK}:{port}",
        coordinator_bind_address=f"{LOOPBACK}:{port}",
        num_processes=PROCESSES,
        process_id=number,
        cluster_detection_method="deactivate",
    )


def launch():
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, str(port), str(number)],
            env=environment,
            stdout=subprocess.DEVNULL if number else None,
        )
        for number in range(PROCESSES)
    ]
    try:
        return any(worker.wait() for worker in workers)
    finally:
        for worker in workers:
            worker.kill()


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(launch())
    join(*map(int, sys.argv[1:]))
    work()
