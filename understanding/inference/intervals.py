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
from understanding.distributions.glm import GlmFamily
from understanding.distributions.tails import critical_value
from understanding.fits import FormulaFit
from understanding.forecasting.conformal import units_of
from understanding.forecasting.rejection import TOO_LARGE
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
        return self.family.mean([np.where(ends * eta < 0, 0 * eta, ends) if self.family.has_pole else ends])

    @property
    def dispersion_df(self) -> float:
        """The degrees of freedom behind `new_dispersion`."""
        return self.reference_df

    def model_spread(self, predictors: Predictors) -> Floats:
        """The standard error of the linear predictor if the family is right."""
        return self.eta_and_spread(predictors)[1]

    @property
    def _weight_unit(self) -> float:
        """The scale of sampling weights is arbitrary, and a new row stands for itself."""
        return self.design.extent.weight / self.n if self.target.weights_are == "sampling" else 1.0

    def new_spread(self, predictors: Predictors) -> Floats:
        """The error of the linear predictor that a new row's distribution allows for."""
        unit = 1.0 if self.family.estimates_dispersion else self._weight_unit
        return np.nan_to_num(self.model_spread(predictors)) * np.sqrt(unit)

    def predictive(self, predictors: Predictors, weights: Floats) -> Distribution | None:
        if self.family.quasi:
            return None
        dispersion = (1.0 if self.family.discrete else self.new_dispersion) / weights
        if self.family.estimates_dispersion:
            dispersion = dispersion / self._weight_unit
        spread = self.new_spread(predictors)
        return with_estimation_error(self.glm, self.mean(predictors), spread, dispersion, self.dispersion_df)

    def undetermined_rows(self, data: Dataset, unseen: Unseen) -> Bools:
        rows = super().undetermined_rows(data, unseen)
        if self.target.outcome == "number":
            predictors, complete = self.encode(data, unseen)
            rows[complete] = np.isnan(self.model_spread(predictors))
        return rows

    def estimation_shares(self, data: Dataset, unseen: Unseen) -> Floats:
        values = super().estimation_shares(data, unseen)
        if isinstance(self.family, GlmFamily):
            predictors, complete = self.encode(data, unseen)
            weights = self.precisions(data)[complete]
            if self.target.weights_are == "sampling":
                weights = weights * self.design.extent.weight / self.n
            eta = self.link.forward(self.mean(predictors))
            values[complete] = np.nan_to_num(self._reach(predictors, weights) * self.glm.information_at(eta))
        return values

    def _reach(self, predictors: Predictors, weights: Floats) -> Floats:
        """How far a unit of a row's score moves its own linear predictor."""
        return np.nan_to_num(weights * self.model_spread(predictors) ** 2 / self.new_dispersion)

    @property
    def _is_for_new_groups(self) -> bool:
        """A fit with a term for each group can predict only the known ones."""
        data = self.design.data
        groups = data.grouped_by or self.model.grouping
        return (
            units_of(data, self.model.grouping) is not None and groups not in self.design.formula.predictors
        )

    def test_spread(self) -> str:
        if (reason := super().test_spread()) or not self.design.in_memory or not self._is_for_new_groups:
            return reason
        observed = self.design.response.observed
        held_out, own = (
            np.abs(observed - self.held_out_predictions()),
            np.abs(observed - self.restore(self.fitted_mean)),
        )
        # Independent rows would be missed by so much more when they are held out.
        expected = np.nanmean(own) * self.n / max(self.df_residual, 1)
        return (
            "new groups are missed by more than the model allows"
            if np.nanmean(held_out) > TOO_LARGE * expected
            else ""
        )

    def held_out_predictions(self) -> Floats:
        """Leave-one-out, by one Newton step from the full fit, which for least squares is exact."""
        design, family = self.design, self.glm
        if design.data.in_time_order or self._is_for_new_groups:
            return super().held_out_predictions()
        weights = design.unit_weights / (1 if design.counts is None else design.counts)
        with np.errstate(all="ignore"):
            reach, eta = self._reach(design.predictors, weights), self.link.forward(self.fitted_mean)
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
