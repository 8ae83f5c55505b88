"""Matches tangents and cotangents with their primals, and gives derivatives their primals' structure."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zymase.errors import ZymaseError
from zymase.ir.core import DType, Shape, Type, Value
from zymase.trace import containers
from zymase.trace.operands import dtype_of, is_scalar, python_type, value_of, with_shape
from zymase.trace.subfunction import is_inexact
from zymase.trace.values import Array, packed_array, scalar


@dataclass(frozen=True, eq=False)
class Slot:
    """Stands in a tree for an inexact leaf: the `number` of its derivative, and its kind."""

    number: int
    is_array: bool
    python: bool

    def traced(self, values: Sequence[Value]) -> Any:
        return packed_array(values[self.number]) if self.is_array else scalar(values[self.number], python=self.python)

    def plain(self, arrays: Sequence[Any]) -> Any:
        array = arrays[self.number]
        return array if self.is_array else array.item() if self.python else array[()]


def skeletons(trees: Sequence[Any], *, merge_repeats: bool) -> tuple[Any, ...]:
    """Copy trees, with a slot for each inexact leaf and None for the others.

    With `merge_repeats`, an array that one tree holds twice gets one slot.
    """
    slots: dict[object, Slot] = {}

    def slot(tree: int, leaf: Any) -> Slot | None:
        if not is_inexact(leaf):
            return None
        key = (tree, id(leaf)) if merge_repeats and isinstance(leaf, Array) else object()
        return slots.setdefault(key, Slot(len(slots), isinstance(leaf, Array), bool(python_type(leaf))))

    return tuple(containers.map_leaves(functools.partial(slot, k), tree) for k, tree in enumerate(trees))


def filled(skeleton: Any, make: Callable[[Slot], Any]) -> Any:
    made: dict[Slot, Any] = {}
    return containers.map_leaves(
        lambda slot: slot and (made[slot] if slot in made else made.setdefault(slot, make(slot))), skeleton
    )


def traced_tree(skeleton: Any, values: Sequence[Value]) -> Any:
    return containers.adopt(filled(skeleton, lambda slot: slot.traced(values)))


def partners(
    skeleton: Any, other: Any, path: str, seen: set[int] | None = None, *, optional: bool = False
) -> dict[Slot, tuple[Any, str]]:
    """Find what stands in `other` at the place of each slot, and the path to it. If `optional`, skip each None."""
    kind, seen = containers.kind_of(type(skeleton)), set() if seen is None else seen
    if optional and other is None:
        return {}
    if kind is None:
        return {skeleton: (other, path)} if skeleton else {}
    if id(skeleton) in seen or not any(containers.leaves(skeleton)):
        return {}
    seen.add(id(skeleton))
    (keys, items), other_kind = kind.open(skeleton), containers.kind_of(type(other))
    other_keys, other_items = other_kind.open(other) if other_kind else ((), ())
    if len(items) != len(other_items) or set(keys or ()) != set(other_keys or ()):
        raise ZymaseError(f"{path} does not have the structure of its primal")
    by_key = dict(zip(other_keys or range(len(items)), other_items, strict=True))
    found: dict[Slot, tuple[Any, str]] = {}
    for key, item in zip(keys or range(len(items)), items, strict=True):
        label = containers.label_of(path, type(skeleton), key)
        for slot, (leaf, place) in partners(item, by_key[key], label, seen, optional=optional).items():
            first, first_place = found.setdefault(slot, (leaf, place))
            if first is not leaf:
                raise ZymaseError(f"{first_place} and {place} belong to one array, so they must be one array too")
    return dict(sorted(found.items(), key=lambda pair: pair[0].number))


def require_fit(dtype: DType | None, shape: Shape, wanted: Type, path: str) -> None:
    if dtype is None or not np.can_cast(dtype, wanted.dtype, "same_kind"):
        raise ZymaseError(f"{path} must be an array or a number that can be cast to {wanted.dtype}")
    pairs = zip(shape, wanted.shape, strict=False)
    if len(shape) != len(wanted.shape) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        raise ZymaseError(f"{path} has shape {shape}, but its primal has shape {wanted.shape}")


def conforming(leaf: Any, path: str, wanted: Type) -> Value:
    """Read a traced leaf as a value of the wanted type."""
    is_numeric = isinstance(leaf, Array) or is_scalar(leaf)
    require_fit(dtype_of(leaf) if is_numeric else None, getattr(leaf, "extents", ()), wanted, path)
    return with_shape(value_of(leaf, wanted.dtype), wanted.shape)
