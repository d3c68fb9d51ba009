"""Coefficients across quantiles."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from understanding.display.captions import with_problems
from understanding.display.theme import GREY, PALETTE, literal, new_figure

_MOST_PANELS = 12


def across_quantiles(table: pd.DataFrame, problems: Sequence[str]) -> Figure:
    table = table.dropna(subset="estimate")
    names = list(table.index.unique("name"))[:_MOST_PANELS]
    columns = min(len(names), 3) if len(names) != 4 else 2
    rows = -(-len(names) // columns)
    figure, axes = new_figure(rows, columns, height=0.4 + 2.2 * rows)
    for name, ax in zip(names, axes.flat, strict=False):
        own = table.xs(name, level="name")
        if name != "Intercept":
            ax.axhline(0, color=GREY, linewidth=0.8)
        ax.fill_between(own.index, own["lower"], own["upper"], color=PALETTE[0], alpha=0.2, linewidth=0)
        ax.plot(own.index, own["estimate"], color=PALETTE[0], marker="o", markersize=3)
        ax.set(title=literal(name), xlabel="Quantile")
    for ax in axes.flat[len(names) :]:
        ax.set_visible(False)
    return with_problems(figure, tuple(problems))
