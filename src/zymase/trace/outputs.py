"""Turns what a trace ended with into results, and results back into what the caller should see."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, MappingView
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from zymase.ir.core import Data, Extent, Value
from zymase.trace import containers, host
from zymase.trace.choices import Choice
from zymase.trace.containers import Contents, Extra, kind_of
from zymase.trace.context import Poison, refuse, trace
from zymase.trace.flow.forms import identical
from zymase.trace.flow.join import Maybe, may_be_unbound
from zymase.trace.immutable import is_immutable
from zymase.trace.inputs import Inputs, Source
from zymase.trace.journal import UNBOUND
from zymase.trace.lists import plain, rows_of
from zymase.trace.python.calls import Traceable
from zymase.trace.python.optional import storable
from zymase.trace.residents import Resident, View
from zymase.trace.structure import Flattener
from zymase.trace.values import Array, Base, Scalar, Transient
from zymase.trace.views import run_time_numbers


@dataclass
class Call:
    """One finished run: what went in, what came out, and the objects built from that so far."""

    inputs: Flattener
    results: list[Data]
    built: dict[int, Any] = field(default_factory=dict)


Recipe: TypeAlias = Callable[[Call], Any]


class Outputs:
    """`values` are the function's results. `result` makes the return value; `effects` change the caller's objects.

    `writes` maps a result to the input that it replaces. If there are guests, each number and array in the return value
    is a result of its own, since JAX's arrays have no views.
    """

    def __init__(self, inputs: Inputs, returned: Any) -> None:
        self.values: list[Value] = []
        self.writes: dict[int, Source] = {}
        self.effects: list[Recipe] = []
        self._inputs = inputs
        self._numbers = {id(x): number for number, x in enumerate(inputs.objects)}
        self._recipes: dict[int, Recipe] = {}
        self._base_slots: dict[Base, int] = {}

        stored = trace().journal.changes(0)
        changed = [x for x in inputs.objects if trace().objects.get(id(x)) in stored]
        rebound = {
            root: cell.get() for root, (cell, _, first) in inputs.roots.items() if not identical(cell.get(), first)
        }
        arrays = {id(x): x for x in containers.leaves([returned, changed, *rebound.values()]) if isinstance(x, Array)}
        self._views = collections.Counter(array.base for array in arrays.values())

        guests = inputs.flattener.guests
        for base, (source, first) in inputs.bases.items():
            if base.value() is not first and source.leaves[0] in guests:
                self._give_back(base)
            elif base.value() is not first:
                self.writes[self._slot(base.value())] = source
        self.result = self._recipe(returned)
        for container in changed:
            self.effects.append(self._refill(container, self._recipe(container)))
        for root, value in rebound.items():
            self.effects.append(_then(root.set, self._recipe(value)))

    def _give_back(self, base: Base) -> None:
        """A write cannot reach a guest, so the array that it was made to must come back as a new one."""
        number, array = next(
            (k, x) for k, x in enumerate(self._inputs.objects) if isinstance(x, Array) and x.base is base
        )
        if not any(base in returned.origins for returned in self._views):
            label = self._inputs.labels[number]
            refuse(f"'{label}' is a JAX array, so a write to it would be lost; return it, or write to a copy")
        del self._numbers[id(array)]

    def _slot(self, value: Value) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _recipe(self, x: Any) -> Recipe:
        x = plain(x)
        if id(x) in self._inputs.unsupported:
            _, original = self._inputs.unsupported[id(x)]
            return lambda _: original
        if isinstance(x, Poison):
            x.refuse()
        if id(x) in self._numbers:
            number = self._numbers[id(x)]
            return lambda call: call.inputs.objects[number]
        if self._inputs.flattener.guests and isinstance(x, Scalar | Array):
            slot = self._slot(x.read())
            return lambda call: call.results[slot]
        if self._inputs.flattener.is_abstract and isinstance(x, host.Text | Maybe | Choice):
            refuse("under JAX, a function cannot return text, or a value that may be None; return numbers and arrays")
        if isinstance(x, host.Text):
            return self._text(x)
        if isinstance(x, Scalar):
            slot = self._slot(x.value)
            return (lambda call: call.results[slot].item()) if x.python else (lambda call: call.results[slot][()])
        if isinstance(x, Choice):
            slot, options = self._slot(x.code), {code: self._recipe(option) for code, option in x.options}
            return lambda call: options[int(call.results[slot])](call)
        if isinstance(x, Maybe) and x.absent is not UNBOUND:
            slot, value = self._slot(x.present), self._recipe(x.value)
            return lambda call: value(call) if call.results[slot] else None
        if isinstance(x, Maybe):
            refuse("this may have no value when the function ends; give it one on every path")
        if isinstance(x, Transient | MappingView | Iterator) or (isinstance(x, Traceable) and x.made_in_trace):
            what = "a function" if callable(x) else "an iterator, a view of a dict or an exception"
            refuse(f"compiled code cannot return or store {what}; use numbers, arrays and containers of them")
        kind = kind_of(type(x))
        if kind is None and not isinstance(x, Array):
            return lambda _: x
        key = id(x)
        if key not in self._recipes:
            self._recipes[key] = lambda call: call.built[key]  # Only a cycle gets this one.
            make = self._array(x) if isinstance(x, Array) else self._container(x)
            self._recipes[key] = lambda call: (
                call.built[key] if key in call.built else call.built.setdefault(key, make(call))
            )
        return self._recipes[key]

    def _text(self, text: host.Text) -> Recipe:
        values, make = host.planned(text)
        slots = list(map(self._slot, values))
        return lambda call: make([call.results[slot] for slot in slots])

    def _array(self, x: Array) -> Recipe:
        inputs = self._inputs.bases
        sources = {origin.tag: inputs[origin][0] for origin in x.base.origins if origin in inputs}
        if not sources and self._views[x.base] < 2:
            slot = self._slot(x.read())
            return lambda call: call.results[slot]
        # A view must share memory with the argument, or with the other results, that it is a view of.
        if len(sources) < len(x.base.origins) and x.base not in self._base_slots:
            self._base_slots[x.base] = self._slot(x.base.value())
        base_slot, tag, steps = self._base_slots.get(x.base, 0), x.base.tag, x.steps
        slots = {n: self._slot(n) for n in (tag, *run_time_numbers(steps)) if isinstance(n, Value)}

        form = View(steps, x.extents, x.dtype, x.layout, x.writable)

        def view(call: Call) -> Any:
            def resolve(n: Extent) -> int:
                return n if isinstance(n, int) else int(call.results[slots[n]])

            source = sources.get(resolve(tag))
            array = source.fetch(call.inputs.leaves) if source else call.results[base_slot]
            if isinstance(array, Resident):
                return array.viewed(form.resolved(resolve)) if steps else array
            for step in steps:
                array = step.on(array, resolve)
            return array

        return view

    def _contents(self, container: Any) -> Callable[[Call], Contents]:
        contents = containers.contents_of(storable(container))
        if rows := rows_of(container):
            slot, unpack, empty = self._slot(rows.stored().read()), rows.unpacker(), contents.holding(())
            return lambda call: empty.holding(tuple(unpack(call.results[slot])))
        keys, items = contents
        if not all(isinstance(key, Extra) or is_immutable(key) for key in keys or ()):
            refuse("compiled code cannot return a dict or a set with objects as keys; use strings, numbers or tuples")
        if keys and any(may_be_unbound(item) for item in items):
            return self._attributes(keys, items)
        recipes = list(map(self._recipe, items))
        return lambda call: Contents(keys, tuple(recipe(call) for recipe in recipes))

    def _attributes(self, keys: tuple[Any, ...], items: tuple[Any, ...]) -> Callable[[Call], Contents]:
        """Leave out the attributes that a run has not set."""
        entries = []
        for key, item in zip(keys, items, strict=True):
            slots: list[int] = []
            while may_be_unbound(item):
                slots, item = [*slots, self._slot(item.present)], item.value
            entries.append((key, slots, self._recipe(item)))

        def contents(call: Call) -> Contents:
            fields = {key: make(call) for key, slots, make in entries if all(call.results[slot] for slot in slots)}
            return Contents(tuple(fields), tuple(fields.values()))

        return contents

    def _container(self, x: Any) -> Recipe:
        cls, key, kind, contents = type(x), id(x), kind_of(type(x)), self._contents(x)
        assert kind

        def make(call: Call) -> Any:
            if not kind.fill:
                return kind.make(cls, contents(call))
            container = call.built[key] = kind.make(cls, Contents(None, ()))
            kind.fill(container, contents(call))
            return container

        return make

    def _refill(self, container: Any, original: Recipe) -> Recipe:
        kind, contents = kind_of(type(container)), self._contents(container)
        assert kind
        fill = kind.fill
        assert fill
        return lambda call: fill(original(call), contents(call))


def _then(action: Callable[[Any], None], recipe: Recipe) -> Recipe:
    return lambda call: action(recipe(call))
