"""Gets the number in a run-time value, by fixing the arguments and unrolling the loops that it depends on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from zymase.errors import ZymaseError
from zymase.ir import ops
from zymase.ir.analysis import flows, reachable, steering
from zymase.ir.core import Block, Constant, Counter, Data, Extent, Value, as_extent
from zymase.ir.interpreter import interpret
from zymase.trace.context import Remedy, Retrace, Site, refusal, refuse, trace


class Dependence(NamedTuple):
    """What a value depends on: inputs that can be fixed, joins, and whether on anything else.

    A loop that cannot be unrolled counts as data.
    """

    inputs: list[Value]
    sites: set[Site]
    on_data: bool
    cone: set[Value]


def dependence(value: Value) -> Dependence:
    active, inflows = trace(), defaultdict[Value, list[Value]](list)

    def sources(x: Value) -> Iterable[Value]:
        if x.op and not x.op.regions:
            return x.op.operands
        if x.op and x not in inflows:
            for op in (x.op, *(inner for region in x.op.regions for inner in region.walk() if inner.regions)):
                inflows.update((result, steering(op)) for result in op.results)
                for source, target in flows(op):
                    inflows[target].append(source)
        first = x.limit if isinstance(x, Counter) else active.joined.get(x, (None, None))[1]
        return [*inflows[x], *filter(None, [first])]

    cone = reachable([value], sources)
    unknown = [x for x in cone if x.made_by(ops.CALL) or not (x.op or isinstance(x, Constant | Counter) or sources(x))]
    inputs = [x for x in unknown if x in active.fixable]
    sites = {active.joined[x][0] for x in cone if x in active.joined}
    on_data = len(inputs) < len(unknown) or any(active.uses(site, Remedy.ROLL) for site in sites)
    return Dependence(inputs, sites, on_data, cone)


def _evaluate(value: Value) -> Data:
    """Run the ops that make a value. A loop among them, such as that of `np.cumsum`, runs whole."""
    cone = reachable([value], lambda x: x.op.inputs if x.op else ())
    if not all(x.op or isinstance(x, Constant) for x in cone):
        refuse("this value must be known when the function is compiled, but its loop also works on the data")
    ordered = dict.fromkeys(x.op for x in sorted(cone, key=lambda x: x.serial) if x.op)
    return interpret(Block((), list(ordered), [value]), [])[0]


def concrete(value: Value, purpose: str, cause: ZymaseError | None = None) -> Data:
    """Return what `value` holds. If that takes new hints, the trace starts again.

    `cause` is the refusal that made the value needed, which is what to report if a loop cannot be unrolled.
    """
    if isinstance(value, Constant):
        return value.data
    inputs, sites, on_data, _ = dependence(value)
    if not (inputs or sites or on_data):
        return _evaluate(value)
    hints, need = trace().hints, f"{purpose} must be known when the function is compiled"
    labels, remedies = {trace().fixable[x] for x in inputs}, {(site, Remedy.STATIC) for site in sites}
    if on_data or (labels <= hints.fixed and remedies <= hints.remedies):
        refuse(f"{need}, but it depends on the data")
    hints.fixed |= labels
    hints.remedies |= remedies
    if sites:
        hints.first_refusal = cause or refusal(f"{need}, but it changes in a loop")
    raise Retrace


def known(value: Value) -> Data | None:
    """Return what `value` holds if it depends on constants alone."""
    inputs, sites, on_data, _ = dependence(value)
    return None if inputs or sites or on_data else _evaluate(value)


def settled(extent: Extent) -> Extent:
    """Fix an extent that only steady integer arguments decide, as constant shapes make better code."""
    if isinstance(extent, int | Constant):
        return as_extent(extent)
    inputs, sites, on_data, _ = dependence(extent)
    steady = all(
        x.dtype.kind in "iu" and not x.shape and trace().fixable[x] not in trace().hints.volatile for x in inputs
    )
    return int(concrete(extent, "a shape")) if steady and not sites and not on_data else extent
