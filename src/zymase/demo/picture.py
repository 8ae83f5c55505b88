"""Draws the models side by side. This needs Matplotlib, from the `plot` extra."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from zymase.demo.inversion import Models
from zymase.demo.waves import BACKGROUND, SPACING, make_survey


def save(models: Models, path: Path) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    survey, width = make_survey(len(models.true)), SPACING * len(models.true)
    reach = 1.1 * abs(models.true - BACKGROUND).max()
    panels = figure.subplots(1, len(models), sharey=True)
    for panel, (name, model) in zip(panels, models._asdict().items(), strict=True):
        image = panel.imshow(
            model, "RdBu_r", vmin=BACKGROUND - reach, vmax=BACKGROUND + reach, extent=(0, width, width, 0)
        )
        x, y = SPACING * (survey.columns + 0.5), SPACING * (survey.rows + 0.5)
        panel.plot(x, y, ".", color="0.5", markersize=3, label="receivers")
        panel.plot(x[survey.shots], y[survey.shots], "k*", label="shots")
        panel.set(title=f"{name.capitalize()} model", xlabel="km")
    panels[0].set_ylabel("km")
    panels[1].legend(loc="center", frameon=False)
    figure.colorbar(image, ax=panels, label="velocity (km/s)")
    figure.savefig(path, dpi=110)
