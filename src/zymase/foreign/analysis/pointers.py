"""What each pointer may point at: a set of objects, and a place in each.

The analysis follows pointers through memory, integers and calls. It ignores the order of instructions.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.places import ANYWHERE, Place, Slots
from zymase.foreign.code.debug import is_of_a_string
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Argument, Constant, Function, Instruction, Module, Value, integer_of
from zymase.foreign.code.types import POINTER, Type

Targets: TypeAlias = "dict[Memory, Place]"

CONTAINERS = frozenset(("extractvalue", "insertvalue", "extractelement", "insertelement", "shufflevector"))
MOVES = CONTAINERS | {"phi", "select", "freeze", "bitcast", "addrspacecast", "ptrtoint", "ptrtoaddr", "inttoptr"}
ADDRESS_ARITHMETIC = frozenset(("add", "sub", "and", "or", "xor"))

_ROUNDS_UNTIL_WIDENING = 4


class Memory:
    """All that one allocation, variable or argument provides. With no `origin`, it is memory that others own.

    Objects that are `exposed` to a caller may overlap each other. One that the caller reads as floats `is_of_floats`.
    One that `is_variable` keeps its contents from one call to the next.
    Code and constants are `is_read_only`: a store that seems to reach one never does.
    """

    def __init__(self, origin: Value | str | None, *, exposed: bool = False) -> None:
        self.origin, self.exposed = origin, exposed
        self.is_of_floats = self.is_of_unknown_type = self.is_variable = self.is_read_only = False
        self.pointers: Slots[Targets] = Slots()
        self.version = 0  # Counts the changes to `pointers`.

    def held(self) -> Iterator[Memory]:
        return (memory for _, targets in self.pointers.items() for memory in targets)


@functools.cache
def _pointer_offsets(type: Type) -> list[int]:
    return [at + k for at, leaf in type.leaves() if leaf.kind != "float" for k in range(0, leaf.size - 7, 8)]


def data_operands(x: Instruction) -> list[Value]:
    """Return the operands of a move that can end up in its result."""
    return x.operands[1:] if x.opcode == "select" else x.operands[:-1] if "element" in x.opcode else x.operands


def moved_from(value: Value) -> list[Value]:
    """Return the values of which one is only a copy, a part or a choice."""
    return data_operands(value) if isinstance(value, Instruction) and value.opcode in MOVES else []


class Copies:
    """Carries slots from the source of a copy to its target. A copy that keeps finding new slots is shifting them."""

    def __init__(self) -> None:
        self._rounds: collections.Counter[Instruction] = collections.Counter()

    def moved(
        self, copy: Instruction, slots: Iterable[tuple[Place, Place]], targets: Targets, width: int
    ) -> Iterator[tuple[Memory, Place]]:
        """Each of the `slots` comes with the place in its object where the copy starts."""
        size, is_shifting = integer_of(copy.arguments[2]), self._rounds[copy] > _ROUNDS_UNTIL_WIDENING
        found = {
            (place, start.offset * is_shifting)
            for slot, start in slots
            for place in slot.minus(start).within(size, width)
        }
        for place, start in sorted(found):
            for memory, target in targets.items():
                yield memory, target.plus(*place).plus(0, (target.offset - start) * is_shifting)

    def found_more(self, copy: Instruction) -> None:
        self._rounds[copy] += 1


class Pointers:
    """`given` has the objects that the entry function's arguments point at."""

    def __init__(self, module: Module, given: Mapping[Argument, Memory]) -> None:
        self.module = module
        self.outside = Memory(None, exposed=True)
        self.outside.pointers.setdefault(ANYWHERE, {self.outside: ANYWHERE})
        self.objects: dict[Value | str, Memory] = dict(given.items())
        self.escaped: dict[Memory, None] = {}
        self._targets: dict[Value | Function, Targets] = {x: {memory: Place()} for x, memory in given.items()}
        self._copies, self._changes = Copies(), 0
        self._last_inputs: dict[Instruction, object] = {}  # A copy whose inputs are the same finds nothing new.
        self._integers: dict[Value, Place] = {}
        work = [(f, x) for f in module.definitions() for x in f.instructions() if self._matters(x)]
        self._solve(work)
        if lost := self._lost([x for _, x in work]):
            self._targets.update({x: {self.outside: ANYWHERE} for x in lost})
            self._solve(work)
        self.has_lost_pointers = bool(lost)

    def of(self, value: Value) -> Targets:
        if value not in self._targets and isinstance(value, Constant):
            found = self._targets.setdefault(value, {})
            for name, offset in value.addresses.values():
                self._join(found, {self._named(name): Place(offset)})
        return self._targets.get(value, {})

    def returned_by(self, function: Function) -> Targets:
        return self._targets.get(function, {})

    def accessed(self, x: Instruction, address: Value) -> Targets:
        """Return where a load, a store or a copy may touch memory through one of its operands."""
        alignment = x.alignment
        return {memory: place.aligned(alignment) for memory, place in self.of(address).items()}

    def held_at(self, x: Instruction, address: Value, type: Type) -> Targets:
        """Return the pointers that a value would hold if it were loaded."""
        found: Targets = {}
        for memory, place in self.accessed(x, address).items():
            for at in _pointer_offsets(type):
                for _, targets in memory.pointers.near(place, at, at + 1):
                    _merge(found, targets)
        return found

    def written_by(self, x: Instruction) -> list[Memory]:
        """Return what an instruction itself may change. A callee with a body answers for its own instructions."""
        if x.opcode == "store":
            return list(self.of(x.operands[1]))
        if x.opcode in ("atomicrmw", "cmpxchg", "va_arg"):
            return list(self.of(x.operands[0]))
        if externals.is_block_write(x) or x.callee in externals.TEXT_WRITERS:
            return list(self.of(x.arguments[0]))
        return [self.outside, *self.escaped] if self.is_unknown(x) else []

    def is_unknown(self, x: Instruction) -> bool:
        """Tell whether this calls code that may do anything with the memory that it is shown."""
        if x.opcode != "call" or self.body_of(x) or x.callee in externals.HARMLESS or externals.is_allocation(x):
            return False
        return not (x.callee in externals.STACK_MARKS or externals.is_pure(x) or externals.is_block_write(x))

    def is_external(self, x: Instruction) -> bool:
        """Tell whether this is an unknown call, and not one of the maths functions that take a pointer."""
        return self.is_unknown(x) and not externals.maths_name(x)

    def body_of(self, x: Instruction) -> Function | None:
        function = self.module.functions.get(x.callee)
        return function if function and function.blocks else None

    def reached_from(self, objects: Iterable[Memory]) -> list[Memory]:
        return postorder(objects, Memory.held)

    def _named(self, name: str) -> Memory:
        if name not in self.objects:
            variable = self.module.globals.get(name)
            memory = self.objects[name] = Memory(name, exposed=bool(variable and not variable.initial))
            memory.is_variable = bool(variable and not variable.is_constant)
            memory.is_read_only = not memory.is_variable
            if variable and variable.initial:
                for at, (other, offset) in variable.initial.addresses.items():
                    memory.pointers.setdefault(Place(at), {self._named(other): Place(offset)})
            elif variable and (not variable.type.size or POINTER in variable.type.scalars()):
                memory.pointers.setdefault(Place(0, 8), {self.outside: ANYWHERE})
        return self.objects[name]

    # Solving

    @staticmethod
    def _matters(x: Instruction) -> bool:
        if x.opcode == "call":
            return not externals.is_pure(x)
        carried = x.operands[0].type if x.opcode in ("store", "ret") and x.operands else x.type
        return bool(_pointer_offsets(carried))

    def _lost(self, instructions: list[Instruction]) -> list[Value]:
        """Find the pointers that are made of plain numbers. A float may only be passing through a union."""
        addresses = (x.address for x in self.module.instructions() if x.opcode in ("load", "store"))
        followed = set(postorder((x for x in addresses if not self.of(x)), _bases))
        made: list[Value] = [x for x in instructions if self._is_from_integer(x) and not self.of(x)]
        return [x for x in made if x in followed or all(v.type.kind != "float" for v in postorder([x], moved_from))]

    def _is_from_integer(self, x: Instruction) -> bool:
        """Tell whether a pointer is made of an integer, which LLVM may load as a pointer if it is an argument."""
        is_loaded = x.opcode == "load" and x.type == POINTER and isinstance(x.address, Argument)
        return x.opcode == "inttoptr" or (is_loaded and any(v.origin is x.address for v in self.of(x.address)))

    def _solve(self, work: list[tuple[Function, Instruction]]) -> None:
        before = -1
        while before != self._changes:
            before = self._changes
            self._integers.clear()
            for function, x in work:
                if x.opcode == "ret":
                    self._flow(function, self.of(x.operands[0]))
                elif x.opcode == "store":
                    self._store(x, *x.operands)
                else:
                    self._flow(x, self._call(x) if x.opcode == "call" else self._result(x))

    def _join(self, known: Targets, more: Targets) -> None:
        self._changes += _merge(known, more)

    def _flow(self, value: Value | Function, targets: Targets) -> None:
        if targets:
            self._join(self._targets.setdefault(value, {}), targets)

    def _put(self, memory: Memory, place: Place, targets: Targets) -> None:
        if memory.is_read_only:
            return
        for known in memory.pointers.covering(place):
            if targets.items() <= known.items():
                return
        if _merge(memory.pointers.setdefault(place, {}), targets):
            self._changes += 1
            memory.version += 1

    def _store(self, x: Instruction, value: Value, address: Value) -> None:
        for targets in self._each_choice(address) if self.of(value) else ():
            for memory, place in list(targets.items()):
                for at in _pointer_offsets(value.type):
                    self._put(memory, place.aligned(x.alignment).plus(at), self.of(value))

    def _each_choice(self, address: Value) -> Iterator[Targets]:
        """Keep apart the choices of an address, such as a node's two children. Joined, they would be every member."""
        for x in postorder([address], _choices):
            if isinstance(x, Instruction) and x.opcode == "getelementptr" and len(x.operands) == 2:
                indices = [integer_of(v) for v in postorder(x.operands[1:], _choices) if not _choices(v)]
                if None not in indices:
                    steps = (Place(x.numbers[0] + x.numbers[1] * (index or 0)) for index in indices)
                    yield from (_shifted(self.of(x.operands[0]), step) for step in steps)
                    continue
            if not _choices(x):
                yield self.of(x)

    def _allocated(self, x: Instruction) -> Targets:
        if x not in self.objects:
            self.objects[x] = Memory(x)
        return {self.objects[x]: Place()}

    def _result(self, x: Instruction) -> Targets:
        found: Targets = {}
        if x.opcode == "alloca":
            return self._allocated(x)
        if x.opcode in ("load", "atomicrmw", "cmpxchg"):
            if x.opcode != "load":
                self._store(x, x.operands[-1], x.operands[0])
            return self.held_at(x, x.operands[0], x.type)
        if x.opcode == "va_arg":
            return {self.outside: ANYWHERE}
        if x.opcode == "getelementptr":
            step = Place(x.numbers[0])
            for index, stride in zip(x.operands[1:], x.numbers[1:], strict=True):
                step = step.plus(*self._integer(index).times(stride)) if stride else step
            base = self.of(x.operands[0])
            if not base and isinstance(x.operands[0], Constant):  # LLVM may spell a pointer as null plus an integer.
                return _shifted(self.of(x.operands[-1]), ANYWHERE)
            return _shifted(base, step)
        if x.opcode in MOVES:
            for operand in data_operands(x):
                _merge(found, self.of(operand))
        elif x.opcode in ADDRESS_ARITHMETIC and not is_distance(x):
            a, b = x.operands
            for pointer, other in [(a, b)] if x.opcode == "sub" else [(a, b), (b, a)]:
                if self.of(pointer) and not (x.opcode == "and" and 0 <= (integer_of(other) or -1) < 1 << 32):
                    _merge(found, _shifted(self.of(pointer), self._integer(other) if x.opcode == "add" else ANYWHERE))
        return found

    def _call(self, x: Instruction) -> Targets:
        if callee := self.body_of(x):
            for parameter, argument in zip(callee.arguments, x.arguments, strict=False):
                self._flow(parameter, self.of(argument))
            self._escape(x.arguments[len(callee.arguments) :])
            return self.returned_by(callee)
        if externals.is_allocation(x):
            return self._allocated(x)
        if x.callee in externals.FINDERS:
            return _shifted(self.of(x.arguments[0]), ANYWHERE)
        if externals.is_copy(x) and not is_of_a_string(self.module, x):
            self._copy(x)
        elif self.is_unknown(x):
            shown = self._escape(x.arguments, keeps=not externals.maths_name(x))
            return dict.fromkeys([self.outside, *shown], ANYWHERE) if POINTER in x.type.scalars() else {}
        return {}

    def _escape(self, values: Iterable[Value], *, keeps: bool = True) -> list[Memory]:
        shown = self.reached_from(memory for value in values for memory in self.of(value))
        self.escaped.update(dict.fromkeys(shown))
        for memory in shown if keeps else ():
            self._put(memory, Place(0, 8), {self.outside: ANYWHERE})
            if isinstance(memory.origin, str) and (callback := self.module.functions.get(memory.origin)):
                for parameter in (x for x in callback.arguments if x.type == POINTER):
                    self._flow(parameter, dict.fromkeys([self.outside, *shown], ANYWHERE))
        return shown

    def _copy(self, x: Instruction) -> None:
        before, (targets, sources) = self._changes, (self.accessed(x, address) for address in x.arguments[:2])
        inputs = targets, sources, [memory.version for memory in sources]
        if self._last_inputs.get(x) == inputs:
            return
        self._last_inputs[x] = inputs
        by_content = collections.defaultdict(list)
        for source, start in sources.items():
            for slot, held in source.pointers.items():
                by_content[tuple(held.items())].append((slot, start))
        for content, slots in by_content.items():
            held = dict(content)
            for memory, place in self._copies.moved(x, slots, targets, POINTER.size):
                self._put(memory, place, held)
        if self._changes != before:
            self._copies.found_more(x)

    def _integer(self, value: Value, depth: int = 8) -> Place:
        """Return what an integer may be."""
        if (number := integer_of(value)) is not None:
            return Place(number)
        if not isinstance(value, Instruction) or not depth:
            return ANYWHERE
        if value not in self._integers:
            self._integers[value] = ANYWHERE
            # A narrow integer may wrap round and still be an index, as in a ring of 256 numbers.
            period = 1 << value.type.bits if value.type.bits < 32 else 0
            self._integers[value] = self._computed(value, depth - 1).plus(0, period)
        return self._integers[value]

    def _computed(self, x: Instruction, depth: int) -> Place:
        if x.opcode in ("sext", "zext", "freeze"):
            return self._integer(x.operands[0], depth)
        if x.opcode in ("phi", "select"):
            steps = [_step_of(x, operand) for operand in data_operands(x)]
            starts = [self._integer(v, depth) for v, step in zip(data_operands(x), steps, strict=True) if not step]
            return functools.reduce(lambda a, step: a.plus(0, step), steps, functools.reduce(Place.joined, starts))
        if is_distance(x):
            first, second = (self.of(operand) for operand in x.operands)
            distances = [place.minus(second[memory]) for memory, place in first.items() if memory in second]
            return functools.reduce(Place.joined, distances or [Place()])
        if x.opcode not in ("add", "sub", "or", "mul", "shl", "and"):
            return ANYWHERE
        a, b = (self._integer(operand, depth) for operand in x.operands)
        if x.opcode == "add" or "or disjoint" in x.template:
            return a.plus(*b)
        if x.opcode == "sub":
            return a.minus(b)
        if x.opcode == "mul":
            return a.times(b.offset).plus(0, math.gcd(*a) * b.stride)
        if b.stride or x.opcode == "or":
            return ANYWHERE
        return a.times(1 << b.offset % 64) if x.opcode == "shl" else Place(0, b.offset & -b.offset)


def _bases(value: Value) -> list[Value]:
    if isinstance(value, Instruction) and value.opcode == "getelementptr":
        return value.operands[:1]
    return moved_from(value)


def _choices(value: Value) -> list[Value]:
    return moved_from(value) if getattr(value, "opcode", "") in ("phi", "select") else []


def _step_of(phi: Instruction, value: Value) -> int:
    if isinstance(value, Instruction) and value.opcode == "add" and value.operands[0] is phi:
        return integer_of(value.operands[1]) or 0
    return 0


def is_distance(x: Instruction) -> bool:
    return x.opcode == "sub" and all(isinstance(v, Instruction) and "ptrto" in v.opcode for v in x.operands)


def _shifted(targets: Targets, step: Place) -> Targets:
    return {memory: place.plus(*step) for memory, place in targets.items()}


def _merge(known: Targets, more: Targets) -> bool:
    changed = False
    for memory, place in list(more.items()):
        old = known.get(memory)
        if old != place and (new := old.joined(place) if old else place) != old:
            known[memory], changed = new, True
    return changed
