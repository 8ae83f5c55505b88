"""Reverse mode, as the transpose of forward mode.

The linear instructions leave the code, which is then the forward sweep. A mirror of its control flow runs their
transposes, in the opposite order. The entry function holds both sweeps, and any other gets a second function.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.regions import Regions
from zymase.foreign.code import types
from zymase.foreign.code.builder import Builder, remove
from zymase.foreign.code.debug import refusal
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Argument, Block, Function, Instruction, Value, integer_constant, zero
from zymase.foreign.code.types import I1, I64, POINTER, VOID
from zymase.foreign.derive import blocks, linear
from zymase.foreign.derive.forward import Jvp
from zymase.foreign.derive.lifetimes import Lifetimes, allocate
from zymase.foreign.derive.paths import Paths
from zymase.foreign.derive.replay import Replay
from zymase.foreign.derive.saving import Plan
from zymase.foreign.derive.stencils import postponed_loads
from zymase.foreign.derive.tape import TAPE, Tape, frame_layout
from zymase.foreign.prepare.counters import add_counters
from zymase.foreign.prepare.dead_code import drop_dead_code
from zymase.foreign.prepare.loops import Loop, Nest, Scope

_RECORD = types.array(6, POINTER)


def transpose(jvp: Jvp, regions: Regions) -> None:
    """Make the entry function take cotangents in the shadows of what it writes, and leave them in what it reads."""
    module, lifetimes = jvp.activity.module, Lifetimes(jvp)
    callers = collections.defaultdict(list)
    for function in jvp.functions:
        for x in function.instructions():
            callers[x.callee].append(function.name)
    marked = jvp.linear.accesses | jvp.linear.blocks.keys() | jvp.linear.checks
    holders = [function.name for function in jvp.functions if not marked.isdisjoint(function.instructions())]
    reversed_names = set(postorder(holders, callers.__getitem__))
    writes = {x: regions.written_by(x) for function in jvp.functions for x in function.instructions()}
    for function in jvp.functions:
        if function is jvp.entry:
            record: Value = Builder(module, Block()).alloca(_RECORD)
        else:
            function.arguments.append(record := Argument(POINTER))
        _Reversal(jvp, function, record, reversed_names).run(lifetimes, regions, writes)


@dataclass
class _Site:
    """A place in the reverse sweep, with the primal values that have been recalled there."""

    scope: Scope
    builder: Builder
    recalled: dict[Value, Value] = field(default_factory=dict)


class _Row(NamedTuple):
    """The adjoints of a load in some `trips`, to be added at `first` and at each `stride` after it."""

    scratch: Value
    first: Value
    stride: int
    trips: Value


def _accumulate(builder: Builder, load: Instruction, address: Value, adjoint: Value) -> None:
    old = builder.load(load.type, address)
    new = builder.store(builder.binary(f"fadd {linear.FLAGS}", old, adjoint), address)
    old.region = new.region = load.region


class _Reversal:
    def __init__(self, jvp: Jvp, function: Function, record: Value, reversed_names: set[str]) -> None:
        self.jvp, self.function, self.record, self.reversed_names = jvp, function, record, reversed_names
        self.module, self.is_entry = jvp.activity.module, function is jvp.entry
        self.undone: dict[Instruction, Value] = {}
        self.known: dict[Value, Value] = {}
        self.entrances: dict[Scope, _Site] = {}
        self.adjoints: dict[Value, Value] = {}
        self.rows: dict[Instruction, _Row] = {}
        self.sums: dict[Value, Value] = {}

    def run(self, lifetimes: Lifetimes, regions: Regions, writes: dict[Instruction, set[str]]) -> None:
        function, names = self.function, {function.name for function in self.jvp.functions}
        self.nest = nest = Nest(self.module, function)
        lifetimes.extend(function, self.record, lambda x: self.is_entry and nest.scope_of[x.block] is nest.top)
        for x in [x for x in function.instructions() if x.callee in names]:
            x.template = x.template.removesuffix(")") + ", ptr \0)"
            x.operands.append(self.record)
        if not self.is_entry and function.name not in self.reversed_names:
            return
        drop_dead_code(function)
        add_counters(nest)
        self.tangents = self._find_tangents()
        later = set() if self.is_entry else set().union(*writes.values())
        replay = Replay(nest, regions, lambda x: writes.get(x, ()), later)
        self._find_paths()
        hopeful = Plan(nest, self._needs(), lambda load: bool(load.region), is_entry=self.is_entry)
        if undone := replay.undo_where_it_pays(x for x in hopeful.repeated if x.opcode == "load"):
            self.undone = {x: self._keep_what_is_overwritten(x) for x in undone}
            self._find_paths()
        self.plan = Plan(nest, self._needs(), replay.can_repeat, is_entry=self.is_entry)
        work = {block: [x for x in block.instructions if self._has_work(x)] for block in function.blocks}
        self._write_sweeps(work)

    # Planning

    def _find_tangents(self) -> set[Value]:
        users = collections.defaultdict(list)
        for x in self.function.instructions():
            for operand in x.operands if x.type != VOID else ():
                users[operand].append(x)
        loads: list[Value] = [x for x in self.function.instructions() if x.opcode == "load"]
        return set(postorder(filter(self.jvp.linear.accesses.__contains__, loads), users.__getitem__))

    def _is_linear(self, x: Instruction) -> bool:
        marked = self.jvp.linear
        return x in self.tangents or x in marked.accesses or x in marked.blocks or x in marked.checks

    def _has_work(self, x: Instruction) -> bool:
        return x.opcode != "phi" and (self._is_linear(x) or x in self.undone or x.callee in self.reversed_names)

    def _find_paths(self) -> None:
        busy = {x.block for x in self.function.instructions() if self._has_work(x)}
        merging = {block for block in self.function.blocks if not self.tangents.isdisjoint(block.phis)}
        self.paths = Paths(self.nest, busy, merging)

    def _needs(self) -> Iterator[Value]:
        yield from (way.choice for way in self.paths.ways.values() if way.choice)
        yield from (loop.final for loop in self.paths.loops())
        for x in self.function.instructions():
            if x in self.undone:
                yield from (self.undone[x], *((x.operands[1],) if x.opcode == "store" else x.arguments[0:3:2]))
            elif x.opcode == "store" and self._is_linear(x):
                yield x.operands[1]
            elif x.opcode != "phi" and self._is_linear(x):
                operands = x.operands[:1] if x.opcode == "select" else x.operands
                yield from (operand for operand in operands if operand not in self.tangents)

    def _keep_what_is_overwritten(self, write: Instruction) -> Value:
        builder = Builder.before(self.module, write)
        if write.opcode == "store":
            old = builder.load(write.operands[0].type, write.operands[1])
            old.region = write.region
            return old
        count = builder.resize(write.arguments[2], I64)
        copy = allocate(builder, self.record, count)
        builder.copy_bytes(copy, write.arguments[0], count)
        return copy

    # The forward sweep

    def _write_sweeps(self, work: dict[Block, list[Instruction]]) -> None:
        function, top, own_blocks = self.function, self.nest.top, list(self.function.blocks)
        linear_ones = [x for x in function.instructions() if self._is_linear(x)]
        opening = Builder.at_start(self.module, function.blocks[0])
        if isinstance(self.record, Instruction):
            opening.insert(self.record)
        self.tape = Tape(opening, self.record)
        self.slots = {value: opening.alloca(value.type) for frame in self.plan.saved.values() for value in frame}
        if self.is_entry:
            self.tape.move_to(opening, opening.call(POINTER, "zy.open", self.record))
        else:
            self.tape.take_over(opening)
        self.tape.find_limit(opening)
        self._record(opening)

        if self.is_entry:
            remove(top.last.terminator)
            self.backward, self.start = function, opening
            builder = Builder(self.module, top.last)
            self.known.update({x: builder.load(x.type, self.slots[x]) for x in self.plan.saved[top]})
            self.tape_end = self.tape.position(builder)
        else:
            ending = Builder.before(self.module, top.last.terminator)
            self._push(ending, top)
            self.tape.check_room(ending)
            self.tape.hand_over(ending)
            builder = self._open_second_function()
        self.mirror = {block: self.backward.new_block() for block in own_blocks if block in self.paths.ways}
        builder.jump(self.mirror[top.last])
        if not self.is_entry:
            self.start = Builder.before(self.module, builder.block.terminator)
        self.crossing = {v for block in own_blocks for x in block.instructions for v in self._crossing(x)}
        for block in reversed(self.mirror):
            self._reverse_block(block, work[block])
        for x in linear_ones:
            self._drop(x)

    def _record(self, opening: Builder) -> None:
        """Save each value where it is made, and push the frames."""
        for value, slot in self.slots.items():
            (Builder.after(self.module, value) if isinstance(value, Instruction) else opening).store(value, slot)
        for loop in self.paths.loops():
            if size := frame_layout(self.plan.saved[loop])[1]:
                latch = Builder.before(self.module, loop.last.terminator)
                self._push(latch, loop)
                if loop.is_counted:
                    self.tape.check_room(Builder.before(self.module, loop.preheader.terminator), loop.final, size)
                else:
                    self.tape.check_room(latch)
        for x in [x for x in self.function.instructions() if x.callee in self.reversed_names]:
            self.tape.hand_over(Builder.before(self.module, x))
            self.tape.take_over(Builder.after(self.module, x))

    def _push(self, builder: Builder, scope: Scope) -> None:
        self.tape.push(builder, {x: builder.load(x.type, self.slots[x]) for x in self.plan.saved[scope]})

    def _drop(self, x: Instruction) -> None:
        layout = self.jvp.linear.blocks.get(x)
        if layout and layout.has_pointers:
            if externals.is_copy(x) and not layout.known:
                raise refusal(self.module, x, "Zymase cannot tell the floats from the pointers in what is copied here")
            target, source, count = x.arguments[:3]
            blocks.copy_pointers(
                Builder.before(self.module, x), layout, target, source if externals.is_copy(x) else None, count
            )
        remove(x)

    # The reverse sweep

    def _open_second_function(self) -> Builder:
        self.record, name = Argument(POINTER), f"{self.function.name}.reverse"
        self.backward = self.module.add(Function(name, VOID, [self.record], prefix="internal", suffix="nounwind"))
        builder = Builder(self.module, self.backward.new_block())
        self.tape = Tape(builder, self.record)
        self.tape.take_over(builder)
        self.known.update(self.tape.pop(builder, self.plan.saved[self.nest.top]))
        return builder

    def _crossing(self, x: Instruction) -> Iterable[Value]:
        """Yield the tangents whose adjoints must live in memory, as more than one block adds to them."""
        return (v for v in x.operands if isinstance(v, Instruction) and (v.block is not x.block or x.opcode == "phi"))

    def _recall(self, site: _Site, value: Value) -> Value:
        """Compute a value again. One from outside a loop is computed before the loop."""
        if not isinstance(value, Instruction | Argument) or value in self.known:
            return self.known.get(value, value)
        if self.plan.scope_of(value) is not site.scope:
            return self._recall(self.entrances[site.scope], value)

        def missing(x: Value) -> list[Value]:
            assert isinstance(x, Instruction)
            inner = (v for v in x.operands if isinstance(v, Instruction) and self.plan.scope_of(v) is site.scope)
            return [v for v in inner if v not in self.known and v not in site.recalled]

        wanted: list[Value] = [] if value in site.recalled else [value]
        for x in postorder(wanted, missing):
            assert isinstance(x, Instruction)
            site.recalled[x] = site.builder.insert(x.with_operands([self._recall(site, v) for v in x.operands]))
        return site.recalled[value]

    def _slot(self, tangent: Value) -> Value:
        if tangent not in self.adjoints:
            self.adjoints[tangent] = self.start.alloca(tangent.type)
            self.start.store(zero(tangent.type), self.adjoints[tangent])
        return self.adjoints[tangent]

    def _add(self, builder: Builder, tangent: Value, term: Value) -> None:
        if tangent in self.tangents and tangent in self.crossing:
            slot = self._slot(tangent)
            builder.store(builder.binary(f"fadd {linear.FLAGS}", builder.load(term.type, slot), term), slot)
        elif tangent in self.tangents:
            self.sums[tangent] = linear.total(builder, [self.sums.get(tangent), term]) or term

    def _take(self, builder: Builder, tangent: Value) -> Value | None:
        if tangent not in self.crossing:
            return self.sums.pop(tangent, None)
        adjoint = builder.load(tangent.type, self._slot(tangent))
        builder.store(zero(tangent.type), self._slot(tangent))
        return adjoint

    def _reverse_block(self, block: Block, work: list[Instruction]) -> None:
        scope, builder = self.nest.scope_of[block], Builder(self.module, self.mirror[block])
        site = _Site(scope, builder)
        if isinstance(scope, Loop) and block is scope.last:
            entrance = self.entrances[scope]
            final = self._recall(entrance, scope.final)
            self.known[scope.counter] = builder.phi(I64, [(entrance.builder.block, final)])
            self.known.update(self.tape.pop(builder, self.plan.saved[scope]))
            self.rows = self._make_rows(scope, postponed_loads(scope, work, self.plan.saved[scope]))
        for x in reversed(work):
            self._reverse(site, x)
        self._leave(site, block)

    def _make_rows(self, loop: Loop, loads: dict[Instruction, int]) -> dict[Instruction, _Row]:
        """The rows lie on the part of the tape that has been popped already."""
        ahead, counter, rows = self.entrances[loop].builder, self.known[loop.counter], dict[Instruction, _Row]()
        self.known[loop.counter] = integer_constant(0)
        for load, stride in loads.items():
            count = ahead.binary("add", self._recall(self.entrances[loop], loop.final), 1)
            scratch = ahead.offset(self.tape.position(ahead), count, 16 * len(rows))
            rows[load] = _Row(scratch, self._recall(_Site(loop, ahead), load.operands[0]), stride, count)
        self.known[loop.counter] = counter
        return rows

    def _add_rows(self, builder: Builder) -> None:
        for load, row in self.rows.items():
            with builder.counted(self.backward, row.trips) as trip:
                term = builder.load(load.type, builder.offset(row.scratch, trip, load.type.size))
                term.region = TAPE
                _accumulate(builder, load, builder.offset(row.first, builder.binary("mul", trip, row.stride)), term)
        self.rows = {}

    def _leave(self, site: _Site, block: Block) -> None:
        builder, way = site.builder, self.paths.ways[block]
        merged = [
            (phi, adjoint) for phi in block.phis if phi in self.tangents and (adjoint := self._take(builder, phi))
        ]
        edges = [Builder(self.module, self.backward.new_block()) for _ in way.sources]
        for edge, source in zip(edges, way.sources, strict=True):
            for phi, adjoint in merged:
                self._add(edge, phi.incoming(source), adjoint)
        targets = [edge.block for edge in edges]
        if loop := self.paths.headers.get(block):
            counter = self.known[loop.counter]
            assert isinstance(counter, Instruction)
            counter.operands.append(edges[1].binary("add nsw", counter, -1))
            counter.sources.append(targets[1])
            builder.fork(builder.binary("icmp eq", counter, 0), *targets)
            self._add_rows(edges[0])
        elif way.choice:
            choice = self._recall(site, way.choice)
            builder.fork(choice, *targets) if choice.type == I1 else builder.switch(choice, targets)
        elif targets:
            builder.jump(targets[0])
        elif self.is_entry:
            builder.call(VOID, "zy.close", self.record, self.tape_end)
            builder.ret()
        else:
            self.tape.hand_over(builder)
            builder.ret()
        for edge, source in zip(edges, way.sources, strict=True):
            edge.jump(self.mirror[source])
        if loop := self.paths.exits.get(block):
            self.entrances[loop] = _Site(site.scope, Builder.before(self.module, targets[0].terminator), site.recalled)

    def _reverse(self, site: _Site, x: Instruction) -> None:
        builder = site.builder

        def primal(value: Value) -> Value:
            return self._recall(site, value)

        def like_x(access: Instruction) -> Instruction:
            access.region = x.region
            return access

        if x in self.undone and x.opcode == "store":
            like_x(builder.store(primal(self.undone[x]), primal(x.operands[1])))
        elif x in self.undone:
            builder.copy_bytes(
                primal(x.arguments[0]), primal(self.undone[x]), builder.resize(primal(x.arguments[2]), I64)
            )
        elif layout := self.jvp.linear.blocks.get(x):
            target, source, count = map(primal, x.arguments[:3])
            if externals.is_copy(x):
                blocks.add_floats(builder, layout, target, source, count, apart=x in self.jvp.linear.apart)
            else:
                blocks.clear_floats(builder, layout, target, count)
        elif x in self.jvp.linear.checks:
            builder.insert(x.with_operands(list(map(primal, x.operands))))
        elif x.callee in self.reversed_names:
            self.tape.hand_over(builder)
            builder.call(VOID, f"{x.callee}.reverse", self.record)
            self.tape.take_over(builder)
        elif x.opcode == "store":
            value, address = x.operands[0], primal(x.operands[1])
            self._add(builder, value, like_x(builder.load(value.type, address)))
            like_x(builder.store(zero(value.type), address))
        elif not (adjoint := self._take(builder, x)):
            self.rows.pop(x, None)
        elif x in self.rows and isinstance(site.scope, Loop):
            place = builder.offset(self.rows[x].scratch, self.known[site.scope.counter], x.type.size)
            builder.store(adjoint, place).region = TAPE
        elif x.opcode == "load":
            _accumulate(builder, x, primal(x.operands[0]), adjoint)
        elif x.opcode == "select":
            condition, nothing = primal(x.operands[0]), zero(x.type)
            self._add(builder, x.operands[1], builder.select(condition, adjoint, nothing))
            self._add(builder, x.operands[2], builder.select(condition, nothing, adjoint))
        elif x.opcode in ("fadd", "fpext", "fptrunc"):
            for operand in x.operands:
                self._add(builder, operand, builder.convert(adjoint, operand.type))
        else:  # A negation or a product is its own transpose.
            tangent = next(operand for operand in x.operands if operand in self.tangents)
            mirrored = x.with_operands([adjoint if v is tangent else primal(v) for v in x.operands])
            self._add(builder, tangent, builder.insert(mirrored))
