"""The two sweeps of a copy or a fill of shadow memory, as small functions that follow a layout.

The forward sweep moves the pointers, and the reverse sweep the floats. Where a word may be either, its bits decide:
an address looks like a denormal double, which no derivative worth keeping is.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from zymase.foreign import runtime
from zymase.foreign.analysis.layouts import Layout
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.module import Argument, Function, Instruction, Value, integer_constant, zero
from zymase.foreign.code.types import DOUBLE, I8, I64, POINTER, VOID, Type, integer
from zymase.foreign.derive.linear import FLAGS

_Step: TypeAlias = Callable[[Builder, Function, Type, Value, Value], None]
"""Handles one slot of a type, given its addresses in the target and in the source."""

_Slots: TypeAlias = Sequence[tuple[int, Type, _Step]]

_PART = "a part of a float was changed as an integer, which has no derivative; change the whole of it"
_CLASH = "bytes of floats were copied in a way that hides their type; copy whole floats or whole structs"


def copy_pointers(builder: Builder, layout: Layout, target: Value, source: Value | None, count: Value) -> None:
    """With no source, clear them."""
    steps = (_copy, _copy_if_pointer) if source else (_clear, _clear_if_pointer)
    slots = [
        (at, I64, step) for step, places in zip(steps, (layout.pointers, layout.doubtful), strict=True) for at in places
    ]
    _call(builder, layout.period, slots, target, source or target, count, backwards="ugt" if source else "")


def clear_floats(builder: Builder, layout: Layout, target: Value, count: Value) -> None:
    if not layout.has_pointers or not layout.known:
        builder.clear_bytes(target, count)
    else:
        _call(builder, layout.period, _float_slots(layout, _clear, _clear_if_float), target, target, count)


def add_floats(builder: Builder, layout: Layout, target: Value, source: Value, count: Value, *, apart: bool) -> None:
    """Add the floats of a copy's target to those of its source, and clear them."""
    period, slots = (
        (layout.period, _float_slots(layout, _add, _add_if_float)) if layout.known else (1, [(0, I8, _move)])
    )
    _call(builder, period, slots, target, source, count, backwards="" if apart else "ult")


def require_zeros(builder: Builder, shadow: Value, size: int) -> Instruction:
    return _call(builder, size, [(0, integer(8 * size), _require_zero)], shadow, shadow, integer_constant(size))


def _float_slots(layout: Layout, sure: _Step, doubtful: _Step) -> _Slots:
    return [*((at, type, sure) for at, type in layout.floats), *((at, DOUBLE, doubtful) for at in layout.doubtful)]


def _call(
    builder: Builder, period: int, slots: _Slots, target: Value, source: Value, count: Value, backwards: str = ""
) -> Instruction:
    """Visit the slots, from the last if comparing the target with the source by `backwards` holds.

    With no such comparison, they must be apart or the same.
    """
    slots = sorted(slots, key=lambda slot: slot[0])
    is_apart = target is not source and not backwards
    key = period, [(at, type.text, step.__name__) for at, type, step in slots], backwards, is_apart
    name, module = f"zy.block.{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}", builder.module
    if name not in module.functions:
        arguments = [*(Argument(POINTER, "noalias" * is_apart) for _ in range(2)), Argument(I64)]
        function = module.add(Function(name, VOID, arguments, prefix="internal", suffix="nounwind alwaysinline"))
        inner = Builder(module, function.new_block())
        if backwards:
            with _when(inner, function, inner.binary(f"icmp {backwards}", *arguments[:2]), returns=True):
                _visit(inner, function, period, slots, -1)
        _visit(inner, function, period, slots, 1)
        inner.ret()
    return builder.call(VOID, name, target, source, builder.resize(count, I64))


@contextmanager
def _when(builder: Builder, function: Function, condition: Value, *, returns: bool = False) -> Iterator[None]:
    then, after = function.new_block(), function.new_block()
    builder.fork(condition, then, after)
    builder.move_to(then)
    yield
    builder.ret() if returns else builder.jump(after)
    builder.move_to(after)


def _visit(builder: Builder, function: Function, period: int, slots: _Slots, direction: int) -> None:
    target, source, count = function.arguments
    whole, rest = builder.binary("udiv", count, period), builder.binary("urem", count, period)

    def visit(number: Value, at: int, type: Type, step: _Step) -> None:
        step(
            builder, function, type, *(builder.offset(builder.offset(x, number, period), at) for x in (target, source))
        )

    def periods() -> None:
        with builder.counted(function, whole) as k:
            number = k if direction > 0 else builder.binary("sub", builder.binary("sub", whole, 1), k)
            for slot in slots[::direction]:
                visit(number, *slot)

    def last_part() -> None:
        for at, type, step in slots[::direction]:
            with _when(builder, function, builder.binary("icmp uge", rest, at + type.stored_size)):
                visit(whole, at, type, step)

    for part in (periods, last_part)[::direction]:
        part()


def looks_like_address(builder: Builder, word: Value) -> Value:
    return builder.binary("icmp ult", builder.binary("sub", builder.cast("ptrtoint", word, I64), 1), (1 << 52) - 1)


def _is_address(builder: Builder, slot: Value) -> Value:
    return looks_like_address(builder, builder.load(I64, slot))


def _copy(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    builder.store(builder.load(type, source), target)


def _clear(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    builder.store(zero(type), target)


def _add(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    adjoint = builder.load(type, target)
    builder.store(zero(type), target)
    builder.store(builder.binary(f"fadd {FLAGS}", builder.load(type, source), adjoint), source)


def _move(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    """Bytes of unknown meaning can be added only where one side is zero."""
    adjoint = builder.load(type, target)
    with _when(builder, function, builder.binary("icmp ne", adjoint, 0)):
        builder.store(zero(type), target)
        runtime.fail_if(builder, builder.binary("icmp ne", builder.load(type, source), 0), _CLASH)
        builder.store(adjoint, source)


def _require_zero(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    runtime.fail_if(builder, builder.binary("icmp ne", builder.load(type, target), 0), _PART)


def _copy_if_pointer(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    kept = builder.select(_is_address(builder, target), integer_constant(0), builder.load(type, target))
    builder.store(builder.select(_is_address(builder, source), builder.load(type, source), kept), target)


def _clear_if_pointer(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    with _when(builder, function, _is_address(builder, target)):
        _clear(builder, function, type, target, source)


def _holds_float(builder: Builder, slot: Value) -> Value:
    return builder.binary("icmp uge", builder.load(I64, slot), 1 << 52)


def _clear_if_float(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    with _when(builder, function, _holds_float(builder, target)):
        _clear(builder, function, type, target, source)


def _add_if_float(builder: Builder, function: Function, type: Type, target: Value, source: Value) -> None:
    with _when(builder, function, _holds_float(builder, target)):
        _add(builder, function, type, target, source)
