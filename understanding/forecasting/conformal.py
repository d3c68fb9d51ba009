"""A distribution around any prediction, from held-out residuals: normalised cross-conformal prediction."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.columns import as_factor
from understanding.data.dataset import Dataset
from understanding.design import Design
from understanding.distributions.distribution import Distribution
from understanding.distributions.families import FAMILIES
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.distributions.predictive import Predictive
from understanding.errors import DataError, counted
from understanding.forecasting.shape import Recalibrated, Scaled, Shape, normal_scores
from understanding.forecasting.spread import Spread, thinned
from understanding.forecasting.transformed import Transformed
from understanding.formula.transforms import Step, Transform

FOLDS = 5
_FEWEST_ROWS = 5
_THETAS = np.logspace(-2, 3, 31)
# A black box may predict a count or an amount of zero or less. This share of the mean stands in.
_LEAST_MEAN = 0.01
# Of the prediction. An exact fit's quantiles would otherwise differ only by rounding.
_LEAST_SPREAD = 1e-11


def units_of(data: Dataset, grouping: str | None) -> Ints | None:
    """The codes of rows that must be held out together."""
    return data.units if data.units is not None or grouping is None else as_factor(data[grouping]).codes


def spread_columns(design: Design, grouping: str | None) -> list[str]:
    """The columns on which the spread may depend. A new row may be of no known group."""
    return [name for name in design.formula.predictors if name != grouping]


def dealt(n: int, units: Ints | None, folds: int = FOLDS) -> Ints:
    """A fold for each row, at random, with each unit whole."""
    codes = np.arange(n) if units is None else np.unique(units, return_inverse=True)[1]
    return (np.random.default_rng(0).permutation(codes.max() + 1) % folds)[codes]


def quantile_residuals(distribution: Distribution, y: Floats) -> Floats:
    """Dunn and Smyth's, which are standard normal if the distribution is right."""
    low, high = distribution.below(y), distribution.cdf(y)
    return normal_scores(low + np.random.default_rng(0).random(len(y)) * (high - low))


@dataclass(frozen=True, eq=False)
class Scale:
    """Where residuals are taken: after a `transform`; or for counts, as quantile residuals at this `theta`."""

    transform: Transform | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    least_mean: float = -np.inf
    theta: float | None = None

    @classmethod
    def of(cls, design: Design, y: Floats, predicted: Floats, as_counts: bool) -> Scale:
        target, family, least = design.target, design.target.family, _LEAST_MEAN * (y.mean() or 1)
        is_count = (
            family.discrete
            and target.outcome == "number"
            and target.weights_are not in ("precision", "exposure")
        )
        if (as_counts or (is_count and target.transform is None)) and not (y % 1).any():
            logliks = [
                cls(least_mean=least, theta=theta).counts(predicted).log_density(y).sum() for theta in _THETAS
            ]
            return cls(least_mean=least, theta=float(_THETAS[np.argmax(logliks)]))
        base = family.base if isinstance(family, Joint) else family
        if not isinstance(base, GlmFamily):
            return cls(target.transform)
        if base.means[0] != 0 or not family.outside(np.zeros(1))[0]:
            return cls(target.transform, base.means)
        curve = Step("logit" if base.means[1] == 1 else "log")
        if target.transform is not None:
            return cls(replace(target.transform, steps=(*target.transform.steps, curve)))
        return cls(Transform(target.name, (curve,)), least_mean=y.min() / 2)

    def counts(self, predicted: Floats) -> Predictive:
        family = FAMILIES["negative_binomial"].holding(np.log([self.theta or 1.0]))
        return Predictive.at(family, np.maximum(predicted, self.least_mean), 1.0)

    def location(self, predicted: Floats) -> Floats:
        predicted = np.maximum(predicted, self.least_mean)
        return predicted if self.transform is None else self.transform.apply(predicted)

    def residuals(self, y: Floats, predicted: Floats) -> Floats:
        if self.theta is not None:
            return quantile_residuals(self.counts(predicted), y)
        return (y if self.transform is None else self.transform.apply(y)) - self.location(predicted)

    def around(self, predicted: Floats, spread: Floats, shape: Shape) -> Distribution:
        if self.theta is not None:
            return Recalibrated(self.counts(predicted), Scaled(np.zeros(len(spread)), spread, shape))
        location = self.location(predicted)
        spread = np.maximum(spread, _LEAST_SPREAD * (np.abs(location) + (self.transform is not None)))
        return Transformed.of(Scaled(location, spread, shape, self.bounds), self.transform)


@dataclass(frozen=True, eq=False)
class Conformal:
    """All that is kept of the held-out residuals. It has nothing for each row."""

    scale: Scale
    spread: Spread
    shape: Shape

    @classmethod
    def learn(
        cls,
        design: Design,
        held_out: Floats,
        fitted: Floats,
        precisions: Floats,
        grouping: str | None,
        as_counts: bool = False,
    ) -> Conformal:
        """`held_out` has each training row's prediction by a fit that never saw it, or else NaN."""
        rows = thinned(np.flatnonzero(np.isfinite(held_out)))
        if len(rows) < _FEWEST_ROWS:
            raise DataError(
                f"A distribution from held-out residuals needs at least {_FEWEST_ROWS} rows that can be predicted "
                f"from the others, and this fit has {counted(len(rows), 'such row')}."
            )
        y = design.response.observed
        scale, roots = Scale.of(design, y[rows], held_out[rows], as_counts), np.sqrt(precisions[rows])
        residuals, in_sample = (scale.residuals(y[rows], own[rows]) * roots for own in (held_out, fitted))
        # An unstable learner's final fit may miss rows that its folds' fits did not.
        sizes = np.fmax(np.abs(residuals), np.where(np.isfinite(in_sample), np.abs(in_sample), 0))
        is_finite = np.isfinite(residuals)
        rows, residuals, sizes = rows[is_finite], residuals[is_finite], sizes[is_finite]
        data = design.data.take(rows)
        folds, columns = dealt(len(rows), units_of(data, grouping)), spread_columns(design, grouping)
        spread, own = Spread.learn(sizes, y[rows], held_out[rows], data, columns, folds)
        kind = design.target.weights_are
        weights = design.unit_weights[rows] if kind in ("counts", "sampling") else np.ones(len(rows))
        cases = weights.sum() if kind == "counts" else weights.sum() ** 2 / (weights @ weights)
        return cls(scale, spread, Shape.of(residuals / own, weights, max(float(cases), _FEWEST_ROWS)))

    def around(self, predicted: Floats, data: Dataset, precisions: Floats) -> Distribution:
        return self.scale.around(predicted, self.spread(predicted, data) / np.sqrt(precisions), self.shape)
