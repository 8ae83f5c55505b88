"""A function as LLVM IR that needs nothing but the C library: no Python, no threads and no BLAS."""

from __future__ import annotations

import re

from zymase.errors import ZymaseError
from zymase.ir.core import Block, Data
from zymase.llvm import arena, pool
from zymase.llvm.arena import ARENA
from zymase.llvm.writer import Module, Reg, Writer
from zymase.native.entry import write_program
from zymase.native.executable import ENTRY
from zymase.native.own_ops import ROUTINE

_SIMD_VARIANT = re.compile(r"declare (<(\d+) x (\w+)>) @(_ZGV\wN\d+(v+)_(\w+))\(")


def standalone_text(function: Block) -> str:
    """Return a module that defines `void entry(void** outs, void** ins)`. It aborts if memory runs out."""
    module, interface = write_program(function, {})
    if any(op.definition is ROUTINE for op in function.walk()):
        raise ZymaseError("this cannot be written as LLVM IR, as it needs LAPACK")
    if interface.callouts:
        made = (x.op for callout in interface.callouts for x in callout.values[-1:] if x.op)
        what = ", ".join(sorted({str(op.attrs.get("callee", op.definition)) for op in made})) or "a check"
        raise ZymaseError(
            f"this cannot be written as LLVM IR, as the native engine leaves some of it to Python: {what}"
        )
    inner = module.definitions.pop(ENTRY).replace(f"define i32 @{ENTRY}(", "define internal i32 @from_table(")
    module.define("from_table", inner)
    if module.definitions.pop(pool.SHARE, None):
        _define_sharing_with_nobody(module)
    for found in filter(None, map(_SIMD_VARIANT.match, list(module.definitions.values()))):
        _define_lane_by_lane(module, *found.groups())
    _define_entry(module, len(function.args), interface.constants, len(function.results), interface.growth_sites)
    return str(module)


def _define_sharing_with_nobody(module: Module) -> None:
    writer, (_, task, frame, count, _) = Writer(module), pool.PARAMETERS
    with writer.counted(count) as number:
        failed = writer.call("i32", task.name, ARENA, frame, number)
        with writer.when(writer.binary("icmp ne", failed, 0)):
            writer.return_now(failed)
    writer.do("ret i32 0")
    writer.finish(pool.SHARE, f"define internal i32 @{pool.SHARE}({', '.join(map(str, pool.PARAMETERS))}) nounwind")


def _define_lane_by_lane(
    module: Module, vector: str, lanes: str, element: str, name: str, arity: str, scalar: str
) -> None:
    """Only glibc has the SIMD variants of its functions."""
    del module.definitions[name]
    writer, params = Writer(module), [Reg(vector, f"%x{k}") for k in range(len(arity))]
    function, result = module.declare(scalar, element, [element] * len(params)), Reg(vector, "poison")
    for lane in range(int(lanes)):
        one = writer.call(element, function, *(writer.let(element, f"extractelement {x}, i32 {lane}") for x in params))
        result = writer.let(vector, f"insertelement {result}, {one}, i32 {lane}")
    writer.do(f"ret {result}")
    writer.finish(name, f"define internal {vector} @{name}({', '.join(map(str, params))}) nounwind")


def _constant(module: Module, name: str, data: Data) -> Reg:
    escaped = "".join(f"\\{byte:02X}" for byte in data.tobytes())
    return Reg("ptr", module.define(name, f'@{name} = private constant [{data.nbytes} x i8] c"{escaped}", align 64'))


def _define_entry(module: Module, arg_count: int, constants: list[Data], result_count: int, growth_sites: int) -> None:
    writer, outs, ins = Writer(module), Reg("ptr", "%outs"), Reg("ptr", "%ins")
    pointers = [
        *(writer.load("ptr", writer.offset(ins, "ptr", k)) for k in range(arg_count)),
        *(_constant(module, f"constant{k}", data) for k, data in enumerate(constants)),
        *(writer.load("ptr", writer.offset(outs, "ptr", k)) for k in range(result_count)),
    ]
    table = writer.spill_all("ptr", pointers)
    with arena.from_malloc(writer, growth_sites) as own:
        failed = writer.call("i32", "@from_table", own, table)
        with writer.when(writer.binary("icmp ne", failed, 0), rarely=True):
            writer.call("void", module.declare("abort", "void", []))
    writer.do("ret void")
    writer.finish(ENTRY, f"define void @{ENTRY}({outs}, {ins}) nounwind")
