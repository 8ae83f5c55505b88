"""Range analysis: proves inequalities between int64 scalars.

A value is an affine form over atoms. A proof eliminates the newest atom, with what its definition
or an enclosing branch says about it, until only a constant is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from zymase.ir import ops
from zymase.ir.core import GROWING, INDEX, Constant, Counter, Extent, Shape, Type, Value, limits

_INT64 = (-(2**63), 2**63 - 1)
_PROOF_STEPS = 200
_GUESSED_EXTENT = 64
_MODEST = 2**24
_LARGEST_ARRAY = 2**48


@dataclass(frozen=True, slots=True)
class Affine:
    """`offset` plus the sum of `coefficient * atom` over `terms`."""

    offset: int
    terms: dict[Value, int]

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.offset + other, self.terms)
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            if total := terms.pop(atom, 0) + coefficient:
                terms[atom] = total
        return Affine(self.offset + other.offset, terms)

    def __mul__(self, factor: int) -> Affine:
        terms = {atom: coefficient * factor for atom, coefficient in self.terms.items()}
        return Affine(self.offset * factor, terms if factor else {})

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def span(self, interval: Callable[[Value], tuple[int, int]]) -> tuple[int, int]:
        """Return the least and the most that this can be, given the `interval` of each atom."""
        ends = [sorted(k * end for end in interval(atom)) for atom, k in self.terms.items()]
        return self.offset + sum(end[0] for end in ends), self.offset + sum(end[1] for end in ends)


def _atom(value: Value) -> Affine:
    return Affine(0, {value: 1})


class Ranges:
    """Answers questions about integer scalars. Each of `facts` is known not to be negative."""

    def __init__(self) -> None:
        self.facts: list[Affine] = []
        self._known: dict[Value, tuple[Affine, tuple[int, int]]] = {}
        self._steps_left = 0

    def form(self, value: Extent) -> Affine:
        return Affine(value, {}) if isinstance(value, int) else self._analyse(value)[0]

    def interval(self, value: Extent) -> tuple[int, int]:
        """Return constant bounds that hold wherever `value` is defined."""
        return (value, value) if isinstance(value, int) else self._analyse(value)[1]

    def at_most(self, low: Extent | Affine, high: Extent | Affine, gap: int = 0) -> bool:
        """Try to prove `low + gap <= high`."""
        low, high = (x if isinstance(x, Affine) else self.form(x) for x in (low, high))
        self._steps_left = _PROOF_STEPS
        return self._not_negative(high - low - gap)

    def equal(self, a: Extent, b: Extent) -> bool:
        return a == b or self.form(a) == self.form(b)

    def never_wraps(self, combine: ops.Elementwise, a: Extent, b: Extent) -> bool:
        return _fits(_combine_intervals(combine, self.interval(a), self.interval(b)))

    def span_ends(self, span: ops.Span) -> tuple[Affine, Affine]:
        """Return the lowest and the highest position of a span that is not empty."""
        first = self.form(span.start)
        last = first + (self.form(span.size) - 1) * span.step
        return (first, last) if span.step > 0 else (last, first)

    def inside(self, window: ops.Window, shape: Shape) -> bool:
        ends = map(self.span_ends, window)
        return all(
            self.at_most(0, low) and self.at_most(high, n, 1) for (low, high), n in zip(ends, shape, strict=True)
        )

    def disjoint(self, a: ops.Window, b: ops.Window) -> bool:
        pairs = zip(map(self.span_ends, a), map(self.span_ends, b), strict=True)
        return any(self.at_most(p[1], q[0], 1) or self.at_most(q[1], p[0], 1) for p, q in pairs)

    def same_window(self, a: ops.Window, b: ops.Window) -> bool:
        return all(p[1:] == q[1:] and self.equal(p.start, q.start) for p, q in zip(a, b, strict=True))

    def is_modest(self, extent: Extent) -> bool:
        """Tell whether an extent has a bound that says something about its likely value."""
        return self.interval(extent)[1] < _MODEST

    def estimate(self, shape: Shape) -> int:
        """Guess the number of elements of a shape, for cost models."""

        def guess(extent: Extent) -> int:
            low, high = self.interval(extent)
            return max((max(low, 0) + high) // 2, 0) if self.is_modest(extent) else _GUESSED_EXTENT

        return math.prod(guess(n) if n != GROWING else _GUESSED_EXTENT for n in shape)

    def assume(self, condition: Value, holds: bool) -> None:
        """Add the facts that follow from a boolean's being `holds`."""
        op = condition.op
        if op is None:
            return
        if op.definition is ops.NOT:
            self.assume(op.operands[0], not holds)
        elif op.definition is (ops.AND if holds else ops.OR):
            for operand in op.operands:
                self.assume(operand, holds)
        elif op.definition in (ops.LT, ops.LE, ops.EQ, ops.NE) and op.operands[0].type == Type(INDEX):
            low, high = op.operands
            gap = self.form(high) - self.form(low)
            if op.definition in (ops.LT, ops.LE):
                gap -= int(op.definition is ops.LT)
                self.facts.append(gap if holds else gap * -1 - 1)
            elif holds == (op.definition is ops.EQ):
                self.facts += [gap, gap * -1]
            else:
                self.facts += [side - 1 for side in (gap, gap * -1) if self.at_most(0, side)]

    def _analyse(self, value: Value) -> tuple[Affine, tuple[int, int]]:
        # An explicit stack, because unrolled code makes chains longer than Python's own allows.
        pending = [value]
        while value not in self._known:
            top = pending[-1]
            if missing := [x for x in _integer_inputs(top) if x not in self._known]:
                pending += missing
            else:
                self._known[pending.pop()] = self._describe(top)
        return self._known[value]

    def _describe(self, value: Value) -> tuple[Affine, tuple[int, int]]:
        if isinstance(value, Constant):
            number = int(value.data)
            return Affine(number, {}), (number, number)
        op = value.op
        combine = op and (op.attrs["combine"] if op.definition is ops.CHECKED else op.definition)
        if op is None or value.dtype != INDEX or combine not in (ops.ADD, ops.SUB, ops.MUL):
            return _atom(value), self._atom_interval(value)
        (a, range_a), (b, range_b) = map(self._analyse, op.operands)
        low, high = _combine_intervals(combine, range_a, range_b)
        if not _fits((low, high)) and op.definition is not ops.CHECKED:
            return _atom(value), _INT64
        if combine is not ops.MUL:
            form = a + b if combine is ops.ADD else a - b
        else:
            form = a * b.offset if not b.terms else b * a.offset if not a.terms else _atom(value)
        tight_low, tight_high = _INT64 if value in form.terms else form.span(self.interval)
        return form, (max(low, tight_low, _INT64[0]), min(high, tight_high, _INT64[1]))

    def _atom_interval(self, value: Value) -> tuple[int, int]:
        widest = (0, 1) if value.kind == "b" else (int(limits(value.dtype).min), int(limits(value.dtype).max))
        inputs = [self.interval(x) for x in _integer_inputs(value)]
        if isinstance(value, Counter):
            return 0, max(inputs[0][1] - 1, 0)
        match value.op and value.op.definition, inputs:
            case ops.CONVERT, [(low, high)] if widest[0] <= low and high <= widest[1]:
                return low, high
            case ops.SELECT, [_, a, b]:
                return min(a[0], b[0]), max(a[1], b[1])
            case ops.LENGTH, _:
                return 0, _LARGEST_ARRAY
            case definition, _:
                return interval_of(definition, inputs) or widest

    def _not_negative(self, form: Affine) -> bool:
        if form.span(self.interval)[0] >= 0:
            return True
        self._steps_left -= 1
        if not form.terms or self._steps_left < 0:
            return False
        atom = max(form.terms, key=lambda value: value.serial)
        weight = form.terms[atom]
        for fact in self._facts_about(atom):
            known = fact.terms.get(atom, 0)
            if known * weight > 0:
                # Over the integers, form >= 0 is the same as k * form > -k.
                rest = form * abs(known) - fact * abs(weight) + (abs(known) - 1)
                if self._not_negative(rest):
                    return True
        cases = list(self._cases(atom))
        return bool(cases) and all(self._not_negative(form + (case - _atom(atom)) * weight) for case in cases)

    def _facts_about(self, atom: Value) -> Iterator[Affine]:
        """Yield forms that are never negative, and in which `atom` is the newest atom."""
        for fact in self.facts:
            if atom in fact.terms and all(other.serial <= atom.serial for other in fact.terms):
                yield fact
        x = _atom(atom)
        inputs = [self.form(value) for value in _integer_inputs(atom)] if atom.dtype == INDEX else []
        match Counter if isinstance(atom, Counter) else atom.op and atom.op.definition:
            case ops.MAX:
                yield from (x - operand for operand in inputs)
            case ops.MIN:
                yield from (operand - x for operand in inputs)
            case ops.MOD if self._not_negative(inputs[1] - 1):
                yield from (x, inputs[1] - x - 1)
            case ops.FLOOR_DIV if not inputs[1].terms and (divisor := inputs[1].offset) > 0:
                yield from (inputs[0] - x * divisor, x * divisor + (divisor - 1) - inputs[0])
            case kind if kind in (Counter, ops.POSITION):
                yield inputs[-1] - x - 1
        low, high = self.interval(atom)
        yield from (x - low, x * -1 + high)

    def _cases(self, atom: Value) -> Iterable[Affine]:
        """Return forms of which `atom` equals one."""
        op = atom.made_by(ops.MAX, ops.MIN, ops.SELECT)
        return map(self.form, op.operands[-2:]) if op and atom.dtype == INDEX else ()


