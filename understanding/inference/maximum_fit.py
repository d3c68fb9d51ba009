"""What fits at a maximum of the likelihood share: estimates, their covariance, and what can be wrong with them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.data.dask_frames import is_dask_frame
from understanding.data.dataset import Data
from understanding.design import Batch
from understanding.distributions.likelihood import Inputs, Likelihood
from understanding.errors import TwoCulturesWarning, counted, listing
from understanding.formula import Predictors, Unseen
from understanding.inference.estimates import EstimatedFit, Estimates
from understanding.inference.linear import LinearFit
from understanding.inference.maximum import Maximum
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Root
from understanding.problems import Problem
from understanding.solvers.solver import Solution

# A fitted mean so many times the largest response is no description of the data.
_RUNAWAY = 1e3


@dataclass(frozen=True, eq=False, repr=False)
class MaximumFit(LinearFit, EstimatedFit):
    """`precise` holds the training rows' inputs as the solver had them, which keeps digits that `parameters` lose."""

    maximum: Maximum
    precise: Inputs | None

    def without_rows(self) -> Self:
        fit = super().without_rows()
        vars(fit)["precise"] = None
        return fit

    @property
    def solution(self) -> Solution:
        return self.maximum.solution

    @property
    def family(self) -> Likelihood:
        return self.solution.family

    @property
    def parameters(self) -> Floats:
        return self.maximum.parameters

    @property
    def null(self) -> NullSpace:
        return self.maximum.null

    @property
    def converged(self) -> bool:
        return self.solution.converged

    @property
    def rank(self) -> float:
        return len(self.solution.beta)

    @cached_property
    def inputs(self) -> Inputs:
        return super().inputs if self.precise is None else self.precise

    @cached_property
    def fitted(self) -> Floats:
        return self.family.mean(self.inputs)

    @cached_property
    def is_exact(self) -> bool:
        if not self.family.estimates_dispersion or self.df_residual <= 0:
            return self.family.estimates_dispersion
        error, size = self._largest[:2]
        return bool(
            error <= 4e-16 * size or (error <= 1e-11 * size and self.deviance <= 1e-26 * self.null_deviance)
        )

    @cached_property
    def _largest(self) -> Floats:
        """The largest residual, response and fitted mean, in size."""

        def part(rows: Batch) -> Floats:
            fitted = self.fitted_on(rows)
            return np.array([np.abs(values).max() for values in (rows.y - fitted, rows.y, fitted)])

        return self.design.reduce(part, np.maximum)

    @cached_property
    def formula_loglik(self) -> float:
        return np.nan if self.is_exact else super().formula_loglik

    @property
    def model_df(self) -> float:
        """The degrees of freedom behind the dispersion: infinite where the family fixes it."""
        return self.df_residual if self.family.estimates_dispersion else np.inf

    @property
    def reference_df(self) -> float:
        return self.model_df

    @property
    def unscaled_root(self) -> Root:
        return self.maximum.unscaled_root

    @cached_property
    def solver_root(self) -> Root:
        """Of the covariance of the solution."""
        return self.solution.root * self.sigma

    @cached_property
    def estimates(self) -> Estimates:
        maximum = self.maximum
        return Estimates(
            self.family.names(self.design.encoding.names),
            self.parameters,
            self.solver_root.of(maximum.to_parameters),
            self.reference_df,
            maximum.aliased | maximum.infinite,
            self.solution.without_error(maximum.to_parameters),
        )

    @cached_property
    def covariance_root(self) -> Floats:
        return self.estimates.root.toarray()

    @property
    def coefficients(self) -> pd.DataFrame:
        table = self.estimates.table()
        return table.assign(statistic=np.nan, p_value=np.nan) if self.is_exact else table

    def predict(self, new: Data | None = None, *, unseen: Unseen = "error") -> Any:
        if self.null and new is not None and not is_dask_frame(new):
            new = self.rows_to_predict(new)
            if count := int(self.null.affects(self.encode(new, unseen)[0].compact().linear()).sum()):
                warnings.warn(
                    f"The training data do not determine the prediction for {counted(count, 'row')}: it depends on "
                    f"{self._named(self.null.aliased)}, aliased in the fit and taken as 0.",
                    TwoCulturesWarning,
                    stacklevel=2,
                )
        return super().predict(new, unseen=unseen)

    def eta_and_spread(self, predictors: Predictors) -> tuple[Floats, Floats]:
        """The linear predictor and its standard error, which is NaN where the data do not determine it."""
        matrix = predictors.compact()
        eta = matrix.times(self.parameters) + (0.0 if predictors.offset is None else predictors.offset)
        spread = np.sqrt(matrix.variances(self.estimates.root))
        if self.null or self.solution.flat:
            rows = matrix.linear()
            spread[self.null.affects(rows) | self.solution.without_error(rows @ self.maximum.to_design)] = (
                np.nan
            )
        return eta, spread

    def _named(self, columns: Bools) -> str:
        return listing(np.array(self.design.encoding.names)[columns])

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.null:
            return super().notes
        return (
            *super().notes,
            f"Aliased with earlier columns, so not estimated: {self._named(self.null.aliased)}.",
        )

    @cached_property
    def problems(self) -> tuple[str, ...]:
        solution, family = self.solution, self.family
        if not solution.converged:
            return (Problem("convergence", f"{_UNCONVERGED} {self._way_to_converge}"),)
        found = []
        if solution.separation:
            found.append(Problem("separation", self._separation(solution.separation.rows)))
        if solution.boundary:
            found.append(Problem("boundary", self._boundary(solution.boundary)))
        elif (
            family.outcome == "number"
            and not family.is_least_squares
            and self._largest[2] > _RUNAWAY * self._largest[1] > 0
        ):
            text = (
                f"Runaway means: some fitted means reach {self._largest[2]:.2g}, where the largest response is "
                f"{self._largest[1]:.3g}, since the {family.name} likelihood hardly penalises a mean that is too "
                "large. Take the log of a skewed predictor, or use family='gamma'."
            )
            found.append(Problem("runaway", text))
        if self.is_exact:
            text = (
                "The fit is exact, so nothing is left from which to estimate errors, tests or a likelihood."
            )
            found.append(Problem("exact", text))
        return tuple(found)

    @property
    def _way_to_converge(self) -> str:
        family = self.family
        if family.link.name != family.links[0]:
            return f"The {family.link.name} link may have no maximum on these rows; try link={family.links[0]!r}."
        if family.link.name not in family.concave:
            return f"The {family.name} likelihood may have no maximum on these rows; try another family."
        return "Take the log of very skewed predictors, merge rare levels, or use fewer terms."

    def _separation(self, rows: int) -> str:
        names = listing(np.array(self.estimates.labels)[self.maximum.infinite])
        if self.target.outcome == "classes":
            return (
                "Separation: the terms rule out a class perfectly in some rows, so no finite estimate exists for "
                f"{names}. Merge or drop the classes, levels or terms responsible."
            )
        remedy = "Merge or drop the levels or terms responsible, or shrink with Ridge"
        remedy += " or method='firth'." if self.target.outcome == "event" else "."
        return (
            f"Separation: {rows:,} of {counted(self.n, 'row')} are predicted perfectly, so no finite estimate exists "
            f"for {names}. {remedy}"
        )

    def _boundary(self, rows: int) -> str:
        what = "probability" if self.target.outcome == "event" else "mean"
        return (
            f"Boundary: at the maximum the fitted {what} of {counted(rows, 'row')} is at the end of its range, which "
            f"the {self.link.name} link would let it pass. The estimates and the deviance hold, but standard errors, "
            "p-values and Wald intervals do not, as they assume a maximum inside the range. Use confint(), whose "
            f"profile keeps to the range, or link={self.family.links[0]!r} with effects()."
        )


_UNCONVERGED = "The fit did not converge, so its numbers are not those of the maximum likelihood."
