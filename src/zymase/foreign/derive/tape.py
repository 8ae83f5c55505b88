"""The tape is a stack. Each trip of a loop, and each call, pushes one frame as it ends, and pops it to be reversed."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.foreign.code import types
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.module import Value
from zymase.foreign.code.types import POINTER, VOID

TAPE = "tape"
"""The region of the tape, whose popped part is free for other uses."""


def frame_layout(values: Sequence[Value]) -> tuple[dict[Value, int], int]:
    ordered = sorted(values, key=lambda value: -value.type.alignment)
    frame = types.struct([value.type for value in ordered])
    return dict(zip(ordered, frame.offsets, strict=True)), frame.size


class Tape:
    """The cursor lives in a register, and passes through the call's `record` only from one function to another."""

    def __init__(self, builder: Builder, record: Value) -> None:
        self.record, self._cursor = record, builder.alloca(POINTER)
        self._limit: Value | None = None

    def position(self, builder: Builder) -> Value:
        return builder.load(POINTER, self._cursor)

    def move_to(self, builder: Builder, position: Value) -> None:
        builder.store(position, self._cursor)

    def hand_over(self, builder: Builder) -> None:
        builder.store(self.position(builder), self.record)

    def take_over(self, builder: Builder) -> None:
        self.move_to(builder, builder.load(POINTER, self.record))

    def find_limit(self, builder: Builder) -> None:
        self._limit = builder.call(POINTER, "zy.tape_limit", self.record)

    def check_room(self, builder: Builder, frames: Value | int = 0, size: int = 1) -> None:
        assert self._limit
        builder.call(VOID, "zy.check_room", builder.offset(self.position(builder), frames, size), self._limit)

    def push(self, builder: Builder, contents: dict[Value, Value]) -> None:
        (offsets, size), start = frame_layout(list(contents)), self.position(builder)
        for value, offset in offsets.items():
            builder.store(contents[value], builder.offset(start, offset)).region = TAPE
        self.move_to(builder, builder.offset(start, size))

    def pop(self, builder: Builder, values: Sequence[Value]) -> dict[Value, Value]:
        offsets, size = frame_layout(values)
        start = builder.offset(self.position(builder), -size)
        self.move_to(builder, start)
        loads = {value: builder.load(value.type, builder.offset(start, offset)) for value, offset in offsets.items()}
        for load in loads.values():
            load.region = TAPE
        return dict(loads)
