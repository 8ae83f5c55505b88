"""`custom_jvp`, `custom_vjp` and `stop_gradient`.

Rules are traced only under a derivative, and only as deeply as there are derivatives around the call.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from zymase.api.derivatives.pairing import conforming, partners, skeletons, traced_tree
from zymase.api.places import places
from zymase.api.wrappers import Wrapper
from zymase.derive import custom
from zymase.errors import ZymaseError
from zymase.ir import build
from zymase.ir.copier import close_over, with_extents
from zymase.ir.core import Block, Type, Value, now
from zymase.trace import containers
from zymase.trace.context import Raised, refuse, trace, tracing
from zymase.trace.immutable import is_immutable
from zymase.trace.lists import plain
from zymase.trace.operands import layout_after, python_type, value_of
from zymase.trace.python.calls import call
from zymase.trace.python.optional import usable
from zymase.trace.sealed import Sealed, settled_tree
from zymase.trace.subfunction import derivative_depth, is_inexact, under_derivatives, without_rows
from zymase.trace.table import implements
from zymase.trace.values import Array, Traced, new_array, scalar

_Tree = TypeVar("_Tree")
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def _like(leaf: Any, value: Value) -> Any:
    """Wrap a value as the same kind of thing as `leaf`, with memory of its own."""
    if isinstance(leaf, Array):
        return new_array(value, layout_after(leaf))
    return scalar(value, python=bool(python_type(leaf)))


def _replacing(tree: Any, chosen: Callable[[Any], bool], values: Sequence[Value]) -> Any:
    rest = iter(values)
    return containers.adopt(containers.map_leaves(lambda x: _like(x, next(rest)) if chosen(x) else x, tree))


def stop_gradient(x: _Tree) -> _Tree:
    """Return a copy of an array, a number or a tree of them, which derivatives treat as a constant."""

    def stopped(leaf: Any) -> Any:
        if isinstance(leaf, Traced):
            return _like(leaf, custom.stop_gradient(leaf.read()))
        return leaf.copy("K") if isinstance(leaf, np.ndarray) else leaf

    copy: _Tree = containers.map_leaves(stopped, without_rows(plain(x)) if tracing() else x)
    return copy


def _is_output(leaf: Any) -> bool:
    return isinstance(leaf, Traced) or is_inexact(leaf)


class _Use:
    """One call of a function with rules, under a derivative. Its blocks take the inexact leaves of `primals`."""

    def __init__(self, name: str, primals: tuple[Any, ...]) -> None:
        self.name, self.primals, self.depth = name, without_rows(primals), derivative_depth()
        self.leaves = [x for x in containers.leaves(primals) if is_inexact(x)]
        self.operands = [value_of(x) for x in self.leaves]
        self.result: Any = None
        self.types: list[Type] = []
        self.viewed: dict[int, Array] = {}

    def stand_ins(self, params: Sequence[Value]) -> tuple[Any, ...]:
        copies: tuple[Any, ...] = _replacing(self.primals, is_inexact, params)
        return copies

    def block(self, types: Sequence[Type], body: Callable[..., Sequence[Value]], depth: int) -> Block:
        sealed = Sealed([Value(type) for type in types])
        with sealed.open() as block, under_derivatives(depth):
            block.results = body(*block.args)
        for cell in sealed.undo():
            refuse(f"{self.name} has a custom rule, so neither it nor the rule can change {cell.name} outside itself")
        if any(x.type.growable for x in block.captures()):
            refuse(f"{self.name} has a custom rule, so it cannot use a list that grew in a loop; make that an array")
        return block

    def primal(self, function: Callable[..., Any]) -> Block:
        def body(*params: Value) -> list[Value]:
            args, opened = self.stand_ins(params), now()
            copies, start = [x for x in containers.leaves(args) if is_inexact(x)], trace().journal.mark()
            result = plain(usable(function(*args)))
            if any(cell.born < opened for cell in trace().journal.changes(start)):
                refuse(f"{self.name} has a custom rule, so it must write to nothing but its own arrays")
            self.result = settled_tree(result, f"be returned by {self.name}", born_after=opened)
            originals = {x.base: leaf for x, leaf in zip(copies, self.leaves, strict=True) if isinstance(x, Array)}
            outputs = [x for x in containers.leaves(result) if _is_output(x)]
            for k, x in enumerate(outputs):
                for base in x.base.with_doubles() if isinstance(x, Array) else ():
                    if base.born < opened:
                        self.viewed[k] = originals.get(base, x)
            return list(map(value_of, outputs))

        block = self.block([x.type for x in self.operands], body, 0)
        self.types, inner = [x.type for x in block.results], set(block.values())
        if any(n in inner for type in self.types for n in type.run_time_extents):
            refuse(f"{self.name} has a custom rule, so the shape of its result must not depend on the data")
        return block

    def rule(self, types: Sequence[Type], body: Callable[..., Sequence[Value]]) -> Block:
        try:
            return self.block(types, body, self.depth - 1)
        except Raised:
            refuse(f"the rule of {self.name} always raises an error")

    def result_values(self, result: Any, label: str) -> list[Value]:
        """Read what a rule gives as the function's result."""
        found = [(place, place.get(result)) for place, leaf in places(self.result, label) if _is_output(leaf)]
        partners(skeletons([self.result], merge_repeats=False)[0], result, label)
        return [conforming(x, place.text, type) for (place, x), type in zip(found, self.types, strict=True)]

    def finish(self, values: Sequence[Value]) -> Any:
        result = _replacing(self.result, _is_output, values)
        outputs = [
            new for new, old in zip(*map(containers.leaves, (result, self.result)), strict=True) if _is_output(old)
        ]
        # A result that was a view of an argument is now a copy, so a write to either must not go unnoticed.
        for k, source in self.viewed.items():
            outputs[k].base.may_be(source.base.with_doubles(), None)
        return result


