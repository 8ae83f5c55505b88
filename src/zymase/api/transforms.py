"""The public transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, overload

from zymase.api.compiled import Compiled, options_of
from zymase.api.derivatives.activities import Active, Activity, BatchDuplicated, Const, Duplicated, Mode
from zymase.api.derivatives.gradients import Gradient, ValueAndGradient
from zymase.api.derivatives.jacobians import ForwardJacobian, ReverseJacobian
from zymase.api.derivatives.products import ForwardProduct, ReverseProduct
from zymase.api.derivatives.shadows import Autodiff
from zymase.api.mapping import Vectorised
from zymase.api.options import Backend, Memory, Options, require_flag
from zymase.errors import UsersFrames, ZymaseError
from zymase.trace.context import tracing
from zymase.trace.table import implements

_P = ParamSpec("_P")
_R = TypeVar("_R")


@overload
def jit(
    fn: Callable[_P, _R], *, backend: Backend = ..., fast_math: bool = ..., debug_nans: bool = ...
) -> Callable[_P, _R]: ...
@overload
def jit(
    *, backend: Backend = ..., fast_math: bool = ..., debug_nans: bool = ...
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def jit(fn: Any = ..., *, backend: Backend = "auto", fast_math: bool = False, debug_nans: bool = False) -> Any:
    """Return `fn`, compiled to machine code on its first call with each kind of arguments.

    The result returns what `fn` returns, up to rounding, and makes the same writes. What cannot be
    compiled raises `ZymaseError`. `fast_math` allows rewrites that can change a NaN or an infinity.
    With `debug_nans`, a result that holds either raises a `FloatingPointError` that names the line behind it.
    Without `fn`, this returns a decorator, as in `@jit(backend="xla")`.
    """
    options = Options(backend, fast_math, debug_nans=debug_nans)
    if fn is ...:
        return functools.partial(jit, backend=backend, fast_math=fast_math, debug_nans=debug_nans)
    return Compiled(fn, options)


def grad(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> Callable[_P, Any]:
    """Return the compiled gradient of `fn`, which gives a real scalar, for the arguments at `argnums`.

    A gradient has its argument's structure, with None for leaves that are not floats. With `has_aux`,
    `fn` returns `(value, aux)` and the new function `(gradient, aux)`. With `strong_zero`, a zero
    derivative stays zero even when it is multiplied by a NaN or an infinity. `memory`, such as "256MB",
    bounds what is kept for the reverse sweep.
    """
    return Gradient(fn, Options(backend, fast_math, strong_zero, memory, debug_nans), argnums, has_aux)


def value_and_grad(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> Callable[_P, tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(value, gradient)`, or `((value, aux), gradient)`."""
    return ValueAndGradient(fn, Options(backend, fast_math, strong_zero, memory, debug_nans), argnums, has_aux)


def jvp(
    fn: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> tuple[Any, ...]:
    """Return `fn(*primals)` and its derivative in the direction `tangents`, by forward mode.

    With `has_aux`, `fn` returns `(value, aux)`, and this `(value, tangent, aux)`.
    """
    with UsersFrames():
        require_flag("has_aux", has_aux)
        product = _product(ForwardProduct, fn, Options(backend, fast_math, strong_zero, memory, debug_nans))
        return tuple(product(fn, primals, tangents, has_aux=has_aux))


def vjp(
    fn: Callable[..., Any],
    *primals: Any,
    has_aux: bool = False,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> tuple[Any, ...]:
    """Return `fn(*primals)` and its pullback, which maps a cotangent of that to cotangents of the primals.

    With `has_aux`, `fn` returns `(value, aux)`, and this `(value, pullback, aux)`.
    """
    with UsersFrames():
        require_flag("has_aux", has_aux)
        product = _product(ReverseProduct, fn, Options(backend, fast_math, strong_zero, memory, debug_nans))
        return tuple(product(fn, *primals, has_aux=has_aux))


def jacfwd(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> Callable[_P, Any]:
    """Return the Jacobian of `fn` by forward mode, which suits few inputs.

    It has the structure of the result, with that of the arguments in each leaf. A block has the result's axes first.
    """
    return ForwardJacobian(fn, Options(backend, fast_math, strong_zero, memory, debug_nans), argnums, has_aux)


def jacrev(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> Callable[_P, Any]:
    """Like `jacfwd`, but by reverse mode, which suits few outputs."""
    return ReverseJacobian(fn, Options(backend, fast_math, strong_zero, memory, debug_nans), argnums, has_aux)


def hessian(
    fn: Callable[_P, Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> Callable[_P, Any]:
    """Return the second derivatives of `fn`, as `jacfwd` of `jacrev`."""
    options = Options(backend, fast_math, strong_zero, memory, debug_nans)
    return ForwardJacobian(ReverseJacobian(fn, options, argnums, has_aux), options, argnums, has_aux)


def vmap(
    fn: Callable[..., Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    backend: Backend = "auto",
    fast_math: bool = False,
    debug_nans: bool = False,
) -> Callable[..., Any]:
    """Return a function that does what a loop of calls of `fn` would, and stacks their results along `out_axes`.

    `in_axes` gives the axis of each positional argument that the loop runs along, or None for one that every call
    shares. Both can be trees, in which one entry may stand for a subtree. Keyword arguments are mapped on axis 0.
    """
    return Vectorised(fn, Options(backend, fast_math, debug_nans=debug_nans), in_axes, out_axes)


def autodiff(
    mode: Mode,
    fn: Callable[..., Any] | Activity,
    result_activity: type[Activity] | Activity,
    *args: Activity,
    backend: Backend = "auto",
    fast_math: bool = False,
    strong_zero: bool = True,
    memory: Memory = None,
    debug_nans: bool = False,
) -> tuple[Any, ...]:
    """Differentiate one call of `fn` as Enzyme.jl does. If `result_activity` is left out, the result decides it.

    `Forward` returns `(tangent,)`, or `()` for a `Const` result. `Reverse` adds into the arguments' shadows, and
    returns `(gradients,)`, with None for each argument that is not `Active`. The other modes append the result.
    """
    with UsersFrames():
        if not isinstance(mode, Mode):
            raise ZymaseError(f"the mode must be one of zy.{', zy.'.join(Mode.__members__)}, not {mode!r}")
        activity = result_activity if isinstance(result_activity, type) else None
        if isinstance(result_activity, Activity):
            args = (result_activity, *args)
        elif activity not in (Const, Active, Duplicated, BatchDuplicated):
            raise ZymaseError("the result's activity must be Const, Active, Duplicated or BatchDuplicated")
        options = Options(backend, fast_math, strong_zero, memory, debug_nans)
        compiled = _product(Autodiff, fn.val if isinstance(fn, Activity) else fn, options)
        return tuple(compiled(mode, activity, fn, *args))


_MOST_KEPT_PRODUCTS = 32
_products: dict[object, Compiled] = {}


def _product(kind: type[Compiled], fn: Callable[..., Any], options: Options) -> Compiled:
    """The user holds no object that could keep the code of `jvp`, `vjp` or `autodiff`, so recent ones are kept here."""
    if tracing():
        return kind(fn, options)
    key = kind, options, options_of(fn), getattr(fn, "__code__", None) or getattr(fn, "__qualname__", type(fn))
    _products[key] = product = _products.pop(key, None) or kind(fn, options)
    for oldest in list(_products)[:-_MOST_KEPT_PRODUCTS]:
        _products.pop(oldest, None)
    return product


for _transform in (jit, grad, value_and_grad, jvp, vjp, jacfwd, jacrev, hessian, vmap, autodiff):
    implements(_transform)(_transform)
