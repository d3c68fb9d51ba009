"""Figures of held-out predictions. This module imports matplotlib, so it loads on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from understanding.display.rounding import show
from understanding.display.theme import GREY, PALETTE, literal, new_figure, scatter

if TYPE_CHECKING:
    from prediction.analysis.discrimination import RocCurve
    from prediction.analysis.reliability import Calibration
    from prediction.risk.result import Risk

REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
_MOST_VERTICES = 1500
_MOST_RANGES = 30
_MOST_LABELLED_CLASSES = 12


def thinned(curve: pd.DataFrame) -> pd.DataFrame:
    return curve.iloc[np.unique(np.linspace(0, len(curve) - 1, _MOST_VERTICES).astype(int))]


def line_with_band(ax: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """The band is the table's `lower` and `upper`."""
    (line,) = ax.plot(table[x], table[y], **style)
    ax.fill_between(table[x], table["lower"], table["upper"], color=line.get_color(), alpha=0.18, linewidth=0)


def _draw_roc(ax: Axes, roc: RocCurve) -> None:
    curve, band = thinned(roc.curve), roc.band
    ax.fill_between(band["false_positive_rate"], band["lower"], band["upper"], alpha=0.18, linewidth=0)
    ax.plot(curve["false_positive_rate"], curve["sensitivity"], color=PALETTE[0])
    ax.plot([0, 1], [0, 1], **REFERENCE)
    ax.set(xlabel="false positive rate", ylabel="sensitivity", title=f"AUC {show(roc.interval)}")


def _draw_calibration(ax: Axes, calibration: Calibration) -> None:
    curve = calibration.curve
    ax.plot([0, 1], [0, 1], **REFERENCE)
    ax.vlines(curve["predicted"], curve["lower"], curve["upper"], color=PALETTE[0], linewidth=1)
    ax.plot(curve["predicted"], curve["observed"], "o-", color=PALETTE[0], markersize=4, linewidth=1)
    reach = min(1.0, 1.1 * max(curve["upper"].max(), curve["predicted"].max())) * np.array([-0.03, 1.03])
    ax.set(xlabel="predicted probability", ylabel="share of events", xlim=reach, ylim=reach)
    ax.set_title(f"Slope {show(calibration.slope)}")


def ranking_panels(roc: RocCurve) -> Figure:
    figure, (left, middle, right) = new_figure(1, 3, height=2.7)
    _draw_roc(left, roc)
    curve = thinned(roc.precision_recall)
    middle.plot(curve["recall"], curve["precision"], drawstyle="steps-pre")
    middle.axhline(curve["precision"].iloc[-1], **REFERENCE)
    middle.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03), xlim=(-0.03, 1.03))
    middle.set_title(f"Average precision {roc.average_precision.estimate:.2f}")
    line_with_band(right, roc.lift(20), "share", "lift")
    right.axhline(1, **REFERENCE)
    right.set(xlabel="top share of cases", ylabel="lift", title="Lift")
    return figure


def calibration_panel(calibration: Calibration) -> Figure:
    figure, ax = new_figure()
    _draw_calibration(ax, calibration)
    return figure


def roc_and_calibration(risk: Risk) -> Figure:
    figure, (left, right) = new_figure(1, 2, height=3.4)
    if np.ptp(np.concatenate([rows.observed for rows in risk.table.repeats()])):
        _draw_roc(left, risk.roc())
    _draw_calibration(right, risk.calibration())
    return figure


def observed_against_predicted(risk: Risk) -> Figure:
    """Each row at the mean of its held-out predictions."""
    table = risk.table
    held = (table.folds >= 0).any(axis=0)
    figure, ax = new_figure()
    scatter(ax, np.nanmean(table.predicted[:, held], axis=0), table.observed[held])
    centre = float(table.observed[held].mean())
    ax.axline((centre, centre), slope=1, **REFERENCE)
    ax.set(xlabel="predicted when held out", ylabel=literal(table.target.name))
    return figure


def confusion_shares(risk: Risk) -> Figure:
    counts = risk.confusion().counts
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    figure, ax = new_figure()
    figure.colorbar(ax.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the observed class")
    ax.grid(False)
    ax.set(xlabel="likeliest class", ylabel=literal(risk.table.target.name))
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


def held_out_figure(risk: Risk) -> Figure:
    draw = {"number": observed_against_predicted, "event": roc_and_calibration, "classes": confusion_shares}
    return draw[risk.table.target.outcome](risk)


def ranges(table: pd.DataFrame, column: str, label: str, reference: float) -> Figure:
    """A point with its `lower` and `upper` for each of the first rows of a table."""
    shown = table.head(_MOST_RANGES)
    figure, ax = new_figure(height=1.0 + 0.24 * len(shown))
    place = -np.arange(len(shown))
    ax.axvline(reference, **REFERENCE)
    ax.hlines(place, shown["lower"], shown["upper"], color=PALETTE[0])
    ax.plot(shown[column], place, "o", markersize=5)
    ax.set_ylim(0.5 - len(shown), 0.5)
    ax.set_yticks(place, [literal(str(name)[:40]) for name in shown.index])
    ax.set_xlabel(literal(label) + f" (first {len(shown)} of {len(table):,})" * (len(shown) < len(table)))
    return figure
