"""Random draws. NumPy's own generator makes each one at run time, in order, and so advances as it would have.

Where a draw is exactly a shifted and scaled standard one, only that is left to NumPy, so that derivatives
reach the location and the scale. Likewise a choice or a shuffle draws positions, and then reads them.
"""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from zymase.ir import build, ops
from zymase.ir.core import INDEX, Block, Shape, Type
from zymase.trace import host
from zymase.trace.context import refuse, require
from zymase.trace.operands import (
    as_array,
    axis_from,
    checked_dtype,
    common_shape,
    holds_traced,
    shape_from,
    stretch,
    value_of,
)
from zymase.trace.table import FUNCTIONS, Implementation, implements, like
from zymase.trace.values import Array, Transient, packed_array, python_int, scalar

_DOUBLE = np.dtype(float)

_FLOAT_DRAWS = """beta chisquare f noncentral_chisquare noncentral_f pareto power random random_sample rayleigh
standard_cauchy standard_exponential standard_gamma standard_normal standard_t triangular vonmises wald weibull"""
_INTEGER_DRAWS = "binomial geometric hypergeometric integers logseries negative_binomial poisson randint zipf"
_SETTINGS = ("size", "dtype", "method", "endpoint", "out")


@dataclass(frozen=True, eq=False)
class _Made(host.Live, Transient):
    """A generator that the compiled function makes. Each run puts a fresh one in its own thread's `slot`."""

    number: int = -1
    slot: threading.local = field(default_factory=threading.local)


def _make(cls: type, constructor: Callable[[Any], Any], /, seed: Any = None) -> Any:
    if cls is Generator and _class_of(seed) is Generator:
        return seed
    made = _Made(cls)
    host.call(lambda seed: setattr(made.slot, "generator", constructor(seed)), (seed,), {})
    return made


def _class_of(rng: Any) -> Any:
    return rng.cls if isinstance(rng, host.Live) else type(rng)


implements(np.random.default_rng)(functools.partial(_make, Generator, np.random.default_rng))
implements(RandomState)(functools.partial(_make, RandomState, RandomState))


def _call(rng: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], *result: Type) -> Any:
    """Emit a call of a generator's method."""
    slot = rng.slot if isinstance(rng, _Made) else None

    def draw(generator: Any, _: Any, /, *args: Any, **kwargs: Any) -> Any:
        drawn = getattr(slot.generator if slot else generator, name)(*args, **kwargs)
        return tuple(np.asarray(drawn, type.dtype) for type in result)

    draw.__name__ = f"{host.DRAW} {name}"
    bounds = _bounds_if_plain(name, args, kwargs, result[0]) if result else None
    drawn = next(iter(host.call(draw, (None if slot else rng, bounds, *args), kwargs, result)), None)
    if bounds is not None and drawn and drawn.op:
        _, find = host.planned(None if slot else rng)
        drawn.op.attrs["callee"].draws = ops.Draws(name, lambda: slot.generator if slot else find(()))
    return drawn


def _bounds_if_plain(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], result: Type) -> tuple[Any, ...] | None:
    """A draw is plain if it has no parameters, or only a pair of bounds for int64."""
    given = {key: x for key, x in kwargs.items() if key not in ("size", "dtype") and x is not None}
    if name not in ("integers", "randint") or result.dtype != INDEX:
        return None if args or given or result.dtype.kind != "f" else ()
    ends = [as_array(x) for x in (0, *(given.pop(key) for key in ("low", "high") if key in given))[-2:]]
    is_plain = not given and all(not x.ndim and np.can_cast(x.dtype, INDEX) for x in ends)
    return tuple(packed_array(value_of(x, INDEX)) for x in ends) if is_plain else None


def has_draws(block: Block) -> bool:
    return any(str(op.attrs.get("callee")).startswith(host.DRAW) for op in block.walk())


def _size(shape: Shape) -> tuple[Any, ...]:
    return tuple(map(python_int, shape))


def _shape_of(size: Any, *parameters: Any) -> Shape:
    return common_shape((), *(as_array(x).extents for x in parameters)) if size is None else shape_from(size)


