"""A function in the one form that Zymase calls and differentiates: it takes buffers, and writes to some of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zymase.errors import ZymaseError
from zymase.foreign.analysis.places import Place
from zymase.foreign.analysis.pointers import Memory, Pointers
from zymase.foreign.analysis.regions import Regions
from zymase.foreign.code import types
from zymase.foreign.code.module import Argument, Module
from zymase.foreign.derive.advice import Advice
from zymase.foreign.derive.modes import differentiate
from zymase.foreign.derive.reruns import make_repeatable
from zymase.foreign.entries import ENTRY
from zymase.foreign.linking import Linker
from zymase.foreign.prepare.pipeline import lowered, prepared
from zymase.ir.core import DType, Effect
from zymase.llvm.jit import Library


def float_type(dtype: DType) -> types.Type | None:
    """Return the floats in an array of a dtype."""
    return types.float_of_size(np.finfo(dtype).dtype.itemsize) if dtype.kind in "fc" else None


def given_objects(module: Module, *, overlap: bool = False) -> dict[Argument, Memory]:
    return {x: Memory(x, exposed=overlap) for x in module.functions[ENTRY].arguments}


class Derived(NamedTuple):
    """A derivative takes the buffers of its routine, and then a shadow for each of those that are `shadowed`."""

    module: Module
    shadowed: list[int]


class History(NamedTuple):
    """What a routine passes from one call to the next."""

    variables: Collection[int] = ()  # The buffers that stand for global variables.
    own_variables: bool = False  # It changes variables of which each of its compiled forms has a copy.
    kept: Collection[int] = ()  # The buffers whose addresses it leaves for other functions.
    informant: str = ""  # A function with no body, whose results it uses.
    stores_outside: bool = False  # It may leave its arguments in memory that no analysis sees.


@dataclass(eq=False)
class Routine:
    """`text` gives a prepared module. A routine with an `obstacle` has no derivative."""

    name: str
    text: Callable[[], str]
    dtypes: Sequence[DType]
    written: Sequence[int]
    effect: Effect
    advice: Advice
    linker: Linker
    overlap: bool = False
    obstacle: str = ""
    history: History = field(default_factory=History)
    _jvps: dict[frozenset[int], tuple[Routine, list[int]]] = field(default_factory=dict)
    _vjps: dict[frozenset[int], Pullback] = field(default_factory=dict)

    @functools.cached_property
    def loaded(self) -> Library:
        module = lowered(self.text())
        Regions(Pointers(module, given_objects(module, overlap=self.overlap)))
        return self.linker.load(module, ENTRY)

    def _derived(self, active: Collection[int], *, reverse: bool) -> Derived:
        if self.obstacle:
            raise ZymaseError(f"{self.name} has no derivative, as {self.obstacle}")
        module = lowered(self.text())
        make_repeatable(module)
        given = given_objects(module)
        seeds = []
        for number, (memory, type) in enumerate(zip(given.values(), map(float_type, self.dtypes), strict=True)):
            memory.is_of_floats, memory.is_variable = type is not None, number in self.history.variables
            seeds += [(memory, Place(0, type.size), type)] if type and number in active else []
        entry, keeps = module.functions[ENTRY], self.history.own_variables and not reverse
        jvp = differentiate(module, entry, given, seeds, self.advice, reverse=reverse, keeps_tangents=keeps)
        return Derived(module, jvp.shadowed)

    def jvp(self, active: frozenset[int]) -> tuple[Routine, list[int]]:
        """Return the routine that also updates shadows, and the numbers of the buffers that have one."""
        if active not in self._jvps:
            module, shadowed = self._derived(active, reverse=False)
            count = len(self.dtypes)
            written = [*self.written, *(count + j for j, k in enumerate(shadowed) if k in self.written)]
            for x in module.functions[ENTRY].arguments:
                x.attributes = "noalias"
            text = functools.cache(lambda: prepared(module, ENTRY, self.advice.names))
            dtypes = [*self.dtypes, *(self.dtypes[k] for k in shadowed)]
            name = f"the derivative of {self.name}"
            routine = Routine(name, text, dtypes, written, Effect.GUARDED, self.advice, self.linker)
            self._jvps[active] = routine, shadowed
        return self._jvps[active]

    def vjp(self, active: frozenset[int]) -> Pullback:
        if active not in self._vjps:
            self._vjps[active] = Pullback(*self._derived(active, reverse=True), self.linker)
        return self._vjps[active]


@dataclass(eq=False)
class Pullback:
    """The transpose of what a routine's jvp does to its shadows. It runs both sweeps, so no tape outlives it."""

    module: Module
    shadowed: list[int]
    linker: Linker

    @functools.cached_property
    def loaded(self) -> Library:
        return self.linker.load(self.module, ENTRY)
