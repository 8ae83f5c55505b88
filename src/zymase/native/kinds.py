"""What kind of code the engine has for an op: a view, a nest, a call of other machine code, or none."""

from __future__ import annotations

from zymase.ir import ops
from zymase.ir.core import Block, Op, Shape, Value
from zymase.native import scalars
from zymase.native.own_ops import MATMUL, OVERLAY, ROUTINE, UFUNC, UNSET

VIEWS = (ops.SLICE, ops.BROADCAST, ops.TRANSPOSE, ops.RESHAPE)
FREE = (*VIEWS, ops.IOTA, UNSET)
"""These ops only decide where a nest finds an element."""

_FACTORISATIONS = (ops.SOLVE, ops.CHOLESKY, ops.CHOLESKY_OR_NAN, ops.LU, ops.DET, ops.SLOGDET, ops.EIGH, ops.SVD)
_OWN_CODE = {
    *(*FREE, *ops.LOOPS, *ops.WRITES, ops.IF, ops.GATHER, ops.GROWABLE, ops.LENGTH),
    *(ops.CHECK, ops.POSITION, ops.CHECKED, MATMUL, OVERLAY, ROUTINE, UFUNC),
}


def machine_code_of(op: Op) -> ops.MachineCode | None:
    callee = op.attrs.get("callee")
    return callee if isinstance(callee, ops.MachineCode) else None


def goes_to_numpy(op: Op) -> bool:
    """Tell whether the engine has no code for `op`, and calls its NumPy definition instead."""
    definition = op.definition
    if definition is ops.CONVERT:
        return not scalars.can_convert(op.operands[0].dtype, op.result.dtype)
    if definition is ops.BITCAST or machine_code_of(op):
        return False
    combine = ops.ADD if definition is ops.ACCUMULATE else op.attrs.get("combine")
    if combine or isinstance(definition, ops.Elementwise):
        return scalars.rule_for(combine or definition, op.operands[0].dtype) is None
    return definition not in _OWN_CODE


def visits_to_python(block: Block) -> list[Op]:
    """List the ops that go to NumPy, but for the factorisations that do so only when machine code has failed."""
    sides = (op.regions[1].ops for op in block.walk() if op.definition is ops.IF)
    fallbacks = {side[0] for side in sides if len(side) == 1 and side[0].definition in _FACTORISATIONS}
    return [op for op in block.walk() if goes_to_numpy(op) and op not in fallbacks]


def is_contiguous(part: Op) -> bool:
    """Tell whether a slice of an array in C order is one run of its elements."""
    window, shape = ops.window_of(part), part.operands[0].shape
    last = max((axis for axis, span in enumerate(window) if span != (0, shape[axis], 1)), default=0)
    return window[last].step in (0, 1) and all(span.size == 1 for span in window[:last])


def is_stored(x: Value) -> bool:
    """Tell whether an array is one run of memory that is there anyway, and so can be reshaped for nothing."""
    if part := x.made_by(ops.SLICE):
        return is_contiguous(part) and is_stored(part.operands[0])
    return not x.op or bool(x.op.regions or x.made_by(ops.RESHAPE, ops.REDUCE, ops.DOT, *ops.WRITES))


def keeps_order(op: Op) -> bool:
    """Tell whether an op is a product of floats. In another order it could overflow, and turn a zero into NaN."""
    return op.definition is ops.REDUCE and op.attrs["combine"] is ops.MUL and op.result.kind == "f"


def cost_of(op: Op) -> int:
    """Return the work of computing one element, with an addition as 1."""
    return op.definition.cost if isinstance(op.definition, ops.Elementwise) else int(op.definition not in FREE)


def worked_through(op: Op) -> Shape:
    """Return the shape that the nest of an op loops over."""
    if op.definition in ops.WRITES:
        return op.operands[1].shape
    return op.operands[0].shape if op.definition is ops.REDUCE else op.results[0].shape if op.results else ()
