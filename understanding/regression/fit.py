"""A fitted linear or generalised linear model. Its statistics are R's, and each is computed on first use."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.absent import absent
from understanding.design import Design
from understanding.display import Summary
from understanding.distributions.families import GlmFamily
from understanding.distributions.tails import Test, critical_value
from understanding.errors import FitError, counted
from understanding.formula import Predictors
from understanding.inference import sandwich
from understanding.inference.deviances import deviance_at, loglik_at, null_deviance
from understanding.inference.maximum import LikelihoodFit
from understanding.inference.observation import observation_bounds
from understanding.linalg.conditioning import EXTENDED_PRECISION_CELLS, Basis, condition
from understanding.linalg.constraints import Constraint, Restricted
from understanding.model import Model
from understanding.row_intervals import RowIntervals
from understanding.solvers.negative_binomial import solve_with_theta
from understanding.solvers.objective import Problem, largest
from understanding.solvers.solver import Solution


@dataclass(frozen=True, eq=False, repr=False)
class GlmFit(RowIntervals, LikelihoodFit):
    """`eta` is the training rows' linear predictor."""

    family: GlmFamily
    eta: Floats

    @classmethod
    def of(
        cls, model: Model, design: Design, problem: Problem, basis: Basis, solution: Solution, **more: Any
    ) -> Self:
        estimates = basis.to_design @ solution.beta
        eta = problem.eta(solution.beta) if design.in_memory else absent(design.n)
        is_small = design.n * len(estimates) < EXTENDED_PRECISION_CELLS and not design.data.resampled
        if (
            design.in_memory
            and problem.is_least_squares
            and is_small
            and np.array_equal(solution.hessian, basis.gram)
        ):
            estimates, eta = _refine(design, basis, estimates)
        return cls(
            model,
            design,
            problem.link,
            estimates,
            solution,
            basis.to_design,
            basis.aliased,
            basis.null,
            problem.family,
            eta,
            **more,
        )

    @property
    def df(self) -> float:
        return (
            np.nan if self.family.quasi else self.rank + self.family.estimates_dispersion + self.family.shapes
        )

    @property
    def df_residual(self) -> float:
        return self.n - self.rank

    @property
    def model_df(self) -> float:
        return self.df_residual if self.family.estimates_dispersion else np.inf

    @property
    def is_least_squares(self) -> bool:
        return self.link.name == self.family.canonical == "identity"

    @cached_property
    def fitted(self) -> Floats:
        return self.link.inverse(self.eta)

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted mean, on the formula's scale."""
        return pd.Series(self.design.y - self.fitted, index=self.design.data.index, name="residual")

    def eta_on(self, rows: Design) -> Floats:
        return self.eta if rows is self.design else self.eta_at(rows.predictors, self.estimates)

    @cached_property
    def deviance(self) -> float:
        return deviance_at(self.design, self.family, self.link, self.eta_on)

    @cached_property
    def null_deviance(self) -> float:
        return null_deviance(self.design, self.family, self.link)

    @cached_property
    def pearson_chi2(self) -> float:
        def part(rows: Design) -> Floats:
            fitted = self.fitted_on(rows)
            return rows.unit_weights @ (
                (rows.y - fitted) ** 2 / np.maximum(self.family.variance(fitted), 1e-300)
            )

        return float(self.design.reduce(part))

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 where the family fixes it."""
        if not self.family.estimates_dispersion:
            return 1.0
        return self.pearson_chi2 / self.df_residual if self.df_residual > 0 else np.nan

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.dispersion))

    @cached_property
    def formula_loglik(self) -> float:
        return (
            np.nan
            if self.family.quasi or self.is_exact
            else loglik_at(self.design, self.family, self.deviance)
        )

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding, so that no dispersion can be estimated."""
        if not self.family.estimates_dispersion or self.df_residual <= 0:
            return self.family.estimates_dispersion
        sizes: Floats = self.design.reduce(
            lambda rows: np.array([np.abs(rows.y - self.fitted_on(rows)).max(), np.abs(rows.y).max()]),
            largest,
        )
        is_tiny = sizes[0] <= 1e-11 * sizes[1] and self.deviance <= 1e-26 * self.null_deviance
        return bool(sizes[0] <= 4e-16 * sizes[1] or is_tiny)

    @property
    def r2(self) -> float:
        """The share of the null deviance that the terms explain: for least squares, the usual R squared."""
        varies = self.design.extent.high > self.design.extent.low
        explains = self.null_deviance > 0 and (varies or not self.design.formula.intercept)
        return 1 - self.deviance / self.null_deviance if explains else np.nan

    @property
    def adj_r2(self) -> float:
        spare = self.df_residual
        return 1 - (1 - self.r2) * (self.n - self.design.formula.intercept) / spare if spare > 0 else np.nan

    @property
    def overall_test(self) -> Test | None:
        """All terms against none: F where the dispersion is estimated, otherwise the likelihood ratio.

        With robust errors it is Wald's.
        """
        from understanding.inference.anova import all_terms

        if self.robust:
            return all_terms(self)
        df, gain = self.rank - self.design.formula.intercept, self.null_deviance - self.deviance
        if df <= 0 or not np.isfinite(gain) or self.is_exact:
            return None
        return (
            Test(gain / df / self.dispersion, df, self.df_residual)
            if self.family.estimates_dispersion
            else Test(gain, df)
        )

    @property
    def goodness_of_fit(self) -> dict[str, Test]:
        """The deviance and Pearson tests, each only where its chi-square distribution holds."""
        from understanding.diagnostics import counts
        from understanding.diagnostics.residuals import Residuals
        from understanding.diagnostics.results import NotApplicable

        is_fixed = not self.family.estimates_dispersion and not self.family.shapes
        if not is_fixed or self.df_residual <= 0 or self.problems or not self.design.in_memory:
            return {}
        tests, residuals = {}, Residuals(self)
        for name, check in {"deviance": counts.deviance, "pearson": counts.pearson}.items():
            with suppress(NotApplicable):
                tests[name] = Test(*check(residuals)[:2])
        return tests

    def working(self, rows: Design | None = None) -> tuple[Floats, Floats]:
        """Each row's information about eta and its score, weighted, at unit dispersion."""
        rows = rows or self.design
        family, weights, eta = self.family, rows.unit_weights, self.eta_on(rows)
        return (
            weights * family.information(self.link, eta),
            weights * family.score(self.link, rows.y, eta),
        )

    def observed_meat(self, kind: str) -> sandwich.Meat:
        if self.design.in_memory:
            return sandwich.meat(kind, *self._whitened(self.design), self.groups, self.rank)
        from understanding.inference.partitioned import meat

        return meat(
            self.design, self._whitened, kind, self.model.grouping, self.unscaled_root.shape[1], self.rank
        )

    def _whitened(self, design: Design) -> tuple[Floats, Floats]:
        """Each row's scores, and the weighted rows, in coordinates where the information is the identity."""
        information, scores = self.working(design)
        rows = design.matrix() @ self.unscaled_root
        scores = rows * scores[:, None]
        rows *= np.sqrt(information)[:, None]
        return scores, rows

    def restrict(self, constraint: Constraint) -> Restricted:
        try:
            problem, solution = self.solve_within(constraint, self.family)
        except FitError:
            return Restricted(np.inf, converged=False)
        with np.errstate(all="ignore"):
            return Restricted(problem.deviance(solution.beta) - self.deviance, solution.converged)

    def solve_within(self, constraint: Constraint, family: GlmFamily) -> tuple[Problem, Solution]:
        """A GLM on the directions that the constraint leaves free, with the rest in its offset."""
        blocks = self.design.blocks().map(
            lambda block: replace(block, columns=self.to_design.T @ block.columns)
        )
        scale = np.sqrt(blocks.reduce(lambda block: np.vecdot(block.columns, block.columns)))
        span, origin = constraint.span(scale), constraint.nearest(np.zeros(len(scale)), np.diag(1 / scale))
        blocks = blocks.map(
            lambda block: replace(block, columns=span.T @ block.columns, offset=block.eta(origin))
        )
        problem = Problem(blocks, family, self.link)
        basis, start = condition(problem.blocks, False), None
        if self.converged and not self.solution.separation:
            nearest = constraint.nearest(self.solution.beta, self.solver_root)
            start = np.linalg.lstsq(basis.to_design, (nearest - origin) * scale**2 @ span)[0]
        problem, solution = solve_with_theta(problem.on(basis.blocks), basis, start)
        if start is not None and not solution.converged:
            return solve_with_theta(replace(problem, family=family), basis)
        return problem, solution

    def eta_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        eta = predictors.matrix() @ parameters
        return eta if predictors.offset is None else eta + predictors.offset

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.link.inverse(self.eta_at(predictors, parameters))

    def _eta_and_spread(self, predictors: Predictors) -> tuple[Floats, Floats]:
        """The standard error is NaN where aliasing or separation leaves the mean undetermined."""
        matrix = predictors.matrix()
        spread = np.linalg.norm(matrix @ self.covariance_root, axis=1)
        spread[self._undetermined(matrix)] = np.nan
        if self.solution.separation:
            spread[self.solution.separation.affects(matrix @ self.to_design)] = np.nan
        return self.eta_at(predictors, self.estimates), spread

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        eta, spread = self._eta_and_spread(predictors)
        ends = eta + np.array([[-1], [1]]) * spread * critical_value(self.reference_df, level)
        if not self.link.unitless and self.link.name != "identity":
            # A power link is monotone only on one side of zero.
            ends = np.where(ends * eta < 0, 0 * eta, ends)
        return self.link.inverse(ends)

    def observation_bounds(self, predictors: Predictors, weights: Floats, level: float) -> Floats:
        return observation_bounds(self, *self._eta_and_spread(predictors), weights, level)

    @property
    def problems(self) -> tuple[str, ...]:
        if separation := self.solution.separation:
            remedy = "Merge or drop the levels or terms responsible, or shrink with Ridge"
            remedy += " or method='firth'." if self.target.outcome == "event" else "."
            return (
                f"Separation: {separation.rows:,} of {counted(self.n, 'row')} are predicted perfectly, so no finite "
                f"estimate exists for {self._named(self.infinite)}. {remedy}",
            )
        if not self.converged:
            return (
                "The fit did not converge, so its numbers are not those of the maximum likelihood. "
                "The maximum may lie where a mean is impossible; try the family's default link.",
            )
        if self.is_exact:
            return (
                "The fit is exact, so nothing is left from which to estimate errors, tests or a likelihood.",
            )
        return ()

    def to_statsmodels(self) -> Any:
        from understanding.regression.export import export_glm

        return export_glm(self)

    def summary(self) -> Summary:
        from understanding.regression.describe import describe_glm

        return describe_glm(self)


def _refine(design: Design, basis: Basis, estimates: Floats) -> tuple[Floats, Floats]:
    """Refit residuals taken in extended precision, which restores the digits that cancellation costs."""
    matrix = design.matrix().astype(np.longdouble)
    offset = 0.0 if design.offset is None else design.offset
    precise = estimates.astype(np.longdouble)
    for _ in range(2):
        residuals = (design.y - (matrix @ precise + offset)) * design.unit_weights
        slope = (basis.to_design.T @ (residuals @ matrix)).astype(float)
        precise += basis.to_design @ (basis.whitener.T @ (basis.whitener @ slope))
    return precise.astype(float), (matrix @ precise + offset).astype(float)
