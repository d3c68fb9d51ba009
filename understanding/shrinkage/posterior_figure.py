"""Prior, likelihood and posterior, side by side for each slope."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from understanding.arrays import Floats, Ints
from understanding.display.theme import GREY, PALETTE, literal, new_figure
from understanding.distributions.tails import critical_value
from understanding.errors import OptionError, nearest
from understanding.inference.linear import LinearFit
from understanding.shrinkage.standardising import Scaling

_BY_DEFAULT, _MOST, _ACROSS = 12, 60, 3


type Terms = str | Sequence[str] | None


# A prior's density at a scale of 1, and its 97.5% point.
type Curve = tuple[Callable[[Floats], Floats], float]

NORMAL: Curve = (lambda x: np.exp(-(x**2) / 2), critical_value())


def panels(
    fit: LinearFit,
    scaling: Scaling,
    priors: pd.DataFrame,
    shape: Curve,
    likelihood: tuple[Floats, Floats],
    posterior: Callable[[int], Floats],
    terms: Terms,
) -> Figure:
    """Each curve is scaled to its own peak. `likelihood` is each column's peak and error, with the others free."""
    columns, (peaks, errors), (density, reach) = _chosen(fit, scaling, terms), likelihood, shape
    across = 2 if len(columns) == 4 else min(len(columns), _ACROSS)
    down = -(-len(columns) // across)
    figure, axes = new_figure(down, across, height=0.7 + 1.7 * down, squeeze=False)
    priors = priors[np.isfinite(priors["upper"])]
    for ax, column in zip(axes.flat, columns, strict=False):
        name, values = fit.design.encoding.names[column], posterior(column)
        peak, error = peaks[column], errors[column]
        low, high = np.quantile(values, [0.002, 0.998])
        span, ends = high - low, [low, high, peak - 2.5 * error, peak + 2.5 * error]
        ends += list(priors.loc[name, ["lower", "upper"]]) if name in priors.index else []
        # The posterior keeps a fair part of the panel, however wide the others are.
        x = np.linspace(max(np.nanmin(ends), low - 1.5 * span), min(np.nanmax(ends), high + 1.5 * span), 300)
        before = np.ones_like(x)
        if name in priors.index:
            mean, upper = priors.loc[name, ["mean", "upper"]]
            before = density((x - mean) / (upper - mean) * reach)
            before /= np.maximum(before.max(), density(np.array(0.05)))
        ax.plot(x, before, color=GREY, linestyle=":", label="prior")
        heights = np.exp(-(((x - peak) / error) ** 2) / 2) if np.isfinite(error) else np.ones_like(x)
        ax.plot(x, heights, color=PALETTE[1], linestyle="--", label="likelihood")
        after = _smoothed(values, x)
        ax.plot(x, after, color=PALETTE[0], label="posterior")
        ax.fill_between(x, after, color=PALETTE[0], alpha=0.15, linewidth=0)
        ax.set(yticks=[], ylim=(0, 1.08))
        ax.set_title(literal(name if len(name) <= 28 else f"{name[:13]}…{name[-14:]}"))
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.spines["left"].set_visible(False)
    for ax in axes.flat[len(columns) :]:
        ax.remove()
    figure.legend(
        *axes.flat[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize=9,
    )
    if terms is None and len(columns) < scaling.width:
        figure.suptitle(f"The largest {len(columns)} of {scaling.width:,} slopes", fontsize=10.5)
    return figure


def _chosen(fit: LinearFit, scaling: Scaling, terms: Terms) -> Ints:
    encoding, columns = fit.design.encoding, scaling.largest(fit.parameters, _BY_DEFAULT)
    if terms is not None:
        known = {name: slice(k, k + 1) for k, name in enumerate(encoding.names)} | encoding.slices
        wanted = np.zeros(encoding.width, bool)
        for name in [terms] if isinstance(terms, str) else terms:
            if name not in known:
                raise OptionError(f"{name!r} is not a term of the formula. {nearest(name, known)}")
            wanted[known[name]] = True
        columns = np.flatnonzero(wanted & scaling.varies)
    if not 0 < len(columns) <= _MOST:
        raise OptionError(
            f"The figure shows from 1 to {_MOST} slopes, not {len(columns):,}. Name other terms."
        )
    return columns


def _smoothed(values: Floats, x: Floats) -> Floats:
    width = max(np.subtract(*np.quantile(values, [0.75, 0.25])) * len(values) ** -0.2, x[1] - x[0])
    heights = np.exp(-(((x[:, None] - values[:8000]) / width) ** 2) / 2).sum(axis=1)
    return heights / heights.max()
