"""Forward mode. Changes a module in place, so that it also computes tangents.

A value has one tangent for each of its lanes. Tangents cross a call through a mailbox, which is a small piece of
shadow memory, so reverse mode needs no rule for calls beyond running them backwards.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.activity import Activity, rounded_into
from zymase.foreign.analysis.lanes import INTEGER_OPS, SAME_BITS, SCRAMBLED, Lane, moved, own
from zymase.foreign.analysis.layouts import layout_of
from zymase.foreign.analysis.pointers import CONTAINERS, data_operands
from zymase.foreign.code import types
from zymase.foreign.code.builder import Builder, remove
from zymase.foreign.code.debug import refusal
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Argument, Function, Instruction, Value, integer_constant, zero
from zymase.foreign.code.types import DOUBLE, I64, POINTER
from zymase.foreign.derive import bits, blocks, checks, guards, linear
from zymase.foreign.derive.linear import Linear
from zymase.foreign.derive.rules import BOUNDED, EXTREMES, RULES, Number
from zymase.foreign.derive.shadows import Shadows, shadow_of_access
from zymase.foreign.prepare.dead_code import drop_dead_code
from zymase.foreign.prepare.failures import drop_unreachable

_MURKY = "Zymase cannot tell what kind of number this word holds; copy it with memcpy"
_SLOT = 16  # Bytes for a tangent in the mailbox.


@dataclass
class Jvp:
    """`entry` has gained a shadow for each argument in `shadowed`. `functions` are all that have changed."""

    activity: Activity
    entry: Function
    shadowed: list[int]
    functions: list[Function]
    linear: Linear


def forward(activity: Activity, entry: Function, inactive: Collection[str], *, keeps_tangents: bool) -> Jvp:
    functions = _differentiated(activity, entry)
    checks.check(activity, functions, inactive)
    record = Linear()
    shadows, mail = Shadows(activity, record), _Mailbox(activity, functions)
    shadowed = [k for k, x in enumerate(entry.arguments) if activity.has_shadow(x)]
    parameters = {function: list(function.arguments) for function in functions}
    for function in functions:
        drop_unreachable(function)
        _Forward(function, function is entry, parameters, shadows, mail).run()
    if not keeps_tangents:
        shadows.wipe_variables(Builder.at_start(activity.module, entry.blocks[0]))
    return Jvp(activity, entry, shadowed, functions, record)


def _differentiated(activity: Activity, entry: Function) -> list[Function]:
    """List the functions that touch a derivative or a shadow, and their callers."""

    def is_active(function: Function) -> bool:
        values = (v for x in function.instructions() for v in (x, *x.operands))
        return any(activity.lanes(v) or activity.has_shadow(v) for v in values)

    definitions = activity.module.definitions()
    callers: dict[str, list[Function]] = {function.name: [] for function in definitions}
    for function in definitions:
        for x in function.instructions():
            callers.get(x.callee, []).append(function)
    return postorder([entry, *filter(is_active, definitions)], lambda function: callers[function.name])


def _floats(lanes: frozenset[Lane]) -> list[Lane]:
    return sorted(lanes - {SCRAMBLED}, key=lambda lane: (lane.at, lane.type.text))


def _overlap(lanes: Sequence[Lane]) -> bool:
    return any(a.at + a.type.bits > b.at for a, b in itertools.pairwise(lanes))


class _Mailbox:
    """Gives a place to each tangent that a function takes or returns, and to the shadow that it returns."""

    def __init__(self, activity: Activity, functions: Sequence[Function]) -> None:
        self.offsets: dict[tuple[Value | Function, Lane | None], int] = {}
        self.size = 0
        for function in functions:
            owners: list[Value | Function] = [function, *function.arguments]
            for owner in owners:
                for lane in _floats(activity.lanes(owner)):
                    self.offsets[owner, lane] = self._take(_SLOT)
            self.offsets[function, None] = self._take(function.returns.size)

    def _take(self, size: int) -> int:
        start, self.size = self.size, self.size + types.round_up(size, _SLOT)
        return start


class _Forward:
    def __init__(
        self,
        function: Function,
        is_entry: bool,
        parameters: dict[Function, list[Argument]],
        shadows: Shadows,
        mail: _Mailbox,
    ) -> None:
        self.function, self.is_entry, self.parameters = function, is_entry, parameters
        self.shadows, self.mail, self.linear = shadows, mail, shadows.linear
        self.activity, self.module = shadows.activity, shadows.module
        self.tangents: dict[tuple[Value, Lane], Value | None] = {}
        self.raw_copies: dict[Instruction, Value] = {}
        self.copied = {self.activity.copied_load(x) for x in function.instructions() if x.opcode == "store"}
        self.new_calls: dict[Value, Value] = {}
        self.chosen_among = _chosen_among(function)
        self.singular: set[Value] = set()

    def run(self) -> None:
        function, instructions = self.function, list(self.function.instructions())
        self._enter()
        phis = [x for x in instructions if x.opcode == "phi"]
        pending = [new for x in phis for new in self._phi(x)]
        for x in instructions:
            if x.opcode == "ret":
                self._return(Builder.before(self.module, x), x)
            elif x.opcode == "call" and (callee := self.activity.pointers.body_of(x)) in self.parameters and callee:
                self._call(x, callee)
            elif x.opcode not in ("phi", "br", "switch", "unreachable"):
                self._instruction(x)
        for new, old, lane in pending:
            new.sources = list(old.sources)
            new.operands = [self._dense(v, lane) if lane else self.shadows[v] for v in old.operands]
        function.replace(self.new_calls)
        drop_dead_code(function)

    def _refuse(self, x: Instruction, cause: str) -> NoReturn:
        raise refusal(self.module, x, cause)

    def _dense(self, value: Value, lane: Lane) -> Value:
        return self.tangents.get((value, lane)) or zero(lane.type)

    def _phi(self, x: Instruction) -> Iterator[tuple[Instruction, Instruction, Lane | None]]:
        builder = Builder(self.module, x.block)
        for lane in _floats(self.activity.lanes(x)):
            self.tangents[x, lane] = new = builder.phi(lane.type)
            yield new, x, lane
        if self.activity.has_shadow(x):
            self.shadows.known[x] = new = builder.phi(x.type)
            yield new, x, None

    def _instruction(self, x: Instruction) -> None:
        activity, shadows = self.activity, self.shadows
        if not self.singular.isdisjoint(x.operands) or (x.opcode in ("call", "fdiv") and _name(x) not in BOUNDED):
            self.singular.add(x)
        if not activity.lanes(x) and not any(map(activity.has_shadow, (x, *x.operands))):
            return
        builder = Builder.after(self.module, x)
        if activity.has_shadow(x):
            shadows.known[x] = shadow = shadows.of_result(builder, x)
            if x in activity.pointers.objects and isinstance(shadow, Instruction):
                self.linear.twins[x] = shadow
        if x.opcode == "load":
            self._load(builder, x)
        elif x.opcode == "store" and activity.has_shadow(x.operands[1]):
            self._store(builder, x)
        elif externals.is_block_write(x) and activity.has_shadow(x.arguments[0]):
            shadows.block_write(builder, x)
        elif x.callee in externals.FREERS:
            freed = builder.insert(x.with_operands(map(shadows.__getitem__, x.operands)))
            self.linear.twins[x] = freed
        elif (x.opcode in INTEGER_OPS or x.opcode in CONTAINERS) and activity.lanes(x):
            self._move(builder, x)
        elif lanes := _floats(activity.lanes(x)):
            self.tangents[x, lanes[0]] = self._arithmetic(builder, x, lanes[0])

    # Calls

    def _enter(self) -> None:
        function, builder = self.function, Builder.at_start(self.module, self.function.blocks[0])
        own_parameters = self.parameters[function]
        shadows = {x: Argument(x.type) for x in own_parameters if self.activity.has_shadow(x)}
        self.shadows.known.update(shadows.items())
        function.prefix, function.suffix = "internal", "nounwind"
        for x in own_parameters:
            x.attributes = ""
        function.arguments = [*own_parameters, *shadows.values()]
        if self.is_entry:
            self.mailbox: Value = builder.alloca(types.array(self.mail.size, types.I8))
            builder.clear_bytes(self.mailbox, integer_constant(self.mail.size))
        else:
            function.arguments.append(Argument(POINTER))
            self.mailbox = function.arguments[-1]
        for x in own_parameters:
            self._receive(builder, x, x)

    def _slot(self, builder: Builder, owner: Value | Function, lane: Lane | None) -> Value:
        return builder.offset(self.mailbox, self.mail.offsets[owner, lane])

    def _send(self, builder: Builder, owner: Value | Function, value: Value) -> None:
        for lane in _floats(self.activity.lanes(owner)):
            self.linear.accesses.add(builder.store(self._dense(value, lane), self._slot(builder, owner, lane)))

    def _receive(self, builder: Builder, owner: Value | Function, value: Value) -> None:
        for lane in _floats(self.activity.lanes(value)):
            self.tangents[value, lane] = load = builder.load(lane.type, self._slot(builder, owner, lane))
            self.linear.accesses.add(load)

    def _call(self, x: Instruction, callee: Function) -> None:
        builder, pairs = Builder.before(self.module, x), list(zip(self.parameters[callee], x.arguments, strict=False))
        for parameter, argument in pairs:
            self._send(builder, parameter, argument)
        shadows = [self.shadows[argument] for parameter, argument in pairs if self.activity.has_shadow(parameter)]
        self.new_calls[x] = builder.call(x.type, callee.name, *x.arguments, *shadows, self.mailbox)
        self._receive(builder, callee, x)
        if self.activity.has_shadow(x):
            self.shadows.known[x] = builder.load(x.type, self._slot(builder, callee, None))
        self.singular.add(x)
        remove(x)

    def _return(self, builder: Builder, x: Instruction) -> None:
        for value in x.operands:
            self._send(builder, self.function, value)
            if self.activity.pointers.returned_by(self.function).keys() & self.activity.shadowed:
                builder.store(self.shadows[value], self._slot(builder, self.function, None))

    # Memory

    def _is_murky(self, value: Value) -> bool:
        """Tell whether some bits of a value may be one of several things."""
        lanes = _floats(self.activity.lanes(value))
        may_point = bool(lanes) and self.activity.has_shadow(value)
        return _overlap(lanes) or may_point or SCRAMBLED in self.activity.lanes(value)

    def _may_be_either(self, access: Instruction, word: Value) -> bool:
        """Tell whether an integer or a pointer that is loaded or stored may really be a double."""
        activity = self.activity
        if word.type not in (I64, POINTER) or activity.is_pointer_access(access):
            return False
        if not activity.lanes(word) and activity.is_integer_access(access, word.type):
            return False
        return activity.lanes(word) <= {own(DOUBLE)} and (0, DOUBLE) in activity.floats_near(access, POINTER.size)

    def _by_content(self, builder: Builder, word: Value, shadow: Value) -> tuple[Value, Value]:
        """Return places for a word's shadow and for its tangent. One that its bits rule out is a dummy."""
        start = Builder.at_start(self.module, self.function.blocks[0])
        no_shadow, no_tangent = start.alloca(I64), start.alloca(I64)
        start.store(zero(I64), no_tangent)
        is_address = blocks.looks_like_address(builder, word)
        is_pointer = builder.binary("or", is_address, builder.binary("icmp eq", word, zero(word.type)))
        return builder.select(is_pointer, shadow, no_shadow), builder.select(is_address, no_tangent, shadow)

    def _load(self, builder: Builder, x: Instruction) -> None:
        address = self.shadows[x.operands[0]]
        may_point = self._may_be_either(x, x) and self.activity.has_shadow(x)
        floats = self._by_content(builder, x, address)[1] if may_point else address
        for lane in _floats(self.activity.lanes(x)):
            load = shadow_of_access(x, builder.load(lane.type, builder.offset(floats, lane.at // 8)))
            self.tangents[x, lane] = load
            self.linear.accesses.add(load)
        if x in self.activity.suspects:
            guards.guard_double(builder, x, address)
        if x in self.copied and self._is_murky(x) and self.activity.has_shadow(x.operands[0]):
            start = Builder.at_start(self.module, self.function.blocks[0])
            self.raw_copies[x] = held = start.alloca(x.type)
            start.clear_bytes(held, integer_constant(x.type.size))
            self._copy_raw(builder, held, address, x)

    def _copy_raw(self, builder: Builder, target: Value, source: Value, *accesses: Instruction) -> None:
        size, pointers = accesses[0].type.stored_size, self.activity.pointers
        ends = [pointers.accessed(x, x.address) for x in accesses]
        copy = builder.copy_bytes(target, source, integer_constant(size))
        self.linear.blocks[copy] = layout_of(self.activity, ends, size)

    def _store(self, builder: Builder, x: Instruction) -> None:
        activity, value, address = self.activity, x.operands[0], self.shadows[x.operands[1]]
        if (load := activity.copied_load(x)) in self.raw_copies and load:
            return self._copy_raw(builder, address, self.raw_copies[load], load, x)
        if activity.is_update_in_place(x):
            return self.linear.checks.add(blocks.require_zeros(builder, address, value.type.stored_size))
        if self._may_be_either(x, value) and (value.type == POINTER or activity.may_hold_pointers(x, value.type)):
            for_pointer, for_float = self._by_content(builder, value, address)
            shadow_of_access(x, builder.store(self.shadows[value], for_pointer))
            store = builder.store(self._dense(value, own(DOUBLE)), for_float)
            return self.linear.accesses.add(shadow_of_access(x, store))
        self.shadows.store_pointers(builder, x)
        if value.type == POINTER and activity.lanes(value) and not activity.is_pointer_access(x):
            self._refuse(x, _MURKY)
        if value.type == POINTER or (activity.is_integer_access(x, value.type) and not activity.lanes(value)):
            return
        size, own_lanes = value.type.stored_size, {Lane(8 * at, leaf) for at, leaf in value.type.leaves()}
        near = {Lane(8 * at, type) for at, type in activity.floats_near(x, size) if type.kind == "float"}
        fitting = frozenset(lane for lane in near if 0 <= lane.at <= 8 * (size - lane.type.stored_size))
        lanes = _floats(fitting & own_lanes) or _floats(fitting & activity.lanes(value))
        if value.type.kind == "integer":
            if _overlap(lanes) or (lanes and activity.has_shadow(value)):
                self._refuse(x, _MURKY)
            if near - set(lanes):
                self._clear(builder, x, address)
        for lane in lanes:
            store = builder.store(self._dense(value, lane), builder.offset(address, lane.at // 8))
            self.linear.accesses.add(shadow_of_access(x, store))

    def _clear(self, builder: Builder, x: Instruction, address: Value) -> None:
        """An integer that replaces floats leaves them with no derivative. One that may be a pointer is stored last."""
        value, size = x.operands[0], x.operands[0].type.stored_size
        fill = builder.clear_bytes(address, integer_constant(size))
        self.linear.blocks[fill] = layout_of(self.activity, [self.activity.pointers.accessed(x, x.operands[1])], size)
        if self.activity.has_shadow(value):
            self.shadows.store_pointers(builder, x)

    # Values

    def _move(self, builder: Builder, x: Instruction) -> None:
        if x.opcode == "select":
            for lane in _floats(self.activity.lanes(x)):
                self.tangents[x, lane] = builder.select(x.operands[0], *(self._dense(v, lane) for v in x.operands[1:]))
            return
        for source in filter(self.activity.lanes, rounded_into(x)):
            steps = builder.convert(self._dense(source, own(source.type)), x.type)
            term = linear.scale(builder, steps, bits.last_place(builder, x.operands[0], own(x.type)))
            self.tangents[x, own(x.type)] = linear.total(builder, [self.tangents.get((x, own(x.type))), term])
        for number, operand in enumerate(x.operands):
            for lane in _floats(self.activity.lanes(operand)) if operand in data_operands(x) else ():
                for result in set(moved(x, number, lane)) - {SCRAMBLED}:
                    tangent = self.tangents.get((operand, lane))
                    if tangent and x.opcode not in CONTAINERS and x.opcode not in SAME_BITS:
                        if lane.type not in bits.MANTISSA_BITS:
                            self._refuse(x, f"operations on the bits of a {lane.type} have no derivative")
                        factor = bits.factor(builder, x, number, lane, result)
                        tangent = linear.scale(builder, tangent, factor) if factor else tangent
                    self.tangents[x, result] = linear.total(builder, [self.tangents.get((x, result)), tangent])

    def _arithmetic(self, builder: Builder, x: Instruction, result: Lane) -> Value | None:
        operands, name = x.arguments if x.opcode == "call" else x.operands, _name(x)
        if x.opcode in ("sitofp", "uitofp"):
            lanes = [lane for lane in _floats(self.activity.lanes(operands[0])) if lane.type in bits.MANTISSA_BITS]
            scaled = (
                linear.scale(builder, self._dense(operands[0], v), bits.as_number(builder, operands[0], v))
                for v in lanes
            )
            return linear.total(builder, [builder.convert(term, x.type) for term in scaled])
        if name not in RULES:
            self._refuse(x, checks.no_rule(x))
        numbers = [Number(builder, v) for v in (x if x.type == result.type else builder.extract(x, 0), *operands)]
        terms = []
        for operand, partial in zip(operands, RULES[name], strict=False):
            if (tangent := self.tangents.get((operand, own(operand.type)))) and partial:
                if callable(partial):
                    tangent = self._times(builder, x, tangent, partial(*numbers).value)
                tangent = linear.negated(builder, tangent) if partial == -1 else tangent
                terms.append(builder.convert(tangent, result.type))
        total = linear.total(builder, terms)
        addends = operands if name in ("fadd", "fsub") else operands[2:] if name in ("fma", "fmuladd") else ()
        if total and (is_step := bits.rounds(builder, x, addends)):
            return builder.select(is_step, zero(total.type), total)
        return total

    def _times(self, builder: Builder, x: Instruction, tangent: Value, factor: Value) -> Value:
        """A plain product serves unless a zero tangent may meet an infinite factor, or the other way round."""
        if _name(x) in EXTREMES:
            tangent = builder.select(Number(builder, factor).equals(0), zero(tangent.type), tangent)
        elif _name(x) not in BOUNDED or _name(x) == "scale" or x in self.singular or x in self.chosen_among:
            return linear.scale(builder, tangent, factor)
        return builder.binary(f"fmul {linear.FLAGS}", tangent, factor)


def _name(x: Instruction) -> str:
    return externals.maths_name(x) if x.opcode == "call" else x.opcode


def _chosen_among(function: Function) -> set[Value]:
    """Find what a select may throw away. LLVM computes both sides of a small branch, whatever one of them gives."""
    choices: list[Value] = [x for x in function.instructions() if x.opcode == "select" or _name(x) in EXTREMES]

    def operands(value: Value) -> list[Value]:
        is_computed = isinstance(value, Instruction) and value.opcode not in ("phi", "load")
        return [v for v in getattr(value, "operands", ()) if v.type.kind == "float"] if is_computed else []

    return set(postorder(choices, operands))
