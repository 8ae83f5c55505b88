"""Writes the entry function of a routine, which takes buffers and calls one of the source's functions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from zymase.foreign.code.builder import Builder
from zymase.foreign.code.module import Argument, Constant, Function, Global, Module, Value, symbol, zero
from zymase.foreign.code.types import I1, I8, POINTER, VOID, Type
from zymase.ir.core import DType

ENTRY = "zy.entry"


class Binding(NamedTuple):
    """How a call's arguments lie in buffers. Each parameter has the number of its buffer, or None if it is null.

    The buffers may `overlap`. After them come the hidden arguments, and then the result.
    """

    places: tuple[int | None, ...]
    dtypes: tuple[DType, ...]
    overlap: bool = False


def open_entry(module: Module, count: int, constructors: Iterable[str]) -> tuple[Builder, list[Argument]]:
    """Start a function of `count` buffers, which runs some constructors the first time."""
    entry = module.add(Function(ENTRY, VOID, [Argument(POINTER) for _ in range(count)], suffix="nounwind"))
    builder = Builder(module, entry.new_block())
    if constructors:
        flag = module.globals["zy.started"] = Global("zy.started", I1, zero(I1))
        first, rest = entry.new_block(), entry.new_block()
        builder.fork(builder.load(I1, symbol(flag.name)), rest, first)
        builder.move_to(first)
        for name in constructors:
            builder.call(VOID, name)
        builder.store(Constant(I1, "true"), symbol(flag.name))
        builder.jump(rest)
        builder.move_to(rest)
    return builder, entry.arguments


def call_with_buffers(builder: Builder, function: Function, binding: Binding, buffers: Sequence[Value]) -> None:
    """Any result goes to the last buffer. A `bool` lies in a byte."""

    def argument(type: Type, place: int | None) -> Value:
        if place is None:
            return zero(POINTER)
        if type == I1:
            return builder.resize(builder.load(I8, buffers[place]), I1)
        return buffers[place] if type == POINTER else builder.load(type, buffers[place])

    arguments = [argument(x.type, place) for x, place in zip(function.arguments, binding.places, strict=True)]
    result = builder.call(function.returns, function.name, *arguments)
    if function.returns != VOID:
        builder.store(builder.resize(result, I8) if result.type == I1 else result, buffers[-1])
