"""Routines as ops of Zymase's IR, with derivatives of every order.

Forward mode can be applied to its own output, but reverse mode is only ever applied last: the derivative of a pullback
is the pullback of a derivative, because second derivatives are symmetric.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from zymase.errors import ZymaseError
from zymase.foreign import runtime
from zymase.foreign.routines import Routine
from zymase.ir import build, ops, stacks
from zymase.ir.core import Effect, Type, Value
from zymase.llvm.jit import Library

Tangents: TypeAlias = Sequence[Value | None]
_ByBuffer: TypeAlias = Mapping[int, Value]

_HAS_HISTORY = "its results depend on its earlier calls, through a variable that holds pointers"


def _given(values: Tangents, numbers: Sequence[int] | None = None) -> dict[int, Value]:
    return {k: x for k, x in zip(numbers or range(len(values)), values, strict=False) if x}


def _shadows(buffers: Sequence[Value], shadowed: Sequence[int], given: _ByBuffer) -> list[Value]:
    return [given.get(k) or build.zeros(buffers[k].type) for k in shadowed]


def _irregular(type: Type) -> Value:
    """Return numbers that no simple sum or difference cancels."""
    numbers = build.convert(build.iota((build.product(type.shape),)), np.float64)
    return build.reshape(build.convert(build.log(build.add(numbers, np.pi)), type.dtype), type.shape)


def _size(x: Value) -> Value:
    return build.add(build.absolute(build.real(x)), build.absolute(build.imag(x)))


def _agree(a: Value, b: Value) -> Value:
    """Compare up to rounding, as each compiled form may order a sum in its own way."""
    if a.kind not in "fc":
        return build.eq(a, b)
    finite = build.select(build.lt(_size(a), np.inf), _size(a), 0)
    slack = build.mul(build.reduce(ops.MAX, finite), float(np.finfo(a.dtype).eps) ** 0.5)
    both_nan = build.both(build.ne(a, a), build.ne(b, b))
    return build.either(build.either(build.eq(a, b), both_nan), build.le(_size(build.sub(a, b)), slack))


class _Op(ops.MachineCode):
    effect = Effect.GUARDED

    def loaded(self) -> Library:
        raise NotImplementedError

    def entry_point(self) -> tuple[str, int]:
        address = self.loaded().address
        return f"zy.foreign.{address:x}", address

    def error(self, code: int) -> BaseException:
        return runtime.error_from(code)

    def emit(self, buffers: Sequence[Value]) -> dict[int, Value]:
        """Emit a call, and return the final value of each buffer that it writes."""
        return dict(zip(self.written, stacks.emit(ops.CALL, *buffers, callee=self), strict=True))


class Call(_Op):
    def __init__(self, routine: Routine) -> None:
        self.routine, self.name, self.effect, self.written = routine, routine.name, routine.effect, routine.written

    def loaded(self) -> Library:
        return self.routine.loaded

    def jvp(self, operands: Sequence[Value], results: Sequence[Value], tangents: Tangents) -> Tangents:
        given = _given(tangents)
        self._check_history(operands, results, frozenset(given))
        found = _Tangent(self.routine, frozenset(given)).apply(operands, given)
        return [found.get(k) if operands[k].kind in "fc" else None for k in self.written]

    def check_varying(self, varying: Sequence[bool]) -> None:
        """A function that gives no floats may be a setter, whose argument a later call gets back from elsewhere."""
        if self.routine.history.stores_outside and not any(self.routine.dtypes[k].kind in "fc" for k in self.written):
            self.routine.jvp(frozenset(k for k, flag in enumerate(varying) if flag))

    def _check_history(self, operands: Sequence[Value], results: Sequence[Value], active: frozenset[int]) -> None:
        """Check at run time that a derivative's run gives the value, and owes nothing to the run before it."""
        history = self.routine.history
        if not history.own_variables and not history.informant:
            return
        cause = _HAS_HISTORY if history.own_variables else f"{history.informant} gives other results each time"
        failure = ops.Failure(ZymaseError, f"{self.name} has no derivative, as {cause}")

        def rerun(tangents: _ByBuffer) -> list[Value]:
            """Return the tangents of the results."""
            call = _Tangent(self.routine, active)
            call.effect = Effect.EXTERNAL  # The runs must keep their order.
            again = call.emit([*operands, *_shadows(operands, call.shadowed, tangents)])
            for k, result in zip(self.written, results, strict=True):
                build.check(_agree(result, again[k]), failure)
            return [x for k, x in again.items() if k >= len(operands) and x.kind in "fc"]

        if history.own_variables:  # What this run leaves in them has tangents, which the next would pass on.
            rerun({k: _irregular(operands[k].type) for k in active})
        for tangent in rerun({}):
            build.check(build.invert(build.lt(0, _size(tangent))), failure)


