"""What plain Python does at run time on behalf of compiled code: it formats, prints and raises."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, MappingView, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import INDEX, Data, Type, Value, as_extent, now
from zymase.trace.choices import Choice
from zymase.trace.concrete import concrete
from zymase.trace.containers import adopt, kind_of, leaves, map_leaves, nodes
from zymase.trace.context import Poison, Raised, Refusal, refuse, require, store, trace
from zymase.trace.flow.join import Maybe
from zymase.trace.immutable import is_immutable, is_steady
from zymase.trace.lists import SEQUENCES, GrowingList, Rows, plain
from zymase.trace.values import Array, Scalar, Traced, Transient, scalar

DRAW = "a draw from"
"""How the name of a host call starts if it draws random numbers."""

_GIVE_TEXT = (
    *(str.format, str.join, str.replace, str.upper, str.lower, str.title, str.capitalize),
    *(str.strip, str.lstrip, str.rstrip, str.ljust, str.rjust, str.center, str.zfill),
)


@dataclass(frozen=True, eq=False)
class Deferred(Transient):
    """The call `function(*args, **kwargs)`, whose arguments are known only at run time."""

    stands_for: ClassVar[type] = BaseException

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def refuse(self, *_: object) -> Any:
        refuse("text or an exception made from traced values can only be printed, returned or raised")

    __str__ = __eq__ = __hash__ = __bool__ = __len__ = __iter__ = refuse


class Text(Deferred):
    stands_for = str

    def known(self) -> Any:
        """Make the text now, as a key such as `f"w{k}"` needs. This fixes or unrolls what it depends on."""
        if not all(isinstance(leaf, Traced | Text) or is_immutable(leaf) for leaf in leaves((self.args, self.kwargs))):
            self.refuse()
        values, make = planned(self)
        return make([concrete(value, "text that is used as a key or compared") for value in values])


@dataclass(frozen=True, eq=False)
class Live:
    """Stands for an object of class `cls` that only host calls use, such as a random generator.

    Each run has its own, at `number` among the `LIVE_OBJECTS`.
    """

    cls: type
    number: int


LIVE_OBJECTS: ContextVar[list[Any]] = ContextVar("live objects")

# Code that JAX runs has no call of ours around it, and so no list of its own.
_KEPT_FOR_JAX: collections.deque[tuple[int, Any]] = collections.deque(maxlen=256)


@dataclass(frozen=True, eq=False)
class Kept(Deferred):
    """An object of class `cls` that a host call has made, such as a caught error. It lives as long as the run."""

    cls: type = object

    @staticmethod
    def at(number: Value, cls: type) -> Kept:
        return Kept(_kept_object, (scalar(number, python=True),), {}, cls)

    @staticmethod
    def made(cls: type, /, *args: Any, **kwargs: Any) -> Kept:
        values, plain_arguments = planned((args, kwargs))

        def make(data: Sequence[Data]) -> Any:
            args, kwargs = plain_arguments(data)
            return cls(*args, **kwargs)

        return Kept.at(keep(make, values), cls)


def _kept_object(number: int) -> Any:
    """Zero stands where a join has had no object to carry."""
    objects = LIVE_OBJECTS.get(None)
    return number and (dict(_KEPT_FOR_JAX)[number] if objects is None else objects[number - 1])


def is_text(x: object) -> bool:
    return isinstance(x, str | Text) or (isinstance(x, Choice) and x.is_text)


def kept_text(number: Value) -> Text:
    return Text(_kept_object, (scalar(number, python=True),), {})


def number_of_text(text: Any) -> Value:
    """Have a string made and kept, and return what `kept_text` takes."""
    kept = text if isinstance(text, Text) and text.function is _kept_object else Kept.made(str, text)
    number: Value = kept.args[0].value
    return number


def keep(make: Callable[[Sequence[Data]], Any], operands: Sequence[Value]) -> Value:
    """Emit a call of `make`, and return the number by which `Kept` finds its result."""

    def thunk(data: Sequence[Data]) -> list[Data]:
        if (objects := LIVE_OBJECTS.get(None)) is None:
            _KEPT_FOR_JAX.append((number := now(), make(data)))
            return [np.array(number)]
        objects.append(make(data))
        return [np.array(len(objects))]

    callee = _Steps("a call", thunk, lambda *_: [Type(INDEX)])
    return build.emit(ops.CALL, *operands, callee=callee)


@dataclass(frozen=True, eq=False)
class Setting:
    """A context manager that only Python's own calls can tell, such as `np.printoptions`.

    Each host call in its reach enters it anew, so a run that fails cannot leave it open.
    """

    manager: functools.partial[AbstractContextManager[Any]]
    outer: Setting | None = None

    @staticmethod
    def current() -> Setting | None:
        setting: Setting | Poison | None = trace().setting.get()
        return setting.refuse() if isinstance(setting, Poison) else setting

    def uses(self, manager: object) -> bool:
        return self.manager.func is manager or bool(self.outer and self.outer.uses(manager))

    def start(self) -> None:
        """Apply this until the setting around it ends."""
        store(trace().setting, replace(self, outer=Setting.current()))

    @contextmanager
    def applied(self) -> Iterator[None]:
        outer = Setting.current()
        self.start()
        try:
            yield
        finally:
            store(trace().setting, outer)

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def inside(*args: Any, **kwargs: Any) -> Any:
            with self.manager():
                return function(*args, **kwargs)

        return self.outer.around(inside) if self.outer else inside


def _as_set(function: Callable[..., Any]) -> Callable[..., Any]:
    return setting.around(function) if (setting := Setting.current()) else function


def _is_known(tree: Any) -> bool:
    """Tell whether a tree would print the same on every run. One of the user's objects prints as it likes."""
    return all(
        is_steady(type(node)) or isinstance(node, tuple) if kind_of(type(node)) else is_immutable(node)
        for node in nodes(tree)
    )


