"""Where a function's source comes from, and what happens without it."""

import ast
import importlib.util
import linecache
import subprocess
import sys
import textwrap
import types

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_like_numpy, assert_right_derivatives, assert_same, wave

BRANCHING = """
import numpy as np

def f(x):
    y = x * 2
    if x[0] > 0:
        y = y + 1
        y = y * 3
    return np.sum(y)
"""


def _load(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _without_source(text):
    namespace = {}
    exec(compile(textwrap.dedent(text), "<stdin>", "exec"), namespace)
    return namespace


def test_a_notebook_cell_is_found_in_the_line_cache(monkeypatch):
    name, namespace = "<ipython-input-3-0123456789ab>", {}
    monkeypatch.setitem(linecache.cache, name, (len(BRANCHING), None, BRANCHING.splitlines(keepends=True), name))
    # IPython compiles each statement of a cell alone.
    for statement in ast.parse(BRANCHING).body:
        exec(compile(ast.Module([statement], []), name, "exec"), namespace)
    assert_like_numpy(namespace["f"], (wave(3),), (-wave(3),))


def test_a_command_line_has_source_and_starts_without_llvm_or_scipy():
    command = f"""
import sys, zymase as zy
print(sorted(name for name in ("llvmlite", "scipy") if name in sys.modules))
{BRANCHING}
print(zy.grad(f, backend="interpreter")(np.ones(2)))
zy.jit(lambda x: id(x))(1.0)
"""
    done = subprocess.run([sys.executable, "-c", command, "extra"], capture_output=True, text=True, check=False)
    assert done.stdout == "[]\n[6. 6.]\n"
    assert done.stderr.endswith("    zy.jit(lambda x: id(x))(1.0)\n")
    assert "zymase/" not in done.stderr


def test_a_file_that_stands_for_the_standard_input_is_read_again(tmp_path):
    (path := tmp_path / "script").write_text(
        f"{BRANCHING}\nimport zymase\nprint(zymase.grad(f, backend='interpreter')(np.ones(2)))"
    )
    with path.open() as script:
        assert subprocess.check_output([sys.executable], stdin=script, text=True) == "[6. 6.]\n"


def test_a_timed_cell_is_found_in_the_history(monkeypatch):
    shell = types.SimpleNamespace(history_manager=types.SimpleNamespace(input_hist_raw=[f"%%time\n{BRANCHING}"]))
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    exec(compile(BRANCHING, "<timed exec>", "exec"), namespace := {})
    assert_like_numpy(namespace["f"], (wave(3),), (-wave(3),), backends=["interpreter"])


def test_what_was_typed_at_the_prompt_is_found_in_the_history(monkeypatch):
    lines = [*BRANCHING.split("\n"), "def f(x): return 0", "f(1)"]
    history = {"get_history_item": lambda k: lines[k - 1], "get_current_history_length": lambda: len(lines)}
    monkeypatch.setitem(sys.modules, "readline", types.SimpleNamespace(**history))
    assert_like_numpy(_without_source(BRANCHING)["f"], (wave(3),), (-wave(3),), backends=["interpreter"])


@pytest.mark.parametrize(
    ("old", "new"), [("y + 1", "y + 2"), ("y + 1", "y + 1.0"), ("        y = y * 3", "    y = y * 3")]
)
def test_an_edited_function_is_never_traced_in_place_of_the_loaded_one(old, new, tmp_path):
    module = _load(tmp_path / "edited.py", BRANCHING)
    (tmp_path / "edited.py").write_text(BRANCHING.replace(old, new))
    with pytest.raises(zy.ZymaseError, match="its file has changed"):
        zy.jit(module.f)(wave(3))


def test_a_function_that_an_edit_has_only_moved_is_still_found(tmp_path):
    module = _load(tmp_path / "moved.py", BRANCHING)
    (tmp_path / "moved.py").write_text("NEW = 1\n\n" + BRANCHING)
    assert_like_numpy(module.f, (wave(3),), (-wave(3),), backends=["interpreter"])


STRAIGHT = """
import dataclasses, math
import numpy as np

SCALE, SHIFTS = 2.0, {"a": [0.5]}

@dataclasses.dataclass
class Layer:
    weight: float

    def __call__(self, x):
        return np.tanh(self.weight * x) * SCALE

class Shifted(Layer):
    def __call__(self, x):
        return super().__call__(x) + SHIFTS["a"][-1]

def f(x, layers, n=2, *, log=None):
    y = x.astype(float)
    for layer in [*layers, Layer(x[0])]:
        y = layer(y)
    parts = [y[k] ** n for k in range(len(x))]
    y[1:] += np.array(parts)[:-1]
    if isinstance(log, list):
        log.append(y.sum())
    layers[0].last = y
    return np.sum(y) * math.cos(x[1]) + sum(v * v for v in x) + max(x[0], x[2], key=lambda v: -v)
"""


def test_straight_line_code_needs_no_source():
    space = _without_source(STRAIGHT)
    layers = [space["Layer"](0.5), space["Shifted"](-1.5)]
    assert_right_derivatives(space["f"], (wave(3), layers))
    compiled = zy.jit(space["f"], backend="interpreter")
    for scale in (2.0, 3.0):
        space["SCALE"] = scale
        space["SHIFTS"]["a"].append(scale)
        ours, theirs = [], []
        got, written = compiled(wave(3), layers, log=ours), layers[0].last
        assert_same((got, written, ours), (space["f"](wave(3), layers, log=theirs), layers[0].last, theirs))


def test_a_branch_without_source_is_refused_saying_why():
    with pytest.raises(zy.ZymaseError, match=r'no source for f.*define it in a file.*\n  File "<stdin>", line 6'):
        zy.jit(_without_source(BRANCHING)["f"])(wave(3))


@pytest.mark.parametrize(
    "body",
    [
        "global seen; seen = x",
        "return x.base is None",
        "return float(f'{x[0]}')",
        "try:\n        return x[5 * len(x)]\n    except Exception:\n        return 0",
    ],
)
def test_what_overloading_cannot_follow_is_refused(body):
    with pytest.raises(zy.ZymaseError, match="no source"):
        zy.jit(_without_source(f"def f(x):\n    {body}")["f"])(wave(3))


def test_a_function_without_source_runs_inside_a_rolled_loop():
    record = _without_source("def record(state, x): state['total'] += x; state['all'].append(x * 2)")["record"]

    def scan(x):
        state = {"total": 0.0, "all": []}
        for value in x:
            if value > 0:
                record(state, value)
        return state["total"], np.array(state["all"])

    assert_like_numpy(scan, (wave(5),))
