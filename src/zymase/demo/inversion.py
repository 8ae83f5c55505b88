"""Drives SciPy's L-BFGS with the compiled gradient of the survey, and reports on it."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from zymase.api.transforms import jit, value_and_grad
from zymase.demo.waves import BACKGROUND, Floats, hidden_model, make_survey, misfit, simulate

_MOST_SECONDS = 35.0
_VELOCITY_LIMITS = (1.5, 2.7)  # The upper one keeps the time step stable.


class Models(NamedTuple):
    true: Floats
    starting: Floats
    recovered: Floats

    def error(self, model: Floats) -> float:
        """Return how far a model is from the truth, with the starting model as 1."""
        return float(np.linalg.norm(model - self.true) / np.linalg.norm(self.starting - self.true))


def _milliseconds(function: Callable[..., object], args: tuple[Any, ...]) -> float:
    return 1e3 * min(timeit.repeat(lambda: function(*args), number=1, repeat=5))


def invert(size: int = 100, iterations: int = 60) -> Models:
    survey, true = make_survey(size), hidden_model(size)
    start = np.full_like(true, BACKGROUND)
    print(f"Recording {len(survey.shots)} shots through a hidden {size} x {size} velocity model, in plain NumPy.")
    recordings = {shot: simulate(true, survey, shot) for shot in survey.shots}

    gradient, example = value_and_grad(misfit), (start, survey, 0, recordings[0])
    began = time.perf_counter()
    gradient(*example)
    print(f"Compiled the gradient of the same code in {time.perf_counter() - began:.1f} s.\n")
    plain = _milliseconds(misfit, example)
    print(f"One shot in NumPy:                   {plain:5.1f} ms")
    for title, function in (("compiled:", jit(misfit)), ("with its whole gradient:", gradient)):
        ours = _milliseconds(function, example)
        print(f"One shot {title:27} {ours:5.1f} ms, {plain / ours:.1f}x NumPy's speed")
    print(f"\nFitting {true.size:,} velocities to the recordings.")

    def objective(flat: Floats) -> tuple[float, Floats]:
        pairs = [gradient(flat.reshape(true.shape), survey, *recording) for recording in recordings.items()]
        return sum(pair[0] for pair in pairs), np.sum([pair[1] for pair in pairs], axis=0).ravel()

    first_misfit, steps = objective(start)[0], iter(range(1, iterations + 1))

    def report(intermediate_result: Any) -> None:
        step, seconds = next(steps), time.perf_counter() - began
        if step == 1 or step % 5 == 0:
            error = Models(true, start, start).error(intermediate_result.x.reshape(true.shape))
            left = intermediate_result.fun / first_misfit
            print(
                f"step {step:3}/{iterations}   misfit {left:8.3%}   model error {error:4.0%}   {seconds:4.1f} s",
                flush=True,
            )
        if seconds > _MOST_SECONDS:
            raise StopIteration

    bounds = scipy.optimize.Bounds(*_VELOCITY_LIMITS)
    options = {"maxiter": iterations}
    found = scipy.optimize.minimize(
        objective, start.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, callback=report, options=options
    )
    return Models(true, start, found.x.reshape(true.shape))
