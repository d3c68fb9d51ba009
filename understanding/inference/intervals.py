"""Intervals for the mean of new rows, and a linear fit's distribution for their responses."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np
import pandas as pd
from scipy import special

from understanding.arrays import Bools, Floats
from understanding.data.dataset import Dataset
from understanding.distributions.distribution import Distribution
from understanding.distributions.estimated import with_estimation_error
from understanding.distributions.tails import critical_value
from understanding.fits import FormulaFit
from understanding.forecasting.conformal import units_of
from understanding.formula import Predictors, Unseen
from understanding.inference.linear import LinearFit
from understanding.inference.maximum_fit import MaximumFit
from understanding.tolerances import LEAST_FOLD_SHARE, TINY

_NUDGE = 1e-4  # in standard errors


class RowIntervals(FormulaFit):
    """Bounds are two rows, on the scale of the response as the formula writes it."""

    @abstractmethod
    def mean_bounds(self, predictors: Predictors, level: float) -> Floats: ...

    def mean_intervals(self, data: Dataset, level: float, unseen: Unseen) -> pd.DataFrame:
        predictors, complete = self.encode(data, unseen)
        with np.errstate(all="ignore"):
            bounds = self.restore(self.mean_bounds(predictors, level))
            values = np.column_stack([self.restore(self.mean(predictors)), *np.sort(bounds, axis=0)])
        table, headings = (
            np.full((len(data), values.shape[1]), np.nan),
            pd.Index(["estimate", "lower", "upper"]),
        )
        table[complete] = values
        if self.target.outcome == "classes":
            headings = pd.MultiIndex.from_tuples(
                [(bound, name) for bound in headings for name in self.target.classes]
            )
        return pd.DataFrame(table, index=data.index, columns=headings)


class WaldIntervals(RowIntervals, LinearFit):
    """Intervals from the standard error of the linear predictor."""

    @abstractmethod
    def eta_and_spread(self, predictors: Predictors) -> tuple[Floats, Floats]: ...

    @property
    @abstractmethod
    def reference_df(self) -> float: ...

    @property
    def new_dispersion(self) -> float:
        """That of a new observation."""
        return self.dispersion

    def mean_df(self, predictors: Predictors) -> float | Floats:
        return self.reference_df

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        eta, spread = self.eta_and_spread(predictors)
        ends = eta + np.array([[-1], [1]]) * spread * critical_value(self.mean_df(predictors), level)
        # The reciprocal is monotone only on one side of zero.
        return self.family.mean(
            [np.where(ends * eta < 0, 0 * eta, ends) if self.link.name == "inverse" else ends]
        )

    @property
    def dispersion_df(self) -> float:
        """The degrees of freedom behind `new_dispersion`."""
        return self.reference_df

    def model_spread(self, predictors: Predictors) -> Floats:
        """The standard error of the linear predictor if the family is right."""
        return self.eta_and_spread(predictors)[1]

    def predictive(self, predictors: Predictors, weights: Floats) -> Distribution | None:
        if self.family.quasi:
            return None
        spread = np.nan_to_num(self.model_spread(predictors))
        dispersion = (1.0 if self.family.discrete else self.new_dispersion) / weights
        if self.target.weights_are == "sampling":
            # Their scale is arbitrary, and a new row stands for itself.
            unit = self.design.extent.weight / self.n
            if self.family.estimates_dispersion:
                dispersion = dispersion / unit
            else:
                spread = spread * np.sqrt(unit)
        return with_estimation_error(self.glm, self.mean(predictors), spread, dispersion, self.dispersion_df)

    def undetermined_rows(self, data: Dataset, unseen: Unseen) -> Bools:
        rows = super().undetermined_rows(data, unseen)
        if self.target.outcome == "number":
            predictors, complete = self.encode(data, unseen)
            rows[complete] = np.isnan(self.model_spread(predictors))
        return rows

    def held_out_predictions(self) -> Floats:
        """Leave-one-out, by one Newton step from the full fit, which for least squares is exact."""
        design, family = self.design, self.glm
        if design.data.in_time_order or units_of(design.data, self.model.grouping) is not None:
            return super().held_out_predictions()
        weights = design.unit_weights / (1 if design.counts is None else design.counts)
        with np.errstate(all="ignore"):
            reach = np.nan_to_num(weights * self.model_spread(design.predictors) ** 2 / self.new_dispersion)
            eta = self.link.forward(self.fitted)
            free = 1 - reach * family.information_at(eta)
            step = reach * family.score_at(design.y, eta) / np.where(free > LEAST_FOLD_SHARE, free, np.nan)
            return self.restore(family.mean([eta - step]))


def class_bounds(fit: MaximumFit, predictors: Predictors, level: float) -> Floats:
    """Bounds by rows by classes, by the delta method on the logit of each probability."""
    others = 1 - np.eye(len(fit.target.classes))

    def logits(parameters: Floats) -> Floats:
        chances = fit.mean_at(predictors, parameters) + TINY
        return np.log(chances / (chances @ others))

    def spread(directions: Floats) -> Floats:
        moves = (
            logits(fit.parameters + _NUDGE * d) - logits(fit.parameters - _NUDGE * d) for d in directions.T
        )
        return np.sqrt(sum((move**2 for move in moves), np.zeros_like(centre))) / (2 * _NUDGE)

    centre = logits(fit.parameters)
    # A probability has no degrees of freedom of its own, so it takes the fewest of any coefficient.
    margin = critical_value(np.min(fit.estimates.df), level) * spread(fit.covariance_root)
    margin[fit.null.affects(predictors.compact().linear())] = np.nan
    if separation := fit.solution.separation:
        moves = spread(fit.maximum.to_parameters @ separation.space.mixtures(2).T)
        margin[(moves > 1e-4) | (np.abs(centre) > 600)] = np.nan
    return special.expit([centre - margin, centre + margin])
