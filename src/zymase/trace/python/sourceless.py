"""Traces a function whose source Python has not kept, by operator overloading alone.

A copy of it runs natively. All that it can reach, except numbers and arrays, is a proxy that leads back
into the tracer.
"""

from __future__ import annotations

import dis
import operator
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from zymase.errors import Position, ZymaseError
from zymase.trace import containers
from zymase.trace.context import Refusal, refuse, trace
from zymase.trace.immutable import IMMUTABLE_TYPES
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import plain
from zymase.trace.python import calls
from zymase.trace.python.frames import built_in
from zymase.trace.python.iteration import items_of
from zymase.trace.python.optional import usable
from zymase.trace.python.source import nested_code
from zymase.trace.roots import Enclosed, Global, Root
from zymase.trace.values import BINARY_OPERATORS, Traced

_NEED_SOURCE = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "LOAD_BUILD_CLASS"}
_NATIVE = (range, enumerate, zip, reversed, iter, next, list, tuple, dict, NotImplemented)
_ADVICE = "Python has no source for {}, or its file has changed since it was loaded; define it in a file or a notebook"


class _Proxy:
    """Stands for any object, and sends each use of it through the tracer. The special methods are added below."""

    def __init__(self, target: Any, router: _Router) -> None:
        object.__setattr__(self, "parts", (target, router))

    def __getattribute__(self, name: str) -> Any:
        target, router = _parts(self)
        # So that NumPy takes the proxy of `float` for a dtype.
        is_number_type = name == "dtype" and any(target is kind for kind in (bool, int, float, complex))
        return np.dtype(target) if is_number_type else router.call(getattr, self, name)

    def __iter__(self) -> Iterator[Any]:
        target, router = _parts(self)
        return map(router.outside, items_of(target))

    def __hash__(self) -> int:
        return hash(_parts(self)[0])


def _parts(proxy: _Proxy) -> tuple[Any, _Router]:
    parts: tuple[Any, _Router] = object.__getattribute__(proxy, "parts")
    return parts


def _forward(name: str, function: Any, *, reflected: bool = False, result: Callable[[Any], Any] = lambda x: x) -> None:
    def method(self: _Proxy, /, *args: Any, **kwargs: Any) -> Any:
        return result(_parts(self)[1].call(function, *((*args, self) if reflected else (self, *args)), **kwargs))

    setattr(_Proxy, f"__{name}__", method)


for _name in ("call", "getitem", "setitem", "delitem", "contains", "lt", "le", "gt", "ge", "eq", "ne", "neg", "abs"):
    _forward(_name, getattr(operator, _name))
for _name in BINARY_OPERATORS:
    _forward(_name, getattr(operator, f"__{_name}__"))
    _forward(f"i{_name}", getattr(operator, f"__i{_name}__"))
    _forward(f"r{_name}", getattr(operator, f"__{_name}__"), reflected=True)
_forward("setattr", setattr)
_forward("len", len, result=operator.index)
_forward("bool", bool, result=bool)
_forward("str", str)
_forward("repr", repr)
_forward("format", format)


