"""Enzyme's interface: each argument has an activity, and derivatives pass through its shadows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from zymase.api.compiled import Compiled, argument_names
from zymase.api.derivatives.activities import Active, Activity, BatchDuplicated, Const, Duplicated, Mode
from zymase.api.derivatives.gradients import real_scalar
from zymase.api.derivatives.pairing import conforming, partners, skeletons, traced_tree
from zymase.api.derivatives.sweeps import for_each_seed, jvp_of, sweeps_of
from zymase.api.places import Place, places
from zymase.ir import build, stacks
from zymase.ir.copier import inline
from zymase.ir.core import Block, Type, Value
from zymase.ir.ops import Span
from zymase.trace import containers
from zymase.trace.context import refuse
from zymase.trace.lists import plain
from zymase.trace.operands import dtype_of, python_type, stack, value_of
from zymase.trace.python.calls import Native, call
from zymase.trace.python.optional import usable
from zymase.trace.subfunction import Subfunction, distinct_inexact, is_inexact, isolate, without_rows
from zymase.trace.values import Array, packed_array, scalar


@dataclass
class _Input:
    """An inexact leaf of argument `number`, with its place in each of that argument's `shadows`.

    If the call writes or replaces the leaf, `final` is what stands there afterwards.
    """

    number: int
    place: Place
    leaf: Any
    shadows: Sequence[Any]
    final: Any = None

    @property
    def type(self) -> Type:
        return Type(dtype_of(self.leaf), getattr(self.leaf, "extents", ()))

    def shadow_value(self, lane: int) -> Value:
        shadow = self.place.get(self.shadows[lane]) if self.shadows else None
        if shadow is None and not (self.shadows and isinstance(self.leaf, Array)):
            return build.zeros(self.type)
        if isinstance(self.leaf, Array) and not isinstance(shadow, Array):
            refuse(f"{self.place.text} must be an array, as its primal is")
        if isinstance(shadow, Array) and shadow.dtype != self.type.dtype:
            refuse(f"{self.place.text} has dtype {shadow.dtype}, but its primal has dtype {self.type.dtype}")
        return conforming(shadow, self.place.text, self.type)

    def store(self, lane: int, value: Value, *, like: Any, in_place: bool) -> None:
        """Put a derivative in a shadow. If that takes a new leaf, it is of the kind of `like`."""
        shadow = self.place.get(self.shadows[lane])
        if isinstance(shadow, Array) and in_place:
            if not shadow.writable:
                refuse(f"{self.place.text} is read-only, so it cannot receive a derivative")
            shadow.write(build.reshape(value, shadow.extents))
        elif shadow is not None:
            leaf = packed_array(value) if isinstance(like, Array) else scalar(value, python=bool(python_type(like)))
            if not self.place.put(self.shadows[lane], leaf):
                refuse(
                    f"{self.place.text} is a number that cannot be changed, so it cannot receive a derivative; "
                    "use Active, or make this shadow None"
                )


def _shadows_of(argument: Activity) -> list[Any]:
    if isinstance(argument, BatchDuplicated):
        shadows = plain(usable(argument.dval))
        if not isinstance(shadows, tuple | list) or not without_rows(shadows):
            refuse("BatchDuplicated needs a tuple of one or more shadows")
        return list(shadows)
    return [plain(usable(argument.dval))] if isinstance(argument, Duplicated) else []


def _inputs_of(number: int, argument: Activity, name: str) -> list[_Input]:
    primal, shadows, label = without_rows(plain(usable(argument.val))), _shadows_of(argument), f"the shadow of {name}"
    if not distinct_inexact(primal):
        refuse(f"{name} holds no floats, so it has no derivative; pass it as Const, or as floats")
    for shadow in shadows:
        partners(skeletons([primal], merge_repeats=True)[0], without_rows(shadow), label)
    found: dict[object, _Input] = {}
    for place, leaf in places(primal, label):
        if is_inexact(leaf):
            found.setdefault(id(leaf) if isinstance(leaf, Array) else place, _Input(number, place, leaf, shadows))
    return list(found.values())


def _version(leaf: Any) -> tuple[Any, Any]:
    return leaf, leaf.base.content if isinstance(leaf, Array) else None


class _Call:
    """One call of `autodiff`. The function is argument 0, since a callable object can have a shadow too."""

    def __init__(self, arguments: Sequence[Activity], names: Sequence[str]) -> None:
        self.arguments = arguments
        self.marked = [k for k, x in enumerate(arguments) if not isinstance(x, Const)]
        self.inputs = [x for k in self.marked for x in _inputs_of(k, arguments[k], names[k])]
        self.skeletons = {k: skeletons([plain(usable(arguments[k].val))], merge_repeats=True)[0] for k in self.marked}
        self.is_batch = any(isinstance(x, BatchDuplicated) for x in arguments)
        widths = {len(x.shadows) for x in self.inputs} - {0}
        if len(widths) > 1:
            refuse(f"every argument must have the same number of shadows, but these have {sorted(widths)}")
        self.lanes = range(max(widths, default=1))
        # Shadows are read before the call, which could write to them.
        self.given = [[x.shadow_value(lane) for x in self.inputs] for lane in self.lanes]

    def isolated(self, part: Callable[[Any], Any], follows: Callable[[_Input, Any], bool]) -> Subfunction:
        """Trace the call. Its outputs are a `part` of the result, then the final leaves that a shadow `follows`."""

        def watched(*args: Any) -> Any:
            before = [_version(x.place.get(args[x.number])) for x in self.inputs]
            result = call(usable(args[0]), *args[1:])
            for x, version in zip(self.inputs, before, strict=True):
                final = x.place.get(args[x.number])
                is_changed = not containers.same_items(version, _version(final))
                x.final = final if x.shadows and is_changed and is_inexact(final) and follows(x, final) else None
            return result

        def outputs(result: Any) -> Any:
            return part(result), tuple(x.final for x in self.inputs)

        return isolate(Native(watched), [plain(usable(x.val)) for x in self.arguments], {}, self.marked, outputs)

    def in_lanes(
        self, function: Block, fixed: Sequence[Value], seeds: Sequence[Sequence[Value]], shared: int
    ) -> tuple[list[Value], list[list[Value]]]:
        """Emit a function for the seeds of each lane. Return its first `shared` results, and each lane's others."""
        if len(seeds) == 1:
            values = inline(function, [*fixed, *seeds[0]])
            return values[:shared], [values[shared:]]
        values = for_each_seed(function, fixed, [stack(each) for each in zip(*seeds, strict=True)], len(seeds), shared)
        return values[:shared], [[stacks.part(x, Span(lane), 0) for x in values[shared:]] for lane in self.lanes]

    def gathered(self, derivatives: Sequence[Any]) -> Any:
        return tuple(derivatives) if self.is_batch else derivatives[0]


