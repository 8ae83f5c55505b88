"""Functions in IR as JAX's transformations see them: each transformation of one is another.

JAX caches by the identity of a primitive's parameters, so a function keeps those that were made from it.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from zymase.api.budgets import budget_for
from zymase.api.options import Options
from zymase.derive import forward, reverse
from zymase.derive.batching import batch, varying_results
from zymase.ir import build
from zymase.ir.analysis import use_counts
from zymase.ir.builder import function as build_function
from zymase.ir.copier import inline
from zymase.ir.core import Block, Type, Value
from zymase.ir.stages import run_pass
from zymase.jax import handover
from zymase.jax.masks import Mask, chosen, last, merged, negated, places

_T = TypeVar("_T")
_P = ParamSpec("_P")
_Self = TypeVar("_Self", bound="Function")


def kept(method: Callable[Concatenate[_Self, _P], _T]) -> Callable[Concatenate[_Self, _P], _T]:
    """Cache what a function of a `Function` gives, for as long as that lives."""

    @functools.wraps(method)
    def cached(self: _Self, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        if (key := (method, *args, *kwargs.items())) not in self.made:
            self.made.setdefault(key, method(self, *args, **kwargs))
        found: _T = self.made[key]
        return found

    return cached


class Split(NamedTuple):
    """A function in two parts, of which `early` needs only the known arguments.

    `early` gives the results that are not `is_late`, then residuals. `late` takes the `handed` ones among the arguments
    and results of `early`, numbered together, and then the unknown arguments.
    """

    early: Function
    late: Function
    is_late: Mask
    handed: Sequence[int]


class Function:
    """All extents in its signature are constants. Its last `tangent_results` are linear in its last `tangent_args`."""

    def __init__(self, name: str, block: Block, options: Options, tangent_args: int = 0, tangent_results: int = 0):
        self.block = block
        self._describe(name, options, [x.type for x in block.args], [x.type for x in block.results])
        self.tangent_args, self.tangent_results = tangent_args, tangent_results

    def _describe(self, name: str, options: Options, params: list[Type], results: list[Type]) -> None:
        self.name, self.options, self.params, self.results = name, options, params, results
        self.made: dict[Hashable, Any] = {}

    def __repr__(self) -> str:
        return self.name

    def twin(self) -> Function:
        """Return an equal function that shares nothing which is made from it."""
        twin = copy.copy(self)
        twin.made = {}
        return twin

    @property
    def _takes_tangent(self) -> Mask:
        return last(self.tangent_args, len(self.params))

    @property
    def _gives_tangent(self) -> Mask:
        return last(self.tangent_results, len(self.results))

    def _optimised(self, block: Block) -> Block:
        return self.options.optimise(block, has_tangents=True)  # Any function may yet be transposed.

    def _are_tangents(self, args: Mask) -> bool:
        """Tell whether all of some arguments are tangents."""
        return all(chosen(self._takes_tangent, args))

    @kept
    def jvp(self, active: Mask) -> tuple[Function, Mask]:
        """Add a tangent for each `active` argument. Also tell which results get one."""
        varying = forward.dependants(self.block, chosen(self.block.args, active))
        moving = tuple(x in varying for x in self.block.results)
        block = self._optimised(run_pass("jvp", forward.jvp, self.block, places(active), places(moving)))
        return Function(f"jvp_{self.name}", block, self.options, sum(active), sum(moving)), moving

    @kept
    def batched(self, mapped: Mask, size: int) -> tuple[Function, Mask]:
        """Give a first axis to the `mapped` arguments. Also tell which results get one."""
        varies = tuple(varying_results(self.block, mapped))
        stacked = functools.partial(batch, shared=places(negated(varies)))
        block = self._optimised(run_pass("batch", stacked, self.block, mapped, size))
        return Function(f"vmap_{self.name}", block, self.options, self.tangent_args, self.tangent_results), varies

    @kept
    def pruned(self, wanted: Mask, zeros: Mask | None = None) -> tuple[Function, Mask]:
        """Keep the `wanted` results, and take some arguments to be `zeros`. Also tell which arguments are left."""
        block = self.block
        if not all(wanted) or any(zeros or ()):

            def body(*args: Value) -> list[Value]:
                given = (build.zeros(x.type) if zeros and zeros[k] else x for k, x in enumerate(args))
                return chosen(inline(self.block, list(given)), wanted)

            block = self._optimised(build_function(self.params, body))
        uses = use_counts(block)
        needed = tuple(x in uses for x in block.args)
        if block is self.block and all(needed):
            return self, needed
        counts = sum(chosen(self._takes_tangent, needed)), sum(chosen(self._gives_tangent, wanted))
        block = Block(chosen(block.args, needed), block.ops, block.results)
        return Function(self.name, block, self.options, *counts), needed

    @kept
    def known_part(self, unknown: Mask) -> tuple[Function, Mask, Mask]:
        """Return what can run without the `unknown` arguments, with the arguments it takes and the results it gives."""
        if self._are_tangents(unknown):
            gives = negated(self._gives_tangent)
            if unknown != self._takes_tangent:
                gives = tuple(map(max, gives, negated(varying_results(self.block, unknown))))
        else:
            gives = negated(varying_results(self.block, unknown))
        # With zeros for the unknown arguments, a check on them could fail, or a loop run for ever.
        part, takes = self.pruned(gives, unknown if self._are_tangents(unknown) else None)
        return self._empty_part() if any(chosen(unknown, takes)) else (part, takes, gives)

    def _empty_part(self) -> tuple[Function, Mask, Mask]:
        return Function(self.name, Block(), self.options), (False,) * len(self.params), (False,) * len(self.results)

    @kept
    def split(self, unknown: Mask) -> Split | None:
        """Return None if nothing can be done before the `unknown` arguments are known."""
        count = len(self.results) - self.tangent_results
        is_jvp = count > 0 and unknown == self._takes_tangent
        if not (is_jvp and (parts := handover.separate(self._sweeps(static=True), count, self.options))):
            return self._split_by_repeating(unknown)
        early = Function(f"forward_{self.name}", parts.forward, self.options)
        backward = Function(f"reverse_{self.name}", parts.backward, self.options)
        return Split(early, _Pushforward(backward, self.tangent_results), self._gives_tangent, parts.handed)

    def _split_by_repeating(self, unknown: Mask) -> Split | None:
        """Hand over only the known arguments, from which the late part works out again whatever it needs."""
        part, takes, gives = self.known_part(unknown)
        if not any(gives):
            return None
        rest, needs = self.pruned(negated(gives))
        known = chosen(self.params, negated(unknown))

        def early(*args: Value) -> list[Value]:
            return inline(part.block, chosen(args, chosen(takes, negated(unknown))))

        def late(*args: Value) -> list[Value]:
            return inline(rest.block, chosen(merged(unknown, args[len(known) :], args), needs))

        counts = (sum(unknown), len(rest.results)) if self._are_tangents(unknown) else (0, 0)
        first = Function(self.name, build_function(known, early), self.options)
        block = build_function([*known, *chosen(self.params, unknown)], late)
        return Split(first, Function(self.name, block, self.options, *counts), negated(gives), range(len(known)))

    def _sweeps(self, *, static: bool) -> reverse.Sweeps:
        budget = replace(budget_for(self.options), static=static, on_trust=None)
        return run_pass("transpose", reverse.split, self.block, self.tangent_args, self.tangent_results, budget)

    def _reversed(self) -> Function:
        """Return both sweeps as one function, of the primal arguments and the cotangents."""
        first, second = self._sweeps(static=self.options.backend != "native")
        fixed, count = len(self.params) - self.tangent_args, len(self.results) - self.tangent_results

        def body(*args: Value) -> list[Value]:
            return inline(second, [*inline(handover.quiet(first), args[:fixed])[count:], *args[fixed:]])

        block = self._optimised(build_function([*self.params[:fixed], *self.results[count:]], body))
        return Function(f"reverse_{self.name}", block, self.options)

    @kept
    def transposed(self, linear: Mask, seeded: Mask) -> tuple[Function, Mask]:
        """Return the adjoint in the `linear` arguments, given cotangents for only the `seeded` results.

        Also tell which it takes, of the other arguments and those cotangents.
        """
        if linear != self._takes_tangent or not all(chosen(self._gives_tangent, seeded)):
            return self._transposed_at_zero(linear, seeded)
        fixed = len(self.params) - self.tangent_args
        given = (*[True] * fixed, *chosen(seeded, self._gives_tangent))
        adjoint, takes = self._reversed().pruned((True,) * self.tangent_args, negated(given))
        return adjoint, tuple(chosen(takes, given))

    def _transposed_at_zero(self, linear: Mask, seeded: Mask) -> tuple[Function, Mask]:
        """A linear function is its own derivative, and that has the form which can be transposed."""
        jvp, moving = self.jvp(linear)
        flags = (*[False] * len(self.params), *[True] * sum(linear))
        adjoint, takes = jvp.transposed(flags, (*[False] * len(self.results), *chosen(seeded, moving)))
        others, seeds = chosen(self.params, negated(linear)), chosen(self.results, seeded)

        def body(*args: Value) -> list[Value]:
            point = merged(linear, map(build.zeros, chosen(self.params, linear)), args)
            return inline(adjoint.block, chosen([*point, *chosen(args[len(others) :], chosen(moving, seeded))], takes))

        block = self._optimised(build_function([*others, *seeds], body))
        return Function(adjoint.name, block, self.options).pruned((True,) * sum(linear))


class _Pushforward(Function):
    """The linear function whose adjoint is `backward`, which takes residuals and then `count` cotangents.

    JAX nearly always transposes it, so its own IR is made only on demand.
    """

    def __init__(self, backward: Function, count: int) -> None:
        self._backward, self._fixed = backward, len(backward.params) - count
        params = [*backward.params[: self._fixed], *backward.results]
        self._describe(f"linear_{backward.name}", backward.options, params, backward.params[self._fixed :])
        self.tangent_args, self.tangent_results = len(backward.results), count

    @functools.cached_property
    def block(self) -> Block:  # type: ignore[override]
        seeds = last(self.tangent_results, len(self._backward.params))
        adjoint, takes = self._backward.transposed(seeds, (True,) * self.tangent_args)
        return build_function(self.params, lambda *args: inline(adjoint.block, chosen(args, takes)))

    def _reversed(self) -> Function:
        return self._backward

    @kept
    def pruned(self, wanted: Mask, zeros: Mask | None = None) -> tuple[Function, Mask]:
        if zeros:
            return super().pruned(wanted, zeros)
        if all(wanted):
            return self, (True,) * len(self.params)
        given = (*[True] * self._fixed, *wanted)
        part, takes = self._backward.pruned((True,) * self.tangent_args, negated(given))
        needed = (*takes[: self._fixed], *wanted)
        block = build_function(
            chosen(self._backward.params, needed), lambda *args: inline(part.block, chosen(args, chosen(takes, needed)))
        )
        backward = Function(part.name, block, self.options)
        return _Pushforward(backward, sum(wanted)), (*takes[: self._fixed], *[True] * self.tangent_args)

    def known_part(self, unknown: Mask) -> tuple[Function, Mask, Mask]:
        return self._empty_part()
