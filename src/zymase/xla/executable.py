"""A function in IR that XLA runs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zymase.ir import ops
from zymase.ir.core import Block, Data, Effect, Op, Value
from zymase.ir.stages import run_pass
from zymase.stablehlo.export import Exported, Outgrown, Target, export, pad_function
from zymase.stablehlo.export.host import padded
from zymase.stablehlo.export.status import calls_host
from zymase.xla import bounding, buffers, callbacks, collectives, platforms
from zymase.xla.buffers import Buffer
from zymase.xla.runtime import Loaded, Module, running

_FIRST_GUESS = 128
_GROWTH = 4


class _Code(NamedTuple):
    limits: bounding.Limits
    guess: int | None
    exported: Exported
    loaded: Loaded
    keeps_arguments: bool
    may_be_outgrown: bool


class XlaExecutable:
    """Takes NumPy arrays and gives them back, or else takes some `Buffer`s and gives only those.

    XLA compiles on the first call with each placement of the arguments. An array with no bound gets a guess, and a
    call that outgrows it is made again, unless an imported op has effects that cannot be recorded.

    `replaces` maps results to the arguments that the caller will overwrite with them. Such a buffer is overwritten
    here, and is itself the result. If the call is `atomic`, that happens only once it has succeeded.
    """

    def __init__(self, function: Block, replaces: Mapping[int, int], *, atomic: bool = False) -> None:
        self._function, self._replaces, self._atomic = function, replaces, atomic
        self._extents = bounding.extent_parameters(function)
        self._guess: int | None = _FIRST_GUESS
        if any(map(_has_effect_inside_xla, function.walk())):
            self._guess = None
            pad_function(bounding.within(function, dict.fromkeys(self._extents, (0, 1))))
        self._codes: dict[tuple[Any, ...], _Code] = {}
        self._default: Any = None

    def _home(self, args: Sequence[Any]) -> Any:
        """Return the sharding of an array that is whole on each device of a call, and move buffers there."""
        if not (given := [x for x in args if isinstance(x, Buffer)]):
            self._default = self._default or platforms.default_sharding()
            return self._default
        home = buffers.replicated(x.array.sharding for x in given)
        for buffer in given:
            buffer.array = buffers.beside(home, buffer.array)
        return home

    def compile_for(self, args: Sequence[Any]) -> _Code:
        home = self._home(args)
        key = (home, *(x.array.sharding if isinstance(x, Buffer) else None for x in args))
        code = self._codes.get(key)
        limits = bounding.widened(code and code.limits, self._extents, args)
        if code is None or code.limits != limits or code.guess != self._guess:
            code = self._codes[key] = self._compile(limits, home, key[1:])
        return code

    def _compile(self, limits: bounding.Limits, home: Any, shardings: Sequence[Any]) -> _Code:
        platform, partitioned, guess = next(iter(home.device_set)).platform, len(home.device_set) > 1, self._guess
        collectives.require_devices(self._function, len(home.device_set))
        split = frozenset(_split_extents(self._function.args, shardings)) if partitioned else None
        target = Target(platform, full_precision=True, calls_host=True, guess=guess, split_extents=split)
        exported = run_pass("export", export, bounding.within(self._function, limits), target)
        params, results = ([x.type for x in xs] for xs in (exported.written.args, exported.written.results))
        module = Module(exported.module(), results, list(map(callbacks.callback, exported.effects.host_calls)))
        given = [sharding or home for sharding in shardings] + [home] * (len(params) - len(shardings))
        # What only the host reads must be whole in every process.
        placed = [None if partitioned and x.shape else home for x in self._function.results]
        placed += [home] * (len(results) - len(placed))
        for slot, k in self._replaces.items():
            placed[slot] = given[k]
        may_be_outgrown = any(check.op.attrs.get("failure") is Outgrown for check in exported.effects.checks)
        keeps_arguments = may_be_outgrown or (self._atomic and exported.effects)
        donated = [] if keeps_arguments else [k for k in self._replaces.values() if shardings[k]]
        loaded = run_pass("xla compiler", Loaded, module, platform, params, given, placed, donated)
        return _Code(limits, guess, exported, loaded, not donated, may_be_outgrown)

    def __call__(self, args: Sequence[Any]) -> list[Any]:
        code, outputs = self._run_until_it_fits(args)
        if not any(isinstance(x, Buffer) for x in args):
            return [np.array(x, order="C") for x in code.exported.unpadded(list(map(np.asarray, outputs)))]
        overwritten = self._overwrite(args, outputs)
        results = code.exported.unpadded(outputs, buffers.resized)
        return [overwritten.get(slot) or Buffer(x) for slot, x in enumerate(results)]

    def _run_until_it_fits(self, args: Sequence[Any]) -> tuple[_Code, list[Any]]:
        record = None
        while True:
            code = self.compile_for(args)
            record = record or (callbacks.Record() if code.may_be_outgrown else None)
            try:
                return code, self._run(code, args, record)
            except Outgrown as outgrown:
                self._guess = max(self._guess or 0, _GROWTH * int(outgrown.args[0]))
                assert record
                record.rewind(outgrown.position)

    def _overwrite(self, args: Sequence[Any], outputs: Sequence[Any]) -> dict[int, Buffer]:
        overwritten = {slot: args[k] for slot, k in self._replaces.items() if isinstance(args[k], Buffer)}
        for slot, buffer in overwritten.items():
            buffer.array = outputs[slot]
        return overwritten

    def _run(self, code: _Code, args: Sequence[Any], record: callbacks.Record | None) -> list[Any]:
        exported = code.exported
        arrays = list(map(_padded, args, exported.function.args))
        with callbacks.ticket(record) if exported.effects.host_calls else contextlib.nullcontext() as ticket, running():
            outputs = code.loaded.start(arrays if ticket is None else [*arrays, ticket])
            if not code.keeps_arguments:
                self._overwrite(args, outputs)
            for last in outputs[-1:]:
                last.block_until_ready()
        if exported.effects:
            exported.raise_if_failed(np.asarray(outputs[-1]))
        return outputs


def _has_effect_inside_xla(op: Op) -> bool:
    return op.definition is ops.CALL and op.effect is Effect.EXTERNAL and not calls_host(op)


def _split_extents(params: Sequence[Value], shardings: Sequence[Any]) -> Iterator[int]:
    for param, sharding in zip(params, shardings, strict=True):
        if sharding and (shape := param.type.static_shape):
            yield from (n for n, part in zip(shape, sharding.shard_shape(shape), strict=True) if part != n)


def _padded(arg: Any, param: Value) -> Data | Any:
    shape = param.type.static_shape or ()
    return buffers.resized(arg.array, shape) if isinstance(arg, Buffer) else padded(np.asarray(arg, param.dtype), shape)