class Autodiff(Compiled):
    """Takes the function as an argument, so that one of these serves every object of a class."""

    def parameter_names(self) -> list[str]:
        return ["mode", "result_activity", "fn", *super().parameter_names()]

    def traced(self, /, *given: Any, **_: Any) -> Any:
        mode, activity, function, *args = given
        names = ["the function", *argument_names(super().parameter_names(), len(args))]
        for name, x in zip(names[1:], args, strict=True):
            if not isinstance(x, Activity):
                refuse(f"{name} needs an activity: wrap it in Const, Active, Duplicated or BatchDuplicated")
        request = _Call([function if isinstance(function, Activity) else Const(function), *args], names)
        is_forward = mode in (Mode.Forward, Mode.ForwardWithPrimal)
        derivatives, result = (self._forward if is_forward else self._reverse)(request, activity)
        return derivatives if mode in (Mode.Forward, Mode.Reverse) else (*derivatives, result)

    def _forward(self, request: _Call, activity: type[Activity] | None) -> tuple[tuple[Any, ...], Any]:
        if activity is Active or any(isinstance(x, Active) for x in request.arguments):
            refuse("forward mode has no use for Active; use Duplicated, with the tangent as the shadow")
        if activity is BatchDuplicated:
            request.is_batch = True
        traced = request.isolated(lambda result: None if activity is Const else result, lambda x, final: True)
        count = len(traced.function.results)
        values, lanes = request.in_lanes(jvp_of(traced, self.options), traced.operands, request.given, count)
        result, changed = traced.finish(values), [x for x in request.inputs if x.final is not None]
        for lane, tangents in enumerate(lanes):
            for x, tangent in zip(changed, tangents[len(tangents) - len(changed) :], strict=True):
                x.store(lane, tangent, like=x.final, in_place=x.place.get(request.arguments[x.number].val) is x.leaf)
        if activity is Const or (activity is None and not distinct_inexact(result)):
            return (), result
        (skeleton,) = skeletons([result], merge_repeats=False)
        return (request.gathered([traced_tree(skeleton, tangents) for tangents in lanes]),), result

    def _reverse(self, request: _Call, activity: type[Activity] | None) -> tuple[tuple[Any, ...], Any]:
        if activity in (Duplicated, BatchDuplicated):
            refuse("in reverse mode the result is Active or Const; write an array result into a Duplicated argument")

        def part(result: Any) -> Any:
            is_constant = activity is Const or (activity is None and not distinct_inexact(result))
            return None if is_constant else real_scalar(result)

        traced = request.isolated(part, lambda x, final: value_of(final).type == x.type)
        result, residuals, backward = sweeps_of(traced, self.options)
        seeded = [k for k, x in enumerate(request.inputs) if x.final is not None]
        ones = [build.full(x.type, 1) for x in backward.args[len(residuals) : len(backward.args) - len(seeded)]]
        seeds = [[*ones, *(given[k] for k in seeded)] for given in request.given]
        _, lanes = request.in_lanes(backward, residuals, seeds, 0)
        for lane, cotangents in enumerate(lanes):
            # A seed is used up. Clearing them all first lets one shadow serve several arguments.
            for k in seeded:
                x = request.inputs[k]
                x.store(lane, build.zeros(x.type), like=x.leaf, in_place=True)
            for x, cotangent in zip(request.inputs, cotangents, strict=True):
                if x.shadows:
                    x.store(lane, build.add(x.shadow_value(lane), cotangent), like=x.leaf, in_place=True)

        def gradient(number: int, argument: Activity) -> Any:
            if not isinstance(argument, Active):
                return None
            own = [k for k, x in enumerate(request.inputs) if x.number == number]
            return request.gathered([traced_tree(request.skeletons[number], [lane[k] for k in own]) for lane in lanes])

        return (tuple(gradient(k, x) for k, x in enumerate(request.arguments) if k),), result
