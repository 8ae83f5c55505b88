"""Gives every array constant extents, as StableHLO needs.

An array with a run-time extent is stored at that extent's bound. What lies past the extent is arbitrary, so an op
that would mix it in masks it first. A growable array becomes a buffer and a length.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, TypeVar

from zymase.errors import Position, ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.analysis import flows, reachable
from zymase.ir.builder import Builder, current
from zymase.ir.copier import Copier
from zymase.ir.core import GROWING, Block, Extent, Op, OpDef, Type, Value, as_extent, as_value, unique
from zymase.stablehlo.export.intervals import Intervals, Length

_NO_BOUND = 2**30  # A bound this high is that of a 32-bit integer, and says nothing.
_MOST_PADDED_BYTES = 2**33
_UNBOUNDED = "StableHLO needs a bound on the size of every array and list, and none can be found for this one"

Rule: TypeAlias = Callable[["Padder", Op], "Value | Sequence[Value]"]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[OpDef, Rule] = {}
"""Each emits the padded results of an op that has a run-time extent somewhere."""


def pads(*definitions: OpDef) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(definitions, rule))
        return rule

    return register


class Unbounded(ZymaseError):
    """An array has no bound on its size that is of any use."""

    @classmethod
    def at(cls, position: Position | None, cause: str) -> ZymaseError:
        advice = 'fill an array of fixed size, cap the size with min(), or use backend="native"'
        return located(cls(f"{cause}; {advice}"), position)


class Outgrown(ZymaseError):
    """An extent has passed the bound that was guessed for it. The argument is that extent."""


def _is_static(values: Iterable[Value]) -> bool:
    return all(x.type.static_shape is not None for x in values)


def _has_room(x: Value, shape: Sequence[int]) -> bool:
    return math.prod(shape) * x.dtype.itemsize <= _MOST_PADDED_BYTES


def result_extents(function: Block) -> tuple[Value, ...]:
    return unique(n for x in function.results for n in x.type.run_time_extents)


def pad_function(function: Block, guess: int | None = None) -> Block:
    """Pad a function whose parameters have constant extents. Its `result_extents` become further results.

    An extent with no bound, or with one that would make some array too large, is refused unless there is a `guess`.
    That is then checked at run time.
    """
    if all(_is_static(op.results) for op in function.walk()):
        return function
    padder = Padder(function, guess)

    def body(*args: Value) -> list[Value]:
        return padder.copy_block(function, args) + padder.all(result_extents(function))

    return Builder().function(padder.parameters(function.args), body)


class Padder(Copier):
    """Maps each value to its padded form, and each growable one to a length as well."""

    def __init__(self, function: Block, guess: int | None = None) -> None:
        super().__init__()
        self.intervals, self.guess = Intervals(function), guess
        self.lengths: dict[Value, Value] = {}
        self._versions: dict[Value, set[Value]] = {}
        self._neighbours: dict[Value, list[Value]] = defaultdict(list)
        for source, target in (pair for op in function.walk() for pair in flows(op)):
            if source.type.growable and target.type.growable:
                self._neighbours[source].append(target)
                self._neighbours[target].append(source)
        self._too_loose: set[Value] = set()
        if guess is not None:
            self._too_loose = {part for op in function.walk() for x in op.results for part in self._loose_parts(x)}

    def _loose_parts(self, x: Value) -> list[Value]:
        """Return what must be guessed if an array is too large at its bounds: itself if it grows, or its extents."""
        if x.type.static_shape is not None or _has_room(x, [self._proven(x, n) or 1 for n in x.shape]):
            return []
        return [x] if x.type.growable else x.type.run_time_extents

    def versions(self, array: Value) -> set[Value]:
        """Return all the values that are one growable array at some time, and so share a capacity."""
        if array not in self._versions:
            found = reachable([array], self._neighbours.__getitem__)
            self._versions.update(dict.fromkeys(found, found))
        return self._versions[array]

    def _proven(self, x: Value, n: Extent) -> int | None:
        """Return the bound of one of an array's extents, or None if it has none that is better than the guess."""
        if n == GROWING:
            bound = max(self.intervals[Length(version)].high for version in self.versions(x))
        elif isinstance(n, int):
            return n
        else:
            bound = self.intervals.most(n)
        is_loose = (x if n == GROWING else n) in self._too_loose and bound > (self.guess or 0)
        return None if is_loose or bound >= _NO_BOUND else bound

    def _bound(self, x: Value, n: Extent) -> int:
        if (proven := self._proven(x, n)) is not None:
            return proven
        if self.guess is None:
            raise self._refusal(x, _UNBOUNDED)
        if n != GROWING:
            return self.guess
        # Rows are appended with their padding, which needs room as well.
        appended = (op.operands[1] for version in self.versions(x) if (op := version.made_by(ops.APPEND)))
        return self.guess + max((self._bound(rows, rows.shape[0]) for rows in appended), default=0)

    def bounds(self, x: Value) -> tuple[int, ...]:
        if (static := x.type.static_shape) is not None:
            return static
        shape = tuple(self._bound(x, n) for n in x.shape)
        if not _has_room(x, shape):
            raise self._refusal(x, f"XLA needs room for this array at its largest, but {shape} is too large")
        return shape

    def _refusal(self, x: Value, cause: str) -> ZymaseError:
        appends = (op for version in self.versions(x) if (op := version.made_by(ops.APPEND)))
        last = max(appends, key=lambda op: op.result.serial, default=None)
        return Unbounded.at(last.position if last else current().position, cause)

    def _check_guess(self, x: Value, n: Extent, size: Extent) -> None:
        if self._proven(x, n) is None and self.guess is not None:
            build.check(build.le(as_value(size), self.guess), Outgrown, size)

    def extent(self, x: Value, axis: int) -> Extent:
        """Return how much of an axis is in use."""
        n = x.shape[axis]
        return as_extent(self.lengths[x]) if n == GROWING else self.shape((n,))[0]

    def in_use(self, x: Value, axes: Iterable[int] | None = None) -> Value | None:
        """Return the mask of the elements that are not padding along `axes`, or None if none are."""
        shape, mask = self.bounds(x), None
        for axis in range(x.rank) if axes is None else axes:
            if isinstance(x.shape[axis], Value):
                used = build.lt(build.iota(shape[axis : axis + 1]), as_value(self.extent(x, axis)))
                used = build.broadcast(used, shape, [axis])
                mask = used if mask is None else build.both(mask, used)
        return mask

    def masked(self, x: Value, fill: build.Operand, axes: Iterable[int] | None = None) -> Value:
        mask = self.in_use(x, axes)
        return self[x] if mask is None else build.select(mask, self[x], fill)

    def copy_op(self, op: Op) -> None:
        if op.definition in ops.LOOPS:
            self._copy_loop(op)
        elif op.definition is ops.IF:
            then, otherwise = op.regions
            results = build.branch(self[op.operands[0]], lambda: self._run(then), lambda: self._run(otherwise))
            self._unpack(op.results, results)
        elif isinstance(op.definition, ops.Elementwise) or _is_static((*op.operands, *op.results)):
            super().copy_op(op)
        else:
            self._pad(op)

    def _pad(self, op: Op) -> None:
        """New extents are checked first, as the op may call the host. A new length is known only afterwards."""
        known = {n for x in op.operands for n in x.type.run_time_extents}
        owners = {n: x for x in op.results for n in x.type.run_time_extents if n not in known}
        for n, owner in owners.items():
            self._check_guess(owner, n, self[n])
        made = RULES[op.definition](self, op)
        self.bind(op.results, [made] if isinstance(made, Value) else made)
        if op.definition in (ops.APPEND, ops.EXTEND):
            self._check_guess(op.result, GROWING, self.lengths[op.result])

    def _packed(self, values: Iterable[Value]) -> list[Value]:
        return [part for x in values for part in ((self[x], self.lengths[x]) if x.type.growable else (self[x],))]

    def _unpack(self, values: Iterable[Value], packed: Iterable[Value]) -> None:
        parts = iter(packed)
        for x in values:
            self.new[x] = next(parts)
            if x.type.growable:
                self.lengths[x] = next(parts)

    def _run(self, block: Block, *args: Value) -> list[Value]:
        self._unpack(block.args, args)
        self.copy_ops(block)
        return self._packed(block.results)

    def _copy_loop(self, op: Op) -> None:
        limit, *initial = self._packed(op.operands)
        self._unpack(op.results, build.loop(limit, initial, lambda *xs: self._run(op.regions[0], *xs), op.definition))

    def blank(self, x: Value) -> Value:
        return build.zeros(Type(x.dtype, self.bounds(x)))
