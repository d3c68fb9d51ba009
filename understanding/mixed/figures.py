"""The caterpillar plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from understanding.display.captions import with_problems
from understanding.display.theme import GREY, PALETTE, literal, new_figure
from understanding.distributions.tails import critical_value
from understanding.errors import require_choice

_MOST_NAMED, _MOST_DRAWN, _MOST_ACROSS = 40, 400, 3


def caterpillars(tables: Mapping[str, pd.DataFrame], grouping: str | None, problems: Sequence[str]) -> Figure:
    """Panels that name the groups share the order of their first effect. Any other has its own."""
    require_choice("grouping", grouping, (None, *tables))
    tables = tables if grouping is None else {grouping: tables[grouping]}
    panels = [(name, term) for name, table in tables.items() for term in table.columns[: table.shape[1] // 2]]
    columns = min(len(panels), _MOST_ACROSS)
    rows = -(-len(panels) // columns)
    named = max((len(table) for table in tables.values() if len(table) <= _MOST_NAMED), default=0)
    figure, axes = new_figure(rows, columns, height=rows * max(3.2, 1 + 0.15 * named), squeeze=False)
    for (name, term), ax in zip(panels, axes.flat, strict=False):
        _draw(ax, tables[name], name, term)
    for ax in axes.flat[len(panels) :]:
        ax.set_visible(False)
    return with_problems(figure, problems)


def _draw(ax: Axes, table: pd.DataFrame, name: str, term: str) -> None:
    count = len(table)
    order = np.argsort(table[table.columns[0] if count <= _MOST_NAMED else term].to_numpy(), kind="stable")
    ranks = np.unique(np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(int))
    shown = table.iloc[order[ranks]]
    effects, margins = shown[term], critical_value() * shown[f"{term}_std_error"]
    ax.axvline(0, color=GREY, linewidth=0.8)
    width = float(np.interp(len(shown), [_MOST_NAMED, 200], [1.2, 0.4]))
    ax.hlines(ranks + 1, effects - margins, effects + margins, color=PALETTE[5], linewidth=width)
    ax.plot(effects, ranks + 1, "o", color=PALETTE[0], markersize=3.2 * width)
    ax.set(title=literal(f"{term} | {name}"), xlabel="Departure from the average group")
    if count <= _MOST_NAMED:
        labels = [":".join(map(str, label)) if isinstance(label, tuple) else label for label in shown.index]
        ax.set_yticks(ranks + 1, [literal(str(label)[:24]) for label in labels], fontsize=8)
    else:
        ax.set_ylabel("Rank" if count <= _MOST_DRAWN else f"Rank ({len(shown):,} of {count:,} drawn)")
