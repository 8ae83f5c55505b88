"""The values that stand for numbers and arrays while a function is traced."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from zymase.ir import build
from zymase.ir.core import Constant, Data, DType, Extent, Shape, Value, now
from zymase.ir.ops import Span, Window
from zymase.trace import layout as layouts
from zymase.trace.concrete import concrete
from zymase.trace.context import Poison, Remedy, current_line, refuse, store
from zymase.trace.journal import Shared
from zymase.trace.layout import Layout
from zymase.trace.table import METHODS, PROPERTIES, dispatch, implements, run
from zymase.trace.views import Part, Reshaped, Skewed, Step, Strided

NumberType: TypeAlias = DType | None
"""None stands for any of Python's."""


def shape_text(shape: Shape) -> str:
    """Write a shape for a message, with a question mark for each extent that is found at run time."""
    return str(tuple(n if isinstance(n, int) else "?" for n in shape)).replace("'", "")


class Traced:
    """What scalars and arrays share. Operators, methods and NumPy's functions go to the table.

    `extents` is the shape as the IR has it; `shape` is the one that the user sees.
    """

    dtype: DType
    extents: Shape

    def read(self) -> Value:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.extents)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(python_int, self.extents))

    def __getattr__(self, name: str) -> Any:
        if name in PROPERTIES:
            return PROPERTIES[name](self)
        if name in METHODS:
            return TracedMethod(name, self)
        raise AttributeError(name)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return dispatch(ufunc, *args, **kwargs)
        return dispatch(getattr(type(ufunc), method), ufunc, *args, **kwargs)

    def __array_function__(self, function: object, types: object, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __array__(self, dtype: object = None, copy: object = None) -> Data:
        refuse("a traced value was passed to code that Zymase cannot see into")

    def _number(self, purpose: str) -> Any:
        return concrete(self.read(), purpose)[()]

    def __bool__(self) -> bool:
        return bool(self._number("a condition in code without source, or inside a built-in function,"))

    def __index__(self) -> int:
        return operator.index(self._number("an integer used in this way"))

    def __int__(self) -> int:
        return int(self._number("an integer used in this way"))

    def __float__(self) -> float:
        return float(self._number("a float used in this way"))

    def __complex__(self) -> complex:
        return complex(self._number("a complex number used in this way"))

    def __format__(self, spec: str = "") -> str:
        refuse("code without source cannot turn a traced value into text; put the function in a file")

    __str__ = __format__

    def __repr__(self) -> str:
        return f"Traced({self.dtype}, shape {shape_text(self.extents)})"

    if TYPE_CHECKING:  # These are all added below.

        def _operator(self, *others: Any) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _operator
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __neg__ = __abs__ = __invert__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __getitem__ = __setitem__ = _operator


BINARY_OPERATORS = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
)


def _forward_operators() -> None:
    def forward(function: object, *, reflected: bool = False) -> Callable[..., Any]:
        def method(*args: Any) -> Any:
            return dispatch(function, *(args[::-1] if reflected else args))

        return implements(method)(method)  # Code may also call it by name, and it must not then be interpreted.

    others = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "getitem", "setitem", "contains")
    for name in (*BINARY_OPERATORS, *(f"i{name}" for name in BINARY_OPERATORS), *others):
        setattr(Traced, f"__{name}__", forward(getattr(operator, f"__{name}__")))
    for name in BINARY_OPERATORS:
        setattr(Traced, f"__r{name}__", forward(getattr(operator, f"__{name}__"), reflected=True))
    for name, function in {"divmod": divmod, "round": round}.items():
        setattr(Traced, f"__{name}__", forward(function))
    setattr(Traced, "__rdivmod__", forward(divmod, reflected=True))  # noqa: B010


_forward_operators()


class Transient:
    """An object of the tracer's own that may hold traced values, and so cannot cross a join."""

    stands_for: ClassVar[type | None] = None  # The class of what plain Python would have in its place.
    born: int

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance)["born"] = now()
        return instance


