"""`vmap`: traces a function for one example, and batches what it traced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from zymase.api.budgets import held_in_copies
from zymase.api.compiled import Compiled, argument_names
from zymase.api.options import Options
from zymase.api.places import Place, children, places
from zymase.derive.batching import inline_batched, varying_results
from zymase.errors import ZymaseError
from zymase.ir import build
from zymase.ir.copier import close_over
from zymase.ir.core import Block, Extent, Type, Value
from zymase.ir.ops import Span
from zymase.ir.stages import run_pass
from zymase.trace import containers
from zymase.trace.context import Poison, refuse, store, trace
from zymase.trace.journal import Cell
from zymase.trace.layout import packed
from zymase.trace.lists import plain
from zymase.trace.operands import value_of, with_shape
from zymase.trace.python.calls import call
from zymase.trace.python.optional import usable
from zymase.trace.sealed import Sealed, is_numeric, settled_tree
from zymase.trace.values import Array, Base, array_or_scalar, packed_array, scalar, shape_text

_WRITTEN_TWICE = "vmap writes this array through a mapped argument, so it cannot be used in another way; pass a copy"


def _require_axes(name: str, axes: Any) -> None:
    for axis in containers.leaves(axes):
        if axis is not None and (isinstance(axis, bool) or not isinstance(axis, Integral)):
            raise ZymaseError(f"{name} must be an integer, None or a container of those, but it holds {axis!r}")


def _axis_at(axes: Any, tree: Any, place: Place, name: str) -> int | None:
    """Find the axis of a leaf in a tree of axes, in which one axis can stand for a whole subtree."""
    for key in place.keys:
        if containers.kind_of(type(axes)) is None or children(axes).keys() != children(tree).keys():
            break
        axes, tree = children(axes)[key], children(tree)[key]
    if containers.kind_of(type(axes)):
        refuse(f"{name} does not fit the structure on the way to {place.text}")
    return None if axes is None else int(axes)


def _position(axis: int, rank: int, place: Place) -> int:
    if not -rank <= axis < rank:
        refuse(f"vmap cannot use axis {axis} of {place.text}, which has {rank} axes; its axis can be None")
    return axis % rank


@dataclass
class _Mapped:
    """An array in argument `number`, whose examples lie along `axis`."""

    number: int
    place: Place
    array: Array
    axis: int

    @property
    def key(self) -> tuple[int, int]:
        return id(self.array), self.axis

    def first(self) -> Array:
        return self.array.window(build.along(self.array.extents, self.axis, Span(0)))

    def stand_in(self, value: Value) -> Any:
        return replace(self.first(), base=Base(value), steps=()) if value.shape else scalar(value)


@dataclass
class _Example:
    """A traced call. The block yields the numbers in `result`, then new values for what was `written` or `replaced`."""

    block: Block
    result: Any
    written: list[_Mapped]
    replaced: list[_Mapped]


class Vectorised(Compiled):
    transform = "vmap"

    def __init__(self, function: Callable[..., Any], options: Options, in_axes: Any, out_axes: Any) -> None:
        super().__init__(function, options)
        _require_axes("in_axes", in_axes)
        _require_axes("out_axes", out_axes)
        self._in_axes, self._out_axes = containers.map_leaves(lambda axis: axis, (in_axes, out_axes))

    def _mapped(self, args: Sequence[Any], keywords: Sequence[str]) -> list[_Mapped]:
        count = len(args) - len(keywords)
        axes = self._in_axes if containers.kind_of(type(self._in_axes)) else [self._in_axes] * count
        if not isinstance(axes, tuple | list) or len(axes) != count:
            refuse(f"in_axes must be one axis, or a tuple with an entry for each of the {count} positional arguments")
        names = [*argument_names(self.parameter_names(), count), *keywords]
        found = []
        for number, (tree, own) in enumerate(zip(args, [*axes, *[0] * len(keywords)], strict=True)):
            for place, leaf in () if own is None else places(settled_tree(tree, "be mapped by vmap"), names[number]):
                if is_numeric(leaf) and (axis := _axis_at(own, tree, place, "in_axes")) is not None:
                    found.append(_Mapped(number, place, leaf, _position(axis, getattr(leaf, "ndim", 0), place)))
        if not found:
            refuse("vmap needs at least one array to map over")
        return found

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        function, trees = self.target(), [plain(x) for x in (*args, *kwargs.values())]
        mapped = self._mapped(trees, list(kwargs))
        distinct, size = list({x.key: x for x in mapped}.values()), _common_size(mapped)
        stacks = [build.move_axis(x.array.read(), x.axis, 0) for x in distinct]
        message = "vmap needs mapped axes of one length, not {} and {}"
        stacks = [with_shape(x, (size, *x.shape[1:]), message) for x in stacks]

        def run(*given: Any) -> Any:
            return usable(call(function, *given[: len(args)], **dict(zip(kwargs, given[len(args) :], strict=True))))

        with held_in_copies(trace().builder.ranges.estimate((size,))):
            example = _trace_example(run, trees, mapped, distinct)
        body, captured = close_over(example.block)
        body, flags = self.options.optimise(body), [False] * len(captured) + [True] * len(stacks)
        outputs = [(place, leaf) for place, leaf in places(example.result, "the result") if is_numeric(leaf)]
        axes = [_axis_at(self._out_axes, example.result, place, "out_axes") for place, _ in outputs]
        for (place, _), axis, varies in zip(outputs, axes, varying_results(body, flags), strict=False):
            if axis is None and varies:
                refuse(f"out_axes is None for {place.text}, but that differs between the examples")
        shared = [k for k, axis in enumerate(axes) if axis is None]
        values = iter(run_pass("vmap", lambda: inline_batched(body, [*captured, *stacks], flags, size, shared=shared)))

        def output(place: Place, axis: int | None) -> Any:
            value = next(values)
            value = value if axis is None else build.move_axis(value, 0, _position(axis, value.rank, place))
            return array_or_scalar(value, packed(value.shape))

        leaves = iter([output(place, axis) for (place, _), axis in zip(outputs, axes, strict=True)])
        for x in example.written:
            x.array.write(with_shape(build.move_axis(next(values), 0, x.axis), x.array.extents))
        for x in example.replaced:
            x.place.put(trees[x.number], packed_array(build.move_axis(next(values), 0, x.axis)))
        return containers.adopt(containers.map_leaves(lambda x: next(leaves) if is_numeric(x) else x, example.result))


def _common_size(mapped: Sequence[_Mapped]) -> Extent:
    known = {n: x for x in mapped if isinstance(n := x.array.extents[x.axis], int)}
    if len(known) > 1:
        shapes = (f"axis {x.axis} of {x.place.text} of shape {shape_text(x.array.extents)}" for x in known.values())
        refuse(f"vmap needs mapped axes of one length, but got {' and '.join(shapes)}")
    return next(iter(known), mapped[0].array.extents[mapped[0].axis])


def _with_stand_ins(trees: Sequence[Any], mapped: Sequence[_Mapped], stand_ins: dict[Any, Any]) -> list[Any]:
    """Copy the trees that hold mapped arrays, with one example in the place of each."""

    def copy(number: int, tree: Any) -> Any:
        own = {x.place.keys: stand_ins[x.key] for x in mapped if x.number == number}
        leaves = (own.get(place.keys, leaf) for place, leaf in places(tree, ""))
        return containers.adopt(containers.map_leaves(lambda _: next(leaves), tree)) if own else tree

    return [copy(number, tree) for number, tree in enumerate(trees)]


def _trace_example(
    run: Callable[..., Any], trees: Sequence[Any], mapped: Sequence[_Mapped], distinct: Sequence[_Mapped]
) -> _Example:
    """A second attempt hides the arrays that the first found to be written, so that no other way leads to them."""
    hidden: set[Base] = set()
    while True:
        params = [Value(Type(x.array.dtype, x.first().extents)) for x in distinct]
        sealed = Sealed(params)
        try:
            with sealed.open() as block:
                stand_ins = {x.key: x.stand_in(param) for x, param in zip(distinct, params, strict=True)}
                copies = _with_stand_ins(trees, mapped, stand_ins)
                before = [dict(places(copy, "")) for copy in copies]
                for base in hidden:
                    store(base, Poison(_WRITTEN_TWICE))
                result = settled_tree(plain(run(*copies)), "be returned through vmap", born_after=sealed.opened)
                written = [x for x, p in zip(distinct, params, strict=True) if _is_written(stand_ins[x.key], p)]
                replaced = _replaced(copies, before, mapped, stand_ins)
                finals = [*(stand_ins[x.key] for x in written), *(x.place.get(copies[x.number]) for x in replaced)]
                block.results = [value_of(x) for x in (*containers.leaves(result), *finals) if is_numeric(x)]
                result = containers.map_leaves(lambda leaf: leaf, result)
        except ZymaseError:
            raise
        except Exception:
            # Every example raises, so the first one does, after whatever it does before that.
            trace().journal.roll_back(sealed.mark)
            run(*_with_stand_ins(trees, mapped, {x.key: x.array[*[slice(None)] * x.axis, 0] for x in distinct}))
            raise
        _require_no_others(sealed.undo(), hidden)
        bases = [x.array.base for x in written]
        if any(sum(x.array.base is base for x in distinct) > 1 for base in bases):
            refuse(_WRITTEN_TWICE)
        if hidden.issuperset(bases):
            return _Example(block, result, written, replaced)
        hidden.update(bases)


def _is_written(stand_in: Any, param: Value) -> bool:
    return isinstance(stand_in, Array) and stand_in.base.content is not param


def _replaced(
    copies: Sequence[Any], before: Sequence[dict[Place, Any]], mapped: Sequence[_Mapped], stand_ins: dict[Any, Any]
) -> list[_Mapped]:
    """List the mapped arrays that the call replaced in their containers. It may change those in no other way."""
    found = [x for x in mapped if x.place.get(copies[x.number]) is not stand_ins[x.key]]
    for number in {x.number for x in mapped}:
        old, new = before[number], dict(places(copies[number], ""))
        allowed = {x.place.keys for x in found if x.number == number}
        kept = (leaf is old[at] or (at.keys in allowed and is_numeric(leaf)) for at, leaf in new.items())
        if old.keys() != new.keys() or not all(kept):
            refuse("vmap can change the arrays that it maps over, but nothing else in their containers")
    return found


def _require_no_others(changed: Sequence[Cell], hidden: set[Base]) -> None:
    for cell in changed:
        if cell not in hidden:
            refuse(f"every example of vmap would write to {cell.name}, which is not mapped; map it, or return a value")
