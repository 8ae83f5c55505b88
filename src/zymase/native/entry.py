"""The entry point of a compiled function: how arguments come in, and how results go out.

`entry(arena, table)` takes a table with the address of each argument, each constant array, and each result
of known shape that is not written in place. It returns zero unless the arena holds an error.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from zymase.ir.core import Block, Constant, Value, unique
from zymase.llvm import jit
from zymase.llvm.arena import ARENA
from zymase.llvm.writer import Module, Reg, Writer
from zymase.native.code.codegen import Codegen
from zymase.native.code.memory import Buffer
from zymase.native.executable import ENTRY, Binary, Interface
from zymase.native.plan.buffers import BufferPlan
from zymase.native.plan.storage import on_stack


class Program(NamedTuple):
    module: Module
    interface: Interface


def _plan(function: Block, replaces: Mapping[int, int]) -> tuple[BufferPlan, dict[int, int]]:
    """Give up each argument whose buffer would not simply become its result's."""
    in_place = {k: arg for k, arg in replaces.items() if not on_stack(function.args[arg].type)}
    while True:
        plan = BufferPlan(function, [function.args[arg] for arg in in_place.values()])
        kept = {k: arg for k, arg in in_place.items() if _origin(plan, function, k) is function.args[arg]}
        if kept == in_place:
            return plan, in_place
        in_place = kept


def _origin(plan: BufferPlan, function: Block, slot: int) -> Value | None:
    return plan.origin(function.results[slot], function) if (function, slot) in plan.moves else None


def write_program(function: Block, replaces: Mapping[int, int]) -> Program:
    """`replaces` maps results to the arguments that the caller will overwrite with them."""
    plan, in_place = _plan(function, replaces)
    used = (x for op in function.walk() for x in (*op.operands, *(r for block in op.regions for r in block.results)))
    constants = [x for x in unique((*used, *function.results)) if isinstance(x, Constant) and x.shape]
    outputs = [k for k, x in enumerate(function.results) if x.type.static_shape is not None and k not in in_place]
    inputs = [*function.args, *constants]
    pointers = [Reg("ptr", f"%p{k}") for k in range(len(inputs) + len(outputs))]
    targets = dict(zip(outputs, pointers[len(inputs) :], strict=True))

    module = Module()
    codegen = Codegen(Writer(module), plan)
    memory = codegen.memory
    for value, pointer in zip(inputs, pointers, strict=False):
        if value.shape:
            memory.buffers[value] = Buffer(pointer)
        else:
            memory.registers[value] = memory.load(value.dtype, pointer)
    rearranged = [x for x in inputs if x in plan.layouts]
    for value in rearranged:
        given = Value(value.type)
        memory.buffers[given], memory.buffers[value] = memory.buffers[value], memory.allocate(value)
        codegen.kernels.write(memory.view(value), given)
    origins = {
        slot: origin for slot in targets if (origin := _origin(plan, function, slot)) and not on_stack(origin.type)
    }
    memory.placed = {origin: targets[slot] for slot, origin in origins.items()}
    codegen.run_ops(function)
    _deliver(codegen, function, {k: v for k, v in targets.items() if k not in origins})
    codegen.release(rearranged)
    codegen.writer.do("ret i32 0")
    params = ", ".join([str(ARENA), *(f"ptr noalias {pointer.name}" for pointer in pointers)])
    _write_entry(
        module, codegen.writer.finish("body", f"define internal i32 @body({params}) noinline nounwind"), len(pointers)
    )
    interface = Interface(
        dtypes=[x.dtype for x in function.args],
        results=[(x.type.static_shape, x.dtype) for x in function.results],
        constants=[x.data for x in constants],
        in_place=in_place,
        callouts=codegen.callouts.table,
        machine_code=codegen.callouts.machine_code,
        growth_sites=memory.growth_sites,
        shares_loops=codegen.shares_loops,
    )
    return Program(module, interface)


def compile_binary(function: Block, replaces: Mapping[int, int]) -> Binary:
    module, interface = write_program(function, replaces)
    return Binary(jit.object_code(str(module)), module.symbols, interface)


def _deliver(codegen: Codegen, function: Block, targets: Mapping[int, Reg]) -> None:
    memory, plan = codegen.memory, codegen.plan
    owned = list(plan.left_over[function])
    for slot, value in enumerate(function.results):
        if slot in targets:
            codegen.kernels.write(memory.contiguous(value.type, targets[slot]), value)
        if value.type.static_shape is None:
            copy = Value(value.type)
            memory.buffers[copy] = codegen.take(function, slot, value, copy)
            codegen.callouts.deliver(copy, slot)
            owned.append(copy)
        elif (function, slot) in plan.moves:
            owned.append(plan.home(value))
    codegen.release(owned)


def _write_entry(module: Module, body: str, count: int) -> None:
    writer, table = Writer(module), Reg("ptr", "%table")
    pointers = [writer.load("ptr", writer.offset(table, "ptr", k)) for k in range(count)]
    writer.do(f"ret {writer.call('i32', body, ARENA, *pointers)}")
    writer.finish(ENTRY, f"define i32 @{ENTRY}({ARENA}, {table}) nounwind")
