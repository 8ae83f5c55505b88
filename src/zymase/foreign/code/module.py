"""Modules, functions, blocks and instructions.

An instruction keeps its own text as a template, so flags and attributes survive without being understood.
"""

from __future__ import annotations

import copy
import re
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from zymase.foreign.code.types import DOUBLE, FLOAT, I64, LABEL, POINTER, VOID, Type

HOLE = "\0"
"""Stands for an operand in a template."""

METADATA_NAME = re.compile(r"!\d+")


class Value:
    def __init__(self, type: Type) -> None:
        self.type = type


class Constant(Value):
    """`addresses` maps each offset that holds a pointer to a global's name, and to an offset in that."""

    def __init__(self, type: Type, text: str, addresses: Mapping[int, tuple[str, int]] | None = None) -> None:
        super().__init__(type)
        self.text, self.addresses = text, addresses or {}


def symbol(name: str) -> Constant:
    """Return the address of a global or a function."""
    return Constant(POINTER, spelled(name), {0: (name, 0)})


def spelled(name: str) -> str:
    return f"@{name}" if re.fullmatch(r"[-\w$.]+", name, re.ASCII) else f'@"{name}"'


def integer_constant(number: int, type: Type = I64) -> Constant:
    half = 1 << (type.bits - 1)
    return Constant(type, str((number + half) % (2 * half) - half))


def zero(type: Type) -> Constant:
    return Constant(type, "zeroinitializer")


def undefined(type: Type) -> Constant:
    return Constant(type, "undef")


def integer_of(value: Value) -> int | None:
    """Return the value of an integer constant, with its sign."""
    if not isinstance(value, Constant) or value.type.kind != "integer":
        return None
    text = {"true": "1", "false": "0", "zeroinitializer": "0"}.get(value.text, value.text)
    return int(text) if text.removeprefix("-").isdigit() else None


def float_of(value: Value) -> float | None:
    if not isinstance(value, Constant) or value.type not in (FLOAT, DOUBLE):
        return None
    if re.fullmatch(r"0x[0-9A-F]{1,16}", value.text):
        return float(struct.unpack("d", struct.pack("Q", int(value.text, 16)))[0])
    return float(value.text) if re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", value.text) else None


class Argument(Value):
    """A pointer that is passed `byval` points at a copy of `copied_bytes`."""

    def __init__(self, type: Type, attributes: str = "", copied_bytes: int = 0) -> None:
        super().__init__(type)
        self.attributes, self.copied_bytes = attributes, copied_bytes


class Instruction(Value):
    """A call's first operand is its callee. A phi has one of `sources` for each operand.

    `numbers` holds the constant indices of an aggregate or a shuffle. For an address, it holds the constant offset
    and then the stride of each index, which is 0 for a constant one. For an alloca, it holds the size of an element.

    Accesses to memory that name different `region`s never overlap.
    """

    block: Block
    numbers: tuple[int, ...] = ()
    location = alias_tag = region = ""

    def __init__(self, type: Type, opcode: str, template: str, operands: Iterable[Value]) -> None:
        super().__init__(type)
        self.opcode, self.template, self.operands = opcode, template, list(operands)
        self.sources: list[Block] = []

    @property
    def callee(self) -> str:
        """The name of the function that this calls, if it is a direct call."""
        target = self.operands[0] if self.opcode == "call" else None
        return target.addresses[0][0] if isinstance(target, Constant) and target.text.startswith("@") else ""

    @property
    def arguments(self) -> list[Value]:
        return self.operands[1:]

    @property
    def address(self) -> Value:
        """Where a load reads, or a store writes."""
        return self.operands[self.opcode == "store"]

    @property
    def alignment(self) -> int:
        """The least alignment that this claims for the memory that it touches."""
        claims = [int(n) for n in re.findall(r"\balign (\d+)", self.template)]
        return min(claims) if len(claims) >= sum(x.type == POINTER for x in self.arguments[:2]) and claims else 1

    def incoming(self, source: Block) -> Value:
        return self.operands[self.sources.index(source)]

    def with_operands(self, operands: Iterable[Value]) -> Instruction:
        other = copy.copy(self)
        other.operands, other.sources = list(operands), list(self.sources)
        return other


class Block(Value):
    def __init__(self) -> None:
        super().__init__(LABEL)
        self.instructions: list[Instruction] = []

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def successors(self) -> list[Block]:
        return list(dict.fromkeys(x for x in self.terminator.operands if isinstance(x, Block)))

    @property
    def phis(self) -> list[Instruction]:
        return [x for x in self.instructions if x.opcode == "phi"]


