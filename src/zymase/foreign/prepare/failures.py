"""Turns every path that cannot return, by abort, assert, throw or exit, into a failure that Python can raise."""

from __future__ import annotations

from zymase.foreign import runtime
from zymase.foreign.analysis import externals
from zymase.foreign.code.builder import Builder, redirect, remove
from zymase.foreign.code.debug import position_of
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Block, Function, Instruction, Module, undefined
from zymase.foreign.code.types import VOID

_CAUSES = {
    "assert": "an assertion failed",
    "out_of_range": "an index was out of range (std::out_of_range)",
    "length_error": "a container was asked for an impossible size (std::length_error)",
    "bad_alloc": "memory ran out (std::bad_alloc)",
    "throw": "a C++ exception was thrown",
    "abort": "the code called abort",
    "exit": "the code called exit",
}
MISSING_CODE = "the code needs the binary of the C++ library, as files, string streams and threads do"


def cut_failures(module: Module) -> None:
    """Drop all that is done on the way to a failure, such as making a message.

    The failure is followed by a jump that is never taken, so it adds no way out of a loop.
    """
    for function in module.definitions():
        _end_at_missing_code(module, function)
        predecessors = function.predecessors()
        returning = set(
            postorder((x for x in function.blocks if x.terminator.opcode == "ret"), predecessors.__getitem__)
        )
        if function.blocks[0] not in returning:
            builder = Builder(module, Block())
            _fail(builder, function.blocks[0])
            builder.ret(undefined(function.returns))
            function.blocks, function.suffix = [builder.block], ""
            continue
        for block in [x for x in function.blocks if x in returning]:
            onward = next((x for x in block.successors if x in returning), block)
            for doomed in (x for x in block.successors if x not in returning):
                builder = Builder(module, function.new_block())
                _fail(builder, doomed)
                builder.jump(onward)
                redirect(block, doomed, builder.block)
                for phi in onward.phis:
                    phi.operands.append(phi.incoming(block))
                    phi.sources.append(builder.block)
        drop_unreachable(function)


def _end_at_missing_code(module: Module, function: Function) -> None:
    """Such code is often on a path that only reports an error, so it is not refused ahead of time."""
    for block in function.blocks:
        if any(_is_missing(module, x) for x in block.instructions):
            remove(block.terminator)
            Builder(module, block).emit(VOID, "unreachable")
    drop_unreachable(function)


def _is_missing(module: Module, x: Instruction) -> bool:
    return externals.is_missing(x.callee) and not module.functions[x.callee].blocks


def _fail(builder: Builder, doomed: Block) -> None:
    ahead = reversed(postorder([doomed], lambda block: block.successors))
    calls = [x for block in ahead for x in block.instructions if x.opcode == "call"]
    known = [(x, cause) for word, cause in _CAUSES.items() for x in calls if word in x.callee]
    known += [(x, MISSING_CODE) for x in calls if _is_missing(builder.module, x)]
    call, cause = known[0] if known else ((calls or [doomed.terminator])[-1], "the code reached a point of no return")
    runtime.fail_if(builder, None, cause, position_of(builder.module, call))


def drop_unreachable(function: Function) -> None:
    """Also put the blocks in reverse postorder."""
    function.blocks = postorder(function.blocks[:1], lambda block: block.successors)[::-1]
    sources = function.predecessors()
    for phi in (phi for block in function.blocks for phi in block.phis):
        phi.operands = [x for x, source in zip(phi.operands, phi.sources, strict=True) if source in sources[phi.block]]
        phi.sources = [source for source in phi.sources if source in sources[phi.block]]
