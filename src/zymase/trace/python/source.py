"""Finds the syntax tree of a function, and makes sure that it is the code that Python has loaded."""

from __future__ import annotations
import __future__

import ast
import bisect
import dis
import functools
import inspect
import itertools
import linecache
import sys
import threading
import types
import warnings
from collections.abc import Iterator
from typing import Any, TypeAlias

from zymase.trace.python import prompts

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# How a call is spelled in bytecode depends on what else the file imports.
_PLUMBING = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME", "CACHE"}


_COMMAND = "<python -c>"
_FUTURE_ANNOTATIONS = __future__.annotations.compiler_flag

# `catch_warnings` changes what all threads share.
_parsing = threading.Lock()


def file_of(function: types.FunctionType) -> str:
    """Name the file in which `linecache` finds the source of a function."""
    file = function.__code__.co_filename
    if file.startswith("<frozen "):
        return str(function.__globals__.get("__file__", file))
    return _COMMAND if file == "<string>" and _COMMAND in linecache.cache else file


def definition_of(function: types.FunctionType) -> Definition | None:
    """Return None if there is no source, or if it has changed since the function was defined."""
    code = function.__code__
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"] and len(sys.argv) < len(sys.orig_argv):
        command = sys.orig_argv[-len(sys.argv)]
        linecache.cache.setdefault(_COMMAND, (len(command), None, command.splitlines(keepends=True), _COMMAND))
    file = file_of(function)
    if found := _find(code, file, "".join(linecache.getlines(file, function.__globals__))):
        return found
    linecache.checkcache(file)
    texts = itertools.chain(["".join(linecache.getlines(file, function.__globals__))], prompts.texts_for(file))
    name = code.co_name.strip("<>")
    return next(filter(None, (_find(code, file, text) for text in texts if name in text)), None)


@functools.lru_cache(maxsize=4096)
def _find(code: types.CodeType, file: str, text: str) -> Definition | None:
    """Look for source that compiles to `code`. An edit elsewhere in the file may have moved it."""
    tree, codes = _parse(text, file, code.co_flags & _FUTURE_ANNOTATIONS)
    twins = [twin for twin in codes if twin.co_name == code.co_name]
    twins.sort(
        key=lambda twin: (abs(twin.co_firstlineno - code.co_firstlineno), twin.co_linetable != code.co_linetable)
    )
    if any("@pytest_ar" in each.co_names for each in nested_code(code)):
        # pytest rewrites the bytecode of functions that assert, though not their meaning.
        twin = code if twins and twins[0].co_firstlineno == code.co_firstlineno else None
    else:
        wanted = _fingerprint(code)
        twin = next((twin for twin in twins if _fingerprint(twin) == wanted), None)
    if twin is None:
        return None
    # Only the statement that holds the function is walked, which in a long file saves most of the time.
    holders = [node for node in tree.body if _first_line(node) <= twin.co_firstlineno <= (node.end_lineno or 0)]
    for holder in holders:
        _mangle_private_names(holder, "")
    found = [node for x in holders for node in ast.walk(x) if isinstance(node, Definition) and _defines(node, twin)]
    return found[-1] if found else None


@functools.lru_cache(maxsize=64)
def _parse(text: str, file: str, flags: int) -> tuple[ast.Module, list[types.CodeType]]:
    try:
        with _parsing, warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(tree, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return ast.Module([], []), []
    return tree, list(nested_code(module))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _fingerprint(code: types.CodeType) -> list[object]:
    """Describe what code does, whatever its place in the file."""
    bytecode = dis.Bytecode(code)
    instructions = [i for i in bytecode if i.opname not in _PLUMBING]
    place = functools.partial(bisect.bisect_left, [i.offset for i in instructions])

    def argument(instruction: dis.Instruction) -> object:
        value = instruction.argval
        if isinstance(value, types.CodeType):
            return _fingerprint(value)
        if instruction.opcode in dis.hasjrel:
            return place(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    signature = code.co_varnames, code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    handlers = [(place(e.start), place(e.end), place(e.target)) for e in vars(bytecode)["exception_entries"]]
    steps = [(i.opname.replace("METHOD", "ATTR"), argument(i)) for i in instructions]
    return [signature, code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS), handlers, steps]


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def _defines(node: Definition, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return (node.name, _first_line(node)) == (code.co_name, code.co_firstlineno)
    if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    # Several lambdas can share a line. This one's instructions lie within its body.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    spans: list[Any] = [i.positions for i in dis.get_instructions(code) if i.opname not in ("RETURN_VALUE", "RESUME")]
    spans = [p for p in spans if p.col_offset is not None and (p.col_offset or p.end_col_offset)]
    names = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)]
    inside = bool(spans) and all(
        start <= (p.lineno, p.col_offset) and (p.end_lineno, p.end_col_offset) <= end for p in spans
    )
    return inside and names == list(code.co_varnames[: code.co_argcount])


def _mangle_private_names(node: ast.AST, owner: str) -> None:
    owner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else owner
    field = {ast.Attribute: "attr", ast.Name: "id", ast.arg: "arg"}.get(type(node))
    if owner and field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
        setattr(node, field, f"_{owner}{name}")
    for child in ast.iter_child_nodes(node):
        _mangle_private_names(child, owner)
