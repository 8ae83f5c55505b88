"""The few instructions that tangents pass through. Forward mode emits no others, so reverse mode transposes only these.

They are `fadd`, `fneg`, `fpext`, `fptrunc`, `select`, `phi`, an `fmul` or a `scale` by a primal factor,
and the accesses to shadow memory that `Linear` lists.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from zymase.foreign.analysis.layouts import Layout
from zymase.foreign.code.builder import PURE, Builder
from zymase.foreign.code.module import Instruction, Value

SCALE = "zy.pure.scale"
"""Multiplies a tangent by a factor, and gives zero wherever the tangent is zero."""

FLAGS = "reassoc nsz contract"


@dataclass
class Linear:
    """Loads and stores of tangents, and the copies and fills that move them, each with what it touches.

    The copies that are `apart` go from one object to another.
    `checks` are calls that fail if some bytes of a shadow are not zero, and are their own transposes.
    `twins` pairs each instruction that makes or frees an object with the one for its shadow.
    """

    accesses: set[Instruction] = field(default_factory=set)
    blocks: dict[Instruction, Layout] = field(default_factory=dict)
    apart: set[Instruction] = field(default_factory=set)
    checks: set[Instruction] = field(default_factory=set)
    twins: dict[Instruction, Instruction] = field(default_factory=dict)


def scale(builder: Builder, tangent: Value, factor: Value) -> Value:
    return builder.call(tangent.type, f"{SCALE}.{tangent.type}", tangent, factor, attributes=PURE)


def total(builder: Builder, terms: Iterable[Value | None]) -> Value | None:
    """Add some tangents. None stands for zero."""
    result = None
    for term in filter(None, terms):
        result = builder.binary(f"fadd {FLAGS}", result, term) if result else term
    return result


def negated(builder: Builder, tangent: Value) -> Value:
    return builder.emit(tangent.type, f"fneg {tangent.type}", tangent)