@dataclass(frozen=True, eq=False)
class TracedMethod(Transient):
    name: str
    receiver: Traced

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return run(f"the method {self.name}", METHODS[self.name], (self.receiver, *args), kwargs)


class Scalar(Traced):
    """A Python number if `python` is true, and otherwise a NumPy scalar.

    A number that has crossed a join may be of another type in some runs. `really` has a flag for each of those.
    """

    extents = ()

    def __init__(self, value: Value, *, python: bool = False, really: Mapping[NumberType, Value] = {}) -> None:
        self.value, self.dtype, self.python = value, value.dtype, python
        self.really = {kind: flag for kind, flag in really.items() if build.number_of(flag) is not False}

    def read(self) -> Value:
        return self.value

    def __hash__(self) -> int:
        return hash(self._number("a key of a dict or a set"))


def scalar(value: Value, *, python: bool = False) -> Any:
    """Wrap a value with no axes. A constant becomes the plain number."""
    if isinstance(value, Constant):
        return value.data.item() if python else value.data[()]
    return Scalar(value, python=python)


def python_int(extent: Extent) -> Any:
    return extent if isinstance(extent, int) else scalar(extent, python=True)


class Base(Shared):
    """The memory that views share. It holds its whole value, which each write replaces.

    A base that a join has made from whole arrays is one of its `origins`, and `tag` tells which. Any other
    base is its own origin.
    """

    def __init__(self, value: Value, born: int | None = None) -> None:
        super().__init__("an array", value, born)
        self.forget_origins()

    def forget_origins(self) -> None:
        self.origins: frozenset[Base] = frozenset({self})
        self.tag: Extent = now()

    def value(self) -> Value:
        if isinstance(self.content, Poison):
            return self._among_doubles() or self.content.refuse()
        assert isinstance(self.content, Value)
        return self.content

    def recover(self) -> None:
        """Rid this base of its poison, if its doubles can tell what it holds."""
        if isinstance(self.content, Poison) and (value := self._among_doubles()):
            store(self, value)

    def _among_doubles(self) -> Value | None:
        """Swapped arrays lose nothing: if n different doubles have only n origins, one of them is this base."""
        different: list[Base] = []
        for double in reversed(self.doubles):
            is_sound = isinstance(double.content, Value) and not double.origins.isdisjoint(self.origins)
            if is_sound and not any(other in double.doubles for other in different):
                different.append(double)
        if len(different) < len(self.origins.union(*(double.origins for double in different))):
            return None
        value: Value = different[0].content
        for other in different[1:]:
            value = build.select(build.eq(other.tag, self.tag), other.content, value)
        return value

    def write(self, value: Value) -> None:
        store(self, value)
        for double, site in self.doubles.items():
            if not isinstance(double.content, Poison):
                reason = (
                    f"this array may or may not share memory with the one written on line {current_line()}, "
                    "so Zymase cannot tell what it holds; make one of the two a .copy()"
                )
                store(double, Poison(reason, site, (Remedy.PEEL, Remedy.STATIC) if site else ()))


