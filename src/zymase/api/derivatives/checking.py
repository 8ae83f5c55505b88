"""Checks derivatives against finite differences of the plain function."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from zymase.api.compiled import argument_names, positional_names
from zymase.api.device_array import snapshots
from zymase.api.options import Backend, Memory
from zymase.api.places import Place, places
from zymase.api.transforms import jvp, vjp
from zymase.errors import ZymaseError
from zymase.trace import containers

_STEPS = [0.02 / 4**k for k in range(12)]
_SAFETY = 10


class WrongDerivative(ZymaseError, AssertionError):
    """A derivative disagrees with finite differences."""


def _is_inexact(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | float | complex) and np.asarray(leaf).dtype.kind in "fc"


def _like(leaf: Any, numbers: Any) -> Any:
    array = np.array(numbers, np.asarray(leaf).dtype)
    return array if isinstance(leaf, np.ndarray) else array[()] if isinstance(leaf, np.generic) else array.item()


def _mapped(tree: Any, make: Callable[[int, Any], Any]) -> Any:
    """Copy a tree, with `make(number, leaf)` for each inexact leaf. An array that it holds twice stays one."""
    arrays: dict[int, Any] = {}
    numbers = iter(range(len(containers.leaves(tree))))

    def copy(leaf: Any) -> Any:
        number = next(numbers)
        if id(leaf) in arrays:
            return arrays[id(leaf)]
        if isinstance(leaf, np.random.Generator | np.random.RandomState):
            return arrays.setdefault(id(leaf), deepcopy(leaf))  # So every call draws the same numbers.
        own = leaf.copy() if isinstance(leaf, np.ndarray) else leaf
        new = _like(leaf, make(number, leaf)) if _is_inexact(leaf) else own
        return arrays.setdefault(id(leaf), new) if isinstance(leaf, np.ndarray) else new

    return containers.map_leaves(copy, tree)


def _inner_product(weights: Any, tree: Any, size: Callable[[Any], Any] = np.real) -> float:
    """Multiply the leaves in the same places. Other leaves of `tree` may be missing, as they are in a derivative."""
    pairs = ((weight, place.get(tree)) for place, weight in places(weights, "") if _is_inexact(weight))
    return float(sum(np.sum(size(np.conj(np.asarray(weight, complex)) * x)) for weight, x in pairs))


def _slope(along: Callable[[float], float], rounding: float) -> tuple[float, float]:
    """Return the central difference at the step where it is steadiest, and a bound on its error."""

    def central(step: float) -> float:
        try:
            return (along(step) - along(-step)) / (2 * step)
        except (ArithmeticError, ValueError):  # A long step can leave the function's domain.
            return math.nan

    slopes = list(map(central, _STEPS))
    estimates = zip(slopes[1:], slopes, _STEPS[1:], strict=False)
    bounded = [(abs(slope - coarser) + rounding / step, slope) for slope, coarser, step in estimates]
    error, slope = min((pair for pair in bounded if math.isfinite(pair[0])), default=(math.nan, math.nan))
    return slope, error


class _Leaf(NamedTuple):
    """A float or an array of floats, which is leaf `number` of an `argument`."""

    argument: int
    number: int
    place: Place

    def within(self, trees: Sequence[Any]) -> Any:
        return self.place.get(trees[self.argument])


def _leaves_to_move(args: Sequence[Any], names: Sequence[str]) -> Iterator[_Leaf]:
    for argument, (tree, name) in enumerate(zip(args, names, strict=True)):
        seen: set[int] = set()
        for number, (place, leaf) in enumerate(places(tree, name)):
            if _is_inexact(leaf) and not (isinstance(leaf, np.ndarray) and id(leaf) in seen):
                seen.add(id(leaf))
                yield _Leaf(argument, number, place)


def _moved(tree: Any, direction: Any, step: float) -> Any:
    moves = containers.leaves(direction)
    return _mapped(tree, lambda number, x: x + step * moves[number])


class _Probe:
    """A plain function at one point, with random `weights` that make one number of its result."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        self._function, self._args, self._random = function, args, np.random.default_rng(0)
        result = function(*self.arguments())
        if not all(any(map(_is_inexact, containers.leaves(tree))) for tree in (args, result)):
            raise ZymaseError("check_grad needs floats among the arguments and in the result")
        self.weights = _mapped(result, lambda _, leaf: self._noise(leaf))
        dtypes = (np.asarray(x).dtype for x in containers.leaves((args, result)) if _is_inexact(x))
        self._rounding = max(float(np.finfo(x).eps) for x in dtypes) * _inner_product(self.weights, result, np.abs)
        if abs(_inner_product(self.weights, result) - self._value(self.arguments())) > _SAFETY * self._rounding:
            raise ZymaseError("check_grad needs a function that gives the same result twice; pass it its generator")

    def arguments(self) -> list[Any]:
        """Return new copies, as the function may write to them."""
        return [_mapped(tree, lambda _, x: x) for tree in self._args]

    def direction_of(self, leaf: _Leaf) -> list[Any]:
        """Return tangents of all the arguments that are zero but for one leaf, where they have its typical size."""

        def tangent(argument: int, number: int, x: Any) -> Any:
            is_moved = (argument, number) == (leaf.argument, leaf.number) and np.size(x)
            return self._noise(x) * (np.median(np.abs(x)) or 1) if is_moved else np.zeros_like(x)

        return [_mapped(tree, functools.partial(tangent, k)) for k, tree in enumerate(self._args)]

    def slope(self, direction: Sequence[Any]) -> tuple[float, float]:
        def along(step: float) -> float:
            return self._value([_moved(x, dx, step) for x, dx in zip(self._args, direction, strict=True)])

        return _slope(along, self._rounding)

    def _value(self, args: Sequence[Any]) -> float:
        return _inner_product(self.weights, self._function(*args))

    def _noise(self, leaf: Any) -> Any:
        real, imaginary = self._random.standard_normal((2, *np.shape(leaf)))
        return real + 1j * imaginary if np.iscomplexobj(leaf) else real


