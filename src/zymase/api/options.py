"""The keyword options that the transforms share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from zymase.errors import ZymaseError
from zymase.ir.core import Block
from zymase.rewrite import passes
from zymase.rewrite.matcher import PATTERNS

Backend: TypeAlias = Literal["auto", "native", "interpreter"]

_WEAK_ZERO = "assume_finite_factor"


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ZymaseError(f"{name} must be True or False, not {value!r}")


@dataclass(frozen=True)
class Options:
    backend: Backend = "auto"
    fast_math: bool = False
    strong_zero: bool = True

    def __post_init__(self) -> None:
        if self.backend not in get_args(Backend):
            raise ZymaseError(f"there is no backend {self.backend!r}; choose one of {', '.join(get_args(Backend))}")
        for name in ("fast_math", "strong_zero"):
            require_flag(name, getattr(self, name))

    def optimise(self, function: Block) -> Block:
        allowed = {name for name in PATTERNS if (not self.strong_zero if name == _WEAK_ZERO else self.fast_math)}
        return passes.optimise(function, frozenset(allowed))