class _Router:
    """Carries values across the border between the tracer and one natively run function."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {}
        self._proxies: dict[int, _Proxy] = {}
        self._native_containers: list[Any] = []

    def outside(self, value: Any) -> Any:
        """Make a value of the tracer's safe for native code."""
        value = usable(value)
        if type(value) is tuple:
            return tuple(map(self.outside, value))
        is_harmless_class = isinstance(value, type) and issubclass(value, BaseException | np.generic)
        is_plain = isinstance(value, (Traced, *IMMUTABLE_TYPES)) and not isinstance(value, tuple | np.ufunc)
        if is_plain or is_harmless_class or any(value is x for x in (*_NATIVE, *self._native_containers)):
            return value
        return self._proxies.setdefault(id(plain(value)), _Proxy(value, self))

    def inside(self, value: Any) -> Any:
        """Make a value of native code fit for the tracer. A container keeps its identity."""
        cls = type(value)
        if cls is _Proxy:
            return plain(_parts(value)[0])
        if cls is types.FunctionType and value.__globals__ is self.namespace:
            return calls.Native(lambda *args, **kwargs: self.enter(value, args, kwargs))
        if isinstance(value, Iterator):
            value, cls = list(value), list
        kind = containers.kind_of(cls) if cls in (tuple, list, dict, set, slice) else None
        if kind is None:
            return value
        if kind.fill and id(value) not in trace().objects:
            self._native_containers.append(value)
            trace().objects[id(value)] = containers.ContainerCell(value, kind, None)
        keys, items = kind.open(value)
        contents = containers.Contents(keys, tuple(x if id(x) in trace().objects else self.inside(x) for x in items))
        if kind.fill:
            kind.fill(value, contents)
        return value if kind.fill else kind.make(cls, contents)

    def _settle(self) -> None:
        """Native code may have put proxies in its containers since the tracer last saw them."""
        for container in self._native_containers:
            self.inside(container)

    def call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._settle()
        keywords = {name: self.inside(x) for name, x in kwargs.items()}
        return self.outside(calls.call(function, *map(self.inside, args), **keywords))

    def enter(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = function(*map(self.outside, args), **{name: self.outside(x) for name, x in kwargs.items()})
        self._settle()
        return self.inside(result)


def run(function: types.FunctionType, defaults: tuple[Any, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    code, builder, router = function.__code__, trace().builder, _Router()
    caller, advice = builder.position, _ADVICE.format(function.__name__)
    builder.position = Position(code.co_filename, code.co_firstlineno, code.co_name, caller)
    instructions = [i for each in nested_code(code) for i in dis.get_instructions(each)]
    for instruction in instructions:
        is_nonlocal = instruction.opname == "STORE_DEREF" and instruction.argval in code.co_freevars
        if is_nonlocal or instruction.opname in _NEED_SOURCE:
            refuse(f"this function imports, defines a class or assigns to outer names. {advice}")
    if any(instruction.opname == "LOAD_ATTR" and instruction.argval == "base" for instruction in instructions):
        refuse(f"this function reads .base, which means something else on a traced array. {advice}")
    # Native code would catch the tracer's own exceptions, and miss those of a run.
    if any(instruction.opname == "CHECK_EXC_MATCH" for instruction in instructions):
        refuse(f"this function catches exceptions. {advice}")

    def seen(root: Root) -> Any:
        value = trace().capture(root).get()
        value = built_in(root.name) if value is UNBOUND else value
        if value is super:
            return lambda *given: router.call(super, *(given or (cells["__class__"].cell_contents, args[0])))
        return value if value is UNBOUND else router.outside(value)

    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    names = {i.argval: seen(Global(function.__globals__, i.argval)) for i in instructions if i.opname == "LOAD_GLOBAL"}
    router.namespace.update({name: value for name, value in names.items() if value is not UNBOUND})
    closure = tuple(types.CellType(seen(Enclosed(cell, name))) for name, cell in cells.items())
    copy = types.FunctionType(code, router.namespace, None, router.outside(defaults[0]), closure)
    copy.__kwdefaults__ = {name: router.outside(value) for name, value in defaults[1].items()}
    try:
        result = router.enter(copy, args, kwargs)
    except Exception as error:
        _blame(error, router.namespace, caller, advice)
        raise
    builder.position = caller or builder.position
    return result


def _blame(error: Exception, namespace: dict[str, Any], caller: Position | None, advice: str) -> None:
    """Find the line that failed, which only the traceback knows, and say why more cannot be done there."""
    builder = trace().builder
    assert builder.position
    if builder.position.caller is not caller:
        return
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_globals is namespace]
    builder.position = builder.position._replace(line=lines[-1]) if lines else builder.position
    if isinstance(error, ZymaseError):
        error.position = builder.position
    if isinstance(error, Refusal):
        error.args = (f"{error.args[0]}. {advice}",)
