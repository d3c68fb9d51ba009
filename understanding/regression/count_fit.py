"""A fitted negative binomial regression."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from understanding.display import Summary
from understanding.distributions.families import NegativeBinomial
from understanding.distributions.tails import Test
from understanding.inference.deviances import loglik_at
from understanding.inference.maximum import TestKind
from understanding.linalg.constraints import Constraint, Restricted
from understanding.regression.fit import GlmFit
from understanding.solvers.negative_binomial import theta_derivatives


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomialFit(GlmFit):
    """As in MASS's glm.nb, AIC counts theta, while errors, deviances and profiles hold it at its estimate."""

    family: NegativeBinomial

    @property
    def theta(self) -> float:
        """The variance is mean + mean^2 / theta. statsmodels' alpha is 1 / theta."""
        assert self.family.theta is not None
        return self.family.theta

    @cached_property
    def theta_std_error(self) -> float:
        if np.isinf(self.theta):
            return np.nan
        _, information = self.design.reduce(
            lambda rows: theta_derivatives(rows.y, self.fitted_on(rows), rows.unit_weights, self.theta)
        )
        return float(information**-0.5)

    def refit(self, constraint: Constraint) -> Restricted:
        problem, solution = self.solve_within(constraint, replace(self.family, theta=None))
        other = loglik_at(self.design, problem.family, problem.deviance(solution.beta))
        return Restricted(2 * (self.formula_loglik - other), solution.converged)

    def anova(self, test: TestKind | None = None, *, refit_theta: bool = False) -> pd.DataFrame:
        """Type II tests, with theta held at its estimate as in car, or estimated again without each term."""
        from understanding.inference.anova import type_two

        return type_two(self, test, restrict=self.refit if refit_theta else None)

    @cached_property
    def overall_test(self) -> Test | None:
        """Theta is estimated again without the terms: held fixed, it would overstate the evidence."""
        from understanding.inference.anova import all_terms

        return all_terms(self)

    @property
    def notes(self) -> tuple[str, ...]:
        poisson = "The counts vary no more than Poisson counts do, so theta is infinite and this is the Poisson fit."
        return (*super().notes, *([poisson] if np.isinf(self.theta) else []))

    def summary(self) -> Summary:
        from understanding.regression.describe import describe_glm

        theta = [self.theta, " (std. error ", self.theta_std_error, ")"]
        return describe_glm(self, {"theta": theta if np.isfinite(self.theta) else "infinite"})
