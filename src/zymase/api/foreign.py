"""Functions of C, C++ and LLVM IR, which Python and traced code can call."""

from __future__ import annotations

import inspect
import itertools
import keyword
import operator
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from zymase.errors import UsersFrames, ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import BOOL, INDEX, Type, Value
from zymase.trace.context import refuse, require, trace, tracing
from zymase.trace.operands import as_array, dtype_of, is_scalar, is_supported, value_of
from zymase.trace.python.calls import Traceable
from zymase.trace.python.optional import usable
from zymase.trace.roots import Global
from zymase.trace.values import Array, Base, Traced, scalar
from zymase.trace.views import Strided

if TYPE_CHECKING:
    from zymase.foreign.opaques import Call
    from zymase.foreign.signatures import Parameter
    from zymase.foreign.units import Unit


def foreign_library(
    source: str | os.PathLike[str],
    lang: str = "c++",
    flags: Sequence[str] = (),
    *,
    rules: Mapping[str, Sequence[str | None]] | None = None,
    inactive: Collection[str] = (),
) -> Any:
    """Compile a source text, or the file at a `Path`, in `c`, `c++` or `llvm`. `flags` go to clang.

    Each `extern "C"` function is an attribute of the result, which every transform can see through. Pointers take
    arrays, and scalars take numbers. `rules` maps a function's name to the names of its partial derivatives, one for
    each parameter or else None. Nothing that an `inactive` function gives has a derivative.
    """
    from zymase.foreign.derive.advice import Advice
    from zymase.foreign.units import Unit

    with UsersFrames():
        if not isinstance(source, str | os.PathLike):
            raise ZymaseError(f"the source must be a text or a Path, not a {type(source).__name__}")
        advice = Advice(
            {name: tuple(partials) for name, partials in (rules or {}).items()}, words(inactive, "inactive")
        )
        return Library(Unit(source if isinstance(source, str) else Path(source), lang, words(flags, "flags"), advice))


def words(given: Any, name: str) -> tuple[str, ...]:
    """Check that the option `name` is a list of strings."""
    if (
        isinstance(given, str)
        or not isinstance(given, Collection)
        or not all(isinstance(x, str) and "\0" not in x for x in given)
    ):
        raise ZymaseError(f"{name} must be a list of strings, not {given!r}")
    return tuple(given)


class _Loaded:
    """Code is never copied, as a function is not."""

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__


class Library(_Loaded):
    def __init__(self, unit: Unit) -> None:
        vars(self).update({name: Function(unit, name) for name in unit.signatures})

    def __getattr__(self, name: str) -> NoReturn:
        known = ", ".join(vars(self)) or 'none; C++ needs extern "C"'
        raise located(AttributeError(f"the library has no function {name}; it has {known}"), None)

    def __repr__(self) -> str:
        return f"<foreign library of {', '.join(vars(self))}>"


class _Passed(NamedTuple):
    """An argument of a call from Python, and the array that the code sees for it."""

    parameter: Parameter
    value: Any
    buffer: Any

    @property
    def is_copied(self) -> bool:
        return self.buffer is not self.value


