"""Refuses what has no derivative, before anything runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from zymase.errors import ZymaseError
from zymase.foreign.analysis import externals
from zymase.foreign.analysis.activity import Activity
from zymase.foreign.analysis.lanes import SCRAMBLED, Lane, own
from zymase.foreign.analysis.pointers import ADDRESS_ARITHMETIC, MOVES, Memory
from zymase.foreign.code.debug import is_of_a_string, refusal
from zymase.foreign.code.module import Function, Instruction, Value
from zymase.foreign.code.types import DOUBLE, POINTER
from zymase.foreign.prepare.calls import is_assembly

GARBLED = "a float is made here from the bits of another, or from a part of them, in a way that has no derivative"
_ALIEN_MEMORY = "a derivative reaches memory that was allocated elsewhere, or in another call, and so has no shadow"


def check(activity: Activity, functions: Sequence[Function], inactive: Collection[str]) -> None:
    instructions = [x for function in functions for x in function.instructions()]
    aliens = {memory for memory in activity.shadowed if _is_alien(activity, memory)}
    for x in instructions:
        for cause in (*_against_call(activity, x, inactive), *_against_copy(activity, x), *_against_bits(activity, x)):
            raise refusal(activity.module, x, cause)
    for x in instructions:
        if x.opcode in ("load", "store") and not aliens.isdisjoint(activity.pointers.of(x.address)):
            raise refusal(activity.module, x, _ALIEN_MEMORY)
    if aliens:
        raise ZymaseError(_ALIEN_MEMORY)
    for function in functions:
        if activity.pointers.objects.get(function.name) in activity.pointers.escaped:
            raise ZymaseError(f"{function.name} is handed to code that is not in the source, so it has no derivative")


def no_rule(call: Instruction) -> str:
    if is_assembly(call):
        return "inline assembly has no derivative; put it in a function, and give that a rule or mark it inactive"
    if (name := call.callee).startswith("llvm."):
        return f"{name} has no derivative; write it in plain arithmetic"
    return f"{name} has no body here, and so no derivative; give it one of the `rules`, or list it as `inactive`"


def _is_alien(activity: Activity, memory: Memory) -> bool:
    variable = activity.module.globals.get(memory.origin) if isinstance(memory.origin, str) else None
    return memory.origin is None or bool(variable and not variable.type.size)


def _is_active(activity: Activity, value: Value) -> bool:
    return bool(activity.lanes(value)) or activity.has_shadow(value)


def _against_call(activity: Activity, x: Instruction, inactive: Collection[str]) -> Iterator[str]:
    pointers = activity.pointers
    is_reached = x.callee not in inactive and any(_is_active(activity, v) for v in x.arguments)
    if pointers.is_external(x) and (is_reached or activity.has_shadow(x)):
        yield no_rule(x)
    if externals.maths_name(x) and any(v.type.kind == "vector" and activity.lanes(v) for v in x.arguments):
        yield no_rule(x)
    callee = pointers.body_of(x)
    if callee and callee.variadic and (is_reached or any(map(activity.has_shadow, x.arguments))):
        yield f"{callee.name} takes a variable number of arguments, so it has no derivative"
    if x.callee in externals.FORMATTERS and any(_is_active(activity, v) for v in x.arguments[1:]):
        parsed = (y.arguments[0] for y in activity.module.instructions() if externals.TEXT_PARSERS.fullmatch(y.callee))
        if any(pointers.of(text).keys() & pointers.of(x.arguments[0]).keys() for text in parsed):
            yield "a number that is written as text and read again has no derivative"


def _against_copy(activity: Activity, x: Instruction) -> Iterator[str]:
    """Look at a call of `memcpy`, or at a store of bytes that have just been loaded."""
    pointers, load = activity.pointers, x.operands[0] if x.opcode == "store" else None
    sources = pointers.of(x.arguments[1]) if externals.is_copy(x) else {}
    is_loaded = isinstance(load, Instruction) and load.opcode == "load" and load.type.kind == "integer"
    if is_loaded and isinstance(load, Instruction) and not activity.is_integer_access(load, load.type):
        sources = pointers.of(load.address)
        walked = (memory for memory, place in sources.items() if place.stride == load.type.size < POINTER.size)
        holders = [x for x in walked if not activity.shadowed.isdisjoint(x.held()) and not x.is_of_unknown_type]
        if holders and not is_of_a_string(activity.module, load):
            yield "pointers may be copied here in pieces, which Zymase cannot follow; use memcpy"
    for memory in sources:
        if memory.is_of_unknown_type and memory in activity.untyped and not activity.floats.get(memory):
            yield "nothing says what these bytes hold; pass a pointer to the type of number that they are"


def _against_bits(activity: Activity, x: Instruction) -> Iterator[str]:
    pointers = activity.pointers
    if x.opcode in ("atomicrmw", "cmpxchg") and _is_active(activity, x.operands[-1]):
        yield "an atomic operation on a float or a pointer has no derivative"
    if is_garbled(activity, x):
        yield GARBLED
    if x.opcode == "store" and SCRAMBLED in activity.lanes(x.operands[0]) and not activity.copied_load(x):
        yield from (GARBLED for memory in pointers.of(x.address) if memory.is_of_floats)
    if pointers.has_lost_pointers and _hides_a_pointer(activity, x):
        yield "Zymase cannot follow a pointer through this arithmetic or conversion"


def _hides_a_pointer(activity: Activity, x: Instruction) -> bool:
    """Tell whether a number is made of a pointer with a shadow, in a way that the analysis does not follow."""
    source = x.operands[0] if x.opcode == "bitcast" else None
    if isinstance(source, Instruction) and source.opcode == "load" and source.type == DOUBLE:
        return activity.may_hold_pointers(source, POINTER)
    followed = (*MOVES, *ADDRESS_ARITHMETIC, "icmp", "load") if x.type.kind == "integer" else ()
    is_lossy = x.type.kind in ("integer", "float") and x.opcode not in (*followed, "call")
    return is_lossy and any(activity.has_shadow(v) for v in x.operands if getattr(v, "opcode", "") == "ptrtoint")


def is_garbled(activity: Activity, x: Instruction) -> bool:
    """Tell whether this makes a float of bits that have no derivative."""
    if x.type.kind != "float" or x.opcode not in ("load", "bitcast"):
        return False
    lanes: frozenset[Lane] = activity.lanes(x)
    source = x.operands[0]
    is_computed = x.opcode == "bitcast" and getattr(source, "opcode", "load") not in ("load", *MOVES)
    is_foreign = (
        is_computed and own(x.type) not in lanes and any(v.at % v.type.bits or v.type.size > x.type.size for v in lanes)
    )
    return SCRAMBLED in lanes or is_foreign
