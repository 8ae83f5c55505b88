"""Optimises a module, compiles it to object code, and loads that into this process."""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import llvmlite.binding as binding

from zymase import disk
from zymase.llvm import blas, host, maths, ufuncs

_LIBRARIES_PER_LINKER = 16

_lock = threading.RLock()
_library_numbers = itertools.count()


def run_passes(manager: Any, module: Any, builder: Any) -> None:
    """Run a pass manager and free it. llvmlite would not, as the wrong one of its base classes comes first."""
    try:
        manager.run(module, builder)
    finally:
        binding.newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()


def optimised(text: str, packs_scalars: bool = False) -> Any:
    """Packing scalars into vectors suits C. In our own code it only makes recurrences wait for their stores."""
    with _lock:
        machine = host.machine()
        module = binding.parse_assembly(text, binding.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = binding.create_pipeline_tuning_options(speed_level=2)
        options.slp_vectorization = packs_scalars
        builder = binding.create_pass_builder(machine, options)
        run_passes(builder.getModulePassManager(), module, builder)
        return module


def object_code(text: str, *, packs_scalars: bool = False) -> bytes:
    """Compile a module. The result names what it calls, and holds no addresses."""

    def compile() -> bytes:
        with _lock:
            return bytes(host.machine().emit_object(optimised(text, packs_scalars)))

    return disk.remembered(compile, text.encode(), host.description().encode())


@functools.lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps a record of each library that it has ever loaded, so a new one takes over now and then."""
    # ORC raises on a symbol that it cannot find, where MCJIT would crash.
    # JITLink keeps an object's sections together. The older linker aborts if it has put them over 2 GB apart.
    return binding.create_lljit_compiler(host.machine(), use_jit_link=True, suppress_errors=True)


def _unload(tracker: Any, linker: Any) -> None:
    """Takes the linker so that it outlives the tracker."""
    tracker.close()


def _address_of(symbol: str) -> int | None:
    return maths.address_of(symbol) or blas.address_of(symbol) or ufuncs.address_of(symbol)


class Library:
    """Loaded object code, which is unloaded with this object. `address` is that of the function `entry`.

    `exported` has the addresses of the `exports`. `imports` gives those of symbols that only the caller knows.
    """

    def __init__(
        self,
        code: bytes,
        symbols: Iterable[str],
        entry: str,
        *,
        exports: Collection[str] = (),
        imports: Mapping[str, int] | None = None,
    ) -> None:
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        found = {symbol: address for symbol in symbols if (address := _address_of(symbol))}
        for symbol, address in (found | dict(imports or {})).items():
            builder.import_symbol(symbol, address)
        for symbol in {entry, *exports}:
            builder.export_symbol(symbol)
        with _lock:
            number = next(_library_numbers)
            linker = _linker(number // _LIBRARIES_PER_LINKER)
            self._tracker = builder.link(linker, f"zymase{number}")
        weakref.finalize(self, _unload, self._tracker, linker).atexit = False
        self.address: int = self._tracker[entry]
        self.exported: dict[str, int] = {symbol: self._tracker[symbol] for symbol in exports}
