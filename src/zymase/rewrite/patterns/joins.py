"""Concatenations."""

import itertools
from collections.abc import Callable, Sequence

from zymase.ir import build, ops, stacks
from zymase.ir.core import Op, Value, sizes
from zymase.ir.ops import Padding, Span
from zymase.rewrite import geometry
from zymase.rewrite.geometry import is_solid, padded
from zymase.rewrite.matcher import Replacement, is_only_use, pattern, source

MOST_SPLIT_PARTS = 8
"""An op on a concatenation becomes an op for each part only if there are no more than this."""


def places(join: Op) -> list[tuple[Value, range]]:
    """List the parts of a concatenation of constant shape, each with its positions along the axis."""
    parts, axis = join.operands[1:], join.attrs["axis"]
    ends = itertools.accumulate((sizes(x)[axis] for x in parts), initial=0)
    return list(zip(parts, itertools.starmap(range, itertools.pairwise(ends)), strict=True))


def is_static(join: Op) -> bool:
    return all(x.type.static_shape for x in (join.result, *join.operands[1:]))


def _rejoined(op: Op, parts: Sequence[Value]) -> Value:
    if len(parts) == 1 and parts[0].type == op.result.type:
        return parts[0]
    return build.emit(ops.CONCATENATE, op.operands[0], *parts, **op.attrs)


@pattern(ops.CONCATENATE)
def flatten_concatenation(op: Op) -> Replacement:
    """Leave out empty parts, take in the parts of a short inner concatenation, and drop one of a single part."""
    given, axis, parts = op.operands[1:], op.attrs["axis"], list[Value]()
    for x in given:
        inner = source(x, ops.CONCATENATE)
        # An array that grows by one part at a time would otherwise have all of its parts copied at each step.
        if inner and inner.attrs["axis"] == axis and is_only_use(x) and len(inner.operands) <= 4 * MOST_SPLIT_PARTS:
            parts += inner.operands[1:]
        elif x.shape[axis] != 0:
            parts.append(x)
    is_alone = len(parts) == 1 and parts[0].type == op.result.type
    return _rejoined(op, parts) if parts and (is_alone or tuple(parts) != given) else None


@pattern(ops.CONCATENATE)
def concatenation_as_broadcast(op: Op) -> Replacement:
    """Make a broadcast of a concatenation that repeats one number, or one part of length one."""
    (first, *others), axis, shape = op.operands[1:], op.attrs["axis"], op.result.shape
    if (scalar := build.splat_of(first)) and all(build.splat_of(x) is scalar for x in others):
        return build.broadcast(scalar, shape)
    if first.shape[axis] != 1 or not others or any(x is not first for x in others):
        return None
    return build.broadcast(stacks.part(first, Span(0), axis), shape, ops.other_axes(len(shape), [axis]))


@pattern(ops.CONCATENATE)
def rejoin_slices(op: Op) -> Replacement:
    """Make one slice of a concatenation of slices that follow each other in one array."""
    reads = [read for x in op.operands[1:] if (read := source(x, ops.SLICE))]
    if len(reads) < len(op.operands) - 1 or not is_static(op) or len({read.operands[0] for read in reads}) > 1:
        return None
    window = ops.window_of(reads[0])
    axis = geometry.kept_axes(window)[op.attrs["axis"]]
    start, _, step = window[axis]

    def run(positions: range) -> ops.Window:
        return (
            *window[:axis],
            Span(build.total(start, positions.start * step), len(positions), step),
            *window[axis + 1 :],
        )

    if any(ops.window_of(read) != run(place) for read, (_, place) in zip(reads, places(op), strict=True)):
        return None
    return build.read(reads[0].operands[0], run(range(sizes(op.result)[op.attrs["axis"]])))


@pattern(ops.SLICE, of=ops.CONCATENATE)
def slice_of_concatenation(op: Op, join: Op, shared: bool = False) -> Replacement:
    """Slice the parts. A concatenation with other users stays, unless the slice lies in one part."""
    window, axis = ops.window_of(op), join.attrs["axis"]
    picked = geometry.positions(window[axis : axis + 1])
    if (
        not (picked and picked[0])
        or picked[0].step < 0
        or len(join.operands) > 32 * MOST_SPLIT_PARTS
        or not is_static(join)
    ):
        return None
    taken = [(x, own) for x, place in places(join) if (own := geometry.overlap(picked[0], place)[1])]
    if len(taken) > 1 and not (shared or is_only_use(join.result)):
        return None
    windows = [(*window[:axis], *geometry.like((window[axis],), [own]), *window[axis + 1 :]) for _, own in taken]
    parts = [build.read(x, part) for (x, _), part in zip(taken, windows, strict=True)]
    return build.concatenate(parts, len(geometry.kept_axes(window[:axis])))


