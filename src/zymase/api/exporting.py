"""A traced function as StableHLO text that other programs can run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from zymase.api.budgets import Trust
from zymase.api.compiled import Compiled, argument_names, options_of
from zymase.api.device_array import snapshots
from zymase.api.options import require_flag
from zymase.errors import UsersFrames, ZymaseError
from zymase.ir import builder, ops
from zymase.ir.copier import inline
from zymase.ir.core import Block, Type, Value, constant
from zymase.ir.inlining import inline_calls
from zymase.ir.stages import run_pass
from zymase.rewrite.dead_code import remove_dead_code
from zymase.trace import containers
from zymase.trace.context import refuse, tracing
from zymase.trace.immutable import is_immutable
from zymase.trace.lists import Rows, plain
from zymase.trace.operands import is_scalar, value_of
from zymase.trace.program import Program, Request, trace_call
from zymase.trace.python.optional import usable
from zymase.trace.structure import Flattener
from zymase.trace.values import Array, packed_array

if TYPE_CHECKING:
    from zymase.stablehlo.export import Exported


def code_hlo(fn: Callable[..., Any], *args: Any, optimize: bool = True) -> str:
    """Return the StableHLO text of `fn`, which may be a transformed function, for arguments like these.

    `@main` takes the arrays and numbers in `args`, and returns those in the result, both in order. What `fn` captures
    becomes constants. Comments explain any further results: written arguments, run-time extents, and a status.
    """
    # Imported here, so that importing Zymase does not load what export needs.
    from zymase.stablehlo.export import export

    require_flag("optimize", optimize)
    if tracing():
        refuse("compiled code cannot call code_hlo; do that outside it")
    options = replace(options_of(fn), backend="xla")
    flat, arguments = _Flat(fn, options), Flattener()
    with UsersFrames():
        structures = arguments.visit_all(snapshots(args, np.array))
        labels = argument_names(flat.parameter_names(), len(args))
        with Trust(options, granted=False, copies=1).extended():
            program, inputs = trace_call(Request(flat, arguments, structures, labels, 0, frozenset()))
        function = inline_calls(_with_plain_signature(program, inputs.leaves, len(arguments.leaves), flat.count))
        exported = run_pass("export", export, options.optimise(function) if optimize else remove_dead_code(function))
    notes = _notes(program, len(arguments.leaves), flat.count, exported)
    return "".join(f"// {' '.join(note.split())}\n" for note in notes) + exported.module()


class _Flat(Compiled):
    """Returns a new array for each number and array in the function's result, so that each is a result of the IR."""

    count = 0

    def traced(self, /, *args: Any, **kwargs: Any) -> Any:
        values = list(_values_in(super().traced(*args, **kwargs)))
        self.count = len(values)
        return tuple(map(packed_array, values))


def _values_in(tree: Any) -> Iterator[Value]:
    for leaf in containers.leaves(plain(usable(tree))):
        if isinstance(leaf, Rows):
            yield leaf.stored().read()
        elif isinstance(leaf, Array) or is_scalar(leaf):
            yield value_of(leaf)
        elif not is_immutable(leaf):
            refuse("StableHLO can return only numbers and arrays, and containers of them that are always there")


def _with_plain_signature(program: Program, leaves: list[Any], given: int, returned: int) -> Block:
    """Take exactly the first `given` leaves, and put the `returned` results before the writes."""
    if any(len(source.leaves) > 1 for source in program.sources):
        raise ZymaseError("two arguments share memory and one is written, which StableHLO cannot say; pass a copy")
    taken = {source.leaves[0]: param.type for source, param in zip(program.sources, program.function.args, strict=True)}
    types = [taken.get(k) or Type(np.asarray(leaf).dtype, np.shape(leaf)) for k, leaf in enumerate(leaves[:given])]

    def body(*params: Value) -> list[Value]:
        operands = [params[k] if k < given else constant(leaves[k], type.dtype) for k, type in taken.items()]
        results, start = inline(program.function, operands), len(program.writes)
        return [*results[start : start + returned], *results[:start], *results[start + returned :]]

    return builder.function(types, body)


def _notes(program: Program, given: int, returned: int, exported: Exported) -> Iterator[str]:
    for k, (label, _) in program.fixed.items():
        if k < given:
            yield f"%arg{k} is not read: the value that '{label}' had is built in."
    for slot, source in enumerate(program.writes.values(), returned):
        what = f"%arg{source.leaves[0]}" if source.leaves[0] < given else "an array that the function captures"
        yield f"Result {slot} is the new value of {what}."
    results = exported.function.results
    for slot in range(returned + len(program.writes), len(results)):
        yield f"Result {slot} is a value that the function stores in an object or a variable."
    for slot, extent in enumerate(exported.extents, len(results)):
        axes = (f"axis {k} of result {j}" for j, x in enumerate(results) for k, n in enumerate(x.shape) if n is extent)
        yield f"Result {slot} is the length of {' and '.join(axes)}, past which there is padding."
    if exported.effects:
        yield "The last result is a status. If its first element is not 0, the other results mean nothing:"
    for number, (op, _) in enumerate(exported.effects.checks, 1):
        cause = "an index is out of bounds" if op.definition is ops.POSITION else "a check failed"
        cause = getattr(op.attrs.get("failure"), "message", cause).replace("{}", "?")
        where = f", in {op.position.function} at line {op.position.line}" if op.position else ""
        yield f"{number}: {ops.INT_OVERFLOW.message if op.definition is ops.CHECKED else cause}{where}."
