"""The text of one function, line by line. Equal ops are written once, and ops that nothing uses are left out."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from zymase.ir.core import Data, DType, Type, is_small_type, kind_of, limits
from zymase.stablehlo.names import type_text

_MOST_DECIMAL_ELEMENTS = 64


class Tensor(NamedTuple):
    """A value in the text. `spelled` is its type's text."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    spelled: str

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)


class Region(NamedTuple):
    """The finished text of a block's ops, and the names that they use."""

    text: str
    uses: set[str]


class _Line(NamedTuple):
    text: str
    defines: Sequence[str]
    uses: Iterable[str]
    has_effect: bool


def names(tensors: Iterable[Tensor]) -> str:
    return ", ".join([x.name for x in tensors])


def types(tensors: Iterable[Tensor]) -> str:
    return ", ".join([x.spelled for x in tensors])


def declared(tensors: Iterable[Tensor]) -> str:
    return ", ".join([f"{x.name}: {x.spelled}" for x in tensors])


def quoted(text: str) -> str:
    plain = range(0x20, 0x7F)
    return '"' + "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:02X}" for b in text.encode()) + '"'


class Text:
    """Collects the lines of the open block. Constants go to a preamble at the top of the function."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._spelled: dict[Type, str] = {}
        self._constants: dict[str, Tensor] = {}
        self._preamble: list[_Line] = []
        self._lines: list[_Line] = []
        self._available: dict[str, Tensor] = {}
        self._indent = ""

    def spell(self, type: Type) -> str:
        return self._spelled.get(type) or self._spelled.setdefault(type, type_text(type))

    def fresh_name(self, stem: str = "") -> str:
        return f"%{stem}{next(self._numbers)}"

    def tensor(self, name: str, type: Type) -> Tensor:
        return Tensor(name, *type, self.spell(type))  # type: ignore[arg-type]

    def constant(self, data: Data, shape: tuple[int, ...] | None = None) -> Tensor:
        """Write a constant at the top of the function. A scalar fills `shape`."""
        type = Type(data.dtype, data.shape if shape is None else shape)
        text = f"stablehlo.constant dense<{_elements(data) if type.static_size else ''}> : {self.spell(type)}"
        if text not in self._constants:
            self._constants[text] = made = self.tensor(self.fresh_name("c"), type)
            self._preamble.append(_Line(f"  {made.name} = {text}", [made.name], (), False))
        return self._constants[text]

    def op(self, head: str, operands: Sequence[Tensor], result: Type, tail: str = "", *, short: bool = False) -> Tensor:
        """Write a pure op as `head operands tail : signature`. A `short` signature is only the result's type."""
        spelled = self.spell(result)
        signature = spelled if short else f"({types(operands)}) -> {spelled}"
        return self.shared(f"{head} {names(operands)}{tail} : {signature}", operands, result)

    def shared(self, text: str, operands: Sequence[Tensor], result: Type) -> Tensor:
        """Write a pure op of one result, unless an equal one is in reach."""
        if text not in self._available:
            (self._available[text],) = self.statement(text, [x.name for x in operands], [result])
        return self._available[text]

    def statement(
        self, text: str, uses: Iterable[str], results: Sequence[Type], *, has_effect: bool = False
    ) -> list[Tensor]:
        name, count = self.fresh_name(), len(results)
        defined = [name] if count == 1 else [f"{name}#{k}" for k in range(count)]
        self.line(f"{name}{f':{count}' * (count > 1)} = {text}" if count else text, defined, uses, has_effect)
        return list(map(self.tensor, defined, results))

    def line(self, text: str, defines: Sequence[str], uses: Iterable[str], has_effect: bool) -> None:
        self._lines.append(_Line(f"{self._indent}{text}", defines, uses, has_effect))

    def region(self, body: Callable[[], Sequence[Tensor]], terminator: str = "stablehlo.return") -> Region:
        """Write a block that gives what `body` returns. Its text runs from the first line to the closing brace."""
        outer, indent, known = self._lines, self._indent, len(self._available)
        self._lines, self._indent = [], indent + "  "
        results = body()
        ending = f"{terminator} {names(results)} : {types(results)}" if results else terminator
        self.line(ending, (), [x.name for x in results], True)
        kept, live = list[str](), set[str]()
        for line in reversed(self._lines if indent else self._preamble + self._lines):
            if line.has_effect or not live.isdisjoint(line.defines):
                kept.append(line.text)
                live.difference_update(line.defines)
                live.update(line.uses)
        self._lines, self._indent = outer, indent
        while len(self._available) > known:
            self._available.popitem()
        return Region("\n".join(["", *reversed(kept), indent + "}"]), live)


def _elements(data: Data) -> str:
    flat = np.ascontiguousarray(data).reshape(-1)
    bits = flat.view(np.uint8).reshape(flat.size, -1)
    if flat.size == 1 or (bits == bits[0]).all():
        return _number(flat[0])
    packs = data.dtype == bool or (is_small_type(data.dtype) and limits(data.dtype).bits < 8)
    # How the binary form holds elements of under a byte differs between versions of MLIR.
    return _nested(data) if flat.size <= _MOST_DECIMAL_ELEMENTS or packs else f'"0x{flat.tobytes().hex().upper()}"'


def _nested(data: Data) -> str:
    return f"[{', '.join(map(_nested, data))}]" if data.ndim else _number(data)


def _number(x: Data) -> str:
    match kind_of(x.dtype):
        case "b":
            return "true" if x else "false"
        case "c":
            return f"({_number(x.real)}, {_number(x.imag)})"
        case "f" if np.isfinite(x):
            shortest = str(x) if x.dtype.char in "efd" and x.dtype.type(float(str(x))) == x else repr(float(x))
            return shortest if "." in shortest else shortest.replace("e", ".0e")
        case "f":
            return f"0x{int.from_bytes(x.tobytes(), 'little'):0{2 * x.itemsize}X}"
    return str(int(x))
