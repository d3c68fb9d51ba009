"""The figure of a drift."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from understanding.display.theme import GREY, PALETTE, literal, new_figure


def plot_indices(table: pd.DataFrame) -> Figure:
    """On a square-root scale, since one index may be a hundred times the others."""
    figure, ax = new_figure(height=1.2 + 0.28 * len(table))
    places = np.arange(len(table))
    ax.barh(places, table["by_chance"].fillna(0), 0.5, color=GREY, alpha=0.3, label="sampling alone")
    for is_flagged, colour, label in ((False, PALETTE[0], "stable"), (True, PALETTE[1], "flagged")):
        if (own := table["flagged"].to_numpy() == is_flagged).any():
            ax.plot(
                table["psi"][own], places[own], "o", color=colour, markersize=5, label=label, clip_on=False
            )
    ax.set_xscale("function", functions=(lambda x: np.sqrt(np.maximum(x, 0)), np.square))
    most = 1.1 * max(table["psi"].max(), table["by_chance"].fillna(0).max(), 0.1)
    ticks = [
        tick for tick in (0, 0.01, 0.1, 0.25, 0.5, 1, 2, 5, 10) if not 0 < tick < most / 100 and tick < most
    ]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_yticks(places, [literal(str(name)[:34]) for name in table.index])
    ax.set(xlabel="population stability index", xlim=(0, most), ylim=(len(table) - 0.5, -0.5))
    ax.legend()
    return figure
