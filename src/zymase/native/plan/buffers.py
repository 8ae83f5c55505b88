"""Decides which ops work in place, and when each buffer is released.

A stored array owns a buffer. A write, a loop's entry and a yield each *take* an array: they keep its
buffer if nothing reads it afterwards, and fill a new one otherwise.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

from zymase.ir import ops
from zymase.ir.analysis import reachable, unreshaped
from zymase.ir.core import Block, Constant, Op, Value
from zymase.ir.ranges import Ranges
from zymase.native.kinds import goes_to_numpy, machine_code_of
from zymase.native.own_ops import OVERLAY
from zymase.native.plan.access import Access, Survey, whole
from zymase.native.plan.fusion import lazy_values
from zymase.native.plan.layouts import choose_layouts
from zymase.native.plan.storage import on_stack

Taker: TypeAlias = "Op | Block"


def _taken(taker: Taker) -> Sequence[Value]:
    if isinstance(taker, Block):
        return taker.results
    if taker.definition in ops.LOOPS:
        return taker.operands[1:]
    if callee := machine_code_of(taker):
        return [taker.operands[k] for k in callee.written]
    return taker.operands[:1] if taker.definition in ops.WRITES and not goes_to_numpy(taker) else ()


def _read(op: Op) -> Sequence[Value]:
    """A length is in a register, which outlives the buffer."""
    return () if op.definition is ops.LENGTH else op.inputs


class BufferPlan:
    """The plan for one function, which may overwrite the `donated` parameters.

    `moves` holds the (taker, slot) pairs that keep their buffer. `released` lists what dies after each op,
    or on entry to each block; `left_over` what a block still owns after its yield. `reuses` maps an op to the
    array that it writes its result over.
    """

    def __init__(self, function: Block, donated: Collection[Value] = ()) -> None:
        self.lazy = lazy_values(function)
        self.moves: set[tuple[Taker, int]] = set()
        self.released: dict[Taker, list[Value]] = defaultdict(list)
        self.left_over: dict[Block, list[Value]] = {}
        self._ranges = Ranges()
        self.reuses: dict[Op, Value] = {}
        self._protect(function)
        self.layouts = choose_layouts(function, self.lazy, donated)
        self._assign(function, set(donated))

    def home(self, value: Value) -> Value:
        """Return the array whose buffer a lazy reshape lies over."""
        while value in self.lazy and (op := value.made_by(ops.RESHAPE)):
            value = op.operands[0]
        return value

    def copies(self, function: Block) -> list[tuple[Taker, Value]]:
        """List each stored array that is copied whole, with the op or block that copies it."""
        takers: list[Taker] = [*function.walk(), *(region for op in function.walk() for region in op.regions)]
        pairs = ((t, x) for t in takers for slot, x in enumerate(_taken(t)) if (t, slot) not in self.moves)
        return [(taker, x) for taker, x in pairs if x.shape and self.home(x) not in self.lazy]

    def origin(self, value: Value, block: Block) -> Value | None:
        """Follow a buffer back to the value that first had it, if it is the same buffer on every run."""
        own = set(block.ops)
        while (op := (value := self.home(value)).op) in own and op:
            slot = op.results.index(value)
            if op.regions:
                origins = {self.yielded_origin(region, slot) for region in op.regions}
                if op.definition is ops.IF:
                    source = origins.pop()
                    return None if origins or source is None else self.origin(source, block)
                if origins != {op.regions[0].args[1 + slot]}:
                    return None
            if op not in self.reuses and (op, slot) not in self.moves:
                break
            value = self.reuses.get(op) or _taken(op)[slot]
        return value

    def yielded_origin(self, region: Block, slot: int) -> Value | None:
        origin = self.origin(region.results[slot], region) if (region, slot) in self.moves else None
        return None if origin and origin.op in region.ops else origin

    def _cone(self, values: Iterable[Value]) -> set[Value]:
        """Return the arrays that reading `values` reaches: lazy ones, and the stored ones under them."""
        found = reachable(values, lambda v: v.op.operands if v.op and v in self.lazy else ())
        return {value for value in found if value.shape and not isinstance(value, Constant)}

    # A lazy array must not outlive the buffer under it

    def _overwritten_by(self, op: Op) -> Iterator[Value]:
        yield from (unreshaped(x) for x in _taken(op) if x.shape)
        for region in op.regions if op.definition is ops.IF else ():
            yield from (unreshaped(x) for x in region.results if x.shape)
            for inner in region.ops:
                yield from self._overwritten_by(inner)

    def _protect(self, block: Block) -> None:
        last_use = {x: place for place, op in enumerate(block.ops) for x in _read(op)}
        last_use.update(dict.fromkeys(block.results, len(block.ops)))
        lazy_users: dict[Value, list[Value]] = defaultdict(list)
        for place, op in enumerate(block.ops):
            for target in self._overwritten_by(op):
                if target not in self.lazy and last_use.get(target, place) <= place:
                    users = reachable([target], lambda v: (u for u in lazy_users[v] if u in self.lazy)) - {target}
                    for user in sorted(users, key=lambda value: value.serial):
                        outlives = last_use.get(user, 0) > place or (bool(op.regions) and user in op.captures)
                        if outlives and target in self._cone([user]):
                            self._store(user, target)
            if op.definition in ops.WRITES and _taken(op):
                self._protect_from_own_write(op)
            for region in op.regions:
                self._protect(region)
            if len(op.results) == 1 and op.result in self.lazy:
                for x in op.operands:
                    lazy_users[x].append(op.result)

    def _store(self, value: Value, target: Value) -> None:
        while (spread := value.made_by(ops.BROADCAST)) and spread.operands[0] is not target:
            value = spread.operands[0]
        self.lazy.discard(value)

    def _protect_from_own_write(self, write: Op) -> None:
        target = self.home(write.operands[0])
        for x in write.operands[1:]:
            if target not in self.lazy and x in self.lazy and self._clashes(x, write, tuple(range(x.rank)), set()):
                self._store(x, target)

    def _clashes(self, value: Value, write: Op, axes: ops.Axes | None, seen: set[tuple[Value, object]]) -> bool:
        """Tell whether computing `value` could read an element that `write` has already changed.

        If it is read at the very position that is being written, `axes` says which of its axes each of the part's is.
        """
        op = value.op
        if value not in self.lazy or op is None or (value, axes) in seen:
            return value is self.home(write.operands[0])
        seen.add((value, axes))
        if op.definition is ops.SLICE and op.operands[0] is write.operands[0] and "steps" in write.attrs:
            windows, aligned = (ops.window_of(op), ops.window_of(write)), axes == tuple(range(value.rank))
            return not ((aligned and self._ranges.same_window(*windows)) or self._ranges.disjoint(*windows))
        if axes is not None and op.definition is ops.TRANSPOSE:
            axes = tuple(op.attrs["order"][axis] for axis in axes)
        elif not isinstance(op.definition, ops.Elementwise):
            axes = None
        return any(self._clashes(x, write, axes, seen) for x in op.operands)

    # Ownership

    def _spent_input(self, op: Op, dying: list[Value]) -> Value | None:
        """Find an array that an op can write its result over, as it reads no element but the one being written."""
        if not (isinstance(op.definition, ops.Elementwise) or op.definition is OVERLAY) or goes_to_numpy(op):
            return None
        result = op.result
        fits = [x for x in dying if x.type == result.type and self.layouts.get(x) == self.layouts.get(result)]
        if not fits or on_stack(result.type):
            return None
        accesses = Survey(op, result, self.lazy).accesses
        strays = {self.home(x.array) for x in accesses if x != Access(self.home(x.array), whole(result))}
        return min(set(fits) - strays, key=lambda value: value.serial, default=None)

    def _assign(self, block: Block, owned: set[Value], successors: Sequence[Value] = ()) -> None:
        """The block yields to its `successors`, if it is a region."""
        running = [op for op in block.ops if self.lazy.isdisjoint(op.results)]
        last_read: dict[Value, Taker] = {x: op for op in running for x in self._cone(_read(op))}
        last_read.update(dict.fromkeys(self._cone(block.results), block))

        def release_after(taker: Taker, candidates: Iterable[Value]) -> None:
            dead = [x for x in candidates if x in owned and last_read.get(x, taker) is taker]
            self.released[taker] += sorted(dead, key=lambda value: value.serial)
            owned.difference_update(dead)

        def take(taker: Taker, still_read: Collection[Value]) -> None:
            heirs = successors if isinstance(taker, Block) else taker.results
            for slot, value in enumerate(_taken(taker)):
                x = self.home(value)
                same_place = on_stack(x.type) == on_stack(value.type)
                same_place &= self.layouts.get(x) == (self.layouts.get(heirs[slot]) if heirs else None)
                if x in owned and last_read[x] is taker and x not in still_read and same_place:
                    self.moves.add((taker, slot))
                    owned.remove(x)

        release_after(block, [x for x in owned if x not in last_read])
        for op in running:
            inputs = self._cone(_read(op))
            if op.definition is ops.IF:
                handed = {x for x in inputs & owned if last_read[x] is op}
                owned -= handed
                for region in op.regions:
                    self._assign(region, set(handed), op.results)
            elif op.regions:
                take(op, self._cone(op.captures))
                self._assign(op.regions[0], {x for x in op.regions[0].args if x.shape}, op.results)
            elif callee := machine_code_of(op):
                take(op, [self.home(x) for k, x in enumerate(op.operands) if k not in callee.written])
            elif reused := self._spent_input(op, [x for x in inputs & owned if last_read[x] is op]):
                self.reuses[op] = reused
                owned.remove(reused)
            else:
                take(op, [self.home(x) for x in op.operands[1:] if x not in self.lazy or x.made_by(ops.RESHAPE)])
            owned.update(x for x in op.results if x.shape)
            release_after(op, {*inputs, *op.results})
        take(block, ())
        self.left_over[block] = sorted(owned, key=lambda value: value.serial)


def copies_in_loops(function: Block) -> list[tuple[Op, Value]]:
    """List each array that is copied whole on every trip of a loop, with the op that takes it or whose region does."""
    owners: dict[Taker, Op] = {}
    for loop in (op for op in function.walk() if op.definition in ops.LOOPS):
        owners[loop.regions[0]] = loop
        for op in loop.regions[0].walk():
            owners[op] = op
            owners.update(dict.fromkeys(op.regions, op))
    return [(owners[taker], x) for taker, x in BufferPlan(function).copies(function) if taker in owners]
