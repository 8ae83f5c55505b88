"""Forward mode: adds a tangent beside each value that depends on a differentiated argument."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from zymase.derive.bits import require_no_lost_tangent
from zymase.derive.rules.forward import FLAT, RULES, RULES_OF_SEVERAL, dense
from zymase.errors import ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.analysis import downstream, flows
from zymase.ir.builder import Builder, current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, Value
from zymase.ir.expansions import expand


def _smooth_flows(function: Block) -> Iterator[tuple[Value, Value]]:
    """Yield each (source, target) along which a tangent passes."""
    for op in function.walk():
        if op.definition not in FLAT:
            yield from ((source, target) for source, target in flows(op) if source.kind in "fc" and target.kind in "fc")


def dependants(function: Block, seeds: Iterable[Value]) -> set[Value]:
    """Return the inexact values that vary smoothly with `seeds`, which are included."""
    return downstream(seeds, _smooth_flows(function))


def _useful(function: Block, outputs: Iterable[Value]) -> set[Value]:
    """Return the values that `outputs` vary smoothly with."""
    return downstream(outputs, ((target, source) for source, target in _smooth_flows(function)))


def _open_composites(function: Block, inputs: Sequence[int]) -> Block:
    """Put its body in the place of each composite op that has a tangent. The others keep their spelling."""
    while composites := [op for op in function.walk() if op.definition is ops.COMPOSITE]:
        varying = dependants(function, [function.args[k] for k in inputs])
        if not (chosen := {op for op in composites if not varying.isdisjoint(op.results)}):
            break
        function = expand(function, chosen.__contains__)
    return function


def jvp(function: Block, inputs: Sequence[int], outputs: Sequence[int], mode: str = "forward") -> Block:
    """Differentiate the results numbered `outputs` with respect to the arguments numbered `inputs`.

    The new function takes those arguments' tangents last, and gives those results' tangents last.
    `mode` is what it will be used for, which the positions of the new ops record.
    """
    function = _open_composites(function, inputs)
    seeds, wanted = [function.args[k] for k in inputs], [function.results[k] for k in outputs]
    varying, useful = dependants(function, seeds), _useful(function, wanted)
    require_no_lost_tangent(function, varying, useful)
    for op in function.walk():
        if op.definition is ops.CALL and not varying.isdisjoint(op.operands):
            try:
                op.attrs["callee"].check_varying([x in varying for x in op.operands])
            except ZymaseError as error:
                raise located(error, op.position) from None
    copier = WithTangents(varying & useful, mode)
    params = copier.parameters(function.args)
    tangents = [Value(copier[seed].type) for seed in seeds]

    def body(*_: Value) -> list[Value]:
        copier.tangent.update(zip(seeds, tangents, strict=True))
        return copier.copy_block(function, params) + copier.tangents(wanted)

    return Builder().function([*params, *tangents], body)


class WithTangents(Copier):
    """Carries a tangent beside each `active` value, through loops and branches."""

    def __init__(self, active: set[Value], mode: str) -> None:
        super().__init__()
        self.active, self.mode = active, mode
        self.tangent: dict[Value, Value | None] = {}

    def tangents(self, olds: Iterable[Value]) -> list[Value]:
        return [dense(self.tangent.get(old), self[old]) for old in olds]

    def copy_op(self, op: Op) -> None:
        if self.active.isdisjoint(op.results):
            super().copy_op(op)
        elif op.definition in ops.LOOPS:
            self._loop(op)
        elif op.definition is ops.IF:
            self._branch(op)
        else:
            try:
                self.tangent.update(zip(op.results, self.apply_rule(op), strict=True))
            except ZymaseError as error:
                raise located(error, op.position) from None

    def apply_rule(self, op: Op) -> Sequence[Value | None]:
        """Copy an op, and return its results' tangents."""
        operands, tangents = self.all(op.operands), [self.tangent.get(x) for x in op.operands]
        callee: ops.Opaque | None = op.attrs.get("callee")
        if callee and any(tangents) and (together := callee.with_tangents(operands, tangents)):
            self.bind(op.results, together[0])
            return together[1]
        super().copy_op(op)
        results = self.all(op.results)
        current().position = op.position and op.position._replace(modes=(*op.position.modes, self.mode))
        if not any(tangents):
            return [None] * len(results)
        if callee:
            return callee.jvp(operands, results, tangents)
        rebuilt = Op(op.definition, tuple(operands), op.attrs, (), current().position)
        rebuilt.results = tuple(results)
        if op.definition in RULES_OF_SEVERAL:
            wanted = [result in self.active for result in op.results]
            return RULES_OF_SEVERAL[op.definition](rebuilt, dense(tangents[0], operands[0]), wanted)
        if op.definition not in RULES:
            raise ZymaseError(f"{op.definition} has no derivative yet")
        return [RULES[op.definition](rebuilt, tangents)]

    def _loop(self, op: Op) -> None:
        body, (limit, *initial) = op.regions[0], op.operands
        count = len(initial)
        slots = [k for k in range(count) if body.args[1 + k] in self.active]

        def step(*args: Value) -> list[Value]:
            self.tangent.update(zip((body.args[1 + k] for k in slots), args[1 + count :], strict=True))
            return self.copy_block(body, args[: 1 + count]) + self.tangents(body.results[k] for k in slots)

        carried = self.all(initial) + self.tangents(initial[k] for k in slots)
        results = build.loop(self[limit], carried, step, op.definition)
        self.bind(op.results, [*results[:count], *results[len(carried) :]])
        self.tangent.update(zip((op.results[k] for k in slots), results[count:], strict=False))

    def _branch(self, op: Op) -> None:
        slots = [k for k, result in enumerate(op.results) if result in self.active]

        def side(region: Block) -> list[Value]:
            return self.copy_block(region) + self.tangents(region.results[k] for k in slots)

        results = build.branch(self[op.operands[0]], lambda: side(op.regions[0]), lambda: side(op.regions[1]))
        self.bind(op.results, results[: len(op.results)])
        self.tangent.update(zip((op.results[k] for k in slots), results[len(op.results) :], strict=True))
