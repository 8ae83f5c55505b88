"""The keyword options that the transforms share."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from zymase.errors import ZymaseError
from zymase.ir.core import Block

Backend: TypeAlias = Literal["auto", "native", "xla", "interpreter"]
Memory: TypeAlias = int | float | str | None

_WEAK_ZERO = "assume_finite_factor"
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?)b|b)?\s*", re.IGNORECASE | re.ASCII)
_MOST_BYTES = 2**60


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ZymaseError(f"{name} must be True or False, not {value!r}")


def _bytes(memory: object) -> int:
    size = math.nan
    if isinstance(memory, str) and (match := _SIZE.fullmatch(memory)):
        number, prefix, binary = match.groups(default="")
        size = float(number) * (1024 if binary else 1000) ** ["", *"kmgt"].index(prefix.lower())
    elif isinstance(memory, int | float | np.integer | np.floating) and not isinstance(memory, bool):
        size = memory.item() if isinstance(memory, np.generic) else memory
    if not size >= 0:
        raise ZymaseError(f'memory must be a number of bytes, or a size such as "256MB" or "1.5 GiB", not {memory!r}')
    return round(min(size, _MOST_BYTES))


@dataclass(frozen=True)
class Options:
    backend: Backend = "auto"
    fast_math: bool = False
    strong_zero: bool = True
    memory: Memory = None
    debug_nans: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.backend, str) or self.backend not in get_args(Backend):
            raise ZymaseError(f"there is no backend {self.backend!r}; choose one of {', '.join(get_args(Backend))}")
        for name in ("fast_math", "strong_zero", "debug_nans"):
            require_flag(name, getattr(self, name))
        if self.memory is not None:
            _bytes(self.memory)

    def around(self, inner: Options) -> Options:
        """Return the options for a transform of a transformed function, whose own hold where these are the defaults."""
        backend = inner.backend if self.backend == "auto" else self.backend
        fast_math, debug_nans = self.fast_math or inner.fast_math, self.debug_nans or inner.debug_nans
        return replace(self, backend=backend, fast_math=fast_math, debug_nans=debug_nans)

    @property
    def budget(self) -> int | None:
        """The bytes that a derivative may keep for its reverse sweep, if the user said."""
        return None if self.memory is None else _bytes(self.memory)

    def optimise(self, function: Block, *, has_tangents: bool = False) -> Block:
        # Imported here, as a process that finds its code on disk needs no pass.
        from zymase.rewrite import passes
        from zymase.rewrite.matcher import PATTERNS

        allowed = {name for name in PATTERNS if (not self.strong_zero if name == _WEAK_ZERO else self.fast_math)}
        pipeline = passes.XLA_PIPELINE if self.backend == "xla" else passes.DEFAULT_PIPELINE
        names = [name for name in pipeline if not (has_tangents and name in passes.JOINING)]
        return passes.optimise(function, frozenset(allowed), names)
