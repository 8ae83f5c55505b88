"""How a loop nest walks through memory, which decides its innermost loop and where that is split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.core import Op, Shape, Value
from zymase.native.overlays import OVERLAY

_SHORT = 8
_TARGET_WEIGHT = 1.5  # A strided store costs more than a strided load.


@dataclass
class AxisUse:
    """How many arrays a step along an axis crosses in order or by a stride, and where overlays start or end."""

    in_order: int = 0
    strided: int = 0
    cuts: set[int] = field(default_factory=set)


class _Link(NamedTuple):
    """An array's position along one axis is `step` times that of the nest's `axis`, plus `offset` if known."""

    axis: int
    step: int = 1
    offset: int | None = 0

    def moved(self, start: object, step: int) -> _Link:
        offset = start + self.offset * step if isinstance(start, int) and self.offset is not None else None
        return _Link(self.axis, self.step * step, offset)


_Links = tuple[_Link | None, ...]


def survey(op: Op | None, value: Value, lazy: set[Value]) -> list[AxisUse]:
    """Describe each axis of a nest that reads `value`, or that computes it by `op` if that is given."""
    uses = [AxisUse() for _ in value.shape]
    seen: set[tuple[Value, _Links]] = set()

    def visit(x: Value, links: _Links, op: Op | None = None) -> None:
        if (x, links) in seen:
            return
        seen.add((x, links))
        op = op or (x.op if x in lazy else None)
        if op and op.definition is not ops.RESHAPE:
            if op.definition is OVERLAY:
                _note_cuts(op, links, uses)
            for operand, inner in _operand_links(op, links):
                visit(operand, inner)
            return
        for axis, link in enumerate(links):
            if link and abs(link.step) == 1 and all(n == 1 for n in x.shape[axis + 1 :]):
                uses[link.axis].in_order += 1
            elif link:
                uses[link.axis].strided += 1

    visit(value, tuple(map(_Link, range(value.rank))), op)
    return uses


def _note_cuts(op: Op, links: _Links, uses: list[AxisUse]) -> None:
    for link, start, size in zip(links, op.attrs["corner"], op.operands[1].shape, strict=True):
        if link and link.offset is not None and abs(link.step) == 1:
            uses[link.axis].cuts.update(
                (edge - link.offset) * link.step + (link.step < 0) for edge in (start, start + size)
            )


def _operand_links(op: Op, links: _Links) -> Sequence[tuple[Value, _Links]]:
    first = op.operands[0]
    match op.definition:
        case ops.SLICE:
            kept = iter(links)
            along = ((span, next(kept) if span.step else None) for span in ops.window_of(op))
            return [(first, tuple(link and link.moved(span.start, span.step) for span, link in along))]
        case ops.BROADCAST:
            return [(first, tuple(links[axis] for axis in op.attrs["axes"]))]
        case ops.TRANSPOSE:
            return [(first, tuple(links[op.attrs["order"].index(axis)] for axis in range(first.rank)))]
        case ops.GATHER:
            positions = op.operands[1:]
            rank = positions[0].rank
            return [(first, (*[None] * len(positions), *links[rank:])), *((p, links[:rank]) for p in positions)]
    if op.definition is OVERLAY:
        inside = tuple(link and link.moved(-start, 1) for link, start in zip(links, op.attrs["corner"], strict=True))
        return [(first, links), (op.operands[1], inside)]
    return [(x, links) for x in op.operands if x.shape]


def loop_order(uses: Sequence[AxisUse], shape: Shape, *, has_target: bool) -> list[int]:
    """Keep the axes' own order, unless a long axis crosses memory in better order than the last one."""
    order = sorted(range(len(shape)), key=lambda axis: shape[axis] != 1)
    if not order or not uses[order[-1]].strided:
        return order

    def merit(axis: int) -> float:
        of_target = _TARGET_WEIGHT * has_target * (1 if axis == order[-1] else -1)
        return uses[axis].in_order - uses[axis].strided + of_target

    long = [axis for axis in order if uses[axis].in_order and not (isinstance(n := shape[axis], int) and n < _SHORT)]
    best = max([order[-1], *long], key=merit)
    return sorted(order, key=lambda axis: axis == best)
