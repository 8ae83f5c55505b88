"""`debug_nans`: checks the results of a call, and finds the line behind one that is not finite."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from zymase.derive.blame import Blaming, Fault, with_blame
from zymase.errors import ZymaseError, located
from zymase.ir.analysis import has_effects
from zymase.ir.core import Block, Data, Op, Value
from zymase.ir.stages import run_pass

_Runner: TypeAlias = Callable[[Sequence[Any]], list[Data]]

UNSEEN: weakref.WeakSet[Value] = weakref.WeakSet()
"""Results that only a pullback will read. A NaN in one of these may yet be masked out."""

_FAULTS = {
    Fault.MADE_NAN: "a NaN first appeared here",
    Fault.MADE_INFINITY: "an infinity first appeared here",
    Fault.GIVEN_NAN: "a NaN from an argument or a constant was first used here",
    Fault.GIVEN_INFINITY: "an infinity from an argument or a constant was first used here",
}
_SWEEPS = {"forward": "the tangent", "reverse": "the reverse sweep"}


class Watched:
    """Runs a function, and again with blames if a result is not finite. One with effects runs once, with blames."""

    def __init__(self, function: Block, prepare: Callable[[Block], _Runner]) -> None:
        self._function, self._prepare = function, prepare
        self._watched = [k for k, x in enumerate(function.results) if x.kind in "fc" and x not in UNSEEN]
        self._is_repeatable = not has_effects(function)
        self._run = prepare(function) if self._is_repeatable else self._blaming[1]

    @functools.cached_property
    def _blaming(self) -> tuple[Blaming, _Runner]:
        blaming = run_pass("blame", with_blame, self._function, self._watched)
        return blaming, self._prepare(blaming.function)

    def __call__(self, args: Sequence[Any]) -> list[Data]:
        count = len(self._function.results)
        results = self._run(args)
        faulty = [x for k in self._watched if not np.isfinite(x := np.asarray(results[k])).all()]
        if not faulty:
            return results[:count]
        blaming, run = self._blaming
        blame = max(map(int, (run(args) if self._is_repeatable else results)[count:]))
        symptom = "a result holds " + ("a NaN" if any(np.isnan(x).any() for x in faulty) else "an infinity")
        if not blame:
            raise located(
                FloatingPointError(f"{symptom}, which no arithmetic made: an argument or a constant holds it"), None
            )
        raise _error(symptom, *blaming.culprit(blame))


def _error(symptom: str, op: Op, fault: Fault) -> ZymaseError:
    modes = op.position.modes if op.position else ()
    sweep = " of ".join(_SWEEPS[mode] for mode in reversed(modes))
    where = sweep or f"the forward sweep, in {op.attrs.get('callee') or op.definition}"
    return located(FloatingPointError(f"{symptom}: {_FAULTS[fault]}, in {where}"), op.position)
