"""The table of intervals for new rows. Each kind of fit supplies its bounds for a mean, and its distribution."""

from __future__ import annotations

from abc import abstractmethod
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.data.dataset import Data, Dataset
from understanding.design import read_weights
from understanding.display.noted import with_notes
from understanding.distributions.families import STUDENT_T
from understanding.distributions.predictive import Predictive
from understanding.distributions.tails import LEVEL, critical_value
from understanding.errors import OptionError, require_choice
from understanding.fits import FormulaFit
from understanding.formula import Predictors, Unseen
from understanding.inference.linear import LinearFit
from understanding.inference.maximum_fit import MaximumFit
from understanding.tolerances import TINY

_NODES = 15
_ROWS_AT_ONCE = 20_000
_NUDGE = 1e-4  # in standard errors


class RowIntervals(FormulaFit):
    """Bounds are two rows, on the scale of the response as the formula writes it."""

    @abstractmethod
    def mean_bounds(self, predictors: Predictors, level: float) -> Floats: ...

    @abstractmethod
    def observation_bounds(self, predictors: Predictors, weights: Floats, level: float) -> Floats: ...

    def intervals(
        self,
        new: Data | None = None,
        kind: Literal["mean", "observation"] = "mean",
        *,
        level: float = LEVEL,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """Intervals for each row's mean, or for a new observation, in the response's units.

        Parameters
        ----------
        new : DataFrame, optional
            The rows; by default the training rows.
        kind : {"mean", "observation"}
            A new measurement has its row's weight, and no bounds without a positive one.
        level : float
            The coverage, such as 0.95.
        unseen : {"error", "average"}
            As for `predict`.

        Returns
        -------
        DataFrame
            `estimate`, `lower` and `upper`, each with a column for each class if there are more than two. Bounds
            are NaN where aliasing or separation leaves a mean undetermined.
        """
        require_choice("kind", kind, ("mean", "observation"))
        data, transform = self.rows_to_predict(new), self.target.transform
        predictors, complete = self.encode(data, unseen)
        with np.errstate(all="ignore"):
            if kind == "mean":
                bounds = self.restore(self.mean_bounds(predictors, level))
            else:
                bounds = self.observation_bounds(predictors, self._precisions(data)[complete], level)
                bounds = bounds if transform is None else transform.invert(bounds)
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
        frame = pd.DataFrame(table, index=data.index, columns=headings)
        return (
            with_notes(frame, "Intervals for new observations", self.observation_notes)
            if kind == "observation"
            else frame
        )

    @property
    def observation_notes(self) -> tuple[str, ...]:
        return ()

    def _precisions(self, data: Dataset) -> Floats:
        family = self.target.family
        if self.target.outcome != "number":
            raise OptionError(
                f"A {family.name} fit predicts a probability, which is the whole distribution of a new "
                "observation. Use kind='mean'."
            )
        name = self.model.weights if self.target.weights_are == "precision" and not family.discrete else None
        if name is not None and str(name) not in data.names:
            raise OptionError(
                f"An observation's interval depends on its weight: add the column {name!r} to the new rows."
            )
        weights = read_weights(data, name)
        return np.ones(len(data)) if weights is None else np.where(weights > 0, weights, np.nan)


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

    def predictive(self, predictors: Predictors, weights: Floats) -> Predictive:
        """The distribution of a new observation, allowing for the error of the mean.

        It is exact for least squares. Otherwise it is the family's own, averaged over a normal error in eta.
        """
        (eta, spread), family = self.eta_and_spread(predictors), self.glm
        dispersion = np.ones(len(eta)) if family.discrete else self.new_dispersion / weights
        if family.canonical == "identity":
            variance = (spread * self.link.slope(eta)) ** 2 + dispersion
            return Predictive.at(STUDENT_T.with_nu(self.reference_df), family.mean([eta]), variance)
        nodes, shares = np.polynomial.hermite_e.hermegauss(_NODES)
        means = np.maximum(family.mean([eta + spread * nodes[:, None]]), TINY)
        return Predictive(family, means, dispersion, shares / shares.sum())

    def observation_bounds(self, predictors: Predictors, weights: Floats, level: float) -> Floats:
        # Outside the gaussian family, tails as far out as the t distribution's allow for an estimated dispersion.
        df = np.inf if self.glm.canonical == "identity" else self.reference_df
        tails = special.ndtr(np.array([-1, 1]) * critical_value(df, level))
        bounds = np.empty((2, predictors.n))
        for rows in runs(predictors.n, _ROWS_AT_ONCE) or [slice(0)]:
            predictive = self.predictive(predictors.take(rows), weights[rows])
            bounds[:, rows] = [predictive.quantile(tail) for tail in tails]
        return bounds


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
