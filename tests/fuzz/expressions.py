"""Writes random NumPy expressions of a given shape, whose values stay near the interval (-1, 1)."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Int(NamedTuple):
    """The source of an integer, and the least and the greatest value that it can have."""

    text: str
    low: int
    high: int

    @staticmethod
    def of(value):
        return Int(str(value), value, value)

    @property
    def is_constant(self):
        return self.low == self.high

    def plus(self, offset):
        if self.is_constant:
            return Int.of(self.low + offset)
        return (
            Int(f"({self.text} {'+-'[offset < 0]} {abs(offset)})", self.low + offset, self.high + offset)
            if offset
            else self
        )

    def __str__(self):
        return self.text


def constants(shape):
    return tuple(map(Int.of, shape))


def spelled(shape):
    return f"({', '.join(map(str, shape))},)"


@dataclass
class Scope:
    """The variables that can be read. Arrays have their shapes, and lists the shape of an item."""

    arrays: dict[str, tuple[int, ...]] = field(default_factory=dict)
    floats: list[str] = field(default_factory=list)
    ints: list[Int] = field(default_factory=list)
    lists: dict[str, tuple[int, ...]] = field(default_factory=dict)
    has_pool: bool = False

    def copy(self):
        return Scope(dict(self.arrays), list(self.floats), list(self.ints), dict(self.lists), self.has_pool)


class Choices:
    def __init__(self, random):
        self.between = random.randint

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def one_in(self, count):
        return self.between(1, count) == 1

    def rule(self, *rules):
        """Run one of some functions, or the first if that one declines by returning None."""
        return self.pick(*rules)() or rules[0]()


# Every list of positions that a program receives has this many, all below `POSITIONS_BELOW`.
POSITION_COUNT, POSITIONS_BELOW = 6, 3

# The interpreter takes one step, and one copy, for each element that a mask selects from.
MOST_MASKED = 1000

_UNARY = ("np.sin({})", "np.tanh({})", "(-{})", "(0.7 * {})", "np.exp(-{} ** 2)", "np.abs({} - 0.13)", "np.cos({})")
_BINARY = (
    "(0.5 * {} + 0.4 * {})",
    "({} * np.cos({}))",
    "np.tanh({} * {})",
    "(0.5 * ({} - {}))",
    "({} / (1.5 + {} ** 2))",
    "np.maximum({}, {} + 0.07)",
)


class Expressions:
    def __init__(self, choices, scope):
        self.choices, self.scope = choices, scope
        self.pick, self.between, self.one_in, self.rule = choices.pick, choices.between, choices.one_in, choices.rule

    def number(self):
        return self.pick("0.3", "-0.6", "0.9", "1.0", "0.0", "-0.2")

    def integer(self, low, high):
        """Write an integer between two bounds, which is usually not a constant."""
        if low == high or not self.scope.ints or self.one_in(4):
            return Int.of(self.between(low, high))
        # Inner counters come last, and matter most.
        x = self.pick(*self.scope.ints[::-1], *self.scope.ints[-2:])
        if self.one_in(8):
            x = Int(f"p[{x} % {POSITION_COUNT}]", 0, POSITIONS_BELOW - 1)
        if self.one_in(6):
            x = Int(f"({x.high} - {x})", 0, x.high - x.low)
        if x.high - x.low > high - low:
            x = Int(f"({self.pick('', '', '2 * ')}{x} % {high - low + 1})", 0, high - low)
        return x.plus(
            0 if low <= x.low and x.high <= high and not self.one_in(3) else self.between(low - x.low, high - x.high)
        )

    def index(self, extent):
        if self.one_in(100):
            return self.integer(extent - 2, extent + 1)
        return self.integer(-extent if self.one_in(5) else 0, extent - 1)

    def span(self, extent, length):
        """Write a slice that takes `length` elements from an axis."""
        if not length.is_constant:
            forms = [f":{length}", f"{extent} - {length}:", f":-1 - {length}:-1"]
            start = self.integer(0, extent - length.high)
            forms += [f"{start}:{start} + {length}"] + [f":2 * {length}:2"] * (2 * length.high <= extent)
            return self.pick(*forms)
        count = length.low
        step = self.pick(*(s for s in (1, 1, 1, -1, 2, -2, 3) if s == 1 or 0 <= abs(s) * (count - 1) < extent))
        reach = abs(step) * (count - 1) + 1
        if reach == extent:
            return ":" if step == 1 else f"::{step}"
        start = self.integer(0, extent - reach) if self.one_in(3) else Int.of(self.between(0, extent - reach))
        if step < 0:
            return f"{start.plus(reach - 1)}:{start.plus(-extent - 1)}:{step}"
        return f"{start}:{start.plus(reach)}" + f":{step}" * (step > 1)

    def _sliced(self, text, extents, shape):
        spans = ", ".join(self.span(*pair) for pair in zip(extents, shape, strict=True))
        return text if set(spans) <= set(":, ") else f"{text}[{spans}]"

    def _views_of(self, name, shape):
        """Yield functions, each of which writes a view of one array."""
        extents, most = self.scope.arrays[name], [n.high for n in shape]
        size = math.prod(extents)
        if len(shape) == len(extents):
            if all(a <= b for a, b in zip(most, extents, strict=True)):
                yield from [lambda: self._sliced(name, extents, shape)] * 3
            if len(shape) == 2 and all(a <= b for a, b in zip(most, extents[::-1], strict=True)):
                yield lambda: self._sliced(f"{name}.T", extents[::-1], shape)
        elif len(shape) == 1:
            if most[0] <= extents[1]:
                yield lambda: f"{name}[{self.index(extents[0])}, {self.span(extents[1], shape[0])}]"
                yield lambda: self._sliced(f"{name}[{self.index(extents[0])}]", extents[1:], shape)
            if most[0] <= extents[0]:
                yield lambda: f"{name}[{self.span(extents[0], shape[0])}, {self.index(extents[1])}]"
            if most[0] <= size:
                yield lambda: self._sliced(f"{name}.{self.pick('reshape(-1)', 'ravel()')}", (size,), shape)
        elif math.prod(most) <= size and all(n.is_constant for n in shape):
            yield lambda: f"{self._sliced(name, extents, constants([math.prod(most)]))}.reshape{spelled(shape)}"

    def view(self, shape, names=None):
        options = [write for name in names or self.scope.arrays for write in self._views_of(name, shape)]
        return self.pick(*options)() if options else None

    def length(self, most):
        return self.integer(0, most) if self.one_in(4) else Int.of(self.pick(most, most, self.between(1, most)))

    def part(self, rank=None):
        """Choose an array, and the shape of some view of it."""
        name = self.pick(*self.scope.arrays)
        extents = self.scope.arrays[name]
        if len(extents) == 2 and (rank == 1 or (rank is None and self.one_in(2))):
            extents = (self.pick(*extents),)
        return name, tuple(map(self.length, extents))

    def element(self, name=None):
        name = name or self.pick(*self.scope.arrays)
        return f"{name}[{self.pick(', ', ', ', '][').join(str(self.index(n)) for n in self.scope.arrays[name])}]"

    def positions(self, extent, length):
        """Write an integer array, with repeats, for an axis."""
        if length.high > POSITION_COUNT or extent < POSITIONS_BELOW:
            return f"(np.arange({length}) * {self.between(1, 3)} % {extent})"
        taken = f"p[{self.span(POSITION_COUNT, length)}]"
        return self.pick(taken, f"(-1 - {taken})", f"({taken} + {self.integer(0, extent - POSITIONS_BELOW)})")

    def mask(self, shape):
        return f"({self.array(shape, 0)} {self.pick('>', '<')} {self.threshold()})"

    def threshold(self):
        # No value lands on one of these exactly, so rounding cannot decide a comparison.
        return self.pick("0.137", "-0.219", "0.411", "0.023")

    def condition(self, depth=1):
        def on_counters():
            if self.scope.ints:
                x = self.pick(*self.scope.ints[::-1])
                return self.pick(
                    f"{x} % 2 == 0", f"{x} {self.pick('<', '>=', '==', '!=')} {self.integer(x.low, x.high)}"
                )
            return None

        def on_data():
            return f"{self.scalar(depth)} {self.pick('>', '<')} {self.threshold()}"

        def joined():
            return depth and f"({self.condition(0)} {self.pick('and', 'or', 'and not')} {self.condition(0)})"

        def on_arrays():
            return f"{self.mask(self.part()[1])}.{self.pick('any', 'all')}()"

        return self.rule(on_data, on_data, on_data, on_counters, on_counters, joined, on_arrays)

    def combination(self, operand):
        """Apply an elementwise function to one or two of what `operand` writes."""
        form = self.pick(*self.pick(_UNARY, _BINARY, _BINARY))
        return form.format(*(operand() for _ in range(form.count("{}"))))

    def scalar(self, depth):
        def leaf():
            return self.rule(self.element, self.element, lambda: self.pick(*self.scope.floats), self.number)

        def inner():
            return self.scalar(depth - 1)

        def reduction():
            shape = self.part()[1]
            forms = ["(0.2 * np.sum({}))", "np.tanh({}.sum())", "np.prod(np.cos({}))"]
            if all(n.low for n in shape):
                forms += ["{}.mean()", "{}.max()", "np.min({})"]
            return self.pick(*forms).format(self.array(shape, depth - 1))

        def dot():
            shape = self.part(1)[1]
            return self.pick("np.tanh(np.dot({}, {}))", "np.tanh({} @ {})").format(
                *(self.array(shape, 0) for _ in "ab")
            )

        def selected():
            shape = self.part()[1]
            if math.prod(n.high for n in shape) > MOST_MASKED:
                return None
            return f"(0.2 * np.sin({self.array(shape, 0)}[{self.mask(shape)}]).sum())"

        def from_list():
            if not self.scope.lists:
                return None
            name = self.pick(*self.scope.lists)
            forms = (
                "np.mean(np.array({0}))",
                "np.mean({0}[-1])",
                "np.mean(sum({0}) / len({0}))",
                "np.mean({0}[len({0}) // 2])",
            )
            return self.pick(*forms).format(name)

        if not depth:
            return leaf()
        return self.rule(
            leaf,
            *[lambda: self.combination(lambda: f"({inner()})")] * 3,
            lambda: f"({inner()} / (1 + {self.integer(0, 5)}))",
            lambda: f"({inner()} if {self.condition(0)} else {inner()})",
            reduction,
            dot,
            selected,
            from_list,
            lambda: self.scope.has_pool and "np.tanh(pool @ pool[::-1])",
        )

    def array(self, shape, depth):
        def leaf():
            return self.view(shape) or f"np.full({spelled(shape)}, {self.scalar(0)})"

        def inner(other=shape):
            return self.array(other, depth - 1)

        def broadcast():
            parts = [lambda: f"({self.scalar(depth - 1)})"]
            if len(shape) == 2:
                parts += [lambda: inner(shape[1:]), lambda: f"{inner(shape[:1])}[:, None]"]
            return self.pick(*_BINARY).format(inner(), self.rule(*parts))

        def product():
            shared = self.part(1)[1]
            left, right = (shape[:1] + shared, shared + shape[1:])
            if len(shape) == 1 and self.one_in(2):
                left, right = shared, shared + shape
            return self.pick("np.tanh({} @ {})", "np.tanh(np.dot({}, {}))").format(inner(left), inner(right))

        def along_axis():
            if len(shape) == 2:
                return self.pick(
                    f"np.tanh(np.outer({inner(shape[:1])}, {inner(shape[1:])}))", f"{inner(shape[::-1])}.T"
                )
            summed, axis = self.part(1)[1], self.between(0, 1)
            return f"np.tanh({inner(shape + summed if axis else summed + shape)}.sum(axis={axis}))"

        def concatenated():
            axis = self.between(0, len(shape) - 1)
            whole = shape[axis]
            if whole.low < 2:
                return None
            first = self.integer(1, whole.low - 1)
            rest = Int(f"({whole} - {first})", whole.low - first.high, whole.high - first.low)
            parts = (inner((*shape[:axis], n, *shape[axis + 1 :])) for n in (first, rest))
            return f"np.concatenate([{', '.join(parts)}], axis={axis})"

        def gathered():
            extent = self.between(1, 4)
            return f"{inner((Int.of(extent), *shape[1:]))}[{self.positions(extent, shape[0])}]"

        if not depth:
            return leaf()
        return self.rule(
            leaf,
            *[lambda: self.combination(inner)] * 3,
            lambda: f"np.where({self.mask(shape)}, {inner()}, {self.rule(inner, self.number)})",
            lambda: self.pick("{}.copy()", "{}[::-1]", "np.tanh(np.cumsum({}, axis=0))").format(inner()),
            broadcast,
            product,
            along_axis,
            concatenated,
            gathered,
        )
