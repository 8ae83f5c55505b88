"""Finds the parts of a loop that `raising.py` can do for many iterations at once."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from zymase.ir import ops
from zymase.ir.analysis import reachable
from zymase.ir.core import Op, Value
from zymase.ir.trips import Trips

# A maximum of floats is left out, as its derivative at a tie depends on the order; so is their product, which could
# overflow in one order and not in another.
_FOLDS = {ops.ADD: "iufc", ops.MUL: "iu", ops.MAX: "iu", ops.MIN: "iu", ops.AND: "biu", ops.OR: "biu", ops.XOR: "biu"}


class Roles(NamedTuple):
    """What a loop's values are to its iterations.

    `totals` are the carried values that each iteration only folds something into, with the op that does so. `shared`
    are all versions of the carried arrays in which each has its own part. Any other carried value is never read.
    """

    totals: dict[Value, ops.Elementwise]
    shared: set[Value]
    varying: set[Value]


class Iterations(Trips):
    """The iterations of a `for` loop with a constant count of `trips` and constant extents."""

    def __init__(self, loop: Op, trips: int) -> None:
        super().__init__(loop)
        self.trips = trips
        self._direct_users: dict[Value, list[Op]] = defaultdict(list)  # An op with regions uses all that they do.
        for op in self.body.ops:
            for value in set(op.inputs):
                self._direct_users[value].append(op)

    def roles(self) -> Roles | None:
        """Return the roles, or None if some iteration may need another's result."""
        totals, shared = {}, set[Value]()
        for slot, arg in enumerate(self.body.args[1:]):
            if not self._direct_users[arg] and arg not in self.body.results:
                continue
            if fold := self._elementwise_fold(slot):
                totals[arg] = fold
            elif (versions := self.written_apart(slot, additions_commute=True)) and self._is_a_chain(versions):
                shared |= versions
            else:
                return None
        return Roles(totals, shared, self.varying(totals, shared))

    def _elementwise_fold(self, slot: int) -> ops.Elementwise | None:
        if not (found := self.total(slot)):
            return None
        fold, family = found
        is_plain = all(isinstance(op.definition, ops.Elementwise) for x in family for op in self._direct_users[x])
        return fold if is_plain and self.body.results[slot].kind in _FOLDS[fold] else None

    def _is_a_chain(self, versions: set[Value]) -> bool:
        """Tell whether no inner region uses an array, and each version is written only after its last read."""
        users = [self._direct_users[x] for x in versions]
        has_late_reads = any(op.definition in ops.WRITES for each in users for op in each[:-1])
        ends = [x for x in versions if all(op.definition is ops.SLICE for op in self._direct_users[x])]
        return not has_late_reads and len(ends) == 1 and not any(op.regions for each in users for op in each)

    def costly_prelude(self) -> tuple[list[Op], list[Value]]:
        """Find the costly work that needs no earlier iteration. Return its ops, and the values that the rest uses."""
        carried, moving, costly = set(self.body.args[1:]), {self.counter}, set[Value]()
        for op in self.body.ops:
            if op.regions or op.definition in (ops.CALL, ops.COMPOSITE) or not carried.isdisjoint(op.operands):
                carried.update(op.results)
            elif not moving.isdisjoint(op.operands):
                moving.update(op.results)
                is_costly = op.definition is ops.DOT or getattr(op.definition, "cost", 0) >= ops.LIBM_COST
                if is_costly or (op.definition is not ops.BROADCAST and not costly.isdisjoint(op.operands)):
                    costly.update(op.results)
        own, inner = set(self.body.ops), {x.op for x in costly}
        needed = reachable(costly, lambda x: x.op.operands if x.op in own and x.op else ())
        prelude = [op for op in self.body.ops if not needed.isdisjoint(op.results)]
        results = (x for op in prelude for x in op.results if x in costly)
        return prelude, [x for x in results if x in self.body.results or not inner.issuperset(self._direct_users[x])]
