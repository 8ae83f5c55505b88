"""Lends NumPy's random generators to compiled code, which then draws from them with NumPy's own C functions.

Each place that draws has a word, which is null or points at a `_Loan`. A generator is locked while it is lent. It is
taken back before Python runs anything that could use it, and at the end of the call.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.llvm import jit, maths
from zymase.llvm.capsules import pointer_in
from zymase.llvm.writer import TRUE, Int, Module, Reg, Writer, i64

_GAUSS = "legacy_gauss_fill"

# For each method, the function that draws the same for a `Generator`, and the one for a `RandomState`.
_FUNCTIONS = {
    **dict.fromkeys(("random", "random_sample"), ("random_standard_uniform_fill",) * 2),
    **dict.fromkeys(("normal", "standard_normal"), ("random_standard_normal_fill", _GAUSS)),
    **dict.fromkeys(("exponential", "standard_exponential"), ("random_standard_exponential_fill", None)),
    **dict.fromkeys(("integers", "randint"), ("random_bounded_uint64_fill",) * 2),
}


class _Loan(ctypes.Structure):
    _fields_ = (("function", ctypes.c_void_p), ("state", ctypes.c_void_p), ("is_legacy", ctypes.c_int64))


class _GaussState(ctypes.Structure):
    """A `RandomState` makes normal numbers in pairs, and keeps a spare one."""

    _fields_ = (("bits", ctypes.c_void_p), ("has_spare", ctypes.c_int64), ("spare", ctypes.c_double))


def draw(writer: Writer, loan: Reg, count: Int, out: Reg, bounds: Sequence[Reg]) -> None:
    """Emit the filling of `out`. Integers take `bounds`, of which the second is greater, and is never drawn."""
    function, state = (writer.load("ptr", writer.offset(loan, "ptr", k)) for k in range(2))
    if not bounds:
        writer.call("void", function.name, state, i64(count), out, attributes="nounwind")
        return
    reach = writer.binary("sub", writer.binary("sub", bounds[1], bounds[0]), 1)
    by_masking = writer.cast("trunc", writer.load("i64", writer.offset(loan, "i64", 2)), "i32")
    writer.call("void", function.name, state, bounds[0], reach, i64(count), by_masking, out, attributes="nounwind")


def _write_gauss() -> Module:
    """Marsaglia's polar method, as `RandomState` has it. NumPy does not export its own."""
    writer, state, count, out = Writer(Module()), Reg("ptr", "%state"), Reg("i64", "%count"), Reg("ptr", "%out")
    bits, has_spare, spare = writer.load("ptr", state), writer.offset(state, "i64", 1), writer.offset(state, "i64", 2)
    own, next_double = (writer.load("ptr", writer.offset(bits, "ptr", k)) for k in (0, 3))  # Fields of `bitgen_t`.
    with writer.counted(count) as number:
        target, had_spare = writer.offset(out, "double", number), writer.load("i64", has_spare)
        writer.store(writer.load("double", spare), target)
        writer.store(Reg("double", "0.0"), spare)
        writer.store(writer.binary("xor", had_spare, 1), has_spare)
        again = writer.spill(writer.binary("icmp eq", had_spare, 0))
        with writer.counted(2**62, flag=again):
            uniform = (writer.call("double", next_double.name, own) for _ in range(2))
            x, y = (writer.binary("fsub", writer.binary("fmul", u, "2.0"), "1.0") for u in uniform)
            square = writer.binary("fadd", writer.binary("fmul", x, x), writer.binary("fmul", y, y))
            is_inside = writer.binary(
                "and", writer.binary("fcmp olt", square, "1.0"), writer.binary("fcmp one", square, "0.0")
            )
            writer.store(writer.binary("xor", is_inside, TRUE), again)
            with writer.when(is_inside):
                twice_log = writer.binary("fmul", maths.call(writer, "log", square), "-2.0")
                factor = writer.intrinsic("sqrt", writer.binary("fdiv", twice_log, square))
                writer.store(writer.binary("fmul", factor, x), spare)
                writer.store(writer.binary("fmul", factor, y), target)
    writer.do("ret void")
    writer.finish(_GAUSS, f"define void @{_GAUSS}({state}, {count}, {out}) nounwind")
    return writer.module


@functools.cache
def _gauss_library() -> jit.Library:
    module = _write_gauss()
    return jit.Library(jit.object_code(str(module)), module.symbols, _GAUSS)


@functools.cache
def _address_of(name: str) -> int | None:
    """NumPy documents this way to reach its functions, for CFFI."""
    if name == _GAUSS:
        return _gauss_library().address
    try:
        library = ctypes.CDLL(importlib.import_module("numpy.random._generator").__file__)
        return ctypes.cast(getattr(library, name), ctypes.c_void_p).value
    except (ImportError, AttributeError, OSError):
        return None


class _Lent:
    """One generator, whose lock is held."""

    def __init__(self, generator: Any, bits: Any) -> None:
        self.generator, self.lock, self.bits = generator, bits.lock, pointer_in(bits.capsule)
        self.gauss: _GaussState | None = None

    def gauss_state(self) -> int:
        if not self.gauss:
            state = self.generator.get_state(legacy=False)
            self.gauss = _GaussState(self.bits, state["has_gauss"], state["gauss"])
        return ctypes.addressof(self.gauss)

    def give_back(self) -> None:
        try:
            if self.gauss:
                spare = {"has_gauss": self.gauss.has_spare, "gauss": self.gauss.spare}
                self.generator.set_state(self.generator.get_state(legacy=False) | spare)
        finally:
            self.lock.release()


class Loans:
    """The generators that one call has borrowed."""

    def __init__(self) -> None:
        self._lent: dict[Any, _Lent] = {}
        self._words: dict[int, _Loan] = {}

    def lend(self, word: int, generator: Any, method: str, dtype: np.dtype[Any]) -> bool:
        """Point the word at that address to a loan, if compiled code can stand in for the generator's method."""
        if type(generator) not in (np.random.Generator, np.random.RandomState):
            return False
        is_legacy = type(generator) is np.random.RandomState
        bits = getattr(generator, "_bit_generator", None)
        name = _FUNCTIONS.get(method, (None, None))[is_legacy]
        if not (bits and name and (function := _address_of(name + "_f" * (dtype == np.float32)))):
            return False
        if name == _GAUSS and not _is_reentrant(bits.lock):
            return False
        if generator not in self._lent:
            # Waiting with other locks in hand could be a deadlock.
            if not bits.lock.acquire(blocking=False):
                self.recall()
                bits.lock.acquire()
            self._lent[generator] = _Lent(generator, bits)
        lent = self._lent[generator]
        self._words[word] = loan = _Loan(function, lent.gauss_state() if name == _GAUSS else lent.bits, is_legacy)
        ctypes.c_size_t.from_address(word).value = ctypes.addressof(loan)
        return True

    def recall(self) -> None:
        """Take every generator back from a call that is still running."""
        for word in self._words:
            ctypes.c_size_t.from_address(word).value = 0
        self.end()

    def end(self) -> None:
        self._words.clear()
        while self._lent:
            self._lent.popitem()[1].give_back()


def _is_reentrant(lock: Any) -> bool:
    """Older NumPy has plain locks. Under one of those, a method of the generator might wait forever."""
    return isinstance(lock, type(threading.RLock()))
