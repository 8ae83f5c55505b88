"""Builds sources ahead of time, with the derivatives that they ask for, into code that needs no Python."""

from __future__ import annotations

import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from zymase.errors import ZymaseError
from zymase.foreign import clang, runtime, sources
from zymase.foreign.code import types
from zymase.foreign.code.module import Global, Module, symbol
from zymase.foreign.code.parser import parse
from zymase.foreign.derive.advice import Advice
from zymase.foreign.finish import define_helpers
from zymase.foreign.program import optimised
from zymase.foreign.variables import CONSTRUCTORS, by_priority
from zymase.llvm import jit, passes

_VISIBLE = re.compile(
    r"^(?:define (?!internal|private|linkonce|available)[^@]*@"
    r'|@(?=\S+ = (?!internal|private|linkonce|external|available)))"?([^"( ]+)',
    re.MULTILINE,
)
_OF_LIBCXX = re.compile(r"^(?:declare [^@]*@\w*St3__1|@\w*St3__1\w* = external)", re.MULTILINE)
_FIRST_PRIORITY, _USUAL_PRIORITY = 101, 65535


def build(arguments: Sequence[str], output: Path, advice: Advice) -> None:
    """Write a shared library, an object file or a program, as `-shared`, `-c` or the suffix of `output` says."""
    files, flags = sources.files_and_flags(arguments)
    if not files:
        raise ZymaseError(f"name a source that ends in one of {', '.join(sources.LANGUAGES)}")
    objects = [flag for flag in flags if flag.endswith((".o", ".a"))]
    own = [flag for flag in flags if flag not in (*objects, "-shared", "-c")]
    text = sources.with_other_files(files[0], sources.LANGUAGES[files[0].suffix], files[1:], own)
    visible = {name for name in _VISIBLE.findall(text) if not name.startswith("enzyme_")}
    module = parse(optimised(text, visible, advice.resolved(text, sources.BUILT_IN_RULES), is_last=True))
    define_helpers(module)
    keeper = _list_in_sections(module)
    text = passes.linked([module.text(positions=False), runtime.text(), keeper], visible)
    code = jit.object_code(text, packs_scalars=True)
    if output.suffix == ".o" or "-c" in flags:
        output.write_bytes(code)
        return
    kind = ["-shared", "-Wl,-z,nodelete"] if ".so" in output.suffixes or "-shared" in flags else []
    with tempfile.TemporaryDirectory(prefix="zymase-") as folder:
        (own_object := Path(folder, "code.o")).write_bytes(code)
        libraries = [*objects, *filter(clang.is_for_the_linker, flags), "-lm", "-lpthread"]
        _link([*kind, str(own_object), *libraries, "-o", str(output)], text)


def _list_in_sections(module: Module) -> str:
    """List the start of the runtime, and the constructors and destructors. Return a module that keeps the lists.

    LLVM would put them in `.ctors` and `.dtors`, which some linkers leave unused.
    """
    module.declare(runtime.START, types.VOID, [])
    calls = [(".init_array", _FIRST_PRIORITY, runtime.START)]
    for name, section in ((CONSTRUCTORS, ".init_array"), ("llvm.global_dtors", ".fini_array")):
        calls += [(section, *record) for record in by_priority(module, name)]
        module.globals.pop(name, None)
    names = [f"zy.listed.{number}" for number in range(len(calls))]
    for name, (section, priority, function) in zip(names, calls, strict=True):
        rank = f".{priority:05}" * (priority < _USUAL_PRIORITY)
        suffix = f', section "{section}{rank}", align 8'
        module.globals[name] = Global(name, types.POINTER, symbol(function), prefix="", suffix=suffix)
    used = f"@llvm.used = appending global [{len(names)} x ptr] [{', '.join(f'ptr @{name}' for name in names)}]"
    return "\n".join([*(f"@{name} = external global ptr" for name in names), f'{used}, section "llvm.metadata"'])


def _link(arguments: Sequence[str], text: str) -> None:
    """The system's compiler links at once, where zig first builds its own libraries."""
    if _OF_LIBCXX.search(text) or not (system := shutil.which("g++" if "@_Z" in text else "cc")):
        return clang.run("c++" if "@_Z" in text else "c", arguments)
    done = subprocess.run([system, *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise ZymaseError(f"linking failed:\n{done.stderr.decode(errors='replace').strip()}")
