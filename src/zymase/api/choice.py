"""Chooses the faster engine on the CPU, from the form of a function.

What NumPy code traces to always stays native: loading XLA takes a second, and it flushes subnormal numbers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from zymase.ir import ops
from zymase.ir.core import Block, Op, is_small_type
from zymase.ir.ranges import Ranges

_WORK_OF_A_DISPATCH = 256
_LEAST_WORK_FOR_XLA = 2**20
_LEAST_FEATURE_PAIRS = 16
_PRODUCTS_TO_AN_ELEMENT = 8  # This many of a dense product take as long as one element of any other op.
_WORK_IN_NUMPY = 8
_WORK_OF_A_VISIT = 100_000
_LEAST_LOOPED_WORK = 32 * _WORK_OF_A_DISPATCH


def _runs(block: Block, ranges: Ranges, times: int = 1) -> Iterator[tuple[Op, int]]:
    """Yield each op that has no regions, with a guess of how often it runs."""
    for op in block.ops:
        if op.definition is ops.COMPOSITE:
            yield from _runs(op.attrs["body"], ranges, times)
        elif not op.regions:
            yield op, times
        trips = ranges.estimate(op.operands[:1]) if op.definition in ops.LOOPS else 1
        for region in op.regions:
            yield from _runs(region, ranges, times * trips)


def _work(op: Op, ranges: Ranges) -> int:
    values = op.operands[1:2] if op.definition in ops.WRITES else op.results
    if op.definition in (ops.REDUCE, ops.DOT):
        values = op.operands
    return max((ranges.estimate(x.shape) for x in values), default=1)


def _xlas_forte(op: Op, ranges: Ranges) -> tuple[str, int] | None:
    """Name the kind of an op that XLA runs much faster than the native engine, and guess its work."""
    if op.definition is ops.CONVOLVE:
        *points, inputs, _, outputs = op.operands[1].shape
        if ranges.estimate((inputs, outputs)) >= _LEAST_FEATURE_PAIRS:
            return "dense convolutions", ranges.estimate((*op.result.shape, *points, inputs)) // _PRODUCTS_TO_AN_ELEMENT
    elif isinstance(op.definition, ops.Elementwise) and is_small_type(op.result.dtype):
        return f"arithmetic in {op.result.dtype}", _work(op, ranges) * _WORK_IN_NUMPY
    return None


def reason_for_xla(function: Block) -> str | None:
    """Say, as a clause, why XLA should run a function, if it should."""
    if any(getattr(op.attrs.get("callee"), "needs_xla", False) for op in function.walk()):
        return "it has ops that only XLA can run"
    ranges, fortes, rest = Ranges(), Counter[str](), 0
    for op, times in _runs(function, ranges):
        if forte := _xlas_forte(op, ranges):
            fortes[forte[0]] += times * forte[1]
        else:
            rest += times * max(_work(op, ranges), _WORK_OF_A_DISPATCH)
    is_faster = fortes.total() > max(rest, _LEAST_WORK_FOR_XLA)
    return f"most of its work is {fortes.most_common(1)[0][0]}" if is_faster else None


def _products(op: Op, ranges: Ranges) -> int:
    """Guess the work of the multiplications in a matrix product or a convolution."""
    if op.definition not in (ops.DOT, ops.CONVOLVE):
        return 0
    shape = op.operands[1].shape
    summed = tuple(shape[k] for k in op.attrs["contract"][1]) if op.definition is ops.DOT else shape[:-2]
    return ranges.estimate((*op.result.shape, *summed)) // _PRODUCTS_TO_AN_ELEMENT


def _work_in_python(function: Block) -> int:
    from zymase.native.kinds import visits_to_python
    from zymase.native.lower.expand import expand
    from zymase.native.own_ops import UFUNC

    ranges, total, expanded = Ranges(), 0, expand(function)
    visits = set(visits_to_python(expanded))
    for op, times in _runs(expanded, ranges):
        if op in visits:
            elements = _work(op, ranges) if isinstance(op.definition, ops.Elementwise) else 0
            total += times * (_WORK_OF_A_VISIT + elements * _WORK_OF_A_DISPATCH)
        elif op.definition is UFUNC:
            total += times * _work(op, ranges) * _WORK_IN_NUMPY
    return total


def suits_native(function: Block) -> bool:
    """Tell whether machine code should take the place of a function inside a program of XLA's.

    The native engine wins on loops, stencils and gathers. It loses a little on large products, and much where it visits
    Python. A small function stays in StableHLO too, where XLA can fuse it with its neighbours.
    """
    ranges, products, looped, rest = Ranges(), 0, 0, 0
    for op, times in _runs(function, ranges):
        products += times * _products(op, ranges)
        looped += times * max(_work(op, ranges), _WORK_OF_A_DISPATCH) if times > 1 else 0
        rest += _work(op, ranges) if times == 1 else 0
    is_large = looped > _LEAST_LOOPED_WORK or rest > _LEAST_WORK_FOR_XLA
    if not is_large or products > looped + rest or reason_for_xla(function):
        return False
    return 4 * _work_in_python(function) < looped + rest
