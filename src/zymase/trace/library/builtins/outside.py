"""Clocks and the `random` module. Python itself runs them, in order, on every call."""

from __future__ import annotations

import functools
import random
import time
from collections.abc import Callable
from typing import Any

from zymase.trace import host
from zymase.trace.table import implements

for _clock in (time.time, time.perf_counter, time.monotonic, time.process_time):
    implements(_clock)(functools.partial(host.number, float, _clock))


@implements(time.sleep)
def _sleep(seconds: Any, /) -> None:
    host.call(time.sleep, (seconds,), {})


def _draws(name: str) -> Callable[..., Any]:
    def draw(generator: random.Random, /, *args: Any) -> Any:
        return getattr(generator, name)(*args)

    draw.__name__ = f"{host.DRAW} {name}"
    return draw


# The other methods are written in Python in terms of these, so derivatives reach their parameters.
implements(random.Random.random)(functools.partial(host.number, float, _draws("random")))
implements(vars(random.Random)["_randbelow"])(functools.partial(host.number, int, _draws("_randbelow")))


@implements(random.Random.gauss)
def _gauss(self: Any, /, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + host.number(float, _draws("gauss"), self, 0.0, 1.0) * sigma


@implements(random.Random.seed)
def _seed(self: Any, /, a: Any = None) -> None:
    host.call(_draws("seed"), (self, a), {})


implements(random.Random)(lambda x=None, /: host.Kept.made(random.Random, x))
