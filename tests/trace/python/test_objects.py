"""Classes and containers, as arguments and as things that compiled code makes."""

import abc
import collections
import copy
import dataclasses
import enum
import functools
import types
import typing

import numpy as np
import pytest

import zymase as zy
from tests.support import assert_same, wave
from tests.trace.python.checks import like_python, refused


class Spring(abc.ABC):
    count = 2.0

    def __init__(self, stiffness):
        self.stiffness = stiffness
        self.__secret = 0.5

    @property
    def compliance(self):
        return 1 / self.stiffness

    @compliance.setter
    def compliance(self, value):
        self.stiffness = 1 / value

    @functools.cached_property
    def frequency(self):
        return np.sqrt(self.stiffness)

    @classmethod
    def unit(cls):
        return cls(cls.count)

    @staticmethod
    def half(x):
        return x / 2

    @abc.abstractmethod
    def energy(self, x):
        return self.half(self.stiffness * x**2) + self.__secret

    def total(self, x):
        return np.sum(self.energy(x))


class Hardening(Spring):
    def __init__(self, stiffness, cubic=0.25):
        super().__init__(stiffness)
        self.cubic = cubic

    def energy(self, x):
        return super().energy(x) + self.cubic * x**4


@like_python((wave(3), Hardening(3.0)), (wave(3), Hardening(4.0, 1.0)), derivatives=True)
def test_methods_properties_and_inheritance(x, spring):
    before = spring.frequency
    spring.compliance *= 2 + x[0]
    made = type(spring)(x[1], cubic=x[2])
    return (
        spring.total(x) * spring.frequency
        + before
        + made.total(x)
        + Hardening.unit().total(x)
        + Spring.energy(made, x[0])
    )


class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return (self.x**2 + self.y**2) ** 0.5

    def __eq__(self, other):
        return self.x == other.x and self.y == other.y

    def __iter__(self):
        yield self.x
        yield self.y


@like_python((wave(4), Vector(1.0, 2.0)), derivatives=True)
def test_operators_and_slots(x, start):
    position = start
    for value in x:
        position += float(value) * -Vector(position.y, value) * 0.5
    a, b = position
    return abs(position) + a * b + (position != start)


@like_python((wave(2), Vector(1.0, 2.0)))
def test_slots_are_written_and_returned(x, vector):
    vector.x = float(x[0])
    return vector + vector


class Table:
    def __init__(self):
        self.rows = {}

    def __getitem__(self, key):
        return self.rows[key]

    def __setitem__(self, key, value):
        self.rows[key] = value

    def __contains__(self, key):
        return key in self.rows

    def __len__(self):
        return len(self.rows)

    def __getattr__(self, name):
        if name.startswith("row_"):
            return self.rows[name[4:]]
        raise AttributeError(name)


@like_python((wave(2), Table()))
def test_the_container_protocol(x, table):
    was_empty = not table
    table["a"] = x * 2
    table["a"] += 1
    return was_empty, table.row_a, "a" in table, len(table), hasattr(table, "b"), getattr(table, "b", 3), vars(table)


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float
    steps: int = 3
    weights: tuple = (1.0, 2.0)
    log: list = dataclasses.field(default_factory=list)
    scale: dataclasses.InitVar[float] = 2.0
    step: float = dataclasses.field(init=False)

    def __post_init__(self, scale):
        object.__setattr__(self, "step", self.rate * scale)


@dataclasses.dataclass(slots=True, kw_only=True)
class State:
    position: np.ndarray
    time: float = 0.0


@like_python((wave(3), Settings(0.1)), (wave(3), Settings(0.2, 5)))
def test_dataclasses(x, settings):
    state = State(position=x)
    for _ in range(settings.steps):
        state = dataclasses.replace(state, position=np.sin(state.position), time=state.time + settings.step)
    made = Settings(x[0], scale=3.0)
    made.log.append(state.time)
    names = [field.name for field in dataclasses.fields(state)]
    return made, dataclasses.asdict(state), dataclasses.astuple(made), names


def test_a_frozen_dataclass_stays_frozen():
    def thaw(settings):
        settings.rate = 2.0

    with pytest.raises(dataclasses.FrozenInstanceError):
        zy.jit(thaw)(Settings(0.1))


class Pair(typing.NamedTuple):
    first: np.ndarray
    second: float = 2.0

    def product(self):
        return self.first * self.second


Span = collections.namedtuple("Span", "low high")


@like_python((Pair(wave(3)),), (Pair(wave(3), -1.0),))
def test_named_tuples(pair):
    for _ in range(3):
        pair = pair._replace(first=pair.product())
    return pair, Pair(pair.second), Span._make(pair), Span(high=1, low=pair[0])._asdict(), pair._fields


class Scheme(enum.Enum):
    EULER = 1
    HEUN = 2

    def order(self):
        return self.value


@like_python((wave(2), Scheme.EULER), (wave(2), Scheme.HEUN))
def test_enums(x, scheme):
    return x * scheme.order(), scheme is Scheme.HEUN, scheme == Scheme(1), [s.name for s in Scheme], Scheme["HEUN"]


@like_python()
def test_dict_methods(x):
    entries = dict(zip("ab", x, strict=False), c=1.0)
    entries.update({"d": x[3]}, e=2)
    entries |= {"f": x[4]}
    entries.setdefault("g", []).append(entries.pop("a"))
    del entries["b"]
    return entries, entries.get("z", x[0]), list(entries.values()), entries.keys() & {"c"}, dict.fromkeys("xy", x[0])


