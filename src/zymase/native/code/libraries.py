"""Writes the calls of BLAS, of LAPACK and of the loops of NumPy's ufuncs."""

from __future__ import annotations

import contextlib

from zymase.ir import ops
from zymase.ir.core import Op, Value
from zymase.ir.remarks import Topic, remark
from zymase.llvm import blas, ufuncs
from zymase.llvm.writer import Int
from zymase.native import scalars
from zymase.native.code.kernels import Kernels
from zymase.native.code.memory import Memory
from zymase.native.own_ops import MATMUL, ROUTINE, UFUNC, named_extents
from zymase.native.parallel.cuts import Cut

_ITEMS_IN_A_VECTOR = 4  # NumPy transforms this many rows at once.


def _multiply(kernels: Kernels, op: Op) -> None:
    memory = kernels.memory
    out = memory.buffers[op.result] = memory.allocate(op.result)
    m, k, n = memory.extents((*op.operands[0].shape, op.result.shape[1]))
    a, b = (_matrix(memory, x) for x in op.operands)
    blas.multiply(memory.writer, a, b, out.pointer, (m, k, n), scalars.literal(1, op.result.dtype))


def _matrix(memory: Memory, x: Value) -> blas.Matrix:
    view, transposed = memory.view(x), x in memory.lazy and bool(x.made_by(ops.TRANSPOSE))
    return blas.Matrix(view.pointer, view.strides[transposed], transposed)


def _call_routine(kernels: Kernels, op: Op) -> None:
    memory, results, pointers = kernels.memory, iter(op.results), []
    for x in op.operands:
        if x.shape:
            copy = next(results)
            memory.buffers[copy] = memory.allocate(copy)
            kernels.write(memory.view(copy), x)
        pointers.append(memory.buffers[copy].pointer if x.shape else memory.address_of(x))
    blas.call(memory.writer, op.attrs["name"], *pointers)


def _call_ufunc(kernels: Kernels, op: Op) -> None:
    """The axes that the loop has no names for count the items, which threads can share."""
    memory, writer, loop = kernels.memory, kernels.writer, op.attrs["loop"]
    arrays = [*op.operands[: loop.inputs], *op.results]
    batch, extents = named_extents(loop, op.operands)
    starts = [*map(memory.address_of, op.operands[: loop.inputs]), *map(memory.room_for, op.results)]

    def steps_of(x: Value, names: tuple[str, ...]) -> list[Int]:
        named = memory.extents(x.shape[x.rank - len(names) :])
        steps = [memory.byte_count(x.dtype, named[k:]) for k in range(len(names) + 1)]
        return steps if x.rank > len(names) else [0, *steps[1:]]

    steps = list(map(steps_of, arrays, loop.axes))
    count, cut = writer.mul(*memory.extents(batch)), Cut(op.attrs["work"], _ITEMS_IN_A_VECTOR)
    first: Int = 0
    with contextlib.ExitStack() as task:
        if cut.tasks_in(kernels.elements.ranges.estimate(batch)) > 1:
            remark(Topic.THREADED, op.position)
            part = task.enter_context(cut.run(writer, count, cut.count_tasks(writer, count)))
            first, count = part.first, writer.binary("sub", part.end, part.first)
        pointers = [writer.offset(p, "i8", writer.mul(first, each[0])) for p, each in zip(starts, steps, strict=True)]
        all_steps = [*(each[0] for each in steps), *(step for each in steps for step in each[1:])]
        ufuncs.call(writer, loop, pointers, [count, *memory.extents(tuple(extents.values()))], all_steps)
    memory.read_back(op.results, starts[loop.inputs :])


LIBRARY_CALLS = {MATMUL: _multiply, ROUTINE: _call_routine, UFUNC: _call_ufunc}
