"""Makes instructions."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from zymase.foreign.code import types
from zymase.foreign.code.module import (
    HOLE,
    Block,
    Constant,
    Function,
    Global,
    Instruction,
    Module,
    Value,
    integer_constant,
    integer_of,
    symbol,
)
from zymase.foreign.code.types import DOUBLE, I1, I64, POINTER, VOID, Type

PURE = "nounwind willreturn nosync nofree speculatable memory(none)"


class Builder:
    """Inserts instructions into a block, before one of those that it has or else at its end."""

    def __init__(self, module: Module, block: Block, before: Instruction | None = None, location: str = "") -> None:
        self.module, self.location = module, location
        self.move_to(block, before)

    def move_to(self, block: Block, before: Instruction | None = None) -> None:
        self.block, self._before, self._at = block, before, 0

    @classmethod
    def before(cls, module: Module, instruction: Instruction) -> Builder:
        return cls(module, instruction.block, instruction, instruction.location)

    @classmethod
    def at_start(cls, module: Module, block: Block) -> Builder:
        return cls(module, block, next((x for x in block.instructions if x.opcode != "phi"), None))

    @classmethod
    def after(cls, module: Module, instruction: Instruction) -> Builder:
        if instruction.opcode == "phi":
            return cls.at_start(module, instruction.block)
        listed = instruction.block.instructions
        return cls(module, instruction.block, listed[listed.index(instruction) + 1], instruction.location)

    def insert(self, instruction: Instruction) -> Instruction:
        listed = self.block.instructions
        instruction.block = self.block
        if self._before:
            if self._at >= len(listed) or listed[self._at] is not self._before:
                self._at = listed.index(self._before)
            listed.insert(self._at, instruction)
            self._at += 1
        else:
            listed.append(instruction)
        return instruction

    def emit(self, type: Type, *parts: str | Value) -> Instruction:
        """Make an instruction from pieces of text and operands."""
        template = " ".join(part if isinstance(part, str) else HOLE for part in parts)
        instruction = Instruction(type, template.split()[0], template, (x for x in parts if isinstance(x, Value)))
        instruction.location = self.location
        return self.insert(instruction)

    # Arithmetic

    def binary(self, opcode: str, a: Value, b: Value | int) -> Instruction:
        """Emit an operation or a comparison. `opcode` may end in flags."""
        second = integer_constant(b, a.type) if isinstance(b, int) else b
        return self.emit(I1 if opcode[1:4] == "cmp" else a.type, f"{opcode} {a.type}", a, ",", second)

    def cast(self, opcode: str, x: Value, type: Type) -> Value:
        return x if x.type == type else self.emit(type, f"{opcode} {x.type}", x, f"to {type}")

    def resize(self, x: Value, type: Type, *, signed: bool = False) -> Value:
        return self.cast("trunc" if x.type.bits > type.bits else "sext" if signed else "zext", x, type)

    def convert(self, x: Value, type: Type) -> Value:
        """Give a float another precision."""
        return self.cast("fpext" if type.size > x.type.size else "fptrunc", x, type)

    def select(self, condition: Value, a: Value, b: Value) -> Instruction:
        return self.emit(a.type, "select i1", condition, f", {a.type}", a, f", {b.type}", b)

    def real(self, number: float, type: Type) -> Value:
        exact = Constant(DOUBLE, f"0x{struct.pack('>d', number).hex().upper()}")
        return self.convert(exact, type)

    def extract(self, x: Value, index: int) -> Instruction:
        type = x.type.member(index)[1]
        if x.type.kind == "vector":
            return self.emit(type, f"extractelement {x.type}", x, ", i64", integer_constant(index))
        return _numbered(self.emit(type, f"extractvalue {x.type}", x, f", {index}"), index)

    def assemble(self, type: Type, members: Iterable[Value]) -> Value:
        whole: Value = Constant(type, "poison")
        for index, member in enumerate(members):
            start = f" {type}", whole, f", {member.type}", member
            if type.kind == "vector":
                whole = self.emit(type, "insertelement", *start, ", i64", integer_constant(index))
            else:
                whole = _numbered(self.emit(type, "insertvalue", *start, f", {index}"), index)
        return whole

    def call(
        self, returns: Type, name: str, *arguments: Value, attributes: str = "nounwind", fixed: int | None = None
    ) -> Instruction:
        """Call a function, and declare it with `attributes` if it is new. A variadic one has `fixed` parameters."""
        parameters, signature = [x.type for x in arguments[:fixed]], returns.text
        self.module.declare(name, returns, parameters, attributes)
        if fixed is not None:
            self.module.functions[name].variadic = True
            signature += f" ({', '.join(map(str, parameters))}, ...)"
        listed = (part for k, x in enumerate(arguments) for part in (f"{',' * bool(k)} {x.type}", x))
        return self.emit(returns, f"call {signature}", symbol(name), "(", *listed, ")")

    # Memory

    def alloca(self, type: Type, alignment: int = 16) -> Instruction:
        return _numbered(self.emit(POINTER, f"alloca {type}, align {alignment}"), type.size)

    def string(self, text: str) -> Constant:
        """Return the address of a constant C string."""
        data = f"{text}\0".encode()
        name, type = f"zy.string.{hashlib.sha256(data).hexdigest()[:12]}", types.array(len(data), types.I8)
        initial = Constant(type, 'c"' + "".join(f"\\{byte:02X}" for byte in data) + '"')
        self.module.globals.setdefault(name, Global(name, type, initial, is_constant=True, suffix=""))
        return symbol(name)

    def offset(self, pointer: Value, count: Value | int, stride: int = 1) -> Value:
        known = count if isinstance(count, int) else integer_of(count)
        if known == 0:
            return pointer
        index = integer_constant(count) if isinstance(count, int) else count
        start = f"getelementptr {types.array(stride, types.I8)}, ptr", pointer
        numbers = (0, stride) if known is None else (known * stride, 0)
        return _numbered(self.emit(POINTER, *start, f", {index.type}", index), *numbers)

    def load(self, type: Type, pointer: Value, tag: str = "", alignment: int = 1) -> Instruction:
        load = self.emit(type, f"load {type}, ptr", pointer, f", align {alignment}")
        load.alias_tag = tag
        return load

    def store(self, value: Value, pointer: Value, tag: str = "", alignment: int = 1) -> Instruction:
        store = self.emit(VOID, f"store {value.type}", value, ", ptr", pointer, f", align {alignment}")
        store.alias_tag = tag
        return store

    def copy_bytes(self, target: Value, source: Value, count: Value) -> Instruction:
        return self.call(VOID, "llvm.memcpy.p0.p0.i64", target, source, count, Constant(I1, "false"))

    def clear_bytes(self, target: Value, count: Value) -> Instruction:
        return self.call(VOID, "llvm.memset.p0.i64", target, Constant(types.I8, "0"), count, Constant(I1, "false"))

    # Control flow

    def phi(self, type: Type, incoming: Iterable[tuple[Block, Value]] = ()) -> Instruction:
        phi = Instruction(type, "phi", "phi", ())
        phi.block = self.block
        for source, value in incoming:
            phi.sources.append(source)
            phi.operands.append(value)
        self.block.instructions.insert(0, phi)
        return phi

    def jump(self, target: Block) -> None:
        self.emit(VOID, "br label", target)

    def fork(self, condition: Value, if_true: Block, if_false: Block) -> None:
        self.emit(VOID, "br i1", condition, ", label", if_true, ", label", if_false)

    def switch(self, choice: Value, targets: Sequence[Block]) -> None:
        """Go to the target whose number is `choice`."""
        cases = ((f"{choice.type}", integer_constant(k, choice.type), ", label", x) for k, x in enumerate(targets[:-1]))
        start = f"switch {choice.type}", choice, ", label", targets[-1]
        self.emit(VOID, *start, "[", *(part for case in cases for part in case), "]")

    def ret(self, value: Value | None = None) -> None:
        self.emit(VOID, *((f"ret {value.type}", value) if value and value.type != VOID else ("ret void",)))

    @contextmanager
    def counted(self, function: Function, count: Value) -> Iterator[Value]:
        """Loop over the integers below `count`. The builder must be at the end of an open block."""
        before, body, after = self.block, function.new_block(), function.new_block()
        self.fork(self.binary("icmp sgt", count, 0), body, after)
        self.move_to(body)
        index = self.phi(I64, [(before, integer_constant(0))])
        yield index
        index.operands.append(self.binary("add nuw nsw", index, 1))
        index.sources.append(self.block)
        self.fork(self.binary("icmp slt", index.operands[1], count), body, after)
        self.move_to(after)


def _numbered(instruction: Instruction, *numbers: int) -> Instruction:
    instruction.numbers = numbers
    return instruction


def remove(instruction: Instruction) -> None:
    instruction.block.instructions.remove(instruction)


def redirect(source: Block, old: Block, new: Block) -> None:
    """Make an edge go elsewhere. The phis of both targets are left as they are."""
    source.terminator.operands = [new if x is old else x for x in source.terminator.operands]


def rename_source(block: Block, old: Block, new: Block) -> None:
    for phi in block.phis:
        phi.sources = [new if source is old else source for source in phi.sources]


def split_edge(module: Module, function: Function, source: Block, target: Block) -> Block:
    middle = function.new_block()
    Builder(module, middle).jump(target)
    redirect(source, target, middle)
    rename_source(target, source, middle)
    return middle


def split_before(function: Function, instruction: Instruction) -> tuple[Block, Block]:
    """Move an instruction and those after it to a new block. The old one is left open."""
    head, tail = instruction.block, function.new_block()
    at = head.instructions.index(instruction)
    head.instructions, tail.instructions = head.instructions[:at], head.instructions[at:]
    for moved in tail.instructions:
        moved.block = tail
    for successor in tail.successors:
        rename_source(successor, head, tail)
    return head, tail
