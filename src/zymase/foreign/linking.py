"""Loads finished code into this process, behind the entry point that the engines call."""

from __future__ import annotations

import contextlib
import ctypes
import ctypes.util
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from zymase.errors import ZymaseError
from zymase.foreign import clang, runtime, streams
from zymase.foreign.analysis import externals
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.module import Argument, Function, Module, integer_constant, symbol
from zymase.foreign.code.types import I32, POINTER, VOID
from zymase.foreign.finish import finished
from zymase.foreign.prepare.calls import keep_only
from zymase.foreign.prepare.failures import MISSING_CODE
from zymase.llvm import jit, maths

_CALL = "zy.call"


class Linker:
    """Finds the functions that a source only declares: in the libraries that its flags name, or in this process."""

    def __init__(self, flags: Sequence[str]) -> None:
        folders = [flag[2:] for flag in flags if flag.startswith("-L")]
        names = [flag for flag in flags if clang.is_for_the_linker(flag) and not flag.startswith(("-L", "-Wl,"))]
        self._libraries = [*(_open(name, folders) for name in names if name != "-lm"), ctypes.CDLL(None)]
        with contextlib.suppress(OSError):  # Both C++ libraries describe types in the same way.
            self._libraries.append(ctypes.CDLL("libstdc++.so.6"))
        self.own: dict[str, int] = {}

    def load(self, module: Module, entry: str, exports: Collection[str] = ()) -> jit.Library:
        """Load a function that takes only pointers, so that it can be called with a table of them."""
        keep_only(module, [entry, *exports])
        for variable in module.globals.values():  # The JIT has no storage for each thread, but calls take turns.
            variable.prefix = re.sub(r"thread_local(\(\w+\))?", "", variable.prefix)
        _add_table_entry(module, module.functions[entry], has_variables=_has_variables(module))
        text = finished(module, [_CALL, *exports])
        missing = [name for name, x in module.functions.items() if not x.blocks and not re.match(r"llvm\.|zy\.", name)]
        missing += [name for name, x in module.globals.items() if not x.initial]
        imports = {name: self._find(name) for name in missing} | runtime.library().exported
        with contextlib.suppress(OSError):  # LLVM turns a few operations, such as powi, into calls of this library.
            ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
        try:
            return jit.Library(jit.object_code(text, packs_scalars=True), (), _CALL, exports=exports, imports=imports)
        except RuntimeError as error:
            raise ZymaseError(f"the compiled code cannot be loaded: {error}") from None

    def _find(self, name: str) -> int:
        if name.startswith(externals.STREAM):
            return streams.library().exported[name]
        found = (getattr(library, name, None) for library in self._libraries)
        address = self.own.get(name) or maths.address_of(name)
        if address := address or next((ctypes.cast(x, ctypes.c_void_p).value for x in found if x), None):
            return address
        if externals.is_missing(name):
            raise ZymaseError(f"{MISSING_CODE} ({name})")
        raise ZymaseError(f"{name} is not defined; add its source, or name its library in the flags, as in '-lname'")


def _open(flag: str, folders: Sequence[str]) -> ctypes.CDLL:
    path: str | None = flag
    if flag.startswith("-l"):
        local = (Path(folder, f"lib{flag[2:]}.so") for folder in folders)
        path = next((str(x.absolute()) for x in local if x.exists()), None) or ctypes.util.find_library(flag[2:])
    try:
        return ctypes.CDLL(str(Path(flag).absolute()) if Path(flag).exists() else path or f"lib{flag[2:]}.so")
    except OSError as error:
        raise ZymaseError(f"the library {flag} cannot be loaded: {error}") from None


def _has_variables(module: Module) -> bool:
    return not all(variable.is_constant for variable in module.globals.values())


def _add_table_entry(module: Module, entry: Function, *, has_variables: bool) -> None:
    unpack = module.add(Function("zy.unpack", VOID, [Argument(POINTER)], suffix="nounwind"))
    builder = Builder(module, unpack.new_block())
    addresses = [builder.load(POINTER, builder.offset(unpack.arguments[0], k, 8)) for k in range(len(entry.arguments))]
    builder.call(VOID, entry.name, *addresses)
    builder.ret()
    call = module.add(Function(_CALL, POINTER, [Argument(POINTER)], suffix="nounwind"))
    builder = Builder(module, call.new_block())
    flag = integer_constant(has_variables, I32)
    builder.ret(builder.call(POINTER, runtime.GUARD, symbol(unpack.name), call.arguments[0], flag))
