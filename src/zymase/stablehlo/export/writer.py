"""Writes a function of constant extents. Each op has a rule that writes it, or is first spelled in simpler ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from zymase.errors import ZymaseError, located
from zymase.ir import expansions
from zymase.ir.builder import Builder
from zymase.ir.core import Block, Constant, DType, Op, OpDef, Value
from zymase.stablehlo.export.shapes import Shapes
from zymase.stablehlo.export.target import Target
from zymase.stablehlo.export.text import Region, Tensor, Text, declared, types

Rule: TypeAlias = Callable[["Writer", Op], "Tensor | Sequence[Tensor] | None"]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[OpDef, Rule] = {}
"""Each writes an op and returns its results, or returns None to have it spelled in simpler ops."""

SPELLINGS: dict[OpDef, expansions.Expansion] = {}
"""Like the IR's own expansions, which they override."""


def writes(*definitions: OpDef) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(definitions, rule))
        return rule

    return register


def spells(definition: OpDef) -> Callable[[expansions.Expansion], expansions.Expansion]:
    return lambda function: SPELLINGS.setdefault(definition, function)


class Writer:
    """`symbols` maps the names of the module's other ops to their text, and gains those that are needed."""

    def __init__(self, target: Target, symbols: dict[str, str]) -> None:
        self.target, self.symbols = target, symbols
        self.text = Text()
        self.shapes = Shapes(self.text)
        self._written: dict[Value, Tensor] = {}

    def __getitem__(self, value: Value) -> Tensor:
        if isinstance(value, Constant) and value not in self._written:
            self._written[value] = self.text.constant(value.data)
        return self._written[value]

    def all(self, values: Iterable[Value]) -> list[Tensor]:
        return [self[value] for value in values]

    def number(self, number: Any, dtype: DType, shape: tuple[int, ...] = ()) -> Tensor:
        return self.text.constant(np.asarray(number, dtype), shape)

    def fresh(self, values: Iterable[Value], stem: str) -> list[Tensor]:
        """Name the arguments of a region."""
        return [self.text.tensor(self.text.fresh_name(stem), value.type) for value in values]

    def function(self, function: Block, name: str) -> str:
        params = [self.text.tensor(f"%arg{k}", x.type) for k, x in enumerate(function.args)]
        body = self.text.region(lambda: self.inline(function, params), "return")
        results = ", ".join(self.text.spell(x.type) for x in function.results)
        results = results if len(function.results) == 1 else f"({results})"
        return f"func.func @{name}({declared(params)}) -> {results} {{{body.text}"

    def inline(self, block: Block, args: Sequence[Tensor] = ()) -> list[Tensor]:
        self._written.update(zip(block.args, args, strict=True))
        for op in block.ops:
            rule = RULES.get(op.definition)
            results = rule(self, op) if rule else None
            if isinstance(results, Tensor):
                self._written[op.results[0]] = results
            else:
                self._written.update(zip(op.results, self._spell(op) if results is None else results, strict=True))
        return self.all(block.results)

    def emit(self, body: Callable[[], Value | Sequence[Value]]) -> list[Tensor]:
        """Write the IR that `body` emits. It may use any value that has been written."""

        def results() -> Sequence[Value]:
            made = body()
            return [made] if isinstance(made, Value) else made

        return self.inline(Builder().function((), results))

    def _spell(self, op: Op) -> list[Tensor]:
        expansion = SPELLINGS.get(op.definition) or expansions.EXPANSIONS.get(op.definition)
        if expansion is None:
            what = op.attrs.get("callee", op.definition)
            raise located(ZymaseError(f"{what} cannot be written as StableHLO"), op.position)
        return self.emit(lambda: expansion(*op.operands, **op.attrs))

    def closed_region(self, function: Block) -> Region:
        """Write a function as the region of an op in generic form, such as a sort's comparison."""
        params = self.fresh(function.args, "x")
        body = self.text.region(lambda: self.inline(function, params))
        return Region(f"{{ ^bb0({declared(params)}):{body.text}", body.uses)

    def signature(self, operands: Sequence[Tensor], results: Sequence[Value]) -> str:
        spelled = ", ".join(self.text.spell(x.type) for x in results)
        return f"({types(operands)}) -> " + (spelled if len(results) == 1 else f"({spelled})")
