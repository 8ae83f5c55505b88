"""The code that one function has been compiled to, for each kind of call."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from zymase.api.engines import Runner
from zymase.trace.program import Program
from zymase.trace.structure import Flattener, Structure

_MOST_KEPT = 64
_CHANGES_UNTIL_VOLATILE = 2


class Key(NamedTuple):
    """The structure of each argument of a call. The last ones are those of the `keywords`."""

    structures: tuple[Structure, ...]
    keywords: tuple[str, ...]


class Variant(NamedTuple):
    key: Key
    program: Program
    runner: Runner
    outgrown: tuple[type[MemoryError], ...]  # The errors after which the call can be made again, with checkpoints.


class Variants:
    """Keeps the newest ones. Whoever adds one holds the `lock`; finding one needs none."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.count_made = 0
        self.outgrown: set[Key] = set()
        self._by_key: dict[Key, list[Variant]] = {}
        self._by_age: collections.deque[Variant] = collections.deque()
        self._changes: collections.Counter[str] = collections.Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts empty, as machine code and guards belong to one process and one function."""
        return Variants, ()

    def find(self, key: Any, arguments: Flattener) -> tuple[Variant, Flattener] | None:
        """Return the variant that suits a call, and its inputs."""
        for variant in self._by_key.get(key, ()):
            if inputs := variant.program.match(arguments):
                return variant, inputs
        return None

    def keep(self, variant: Variant) -> None:
        self.count_made += 1
        self._by_key[variant.key] = [variant, *self._by_key.get(variant.key, ())]
        self._by_age.append(variant)
        if len(self._by_age) > _MOST_KEPT:
            oldest = self._by_age.popleft()
            if remaining := self._by_key.pop(oldest.key)[:-1]:
                self._by_key[oldest.key] = remaining

    def drop_outgrown(self, key: Key) -> None:
        """Drop code whose tapes have outgrown the default budget."""
        with self.lock:
            self.outgrown.add(key)
            self._by_key.pop(key, None)
            self._by_age = collections.deque(variant for variant in self._by_age if variant.key != key)

    def note_miss(self, key: Key, arguments: Flattener, labels: Sequence[str]) -> list[str]:
        """Name what keeps a call from the code that there is, and count the changes of values that were built in."""
        if similar := self._by_key.get(key):
            causes = similar[0].program.differences(arguments)
            self._changes.update(causes)
            return causes
        last = self._by_age[-1].key.structures if self._by_age else ()
        return [label for label, new, old in zip(labels, key.structures, last, strict=False) if new != old]

    @property
    def volatile(self) -> frozenset[str]:
        """The labels of the values that change too often to be built in."""
        return frozenset(label for label, count in self._changes.items() if count >= _CHANGES_UNTIL_VOLATILE)