@dataclass(eq=False)
class Function:
    """A declaration has no blocks. `prefix` and `suffix` are the words before the result type and after the list."""

    name: str
    returns: Type
    arguments: list[Argument]
    blocks: list[Block] = field(default_factory=list)
    prefix: str = ""
    suffix: str = ""
    variadic: bool = False

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from tuple(block.instructions)

    def new_block(self) -> Block:
        self.blocks.append(Block())
        return self.blocks[-1]

    def predecessors(self) -> dict[Block, list[Block]]:
        found: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for successor in block.successors:
                found[successor].append(block)
        return found

    def replace(self, new: Mapping[Value, Value]) -> None:
        """Replace the uses of some values."""
        for instruction in self.instructions() if new else ():
            for number, operand in enumerate(instruction.operands):
                while operand in new:
                    operand = instruction.operands[number] = new[operand]


@dataclass(eq=False)
class Global:
    """A variable. One that another module defines has no `initial` value."""

    name: str
    type: Type
    initial: Constant | None
    is_constant: bool = False
    prefix: str = "internal"
    suffix: str = ", align 16"

    def __str__(self) -> str:
        kind, initial = "constant" if self.is_constant else "global", self.initial.text if self.initial else ""
        return f"{spelled(self.name)} = {self.prefix} {kind} {self.type} {initial}{self.suffix}"


@dataclass(eq=False)
class Module:
    """`verbatim` holds the lines that no pass changes: types, attribute groups and named metadata."""

    functions: dict[str, Function] = field(default_factory=dict)
    globals: dict[str, Global] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    verbatim: list[str] = field(default_factory=list)

    def definitions(self) -> list[Function]:
        return [function for function in self.functions.values() if function.blocks]

    def instructions(self) -> Iterator[Instruction]:
        for function in self.definitions():
            yield from function.instructions()

    def add(self, function: Function) -> Function:
        self.functions[function.name] = function
        return function

    def unused_name(self, name: str) -> str:
        return self.unused_name(f"{name}.again") if name in self.functions or name in self.globals else name

    def declare(self, name: str, returns: Type, parameters: Sequence[Type], attributes: str = "") -> None:
        if name not in self.functions:
            self.add(Function(name, returns, [Argument(type) for type in parameters], suffix=attributes))

    def add_metadata(self, text: str) -> str:
        number = len(self.metadata)
        while f"!{number}" in self.metadata:
            number += 1
        self.metadata[f"!{number}"] = text
        return f"!{number}"

    def text(self, *, positions: bool = True) -> str:
        """Print the module, with or without its source positions."""
        lines = [line for line in self.verbatim if positions or not line.startswith("!")]
        lines += map(str, self.globals.values())
        for function in self.functions.values():
            lines += _printed(function, positions)
        wanted = list(dict.fromkeys(METADATA_NAME.findall("\n".join(lines))))
        seen = set(wanted)
        for name in wanted:
            if (text := self.metadata.get(name)) is not None:
                lines.append(f"{name} = {text}")
                more = [x for x in dict.fromkeys(METADATA_NAME.findall(text)) if x not in seen]
                seen.update(more)
                wanted += more
        return "\n".join([*lines, ""])


def _printed(function: Function, positions: bool) -> Iterator[str]:
    # A function names no subprogram, so LLVM lets any position stand in it, and lets a call have none.
    values = (*function.arguments, *function.blocks, *function.instructions())
    names = {value: f"%v{number}" for number, value in enumerate(values)}

    def name(value: Value) -> str:
        return value.text if isinstance(value, Constant) else names[value]

    arguments = [f"{x.type} {x.attributes} {names[x]}" for x in function.arguments] + ["..."] * function.variadic
    header = f"{function.prefix} {function.returns} {spelled(function.name)}({', '.join(arguments)}) {function.suffix}"
    if not function.blocks:
        yield f"declare {header}"
        return
    yield f"define {header} {{"
    edges = {block: block.terminator.operands for block in function.blocks}
    for block in function.blocks:
        yield f"{names[block][1:]}:"
        for x in block.instructions:
            if x.opcode == "phi":
                # LLVM wants an entry for each edge, where there is one here for each predecessor.
                pairs = zip(x.operands, x.sources, strict=True)
                entries = (f"[{name(v)}, {names[b]}]" for v, b in pairs for target in edges[b] if target is block)
                text = f"phi {x.type} {', '.join(entries)}"
            else:
                first, *rest = x.template.split(HOLE)
                text = first + "".join([name(operand) + after for operand, after in zip(x.operands, rest, strict=True)])
            if x.alias_tag:
                text += f", !tbaa {x.alias_tag}"
            if positions and x.location:
                text += f", !dbg {x.location}"
            yield f"  {text}" if x.type == VOID else f"  {names[x]} = {text}"
    yield "}"
