"""Traces a loop's body with a symbolic counter, until what it carries has stopped changing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from zymase.errors import located
from zymase.ir import build, ops
from zymase.ir.core import BOOL, INDEX, Block, Constant, Counter, Extent, Type, Value, as_value
from zymase.ir.remarks import Topic, remark
from zymase.trace.concrete import concrete, dependence
from zymase.trace.context import Refusal, Remedy, Site, refusal, store, trace
from zymase.trace.flow.branches import branch, raise_at_run_time
from zymase.trace.flow.crossing import Crossing
from zymase.trace.flow.number_form import Number
from zymase.trace.journal import Cell
from zymase.trace.operands import value_of
from zymase.trace.values import Base, Scalar, scalar

MOST_UNROLLED = 2000

# A loop this short is unrolled if its arrays change shape, as the levels of a multigrid cycle do.
_FEW_TRIPS = 16

Body: TypeAlias = Callable[[Any], Any]
"""Traces one iteration, and returns whether to go on: a bool, plain or traced."""


def loop(site: Site, limit: Extent, body: Body, go: Any = True) -> None:
    """Run `body` on each count below `limit`, for as long as `go` and then its results are true."""
    active = trace()
    if go is False or active.builder.ranges.at_most(limit, 0):
        return
    if active.uses(site, Remedy.STATIC) and not active.uses(site, Remedy.ROLL):
        _unroll_counts(site, limit, body, go)
    elif limit == 1 or active.uses(site, Remedy.PEEL):

        def first_then_rest() -> None:
            more = body(0)
            if limit != 1:
                _Rolled(
                    site,
                    limit if limit == ops.NO_LIMIT else build.difference(limit, 1),
                    lambda count: body(build.total(count, 1)),
                ).emit(more)

        starts = go if limit == ops.NO_LIMIT else scalar(build.both(build.lt(0, limit), value_of(go)), python=True)
        branch((site, "starts"), starts, first_then_rest)
    else:
        _Rolled(site, limit, body).emit(go)


def _cannot_unroll(site: Site, problem: str) -> NoReturn:
    """Start again with the loop rolled, as what asked to unroll it may have a slower way."""
    hints, error = trace().hints, refusal(f"this loop cannot stay a loop, and {problem}")
    if cause := hints.first_refusal:
        error = located(Refusal(f"{cause.args[0]} (and the loop cannot be unrolled: {problem})"), cause.position)
    hints.cannot_unroll = error
    trace().retry(site, (Remedy.ROLL,), error)


def _unroll_counts(site: Site, limit: Extent, body: Body, go: Any) -> None:
    def known(value: Value) -> Any:
        if dependence(value).on_data:
            _cannot_unroll(site, "the number of its iterations depends on the data")
        return concrete(value, "the length of this loop", trace().hints.first_refusal).item()

    def decided(more: Any) -> bool:
        return bool(known(more.value) if isinstance(more, Scalar) else more)

    cause = trace().hints.first_refusal
    reason = f"in line {cause.position.users_own().line}, {cause.args[0]}" if cause and cause.position else "it must"
    if limit == ops.NO_LIMIT:
        unroll(site, range(ops.NO_LIMIT if decided(go) else 0), lambda count: decided(body(count)), reason)
    elif (trips := known(as_value(limit))) <= MOST_UNROLLED:
        unroll(site, range(trips), body, reason)
    else:
        _cannot_unroll(site, f"it has more than {MOST_UNROLLED} iterations")


def unroll(site: Site, items: Iterable[Any], body: Body, reason: str = "it runs over a Python container") -> None:
    """Run `body` on each item. Once it may have stopped, each later run is under a branch."""
    remark(Topic.UNROLLED, trace().builder.position, reason)
    go = Cell("the loop's condition", True)
    for count, item in enumerate(items):
        if count == MOST_UNROLLED:
            _cannot_unroll(site, f"it has more than {MOST_UNROLLED} iterations")
        branch((site, "goes on"), go.get(), lambda: store(go, body(item)))  # noqa: B023
        if go.get() is False:
            break


@dataclass
class _Attempt:
    block: Block
    go: Any
    dtypes: dict[object, set[object]]
    kinds_hold: bool = True


class _Rolled:
    def __init__(self, site: Site, limit: Extent, body: Body) -> None:
        self.site, self.limit, self.body = site, as_value(limit), body
        is_short = isinstance(limit, int) and limit <= _FEW_TRIPS and not trace().uses(site, Remedy.ROLL)
        elastic = trace().uses(site, Remedy.PEEL) and not is_short
        self.crossing = Crossing(site, (Remedy.PEEL, Remedy.STATIC), elastic=elastic)

    def emit(self, go: Any) -> None:
        if go is False:
            return
        remark(Topic.ROLLED, trace().builder.position)
        crossing = self.crossing
        attempts: list[_Attempt] = []
        while True:
            crossing.widen(crossing.forms)
            initial, sharing = crossing.flatten(), crossing.sharing
            attempt, settled = self._attempt(initial, first=not attempts)
            attempts.append(attempt)
            if settled and crossing.sharing == sharing:
                break
        self._peel_if_types_matter(attempts[0], attempt)
        if go is True and attempt.go is True:
            crossing.rebuild(self._emit_for(attempt.block, initial))
        else:
            crossing.rebuild(self._emit_while(attempt.block, initial, value_of(go), value_of(attempt.go)))
        # The variables that held swapped arrays may not outlive this loop by long.
        origins = {origin for base in crossing.join.built.values() if isinstance(base, Base) for origin in base.origins}
        for cell in crossing.forms:
            if isinstance(cell, Base) and cell in origins:
                cell.recover()

    def _emit_for(self, block: Block, initial: list[Value]) -> list[Value]:
        results = trace().builder.emit(ops.FOR, [self.limit, *initial], {}, (block,))
        self.crossing.claim(results)
        # A count, such as the length of a list, may become a shape. So it is worked out where it can be.
        gains = map(_constant_gain, block.args[1:], block.results)
        return [
            result if gain is None else as_value(build.total(start, (gain, build.greatest(self.limit, 0))))
            for start, gain, result in zip(initial, gains, results, strict=True)
        ]

    def _emit_while(self, block: Block, initial: list[Value], starts: Value, goes_on: Value) -> list[Value]:
        counter, *carried = block.args
        body = Block([counter, Value(Type(BOOL)), *carried], block.ops, [goes_on, *block.results])
        _, *results, _ = trace().builder.emit(ops.WHILE, [self.limit, starts, *initial], {}, (body,))
        self.crossing.claim(results)
        return results

    def _attempt(self, initial: list[Value], *, first: bool) -> tuple[_Attempt, bool]:
        """Trace the body once, and tell whether the cells came out as they went in."""
        active, crossing = trace(), self.crossing
        journal, log_start = active.journal, len(active.dtype_log)
        counter, carried = Counter(self.limit), [Value(type) for type in crossing.types()]
        crossing.claim([*carried, counter], initial)
        mark = journal.mark()
        try:
            with active.builder.region([counter, *carried], repeats=True) as block:
                crossing.rebuild(carried)
                attempt = _Attempt(block, self._run_body(counter, first=first), defaultdict(set))
                changes = journal.changes(mark)
                journal.roll_back(mark)
                crossing.start_from(changes)
                journal.apply(changes)
                settled = not crossing.widen(crossing.forms)
                if settled:
                    block.results = crossing.flatten()
                    numbers = ((cell, form) for cell, form in crossing.forms.items() if isinstance(form, Number))
                    attempt.kinds_hold = all(form.is_exactly(cell.get()) for cell, form in numbers)
        finally:
            journal.roll_back(mark)
        for node, dtype in active.dtype_log[log_start:]:
            attempt.dtypes[node].add(dtype)
        active.dtype_log[log_start:] = ((node, x) for node, dtypes in attempt.dtypes.items() for x in dtypes if settled)
        return attempt, settled

    def _run_body(self, counter: Counter, *, first: bool) -> Any:
        journal = trace().journal
        mark = journal.mark()
        try:
            return self.body(counter)
        except Exception as error:
            raise_at_run_time(error)
            if not first:
                # The first attempt did not raise, so some iterations may be fine.
                problem = refusal(f"this raises {error!r} once the types in the loop have changed")
                trace().retry(self.site, self.crossing.join.remedies, problem)
            journal.roll_back(mark)
            return True

    def _peel_if_types_matter(self, first: _Attempt, last: _Attempt) -> None:
        """A number that starts as `0.0` may be carried as a float32, if the first iteration cannot tell."""
        differ = any(first.dtypes[node] != last.dtypes[node] for node in first.dtypes.keys() & last.dtypes.keys())
        if differ or not last.kinds_hold:
            trace().try_next(self.site, (Remedy.PEEL,))


def _constant_gain(before: Value, after: Value) -> int | None:
    """Return how much an iteration adds to an integer, if that is always the same."""
    gain = 0
    while after is not before:
        step = after.made_by(ops.ADD)
        if not (step and after.type == Type(INDEX) and isinstance(step.operands[1], Constant)):
            return None
        after, gain = step.operands[0], gain + int(step.operands[1].data)
    return gain or None
