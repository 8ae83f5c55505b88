"""Traces one call of a function into a program that later calls like it can run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import zymase.trace.library  # noqa: F401
from zymase.errors import ZymaseError, located
from zymase.ir import remarks
from zymase.ir.core import Block, Data, Effect
from zymase.trace.context import Hints, Raised, Refusal, Remedy, Retrace, Trace, refusal
from zymase.trace.flow.branches import raise_at_run_time
from zymase.trace.host import LIVE_OBJECTS
from zymase.trace.inputs import Inputs, Source
from zymase.trace.outputs import Call, Outputs, Recipe
from zymase.trace.python.calls import call
from zymase.trace.roots import Root
from zymase.trace.structure import Flattener, Overlap, Structure, overlaps, same_for_good


def fingerprint(leaf: Any) -> object:
    """Tell apart all numbers that behave differently, such as 0.0 and -0.0."""
    return leaf if type(leaf) is int else np.asarray(leaf).tobytes()


@dataclass
class Program:
    """A function in IR, what it assumes about a call, and how its results reach the caller.

    `fixed` gives the label and the fingerprint of each leaf whose value was built in.
    """

    function: Block
    roots: list[tuple[Root, Structure]]
    fixed: dict[int, tuple[str, object]]
    written: tuple[int, ...]
    overlaps: tuple[Overlap, ...]
    sources: list[Source]
    writes: dict[int, Source]
    result: Recipe
    effects: list[Recipe]

    def __post_init__(self) -> None:
        self._guards = [(root.get, same_for_good(structure), structure) for root, structure in self.roots]
        is_plain = all(len(source.leaves) == 1 for source in self.sources)
        self._plain_sources = [source.leaves[0] for source in self.sources] if is_plain else None

    def match(self, arguments: Flattener) -> Flattener | None:
        """Add what the function captures to its arguments, if the program suits them all."""
        inputs = arguments
        for get, same, structure in self._guards:
            if (value := get()) is not same:
                inputs = arguments.fork() if inputs is arguments else inputs
                if inputs.visit(value) != structure:
                    return None
        if self.fixed and self._changed(inputs):
            return None
        return inputs if not self.written or overlaps(inputs.leaves, self.written) == self.overlaps else None

    def differences(self, arguments: Flattener) -> list[str]:
        """Name what keeps the program from suiting arguments of the right structure."""
        inputs = arguments.fork()
        reshaped = [root.name for root, structure in self.roots if inputs.visit(root.get()) != structure]
        return reshaped or self._changed(inputs)

    def _changed(self, inputs: Flattener) -> list[str]:
        return [label for k, (label, known) in self.fixed.items() if fingerprint(inputs.leaves[k]) != known]

    @property
    def replaces(self) -> dict[int, int]:
        """Map each result to the parameter that it is the new value of."""
        return {slot: self.sources.index(source) for slot, source in self.writes.items() if source in self.sources}

    def run(self, execute: Callable[[list[Any]], list[Data]], inputs: Flattener) -> Any:
        leaves, plain = inputs.leaves, self._plain_sources
        if inputs.guests:
            leaves = (inputs := inputs.fork()).leaves
            for number, guest in inputs.guests.items():
                leaves[number] = guest.value
        args = [source.fetch(leaves) for source in self.sources] if plain is None else [leaves[k] for k in plain]
        token = LIVE_OBJECTS.set(inputs.objects)
        try:
            finished = Call(inputs, execute(args), {})
            for slot, source in self.writes.items():
                if (target := source.fetch(leaves)) is not finished.results[slot]:
                    target[...] = finished.results[slot]
            for effect in self.effects:
                effect(finished)
            return self.result(finished)
        finally:
            LIVE_OBJECTS.reset(token)


@dataclass
class Request:
    """A call to trace. Its arguments are `structures` over the leaves of `flattened`, with a label each."""

    function: Callable[..., Any]
    flattened: Flattener
    structures: Sequence[Structure]
    labels: Sequence[str]
    keyword_count: int
    volatile: frozenset[str]


def trace_call(request: Request) -> tuple[Program, Flattener]:
    """Return the program, and the leaves to run it on."""
    hints, groups, roots = Hints(request.volatile), tuple[Overlap, ...](), list[Root]()
    while True:
        inputs = Inputs(request.flattened.fork(), groups)
        try:
            function, outputs = _attempt(request, hints, inputs, roots)
        except Retrace:
            roots = list(inputs.roots)
            continue
        roots, leaves = list(inputs.roots), inputs.flattener.leaves
        written = tuple(sorted(k for source in outputs.writes.values() for k in source.leaves))
        if (found := overlaps(leaves, written)) != groups:
            groups = found
            continue
        structures = [(root, structure) for root, (_, structure, _) in inputs.roots.items()]
        fixed = {k: (label, fingerprint(leaves[k])) for k, label in inputs.fixed.items()}
        effects = outputs.writes, outputs.result, outputs.effects
        return Program(function, structures, fixed, written, groups, inputs.sources, *effects), inputs.flattener


def _attempt(request: Request, hints: Hints, inputs: Inputs, roots: list[Root]) -> tuple[Block, Outputs]:
    active = Trace(hints, inputs.capture)
    for listener in remarks.listeners():
        listener.trace_starts()
    with active.active(), active.builder.region(inputs.params) as function:
        try:
            # Leaves keep their numbers from one attempt to the next only if they are met in the same order.
            inputs.foresee(roots)
            values = [inputs.twin(*pair) for pair in zip(request.structures, request.labels, strict=True)]
            for root in roots:
                inputs.capture(root)
            outputs = Outputs(inputs, _result_of(request, values, function))
        except Refusal as error:
            raise _unless_remedied(located(error, active.builder.position), active) from None
        except RecursionError:
            raise refusal("this code is nested too deeply to compile; write it as a loop") from None
        except Exception as error:
            problem = located(error, active.builder.position)
            raise problem from problem.__cause__
        function.results = outputs.values
    return function, outputs


def _unless_remedied(error: ZymaseError, active: Trace) -> ZymaseError:
    """Start again if a shortcut may be to blame. Otherwise return the refusal that says the most."""
    hints = active.hints
    if untried := {(site, Remedy.STATIC) for site in active.shortcuts} - hints.remedies:
        hints.remedies |= untried
        raise Retrace
    return hints.cannot_unroll if hints.cannot_unroll and hints.cannot_unroll.position == error.position else error


def _result_of(request: Request, values: list[Any], function: Block) -> Any:
    count = len(values) - request.keyword_count
    try:
        return call(request.function, *values[:count], **dict(zip(request.labels[count:], values[count:], strict=True)))
    except Exception as error:
        # What comes before the error may print, or raise another first. Only a run can tell.
        if not isinstance(error, Raised) and all(op.effect < Effect.CHECK for op in function.ops):
            raise
        raise_at_run_time(error)
        return None
