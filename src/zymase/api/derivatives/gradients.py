"""`grad` and `value_and_grad`, and what they share with Jacobians: the choice of arguments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from zymase.api.compiled import Compiled
from zymase.api.derivatives.pairing import skeletons, traced_tree
from zymase.api.derivatives.sweeps import sweeps_of
from zymase.api.options import Options, require_flag
from zymase.errors import ZymaseError
from zymase.ir import build
from zymase.ir.copier import inline
from zymase.trace.context import refuse
from zymase.trace.lists import plain
from zymase.trace.operands import dtype_of, is_scalar, value_of
from zymase.trace.python.optional import usable
from zymase.trace.subfunction import distinct_inexact, isolate, without_rows
from zymase.trace.values import Array


def real_scalar(result: Any) -> Any:
    value = usable(result)
    if not (is_scalar(value) or isinstance(value, Array)):
        refuse(f"a gradient needs a real scalar result, but the function returned a {type(value).__name__}")
    if (shape := value_of(value).shape) or dtype_of(value).kind != "f":
        advice = "sum it, or use vjp" if shape or dtype_of(value).kind == "c" else "return a float"
        refuse(f"a gradient needs a real scalar result, not {dtype_of(value)} of shape {shape}; {advice}")
    return value


def without_aux(result: Any, has_aux: bool) -> Any:
    """Return the part of a function's result that is differentiated."""
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        refuse("with has_aux=True, the function must return a pair: the value and the auxiliary data")
    return result[0] if has_aux else result


class Derivative(Compiled):
    """A derivative with respect to the arguments at `argnums`."""

    def __init__(
        self, function: Callable[..., Any], options: Options, argnums: int | Sequence[int], has_aux: bool
    ) -> None:
        super().__init__(function, options)
        require_flag("has_aux", has_aux)
        self._numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
        if not self._numbers or not all(isinstance(k, Integral) and not isinstance(k, bool) for k in self._numbers):
            raise ZymaseError(f"argnums must be an integer or a tuple of integers, not {argnums!r}")
        self._argnums, self.has_aux = argnums, has_aux

    def value_in(self, result: Any) -> Any:
        return without_aux(result, self.has_aux)

    def chosen(self, args: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[int], tuple[Any, ...]]:
        """Return the arguments, the numbers of the differentiated ones in order, and their skeletons."""
        if not all(-len(args) <= k < len(args) for k in self._numbers):
            refuse(f"argnums={self._argnums!r} does not fit the {len(args)} arguments that are given by position")
        marked = sorted({k % len(args) for k in self._numbers})
        args = tuple(plain(usable(x)) if k in marked else x for k, x in enumerate(args))
        for k in marked:
            if not distinct_inexact(without_rows(args[k])):
                refuse(f"argument {k} holds no floats, so it has no gradient; pass it as a float or a float array")
        return args, marked, skeletons([args[k] for k in marked], merge_repeats=True)

    def arranged(self, trees: Sequence[Any], marked: list[int], count: int) -> Any:
        """Put a tree for each marked one of `count` arguments in the form that `argnums` has."""
        chosen = tuple(trees[marked.index(k % count)] for k in self._numbers)
        return chosen if isinstance(self._argnums, Sequence) else chosen[0]


class ValueAndGradient(Derivative):
    transform = "value_and_grad"

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        args, marked, trees = self.chosen(args)
        call = isolate(self.target(), args, kwargs, marked, lambda result: real_scalar(self.value_in(result)))
        result, residuals, backward = sweeps_of(call, self.options)
        found = traced_tree(trees, inline(backward, [*residuals, build.full(backward.args[-1].type, 1)]))
        return tuple(result) if self.has_aux else result, self.arranged(found, marked, len(args))


class Gradient(ValueAndGradient):
    transform = "grad"

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        result, gradient = super().traced(*args, **kwargs)
        return (gradient, result[1]) if self.has_aux else gradient
