"""Running StableHLO, alone or inside traced code."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.api import engines, progress
from zymase.api.device_array import DeviceArray, Operation
from zymase.api.options import Backend, Options
from zymase.errors import ZymaseError
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Data, Type, Value, kind_of
from zymase.ir.stages import run_pass
from zymase.trace.concrete import concrete, settled
from zymase.trace.context import tracing
from zymase.trace.operands import as_array, checked_dtype, python_type, value_of, with_shape
from zymase.trace.table import implements
from zymase.trace.values import packed_array

_MOST_KEPT = 32
_MOST_LISTED = 8
_UNNAMED = "<stablehlo>"
_TAKES_PYTHON = {bool: "b", int: "iufc", float: "fc", complex: "c"}


def hlo_call(*args: Any, source: str | bytes, function: str = "main", backend: Backend = "auto") -> tuple[Any, ...]:
    """Run a function of a StableHLO module on `args`, and return its results as a tuple of arrays.

    `source` is text, bytecode or a portable artifact. Each argument must have the dtype and shape that the function
    declares; tuples are passed and returned flattened. Inside compiled code the function becomes part of the
    program, and is optimised and differentiated with it, on that program's engine.
    """
    options = Options(backend)
    if not isinstance(function, str):
        raise ZymaseError(f"function must be the name of a function in the module, not {function!r}")
    source = hashable(source)
    if tracing():
        return _traced(args, source, function)
    if any(isinstance(x, DeviceArray) for x in args):
        return tuple(_on_device(options)(*args, source=source, function=function))
    block, arrays = imported_for(args, source, function)
    return tuple(runner(block, options)(arrays))


implements(hlo_call)(hlo_call)


@functools.cache
def _on_device(options: Options) -> Operation:
    return Operation(hlo_call, options)


def hashable(source: Any) -> str | bytes:
    """Return a module in a form that can key a cache. An `ir.Module` may change, so its text is taken."""
    if isinstance(source, str | bytes):
        return source
    if isinstance(source, bytearray | memoryview):
        return bytes(source)
    from zymase.stablehlo.source import parsed

    with parsed(source) as opened:
        return opened.written()


def _array(x: Any, number: int) -> Data:
    if isinstance(x, np.ma.MaskedArray):
        raise ZymaseError(f"argument {number} has a mask, which StableHLO would ignore; pass its filled(...)")
    try:
        array = np.asarray(x)
    except (TypeError, ValueError) as error:
        raise ZymaseError(f"argument {number} is not an array: {error}") from None
    if kind_of(array.dtype) not in "biufc":
        raise ZymaseError(f"argument {number} must be an array of numbers, not a {type(x).__name__} of {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


@functools.lru_cache(_MOST_KEPT)
def imported(source: str | bytes, function: str, types: tuple[Type, ...] | None, name: str = _UNNAMED) -> Block:
    """Read a function of a module. The `types` of its arguments settle any dynamic extents."""
    # Imported here, so that importing Zymase does not load JAX.
    from zymase.stablehlo.importer import read_function
    from zymase.stablehlo.source import parsed

    with parsed(source, name) as module:
        return run_pass("import", read_function, module, function, types, on_xla)


@functools.lru_cache(_MOST_KEPT)
def runner(function: Block, options: Options) -> engines.Runner:
    with progress.shown("StableHLO"):
        return engines.prepare(function, options, {})


def on_xla(function: Block) -> engines.Runner:
    return runner(function, Options("xla"))


def _describe(type: Type) -> str:
    return f"{type.dtype} of shape {type.shape}"


def wanted_types(args: Sequence[Any], types: Sequence[Type], block: Block, name: str) -> list[Type]:
    """Check the arguments. A Python number takes its parameter's dtype, as it would beside a NumPy array."""
    if len(args) != len(block.args):
        wanted = "".join(f"\n  {_describe(param.type)}" for param in block.args[:_MOST_LISTED])
        wanted += "\n  ..." * (len(block.args) > _MOST_LISTED)
        raise ZymaseError(f"@{name} takes {len(block.args)} arrays, but {len(args)} were given{wanted}")
    for number, (arg, type, param) in enumerate(zip(args, types, block.args, strict=True)):
        adapts = not param.shape and param.kind in _TAKES_PYTHON.get(python_type(arg) or object, "")
        if type != param.type and not adapts:
            raise ZymaseError(f"argument {number} of @{name} must be {_describe(param.type)}, not {_describe(type)}")
    return [param.type for param in block.args]


def imported_for(
    args: Sequence[Any], source: str | bytes, function: str, name: str = _UNNAMED
) -> tuple[Block, list[Data]]:
    """Read a function to call on `args`. Return it, and the arguments in the types of its parameters."""
    arrays = [_array(x, number) for number, x in enumerate(args)]
    types = tuple(Type(x.dtype, x.shape) for x in arrays)
    block = imported(source, function, types, name)
    triples = zip(args, arrays, wanted_types(args, types, block, function), strict=True)
    return block, [x if x.dtype == type.dtype else adapted(arg, type, function) for arg, x, type in triples]


def adapted(number: complex, type: Type, function: str) -> Data:
    """Give a Python number the type of a parameter."""
    try:
        with np.errstate(over="raise"):
            return np.asarray(number, type.dtype)
    except (OverflowError, FloatingPointError) as error:
        raise ZymaseError(f"an argument of @{function} does not fit its type: {error}") from None


def _fixed(value: Value) -> Value:
    """Give a value constant extents, as an imported function needs."""
    extents = map(settled, value.shape)
    purpose = "an extent of an argument of hlo_call"
    return with_shape(value, tuple(n if isinstance(n, int) else int(concrete(n, purpose)) for n in extents))


def _traced(args: Sequence[Any], source: str | bytes, function: str) -> tuple[Any, ...]:
    values = [_fixed(value_of(x if python_type(x) else as_array(x))) for x in args]
    block = imported(source, function, tuple(x.type for x in values))
    wanted = wanted_types(args, [x.type for x in values], block, function)
    operands = [x if x.type == t else value_of(arg, t.dtype) for arg, x, t in zip(args, values, wanted, strict=True)]
    for result in block.results:
        checked_dtype(result.dtype)
    return tuple(map(packed_array, _AtThisLine().copy_block(block, operands)))


class _AtThisLine(Copier):
    """Gives imported ops, which have no line of Python, that of the call."""

    def copy_ops(self, block: Block) -> None:
        for op in block.ops:
            self.copy_op(op)
