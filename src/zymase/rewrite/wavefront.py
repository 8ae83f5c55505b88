"""Runs a recurrence over a grid by diagonals, whose cells are independent, so that it can be vectorised.

The matrices are stored skewed meanwhile, with one diagonal in each row. Every cell is computed from the same
values as before, so it keeps its bits. Only a running sum takes its terms in another order.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

from zymase.ir import build, ops
from zymase.ir.analysis import only_updates, versions
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Effect, Extent, Op, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.ir.ranges import Ranges
from zymase.ir.remarks import Topic, remark
from zymase.ir.trips import WINDOWED, Trips

_SHORTEST_SIDE = 32
_STEEPEST = 2
_MOST_GROWTH = 6
_LARGEST_SKEWED_FOR_ONE_SWEEP = 2**19  # Beyond the cache, skewing costs as much as a cheap sweep saves.


class _Cell(NamedTuple):
    """Trip (i, j) reaches the cell (i + row, j + column), once the axes whose `signs` are negative are reversed."""

    row: int
    column: int
    signs: tuple[int, ...]


def skew_recurrences(function: Block) -> Block:
    ranges = Ranges()
    grids = {op: grid for op in function.walk() if (grid := _Grid.of(op, ranges))}
    return _Finder(grids).copy_function(function) if grids else function


def _is_on_scalars(op: Op) -> bool:
    if op.definition not in WINDOWED and not isinstance(op.definition, ops.Elementwise):
        return False
    return not (op.operands[1] if op.definition in ops.WRITES else op.result).shape


def _perfect_nest(loop: Op) -> list[Op]:
    """List a loop and those inside it, while each only computes scalars and hands its state to the next."""
    body = loop.regions[0]
    inner = [op for op in body.ops if op.regions]
    if len(inner) != 1 or inner[0].definition is not ops.FOR:
        return [loop]
    state = {*body.args[1:], *inner[0].results}
    is_plain = all(state.isdisjoint(op.operands) and _is_on_scalars(op) for op in body.ops if not op.regions)
    hands_on = tuple(body.args[1:]) == inner[0].operands[1:] and tuple(body.results) == inner[0].results
    is_private = state.isdisjoint([inner[0].operands[0], *inner[0].captures])
    return [loop, *_perfect_nest(inner[0])] if is_plain and hands_on and is_private else [loop]


class _Grid:
    """The two innermost loops of a perfect nest. Diagonal d holds the trips with `slope * i + j == d`.

    `cells` describes each access to a matrix that is to be skewed, and `matrices` maps those to their signs.
    """

    def __init__(self, nest: list[Op], ranges: Ranges) -> None:
        self.nest, self.ranges = nest, ranges
        self.rows, self.columns = nest[-2:]
        self.body = self.columns.regions[0]
        self.cells: dict[Op, _Cell] = {}
        self.matrices: dict[Value, tuple[int, ...]] = {}
        self.slope = 1

    @staticmethod
    def of(op: Op, ranges: Ranges) -> _Grid | None:
        nest = _perfect_nest(op) if op.definition is ops.FOR and op.effect < Effect.CHECK else []
        grid = _Grid(nest, ranges) if len(nest) > 1 else None
        return grid if grid and grid.is_plain() and grid.find_cells() and grid.pays() else None

    def is_plain(self) -> bool:
        """Tell whether the grid is a rectangle, and its body is straight code on scalars."""
        is_rectangle = self.columns.operands[0] not in set(self.rows.regions[0].values())
        return is_rectangle and all(map(_is_on_scalars, self.body.ops))

    def find_cells(self) -> bool:
        """Find the least slope that keeps the order of any two accesses to one cell, if the trips recur both ways."""
        distances, carried = set[tuple[int, int]](), set[Value]()
        for slot, arg in enumerate(self.body.args[1:]):
            if not arg.shape:
                if not Trips(self.columns).is_a_sum(slot):
                    return False
                continue
            family = set(versions(self.body.results[slot], self.body))
            users = [op for op in self.body.ops if not family.isdisjoint(op.operands)]
            forks = any(op.definition in ops.WRITES and op.result not in family for op in users)
            if forks or not only_updates(self.columns, slot) or not self._add(arg, users):
                return False
            carried |= family
            for write, other in itertools.product((op for op in users if op.definition in ops.WRITES), users):
                a, b = self.cells[write], self.cells[other]
                down, across = a.row - b.row, a.column - b.column
                distances.add(max((down, across), (-down, -across)))
        if any(op.definition in ops.WRITES and op.result not in carried for op in self.body.ops):
            return False
        for matrix in (x for x in self.nest[0].captures if x.rank == 2):
            reads = [op for op in self.nest[0].regions[0].walk() if matrix in op.operands]
            if set(self.body.ops).issuperset(reads):
                self._add(matrix, reads)
        self.slope = max([1, *(-across // down + 1 for down, across in distances if down)])
        return any(down for down, _ in distances) and any(across and not down for down, across in distances)

    def _add(self, matrix: Value, accesses: Sequence[Op]) -> bool:
        cells = {op: cell for op in accesses if (cell := self._cell(op))}
        signs = {cell.signs for cell in cells.values()}
        if len(cells) < len(accesses) or len(signs) != 1:
            return False
        self.cells |= cells
        self.matrices[matrix] = signs.pop()
        return True

    def _cell(self, op: Op) -> _Cell | None:
        shape = op.operands[0].type.static_shape
        if not shape or len(shape) != 2:
            return None
        offsets, signs = [], []
        for span, extent, loop in zip(ops.window_of(op), shape, self.nest[-2:], strict=True):
            form = self.ranges.form(span.start)
            sign = form.terms.get(loop.regions[0].args[0], 0)
            if abs(sign) != 1 or len(form.terms) != 1:
                return None
            offsets.append(form.offset if sign > 0 else extent - 1 - form.offset)
            signs.append(sign)
        return _Cell(offsets[0], offsets[1], tuple(signs))

    def skewed_shape(self, matrix: Value) -> tuple[int, int]:
        """Rows whose length is a multiple of a large power of two would evict each other from the cache."""
        rows, columns = cast("tuple[int, int]", matrix.shape)
        return self.slope * (rows - 1) + columns, rows + 8 * (rows % 32 == 0)

    def pays(self) -> bool:
        rows, columns = (self.ranges.estimate(loop.operands[:1]) for loop in self.nest[-2:])
        largest = max(length * width for length, width in map(self.skewed_shape, self.matrices))
        is_costly = any(getattr(op.definition, "cost", 0) >= ops.LIBM_COST for op in self.body.ops)
        is_worth_skewing = is_costly or len(self.nest) > 2 or largest <= _LARGEST_SKEWED_FOR_ONE_SWEEP
        is_wide = min(rows, columns // self.slope) >= _SHORTEST_SIDE and self.slope <= _STEEPEST
        return is_wide and is_worth_skewing and largest <= _MOST_GROWTH * rows * columns


class _Finder(Copier):
    def __init__(self, grids: dict[Op, _Grid]) -> None:
        super().__init__()
        self.grids = grids

    def copy_op(self, op: Op) -> None:
        if op in self.grids:
            self.bind(op.results, _Skewer(self.grids[op], self).emit())
            for loop in self.grids[op].nest[-2:]:
                remark(Topic.VECTORISED, loop.position, "as a wavefront")
        else:
            super().copy_op(op)


class _Skewer(Copier):
    def __init__(self, grid: _Grid, outer: Copier) -> None:
        super().__init__()
        self.grid = grid
        self.new = {x: outer[x] for x in grid.nest[0].inputs}
        self.initial = outer.all(grid.nest[0].operands[1:])
        self.trip: tuple[Extent, Extent] = (0, 0)  # The diagonal, and the row.

    def emit(self) -> list[Value]:
        grid, carried = self.grid, self.grid.body.args[1:]
        self.new.update((x, self._skewed(self[x], x)) for x in grid.matrices if x not in carried)
        initial = [self._skewed(x, arg) if arg.shape else x for x, arg in zip(self.initial, carried, strict=True)]
        results = self.rebuild(grid.nest[0], [self[grid.nest[0].operands[0]], *initial])
        return [self._upright(x, arg) if arg.shape else x for x, arg in zip(results, carried, strict=True)]

    def _row(self, matrix: Value, i: Value) -> tuple[ops.Window, ops.Window]:
        """Return where row `i` of the grid lies in a matrix, and in its skewed form."""
        (rows, columns), (down, across) = matrix.shape, self.grid.matrices[matrix]
        row = Span(i if down > 0 else build.total(rows, -1, (-1, i)))
        upright = row, Span(0 if across > 0 else build.total(columns, -1), columns, across)
        return upright, (Span(build.total((self.grid.slope, i)), columns, 1), Span(i))

    def _skewed(self, x: Value, like: Value) -> Value:
        def step(i: Value, out: Value) -> list[Value]:
            upright, skewed = self._row(like, i)
            return [build.update(out, build.read(x, upright), skewed)]

        return build.loop(like.shape[0], [build.zeros(Type(x.dtype, self.grid.skewed_shape(like)))], step)[0]

    def _upright(self, x: Value, like: Value) -> Value:
        def step(i: Value, out: Value) -> list[Value]:
            upright, skewed = self._row(like, i)
            return [build.update(out, build.read(x, skewed), upright)]

        return build.loop(like.shape[0], [build.zeros(like.type)], step)[0]

    def rebuild(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        if op is self.grid.rows:
            return self._by_diagonals(*operands)
        if op is self.grid.columns:
            diagonal, i = self.trip
            j = as_value(build.total(diagonal, (-self.grid.slope, i)))
            return self.copy_block(self.grid.body, [j, *operands[1:]])
        if cell := self.grid.cells.get(op):
            diagonal, i = self.trip
            starts = build.total(diagonal, self.grid.slope * cell.row + cell.column), build.total(i, cell.row)
            return [build.emit(op.definition, *operands[:-2], *starts, **op.attrs)]
        return super().rebuild(op, operands)

    def _by_diagonals(self, rows: Value, *initial: Value) -> Sequence[Value]:
        slope, columns = self.grid.slope, self[self.grid.columns.operands[0]]

        def over_slope(extent: Extent) -> Extent:
            return extent if slope == 1 else build.apply(ops.FLOOR_DIV, as_value(extent), slope)

        def diagonal(number: Value, *state: Value) -> Sequence[Value]:
            first = build.greatest(over_slope(build.total(number, (-1, columns), slope)), 0)
            stop = build.least(build.total(over_slope(number), 1), rows)

            def cell(k: Value, *state: Value) -> list[Value]:
                self.trip = number, build.total(first, k)
                return self.copy_block(self.grid.rows.regions[0], [as_value(self.trip[1]), *state])

            return build.loop(build.difference(stop, first), state, cell)

        return build.loop(build.total((slope, rows), -slope, columns), initial, diagonal)
