"""Checks derivatives against finite differences of the plain function."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from zymase.api.compiled import argument_names, positional_names
from zymase.api.device_array import snapshots
from zymase.api.options import Backend, Memory
from zymase.api.places import places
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


def _leaves_to_move(args: Sequence[Any], names: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    for argument, (tree, name) in enumerate(zip(args, names, strict=True)):
        seen: set[int] = set()
        for number, (place, leaf) in enumerate(places(tree, name)):
            if _is_inexact(leaf) and not (isinstance(leaf, np.ndarray) and id(leaf) in seen):
                seen.add(id(leaf))
                yield argument, number, place.text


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
    options: dict[str, Any] = {"backend": backend, "fast_math": fast_math, "strong_zero": strong_zero, "memory": memory}
    args = snapshots(args, np.array)
    random, worst = np.random.default_rng(0), 0.0

    def noise(_: int, leaf: Any) -> Any:
        real, imaginary = random.standard_normal((2, *np.shape(leaf)))
        return real + 1j * imaginary if np.iscomplexobj(leaf) else real

    def moved(directions: Sequence[Any] = (), step: float = 0.0) -> list[Any]:
        steps = [containers.leaves(tree) for tree in directions]
        return [_mapped(tree, lambda k, x, n=n: x + step * steps[n][k] if step else x) for n, tree in enumerate(args)]  # type: ignore[misc]

    with np.errstate(all="ignore"):
        result, moves = fn(*moved()), list(_leaves_to_move(args, argument_names(positional_names(fn), len(args))))
        floats = [x for x in containers.leaves(result) if _is_inexact(x)]
        if not (moves and floats):
            raise ZymaseError("check_grad needs floats among the arguments and in the result")
        weights = _mapped(result, noise)
        epsilon = max(
            float(np.finfo(np.asarray(x).dtype).eps) for x in containers.leaves((args, result)) if _is_inexact(x)
        )
        rounding = epsilon * _inner_product(weights, result, np.abs)
        if abs(_inner_product(weights, result) - _inner_product(weights, fn(*moved()))) > _SAFETY * rounding:
            raise ZymaseError("check_grad needs a function that gives the same result twice; pass it its generator")
        gradients = vjp(fn, *moved(), **options)[1](weights)
        for argument, number, name in moves:

            def direction(k: int, x: Any, number: int = number) -> Any:
                return noise(k, x) * (np.median(np.abs(x)) or 1) if k == number and np.size(x) else np.zeros_like(x)

            directions = [
                _mapped(x, direction if n == argument else lambda _, x: np.zeros_like(x)) for n, x in enumerate(args)
            ]
            slope, error = _slope(lambda step: _inner_product(weights, fn(*moved(directions, step))), rounding)  # noqa: B023
            if math.isnan(slope):
                raise WrongDerivative(f"the function is not finite around {name}, so there is nothing to compare with")
            leaf = containers.leaves(directions[argument])[number]
            gradient = list(places(args[argument], ""))[number][0].get(gradients[argument])
            found = {
                "reverse": _inner_product(leaf, gradient),
                "forward": _inner_product(weights, jvp(fn, moved(), directions, **options)[1]),
            }
            for mode, value in found.items():
                if not abs(value - slope) <= rtol * abs(slope) + _SAFETY * error:
                    raise WrongDerivative(
                        f"along a random direction of {name}, {mode} mode gives {value:.8g}, "
                        f"but finite differences give {slope:.8g}"
                    )
                worst = max(worst, abs(value - slope) / max(abs(slope), _SAFETY * error) if value != slope else 0)
    return worst
