"""Compiles ahead of time, and shows the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from zymase.api import engines
from zymase.api.compiled import Compiled
from zymase.api.explain.explanation import Explanation
from zymase.api.explain.findings import sections
from zymase.api.explain.transcript import Transcript
from zymase.api.exporting import code_hlo
from zymase.api.options import Backend, Options
from zymase.ir import remarks
from zymase.ir.inlining import inline_calls
from zymase.trace.context import tracing
from zymase.trace.program import Program
from zymase.trace.structure import Structure


def compile(
    fn: Callable[..., Any], *example_args: Any, backend: Backend = "auto", fast_math: bool = False
) -> Inspectable:
    """Compile `fn` now for arguments like these, without calling it.

    `fn` may be a transformed function, such as a gradient, whose options hold unless others are given here.
    The result is called as `fn` is, and has `.explain()`, `.stablehlo()` and `.llvm()`.
    """
    options = Options(backend, fast_math)
    compiled = fn if isinstance(fn, Compiled) and options == Options() else Compiled(fn, options)
    return Inspectable(compiled, example_args)


class Inspectable(Compiled):
    """A compiled function that remembers one compilation. For other kinds of arguments it compiles again."""

    def __init__(self, compiled: Compiled, args: tuple[Any, ...]) -> None:
        super().__init__(compiled, compiled.options)
        self._compiled, self._args, self._transcript = compiled, args, Transcript()
        with remarks.listening(self._transcript):
            self._program, self._arguments, inputs = compiled.compile_for(args)
        numbers = zip(self._program.function.args, inputs, strict=True)
        self._transcript.known.update((x, np.asarray(data, x.dtype)) for x, data in numbers if not x.shape)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.traced(*args, **kwargs) if tracing() else self._compiled(*args, **kwargs)

    def compile_for(self, args: tuple[Any, ...]) -> tuple[Program, dict[str, Structure], list[Any]]:
        return self._compiled.compile_for(args)

    def __getstate__(self) -> dict[str, Any]:
        return {"compiled": self._compiled, "args": self._args}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Inspectable.__init__(self, **state)

    def explain(self) -> Explanation:
        """Tell what became of the source's loops, what a gradient saves, and what would force another compilation."""
        found = sections(self._transcript, self._program, self._arguments, self.options.backend)
        return Explanation(f"How {self.title} was compiled", found, self._transcript.steps)

    def llvm(self, *, optimize: bool = True) -> str:
        """Return the native engine's LLVM IR, after LLVM's own passes or before them."""
        from zymase.llvm import jit
        from zymase.native.entry import write_program

        function = engines.for_native(inline_calls(self._program.function), self.options)
        text = str(write_program(function, self._program.replaces).module)
        return str(jit.optimised(text)) if optimize else text

    def stablehlo(self) -> str:
        """Return the function as a StableHLO module, after optimisation."""
        return code_hlo(self._compiled, *self._args)
