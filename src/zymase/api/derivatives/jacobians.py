"""Jacobians: a jvp or a reverse sweep, batched over a basis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from zymase.api.budgets import held_in_copies
from zymase.api.derivatives.gradients import Derivative
from zymase.api.derivatives.pairing import filled, skeletons
from zymase.api.derivatives.sweeps import for_each_seed, jvp_of, sweeps_of
from zymase.ir import build, stacks
from zymase.ir.builder import current
from zymase.ir.copier import types_given
from zymase.ir.core import Extent, Type, Value, as_value
from zymase.ir.ops import Span
from zymase.trace import containers
from zymase.trace.context import refuse
from zymase.trace.layout import packed
from zymase.trace.subfunction import Subfunction, distinct_inexact, isolate, without_rows
from zymase.trace.values import array_or_scalar


class _Basis:
    """The unit vectors of the space that arrays of some types span together."""

    def __init__(self, types: Sequence[Type]) -> None:
        self.types, self.spans = types, list[Span]()
        end: Extent = 0
        for type in types:
            self.spans.append(Span(end, build.product(type.shape), 1))
            end = build.total(end, self.spans[-1].size)
        self.count = end

    def stacks(self) -> list[Value]:
        """Return each array's part of every unit vector."""

        def part(type: Type, span: Span) -> Value:
            grid = (self.count, span.size)
            ones = build.eq(build.iota(grid, 0), build.add(build.iota(grid, 1), as_value(span.start)))
            return build.reshape(build.convert(ones, type.dtype), (self.count, *type.shape))

        return list(map(part, self.types, self.spans))

    def cut(self, stack: Value, number: int) -> Value:
        """Take what the unit vectors of one array gave, with that array's axes first."""
        return build.reshape(stacks.part(stack, self.spans[number], 0), self.types[number].shape + stack.shape[1:])


class _Jacobian(Derivative):
    def blocks(self, call: Subfunction) -> tuple[Any, Callable[[int, int], Value]]:
        """Emit the call. Return its result, and a way to get the block for an output and an input."""
        raise NotImplementedError

    def copies_of_tapes(self, arguments: Sequence[Any]) -> int:
        """Count how many times over the tapes of a derivative inside the function will be held."""
        return 1

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        args, marked, inputs = self.chosen(args)
        with held_in_copies(self.copies_of_tapes([args[k] for k in marked])):
            call = isolate(self.target(), args, kwargs, marked, self.value_in)
        result, block = self.blocks(call)

        def leaf(value: Value) -> Any:
            return array_or_scalar(value, packed(value.shape))

        def row(output: int) -> Any:
            return self.arranged(filled(inputs, lambda slot: leaf(block(output, slot.number))), marked, len(args))

        (outputs,) = skeletons([self.value_in(result)], merge_repeats=False)
        jacobian = containers.adopt(filled(outputs, lambda slot: row(slot.number)))
        return (jacobian, result[1]) if self.has_aux else jacobian


class ForwardJacobian(_Jacobian):
    transform = "jacfwd"

    def copies_of_tapes(self, arguments: Sequence[Any]) -> int:
        leaves = (leaf for tree in arguments for leaf in distinct_inexact(without_rows(tree)))
        return 1 + sum(current().ranges.estimate(getattr(leaf, "extents", ())) for leaf in leaves)

    def blocks(self, call: Subfunction) -> tuple[Any, Callable[[int, int], Value]]:
        basis, count = _Basis([x.type for x in call.inputs]), len(call.function.results)
        if any(x.kind == "c" for x in call.inputs):
            refuse("jacfwd and hessian need real arguments; pass the real and the imaginary part, or use jacrev")
        values = for_each_seed(jvp_of(call, self.options), call.operands, basis.stacks(), basis.count, count)

        def block(output: int, input: int) -> Value:
            part, rank = basis.cut(values[count + output], input), call.inputs[input].rank
            return build.transpose(part, [*range(rank, part.rank), *range(rank)])

        return call.finish(values[:count]), block


class ReverseJacobian(_Jacobian):
    transform = "jacrev"

    def blocks(self, call: Subfunction) -> tuple[Any, Callable[[int, int], Value]]:
        if any(x.kind == "c" for x in call.function.results[: call.output_count]):
            refuse("jacrev and hessian need real results; return the real and the imaginary part, or use jacfwd")
        result, residuals, backward = sweeps_of(call, self.options)
        basis = _Basis(types_given(backward.args[len(residuals) :], backward.args[: len(residuals)], residuals))
        values = for_each_seed(backward, residuals, basis.stacks(), basis.count, 0)
        return result, lambda output, input: basis.cut(values[input], output)
