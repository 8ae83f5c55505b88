"""A compiled function that Python can call."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.errors import CompilerBug
from zymase.ir import verifier
from zymase.ir.core import Data, DType
from zymase.ir.ops import MachineCode
from zymase.llvm import jit, pool, threads
from zymase.llvm.arena import Arena
from zymase.llvm.generators import Loans
from zymase.llvm.spares import Spares
from zymase.native.code.callouts import Callout, Visit

ENTRY = "entry"

_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_char_p)


def _address_in_header(array: Data, start: int = object.__basicsize__, word: Any = ctypes.c_size_t.from_address) -> int:
    """NumPy's ABI puts the address of the data first. Reading it there takes a tenth of the time of `ctypes.data`."""
    return word(id(array) + start).value  # type: ignore[no-any-return]


def _address_by_numpy(array: Data) -> int:
    return array.ctypes.data


_address_of = _address_in_header if sys.implementation.name == "cpython" else _address_by_numpy


class Interface(NamedTuple):
    """What a caller must know about a compiled function."""

    dtypes: list[DType]
    results: list[tuple[tuple[int, ...] | None, DType]]  # A shape is None if only a run can tell it.
    constants: list[Data]
    in_place: dict[int, int]  # For each result that is written over an argument, that argument's number.
    callouts: list[Callout]
    machine_code: dict[str, MachineCode]
    growth_sites: int  # The places that grow an array, each of which has a word in the arena.
    shares_loops: bool  # If so, the arena needs a lane for each thread.


class Binary(NamedTuple):
    """A compiled function that is not loaded yet. It holds no address, so it can be kept on disk."""

    code: bytes
    symbols: set[str]
    interface: Interface


class Executable:
    """A result may come back as the argument that it replaces, already overwritten. `limit` is that of each arena."""

    def __init__(self, binary: Binary, limit: int | None = None) -> None:
        self._interface = binary.interface
        imports = dict(callee.entry_point() for callee in self._interface.machine_code.values())
        imports |= threads.the_pool().symbols if pool.SHARE in binary.symbols else {}
        self._library = jit.Library(binary.code, binary.symbols, ENTRY, imports=imports)
        self._lanes = threads.the_pool().count if self._interface.shares_loops else 1
        self._entry = _Entry(self._library.address)
        self._visits = list(map(Visit, self._interface.callouts))
        self._borrows = any(callout.borrows for callout in self._interface.callouts)
        self._limit = limit
        self._spares = Spares()
        self._verifies = verifier.is_enabled()

    def entry_point(self) -> tuple[int, list[Data]]:
        """Return the address of the entry and its constants, for a caller that is not Python."""
        return self._library.address, self._interface.constants

    def new_arena(self) -> Arena:
        """Return an arena for such a caller, to which no result of unknown shape can be delivered."""
        arena = Arena(self._interface.growth_sites, self._limit, self._lanes)
        arena.handler = lambda number, addresses: self._visits[number].run(addresses, [])
        return arena

    def __call__(self, args: Sequence[Any]) -> list[Data]:
        interface = self._interface
        table: list[Data] = []
        results: list[Any] = []
        for x, dtype in zip(args, interface.dtypes, strict=True):
            x = np.asarray(x, dtype, "C")
            table.append(x if x.flags.aligned else x.copy())
        table += interface.constants
        for slot, (shape, dtype) in enumerate(interface.results):
            if slot in interface.in_place:
                results.append(table[interface.in_place[slot]])
            elif shape is None:
                results.append(None)
            else:
                results.append(np.empty(shape, dtype))
                table.append(results[-1])
        arena = self._spares.take() or self.new_arena()
        loans = Loans() if self._borrows else None
        arena.handler = lambda number, addresses: self._visits[number].run(addresses, results, loans)
        try:
            failed = self._entry(arena.address, struct.pack(f"{len(table)}P", *map(_address_of, table)))
        finally:
            if loans:
                loans.end()
        arena.handler = None
        if failed:
            # Its blocks were never released, so the arena is dropped. The error's traceback must not keep them.
            arena.free_all()
            raise arena.error or KeyboardInterrupt()
        if self._verifies and not arena.is_at_rest():
            raise CompilerBug("compiled code has lost a buffer, or released one twice")
        self._spares.keep(arena)
        return results
