"""The average prediction as one variable runs over its values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from understanding.arrays import Floats
from understanding.data.columns import Column
from understanding.display.noted import with_notes
from understanding.distributions.tails import LEVEL
from understanding.effects.inference import WILD, Inference
from understanding.effects.surface import Average, Surface, surface_of
from understanding.effects.table import ratio_name
from understanding.effects.variables import Input, averaging_weights, inputs_of, quantiles_of
from understanding.errors import OptionError
from understanding.inference.estimates import EstimatedFit

_POINTS = 35


def effect_curve(
    fit: EstimatedFit,
    variable: str,
    at: Sequence[Any] | None = None,
    *,
    by: str | None = None,
    level: float = LEVEL,
) -> pd.DataFrame:
    """`estimate`, `lower` and `upper`, indexed by the value given to `variable` in every training row.

    The other variables keep their own values, except `by`, which takes each level or each quartile in turn.
    """
    if not isinstance(variable, str):
        raise OptionError(f"A curve is for one variable, not {variable!r}. plot_effects() takes several.")
    column = inputs_of(fit.design, variable)[0]
    inference, notes = for_curves(fit, [column], level), fit.caveats
    if not inference.smears:
        name = fit.target.name
        notes += (f"The scatter changes with {variable}, so this is the median of {name}, not its mean.",)
    return with_notes(curve(inference, column, at, by), f"Effect curve in {fit.model.label}", notes)


def for_curves(fit: EstimatedFit, columns: Sequence[Input], level: float) -> Inference:
    """Without smearing, if one factor cannot serve all the values of these columns."""
    inference = Inference(fit, level)
    for column in columns if fit.target.transform else ():
        sample, ends = inference.sample, column.levels or np.quantile(column.numbers, (0.25, 0.75)).tolist()
        first, *others = (sample.setting({column.name: column.constant(end)}) for end in ends[:_POINTS])
        if any(inference.changes_scatter(other, first, sample.shares) for other in others):
            return Inference(fit, level, smears=False)
    return inference


def curve(inference: Inference, column: Input, at: Sequence[Any] | None, by: str | None) -> pd.DataFrame:
    fit = inference.fit
    points = _grid(column) if at is None else list(at) if np.ndim(at) else [at]
    if not points:
        raise OptionError("at= needs at least one value.")
    if by == column.name:
        raise OptionError(f"by= must name another variable than {by!r}.")
    settings = [{column.name: column.constant(point)} for point in points]
    axes: dict[str, Sequence[Any]] = {column.name: column.shown(points) if at is None else points}
    if by is not None:
        other = inputs_of(fit.design, by)[0]
        values = (
            other.levels
            or np.unique(
                quantiles_of(other.numbers, (0.25, 0.5, 0.75), averaging_weights(fit.design))
            ).tolist()
        )
        settings = [{**setting, by: other.constant(value)} for value in values for setting in settings]
        axes = {by: other.shown(values), **axes}
    with np.errstate(all="ignore"):
        surface = _representative(inference, settings[len(settings) // 2])
        bounds = np.array([_point(inference, surface, setting) for setting in settings])
    levels, names = list(axes.values()), list(axes)
    if fit.target.outcome == "classes":
        levels, names = [fit.target.classes, *levels], ["class", *names]
    index = (
        pd.MultiIndex.from_product(levels, names=names)
        if names[1:]
        else pd.Index(axes[column.name], name=column.name)
    )
    table = pd.DataFrame(bounds.transpose(2, 0, 1).reshape(-1, 3), index, ["estimate", "lower", "upper"])
    return table if "lower" in inference.coefficients else table[["estimate"]]


def _grid(column: Input) -> list[Any]:
    if column.levels:
        return list(column.levels)
    x = column.numbers
    # Quantiles put points where a skewed variable's rows are, and even steps fill its tail.
    return np.unique(
        [np.linspace(x.min(), x.max(), _POINTS), np.quantile(x, np.linspace(0, 1, _POINTS))]
    ).tolist()


def _representative(inference: Inference, setting: dict[str, Column]) -> Surface:
    """All the rows; or, of very many, rows evenly spaced in their predictions, whose average is nearly exact."""
    whole = inference.whole
    if inference.sample is whole:
        return whole
    order = np.argsort(next(whole.values(whole.setting(setting)))[:, -1])
    count = inference.most_rows
    return surface_of(
        inference.fit,
        np.sort(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]),
        inference.smears,
    )


def _point(inference: Inference, surface: Surface, setting: dict[str, Column]) -> Floats:
    """Bounds are taken on the logit or log scale where the mean is confined, so that they stay possible."""
    fit, change = inference.fit, surface.setting(setting)
    mean = surface.shares @ next(surface.values(change))
    if not inference.determines_level(surface, change):
        return np.full((3, len(mean)), np.nan)
    if not inference.bounds_level(change):
        return np.array([mean, np.nan * mean, np.nan * mean])
    gradient = surface.gradient(change, "mean", surface.shares)
    if fit.target.outcome != "number" and ((mean > 0) & (mean < 1)).all():
        return expit(inference.bounded(Average(logit(mean), gradient / (mean * (1 - mean))[:, None])))
    if ratio_name(fit) and (mean > 0).all():
        if (
            fit.target.outcome == "number"
            and inference.errors(surface.gradient(change, "log", surface.shares))[0] > WILD
        ):
            return np.full((3, 1), np.nan)
        return np.exp(inference.bounded(Average(np.log(mean), gradient / mean[:, None])))
    return inference.bounded(Average(mean, gradient))
