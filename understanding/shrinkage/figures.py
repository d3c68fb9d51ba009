"""The picture of a path."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from understanding.arrays import Floats
from understanding.display.theme import DASHES, GREY, INK, PALETTE, literal, new_figure

_MOST_LINES = 200
_LONGEST_LABEL = 24


def plot_path(slopes: pd.DataFrame, own: Floats, criterion: pd.Series, name: str, chosen: float) -> Figure:
    """Standardised `slopes` and the criterion by setting, with complexity growing to the right.

    The slopes whose `own` sizes, at the `chosen` setting, are largest are named.
    """
    figure, (above, below) = new_figure(2, height=5.2, sharex=True, height_ratios=[2, 1])
    settings = criterion.index
    order = np.lexsort([-slopes.abs().max().to_numpy(), -own])[:_MOST_LINES]
    named, others = slopes.iloc[:, order[: len(PALETTE)]], slopes.iloc[:, order[len(PALETTE) :]]
    if others.size:
        above.plot(settings, others, color=GREY, linewidth=0.5, alpha=0.5)
    for (column, values), dashes in zip(named.items(), DASHES, strict=False):
        label = str(column) if len(str(column)) <= _LONGEST_LABEL else f"{str(column)[: _LONGEST_LABEL - 1]}…"
        above.plot(settings, values, linestyle=dashes, label=literal(label))
    if named.size:
        above.legend(loc="upper left", bbox_to_anchor=(1, 1))
    above.set_ylabel("coefficient per standard deviation")
    below.plot(settings, criterion, color=INK)
    below.set_yscale("asinh", linear_width=2)
    below.set_yticks([tick for tick in (0, 2, *10.0 ** np.arange(1, 9)) if tick <= max(criterion.max(), 2)])
    below.yaxis.set_major_formatter("{x:,.0f}")
    below.minorticks_off()
    name = "BIC" if name == "BIC" else f"-2 log {name}"
    below.set(xlabel=settings.name, ylabel=f"{name},\nabove its least".replace("marginal ", "marginal\n"))
    is_penalty = settings.name == "penalty"
    if is_penalty:
        below.set_xscale("log")
        below.invert_xaxis()
    else:
        below.xaxis.set_major_locator(MaxNLocator(integer=True))
    for ax in (above, below):
        ax.axvline(chosen or (settings.min() if is_penalty else 0), color=GREY, linestyle="--")
    return figure
