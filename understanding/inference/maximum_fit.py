"""What fits at a maximum of the likelihood share: estimates, their covariance, and what can be wrong with them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.cores import runs
from understanding.data.dask_frames import is_dask_frame
from understanding.data.dataset import Data
from understanding.design import Batch
from understanding.distributions.likelihood import Inputs, Likelihood
from understanding.errors import TwoCulturesWarning, counted, listing
from understanding.formula import Encoding, Predictors, Unseen
from understanding.inference.estimates import EstimatedFit, Estimates
from understanding.inference.linear import LinearFit
from understanding.inference.maximum import Maximum
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root
from understanding.problems import Problem, unconverged
from understanding.solvers.solver import Solution

# A fitted mean so many times the largest response is no description of the data.
_RUNAWAY = 1e3
_CELLS_AT_ONCE = 2_000_000


def undetermined_columns(null: NullSpace, encoding: Encoding) -> Bools:
    """The columns whose coefficients depend on an arbitrary choice of aliased columns.

    That choice arises where only some of a term's columns are aliased. A term that is aliased as a whole is simply
    not in the model.
    """
    partly = np.zeros(len(null.aliased), dtype=bool)
    for columns in encoding.slices.values() if len(null.dependent) else ():
        partly[columns] = null.aliased[columns] & ~null.aliased[columns].all()
    return null.involved_with(partly) & ~null.aliased if partly.any() else partly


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
    def fitted_mean(self) -> Floats:
        return self.family.mean(self.inputs)

    def mean(self, predictors: Predictors) -> Floats:
        return self.mean_at(predictors, self.link_coefficients())

    def link_coefficients(self) -> Floats:
        return self.parameters if self.maximum.tempered is None else self.maximum.tempered

    def fitted_on(self, rows: Batch) -> Floats:
        return (
            self.fitted_mean if rows is self.design.source else self.mean_at(rows.predictors, self.parameters)
        )

    @cached_property
    def undetermined(self) -> Bools:
        return self.maximum.of_columns(undetermined_columns(self.null, self.design.encoding))

    @cached_property
    def is_exact(self) -> bool:
        if not self.family.estimates_dispersion or self.df_residual <= 0:
            return self.family.estimates_dispersion
        if self.family.is_least_squares:
            # The residual sum of squares usually settles it, without a pass over the rows.
            low, high, weight, _ = self.design.extent
            if self.solution.deviance > (1e-6 * max(-low, high)) ** 2 * weight:
                return False
        error, size = self._largest[:2]
        # Pearson's statistic, since the deviance of most families cancels to rounding error far above 0.
        return bool(
            error <= 4e-16 * size
            or (error <= 1e-11 * size and self.pearson_chi2 <= 1e-23 * self.null_deviance)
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
    def deviance_unit(self) -> float:
        """What takes the deviance and the information to the likelihood's scale."""
        return self.dispersion if self.family.estimates_dispersion else 1.0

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
        return self.solution.root * np.sqrt(self.deviance_unit)

    @cached_property
    def estimates(self) -> Estimates:
        maximum, degrees = self.maximum, self.sandwich and self.sandwich.degrees
        return Estimates(
            self.family.names(self.design.encoding.names),
            self.parameters,
            self.solver_root.of(maximum.to_parameters),
            degrees.of_each(self.unscaled_root) if degrees else self.reference_df,
            maximum.aliased | maximum.infinite | self.undetermined,
            self.solution.without_error(maximum.to_parameters),
        )

    @cached_property
    def covariance_root(self) -> Floats:
        return self.estimates.root.toarray()

    @property
    def error_root(self) -> Root:
        return self.estimates.root

    def without_error(self, combinations: Linear) -> Bools:
        if not self.solution.flat:
            return super().without_error(combinations)
        return self.solution.without_error(combinations @ self.maximum.to_parameters)

    @property
    def coefficients(self) -> pd.DataFrame:
        table = self.estimates.table()
        return table.assign(statistic=np.nan, p_value=np.nan) if self.is_exact else table

    def predict(self, new: Data | None = None, *, unseen: Unseen = "error") -> Any:
        if self.null and new is not None and not is_dask_frame(new):
            new = self.rows_to_predict(new)
            predictors = self.encode(new, unseen)[0]
            # An unseen level's row has an entry for every level.
            length = _CELLS_AT_ONCE // len(self.null.aliased) if predictors.unseen else predictors.n
            rows = (predictors.take(some).compact().linear() for some in runs(predictors.n, max(length, 1)))
            if count := sum(int(self.null.affects(some).sum()) for some in rows):
                warnings.warn(
                    f"The training data do not determine the prediction for {counted(count, 'row')}: it depends on "
                    f"{self._named(self.null.aliased)}, aliased in the fit and taken as 0.",
                    TwoCulturesWarning,
                    stacklevel=2,
                )
        return super().predict(new, unseen=unseen)

    def eta_and_spread(self, predictors: Predictors) -> tuple[Floats, Floats]:
        """The linear predictor and its standard error, which is NaN where the data do not determine it."""
        eta = predictors.compact().times(self.parameters)
        eta = eta if predictors.offset is None else eta + predictors.offset
        return eta, self.spread_under(predictors, self.estimates.root)

    def spread_under(self, predictors: Predictors, root: Root) -> Floats:
        matrix = predictors.compact()
        spread = np.sqrt(matrix.variances(root))
        if self.null or self.solution.flat:
            rows = matrix.linear()
            spread[self.null.affects(rows) | self.solution.without_error(rows @ self.maximum.to_design)] = (
                np.nan
            )
        return spread

    def _named(self, columns: Bools) -> str:
        return listing(np.array(self.design.encoding.names)[columns])

    @property
    def _aliasing(self) -> tuple[str, ...]:
        if not self.null:
            return ()
        note = f"Aliased with earlier columns, so not estimated: {self._named(self.null.aliased)}."
        if self.undetermined.any():
            names = listing(np.array(self.estimates.labels)[self.undetermined])
            return (f"{note} For that reason the data do not determine {names} either.",)
        shared = self.null.involved_with(self.null.aliased) & ~self.null.aliased
        shared[: self.design.formula.intercept] = False
        return (f"{note} Any effect of that is included in {self._named(shared)}." if shared.any() else note,)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*super().notes, *self._aliasing)

    @property
    def caveats(self) -> tuple[str, ...]:
        return (*super().caveats, *self._aliasing)

    def _runaway(self, cause: str) -> list[Problem]:
        _, response, mean = self._largest
        text = (
            f"Runaway means: some fitted means reach {mean:.2g}, where the largest response is {response:.3g}, "
            f"since {cause}."
        )
        return [Problem("runaway", text)] if mean > _RUNAWAY * response > 0 else []

    @cached_property
    def problems(self) -> tuple[str, ...]:
        solution, family = self.solution, self.family
        if not solution.converged:
            return (unconverged(self._way_to_converge),)
        found = []
        if solution.separation:
            found.append(Problem("separation", self._separation(solution.separation.rows)))
        elif solution.flat and not solution.boundary:
            names = listing(np.array(self.estimates.labels)[self.estimates.without_error])
            text = (
                f"Flat likelihood: a wide range of values of {names} fits equally well, so they have no standard "
                "errors. Take the log of very skewed predictors, or use fewer terms."
            )
            found.append(Problem("flat", text))
        if solution.boundary:
            found.append(Problem("boundary", self._boundary(solution.boundary)))
        elif family.outcome == "number" and not family.is_least_squares:
            found += self._runaway(
                f"the {family.name} likelihood hardly penalises a mean that is too large. Take the log of a skewed "
                "predictor, or use family='gamma'"
            )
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
        names, remedy = (
            listing(np.array(self.estimates.labels)[self.maximum.infinite]),
            "Merge or drop the levels or terms responsible",
        )
        if self.family.name == "binomial":
            remedy += ", or use method='firth'" if self.link.name == "logit" else ""
        found = f"{rows:,} of {counted(self.design.n, 'row')} are fitted perfectly"
        if self.target.outcome == "classes":
            found = "the terms rule out a class perfectly in some rows"
        return (
            f"Separation: {found}, so no finite estimate exists for {names}. Predictions that depend on those are "
            f"bias-reduced, as by Firth's method. {remedy}."
        )

    def _boundary(self, rows: int) -> str:
        what = "probability" if self.target.outcome == "event" else "mean"
        profile = "confint('profile') with covariance='model'" if self.robust else "confint()"
        return (
            f"Boundary: at the maximum the fitted {what} of {counted(rows, 'row')} is at the end of its range, which "
            f"the {self.link.name} link would let it pass. The estimates and the deviance hold, but standard errors, "
            f"p-values and Wald intervals do not, as they assume a maximum inside the range. Use {profile}, whose "
            f"profile keeps to the range, or link={self.family.links[0]!r} with effects()."
        )
