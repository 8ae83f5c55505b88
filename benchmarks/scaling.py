"""Show how compile time, run time and memory grow when each workload does ten times the work.

Memory is what a compiled function holds after a call: its result, and its arena, which keeps every block
that the call needed. A tape counts with its spare room, which is never touched.
"""

import argparse
import timeit
import tracemalloc

import numpy as np

import zymase as zy
from benchmarks.programs import WORKLOADS

SCALE = 10


def measure(transform, fn, args):
    """Return the extra seconds of the first call, the seconds of a later one, and the bytes held."""
    compiled = transform(fn)
    first = timeit.timeit(lambda: compiled(*args), number=1)
    later = min(timeit.repeat(lambda: compiled(*args), number=1, repeat=7))
    return first - later, later, held_bytes(transform, fn, args)


def held_bytes(transform, fn, args):
    only_arrays = [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
    tracemalloc.start()
    compiled = transform(fn)
    result = compiled(*args)
    size = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(only_arrays).traces)
    tracemalloc.stop()
    del result
    return size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    for name in parser.parse_args().names:
        _, fn, make_args = WORKLOADS[name]
        for transform in (zy.jit, zy.grad):
            small, large = (measure(transform, fn, make_args(scale)) for scale in (1, SCALE))
            print(
                f"{name:18} {transform.__name__:4}  first call {small[0]:.2f} s, {large[0]:.2f} s;"
                f"  {1e3 * small[1]:6.2f} ms x {large[1] / small[1]:4.1f};"
                f"  {small[2] / 1e6:7.2f} MB x {large[2] / max(small[2], 1):4.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