@pattern(ops.CONVERT, ops.SATURATE, of=ops.CONCATENATE, default=False)
def convert_parts(op: Op, join: Op) -> Replacement:
    """Convert each part of a concatenation."""
    parts = (build.emit(op.definition, x, **op.attrs) for x in join.operands[1:])
    return build.emit(ops.CONCATENATE, join.operands[0], *parts, **join.attrs) if is_only_use(join.result) else None


@pattern(ops.CONCATENATE, default=False)
def concatenate_operands(op: Op, of: ops.Elementwise | None = None) -> Replacement:
    """Make one elementwise op, on concatenations, of a concatenation of such ops."""
    makers = [x.op for x in op.operands[1:] if x.op and source(x, of or x.op.definition) and is_only_use(x)]
    if len(makers) < max(len(op.operands) - 1, 2) or not isinstance(makers[0].definition, ops.Elementwise):
        return None
    kinds = {(maker.definition, *maker.attrs.values(), *(x.dtype for x in maker.operands)) for maker in makers}
    if len(kinds) > 1:
        return None
    columns = zip(*(maker.operands for maker in makers), strict=True)
    joined = [build.emit(ops.CONCATENATE, op.operands[0], *column, **op.attrs) for column in columns]
    return build.emit(makers[0].definition, *joined, **makers[0].attrs)


@pattern(ops.CONCATENATE, default=False)
def concatenate_before_reshape(op: Op) -> Replacement:
    """Concatenate first and reshape once, if each part is an array with axes of length one put before its own."""
    makers = [maker for x in op.operands[1:] if (maker := source(x, ops.RESHAPE))]
    if len(makers) < len(op.operands) - 1 or not is_solid(op.result, *op.operands[1:]):
        return None
    cores = [maker.operands[0] for maker in makers]
    added, axis = op.result.rank - cores[0].rank, op.attrs["axis"]
    if added < 1 or any(x.shape != (1,) * added + core.shape for x, core in zip(op.operands[1:], cores, strict=True)):
        return None
    return geometry.reshape(build.concatenate(cores, max(axis - added, 0)), op.result.shape) if cores[0].rank else None


def _with_margins(op: Op, margin_of: Callable[[Value, int], tuple[list[Value], Value, int] | None]) -> Replacement:
    """Pad a concatenation whose first or last part `margin_of` splits into a rest, a fill and its length."""
    parts, axis = list(op.operands[1:]), op.attrs["axis"]
    has_margin = parts[0].made_by(ops.PAD, ops.BROADCAST) or parts[-1].made_by(ops.PAD, ops.BROADCAST)
    for end in (0, -1) if has_margin and len(parts) > 1 and is_solid(op.result, *parts) else ():
        if margin := margin_of(parts[end], end):
            rest, fill, length = margin
            core = build.concatenate([*parts[:-1], *rest] if end else [*rest, *parts[1:]], axis)
            padding = Padding(0, length) if end else Padding(length, 0)
            return build.pad(core, fill, (padding if k == axis else Padding() for k in range(core.rank)))
    return None


@pattern(ops.CONCATENATE, default=False)
def concatenation_as_pad(op: Op) -> Replacement:
    """Make a pad of a concatenation that starts or ends with a repeated number."""

    def margin_of(x: Value, end: int) -> tuple[list[Value], Value, int] | None:
        fill = build.splat_of(x)
        return ([], fill, sizes(x)[op.attrs["axis"]]) if fill and build.number_of(fill) is not None else None

    return _with_margins(op, margin_of)


@pattern(ops.CONCATENATE, default=False)
def concatenation_of_pad(op: Op) -> Replacement:
    """Pad after concatenating, where the first part is padded at its start or the last at its end."""
    axis = op.attrs["axis"]

    def margin_of(x: Value, end: int) -> tuple[list[Value], Value, int] | None:
        pad = padded(x)
        if pad is None or not (length := pad.padding[axis].high if end else pad.padding[axis].low):
            return None
        inner = pad.padding[axis]._replace(**{"high" if end else "low": 0})
        rest = build.pad(pad.core, pad.fill, (*pad.padding[:axis], inner, *pad.padding[axis + 1 :]))
        return [rest], pad.fill, length

    return _with_margins(op, margin_of)


@pattern(ops.UPDATE, default=False)
def update_as_concatenation(op: Op) -> Replacement:
    """Make a concatenation of a write, at a constant place, that spans all axes but one."""
    (x, part), picked = op.operands[:2], geometry.positions(ops.window_of(op))
    if picked is None or not is_solid(x, part) or set(op.attrs["steps"]) != {1}:
        return None
    short = [axis for axis, n in enumerate(x.shape) if len(picked[axis]) != n]
    if len(short) != 1:
        return None
    (axis,) = short
    before, after = Span(0, picked[axis].start, 1), Span(picked[axis].stop, sizes(x)[axis] - picked[axis].stop, 1)
    head, tail = ([stacks.part(x, span, axis)] if span.size else [] for span in (before, after))
    return build.concatenate([*head, part, *tail], axis)
