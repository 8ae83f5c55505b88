"""StableHLO to IR."""

from __future__ import annotations

from collections.abc import Sequence

from zymase.errors import ZymaseError
from zymase.ir.core import Block, Type
from zymase.stablehlo.importer import dynamic
from zymase.stablehlo.importer.kept import OnXla
from zymase.stablehlo.importer.reader import Marks, Reader
from zymase.stablehlo.source import Source


def read_function(
    source: Source,
    symbol: str,
    arg_types: Sequence[Type] | None = None,
    on_xla: OnXla | None = None,
    marks: Marks | None = None,
) -> Block:
    """Read a function to run or differentiate, with its tuples flattened. `arg_types` settle any dynamic extents."""
    reader = Reader(source, on_xla=on_xla)
    if reader.body_of(symbol) is None:
        known = ", ".join(f"@{name}" for name in reader.symbols if reader.body_of(name) is not None) or "none"
        raise ZymaseError(f"{source.name} has no function @{symbol}; it has {known}")
    fits = arg_types is not None and len(arg_types) == len(reader.body_of(symbol).arguments)
    dynamic.make_plain(source, symbol, arg_types if arg_types and fits else ())
    reader = Reader(source, on_xla=on_xla, marks=marks)
    function = reader.function(symbol, flat=True)
    if reader.recursive:
        raise ZymaseError(f"{source.name}: @{reader.recursive} is recursive, which StableHLO cannot run")
    for role, values in (("takes", function.args), ("returns", function.results)):
        if strange := next((x.dtype.names for x in values if x.dtype.names), None):
            raise ZymaseError(f"@{symbol} {role} a {strange[0]}, but only arrays whose shapes are known can be passed")
    return function
