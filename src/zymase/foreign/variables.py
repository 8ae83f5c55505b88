"""What becomes of the global variables that exported functions change.

A variable of plain numbers is a hidden array argument, so calls stay pure and a derivative can pass from one to the
next. Pointers cannot be kept so. If one function uses them, each compiled form of it has its own. If several do,
all forms share one set of variables, and a counter of the calls that have changed them is the hidden argument.
"""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zymase.foreign.analysis.pointers import Pointers
from zymase.foreign.code.graphs import postorder
from zymase.foreign.code.module import Global, Module, spelled, symbol
from zymase.foreign.code.types import DOUBLE, FLOAT, POINTER
from zymase.foreign.prepare import calls
from zymase.ir.core import Data

CONSTRUCTORS = "llvm.global_ctors"
EPOCH = "zy.epoch"


def by_priority(module: Module, list_name: str) -> list[tuple[int, str]]:
    """Read a list of constructors or of destructors."""
    listed = module.globals.get(list_name)
    records = re.findall(r'i32 (\d+), ptr @"?([^",]+)', listed.initial.text) if listed and listed.initial else []
    return sorted(((int(priority), name) for priority, name in records), key=lambda record: record[0])


def constructors(module: Module) -> list[str]:
    return [name for _, name in by_priority(module, CONSTRUCTORS) if name in module.functions]


def array_for(variable: Global) -> Data:
    """Other numbers beside floats only ever pass through, so they can lie in a float array as their bits."""
    scalars, size = variable.type.scalars(), variable.type.size
    dtype = np.dtype(
        "f8" if DOUBLE in scalars and not size % 8 else "f4" if FLOAT in scalars and not size % 4 else "u1"
    )
    return np.zeros(size // dtype.itemsize, dtype)


class State(dict[str, Data]):
    """The hidden arguments. It gives a copy of the count of changes, as compiled code takes its input to stay."""

    def __getitem__(self, name: str) -> Data:
        array = super().__getitem__(name)
        return array.copy() if name == EPOCH else array

    def get(self, name: str, default: Any = None) -> Any:
        return self[name]


@dataclass
class Variables:
    """For each export: the variables that it `uses`, and those of them that are `hidden` arguments."""

    uses: dict[str, set[str]] = field(default_factory=dict)
    hidden: dict[str, list[str]] = field(default_factory=dict)
    writers: set[str] = field(default_factory=set)
    sharers: set[str] = field(default_factory=set)


def survey(module: Module, exports: Collection[str], *, keeps_state: bool) -> Variables:
    """The module is of no use afterwards."""
    mutable = {name for name, x in module.globals.items() if x.initial and not x.is_constant and name != CONSTRUCTORS}
    reached = {export: calls.reached_from(module, [export]) for export in exports}
    found = Variables({export: mutable.intersection(names) for export, names in reached.items()})
    if not keeps_state or not any(found.uses.values()):
        return found
    calls.keep_only(module, [*exports, CONSTRUCTORS])
    calls.make_calls_direct(module)
    pointers = Pointers(module, {})
    owners = collections.defaultdict(set)
    for name in mutable & module.globals.keys():
        for memory in pointers.reached_from(pointers.of(symbol(name))):
            owners[memory].add(name)
    changed: set[str] = set()
    for export, names in reached.items():
        instructions = (x for name in names if name in module.functions for x in module.functions[name].instructions())
        written = {memory for x in instructions for memory in pointers.written_by(x)} - {pointers.outside}
        if own := found.uses[export].intersection(name for memory in written for name in owners[memory]):
            found.writers.add(export)
            changed |= own
    changed -= _scratch(module, found.uses)
    holders = {x for x in changed if pointers.objects[x].pointers or POINTER in module.globals[x].type.scalars()}

    def partners(export: str) -> list[str]:
        return [other for other, used in found.uses.items() if used & found.uses[export] & changed]

    for export, used in found.uses.items():
        if used.isdisjoint(holders):
            found.hidden[export] = sorted(used & changed)
        elif len(partners(export)) > 1:
            found.sharers.update(postorder([export], partners))
    found.hidden = {export: names for export, names in found.hidden.items() if export not in found.sharers}
    return found


def _scratch(module: Module, uses: Mapping[str, set[str]]) -> set[str]:
    """Find the variables that each function sets before anything can read them."""
    kept: set[str] = set()
    for export, used in uses.items():
        first = module.functions[export].blocks[0].instructions
        stores = (
            x for x in itertools.takewhile(lambda x: x.opcode not in ("load", "call"), first) if x.opcode == "store"
        )
        sizes = {getattr(x.operands[1], "text", ""): x.operands[0].type.size for x in stores}
        kept |= {
            name
            for name in used
            if name in module.globals and sizes.get(spelled(name)) != module.globals[name].type.size
        }
    return set(module.globals) - kept
