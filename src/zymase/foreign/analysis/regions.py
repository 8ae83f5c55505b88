"""Splits memory into regions, so that every access stays within one, and tells what writes to each."""

from __future__ import annotations

import collections

from zymase.foreign.analysis import externals
from zymase.foreign.analysis.pointers import Memory, Pointers
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Function, Instruction, Value
from zymase.foreign.prepare.calls import callees


class Regions:
    """Sets the `region` of each load, store, copy and fill. That of a copy is its target's."""

    def __init__(self, pointers: Pointers) -> None:
        self.pointers, functions = pointers, pointers.module.definitions()
        addresses = {x: address for f in functions for x in f.instructions() if (address := self._address(x))}
        groups = [list(pointers.of(address)) for address in addresses.values()]
        everything = pointers.reached_from([pointers.outside, *pointers.objects.values()])
        neighbours: dict[Memory, list[Memory]] = collections.defaultdict(list)
        for group in (*groups, [memory for memory in everything if memory.exposed]):
            for memory in group[1:]:
                neighbours[memory].append(group[0])
                neighbours[group[0]].append(memory)
        seen: set[Memory] = set()
        found = (postorder([memory], neighbours.__getitem__, seen) for memory in everything)
        self.members = {f"r{number}": members for number, members in enumerate(filter(None, found))}
        self.of = {memory: name for name, members in self.members.items() for memory in members}
        for x, group in zip(addresses, groups, strict=True):
            x.region = self.of[group[0]] if group else ""
        self._written = {function.name: self._summary(function) for function in functions}

    @staticmethod
    def _address(x: Instruction) -> Value | None:
        if x.opcode in ("load", "store"):
            return x.address
        return x.arguments[0] if externals.is_block_write(x) else None

    def written_by(self, x: Instruction) -> set[str]:
        """Return the regions that an instruction, with all that it calls, may change or free."""
        return self._written[x.callee] if x.callee in self._written else self._touched_by(x)

    def _touched_by(self, x: Instruction) -> set[str]:
        touched = self.pointers.of(x.arguments[0]) if x.callee in externals.FREERS else self.pointers.written_by(x)
        return {self.of[memory] for memory in touched if memory in self.of}

    def _summary(self, function: Function) -> set[str]:
        reached = postorder([function], lambda caller: callees(self.pointers.module, caller))
        return {region for f in reached for x in f.instructions() for region in self._touched_by(x)}