def _derivative_tree(primal: Any, values: Sequence[Value]) -> Any:
    return traced_tree(skeletons([primal], merge_repeats=False)[0], values)


def _derivative_values(primal: Any, given: Any, label: str, types: Sequence[Type]) -> list[Value]:
    """Read the tangents or cotangents of a tree. None stands for zero, in the place of a leaf or of a subtree."""
    (skeleton,) = skeletons([primal], merge_repeats=False)
    found = {slot.number: pair for slot, pair in partners(skeleton, without_rows(given), label, optional=True).items()}
    return [conforming(*found[k], type) if k in found else build.zeros(type) for k, type in enumerate(types)]


def _pair(result: Any, what: str) -> tuple[Any, Any]:
    result = plain(usable(result))
    if not isinstance(result, tuple | list) or len(result) != 2:
        refuse(what)
    return plain(usable(result[0])), plain(usable(result[1]))


def _inexact(types: Sequence[Type]) -> list[Type]:
    return [type for type in types if type.dtype.kind in "fc"]


def _closed_alike(*blocks: Block) -> tuple[list[Block], list[Value]]:
    """Make functions of blocks, which all take whatever any of them captures."""
    captured = with_extents(x for block in blocks for x in close_over(block)[1])
    return [close_over(block, captured)[0] for block in blocks], captured


