"""Calls from compiled code back into Python: for ops that NumPy runs, failed checks, and results.

Compiled code passes a table with the address of each value. Run-time extents come before their arrays.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from zymase.ir import ops
from zymase.ir.copier import with_extents
from zymase.ir.core import BOOL, INDEX, Block, Constant, Data, Effect, Op, Type, Value, as_value, constant
from zymase.ir.interpreter import evaluate
from zymase.llvm import arena, generators
from zymase.llvm.generators import Loans
from zymase.llvm.writer import NULL, TRUE, Reg
from zymase.native.code.memory import Memory

_ALL_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(1))
"""An array at any offset in this is several times quicker to make than one over a buffer of its own."""


_Table: TypeAlias = "ctypes.Array[ctypes.c_size_t]"


class Callout(NamedTuple):
    """Runs a `function` of one op, whose arguments and results are in the table.

    With no op, it copies its result to the `slot` of the call's results. A draw that `borrows` ends the table with the
    address of its word, or null; if Python lends it the generator, the drawing is left to compiled code.
    """

    function: Block
    slot: int = 0
    borrows: bool = False

    @property
    def values(self) -> list[Value]:
        return [*self.function.args, *(self.function.results if self.function.ops else ())]


class Visit:
    """Python's side of a callout. The arrays that it makes do not own their memory."""

    def __init__(self, callout: Callout) -> None:
        function, self._slot, self._values = callout.function, callout.slot, callout.values
        self._op = function.ops[0] if function.ops else None
        self._table_type = ctypes.c_size_t * (len(self._values) + callout.borrows)
        self._draws = self._op.attrs["callee"].draws if self._op and callout.borrows else None
        self._may_draw = bool(self._op and self._op.effect is Effect.EXTERNAL)
        self._operands = list(map(self._finder, self._op.operands if self._op else ()))
        self._results = list(map(self._finder, function.results))

    def _finder(self, value: Value) -> Callable[[_Table], Data]:
        if isinstance(value, Constant):
            return lambda _: value.data
        place, dtype, shape = self._values.index(value), value.dtype, value.type.static_shape
        extents = [self._finder(as_value(n)) for n in value.shape]

        def find(table: _Table) -> Data:
            known = [int(extent(table)) for extent in extents] if shape is None else shape
            return np.ndarray(known, dtype, _ALL_MEMORY, (table[place] or 1) - 1)

        return find

    @np.errstate(all="ignore")
    def run(self, address: int, delivered: list[Data], loans: Loans | None = None) -> None:
        table = self._table_type.from_address(address)
        if not self._op:
            delivered[self._slot] = self._results[0](table).copy()
            return
        if loans and self._may_draw:
            draws, dtype = self._draws, self._values[-1].dtype if self._values else INDEX
            if draws and table[-1] and loans.lend(table[-1], draws.generator(), draws.method, dtype):
                return
            loans.recall()
        results = evaluate(self._op, [find(table) for find in self._operands])
        for find, result in zip(self._results, results, strict=False):
            find(table)[...] = result


class Callouts:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.table: list[Callout] = []
        self.machine_code: dict[str, ops.MachineCode] = {}

    def _visit(self, callout: Callout, *pointers: Reg) -> None:
        """The `pointers` follow those of the inputs."""
        memory, writer = self.memory, self.memory.writer
        table = writer.spill_all("ptr", [*map(memory.address_of, callout.function.args), *pointers])
        arena.ask_python(writer, len(self.table), table)
        self.table.append(callout)

    def run_in_numpy(self, op: Op, *, repeats: bool) -> None:
        """`repeats` says that the op is in a loop."""
        function, rooms = Block(_inputs(op), [op], op.results), list(map(self.memory.room_for, op.results))
        if repeats and op.definition is ops.CALL and op.attrs["callee"].draws:
            self._draw(op, Callout(function, borrows=True), *rooms)
        else:
            self._visit(Callout(function), *rooms)
        self.memory.read_back(op.results, rooms)

    def _draw(self, op: Op, callout: Callout, room: Reg) -> None:
        """Visit Python only to borrow the generator, or to raise its error for bounds that leave no choice."""
        memory, writer, type = self.memory, self.memory.writer, op.result.type
        word = writer.slot_that_starts_as(NULL)
        bounds = [memory.scalar(x) for x in op.operands[len(type.run_time_extents) :][:2] if type.dtype == INDEX]
        is_valid = writer.binary("icmp slt", *bounds) if bounds else TRUE

        def is_ready() -> Reg:
            return writer.binary("and", is_valid, writer.binary("icmp ne", writer.load("ptr", word), NULL))

        with writer.when(writer.binary("xor", is_ready(), TRUE), rarely=True):
            self._visit(callout, room, writer.select(is_valid, word, NULL))
        with writer.when(is_ready()):
            generators.draw(writer, writer.load("ptr", word), writer.mul(*memory.extents(type.shape)), room, bounds)

    def run_machine_code(self, op: Op) -> None:
        """Call compiled code directly. The arrays among the results must hold their operands already."""
        memory, writer, callee = self.memory, self.memory.writer, op.attrs["callee"]
        results = dict(zip(callee.written, op.results, strict=True))
        pointers = [memory.address_of(results.get(k, x) if x.shape else x) for k, x in enumerate(op.operands)]
        name, code = callee.entry_point()[0], Value(Type(INDEX))
        self.machine_code[name] = callee
        function = writer.module.declare(name, "i64", ["ptr"], "nounwind")
        memory.registers[code] = writer.call("i64", function, writer.spill_all("ptr", pointers))
        with writer.when(writer.binary("icmp ne", memory.registers[code], 0), rarely=True):
            failure = {"failure": lambda number: callee.error(int(number))}
            self.fail(Op(ops.CHECK, (constant(False, BOOL), code), failure, (), op.position))
        memory.read_back(op.results, (pointers[k] for k in callee.written))

    def fail(self, op: Op) -> None:
        """Leave the function with the error that NumPy's definition of `op` raises."""
        self._visit(Callout(Block(_inputs(op), [op])))
        self.memory.writer.return_now(arena.FAILED)

    def deliver(self, value: Value, slot: int) -> None:
        """Hand over a result whose shape the caller could not know."""
        self._visit(Callout(Block(with_extents([value]), [], [value]), slot))


def _inputs(op: Op) -> list[Value]:
    return [x for x in with_extents([*op.operands, *op.results]) if x not in op.results]
