"""Whatever a function reads from outside its arguments is seen afresh on each call."""

import array
import builtins
import collections
import dataclasses
import enum
import functools
import io
import math
import sys
import types

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave

X = wave(3)
RATE, COUNT, WEIGHTS, TOTAL = 0.5, 2, wave(3, phase=1.0), 0.0


def assert_follows(function, *changes, args=(X,)):
    """Each change alters the result, and the compiled function must keep up."""
    compiled, before = zy.jit(function, backend="interpreter"), None
    for change in (lambda: None, *changes):
        change()
        want = function(*args)
        assert repr(want) != before
        assert_same(compiled(*args), want)
        before = repr(want)


def setting(owner, name, value):
    return lambda: setattr(owner, name, value)


def test_globals(monkeypatch):
    def helper(x):
        return np.sum(x[:COUNT] * WEIGHTS[:COUNT]) * RATE + abs(x[2])

    def rebind(name, value):
        return lambda: monkeypatch.setitem(globals(), name, value)

    counts = (rebind("COUNT", n) for n in (3, 1, 2, 3))
    rebinds = rebind("RATE", 0.25), rebind("WEIGHTS", np.ones(3)), rebind("RATE", np.float32(3)), *counts
    assert_follows(lambda x: helper(x), *rebinds, lambda: WEIGHTS.fill(2.0), rebind("abs", np.sin))


def test_closure_cells_and_functions():
    scale, activation = 2.0, np.tanh

    def change(new_scale, new_activation):
        nonlocal scale, activation
        scale, activation = new_scale, new_activation

    changes = (functools.partial(change, *new) for new in ((3.0, np.tanh), (3.0, np.sin), (True, lambda x: -x)))
    assert_follows(lambda x: scale * activation(x), *changes)


def test_defaults_attributes_and_code_of_a_function():
    def helper(x, shift=np.zeros(3), *, scale=1.0):  # noqa: B008
        return (x + shift) * scale + helper.bias

    def reloaded(x, shift=None, *, scale=1.0):
        return x - helper.bias

    helper.bias = 0.0
    assert_follows(
        lambda x: helper(x),
        lambda: helper.__defaults__[0].fill(1.0),
        setting(helper, "__defaults__", (5,)),
        lambda: helper.__kwdefaults__.update(scale=2.0),
        setting(helper, "bias", 4.0),
        setting(helper, "__code__", reloaded.__code__),
    )


def test_classes_and_their_methods():
    class Base:
        scale = 2.0

        def apply(self, x):
            return x * self.scale

        @property
        def shift(self):
            return 1.0

        def __call__(self, x):
            return self.apply(x) + self.shift + Model.scale

    class Model(Base):
        pass

    model = Model()
    assert_follows(
        lambda x: model(x),
        setting(Base, "scale", 3.0),
        setting(Model, "scale", 4.0),
        setting(model, "scale", 5.0),
        setting(Base, "apply", lambda self, x: x - self.scale),
        setting(Model, "apply", lambda self, x: x / self.scale),
        setting(Base, "shift", property(lambda self: 9.0)),
        setting(Base, "__call__", lambda self, x: x),
    )


def test_modules_enums_and_opaque_objects():
    class Handle:
        size = 1.0

        def __del__(self):
            pass

        def scaled(self, x):
            return x * self.size

    class Stencil(enum.Enum):
        CENTRAL = [1.0, -1.0]  # noqa: RUF012

    settings, handle = types.ModuleType("settings"), Handle()
    settings.shift = 0.0
    assert_follows(
        lambda x: handle.scaled(x) + settings.shift + Stencil.CENTRAL.value[0],
        setting(settings, "shift", 1.0),
        setting(handle, "size", 2.0),
        setting(Handle, "scaled", lambda self, x: x),
        Stencil.CENTRAL.value.reverse,
    )


def test_imports_added_built_ins_errors_and_generated_constructors(monkeypatch):
    @dataclasses.dataclass
    class Options:
        rate: float = 1.0

    def module(gain):
        made = types.ModuleType("tuning")
        made.gain = gain
        return lambda: monkeypatch.setitem(sys.modules, "tuning", made)

    def scaled(x):
        from tuning import gain

        return x * gain * Options().rate + error.size + OFFSET  # noqa: F821

    error = RuntimeError()
    error.size = 1.0
    module(1.0)()
    monkeypatch.setattr(builtins, "OFFSET", 0.0, raising=False)
    defaults = setting(Options.__init__, "__defaults__", (3.0,))
    assert_follows(scaled, module(2.0), defaults, setting(error, "size", 2.0), setting(builtins, "OFFSET", 1.0))


def test_a_property_of_an_opaque_object_sees_an_earlier_store():
    class Handle:
        def __del__(self):
            pass

        @property
        def twice(self):
            return 2 * self.size

    def resize(size):
        handle.size = size
        return handle.twice

    handle = Handle()
    handle.size = 1.0
    assert (zy.jit(resize, backend="interpreter")(4.0), handle.size) == (8.0, 4.0)