def _draw(rng: Any, name: str, shape: Shape, *args: Any, dtype: Any = _DOUBLE, **kwargs: Any) -> Array:
    return packed_array(_call(rng, name, args, {**kwargs, "size": _size(shape)}, Type(dtype, shape)))


def _wrap(drawn: Any, size: Any, *, python: bool = True) -> Any:
    value = value_of(drawn)
    return packed_array(value) if value.shape or size is not None else scalar(value, python=python)


def _members(*names: str) -> list[Any]:
    return [getattr(cls, name) for cls in (Generator, RandomState) for name in names if hasattr(cls, name)]


def _method(name: str) -> Callable[[Implementation], Implementation]:
    """Register a method for each kind of generator that has it, with that kind's own parameters."""

    def register(implementation: Implementation) -> Implementation:
        FUNCTIONS.update((member, like(member, implementation)) for member in _members(name))
        return implementation

    return register


def _each_element(method: Any, natural: Any, rng: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Draw from a distribution of single numbers, whose parameters are broadcast."""
    name, given = method.__name__, inspect.signature(method).bind(rng, *args, **kwargs).arguments
    del given["self"]
    size, out, dtype = given.get("size"), given.pop("out", None), checked_dtype(given.get("dtype", natural))
    parameters = [x for key, x in given.items() if key not in _SETTINGS and x is not None]
    shape = _shape_of(size, *parameters) if out is None or size is not None else out.extents
    if out is not None:
        if not out.flags.c_contiguous or (out.dtype, out.extents) != (dtype, shape):
            refuse(f"out= must be in C order, with the dtype and the size of the draw from {name}")
        out.write(_call(rng, name, (), given | {"size": _size(shape)}, Type(dtype, shape)))
        return out
    given["size"] = None if size is None else _size(shape)
    drawn = _call(rng, name, (), given, Type(dtype, shape))
    if name in ("integers", "randint"):
        sample = method(_class_of(rng)(np.random.PCG64(0)), 1, **{key: given[key] for key in given.keys() & {"dtype"}})
        return _wrap(packed_array(drawn), size, python=not isinstance(sample, np.generic))
    return _wrap(packed_array(drawn if shape or size is not None else build.convert(drawn, natural)), size)


for _names, _natural in ((_FLOAT_DRAWS, _DOUBLE), (_INTEGER_DRAWS, INDEX)):
    for _member in _members(*_names.split()):
        implements(_member)(like(_member, functools.partial(_each_element, _member, _natural)))

_method("rand")(lambda rng, *shape: _wrap(_draw(rng, "random", shape_from(shape)), shape or None))
_method("randn")(lambda rng, *shape: _wrap(_draw(rng, "standard_normal", shape_from(shape)), shape or None))
_method("seed")(lambda rng, seed=None: _call(rng, "seed", (seed,), {}))
implements(np.random.seed)(lambda seed=None: _call(np.random, "seed", (seed,), {}))
implements(np.random.ranf, np.random.sample)(lambda size=None: _wrap(_draw(np.random, "random", _shape_of(size)), size))


# Shifted and scaled draws


def _fitted(parameter: Any, shape: Shape) -> Array:
    if as_array(parameter).ndim > len(shape):
        raise ValueError("shape mismatch: a parameter cannot be broadcast to the size of the draw")
    return packed_array(stretch(value_of(parameter, _DOUBLE), shape))


def _spread(scale: Any, shape: Shape) -> Array:
    scale = as_array(scale, _DOUBLE)
    require(value_of(~np.signbit(scale) | np.isnan(scale)), ValueError, "scale < 0")
    return _fitted(scale, shape)


def _shifted(name: str, rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    shape = _shape_of(size, loc, scale)
    return _wrap(_fitted(loc, shape) + _spread(scale, shape) * _draw(rng, name, shape), size)


for _name in ("normal", "laplace", "logistic", "gumbel"):
    _method(_name)(functools.partial(_shifted, _name))

_method("exponential")(lambda rng, scale=1.0, size=None: _shifted("exponential", rng, 0.0, scale, size))


@_method("lognormal")
def _lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    if not holds_traced((mean, sigma)):  # NumPy's own exponential gives the very same last bit.
        return _wrap(_draw(rng, "lognormal", _shape_of(size, mean, sigma), mean, sigma), size)
    return _wrap(np.exp(_shifted("normal", rng, mean, sigma, size)), size)


@_method("uniform")
def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    shape, width = _shape_of(size, low, high), as_array(high, _DOUBLE) - as_array(low, _DOUBLE)
    require(value_of(np.isfinite(width)), OverflowError, "high - low range exceeds valid bounds")
    if _class_of(rng) is Generator:
        require(value_of(width >= 0), ValueError, "high - low < 0")
    return _wrap(_fitted(low, shape) + _fitted(width, shape) * _draw(rng, "random", shape), size)


@_method("gamma")
def _gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    extents = _shape_of(size, shape, scale)
    return _wrap(_spread(scale, extents) * _draw(rng, "standard_gamma", extents, shape), size)


# Draws of vectors


def _vectors(rng: Any, name: str, size: Any, length: Any, dtype: Any, *args: Any, **kwargs: Any) -> Array:
    lead = _shape_of(size)
    kwargs["size"] = None if size is None else _size(lead)
    if as_array(length).ndim != 1:
        refuse(f"{name} is supported with one vector of parameters at a time")
    return packed_array(_call(rng, name, args, kwargs, Type(dtype, lead + as_array(length).extents)))


@_method("multivariate_normal")
def _multivariate_normal(rng: Any, mean: Any, cov: Any, size: Any = None, *args: Any, **kwargs: Any) -> Any:
    kwargs.update(zip(("check_valid", "tol"), args, strict=False))
    origin = np.zeros_like(as_array(mean), _DOUBLE)
    return as_array(mean) + _vectors(rng, "multivariate_normal", size, mean, _DOUBLE, origin, cov, **kwargs)


@_method("multinomial")
def _multinomial(rng: Any, n: Any, pvals: Any, size: Any = None) -> Array:
    if as_array(n).ndim:
        refuse("multinomial is supported with one number of trials at a time")
    return _vectors(rng, "multinomial", size, pvals, INDEX, n, pvals)


_method("dirichlet")(lambda rng, alpha, size=None: _vectors(rng, "dirichlet", size, alpha, _DOUBLE, alpha))


# Draws of positions


def _along(a: Array, positions: Any, axis: int) -> Any:
    return a[(*[slice(None)] * axis, positions)]


@_method("choice")
def _choice(
    rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, axis: Any = 0, shuffle: Any = True
) -> Any:
    items = as_array(a)
    if _class_of(rng) is RandomState and items.ndim > 1:
        raise ValueError("a must be 1-dimensional")
    axis = axis_from(axis, items.ndim or 1)
    count, shape = items.shape[axis] if items.ndim else a, _shape_of(size)
    rest = {"shuffle": shuffle} if _class_of(rng) is Generator else {}
    drawn = _call(rng, "choice", (count, None if size is None else _size(shape), replace, p), rest, Type(INDEX, shape))
    positions = _wrap(packed_array(drawn), size)
    if not items.ndim:
        return positions
    chosen = _along(items, positions, axis)
    return chosen.copy() if size is None else as_array(chosen)


@_method("permutation")
def _permutation(rng: Any, x: Any, axis: Any = 0) -> Any:
    items = as_array(x)
    axis = axis_from(axis, items.ndim or 1)
    shape = items.extents[axis : axis + 1] or shape_from(x)
    order = packed_array(_call(rng, "permutation", _size(shape), {}, Type(INDEX, shape)))
    return _along(items, order, axis) if items.ndim else order


@_method("shuffle")
def _shuffle(rng: Any, x: Any, axis: Any = 0) -> None:
    if not isinstance(x, Array) or not x.ndim:
        refuse("only an array can be shuffled in compiled code")
    x.write(_permutation(rng, x, axis).read())
