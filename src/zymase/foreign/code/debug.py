"""What clang's debug information tells: source positions, and the C types of parameters."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from zymase.errors import Position, ZymaseError, located
from zymase.foreign.code.module import Instruction, Module

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]+)')
_HEAVY_FIELDS = re.compile(r", (?:templateParams|declaration|retainedNodes|imports|enums|retainedTypes|globals): !\d+")
TRANSPARENT = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type", "enumeration_type")


def metadata_of(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(!\d+) = (.*)", text, re.MULTILINE))


def fields(metadata: Mapping[str, str], name: str) -> dict[str, str]:
    return {key: value.strip('"') for key, value in _FIELD.findall(metadata.get(name, ""))}


def items(metadata: Mapping[str, str], name: str) -> list[str]:
    return re.findall(r"!\d+|null", metadata.get(name, ""))


def without_types(text: str) -> str:
    """Keep only the positions of a module's debug information. The rest can be a hundred times the code."""
    lines = []
    for line in text.split("\n"):
        if line.startswith("@"):
            line = re.sub(r"(, !dbg !\d+)+$", "", line)
        elif line.startswith("declare !dbg"):
            line = re.sub(r" !dbg !\d+", "", line)
        elif "= distinct !DISubprogram(" in line:
            line = re.sub(r", (?:scope|containingType): !\d+", "", _HEAVY_FIELDS.sub("", line))
            line = re.sub(r"\btype: !\d+", "type: !DISubroutineType(types: !{})", re.sub(r"\(scope: !\d+, ", "(", line))
        elif "= distinct !DICompileUnit(" in line:
            line = _HEAVY_FIELDS.sub("", line)
        if not line.startswith("    #dbg_"):
            lines.append(re.sub(r", !(?:DIAssignID|heapallocsite) !\d+", "", line) if line[:1] == " " else line)
    return "\n".join(lines)


def _path(metadata: Mapping[str, str], scope: Mapping[str, str]) -> str:
    file = fields(metadata, scope.get("file", ""))
    path = file.get("filename", "")
    return path if path.startswith("<") else os.path.join(file.get("directory", ""), path)


def definition(metadata: Mapping[str, str], subprogram: str) -> Position:
    function = fields(metadata, subprogram)
    return Position(_path(metadata, function), int(function.get("line", 0)), function.get("name", "<unknown>"))


def position_of(module: Module, instruction: Instruction) -> Position | None:
    """Return where an instruction is in the user's source: the innermost place that is not in a system header."""
    chain, name = [], instruction.location
    while location := fields(module.metadata, name):
        scope = fields(module.metadata, location.get("scope", ""))
        path = _path(module.metadata, scope)
        while scope and "name" not in scope:
            scope = fields(module.metadata, scope.get("scope", ""))
        chain.append(Position(path, int(location.get("line", 0)), scope.get("name", "<unknown>")))
        name = location.get("inlinedAt", "")
    known = [position for position in chain if position.line]
    return next((x for x in known if not re.search(r"/include/|/libcxx/|/zymase/foreign/", x.file)), None)


def is_of_a_string(module: Module, instruction: Instruction) -> bool:
    """Tell whether an instruction comes from the C++ library's code for characters, which are not pointers."""
    scope = fields(module.metadata, fields(module.metadata, instruction.location).get("scope", ""))
    return _path(module.metadata, scope).endswith("/char_traits.h")


def refusal(module: Module, instruction: Instruction, cause: str) -> ZymaseError:
    near = (x for x in (instruction, *instruction.operands) if isinstance(x, Instruction))
    position = next(filter(None, (position_of(module, x) for x in near)), None)
    return located(ZymaseError(f"in {position.function}: {cause}" if position else cause), position)


class CType(NamedTuple):
    """`kind` is NumPy's letter for a number, `*` for a pointer to `target`, `V` for a struct and empty for void.

    An array, or a struct whose members are all of one kind of number, has that number as its `target`.
    """

    kind: str
    size: int = 0
    is_const: bool = False
    target: CType | None = None

    @property
    def element(self) -> CType:
        return self.target if self.kind == "V" and self.target else self


_KINDS = {"float": "f", "complex_float": "c", "boolean": "b", "signed": "i", "signed_char": "i"}


def c_type(metadata: Mapping[str, str], name: str, *, follow: bool = True) -> CType:
    found = fields(metadata, name)
    tag, size = found.get("tag", "").removeprefix("DW_TAG_"), int(found.get("size", 0)) // 8
    if "encoding" in found:
        return CType(_KINDS.get(found["encoding"].removeprefix("DW_ATE_"), "u"), size)
    if tag in TRANSPARENT:
        inner = c_type(metadata, found.get("baseType", ""), follow=follow)
        return inner._replace(is_const=inner.is_const or tag == "const_type")
    if tag.endswith(("pointer_type", "reference_type")):
        return CType("*", 8, target=c_type(metadata, found.get("baseType", ""), follow=False) if follow else None)
    if tag == "array_type":
        inner = c_type(metadata, found["baseType"], follow=False)
        return CType("V", size, inner.is_const, inner.element)
    members = [fields(metadata, item) for item in items(metadata, found.get("elements", ""))]
    stored = [x for x in members if x.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance")]
    parts = (c_type(metadata, x["baseType"], follow=False) for x in stored if "Static" not in x.get("flags", ""))
    kinds = {part.element._replace(is_const=False) for part in parts} - {CType("V", 1)}
    return CType("V" if found else "", size, target=kinds.pop() if len(kinds) == 1 else None)


def prototype(metadata: Mapping[str, str], subprogram: str) -> tuple[CType, list[tuple[str, CType]]] | None:
    """Return a function's result, and its parameters with their names."""
    function = fields(metadata, subprogram)
    listed = items(metadata, fields(metadata, function.get("type", "")).get("types", ""))
    if not listed:
        return None
    variables = (fields(metadata, item) for item in items(metadata, function.get("retainedNodes", "")))
    names = {int(x["arg"]): x["name"] for x in variables if "arg" in x and "name" in x}
    returns, *parameters = (c_type(metadata, item) for item in listed)
    return returns, [(names.get(k, f"argument {k}"), type) for k, type in enumerate(parameters, 1)]


class Access(NamedTuple):
    """The `name` of the C type that a load or a store is tagged with, and the `struct` of which it is a member."""

    name: str
    struct: str


def access_type(module: Module, instruction: Instruction) -> Access:
    """What is not known is left empty."""
    base, access, *_ = *items(module.metadata, instruction.alias_tag), "", ""
    found = re.match(r'!\{!"([^"]*)"', module.metadata.get(access, ""))
    return Access(found[1] if found else "", base if base != access else "")
