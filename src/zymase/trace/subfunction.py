"""Traces a call into a function of its own, for a derivative to be taken of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from zymase.ir.copier import close_over, inline, with_extents
from zymase.ir.core import Block, Constant, Extent, Type, Value, as_extent, now
from zymase.trace import containers
from zymase.trace.choices import Choice, choice
from zymase.trace.containers import adopt, map_leaves
from zymase.trace.context import Poison, refuse, store, trace
from zymase.trace.flow.join import Maybe
from zymase.trace.host import Deferred
from zymase.trace.items import Field
from zymase.trace.journal import Cell
from zymase.trace.lists import Rows, plain
from zymase.trace.operands import dtype_of, is_scalar, python_type, value_of
from zymase.trace.python.calls import call
from zymase.trace.python.optional import usable
from zymase.trace.values import Array, Base, Scalar, scalar

_DEPTH: ContextVar[int] = ContextVar("derivative depth", default=0)


def derivative_depth() -> int:
    """Return how many times the code that is being traced will be differentiated."""
    return _DEPTH.get()


@contextmanager
def under_derivatives(depth: int) -> Iterator[None]:
    token = _DEPTH.set(depth)
    try:
        yield
    finally:
        _DEPTH.reset(token)


def is_inexact(leaf: object) -> bool:
    return (isinstance(leaf, Array) or is_scalar(leaf)) and dtype_of(leaf).kind in "fc"


def without_rows(tree: Any) -> Any:
    for leaf in containers.leaves(tree):
        if isinstance(leaf, Rows):
            leaf.cannot("be differentiated; make it an array").refuse()
        if isinstance(leaf, Choice) and any(containers.owned(option) for _, option in leaf.options):
            leaf.known()
        usable(leaf)
    return tree


@dataclass
class Subfunction:
    """`function` takes `operands`, of which the last `input_count` are the marked leaves.

    Its first `output_count` results are the inexact leaves of the part of the result that was asked for.
    `finish` takes all its results, makes the call's writes, and returns what the call returned.
    """

    function: Block
    operands: list[Value]
    input_count: int
    output_count: int
    finish: Callable[[Sequence[Value]], Any]

    @property
    def inputs(self) -> list[Value]:
        return self.operands[len(self.operands) - self.input_count :]


def distinct_inexact(tree: Any) -> list[Any]:
    """List the inexact leaves of a tree, and an array that it holds twice only once."""
    found = (leaf for leaf in containers.leaves(tree) if is_inexact(leaf))
    return list({id(leaf) if isinstance(leaf, Array) else object(): leaf for leaf in found}.values())


def map_inexact(tree: Any, replacements: Sequence[Any], other: Callable[[Any], Any], *, in_place: bool = False) -> Any:
    """Replace the leaves that `distinct_inexact` lists, and apply `other` to the rest."""
    rest, arrays = iter(replacements), dict[int, Any]()

    def replaced(leaf: Any) -> Any:
        if not isinstance(leaf, Array) or not is_inexact(leaf):
            return next(rest) if is_inexact(leaf) else other(leaf)
        return arrays[id(leaf)] if id(leaf) in arrays else arrays.setdefault(id(leaf), next(rest))

    return adopt(map_leaves(replaced, tree, in_place=in_place))


def isolate(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any], marked: Sequence[int], part: Callable[[Any], Any]
) -> Subfunction:
    """Trace a call in which the inexact leaves of the `marked` arguments are parameters.

    The function sees stand-ins for those, so that other references to the same objects do not vary with
    them. It sees the objects themselves only where it writes to them.
    """
    journal, written = trace().journal, set[Cell]()
    while True:
        mark, attempt = journal.mark(), _Attempt(written)
        with attempt.region(mark) as block, under_derivatives(derivative_depth() + 1):
            given = [attempt.stand_in(without_rows(plain(x))) if k in marked else x for k, x in enumerate(args)]
            start = journal.mark()
            result = plain(usable(call(function, *given, **kwargs)))
            changes = journal.changes(start)
            found = {original for cell, original in attempt.originals.items() if cell in changes or original in changes}
            if found <= written:
                outputs = [value_of(leaf) for leaf in containers.leaves(without_rows(part(result))) if is_inexact(leaf)]
                return attempt.close(block, outputs, result, list(journal.changes(mark)))
        journal.roll_back(mark)
        written |= found


class _Attempt:
    def __init__(self, written: set[Cell]) -> None:
        self.written = written
        self.opened = now()
        self.params: list[Value] = []
        self.operands: list[Value] = []
        self.originals: dict[Cell, Cell] = {}
        self.leaves: dict[int, tuple[Any, Any]] = {}
        self.marked_in_place: list[Array] = []

    @contextmanager
    def region(self, mark: int) -> Iterator[Block]:
        """Open the function's block. A call that always raises has no derivative, but what it did first counts."""
        trace().builder.stop_watching()
        try:
            with trace().builder.region() as block:
                yield block
        except Exception:
            trace().journal.roll_back(mark)
            inline(Block(self.params, block.ops), self.operands)
            raise

    def stand_in(self, tree: Any) -> Any:
        objects = trace().objects
        cells = [objects[id(node)] for node in containers.nodes(tree) if id(node) in objects]
        in_place = not self.written.isdisjoint(cells)
        copy = map_inexact(tree, list(map(self._leaf, distinct_inexact(tree))), lambda leaf: leaf, in_place=in_place)
        copies = (objects[id(node)] for node in containers.nodes(copy) if id(node) in objects)
        self.originals.update(zip(copies, cells, strict=True))
        return copy

    def _leaf(self, leaf: Any) -> Any:
        if isinstance(leaf, Array) and any(other.base is leaf.base for other in self.marked_in_place):
            refuse("two differentiated arrays share memory that the function writes; pass a copy of one")
        builder = trace().builder
        with builder.within(builder.scopes[:-1]):
            self.operands.append(value_of(leaf))
        self.params.append(param := Value(self.operands[-1].type))
        if not isinstance(leaf, Array):
            twin: Any = Scalar(param, python=bool(python_type(leaf)))
        elif leaf.base in self.written:
            self.marked_in_place.append(leaf)
            replace(leaf, writable=True).write(param)
            return leaf
        else:
            twin = replace(leaf, base=Base(param), steps=())
            self.originals[twin.base] = leaf.base
        self.leaves[id(twin)] = twin, leaf
        return twin

    def _outer(self, cells: list[Cell]) -> list[Cell]:
        """Leave out the cells born in the call, after which no outer array may rely on them for its value."""
        outer = [cell for cell in cells if cell.born < self.opened]
        for cell in outer:
            if isinstance(cell, Base):
                cell.recover()
        for cell in set(cells).difference(outer):
            if isinstance(cell, Base):
                cell.forget_origins()
        return outer

    def close(self, block: Block, outputs: list[Value], result: Any, cells: list[Cell]) -> Subfunction:
        cells = self._outer(cells)
        escaping: dict[Value, Value] = {}
        mark = trace().journal.mark()
        self._relocate(result, cells, lambda value: escaping.setdefault(value, value))
        trace().journal.roll_back(mark)
        inner = {*block.values(), *self.params}
        extras = [value for value in with_extents([*outputs, *escaping]) if value in inner]
        block.args, block.results = self.params, [*outputs, *extras]
        function, outer = close_over(block)

        def finish(results: Sequence[Value]) -> Any:
            new = dict(zip(block.results, results, strict=True))
            return self._relocate(result, cells, lambda value: new.get(value, value))

        return Subfunction(function, [*outer, *self.operands], len(self.params), len(outputs), finish)

    def _relocate(self, result: Any, cells: list[Cell], move: Callable[[Value], Value]) -> Any:
        """Swap each IR value in the result and in the changed cells for another."""
        moved_bases: set[Base] = set()
        done: dict[int, tuple[Any, Any]] = dict(self.leaves)

        def extent(n: Extent) -> Extent:
            return n if isinstance(n, int | Constant) else as_extent(move(n))

        def base(old: Base) -> Base:
            if old not in moved_bases and not isinstance(old.content, Poison):
                moved_bases.add(old)
                if (content := move(old.content)) is not old.content:
                    store(old, content)
            return old

        def leaf(x: Any) -> Any:
            if id(x) not in done:
                done[id(x)] = x, moved(x)
            return done[id(x)][1]

        def moved(x: Any) -> Any:
            if isinstance(x, Scalar) and x.really:
                return Scalar(move(x.value), really={kind: move(flag) for kind, flag in x.really.items()})
            if isinstance(x, Scalar) and move(x.value) is not x.value:
                return scalar(move(x.value), python=x.python)
            if isinstance(x, Array):
                steps, extents = tuple(step.renamed(extent) for step in x.steps), tuple(map(extent, x.extents))
                base(x.base)
                return x if (steps, extents) == (x.steps, x.extents) else replace(x, steps=steps, extents=extents)
            if isinstance(x, Rows):
                kind = x.kind
                if isinstance(kind, Field):
                    kind = kind._replace(row=Type(kind.row.dtype, tuple(map(extent, kind.row.shape))))
                return replace(x, base=base(x.base), kind=kind, length=extent(x.length), first=extent(x.first))
            if isinstance(x, Choice):
                return choice(move(x.code), map_leaves(leaf, x.options, in_place=True))
            if isinstance(x, Maybe):
                return Maybe(move(x.present), map_leaves(leaf, x.value, in_place=True), x.absent)
            if isinstance(x, Deferred) and x.born > self.opened:
                args, kwargs = map_leaves(leaf, (x.args, x.kwargs))
                return replace(x, args=args, kwargs=kwargs)
            return x

        variables = [cell for cell in cells if not isinstance(cell, Base | containers.ContainerCell)]
        changed = [cell.container for cell in cells if isinstance(cell, containers.ContainerCell)]
        result, contents, _ = map_leaves(
            leaf, (result, tuple(cell.get() for cell in variables), tuple(changed)), in_place=True
        )
        trace().journal.apply(dict(zip(variables, contents, strict=True)))
        for cell in cells:
            if isinstance(cell, Base):
                base(cell)
        return result
