"""Matrices that are laid out from vectors or from blocks."""

from __future__ import annotations

from typing import Any

import scipy.linalg

from zymase.trace.context import refuse
from zymase.trace.library.composing import xp
from zymase.trace.operands import as_array
from zymase.trace.table import implements
from zymase.trace.values import packed_array


def _vector(name: str, x: Any) -> Any:
    if as_array(x).ndim > 1:
        refuse(f"scipy.linalg.{name} is supported on one vector at a time; use a loop or zy.vmap")
    return xp.atleast_1d(x)


@implements(scipy.linalg.toeplitz)
def _toeplitz(c: Any, r: Any = None) -> Any:
    c = _vector("toeplitz", c)
    r = c.conj() if r is None else _vector("toeplitz", r)
    diagonals = xp.concatenate([c[::-1], r[1:]])
    return packed_array(diagonals[xp.arange(r.shape[0]) + xp.arange(c.shape[0])[::-1, None]].read())


@implements(scipy.linalg.circulant)
def _circulant(c: Any) -> Any:
    c = _vector("circulant", c)
    return _toeplitz(c, xp.roll(c[::-1], 1))


@implements(scipy.linalg.block_diag)
def _block_diag(*arrs: Any) -> Any:
    blocks = [xp.atleast_2d(x) for x in arrs or ([],)]
    batch = xp.broadcast_shapes(*(x.shape[:-2] for x in blocks))
    result = xp.zeros((*batch, *(sum(x.shape[axis] for x in blocks) for axis in (-2, -1))), xp.result_type(*blocks))
    top = left = 0
    for block in blocks:
        result[..., top : top + block.shape[-2], left : left + block.shape[-1]] = block
        top, left = top + block.shape[-2], left + block.shape[-1]
    return result
