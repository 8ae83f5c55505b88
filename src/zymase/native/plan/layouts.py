"""Chooses, for each stored array, the axis whose elements are adjacent in memory.

A matrix that loops walk by columns is stored by columns, and an array of 3-vectors as three long rows. Arrays that
hand one buffer to each other form a family, which has one layout.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.analysis import flows
from zymase.ir.core import Block, Constant, Op, Value
from zymase.ir.ranges import Ranges
from zymase.native.kinds import VIEWS, goes_to_numpy
from zymase.native.own_ops import MATMUL, ROUTINE, UFUNC, UNSET
from zymase.native.plan import access
from zymase.native.plan.access import Access, Survey
from zymase.native.plan.storage import Layouts, on_stack

_LEAST_SAVING = 2000
_LEAST_SHARE_SAVED = 0.1
_COST_OF_A_MISS = 2
_LEAST_SIZE_TO_MISS = 4096
_SHORT = 8
_ROUNDS = 2


class _Nest(NamedTuple):
    """A nest that runs `times` in all."""

    survey: Survey
    sizes: list[int]
    times: float
    target: Access
    reduced: Sequence[int] = ()


def choose_layouts(function: Block, lazy: set[Value], donated: Collection[Value]) -> Layouts:
    """Return the arrays that are not in C order. A parameter or constant among them is copied on entry."""
    return _Chooser(function, lazy, donated).choose()


def _cost_of_a_miss(x: Value) -> float:
    return access.COST_OF_A_FAR_ELEMENT if access.is_wide(x, access.last_axis(x)) else _COST_OF_A_MISS


class _Chooser:
    def __init__(self, function: Block, lazy: set[Value], donated: Collection[Value]) -> None:
        self.lazy, self.ranges = lazy, Ranges()
        self.inputs = set(function.args)
        self.leaders: dict[Value, Value] = {}
        self.pinned = set(donated)
        self.nests: list[_Nest] = []
        self.single_reads: list[tuple[Value, int, float]] = []  # An array, the axis that moves fastest, how often.
        self.last: dict[Value, int] = {}
        self._collect(function, 1)
        for result in filter(self._has_a_choice, function.results):
            if result in lazy:
                self._copy(result, None, 1)
            else:
                self.single_reads.append((result, access.last_axis(result), self.ranges.estimate(result.shape)))

    def _family(self, value: Value) -> Value:
        while value in self.leaders:
            value = self.leaders[value]
        return value

    def _is_given(self, value: Value) -> bool:
        return value in self.inputs or isinstance(value, Constant)

    def _has_a_choice(self, value: Value) -> bool:
        return sum(n != 1 for n in value.shape) > 1 and not on_stack(value.type) and not value.type.growable

    def _collect(self, block: Block, times: float) -> None:
        for op in block.ops:
            if goes_to_numpy(op) or op.definition in (MATMUL, ROUTINE, UFUNC, ops.CALL, ops.RESHAPE):
                self.pinned.update(x for value in (*op.operands, *op.results) for x in self._under(value))
            elif op.regions:
                trips = self.ranges.estimate(op.operands[:1]) if op.definition in ops.LOOPS else 0.5
                for source, target in flows(op):
                    self._hand_on(source, target, times * (1 if source in op.operands else trips))
                for region in op.regions:
                    self._collect(region, times * trips)
            elif op.definition in ops.WRITES:
                self._hand_on(op.operands[0], op.result, times)
                self._write(op, times)
            elif op.definition is ops.REDUCE:
                kept = tuple(map(access.Link, ops.other_axes(op.operands[0].rank, op.attrs["axes"])))
                self._add(None, op.operands[0], times, Access(op.result, kept) if kept else None, op.attrs["axes"])
            elif op.definition is ops.SLICE and not op.result.shape:
                self._read_one(op, times)
            elif op.results and op.result.shape and op.result not in self.lazy and not op.result.type.growable:
                self._add(op, op.result, times, Access(op.result, access.whole(op.result)))

    def _under(self, value: Value) -> Iterator[Value]:
        yield value
        if value in self.lazy and (view := value.made_by(*VIEWS)):
            yield from self._under(view.operands[0])

    def _hand_on(self, source: Value, target: Value, times: float) -> None:
        if not self._has_a_choice(target):
            return
        if source in self.lazy or self._is_given(source):
            self._copy(source, target, times)
        elif (a := self._family(source)) is not (b := self._family(target)):
            self.leaders[b] = a

    def _copy(self, source: Value, target: Value | None, times: float) -> None:
        if not source.made_by(UNSET):
            self._add(None, source, times, Access(target, access.whole(target)) if target else None)

    def _write(self, op: Op, times: float) -> None:
        part = op.operands[1]
        if op.definition is ops.SCATTER:
            self.pinned.add(op.result)
        elif op.definition in (ops.UPDATE, ops.ACCUMULATE) and not part.shape:
            self._read_one(op, times)
        elif op.definition in (ops.UPDATE, ops.ACCUMULATE):
            self._add(None, part, times, Access(op.result, access.through(ops.window_of(op), access.whole(part))))
        elif part.shape:
            self._add(None, part, times, None)

    def _read_one(self, op: Op, times: float) -> None:
        x = op.operands[0]
        if self._has_a_choice(x) and self.ranges.estimate(x.shape) >= _LEAST_SIZE_TO_MISS:
            starts = (self.ranges.form(span.start) for span in ops.window_of(op))
            _, fastest = max((max((atom.serial for atom in x.terms), default=0), k) for k, x in enumerate(starts))
            self.single_reads.append((x, fastest, times))

    def _add(self, op: Op | None, x: Value, times: float, target: Access | None, reduced: Sequence[int] = ()) -> None:
        """A `target` of None is in C order."""
        if not access.is_tiny(x.shape):
            sizes = [self.ranges.estimate((n,)) for n in x.shape]
            if not target:
                self.pinned.add(in_c_order := Value(x.type))
                target = Access(in_c_order, access.whole(x))
            self.nests.append(_Nest(Survey(op, x, self.lazy), sizes, times, target, reduced))

    def _accesses(self, nest: _Nest) -> list[Access]:
        return [*nest.survey.accesses, nest.target]

    def _cost(self, nest: _Nest) -> tuple[float, int]:
        accesses, sizes, inner = self._accesses(nest), nest.sizes, len(nest.sizes) - 1
        *walks, target = (x.walk(self.last.get(self._family(x.array))) for x in accesses)
        in_c_order = inner and not any(self._family(x.array) in self.last for x in accesses)
        if (
            in_c_order
            and (inner in nest.reduced) == (inner - 1 in nest.reduced)
            and nest.survey.can_merge(inner - 1, inner, sizes[inner], {})
        ):
            sizes = [*sizes[:-2], 1, sizes[-2] * sizes[-1]]
        cost, axis = access.cheapest_axis(nest.survey, walks, target, sizes, nest.reduced)
        return cost * nest.times, axis

    def choose(self) -> Layouts:
        """Try one family at a time, and those of one shape together, and keep each change that saves time."""
        pinned, nests_of = set(map(self._family, self.pinned)), defaultdict[Value, set[int]](set)
        moves: dict[tuple[object, int], list[Value]] = defaultdict(list)

        def propose(array: Value, axis: int) -> None:
            family = self._family(array)
            if self._has_a_choice(array) and family not in pinned and axis != access.last_axis(array):
                for key in (family, array.shape):
                    moves[key, axis] += [family] * (family not in moves[key, axis])

        for number, nest in enumerate(self.nests):
            _, in_lanes = self._cost(nest)
            for x in self._accesses(nest):
                nests_of[self._family(x.array)].add(number)
                in_order = x.walk().in_order
                if in_order is None or nest.sizes[in_order] < _SHORT or in_order != in_lanes:
                    for axis, link in enumerate(x.links):
                        if link and abs(link.step) == 1 and nest.sizes[link.axis] >= _SHORT:
                            propose(x.array, axis)
        for array, axis, _ in self.single_reads:
            propose(array, axis)
        for _ in range(_ROUNDS):
            tried = [self._try(families, axis, nests_of) for (_, axis), families in moves.items()]
            if not any(tried):
                break
        stored = {*self.leaders, *self.last}
        return {x: self.last[self._family(x)] for x in stored if self._family(x) in self.last}

    def _try(self, families: list[Value], axis: int, nests_of: dict[Value, set[int]]) -> bool:
        nests = [self.nests[number] for number in sorted(set().union(*(nests_of[x] for x in families)))]

        def strays(x: Value, fastest: int) -> bool:
            return self.last.get(self._family(x), access.last_axis(x)) != fastest

        def total() -> float:
            misses = sum(times * _cost_of_a_miss(x) for x, fastest, times in self.single_reads if strays(x, fastest))
            copies = (x for x in families if x in self.last and self._is_given(x))
            entry = sum(self.ranges.estimate(x.shape) * _cost_of_a_miss(x) for x in copies)
            return sum(self._cost(nest)[0] for nest in nests) + misses + entry

        before, old = total(), dict(self.last)
        self.last.update(dict.fromkeys(families, axis))
        if before - total() > max(_LEAST_SAVING, _LEAST_SHARE_SAVED * before):
            return True
        self.last = old
        return False
