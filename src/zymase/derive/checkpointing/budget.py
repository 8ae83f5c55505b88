"""A limit on the memory that a derivative keeps for its reverse sweep."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from zymase.errors import ZymaseError, located
from zymase.ir import build, ops
from zymase.ir.builder import current
from zymase.ir.core import Constant, Extent, as_value


@dataclass(frozen=True)
class Budget:
    """The bytes that tapes and checkpoints may take, if each is held in so many `copies`.

    A `strict` budget that cannot be met is refused. Under a `static` one, every tape has a constant bound.
    With `on_trust`, a tape of unknown size is not checkpointed; that is called instead, and whoever gave it
    must start again without it if the tape outgrows the budget.
    """

    size: int
    strict: bool = True
    static: bool = False
    copies: int = 1
    on_trust: Callable[[], None] | None = None

    @property
    def usable(self) -> int:
        return self.size // self.copies

    def refusal(self, need: int) -> ZymaseError:
        return ZymaseError(self._message().format(need * self.copies))

    def require(self, need: Extent) -> None:
        """Emit a check that a size which only a run can tell is within the budget."""
        if not self.strict:
            return
        if isinstance(size := as_value(need), Constant) and size.data > self.usable:
            raise located(self.refusal(int(size.data)), current().position)
        build.check(
            build.le(size, self.usable), ops.Failure(ZymaseError, self._message()), build.mul(size, self.copies)
        )

    def _message(self) -> str:
        return f"this derivative does not fit in {self.size} bytes of memory; the least that it fits in is {{}} bytes"


DEFAULT: ContextVar[Budget | None] = ContextVar("default budget", default=None)
"""The budget of a derivative that is given none. Without one, everything is taped."""
