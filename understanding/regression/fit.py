"""A fitted regression, of any family and by any estimator."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from understanding.arrays import Floats
from understanding.design.batch import Batch
from understanding.display import Summary
from understanding.distributions.counts import NegativeBinomial
from understanding.distributions.tails import Test
from understanding.errors import NotOffered
from understanding.formula import Predictors
from understanding.inference import separated
from understanding.inference.anova import all_terms
from understanding.inference.intervals import WaldIntervals, class_bounds
from understanding.inference.testing import Tests
from understanding.parametric import ParametricFit
from understanding.regression import berkson, firth
from understanding.regression.printing import describe, details, goodness_of_fit


@dataclass(frozen=True, eq=False, repr=False)
class RegressionFit(Tests, WaldIntervals, ParametricFit):
    """A linear, generalised linear, multinomial or ordinal fit. Its statistics are R's.

    Print it for a summary. `coefficients` is the table of estimates, `anova` and `test` give tests, `effects`,
    `means` and `contrasts` interpret it, `checks` and `plot` diagnose it, and `predict` and `intervals` serve new
    rows. `loglik`, `aic` and `bic` include the Jacobian of a transformed response.
    """

    @cached_property
    def overall_test(self) -> Test | None:
        """All terms against none: F where the dispersion is estimated, otherwise the likelihood ratio.

        With robust errors it is Wald's.
        """
        return all_terms(self)

    @property
    def goodness_of_fit(self) -> dict[str, Test]:
        """The deviance and Pearson tests, each only where its chi-square distribution holds."""
        return goodness_of_fit(self)

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        if self.target.outcome == "classes":
            return class_bounds(self, predictors, level)
        return super().mean_bounds(predictors, level)

    @property
    def takes_parts(self) -> bool:
        return True

    @property
    def theta(self) -> float:
        """A negative binomial's variance is mean + mean^2 / theta. statsmodels' alpha is 1 / theta.

        As in MASS's glm.nb, AIC counts it, while errors, deviances and profiles hold it at its estimate.
        """
        if not isinstance(self.family, NegativeBinomial):
            raise NotOffered(f"Only a negative binomial fit has a theta, and this one is {self.family.name}.")
        return self.family.theta

    @cached_property
    def theta_std_error(self) -> float:
        """The standard error of a negative binomial's `theta`; NaN if that is infinite."""
        if np.isinf(theta := self.theta):
            return np.nan
        information = self.design.reduce(
            lambda rows: (
                rows.unit_weights @ NegativeBinomial.theta_information(rows.y, self.fitted_on(rows), theta)
            )
        )
        if self.target.weights_are != "sampling":
            return float(information**-0.5)

        def squared_scores(rows: Batch) -> float:
            inputs = [np.log([theta]), self.link.forward(self.fitted_on(rows))]
            [in_log, _] = self.family.released().derivatives(rows.y, inputs).score
            return float(np.sum((rows.unit_weights * in_log / theta) ** 2))

        return float(np.sqrt(self.design.reduce(squared_scores)) / information)

    @property
    def penalized_loglik(self) -> float:
        """Of Firth's method: loglik + log det(X'WX) / 2."""
        return firth.penalised_loglik(self)

    @property
    def chi2(self) -> float:
        """Of Berkson's method: the weighted sum of squares that the estimates minimise."""
        return berkson.chi_square(self)

    def to_statsmodels(self) -> Any:
        """The same fit as a statsmodels result, on the same rows, without aliased columns."""
        from understanding.regression.export import export

        return export(self)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = super().notes
        if self.maximum.infinite.any() and self.robust is None:
            given = "The p-value and interval of an infinite coefficient are the likelihood ratio's."
            notes += (
                given
                if separated.is_profiled(self)
                else "confint(names=...) bounds an infinite coefficient.",
            )
        if (
            self.target.weights_are == "sampling"
            and self.model.weights_are is None
            and self.design.in_memory
            and not (self.design.unit_weights % 1).any()
        ):
            notes += ("The weights are taken as a survey's. If they count rows, pass weights_are='counts'.",)
        if np.isinf(self.family.held).any():
            notes += (
                "The counts vary no more than Poisson counts do, so theta is infinite: this is the Poisson fit.",
            )
        return notes

    def summary(self) -> Summary:
        more: dict[str, object] = {}
        if isinstance(self.family, NegativeBinomial):
            theta = [self.theta, " (std. error ", self.theta_std_error, ")"]
            more["theta"] = theta if np.isfinite(self.theta) else "infinite"
        printed = describe(self, self.overall_test, more)
        return Summary(printed.title, [*printed.blocks, *details(self)])
