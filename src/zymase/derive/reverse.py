"""Reverse mode: splits a jvp into a forward sweep and its transposed reverse sweep."""

from __future__ import annotations

from typing import NamedTuple

from zymase.derive.forward import dependants
from zymase.derive.linearise import ForwardSweep
from zymase.derive.residuals import Planner
from zymase.derive.tapes import Tapes
from zymase.derive.transpose import Recording, ReverseSweep
from zymase.ir import build
from zymase.ir.builder import Builder
from zymase.ir.copier import Copier, with_extents
from zymase.ir.core import Block, Value, as_value


class Sweeps(NamedTuple):
    """`forward` gives the primal results, then the residuals.

    `backward` takes the residuals, then the results' cotangents, and gives the arguments' cotangents.
    """

    forward: Block
    backward: Block


def split(jvp: Block, input_count: int, output_count: int) -> Sweeps:
    """Split a function whose last results are linear in its last arguments."""
    arg_count, result_count = len(jvp.args) - input_count, len(jvp.results) - output_count
    inputs, outputs = jvp.args[arg_count:], jvp.results[result_count:]
    linear = dependants(jvp, inputs)
    plan = Planner(jvp, linear).plan()
    tapes = Tapes(set(jvp.values()))
    used = [tape for nested in plan.nested.values() for tape in tapes.under(nested)]
    extents = [n for type in (*(x.type for x in outputs), *(tape.type for tape in used)) for n in type.run_time_extents]
    saved = with_extents([*extents, *plan.outer])

    recorder = ForwardSweep(linear, tapes)
    residuals: list[Value] = []

    def forward(*_: Value) -> list[Value]:
        recorder.sweep(jvp, plan)
        kept = [*recorder.all(saved), *(recorder.arrays[tape] for tape in used)]
        residuals.extend(build.contents(x) if x.type.growable else x for x in kept)
        return recorder.all(jvp.results[:result_count]) + with_extents(residuals)

    first = Builder().function(recorder.parameters(jvp.args[:arg_count]), forward)
    handed = Copier()
    params = handed.parameters(first.results[result_count:])
    seeds = [Value(handed.type(recorder.type(value.type))) for value in outputs]

    def backward(*_: Value) -> list[Value]:
        arrays = dict(zip(used, handed.all(residuals[len(saved) :]), strict=True))
        cursors = {tape: as_value(array.shape[0]) for tape, array in arrays.items()}
        known = dict(zip(saved, handed.all(residuals), strict=False))
        sweep = ReverseSweep(Recording(linear, tapes, arrays, cursors), plan, known)
        for output, seed in zip(outputs, seeds, strict=True):
            sweep.receive(output, seed)
        sweep.sweep(jvp)
        return [sweep.adjoints.get(value) for value in inputs]

    return Sweeps(first, Builder().function([*params, *seeds], backward))
