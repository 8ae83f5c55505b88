"""Prints IR as text, for people and for tests."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from zymase.errors import Position
from zymase.ir.core import GROWING, Block, Constant, Extent, Value


def to_text(function: Block, *, with_lines: bool = False) -> str:
    """`with_lines` puts the line of source in a comment wherever it changes."""
    return "\n".join(_Printer(with_lines).block(function, "function", ""))


def _comment(position: Position) -> str:
    own, modes = position.users_own(), "".join(f" ({mode})" for mode in position.modes)
    return f"line {own.line}{modes}: {own.source}"


class _Printer:
    def __init__(self, with_lines: bool) -> None:
        self.with_lines, self.comment = with_lines, ""
        self.numbers: dict[Value, int] = {}

    def name(self, value: Extent) -> str:
        if isinstance(value, int):
            return "*" if value == GROWING else str(value)
        if isinstance(value, Constant):
            return repr(value)
        return f"%{self.numbers.setdefault(value, len(self.numbers))}"

    def names(self, values: Iterable[Extent]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(v)}: {v.dtype}" + (f"[{self.names(v.shape)}]" if v.shape else "") for v in values)

    def block(self, block: Block, title: str, indent: str) -> Iterator[str]:
        yield f"{indent}{title}({self.declare(block.args)}):"
        for op in block.ops:
            if self.with_lines and op.position and (comment := _comment(op.position)) != self.comment:
                self.comment = comment
                yield f"{indent}  # {comment}"
            results = f"{self.declare(op.results)} = " if op.results else ""
            attrs = "".join(f" {key}={value}" for key, value in op.attrs.items())
            yield f"{indent}  {results}{op.definition}({self.names(op.operands)}){attrs}"
            for region in op.regions:
                yield from self.block(region, "region", indent + "    ")
        yield f"{indent}  yield {self.names(block.results)}".rstrip()
