"""Traces a function whose source Python has not kept, by operator overloading alone.

A copy of it runs natively. The copy's globals and closure cells hold what the tracer would see, and the
functions and modules among them lead back into the tracer.
"""

from __future__ import annotations

import builtins
import dis
import types
from collections.abc import Callable
from typing import Any

from zymase.trace import containers
from zymase.trace.context import refuse, trace
from zymase.trace.journal import UNBOUND
from zymase.trace.python.pure import IMMUTABLE_TYPES
from zymase.trace.python.source import nested_code
from zymase.trace.roots import Enclosed, Global, Root
from zymase.trace.values import Traced

_NEED_SOURCE = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"}
_NATIVE = (isinstance, range, enumerate, zip, reversed, super, iter, next, list, tuple, dict)
_HARMLESS = (Traced, type, *IMMUTABLE_TYPES)

Call = Callable[..., Any]


class _Routed:
    """Stands for a module or a function, and sends each use of it through the tracer."""

    def __init__(self, target: Any, call: Call) -> None:
        self._target, self._call = target, call

    def __getattr__(self, name: str) -> Any:
        return _routed(self._call(getattr, self._target, name), self._call)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = containers.adopt((args, kwargs))
        return self._call(self._target, *map(_unrouted, args), **{name: _unrouted(x) for name, x in kwargs.items()})

    def __instancecheck__(self, instance: object) -> bool:
        return bool(self._call(isinstance, instance, self._target))


def _unrouted(value: Any) -> Any:
    return value._target if isinstance(value, _Routed) else value


def _routed(value: Any, call: Call) -> Any:
    is_active = isinstance(value, types.ModuleType) or (callable(value) and not any(value is kept for kept in _NATIVE))
    if not is_active:
        for leaf in containers.leaves(value):
            if not isinstance(leaf, _HARMLESS) and not any(leaf is kept for kept in _NATIVE):
                refuse(f"a function without source cannot use a {type(leaf).__name__}; define the function in a file")
    return _Routed(value, call) if is_active else value


def run(
    function: types.FunctionType, defaults: tuple[Any, Any], call: Call, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    code, reached = function.__code__, [args, kwargs]
    instructions = [i for each in nested_code(code) for i in dis.get_instructions(each)]
    if any(
        i.opname in _NEED_SOURCE or (i.opname == "STORE_DEREF" and i.argval in code.co_freevars) for i in instructions
    ):
        refuse(f"{function.__name__} has no source, and imports or assigns to outer names; define it in a file")

    def seen(root: Root) -> Any:
        value = trace().capture(root).get()
        reached.append(value := getattr(builtins, root.name, UNBOUND) if value is UNBOUND else value)
        return value if value is UNBOUND else _routed(value, call)

    names = {i.argval: seen(Global(function.__globals__, i.argval)) for i in instructions if i.opname == "LOAD_GLOBAL"}
    cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
    closure = tuple(types.CellType(seen(Enclosed(*cell))) for cell in cells)
    copy = types.FunctionType(code, {k: v for k, v in names.items() if v is not UNBOUND}, None, defaults[0], closure)
    copy.__kwdefaults__ = defaults[1]
    # It may change any container in reach, and the journal cannot watch it do so.
    before = {cell: cell.get() for node in containers.nodes(reached) if (cell := trace().objects.get(id(node)))}
    result = copy(*(_routed(x, call) for x in args), **{name: _routed(x, call) for name, x in kwargs.items()})
    for cell, old in before.items():
        new = cell.get()
        if new.keys != old.keys or not containers.same_items(new.items, old.items):
            cell.set(old)
            with containers.changing(cell.container):
                cell.set(new)
                containers.adopt(new.items)
    return containers.adopt(_unrouted(result))
