"""Functions whose derivatives the user has written.

Each is an opaque call with a body, which takes its place after the last derivative. Rules are made on demand,
as a rule may call its own function. The first `fixed` operands of a call must have no tangent.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from zymase.derive import forward, reverse
from zymase.derive.batching import batch, inline_batched, varying_results
from zymase.derive.rules.forward import FLAT, Tangents, dense
from zymase.errors import ZymaseError, located
from zymase.ir import build, ops, stacks
from zymase.ir.analysis import downstream, influences
from zymase.ir.builder import Builder, current
from zymase.ir.copier import Copier, close_over, inline, types_given
from zymase.ir.core import Block, Effect, Extent, Op, Type, Value
from zymase.ir.inlining import inline_calls

Together: TypeAlias = tuple[Sequence[Value], Tangents]


def stop_gradient(x: Value) -> Value:
    return build.emit(ops.STOP_GRADIENT, x) if x.kind in "fc" else x


def custom_jvp(
    name: str, function: Block, rule: Callable[[], Block], operands: Sequence[Value], fixed: int = 0
) -> Sequence[Value]:
    """Emit a call of `function`, whose derivative is `rule()`.

    That takes the operands, then a tangent for each inexact one that is not fixed. It gives the results, then
    a tangent for each inexact one.
    """
    return _call(_CustomJvp(name, function, fixed, rule), operands)


def custom_vjp(
    name: str, function: Block, rules: Callable[[], tuple[Block, Block]], operands: Sequence[Value], fixed: int = 0
) -> Sequence[Value]:
    """Emit a call of `function`, whose two sweeps are `rules()`.

    The first takes the operands, and gives the results and then the residuals. The second takes the residuals, then
    a cotangent for each inexact result, and gives one for each inexact operand that is not fixed.
    """
    return _call(_CustomVjp(name, function, fixed, rules), operands)


def _call(callee: ops.Opaque, operands: Sequence[Value]) -> Sequence[Value]:
    return stacks.emit(ops.CALL, *operands, callee=callee)


def _inexact(values: Sequence[Value], start: int = 0) -> list[int]:
    return [k for k, x in enumerate(values) if k >= start and x.kind in "fc"]


def _spread(values: Sequence[Value], places: Sequence[int], count: int) -> Tangents:
    found = dict(zip(places, values, strict=True))
    return [found.get(k) for k in range(count)]


def _effect_of(function: Block) -> Effect:
    return max((op.effect for op in function.ops), default=Effect.NONE)


class _Defined(ops.Opaque):
    """An opaque that is differentiated and batched as its body is, unless a subclass knows better."""

    def __init__(self, name: str, function: Block, fixed: int) -> None:
        self.name, self.function, self.fixed, self.effect = name, function, fixed, _effect_of(function)

    @property
    def body(self) -> Block:
        return self.function

    def result_types(self, *operands: Value) -> list[Type]:
        results, params = self.function.results, self.function.args
        if any(x.type.growable or not set(params).issuperset(x.type.run_time_extents) for x in results):
            raise ZymaseError(f"{self.name} has a custom rule, so the shape of its result must not depend on the data")
        return types_given(results, params, operands)

    def with_tangents(self, operands: Sequence[Value], tangents: Tangents) -> Together:
        count, outputs = len(self.body.results), _inexact(self.body.results)
        jvp = forward.jvp(self.body, [k for k, tangent in enumerate(tangents) if tangent], outputs)
        values = inline(jvp, [*operands, *filter(None, tangents)])
        return values[:count], _spread(values[count:], outputs, count)

    def batched(self, operands: Sequence[Value], mapped: Sequence[bool], size: Extent) -> Sequence[Value] | None:
        return inline_batched(self.body, operands, mapped, size)


# Linear functions


def _pull_back(name: str, function: Block, fixed: Sequence[Value], cotangents: Sequence[Value]) -> list[Value]:
    """Emit the transpose of a function that is linear in all its arguments after the `fixed` ones."""
    inputs, count = range(len(fixed), len(function.args)), len(function.results)
    linear = forward.dependants(function, function.args[len(fixed) :])
    function = inline_calls(function, lambda op: not linear.isdisjoint(op.operands))
    jvp = forward.jvp(function, inputs, range(count))
    _require_linear(name, function, jvp, inputs)
    sweeps = reverse.split(jvp, len(inputs), count)
    zeros = map(build.zeros, types_given(function.args[len(fixed) :], function.args[: len(fixed)], fixed))
    return inline(sweeps.backward, [*inline(sweeps.forward, [*fixed, *zeros])[count:], *cotangents])


def _require_linear(name: str, function: Block, jvp: Block, inputs: Sequence[int]) -> None:
    """A function is linear if it decides nothing from its inputs, and its derivative does not depend on them."""

    def decides(op: Op) -> bool:
        is_flat = op.definition in FLAT or any(x.kind not in "fc" for x in op.results)
        return is_flat and not op.regions and op.definition is not ops.LENGTH

    moving = forward.dependants(jvp, [jvp.args[k] for k in inputs])
    both = moving & forward.dependants(jvp, jvp.args[len(function.args) :])
    for op in jvp.walk():
        if (decides(op) and not moving.isdisjoint(op.operands)) or not (op.regions or both.isdisjoint(op.results)):
            raise located(ZymaseError(f"{name} is not linear, so it cannot be run in the other direction"), op.position)


class _Linear(_Defined):
    """A function that is linear in its operands after the `fixed` ones, as a forward rule is in the tangents."""

    def transpose(self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Tangents) -> Tangents:
        seeds = [ct or build.zeros(type) for ct, type in zip(cotangents, self.result_types(*operands), strict=True)]
        return [None] * self.fixed + [*self._transposed(operands[: self.fixed], seeds)]

    def _transposed(self, fixed: Sequence[Value], seeds: Sequence[Value]) -> list[Value]:
        return _pull_back(self.name, self.function, fixed, seeds)


class _Transposed(_Linear):
    """The linear function whose transpose is a backward rule."""

    @functools.cached_property
    def body(self) -> Block:
        copier = Copier()
        residuals = copier.parameters(self.function.args[: self.fixed])
        tangents = [Value(copier.type(x.type)) for x in self.function.results]
        return Builder().function(
            [*residuals, *tangents], lambda *_: _pull_back(self.name, self.function, residuals, tangents)
        )

    def result_types(self, *operands: Value) -> list[Type]:
        params = self.function.args
        return types_given(params[self.fixed :], params[: self.fixed], operands[: self.fixed])

    def _transposed(self, fixed: Sequence[Value], seeds: Sequence[Value]) -> list[Value]:
        return inline(self.function, [*fixed, *seeds])


# Custom rules


class _Custom(_Defined):
    def _given(self, operands: Sequence[Value], tangents: Tangents) -> list[Value]:
        """Return the tangents that the rules are about."""
        if any(tangents[: self.fixed]):
            raise ZymaseError(
                f"the custom rule of {self.name} has no derivative for a value that is not among its differentiable "
                "arguments; pass that as an argument, or through stop_gradient"
            )
        return [dense(tangents[k], operands[k]) for k in _inexact(operands, self.fixed)]

    def _paired(self, results: Sequence[Value], tangents: Sequence[Value]) -> Together:
        return results, _spread(tangents, _inexact(results), len(results))


class _CustomJvp(_Custom):
    def __init__(self, name: str, function: Block, fixed: int, rule: Callable[[], Block]) -> None:
        super().__init__(name, function, fixed)
        self.rule = functools.cache(rule)

    def with_tangents(self, operands: Sequence[Value], tangents: Tangents) -> Together:
        given, rule, count = self._given(operands, tangents), self.rule(), len(self.function.results)
        primal, linear = _separated(rule, len(operands), count)
        linear, residuals = close_over(linear)
        copier, position = Copier(), current().position
        results = copier.copy_block(primal, [*operands, *(build.zeros(x.type) for x in given)])
        current().position = position
        callee = _Linear(f"the tangent that the rule of {self.name} gives", linear, len(residuals))
        return self._paired(results, _call(callee, [*copier.all(residuals), *given]))

    def batched(self, operands: Sequence[Value], mapped: Sequence[bool], size: Extent) -> Sequence[Value] | None:
        if isinstance(size, Value):
            return None
        flags = [*mapped, *(mapped[k] for k in _inexact(operands, self.fixed))]
        function = batch(self.function, mapped, size)
        return custom_jvp(self.name, function, lambda: batch(self.rule(), flags, size), operands, self.fixed)


def _separated(rule: Block, operand_count: int, result_count: int) -> tuple[Block, Block]:
    """Split a forward rule into a primal part, and a part for the tangents that captures from it.

    A loop that computes a primal and a tangent together goes into both.
    """
    moving = downstream(rule.args[operand_count:], (edge for op in rule.walk() for edge in influences(op)))
    primal, needed = list[Op](), set(rule.results[:result_count])
    for op in reversed(rule.ops):
        if moving.isdisjoint(op.inputs) or any(x in needed or x not in moving for x in op.results):
            primal.append(op)
            needed.update(op.inputs)
    linear = [op for op in rule.ops if not moving.isdisjoint(op.inputs) or any(x.type.growable for x in op.results)]
    return (
        Block(rule.args, primal[::-1], rule.results[:result_count]),
        Block(rule.args[operand_count:], linear, rule.results[result_count:]),
    )


class _CustomVjp(_Custom):
    def __init__(self, name: str, function: Block, fixed: int, rules: Callable[[], tuple[Block, Block]]) -> None:
        super().__init__(name, function, fixed)
        self.rules = functools.cache(rules)

    def with_tangents(self, operands: Sequence[Value], tangents: Tangents) -> Together:
        given, (first, second), count = self._given(operands, tangents), self.rules(), len(self.function.results)
        values = inline(first, operands)
        callee = _Transposed(f"the backward rule of {self.name}", second, len(values) - count)
        return self._paired(values[:count], _call(callee, [*values[count:], *given]))

    def batched(self, operands: Sequence[Value], mapped: Sequence[bool], size: Extent) -> Sequence[Value] | None:
        if isinstance(size, Value):
            return None
        flags = [mapped[k] for k in _inexact(operands, self.fixed)]

        def rules() -> tuple[Block, Block]:
            (first, second), count = self.rules(), len(self.function.results)
            varies = varying_results(first, mapped)[count:]
            shared = [count + k for k, flag in enumerate(varies) if not flag]
            stacked = batch(second, [*varies, *[True] * (len(second.args) - len(varies))], size)

            def summed(*args: Value) -> list[Value]:
                pairs = zip(inline(stacked, args), flags, strict=True)
                return [x if flag else build.reduce(ops.ADD, x, [0]) for x, flag in pairs]

            params = Copier().parameters(stacked.args)
            return batch(first, mapped, size, shared=shared), Builder().function(params, summed)

        return custom_vjp(self.name, batch(self.function, mapped, size), rules, operands, self.fixed)
