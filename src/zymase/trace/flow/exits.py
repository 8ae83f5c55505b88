"""Turns some checks in a block into ways out of it, so that a run can go on after one has failed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import BOOL, Block, Op, OpDef, Type, Value, constant

Report: TypeAlias = Sequence[Value]
"""What an exit hands out. The first value is an integer, which is zero if no exit was taken."""


def _is_finite(a: Value, *_: Value) -> Value:
    return build.reduce(ops.AND, build.lt(build.absolute(a), math.inf))


def _is_definite(a: Value) -> Value:
    factor = build.emit(ops.CHOLESKY_OR_NAN, build.emit(ops.STOP_GRADIENT, a))
    return build.either(_is_finite(factor), build.invert(_is_finite(a)))


def _is_regular(a: Value, _: Value) -> Value:
    sign, _ = current().emit(ops.SLOGDET, [build.emit(ops.STOP_GRADIENT, a)], {})
    return build.reduce(ops.AND, build.ne(sign, 0))


TESTS: dict[OpDef, Callable[..., Value]] = {
    ops.CHECK: lambda condition, *_: condition,
    ops.POSITION: lambda index, extent: build.both(build.le(build.neg(extent), index), build.lt(index, extent)),
    ops.CALL: lambda *_: constant(False),  # The one that stands for a `raise`.
    ops.CHOLESKY: _is_definite,
    ops.SOLVE: _is_regular,
}
"""The ops that can be exits."""


def holds(op: Op) -> Value:
    """Emit a condition on which an op does not raise. Only for those in `TESTS` does it raise on no other."""
    return TESTS.get(op.definition, _is_finite)(*op.operands)


class _Ends(NamedTuple):
    """How a block gives its results: when it runs to its end, and when it is left with a report."""

    finish: Callable[[], Sequence[Value]]
    leave: Callable[[Report], Sequence[Value]]
    no_report: Report


class Exits:
    """Each op in `reports` is an exit, whose function emits the report.

    Unlike a pass, this keeps the ops and the values that it is given, as the trace has notes on them.
    """

    def __init__(self, reports: Mapping[Op, Callable[[], Report]]) -> None:
        self._reports = reports

    def emit(self, block: Block, types: Sequence[Type], leave: Callable[[Report], Sequence[Value]]) -> Sequence[Value]:
        """Emit a block, and return its results, or what `leave` makes of a report of `types`."""
        return self._run(block.ops, _Ends(lambda: block.results, leave, list(map(build.zeros, types))))

    def _run(self, steps: Sequence[Op], ends: _Ends) -> Sequence[Value]:
        emitted = current().scopes[-1].block.ops
        for place, op in enumerate(steps):
            if any(inner in self._reports for inner in Block((), [op]).walk()):
                return self._fork(op, steps[place + 1 :], ends)
            emitted.append(op)
        return ends.finish()

    def _fork(self, op: Op, rest: Sequence[Op], ends: _Ends) -> Sequence[Value]:
        current().position = op.position
        if op.regions:
            report = (self._branch if op.definition is ops.IF else self._loop)(op, ends.no_report)
            return build.branch(build.eq(report[0], 0), lambda: self._run(rest, ends), lambda: ends.leave(report))

        def go_on() -> Sequence[Value]:
            current().scopes[-1].block.ops += [op] if op.results else []
            return self._run(rest, ends)

        return build.branch(holds(op), go_on, lambda: ends.leave(self._reports[op]()))

    def _region(self, block: Block, no_report: Report) -> Sequence[Value]:
        """Emit a region's ops, and return its results followed by a report."""

        def leave(report: Report) -> list[Value]:
            return [*(build.zeros(x.type) for x in block.results), *report]

        return self._run(block.ops, _Ends(lambda: [*block.results, *no_report], leave, no_report))

    def _branch(self, op: Op, no_report: Report) -> Report:
        sides = []
        for region in op.regions:
            with current().region() as side:
                side.results = self._region(region, no_report)
            sides.append(side)
        results = _emit_instead(op, Op(ops.IF, op.operands, {}, tuple(sides), op.position), range(len(op.results)))
        return results[len(op.results) :]

    def _loop(self, op: Op, no_report: Report) -> Report:
        (body,), (limit, *initial), is_for = op.regions, op.operands, op.definition is ops.FOR
        counter, *carried = body.args
        if is_for:
            initial, carried = [constant(True), *initial], [Value(Type(BOOL)), *carried]
        passed_on = [Value(x.type) for x in no_report]
        with current().region([counter, *carried, *passed_on], repeats=True) as block:
            results = [*[constant(True)] * is_for, *self._region(body, passed_on)]
            block.results = [build.both(results[0], build.eq(results[len(carried)], 0)), *results[1:]]
        loop = Op(ops.WHILE, (limit, *initial, *no_report), {}, (block,), op.position)
        places = range(1, len(carried)) if is_for else [*range(len(carried)), len(loop.results) - 1]
        return _emit_instead(op, loop, places)[len(carried) : -1]


def _emit_instead(old: Op, new: Op, places: Sequence[int]) -> Sequence[Value]:
    """Emit an op that takes over the results of another, as its own at `places`."""
    inherited = dict(zip(places, old.results, strict=True))
    new.results = tuple(inherited.get(place, result) for place, result in enumerate(new.results))
    for result in old.results:
        result.op = new
    current().scopes[-1].block.ops.append(new)
    return new.results
