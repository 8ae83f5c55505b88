"""Runs IR with NumPy, one op at a time. It is the oracle for the other engines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zymase.errors import CompilerBug, located
from zymase.ir import ops
from zymase.ir.core import Block, Constant, Data, Op, Value


def evaluate(op: Op, operands: Sequence[Data]) -> list[Data]:
    """Run an op that has no regions."""
    assert op.definition.evaluate
    try:
        results = op.definition.evaluate(*operands, **op.attrs)
    except Exception as error:
        raise located(error, op.position) from error.__cause__
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


def interpret(function: Block, args: Sequence[Any]) -> list[Data]:
    """Return the results of a function, as arrays that share no memory with anything."""
    with np.errstate(all="ignore"):
        results = _Frame().run(function, [np.asarray(x, p.dtype) for x, p in zip(args, function.args, strict=True)])
    return [np.array(result, order="C") for result in results]


class _Frame:
    def __init__(self) -> None:
        self.data: dict[Value, Data] = {}

    def get(self, value: Value) -> Data:
        return value.data if isinstance(value, Constant) else self.data[value]

    def bind(self, op: Op | None, values: Sequence[Value], results: Sequence[Data]) -> None:
        for value, result in zip(values, results, strict=True):
            self.data[value] = result
            shape = tuple(n if isinstance(n, int) else int(self.get(n)) for n in value.shape)
            skip = value.type.growable
            if result.dtype != value.dtype or result.shape[skip:] != shape[skip:]:
                raise CompilerBug(f"{op} gave {result.dtype}{result.shape} for {value.dtype}{shape}")

    def run(self, block: Block, args: Sequence[Data] = ()) -> list[Data]:
        self.bind(None, block.args, args)
        for op in block.ops:
            self.bind(op, op.results, self.step(op, [self.get(x) for x in op.operands]))
        return [self.get(value) for value in block.results]

    def step(self, op: Op, operands: list[Data]) -> list[Data]:
        if op.definition is ops.IF:
            return self.run(op.regions[0 if operands[0] else 1])
        if op.definition not in ops.LOOPS:
            return evaluate(op, operands)
        limit, *carried = operands
        trips = 0
        while trips < limit and (op.definition is ops.FOR or carried[0]):
            carried = self.run(op.regions[0], [np.array(trips, np.int64), *carried])
            trips += 1
        return carried if op.definition is ops.FOR else [*carried, np.array(trips, np.int64)]
