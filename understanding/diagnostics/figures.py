"""The diagnostic panels."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from understanding.arrays import Floats
from understanding.diagnostics.classes import by_class, quantile_groups
from understanding.diagnostics.normal_scores import kind_for
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import NotApplicable
from understanding.diagnostics.single_rows import cooks_distances, require_residuals
from understanding.display.captions import with_problems
from understanding.display.theme import GREY, INK, PALETTE, literal, new_figure, scatter
from understanding.distributions.joint import Joint
from understanding.errors import require_whole
from understanding.inference.estimates import EstimatedFit

_QQ_POINTS = 400


def panels(fit: EstimatedFit, seed: int) -> Figure:
    require_whole("seed", seed, 0)
    residuals = kind_for(fit).of_cases(fit, seed=seed)
    drawers: list[Callable[[Axes, Residuals], None]] = [_calibration, _quantiles]
    if fit.target.outcome != "classes":
        third = _calibration if fit.target.outcome == "event" else _spread
        drawers = [_against_fitted, _quantiles, third]
        with suppress(NotApplicable):
            require_residuals(residuals)
            drawers += [_influence] if np.isfinite(residuals.standardised).any() else []
    shape = (2, 2) if len(drawers) == 4 else (1, len(drawers))
    figure, axes = new_figure(*shape, height=5.8 if len(drawers) == 4 else 3.2)
    for draw, ax in zip(drawers, axes.flat, strict=True):
        draw(ax, residuals)
    return with_problems(figure, fit.problems)


def _shown(residuals: Residuals) -> tuple[Floats, str]:
    """The residuals that would be normal under the model, as far as the family has any."""
    family = residuals.fit.family
    if family.outcome == "classes" or isinstance(family, Joint):
        return residuals.quantile, "Quantile residual"
    if not residuals.has_variance:
        return residuals.y - residuals.mean, "Residual"
    if family.name == "gaussian":
        return residuals.pearson, "Residual" if residuals.fit.design.weights is None else "Weighted residual"
    if family.quasi or residuals.fit.is_exact or residuals.has_weighted_counts:
        return np.copysign(np.sqrt(residuals.unit_deviance), residuals.pearson), "Deviance residual"
    return residuals.quantile, "Quantile residual"


def _with_trend(ax: Axes, residuals: Residuals, values: Floats) -> None:
    """Points against the fitted values, with their mean in groups of equal size."""
    fitted = residuals.mean
    if residuals.fit.link.name == "log" and fitted.max() > 30 * fitted.min() > 1e-6:
        ax.set_xscale("log")
    scatter(ax, fitted, values)
    groups = quantile_groups(fitted, int(np.clip(np.sqrt(residuals.n) / 1.5, 2, 30)))
    ax.plot(*(np.bincount(groups, part) / np.bincount(groups) for part in (fitted, values)), color=PALETTE[1])
    is_event = residuals.fit.target.outcome == "event"
    ax.set_xlabel(
        literal(f"Fitted {'probability' if is_event else residuals.fit.design.formula.response.name}")
    )


def _against_fitted(ax: Axes, residuals: Residuals) -> None:
    values, label = _shown(residuals)
    ax.axhline(0, color=GREY, linewidth=0.8)
    _with_trend(ax, residuals, values)
    ax.set(title="Is the mean right?", ylabel=label)


def _spread(ax: Axes, residuals: Residuals) -> None:
    values, label = _shown(residuals)
    _with_trend(ax, residuals, np.sqrt(np.abs(values)))
    ax.set(title="Is the spread right?", ylabel=f"\N{SQUARE ROOT}|{label.lower()}|")


def _quantiles(ax: Axes, residuals: Residuals) -> None:
    values, label = _shown(residuals)
    n = len(values)
    ranks = np.arange(1, n + 1)
    if n > _QQ_POINTS:
        # Evenly spaced on the normal scale, which keeps every row of the far tails.
        scores = ndtri((ranks - 0.375) / (n + 0.25))
        ranks = np.unique(np.searchsorted(scores, np.linspace(scores[0], scores[-1], _QQ_POINTS))) + 1
    scores = ndtri((ranks - 0.375) / (n + 0.25))
    centre, spread = (0, 1) if label == "Quantile residual" else (values.mean(), values.std())
    low, high = centre + spread * ndtri(betaincinv(ranks, n + 1 - ranks, [[0.025], [0.975]]))
    ax.fill_between(scores, low, high, color=GREY, alpha=0.15, linewidth=0)
    ax.plot(scores, centre + spread * scores, color=GREY, linewidth=0.8)
    scatter(ax, scores, np.sort(values)[ranks - 1], alpha=0.8)
    ax.set(title="Is the shape right?", xlabel="Normal quantile", ylabel=label)


def _calibration(ax: Axes, residuals: Residuals) -> None:
    observed, expected = by_class(residuals)
    classes = residuals.fit.target.classes
    shown = [1] if residuals.mean.ndim == 1 else np.argsort(-expected.sum(axis=0))[: len(PALETTE)]
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    for k, marker in zip(sorted(shown), "osD^vPX", strict=False):
        groups = quantile_groups(expected[:, k], int(np.clip(residuals.n // 10, 2, 10)))
        sizes = np.bincount(groups, residuals.weights)
        due, seen = (np.bincount(groups, residuals.weights * t[:, k]) / sizes for t in (expected, observed))
        error = 1.96 * np.sqrt(due * (1 - due) / sizes)
        bars = np.minimum(error, [seen, 1 - seen]).clip(0)
        ax.errorbar(
            due,
            seen,
            bars,
            fmt=marker,
            markersize=4,
            linewidth=0.8,
            label=literal(classes[k]) if classes else "",
        )
    if len(shown) > 1:
        ax.legend()
    ax.set(title="Are the probabilities right?", xlabel="Fitted probability", ylabel="Observed share")


def _influence(ax: Axes, residuals: Residuals) -> None:
    leverage, values = residuals.leverage, residuals.standardised
    scatter(ax, leverage, values)
    ax.axhline(0, color=GREY, linewidth=0.8)
    places = np.column_stack([leverage / (np.ptp(leverage) or 1), values / np.nanmax(np.abs(values))])
    named: list[int] = []
    for row in np.argsort(-np.nan_to_num(cooks_distances(residuals)))[:3]:
        if all(np.abs(places[row] - places[other]).max() > 0.12 for other in named):
            named.append(row)
            name = literal(residuals.fit.design.data.index[residuals.in_table(row)])[:20]
            place = leverage[row], values[row]
            text = ax.annotate(name, place, (-4, 2), textcoords="offset points", ha="right", fontsize=8)
            text.set(color=INK, label=residuals.row_name(row))
    ax.margins(0.08)
    ax.autoscale_view()
    ax.set(xlim=(0, ax.get_xlim()[1]), ylim=ax.get_ylim())
    grid = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    contour = np.sqrt(0.5 * residuals.rank * (1 - grid) / grid)
    ax.plot(grid, np.column_stack([contour, -contour]), color=PALETTE[1], linestyle="--", linewidth=0.8)
    is_visible = contour[-1] < np.abs(ax.get_ylim()).max()
    label = "Leverage" + (" (dashes: Cook's distance 0.5)" if is_visible else "")
    ax.set(title="Does one row decide?", xlabel=label, ylabel="Standardised residual")
