"""Scratch memory for compiled code, and its way back into Python.

An arena serves one call at a time. Compiled code takes blocks from its free lists, one for each size
class, and asks Python only for a block that is not there, so a repeated call allocates nothing.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.llvm.writer import NULL, Int, Reg, Writer, i64

ARENA = Reg("ptr", "%arena")
"""The parameter by which every compiled function receives its arena."""

FAILED = Reg("i32", "1")

# The words of an arena: the callback, the free lists, then the capacity that each growable array reached.
_FREE_LISTS, _CAPACITIES = 1, 257
_ALLOCATE, _DISCARD = -1, -2
_ALIGNMENT, _PAGE = 64, 4096

# A block's size class is in the word before it, and while it is free, the next free block is before that.
_ACQUIRE = f"""
define internal noalias align {_ALIGNMENT} ptr @acquire(ptr %arena, i64 %bytes) noinline nounwind {{
  %padded = call i64 @llvm.umax.i64(i64 %bytes, i64 {_ALIGNMENT})
  %last = sub i64 %padded, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 true)
  %shift = sub i64 61, %zeros
  %top = lshr i64 %last, %shift
  %octave = shl i64 %shift, 2
  %class = add i64 %octave, %top
  %word = add i64 %class, {_FREE_LISTS}
  %list = getelementptr ptr, ptr %arena, i64 %word
  %block = load ptr, ptr %list
  %none = icmp eq ptr %block, null
  br i1 %none, label %ask, label %take
take:
  %link = getelementptr ptr, ptr %block, i64 -2
  %next = load ptr, ptr %link
  store ptr %next, ptr %list
  ret ptr %block
ask:
  %callback = load ptr, ptr %arena
  %address = call i64 %callback(i64 {_ALLOCATE}, i64 %class)
  %fresh = inttoptr i64 %address to ptr
  ret ptr %fresh
}}"""

_RELEASE = f"""
define internal void @release(ptr %arena, ptr %block) noinline nounwind {{
  %borrowed = icmp eq ptr %block, null
  br i1 %borrowed, label %done, label %push
push:
  %tag = getelementptr i64, ptr %block, i64 -1
  %class = load i64, ptr %tag
  %word = add i64 %class, {_FREE_LISTS}
  %list = getelementptr ptr, ptr %arena, i64 %word
  %next = load ptr, ptr %list
  %link = getelementptr ptr, ptr %block, i64 -2
  store ptr %next, ptr %link
  store ptr %block, ptr %list
  br label %done
done:
  ret void
}}"""


def _class_bytes(size_class: int) -> int:
    """Invert the rounding in `acquire`, which has four classes for each power of two."""
    return (size_class % 4 + 5) << (size_class // 4 - 1)


def acquire(writer: Writer, byte_count: Int) -> Reg:
    """Emit the taking of a block. The function fails if memory runs out."""
    writer.module.declare("llvm.umax.i64", "i64", ["i64", "i64"])
    writer.module.declare("llvm.ctlz.i64", "i64", ["i64", "i1"])
    block = writer.call("ptr", writer.module.define("acquire", _ACQUIRE), ARENA, i64(byte_count))
    with writer.when(writer.binary("icmp eq", block, NULL), rarely=True):
        writer.return_now(FAILED)
    return block


def release(writer: Writer, block: Reg) -> None:
    """Emit the return of a block, which may be null."""
    if block != NULL:
        writer.call("void", writer.module.define("release", _RELEASE), ARENA, block)


def discard(writer: Writer, block: Reg) -> None:
    """Emit the freeing of a block whose size will not be wanted again."""
    ask_python(writer, _DISCARD, block)


def capacity_slot(writer: Writer, number: int) -> Reg:
    """Return a word that starts at zero and keeps its value between calls."""
    return writer.offset(ARENA, "i64", _CAPACITIES + number)


def ask_python(writer: Writer, request: int, pointer: Reg) -> Reg:
    """Emit a call of the arena's handler. The result is true if that succeeded."""
    callback = writer.load("ptr", ARENA)
    answer = writer.call(
        "i64", callback.name, i64(request), writer.cast("ptrtoint", pointer, "i64"), attributes="nounwind"
    )
    return writer.binary("icmp ne", answer, 0)


_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class Arena:
    """`handler` answers the requests that are not negative. What it raises is kept in `error`."""

    def __init__(self, capacity_slots: int) -> None:
        self.handler: Callable[[int, int], None] | None = None
        self.error: BaseException | None = None
        self._blocks: dict[int, Any] = {}
        this = weakref.proxy(self)  # A cycle would keep the blocks until the next collection.
        self._callback = _Callback(lambda request, word: this._answer(request, word))
        self._words = (ctypes.c_void_p * (_CAPACITIES + capacity_slots))(ctypes.cast(self._callback, ctypes.c_void_p))
        self.address = ctypes.addressof(self._words)

    def is_at_rest(self) -> bool:
        """Tell whether each block is on a free list exactly once, as it must be between calls."""
        free: list[int] = []
        for block in self._words[_FREE_LISTS:_CAPACITIES]:
            while block and len(free) <= len(self._blocks):
                free.append(block)
                block = ctypes.c_void_p.from_address(block - 16).value
        return sorted(free) == sorted(self._blocks)

    def _answer(self, request: int, word: int) -> int:
        try:
            if request == _ALLOCATE:
                return self._allocate(word)
            if request == _DISCARD:
                self._blocks.pop(word, None)
            else:
                assert self.handler
                self.handler(request, word)
        except BaseException as error:
            self.error = error
            return 0
        return 1

    def _allocate(self, size_class: int) -> int:
        size = _class_bytes(size_class)
        if size >= 2**62:
            raise MemoryError("an array is too large to allocate")
        # Large blocks would all start at one offset in a page, and evict each other from the cache.
        stagger = len(self._blocks) * 5 * _ALIGNMENT % _PAGE if size >= _PAGE else 0
        memory = np.empty(size + stagger + 2 * _ALIGNMENT, np.uint8)
        address: int = (memory.ctypes.data // _ALIGNMENT + 2) * _ALIGNMENT + stagger
        ctypes.c_int64.from_address(address - 8).value = size_class
        self._blocks[address] = memory
        return address
