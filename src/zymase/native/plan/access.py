"""How a loop nest walks through memory, which decides the axis that runs in SIMD lanes and where it is split."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from zymase.ir import ops
from zymase.ir.core import DType, Op, Shape, Value
from zymase.llvm import host
from zymase.native.own_ops import OVERLAY
from zymase.native.plan.storage import Layouts, axes_in_memory

LONGEST_UNROLLED = 4

# Costs, with one operation on a vector as 1.
_COST_OF_A_STEP = 2
_COST_OF_A_LONE_ELEMENT = 1.5
_COST_OF_A_STORE = 2
_COST_OF_A_FOLD = 10
COST_OF_A_FAR_ELEMENT = 6
MOST_LINES_KEPT = 128
_LEAST_WIDE = 2**17


class Link(NamedTuple):
    """An array's position along one axis is `step` times that of the nest's `axis`, plus `offset` if known."""

    axis: int
    step: int = 1
    offset: int | None = 0

    def moved(self, start: object, step: int) -> Link:
        offset = start + self.offset * step if isinstance(start, int) and self.offset is not None else None
        return Link(self.axis, self.step * step, offset)


Links: TypeAlias = tuple[Link | None, ...]


class Walk(NamedTuple):
    """The axes of a nest along which an address moves, and the one along which it moves by one element.

    Any other step through a `wide` array leads to another line of the cache.
    """

    axes: frozenset[int]
    in_order: int | None
    wide: bool = False


class Access(NamedTuple):
    """How a nest reaches an array in memory. Along the `indirect` axes it follows positions that are data."""

    array: Value
    links: Links
    indirect: frozenset[int] = frozenset()

    def walk(self, last: int | None = None) -> Walk:
        """`last` is the array's axis whose elements are adjacent, if it is not stored in C order."""
        last = last_axis(self.array) if last is None else last
        link = self.links[last]
        in_order = link.axis if link and abs(link.step) == 1 else None
        return Walk(
            frozenset(link.axis for link in self.links if link) | self.indirect, in_order, is_wide(self.array, last)
        )

    def runs_on(self, outer: int, inner: int, extent: int, last: int | None) -> bool:
        """Tell whether going on past the `extent` of the axis `inner` leads to the next position of `outer`."""
        order = axes_in_memory(self.array.rank, last)
        found = {link.axis: (k, link.step) for k, axis in enumerate(order) if (link := self.links[axis])}
        if outer not in found or inner not in found:
            return outer not in found and inner not in found
        k = found[inner][0]
        return (found[outer], found[inner]) == ((k - 1, 1), (k, 1)) and self.array.shape[order[k]] == extent


def is_tiny(shape: Shape) -> bool:
    """Tell whether a nest is better written out in scalars, which can stay in registers."""
    return all(isinstance(n, int) and n <= LONGEST_UNROLLED for n in shape) and sum(n != 1 for n in shape) <= 2


def last_axis(array: Value) -> int:
    return max((axis for axis, n in enumerate(array.shape) if n != 1), default=0)


def is_wide(array: Value, last: int) -> bool:
    return (array.type.static_size or 0) >= _LEAST_WIDE and array.shape[last] not in range(LONGEST_UNROLLED * 2)


def whole(array: Value) -> Links:
    return tuple(map(Link, range(array.rank)))


def through(window: ops.Window, links: Links) -> Links:
    """Link an array to a nest, given the links of a window of it."""
    kept = iter(links)
    along = ((span, next(kept) if span.step else None) for span in window)
    return tuple(link and link.moved(span.start, span.step) for span, link in along)


