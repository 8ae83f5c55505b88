"""Time each program on one thread and on all: alone, and with a copy of the benchmark running on every core.

BLAS keeps its own threads throughout. The last programs take turns with it, while those threads still spin.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import zymase as zy
from benchmarks import programs, programs_more
from zymase.llvm.threads import wanted_count

SECONDS = 0.3


def recurrent(w, h):
    """A product that BLAS shares among its threads, then a nest that Zymase shares among its own, and so on."""
    for _ in range(50):
        h = np.tanh(h @ w) + 0.1 * np.sin(h)
    return np.sum(h * h)


def activation(w, h):
    """Called from Python, with a product of NumPy's before each call."""
    return np.sum(np.tanh(h * w[0]) * np.sin(h))


def layer_args(scale):
    rng = np.random.default_rng(301)
    return rng.normal(size=(128, 128)) / 12, rng.normal(size=(512 * scale, 128))


WORKLOADS = {
    **programs.WORKLOADS,
    **programs_more.WORKLOADS,
    "between_products": ("blas", recurrent, layer_args),
    "between_numpys_products": ("numpy's blas", activation, layer_args),
}


def serve():
    """Answer each name that comes in with the least and the mean time of a call."""
    for line in sys.stdin:
        transform, name = line.split()
        kind, function, make_args = WORKLOADS[name]
        compiled, args, times = getattr(zy, transform)(function), make_args(1), []
        compiled(*args)
        while sum(times) < SECONDS:
            start = time.perf_counter()
            if kind == "numpy's blas":
                np.matmul(args[1], args[0])
            compiled(*args)
            times.append(time.perf_counter() - start)
        print(min(times), statistics.mean(times), flush=True)


def ask(servers, question):
    for server in servers:
        print(question, file=server.stdin, flush=True)
    answers = [list(map(float, server.stdout.readline().split())) for server in servers]
    return answers[0][0] if len(servers) == 1 else statistics.mean(mean for _, mean in answers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve()
    cores, pipes = wanted_count(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "benchmarks.threads", "--serve"]
        environment = os.environ | {"ZYMASE_CACHE_DIR": cache, "ZYMASE_CACHE_MB": ""}
        serial, threaded = (
            [subprocess.Popen(command, env=environment | {"ZYMASE_NUM_THREADS": str(n)}, **pipes) for _ in range(cores)]
            for n in (1, cores)
        )
        print(f"| Speed on {cores} threads, over one | Value | Gradient | Gradient, with no core free |")
        print("|---|--:|--:|--:|")
        for name in options.only or WORKLOADS:
            cases = (f"jit {name}", 1), (f"grad {name}", 1), (f"grad {name}", cores)
            ratios = (ask(serial[:count], question) / ask(threaded[:count], question) for question, count in cases)
            print(f"| `{name}` |", *(f"{ratio:.2f}x |" for ratio in ratios), flush=True)
        for server in serial + threaded:
            server.communicate()


if __name__ == "__main__":
    main()
