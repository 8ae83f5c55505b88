"""The public transforms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, cast

from zymase.api.compiled import Compiled
from zymase.api.derivatives import ForwardProduct, Gradient, ReverseProduct
from zymase.api.options import Backend, Options
from zymase.errors import UsersFrames
from zymase.trace.context import tracing
from zymase.trace.table import implements

_P = ParamSpec("_P")
_R = TypeVar("_R")


def jit(fn: Callable[_P, _R], *, backend: Backend = "auto", fast_math: bool = False) -> Callable[_P, _R]:
    """Return `fn`, compiled to machine code on its first call with each kind of arguments.

    The result returns what `fn` returns, up to rounding, and makes the same writes. What cannot be
    compiled raises `ZymaseError`. `fast_math` allows rewrites that can change a NaN or an infinity.
    """
    return cast("Callable[_P, _R]", Compiled(fn, Options(backend, fast_math)))


def grad(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
) -> Callable[_P, Any]:
    """Return the compiled gradient of `fn`, which gives a real scalar, for the arguments at `argnums`.

    A gradient has its argument's structure, with None for leaves that are not floats. With `has_aux`,
    `fn` returns `(value, aux)` and the new function `(gradient, aux)`. With `strong_zero`, a zero
    derivative stays zero even when it is multiplied by a NaN or an infinity.
    """
    return Gradient(fn, Options(backend, fast_math, strong_zero), argnums, has_aux=has_aux, with_value=False)


def value_and_grad(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
) -> Callable[_P, tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(value, gradient)`, or `((value, aux), gradient)`."""
    return Gradient(fn, Options(backend, fast_math, strong_zero), argnums, has_aux=has_aux, with_value=True)


def jvp(
    fn: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
) -> tuple[Any, Any]:
    """Return `fn(*primals)` and its derivative in the direction `tangents`, by forward mode."""
    with UsersFrames():
        value, tangent = _product(ForwardProduct, fn, Options(backend, fast_math, strong_zero))(fn, primals, tangents)
    return value, tangent


def vjp(
    fn: Callable[..., Any], *primals: Any, backend: Backend = "auto", fast_math: bool = False, strong_zero: bool = True
) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """Return `fn(*primals)` and its pullback, which maps a cotangent of that to cotangents of the primals."""
    with UsersFrames():
        value, pullback = _product(ReverseProduct, fn, Options(backend, fast_math, strong_zero))(fn, *primals)
    return value, pullback


_MOST_KEPT_PRODUCTS = 32
_products: dict[object, Compiled] = {}


def _product(kind: type[Compiled], fn: Callable[..., Any], options: Options) -> Compiled:
    """The user holds no object that could keep the code of `jvp` and `vjp`, so recent ones are kept here."""
    if tracing():
        return kind(fn, options)
    key = kind, options, getattr(fn, "__code__", None) or getattr(fn, "__qualname__", type(fn))
    _products[key] = product = _products.pop(key, None) or kind(fn, options)
    for oldest in list(_products)[:-_MOST_KEPT_PRODUCTS]:
        _products.pop(oldest, None)
    return product


for _transform in (jit, grad, value_and_grad, jvp, vjp):
    implements(_transform)(_transform)
