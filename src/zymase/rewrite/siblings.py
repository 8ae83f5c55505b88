"""Merges products that share an operand: `x @ a` and `x @ b` become slices of `x @ concatenate([a, b])`."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from zymase.ir import build, ops, stacks
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Op, sizes
from zymase.ir.ops import Span
from zymase.rewrite.geometry import is_solid
from zymase.rewrite.patterns.products import Factor, each_way, multiply

# Merging copies the other operands and the results, and saves all passes but one over the shared operand. On a CPU
# that pays only if the shared operand is much larger than they are, and too large for the nearest cache.
_LEAST_SHARED = 2**14
_LEAST_RATIO = 16


class _Sibling(NamedTuple):
    op: Op
    shared: Factor
    own: Factor

    def pays(self) -> bool:
        shared, own, result = (math.prod(sizes(x)) for x in (self.shared.value, self.own.value, self.op.result))
        return shared >= max(_LEAST_SHARED, _LEAST_RATIO * (own + result))


def merge_products(function: Block, fired: Counter[str], *, always: bool) -> Block:
    """Unless `always`, merge only where that makes them faster on a CPU."""
    blocks = [function, *(region for op in function.walk() for region in op.regions)]
    families = {family[0].op: family for block in blocks for family in _families(block, always)}
    if not families:
        return function
    fired["merge-products"] += len(families)
    return _Merger(families).copy_function(function)


def _families(block: Block, always: bool) -> Iterator[list[_Sibling]]:
    """Group the products whose operands are all there when the first of them runs."""
    groups: dict[Hashable, list[_Sibling]] = {}
    place = {op: number for number, op in enumerate(block.ops)}
    for op in block.ops:
        if op.definition is ops.DOT and is_solid(*op.operands):
            for sibling in (_Sibling(op, *pair) for pair in each_way(op)):
                if len(sibling.own.free) <= 1 and (always or sibling.pays()):
                    own = sibling.own
                    group = groups.setdefault((sibling.shared, own.batch, own.contract, own.free), [])
                    if not group or own.value.op is None or place.get(own.value.op, -1) < place[group[0].op]:
                        group.append(sibling)
    taken = set[Op]()
    for group in groups.values():
        if len(family := [sibling for sibling in group if sibling.op not in taken]) > 1:
            taken.update(sibling.op for sibling in family)
            yield family


class _Merger(Copier):
    def __init__(self, families: dict[Op, list[_Sibling]]) -> None:
        super().__init__()
        self.families = families

    def copy_op(self, op: Op) -> None:
        if op in self.families:
            self._merge(self.families[op])
        elif op.definition is not ops.DOT or op.result not in self.new:
            super().copy_op(op)

    def _merge(self, family: list[_Sibling]) -> None:
        _, shared, own = family[0]
        parts = self.all(sibling.own.value for sibling in family)
        if not own.free:
            parts = [build.broadcast(x, (*x.shape, 1), range(x.rank)) for x in parts]
        axis, start = own.free[0] if own.free else own.value.rank, 0
        product = multiply(
            shared._replace(value=self[shared.value]), own._replace(value=build.concatenate(parts, axis))
        )
        for sibling, part in zip(family, parts, strict=True):
            span = Span(start, part.shape[axis], len(own.free))
            self.new[sibling.op.result] = stacks.part(product, span, own.places.start)
            start += sizes(part)[axis]
