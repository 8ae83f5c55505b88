"""LLVM's types, with their layout on a 64-bit little-endian machine."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["integer", "float", "pointer", "vector", "array", "struct", "other"]


@dataclass(frozen=True)
class Type:
    """`size` counts the bytes from one element of an array to the next.

    A struct has its `members` at `offsets`. A vector or an array has `count` times its one member.
    """

    text: str
    kind: Kind = field(compare=False)
    size: int = field(default=0, compare=False)
    alignment: int = field(default=1, compare=False)
    members: tuple[Type, ...] = field(default=(), compare=False)
    offsets: tuple[int, ...] = field(default=(), compare=False)
    count: int = field(default=0, compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def bits(self) -> int:
        return int(self.text[1:]) if self.kind == "integer" else 8 * self.size

    @property
    def stored_size(self) -> int:
        """The bytes that a store writes."""
        return self.count * self.members[0].bits // 8 if self.kind == "vector" else (self.bits + 7) // 8

    def member(self, index: int) -> tuple[int, Type]:
        """Return a member's offset and type."""
        if self.kind == "struct":
            return self.offsets[index], self.members[index]
        return index * self.members[0].size, self.members[0]

    def scalars(self) -> set[Type]:
        return set().union(*(member.scalars() for member in self.members)) if self.members else {self}

    def leaves(self) -> Iterator[tuple[int, Type]]:
        """Yield the scalars in this type, each with its offset."""
        if not self.members:
            yield 0, self
        for offset, member in map(self.member, range(self.count or len(self.offsets))):
            yield from ((offset + inner, leaf) for inner, leaf in member.leaves())


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


@functools.cache
def integer(bits: int) -> Type:
    alignment = min(_power_of_two((bits + 7) // 8), 16)
    return Type(f"i{bits}", "integer", round_up((bits + 7) // 8, alignment), alignment)


def vector(count: int, member: Type) -> Type:
    size = _power_of_two((count * member.bits + 7) // 8)
    return Type(f"<{count} x {member}>", "vector", size, size, (member,), count=count)


def array(count: int, member: Type) -> Type:
    return Type(f"[{count} x {member}]", "array", count * member.size, member.alignment, (member,), count=count)


def struct(members: Sequence[Type], *, packed: bool = False, name: str = "") -> Type:
    offsets, end, alignment = [], 0, 1
    for member in members:
        offsets.append(end if packed else round_up(end, member.alignment))
        end, alignment = offsets[-1] + member.size, 1 if packed else max(alignment, member.alignment)
    body = f"{{ {', '.join(map(str, members))} }}"
    text = name or (f"<{body}>" if packed else body)
    return Type(text, "struct", round_up(end, alignment), alignment, tuple(members), tuple(offsets))


_FLOAT_SIZES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "x86_fp80": 16, "fp128": 16}

NAMED = {name: Type(name, "float", size, size) for name, size in _FLOAT_SIZES.items()}
NAMED |= {name: Type(name, "other") for name in ("void", "label", "metadata", "token")}
NAMED["ptr"] = Type("ptr", "pointer", 8, 8)

FLOAT, DOUBLE, POINTER, VOID, LABEL = (NAMED[name] for name in ("float", "double", "ptr", "void", "label"))
I1, I8, I32, I64 = map(integer, (1, 8, 32, 64))


def float_of_size(size: int) -> Type:
    return NAMED[{2: "half", 4: "float", 8: "double", 16: "x86_fp80"}[size]]


def suffix_of(type: Type) -> str:
    """Return how the name of an intrinsic spells a type."""
    return {"x86_fp80": "f80", "bfloat": "bf16"}.get(type.text, f"f{type.bits}" if type.kind == "float" else type.text)
