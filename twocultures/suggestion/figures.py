"""The figures of a suggestion and of a price."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from understanding.display import Interval
from understanding.display.theme import GREY, PALETTE, literal, new_figure

_LONGEST_LABEL = 52


def _label(text: str) -> str:
    return literal(text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…")


def plot_steps(terms: Sequence[str], intervals: Sequence[Interval], boosting: Interval, label: str) -> Figure:
    """`intervals` are the risk of the formula as given, and then the risk after each term."""
    names = ["as given", *terms]
    risks = np.array(intervals[: len(names)])
    figure, ax = new_figure(height=1.3 + 0.3 * len(names))
    positions = np.arange(len(names))
    ax.axvspan(boosting.lower, boosting.upper, color=PALETTE[1], alpha=0.12, linewidth=0)
    ax.axvline(boosting.estimate, color=PALETTE[1], linestyle="--", linewidth=1, label="boosting")
    ax.hlines(positions, risks[:, 1], risks[:, 2], color=PALETTE[0], linewidth=1)
    ax.plot(risks[:, 0], positions, "o", color=PALETTE[0], markersize=5)
    ax.set_yticks(positions, [_label(name) for name in names])
    ax.set(xlabel=literal(f"held-out {label}"), ylim=(len(names) - 0.5, -0.5))
    ax.legend()
    return figure


def plot_price(parts: pd.DataFrame, where: pd.DataFrame, label: str) -> Figure:
    figure, axes = new_figure(2 if len(where) else 1, height=2.4 + 0.4 * len(where), squeeze=False)
    ax = axes[0, 0]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(range(len(parts)), parts["lower"], parts["upper"], color=PALETTE[0], linewidth=1)
    ax.plot(parts["estimate"], range(len(parts)), "o", color=PALETTE[0], markersize=5)
    ax.set_yticks(range(len(parts)), parts.index)
    ax.set(xlabel=literal(f"{label} given up"), ylim=(len(parts) - 0.5, -0.5))
    if len(where):
        ax, positions = axes[1, 0], np.arange(len(where))
        ax.barh(positions - 0.2, where["share_of_price"], 0.4, color=PALETTE[0], label="of the price")
        ax.barh(positions + 0.2, where["share_of_rows"], 0.4, color=GREY, label="of the rows")
        ax.set_yticks(positions, [_label(region) for region in where.index])
        ax.set(xlabel="share", ylim=(len(where) - 0.5, -0.5))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.legend()
    return figure
