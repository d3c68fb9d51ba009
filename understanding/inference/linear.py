"""What every fit of a family's linear predictors shares, however its coefficients were found."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from understanding.account import Account, regression_account
from understanding.arrays import Floats
from understanding.design import Batch, Design
from understanding.design.batch import block_of
from understanding.distributions.glm import GlmFamily
from understanding.distributions.likelihood import Inputs, Likelihood
from understanding.distributions.links import Link
from understanding.errors import NotOffered
from understanding.fits import FormulaFit
from understanding.formula import Predictors
from understanding.solvers.objective import inputs_of
from understanding.solvers.solver import Solver
from understanding.tolerances import EPSILON, TINY


def inputs_at(family: Likelihood, predictors: Predictors, parameters: Floats) -> Inputs:
    """The family's inputs, from parameters as they are reported."""
    return inputs_of(family, family.unreported(parameters), block_of(family, predictors))


def loglik_at(design: Design, family: Likelihood, deviance: float) -> float:
    """R's log-likelihood of a fit with this deviance; NaN if that leaves no dispersion."""
    if not isinstance(family, GlmFamily):
        return -deviance / 2
    dispersion = 1.0
    if family.estimates_dispersion:
        dispersion = deviance / (design.cases if family.weighs_precision else design.extent.weight)
    if not dispersion > 0:
        return np.nan
    saturated = design.reduce(lambda rows: family.saturated_loglik(rows.observed, dispersion).sum())
    return float(saturated - deviance / (2 * dispersion))


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(FormulaFit):
    """Its statistics are R's, and each is computed on first use, as sums over the rows wherever those are."""

    @property
    @abstractmethod
    def parameters(self) -> Floats:
        """A flat vector in the order of `coefficients`, with 0 for a column that has none."""

    @property
    @abstractmethod
    def rank(self) -> float: ...

    @property
    def link(self) -> Link:
        """The link function. Its `name` is such as "logit"."""
        return self.family.link

    @property
    def account(self) -> Account:
        name = "R²" if self.family.is_least_squares else "Deviance R²"
        foot = {name: self.r2} if self.design.has_rows else {}
        return regression_account(self.family, self.target).adding(foot=foot)

    @property
    def glm(self) -> GlmFamily:
        """The family, for what has a meaning only with one mean in each row."""
        if not isinstance(family := self.family, GlmFamily):
            raise NotOffered(f"A {family.name} fit has no single mean or residual for each row.")
        return family

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return self.family.mean(inputs_at(self.family, predictors, parameters))

    def mean(self, predictors: Predictors) -> Floats:
        return self.mean_at(predictors, self.parameters)

    def link_coefficients(self) -> Floats | None:
        return self.parameters

    @cached_property
    def inputs(self) -> Inputs:
        """Of the training rows."""
        return inputs_at(self.family, self.design.predictors, self.parameters)

    def inputs_on(self, rows: Batch) -> Inputs:
        return (
            self.inputs
            if rows is self.design.source
            else inputs_at(self.family, rows.predictors, self.parameters)
        )

    @property
    def eta(self) -> Floats:
        """The training rows' linear predictor."""
        return self.inputs[-1]

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted mean, on the formula's scale."""
        _ = self.glm
        return pd.Series(self.design.y - self.fitted_mean, index=self.design.data.index, name="residual")

    @property
    def df(self) -> float:
        family = self.family
        return np.nan if family.quasi else self.rank + family.estimates_dispersion + len(family.shapes)

    @property
    def df_residual(self) -> float:
        """The residual degrees of freedom, ``n - rank``."""
        return self.n - self.rank

    @cached_property
    def deviance(self) -> float:
        """The residual deviance: for least squares, the weighted sum of squared residuals.

        For classes it is minus twice the log-likelihood, as in R.
        """
        family = self.family
        with np.errstate(all="ignore"):
            total = self.design.reduce(
                lambda rows: rows.unit_weights @ family.deviance(rows.y, self.inputs_on(rows))
            )
        return max(float(total), 0.0)

    @cached_property
    def null_deviance(self) -> float:
        """The deviance with only the intercepts (if there are any) and the offset. NaN if no such fit exists."""
        # The solver's null model stops half a case short of the end of the range.
        if self.design.formula.intercept and self.design.is_all_at_end:
            return 0.0
        deviance = Solver.of(
            self.design.null_blocks(), self.family, self.design.formula.intercept
        ).null.deviance
        return max(deviance, 0.0) if np.isfinite(deviance) else np.nan

    @property
    def r2(self) -> float:
        """The share of the null deviance that the terms explain: for least squares, the usual R squared."""
        varies = self.design.extent.high > self.design.extent.low
        explains = self.null_deviance > 0 and (varies or not self.design.formula.intercept)
        share = 1 - self.deviance / self.null_deviance if explains else np.nan
        return 0.0 if abs(share) < 100 * EPSILON else share

    @property
    def adj_r2(self) -> float:
        """`r2`, adjusted for the number of coefficients."""
        left = self.df_residual
        return 1 - (1 - self.r2) * (self.n - self.design.formula.intercept) / left if left >= 1 else np.nan

    @cached_property
    def pearson_chi2(self) -> float:
        """The sum of the squared Pearson residuals."""
        family = self.glm

        def part(rows: Batch) -> Floats:
            mean = family.mean(self.inputs_on(rows))
            with np.errstate(over="ignore"):
                return (
                    rows.unit_weights
                    @ ((rows.y - mean) / np.sqrt(np.maximum(family.variance(mean), TINY))) ** 2
                )

        return float(self.design.reduce(part))

    @property
    def dispersion(self) -> float:
        """Pearson's estimate of the dispersion, ``pearson_chi2 / df_residual``; or 1 where the family fixes it."""
        if not self.family.estimates_dispersion:
            return 1.0
        return self.pearson_chi2 / self.df_residual if self.df_residual >= 1 else np.nan

    @property
    def sigma(self) -> float:
        """The square root of `dispersion`: for least squares, the residual standard deviation."""
        return float(np.sqrt(self.dispersion))

    @cached_property
    def formula_loglik(self) -> float:
        return np.nan if self.family.quasi else loglik_at(self.design, self.family, self.deviance)
