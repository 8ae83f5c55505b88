"""The exceptions that users see, and the source positions that they name."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import re
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

_Error = TypeVar("_Error", bound=BaseException)

_HEAP_TYPE = 1 << 9


class Position(NamedTuple):
    """A line of source in `function`, and the position of the call that led there.

    Code that stands for a derivative of the line has `modes`: "forward" or "reverse" for each, the innermost first.
    """

    file: str
    line: int
    function: str = "<unknown>"
    caller: Position | None = None
    modes: tuple[str, ...] = ()

    def outwards(self) -> Iterator[Position]:
        position: Position | None = self
        while position:
            yield position
            position = position.caller

    def users_own(self) -> Position:
        """Return the innermost position that is not in a library, or this one if they all are."""
        return next((position for position in self.outwards() if not _is_a_librarys(position.file)), self)

    @property
    def source(self) -> str:
        """The text of the line, or nothing if it cannot be had."""
        return linecache.getline(self.file, self.line).strip()

    @property
    def cell(self) -> str | None:
        """The name, such as "In[3]", of the notebook's cell that the file stands for."""
        with contextlib.suppress(AttributeError, KeyError, TypeError):
            return str(sys.modules["IPython"].get_ipython().compile.format_code_name(self.file)[1])
        return None

    def __str__(self) -> str:
        place = f"Cell {self.cell}" if self.cell else f'File "{self.file}"'
        return f"{place}, line {self.line}" + (f"\n    {self.source}" if self.source else "")


def _is_a_librarys(file: str) -> bool:
    """Tell a library's file, or code that one has generated, from the user's own."""
    return (
        "site-packages" in file
        or "dist-packages" in file
        or file.startswith((_standard_library(), "<frozen", "<string>"))
    )


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


class ZymaseError(Exception):
    """The base of every refusal, and of every error that compiled code raises."""

    position: Position | None = None

    def __str__(self) -> str:
        cause = super().__str__()
        if self.position is None:
            return cause
        own = self.position.users_own()
        return f"{cause}\n  {self.position}" + ("" if own is self.position else f"\n  called from {own}")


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
    return _blank(_also_zymase_error(kind), args)


def _blank(kind: type[_Error], args: tuple[object, ...]) -> _Error:
    """Make an exception without its class's `__init__`, which may take other arguments than it keeps."""
    built_in: Any = kind
    while built_in.__flags__ & _HEAP_TYPE:
        built_in = built_in.__base__
    error: _Error = built_in.__new__(kind)  # The first `__new__` in the MRO may be for another layout.
    error.args = args
    return error


def _like(error: BaseException, kind: type[_Error]) -> _Error:
    copy = _blank(kind, error.args)
    vars(copy).update(vars(error))
    members = (x for base in kind.__mro__ for x in vars(base).values() if isinstance(x, types.MemberDescriptorType))
    for member in members:
        with contextlib.suppress(AttributeError):
            if (value := member.__get__(error)) is not None or member.__objclass__.__module__ != "builtins":
                member.__set__(copy, value)
    copy.__cause__ = error.__cause__
    return copy


def duplicate(error: _Error) -> _Error:
    """Copy an exception, less its traceback."""
    return _like(error, type(error))


def located(error: BaseException, position: Position | None) -> ZymaseError:
    """Return `error` as a `ZymaseError` that keeps its own type too, and names `position`."""
    if not isinstance(error, ZymaseError):
        kind: type = type(error)
        error = _like(error, _also_zymase_error(kind))
    error.position = error.position or position
    return error


@functools.lru_cache(maxsize=1024)
def _code_at(file: str, line: int, function: str) -> types.CodeType:
    # Notebooks and debuggers count a frame's lines from its `def`.
    definition = re.compile(rf"\s*def {re.escape(function)}\b")
    first = next((k for k in range(line, 0, -1) if definition.match(linecache.getline(file, k))), line)
    tree = ast.parse("function()", mode="eval")
    for node in ast.walk(tree):
        vars(node).update(lineno=line - first + 1, end_lineno=line - first + 1, col_offset=-1, end_col_offset=-1)
    return compile(tree, file, "eval").replace(co_name=function, co_qualname=function, co_firstlineno=first)


def call_at(position: Position, function: Callable[[], Any], namespace: dict[str, Any]) -> Any:
    """Call `function` from a frame that seems to be at `position`, and has `namespace` as its globals."""
    return eval(_code_at(position.file, position.line, position.function), namespace, {"function": function})


class UsersFrames:
    """Replaces the compiler's frames in the traceback of an error that leaves it by the chain of interpreted calls."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        if isinstance(error, ZymaseError) and not isinstance(error, CompilerBug):
            traceback = None
            for position in error.position.outwards() if error.position else ():
                frame = call_at(position, sys._getframe, {})
                traceback = types.TracebackType(traceback, frame, frame.f_lasti, position.line)
            error.__traceback__ = traceback
