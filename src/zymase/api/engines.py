"""Turns a function in IR into something that runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from zymase.api.caching import cached
from zymase.api.choice import reason_for_xla
from zymase.api.nans import Watched
from zymase.api.options import Options
from zymase.ir.core import Block, Data
from zymase.ir.inlining import inline_calls
from zymase.ir.interpreter import interpret
from zymase.ir.remarks import Topic, remark
from zymase.ir.stages import run_pass

if TYPE_CHECKING:
    from zymase.native.executable import Binary, Executable

Runner: TypeAlias = Callable[[Sequence[Any]], list[Data]]


@runtime_checkable
class Lazy(Protocol):
    """A runner that cannot finish compiling until it has seen the arguments."""

    def compile_for(self, args: Sequence[Any]) -> object: ...


def for_native(function: Block, options: Options, *, with_libraries: bool = True) -> Block:
    """Return the IR from which the native engine writes its code."""
    from zymase.native.lower.expand import expand
    from zymase.native.lower.overlays import use_overlays
    from zymase.native.lower.tiling import tile

    expand_ops = functools.partial(expand, with_libraries=with_libraries)
    function = options.optimise(run_pass("expand", expand_ops, options.optimise(function)))
    if (tiled := run_pass("tile", tile, function)) is not function:
        function = options.optimise(tiled)
    return run_pass("overlays", use_overlays, function)


def _binary(function: Block, options: Options, replaces: Mapping[int, int]) -> Binary:
    from zymase.native.entry import compile_binary

    return run_pass("native", compile_binary, for_native(function, options), replaces)


def load_native(function: Block, options: Options, replaces: Mapping[int, int], limit: int | None = None) -> Executable:
    from zymase.llvm import host
    from zymase.native.executable import Executable

    return run_pass("load", Executable, cached(_binary, function, options, replaces, given=host.description()), limit)


def prepare(function: Block, options: Options, replaces: Mapping[int, int], limit: int | None = None) -> Runner:
    """`replaces` maps results to the arguments that they may be written over.

    Machine code raises `MemoryError` rather than take more scratch memory than `limit`.
    """
    if options.debug_nans:
        plain = replace(options, debug_nans=False, fast_math=False)
        return Watched(function, lambda watched: prepare(watched, plain, {}, limit))
    function = run_pass("inline", inline_calls, run_pass("trace", lambda: function))
    if options.backend == "interpreter":
        return functools.partial(interpret, options.optimise(function))
    reason = reason_for_xla(function) if options.backend == "auto" else None
    if reason or options.backend == "xla":
        # Imported here, so that importing Zymase loads neither JAX nor LLVM.
        from zymase.stablehlo.export import Unbounded
        from zymase.xla.executable import XlaExecutable

        if reason:
            remark(Topic.ENGINE, None, reason)
        try:
            return run_pass("xla", XlaExecutable, options.optimise(function), replaces)
        except Unbounded:
            # The native engine needs no bounds, and hands XLA the ops that need it one by one.
            if options.backend == "xla":
                raise
            remark(Topic.ENGINE, None, "XLA would need a bound on the size of an array")
    return load_native(function, options, replaces, limit)
