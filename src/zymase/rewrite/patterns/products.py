"""Products of arrays that were transposed, reshaped, padded or joined."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zymase.ir import build, ops, stacks
from zymase.ir.builder import current
from zymase.ir.core import Constant, Op, Value, sizes
from zymase.ir.ops import Axes, Padding, Span
from zymase.rewrite import geometry
from zymase.rewrite.geometry import Padded, is_solid, padded
from zymase.rewrite.matcher import Replacement, is_only_use, pattern, source
from zymase.rewrite.patterns import joins
from zymase.rewrite.patterns.reductions import sums_wider

# To keep the NaNs that padding makes takes a pass over the other operand, which costs about this many multiply-adds
# for each element.
_COST_OF_KEEPING_NANS = 16


class Factor(NamedTuple):
    """One operand of a dot, with its axes by role. `places` are where its free axes land in the result."""

    value: Value
    side: int
    batch: Axes
    contract: Axes
    free: Axes
    places: range

    def result_axis(self, axis: int) -> int:
        return self.batch.index(axis) if axis in self.batch else self.places[self.free.index(axis)]

    def partner_axis(self, other: Factor, axis: int) -> int:
        return (other.batch + other.contract)[(self.batch + self.contract).index(axis)]


def factors(dot: Op) -> tuple[Factor, Factor]:
    batch, contract, found = dot.attrs["batch"], dot.attrs["contract"], list[Factor]()
    for side, x in enumerate(dot.operands):
        free, first = ops.free_axes(x.rank, side, batch, contract), found[0].places.stop if side else len(batch[0])
        found.append(Factor(x, side, batch[side], contract[side], free, range(first, first + len(free))))
    return found[0], found[1]


def each_way(dot: Op) -> Iterator[tuple[Factor, Factor]]:
    a, b = factors(dot)
    yield from ((a, b), (b, a))


def multiply(one: Factor, other: Factor) -> Value:
    a, b = (other, one) if one.side else (one, other)
    return build.dot(a.value, b.value, (a.contract, b.contract), (a.batch, b.batch))


def _is_finite(x: Value) -> bool:
    known = build.splat_of(x) or x
    return x.kind in "iu" or (isinstance(known, Constant) and bool(np.isfinite(known.data).all()))


@pattern(ops.DOT)
def dot_with_zeros(op: Op, unsafe: bool = False) -> Replacement:
    """Give zeros for a product of zeros with integers or with finite constants."""
    for a, b in (op.operands, op.operands[::-1]):
        if build.number_of(a) == 0 and (unsafe or _is_finite(b)):
            return build.zeros(op.result.type)
    return None


@pattern(ops.DOT)
def dot_of_transpose(op: Op) -> Replacement:
    """Let a product pair the axes of an operand that is not transposed."""
    for own, other in each_way(op) if any(x.made_by(ops.TRANSPOSE) for x in op.operands) else ():
        if inner := source(own.value, ops.TRANSPOSE):
            batch, contract, free = (tuple(inner.attrs["order"][k] for k in axes) for axes in own[2:5])
            product = multiply(own._replace(value=inner.operands[0], batch=batch, contract=contract), other)
            order = list(range(product.rank))
            order[own.places.start : own.places.stop] = (own.places[sorted(free).index(axis)] for axis in free)
            return build.transpose(product, order)
    return None


@pattern(ops.TRANSPOSE, of=ops.DOT)
def transpose_of_dot(op: Op, dot: Op) -> Replacement:
    """Swap the operands of a product, or reorder its batches, instead of transposing its result."""
    order, count = op.attrs["order"], len(dot.attrs["batch"][0])
    for first, second in each_way(dot) if is_only_use(dot.result) else ():
        if list(order[count:]) == [*first.places, *second.places]:
            a, b = (
                x._replace(side=side, batch=tuple(x.batch[k] for k in order[:count]))
                for side, x in enumerate((first, second))
            )
            return multiply(a, b)
    return None


@pattern(ops.DOT, default=False)
def dot_of_reshapes(op: Op) -> Replacement:
    """Multiply arrays as they were before a reshape that only regroups summed axes, or only free ones."""
    x, y = (geometry.unreshaped(value) for value in op.operands)
    if (x, y) == op.operands or op.attrs["batch"][0] or not is_solid(x, y, *op.operands):
        return None
    a, b = factors(op)
    if not op.result.shape and a.contract == b.contract and x.shape == y.shape:
        return build.dot(x, y, [range(x.rank)] * 2)
    for own, other, before in ((a, b, x), (b, a, y)):
        groups = geometry.groups(sizes(before), sizes(own.value))
        origin = {group.new[0]: group.old[0] for group in groups if len(group.old) == len(group.new) == 1}
        if before is not own.value and all(axis in origin for axis in own.contract):
            plain = own._replace(value=before, contract=tuple(origin[axis] for axis in own.contract))
            return geometry.reshape(multiply(plain, other), op.result.shape)
    return None


def _padded_product(op: Op, own: Factor, other: Factor, pad: Padded, moved: Sequence[int]) -> tuple[Value, Padded]:
    """Multiply without the padding of the axes `moved`. Return the part of `other` that was used, and the product."""
    stays = (Padding() if axis in moved else padding for axis, padding in enumerate(pad.padding))
    spans = {own.partner_axis(other, axis): pad.window[axis] for axis in moved if axis not in own.free}
    part = build.read(other.value, tuple(spans.get(k, Span(0, n, 1)) for k, n in enumerate(other.value.shape)))
    product = multiply(own._replace(value=build.pad(pad.core, pad.fill, stays)), other._replace(value=part))
    outer = {own.result_axis(axis): pad.padding[axis] for axis in moved if axis not in own.contract}
    return part, Padded(product, pad.fill, tuple(outer.get(axis, Padding()) for axis in range(op.result.rank)))


def _zero_pads(op: Op) -> Iterator[tuple[Factor, Factor, Padded]]:
    for own, other in each_way(op) if any(x.made_by(ops.PAD) for x in op.operands) else ():
        if (pad := padded(own.value)) and build.number_of(pad.fill) == 0 and is_solid(other.value):
            yield own, other, pad


@pattern(ops.DOT)
def dot_of_zero_pad(op: Op, unsafe: bool = False, pads_result: bool = True) -> Replacement:
    """Multiply only the core of an array padded with zeros, if the other operand is integers or a finite constant."""
    for own, other, pad in _zero_pads(op):
        moved = [k for k, axis in enumerate(pad.padding) if any(axis) and (pads_result or k in own.contract)]
        if moved and (unsafe or _is_finite(other.value)):
            product = _padded_product(op, own, other, pad, moved)[1]
            return build.pad(product.core, 0, product.padding)
    return None


@pattern(ops.DOT)
def dot_of_wide_zero_pad(op: Op) -> Replacement:
    """Multiply only the core of an array padded with many zeros, and add the NaNs that the zeros would have made."""
    for own, other, pad in _zero_pads(op):
        saved = math.prod(sizes(own.value)) - math.prod(sizes(pad.core))
        paired = math.prod(sizes(own.value)[axis] for axis in own.batch + own.contract)
        is_wide = saved >= _COST_OF_KEEPING_NANS * paired and 4 * saved >= math.prod(sizes(own.value))
        if op.result.kind != "f" or not is_wide or any(any(pad.padding[axis]) for axis in own.batch):
            continue
        product = _padded_product(op, own, other, pad, range(own.value.rank))[1]
        nans, result = build.mul(other.value, 0), product.core
        if any(any(pad.padding[axis]) for axis in own.contract):
            spans = {own.partner_axis(other, axis): pad.window[axis] for axis in own.contract}
            outside = build.update(nans, 0, tuple(spans.get(k, Span(0, n, 1)) for k, n in enumerate(nans.shape)))
            result = build.add(result, _summed_into(result, other._replace(value=outside)))
        if any(map(any, product.padding)):
            result = build.update(_summed_into(op.result, other._replace(value=nans)), result, product.window)
        return result
    return None


def _summed_into(like: Value, factor: Factor) -> Value:
    """Sum an operand of a dot over its summed axes, and repeat that in the shape of a result."""
    places = [factor.result_axis(axis) for axis in ops.other_axes(factor.value.rank, factor.contract)]
    sums = build.transpose(build.reduce(ops.ADD, factor.value, factor.contract), build.inverse_order(places))
    return build.broadcast(sums, like.shape, sorted(places))


@pattern(ops.DOT)
def dot_of_concatenation(op: Op) -> Replacement:
    """Multiply each part of a concatenation that is much larger than the other operand and the result."""
    estimate = current().ranges.estimate
    for own, other in each_way(op) if any(x.made_by(ops.CONCATENATE) for x in op.operands) else ():
        join = source(own.value, ops.CONCATENATE)
        if not (join and joins.is_static(join) and is_only_use(own.value)) or sums_wider(op.result):
            continue
        count, axis = len(join.operands) - 1, join.attrs["axis"]
        rest = max(estimate(other.value.shape), estimate(op.result.shape), 256)
        if count > joins.MOST_SPLIT_PARTS or estimate(own.value.shape) < 4 * count * rest:
            continue
        products = []
        for x, place in joins.places(join):
            span = Span(place.start, len(place), 1)
            part = other.value if axis in own.free else stacks.part(other.value, span, own.partner_axis(other, axis))
            products.append(multiply(own._replace(value=x), other._replace(value=part)))
        if axis in own.contract:
            return functools.reduce(build.add, products)
        return build.concatenate(products, own.result_axis(axis))
    return None


@pattern(ops.ADD, ops.SUB, of=ops.DOT)
def factor_out_of_dots(op: Op, first: Op, unsafe: bool = False) -> Replacement:
    """Turn `a @ b + a @ c` into `a @ (b + c)`, for integers."""
    second = source(op.operands[1], ops.DOT)
    if not (second and first.attrs == second.attrs and (unsafe or op.result.kind in "iu")):
        return None
    combine: Callable[..., Value] = functools.partial(build.apply, op.definition)
    for (shared, b), (same, c) in zip(each_way(first), each_way(second), strict=True):
        if shared.value is same.value and b.value.type == c.value.type and all(map(is_only_use, op.operands)):
            return multiply(shared, b._replace(value=combine(b.value, c.value)))
    return None


@pattern(ops.REDUCE, of=ops.DOT, default=False)
def sum_of_batched_dot(op: Op, dot: Op) -> Replacement:
    """Let a product sum over the batches that a reduction after it would."""
    a, b = factors(dot)
    summed = [axis for axis in op.attrs["axes"] if axis < len(a.batch)]
    if op.attrs["combine"] is not ops.ADD or not summed or not is_only_use(dot.result):
        return None
    kept = ops.other_axes(len(a.batch), summed)
    a, b = (
        x._replace(batch=tuple(x.batch[k] for k in kept), contract=(*x.contract, *(x.batch[k] for k in summed)))
        for x in (a, b)
    )
    return build.reduce(ops.ADD, multiply(a, b), (axis - len(summed) for axis in op.attrs["axes"][len(summed) :]))


def _compact(x: Value) -> tuple[Value, list[int]]:
    """Return what an array was before it was broadcast and transposed, and where the axes of that went."""
    axes = list(range(x.rank))
    while op := source(x, ops.BROADCAST, ops.TRANSPOSE):
        x, moved = op.operands[0], op.attrs["axes"] if "axes" in op.attrs else build.inverse_order(op.attrs["order"])
        axes = [axes[k] for k in moved]
    return x, axes


@pattern(ops.REDUCE, of=ops.MUL, default=False)
def sum_of_products_as_dot(op: Op, product: Op) -> Replacement:
    """Make a dot of a sum of products, if one factor is repeated along an axis that is not summed."""
    (a, in_a), (b, in_b), summed = *map(_compact, product.operands), op.attrs["axes"]
    shared, kept = [axis for axis in in_a if axis in in_b], ops.other_axes(product.result.rank, summed)
    batch, free = [axis for axis in shared if axis in kept], [axis for axis in (*in_a, *in_b) if axis not in shared]
    if op.attrs["combine"] is not ops.ADD or not is_only_use(product.result) or sums_wider(a):
        return None
    if not free or sorted(batch + free) != list(kept) or not set(summed) <= set(shared):
        return None
    pairs = ([[axes.index(axis) for axis in chosen] for axes in (in_a, in_b)] for chosen in (summed, batch))
    return build.transpose(build.dot(a, b, *pairs), [(batch + free).index(axis) for axis in kept])
