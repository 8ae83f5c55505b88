"""Turns effects into data, since StableHLO cannot raise.

A status is threaded through the function: the number of the first op that failed, or zero, and the scalars that its
message shows. After a failure the function runs on with arbitrary values, which is safe as XLA stays inside its
arrays. But no loop of unknown length makes another trip, and the host is not called again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zymase.errors import ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.builder import Builder
from zymase.ir.copier import Copier
from zymase.ir.core import BOOL, INDEX, Block, Constant, Data, Extent, Op, Type, Value, constant, kind_of
from zymase.ir.interpreter import evaluate
from zymase.stablehlo.export.target import Target
from zymase.stablehlo.export.verbatim import custom_call

HOST_FAILED = -1
"""The status that a call of the host gives if it has raised. It keeps the error itself."""

_ZERO = constant(0, INDEX)
_MOST_WASTED_TRIPS = 2**20


class Check(NamedTuple):
    """An op that may fail. The status holds the values of the operands that are `shown`."""

    op: Op
    shown: Sequence[Value]

    def error(self, words: Data) -> ZymaseError:
        """Return the error, from the rest of the status."""
        parts = iter(words)
        known = {x: _decoded(x, [next(parts) for _ in range(1 + (x.kind == "c"))]) for x in self.shown}
        operands = [x.data if isinstance(x, Constant) else known.get(x, np.False_) for x in self.op.operands]
        try:
            evaluate(self.op, list(map(np.asarray, operands)))
        except ZymaseError as error:
            return error
        return located(ops.INT_OVERFLOW(), self.op.position)


def _encoded(x: Value) -> list[Value]:
    if x.kind not in "fc":
        return [build.convert(x, INDEX)]
    parts = [build.real(x), build.imag(x)] if x.kind == "c" else [x]
    return [build.emit(ops.BITCAST, build.convert(part, float), dtype=INDEX) for part in parts]


def _decoded(x: Value, words: Sequence[np.int64]) -> Data:
    view = {"f": float, "c": complex}.get(kind_of(x.dtype), int)
    return np.array(words, INDEX).view(view).astype(x.dtype).reshape(())


@dataclass
class Effects:
    """The `checks` of a function, which a status counts from one, and its `host_calls`, which XLA counts from zero."""

    checks: list[Check] = field(default_factory=list)
    host_calls: list[Op] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.checks or self.host_calls)


def calls_host(op: Op) -> bool:
    """Tell a call of Python from one that has a text of its own."""
    return op.definition is ops.CALL and getattr(op.attrs["callee"], "spelling", None) is None


def _shown(op: Op) -> list[Value] | None:
    """Return the operands that the error of a check shows, or None for any other op."""
    first = {ops.CHECK: 1, ops.POSITION: 0, ops.CHECKED: 2}.get(op.definition)
    return None if first is None else [x for x in op.operands[first:] if not isinstance(x, Constant)]


def thread_status(function: Block, target: Target) -> tuple[Block, Effects]:
    """Add the status as a last result, a vector, if anything may fail.

    If the host is called, a last parameter is added as well. It is passed to each call, to tell the runs apart.
    """
    threader = _Threader(function, target)
    if not any(map(threader.may_fail, function.ops)):
        return function, threader.effects

    def body(*args: Value) -> list[Value]:
        results = threader.copy_block(function, args[: len(function.args)])
        return [*results, build.concatenate([build.broadcast(word, (1,)) for word in threader.status])]

    ticket = [threader.ticket] * any(map(calls_host, function.walk()))
    return Builder().function([*threader.parameters(function.args), *ticket], body), threader.effects


class _Threader(Copier):
    def __init__(self, function: Block, target: Target) -> None:
        super().__init__()
        self.target, self.effects, self.ticket = target, Effects(), Value(Type(INDEX))
        widths = (sum(1 + (x.kind == "c") for x in _shown(op) or ()) for op in function.walk())
        self.status: Sequence[Value] = [_ZERO] * (1 + max(widths, default=0))
        self.may_fail: Callable[[Op], bool] = functools.cache(self._may_fail)

    def _may_fail(self, op: Op) -> bool:
        inner = (inner for region in op.regions for inner in region.ops)
        return _shown(op) is not None or calls_host(op) or any(map(self.may_fail, inner))

    def copy_op(self, op: Op) -> None:
        operands = self.all(op.operands)
        if op.definition in ops.LOOPS:
            results = self._loop(op, operands[0], operands[1:])
        elif not self.may_fail(op):
            results = self.rebuild(op, operands)
        elif op.definition is ops.IF:
            before, (then, otherwise) = self.status, op.regions
            both = build.branch(operands[0], lambda: self._run(then, before), lambda: self._run(otherwise, before))
            results = self._split(both)
        elif op.definition is ops.CALL:
            results = self._call_host(op, operands)
        else:
            holds, *results = _CONDITIONS[op.definition](*operands, **op.attrs)
            self._require(holds, op)
        self.bind(op.results, results)

    def _is_sound(self) -> Value:
        return build.eq(self.status[0], 0)

    def _require(self, holds: Value, op: Op) -> None:
        self.effects.checks.append(check := Check(op, _shown(op) or ()))
        report: list[Extent] = [len(self.effects.checks), *(word for x in check.shown for word in _encoded(self[x]))]
        kept = holds if self.status[0] is _ZERO else build.either(holds, build.ne(self.status[0], 0))
        changed = [build.select(kept, old, new) for old, new in zip(self.status, report, strict=False)]
        self.status = [*changed, *self.status[len(changed) :]]

    def _run(self, block: Block, status: Sequence[Value], args: Sequence[Value] = ()) -> list[Value]:
        self.status = status
        return [*self.copy_block(block, args), *self.status]

    def _split(self, values: Sequence[Value]) -> list[Value]:
        """Take the status from the end of some values."""
        count = len(values) - len(self.status)
        self.status = values[count:]
        return list(values[:count])

    def _loop(self, op: Op, limit: Value, initial: list[Value]) -> Sequence[Value]:
        """A short `for` runs to its end after a failure. Any other loop is not entered, or ends with that trip."""
        is_counted = op.definition is ops.FOR
        is_short = is_counted and isinstance(limit, Constant) and limit.data <= _MOST_WASTED_TRIPS
        if self.status[0] is not _ZERO and not is_short:
            if is_counted:
                limit = build.select(self._is_sound(), limit, 0)
            else:
                initial[0] = build.both(initial[0], self._is_sound())
        if not self.may_fail(op):
            return self.rebuild(op, [limit, *initial])
        flag = [constant(True, BOOL)] * (is_counted and not is_short)

        def step(counter: Value, *carried: Value) -> list[Value]:
            args = self._split(carried)[len(flag) :]
            results = self._run(op.regions[0], self.status, [counter, *args])
            if is_short:
                return results
            return [self._is_sound(), *results] if flag else [build.both(results[0], self._is_sound()), *results[1:]]

        carried = [*flag, *initial, *self.status]
        results = build.loop(limit, carried, step, ops.FOR if is_short else ops.WHILE)
        return [*self._split(results[: len(carried)])[len(flag) :], *results[len(carried) :][: not is_counted]]

    def _call_host(self, op: Op, operands: Sequence[Value]) -> Sequence[Value]:
        """Each call takes the status and gives it back, which keeps the calls in order."""
        if not self.target.calls_host:
            message = f"{op.attrs['callee']} runs in Python here, so it cannot be written as StableHLO"
            raise located(ZymaseError(message), op.position)
        name = f"xla_ffi_python_{'cpu' if self.target.platform == 'cpu' else 'gpu'}_callback"
        config, types = f"index = {len(self.effects.host_calls)} : ui64", [x.type for x in op.results]
        self.effects.host_calls.append(op)
        attributes = ["has_side_effect = true"]
        if self.target.split_extents is not None:
            on_the_first_device = ", ".join(["<mesh<[], device_ids=[0]>, []>"] * (1 + len(types)))
            attributes.append(f"sdy.sharding = #sdy.sharding_per_value<[{on_the_first_device}]>")
        given = [self.ticket, self.status[0], *operands]
        code, *results = custom_call(name, given, [Type(INDEX), *types], config, attributes)
        self.status = [code, *self.status[1:]]
        return results


def _position(index: Value, extent: Value, *, axis: int) -> list[Value]:
    position = build.select(build.lt(index, 0), build.add(index, extent), index)
    return [build.both(build.le(0, position), build.lt(position, extent)), position]


def _checked(a: Value, b: Value, *, combine: ops.Elementwise) -> list[Value]:
    result = build.apply(combine, a, b)
    if combine is ops.MUL:
        # A product that has wrapped is at least 2**64 away from the true one, which floats are near enough to show.
        rough = build.mul(build.convert(a, float), build.convert(b, float))
        return [build.lt(build.absolute(build.sub(rough, build.convert(result, float))), 2.0**62), result]
    return [build.eq(build.lt(result, a), build.lt(b, 0) if combine is ops.ADD else build.lt(0, b)), result]


_CONDITIONS: dict[object, Callable[..., list[Value]]] = {
    ops.CHECK: lambda holds, *_, failure: [holds],
    ops.POSITION: _position,
    ops.CHECKED: _checked,
}
"""Each emits whether a check holds, and then its results."""
