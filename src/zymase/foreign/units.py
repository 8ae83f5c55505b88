"""One compiled source, and the routines that call its functions."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from zymase.foreign import runtime, sources, streams, variables
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.module import Global, Value, integer_constant, symbol, zero
from zymase.foreign.code.types import DOUBLE
from zymase.foreign.derive.advice import Advice
from zymase.foreign.effects import Effects
from zymase.foreign.entries import ENTRY, Binding, call_with_buffers, open_entry
from zymase.foreign.linking import Linker
from zymase.foreign.opaques import Call
from zymase.foreign.prepare import calls
from zymase.foreign.prepare.pipeline import lowered, prepared
from zymase.foreign.program import optimised
from zymase.foreign.routines import History, Routine
from zymase.foreign.signatures import prototypes, signature_of
from zymase.foreign.variables import EPOCH
from zymase.ir.core import Effect

_CHANGES_SHARED = "it changes variables that hold pointers, and that other functions use"
_HAS_HANDLE = "it changes memory whose address it is given as an integer"
_STALE = "another call has changed the library's variables since this one was made, so it cannot be run again"


class Unit:
    """`state` holds the hidden arguments. There are none unless the unit `keeps_state`."""

    def __init__(
        self, source: str | Path, lang: str, flags: Sequence[str], advice: Advice, *, keeps_state: bool = True
    ) -> None:
        files, flags = sources.files_and_flags(flags)
        text = streams.redirected(sources.with_other_files(source, lang, files, flags))
        found, self.linker = prototypes(text), Linker(flags)
        self.advice = advice.resolved(text, sources.BUILT_IN_RULES)
        self._text = optimised(text, found, self.advice)
        module = lowered(self._text)
        self.advice.check(module)
        self.signatures = {name: signature_of(module.functions[name], x) for name, x in found.items()}
        self._variables = variables.survey(module, found, keeps_state=keeps_state)
        self._calls: dict[tuple[str, Binding], Call] = {}
        self._lock = threading.RLock()
        self._shared: list[str] = []
        self.state = variables.State()
        if self._variables.sharers:
            self._share_variables()
        if hidden := sorted({name for names in self._variables.hidden.values() for name in names}):
            self._read_variables(hidden)

    def hidden(self, name: str) -> list[str]:
        return [EPOCH] if name in self._variables.sharers else self._variables.hidden.get(name, [])

    def call(self, name: str, binding: Binding) -> Call:
        with self._lock:
            if (name, binding) not in self._calls:
                self._calls[name, binding] = Call(self._routine(name, binding))
            return self._calls[name, binding]

    # Variables

    def _read_variables(self, names: Sequence[str]) -> None:
        module = lowered(self._text)
        arrays = [variables.array_for(module.globals[name]) for name in names]
        self.state.update(zip(names, arrays, strict=True))
        builder, buffers = open_entry(module, len(names), variables.constructors(module))
        self._copy_variables(builder, dict(zip(names, buffers, strict=True)), inwards=False)
        builder.ret()
        text = prepared(module, ENTRY, ())
        Call(Routine("a constructor", lambda: text, [], [], Effect.EXTERNAL, self.advice, self.linker)).run(arrays)

    def _copy_variables(self, builder: Builder, buffers: Mapping[str, Value], *, inwards: bool) -> None:
        for name, buffer in buffers.items():
            target, source = (symbol(name), buffer) if inwards else (buffer, symbol(name))
            builder.copy_bytes(target, source, integer_constant(self.state[name].nbytes))

    def _share_variables(self) -> None:
        module = lowered(self._text)
        module.globals[EPOCH] = Global(EPOCH, DOUBLE, zero(DOUBLE))
        self._shared = calls.shared_names(module)
        builder, _ = open_entry(module, 0, variables.constructors(module))
        builder.ret()
        self._base = self.linker.load(module, ENTRY, self._shared)
        if code := ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self._base.address)(None):
            raise runtime.error_from(code)
        self.linker.own.update(self._base.exported)
        count = np.ctypeslib.as_array((ctypes.c_double * 1).from_address(self.linker.own[EPOCH]))
        self.state[EPOCH] = count

    def _count_changes(self, builder: Builder, name: str, expected: Value) -> None:
        epoch = builder.load(DOUBLE, symbol(EPOCH))
        is_stale = builder.binary("fcmp une", epoch, builder.load(DOUBLE, expected))
        runtime.fail_if(builder, is_stale, _STALE, self.signatures[name].position)
        if name in self._variables.writers:
            following = builder.binary("fadd", epoch, builder.real(1, DOUBLE))
            for place in (symbol(EPOCH), expected):
                builder.store(following, place)

    # Routines

    def _routine(self, name: str, binding: Binding) -> Routine:
        signature, hidden, count = self.signatures[name], self.hidden(name), len(binding.dtypes)
        dtypes = [*binding.dtypes, *(self.state[x].dtype for x in hidden)]
        dtypes += [] if signature.returns is None else [signature.returns]
        text = self._behind_entry(name, binding, len(dtypes))
        calls.keep_only(module := lowered(text), [ENTRY])
        effects = Effects(module, signature, binding)
        effects.check_dtypes()

        written, shares, writes = effects.written(), name in self._variables.sharers, name in self._variables.writers
        history = History(
            variables=range(count, count + len(hidden)),
            own_variables=writes and not hidden,
            informant=next(effects.informants(self.advice.rules), ""),
            stores_outside=effects.calls_outside() or effects.writes_through_integers(),
            kept=effects.kept() if shares else (),
        )
        is_seen = shares or history.own_variables or effects.is_seen_outside()
        effect = Effect.EXTERNAL if is_seen else Effect.GUARDED if written else Effect.CHECK
        obstacle = _CHANGES_SHARED if shares and writes else _HAS_HANDLE if effects.writes_through_integers() else ""
        return Routine(
            name, lambda: text, dtypes, written, effect, self.advice, self.linker, binding.overlap, obstacle, history
        )

    def _behind_entry(self, name: str, binding: Binding, count: int) -> str:
        """Return the prepared text of a routine that takes `count` buffers."""
        hidden, module, shares = self.hidden(name), lowered(self._text), name in self._variables.sharers
        bodies: dict[str, str] = {}
        if shares:
            module.globals[EPOCH] = Global(EPOCH, DOUBLE, None)
            bodies = calls.import_from_elsewhere(module, self._shared)
        needs_start = self._variables.uses[name].difference(hidden) and not shares
        builder, buffers = open_entry(module, count, variables.constructors(module) if needs_start else [])
        if not binding.overlap and not shares:
            for buffer in buffers:
                buffer.attributes = "noalias"
        copied = dict(zip(hidden, buffers[len(binding.dtypes) :], strict=False))
        if shares:
            self._count_changes(builder, name, copied.pop(EPOCH))
        self._copy_variables(builder, copied, inwards=True)
        call_with_buffers(builder, module.functions[bodies.get(name, name)], binding, buffers)
        if name in self._variables.writers:
            self._copy_variables(builder, copied, inwards=False)
        builder.ret()
        return prepared(module, ENTRY, self.advice.names, bodies)
