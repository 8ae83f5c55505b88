"""Checks that a function is well formed."""

from __future__ import annotations

import os
from collections.abc import Iterable

from zymase.errors import CompilerBug
from zymase.ir import ops
from zymase.ir.core import Block, Constant, Counter, Op, Value

_TAKE_GROWABLE = {ops.SLICE, ops.UPDATE, ops.ACCUMULATE, ops.APPEND, ops.EXTEND, ops.LENGTH}


def is_enabled() -> bool:
    """Tell whether the compiler is to check its own work as it goes, as it does in the tests."""
    return os.environ.get("ZYMASE_VERIFY") == "1"


def verify(function: Block) -> None:
    """Raise `CompilerBug` unless every value is defined once, before its uses, with the right type."""
    _verify_block(function, set(), set())


def _verify_block(block: Block, outer: set[Value], seen: set[Value]) -> None:
    visible = set(outer)

    def use(values: Iterable[Value], user: object) -> None:
        for value in values:
            if value not in visible and not isinstance(value, Constant):
                raise CompilerBug(f"{user} uses {value}, which is not defined there")

    def define(values: Iterable[Value]) -> None:
        for value in values:
            use(value.type.run_time_extents, f"the type of {value}")
            if value in seen:
                raise CompilerBug(f"{value} is defined twice")
            seen.add(value)
            visible.add(value)

    define(block.args)
    for op in block.ops:
        use(op.operands, op)
        _verify_op(op)
        for region in op.regions:
            _verify_block(region, visible, seen)
        define(op.results)
    use(block.results, "a yield")


def _verify_op(op: Op) -> None:
    if op.infer() != [value.type for value in op.results]:
        raise CompilerBug(f"{op} has the wrong result types")
    if op.definition in ops.LOOPS:
        counter = op.regions[0].args[0]
        if not isinstance(counter, Counter) or counter.limit is not op.operands[0]:
            raise CompilerBug(f"{op} does not count up to its limit")
    elif any(x.type.growable for x in op.operands[op.definition in _TAKE_GROWABLE :]):
        raise CompilerBug(f"{op} cannot take a growable array")
