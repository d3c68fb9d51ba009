"""A mixed model's estimates, likelihoods and predictions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.data.dataset import Dataset
from understanding.distributions.distribution import Distribution
from understanding.distributions.glm import GlmFamily
from understanding.errors import NotOffered, counted, listing
from understanding.fits import Conditional, Predicted
from understanding.formula import Predictors, Unseen
from understanding.inference.estimates import Estimates
from understanding.inference.maximum_fit import undetermined_columns
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root
from understanding.mixed.components import boundary_notes
from understanding.mixed.learnt import Learnt, Placed, averaged, normal_grid, quadratic, stretched_residuals
from understanding.mixed.marginal import Optimum, maximum
from understanding.mixed.shared import RandomEffectsFit
from understanding.mixed.terms import RandomDesign
from understanding.mixed.training import Training
from understanding.mixed.uncertainty import Uncertainty
from understanding.mixed.working import Working
from understanding.problems import Problem, unconverged

# What predictions and tables need of the rows. It is computed on first use, or before the rows are let go.
_KEPT = ("uncertainty", "formula_loglik", "loglik", "null", "infinite", "problems", "error_notes")


@dataclass(frozen=True, eq=False, repr=False)
class MixedEstimates(RandomEffectsFit):
    """`parameters` are the coefficients, then in a generalised model theta, on which the population's mean depends."""

    learnt: Learnt
    search: tuple[Training, Optimum] | None = None

    def without_rows(self) -> Self:
        fit = super().without_rows()
        vars(fit).update({name: getattr(self, name) for name in _KEPT}, search=None)
        return fit

    @property
    def _search(self) -> tuple[Training, Optimum]:
        _ = self.design.batch  # which says so if the rows are gone
        assert self.search is not None
        return self.search

    @property
    def random(self) -> RandomDesign:
        return self.learnt.random

    @property
    def training(self) -> Training:
        return self._search[0]

    @property
    def optimum(self) -> Optimum:
        return self._search[1]

    @cached_property
    def working(self) -> Working:
        return Working(self.training, self.optimum.point)

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty.of(self.training, self.optimum.point)

    # Estimates.

    @property
    def family(self) -> GlmFamily:
        return self.learnt.family

    @property
    def converged(self) -> bool:
        return self.learnt.converged

    @property
    def dispersion(self) -> float:
        """The residual variance of a gaussian model, or the gamma's dispersion; 1 where the family fixes it."""
        return self.learnt.dispersion

    @property
    def sigma(self) -> float:
        """The square root of `dispersion`: for the gaussian, the residual standard deviation."""
        return self.dispersion**0.5

    @cached_property
    def null(self) -> NullSpace:
        return self.training.basis.null

    @cached_property
    def infinite(self) -> Bools:
        return self.training.infinite

    @cached_property
    def undetermined(self) -> Bools:
        return np.pad(undetermined_columns(self.null, self.design.encoding), (0, self._further))

    @property
    def _further(self) -> int:
        return 0 if self.family.is_least_squares else len(self.learnt.theta)

    @property
    def parameters(self) -> Floats:
        return np.append(self.learnt.coefficients, self.learnt.theta[: self._further])

    @cached_property
    def covariance_root(self) -> Floats:
        coefficients, theta = np.vsplit(self.uncertainty.root, [self.learnt.to_design.shape[1]])
        return np.vstack([self.learnt.to_design @ coefficients, theta])

    @cached_property
    def estimates(self) -> Estimates:
        names, width = pd.Index(self.design.encoding.names), len(self.infinite)
        unknown = self.null.aliased | self.infinite | self.undetermined[:width]
        degrees, root = self.uncertainty.degrees(self.learnt.to_design), Root(self.covariance_root[:width])
        return Estimates(names, self.learnt.coefficients, root, degrees, unknown, np.zeros(width, dtype=bool))

    @property
    def _usual_root(self) -> Floats:
        """Of the coefficients' covariance as lme4 has it, which tests widen where the groups are few."""
        root = self.estimates.root.dense[:, : self.uncertainty.unadjusted.root.shape[1]]
        return np.where(self.estimates.unknown[:, None], np.nan, root)

    @property
    def coefficients(self) -> pd.DataFrame:
        table = self.estimates.table()
        return (
            table.assign(std_error=Root(self._usual_root).std_errors())
            if self.uncertainty.is_adjusted
            else table
        )

    def errors_for_tests(self) -> Floats:
        return np.asarray(self.estimates.table()["std_error"])

    @property
    def covariance(self) -> pd.DataFrame:
        root = self._usual_root
        return pd.DataFrame(root @ root.T, self.estimates.names, self.estimates.names)

    @property
    def linear_form(self) -> Floats:
        width = len(self.infinite)
        return np.pad(np.eye(width), [(0, 1), (0, self._further)])

    def degrees_of(self, combinations: Linear) -> Floats:
        return self.uncertainty.degrees(combinations[:, : len(self.infinite)] @ self.learnt.to_design)

    def without_error(self, combinations: Linear) -> Bools:
        return abs(combinations[:, : len(self.infinite)]) @ self.infinite > 0

    @property
    def reference_df(self) -> float:
        return float(np.min(self.estimates.df, initial=np.inf))

    # Likelihoods.

    @property
    def df(self) -> float:
        further = len(self.learnt.theta) + self.family.estimates_dispersion + len(self.family.shapes)
        return float((~self.null.aliased).sum() + further)

    @cached_property
    def rank(self) -> float:
        """The effective number of coefficients and effects."""
        return float(self.working.leverages.sum())

    @property
    def leverages(self) -> Floats:
        return self.working.leverages / (1 if self.design.counts is None else self.design.counts)

    @cached_property
    def formula_loglik(self) -> float:
        found = self.optimum
        if self.training.restricted:
            found = maximum(found.point.model.by_likelihood(), found.start)
        return -found.point.value / 2 if found.converged or not self.converged else np.nan

    @property
    def reml_criterion(self) -> float:
        """Minus twice the restricted log-likelihood, as R's lme4 prints it. Only a fit by REML has one."""
        if not self.training.restricted:
            raise NotOffered("This fit is by maximum likelihood, so it has no REML criterion.")
        change = np.linalg.slogdet(self.learnt.to_design[~self.null.aliased]).logabsdet
        return float(self.optimum.point.value - 2 * change)

    @cached_property
    def conditional(self) -> Conditional:
        loglik, df = self.working.conditional(self.uncertainty)
        return Conditional(loglik + self.loglik - self.formula_loglik, df)

    @property
    def unrankable(self) -> str:
        if self.family.name == "gamma" and self.target.weights_are == "precision":
            return "its weights are precisions, which a gamma regression's likelihood counts as rows"
        return super().unrankable

    @cached_property
    def _variance_parts(self) -> tuple[float, Floats, float]:
        return self.working.variance_parts(self.learnt)

    @property
    def icc_by_group(self) -> pd.Series:
        """Each grouping's part of `icc`, the intraclass correlation."""
        (_, groups, own), names = (
            self._variance_parts,
            [grouping.name for grouping in self.random.groupings],
        )
        return pd.Series(groups / (groups.sum() + own), names, name="icc")[list(self.groups)]

    @property
    def icc(self) -> float:
        return float(self.icc_by_group.sum())

    @property
    def r2_marginal(self) -> float:
        fixed, groups, own = self._variance_parts
        return float(fixed / (fixed + groups.sum() + own))

    @property
    def r2_conditional(self) -> float:
        return self.r2_marginal + (1 - self.r2_marginal) * self.icc

    # Predictions.

    def mean(self, predictors: Predictors) -> Floats:
        return Placed(self.learnt, predictors).mean()

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        """Over the population of groups, whichever groups the rows are in."""
        beta, theta = np.split(parameters, [len(self.learnt.coefficients)])
        eta = predictors.compact().times(beta) + (0.0 if predictors.offset is None else predictors.offset)
        if self.family.is_least_squares:
            return eta
        variance = quadratic(self.random.matrix(predictors), self.learnt.covariance_at(theta))
        return averaged(self.link, eta, np.maximum(variance, 0))

    @cached_property
    def eta(self) -> Floats:
        return self.working.eta

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted mean within its group, on the formula's scale."""
        return pd.Series(self.design.y - self.fitted_mean, index=self.design.data.index, name="residual")

    @cached_property
    def smear(self) -> Floats:
        """For `mean_at`: of the residuals and the groups' effects together."""
        if self.target.transform is None or not self.family.is_least_squares:
            return self.learnt.smear
        z, residuals = (
            self.random.matrix(self.design.predictors),
            stretched_residuals(self.training, self.training.rows, self.optimum.point),
        )
        spread = np.sqrt(np.maximum(quadratic(z, self.learnt.covariance), 0))
        rule = zip(*normal_grid(0.7, 10), strict=True)
        # A random slope can spread the logs so far that the mean over groups passes the largest number.
        with np.errstate(over="ignore"):
            return np.sum([share * self.design.smear(residuals + at * spread) for at, share in rule], axis=0)

    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        (predictors, complete), values = self.encode(data, unseen), np.full(len(data), np.nan)
        if predictors.n:
            values[complete] = Placed(self.learnt, predictors).restored(self.target.transform)
        return Predicted(values, predictors.unseen)

    def _placed(self, predictors: Predictors) -> Placed:
        return Placed(self.learnt, predictors, None if self.design.resampled else self.uncertainty)

    def _mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        """For the mean of the row's own group, which for a new group may be anywhere in the population."""
        placed = self._placed(predictors)
        margins = placed.margins(level, self.design.cases)
        return self.family.mean([placed.eta + np.outer([-1, 1], margins)])

    def mean_intervals(self, data: Dataset, level: float, unseen: Unseen) -> pd.DataFrame:
        (predictors, complete), bounds = self.encode(data, unseen), np.full((2, len(data)), np.nan)
        bounds[:, complete] = self._mean_bounds(predictors, level)
        bounds[:, self.undetermined_rows(data, unseen)] = np.nan
        if (transform := self.target.transform) is not None:
            bounds = np.sort(transform.restore(bounds, self.learnt.smear), axis=0)
        columns = {"estimate": self.predict_rows(data, unseen).values, "lower": bounds[0], "upper": bounds[1]}
        return pd.DataFrame(columns, index=data.index)

    def undetermined_rows(self, data: Dataset, unseen: Unseen) -> Bools:
        rows = super().undetermined_rows(data, unseen)
        if self.null or self.infinite.any():
            predictors, complete = self.encode(data, unseen)
            matrix = predictors.compact().linear()
            rows[complete] = self.null.affects(matrix) | (
                self.without_error(matrix) & (self.target.outcome == "number")
            )
        return rows

    def predictive(self, predictors: Predictors, weights: Floats) -> Distribution:
        return self._placed(predictors).predictive(weights)

    # What a reader must know.

    @cached_property
    def problems(self) -> tuple[str, ...]:
        if not self.converged:
            return (unconverged("Use fewer random slopes, or take the log of very skewed predictors."),)
        if (separation := self.training.separation) is None:
            return ()
        text = (
            f"Separation: {separation.rows:,} of {counted(self.design.n, 'row')} are fitted perfectly, so no finite "
            f"estimate exists for {self._named(self.infinite)}. Predictions that depend on those are bias-reduced, as "
            "by Firth's method. Merge or drop the levels or terms responsible."
        )
        return (Problem("separation", text),)

    def _named(self, columns: Bools) -> str:
        return listing(np.array(self.design.encoding.names)[columns])

    @property
    def _remarks(self) -> tuple[str, ...]:
        aliasing = [f"Aliased with earlier columns, so not estimated: {self._named(self.null.aliased)}."]
        return (*(aliasing if self.null else ()), *(boundary_notes(self.learnt) if self.converged else ()))

    @property
    def notes(self) -> tuple[str, ...]:
        notes = (*super().notes, *self._remarks, *self.error_notes)
        if np.isinf(self.family.held).any():
            notes += ("Within groups the counts vary no more than Poisson counts do, so theta is infinite.",)
        return notes

    @property
    def caveats(self) -> tuple[str, ...]:
        return (*super().caveats, *self._remarks)
