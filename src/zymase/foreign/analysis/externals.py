"""What is known about functions that have no body."""

from __future__ import annotations

import re

from zymase.foreign import runtime
from zymase.foreign.code.module import Instruction, Value
from zymase.foreign.code.types import POINTER


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


USABLE_SIZE = "malloc_usable_size"

ALLOCATORS = {"malloc": slice(0, 1), "calloc": slice(0, 2), "aligned_alloc": slice(1, 2)}
"""The arguments whose product is the size. Every other way to allocate is lowered to these."""

RESERVERS = (runtime.RESERVE, runtime.RESERVE_ZEROS)
FREERS = ("free", runtime.RELEASE)

STREAM = "zymase_stream_"
STREAM_PRINTERS = frozenset(STREAM + name for name in (*"bstijlmxyfde", "text", "put", "write", "flush", "skip"))
"""What `<<` becomes. Each gives back its stream."""

FINDERS = STREAM_PRINTERS | _names("__dynamic_cast memchr strchr strrchr strstr strcpy stpcpy strncpy strcat strncat")
"""These give null, or a place in the object that their first argument points at."""

FORMATTERS = _names("sprintf snprintf vsprintf vsnprintf")
TEXT_WRITERS = FORMATTERS | _names("strcpy stpcpy strncpy strcat strncat")
"""These write text to their first argument."""

CLOCKS = _names("time clock clock_gettime gettimeofday timespec_get")
TEXT_PARSERS = re.compile(r"(__isoc\d+_)?(atof|strtod|strtof|strtold|sscanf)")

PRINTERS = _names("printf fprintf dprintf vprintf vfprintf puts fputs putchar fputc putc fwrite fflush perror")
PRINTERS |= STREAM_PRINTERS
COMPARERS = _names("memcmp bcmp")
HARMLESS = (
    PRINTERS | COMPARERS | FINDERS | TEXT_WRITERS | _names("strlen strnlen strcmp strncmp _ZSt11_Hash_bytesPKvmm")
)
HARMLESS |= {*FREERS, USABLE_SIZE, runtime.FAIL_IF}
"""These write nothing but text, keep no pointer, and give nothing that has a derivative."""

STACK_MARKS = ("llvm.stacksave.p0", "llvm.stackrestore.p0")

STEPS = _names("floor ceil trunc round roundeven rint nearbyint lround llround lrint llrint logb ilogb nan")
"""Maths functions whose derivative is zero wherever it exists."""

_MATHS = re.compile(
    rf"""(a?(?:sin|cos|tan)h?|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|sqrt|cbrt|pow|hypot|erfc?|[lt]gamma|[jy][01n]
    |fabs|copysign|fm(?:ax|in|od|a)|fdim|remainder|remquo|ldexp|frexp|scalbl?n|next(?:after|toward)|{"|".join(sorted(STEPS))}
    )[fl]?""",
    re.VERBOSE,
)
_EFFECTS = re.compile(r"llvm\.(mem|va_|stack|trap|debugtrap|masked|x86|aarch64|read|write|[gs]et\.|sideeffect)")


def is_missing(name: str) -> bool:
    """Tell whether a function with no body is one of the C++ library's that Zymase cannot call."""
    return bool(re.search(r"St3__1|^_ZNK?(S[oid]|St9basic_ios|St8ios_base(?!4Init))", name))


def maths_name(call: Instruction) -> str:
    """Return a maths function's name without its precision, whether it is C's or LLVM's. Otherwise return nothing."""
    name = call.callee
    if name.startswith(("llvm.", "zy.pure.")):
        return "" if _EFFECTS.match(name) else name.removeprefix("zy.").split(".")[1]
    found = _MATHS.fullmatch(name)
    return found[1] if found else ""


def is_pure(call: Instruction) -> bool:
    return bool(maths_name(call)) and all(x.type != POINTER for x in call.arguments)


def is_block_write(x: Instruction) -> bool:
    return is_copy(x) or is_fill(x)


def is_allocation(x: Instruction) -> bool:
    return x.callee in ALLOCATORS or x.callee in RESERVERS


def is_copy(x: Instruction) -> bool:
    return x.callee.startswith(("llvm.memcpy", "llvm.memmove"))


def is_fill(x: Instruction) -> bool:
    return x.callee.startswith("llvm.memset")


def size_factors(call: Instruction) -> list[Value]:
    return call.arguments[ALLOCATORS[call.callee]]
