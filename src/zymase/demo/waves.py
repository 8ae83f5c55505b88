"""A seismic survey in plain NumPy. Nothing here knows about Zymase."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

BACKGROUND = 2.0  # km/s
SPACING = 0.01  # km
TIME_STEP = 0.0024  # s
_FREQUENCY = 14.0  # Hz
_BORDER = 14  # cells that soak up outgoing waves


@dataclass
class Survey:
    """Receivers on a ring, some of which also fire shots."""

    damping: Floats
    wavelet: Floats
    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    shots: list[int]


def simulate(velocity: Floats, survey: Survey, shot: int) -> Floats:
    """Solve the acoustic wave equation for one shot, and return what each receiver records."""
    courant2 = (velocity[1:-1, 1:-1] * TIME_STEP / SPACING) ** 2
    keep = survey.damping[1:-1, 1:-1]
    before, now = np.zeros_like(velocity), np.zeros_like(velocity)
    traces = np.zeros((len(survey.wavelet), len(survey.rows)))
    for t, amplitude in enumerate(survey.wavelet):
        middle = now[1:-1, 1:-1]
        laplacian = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4.0 * middle
        before[1:-1, 1:-1] = keep * (2.0 * middle - keep * before[1:-1, 1:-1] + courant2 * laplacian)
        before[survey.rows[shot], survey.columns[shot]] += amplitude
        before, now = now, before
        traces[t] = now[survey.rows, survey.columns]
    return traces


def misfit(velocity: Floats, survey: Survey, shot: int, observed: Floats) -> Any:
    return 0.5 * np.sum((simulate(velocity, survey, shot) - observed) ** 2)


def make_survey(size: int) -> Survey:
    cells = np.arange(size)
    depth = np.maximum(_BORDER - np.minimum(cells, cells[::-1]), 0) / _BORDER
    fade = np.exp(-0.12 * depth**2)
    phase = (np.pi * _FREQUENCY * (TIME_STEP * np.arange(4 * size) - 1.2 / _FREQUENCY)) ** 2
    angles, radius = np.linspace(0, 2 * np.pi, 64, endpoint=False), size / 2 - _BORDER
    rows, columns = (np.rint(size / 2 + radius * part).astype(np.int64) for part in (np.sin(angles), np.cos(angles)))
    return Survey(np.outer(fade, fade), (1 - 2 * phase) * np.exp(-phase), rows, columns, list(range(0, 64, 8)))


def hidden_model(size: int) -> Floats:
    """A fast letter Z, with a slow pocket on each side."""
    x, y = np.meshgrid(np.linspace(-1, 1, size), np.linspace(-1, 1, size))
    strokes = (np.abs(np.abs(y) - 0.3) < 0.06) | ((np.abs(x + y) < 0.09) & (np.abs(y) < 0.3))
    pockets = np.hypot(np.abs(x) - 0.36, y) < 0.1
    model: Floats = BACKGROUND + 0.3 * (strokes & (np.abs(x) < 0.34)) - 0.25 * pockets
    return model
