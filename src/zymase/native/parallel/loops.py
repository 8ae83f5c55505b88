"""Writes a loop whose trips are independent as tasks, each of which runs some of the trips."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from zymase.ir import ops
from zymase.ir.core import Block, Effect, Extent, Op, Shape, Value
from zymase.ir.ranges import Ranges
from zymase.ir.remarks import Topic, remark
from zymase.llvm import arena
from zymase.llvm.writer import Int, Reg, i64
from zymase.native import scalars
from zymase.native.code.memory import Buffer
from zymase.native.kinds import cost_of, visits_to_python, worked_through
from zymase.native.own_ops import MATMUL, ROUTINE, UFUNC, named_extents
from zymase.native.parallel.cuts import Cut, Part, Partials, estimate, nothing, sum_of_products
from zymase.native.parallel.roles import Appended, Role, Stepped, Total, roles_in
from zymase.native.plan.buffers import BufferPlan

if TYPE_CHECKING:
    from zymase.native.code.codegen import Codegen

_SCALAR_WORK = 4
_WORK_OF_A_STORE = 2
_MATMUL_WORK = 0.5
_LARGEST_SERIAL_PRODUCT = 2**18  # OpenBLAS gives larger ones to its own threads.
_UNKNOWN_EXTENT = 4  # A low guess, since tasks that are too small cost more than tasks that are too large.
_UNBOUNDED = 2**24


_Work: TypeAlias = dict[tuple[Value, ...], float]
"""A sum of products of counts that only a run can tell, with the weight of each."""


class Sharing(NamedTuple):
    work: _Work
    private: int
    roles: list[Role]


def plan_sharing(loop: Op, enclosing: Sequence[Op], plan: BufferPlan) -> Sharing | None:
    """Decide whether a loop is shared among threads."""
    if loop.definition is not ops.FOR or loop.effect is Effect.EXTERNAL:
        return None
    # Counts that come from the arguments are measured at run time, unless that would be done too often.
    outer = [op for op in enclosing if op.definition in ops.LOOPS]
    costs = _Costs(plan.lazy, measured_before=[*outer, loop][0].regions[0].args[0].serial if len(outer) < 2 else 0)
    body, limit = loop.regions[0], loop.operands[0]
    work = costs.of_block(body)
    least = _least_of(work)
    trips = ops.NO_LIMIT if costs.is_measured(limit) else costs.extent(limit)
    most = Cut(ops.NO_LIMIT if any(work) else least)
    if most.tasks_in(trips) < 2 or visits_to_python(body) or not all(map(costs.keeps_to_its_thread, body.walk())):
        return None
    if (roles := roles_in(loop, plan)) is None:
        return None
    totals = (x for x, role in zip(loop.results, roles, strict=True) if isinstance(role, Total))
    private = sum(costs.ranges.estimate(x.shape) for x in totals)
    # A run that turns out to be too short to share still clears and combines one set of totals.
    is_sure = Cut(least, private=private).tasks_in(costs.extent(limit)) > 1
    is_worth_a_try = (not outer or private <= least) and most._replace(private=private).tasks_in(trips) > 1
    return Sharing(work, private, roles) if is_sure or is_worth_a_try else None


def _least_of(work: _Work) -> int:
    return math.ceil(min(max(work.get((), 0), 1), ops.NO_LIMIT))


def _sum(terms: Iterable[tuple[_Work, float]]) -> _Work:
    total: _Work = defaultdict(float)
    for work, factor in terms:
        for counts, weight in work.items():
            total[counts] += weight * factor
    return total


class _Costs:
    """Estimates work. An unbounded count of trips stays a symbol, if it is older than `measured_before`."""

    def __init__(self, lazy: set[Value], measured_before: int) -> None:
        self.lazy, self.measured_before, self.ranges = lazy, measured_before, Ranges()

    def is_measured(self, count: Value) -> bool:
        return count.serial < self.measured_before and not self.is_bounded(count)

    def is_bounded(self, extent: Extent) -> bool:
        low, high = self.ranges.interval(extent)
        return high < _UNBOUNDED or low == high

    def extent(self, extent: Extent) -> int:
        low, high = self.ranges.interval(extent)
        return max((max(low, 0) + high) // 2, 0) if self.is_bounded(extent) else _UNKNOWN_EXTENT

    def size(self, shape: Shape) -> int:
        return math.prod(map(self.extent, shape))

    def of_block(self, block: Block) -> _Work:
        return _sum((self._of_control(op) if op.regions else {(): self._of_op(op)}, 1) for op in block.ops)

    def _of_control(self, op: Op) -> _Work:
        if op.definition is ops.IF:
            return _sum((self.of_block(side), 0.5) for side in op.regions)
        trip, limit = self.of_block(op.regions[0]), op.operands[0]
        if op.definition is ops.WHILE:
            return _sum([(trip, min(self.extent(limit), _UNKNOWN_EXTENT))])
        if self.is_measured(limit):
            return {(limit, *counts): weight for counts, weight in trip.items()}
        return _sum([(trip, self.extent(limit))])

    def _of_op(self, op: Op) -> float:
        if op.definition is MATMUL:
            return self.size((*op.operands[0].shape, op.result.shape[1])) * _MATMUL_WORK
        if op.definition is UFUNC:
            return self.size(named_extents(op.attrs["loop"], op.operands)[0]) * float(op.attrs["work"])
        shape, cost = worked_through(op), cost_of(op)
        if not shape:
            return max(cost, 1) * _SCALAR_WORK
        is_stored = op.definition is not ops.REDUCE and op.results[0] not in self.lazy
        return self.size(shape) * (cost + _WORK_OF_A_STORE * is_stored)

    def keeps_to_its_thread(self, op: Op) -> bool:
        """Foreign code may keep state, and LAPACK or a large product starts the threads of BLAS."""
        if op.definition is not MATMUL:
            return op.definition not in (ops.CALL, ROUTINE)
        extents = (*op.operands[0].shape, op.result.shape[1])
        return math.prod(self.ranges.interval(n)[1] for n in extents) <= _LARGEST_SERIAL_PRODUCT


class SharedLoop:
    """A task starts each total from nothing, and each growable array from the length that earlier trips give it."""

    def __init__(self, codegen: Codegen, loop: Op, sharing: Sharing) -> None:
        self.codegen, self.memory, self.writer, self.loop = codegen, codegen.memory, codegen.writer, loop
        terms = [(weight, self.memory.extents(counts)) for counts, weight in sharing.work.items()]
        work = estimate(self.writer, terms) if any(sharing.work) else _least_of(sharing.work)
        self.cut, self.roles = Cut(work, private=sharing.private), sharing.roles
        self.partials: dict[int, Partials] = {}
        self.rows: dict[int, Int] = {}

    def write(self, starts: list[Reg | Buffer]) -> None:
        memory, writer, loop = self.memory, self.writer, self.loop
        remark(Topic.THREADED, loop.position)
        trips = sum_of_products(writer, [[memory.index(loop.operands[0])]])
        count, finals = self.cut.count_tasks(writer, trips), list(starts)
        for slot, (role, start, result) in enumerate(zip(self.roles, starts, loop.results, strict=True)):
            if isinstance(role, Total):
                self.partials[slot] = Partials(memory, result.type, role.combine, count)
            elif isinstance(role, Stepped) and isinstance(start, Reg):
                finals[slot] = self._stepped(start, role, trips)
            elif isinstance(role, Appended) and isinstance(start, Buffer):
                self.rows[slot] = sum_of_products(writer, list(map(memory.extents, role.terms)))
                added = writer.mul(self.rows[slot], trips)
                expected = writer.mul(added, self.codegen.rows_to_come(loop.operands[1 + slot], 1))
                finals[slot] = grown = memory.reserve(start, result.type, writer.add(start.length, added), expected)
                starts[slot] = grown._replace(length=start.length)
        with self.cut.run(writer, trips, count, apart=True) as part, self.codegen.interrupts.in_a_task():
            own = [self._start_of_task(slot, start, part) for slot, start in enumerate(starts)]
            self.codegen.run_trips(loop, own, part.first, writer.binary("sub", part.end, part.first))
            for slot in self.partials:
                self._keep_total(slot, part)
        for slot, (result, final) in enumerate(zip(loop.results, finals, strict=True)):
            self._finish(slot, result, final)

    def _start_of_task(self, slot: int, start: Reg | Buffer, part: Part) -> Reg | Buffer:
        if partials := self.partials.get(slot):
            if isinstance(start, Reg):
                return nothing(partials.combine, partials.dtype)
            partials.clear(part.task)
            return Buffer(partials.of(part.task))
        if isinstance(role := self.roles[slot], Stepped) and isinstance(start, Reg):
            return self._stepped(start, role, part.first)
        if slot in self.rows and isinstance(start, Buffer):
            return start._replace(
                length=i64(self.writer.add(start.length, self.writer.mul(self.rows[slot], part.first)))
            )
        return start

    def _stepped(self, start: Reg, role: Stepped, trips: Int) -> Reg:
        return self.writer.binary("add", start, self.writer.binary("mul", self.memory.scalar(role.step), trips))

    def _keep_total(self, slot: int, part: Part) -> None:
        memory, writer, total, partials = self.memory, self.writer, self.loop.results[slot], self.partials[slot]
        row = partials.of(part.task)
        if not total.shape:
            return memory.store(total.dtype, memory.scalar(total), row)
        buffer = memory.buffers[total]
        with writer.when(writer.binary("icmp ne", buffer.pointer, row)):
            writer.copy_bytes(row, buffer.pointer, memory.byte_count(total.dtype, [partials.size]))
        arena.release(writer, buffer.block)

    def _finish(self, slot: int, result: Value, final: Reg | Buffer) -> None:
        memory = self.memory
        if isinstance(final, Buffer):
            memory.buffers[result] = final
            if slot in self.partials:
                self.partials[slot].combine_into(final.pointer)
            return
        if slot not in self.partials:
            memory.registers[result] = final
            return
        cell = self.writer.alloca(scalars.memory_type(result.dtype))
        memory.store(result.dtype, final, cell)
        self.partials[slot].combine_into(cell)
        memory.registers[result] = memory.load(result.dtype, cell)