def text(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make a string now if that is possible, and otherwise when it is needed."""
    function, (args, kwargs) = _as_set(function), _snapshot((args, kwargs))
    return adopt(function(*args, **kwargs)) if _is_known((args, kwargs)) else Text(function, args, kwargs)


def string_method(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Only a method that gives a string can wait for run time."""
    result = text(method, *args, **kwargs)
    return adopt(result.known()) if isinstance(result, Text) and method not in _GIVE_TEXT else result


def exception(cls: type[BaseException], /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _snapshot((args, kwargs))
    return cls(*args, **kwargs) if _is_known((args, kwargs)) else Deferred(cls, args, kwargs)


def _snapshot(tree: Any) -> Any:
    """Copy a tree, so that later writes do not show in it. What only the tracer understands becomes a call."""

    def frozen(leaf: Any) -> Any:
        if isinstance(leaf, Poison):
            leaf.refuse()
        if isinstance(leaf, GrowingList):
            return _snapshot(plain(leaf))
        if isinstance(leaf, Rows):
            return _Spliced(leaf.unpacker(), (leaf.stored().copy(),), {})
        if isinstance(leaf, Choice):
            return Text(dict.get, (_snapshot(dict(leaf.options)), scalar(leaf.code, python=True)), {})
        if isinstance(leaf, Maybe):
            if leaf.absent is not None:
                require(leaf.present, Refusal, "an object that may lack an attribute cannot be shown; set them all")
            return Deferred(_if_present, (scalar(leaf.present), _snapshot(leaf.value)), {})
        if isinstance(leaf, MappingView):
            return _view_like(leaf)
        if isinstance(leaf, Transient) and not isinstance(leaf, Deferred):
            refuse("an iterator or a function that compiled code has made cannot be printed; make a list of it")
        return leaf.copy() if isinstance(leaf, Array) else leaf

    return map_leaves(frozen, tree)


class _Spliced(Deferred):
    """The one item of a list that has grown at run time. Its result is all of that list's items."""


def _if_present(present: bool, value: Any) -> Any:
    return value if present else None


def _view_like(view: Any) -> Deferred:
    method = getattr(dict, type(view).__name__.rpartition("_")[2])
    return Deferred(method, (_snapshot(dict(view.mapping)),), {})


def _raise(error: BaseException | type[BaseException], cause: BaseException | None) -> NoReturn:
    raise error from cause


def _kind_of_error(error: Any) -> Any:
    if isinstance(error, Kept):
        return error.cls
    return error.function if isinstance(error, Deferred) else type(error)


def raise_error(error: Any, cause: Any = None) -> NoReturn:
    # The tracer takes an `Exception` as the end of one path, and anything else as the end of the trace.
    if isinstance(error, Exception) and not isinstance(cause, Deferred):
        raise error from cause
    call(_raise, (error, cause), {})
    raise Raised


class HostCall(ops.Opaque):
    """Calls a Python function. `thunk` makes the call from the operands, and gives results of `types`.

    `raises` is the kind of error that a program could mean to catch from it.
    """

    raises: type[BaseException] | None = BaseException

    def __init__(self, name: str, thunk: Callable[[Sequence[Data]], Any], types: Callable[..., list[Type]]) -> None:
        self.name, self._thunk, self._types = name, thunk, types

    def refuse_instead_of(self, errors: tuple[Any, ...], reason: str) -> None:
        thunk = self._thunk

        def refusing(data: Sequence[Data]) -> Any:
            try:
                return thunk(data)
            except errors as error:
                raise (Refusal(reason) if isinstance(error, Exception) else error) from error

        self._thunk = refusing

    def result_types(self, *operands: Value) -> list[Type]:
        return self._types(*operands)

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        results: Sequence[Data] = self._thunk(operands)
        return results


class _Steps(HostCall):
    def jvp(
        self, operands: Sequence[Value], results: Sequence[Value], tangents: Sequence[Value | None]
    ) -> Sequence[Value | None]:
        return [None] * len(results)


@dataclass(frozen=True)
class _Operand:
    number: int
    is_array: bool
    python: bool

    def taken_from(self, operands: Sequence[Data]) -> Any:
        data = operands[self.number]
        return data.copy() if self.is_array else data.item() if self.python else data[()]


def _resolved(tree: Any, other: Callable[[Any], Any]) -> Any:
    """Make the deferred calls in a tree, and apply `other` to the rest of its leaves."""

    def resolve(leaf: Any) -> Any:
        if not isinstance(leaf, Deferred):
            return other(leaf)
        args, kwargs = _resolved((leaf.args, leaf.kwargs), other)
        result = leaf.function(*args, **kwargs)
        return _Items(result) if isinstance(leaf, _Spliced) else result

    copy = map_leaves(resolve, tree)
    for node in list(nodes(copy)):
        if type(node) in SEQUENCES and node and isinstance(node[0], _Items):
            node.extend(node.pop().items)
    return copy


@dataclass(frozen=True)
class _Items:
    items: list[Any]


def planned(tree: Any) -> tuple[list[Value], Callable[[Sequence[Data]], Any]]:
    """Return the values that a tree needs, and a function that makes the plain tree from their data."""
    values: list[Value] = []

    def prepare(leaf: Any) -> Any:
        if isinstance(leaf, Deferred):
            args, kwargs = map_leaves(prepare, (leaf.args, leaf.kwargs))
            return replace(leaf, args=args, kwargs=kwargs)
        if not isinstance(leaf, Traced):
            return leaf
        values.append(leaf.read())
        return _Operand(len(values) - 1, isinstance(leaf, Array), isinstance(leaf, Scalar) and leaf.python)

    def actual(data: Sequence[Data], leaf: Any) -> Any:
        if isinstance(leaf, Live):
            return LIVE_OBJECTS.get()[leaf.number]
        return leaf.taken_from(data) if isinstance(leaf, _Operand) else leaf

    plan = map_leaves(prepare, _snapshot(tree))
    return values, lambda data: _resolved(plan, lambda leaf: actual(data, leaf))


def call(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    types: Sequence[Type] = (),
    *,
    in_steps: bool = False,
) -> Sequence[Value]:
    """Emit a call of `function`. It must return a tuple of arrays of `types`, if there are any.

    It has no derivative, unless it moves `in_steps`, which makes that zero.
    """
    extents = [n for type in types for n in type.run_time_extents]
    (values, make), run = planned((args, kwargs)), _as_set(function)

    def thunk(data: Sequence[Data]) -> Any:
        plain_args, plain_kwargs = make(data[len(extents) :])
        result = run(*plain_args, **plain_kwargs)
        return result if types else ()

    def result_types(*given: Value) -> list[Type]:
        renamed = dict(zip(extents, map(as_extent, given[: len(extents)]), strict=True))
        return [Type(t.dtype, tuple(renamed.get(n, n) if isinstance(n, Value) else n for n in t.shape)) for t in types]

    callee = (_Steps if in_steps else HostCall)(getattr(function, "__name__", "a call"), thunk, result_types)
    if not types:
        callee.raises = _kind_of_error(args[0]) if function is _raise else None
    return current().emit(ops.CALL, [*extents, *values], {"callee": callee})


def number(kind: type, function: Callable[..., Any], /, *args: Any) -> Any:
    """Emit a call that gives a Python number of some kind, whose derivative is zero."""

    @functools.wraps(function)
    def as_array(*args: Any) -> list[Data]:
        return [np.array(function(*args), kind)]

    (result,) = call(as_array, args, {}, [Type(np.dtype(kind))], in_steps=True)
    return scalar(result, python=True)
