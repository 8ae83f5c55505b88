"""Ops that are kept: carried through the IR with their own text, to be written back as they came."""

from __future__ import annotations

import functools
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from zymase.errors import ZymaseError
from zymase.ir import ops, stacks
from zymase.ir.builder import function
from zymase.ir.core import Block, Data, Effect, Type, Value
from zymase.stablehlo.source import walk
from zymase.stablehlo.spelling import Spelling, rename_values, symbols_in

OnXla: TypeAlias = Callable[[Block], Callable[[Sequence[Any]], Sequence[Data]]]
"""Compiles a function with XLA."""

_AS_WRITTEN = {"print_generic_op_form": True, "use_local_scope": True, "assume_verified": True}
_NEEDS_ITS_MAKER = {
    r'call_target_name = "xla_\w*python\w*_callback': "this calls a Python function that is not in the module",
    r'"stablehlo\.(in|out)feed"': "nothing here serves an infeed or an outfeed",
}


def captures(op: Any) -> list[Any]:
    """List the values from outside that the regions of an op use."""
    inner = walk(op) if len(op.regions) else []
    blocks = (block for each in (op, *inner) for region in each.regions for block in region.blocks)
    own = {*(x for block in blocks for x in block.arguments), *(x for each in inner for x in each.results)}
    return list(dict.fromkeys(x for each in inner for x in each.operands if x not in own))


def isolated(op: Any) -> Any:
    """Return a module whose function `main` holds a copy of `op`, and takes its operands and then its captures."""
    outer, module = captures(op), ir.Module.create()
    signature = [x.type for x in (*op.operands, *outer)], [x.type for x in op.results]
    main = func.FuncOp("main", signature, ip=ir.InsertionPoint(module.body))
    block = main.regions[0].blocks.append(*signature[0])
    copy, params = op.operation.clone(ip=ir.InsertionPoint(block)), list(block.arguments)
    count = len(op.operands)
    for k in range(count):
        copy.operands[k] = params[k]
    passed = dict(zip(outer, params[count:], strict=True))
    for inner in walk(copy) if outer else ():
        for k, operand in enumerate(inner.operands):
            inner.operands[k] = passed.get(operand, operand)
    func.ReturnOp(list(copy.results), ip=ir.InsertionPoint(block))
    return module


def spelling_of(op: Any, symbols: Mapping[str, Any]) -> Spelling:
    """`symbols` has the ops of the module, by name."""
    module = isolated(op)
    main = module.body.operations[0]
    names = {f"%arg{k}": f"%operand{k}" for k in range(len(main.regions[0].blocks[0].arguments))}
    # Printed alone, an op whose regions are isolated, such as sdy.manual_computation, would not name its operands.
    lines = main.get_asm(**_AS_WRITTEN).splitlines()[1 + bool(names) : -2]
    text = rename_values(textwrap.dedent("\n".join(lines)), lambda token: names.get(token, token))
    needed, pending = dict[str, str](), symbols_in(text)
    while pending:
        if (name := pending.pop()) in symbols and name not in needed:
            needed[name] = symbols[name].get_asm(**_AS_WRITTEN)
            pending += symbols_in(needed[name])
    count = len(op.results)
    return Spelling(op.operation.name, text.partition(" = ")[2] if count else text, count, tuple(needed.items()))


def require_runnable(spelling: Spelling, place: str) -> None:
    """Refuse an op that would crash XLA or wait for ever, since it needs something that only its maker had."""
    for pattern, cause in _NEEDS_ITS_MAKER.items():
        if re.search(pattern, spelling.with_symbols()):
            raise ZymaseError(f"{place}: {cause}, so the module can be optimised, but not run or differentiated")


class Unknown(ops.Opaque):
    """An op whose meaning only XLA may know. The other engines hand each run of it to XLA."""

    needs_xla = True

    def __init__(self, name: str, spelling: Spelling, types: list[Type], effect: Effect, on_xla: OnXla | None) -> None:
        self.name, self.spelling, self.effect = name, spelling, effect
        self._types, self._on_xla = types, on_xla
        self._operand_types: list[Type] = []

    def result_types(self, *operands: Value) -> list[Type]:
        self._operand_types = [x.type for x in operands]
        return self._types

    @functools.cached_property
    def _alone(self) -> Callable[[Sequence[Any]], Sequence[Data]]:
        if self._on_xla is None or any(type.dtype.names for type in self._types + self._operand_types):
            raise ZymaseError(f'{self.name} can be run only with backend="xla"')
        return self._on_xla(function(self._operand_types, lambda *args: stacks.emit(ops.CALL, *args, callee=self)))

    def evaluate(self, *operands: Data) -> Sequence[Data]:
        return self._alone(operands)