def test_numpy_never_runs_an_objects_methods_unseen(monkeypatch):
    class Ramp:
        def __len__(self):
            return 3

        def __getitem__(self, k):
            return (0, 1, 2)[k] * RATE

        def __float__(self):
            return RATE

    assert_follows(
        lambda x: x * np.array([Ramp()]) + float(Ramp()), lambda: monkeypatch.setitem(globals(), "RATE", 7.0)
    )
    with pytest.raises(zy.ZymaseError, match="cannot be given a Ramp"):
        zy.jit(lambda: math.sin(Ramp()))()


def test_containers_of_every_kind():
    class Options(dict):
        pass

    active, recent, totals = {0}, collections.deque([1.0], maxlen=2), collections.defaultdict(float)
    options, nested = Options(a=1.0), {"layers": [(1.0, [2.0])]}
    look_up = options.get
    assert_follows(
        lambda x: sum(x[k] for k in active) + sum(recent) + totals["k"] + look_up("a") + nested["layers"][0][1][-1],
        lambda: active.add(2),
        lambda: recent.append(2.0),
        lambda: recent.append(3.0),
        lambda: totals.update(k=5.0),
        lambda: options.update(a=7.0),
        lambda: nested["layers"][0][1].append(3.0),
    )


def test_equal_keys_of_different_types():
    keys = zy.jit(lambda entries: list(entries), backend="interpreter")
    for key in (1, 1.0, True, (1,), (1.0,)):
        assert_same(keys({key: 0.0}), [key])


def test_a_cached_function_is_asked_each_time():
    made, scale = [], [1.0]

    @functools.cache
    def grid(n):
        made.append(n)
        return np.linspace(0, scale[0], n)

    def clear():
        scale[0] = 2.0
        grid.cache_clear()

    assert_follows(lambda x: x * grid(len(x)), lambda: grid(3).fill(4.0), clear)
    assert made == [3, 3]
    with pytest.raises(zy.ZymaseError, match="cached function"):
        zy.jit(lambda x: grid(x[0]))(X)


def test_the_text_of_an_object_is_made_at_run_time():
    class Label:
        def __str__(self):
            return unit

    unit, label, out = "m", Label(), io.StringIO()
    show = zy.jit(lambda: print(f"in {label}", file=out), backend="interpreter")
    show()
    unit = "km"
    show()
    assert out.getvalue() == "in m\nin km\n"


class _Series:
    def __array__(self, dtype=None, copy=None):
        return np.ones(3)


class _Items(list):
    pass


class _Layer:
    pass


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (_Series(), "np.asarray"),
        (array.array("d", [1, 2, 3]), "np.asarray"),
        (bytearray(3), "np.asarray"),
        (_Items([1.0]), "pass a tuple, a list or a dict"),
        (types.MappingProxyType({}), "pass a tuple, a list or a dict"),
        ({_Layer(): 1.0}, "objects as keys"),
        (np.ma.ones(3), "plain array"),
        (np.array(["a"]), "plain array"),
    ],
)
def test_what_could_change_unseen_is_refused_only_if_it_is_read(value, advice):
    def scale(state):
        state["x"] = state["x"] * 2

    with pytest.raises(zy.ZymaseError, match=advice):
        zy.jit(lambda x, value: x + np.asarray(value))(X, value)
    state = {"x": X, "other": value}
    zy.jit(scale, backend="interpreter")(state)
    assert state["other"] is value
    assert_same(state["x"], 2 * X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + np.loadtxt(io.StringIO("1")),
        lambda x: np.seterr(all="ignore"),
        lambda x: np.datetime64("now"),
        lambda x: x + np.frompyfunc(lambda v: v * RATE, 1, 1)(1.0),
        lambda x: x + id(x),
    ],
)
def test_impure_library_functions_are_never_frozen(function):
    with pytest.raises(zy.ZymaseError, match="call it outside"):
        zy.jit(function)(X)


def test_a_function_that_borrows_numpys_name_is_not_taken_for_pure(monkeypatch):
    @functools.wraps(np.blackman)
    def window(n):
        return RATE * n

    assert_follows(lambda x: x * window(3), lambda: monkeypatch.setitem(globals(), "RATE", 7.0))


def test_stores_to_outer_places_happen_once_a_call(backend, monkeypatch):
    class Counter:
        calls = 0

    def step(x, n):
        global TOTAL
        nonlocal last
        TOTAL += float(x[0])
        Counter.calls += 1
        step.calls += 1
        log.append(Counter().calls)
        settings.seen = n
        if x[0] > 0:
            last = x.sum()
        return np.zeros(n)  # Fixing `n` starts the trace again.

    monkeypatch.setitem(globals(), "TOTAL", 0.0)
    last, log, settings, step.calls = np.float64(0), [], types.ModuleType("settings"), 0
    compiled = zy.jit(step, backend=backend)
    for x in (X, -X, -X):
        compiled(x, 2)
    assert_same((TOTAL, Counter.calls, step.calls, log, settings.seen, last), (-X.item(0), 3, 3, [1, 2, 3], 2, X.sum()))
