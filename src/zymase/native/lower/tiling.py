"""Runs a group of array ops a few rows at a time, so that its large temporaries stay in the cache.

A group follows one axis through elementwise ops, views and reductions. It often spans both sweeps of a
gradient, whose rows are then differentiated right after they are computed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from zymase.ir import build, ops
from zymase.ir.analysis import reachable
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Effect, Op, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.native import scalars
from zymase.native.kinds import goes_to_numpy, keeps_order
from zymase.native.lower import complexes
from zymase.native.own_ops import unset
from zymase.native.plan.fusion import lazy_values

_LARGE_BYTES = 1 << 20
_TILE_BYTES = 192 << 10
_MAKERS = (ops.BROADCAST, ops.REDUCE)


def _bytes(value: Value) -> int:
    return (value.type.static_size or 0) * value.dtype.itemsize


def tile(function: Block) -> Block:
    """Return the function itself if it has nothing to tile."""
    if not any(_bytes(value) >= _LARGE_BYTES for op in function.walk() for value in op.results):
        return function
    tiler = _Tiler(lazy_values(function))
    tiled = tiler.copy_function(function)
    return tiled if tiler.has_tiled else function


def _space(op: Op) -> Value:
    """Return the value whose axes `op` loops over."""
    return op.operands[0] if op.definition is ops.REDUCE else op.result


def _result_axis(op: Op, axis: int) -> int | None:
    if op.definition is not ops.REDUCE:
        return axis
    return None if axis in op.attrs["axes"] else ops.other_axes(_space(op).rank, op.attrs["axes"]).index(axis)


def _operand_axes(op: Op, axis: int) -> list[int | None] | None:
    """Return the axis of each operand that runs along an axis of the op's space, if the op can be split there."""
    rest: list[int | None] = [None] * (len(op.operands) - 1)
    if goes_to_numpy(op) or op.definition is ops.CALL or (keeps_order(op) and axis in op.attrs["axes"]):
        return None
    if isinstance(op.definition, ops.Elementwise) or op.definition is ops.REDUCE:
        return [axis] * len(op.operands)
    match op.definition:
        case ops.BROADCAST:
            return [op.attrs["axes"].index(axis) if axis in op.attrs["axes"] else None, *rest]
        case ops.TRANSPOSE:
            return [op.attrs["order"][axis]]
        case ops.SLICE:
            window = ops.window_of(op)
            source = [k for k, span in enumerate(window) if span.step][axis]
            return [source, *rest] if window[source] == (0, op.operands[0].shape[source], 1) else None
        case ops.UPDATE | ops.ACCUMULATE:
            window = ops.window_of(op)
            is_whole = window[axis] == (0, op.result.shape[axis], 1)
            return (
                [axis, len(ops.window_shape(window[:axis])), *rest[1:]] if is_whole and _visits_its_array(op) else None
            )
    return None


def _visits_its_array(write: Op) -> bool:
    """A tiled write copies its array. That costs nothing more if it covers most of it, or if that is being computed."""
    first = write.operands[0]
    while earlier := first.made_by(ops.UPDATE, ops.ACCUMULATE):
        first = earlier.operands[0]
    is_fresh = bool(first.op and isinstance(first.op.definition, ops.Elementwise)) or first.made_by(*_MAKERS)
    return bool(is_fresh) or 2 * _bytes(write.operands[1]) >= _bytes(write.result)


class _Group:
    """`axes` maps each op of the group to its tiled axis. The `late` ops must wait for the whole loop."""

    def __init__(self, pending: Sequence[Op], seed: Op, axis: int) -> None:
        self.axes: dict[Op, int] = {}
        self.early: list[Op] = []
        self.late: list[Op] = []
        candidates, tiled, waiting = _connected(pending, seed, axis), dict[Value, int](), set[Value]()
        blocked = False
        for op in pending:
            blocked = blocked or (op.effect >= Effect.CHECK and not waiting.isdisjoint(op.inputs))
            wanted = _operand_axes(op, candidates[op]) if op in candidates and not blocked else None
            if wanted and all(
                x not in waiting or tiled.get(x, -1) == k for x, k in zip(op.operands, wanted, strict=True)
            ):
                self.axes[op] = candidates[op]
                if (kept := _result_axis(op, candidates[op])) is not None:
                    tiled[op.result] = kept
            elif blocked or not waiting.isdisjoint(op.inputs):
                self.late.append(op)
            else:
                self.early.append(op)
                continue
            waiting.update(op.results)

    def reached_from(self, values: set[Value], lazy: set[Value]) -> set[Value]:
        """Return some values, and all that the group's lazy ones among them are computed from."""
        return reachable(values, lambda x: x.op.operands if x.op and x.op in self.axes and x in lazy else ())


