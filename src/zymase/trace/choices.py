"""One of some known objects, as the data decides: a status string, an enum member, a function or a container."""

from __future__ import annotations

import enum
import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from zymase.ir.core import Constant, Value, as_value
from zymase.trace.concrete import concrete
from zymase.trace.context import refuse, trace

Options: TypeAlias = tuple[tuple[int, Any], ...]
"""Some objects, each after its code, in the order of those. An object has one code in the whole trace."""

_NAMED = (enum.Enum, type, types.FunctionType, types.ModuleType, np.ufunc, type(np.sum))


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The option that has `code`. The tracer does what is asked of it to each option, under a branch."""

    code: Value
    options: Options

    @property
    def is_text(self) -> bool:
        return all(type(option) is str for _, option in self.options)

    def known(self) -> Any:
        """Return the option, by fixing or unrolling what the choice depends on."""
        name = type(self.options[0][1]).__name__
        return dict(self.options)[int(concrete(self.code, f"which {name} this is"))]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        self.known()
        refuse("this value is chosen at run time, and cannot be used in this way; branch where it is used")

    __eq__ = __hash__ = __bool__ = __len__ = __iter__ = __index__ = __float__ = __array__ = __call__ = _refuse


def is_named(x: object) -> bool:
    """Tell whether an object is the same each time that code which mentions it is traced."""
    if isinstance(x, types.BuiltinFunctionType):
        return isinstance(x.__self__, types.ModuleType)
    return type(x) is str or isinstance(x, _NAMED)


def options_of(x: Any) -> Options:
    if isinstance(x, Choice):
        return x.options
    codes = trace().codes
    return (codes.setdefault(x if type(x) is str else id(x), (len(codes), x)),)


def merged(groups: Iterable[Options]) -> Options:
    return tuple(sorted({code: option for group in groups for code, option in group}.items()))


def code_of(x: Any) -> Value:
    return x.code if isinstance(x, Choice) else as_value(options_of(x)[0][0])


def choice(code: Value, options: Options) -> Any:
    if len(options) == 1:
        return options[0][1]
    return dict(options)[int(code.data)] if isinstance(code, Constant) else Choice(code, options)
