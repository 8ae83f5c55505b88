"""The run-time library in `runtime.ll`, and the calls of it that other passes emit."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import re
import string
from pathlib import Path

from zymase.errors import Position, ZymaseError, located
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.module import Constant, Value
from zymase.foreign.code.types import I1, VOID
from zymase.llvm import jit

START, GUARD, FAIL = "zy.start", "zy.guard", "zy.fail"
RESERVE, RESERVE_ZEROS, RELEASE, CAPACITY = "zy.reserve", "zy.reserve_zeros", "zy.release", "zy.pure.capacity"
NAMES = (START, GUARD, FAIL, RESERVE, RESERVE_ZEROS, RELEASE, CAPACITY)

FAIL_IF = "zy.fail_if"
"""Fails if its first argument is true. Until code is finished, it is a plain call, so loops keep one way out."""

UNSEEN = "nounwind memory(inaccessiblemem: readwrite)"
"""The attributes of a function that touches no memory of the program's."""

_NO_RESERVE = 0x4000 if os.uname().sysname == "Linux" else 0


@functools.cache
def text(name: str = "runtime") -> str:
    template = string.Template(Path(__file__).with_name(f"{name}.ll").read_text(encoding="utf-8"))
    lazy = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
    return template.substitute(PAGE=mmap.PAGESIZE, PHYSICAL_PAGES=os.sysconf_names["SC_PHYS_PAGES"], LAZY=lazy)


@functools.cache
def library() -> jit.Library:
    loaded = jit.Library(jit.object_code(text()), (), START, exports=NAMES)
    ctypes.CFUNCTYPE(None)(loaded.address)()
    return loaded


def fail_if(builder: Builder, condition: Value | None, cause: str, position: Position | None = None) -> None:
    """Emit a failure, for when `condition` holds or else for always."""
    place = f"{position.file}:{position.line}: in {position.function}: " if position else ""
    builder.call(VOID, FAIL_IF, condition or Constant(I1, "true"), builder.string(place + cause), attributes=UNSEEN)


def error_from(message: int) -> ZymaseError:
    """Make the exception for what `zy.guard` returned."""
    words = ctypes.string_at(message).decode()
    if found := re.fullmatch(r"(.*):(\d+): (in (.*?): .*)", words):
        return located(ZymaseError(found[3]), Position(found[1], int(found[2]), found[4]))
    return ZymaseError(words)