class _WithRules(Wrapper):
    def __init__(self, fn: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        if not callable(fn):
            raise ZymaseError(f"only a function can have a custom rule, not a {type(fn).__name__}")
        numbers = nondiff_argnums if isinstance(nondiff_argnums, Sequence) else [None]
        if not all(isinstance(k, Integral) and not isinstance(k, bool) and k >= 0 for k in numbers):
            raise ZymaseError(f"nondiff_argnums must be a tuple of positions of arguments, not {nondiff_argnums!r}")
        super().__init__(fn)
        self._name, self._nondiff = getattr(fn, "__name__", "a function"), sorted(set(nondiff_argnums))
        self._rules: tuple[Callable[..., Any], ...] = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.traced(*args, **kwargs) if tracing() else self._function(*args, **kwargs)

    def _define(self, *rules: Callable[..., Any]) -> None:
        if tracing() and not self.made_in_trace:
            refuse(f"compiled code cannot change the rule of {self._name}; define it outside")
        if not all(map(callable, rules)):
            raise ZymaseError(f"the rule of {self._name} must be a function")
        self._rules = rules

    def _positional(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Spell out keywords and defaults, as the rules take every argument by position."""
        if isinstance(self._function, types.FunctionType):
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            for name, parameter in bound.signature.parameters.items():
                if parameter.default is not parameter.empty and is_immutable(parameter.default):
                    bound.arguments.setdefault(name, parameter.default)
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            refuse(f"{self._name} has a custom rule, so it must be able to take {next(iter(kwargs))} by position")
        if any(k >= len(args) for k in self._nondiff):
            refuse(f"nondiff_argnums={tuple(self._nondiff)} does not fit the {len(args)} arguments of {self._name}")
        return tuple(map(plain, args))

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.target()
        if not derivative_depth():
            return call(function, *args, **kwargs)
        if not (rules := self.seen("_rules")):
            refuse(f"{self._name} is a {type(self).__name__} with no rule; give it one")
        args = self._positional(args, kwargs)
        others = {k: containers.adopt(stop_gradient(args[k])) for k in self._nondiff}
        use = _Use(self._name, tuple(x for k, x in enumerate(args) if k not in others))

        def with_others(target: Callable[..., Any], *primals: Any) -> Any:
            rest = iter(primals)
            return call(target, *(others[k] if k in others else next(rest) for k in range(len(args))))

        mark = trace().journal.mark()
        try:
            primal = use.primal(functools.partial(with_others, function))
        except Raised:
            trace().journal.roll_back(mark)
            return call(function, *args)
        return use.finish(self._emit(use, primal, rules, tuple(others.values()), with_others))

    def _emit(
        self, use: _Use, primal: Block, rules: Sequence[Any], others: tuple[Any, ...], with_others: Callable[..., Any]
    ) -> Sequence[Value]:
        raise NotImplementedError


class custom_jvp(_WithRules):
    """A function whose derivative is a forward rule, which `defjvp` gives. Reverse mode transposes that rule.

    The arguments at `nondiff_argnums` are not differentiated, and the rule gets them first.
    """

    def defjvp(self, rule: _Rule) -> _Rule:
        """Set `rule(primals, tangents)`, which returns `(result, tangent)`."""
        self._define(rule)
        return rule

    def defjvps(self, *rules: Callable[..., Any] | None) -> None:
        """Set one `rule(tangent, result, *primals)` for each argument, or None. Their results are added up."""
        if self._nondiff:
            raise ZymaseError("defjvps cannot be used with nondiff_argnums; use defjvp")

        def summed(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Any, Any]:
            result, total = self(*primals), None
            for rule, tangent in zip(rules, tangents, strict=True):
                if rule is not None and tangent is not None:
                    term = rule(tangent, result, *primals)
                    total = term if total is None else total + term
            return result, total

        self._define(summed)

    def _emit(
        self, use: _Use, primal: Block, rules: Sequence[Any], others: tuple[Any, ...], with_others: Callable[..., Any]
    ) -> Sequence[Value]:
        count, label = len(use.operands), f"what the rule of {use.name} returns"

        def body(*params: Value) -> list[Value]:
            given = call(
                rules[0], *others, use.stand_ins(params[:count]), _derivative_tree(use.primals, params[count:])
            )
            result, tangent = _pair(given, f"the rule of {use.name} must return a pair: the result and its tangent")
            values = use.result_values(result, f"{label}[0]")
            return values + _derivative_values(use.result, tangent, f"{label}[1]", _inexact(use.types))

        (function, rule), captured = _closed_alike(primal, use.rule([x.type for x in use.operands] * 2, body))
        return custom.custom_jvp(use.name, function, lambda: rule, [*captured, *use.operands], len(captured))


class custom_vjp(_WithRules):
    """A function whose derivative is a pair of sweeps, which `defvjp` gives. Forward mode transposes the second.

    The arguments at `nondiff_argnums` are not differentiated, and the backward rule gets them first.
    """

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` returns `(result, residuals)`; `bwd(residuals, cotangent)` a cotangent for each argument."""
        self._define(fwd, bwd)

    def _emit(
        self, use: _Use, primal: Block, rules: Sequence[Any], others: tuple[Any, ...], with_others: Callable[..., Any]
    ) -> Sequence[Value]:
        types, kept = [x.type for x in use.operands], []

        def forward(*params: Value) -> list[Value]:
            given = with_others(rules[0], *use.stand_ins(params))
            result, residuals = _pair(given, f"the forward rule of {use.name} must return the result and the residuals")
            kept.append(residuals)
            return use.result_values(result, f"what the forward rule of {use.name} returns[0]")

        def backward(*params: Value) -> list[Value]:
            given = plain(usable(call(rules[1], *others, kept[0], _derivative_tree(use.result, params))))
            if not isinstance(given, tuple | list) or len(given) != len(use.primals):
                refuse(f"the backward rule of {use.name} must return a tuple of {len(use.primals)} cotangents")
            return _derivative_values(use.primals, given, f"what the backward rule of {use.name} returns", types)

        first = use.rule(types, forward)
        # Whatever the backward rule uses, it gets from the forward one, be that in the residuals or through a closure.
        second, residuals = close_over(use.rule(_inexact(use.types), backward))
        first.results = [*first.results, *residuals]
        (function, sweep), captured = _closed_alike(primal, first)
        return custom.custom_vjp(use.name, function, lambda: (sweep, second), [*captured, *use.operands], len(captured))


for _function in (stop_gradient, custom_jvp, custom_jvp.defjvp, custom_jvp.defjvps, custom_vjp, custom_vjp.defvjp):
    implements(_function)(_function)
