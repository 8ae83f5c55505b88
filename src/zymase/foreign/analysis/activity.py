"""Which values and which bytes of memory have derivatives, and so which objects need a shadow."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Iterator, Mapping

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.lanes import INTEGER_OPS, SCRAMBLED, Lane, moved, own
from zymase.foreign.analysis.places import Place, Slots
from zymase.foreign.analysis.pointers import CONTAINERS, Copies, Memory, Pointers, Targets, data_operands, is_distance
from zymase.foreign.code.debug import access_type
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Argument, Function, Instruction, Module, Value
from zymase.foreign.code.types import DOUBLE, FLOAT, I64, POINTER, Type

STOP = "zy.pure.stop"
"""The identity, with a derivative of zero."""

_FLOAT_OPS = frozenset(("fadd", "fsub", "fmul", "fdiv", "frem", "fneg", "fpext", "fptrunc", "call"))
_FLOAT_NAMES = ("float", "double", "long double")
_ANY_BYTES = ("", "omnipotent char", *_FLOAT_NAMES)  # With these tags, an integer or a pointer may be a float's bits.
_NONE: frozenset[Lane] = frozenset()


class Activity:
    """`seeds` are the floats in memory that have derivatives on entry. No value in an `inactive` function has one.

    An `untyped` object has a derivative wherever a float is read from it. If this `trusts_types`, what the source loads
    as a 64-bit integer is one, even where a float may lie. A run must check those `trusted` loads, and also the
    `suspects`, which copy a double out of a union with a pointer.
    """

    def __init__(
        self,
        pointers: Pointers,
        seeds: Iterable[tuple[Memory, Place, Type]],
        inactive: Collection[str] = (),
        untyped: Collection[Memory] = (),
        *,
        trusts_types: bool = False,
    ) -> None:
        self.pointers, self.module = pointers, pointers.module
        self.floats: dict[Memory, dict[Type, Slots[bool]]] = collections.defaultdict(dict)
        self._lanes: dict[Value | Function, frozenset[Lane]] = {}
        self._inactive, self.untyped, self._copies, self._changes = inactive, untyped, Copies(), 0
        self._punned: set[Memory] = set()  # These may hold the bits of a whole float in a variable of an integer type.
        self._trusts_types, self.trusted = trusts_types, dict[Instruction, None]()
        for seed in seeds:
            self._mark(*seed)
        work = [(f, x) for f in self.module.definitions() if f.name not in inactive for x in f.instructions()]
        small = (x for _, x in work if x.opcode == "load" and x.type.kind == "integer" and x.type.size < 8)
        self._small_loads = {(x.type, frozenset(pointers.accessed(x, x.operands[0]).items())) for x in small}
        self._structs = self._struct_types(x for _, x in work)
        before = -1
        while before != self._changes:
            before = self._changes
            for function, x in work:
                self._visit(function, x)
        self.shadowed = self._shadowed(())
        self.suspects = self._doubles_that_may_point([x for _, x in work])
        if self.trusted or self.suspects:  # A derivative whose results had no shadows would never run its checks.
            written = (memory for _, x in work for memory in pointers.written_by(x))
            self.shadowed = self._shadowed(memory for memory in written if memory.is_of_floats)

    def lanes(self, value: Value | Function) -> frozenset[Lane]:
        return self._lanes.get(value, _NONE)

    def has_shadow(self, value: Value) -> bool:
        return not self.shadowed.isdisjoint(self.pointers.of(value))

    def may_hold_pointers(self, x: Instruction, type: Type) -> bool:
        """Tell whether a `type` at the address of a load or a store may hold pointers that have shadows."""
        return not self.shadowed.isdisjoint(self.pointers.held_at(x, x.address, type))

    def floats_near(self, x: Instruction, size: int) -> set[tuple[int, Type]]:
        """Return the floats that overlap what a load or a store touches, each with its offset from the start."""
        return {
            (distance, type)
            for memory, place in self.pointers.accessed(x, x.address).items()
            for type, slots in self.floats.get(memory, {}).items()
            for distance, _ in slots.near(place, 1 - type.stored_size, size)
        }

    def is_integer_access(self, x: Instruction, type: Type) -> bool:
        """Tell whether the source says that a load or a store is of a true integer, whatever else may be there."""
        name, struct = access_type(self.module, x)
        if type.kind != "integer" or name in ("", *_FLOAT_NAMES):
            return False
        objects = self.pointers.of(x.address)
        if any(
            y.size <= type.size
            for memory in self._punned.intersection(objects)
            for y in self.floats[memory]
            if y.kind == "float"
        ):
            return False
        # Programs do read the halves of a float through a cast pointer, although C forbids it.
        in_array = any(isinstance(memory.origin, Argument) for memory in objects)
        return bool(struct) or not (name == "omnipotent char" or in_array or type.size > 4)

    def is_pointer_access(self, x: Instruction) -> bool:
        """Tell whether the source says that a load or a store is of a pointer. LLVM copies a union as one too."""
        type = x.type if x.opcode == "load" else x.operands[0].type
        is_tagged = type == POINTER and access_type(self.module, x).name not in _ANY_BYTES
        return is_tagged and self._punned.isdisjoint(self.pointers.of(x.address))

    def copied_load(self, store: Instruction) -> Instruction | None:
        """Return the load whose bits a store writes unchanged, if those are not known to be whole floats."""
        load = store.operands[0]
        if isinstance(load, Instruction) and load.opcode == "load" and load.type.kind == "integer":
            return load if self.lanes(load) else None
        return None

    def is_update_in_place(self, store: Instruction) -> bool:
        """Tell whether this may just change a small integer that lies among floats. A run then checks that it does."""
        value, targets = store.operands[0], self.pointers.accessed(store, store.operands[1])
        if (
            self.lanes(value) != {SCRAMBLED}
            or any(memory.is_of_floats for memory in targets)
            or self.copied_load(store)
        ):
            return False
        return (value.type, frozenset(targets.items())) in self._small_loads

    # Solving

    def _struct_types(self, instructions: Iterable[Instruction]) -> dict[Memory, set[str]]:
        """Name the structs whose members each object is accessed as."""
        found = collections.defaultdict(set)
        for x in instructions:
            if x.opcode in ("load", "store") and (struct := access_type(self.module, x).struct):
                for memory in self.pointers.of(x.address):
                    found[memory].add(struct)
        return found

    def _mark(self, memory: Memory, place: Place, type: Type) -> None:
        if memory.is_read_only:
            return
        slots = self.floats[memory].setdefault(type, Slots())
        if not any(slots.covering(place)):
            self._changes += slots.setdefault(place, True)

    def _pun(self, objects: Iterable[Memory]) -> None:
        count = len(self._punned)
        self._punned.update(objects)
        self._changes += len(self._punned) - count

    def _add(self, value: Value | Function, lanes: Iterable[Lane]) -> None:
        if more := frozenset(lanes) - self.lanes(value):
            self._lanes[value] = self.lanes(value) | more
            self._changes += 1

    def _visit(self, function: Function, x: Instruction) -> None:
        if any(map(self.lanes, rounded_into(x))):
            self._add(x, [own(x.type)])
        if x.opcode == "load":
            self._add(x, self._loaded(x))
        elif x.opcode == "store":
            self._store(x)
        elif x.opcode == "call" and (callee := self.pointers.body_of(x)):
            for parameter, argument in zip(callee.arguments, x.arguments, strict=False):
                self._add(parameter, () if callee.name in self._inactive else self.lanes(argument))
            self._add(x, self.lanes(callee))
        elif x.opcode == "call" and externals.is_copy(x):
            self._copy(x)
        elif any(operand in self._lanes for operand in x.operands):
            self._add(*((function, self.lanes(x.operands[0])) if x.opcode == "ret" else (x, self._computed(x))))

    def _computed(self, x: Instruction) -> Iterator[Lane]:
        if (x.opcode in INTEGER_OPS and not is_distance(x)) or x.opcode in CONTAINERS:
            carriers = data_operands(x)
            for number, operand in enumerate(x.operands):
                for lane in self.lanes(operand) if operand in carriers else ():
                    yield from moved(x, number, lane)
            if x.opcode in ("and", "xor") and not self.lanes(x.operands[0]).isdisjoint(self.lanes(x.operands[1])):
                yield SCRAMBLED
        elif x.opcode in ("sitofp", "uitofp"):
            yield from [own(x.type)] * (self.lanes(x.operands[0]) != {SCRAMBLED})
        elif x.opcode in _FLOAT_OPS:
            name, first = externals.maths_name(x), x.type.members[0] if x.type.kind == "struct" else x.type
            if first.kind == "integer" and name and name not in externals.STEPS and x.arguments[0].type == first:
                yield SCRAMBLED
            elif first.kind == "float" and (name or x.opcode != "call") and name not in (*externals.STEPS, "stop"):
                yield from [own(first)] * any(own(v.type) in self.lanes(v) for v in x.operands)

    def _loaded(self, x: Instruction) -> Iterator[Lane]:
        accessed = self.pointers.accessed(x, x.operands[0])
        for memory, place in accessed.items() if self.untyped else ():
            for at, leaf in x.type.leaves() if memory in self.untyped else ():
                if leaf.kind == "float":
                    self._mark(memory, place.plus(at), leaf)
        if self.floats.keys().isdisjoint(accessed) or self.is_integer_access(x, x.type) or self.is_pointer_access(x):
            return
        size = x.type.stored_size
        near = self.floats_near(x, size)
        if near and self._trusts_types and x.type == I64 and access_type(self.module, x).name not in _ANY_BYTES:
            self.trusted[x] = None
            return
        for at, type in near:
            if type.kind == "float" and 0 <= at <= size - type.stored_size:
                yield Lane(8 * at, type)
            elif x.type != POINTER and (type.kind != "float" or (x.type.kind == "integer" and size < type.stored_size)):
                yield SCRAMBLED

    def _store(self, x: Instruction) -> None:
        value, address = x.operands
        if not self.lanes(value) or self.is_update_in_place(x):
            return
        if access_type(self.module, x).name not in _FLOAT_NAMES:
            self._pun(self.pointers.of(address))
        if load := self.copied_load(x):
            found = self.floats_near(load, load.type.stored_size)
        else:
            found = {
                (lane.at // 8, lane.type) if _is_whole(lane, value.type) else SCRAMBLED for lane in self.lanes(value)
            }
        for memory, place in self.pointers.accessed(x, address).items():
            for at, type in found:
                # Bits that are copied within one object could otherwise be found at ever new offsets.
                self._mark(memory, place.plus(at, 0 if at >= 0 else type.size), type)

    def _copy(self, x: Instruction) -> None:
        before, (targets, sources) = self._changes, (self.pointers.accessed(x, end) for end in x.arguments[:2])
        backwards = {memory: place for memory, place in sources.items() if memory in self.untyped}
        for origins, ends in ((sources, targets), (targets, backwards)):
            by_type: dict[Type, list[tuple[Place, Place]]] = collections.defaultdict(list)
            for source, start in origins.items():
                for type, slots in self.floats.get(source, {}).items():
                    by_type[type] += [(slot, start) for slot, _ in slots.items()]
            for type, found in by_type.items():
                for memory, place in self._copies.moved(x, found, ends, 1):
                    self._mark(memory, place, type)
        if self._changes != before:
            self._copies.found_more(x)
        self._pun(x for x in targets.keys() & self.floats.keys() if not self._keeps_types(x, targets[x], sources))

    def _keeps_types(self, target: Memory, place: Place, sources: Targets) -> bool:
        """Tell whether a copy goes between structs of one type, and so puts no float in an integer member."""

        def is_like_target(source: Memory, start: Place) -> bool:
            is_in_step = start.offset == place.offset and not any(0 < x.stride <= 8 for x in (start, place))
            return is_in_step and source not in self._punned and self._structs[source] == self._structs[target] != set()

        return all(is_like_target(source, start) for source, start in sources.items() if source in self.floats)

    def _doubles_that_may_point(self, instructions: list[Instruction]) -> set[Instruction]:
        stored = {x.operands[0] for x in instructions if x.opcode == "store"}
        loads = (x for x in instructions if x.opcode == "load" and x.type == DOUBLE and x in stored)
        return {x for x in loads if access_type(self.module, x).name != "double" and self.may_hold_pointers(x, POINTER)}

    def _shadowed(self, others: Iterable[Memory]) -> set[Memory]:
        """An object needs a shadow if it holds derivatives or pointers to shadows, or shares an access with one."""
        pointers = self.pointers
        found = {memory for memory, types in self.floats.items() if any(type.kind == "float" for type in types)}
        found.update(others)
        groups = {frozenset(pointers.of(address)) for address in _addresses(self.module)}
        everything = pointers.reached_from([pointers.outside, *pointers.objects.values()])
        held: Mapping[Memory, set[Memory]] = {memory: set(memory.held()) for memory in everything}
        code = {memory for memory in everything if memory.origin in self.module.functions}
        count = -1
        while count != len(found):
            count = len(found)
            found.update(*(group - code for group in groups if not found.isdisjoint(group)))
            found.update([memory for memory, targets in held.items() if not found.isdisjoint(targets)])
        return found


def rounded_into(x: Instruction) -> list[Value]:
    """Find the floats that are rounded to give the bits of another. Such steps are too fine to count as steps."""

    def terms(value: Value) -> list[Value]:
        return value.operands if isinstance(value, Instruction) and value.opcode == "add" else []

    found = postorder(x.operands, terms) if x.opcode == "bitcast" and x.type in (FLOAT, DOUBLE) else []
    return [v.operands[0] for v in found if isinstance(v, Instruction) and v.opcode in ("fptosi", "fptoui")]


def _is_whole(lane: Lane, container: Type) -> bool:
    return lane.at % 8 == 0 and lane.at + 8 * lane.type.stored_size <= container.bits


def _addresses(module: Module) -> Iterator[Value]:
    for x in module.instructions():
        if x.opcode in ("load", "store"):
            yield x.address
        elif externals.is_copy(x):
            yield from x.arguments[:2]
        elif externals.is_fill(x) or x.callee in externals.FREERS:
            yield x.arguments[0]
