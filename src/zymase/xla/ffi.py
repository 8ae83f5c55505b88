"""Lets a program that XLA runs on the CPU call machine code of ours, through XLA's foreign function interface.

One handler, in `handler.py`, serves every function. A call's only attribute is the number of a record, which says what
to run. A run visits Python only to get an arena where none is idle, and to learn the text of an error.
"""

from __future__ import annotations

import collections
import ctypes
import functools
import itertools
import secrets
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax

from zymase.errors import ZymaseError
from zymase.ir import ops, stacks
from zymase.ir.builder import function
from zymase.ir.core import BOOL, Block, Data, Effect, Type, Value
from zymase.llvm import jit
from zymase.llvm.arena import Arena
from zymase.stablehlo.names import layouts_text, type_text
from zymase.stablehlo.spelling import Spelling
from zymase.xla import handler

_T = TypeVar("_T")


class Code(NamedTuple):
    """`entry(arena, table)` takes the addresses of the arguments, the `constants` and the results, in that order."""

    entry: int
    constants: Sequence[Data]
    new_arena: Callable[[], Arena]  # Whatever holds this also keeps `entry` loaded.


def _kept_for_good(thing: _T) -> _T:
    """XLA may use it while Python shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


class _Handler(NamedTuple):
    target: str
    take: Callable[[int], int | None]  # Empties a word, and gives what was there, in one step.


@functools.cache
def _handler() -> _Handler:
    """Load and register the handler. Its name is this process's own, as the numbers of the records are."""
    target, lease_type = f"zymase_{secrets.token_hex(6)}", _kept_for_good(ctypes.c_int64())
    new_lease = _kept_for_good(ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)(_new_lease))
    imports = {"lease_type": ctypes.addressof(lease_type), "new_lease": _address(new_lease)}
    code = jit.object_code(handler.text())
    library = _kept_for_good(jit.Library(code, (), "execute", exports=handler.EXPORTS, imports=imports))
    type_info = _kept_for_good((ctypes.c_void_p * 3)(24, None, library.exported["end_lease"]))
    addresses = {"type_id": imports["lease_type"], "type_info": ctypes.addressof(type_info)}
    jax.ffi.register_ffi_type(target, _capsules(addresses), platform="cpu")
    addresses = {"instantiate": library.exported["instantiate"], "execute": library.address}
    jax.ffi.register_ffi_target(target, _capsules(addresses), platform="cpu")
    return _Handler(target, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(library.exported["take"]))


def _address(callback: Any) -> int:
    return ctypes.cast(callback, ctypes.c_void_p).value or 0


def _capsules(addresses: dict[str, int]) -> Any:
    return {name: jax.ffi.pycapsule(ctypes.c_void_p(x)) for name, x in addresses.items()}  # type: ignore[no-untyped-call]


# Errors

_recent_errors: collections.deque[tuple[str, BaseException]] = collections.deque(maxlen=8)


def _report(error: BaseException, message: int) -> None:
    """Write the text of an error, for XLA, at the address `message`."""
    whole = f"{type(error).__name__}: {error}".partition("\0")[0]
    text = whole.encode(errors="replace")[: handler.MESSAGE_BYTES - 1].decode(errors="ignore")
    _recent_errors.append((text, error.with_traceback(None)))
    if message:
        ctypes.memmove(message, text.encode() + b"\0", len(text.encode()) + 1)


def original_error(error: BaseException) -> BaseException | None:
    """Return what compiled code raised, if that is the cause of an error of XLA's."""
    return next((cause for text, cause in reversed(_recent_errors.copy()) if text in str(error)), None)


# Records, and the leases by which XLA's executables keep them

_Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_numbers = itertools.count()
_records: weakref.WeakValueDictionary[int, _Record] = weakref.WeakValueDictionary()
_leases: dict[int, tuple[ctypes.c_void_p, _Record]] = _kept_for_good({})


class _Record:
    def __init__(self, code: Code) -> None:
        self._code, self._take = code, _handler().take
        self._arenas: dict[int, Arena] = {}
        self._constants = (ctypes.c_void_p * len(code.constants))(*(x.ctypes.data for x in code.constants))
        self._callback = _Callback(self._answer)
        words = code.entry, _address(self._callback), len(code.constants), ctypes.addressof(self._constants)
        self._words = (ctypes.c_void_p * handler.RECORD_WORDS)(*words)
        self.address, self.number = ctypes.addressof(self._words), next(_numbers)
        _records[self.number] = self

    def _answer(self, request: int, address: int, message: int) -> int | None:
        try:
            if request == handler.LEND:
                arena = self._code.new_arena()
                self._arenas[arena.address] = arena
                return arena.address
            arena = self._arenas.pop(address)
            arena.free_all()
            if request == handler.EXPLAIN:
                raise arena.error or KeyboardInterrupt()
        except BaseException as error:
            _report(error, message)
        return None

    def free_idle_arenas(self) -> None:
        for word in range(handler.FIRST_IDLE, handler.RECORD_WORDS):
            if address := self._take(self.address + 8 * word):
                self._answer(handler.RETIRE, address, 0)


def _new_lease(number: int, message: int) -> int | None:
    """Keep a record for an executable, and let go of those whose executables have gone."""
    record = _records.get(number)
    for address, (lease, _) in _leases.copy().items():
        if not lease.value:
            _leases.pop(address, None)
    if record is None:
        _report(
            ZymaseError("this program calls machine code that has been unloaded; lower its function again"), message
        )
        return None
    lease = ctypes.c_void_p(record.address)
    _leases[ctypes.addressof(lease)] = lease, record
    return ctypes.addressof(lease)


class NativeCall(ops.Opaque):
    """A call of compiled code, which export writes as one custom call. All its extents are constants.

    The text can be compiled while this object lives. An executable then keeps the code for as long as it needs it.
    """

    name = "a function in machine code"

    def __init__(self, code: Code, params: Sequence[Type], results: Sequence[Type], effect: Effect) -> None:
        if any(type.static_shape is None for type in (*params, *results)):
            raise ZymaseError("XLA cannot call a function in which the shape of a result depends on the data")
        self._params, self.effect, self._count = list(params), effect, len(results)
        # Where the results of one call are the whole state of a loop, XLA takes that state for a constant, and makes
        # the call only once. A spare result, which nothing writes or reads, keeps that from happening.
        self._results = [*results, Type(BOOL)] if len(results) > 1 else list(results)
        self._record = _Record(code)
        weakref.finalize(self, self._record.free_idle_arenas).atexit = False

    def result_types(self, *operands: Value) -> list[Type]:
        return self._results

    def alone(self) -> Block:
        """Return a function that only makes this call."""
        return function(self._params, lambda *args: stacks.emit(ops.CALL, *args, callee=self)[: self._count])

    @property
    def spelling(self) -> Spelling:
        attributes = {
            "call_target_name": f'"{_handler().target}"',
            "api_version": "4 : i32",
            "backend_config": f"{{record = {self._record.number} : i64}}",
            "has_side_effect": "true" if self.effect is Effect.EXTERNAL else "false",
            "operand_layouts": layouts_text(self._params),
            "result_layouts": layouts_text(self._results),
        }
        operands = ", ".join(f"%operand{k}" for k in range(len(self._params)))
        params, results = (", ".join(map(type_text, types)) for types in (self._params, self._results))
        listed = ", ".join(f"{name} = {value}" for name, value in attributes.items())
        text = f'"stablehlo.custom_call"({operands}) {{{listed}}} : ({params}) -> ({results})'
        return Spelling("stablehlo.custom_call", text, len(self._results))
