"""Puts a function in IR into the module that JAX is building: as StableHLO, or as one call of machine code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir

from zymase.api import engines
from zymase.api.choice import suits_native
from zymase.api.native_calls import native_call
from zymase.errors import UsersFrames
from zymase.ir.core import Block, Effect
from zymase.ir.inlining import inline_calls
from zymase.ir.stages import run_pass
from zymase.jax import widths
from zymase.jax.functions import Function, kept
from zymase.stablehlo.export import Target, Unbounded, export
from zymase.xla import collectives, ffi
from zymase.xla.runtime import Module


@kept
def _final(function: Function) -> Block:
    """Return the function as it is once no more derivatives will be taken."""
    inlined = run_pass("inline", inline_calls, function.block)
    return inlined if inlined is function.block else function.options.optimise(inlined)


@kept
def _as_stablehlo(function: Function, platform: str | None) -> Module | None:
    """Return None for a function that needs more than StableHLO: it may raise, or its arrays have no bounds."""
    block = _final(function)
    if function.options.backend == "interpreter" or any(_needs_host(op) for op in block.walk()):
        return None
    target = Target(platform, full_precision=function.options.backend == "native")
    try:
        exported = run_pass("export", export, replace(function.options, backend="xla").optimise(block), target)
    except Unbounded:
        return None
    return None if exported.effects else Module(exported.module(), function.results)


def _needs_host(op: Any) -> bool:
    callee = op.attrs.get("callee")
    return not hasattr(callee, "spelling") if callee else not op.regions and op.effect >= Effect.CHECK


@kept
def _as_machine_code(function: Function) -> tuple[Module, ffi.NativeCall]:
    call = native_call(widths.retyped(_final(function), widths.unpacked), function.options)
    dtypes = ([type.dtype for type in types] for types in (function.params, function.results))
    return Module(export(widths.with_signature(call.alone(), *dtypes)).module(), function.results), call


def _device_count(ctx: Any) -> int:
    """Inside a `shard_map`, each device runs alone."""
    return getattr(ctx.module_context.axis_context, "num_devices", 1)


def on_cpu(ctx: Any, *args: Any, function: Function) -> Any:
    backend, devices = function.options.backend, _device_count(ctx)
    if backend == "interpreter":
        return elsewhere(ctx, *args, function=function)
    with UsersFrames():
        collectives.require_devices(_final(function), devices)
        # XLA cannot divide a call of machine code among devices.
        native = backend == "native" or (backend == "auto" and devices == 1 and suits_native(_final(function)))
        if native or not (module := _as_stablehlo(function, "cpu")):
            module, call = _as_machine_code(function)
            ctx.module_context.add_keepalive(call)
    return mlir.lower_fun(module)(ctx, *args)


def elsewhere(ctx: Any, *args: Any, function: Function) -> Any:
    platforms = ctx.platforms or ctx.module_context.platforms
    with UsersFrames():
        collectives.require_devices(_final(function), _device_count(ctx))
        if module := _as_stablehlo(function, platforms[0] if len(platforms) == 1 else None):
            return mlir.lower_fun(module)(ctx, *args)
        run = _runner(function)
    shapes = [jax.ShapeDtypeStruct(type.shape, type.dtype) for type in function.results]  # type: ignore[no-untyped-call]
    on_host = functools.partial(jax.pure_callback, lambda *arrays: run(list(map(np.asarray, arrays))), shapes)
    return mlir.lower_fun(on_host)(ctx, *args)


@kept
def _runner(function: Function) -> engines.Runner:
    options = function.options
    return engines.prepare(
        function.block, options if options.backend == "interpreter" else replace(options, backend="native"), {}
    )


def awaited(run: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Make a call and wait for it, so that what compiled code raises is raised here, with its own type."""
    try:
        return jax.block_until_ready(run(*args))  # type: ignore[no-untyped-call]
    except Exception as error:
        if not (original := ffi.original_error(error)):
            raise
    with UsersFrames():
        raise original
