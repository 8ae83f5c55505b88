"""Calls from compiled code back into Python: for ops that NumPy runs, failed checks, and results.

Compiled code passes a table with the address of each value. Run-time extents come before their arrays.
"""

from __future__ import annotations

import ctypes
import functools
import math
from typing import NamedTuple

import numpy as np

from zymase.ir import ops
from zymase.ir.copier import with_extents
from zymase.ir.core import BOOL, INDEX, Block, Constant, Data, DType, Op, Type, Value, constant
from zymase.ir.interpreter import evaluate
from zymase.llvm import arena
from zymase.native import scalars
from zymase.native.code.memory import Memory


@functools.lru_cache(256)
def _array_at(address: int, shape: tuple[int, ...], dtype: DType) -> Data:
    """A loop passes the same few buffers again and again. The array does not own its memory."""
    raw = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memoryview(raw))


class Callout(NamedTuple):
    """Runs a `function` of one op, whose arguments and results are in the table.

    With no op, it copies its result to the `slot` of the call's results.
    """

    function: Block
    slot: int = 0

    @property
    def values(self) -> list[Value]:
        return [*self.function.args, *(self.function.results if self.function.ops else ())]

    def run(self, table: int, results: list[Data]) -> None:
        values, function = self.values, self.function
        addresses = dict(zip(values, (ctypes.c_void_p * len(values)).from_address(table), strict=True))

        def see(value: Value) -> Data:
            if isinstance(value, Constant):
                return value.data
            shape = tuple([n if isinstance(n, int) else int(see(n)) for n in value.shape])
            return _array_at(addresses[value] or 1, shape, value.dtype).view()

        if not function.ops:
            results[self.slot] = see(function.results[0]).copy()
        for op in function.ops:
            with np.errstate(all="ignore"):
                for value, result in zip(function.results, evaluate(op, list(map(see, op.operands))), strict=False):
                    see(value)[...] = result


class Callouts:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.table: list[Callout] = []
        self.machine_code: dict[str, ops.MachineCode] = {}

    def _call(self, callout: Callout) -> None:
        memory, writer, values = self.memory, self.memory.writer, callout.values
        outputs = values[len(callout.function.args) :]
        slots = {x: writer.alloca(scalars.memory_type(x.dtype)) for x in values if not x.shape}
        table = writer.alloca("ptr", max(len(values), 1))
        for number, value in enumerate(values):
            if value in slots and value not in outputs:
                memory.store(value.dtype, memory.scalar(value), slots[value])
            writer.store(slots.get(value) or memory.view(value).pointer, writer.offset(table, "ptr", number))
        arena.ask_python(writer, len(self.table), table)
        self.table.append(callout)
        memory.registers.update((x, memory.load(x.dtype, slots[x])) for x in outputs if not x.shape)

    def run_in_numpy(self, op: Op) -> None:
        self.memory.buffers.update((x, self.memory.allocate(x)) for x in op.results if x.shape)
        self._call(Callout(Block(_inputs(op), [op], op.results)))

    def run_machine_code(self, op: Op) -> None:
        """Call compiled code directly. The arrays among the results must hold their operands already."""
        memory, writer, callee = self.memory, self.memory.writer, op.attrs["callee"]
        results = dict(zip(callee.written, op.results, strict=True))
        table, slots = writer.alloca("ptr", max(len(op.operands), 1)), {}
        for number, x in enumerate(op.operands):
            if not x.shape:
                slots[number] = writer.alloca(scalars.memory_type(x.dtype))
                memory.store(x.dtype, memory.scalar(x), slots[number])
            address = slots.get(number) or memory.view(results.get(number, x)).pointer
            writer.store(address, writer.offset(table, "ptr", number))
        name, code = callee.entry_point()[0], Value(Type(INDEX))
        self.machine_code[name] = callee
        memory.registers[code] = writer.call("i64", writer.module.declare(name, "i64", ["ptr"], "nounwind"), table)
        with writer.when(writer.binary("icmp ne", memory.registers[code], 0), rarely=True):
            failure = {"failure": lambda number: callee.error(int(number))}
            self.fail(Op(ops.CHECK, (constant(False, BOOL), code), failure, (), op.position))
        memory.registers.update((x, memory.load(x.dtype, slots[k])) for k, x in results.items() if not x.shape)

    def fail(self, op: Op) -> None:
        """Leave the function with the error that NumPy's definition of `op` raises."""
        self._call(Callout(Block(_inputs(op), [op])))
        self.memory.writer.return_now(arena.FAILED)

    def deliver(self, value: Value, slot: int) -> None:
        """Hand over a result whose shape the caller could not know."""
        self._call(Callout(Block(with_extents([value]), [], [value]), slot))


def _inputs(op: Op) -> list[Value]:
    return [x for x in with_extents([*op.operands, *op.results]) if x not in op.results]
