"""Reads a function of JAX's into IR, by way of StableHLO.

Lowering loses whatever only differentiation can see. So each such equation is first replaced by a mark, which lowers to
a custom call, and for which the importer emits the IR that is given here.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core, source_info_util
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

from zymase.api.hlo import on_xla
from zymase.derive.custom import stop_gradient
from zymase.derive.rules.forward import Tangents
from zymase.errors import Position, ZymaseError, located
from zymase.ir import build, ops, stacks
from zymase.ir.builder import function as build_function
from zymase.ir.copier import inline
from zymase.ir.core import Block, Effect, Extent, Type, Value, constant
from zymase.ir.stages import run_pass
from zymase.jax.conventions import BEYOND_STABLEHLO, ENCLOSING, follows_zymase
from zymase.jax.masks import chosen, merged, negated
from zymase.jax.primitive import CALL, varying_axes
from zymase.jax.widths import is_64_bit
from zymase.stablehlo.importer import read_function
from zymase.stablehlo.source import parsed

Flat: TypeAlias = Callable[..., Sequence[Any]]
"""A function of JAX's from arrays to a list of arrays."""

Emitter: TypeAlias = Callable[..., Sequence[Value]]

_MARK: Any = core.Primitive("zymase_mark")
_MARK.multiple_results = True
_MARK.def_abstract_eval(lambda *_, target, types: types)


def _lower_mark(ctx: Any, *args: Any, target: str, types: object) -> Any:
    results = [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in ctx.avals_out]
    return stablehlo.CustomCallOp(results, list(args), target).results


mlir.register_lowering(_MARK, _lower_mark)


class Imported(NamedTuple):
    """`block` takes the values that the function `captured`, and then its own arguments."""

    block: Block
    captured: list[Any]


class BeyondStableHlo(ZymaseError):
    """A function calls Python, or talks to other devices."""


def read_jaxpr(closed: Any, *, marks: bool = True) -> Imported:
    """Without `marks`, the result is of no use for derivatives."""
    jaxpr, marker = closed.jaxpr, _Marker()
    if jaxpr.effects or any(eqn.primitive.name in BEYOND_STABLEHLO for eqn in _equations(jaxpr)):
        culprits = [eqn for eqn in _equations(jaxpr) if eqn.effects or eqn.primitive.name in BEYOND_STABLEHLO]
        raise located(BeyondStableHlo(f"Zymase cannot compile {culprits[-1].primitive}"), _position(culprits[-1]))
    if any(varying_axes(x.aval) for x in jaxpr.constvars):
        raise BeyondStableHlo("it has captured a value that varies among the devices of a shard_map")
    jaxpr = jaxpr.replace(
        constvars=(), invars=[*jaxpr.constvars, *jaxpr.invars], debug_info=jaxpr.debug_info.with_unknown_names()
    )
    run = functools.partial(jax.core.eval_jaxpr, marker.jaxpr(jaxpr) if marks else jaxpr, ())
    lowered = jax.jit(run, keep_unused=True).lower(*(like(x.aval) for x in jaxpr.invars))
    with parsed(lowered.compiler_ir(), "<jax>") as source:
        block = run_pass(
            "import", functools.partial(read_function, marks=marker.emitters), source, "main", None, on_xla
        )
    # From JAX 0.12 on, large constants come as further arguments.
    return Imported(block, [*lowered._lowering.const_args, *closed.consts])


def self_contained(imported: Imported, name: str) -> Block:
    """Build in what a function has captured."""
    block, captured = imported
    if any(isinstance(x, jax.core.Tracer) for x in captured):
        raise ZymaseError(f"{name} uses a traced value that is not among its arguments")
    with jax.ensure_compile_time_eval():
        fixed = [constant(plain(x), param.dtype) for x, param in zip(captured, block.args, strict=False)]
    return build_function([x.type for x in block.args[len(fixed) :]], lambda *args: inline(block, [*fixed, *args]))


def like(aval: Any) -> Any:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)  # type: ignore[no-untyped-call]


