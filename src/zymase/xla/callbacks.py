"""Calls from XLA back into Python. They may come on any thread, so a ticket tells which run each belongs to."""

from __future__ import annotations

import contextvars
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from zymase.errors import Position
from zymase.ir.core import INDEX, Data, Effect, Op
from zymase.ir.interpreter import evaluate
from zymase.stablehlo.export import Unbounded
from zymase.stablehlo.export.host import padded
from zymase.stablehlo.export.status import HOST_FAILED

_MOST_RECORDED_BYTES = 2**28
_BYTES_OF_AN_ENTRY = 500


class Record:
    """What the calls with effects have given, such as random draws.

    A run that is made again, with more room for its arrays, reads this, so that nothing is printed or drawn twice.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[object, list[Data]]] = []
        self._next = self._bytes = 0

    def rewind(self, outgrown_at: Position | None) -> None:
        if self._bytes > _MOST_RECORDED_BYTES:
            cause = (
                f"this outgrew its room on XLA after over {_MOST_RECORDED_BYTES // 10**6} MB of draws or other effects"
            )
            raise Unbounded.at(outgrown_at, f"{cause}, which are too many to keep for a second try")
        self._next = 0

    def results(self, op: Op, operands: list[Data]) -> list[Data]:
        mark = op.position, str(op.attrs["callee"]), [int(x) for x in operands if x.dtype.kind in "iu" and not x.shape]
        self._next += 1
        if self._next <= len(self._entries):
            recorded, results = self._entries[self._next - 1]
            if recorded != mark:
                raise Unbounded.at(
                    op.position, "the call outgrew an array, and took another path when it was made again"
                )
            return [padded(x, value.type.static_shape or ()) for x, value in zip(results, op.results, strict=True)]
        results = _results(op, operands)
        self._bytes += _BYTES_OF_AN_ENTRY + sum(x.nbytes for x in results)
        if self._bytes <= _MOST_RECORDED_BYTES:
            self._entries.append((mark, results))
        return results


@dataclass
class _Run:
    record: Record | None
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    error: BaseException | None = None


_tickets = itertools.count()
_runs: dict[int, _Run] = {}


@contextmanager
def ticket(record: Record | None) -> Iterator[Data]:
    """Serve the calls of one run, which must end inside. An error that one of them raised is raised on the way out."""
    number = next(_tickets)
    _runs[number] = run = _Run(record)
    try:
        yield np.array(number, INDEX)
    finally:
        del _runs[number]
    if run.error:
        raise run.error


def _results(op: Op, operands: list[Data]) -> list[Data]:
    with np.errstate(all="ignore"):
        results = evaluate(op, operands)
    return [np.array(x, value.dtype, order="C") for x, value in zip(results, op.results, strict=True)]


def callback(op: Op) -> Callable[..., tuple[Data, ...]]:
    """Return what XLA calls for an op. After a failure, or if the caller has left, it does nothing."""

    def call(number: Data, status: Data, *operands: Data) -> tuple[Data, ...]:
        run, code = _runs.get(int(number)), int(status)
        if run and not code:
            answer = run.record.results if run.record and op.effect is Effect.EXTERNAL else _results
            try:
                return np.array(code, INDEX), *run.context.run(answer, op, list(map(np.array, operands)))
            except BaseException as error:
                run.error = error
        return np.array(code or HOST_FAILED, INDEX), *(np.zeros(x.type.static_shape or (), x.dtype) for x in op.results)

    return call
