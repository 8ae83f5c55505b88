"""A derivative runs its function again. That run must change nothing outside, and must do the first run's work."""

from __future__ import annotations

from collections.abc import Collection

from zymase.foreign import runtime
from zymase.foreign.analysis import externals
from zymase.foreign.analysis.activity import Activity
from zymase.foreign.analysis.pointers import Memory, moved_from
from zymase.foreign.code.builder import Builder, remove
from zymase.foreign.code.debug import position_of, refusal
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Constant, Instruction, Module, Value, integer_constant, zero
from zymase.foreign.code.types import I32, I64, POINTER

_SEEDED = {"rand": "srand", "random": "srandom", "drand48": "srand48", "lrand48": "srand48", "mrand48": "srand48"}
_IS_CACHED = (
    "an input is compared with one from an earlier call, as in a cache, and what is reused has no derivative; "
    "compute it in every call"
)


def make_repeatable(module: Module) -> None:
    """Do not print or write files a second time, and refuse to draw other random numbers."""
    for function in module.definitions():
        results: dict[Value, Value] = {}
        used = {operand for x in function.instructions() for operand in x.operands}
        for x in function.instructions():
            if x.callee in externals.PRINTERS:
                if x in used or x.callee in externals.STREAM_PRINTERS:
                    results[x] = _without_printing(Builder.before(module, x), x)
                remove(x)
            elif x.callee in ("fopen", "fopen64") and _string(module, x.arguments[1]).startswith("w"):
                x.operands[1] = Builder.before(module, x).string("/dev/null")
            elif x.callee in _SEEDED and _SEEDED[x.callee] not in module.functions:
                cause = f"a derivative runs the function again, and {x.callee} would give other numbers; pass them in"
                raise refusal(module, x, cause)
        function.replace(results)


def _without_printing(builder: Builder, call: Instruction) -> Value:
    """Emit what a call that prints gives when all goes well."""
    name, arguments = call.callee, call.arguments
    if name in externals.STREAM_PRINTERS:
        return builder.call(POINTER, f"{externals.STREAM}skip", arguments[0])
    if name.endswith("printf"):
        unwritten = zero(POINTER), zero(I64), *arguments[name not in ("printf", "vprintf") :]
        if name.startswith("v"):
            return builder.call(I32, "vsnprintf", *unwritten)
        return builder.call(I32, "snprintf", *unwritten, fixed=3)
    if name == "puts":
        return builder.resize(builder.binary("add", builder.call(I64, "strlen", *arguments), 1), I32)
    if "putc" in name:
        return builder.binary("and", arguments[0], 255)
    return arguments[2] if name == "fwrite" else integer_constant(name == "fputs", I32)


def _string(module: Module, address: Value) -> str:
    """Return a constant C string as LLVM spells it, or else nothing."""
    names = [name for name, _ in address.addresses.values()] if isinstance(address, Constant) else []
    variable = module.globals.get(names[0]) if names else None
    return variable.initial.text.removeprefix('c"') if variable and variable.initial else ""


def guard_caches(activity: Activity, variables: Collection[Memory]) -> None:
    """Fail where an input is found equal to what an earlier call has left in some `variables`.

    The code then skips its work, so the derivative of that work would be lost.
    """
    pointers, module = activity.pointers, activity.module
    kept = {memory for x in module.instructions() for memory in pointers.written_by(x)}
    kept &= set(pointers.reached_from(variables))

    def is_kept(address: Value) -> bool:
        return not kept.isdisjoint(pointers.of(address))

    def has_kept(values: list[Value]) -> bool:
        return any(isinstance(v, Instruction) and v.opcode == "load" and is_kept(v.address) for v in values)

    def is_key(old: Value, new: Value) -> bool:
        is_input = bool(activity.lanes(new)) and not has_kept(postorder([new], _numbers_used))
        return is_input and has_kept(postorder([old], _choices))

    for x in module.instructions() if kept else ():
        if (pair := _tested_for_equality(x)) and (is_key(*pair) or is_key(*pair[::-1])):
            builder = Builder.after(module, x)
            runtime.fail_if(builder, builder.binary("fcmp oeq", *pair), _IS_CACHED, position_of(module, x))
        elif x.callee in externals.COMPARERS:
            a, b = x.arguments[:2]
            if is_kept(a) != is_kept(b) and activity.has_shadow(b if is_kept(a) else a):
                builder = Builder.after(module, x)
                runtime.fail_if(builder, builder.binary("icmp eq", x, 0), _IS_CACHED, position_of(module, x))


def _tested_for_equality(x: Instruction) -> tuple[Value, Value] | None:
    """Match `a == b`, `a != b`, and a comparison of `fabs(a - b)`."""
    if x.opcode != "fcmp":
        return None
    for size in x.operands:
        is_size = isinstance(size, Instruction) and externals.maths_name(size) == "fabs"
        gap = size.arguments[0] if is_size and isinstance(size, Instruction) else None
        if isinstance(gap, Instruction) and gap.opcode == "fsub":
            return gap.operands[0], gap.operands[1]
    is_equality = any(word in ("oeq", "one", "ueq", "une") for word in x.template.split())
    return (x.operands[0], x.operands[1]) if is_equality else None


def _numbers_used(value: Value) -> list[Value]:
    return [v for v in value.operands if v.type != POINTER] if isinstance(value, Instruction) else []


def _choices(value: Value) -> list[Value]:
    """Return the numbers of which a value is one."""
    return _numbers_used(value) if getattr(value, "opcode", "") in ("fpext", "fptrunc") else moved_from(value)