@like_python(*((wave(2), {"w1": wave(2, 2), "w2": wave(2, 2, phase=1.0)}, n) for n in (1, 2)), derivatives=True)
def test_keys_made_from_a_counter(x, weights, depth):
    space = types.SimpleNamespace()
    for layer in range(1, depth + 1):
        x = np.tanh(weights[f"w{layer}"] @ x)
        setattr(space, "h" + str(layer), x)
    return np.sum(getattr(space, f"h{depth}")) + (str(depth) == "2") + (f"w{depth + 1}" in weights)


@like_python((wave(2, 2), 2))
def test_text_made_from_an_integer_can_be_an_option(x, n):
    return np.einsum("i" * n + "->i", x), x.astype(f"f{2 * n}"), f"{n} {n}".split(), int(str(n) * 2)


@like_python()
def test_list_methods(x):
    items = [x[0], 2, "three"]
    items.insert(1, x[1])
    items.reverse()
    items[2:] = (v for v in x[3:])
    del items[0]
    return items.pop(), items, items.index(2), ", ".join(str(k) for k in (1, 2)).upper()


@like_python((wave(3), {1, 2}), (wave(3), {2, 5}))
def test_sets(x, seen):
    seen.add(0)
    seen |= {7}
    return sum(x[k] for k in sorted(seen & {0, 1, 2})), 5 in seen, set("ab") - {"a"}, len(seen)


@like_python((wave(6), collections.deque([1.0, 2.0], maxlen=3), collections.Counter("aab")))
def test_collections(x, window, counts):
    groups, total = collections.defaultdict(list), collections.defaultdict(lambda: 0.0)
    for value in x:
        window.append(float(value))
    for name, value in zip("aba", x, strict=False):
        groups[name].append(value)
        total[name] += value
        counts[name] += 1
    ordered = collections.OrderedDict(a=1, b=x[0])
    ordered.move_to_end("a")
    space = types.SimpleNamespace(a=sum(window), b=window[-1])
    return groups, dict(total), ordered, space, counts["z"], np.mean(window), collections.Counter(b=2)


class Config(dict):
    def __getattr__(self, name):
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class Bunch(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


def test_dict_subclasses(backend):
    def step(x, config, bunch):
        config["rate"] *= 2
        bunch["size"] += 1.0
        bunch.made = Config(a=x * config.rate * bunch.size)
        return bunch["made"].a

    ours, theirs = ((wave(2), Config(rate=0.5), Bunch(size=1.0)) for _ in range(2))
    compiled = zy.jit(step, backend=backend)
    for _ in range(3):
        assert_same(compiled(*ours), step(*theirs))
        assert_same(ours, theirs)
    assert ours[2].size == 4.0


@like_python((wave(2), Hardening(wave(2))))
def test_copies(x, spring):
    shallow, deep = copy.copy(spring), copy.deepcopy([spring, spring])
    spring.stiffness += x
    shallow.cubic = 7.0
    return shallow, deep, deep[0] is deep[1]


@like_python((wave(2), 1, 2.0), (wave(2), True, np.float32(2)), (np.array(1.0), np.int64(1), 2j))
def test_types_are_those_that_python_sees(x, a, b):
    kinds = (int, float, complex, np.ndarray, np.generic, np.floating, typing.Sequence)
    return [(type(v).__name__, [isinstance(v, kind) for kind in kinds]) for v in (x, a, b, a * b, x.sum(), x * 1)]


class Countdown:
    def __init__(self):
        self.left = 2

    def __iter__(self):
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return self.left


@like_python()
def test_an_iterator_class_runs_until_it_stops(x):
    counter = Countdown()
    return [x[k] for k in counter], iter(counter) is counter


@dataclasses.dataclass(order=True)
class Event:
    time: float
    rank: int
    note: float = dataclasses.field(default=0.0, compare=False)


@like_python()
def test_dataclasses_compare_by_their_fields(x):
    first, second = Event(x[0], 1, x[3]), Event(x[2], 0, x[4])
    return first == Event(x[0], 1), first != second, first == "start", first < second, max(first, second)


@like_python()
def test_named_tuples_caches_and_counters_made_inside(x):
    @functools.cache
    def chebyshev(n):
        return x**n if n < 2 else 2 * x * chebyshev(n - 1) - chebyshev(n - 2)

    pair = collections.namedtuple("Pair", ["low", "high"])(x.min(), x.max())
    return chebyshev(30) * pair.high, collections.Counter("abca")["a"]


@refused("through its __dict__")
def test_writing_through_the_namespace_is_refused(x):
    spring = Hardening(1.0)
    spring.__dict__["cubic"] = x  # refused


@refused("cannot return or store a function")
def test_returning_a_closure_is_refused(x):
    return lambda: x  # refused


_SERIES = np.polynomial.Polynomial([1.0, 2.0, 3.0])


@like_python(derivatives=True)
def test_numpys_own_python_code_is_interpreted(x):
    return np.sum(
        np.polynomial.polynomial.polyval(x, x[:3]) * np.polynomial.chebyshev.chebval(x, [1, 2, 3]) + _SERIES(x)
    )
