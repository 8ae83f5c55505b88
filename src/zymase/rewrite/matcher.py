"""Applies patterns to each op as it is rebuilt, then shares it and lifts it out of loops.

Operands are simplified before their users, and whatever a pattern emits is simplified in turn, so one
walk over the function is enough. Each op of the function pays for only a few such further firings, which keeps
the time linear even where patterns undo each other.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

from zymase.ir import ops
from zymase.ir.builder import Builder, current, fold
from zymase.ir.copier import Copier
from zymase.ir.core import Block, Effect, Op, OpDef, Value, as_value, now

Replacement: TypeAlias = "Value | int | Sequence[Value] | None"
Rule: TypeAlias = Callable[..., Replacement]
_Rule = TypeVar("_Rule", bound=Rule)

DEEPEST_CHAIN = 24
"""How many rules may be at work at once, each on what the one before it emits."""

FIRINGS_PER_OP = 2
_SPARE_FIRINGS = 1000

ELEMENTWISE = tuple(definition for definition in ops.TABLE.values() if isinstance(definition, ops.Elementwise))


@dataclasses.dataclass(frozen=True)
class Pattern:
    """A rule for some kinds of op. It emits and returns what replaces the op, or returns None.

    With `of`, it is tried only if the op's first operand has such a `source`, which is the rule's second argument.
    It is `unsafe` if it can change a NaN, an infinity or the sign of a zero, or move a result by more than rounding.
    One that is not `default` runs only when a pipeline names it.
    """

    name: str
    summary: str
    roots: tuple[OpDef, ...]
    rule: Rule
    of: tuple[OpDef, ...] = ()
    unsafe: bool = False
    default: bool = True


PATTERNS: dict[str, Pattern] = {}


def pattern(
    *roots: OpDef, of: OpDef | tuple[OpDef, ...] = (), unsafe: bool = False, default: bool = True
) -> Callable[[_Rule], _Rule]:
    """Register a rule under its function's name, with the first line of its docstring as a summary.

    A rule that takes the keyword `unsafe` is registered again, as NAME_unsafe, with that set.
    """

    def register(rule: _Rule) -> _Rule:
        name, summary = rule.__name__, (rule.__doc__ or "").partition("\n")[0]
        plain = Pattern(name, summary, roots, rule, of if isinstance(of, tuple) else (of,), unsafe, default)
        PATTERNS[name] = plain
        if "unsafe" in inspect.signature(rule).parameters:
            PATTERNS[f"{name}_unsafe"] = dataclasses.replace(
                plain,
                name=f"{name}_unsafe",
                summary=f"As `{name}`, for any floats.",
                rule=functools.partial(rule, unsafe=True),
                unsafe=True,
            )
        return rule

    return register


def rewrite(function: Block, patterns: Iterable[Pattern], fired: Counter[str] | None = None) -> Block:
    """Apply the patterns, of which an op tries the earlier ones first. `fired` counts their firings."""
    matcher = _Matcher(patterns, Counter() if fired is None else fired)
    return _Walk(function, matcher).copy_function(function, matcher)


# What a rule may ask


def _matcher() -> _Matcher:
    return cast(_Matcher, current())


def source(value: Value, *definitions: OpDef) -> Op | None:
    """Return the op that made `value`, if it is of one of the given kinds and a rule may read its operands now.

    After a write it may not: to read an older version of the array that was written would force a copy.
    """
    op = value.op
    return op if op and op.definition in definitions and value.serial >= _matcher().last_write else None


def is_only_use(value: Value) -> bool:
    """Tell whether the op at hand is the only user of `value`, and runs as often. Only costs may depend on this."""
    matcher = _matcher()
    return matcher.users[value] <= 1 and matcher.depth.get(value, 0) == len(matcher.scopes) - 1


def is_in_a_loop(value: Value) -> bool:
    """Tell whether a value in reach is computed again on each trip of a loop."""
    matcher = _matcher()
    return any(scope.repeats for scope in matcher.scopes[: matcher.depth.get(value, 0) + 1])


def equal_op(op: Op) -> Op | None:
    """Return an earlier op that is the same as `op` and is in reach."""
    return None if op.regions or op.effect is Effect.EXTERNAL else _matcher().available(op)


def keep(op: Op) -> Sequence[Value]:
    """Emit the op at hand as it is, for a rule that replaces only some of its results."""
    return _matcher().place(op)


class _Walk(Copier):
    """Tells the matcher how many users each value has, and where a loop may start to write."""

    def __init__(self, function: Block, matcher: _Matcher) -> None:
        super().__init__()
        self.matcher, self.users = matcher, Counter(function.results)
        self.users.update(x for op in function.walk() for x in set(op.operands) if x.shape)
        self.users.update(x for op in function.walk() for region in op.regions for x in region.results)

    def copy_op(self, op: Op) -> None:
        if op.definition in ops.LOOPS and any(x.shape for x in op.operands):
            self.matcher.last_write = now()
        operands = self.all(op.operands)
        for old, new in zip(op.results, self.rebuild(op, operands), strict=True):
            self.new[old] = new
            if new.shape:
                self.matcher.users[new] += self.users[old] - (new in operands)


class _Matcher(Builder):
    def __init__(self, patterns: Iterable[Pattern], fired: Counter[str]) -> None:
        super().__init__()
        self.patterns, self.fired = list(patterns), fired
        self.candidates: dict[tuple[OpDef, OpDef | None], list[Pattern]] = {}
        self.depth: dict[Value, int] = {}
        self.users = Counter[Value]()
        self.last_write = 0
        self.chain, self.allowance = 0, _SPARE_FIRINGS

    @contextmanager
    def region(self, args: Sequence[Value] = (), **options: Any) -> Iterator[Block]:
        self.depth.update(dict.fromkeys(args, len(self.scopes)))
        with super().region(args, **options) as block:
            yield block

    def emit(
        self,
        definition: OpDef,
        operands: Sequence[Value],
        attrs: Mapping[str, Any],
        regions: tuple[Block, ...] = (),
    ) -> Sequence[Value]:
        op = Op(definition, tuple(operands), attrs, regions, self.position)
        if not self.chain:
            self.allowance += FIRINGS_PER_OP
        elif isinstance(definition, ops.Elementwise) and not op.results[0].shape and (folded := fold(op)):
            return folded
        if self.allowance > 0 and self.chain < DEEPEST_CHAIN and (replacement := self._replace(op)) is not None:
            return [as_value(replacement)] if isinstance(replacement, Value | int) else replacement
        return self.place(op)

    def place(self, op: Op) -> Sequence[Value]:
        depth = self._outermost_depth(op)
        if op.regions or op.effect is Effect.EXTERNAL:
            self.scopes[depth].block.ops.append(op)
        elif (shared := self.share(op, self.scopes[depth])) is not op:
            return shared.results
        if op.definition in ops.WRITES:
            self.last_write = op.results[0].serial
        if depth:
            self.depth.update(dict.fromkeys(op.results, depth))
        return op.results

    def _replace(self, op: Op) -> Replacement:
        inner = op.operands[0].op if op.operands else None
        key = op.definition, inner.definition if inner and op.operands[0].serial >= self.last_write else None
        if key not in self.candidates:
            self.candidates[key] = [p for p in self.patterns if key[0] in p.roots and (not p.of or key[1] in p.of)]
        # A rule for a loop or a branch copies its body, whose ops count as the function's own.
        chain, self.chain = self.chain, 0 if op.regions else self.chain + 1
        self.allowance -= 1
        try:
            for each in self.candidates[key]:
                replacement = each.rule(op, inner) if each.of else each.rule(op)
                if replacement is not None:
                    self.fired[each.name] += 1
                    return replacement
            self.allowance += 1
            return None
        finally:
            self.chain = chain

    def _outermost_depth(self, op: Op) -> int:
        """Find how far out `op` can go. It leaves loops that do not affect it, but never a branch."""
        here = depth = len(self.scopes) - 1
        if not self.scopes[here].repeats:
            return here
        needs = max((self.depth.get(value, 0) for value in op.inputs), default=0)
        while depth > needs and self.scopes[depth].repeats:
            depth -= 1
        return depth if depth < here and self._can_run_early(op) else here

    def _can_run_early(self, op: Op) -> bool:
        if op.definition is ops.SLICE and not op.operands[0].type.growable:
            return self.ranges.inside(ops.window_of(op), op.operands[0].shape)
        if op.definition is ops.RESHAPE:
            # With run-time extents, a check in the loop may be all that makes the two sizes equal.
            return not (op.result.type.run_time_extents or op.operands[0].type.run_time_extents)
        return op.effect is Effect.NONE
