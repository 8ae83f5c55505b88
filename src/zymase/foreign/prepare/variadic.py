"""Turns each call of a variadic function into one of a copy that finds its further arguments in a buffer."""

from __future__ import annotations

import platform

from zymase.foreign.code import types
from zymase.foreign.code.builder import Builder, remove
from zymase.foreign.code.module import Argument, Function, Instruction, Module, integer_constant, zero
from zymase.foreign.code.types import I8, I32, POINTER
from zymase.foreign.prepare.calls import cloned

# The `va_list` of x86-64 has two cursors into the saved registers, a cursor into the stack, and the registers' address.
_REGISTERS_USED_UP = integer_constant(48, I32), integer_constant(176, I32)
_LIST_BYTES = 24


def pack_arguments(module: Module) -> None:
    if platform.machine() != "x86_64" or not any(x.variadic for x in module.definitions()):
        return
    functions, copies = module.definitions(), dict[str, Function]()
    for function in functions:
        for call in [x for x in function.instructions() if _can_pack(module, x)]:
            if call.callee not in copies:
                copies[call.callee] = _copy_for_buffer(module, module.functions[call.callee])
                functions.append(copies[call.callee])
            function.replace({call: _call_with_buffer(module, function, call, copies[call.callee])})
            remove(call)


def _can_pack(module: Module, call: Instruction) -> bool:
    """A weak function has a rule or is inactive, and so must keep its name."""
    callee = module.functions.get(call.callee)
    is_plain = "byval" not in call.template
    return bool(callee and callee.variadic and callee.blocks and "weak" not in callee.prefix.split() and is_plain)


def _copy_for_buffer(module: Module, function: Function) -> Function:
    copy = module.add(cloned(function, module.unused_name(f"{function.name}.packed")))
    copy.variadic, copy.prefix = False, "internal"
    copy.arguments.append(Argument(POINTER))
    for x in [x for x in copy.instructions() if x.callee.startswith("llvm.va_")]:
        builder = Builder.before(module, x)
        if x.callee.startswith("llvm.va_start"):
            for offset, field in zip(
                (0, 4, 8, 16), (*_REGISTERS_USED_UP, copy.arguments[-1], zero(POINTER)), strict=True
            ):
                builder.store(field, builder.offset(x.arguments[0], offset))
        elif x.callee.startswith("llvm.va_copy"):
            builder.copy_bytes(x.arguments[0], x.arguments[1], integer_constant(_LIST_BYTES))
        remove(x)
    return copy


def _call_with_buffer(module: Module, caller: Function, call: Instruction, copy: Function) -> Instruction:
    count, builder = len(copy.arguments) - 1, Builder.before(module, call)
    offsets, end = [], 0
    for x in call.arguments[count:]:
        offsets.append(types.round_up(end, max(x.type.alignment, 8)))
        end = offsets[-1] + x.type.size
    buffer = Builder.at_start(module, caller.blocks[0]).alloca(types.array(end + 8, I8))
    for x, offset in zip(call.arguments[count:], offsets, strict=True):
        builder.store(x, builder.offset(buffer, offset))
    return builder.call(call.type, copy.name, *call.arguments[:count], buffer)
