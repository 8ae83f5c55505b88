"""Masks, which say of each argument or result of a function whether it is meant."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TypeAlias, TypeVar

Mask: TypeAlias = tuple[bool, ...]

_T = TypeVar("_T")


def chosen(items: Iterable[_T], mask: Iterable[bool]) -> list[_T]:
    return [item for item, flag in zip(items, mask, strict=True) if flag]


def negated(mask: Iterable[bool]) -> Mask:
    return tuple(not flag for flag in mask)


def merged(mask: Iterable[bool], if_true: Iterable[_T], if_false: Iterable[_T]) -> list[_T]:
    sources = iter(if_false), iter(if_true)
    return [next(sources[flag]) for flag in mask]


def last(count: int, length: int) -> Mask:
    return tuple(k >= length - count for k in range(length))


def places(mask: Mask) -> list[int]:
    return list(itertools.compress(itertools.count(), mask))
