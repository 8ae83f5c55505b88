"""Who refers to whom: unused code, indirect calls, and what to inline."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Mapping

from zymase.foreign import runtime
from zymase.foreign.code.builder import Builder, split_before
from zymase.foreign.code.debug import position_of
from zymase.foreign.code.graphs import components, is_cycle, postorder
from zymase.foreign.code.module import (
    Argument,
    Block,
    Constant,
    Function,
    Instruction,
    Module,
    Value,
    symbol,
    undefined,
)
from zymase.foreign.code.types import VOID

_MOST_INLINED = 12_000  # Instructions that the copies of one function may add.


def _names(values: Iterable[Value | None]) -> Iterator[str]:
    return (name for x in values if isinstance(x, Constant) for name, _ in x.addresses.values())


def references(module: Module, name: str) -> Iterator[str]:
    if name in module.functions:
        return _names(x for instruction in module.functions[name].instructions() for x in instruction.operands)
    return _names([module.globals[name].initial] if name in module.globals else [])


def reached_from(module: Module, names: Iterable[str]) -> list[str]:
    return postorder(names, lambda name: references(module, name))


def keep_only(module: Module, names: Iterable[str]) -> None:
    """Drop all that `names` do not lead to."""
    kept = set(reached_from(module, names))
    module.functions = {name: x for name, x in module.functions.items() if name in kept}
    module.globals = {name: x for name, x in module.globals.items() if name in kept}


def address_taken(module: Module) -> list[str]:
    """Name the functions that an indirect call could reach."""
    values: list[Value | None] = [v for x in module.instructions() for v in (x.arguments if x.callee else x.operands)]
    values += (x.initial for x in module.globals.values() if not x.name.startswith("llvm."))
    return [name for name in dict.fromkeys(_names(values)) if name in module.functions]


def is_assembly(call: Instruction) -> bool:
    return isinstance(call.operands[0], Constant) and call.operands[0].text.startswith("asm")


def _is_indirect(x: Instruction) -> bool:
    return x.opcode == "call" and not x.callee and not is_assembly(x)


def has_indirect_calls(module: Module) -> bool:
    return any(map(_is_indirect, module.instructions()))


def shared_names(module: Module) -> list[str]:
    """Name what two copies of a module must have in common: its variables, and the addresses of its functions."""
    variables = [name for name, x in module.globals.items() if x.initial and not x.is_constant]
    functions = [name for name in address_taken(module) if module.functions[name].blocks]
    return [name for name in (*variables, *functions) if not name.startswith("llvm.")]


def import_from_elsewhere(module: Module, names: Collection[str]) -> dict[str, str]:
    """Let another module own some variables, and the addresses of some functions. Return the bodies' new names."""
    bodies = {name: f"{name}.body" for name in names if name in module.functions and module.functions[name].blocks}
    for name in names:
        if variable := module.globals.get(name):
            variable.initial, variable.prefix = None, "external"
        elif name in bodies:
            function = module.functions[name]
            module.add(dataclasses.replace(function, name=bodies[name]))
            module.add(Function(name, function.returns, function.arguments, variadic=function.variadic))
    for call in (x for x in module.instructions() if x.callee in bodies):
        call.operands[0] = symbol(bodies[call.callee])
    return bodies


def make_calls_direct(module: Module, bodies: Mapping[str, str] = {}) -> None:
    """Replace each indirect call by a comparison with each function that has the right signature."""
    by_signature = collections.defaultdict(list)
    for target in (module.functions[name] for name in dict.fromkeys([*address_taken(module), *bodies])):
        by_signature[target.returns, *(x.type for x in target.arguments)].append(target.name)
    for function in module.definitions():
        for call in [x for x in function.instructions() if _is_indirect(x)]:
            head, tail = split_before(function, call)
            builder, results = Builder(module, head, location=call.location), list[tuple[Block, Value]]()
            for name in by_signature[call.type, *(x.type for x in call.arguments)]:
                found, other = function.new_block(), function.new_block()
                builder.fork(builder.binary("icmp eq", call.operands[0], symbol(name)), found, other)
                builder.move_to(found)
                direct = call.with_operands([symbol(bodies.get(name, name)), *call.arguments])
                results.append((found, builder.insert(direct)))
                builder.jump(tail)
                builder.move_to(other)
            cause = "a function pointer leads to code that is not in the source, which has no derivative"
            runtime.fail_if(builder, None, cause, position_of(module, call))
            builder.jump(tail)
            del tail.instructions[0]
            if call.type != VOID:
                merged = Builder(module, tail).phi(call.type, [*results, (builder.block, undefined(call.type))])
                function.replace({call: merged})


def callees(module: Module, function: Function) -> list[Function]:
    """List a callee that has a body once for each of its calls."""
    found = (module.functions.get(x.callee) for x in function.instructions())
    return [callee for callee in found if callee and callee.blocks]


def worth_inlining(module: Module) -> list[str]:
    """Inlining lets each call be analysed by itself. Only recursion and size are reasons against it."""
    graph = {function: callees(module, function) for function in module.definitions()}
    calls = collections.Counter(callee for listed in graph.values() for callee in listed)
    sizes: dict[Function, int] = {}
    for component in reversed(components(graph, graph.__getitem__)):
        function = component[0]
        size = sum(len(block.instructions) for block in function.blocks) + sum(sizes.get(x, 0) for x in graph[function])
        if not is_cycle(component, graph.__getitem__) and size * (calls[function] - 1) < _MOST_INLINED:
            sizes[function] = size
    return [function.name for function in sizes]


def cloned(function: Function, name: str) -> Function:
    arguments = [Argument(x.type, x.attributes) for x in function.arguments]
    prefix = " ".join(["internal", *(word for word in function.prefix.split() if word.endswith("cc"))])
    clone = Function(name, function.returns, arguments, prefix=prefix, suffix="nounwind", variadic=function.variadic)
    blocks = {block: clone.new_block() for block in function.blocks}
    new: dict[Value, Value] = dict(zip((*function.arguments, *blocks), (*arguments, *clone.blocks), strict=True))
    for old in function.instructions():
        new[old] = copy = old.with_operands(old.operands)
        copy.block, copy.sources = blocks[old.block], [blocks[source] for source in old.sources]
        copy.block.instructions.append(copy)
    clone.replace(new)
    return clone
