"""Writes IR as StableHLO text.

StableHLO has neither run-time extents nor errors. So `padding` and then `status` rewrite the IR without them, and
`writer` writes what is left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from zymase.errors import ZymaseError
from zymase.ir.core import Block, Data, Value
from zymase.ir.inlining import inline_calls
from zymase.stablehlo.export import arrays, control, functions, padded_arrays, sequences, windows  # noqa: F401
from zymase.stablehlo.export.complex_functions import spell_complex_functions
from zymase.stablehlo.export.fences import fence_reads
from zymase.stablehlo.export.host import cropped
from zymase.stablehlo.export.matrices import lower_matrices
from zymase.stablehlo.export.padding import Outgrown, Unbounded, pad_function, result_extents
from zymase.stablehlo.export.products import keep_products_in_range
from zymase.stablehlo.export.repeats import keep_last_repeats
from zymase.stablehlo.export.rounding import keep_rounding
from zymase.stablehlo.export.status import HOST_FAILED, Effects, thread_status
from zymase.stablehlo.export.target import Target
from zymase.stablehlo.export.text import quoted
from zymase.stablehlo.export.writer import Writer

__all__ = ["Exported", "Outgrown", "Target", "Unbounded", "export", "join_module", "pad_function"]

_ANYWHERE = Target()


@dataclass(frozen=True)
class Exported:
    """The `text` of one `func.func`, and that of the module's other ops, by name.

    It has the signature of the IR's `function`, with these results added: the run-time extents of any results, which
    are padded, and then the status, if it has `effects`. `written` has exactly the signature of the text.
    """

    text: str
    symbols: dict[str, str]
    function: Block
    written: Block
    effects: Effects

    @property
    def extents(self) -> Sequence[Value]:
        return result_extents(self.function)

    def module(self) -> str:
        return join_module([self.text, *self.symbols.values()])

    def raise_if_failed(self, status: Data) -> None:
        if status[0] == HOST_FAILED:
            raise ZymaseError("the function has raised an error in the process that has the first device")
        if status[0] > 0:
            raise self.effects.checks[status[0] - 1].error(status[1:])

    def unpadded(self, outputs: Sequence[Any], crop: Callable[[Any, list[int]], Any] = cropped) -> list[Any]:
        """Return the results of the IR's function, from those of the text."""
        results = self.function.results
        known = dict(zip(self.extents, outputs[len(results) :], strict=False))

        def cut(x: Value, padded: Any) -> Any:
            return crop(padded, [n if isinstance(n, int) else int(known[n]) for n in x.shape])

        return [cut(x, out) if x.type.run_time_extents else out for x, out in zip(results, outputs, strict=False)]


def export(
    function: Block, target: Target = _ANYWHERE, name: str = "main", symbols: dict[str, str] | None = None
) -> Exported:
    """Write a function whose parameters have constant extents. It is not optimised here.

    `symbols` maps the names that the module has taken to their text, and gains the ops that the function refers to.
    One whose name is taken by another text is renamed.
    """
    function, symbols = inline_calls(function), {} if symbols is None else symbols
    written, effects = thread_status(lower_matrices(pad_function(function, target.guess), target), target)
    if target.full_precision:
        written = keep_rounding(spell_complex_functions(keep_products_in_range(written)))
    if target.platform == "cpu":
        written = fence_reads(written)
    elif target.platform:
        written = keep_last_repeats(written)
    name = name if name.isidentifier() and name.isascii() else quoted(name)
    return Exported(Writer(target, symbols).function(written, name), symbols, function, written, effects)


def join_module(parts: Iterable[str]) -> str:
    """Put module-level ops in a module."""
    return "module {\n  " + "\n".join(parts).replace("\n", "\n  ") + "\n}\n"
