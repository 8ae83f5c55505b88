"""Calls from compiled code back into Python: for ops that NumPy runs, failed checks, and results.

Compiled code passes a table with the address of each value. Run-time extents come before their arrays.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from zymase.ir.copier import with_extents
from zymase.ir.core import Constant, Data, Op, Value
from zymase.ir.interpreter import evaluate
from zymase.llvm import arena
from zymase.native import scalars
from zymase.native.memory import Memory

Action: TypeAlias = Callable[[Callable[[Value], Data], list[Data]], None]
"""Does a callout's work, given a way to see each value, and the list of the call's results."""


class Callout(NamedTuple):
    values: Sequence[Value]
    action: Action

    def run(self, table: int, results: list[Data]) -> None:
        addresses = dict(zip(self.values, (ctypes.c_void_p * len(self.values)).from_address(table), strict=True))

        def see(value: Value) -> Data:
            if isinstance(value, Constant):
                return value.data
            shape = [n if isinstance(n, int) else int(see(n)) for n in value.shape]
            raw = (ctypes.c_char * (math.prod(shape) * value.dtype.itemsize)).from_address(addresses[value] or 1)
            return np.ndarray(shape, value.dtype, memoryview(raw))

        self.action(see, results)


class Callouts:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.table: list[Callout] = []

    def _call(self, inputs: Sequence[Value], outputs: Sequence[Value], action: Action) -> None:
        memory, writer = self.memory, self.memory.writer
        values = with_extents([*inputs, *outputs])
        slots = {x: writer.alloca(scalars.memory_type(x.dtype)) for x in values if not x.shape}
        table = writer.alloca("ptr", max(len(values), 1))
        for number, value in enumerate(values):
            if value in slots and value not in outputs:
                memory.store(value.dtype, memory.scalar(value), slots[value])
            writer.store(slots.get(value) or memory.view(value).pointer, writer.offset(table, "ptr", number))
        arena.ask_python(writer, len(self.table), table)
        self.table.append(Callout(values, action))
        memory.registers.update((x, memory.load(x.dtype, slots[x])) for x in outputs if not x.shape)

    def run_in_numpy(self, op: Op) -> None:
        def action(see: Callable[[Value], Data], _: list[Data]) -> None:
            with np.errstate(all="ignore"):
                for value, result in zip(op.results, evaluate(op, [see(x) for x in op.operands]), strict=True):
                    see(value)[...] = result

        self.memory.buffers.update((x, self.memory.allocate(x)) for x in op.results if x.shape)
        self._call(op.operands, op.results, action)

    def fail(self, op: Op) -> None:
        """Leave the function with the error that NumPy's definition of `op` raises."""

        def action(see: Callable[[Value], Data], _: list[Data]) -> None:
            evaluate(op, [see(x) for x in op.operands])

        self._call(op.operands, (), action)
        self.memory.writer.return_now(arena.FAILED)

    def deliver(self, value: Value, slot: int) -> None:
        """Hand over a result whose shape the caller could not know."""
        self._call([value], (), lambda see, results: results.__setitem__(slot, see(value).copy()))
