"""Figures of curves and intervals, drawn from frames. This module imports matplotlib, so it loads on first use."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from understanding.display import Interval
from understanding.display.rounding import show
from understanding.display.theme import GREY, PALETTE, literal, new_figure

REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
_MOST_VERTICES = 1500
_MOST_RANGES = 30


def thinned(curve: pd.DataFrame) -> pd.DataFrame:
    return curve.iloc[np.unique(np.linspace(0, len(curve) - 1, _MOST_VERTICES).astype(int))]


def line_with_band(ax: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    """The band is the table's `lower` and `upper`."""
    (line,) = ax.plot(table[x], table[y], **style)
    ax.fill_between(table[x], table["lower"], table["upper"], color=line.get_color(), alpha=0.18, linewidth=0)


def draw_roc(ax: Axes, curve: pd.DataFrame, band: pd.DataFrame, auc: Interval) -> None:
    curve = thinned(curve)
    ax.fill_between(band["false_positive_rate"], band["lower"], band["upper"], alpha=0.18, linewidth=0)
    ax.plot(curve["false_positive_rate"], curve["sensitivity"], color=PALETTE[0])
    ax.plot([0, 1], [0, 1], **REFERENCE)
    ax.set(xlabel="false positive rate", ylabel="sensitivity", title=f"AUC {show(auc)}")


def draw_calibration(ax: Axes, curve: pd.DataFrame, slope: Interval) -> None:
    ax.plot([0, 1], [0, 1], **REFERENCE)
    ax.vlines(curve["predicted"], curve["lower"], curve["upper"], color=PALETTE[0], linewidth=1)
    ax.plot(curve["predicted"], curve["observed"], "o-", color=PALETTE[0], markersize=4, linewidth=1)
    reach = min(1.0, 1.1 * max(curve["upper"].max(), curve["predicted"].max())) * np.array([-0.03, 1.03])
    ax.set(xlabel="predicted probability", ylabel="share of events", xlim=reach, ylim=reach)
    ax.set_title(f"Slope {show(slope)}")


def ranking_panels(
    roc: pd.DataFrame,
    band: pd.DataFrame,
    auc: Interval,
    precision_recall: pd.DataFrame,
    average_precision: float,
    lift: pd.DataFrame,
) -> Figure:
    figure, (left, middle, right) = new_figure(1, 3, height=2.7)
    draw_roc(left, roc, band, auc)
    curve = thinned(precision_recall)
    middle.plot(curve["recall"], curve["precision"], drawstyle="steps-pre")
    middle.axhline(curve["precision"].iloc[-1], **REFERENCE)
    middle.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03), xlim=(-0.03, 1.03))
    middle.set_title(f"Average precision {average_precision:.2f}")
    line_with_band(right, lift, "share", "lift")
    right.axhline(1, **REFERENCE)
    right.set(xlabel="top share of cases", ylabel="lift", title="Lift")
    return figure


def calibration_panel(curve: pd.DataFrame, slope: Interval) -> Figure:
    figure, ax = new_figure()
    draw_calibration(ax, curve, slope)
    return figure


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