def _connected(pending: Sequence[Op], seed: Op, axis: int) -> dict[Op, int]:
    """Follow an axis from an op to all the producers and users that it runs through."""
    own, users = set(pending), defaultdict[Value, list[Op]](list)
    for op in pending:
        for x in op.operands if len(op.results) == 1 and not op.regions else ():
            users[x].append(op)
    found, queue = {seed: axis}, [seed]
    for op in queue:
        pairs = [
            *zip(op.operands, _operand_axes(op, found[op]) or (), strict=False),
            (op.result, _result_axis(op, found[op])),
        ]
        for value, along in pairs:
            for other in () if along is None else (*filter(own.__contains__, [value.op]), *users[value]):
                if other and other not in found and (fit := _axis_through(other, value, along)) is not None:
                    found[other] = fit
                    queue.append(other)
    return found


def _axis_through(op: Op, value: Value, along: int | None) -> int | None:
    """Find the axis of an op's space that runs along an axis of one of its operands, or of its result."""
    for axis in range(_space(op).rank if len(op.results) == 1 and not op.regions else 0):
        wanted = _operand_axes(op, axis)
        if wanted and (value, along) in (*zip(op.operands, wanted, strict=True), (op.result, _result_axis(op, axis))):
            return axis
    return None


class _Tiler(Copier):
    def __init__(self, lazy: set[Value]) -> None:
        super().__init__()
        self.lazy = lazy
        self.has_tiled = False

    def copy_ops(self, block: Block) -> None:
        self._copy(block.ops, set(block.results))

    def _copy(self, pending: Sequence[Op], needed_after: set[Value]) -> None:
        large = [op for op in pending if len(op.results) == 1 and not op.regions and self._is_large(op.result)]
        tried: set[Op] = set()
        for seed in sorted(large, key=lambda op: -_bytes(op.result)):
            outermost = next((axis for axis, n in enumerate(seed.result.shape) if n != 1), 0)
            if seed in tried or (axis := _axis_through(seed, seed.result, outermost)) is None:
                continue
            group = _Group(pending, seed, axis)
            tried.update(group.axes)
            outside = needed_after.union(*(op.inputs for op in group.late))
            remade = group.reached_from(outside, self.lazy)
            if any(self._is_large(op.result) and op.result not in remade for op in group.axes):
                self.has_tiled = True
                self._copy(group.early, outside.union(*(op.inputs for op in group.axes)))
                self._loop(group, [op for op in group.axes if op.result in remade - self.lazy])
                self._copy([*(op for op in group.axes if op.result in self.lazy & remade), *group.late], needed_after)
                return
        super().copy_ops(Block((), list(pending)))

    def _is_large(self, value: Value) -> bool:
        return value not in self.lazy and _bytes(value) >= _LARGE_BYTES

    def _loop(self, group: _Group, outputs: list[Op]) -> None:
        seed, axis = next(iter(group.axes.items()))
        rows = _space(seed).shape[axis]
        assert isinstance(rows, int)
        stored = sum(_bytes(op.result) for op in group.axes if op.result not in self.lazy)

        def start(op: Op) -> Value:
            dtype, shape = self.type(op.result.type)
            if _result_axis(op, group.axes[op]) is not None:
                return unset(Type(dtype, shape))
            combine = op.attrs["combine"]
            return build.full(Type(scalars.running_dtype(combine, dtype), shape), ops.identity_of(combine, dtype))

        def step(span: Span, *so_far: Value) -> list[Value]:
            tiles: dict[Value, Value] = {}
            for op, axis in group.axes.items():
                current().position = op.position
                tiles[op.result] = self._tile_of(op, axis, span, tiles)
            return [
                build.apply(op.attrs["combine"], whole, complexes.convert(tiles[op.result], whole.dtype))
                if (kept := _result_axis(op, group.axes[op])) is None
                else build.update(whole, tiles[op.result], build.along(whole.shape, kept, span))
                for op, whole in zip(outputs, so_far, strict=True)
            ]

        results = build.in_chunks(rows, max(rows * _TILE_BYTES // stored, 1), list(map(start, outputs)), step)
        for op, result in zip(outputs, results, strict=True):
            self.new[op.result] = complexes.convert(result, op.result.dtype)

    def _tile_of(self, op: Op, axis: int, span: Span, tiles: dict[Value, Value]) -> Value:
        def part(x: Value, along: int | None) -> Value:
            if along is None or x in tiles:
                return tiles.get(x) or self[x]
            return build.read(self[x], build.along(self[x].shape, along, span))

        wanted = _operand_axes(op, axis) or []
        operands = list(map(part, op.operands, wanted))
        if op.definition is ops.BROADCAST:
            operands[1 + axis] = as_value(span.size)
        elif op.definition is ops.SLICE:
            operands[1 + op.operands[0].rank + axis] = as_value(span.size)
        return build.emit(op.definition, *operands, **op.attrs)
