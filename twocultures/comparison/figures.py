"""A comparison's figures."""

from __future__ import annotations

from collections.abc import Collection
from textwrap import shorten

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from understanding.display.theme import GREY, PALETTE, literal, new_figure

_MOST_MODELS = 25
_MOST_LABELS = 12


def _label(name: str) -> str:
    return literal(name if len(name) <= 34 else shorten(name, 34, placeholder=" …"))


def plot_risks(risks: pd.DataFrame, label: str, recommended: str | None, tied: Collection[str]) -> Figure:
    table = risks.sort_values("delta", kind="stable").head(_MOST_MODELS)
    figure, (left, right) = new_figure(1, 2, height=1.2 + 0.3 * len(table), sharey=True)
    for position, (name, row) in enumerate(table.iterrows()):
        colour = PALETTE[1] if name == recommended else PALETTE[0] if name in tied else GREY
        for ax, column, bounds in ((left, "risk", "risk"), (right, "delta", "joint")):
            ax.plot([row[f"{bounds}_lower"], row[f"{bounds}_upper"]], [position] * 2, color=colour)
            ax.plot(row[column], position, "o", color=colour, markersize=5)
    left.set_yticks(range(len(table)), [_label(name) for name in table.index])
    left.set(xlabel=literal(label), ylim=(len(table) - 0.5, -0.5))
    right.axvline(0, color=GREY, linewidth=0.8)
    right.set_xlabel("behind the best, paired")
    return figure


def plot_complexity(
    complexity: pd.DataFrame, risks: pd.DataFrame, label: str, recommended: str | None
) -> Figure:
    table = complexity.join(risks[["risk_lower", "risk_upper", "delta"]])
    table = table.dropna(subset="effective_df").sort_values("delta", kind="stable")
    figure, ax = new_figure()
    for rank, (name, row) in enumerate(table.iterrows()):
        colour = PALETTE[1] if name == recommended else PALETTE[0]
        df, margin = max(row["effective_df"], 1.0), 2 * row["std_error"]
        ax.plot([df, df], [row["risk_lower"], row["risk_upper"]], color=colour, linewidth=1)
        ax.plot([max(df - margin, 1), df + margin], [row["risk"]] * 2, color=colour, linewidth=1)
        ax.plot(df, row["risk"], "o", color=colour, markersize=5)
        if rank < _MOST_LABELS:
            ax.annotate(_label(name), (df, row["risk"]), (5, 4), textcoords="offset points", fontsize=8)
    ax.set(xscale="log", xlabel="effective degrees of freedom", ylabel=literal(label))
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.set_xlim(np.array(ax.get_xlim()) * [0.9, 1.6])
    return figure
