"""A short form of `make leaks`, with finer measures than resident memory."""

import ctypes
import gc
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import zymase as zy
from benchmarks import leaks
from zymase.llvm import jit, spares


@pytest.mark.parametrize("work", [leaks.calls, leaks.failing_calls])
def test_calls_leave_nothing_behind(work):
    assert leaks.growth(work(), 3000, sys.getallocatedblocks) < 300


def bytes_from_malloc():
    class Report(ctypes.Structure):
        _fields_ = [("words", ctypes.c_size_t * 10)]

    if not (report := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        pytest.skip("needs glibc 2.33")
    report.restype = Report
    words = report().words
    return words[4] + words[7]


def test_compilations_leave_next_to_nothing_behind():
    assert leaks.growth(leaks.compilations(), 20, bytes_from_malloc) < 18 * 30_000


def test_libraries_leave_nothing_behind():
    code = jit.object_code("define void @entry() {\n  ret void\n}")
    assert leaks.growth(lambda _: jit.Library(code, (), "entry"), 1000, bytes_from_malloc) < 900 * 500


def test_scratch_memory_goes_with_its_function():
    gradient, u = zy.grad(leaks.simulate, backend="native"), np.ones(1000)
    gradient(u, 1, 0)
    tracemalloc.start()
    gradient(u, 1000, 0)
    held, _ = tracemalloc.get_traced_memory()
    del gradient
    gc.collect()
    left, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 10 * u.nbytes < 1000 * u.nbytes < held


def test_a_function_that_meets_many_shapes_keeps_few_tapes(monkeypatch):
    gradient, tape = zy.grad(leaks.simulate, backend="native"), 8 * 1000 * 2000
    monkeypatch.setattr(spares, "MOST_IDLE_BYTES", 2 * tape)
    states = [np.ones(size) for size in range(1000, 1005)]
    for u in states:
        zy.compile(gradient, u, 2000, 0)
    tracemalloc.start()
    first, *_ = [gradient(u, 2000, 0) for u in states]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert tape < held < 4 * tape
    assert np.array_equal(gradient(states[0], 2000, 0), first)


SHORT_OF_MEMORY = """
import resource
import numpy as np
import zymase as zy
from benchmarks.checkpointing import megabytes

def in_a_result(x, n):
    return np.broadcast_to(x, (int(n), len(x))) * 2

def in_numpy(x, n):
    return np.sort(in_a_result(x, n / 3).ravel())[1]

def in_a_list(x, n):
    rows = []
    while (n := n - 1) > 0:
        rows.append(x * n)
    return np.array(rows).sum()

def on_every_thread(x, n):
    out = np.zeros(len(x))
    for i in range(len(x)):
        room = in_a_result(x, n)
        room[i % len(room)] = np.sin(x)
        out[i] = room.sum()
    return out

x = np.ones(1000)
functions = [zy.jit(f, backend="native") for f in (in_a_result, in_numpy, in_a_list, on_every_thread)]
wanted = [function(x, 3.0) for function in functions]
resource.setrlimit(resource.RLIMIT_AS, [int((megabytes("VmSize") + 100) * 1e6)] * 2)
for function, want in zip(functions, wanted):
    try:
        function(x, 27_000.0)
    except MemoryError:
        print(np.array_equal(function(x, 3.0), want))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_running_out_of_memory_raises_and_the_process_goes_on(tmp_path):
    (script := tmp_path / "script.py").write_text(SHORT_OF_MEMORY)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "ZYMASE_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, script], env=environment, text=True, timeout=120) == "True\n" * 4
