"""Decodes text, and refuses what would crash or hang MLIR's parser and printer, before they see it."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from zymase.errors import ZymaseError
from zymase.stablehlo.spelling import STRING

# MLIR recurses on each bracket, each alias and each term of an affine map, and overflows the stack at some thousands.
DEEPEST_BRACKETS = 256
DEEPEST_ALIASES = 2000
LONGEST_AFFINE_MAP = 4096
LARGEST_ALIAS = 10**8
"""In characters beyond those of the text, once the aliases in it are spelled out."""

_STRING = STRING.encode()
_NOT_CODE = re.compile(_STRING + rb"|//[^\n]*|->")
_QUOTED = re.compile(rb"(@|sym_name\s*=\s*|call_target_name\s*=\s*)?(" + _STRING + rb")(\s*[(=])?")
_ESCAPED_BYTE = re.compile(rb"\\(?:([89a-fA-F][0-9a-fA-F])|\\)")
_ALIAS = re.compile(rb"([#!][\w$.-]+)(\s*=)?")
_LONG_AFFINE_MAP = re.compile(rb"affine_\w+\s*<(?:[^>]|>=){%d}" % LONGEST_AFFINE_MAP)

_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"([{<")], _DEPTH_CHANGE[list(b")]}>")] = 1, -1


def decoded(data: bytes, name: str) -> str:
    """Read UTF-8, or UTF-16 with a byte-order mark, with any line endings."""
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise _refusal(name, data, error.start, "this is not UTF-8 text") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def require_safe(text: str, name: str) -> None:
    data = text.encode()
    code = _NOT_CODE.sub(lambda match: b" " * len(match[0]), data)
    for faults in (_too_deep(code), _too_many_aliases(code), _undecodable_names(data)):
        if fault := next(faults, None):
            raise _refusal(name, data, *fault)


def _refusal(name: str, data: bytes, offset: int, cause: str) -> ZymaseError:
    line, start = data.count(b"\n", 0, offset) + 1, data.rfind(b"\n", 0, offset)
    return ZymaseError(f"{name}:{line}:{offset - start}: {cause}")


def _too_deep(code: bytes) -> Iterator[tuple[int, str]]:
    changes = _DEPTH_CHANGE[np.frombuffer(code, np.uint8)]
    (places,) = changes.nonzero()
    for place in places[changes[places].cumsum() > DEEPEST_BRACKETS]:
        yield place, f"brackets nest more than {DEEPEST_BRACKETS} deep, which is the limit"
    for match in _LONG_AFFINE_MAP.finditer(code):
        yield match.start(), f"this affine map is longer than {LONGEST_AFFINE_MAP} characters, which is the limit"


def _too_many_aliases(code: bytes) -> Iterator[tuple[int, str]]:
    """An alias is taken to use those between its definition and the end of that line."""
    depths, sizes = dict[bytes, int](), dict[bytes, int]()
    defined, end = b"", 0
    for match in _ALIAS.finditer(code):
        if match[2]:
            end = end if match.start() < end else code.find(b"\n", match.end()) % (len(code) + 1)
            defined = match[1]
            depths[defined], sizes[defined] = 1, end - match.end()
        elif match.start() < end and match[1] in depths:
            depths[defined] = max(depths[defined], depths[match[1]] + 1)
            sizes[defined] += sizes[match[1]]
            if depths[defined] > DEEPEST_ALIASES:
                yield match.start(), f"aliases nest more than {DEEPEST_ALIASES} deep, which is the limit"
            if sizes[defined] > len(code) + LARGEST_ALIAS:
                yield match.start(), f"this alias stands for over {LARGEST_ALIAS:,} characters, which is the limit"


def _undecodable_names(data: bytes) -> Iterator[tuple[int, str]]:
    """jaxlib aborts when it hands Python a name that is not UTF-8, even in an error message."""
    for match in _QUOTED.finditer(data) if _ESCAPED_BYTE.search(data) else ():
        if match[1] or match[3]:
            try:
                _ESCAPED_BYTE.sub(lambda escape: bytes.fromhex((escape[1] or b"").decode()), match[2]).decode()
            except UnicodeDecodeError:
                yield match.start(2), "this name is not UTF-8"