@dataclass(frozen=True, eq=False, repr=False)
class Array(Traced):
    """An ndarray: the view that `steps` make of a base."""

    base: Base
    steps: tuple[Step, ...]
    extents: Shape
    dtype: DType
    layout: Layout
    writable: bool = True

    def read(self) -> Value:
        value = self.base.value()
        for step in self.steps:
            value = step.get(value)
        return value

    def write(self, part: Value) -> None:
        """Replace every element. `part` has this array's type."""
        if not self.writable:
            raise ValueError("assignment destination is read-only")
        sources = [self.base.value()] if self.steps else []
        for step in self.steps[:-1]:
            sources.append(step.get(sources[-1]))
        for step, source in zip(self.steps[::-1], sources[::-1], strict=True):
            part = step.put(source, part)
        self.base.write(part)

    def through(self, step: Step, layout: Layout, *, merged: bool = False) -> Array:
        """Make a view, in which `step` follows this one's steps or, if `merged`, replaces the last."""
        return replace(self, steps=(*self.steps[: len(self.steps) - merged], step), extents=step.shape, layout=layout)

    def _affine(self, change: Callable[[Strided], Strided | Skewed], layout: Layout) -> Array:
        """Merge an affine view into the last step, so that to touch one element never costs a whole array."""
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Part):
            view = replace(self, steps=self.steps[:-1])._affine(change, layout)
            return view.through(Part(view.extents, last.imaginary), layout)
        step = change(last if isinstance(last, Strided) else Strided.whole(self.extents))
        if isinstance(last, Skewed):
            step = last.then(step.skewed())
        return self.through(step, layout, merged=isinstance(last, Strided | Skewed))._past_reshape()

    def _past_reshape(self) -> Array:
        """See a small part of a reshaped view as a part of that view, which a write then need not rebuild."""
        match self.steps:
            case *_, below, Reshaped() as reshape, Strided() as part if not all(span.step for span in part.window):
                if view := reshape.skipped(below.shape, part):
                    source = replace(self, steps=self.steps[:-2], extents=below.shape)
                    return source._affine(lambda step: step.skewed().then(view), self.layout)
        return self

    def skewed(self, origin: Sequence[Extent], moves: Sequence[tuple[Extent, ...]], extents: Shape) -> Array:
        """Make the view that starts at `origin`, and goes by `moves[k]` for each step along its axis k."""
        view = Skewed(tuple(origin), tuple(moves), extents)
        return self._affine(lambda step: step.skewed().then(view), layouts.moved(self.layout, moves))

    def window(self, spans: Window) -> Array:
        layout = self.layout and tuple(n * span.step for n, span in zip(self.layout, spans, strict=True) if span.step)
        return self._affine(lambda step: step.narrowed(spans), layout)

    def arranged(self, axes: Sequence[int | None], extents: Shape | None = None) -> Array:
        """Reorder the axes. Each None adds one, of length one unless `extents` says otherwise."""
        shape = extents or tuple(1 if k is None else self.extents[k] for k in axes)
        layout = None if self.layout is None else tuple(0 if k is None else self.layout[k] for k in axes)
        return self._affine(lambda step: step.arranged(axes, shape), layout)

    def reshaped(self, extents: Shape) -> Array:
        old = [axis for axis, n in enumerate(self.extents) if n != 1]
        if [self.extents[axis] for axis in old] == [n for n in extents if n != 1]:
            # Only axes of length one come or go, which is a view in any layout.
            kept = iter(range(len(old)))
            view = self.window(tuple(Span(0) if n == 1 else Span(0, n, 1) for n in self.extents))
            return view.arranged([None if n == 1 else next(kept) for n in extents])
        is_view, layout = layouts.reshaped(self.extents, self.layout, extents)
        if is_view:
            merged = bool(self.steps) and isinstance(self.steps[-1], Reshaped)
            return self.through(Reshaped(extents), layout, merged=merged)
        copy = new_array(build.reshape(self.read(), extents), layout)
        if is_view is None:
            copy.base.may_be(self.base.with_doubles(), None)
        return copy

    def __len__(self) -> int:
        if not self.extents:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    __hash__ = None  # type: ignore[assignment]


def new_array(value: Value, layout: Layout = None) -> Array:
    """Make an array with memory of its own. With no `layout`, that of several axes counts as unknown."""
    return Array(Base(value), (), value.shape, value.dtype, layouts.packed(value.shape) if value.rank < 2 else layout)


def packed_array(value: Value) -> Array:
    return new_array(value, layouts.packed(value.shape))


def array_or_scalar(value: Value, layout: Layout = None) -> Any:
    """Wrap a result as NumPy does, which gives a scalar where there are no axes."""
    return new_array(value, layout) if value.shape else scalar(value)
