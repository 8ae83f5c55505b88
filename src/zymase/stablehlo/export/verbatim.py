"""Ops that only export has. With them, a rule that emits IR can ask for an op of StableHLO that the IR lacks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from zymase.ir.builder import current
from zymase.ir.core import Block, Op, OpDef, Type, Value
from zymase.stablehlo.export.text import Tensor, names
from zymase.stablehlo.export.writer import Writer, writes
from zymase.stablehlo.names import layouts_text, row_major

VERBATIM = OpDef("verbatim", lambda *_, results, **attrs: list(results), None)


def verbatim(
    name: str, operands: Sequence[Value], results: Sequence[Type], attributes: str = "", region: Block | None = None
) -> Sequence[Value]:
    """Emit a pure op of constant extents, which is written in MLIR's generic form."""
    attrs = {"name": name, "results": tuple(results), "attributes": attributes, "region": region}
    return current().emit(VERBATIM, operands, attrs)


def custom_call(
    name: str,
    operands: Sequence[Value],
    results: Sequence[Type],
    config: str,
    attributes: Sequence[str] = (),
    layout: Callable[[int], Iterable[int]] = row_major,
) -> Sequence[Value]:
    """Emit a call of an FFI handler."""
    common = [
        f'call_target_name = "{name}", backend_config = "", mhlo.backend_config = {{{config}}}',
        f"operand_layouts = {layouts_text((x.type for x in operands), layout)}",
        f"result_layouts = {layouts_text(results, layout)}",
    ]
    return verbatim("stablehlo.custom_call", operands, results, ", ".join([*common, *attributes]))


@writes(VERBATIM)
def _verbatim(w: Writer, op: Op) -> Sequence[Tensor]:
    operands = w.all(op.operands)
    text, uses = f'"{op.attrs["name"]}"({names(operands)})', {x.name for x in operands}
    if op.attrs["region"]:
        region = w.closed_region(op.attrs["region"])
        text, uses = f"{text} ({region.text})", uses | region.uses
    if op.attrs["attributes"]:
        text += f" {{{op.attrs['attributes']}}}"
    return w.text.statement(f"{text} : {w.signature(operands, op.results)}", uses, op.attrs["results"])