class Function(_Loaded, Traceable):
    def __init__(self, unit: Unit, name: str) -> None:
        self._unit, self._signature = unit, unit.signatures[name]
        self._kept: dict[int, Any] = {}  # The arrays that the library still points at.
        self.__name__ = self.__qualname__ = name
        names = [x.name.replace(" ", "_") for x in self._signature.parameters]
        names = [name + "_" * (not name.isidentifier() or keyword.iskeyword(name)) for name in names]
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in names]
        )

    def __repr__(self) -> str:
        return f"<foreign function {self.__name__}{self.__signature__}>"

    def _fail(self, kind: type[Exception], cause: str) -> NoReturn:
        error = kind(f"{self.__name__}: {cause}")
        raise located(error, current().position or self._signature.position if tracing() else self._signature.position)

    def _paired(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[tuple[Parameter, Any]]:
        if self._signature.obstacle:
            self._fail(TypeError, f"this function cannot be called from Python, as {self._signature.obstacle}")
        if kwargs or len(args) != len(self._signature.parameters):
            try:
                args = self.__signature__.bind(*args, **kwargs).args
            except TypeError as error:
                self._fail(TypeError, str(error))
        return zip(self._signature.parameters, args, strict=True)

    def _check(self, parameter: Parameter, x: Any) -> None:
        is_array = isinstance(x, np.ndarray | Array)
        if parameter.is_pointer:
            wanted = f"an array of {parameter.dtype}" if parameter.dtype is not None else "an array"
            fits = is_array and is_supported(x.dtype) and parameter.accepts(x.dtype)
        else:
            assert parameter.dtype is not None
            wanted, kinds = ("a real number", "biuf") if parameter.dtype.kind == "f" else ("an integer", "biu")
            fits = (is_scalar(x) or (is_array and not x.ndim)) and dtype_of(x).kind in kinds
        if not fits:
            found = f"an array of {x.dtype}" if is_array else f"a {dtype_of(x) if is_scalar(x) else type(x).__name__}"
            self._fail(TypeError, f"{parameter.name} must be {wanted}, not {found}")

    def _call(self, places: Sequence[int | None], buffers: Sequence[Any], *, overlap: bool = False) -> Call:
        from zymase.foreign.entries import Binding

        return self._unit.call(self.__name__, Binding(tuple(places), tuple(x.dtype for x in buffers), overlap))

    # Called from Python

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if tracing():
            return self.traced(*args, **kwargs)
        with UsersFrames():
            pairs, numbers = list(self._paired(args, kwargs)), itertools.count()
            given = [_Passed(p, x, self._buffer(p, x)) for p, x in pairs if x is not None or not p.is_pointer]
            places, buffers = [None if x is None else next(numbers) for _, x in pairs], [x.buffer for x in given]
            call = self._call(places, buffers)
            written = [given[k] for k in call.written if k < len(given)]
            if [x for x in written if self._overlaps(x, given)]:
                call = self._call(places, buffers, overlap=True)
            for k in call.routine.history.kept:
                if given[k].is_copied:
                    self._fail(
                        ValueError, f"the library keeps the address of {given[k].parameter.name}, which has gaps"
                    )
                self._kept[k] = buffers[k]
            result = [] if self._signature.returns is None else [np.zeros((), self._signature.returns)]
            call.run([*buffers, *(self._unit.state[name] for name in self._unit.hidden(self.__name__)), *result])
            for x in written:
                if x.is_copied:
                    x.value[...] = x.buffer
            return result[0][()] if result else None

    def _overlaps(self, written: _Passed, given: Sequence[_Passed]) -> bool:
        """Check that an array can be written to, and tell whether another argument shares its memory."""
        name = written.parameter.name
        if not written.value.flags.writeable:
            self._fail(ValueError, f"{name} is written to, but the array is read-only")
        arrays = (x for x in given if x is not written and x.parameter.is_pointer)
        others = [x for x in arrays if np.shares_memory(written.value, x.value)]
        for other in others:
            if written.is_copied or other.is_copied:
                self._fail(ValueError, f"{name} overlaps {other.parameter.name}, but one has gaps")
        return bool(others)

    def _buffer(self, parameter: Parameter, x: Any) -> Any:
        self._check(parameter, x)
        if parameter.is_pointer:
            return x if x.flags.c_contiguous and x.flags.aligned else np.array(x, order="C")
        try:
            return np.array(x if parameter.dtype is None or parameter.dtype.kind == "f" else int(x), parameter.dtype)
        except OverflowError as error:
            self._fail(OverflowError, f"{parameter.name}: {error}")

    # Called from traced code

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        items: list[Any] = []
        places: list[int | None] = []
        for parameter, x in self._paired([*map(usable, args)], {name: usable(x) for name, x in kwargs.items()}):
            if x is None and parameter.is_pointer:
                places.append(None)
                continue
            self._check(parameter, x)
            item = as_array(x) if parameter.is_pointer else _number(parameter, x)
            places.append(next((k for k, known in enumerate(items) if _is_same_view(known, item)), len(items)))
            if places[-1] == len(items):
                items.append(item)
        call = self._call(places, items)
        if call.routine.history.kept:
            refuse(f"{self.__name__} keeps the address of an array for other functions; call it outside compiled code")
        items += [trace().capture(Global(self._unit.state, name)).get() for name in self._unit.hidden(self.__name__)]
        written = [k for k in call.written if k < len(items)]
        for k, other in itertools.product(written, items):
            if isinstance(other, Array) and other is not items[k]:
                _require_apart(items[k], other, self.__name__)
        result = [] if self._signature.returns is None else [build.zeros(Type(self._signature.returns))]
        changed = call.emit([*(x.read() if isinstance(x, Array) else x for x in items), *result])
        for k in written:
            items[k].write(changed[k])
        return scalar(changed.get(len(items), result[0])) if result else None


def _number(parameter: Parameter, x: Any) -> Value:
    """An integer must fit, whatever its dtype."""
    if parameter.dtype is not None and parameter.dtype.kind in "iu" and dtype_of(x) != parameter.dtype:
        x = scalar(value_of(x, INDEX), python=True) if isinstance(x, Traced) else operator.index(x)
    return value_of(x, parameter.dtype)


def _is_same_view(a: object, b: object) -> bool:
    return isinstance(a, Array) and isinstance(b, Array) and a.base is b.base and a.steps == b.steps


def _require_apart(a: Array, b: Array, name: str) -> None:
    """Each array reaches the code as a buffer of its own, so one that is written must not overlap another."""
    cause = f"{name} writes to an array that {{}} another of its arguments in part; pass a copy of one"
    if b.base in a.base.doubles:
        refuse(cause.format("may overlap"))
    if a.base is not b.base:
        return
    windows = [x.steps[0].window for x in (a, b) if x.steps and isinstance(x.steps[0], Strided)]
    if len(windows) < 2 or not current().ranges.disjoint(*windows):
        marks = Base(build.zeros(Type(a.base.value().dtype, a.base.value().shape)))
        first, second = (Array(marks, x.steps, x.extents, x.dtype, x.layout) for x in (a, b))
        first.write(build.full(Type(a.dtype, a.extents), 1))
        met = build.reduce(ops.OR, build.convert(second.read(), BOOL), range(b.ndim))
        require(build.eq(met, False), ValueError, cause.format("overlaps"))