def _relative_difference(value: float, slope: float, error: float, rtol: float, what: str) -> float:
    if not abs(value - slope) <= rtol * abs(slope) + _SAFETY * error:
        raise WrongDerivative(f"{what} gives {value:.8g}, but finite differences give {slope:.8g}")
    return abs(value - slope) / max(abs(slope), _SAFETY * error) if value != slope else 0.0


def check_grad(
    fn: Callable[..., Any],
    *args: Any,
    rtol: float = 1e-6,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
) -> float:
    """Compare both modes with finite differences of plain `fn`, along a random direction for each float in `args`.

    A difference above `rtol` plus the error of the finite difference raises an `AssertionError` that is also a
    `ZymaseError`. Otherwise the largest relative difference is returned. `args` are left as they are.
    """
    if not callable(fn):
        raise ZymaseError(f"only a function can be checked, not a {type(fn).__name__}")
    if not (isinstance(rtol, Real) and rtol >= 0):
        raise ZymaseError(f"rtol must be a number that is not negative, not {rtol!r}")
    options: dict[str, Any] = {"backend": backend, "fast_math": fast_math, "strong_zero": strong_zero, "memory": memory}
    args, differences = snapshots(args, np.array), []
    with np.errstate(all="ignore"):
        probe = _Probe(fn, args)
        gradients = vjp(fn, *probe.arguments(), **options)[1](probe.weights)
        for leaf in _leaves_to_move(args, argument_names(positional_names(fn), len(args))):
            slope, error = probe.slope(direction := probe.direction_of(leaf))
            if math.isnan(slope):
                raise WrongDerivative(
                    f"the function is not finite around {leaf.place.text}, so there is nothing to compare with"
                )
            found = {
                "reverse": _inner_product(leaf.within(direction), leaf.within(gradients)),
                "forward": _inner_product(probe.weights, jvp(fn, probe.arguments(), direction, **options)[1]),
            }
            for mode, value in found.items():
                what = f"along a random direction of {leaf.place.text}, {mode} mode"
                differences.append(_relative_difference(value, slope, error, rtol, what))
    return max(differences)
