"""Turns a source into one module of LLVM IR, with the bodies of the library functions that it needs."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from zymase import disk
from zymase.errors import ZymaseError
from zymase.foreign import clang
from zymase.foreign.code.debug import without_types
from zymase.llvm import passes

LANGUAGES = {".c": "c", ".ll": "llvm"} | dict.fromkeys((".cpp", ".cc", ".cxx"), "c++")

_FLAGS_WITH_VALUES = ("-I", "-D", "-include", "-isystem")
_DECLARED = re.compile(r'^declare [^@]*@"?([^"(]+)', re.MULTILINE)
SUPPORT = clang.HERE / "support"
_IN_LIBC = re.compile(
    r"(sincos|modf|[lt]gamma|c(abs|arg|exp|log|pow|sqrt|a?(sin|cos|tan)h?))[fl]?(_r)?|qsort|__(mul|div).c3"
)
_IN_LIBSTDCXX = re.compile(r"_ZSt\d+_Rb_tree_|_ZNK?St8__detail(15_List_node_base|20_Prime_rehash_policy)")
_SORT = re.compile(r"_ZNSt3__16__sortIRNS_6__lessI(\w)")
_NUMBERS = {"c": "char", "a": "signed char", "s": "short", "i": "int", "l": "long", "x": "long long", "w": "wchar_t"}
_NUMBERS |= {chr(ord(key) + 1): f"unsigned {_NUMBERS[key]}" for key in "silx"} | {"h": "unsigned char"}
_NUMBERS |= {"f": "float", "d": "double", "e": "long double"}

# The files of libc++'s own source, which comes with ziglang, for what its headers only declare.
_IN_LIBCXX = {
    "chrono": "6chrono",
    "hash": "__next_prime|__hash_memory",
    "memory": "__shared_(weak_)?count|5alignE",
    "string": "^_ZNK?St3__1(12basic_string|9to_string|pl)",
}

BUILT_IN_RULES = {f"{name}{f}": (f"zy_{name}{f}_slope",) for name in ("lgamma", "tgamma") for f in ("", "f", "l")}


def files_and_flags(arguments: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Split a compiler's arguments. A flag for the linker is joined to its value, as in `-Lfolder`."""
    files, flags, words = [], [], iter(arguments)
    for word in words:
        if word in ("-l", "-L"):
            flags.append(word + next(words, ""))
        elif word in _FLAGS_WITH_VALUES:
            flags += [word, next(words, "")]
        elif not word.startswith("-") and Path(word).suffix in LANGUAGES:
            files.append(Path(word))
        else:
            flags.append(word)
    return files, flags


def with_other_files(source: str | Path, lang: str, files: Sequence[Path], flags: Sequence[str]) -> str:
    """Return a source and some more files as one module. A standard that the flags name is that of the source."""
    texts, common = [to_llvm(source, lang, flags)], [flag for flag in flags if not flag.startswith("-std=")]
    for file in files:
        texts.append(to_llvm(file, LANGUAGES[file.suffix], flags if LANGUAGES[file.suffix] == lang else common))
    return passes.linked(texts) if files else texts[0]


def to_llvm(source: str | Path, lang: str, flags: Sequence[str]) -> str:
    """Return a source as LLVM prints it, not yet optimised."""
    if lang not in clang.SUFFIXES:
        raise ZymaseError(f"lang must be 'c', 'c++' or 'llvm', not {lang!r}")
    if isinstance(source, Path) and not source.is_file():
        raise ZymaseError(f"there is no file {source}")
    if lang != "llvm":
        return clang.to_llvm(source, lang, flags)
    text = source.read_text(encoding="utf-8", errors="replace") if isinstance(source, Path) else source
    return passes.linked([text.encode(errors="replace").decode().replace("\0", " ")])


def support_for(text: str) -> list[str]:
    return [compiled(*job) for job in dict.fromkeys(_needed(_DECLARED.findall(text)))]


def _needed(names: Sequence[str]) -> Iterator[tuple[Path, str, tuple[str, ...]]]:
    libcxx = (clang.zig_folder() or clang.HERE) / "lib" / "libcxx" / "src"
    for name in names:
        if _IN_LIBC.fullmatch(name):
            yield SUPPORT / "libc.c", "c", ("-fno-builtin-qsort",)
        elif _IN_LIBSTDCXX.match(name):
            yield SUPPORT / "libstdc++.cpp", "c++", ()
        elif found := _SORT.match(name):
            yield SUPPORT / "libc++.cpp", "c++", (f"-DNUMBER={_NUMBERS[found[1]]}",)
        for file, pattern in _IN_LIBCXX.items():
            if re.search(pattern, name) and libcxx.is_dir():
                yield libcxx / f"{file}.cpp", "c++", ("-std=c++23", "-D_LIBCPP_BUILDING_LIBRARY", f"-I{libcxx}", "-w")


@functools.cache
def compiled(path: Path, lang: str, flags: tuple[str, ...]) -> str:
    def compile() -> bytes:
        return without_types(clang.to_llvm(path, lang, flags)).encode()

    return disk.remembered(compile, repr((path, flags, clang.identity())).encode()).decode()
