import signal
import subprocess
import sys

import pytest

SCRIPT = """
import signal
import numpy as np
import zymase as zy

signal.signal(signal.SIGINT, signal.default_int_handler)

def on_scalars(x, goal):
    print("running", flush=True)
    value = x[0]
    while value < goal:
        value = np.sin(value)
    return value

def round_a_ring(x, goal):
    print("running", flush=True)
    value, i, start = x[0], 0, np.int64(0)
    while value < goal:
        start += len(x) * (i - start == len(x))
        value *= x[i - start]
        i += 1
    return value

def on_arrays(x, goal):
    print("running", flush=True)
    for _ in range(int(goal) ** 60):
        x = np.sin(x)
    return x[0]

compiled = zy.jit({name}, backend="native")
try:
    compiled(np.ones(1000), 2.0)
except KeyboardInterrupt:
    print("stopped", compiled(np.ones(1000), 0.0))
"""


@pytest.mark.parametrize("name", ["on_scalars", "round_a_ring", "on_arrays"])
def test_ctrl_c_stops_an_endless_loop_and_the_function_still_works(name, tmp_path):
    script = tmp_path / "endless.py"
    script.write_text(SCRIPT.format(name=name))
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60) == ("running\nstopped 1.0\n", "")
        finally:
            child.kill()
