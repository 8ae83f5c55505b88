"""An array that stays on a device. Each operation on one is a small compiled function."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from zymase.api.compiled import Compiled
from zymase.api.options import Options
from zymase.errors import ZymaseError
from zymase.ir.core import Data, DType
from zymase.trace import containers, layout
from zymase.trace.context import Refusal
from zymase.trace.operands import is_supported
from zymase.trace.python.calls import call
from zymase.trace.residents import Resident, View
from zymase.trace.table import METHODS, PROPERTIES
from zymase.trace.values import BINARY_OPERATORS
from zymase.trace.views import Reshaped, Skewed, Step, Strided

if TYPE_CHECKING:
    from zymase.xla.buffers import Buffer

_READ_ON_THE_HOST = ("item", "tolist", "tobytes", "tofile")
_ASSIGNABLE = ("real", "imag", "flat")
_NAMED_LIKE_OURS = type("DeviceArray", (np.ndarray,), {})


class DeviceArray(Resident):
    """An array in a device's memory, which `to_device` makes.

    It has NumPy's operators, methods, functions, views and in-place writes. Arrays that come of them stay on the
    device, and scalars are NumPy's. `np.asarray` gives a read-only snapshot, and `np.array` a copy.
    """

    __slots__ = ("__weakref__", "_buffer", "base", "form")
    __hash__ = None  # type: ignore[assignment]

    base: DeviceArray | None
    _buffer: Buffer

    def __init__(self) -> None:
        raise ZymaseError("a DeviceArray is made by to_device")

    def viewed(self, view: View) -> DeviceArray:
        return _made(self._buffer, self, view)

    @property
    def shape(self) -> tuple[int, ...]:
        return cast("tuple[int, ...]", self.form.shape)

    @property
    def dtype(self) -> DType:
        return self.form.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def sharding(self) -> Any:
        """The `jax.sharding.Sharding` that tells where the memory is. A view has that of its base."""
        return self._buffer.array.sharding

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Data:
        from zymase.xla.buffers import to_host

        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        return np.array(self._within(to_host(self._buffer.array)), dtype, copy=copy)

    def _within(self, memory: Data) -> Data:
        """Take this array's view of something that stands for its memory."""
        for step in self.form.steps:
            memory = step.on(memory, cast("Callable[[Any], int]", int))
        return memory

    def __dlpack__(self, **options: Any) -> Any:
        return buffer_of(self).array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._buffer.array.__dlpack_device__()  # type: ignore[attr-defined]

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return _apply(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Any:
        if function in (np.shares_memory, np.may_share_memory):
            return _share_memory(function, *args, **kwargs)
        return _apply(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in _READ_ON_THE_HOST:
            return getattr(np.asarray(self), name)
        if name in PROPERTIES and name != "flags":  # Those would be a snapshot's.
            return _apply(_attribute(name), self)
        if name in METHODS and not name.startswith("_"):
            return functools.partial(_apply, _attribute(name), self)
        raise AttributeError(f"a DeviceArray has no attribute {name!r}; np.asarray gives one of NumPy's")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ASSIGNABLE:
            getattr(self, name)[...] = value
        else:
            super().__setattr__(name, value)

    def __getitem__(self, key: Any) -> Any:
        is_whole = type(key) is tuple and not key and not self.shape
        return np.asarray(self)[()] if is_whole else _apply(operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _compiled(operator.setitem)(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self))) if self.ndim != 1 else iter(np.asarray(self))

    def __repr__(self) -> str:
        return np.array_repr(np.asarray(self).view(_NAMED_LIKE_OURS))

    def __copy__(self, _: object = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def __reduce__(self) -> tuple[Any, ...]:
        from zymase.api.devices import to_device

        return to_device, (np.asarray(self),)

    if TYPE_CHECKING:  # These are all added below.

        def _operator(self, *others: Any) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __pow__ = __rpow__ = __matmul__ = __rmatmul__ = __neg__ = __lt__ = __le__ = __gt__ = __ge__ = _operator


def _add_operators() -> None:
    def forward(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
        return lambda *args: _apply(function, *(args[::-1] if reflected else args))

    def on_the_host(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, *args: function(np.asarray(self), *args)

    others = ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "contains")
    for name in (*BINARY_OPERATORS, *(f"i{name}" for name in BINARY_OPERATORS), *others):
        setattr(DeviceArray, f"__{name}__", forward(getattr(operator, f"__{name}__")))
    for name, function in {**{n: getattr(operator, f"__{n}__") for n in BINARY_OPERATORS}, "divmod": divmod}.items():
        setattr(DeviceArray, f"__r{name}__", forward(function, reflected=True))
    setattr(DeviceArray, "__divmod__", forward(divmod))  # noqa: B010
    for convert in (bool, int, float, complex, str, format, operator.index):
        setattr(DeviceArray, f"__{convert.__name__}__", on_the_host(convert))


_add_operators()


def _made(buffer: Buffer, base: DeviceArray | None, view: View) -> DeviceArray:
    array = object.__new__(DeviceArray)
    array._buffer, array.base, array.form = buffer, base, view
    return array


def holding(buffer: Buffer, *, writable: bool = True) -> DeviceArray:
    shape, dtype = buffer.array.shape, buffer.array.dtype
    return _made(buffer, None, View((), shape, dtype, layout.packed(shape), writable))


def view_of(x: Data, owner: Data) -> View:
    """Describe an array that lies in the memory of `owner`, which is in C order."""
    start, layout = (x.ctypes.data - owner.ctypes.data) // x.itemsize, tuple(n // x.itemsize for n in x.strides)
    steps: tuple[Step, ...] = Reshaped((owner.size,)), Skewed((start,), tuple((n,) for n in layout), x.shape)
    axes = list(zip(owner.shape, owner.strides, strict=True))
    if len(set(axes)) == x.ndim and set(axes) == set(own := list(zip(x.shape, x.strides, strict=True))):
        steps = (Strided.whole(owner.shape).arranged(list(map(axes.index, own)), x.shape),)
    return View(steps, x.shape, x.dtype.newbyteorder("="), layout, x.flags.writeable)


def buffer_of(array: DeviceArray, dtype: DType | None = None) -> Buffer:
    """Return the memory of an array, or of a copy if it is a view or has another dtype."""
    is_as_wanted = array.base is None and (dtype is None or dtype == array.dtype)
    return array._buffer if is_as_wanted else buffer_of(array.astype(dtype or array.dtype))


def _share_memory(test: Callable[..., bool], a: Any, b: Any, /, *args: Any, **kwargs: Any) -> bool:
    if not (isinstance(a, DeviceArray) and isinstance(b, DeviceArray)):
        return test(np.asarray(a), np.asarray(b), *args, **kwargs)  # On a CPU, a snapshot is not a copy.
    memory = np.empty(a._buffer.array.shape, bool)
    return a._buffer is b._buffer and test(a._within(memory), b._within(memory), *args, **kwargs)


class Operation(Compiled):
    """As in NumPy, one that fails has written nothing."""

    is_atomic = True

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self._function
        return function(*args, **kwargs) if isinstance(function, _Attribute) else call(function, *args, **kwargs)

    def _warn(self, causes: list[str]) -> None:
        """One operation serves arrays of many shapes."""


class _Attribute:
    """Reads a property of an array, or calls a method."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, array: Any, /, *args: Any, **kwargs: Any) -> Any:
        found = getattr(array, self.__name__)
        return found if self.__name__ in PROPERTIES else found(*args, **kwargs)


_attribute = functools.cache(_Attribute)


@functools.lru_cache(1024)
def _compiled(function: Callable[..., Any]) -> Compiled:
    return Operation(function, Options())


def _apply(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a function on the device or, if it cannot be compiled, in NumPy on snapshots, which cannot be written."""
    try:
        return _compiled(function)(*args, **kwargs)
    except Refusal:
        # A DeviceArray inside an object that cannot be opened would bring NumPy straight back here.
        if not (arrays := [x for x in containers.leaves((args, kwargs)) if isinstance(x, DeviceArray)]):
            raise
    return _on_snapshots(function, arrays, args, kwargs)


def _on_snapshots(function: Callable[..., Any], arrays: list[DeviceArray], args: Any, kwargs: Any) -> Any:
    """Move the arrays in the result to the device. One that is a view of an argument stays so."""
    from zymase.xla.buffers import copied_to, replicated

    given = set(map(id, containers.leaves((args, kwargs))))
    bases = {id(base): base for x in arrays for base in [x if x.base is None else x.base]}
    memories = {key: np.asarray(base) for key, base in bases.items()}
    originals: dict[int, DeviceArray] = {}

    def snapshot(x: DeviceArray) -> Data:
        originals[id(made := x._within(memories[id(x if x.base is None else x.base)]).view())] = x
        return made

    def back(x: Any) -> Any:
        if id(x) in originals:
            return originals[id(x)]
        if type(x) is not np.ndarray or not is_supported(x.dtype) or id(x) in given:
            return x
        for key, memory in memories.items():
            if x.dtype == memory.dtype and np.may_share_memory(x, memory):
                return bases[key].viewed(view_of(x, memory))
        return holding(copied_to(replicated(array.sharding for array in arrays), x), writable=x.flags.writeable)

    args, kwargs = snapshots((args, kwargs), snapshot)
    return containers.map_leaves(back, function(*args, **kwargs))


def snapshots(tree: Any, convert: Callable[[Any], Data] = np.asarray) -> Any:
    """Copy a tree, with a NumPy array for each DeviceArray."""
    made: dict[int, Data] = {}

    def copied(x: Any) -> Any:
        if isinstance(x, DeviceArray) and id(x) not in made:
            made[id(x)] = convert(x)
        return made.get(id(x), x)

    return containers.map_leaves(copied, tree)
