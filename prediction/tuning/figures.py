"""The picture of a tuning profile."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prediction.scoring.metrics import Metric
from prediction.tuning.grid import Grid, are_numbers, combinations
from understanding.display.theme import DASHES, GREY, INK, PALETTE, literal, new_figure


def plot_profile(grid: Grid, profile: pd.DataFrame, metric: Metric) -> Figure:
    """Risk against the setting with most values; a line for each combination of the others, the best named."""
    figure, ax = new_figure()
    across = max(grid, key=lambda name: len(grid[name]))
    values, axis = grid[across], list(grid).index(across)
    x = np.array(values, dtype=float) if are_numbers(values) else np.arange(len(values), dtype=float)
    shape, order = [len(own) for own in grid.values()], np.argsort(x)
    risks, errors, chosen = (
        np.moveaxis(profile[column].to_numpy().reshape(shape), axis, -1).reshape(-1, len(x))
        for column in ("risk", "std_error", "chosen")
    )
    others = combinations({name: own for name, own in grid.items() if name != across})
    least = np.where(np.isnan(risks), np.inf, metric.sign * risks).min(axis=1)
    named = np.sort(np.lexsort([least, ~chosen.any(axis=1)])[: len(PALETTE)])
    for line in np.setdiff1d(np.arange(len(others)), named)[:100]:
        ax.plot(x[order], risks[line, order], color=GREY, linewidth=0.5, alpha=0.5)
    for line, color, dashes in zip(named, PALETTE, DASHES, strict=False):
        risk, error = risks[line, order], errors[line, order]
        label = literal(", ".join(f"{name} = {_short(value)}" for name, value in others[line].items()))
        ax.plot(x[order], risk, color=color, linestyle=dashes, marker="." if len(x) < 30 else "", label=label)
        if chosen[line].any():
            ax.fill_between(x[order], risk - error, risk + error, color=color, alpha=0.15, linewidth=0)
    ax.plot(
        x[chosen.any(axis=0)], risks[chosen], "o", color=INK, fillstyle="none", markersize=10, label="chosen"
    )
    if not are_numbers(values):
        ax.set_xticks(x, [literal(_short(value)) for value in values])
    elif x.min() > 0 and x.max() > 20 * x.min():
        ax.set_xscale("log")
    elif (x % 1 == 0).all():
        ax.locator_params("x", integer=True)
    ax.set(xlabel=literal(across), ylabel=literal(f"held-out {metric.label}"))
    ax.legend()
    return figure


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)[:30]