class _Tangent(Call):
    """A call of a routine's jvp, which is linear in the shadows."""

    def __init__(self, primal: Routine, active: frozenset[int]) -> None:
        routine, self.shadowed = primal.jvp(active)
        super().__init__(routine)
        self.primal, self.active, self.count = primal, active, len(primal.dtypes)

    def apply(self, buffers: Sequence[Value], tangents: _ByBuffer) -> dict[int, Value]:
        """Return the final value of each shadow."""
        shadows = _shadows(buffers, self.shadowed, tangents)
        changed = self.emit([*buffers, *shadows])
        return {k: changed.get(self.count + j, shadows[j]) for j, k in enumerate(self.shadowed)}

    def transpose(self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Tangents) -> Tangents:
        seeds = {
            self.shadowed[k - self.count]: x for k, x in _given(cotangents, self.written).items() if k >= self.count
        }
        found = _Pullback(self.primal, self.active).apply(operands[: self.count], seeds)
        return [found[self.shadowed[k - self.count]] if flag else None for k, flag in enumerate(linear)]


class _Pullback(_Op):
    def __init__(self, primal: Routine, active: frozenset[int]) -> None:
        self.primal, self.active, self.count = primal, active, len(primal.dtypes)
        self.code, self.name = primal.vjp(active), f"the pullback of {primal.name}"
        self.shadowed = self.code.shadowed
        self.written = [*primal.written, *range(self.count, self.count + len(self.shadowed))]

    def loaded(self) -> Library:
        return self.code.loaded

    def apply(self, buffers: Sequence[Value], seeds: _ByBuffer) -> dict[int, Value]:
        changed = self.emit([*buffers, *_shadows(buffers, self.shadowed, seeds)])
        return {k: changed[self.count + j] for j, k in enumerate(self.shadowed)}

    def _by_buffer(self, shadows: Tangents) -> dict[int, Value]:
        return _given(shadows[len(shadows) - len(self.shadowed) :], self.shadowed)

    def jvp(self, operands: Sequence[Value], results: Sequence[Value], tangents: Tangents) -> Tangents:
        buffers, terms = operands[: self.count], []
        if seeds := self._by_buffer(tangents):
            terms.append(_Pullback(self.primal, self.active).apply(buffers, seeds))
        if moves := _given(tangents[: self.count]):
            curvature = _Curvature(self.primal, self.active, frozenset(moves))
            terms.append(curvature.along(buffers, moves, self._by_buffer(operands)))
        totals: dict[int, Value] = {}
        for k, term in (pair for found in terms for pair in found.items() if pair[0] in self.active):
            totals[k] = build.add(totals[k], term) if k in totals else term
        return [*[None] * len(self.primal.written), *map(totals.get, self.shadowed)]

    def transpose(self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Tangents) -> Tangents:
        found = _Tangent(self.primal, self.active).apply(operands[: self.count], self._by_buffer(cotangents))
        return [found[self.shadowed[k - self.count]] if flag else None for k, flag in enumerate(linear)]


class _Curvature(_Pullback):
    """How a pullback for the `active` buffers changes as the `moving` ones do: the pullback of their jvp."""

    def __init__(self, base: Routine, active: frozenset[int], moving: frozenset[int]) -> None:
        routine, self.moved = base.jvp(moving)
        super().__init__(routine, active)
        self.base, self.moving, self.base_count = base, moving, len(base.dtypes)

    def along(self, buffers: Sequence[Value], moves: _ByBuffer, seeds: _ByBuffer) -> dict[int, Value]:
        outputs = {
            self.base_count + j: seeds[k] for j, k in enumerate(self.moved) if k in self.base.written and k in seeds
        }
        return self.apply([*buffers, *_shadows(buffers, self.moved, moves)], outputs)

    def transpose(self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Tangents) -> Tangents:
        count = self.base_count
        seeds = {self.moved[k - count]: x for k, x in self._by_buffer(operands).items() if k >= count}
        moves = {k: x for k, x in self._by_buffer(cotangents).items() if k in self.active}
        found = _Curvature(self.base, self.moving, self.active).along(operands[:count], moves, seeds)
        return [found[self.moved[k - count]] if flag else None for k, flag in enumerate(linear)]
