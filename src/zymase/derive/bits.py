"""Refuses a derivative that would be lost in the bits of a float.

An imported `ldexp` or `frexp` takes a float apart as an integer, and puts it together again. Integers carry no
tangent, so the derivative would silently be zero. The sign and the exponent may pass, as they change only in steps.
"""

from __future__ import annotations

from collections import defaultdict

from zymase.derive.rules.forward import FLAT
from zymase.errors import ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.analysis import flows
from zymase.ir.core import Block, Op, Value, limits

_LOST = (
    "this makes a float from the bits of another, as JAX's ldexp, frexp and cg do, so its derivative would be lost; "
    "differentiate the function before it is lowered to StableHLO"
)


def require_no_lost_tangent(function: Block, varying: set[Value], useful: set[Value]) -> None:
    """Follow the bits of the fractions of `varying` floats, of which none may become a `useful` float."""
    casts = [op for op in function.walk() if op.definition is ops.BITCAST]
    if not (made := [op for op in casts if op.result in useful]):
        return
    users = defaultdict[Value, list[tuple[Op, Value]]](list)
    for op in function.walk():
        for source, target in flows(op):
            if _passes_bits(op, source, target):
                users[source].append((op, target))
    masks = defaultdict[Value, int](int)
    pending = [(op.operands[0], -1) for op in casts if op.operands[0] in varying]
    while pending:
        x, mask = pending.pop()
        width = limits(x.dtype).nmant if x.kind == "f" else 8 * x.dtype.itemsize
        if fresh := mask & ~masks[x] & ((1 << width) - 1):
            masks[x] |= fresh
            pending += [(target, _reached(op, x, fresh)) for op, target in users[x]]
    for op in made:
        if masks[op.result] and not _only_truncates(op):
            raise located(ZymaseError(_LOST), op.position)


def _only_truncates(cast: Op) -> bool:
    """A float with its last bits cleared changes in steps, as `floor` does. Its users compute the rest apart."""
    if not (cleared := cast.operands[0].made_by(ops.AND)):
        return False
    sources = (x.made_by(ops.BITCAST) for x in cleared.operands)
    is_of_a_float = any(op and op.operands[0].dtype == cast.result.dtype for op in sources)
    return is_of_a_float and any(
        mask is not None and mask % 256 == 0 for mask in map(build.number_of, cleared.operands)
    )


def _passes_bits(op: Op, source: Value, target: Value) -> bool:
    if op.definition is ops.BITCAST:
        return True
    return op.definition not in FLAT and {source.kind, target.kind} in ({"f"}, {"i"}, {"u"}, {"i", "u"})


def _reached(op: Op, x: Value, mask: int) -> int:
    """Return the bits of an op's result that some bits of its operand `x` can change."""
    if op.definition in (ops.GATHER, ops.SLICE) and x is not op.operands[0]:
        return 0
    other = next((build.number_of(y) for y in op.operands if y is not x and y.kind in "iu"), None)
    is_shifted = other is not None and x is op.operands[0] and 0 <= other < 64
    match op.definition:
        case ops.AND if other is not None:
            return mask & int(other)
        case ops.SHIFT_LEFT if is_shifted:
            return mask << int(other or 0)
        case ops.SHIFT_RIGHT | ops.SHIFT_RIGHT_LOGICAL if is_shifted:
            return mask >> int(other or 0)
        case ops.AND | ops.OR | ops.XOR | ops.NOT | ops.SELECT | ops.CONVERT | ops.BITCAST:
            return mask
    return -1 if isinstance(op.definition, ops.Elementwise) or op.definition is ops.REDUCE else mask