def _integer_inputs(value: Value) -> list[Value]:
    if isinstance(value, Counter):
        return [value.limit]
    if value.op is None or value.op.regions:
        return []
    return [x for x in value.op.operands if x.kind in "biu" and not x.shape]


def interval_of(definition: object, operands: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    """Bound the result of an op that never wraps around, from the bounds of its operands."""
    match definition, operands:
        case ops.MAX, [a, b]:
            return max(a[0], b[0]), max(a[1], b[1])
        case ops.MIN, [a, b]:
            return min(a[0], b[0]), min(a[1], b[1])
        case ops.POSITION, [_, (_, extent)]:
            return 0, max(min(extent, _LARGEST_ARRAY) - 1, 0)
        case ops.MOD, [_, (low, high)]:
            return min(low + 1, 0), max(high - 1, 0)
        case ops.FLOOR_DIV, [(low, high), (least, most)] if least > 0:
            return min(low // least, low // most), max(high // least, high // most)
    return None


def _combine_intervals(combine: object, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    if combine is ops.MUL:
        products = [x * y for x in a for y in b]
        return min(products), max(products)
    return (a[0] + b[0], a[1] + b[1]) if combine is ops.ADD else (a[0] - b[1], a[1] - b[0])


def _fits(interval: tuple[int, int]) -> bool:
    return _INT64[0] <= interval[0] and interval[1] <= _INT64[1]
