"""What plain Python does at run time on behalf of compiled code: it formats, prints and raises."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from zymase.ir import ops
from zymase.ir.builder import current
from zymase.ir.core import Data, Type, Value, as_extent
from zymase.trace.containers import adopt, leaves, map_leaves
from zymase.trace.context import refuse
from zymase.trace.flow.branches import Raised
from zymase.trace.lists import GrowingList, Rows
from zymase.trace.values import Array, Traced, Transient


@dataclass(frozen=True, eq=False)
class Deferred(Transient):
    """The call `function(*args, **kwargs)`, whose arguments are known only at run time."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def _refuse(self, *_: object) -> Any:
        refuse("text or an exception made from traced values can only be printed or raised")

    __str__ = __eq__ = __hash__ = __bool__ = __len__ = __iter__ = _refuse


class Text(Deferred):
    pass


def _is_known(tree: Any) -> bool:
    return not any(isinstance(leaf, Traced | Deferred | Rows | GrowingList) for leaf in leaves(tree))


def text(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Make a string now if that is possible, and otherwise when it is printed or raised."""
    return adopt(function(*args, **kwargs)) if _is_known((args, kwargs)) else Text(function, *_snapshot((args, kwargs)))


def exception(cls: type[BaseException], /, *args: Any, **kwargs: Any) -> Any:
    return cls(*args, **kwargs) if _is_known((args, kwargs)) else Deferred(cls, *_snapshot((args, kwargs)))


def _snapshot(tree: Any) -> Any:
    """Copy a tree, so that later writes do not show in it."""

    def frozen(leaf: Any) -> Any:
        if isinstance(leaf, GrowingList):
            return Deferred(list, (frozen(leaf.list[0].array()),), {})
        return leaf.copy() if isinstance(leaf, Array) else leaf

    return map_leaves(frozen, tree)


def _raise(error: BaseException) -> NoReturn:
    raise error


def raise_error(error: Any) -> NoReturn:
    if isinstance(error, Deferred):
        call(_raise, (error,), {})
        raise Raised
    raise error


class HostCall(ops.Opaque):
    """Calls a Python function. `thunk` makes the call from the operands, and gives results of `types`."""

    def __init__(self, name: str, thunk: Callable[[Sequence[Data]], Any], types: Callable[..., list[Type]]) -> None:
        self.name, self._thunk, self._types = name, thunk, types

    def result_types(self, *operands: Value) -> list[Type]:
        return self._types(*operands)

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        result = self._thunk(operands)
        return result if isinstance(result, tuple) else ()


@dataclass(frozen=True)
class _Operand:
    number: int
    convert: Callable[[Data], Any]


def call(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], types: Sequence[Type] = ()
) -> Sequence[Value]:
    """Emit a call of `function`. It must return a tuple of arrays of `types`, if there are any."""
    operands = [n for type in types for n in type.run_time_extents]
    extents = list(operands)

    def prepare(leaf: Any) -> Any:
        if isinstance(leaf, Deferred):
            return Deferred(leaf.function, *map_leaves(prepare, (leaf.args, leaf.kwargs)))
        if isinstance(leaf, Rows):
            leaf.cannot("be printed inside another container").refuse()
        if not isinstance(leaf, Traced):
            return leaf
        operands.append(leaf.read())
        python = getattr(leaf, "python", False)
        return _Operand(
            len(operands) - 1,
            (lambda x: x.copy()) if isinstance(leaf, Array) else (lambda x: x.item() if python else x[()]),
        )

    def resolve(data: Sequence[Data], leaf: Any) -> Any:
        if isinstance(leaf, Deferred):
            actual_args, actual_kwargs = map_leaves(functools.partial(resolve, data), (leaf.args, leaf.kwargs))
            return leaf.function(*actual_args, **actual_kwargs)
        return leaf.convert(data[leaf.number]) if isinstance(leaf, _Operand) else leaf

    def result_types(*given: Value) -> list[Type]:
        renamed = dict(zip(extents, map(as_extent, given[: len(extents)]), strict=True))
        return [Type(t.dtype, tuple(renamed.get(n, n) if isinstance(n, Value) else n for n in t.shape)) for t in types]

    plan = prepare(Deferred(function, *_snapshot((args, kwargs))))
    callee = HostCall(getattr(function, "__name__", "a call"), lambda data: resolve(data, plan), result_types)
    return current().emit(ops.CALL, operands, {"callee": callee})
