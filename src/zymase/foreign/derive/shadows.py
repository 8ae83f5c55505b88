"""Shadow memory: a second copy of an object, which holds tangents for its floats and shadows for its pointers."""

from __future__ import annotations

import functools
import re

from zymase.foreign import runtime
from zymase.foreign.analysis import externals
from zymase.foreign.analysis.activity import Activity
from zymase.foreign.analysis.layouts import Layout, layout_of
from zymase.foreign.analysis.places import Place
from zymase.foreign.analysis.pointers import ADDRESS_ARITHMETIC, data_operands
from zymase.foreign.code import types
from zymase.foreign.code.builder import Builder
from zymase.foreign.code.debug import is_of_a_string
from zymase.foreign.code.module import (
    Constant,
    Global,
    Instruction,
    Value,
    integer_constant,
    integer_of,
    spelled,
    symbol,
)
from zymase.foreign.code.types import I8, I64, POINTER, VOID
from zymase.foreign.derive import blocks
from zymase.foreign.derive.linear import Linear


def shadow_of_access(x: Instruction, new: Instruction) -> Instruction:
    """Shadows overlap each other as their objects do, and never overlap an object."""
    new.alias_tag, new.region = x.alias_tag, x.region and f"{x.region}'"
    return new


class Shadows:
    """Gives the shadow of any value that may hold pointers. Where there is none, the value stands for it."""

    def __init__(self, activity: Activity, linear: Linear) -> None:
        self.activity, self.module, self.linear = activity, activity.module, linear
        self.known: dict[Value, Value] = {}
        self.variables = {
            name: self.module.unused_name(f"{name}.shadow")
            for name, memory in activity.pointers.objects.items()
            if isinstance(name, str) and memory in activity.shadowed
        }
        for name in self.variables:
            self._add_variable(self.module.globals[name])

    def __getitem__(self, value: Value) -> Value:
        if isinstance(value, Constant) and value not in self.known and self.activity.has_shadow(value):
            text, addresses = value.text, dict(value.addresses)
            for at, (name, offset) in value.addresses.items():
                addresses[at] = self.variables.get(name, name), offset
            for name in {name for name, _ in value.addresses.values()} & self.variables.keys():
                text = _renamed(text, name, self.variables[name])
            self.known[value] = Constant(value.type, text, addresses)
        return self.known.get(value, value)

    # Variables

    def _add_variable(self, variable: Global) -> None:
        addresses = variable.initial.addresses if variable.initial else {}
        addresses = {at: (self.variables.get(name, name), offset) for at, (name, offset) in sorted(addresses.items())}
        members, texts, end = [], [], 0
        for at, (name, offset) in addresses.items():
            members += [types.array(at - end, I8), POINTER]
            texts += [f"{members[-2]} zeroinitializer", f"ptr getelementptr (i8, ptr {spelled(name)}, i64 {offset})"]
            end = at + POINTER.size
        rest = types.array(variable.type.size - end, I8)
        type = types.struct([*members, rest], packed=True)
        initial = Constant(type, f"<{{ {', '.join([*texts, f'{rest} zeroinitializer'])} }}>", addresses)
        name = self.variables[variable.name]
        self.module.globals[name] = Global(name, type, initial)

    def wipe_variables(self, builder: Builder) -> None:
        """No derivative stays in a variable from one call to the next."""
        for name, shadow in self.variables.items():
            size = self.module.globals[name].type.size
            layout = layout_of(self.activity, [{self.activity.pointers.objects[name]: Place()}], size)
            blocks.clear_floats(builder, layout, symbol(shadow), integer_constant(size))

    # Instructions

    def of_result(self, builder: Builder, x: Instruction) -> Value:
        """Emit the shadow of an instruction's result."""
        if x.opcode == "alloca" or x.callee in externals.ALLOCATORS:
            return self._allocation(builder, x)
        if x.callee in externals.RESERVERS:
            return builder.call(POINTER, runtime.RESERVE_ZEROS)
        if x.callee in externals.FINDERS:
            found, start = (builder.cast("ptrtoint", v, I64) for v in (x, x.arguments[0]))
            shadow = builder.offset(self[x.arguments[0]], builder.binary("sub", found, start))
            return builder.select(builder.binary("icmp eq", found, 0), x, shadow)
        if x.opcode == "load":
            return shadow_of_access(x, builder.load(x.type, self[x.operands[0]]))
        if x.opcode in ADDRESS_ARITHMETIC:
            # An address that is rounded or tagged moves as far in the shadow as in the object.
            moving = [v for v in x.operands[: 1 if x.opcode == "sub" else 2] if self[v] is not v]
            distances = [builder.binary("sub", self[v], v) for v in moving]
            return functools.reduce(lambda a, b: builder.binary("add", a, b), distances, x)
        is_address = x.opcode == "getelementptr"
        carriers = x.operands[:1] if is_address and self.activity.has_shadow(x.operands[0]) else data_operands(x)
        return builder.insert(x.with_operands(self[v] if v in carriers else v for v in x.operands))

    def _allocation(self, builder: Builder, x: Instruction) -> Value:
        """Stack memory is cleared once. Each write in a loop then overwrites a tangent, as it does a float."""
        if x.opcode == "alloca":
            shadow: Value = builder.insert(x.with_operands(x.operands))
            counts = [builder.resize(count, I64) for count in x.operands]
            builder.clear_bytes(shadow, product(builder, [integer_constant(x.numbers[0]), *counts]))
            return shadow
        return builder.call(POINTER, "calloc", product(builder, externals.size_factors(x)), integer_constant(1))

    def store_pointers(self, builder: Builder, x: Instruction) -> None:
        value, address = x.operands
        if self.activity.may_hold_pointers(x, value.type):
            if value.type.kind in ("struct", "array"):
                return self._store_members(builder, x, self[value], self[address])
            shadow_of_access(x, builder.store(self[value], self[address]))

    def _store_members(self, builder: Builder, x: Instruction, value: Value, address: Value) -> None:
        for index in range(value.type.count or len(value.type.members)):
            offset, type = value.type.member(index)
            if type.members:
                self._store_members(builder, x, builder.extract(value, index), builder.offset(address, offset))
            elif type.kind != "float":
                builder.store(builder.extract(value, index), builder.offset(address, offset))

    def block_write(self, builder: Builder, x: Instruction) -> None:
        """Emit the shadow of a copy or a fill."""
        activity, (target, source, count, *rest) = self.activity, x.arguments
        ends = [target, source][: 1 + (externals.is_copy(x) and activity.has_shadow(source))]

        def layout_at(*addresses: Value) -> Layout:
            places = [activity.pointers.accessed(x, address) for address in addresses]
            return layout_of(activity, places, integer_of(count), has_pointers=not is_of_a_string(self.module, x))

        layout = layout_at(*ends)
        if not (layout.has_floats or layout.has_pointers):
            return
        written, read = map(activity.pointers.of, (target, source))
        is_apart = written.keys().isdisjoint(read) and not any(memory.exposed for memory in written)
        if len(ends) == 1 or (is_apart and not layout.known and not layout.has_pointers):
            self._note(builder.clear_bytes(self[target], builder.resize(count, I64)), layout)
            # Whatever else the target may hold at other times, it now holds what the source does.
            layout = layout_at(source)
        if len(ends) == 2 and (layout.has_floats or layout.has_pointers):
            copy = self._note(builder.call(VOID, x.callee, self[target], self[source], count, *rest), layout)
            self.linear.apart.update([copy] * is_apart)

    def _note(self, write: Instruction, layout: Layout) -> Instruction:
        if layout.has_floats:
            self.linear.blocks[write] = layout
        return write


def product(builder: Builder, factors: list[Value]) -> Value:
    return functools.reduce(lambda a, b: builder.binary("mul", a, b), factors)


def _renamed(text: str, old: str, new: str) -> str:
    return re.sub(re.escape(spelled(old)) + r"(?![-\w$.])", lambda _: spelled(new), text)
