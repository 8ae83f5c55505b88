"""Finds the syntax tree of a function, and makes sure that it is the code that Python has loaded."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any, TypeAlias

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# How a call is spelled in bytecode depends on what else the file imports.
_PLUMBING = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "RESUME", "CACHE"}


@functools.lru_cache(maxsize=4096)
def _find(code: types.CodeType, file: str, text: str) -> Definition | None:
    parsed = _parse(text, file)
    if parsed is None:
        return None
    tree, codes = parsed
    # pytest rewrites the bytecode of functions that assert, though not their meaning.
    rewritten = "@pytest_ar" in code.co_names
    twins = (c for c in codes if (c.co_name, c.co_firstlineno) == (code.co_name, code.co_firstlineno))
    if not any(rewritten or _fingerprint(twin) == _fingerprint(code) for twin in twins):
        return None
    found = [node for node in ast.walk(tree) if isinstance(node, Definition) and _defines(node, code)]
    return found[-1] if found else None


def definition_of(function: types.FunctionType) -> Definition | None:
    """Return None if there is no source, or if it has changed since the function was defined."""
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text and code.co_filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        text = sys.orig_argv[sys.orig_argv.index("-c") + 1]
    if found := _find(code, code.co_filename, text):
        return found
    linecache.checkcache(code.co_filename)
    return _find(code, code.co_filename, "".join(linecache.getlines(code.co_filename, function.__globals__)))


@functools.lru_cache(maxsize=64)
def _parse(text: str, file: str) -> tuple[ast.Module, list[types.CodeType]] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            module = compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    _mangle_private_names(tree, "")
    return tree, list(nested_code(module))


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _fingerprint(code: types.CodeType) -> list[object]:
    def argument(instruction: dis.Instruction) -> object:
        value = instruction.argval
        if isinstance(value, types.CodeType):
            return _fingerprint(value)
        return None if instruction.opcode in dis.hasjrel else value if isinstance(value, frozenset) else repr(value)

    instructions = (i for i in dis.get_instructions(code) if i.opname not in _PLUMBING)
    return [code.co_varnames, *((i.opname.replace("METHOD", "ATTR"), argument(i)) for i in instructions)]


def _defines(node: Definition, code: types.CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    # Several lambdas can share a line. This one's instructions lie within its body.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    spans: list[Any] = [i.positions for i in dis.get_instructions(code) if i.opname != "RETURN_VALUE"]
    spans = [p for p in spans if p.col_offset is not None and (p.col_offset or p.end_col_offset)]
    names = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)]
    inside = all(start <= (p.lineno, p.col_offset) and (p.end_lineno, p.end_col_offset) <= end for p in spans)
    return inside and names == list(code.co_varnames[: code.co_argcount])


def _mangle_private_names(node: ast.AST, owner: str) -> None:
    owner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else owner
    field = {ast.Attribute: "attr", ast.Name: "id", ast.arg: "arg"}.get(type(node))
    if owner and field and (name := getattr(node, field)).startswith("__") and not name.endswith("__"):
        setattr(node, field, f"_{owner}{name}")
    for child in ast.iter_child_nodes(node):
        _mangle_private_names(child, owner)
