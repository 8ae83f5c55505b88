"""Decides which arrays get memory.

Any other array is lazy: each loop nest that needs one of its elements computes that element on the spot.
An array is stored when computing it again for each reader would cost more than writing it once.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable

from zymase.ir import ops
from zymase.ir.analysis import use_counts
from zymase.ir.core import Block, Op, Value
from zymase.ir.ranges import Ranges
from zymase.native.kinds import FREE, cost_of, goes_to_numpy, is_contiguous, keeps_order
from zymase.native.own_ops import MATMUL, OVERLAY, ROUTINE, UFUNC

_CACHE_BYTES = 256 * 1024
_CACHED_COST = 2
_UNCACHED_COST = 5
_COST_OF_A_STORE = 3  # In loads.
_COST_OF_AN_UNCACHED_STORE = 5
_LONGEST_CHAIN = 64
_MOST_READERS = 16


def _can_be_lazy(op: Op) -> bool:
    fusible = op.definition in (*FREE, ops.GATHER, OVERLAY) or isinstance(op.definition, ops.Elementwise)
    return fusible and bool(op.result.shape) and not goes_to_numpy(op)


def lazy_values(function: Block) -> set[Value]:
    fusion = _Fusion(function)
    fusion.decide(function)
    return fusion.lazy


class _Fusion:
    def __init__(self, function: Block) -> None:
        self.ranges = Ranges()
        self.lazy: set[Value] = set()
        self.work: dict[Value, float] = {}
        # For each array, every way in which some nest reaches it, and how many elements that takes.
        self.readers: dict[Value, dict[Hashable, float]] = defaultdict(dict)
        uses, chain = use_counts(function), dict[Value, int]()
        for op in filter(_can_be_lazy, function.walk()):
            length = 1 + max((chain.get(x, 0) for x in op.operands), default=0)
            if length < _LONGEST_CHAIN or op.definition is ops.BROADCAST:
                self.lazy.add(op.result)
                chain[op.result] = length
                inputs = (self.work[x] if x in self.lazy and uses[x] == 1 else self._touch(x) for x in op.operands)
                self.work[op.result] = cost_of(op) + sum(inputs)

    def _size(self, value: Value) -> int:
        return max(self.ranges.estimate(value.shape), 1)

    def _touch(self, value: Value) -> float:
        """Estimate the cost of loading or storing one element."""
        if spread := value.made_by(ops.BROADCAST):
            return self._touch(spread.operands[0]) / 2
        large = self._size(value) * value.dtype.itemsize > _CACHE_BYTES
        return _UNCACHED_COST if large else _CACHED_COST * bool(value.shape)

    def decide(self, block: Block) -> None:
        """Go through a block backwards, so that every reader of a value is known before it."""
        for value in block.results:
            self._needs_memory(value)
        for op in reversed(block.ops):
            for region in op.regions:
                self.decide(region)
            for value in op.captures if op.regions else ():
                self.readers[value][op] = math.inf
            if len(op.results) == 1 and op.result in self.lazy and self._worth_storing(op):
                self.lazy.remove(op.result)
            self._read_operands(op)

    def _worth_storing(self, op: Op) -> bool:
        readers = self.readers[op.result]
        if op.definition in FREE:
            return False
        # The scalar and SIMD forms of a library function round differently, so it is computed just once.
        if len(readers) > (1 if cost_of(op) >= ops.LIBM_COST else _MOST_READERS):
            return True
        passes = sum(readers.values()) / self._size(op.result)
        touch = self._touch(op.result)
        store = _COST_OF_AN_UNCACHED_STORE if touch == _UNCACHED_COST else _COST_OF_A_STORE
        return passes == math.inf or (passes - 1) * self.work[op.result] > (store + passes) * touch

    def _read_operands(self, op: Op) -> None:
        definition, arrays = op.definition, [x for x in op.operands if x.shape]
        if goes_to_numpy(op) or definition in (ops.RESHAPE, ops.CALL, UFUNC):
            for x in arrays:
                self._needs_contiguous(x)
        elif definition is MATMUL:
            for x in arrays:
                self._needs_rows(x)
        elif keeps_order(op) and self.work.get(arrays[0], 0) >= ops.LIBM_COST:
            self._needs_memory(arrays[0])  # It takes one term at a time, and costly ones are better made in vectors.
        elif definition in ops.LOOPS:
            for x in arrays:
                self._needs_memory(x)
        elif definition is ROUTINE:
            for x in arrays:
                self.readers[x][op] = self._size(x)
        elif definition in ops.WRITES:
            self._needs_memory(arrays[0])
            for x in arrays[1:]:
                self.readers[x][op] = self._size(x)
        elif arrays:
            own = {op: float(self._size(arrays[0] if definition is ops.REDUCE else op.result))}
            for way, count in (self.readers[op.result] if op.result in self.lazy else own).items():
                for x in arrays:
                    aligned = isinstance(definition, ops.Elementwise) or (definition is OVERLAY and x is arrays[0])
                    share = self._size(x) / self._size(op.result) if definition is OVERLAY else 1
                    self.readers[x][way if aligned else (way, op)] = count * share

    def _needs_memory(self, value: Value) -> None:
        """A computed array gets a buffer of its own. A view is copied when that is due."""
        if value.made_by(*FREE):
            self.readers[value][object()] = self._size(value)
        else:
            self.lazy.discard(value)

    def _needs_contiguous(self, value: Value) -> None:
        part = value.made_by(ops.SLICE)
        if part and is_contiguous(part):
            self._needs_contiguous(part.operands[0])
        elif not value.made_by(ops.RESHAPE):
            self.lazy.discard(value)

    def _needs_rows(self, matrix: Value) -> None:
        """BLAS takes a matrix whose rows, or whose columns, are contiguous and evenly spaced."""
        flip = matrix.made_by(ops.TRANSPOSE)
        matrix = flip.operands[0] if flip else matrix
        part = matrix.made_by(ops.SLICE)
        has_rows = part and part.attrs["steps"][-1] == 1 and min(part.attrs["steps"]) >= 0
        self._needs_contiguous(part.operands[0] if part and has_rows else matrix)
