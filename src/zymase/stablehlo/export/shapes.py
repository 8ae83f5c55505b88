"""Writes the ops that only move elements about. A chain of them becomes one op where one op can do it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from zymase.ir.core import Type
from zymase.ir.ops import Padding
from zymase.stablehlo.export.text import Tensor, Text


class _View(NamedTuple):
    """For each axis, the axis of `source` that it runs along, or None if it is new. Axes left out have length one."""

    source: Tensor
    axes: tuple[int | None, ...]


class Shapes:
    """Remembers what each view and reshape was made from, so that the next one can start from there."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self._views: dict[str, _View] = {}
        self._unreshaped: dict[str, Tensor] = {}

    def view(self, x: Tensor, axes: Sequence[int | None], shape: tuple[int, ...]) -> Tensor:
        """Permute axes, add new ones where `axes` has None, and drop those of length one that it leaves out."""
        view = _View(x, tuple(axes))
        if earlier := self._views.get(x.name):
            joined = _View(earlier.source, tuple(None if k is None else earlier.axes[k] for k in axes))
            if made := self._as_one_op(joined, shape):
                return made
        if made := self._as_one_op(view, shape):
            return made
        kept = sorted(k for k in axes if k is not None)
        squeezed = self.reshape(x, tuple(x.shape[k] for k in kept))
        renumbered = _View(squeezed, tuple(None if k is None else kept.index(k) for k in axes))
        return self._as_one_op(renumbered, shape) or squeezed

    def _as_one_op(self, view: _View, shape: tuple[int, ...]) -> Tensor | None:
        (x, axes), result = view, Type(view.source.dtype, shape)
        long = [k for k in axes if k is not None and x.shape[k] != 1]
        same_size = math.prod(shape) == math.prod(x.shape) and len(long) == len(shape) - shape.count(1)
        if same_size and long == sorted(long):
            made = self.reshape(x, shape)
        elif len(shape) < len(x.shape):
            return None
        else:
            new = (place for place, k in enumerate(axes) if k is None)
            places = [axes.index(k) if k in axes else next(new) for k in range(len(x.shape))]
            if same_size and len(shape) == len(x.shape):
                order = [places.index(place) for place in range(len(shape))]
                made = self._text.op("stablehlo.transpose", [x], result, f", dims = {order}")
            else:
                made = self._text.op("stablehlo.broadcast_in_dim", [x], result, f", dims = {places}")
        if made is not x:
            self._views.setdefault(made.name, view)
        return made

    def reshape(self, x: Tensor, shape: tuple[int, ...]) -> Tensor:
        if x.shape != shape:
            x = self._unreshaped.get(x.name, x)
        if x.shape == shape:
            return x
        made = self._text.op("stablehlo.reshape", [x], Type(x.dtype, shape))
        self._unreshaped[made.name] = x
        return made

    def reverse(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        axes = [k for k in axes if x.shape[k] > 1]
        return self._text.op("stablehlo.reverse", [x], x.type, f", dims = {axes}", short=True) if axes else x

    def slice(self, x: Tensor, ranges: Sequence[range]) -> Tensor:
        shape = tuple(map(len, ranges))
        if shape == x.shape:
            return x
        spans = (f"{r.start}:{r[-1] + 1}" + f":{r.step}" * (r.step > 1 < len(r)) if r else "0:0" for r in ranges)
        return self._text.op("stablehlo.slice", [x], Type(x.dtype, shape), f" [{', '.join(spans)}]")

    def pad(self, x: Tensor, fill: Tensor, padding: Sequence[Padding]) -> Tensor:
        if not any(map(any, padding)):
            return x
        low, high, interior = map(list, zip(*padding, strict=True))
        result = Type(x.dtype, tuple(map(Padding.applied_to, padding, x.shape)))
        return self._text.op("stablehlo.pad", [x, fill], result, f", {low = }, {high = }, {interior = }")

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        parts = [x for x in parts if x.shape[axis]] or parts[:1]
        shape = (*parts[0].shape[:axis], sum(x.shape[axis] for x in parts), *parts[0].shape[axis + 1 :])
        if len(parts) == 1:
            return parts[0]
        return self._text.op("stablehlo.concatenate", parts, Type(parts[0].dtype, shape), f", dim = {axis}")
