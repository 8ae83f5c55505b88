"""Checks an index that follows a loop's counter once, before the loop, instead of on every trip."""

from __future__ import annotations

from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Constant, Effect, Op, as_value
from zymase.ir.ranges import Ranges


def hoist_bounds_checks(function: Block) -> Block:
    return _Hoister().copy_function(function)


class _Hoister(Copier):
    def __init__(self) -> None:
        super().__init__()
        self.ranges = Ranges()
        self.checked: set[Op] = set()

    def copy_op(self, op: Op) -> None:
        if op in self.checked:
            self.new[op.result] = self[op.operands[0]]
            return
        # A loop that prints must get as far as plain Python would before it fails.
        if op.definition is ops.FOR and op.effect is Effect.CHECK:
            builder = current()
            for inner in op.regions[0].ops:
                builder.position = inner.position
                if inner.definition is ops.POSITION and self._check_early(inner, op):
                    self.checked.add(inner)
            builder.position = op.position
        super().copy_op(op)

    def _check_early(self, position: Op, loop: Op) -> bool:
        """Check the highest index, if none is negative and every trip is sure to use one."""
        (index, extent), counter, limit = position.operands, loop.regions[0].args[0], loop.operands[0]
        form = self.ranges.form(index)
        stride = form.terms.get(counter, 0)
        needed = (*form.terms.keys() - {counter}, extent)
        known_before = all(isinstance(x, Constant) or x.serial < counter.serial for x in needed)
        if not (known_before and self.ranges.at_most(0, index) and self.ranges.at_most(index, ops.NO_LIMIT)):
            return False
        first = build.total(form.offset, *((k, self[atom]) for atom, k in form.terms.items() if atom is not counter))
        highest = as_value(build.total(first, (stride, self[limit]), -stride) if stride > 0 else first)
        holds = build.either(build.le(self[limit], 0), build.lt(highest, self[extent]))
        shown = build.greatest(first, self[extent]) if stride == 1 else highest
        build.check(holds, ops.out_of_bounds(position.attrs["axis"]), shown, self[extent])
        return True
