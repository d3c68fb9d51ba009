"""Effect curves, a panel for each variable."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from understanding.display.captions import with_problems
from understanding.display.theme import DASHES, GREY, PALETTE, literal, new_figure
from understanding.distributions.tails import LEVEL
from understanding.effects.curves import curve, for_curves
from understanding.effects.table import response_label
from understanding.effects.variables import Input, inputs_of
from understanding.errors import OptionError
from understanding.inference.estimates import EstimatedFit

_MOST_PANELS = 12
_MOST_LEVELS = 20
_RUG = 200


def curve_panels(fit: EstimatedFit, variables: str | Sequence[str] | None, by: str | None) -> Figure:
    columns = [column for column in inputs_of(fit.design, variables) if column.name != by]
    if not columns:
        raise OptionError(f"by= must name another variable than {by!r}.")
    left_out = len(columns[_MOST_PANELS:]) if variables is None else 0
    columns = columns[: len(columns) - left_out]
    across = 2 if len(columns) == 4 else min(len(columns), 3)
    down = -(-len(columns) // across)
    figure, axes = new_figure(
        down, across, height=3.4 if down == 1 else 2.4 * down, squeeze=False, sharey=True
    )
    inference = for_curves(fit, columns, LEVEL)
    tables = [_supported(curve(inference, column, _commonest(column), by), column, by) for column in columns]
    for ax, column, table in zip(axes.flat, columns, tables, strict=False):
        _panel(ax, column, table)
    # One band that the data hardly constrain must not flatten every curve.
    seen = np.concatenate([fit.restore(fit.fitted).ravel(), fit.design.response.observed])
    reach, (low, high) = np.ptp(seen) or 1, axes.flat[0].get_ylim()
    if low < seen.min() - reach or high > seen.max() + reach:
        axes.flat[0].set_ylim(seen.min() - reach / 4, seen.max() + reach / 4)
    for ax in axes.flat[len(columns) :]:
        ax.remove()
    label = response_label(fit) if inference.smears else f"median {fit.target.name}"
    figure.supylabel(literal("Probability" if fit.target.outcome == "classes" else label), fontsize=10)
    handles, labels = axes.flat[0].get_legend_handles_labels()
    if len(labels) > 1:
        figure.legend(
            handles, labels, loc="outside lower center", ncols=min(len(labels), 4), frameon=False, fontsize=9
        )
    if left_out:
        figure.supxlabel(f"{left_out:,} more variables are not shown; name those that you want.", fontsize=9)
    return with_problems(figure, fit.problems)


def _supported(table: pd.DataFrame, column: Input, by: str | None) -> pd.DataFrame:
    """Each level's curve, over only the range that the level has in the data."""
    if by is None or column.levels or not (other := Input(column.design, by)).levels or other.is_date:
        return table
    rows = column.design.data.to_pandas([by, column.name])
    ranges = (
        rows.groupby(by, observed=True)[column.name].agg(["min", "max"]).loc[table.index.get_level_values(-2)]
    )
    at = table.index.get_level_values(-1).to_numpy()
    low, high = (column.shown(ranges[end].to_numpy()) for end in ("min", "max"))
    return table[(at >= low) & (at <= high)]


def _commonest(column: Input) -> list[object] | None:
    if len(column.levels) <= _MOST_LEVELS:
        return None
    kept = set(column.design.data.to_pandas([column.name])[column.name].value_counts().index[:_MOST_LEVELS])
    return [level for level in column.levels if level in kept]


def _panel(ax: Axes, column: Input, table: pd.DataFrame) -> None:
    outer = list(range(table.index.nlevels - 1))
    lines = (
        list(table.groupby(level=outer if outer[1:] else 0, sort=False, observed=True))
        if outer
        else [((), table)]
    )
    for k, (key, line) in enumerate(lines):
        keys = zip(table.index.names, key if isinstance(key, tuple) else (key,), strict=False)
        label = ", ".join(
            _text(value) if name == "class" else f"{name} = {_text(value)}" for name, value in keys
        )
        at, estimate = line.index.get_level_values(-1), line["estimate"].to_numpy()
        low, high = (line.get(side, line["estimate"]).to_numpy() for side in ("lower", "upper"))
        colour = PALETTE[k % len(PALETTE)]
        if column.levels:
            x = np.arange(len(at)) + 0.4 * (k - (len(lines) - 1) / 2) / len(lines)
            ax.vlines(x, low, high, color=colour, linewidth=1.2)
            ax.plot(x, estimate, "osD^vPX"[k % 7], color=colour, markersize=5, label=literal(label))
            names = [literal(_text(level)[:18]) for level in at]
            is_long = sum(map(len, names)) > 22
            ax.set_xticks(range(len(at)), names, rotation=40 * is_long, ha="right" if is_long else "center")
            ax.set_xlim(-0.5, len(at) - 0.5)
        else:
            ax.fill_between(at, low, high, color=colour, alpha=0.18, linewidth=0)
            ax.plot(at, estimate, color=colour, linestyle=DASHES[k % len(DASHES)], label=literal(label))
    if not column.levels:
        rug = np.quantile(column.numbers, np.linspace(0, 1, min(_RUG, len(column.numbers))), method="nearest")
        ax.vlines(
            column.shown(rug),
            0,
            0.025,
            transform=ax.get_xaxis_transform(),
            color=GREY,
            linewidth=0.5,
            alpha=0.6,
        )
        if column.is_date:
            locator = AutoDateLocator(minticks=2, maxticks=5)
            ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    some = f" ({_MOST_LEVELS} commonest levels)" if len(column.levels) > _MOST_LEVELS else ""
    ax.set_xlabel(literal(column.name + some))


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
