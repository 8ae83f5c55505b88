"""Checks at run time what the analyses have had to assume."""

from __future__ import annotations

from zymase.foreign import runtime
from zymase.foreign.analysis.activity import Activity
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.debug import position_of
from zymase.foreign.code.module import Instruction, Value
from zymase.foreign.code.types import I64
from zymase.foreign.derive.blocks import looks_like_address
from zymase.foreign.derive.checks import GARBLED

_POINTER_AS_DOUBLE = "a pointer is copied here as a double, which Zymase cannot follow; copy the whole union"


def guard_trusted_loads(activity: Activity) -> None:
    """Fail if what was taken for an integer looks like a double, whose top 12 bits are not all alike."""
    for load in activity.trusted:
        builder = Builder.after(activity.module, load)
        is_large = builder.binary("icmp ugt", builder.binary("add", builder.binary("ashr", load, 52), 1), 1)
        runtime.fail_if(builder, is_large, GARBLED, position_of(activity.module, load))


def guard_double(builder: Builder, load: Instruction, shadow: Value) -> None:
    """Fail if a double is a pointer, whose shadow would stay behind. Stale bits have no shadow, and may pass."""
    words = builder.cast("bitcast", load, I64), builder.load(I64, shadow)
    is_pointer = builder.binary("and", *(looks_like_address(builder, word) for word in words))
    runtime.fail_if(builder, is_pointer, _POINTER_AS_DOUBLE, position_of(builder.module, load))