def _equations(jaxpr: Any) -> Iterator[Any]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in core.jaxprs_in_params(eqn.params):
            yield from _equations(inner)


def _position(eqn: Any) -> Position | None:
    found = re.fullmatch(r"(.+?):(\d+)(?::\d+)? \((.*)\)", source_info_util.summarize(eqn.source_info))
    return Position(found[1], int(found[2]), found[3]) if found else None


def _is_inexact(aval: Any) -> bool:
    return isinstance(aval, jax.core.ShapedArray) and bool(jnp.issubdtype(aval.dtype, jnp.inexact))


class _Marker:
    def __init__(self) -> None:
        self.emitters: dict[str, Emitter] = {}
        self._done: dict[int, Any] = {}

    def jaxpr(self, old: Any) -> Any:
        if id(old) not in self._done:
            inner = getattr(old, "jaxpr", old)
            new = inner.replace(eqns=list(map(self._equation, inner.eqns)))
            self._done[id(old)] = new if inner is old else old.replace(jaxpr=new)
        return self._done[id(old)]

    def _parameter(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._parameter, value))
        return self.jaxpr(value) if hasattr(value, "eqns") else value

    def _equation(self, eqn: Any) -> Any:
        if eqn.primitive.name in ENCLOSING:
            return eqn.replace(params={name: self._parameter(value) for name, value in eqn.params.items()})
        if not (emit := _emitter(eqn)):
            return eqn
        self.emitters[target := f"zymase.mark{len(self.emitters)}"] = emit
        return eqn.replace(primitive=_MARK, params={"target": target, "types": tuple(x.aval for x in eqn.outvars)})


def _keeps_a_floats_width(eqn: Any) -> bool:
    given, made = eqn.invars[0].aval.dtype, eqn.outvars[0].aval.dtype
    return bool(given.kind == "f" and given.itemsize == made.itemsize)


def _emitter(eqn: Any) -> Emitter | None:
    if eqn.primitive is CALL:
        return lambda *operands: inline(eqn.params["function"].block, operands)
    if eqn.primitive.name == "stop_gradient":
        return lambda x: [stop_gradient(x)]
    if eqn.primitive.name == "bitcast_convert_type" and _keeps_a_floats_width(eqn):
        # JAX's derivative through the bits of a float is zero, where Zymase's own would be refused.
        return lambda x: [build.emit(ops.BITCAST, stop_gradient(x), dtype=eqn.outvars[0].aval.dtype)]
    carries_tangents = all(any(_is_inexact(x.aval) for x in side) for side in (eqn.invars, eqn.outvars))
    if eqn.effects or not carries_tangents or follows_zymase(eqn):
        return None
    params, results = ([core.Var(x.aval) for x in side] for side in (eqn.invars, eqn.outvars))
    about = core.DebugInfo("enzyme_jax_ir", eqn.primitive.name, None, None)
    alone = core.Jaxpr((), params, results, [eqn.replace(invars=params, outvars=results)], debug_info=about)
    origin = _Origin(str(eqn.params.get("name", eqn.primitive)), _position(eqn), is_64_bit())
    return _ByJax(origin, functools.partial(jax.core.eval_jaxpr, alone, ()), [like(x.aval) for x in params]).emit


# Functions that JAX differentiates


class _Origin(NamedTuple):
    """The equation that a function was derived from, and the mode that JAX was in."""

    name: str
    position: Position | None
    is_64_bit: bool

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        try:
            with jax.enable_x64(self.is_64_bit):
                yield
        except Exception as error:
            raise located(error, self.position) from error.__cause__


def _type(aval: Any) -> Type:
    if jnp.issubdtype(aval.dtype, jax.dtypes.prng_key):
        aval = jax.eval_shape(jax.random.key_data, like(aval))
    return Type(np.dtype(bool if aval.dtype == jax.dtypes.float0 else aval.dtype), aval.shape)


def plain(x: Any) -> Any:
    """Return an array with the elements that the IR sees, which for a random key are its bits."""
    return jax.random.key_data(x) if jnp.issubdtype(jax.typeof(x).dtype, jax.dtypes.prng_key) else x


