"""Calls of the C loops inside NumPy's ufuncs, which give NumPy's own bits and need neither Python nor the GIL.

They are found in `PyUFuncObject`, which is part of NumPy's C interface.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.llvm.writer import Int, Reg, Writer, i64

_PREFIX = "zymase_ufunc."


class _Fields(ctypes.Structure):
    """The start of a `PyUFuncObject`, after the header that every object has."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
        ("ntypes", ctypes.c_int),
    )


class Loop(NamedTuple):
    """One loop of a ufunc. For each input and then each output, it has a dtype's letter and the names of its axes."""

    symbol: str
    letters: str
    axes: tuple[tuple[str, ...], ...]
    inputs: int

    @property
    def names(self) -> list[str]:
        """The names of all axes, in the order in which the loop takes their extents."""
        return list(dict.fromkeys(name for names in self.axes for name in names))

    def __repr__(self) -> str:
        return self.symbol.removeprefix(_PREFIX)


def _ufunc(path: str) -> Any:
    module, _, name = path.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return None


def _fields(ufunc: Any) -> _Fields | None:
    """Return None unless the object is laid out as expected."""
    if sys.implementation.name != "cpython" or not isinstance(ufunc, np.ufunc) or ctypes.sizeof(ctypes.c_void_p) != 8:
        return None
    fields = _Fields.from_address(id(ufunc) + object.__basicsize__)
    counts = all(getattr(fields, name) == getattr(ufunc, name) for name in ("nin", "nout", "nargs", "ntypes"))
    return fields if counts and fields.functions else None


@functools.cache
def _function_and_data(symbol: str) -> ctypes.Array[ctypes.c_void_p] | None:
    path, inputs, outputs = symbol.removeprefix(_PREFIX).replace("$", "?").rsplit(".", 2)
    ufunc, types = _ufunc(path), f"{inputs}->{outputs}"
    if not (fields := _fields(ufunc)) or types not in ufunc.types:
        return None
    number = ufunc.types.index(types)
    function, data = fields.functions[number], fields.data[number] if fields.data else None
    return (ctypes.c_void_p * 2)(function, data) if function else None


def find(path: str, inputs: str, outputs: str) -> Loop | None:
    """Find the loop for some dtypes, given as letters, in the ufunc with a dotted name."""
    symbol = f"{_PREFIX}{path}.{inputs}.{outputs}".replace("?", "$")  # LLVM's names cannot hold bool's letter.
    if not _function_and_data(symbol):
        return None
    signature = _ufunc(path).signature or "()" * len(inputs + outputs)
    axes = tuple(tuple(re.findall(r"\w+", group)) for group in re.findall(r"\((.*?)\)", signature))
    return Loop(symbol, inputs + outputs, axes, len(inputs))


def address_of(symbol: str) -> int | None:
    pair = _function_and_data(symbol) if symbol.startswith(_PREFIX) else None
    return ctypes.addressof(pair) if pair else None


def call(writer: Writer, loop: Loop, pointers: Sequence[Reg], extents: Sequence[Int], steps: Sequence[Int]) -> None:
    """`extents` has the count of items, then that of each name. `steps` has the bytes from item to item for each
    array, then those along each named axis of each.
    """
    writer.module.symbols.add(loop.symbol)
    pair = Reg("ptr", writer.module.define(loop.symbol, f"@{loop.symbol} = external constant [2 x ptr]"))
    function, data = (writer.load("ptr", writer.offset(pair, "ptr", k)) for k in range(2))
    tables = (
        writer.spill_all("ptr", pointers),
        *(writer.spill_all("i64", list(map(i64, x))) for x in (extents, steps)),
    )
    writer.call("void", function.name, *tables, data, attributes="nounwind")
