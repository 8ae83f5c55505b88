"""The ways to run a function of JAX's, or a module of StableHLO, through Zymase."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from zymase.api import engines, hlo
from zymase.api.options import Options
from zymase.errors import UsersFrames, ZymaseError
from zymase.ir.core import Block, Type
from zymase.ir.inlining import inline_calls
from zymase.ir.stages import run_pass
from zymase.jax.functions import Function
from zymase.jax.importing import BeyondStableHlo, like, plain, read_jaxpr, self_contained
from zymase.jax.masks import chosen, merged, negated
from zymase.jax.pipelines import JaXPipeline, Pipeline, checked_pipeline
from zymase.jax.primitive import bind, prepared, varying_axes
from zymase.jax.widths import is_64_bit
from zymase.native.standalone import standalone_text
from zymase.stablehlo import export as writing

_MOST_KEPT = 32


def enzyme_jax_ir(
    argv: Any = (),
    pipeline_options: Pipeline | None = None,
    jit_options: Mapping[str, Any] | None = None,
    inner_jit: bool = True,
) -> Any:
    """Return a decorator that has Zymase optimise and differentiate a function of JAX's. It can also be used bare.

    The function is compiled as by `jax.jit(fn, **jit_options)`. The further key `print_mlir`, which is True or a file,
    shows the optimised module. Without `pipeline_options`, each function and derivative gets the engine that suits it.
    `argv` and `inner_jit` are accepted, and change nothing.
    """
    if callable(argv):
        return enzyme_jax_ir((), pipeline_options, jit_options)(argv)
    pipeline, settings = checked_pipeline(pipeline_options), dict(jit_options or {})
    log = settings.pop("print_mlir", False)

    def decorate(fn: Callable[..., Any]) -> Any:
        if not callable(fn):
            raise ZymaseError(f"only a function can be compiled, not a {type(fn).__name__}")

        name = getattr(fn, "__name__", "a function")

        @functools.wraps(fn)
        def through_zymase(*args: Any, **kwargs: Any) -> Any:
            try:
                return _run(fn, (args, kwargs), pipeline, name, log)
            except BeyondStableHlo as error:
                warnings.warn(f"{name} is left to JAX: {error}", stacklevel=1)
            return fn(*args, **kwargs)

        return jax.jit(through_zymase, **settings)

    return decorate


def _run(fn: Callable[..., Any], arguments: Any, pipeline: Pipeline, name: str, log: Any) -> Any:
    """Under `jax.jit`, the arguments that are not static are tracers."""
    leaves, tree = jax.tree.flatten(arguments)
    is_traced = [isinstance(x, jax.core.Tracer) for x in leaves]
    tracers = chosen(leaves, is_traced)

    def flat(*stand_ins: Any) -> Any:
        args, kwargs = jax.tree.unflatten(tree, merged(is_traced, stand_ins, chosen(leaves, negated(is_traced))))
        return fn(*args, **kwargs)

    # Under `shard_map`, the function is traced as one device sees it.
    types = (like(jax.typeof(x)) if varying_axes(jax.typeof(x)) else x for x in tracers)
    closed, shapes = jax.make_jaxpr(flat, return_shape=True)(*types)
    with UsersFrames():
        block, captured = read_jaxpr(closed)
        function = prepared(pipeline.rewritten(block), pipeline.options, name)
    if log:
        _show(function.block, sys.stdout if log is True else log)
    results = bind(function, [plain(x) for x in (*captured, *tracers)])
    return jax.tree.unflatten(jax.tree.structure(shapes), list(map(_typed, results, closed.out_avals)))


def _typed(x: Any, aval: Any) -> Any:
    """Restore what the IR does not know of a type."""
    if jnp.issubdtype(aval.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(x, dtype=aval.dtype)
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, aval.dtype)
    if any(aval.sharding.spec):
        x = jax.sharding.reshard(x, aval.sharding)  # type: ignore[no-untyped-call]
    if aval.weak_type:
        return jax.lax.convert_element_type_p.bind(x, new_dtype=aval.dtype, weak_type=True, sharding=None)
    return x


def _show(block: Block, log: Any) -> None:
    text = writing.export(block, writing.Target(calls_host=True)).module()
    if isinstance(log, str | os.PathLike):
        Path(log).write_text(text)
    else:
        log.write(text)


def hlo_call(*args: Any, source: str | bytes, argv: Sequence[str] = (), passes: str = "") -> list[Any]:
    """Call the function `main` of a StableHLO module, after running the pipeline string `passes`. Return a list."""
    with UsersFrames():
        arrays = list(map(jnp.asarray, args))
        types = tuple(Type(x.dtype, x.shape) for x in arrays)
        function = _of_module(hlo.hashable(source), types, JaXPipeline(passes), is_64_bit())
        wanted = hlo.wanted_types(args, types, function.block, "main")
        operands = [
            hlo.adapted(arg, type, "main") if isinstance(arg, int | float | complex) else x.astype(type.dtype)
            for arg, x, type in zip(args, arrays, wanted, strict=True)
        ]
    return bind(function, operands)


@functools.lru_cache(_MOST_KEPT)
def _of_module(source: str | bytes, types: tuple[Type, ...], pipeline: JaXPipeline, mode: bool) -> Function:
    return prepared(pipeline.rewritten(hlo.imported(source, "main", types)), Options(), "hlo_call")


def export(
    outfile: str | os.PathLike[str],
    func: Callable[..., Any],
    *args: Any,
    argv: Sequence[str] = (),
    jit_options: Mapping[str, Any] | None = None,
) -> None:
    """Write `func`, compiled for arguments like `args`, as LLVM IR that needs only the C library.

    The entry point is `void entry(void** outs, void** ins)`. Those list a dense row-major buffer for each leaf of the
    result, and of the arguments that are not static.
    """
    closed, options = jax.jit(func, **jit_options or {}).trace(*args).jaxpr, Options("native")
    with UsersFrames():
        block = run_pass("inline", inline_calls, self_contained(read_jaxpr(closed), "the function"))
        block = engines.for_native(block, options, with_libraries=False)
        Path(outfile).write_text(run_pass("native", standalone_text, block))
