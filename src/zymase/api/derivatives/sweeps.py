"""Differentiates a traced call: optimise, take the jvp, optimise again, and split that into two sweeps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from zymase.api.budgets import budget_for
from zymase.api.caching import cached
from zymase.api.options import Options
from zymase.derive import forward, reverse
from zymase.derive.batching import inline_batched
from zymase.derive.checkpointing.budget import Budget
from zymase.ir import remarks
from zymase.ir.copier import inline
from zymase.ir.core import Block, Extent, Value
from zymase.ir.stages import run_pass
from zymase.trace.subfunction import Subfunction


def optimised_jvp(function: Block, inputs: Sequence[int], outputs: Sequence[int], options: Options, mode: str) -> Block:
    jvp = run_pass("jvp", forward.jvp, options.optimise(function), inputs, outputs, mode)
    return options.optimise(jvp, has_tangents=True)


def _jvp(function: Block, input_count: int, output_count: int, options: Options, mode: str) -> Block:
    """A traced call takes its inputs last, and gives its outputs first."""
    inputs = range(len(function.args) - input_count, len(function.args))
    return optimised_jvp(function, inputs, range(output_count), options, mode)


def jvp_of(call: Subfunction, options: Options, mode: str = "forward") -> Block:
    return cached(_jvp, call.function, call.input_count, call.output_count, options, mode)


def _sweeps(
    function: Block, counts: tuple[int, int], options: Options, budget: Budget, may_trust: bool
) -> tuple[reverse.Sweeps, bool]:
    """Also tell whether a tape was taken on trust."""
    jvp, trusted = _jvp(function, *counts, options, "reverse"), list[bool]()
    for listener in remarks.listeners():
        listener.applied(jvp.args, function.args)
    budget = replace(budget, on_trust=functools.partial(trusted.append, True) if may_trust else None)
    return run_pass("transpose", reverse.split, jvp, *counts, budget), any(trusted)


def sweeps_of(call: Subfunction, options: Options) -> tuple[Any, list[Value], Block]:
    """Emit the forward sweep. Return the call's result, the residuals, and the reverse sweep."""
    for listener in remarks.listeners():
        listener.applied(call.function.args, call.operands)
    budget, counts = budget_for(options), (call.input_count, call.output_count)
    terms = replace(budget, on_trust=None), bool(budget.on_trust)
    (first, backward), is_trusted = cached(_sweeps, call.function, counts, options, *terms)
    if is_trusted and budget.on_trust:
        budget.on_trust()
    values, count = inline(first, call.operands), len(call.function.results)
    return call.finish(values[:count]), values[count:], backward


def for_each_seed(
    function: Block, fixed: Sequence[Value], seeds: Sequence[Value], count: Extent, shared: int
) -> list[Value]:
    """Emit a function for stacks of `count` seeds. Its first `shared` results do not depend on those."""
    mapped = [False] * len(fixed) + [True] * len(seeds)
    batched = functools.partial(inline_batched, shared=range(shared), effects_once=True)
    return run_pass("vmap", batched, function, [*fixed, *seeds], mapped, count)
