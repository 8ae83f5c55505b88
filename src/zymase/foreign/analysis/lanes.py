"""Where the floats that have derivatives lie in a value, and how each instruction moves them.

Any value can hold floats: a struct, a vector, or an integer or even a pointer with their bits. An integer keeps
a float's derivative for as long as it keeps the low end of the mantissa, since all other bits change only in steps.
"""

from __future__ import annotations

from typing import NamedTuple

from zymase.foreign.code.module import Instruction, integer_of
from zymase.foreign.code.types import I8, Type

PROBE = 4
"""The bit of a mantissa that stands for its low end."""


class Lane(NamedTuple):
    """A float of `type` whose lowest bit is bit `at` of a value."""

    at: int
    type: Type


SCRAMBLED = Lane(0, I8)
"""Bits that depend on a float, in a way that has no derivative. They must never be read as a float."""

SAME_BITS = frozenset(("freeze", "bitcast", "inttoptr", "ptrtoint"))
_KEEPING = SAME_BITS | {"phi", "select", "zext", "sext", "add", "sub"}
_BITWISE = ("and", "or", "xor")
INTEGER_OPS = _KEEPING | {*_BITWISE, "trunc", "shl", "lshr", "ashr", "mul", "udiv", "sdiv", "urem", "srem"}


def own(type: Type) -> Lane:
    return Lane(0, type)


def member_span(x: Instruction) -> range:
    """Return the bits of the member that an instruction extracts or inserts."""
    start, type = 0, x.operands[0].type
    for index in x.numbers or (integer_of(x.operands[-1]) or 0,):
        offset, type = type.member(index)
        start += 8 * offset
    return range(start, start + type.bits)


def moved(x: Instruction, operand: int, lane: Lane) -> list[Lane]:
    """Return the lanes of the result that take their derivative from one lane of an operand."""
    if lane == SCRAMBLED:
        return [lane]
    if x.opcode == "shufflevector":
        width, count = x.type.members[0].bits, x.operands[0].type.count
        index, inner = divmod(lane.at, width)
        return [
            Lane(k * width + inner, lane.type) for k, pick in enumerate(x.numbers) if pick == operand * count + index
        ]
    if x.opcode.startswith("extract"):
        span = member_span(x)
        return [Lane(lane.at - span.start, lane.type)] * (lane.at in span)
    if x.opcode.startswith("insert"):
        span = member_span(x)
        return [Lane(lane.at + span.start, lane.type)] if operand else [lane] * (lane.at not in span)
    if x.opcode in _KEEPING:
        return [lane]
    if x.opcode == "trunc":
        return [lane] * (lane.at + PROBE < x.type.bits)
    other = integer_of(x.operands[1 - operand])
    if x.opcode in _BITWISE:
        is_forced = other is not None and x.opcode == ("and", "or")[other >> lane.at + PROBE & 1]
        return [lane] * (not is_forced)
    if other is None or operand or x.opcode in ("mul", "urem", "srem"):
        return [SCRAMBLED]
    at = lane.at + {"shl": other, "lshr": -other, "ashr": -other}.get(x.opcode, 0)
    # Low bits that are shifted up into an exponent are a whole number, which changes only in steps.
    is_exponent = x.opcode == "shl" and x.type.bits - at <= lane.type.bits // 3
    return [Lane(max(at, 0), lane.type)] * (at + PROBE >= 0 and not is_exponent)
