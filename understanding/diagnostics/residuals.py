"""A fit's residuals on some of its rows, and the algebra that the checks share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, Factor
from understanding.design.sampling import predictors_on, sample_rows
from understanding.design.weights import MOST_CASES
from understanding.diagnostics.results import NotApplicable
from understanding.display.row_names import name_rows
from understanding.distributions.glm import GlmFamily
from understanding.distributions.predictive import Predictive
from understanding.formula import Predictors
from understanding.inference.estimates import EstimatedFit
from understanding.linalg.blocks import Block, LocalBlocks, gathered
from understanding.linalg.conditioning import Basis, condition
from understanding.linalg.root import Root

# So many rows show any departure that is large enough to matter.
SAMPLE = 20_000
_TAIL = 1e-15


@dataclass(frozen=True, eq=False)
class Residuals:
    """`rows` are positions among the training rows; None means all of them.

    A row of a frequency table stands for one of its cases each time that it is named.
    """

    fit: EstimatedFit
    rows: Ints | None = None
    seed: int = 0

    @classmethod
    def of_cases(cls, fit: EstimatedFit, most: int | None = None, seed: int = 0) -> Residuals:
        """Of all cases, or of a fixed sample of `most`."""
        if (counts := fit.design.counts) is None:
            return cls(fit, None if most is None else sample_rows(fit.n, most), seed)
        if fit.n > (most := most or MOST_CASES):
            counts = np.random.default_rng(0).multinomial(most, counts / counts.sum()).astype(float)
        return cls(fit, np.repeat(np.arange(len(counts)), counts.astype(np.intp)), seed)

    @property
    def is_sampled(self) -> bool:
        return self.n < self.fit.n

    def on_rows(self, values: Any) -> Any:
        return values if self.rows is None else values[self.rows]

    @property
    def n(self) -> int:
        return len(self.y)

    @cached_property
    def y(self) -> Floats:
        return self.on_rows(self.fit.design.y)

    @cached_property
    def mean(self) -> Floats:
        return self.on_rows(self.fit.fitted_mean)

    @cached_property
    def weights(self) -> Floats:
        """Of one case each. The scale of sampling weights is arbitrary, so they are taken to average 1."""
        design = self.fit.design
        return self.on_rows(
            design.unit_weights / (self._case_weight if design.counts is None else design.counts)
        )

    @property
    def _case_weight(self) -> float:
        return self.fit.design.case_weight(self.fit.model.weights)

    @cached_property
    def predictors(self) -> Predictors:
        return predictors_on(self.fit.design.predictors, self.rows)

    def column(self, name: str) -> Column:
        return self.on_rows(self.fit.design.data[name])

    def in_table(self, position: int) -> int:
        """The row of the fit's table that a residual belongs to."""
        return position if self.rows is None else int(self.rows[position])

    def row_name(self, position: int) -> str:
        position = self.in_table(position)
        return name_rows(self.fit.design.data.index[[position]], self.fit.design.data.positions[[position]])

    @property
    def has_variance(self) -> bool:
        """Whether the family gives each row's variance from its mean."""
        return isinstance(self.fit.family, GlmFamily) and not self.fit.family.needs_joint

    @property
    def family(self) -> GlmFamily:
        if not isinstance(family := self.fit.family, GlmFamily) or not self.has_variance:
            raise NotApplicable(f"not defined for this {family.name} fit")
        return family

    @property
    def is_by_class(self) -> bool:
        """Whether each row records one class, so that its weight counts such rows."""
        return bool(self.fit.target.classes)

    @cached_property
    def eta(self) -> Floats:
        return self.on_rows(self.fit.eta)

    @cached_property
    def information(self) -> Floats:
        """The working weights; or the rows' own, for a family that has none."""
        if not self.has_variance:
            return self.weights
        return self.weights * self.family.information_at(self.eta)

    @cached_property
    def pearson(self) -> Floats:
        variance = np.maximum(self.family.variance(self.mean), 1e-300)
        return (self.y - self.mean) * np.sqrt(self.weights / variance)

    @cached_property
    def working(self) -> Floats:
        """Pearson residuals, signed as eta is, less what the design's columns explain of them.

        That part is nothing at the maximum likelihood. Removing it keeps tests valid for a penalised fit, and
        on a sample of the rows.
        """
        signed = self.pearson * np.copysign(1, self.fit.link.derivative(self.eta))
        return self.unexplained(signed)

    @cached_property
    def unit_deviance(self) -> Floats:
        return np.maximum(self.weights * self.family.deviance_at(self.y, self.eta), 0)

    @cached_property
    def rank(self) -> float:
        """The (effective) number of parameters in the mean."""
        return self.fit.rank

    @property
    def df_residual(self) -> float:
        return self.fit.n - self.rank

    @cached_property
    def dispersion(self) -> float:
        return self.pearson_dispersion if self.family.estimates_dispersion else 1.0

    @cached_property
    def pearson_dispersion(self) -> float:
        whole = self if self.rows is None else replace(self, rows=None)
        return self.fit.design.batch.total(whole.pearson**2) / self.df_residual

    def _require_tall(self) -> None:
        if self.predictors.encoding.width >= self.fit.n:
            raise NotApplicable("the design has at least as many columns as rows")

    def conditioned(self, weights: Floats | None, *, constant: bool = False) -> Basis:
        """The design under some weights. `constant` puts an intercept first if the formula has none."""
        self._require_tall()
        columns, intercept = self.predictors.matrix().T, self.fit.design.formula.intercept
        if constant and not intercept:
            columns = np.vstack([np.ones(self.n), columns])
        if not len(columns):
            raise NotApplicable("the formula has no coefficients")
        return condition(LocalBlocks.dense(columns, self.y, weights), intercept or constant)

    @cached_property
    def basis(self) -> Basis:
        return self.conditioned(self.information)

    @cached_property
    def directions(self) -> Floats:
        """Orthonormal rows that span the design under the working weights."""
        return orthonormal(self.basis)

    def unexplained(self, values: Floats) -> Floats:
        return values - (values @ self.directions.T) @ self.directions

    @cached_property
    def leverage(self) -> Floats:
        """The hat values, with the penalty where the fit has one."""
        if not self.has_variance:
            raise NotApplicable(f"a {self.fit.family.name} fit has no single residual for each row")
        self._require_tall()
        if (own := self.fit.leverages) is not None:
            return self.on_rows(own)
        if (root := self.fit.unscaled_root) is not None:
            return np.minimum(self._precision_shares(root) * self._case_weight, 1)
        # A posterior's covariance gives them up to a factor, which their known sum settles.
        root = Root(self.fit.covariance_root[: self.fit.design.encoding.width])
        average = Residuals.of_cases(self.fit, SAMPLE)._precision_shares(root).mean()
        return np.minimum(self._precision_shares(root) * (self.rank / self.fit.n / average), 1)

    def _precision_shares(self, root: Root) -> Floats:
        return self.information * self.predictors.compact().variances(root)

    @cached_property
    def standardised(self) -> Floats:
        """Pearson residuals of unit variance. NaN for a row that the fit must pass through."""
        free = np.where(self.leverage < 1 - 1e-9, 1 - self.leverage, np.nan)
        return self.pearson / np.sqrt(self.dispersion * free)

    @cached_property
    def quantile(self) -> Floats:
        """Dunn and Smyth's residuals, standard normal under the model. Those of a discrete family are random."""
        uniform = np.random.default_rng(self.seed).random(self.n)
        is_classes, size = (
            self.fit.target.outcome == "classes",
            self.weights if self.trials is None else self.trials,
        )
        family = self.fit.family if is_classes else self.family
        is_count = is_classes or (family.discrete and self.trials is None and not self.is_of_rates)
        predictive = Predictive.at(family, self.mean, 1.0 if is_count else self.dispersion / size)
        below = predictive.cdf(self.y)
        if family.discrete:
            below += uniform * (predictive.below(self.y) - below)
        return ndtri(np.clip(below, _TAIL, 1 - _TAIL))

    @cached_property
    def trials(self) -> Floats | None:
        """Each row's number of trials, for an event."""
        if self.fit.target.outcome != "event":
            return None
        if (trials := self.fit.design.response.trials) is not None:
            return self.on_rows(trials)
        return np.ones(self.n) if self.is_by_class else self.weights

    @property
    def is_of_rates(self) -> bool:
        return self.fit.target.weights_are == "exposure"

    @property
    def has_weighted_counts(self) -> bool:
        """Whether weights, other than trials or exposures, leave the counts without a known distribution."""
        is_weighted = np.any(self.weights != (1 if self.trials is None else self.trials))
        return bool(self.family.discrete and is_weighted and not self.is_by_class and not self.is_of_rates)

    @cached_property
    def patterns(self) -> Ints:
        """A code that rows share when they have the same value of every predictor."""
        codes = np.zeros(self.n, dtype=np.intp)
        for name in dict.fromkeys(
            name for used in self.fit.design.formula.variables for name in used.columns
        ):
            values = codes_of(self.column(name))
            codes = pd.factorize(codes * (values.max() + 1) + values)[0]
            if codes.max() == self.n - 1:
                break
        return codes

    @cached_property
    def clusters(self) -> Ints | None:
        """Each row's independent unit, if the fit was set up for robust errors: its group, or else the row itself."""
        if (groups := self.fit.model.grouping) is not None:
            return codes_of(self.column(groups))
        return np.arange(self.n) if self.fit.robust and not self.fit.rejected_variance else None

    @property
    def in_regression(self) -> str:
        """What follows the advice of a setting that only `Regression` has."""
        return "" if self.fit.takes_parts else ", in a Regression"

    def require_independent(self) -> None:
        if (groups := self.fit.model.grouping) is not None:
            raise NotApplicable(f"needs independent rows, and these are grouped by {groups}")
        self.require_unsampled()

    def require_unsampled(self) -> None:
        if self.fit.target.weights_are == "sampling":
            raise NotApplicable("needs a simple random sample, and these rows have sampling weights")


def codes_of(column: Column) -> Ints:
    return pd.factorize(column.codes if isinstance(column, Factor) else column)[0]


def orthonormal(basis: Basis) -> Floats:
    def whiten(block: Block) -> Floats:
        return basis.whitener @ block.matrix.columns() * np.sqrt(block.unit_weights)

    return gathered(basis.blocks, whiten)
