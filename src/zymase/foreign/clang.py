"""Runs clang: the one in the `ziglang` package, or else the one on PATH."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import linecache
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from zymase.errors import ZymaseError
from zymase.llvm import passes

HERE = Path(__file__).parent
SUFFIXES = {"c": ".c", "c++": ".cpp", "llvm": ".ll"}

# Clang only translates. The optimiser runs later, once the functions that have rules are safe from inlining.
_FLAGS = (
    *("-O2", "-gno-column-info", "-fPIC", "-UNDEBUG", "-U_FORTIFY_SOURCE", "-fno-math-errno", "-ffp-contract=off"),
    '-Denzyme_inactive=annotate("enzyme_inactive")',
    *("-fno-sanitize=all", "-fno-stack-protector", "-fomit-frame-pointer", f"-I{HERE / 'include'}"),
)
_CPP_FLAGS = (
    *("-std=gnu++17", "-fignore-exceptions", "-DEIGEN_DONT_VECTORIZE", "-DEIGEN_NO_CPUID"),
    "-D_LIBCPP_VERBOSE_ABORT(...)=__builtin_abort()",
    *("-include", str(HERE / "include" / "zymase_prelude.h")),
)
_SINCE_CLANG_19 = ("-fcomplex-arithmetic=improved", "-gomit-unreferenced-methods", "-gsimple-template-names")
_LAST_FLAGS = ("-g", "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Wno-unused-command-line-argument")
_IGNORED = re.compile(r"-O\w*|-g\d?|-fopenmp(=.*)?|-flto(=.*)?")
_ASSEMBLY = re.compile(r' asm (?:\w+ )*"[^"#]')
_LIBRARY_FILE = re.compile(r"[^-].*\.(so[.\d]*|dylib)")


@functools.cache
def zig_folder() -> Path | None:
    found = importlib.util.find_spec("ziglang")
    return Path(found.origin).parent if found and found.origin else None


def _command(lang: str) -> list[str]:
    if folder := zig_folder():
        return [str(folder / "zig"), "c++" if lang == "c++" else "cc"]
    if clang := shutil.which("clang"):
        return [clang, *["--driver-mode=g++"] * (lang == "c++")]
    raise ZymaseError("C and C++ need clang: run `pip install ziglang` (Zymase's 'cpp' extra), or put clang on PATH")


@functools.cache
def _is_recent() -> bool:
    if zig_folder():
        return True
    version = subprocess.run([*_command("c"), "-dumpversion"], capture_output=True, text=True).stdout.partition(".")[0]
    return version.isdecimal() and int(version) >= 19


def identity() -> tuple[str, int]:
    """Tell one compiler from another."""
    program = Path(_command("c")[0]).resolve()
    return str(program), program.stat().st_mtime_ns


def run(lang: str, arguments: Sequence[str]) -> None:
    done = subprocess.run([*_command(lang), *arguments], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise ZymaseError(f"clang failed:\n{done.stderr.decode(errors='replace').strip()}")


def is_for_the_linker(flag: str) -> bool:
    return flag.startswith(("-l", "-L", "-Wl,")) or bool(_LIBRARY_FILE.fullmatch(flag))


def to_llvm(source: str | Path, lang: str, flags: Sequence[str] = ()) -> str:
    """Translate a source text or a file into LLVM IR that is not optimised yet."""
    own = [flag for flag in flags if not is_for_the_linker(flag) and not _IGNORED.fullmatch(flag)]
    defaults = [*_FLAGS, *_CPP_FLAGS * (lang == "c++"), *_SINCE_CLANG_19 * _is_recent()]
    with tempfile.TemporaryDirectory(prefix="zymase-") as folder:
        file = _saved(source, lang, folder) if isinstance(source, str) else source.absolute()
        output = Path(folder, "output.ll")
        run(lang, [*defaults, *own, *_LAST_FLAGS, "-x", lang, str(file), "-o", str(output)])
        if not output.exists():
            raise ZymaseError(f"with the flags {' '.join(flags)}, clang compiles nothing")
        text = output.read_text(encoding="utf-8", errors="replace")
        if _ASSEMBLY.search(text):  # A mistake in it would end this process when LLVM came to it.
            run("c", ["-O0", "-w", "-c", "-fPIC", str(output), "-o", str(output.with_suffix(".o"))])
    return text if _is_recent() else _in_todays_spelling(text)


def _saved(source: str, lang: str, folder: str) -> Path:
    """Write a text to a file, under a name by which error messages can quote its lines."""
    name = f"<{lang} source {hashlib.sha256(source.encode(errors='replace')).hexdigest()[:6]}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    file = Path(folder, f"source{SUFFIXES[lang]}")
    file.write_text(f'#line 1 "{name}"\n{source}', encoding="utf-8", errors="replace")
    return file


def _in_todays_spelling(text: str) -> str:
    """LLVM itself updates typed pointers and debug calls, but no longer reads the old form of `inrange`."""
    return passes.linked([text.replace(", inrange i", ", i")])
