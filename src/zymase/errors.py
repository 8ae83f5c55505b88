"""The exceptions that users see, and the source positions that they name."""

from __future__ import annotations

import functools
import linecache
from typing import NamedTuple


class Position(NamedTuple):
    """A line of the user's source."""

    file: str
    line: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f'File "{self.file}", line {self.line}' + (f"\n    {text}" if text else "")


class ZymaseError(Exception):
    """The base of every refusal, and of every error that compiled code raises."""

    position: Position | None = None

    def __str__(self) -> str:
        cause = super().__str__()
        return f"{cause}\n  {self.position}" if self.position else cause


class CompilerBug(ZymaseError):
    """The compiler broke one of its own rules."""


@functools.cache
def _also_zymase_error(kind: type) -> type[ZymaseError]:
    namespace = {"__module__": kind.__module__, "__reduce__": _reduce, "_plain_kind": kind}
    return type(kind.__name__, (ZymaseError, kind), namespace)


def _reduce(error: ZymaseError) -> tuple[object, ...]:
    # Pickle finds classes by name, and these have none of their own.
    kind = vars(type(error))["_plain_kind"]
    return _restore, (kind, error.args), vars(error)


def _restore(kind: type, args: tuple[object, ...]) -> ZymaseError:
    both = _also_zymase_error(kind)
    error = both.__new__(both)
    error.args = args
    return error


def located(error: BaseException, position: Position | None) -> ZymaseError:
    """Return `error` as a `ZymaseError` that keeps its own type too, and names `position`."""
    if not isinstance(error, ZymaseError):
        plain, error = error, _restore(type(error), error.args)
        vars(error).update(vars(plain))
    error.position = error.position or position
    return error
