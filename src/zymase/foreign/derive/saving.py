"""Chooses, for each primal value that the reverse sweep needs, between saving it and computing it again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from zymase.foreign.analysis import externals
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Argument, Instruction, Value
from zymase.foreign.prepare.loops import Loop, Nest, Scope
from zymase.ir.min_cut import SINK, SOURCE, Network

_SAVING = 8.0  # The cost of a word on the tape, where a multiplication costs 1.
_OPCODES = {
    **dict.fromkeys(("fadd", "fsub", "fmul", "load"), 1.0),
    **dict.fromkeys(("udiv", "sdiv", "urem", "srem"), 2.0),
    "fdiv": 9.0,
    **dict.fromkeys(("phi", "alloca", "frem", "atomicrmw", "cmpxchg", "va_arg"), math.inf),
}
_CHEAP_CALLS = {
    **dict.fromkeys(("fabs", "copysign", "fma", "fmuladd", "scale", "floor", "ceil", "trunc"), 1.0),
    **dict.fromkeys(("maxnum", "minnum", "maximum", "minimum", "smax", "smin", "umax", "umin", "abs"), 1.0),
    "sqrt": 12.0,
}


def _cost_again(x: Instruction, can_repeat: Callable[[Instruction], bool]) -> float:
    """No costly maths function is computed again, which also keeps a SIMD variant from rounding it another way."""
    if x.opcode == "call":
        return _CHEAP_CALLS.get(externals.maths_name(x), math.inf)
    return math.inf if x.opcode == "load" and not can_repeat(x) else _OPCODES.get(x.opcode, 0.25)


class Plan:
    """`saved` lists the frame of each scope. The first scope of the entry function saves for free."""

    def __init__(
        self, nest: Nest, needed: Iterable[Value], can_repeat: Callable[[Instruction], bool], *, is_entry: bool
    ) -> None:
        self.nest, self._can_repeat = nest, can_repeat
        self._counters = {loop.counter for loop in nest.loops()}
        self._needed: dict[Scope, dict[Value, None]] = {scope: {} for scope in nest.top.walk()}
        self.saved: dict[Scope, list[Value]] = {}
        self.repeated: list[Instruction] = []
        self._need(needed)
        for scope, values in self._needed.items():
            self.saved[scope] = list(values) if is_entry and scope is nest.top else self._cut(scope, list(values))

    def scope_of(self, value: Value) -> Scope:
        return self.nest.scope_of[value.block] if isinstance(value, Instruction) else self.nest.top

    def _need(self, values: Iterable[Value]) -> None:
        for value in values:
            if isinstance(value, Instruction | Argument) and value not in self._counters:
                self._needed[self.scope_of(value)][value] = None

    def _cost(self, value: Value) -> float:
        return _cost_again(value, self._can_repeat) if isinstance(value, Instruction) else math.inf

    def _cut(self, scope: Scope, needed: list[Value]) -> list[Value]:
        def sources(value: Value) -> list[Value]:
            operands = value.operands if isinstance(value, Instruction) and self._cost(value) < math.inf else []
            own = (x for x in operands if isinstance(x, Instruction | Argument) and self.scope_of(x) is scope)
            return [x for x in own if x not in self._counters]

        network, values = Network(), postorder(needed, sources)
        for value in values:
            network.connect(SOURCE, (value, "made"), self._cost(value))
            network.connect((value, "made"), (value, "used"), _SAVING * max(value.type.size / 8, 0.5))
            for source in sources(value):
                network.connect((source, "used"), (value, "made"), math.inf)
        for value in needed:
            network.connect((value, "used"), SINK, math.inf)
        side = network.sink_side() if values else set()
        for value in values:
            if (value, "made") in side and isinstance(value, Instruction):
                self.repeated.append(value)
                self._need(x for x in value.operands if isinstance(scope, Loop) and self.scope_of(x) is not scope)
        return [value for value in values if (value, "used") in side and (value, "made") not in side]
