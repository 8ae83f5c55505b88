"""The text of an imported op, kept so that export can write it back as it came."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
"""The pattern of a string literal in MLIR."""

_VALUES = re.compile(rf"{STRING}|%[\w.$-]+")
_SYMBOLS = re.compile(rf"@{STRING}|sym_name = {STRING}|{STRING}|@[\w.$-]+")


class Spelling(NamedTuple):
    """An op in MLIR's generic form, without its results. `%operandK` is its K-th operand, or a value it captures.

    `symbols` has the name and text of each module-level op that it refers to, directly or not.
    """

    name: str
    text: str
    result_count: int
    symbols: tuple[tuple[str, str], ...] = ()

    def write(self, operands: Sequence[str], result: str, symbols: dict[str, str]) -> tuple[str, list[str]]:
        """Return the op's line and the names of its results, which begin with the fresh name `result`, as in `%v7`.

        `symbols` maps the names of the module's other ops to their text, and gains those that this op needs.
        """

        def rename(token: str) -> str:
            if token.startswith("%operand"):
                return operands[int(token.removeprefix("%operand"))]
            return token if token[0] == '"' else f"{result}_{token[1:]}"

        spelling = self._apart() if any(symbols.get(name, text) != text for name, text in self.symbols) else self
        symbols.update(spelling.symbols)
        text = rename_values(spelling.text, rename)
        if self.result_count < 2:
            return (f"{result} = {text}", [result]) if self.result_count else (text, [])
        return f"{result}:{self.result_count} = {text}", [f"{result}#{k}" for k in range(self.result_count)]

    def with_symbols(self) -> str:
        """Return the op's text and that of all it refers to, for a search."""
        return "\n".join([self.text, *(text for _, text in self.symbols)])

    def _apart(self) -> Spelling:
        """Rename the symbols, since another module that was imported beside this op's has taken some name."""
        suffix = hashlib.sha1(repr(self.symbols).encode()).hexdigest()[:8]
        names = {name for name, _ in self.symbols}

        def rename(match: re.Match[str]) -> str:
            lead = "@" if match[0][0] == "@" else "sym_name = "
            name = match[0].removeprefix(lead).strip('"')
            return f'{lead}"{name}_{suffix}"' if match[0][0] != '"' and name in names else match[0]

        symbols = tuple((f"{name}_{suffix}", _SYMBOLS.sub(rename, text)) for name, text in self.symbols)
        return self._replace(text=_SYMBOLS.sub(rename, self.text), symbols=symbols)

    def __str__(self) -> str:
        return self.name


def rename_values(text: str, rename: Callable[[str], str]) -> str:
    """Replace each `%name` and each string literal of some MLIR text by what `rename` makes of it."""
    return _VALUES.sub(lambda match: rename(match[0]), text)


def symbols_in(text: str) -> list[str]:
    """List the symbols that some MLIR text refers to."""
    return [token[1:].strip('"') for token in _SYMBOLS.findall(text) if token[0] == "@"]
