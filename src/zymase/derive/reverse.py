"""Reverse mode: splits a jvp into a forward sweep and its transposed reverse sweep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from zymase.derive.checkpointing.afresh import first_draft
from zymase.derive.checkpointing.apportion import Draft
from zymase.derive.checkpointing.budget import DEFAULT, Budget
from zymase.derive.checkpointing.checkpoints import Stack, Trail
from zymase.derive.checkpointing.forecast import Forecast, forecast
from zymase.derive.checkpointing.lengths import carry_lengths, measures_a_list
from zymase.derive.checkpointing.schedule import Allowance
from zymase.derive.forward import dependants
from zymase.derive.saving.inventory import list_what_is_kept
from zymase.derive.saving.replacements import replacements_as_writes
from zymase.derive.saving.tapes import Tapes
from zymase.derive.sweeps.effects import needs_a_record, record_effects
from zymase.derive.sweeps.forward import ForwardSweep
from zymase.derive.sweeps.reverse import Recording, ReverseSweep
from zymase.ir import build
from zymase.ir.analysis import has_effects
from zymase.ir.builder import Builder
from zymase.ir.copier import Copier, with_extents
from zymase.ir.core import Block, Op, Value, as_extent, as_value


class Sweeps(NamedTuple):
    """`forward` gives the primal results, then the residuals.

    `backward` takes the residuals, then the results' cotangents, and gives the arguments' cotangents.
    """

    forward: Block
    backward: Block


def _parts(trail: Trail) -> list[Value]:
    return [as_value(trail.stack.depth), trail.height, as_value(trail.length), *trail.stack.arrays]


def _handed_over(trail: Trail, residuals: Iterator[Value]) -> Trail:
    depth, height, length, *arrays = (
        build.growable(next(residuals)) if x.type.growable else next(residuals) for x in _parts(trail)
    )
    return Trail(Stack(as_extent(depth), arrays), height, as_extent(length))


def _linear_values(jvp: Block, input_count: int) -> set[Value]:
    return dependants(jvp, jvp.args[len(jvp.args) - input_count :])


def split(jvp: Block, input_count: int, output_count: int, budget: Budget | None = None) -> Sweeps:
    """Split a function whose last results are linear in its last arguments."""
    jvp = replacements_as_writes(jvp, _linear_values(jvp, input_count))
    draft = first_draft(jvp, _linear_values(jvp, input_count))
    budget = budget or DEFAULT.get()
    if budget is None:
        return _sweeps(draft, input_count, output_count, {})
    if budget.on_trust and draft.open_ended(static=budget.static):
        check = forecast(draft, budget.usable) if has_effects(jvp) else None
        if check or not has_effects(jvp):
            budget.on_trust()
            return _sweeps(draft, input_count, output_count, {}, check)
    draft = draft.within(budget)
    if any(map(measures_a_list, draft.replays)):
        return split(carry_lengths(jvp, draft.linear), input_count, output_count, replace(budget, on_trust=None))
    if impure := [loop for loop, replay in draft.replays.items() if needs_a_record(replay.live)]:
        half = replace(budget, copies=2 * budget.copies, on_trust=None)
        return split(record_effects(jvp, draft.linear, impure, half), input_count, output_count, half)
    return _sweeps(draft, input_count, output_count, draft.allowances(budget))


def _sweeps(
    draft: Draft, input_count: int, output_count: int, allowances: Mapping[Op, Allowance], check: Forecast | None = None
) -> Sweeps:
    jvp, linear, plan = draft.jvp, draft.linear, draft.plan
    arg_count, result_count = len(jvp.args) - input_count, len(jvp.results) - output_count
    inputs, outputs = jvp.args[arg_count:], jvp.results[result_count:]
    list_what_is_kept(plan)
    tapes = Tapes(jvp)
    used = [tape for nested in plan.nested.values() for tape in tapes.under(nested)]
    extents = [n for type in (*(x.type for x in outputs), *(tape.type for tape in used)) for n in type.run_time_extents]
    saved = with_extents([*extents, *plan.outer])

    checkpointed = (loop for loop, replay in plan.replayed.items() if not replay.is_afresh)
    recorder = ForwardSweep(linear, tapes, {loop: allowances[loop] for loop in checkpointed})
    residuals: list[Value] = []

    def forward(*_: Value) -> list[Value]:
        if check:
            check(recorder)
        recorder.sweep(jvp, plan)
        kept = [*recorder.all(saved), *(recorder.arrays[tape] for tape in used)]
        kept += (part for trail in recorder.trails.values() for part in _parts(trail))
        residuals.extend(build.contents(x) if x.type.growable else x for x in kept)
        return recorder.all(jvp.results[:result_count]) + with_extents(residuals)

    first = Builder().function(recorder.parameters(jvp.args[:arg_count]), forward)
    handed = Copier()
    params = handed.parameters(first.results[result_count:])
    seeds = [Value(handed.type(recorder.type(value.type))) for value in outputs]

    def backward(*_: Value) -> list[Value]:
        rest = iter(handed.all(residuals))
        known, arrays = dict(zip(saved, rest, strict=False)), dict(zip(used, rest, strict=False))
        trails = {loop: _handed_over(trail, rest) for loop, trail in recorder.trails.items()}
        sweep = ReverseSweep(Recording(linear, tapes, allowances, arrays, trails), plan, known)
        for output, seed in zip(outputs, seeds, strict=True):
            sweep.receive(output, seed)
        sweep.sweep(jvp)
        return [sweep.adjoints.get(value) for value in inputs]

    return Sweeps(first, Builder().function([*params, *seeds], backward))