class Survey:
    """Describes a nest that reads `value`, or that computes it by `op` if that is given.

    `cuts` are where overlays start or end on each axis. The position on a `counted` axis is more than an address.
    """

    def __init__(self, op: Op | None, value: Value, lazy: set[Value]) -> None:
        self.accesses: list[Access] = []
        self.cuts: list[set[int]] = [set() for _ in value.shape]
        self.counted: set[int] = set()
        self.dtypes: set[DType] = set()
        self.work = 0
        self.has_inner_loop = False
        self._lazy, self._seen = lazy, set[Access]()
        self._visit(Access(value, whole(value)), op)

    @property
    def lanes(self) -> int:
        """How many elements fill a register, or 1 if they are left to LLVM's own vectoriser."""
        if self.has_inner_loop:
            return 1
        floats = [ops.real_dtype(dtype).itemsize for dtype in self.dtypes if dtype.kind in "fc"]
        return host.vector_bytes() // max(2, *(floats or (dtype.itemsize for dtype in self.dtypes)))

    def _visit(self, access: Access, op: Op | None = None) -> None:
        x, links, _ = access
        if access in self._seen or not x.shape:
            return
        self._seen.add(access)
        self.dtypes.add(x.dtype)
        op = op or (x.op if x in self._lazy else None)
        if op is None or op.definition is ops.RESHAPE:
            self.accesses.append(access)
            return
        self.work += getattr(op.definition, "cost", 0)
        self.has_inner_loop |= op.definition is ops.POW and x.kind != "f"
        if op.definition in (OVERLAY, ops.IOTA):
            self.counted.update(link.axis for link in links if link)
        if op.definition is OVERLAY:
            self._note_cuts(op, links)
        for inner in _operand_accesses(op, access):
            self._visit(inner)

    def _note_cuts(self, op: Op, links: Links) -> None:
        for link, start, size in zip(links, op.attrs["corner"], op.operands[1].shape, strict=True):
            if link and link.offset is not None and abs(link.step) == 1:
                edges = (start, start + size)
                self.cuts[link.axis].update((edge - link.offset) * link.step + (link.step < 0) for edge in edges)

    def can_merge(self, outer: int, inner: int, extent: int, layouts: Layouts) -> bool:
        """Tell whether one loop can run over two neighbouring axes, of which the inner one has `extent`."""
        runs_on = (x.runs_on(outer, inner, extent, layouts.get(x.array)) for x in self.accesses)
        return self.counted.isdisjoint((outer, inner)) and all(runs_on)


def _operand_accesses(op: Op, access: Access) -> Sequence[Access]:
    first, (_, links, indirect) = op.operands[0], access
    match op.definition:
        case ops.SLICE:
            return [Access(first, through(ops.window_of(op), links), indirect)]
        case ops.BROADCAST:
            return [Access(first, tuple(links[axis] for axis in op.attrs["axes"]), indirect)]
        case ops.TRANSPOSE:
            return [Access(first, tuple(links[op.attrs["order"].index(k)] for k in range(first.rank)), indirect)]
        case ops.GATHER:
            positions = op.operands[1:]
            rank = positions[0].rank
            followed = indirect.union(link.axis for link in links[:rank] if link)
            source = Access(first, (*[None] * len(positions), *links[rank:]), followed)
            return [source, *(Access(p, links[:rank], indirect) for p in positions)]
    if op.definition is OVERLAY:
        inside = tuple(link and link.moved(-start, 1) for link, start in zip(links, op.attrs["corner"], strict=True))
        return [Access(first, links, indirect), Access(op.operands[1], inside, indirect)]
    return [Access(x, links, indirect) for x in op.operands]


def cheapest_axis(
    survey: Survey, walks: Sequence[Walk], target: Walk, sizes: Sequence[int], reduced: Sequence[int] = ()
) -> tuple[float, int]:
    """Choose the axis to run in lanes, the last of any equals. Return the whole nest's cost, then that axis."""
    lanes, terms = survey.lanes, max(math.prod(sizes[k] for k in reduced), 1)

    def cost(axis: int) -> float:
        n = max(sizes[axis], 1)

        def touch(walk: Walk) -> float:
            each = COST_OF_A_FAR_ELEMENT if walk.wide and n > MOST_LINES_KEPT else _COST_OF_A_LONE_ELEMENT
            return 1 if axis == walk.in_order or axis not in walk.axes else min(n, lanes) * each

        memory = sum(map(touch, walks)) + _COST_OF_A_STORE * touch(target) / terms * (axis not in reduced)
        folds = _COST_OF_A_FOLD * n / terms if axis in reduced else 0
        row = math.ceil(n / lanes) * (_COST_OF_A_STEP + survey.work + memory) + _COST_OF_A_STEP + folds
        # An inner axis walks memory in better order than this model can see.
        return row * math.prod(sizes) / n * 1.1 ** (len(sizes) - axis - 1)

    return min((cost(axis), axis) for axis in range(len(sizes)))
