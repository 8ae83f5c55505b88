"""The JAX primitive that calls a function in IR. Its rules ask that function for its transformations."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax._src import util as jax_util
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.interpreters import partial_eval as pe

from zymase.api.options import Options
from zymase.ir.core import Block, Effect
from zymase.jax import lowering
from zymase.jax.functions import Function, kept
from zymase.jax.masks import Mask, chosen, merged, negated
from zymase.jax.widths import held_as, retyped

CALL: Any = Primitive("zymase_call")
CALL.multiple_results = True

# Otherwise JAX's caches would keep the last few thousand functions, with their machine code and scratch memory.
getattr(jax_util, "weakref_cache_key_types", set[Any]()).update([Function, *Function.__subclasses__()])


def prepared(block: Block, options: Options, name: str) -> Function:
    """Optimise a function, and give it a signature that JAX's present mode can hold."""
    return Function(name, options.optimise(retyped(block, held_as)), options)


def bind(function: Function, args: Sequence[Any]) -> list[Any]:
    # Under `shard_map`, all operands must vary among devices alike. The transpose of that cast is the sum over them.
    own = [varying_axes(jax.typeof(x)) for x in args]
    if axes := frozenset[Any]().union(*own):
        args = [jax.lax.pcast(x, tuple(axes - some), to="varying") for x, some in zip(args, own, strict=True)]
    return list(CALL.bind(*args, function=function))


def varying_axes(aval: Any) -> frozenset[Any]:
    return frozenset(aval.manual_axis_type.varying if isinstance(aval, jax.core.ShapedArray) else ())


def _result_types(*args: Any, function: Function) -> list[Any]:
    model = next(filter(varying_axes, args), None)
    if model is None:
        return [jax.core.ShapedArray(shape, dtype) for dtype, shape in function.results]
    whole = model.sharding.update(spec=())
    return [
        model.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole) for dtype, shape in function.results
    ]


@kept
def _jitted(function: Function) -> tuple[Any, bool]:
    """Also tell whether a call can raise or print.

    JAX keeps what it traces while the jitted function lives. If that were `function` itself, neither could ever go.
    """
    has_effects = any(op.effect >= Effect.CHECK for op in function.block.ops)
    return jax.jit(functools.partial(CALL.bind, function=function.twin())), has_effects


def _run(*args: Any, function: Function) -> Any:
    run, has_effects = _jitted(function)
    with jax.disable_jit(False):
        return lowering.awaited(run, args) if has_effects else run(*args)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, function: Function) -> tuple[list[Any], list[Any]]:
    pairs = zip(tangents, function.params, strict=True)
    active = tuple(type(t) is not ad.Zero and jnp.issubdtype(param.dtype, jnp.inexact) for t, param in pairs)
    jvp, moving = function.jvp(active)
    values, count = bind(jvp, [*primals, *chosen(tangents, active)]), len(function.results)
    zeros = (ad.Zero(jax.typeof(x).to_tangent_aval()) for x in chosen(values[:count], negated(moving)))
    return values[:count], merged(moving, values[count:], zeros)


def _conjugated(x: Any) -> Any:
    """JAX transposes a complex map, where Zymase takes its adjoint."""
    return jnp.conj(x) if jnp.iscomplexobj(x) else x


def _transpose(cotangents: Sequence[Any], *args: Any, function: Function) -> list[Any]:
    linear, seeded = tuple(map(ad.is_undefined_primal, args)), tuple(type(x) is not ad.Zero for x in cotangents)
    if not any(seeded):
        return [None] * len(args)
    adjoint, takes = function.transposed(linear, seeded)
    given = [*chosen(args, negated(linear)), *map(_conjugated, chosen(cotangents, seeded))]
    return merged(linear, map(_conjugated, bind(adjoint, chosen(given, takes))), [None] * len(args))


def _batch(args: Sequence[Any], axes: Sequence[int | None], *, function: Function) -> tuple[list[Any], list[Any]]:
    mapped = tuple(axis is not None for axis in axes)
    stacks = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(args, axes, strict=True)]
    stacked, varies = function.batched(mapped, chosen(stacks, mapped)[0].shape[0])
    return bind(stacked, stacks), [0 if flag else None for flag in varies]


def _partial_eval(trace: Any, *tracers: Any, function: Function) -> list[Any]:
    unknown = tuple(not x.pval.is_known() for x in tracers)
    if not any(unknown) or not (split := function.split(unknown)):
        return list(trace.default_process_primitive(CALL, tracers, {"function": function}))
    known = [x.pval.get_known() for x in chosen(tracers, negated(unknown))]
    early = bind(split.early, known)
    operands = [*([*known, *early][k] for k in split.handed), *chosen(tracers, unknown)]
    return merged(split.is_late, trace.default_process_primitive(CALL, operands, {"function": split.late}), early)


def _part_of(eqn: Any, function: Function, takes: Mask, gives: Sequence[bool]) -> Any:
    invars, outvars = chosen(eqn.invars, takes), chosen(eqn.outvars, gives)
    return eqn.replace(invars=invars, outvars=outvars, params={"function": function}) if outvars else None


def _under_checkpoint(saveable: Any, unknown: Sequence[bool], at_hand: Sequence[bool], eqn: Any) -> tuple[Any, ...]:
    """Run early whatever can be, and all of the call again in the reverse sweep. No policy saves its results."""
    function, count = eqn.params["function"], len(eqn.outvars)
    residuals = chosen(eqn.invars, negated(at_hand))
    if not any(unknown):
        return eqn, eqn, [False] * count, [True] * count, residuals
    part, takes, gives = function.known_part(tuple(unknown))
    return _part_of(eqn, part, takes, gives), eqn, list(negated(gives)), [True] * count, residuals


def _prune(wanted: Sequence[bool], *rest: Any) -> tuple[list[bool], Any]:
    eqn = rest[-1]  # JAX 0.12 passes one more argument before it.
    if not any(wanted):
        return [False] * len(eqn.invars), None
    part, takes = eqn.params["function"].pruned(tuple(wanted))
    return list(takes), _part_of(eqn, part, takes, wanted)


CALL.def_abstract_eval(_result_types)
CALL.def_impl(_run)
ad.primitive_jvps[CALL] = _jvp
ad.primitive_transposes[CALL] = _transpose
batching.primitive_batchers[CALL] = _batch
pe.custom_partial_eval_rules[CALL] = _partial_eval
pe.partial_eval_jaxpr_custom_rules[CALL] = _under_checkpoint
pe.dce_rules[CALL] = _prune
mlir.register_lowering(CALL, lowering.on_cpu, platform="cpu")
mlir.register_lowering(CALL, lowering.elsewhere)
