"""Makes two calls of JAX's from the sweeps of reverse mode. Only arrays that JAX can hold pass between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from zymase.api.options import Options
from zymase.derive.reverse import Sweeps
from zymase.derive.saving.cut import worth_handing_over
from zymase.ir import build, ops
from zymase.ir.analysis import reachable, use_counts
from zymase.ir.builder import Builder
from zymase.ir.builder import function as build_function
from zymase.ir.copier import Copier, inline
from zymase.ir.core import Block, Op, Type, Value
from zymase.jax import widths
from zymase.stablehlo.export.padding import Padder, Unbounded, pad_function
from zymase.xla.bounding import within


class Parts(NamedTuple):
    """`backward` takes the `handed` ones among the arguments and results of `forward`, and then the cotangents."""

    forward: Block
    backward: Block
    handed: Sequence[int]


def separate(sweeps: Sweeps, count: int, options: Options) -> Parts | None:
    """The forward sweep gives `count` results before its residuals. Return None if those cannot be handed over."""
    try:
        first, second = _padded(Sweeps(*map(options.optimise, sweeps)), count, options)
    except Unbounded:
        return None
    second, residuals = _recomputing(first, second, count)
    second = options.optimise(second)
    uses = use_counts(second)
    taken = {x: param for x, param in zip(residuals, second.args, strict=False) if param in uses}
    wide = [widths.is_too_wide(x.dtype) for x in taken]
    if any(x.kind in "fc" for x, flag in zip(taken, wide, strict=True) if flag):
        return None
    # JAX must see that an argument is handed on as it is. Otherwise a `scan` would save it on every trip.
    known = [*first.args, *first.results[:count]]
    fresh = [x for x in taken if x not in known]

    def forward(*args: Value) -> list[Value]:
        values = inline(Block(first.args, first.ops, [*first.results[:count], *fresh]), args)
        return [widths.in_words(x) if widths.is_too_wide(x.dtype) else x for x in values]

    seeds = second.args[len(residuals) :]
    backward = widths.taking_words(
        Block([*taken.values(), *seeds], second.ops, second.results), wide + [False] * len(seeds)
    )
    numbers = {x: k for k, x in enumerate([*known, *fresh])}
    return Parts(
        options.optimise(build_function([x.type for x in first.args], forward)), backward, [numbers[x] for x in taken]
    )


def _padded(sweeps: Sweeps, count: int, options: Options) -> Sweeps:
    """Give each residual the constant extents that bound it."""
    first, second = sweeps
    if not (ragged := {x for x in first.results if x.type.run_time_extents}):
        return sweeps
    padder, residuals = Padder(first), first.results[count:]
    with Builder().active():
        bounds = {x: padder.bounds(x) for x in ragged}
    most = {
        param: bound
        for x, taker in zip(residuals, second.args, strict=False)
        for param, bound in zip(taker.shape, bounds.get(x, ()), strict=False)
        if isinstance(param, Value)
    }
    second = within(second, {k: (0, most[param]) for k, param in enumerate(second.args) if param in most})
    types = [x.type for x in second.args[: len(residuals)]]
    # Tapes are best written where they will stay. Other arrays would be computed at their bounds, for nothing.
    if all(x in ragged for op in first.walk() for x in op.results if x.type.run_time_extents):
        first = pad_function(first)

    def fitted(*args: Value) -> list[Value]:
        values = inline(first, args)
        return [*values[:count], *map(_fitted, values[count:], types)]

    return Sweeps(options.optimise(build_function([x.type for x in first.args], fitted)), second)


def _fitted(x: Value, type: Type) -> Value:
    return x if x.type == type else build.update(build.zeros(type), x, ops.whole(x.shape))


def _recomputing(forward: Block, backward: Block, count: int) -> tuple[Block, Sequence[Value]]:
    """Let the reverse sweep work out the residuals that cost more to store. Also return what it then takes."""
    residuals, handed, copier = forward.results[count:], worth_handing_over(forward, backward, count), Copier()
    at_hand = set(handed)
    needed = reachable(residuals, lambda x: x.op.operands if x.op and x not in at_hand else ()) - at_hand
    seeds = [Value(x.type) for x in backward.args[len(residuals) :]]

    def body(*_: Value) -> list[Value]:
        copier.copy_ops(Block((), [op for op in forward.ops if not needed.isdisjoint(op.results)]))
        return inline(backward, [*copier.all(residuals), *seeds])

    return Builder().function([*copier.parameters(handed), *seeds], body), handed


def quiet(function: Block) -> Block:
    """Leave out the printing of a function that is run a second time."""
    return _Quiet().copy_function(function)


class _Quiet(Copier):
    def copy_op(self, op: Op) -> None:
        prints = not op.results and getattr(op.attrs.get("callee"), "raises", True) is None
        if not prints:
            super().copy_op(op)
