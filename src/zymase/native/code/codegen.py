"""Writes the LLVM function for a block: its control flow, and each op by its kind."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from zymase.ir import ops
from zymase.ir.analysis import versions
from zymase.ir.core import Block, Constant, Extent, Op, Type, Value, as_extent
from zymase.llvm import arena
from zymase.llvm.writer import NULL, Int, Reg, Writer, i64
from zymase.native import scalars
from zymase.native.code.callouts import Callouts
from zymase.native.code.interrupts import Interrupts
from zymase.native.code.kernels import Kernels
from zymase.native.code.libraries import LIBRARY_CALLS
from zymase.native.code.memory import Buffer, Memory
from zymase.native.kinds import goes_to_numpy
from zymase.native.parallel.loops import SharedLoop, plan_sharing
from zymase.native.plan.buffers import BufferPlan, Taker
from zymase.native.plan.storage import on_stack

_OVERFLOW_INTRINSICS = {ops.ADD: "sadd", ops.SUB: "ssub", ops.MUL: "smul"}


class _Variable:
    """Stack slots for a value that crosses a join. LLVM turns them into registers."""

    def __init__(self, memory: Memory, type: Type) -> None:
        self.memory, self.writer, self.type = memory, memory.writer, type
        self.by_value = bool(type.shape) and on_stack(type)
        fields = ["ptr", "ptr", "i64", "i64"][: 4 if type.growable else 2]
        self.fields = fields if type.shape else [scalars.register_type(type.dtype)]
        if self.by_value:
            self.fields = [f"[{type.static_size} x {scalars.memory_type(type.dtype)}]"]
        self.slots = [self.writer.alloca(field) for field in self.fields]

    def contents(self, source: Reg | Buffer) -> Sequence[Reg | None]:
        """Read what `assign` will write. Reading everything first lets variables swap."""
        if isinstance(source, Reg):
            return [source]
        if not self.by_value:
            return source
        return [None if source.pointer == self.slots[0] else self.writer.load(self.fields[0], source.pointer)]

    def assign(self, contents: Sequence[Reg | None]) -> None:
        for part, slot in zip(contents, self.slots, strict=False):
            if part:
                self.writer.store(part, slot)

    def bind(self, value: Value) -> None:
        parts = self.slots if self.by_value else list(map(self.writer.load, self.fields, self.slots))
        if value.shape:
            self.memory.buffers[value] = Buffer(*parts)
        else:
            self.memory.registers[value] = parts[0]


class Codegen:
    def __init__(self, writer: Writer, plan: BufferPlan) -> None:
        self.writer = writer
        self.plan = plan
        self.memory = Memory(writer, plan.lazy, plan.layouts)
        self.kernels = Kernels(self.memory)
        self.callouts = Callouts(self.memory)
        self.interrupts = Interrupts(writer)
        self.shares_loops = False
        self._enclosing: list[Op] = []

    def run_ops(self, block: Block) -> None:
        self.release(self.plan.released[block])
        for op in block.ops:
            if self.plan.lazy.isdisjoint(op.results):
                self._run(op)
                self.release(self.plan.released[op])

    def release(self, values: Iterable[Value]) -> None:
        for value in values:
            arena.release(self.writer, self.memory.buffers[value].block)

    def _run(self, op: Op) -> None:
        memory, self.kernels.position = self.memory, op.position
        if goes_to_numpy(op):
            return self.callouts.run_in_numpy(op, repeats=any(x.definition in ops.LOOPS for x in self._enclosing))
        match op.definition:
            case ops.FOR | ops.WHILE:
                self._loop(op)
            case ops.IF:
                self._branch(op)
            case ops.CHECK:
                self._fail_if(self.writer.binary("xor", memory.scalar(op.operands[0]), 1), op)
            case ops.POSITION:
                self._position(op)
            case ops.CHECKED:
                self._checked(op)
            case ops.GROWABLE:
                memory.buffers[op.result] = Buffer(NULL)
            case ops.LENGTH:
                memory.registers[op.result] = memory.buffers[op.operands[0]].length
            case ops.APPEND | ops.EXTEND:
                self._grow(op)
            case ops.CALL:
                taken = zip((op.operands[k] for k in op.attrs["callee"].written), op.results, strict=True)
                memory.buffers.update({y: self.take(op, slot, x, y) for slot, (x, y) in enumerate(taken) if x.shape})
                self.callouts.run_machine_code(op)
            case ops.UPDATE | ops.ACCUMULATE | ops.SCATTER:
                self._write(op)
            case definition if definition in LIBRARY_CALLS:
                LIBRARY_CALLS[definition](self.kernels, op)
            case _:
                self._compute(op)

    def _compute(self, op: Op) -> None:
        memory, result, reused = self.memory, op.result, self.plan.reuses.get(op)
        if not result.shape and op.definition is not ops.REDUCE:
            memory.registers[result] = self.kernels.scalar(op)
            return
        buffer = memory.buffers[result] = memory.buffers[reused] if reused else memory.allocate(result)
        if op.definition is ops.REDUCE:
            self.kernels.reduce(memory.view(result), op)
        else:
            self.kernels.fill(memory.view(result), op, in_place=bool(reused))
        if not result.shape:
            memory.registers[result] = memory.load(result.dtype, buffer.pointer)

    # Checks

    def _fail_if(self, condition: Reg, op: Op) -> None:
        with self.writer.when(condition, rarely=True):
            self.callouts.fail(op)

    def _position(self, op: Op) -> None:
        writer, (index, extent) = self.writer, map(self.memory.scalar, op.operands)
        position = writer.spill(index)
        # One unsigned comparison passes the usual index. Negative ones take the slow way.
        with writer.when(writer.binary("icmp uge", index, extent), rarely=True):
            wrapped = writer.binary("add", index, extent)
            self._fail_if(writer.binary("icmp uge", wrapped, extent), op)
            writer.store(wrapped, position)
        self.memory.registers[op.result] = writer.load("i64", position)

    def _checked(self, op: Op) -> None:
        name, operands = _OVERFLOW_INTRINSICS[op.attrs["combine"]], map(self.memory.scalar, op.operands)
        self.memory.registers[op.result], overflows = self.writer.with_overflow(name, *operands)
        self._fail_if(overflows, op)

    # Writes

    def take(self, taker: Taker, slot: int, value: Value, successor: Value) -> Buffer:
        """Return a buffer that holds `value`, for `successor` to own."""
        memory = self.memory
        if (taker, slot) in self.plan.moves:
            return memory.buffers[self.plan.home(value)]
        if value.type.growable:
            source = memory.buffers[value]
            extents = [source.length, *memory.extents(value.shape[1:])]
            block = memory.acquire(value.dtype, extents)
            self.writer.copy_bytes(block, source.pointer, memory.byte_count(value.dtype, extents))
            return Buffer(block, block, source.length, source.length)
        buffer = memory.allocate(successor)
        self.kernels.write(memory.contiguous(value.type, buffer.pointer, memory.layouts.get(successor)), value)
        return buffer

    def _write(self, op: Op) -> None:
        self.memory.buffers[op.result] = self.take(op, 0, op.operands[0], op.result)
        target = self.memory.view(op.result)
        if op.definition is ops.SCATTER:
            self.kernels.scatter(target, op)
        else:
            combine = ops.ADD if op.definition is ops.ACCUMULATE else None
            self.kernels.write(self.memory.within(target, ops.window_of(op)), op.operands[1], combine)

    def _grow(self, op: Op) -> None:
        memory, writer, (x, more) = self.memory, self.writer, op.operands
        old = self.take(op, 0, x, op.result)
        if op.definition is ops.APPEND:
            length = writer.add(old.length, memory.index(more.shape[0]))
        else:
            length = writer.intrinsic("smax", old.length, memory.scalar(more))
        expected = self.rows_to_come(x, more.shape[0] if op.definition is ops.APPEND else 0)
        memory.buffers[op.result] = memory.reserve(old, x.type, length, expected)
        rows = memory.view(op.result)
        rows = rows._replace(pointer=memory.address(rows, [old.length, *[0] * (x.rank - 1)]))
        if op.definition is ops.APPEND:
            self.kernels.write(rows, more)
        else:
            added = writer.binary("sub", i64(length), old.length)
            writer.clear_bytes(rows.pointer, memory.byte_count(x.dtype, [added, *memory.extents(x.shape[1:])]))

    def rows_to_come(self, array: Value, rows: Extent) -> Int:
        """Count the rows that an append is sure to add, over the rectangular nest of loops that carries its array."""
        counts = [rows]
        for loop in reversed(self._enclosing):
            if loop.definition is not ops.FOR or as_extent(loop.operands[0]) == ops.NO_LIMIT:
                break
            body = loop.regions[0]
            first = versions(array, body)[-1]
            is_steady = all(isinstance(n, int | Constant) or n.serial < body.args[0].serial for n in counts)
            if first not in body.args or not is_steady:
                break
            array = loop.operands[body.args.index(first)]
            counts.append(loop.operands[0])
        return self.writer.mul(*self.memory.extents(tuple(counts)))

    # Control flow

    def _take_all(self, taker: Taker, values: Sequence[Value], successors: Sequence[Value]) -> list[Reg | Buffer]:
        return [
            self.take(taker, slot, value, successor) if value.shape else self.memory.scalar(value)
            for slot, (value, successor) in enumerate(zip(values, successors, strict=False))
        ]

    def _pass_on(self, sources: Sequence[Reg | Buffer], variables: Sequence[_Variable]) -> None:
        contents = [variable.contents(source) for variable, source in zip(variables, sources, strict=True)]
        for variable, content in zip(variables, contents, strict=True):
            variable.assign(content)

    def _region(self, op: Op, block: Block, variables: Sequence[_Variable]) -> None:
        self._enclosing.append(op)
        self.run_ops(block)
        self._enclosing.pop()
        self._pass_on(self._take_all(block, block.results, list(map(self.memory.alike, op.results))), variables)
        self.release(self.plan.left_over[block])

    def _loop(self, op: Op) -> None:
        starts = self._take_all(op, op.operands[1:], op.results)
        if sharing := plan_sharing(op, self._enclosing, self.plan):
            self.shares_loops = True
            SharedLoop(self, op, sharing).write(starts)
        else:
            self.run_trips(op, starts, 0, self.memory.index(op.operands[0]))

    def run_trips(self, op: Op, starts: Sequence[Reg | Buffer], first: Int, count: Int) -> None:
        body, variables = op.regions[0], [_Variable(self.memory, x.type) for x in op.operands[1:]]
        self._pass_on(starts, variables)
        trips, flag = self.writer.alloca("i64"), variables[0].slots[0] if op.definition is ops.WHILE else None
        with self.interrupts.trips(op, count, trips, flag) as counter:
            self.memory.registers[body.args[0]] = i64(self.writer.add(first, counter))
            for variable, arg in zip(variables, body.args[1:], strict=True):
                variable.bind(arg)
            self._region(op, body, variables)
        for variable, result in zip(variables, op.results, strict=False):
            variable.bind(result)
        if flag:
            self.memory.registers[op.results[-1]] = self.writer.load("i64", trips)

    def _branch(self, op: Op) -> None:
        writer = self.writer
        variables = [_Variable(self.memory, x.type) for x in op.results]
        then, otherwise, after = (writer.new_label() for _ in range(3))
        writer.fork(self.memory.scalar(op.operands[0]), then, otherwise)
        for label, region in zip((then, otherwise), op.regions, strict=True):
            writer.place(label)
            self._region(op, region, variables)
            writer.jump(after)
        writer.place(after)
        for variable, result in zip(variables, op.results, strict=True):
            variable.bind(result)