class _ByJax(ops.Opaque):
    """A function whose derivatives and batched forms come from JAX, and are read into IR when they are needed."""

    def __init__(self, origin: _Origin, function: Flat, params: Sequence[Any]) -> None:
        self.name, self._origin, self._function, self._params = origin.name, origin, function, params
        self._made: dict[object, Any] = {}

    def emit(self, *operands: Value) -> Sequence[Value]:
        return stacks.emit(ops.CALL, *operands, callee=self)

    def _read(self, function: Flat, params: Sequence[Any], *, marks: bool = True) -> tuple[Block, list[Any]]:
        """Return the IR of a function, and JAX's types for its results."""
        with self._origin.restored():
            closed = jax.make_jaxpr(function)(*params)
            block = self_contained(read_jaxpr(closed, marks=marks), f"a rule of {self.name}")
        return block, list(map(like, closed.out_avals))

    @functools.cached_property
    def body(self) -> Block:
        return self._read(self._function, self._params, marks=False)[0]

    @functools.cached_property
    def _results(self) -> list[Any]:
        with self._origin.restored():
            return list(jax.eval_shape(self._function, *self._params))

    effect = Effect.GUARDED

    def result_types(self, *operands: Value) -> list[Type]:
        return list(map(_type, self._results))

    def _linearised(self, active: Sequence[bool]) -> tuple[Block, _ByJax]:
        """Return what gives the results and then the residuals, and what maps those and some tangents to tangents."""
        trees = []

        def early(*args: Any) -> list[Any]:
            def moving(*some: Any) -> tuple[list[Any], Sequence[Any]]:
                results = self._function(*merged(active, some, chosen(args, negated(active))))
                return [x for x in results if _is_inexact(jax.typeof(x))], results

            _, push, results = jax.linearize(moving, *chosen(args, active), has_aux=True)
            residuals, tree = jax.tree.flatten(push)
            trees.append(tree)
            return [*results, *residuals]

        def late(*args: Any) -> Any:
            return jax.tree.unflatten(trees[-1], args[: len(residuals)])(*args[len(residuals) :])

        block, outputs = self._read(early, self._params)
        residuals = outputs[len(self._results) :]
        return block, _ByJax(self._origin, late, [*residuals, *chosen(self._params, active)])

    def with_tangents(self, operands: Sequence[Value], tangents: Tangents) -> tuple[Sequence[Value], Tangents]:
        active = tuple(map(bool, tangents))
        early, late = self._made.get(active) or self._made.setdefault(active, self._linearised(active))
        values, count = inline(early, operands), len(self._results)
        moved = late.emit(*values[count:], *filter(None, tangents))
        return values[:count], merged([x.kind in "fc" for x in values[:count]], moved, [None] * count)

    def transpose(self, operands: Sequence[Value], linear: Sequence[bool], cotangents: Tangents) -> Tangents:
        others = chosen(self._params, negated(linear))

        def transposed(*args: Any) -> Any:
            def applied(*tangents: Any) -> Sequence[Any]:
                return self._function(*merged(linear, tangents, args))

            return jax.linear_transpose(applied, *chosen(self._params, linear))(list(args[len(others) :]))

        block, _ = self._read(transposed, [*others, *self._results])
        seeds = (build.conj(x) if x else build.zeros(t) for x, t in zip(cotangents, self.result_types(), strict=True))
        found = inline(block, [*chosen(operands, negated(linear)), *seeds])
        return merged(linear, map(build.conj, found), [None] * len(operands))

    def batched(self, operands: Sequence[Value], mapped: Sequence[bool], size: Extent) -> Sequence[Value] | None:
        if isinstance(size, Value):
            return None
        pairs = zip(self._params, mapped, strict=True)
        params = [x.update(shape=(size, *x.shape)) if flag else x for x, flag in pairs]
        stacked = jax.vmap(self._function, tuple(0 if flag else None for flag in mapped), axis_size=size)
        return _ByJax(self._origin, stacked, params).emit(*operands)
