"""Constant folding."""

from zymase.ir import ops
from zymase.ir.builder import fold
from zymase.ir.core import Effect, Op
from zymase.rewrite.matcher import Replacement, pattern

LARGEST_FOLD = 1024

# A broadcast or an iota costs nothing to run, and says more to other patterns than its values would.
_FOLDABLE = [
    definition
    for definition in ops.TABLE.values()
    if definition.evaluate and definition.effect < Effect.EXTERNAL and definition not in (ops.BROADCAST, ops.IOTA)
]


@pattern(*_FOLDABLE)
def fold_constants(op: Op) -> Replacement:
    sizes = [value.type.static_size for value in op.results]
    return fold(op) if all(size is not None and size <= LARGEST_FOLD for size in sizes) else None
