"""The memory behind a pointer that C code passes to a derivative, as its C type describes it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from zymase.foreign.analysis.places import Place
from zymase.foreign.analysis.pointers import Memory
from zymase.foreign.code import debug, types
from zymase.foreign.code.module import Argument
from zymase.foreign.code.types import Type

_DEFINITION = re.compile(r'^define [^@]*@"?([^"(]+)"?\(.*!dbg (!\d+)', re.MULTILINE)


class Prototypes:
    """The C types of the functions in a module that still has its debug information."""

    def __init__(self, text: str) -> None:
        self.metadata, self._subprograms = debug.metadata_of(text), dict(_DEFINITION.findall(text))

    def pointees(self, name: str, arguments: list[Argument]) -> list[str]:
        """Name the type that each argument points at, or give nothing where that is not known."""
        type = debug.fields(self.metadata, self._subprograms.get(name, "")).get("type", "")
        result, *declared = debug.items(self.metadata, debug.fields(self.metadata, type).get("types", "")) or [""]
        declared = [result] * any("sret(" in x.attributes for x in arguments) + declared
        if len(declared) != len(arguments):  # A struct has been spread over several registers.
            return [""] * len(arguments)
        plain = [(name, _plain(self.metadata, name)) for name in declared]
        return [found.get("baseType", "") if _is_pointer(found) else name for name, found in plain]


class Objects:
    """One object stands for all arrays of one type that an argument leads to.

    Those whose type says too little may hold any pointer. Any may hold more floats than its type lists.
    """

    def __init__(self, metadata: Mapping[str, str], argument: Argument, pointee: str) -> None:
        self._metadata, self._argument = metadata, argument
        self.all: dict[str, Memory] = {}
        self.floats: list[tuple[Memory, Place, Type]] = []
        self.first = self._of(pointee)

    def _of(self, name: str) -> Memory:
        if name not in self.all:
            memory = self.all[name] = Memory(self._argument, exposed=True)
            for place, content in self._slots(name, Place(0, self._size(name))):
                if isinstance(content, Type):
                    self.floats.append((memory, place, content))
                elif content is not None:
                    memory.pointers.setdefault(place, {})[self._of(content)] = Place(0, self._size(content) or 1)
                else:
                    memory.is_of_unknown_type = True
                    memory.pointers.setdefault(Place(0, 8), {})[self._of("")] = Place(0, 1)
        return self.all[name]

    def _size(self, name: str) -> int:
        found = _plain(self._metadata, name)
        return 8 if _is_pointer(found) else int(found.get("size", 0)) // 8

    def _slots(self, name: str, place: Place) -> Iterator[tuple[Place, Type | str | None]]:
        """Yield the floats, the pointers with the names of their targets, and None for what is not known."""
        found, size = _plain(self._metadata, name), self._size(name)
        if "float" in found.get("encoding", ""):
            part = size // (2 if "complex" in found["encoding"] else 1)
            yield from ((place.plus(at), types.float_of_size(part)) for at in range(0, size, part))
        elif _is_pointer(found):
            yield place, found.get("baseType", "")
        elif found.get("tag") == "DW_TAG_array_type":
            step = self._size(found["baseType"]) or 1
            places = [place.plus(at) for at in range(0, size, step)] if 0 < size <= 16 * step else [place.plus(0, step)]
            for element in places:
                yield from self._slots(found["baseType"], element)
        elif (
            not found
            or "vtableHolder" in found
            or "FwdDecl" in found.get("flags", "")
            or "char" in found.get("encoding", "")
        ):
            yield from [(place, None)] * (place.stride <= 1 or "encoding" not in found)
        for item in debug.items(self._metadata, found.get("elements", "")):
            member = debug.fields(self._metadata, item)
            if member.get("tag") in ("DW_TAG_member", "DW_TAG_inheritance") and "Static" not in member.get("flags", ""):
                yield from self._slots(member["baseType"], place.plus(int(member.get("offset", 0)) // 8))


def _plain(metadata: Mapping[str, str], name: str) -> dict[str, str]:
    found = debug.fields(metadata, name)
    is_wrapped = found.get("tag", "").removeprefix("DW_TAG_") in debug.TRANSPARENT
    return _plain(metadata, found.get("baseType", "")) if is_wrapped else found


def _is_pointer(found: Mapping[str, str]) -> bool:
    return found.get("tag", "").endswith(("pointer_type", "reference_type"))
