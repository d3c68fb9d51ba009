"""Figures of held-out predictions. This module imports matplotlib, so it loads on first use."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from prediction.analysis.discrimination import RocCurve
from prediction.analysis.figures import REFERENCE, draw_calibration, draw_roc
from prediction.analysis.reliability import Calibration
from prediction.scoring.held_out import HeldOut
from understanding.display.text import wrap
from understanding.display.theme import DASHES, PALETTE, literal, new_figure, scatter

_MOST_LABELLED_CLASSES = 12
_LEGEND_WIDTH = 28


def roc_and_calibration(roc: RocCurve | None, calibration: Calibration) -> Figure:
    figure, (left, right) = new_figure(1, 2, height=3.4)
    if roc is not None:
        draw_roc(left, roc.curve, roc.band, roc.interval)
    draw_calibration(right, calibration.curve, calibration.slope, calibration.smooth)
    return figure


def brier_and_calibration(models: Mapping[str, tuple[pd.Series, Calibration]]) -> Figure:
    """Survival models on shared axes. One alone has bounds on its calibration."""
    figure, (left, right) = new_figure(1, 2, height=3.5)
    colors = (PALETTE[1], PALETTE[0], *PALETTE[2:]) if len(models) > 1 else PALETTE
    for (name, (scores, calibration)), color, dashes in zip(models.items(), colors, DASHES, strict=False):
        style: dict[str, Any] = {"color": color, "linestyle": dashes}
        left.plot(
            [0, *scores.index], [0, *scores], label="\n".join(wrap(literal(name), _LEGEND_WIDTH)), **style
        )
        if len(models) > 1:
            right.plot(
                calibration.curve["predicted"],
                calibration.curve["observed"],
                marker="o",
                markersize=3,
                **style,
            )
    if len(models) > 1:
        left.legend(fontsize=8)
        right.axline((0, 0), slope=1, **REFERENCE)
    else:
        draw_calibration(right, calibration.curve, calibration.slope, calibration.smooth)
    left.set(xlabel="time", ylabel="Brier score", ylim=(0, None))
    right.set(xlabel=f"predicted chance by {scores.index[-1]:,g}", ylabel="observed share")
    return figure


def observed_against_predicted(table: HeldOut) -> Figure:
    """Each row at the mean of its held-out predictions."""
    held = (table.folds >= 0).any(axis=0)
    figure, ax = new_figure()
    scatter(ax, np.nanmean(table.predicted[:, held], axis=0), table.observed[held])
    centre = float(table.observed[held].mean())
    ax.axline((centre, centre), slope=1, **REFERENCE)
    ax.set(xlabel="predicted when held out", ylabel=literal(table.target.name))
    return figure


def confusion_shares(counts: pd.DataFrame, response: str) -> Figure:
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    figure, ax = new_figure()
    figure.colorbar(ax.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the observed class")
    ax.grid(False)
    ax.set(xlabel="likeliest class", ylabel=literal(response))
    if len(counts) <= _MOST_LABELLED_CLASSES:
        labels = [literal(level) for level in counts.index]
        ax.set_xticks(range(len(labels)), labels, rotation=30, ha="right")
        ax.set_yticks(range(len(labels)), labels)
        for (row, column), share in np.ndenumerate(np.nan_to_num(shares)):
            ax.text(
                column,
                row,
                f"{share:.0%}",
                ha="center",
                va="center",
                size=8,
                color="w" if share > 0.6 else "k",
            )
    return figure
