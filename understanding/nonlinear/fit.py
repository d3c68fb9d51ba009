"""A fitted nonlinear regression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from understanding.account import Account, Reference
from understanding.arrays import Bools, Floats
from understanding.data.dataset import Dataset
from understanding.diagnostics import Checks, checks, findings
from understanding.display import Block, Facts, Note, Plot, Summary, Text
from understanding.display.noted import NotedFrame
from understanding.distributions.distribution import Distribution, Student
from understanding.distributions.tails import LEVEL, Test, critical_value
from understanding.docstrings import documented
from understanding.errors import DataError, listing, require_choice
from understanding.fits import Predicted
from understanding.formula import Predictors, Unseen
from understanding.inference.anova import by_likelihood
from understanding.inference.describe import coefficient_table, likelihood_facts, notes_below, test_sentence
from understanding.inference.estimates import Estimates, Sandwich
from understanding.inference.hypotheses import Hypothesis
from understanding.inference.intervals import RowIntervals
from understanding.inference.linear import loglik_at
from understanding.linalg.root import Linear, Root, as_array
from understanding.nonlinear.curve import Curve
from understanding.nonlinear.linearised import CHECKERS, Uncertainty, lack_of_fit_test, linearise
from understanding.nonlinear.nested import NestedCurves
from understanding.nonlinear.profile import profiles
from understanding.nonlinear.solving import reproducing
from understanding.nonlinear.squares import Evaluation, Minimum, Squares
from understanding.parametric import ParametricFit
from understanding.problems import Problem
from understanding.regression.fit import RegressionFit
from understanding.regression.printing import details
from understanding.tolerances import TINY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BATES_WATTS = Reference(
    "Bates DM, Watts DG", 1988, "Nonlinear Regression Analysis and Its Applications", "Wiley"
)


@documented
@dataclass(frozen=True, eq=False, repr=False)
class NonlinearFit(NestedCurves, RowIntervals, ParametricFit):
    """A curve at its least sum of squares. Its statistics are those of R's nls.

    Attributes
    ----------
    coefficients : DataFrame
        `estimate std_error statistic p_value lower upper`, with Wald's intervals. A parameter that the data do not
        determine has no estimate, and one at its bound no error.
    deviance, sigma, r2 : float
        The weighted sum of squared residuals, their standard error, and the share of the variance explained.
    lack_of_fit : Test or None
        The F test against a free mean for each setting of the columns, if some settings are repeated.
    df_residual : float
        The rows less the parameters that the data determine.
    """

    curve: Curve
    minimum: Minimum
    bounds: tuple[Floats, Floats]
    asked: str | None
    remarks: tuple[str, ...]
    redundant: int

    takes_covariance = True

    @cached_property
    def names(self) -> pd.Index:
        by, factors = self.curve.by, self.design.encoding.factors
        return pd.Index(
            [
                f"{name}[{level}]" if name in by else name
                for name in self.curve.parameters
                for level in (factors[by[name]].levels if name in by else [None])
            ]
        )

    @property
    def parameters(self) -> Floats:
        return self.minimum.parameters

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return Evaluation(self.curve, predictors).mean(parameters)

    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        predicted = super().predict_rows(data, unseen)
        gaps = data.missing(self.design.formula.required).values()
        if (faulty := ~np.logical_or.reduce([np.isfinite(predicted.values), *gaps])).any():
            raise DataError(f"The fitted curve is infinite or undefined at {data.locate(faulty)}.")
        return predicted

    @property
    def _squares(self) -> Squares:
        design = self.design
        rows = Evaluation(self.curve, design.predictors)
        return Squares(rows, design.y, np.sqrt(design.unit_weights), *self.bounds)

    @cached_property
    def linearised(self) -> RegressionFit | None:
        """The regression on the derivatives at the estimates, if any parameter is free to move the curve."""
        return linearise(self.model, self.asked, self.design, self.names, self._squares, self.minimum)

    def tangent_at(self, means: Floats, start: pd.Series) -> RegressionFit | None:
        found = reproducing(self._squares, means, start.reindex(self.names).to_numpy(), self.parameters)
        covariance = self.asked if self.model.grouping else self.robust or "model"
        return found and linearise(self.model, covariance, self.design, self.names, self._squares, found)

    def regression(self, what: str) -> RegressionFit:
        if self.linearised is None or not self.converged:
            raise DataError(f"{self.model.label} has no {what}. {self.problems[0]}")
        return self.linearised

    @cached_property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty.of(self.linearised, self.minimum.kept, self.sigma, self.df_residual)

    @property
    def covariance_root(self) -> Floats:
        return self.uncertainty.root

    @property
    def unscaled_root(self) -> Root:
        return Root(self.uncertainty.unscaled_root)

    @property
    def sandwich(self) -> Sandwich | None:
        return self.uncertainty.sandwich

    @cached_property
    def estimates(self) -> Estimates:
        minimum, count = self.minimum, len(self.names)
        lacking = minimum.at_bound | (not minimum.converged or self.df_residual < 1)
        df = self.degrees_of(np.eye(count))
        return Estimates(
            self.names, self.parameters, Root(self.covariance_root), df, self.undetermined, lacking
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        table = self.estimates.table()
        return table.assign(statistic=np.nan, p_value=np.nan) if self.is_exact else table

    def without_error(self, combinations: Linear) -> Bools:
        """Those that change, beyond rounding and by a share of their error, where the fit does not."""
        rows, loose = as_array(combinations), self.minimum.loose.T
        moves, errors = np.abs(rows @ loose), self.error_root.of(rows).std_errors()[:, None]
        is_moved = (moves > 1e-2 * (np.abs(rows) @ np.abs(loose))) & (moves > 1e-2 * errors)
        return is_moved.any(axis=1) | (not self.converged)

    @property
    def undetermined(self) -> Bools:
        return self.minimum.undetermined

    @property
    def reference_df(self) -> float:
        return self.uncertainty.df

    @property
    def robust(self) -> str | None:
        return self.uncertainty.robust

    @property
    def errors(self) -> str:
        return self.uncertainty.errors

    @property
    def rejected_variance(self) -> str:
        return self.uncertainty.rejected_variance

    @property
    def error_notes(self) -> tuple[str, ...]:
        return self.uncertainty.notes

    @property
    def converged(self) -> bool:
        return self.minimum.converged

    @property
    def is_exact(self) -> bool:
        return self.minimum.is_exact or self.df_residual < 1

    @property
    def rank(self) -> float:
        return len(self.parameters) - self.redundant

    @property
    def df(self) -> float:
        return self.rank + 1

    @property
    def df_residual(self) -> float:
        return self.n - self.rank

    @property
    def deviance(self) -> float:
        return self.minimum.squares

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.deviance / self.df_residual)) if self.df_residual >= 1 else np.nan

    @cached_property
    def r2(self) -> float:
        y, weights = self.design.y, self.design.unit_weights
        total = float(weights @ (y - np.average(y, weights=weights)) ** 2)
        return 1 - self.deviance / total if total else np.nan

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted mean, on the formula's scale."""
        return pd.Series(self.design.y - self.fitted_mean, index=self.design.data.index, name="residual")

    @cached_property
    def formula_loglik(self) -> float:
        return np.nan if self.is_exact else loglik_at(self.design, self.family, self.deviance)

    @cached_property
    def lack_of_fit(self) -> Test | None:
        return lack_of_fit_test(self.regression("test")) if self._is_checked else None

    @property
    def _is_checked(self) -> bool:
        return bool(self.minimum.kept.any()) and self.converged and not self.is_exact

    def confint(
        self,
        method: Literal["profile", "wald"] | None = None,
        *,
        names: str | Sequence[str] | None = None,
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """Confidence intervals for the parameters.

        Parameters
        ----------
        method : {"profile", "wald"}, optional
            The default is the profile of the sum of squares, as in R; or Wald's where the errors are robust. An end
            is infinite if the profile never rises enough.
        names : str or list of str, optional
            Only these parameters.
        level

        Returns
        -------
        DataFrame
            `estimate lower upper` for each parameter.
        """
        require_choice("method", method, (None, "profile", "wald"))
        chosen = list(self.names) if names is None else [names] if isinstance(names, str) else list(names)
        for name in chosen:
            require_choice("parameter", name, self.names)
        method, table, notes = (
            method or ("wald" if self.robust else "profile"),
            self.coefficients,
            self.caveats,
        )
        margins = (
            np.array([[-1], [1]]) * critical_value(self.estimates.df, level) * table["std_error"].to_numpy()
        )
        bounds = np.clip(self.parameters + margins, *self.bounds)
        wanted = self.names.isin(chosen)
        if method == "profile" and self.converged and not self.is_exact:
            if self.robust:
                warned = by_likelihood(self.regression("profile"), "A profile", "method='wald'")[1]
                notes = (*warned, *self.problems)
            bounds = profiles(
                self._squares, self.minimum, wanted & ~self.undetermined, margins[1], self.df_residual, level
            )
            if (failed := np.isnan(bounds).any(axis=0) & wanted & ~self.undetermined).any():
                notes += (
                    f"The profile of {listing(self.names[failed])} could not be followed to both ends.",
                )
        result = table[["estimate"]].assign(lower=bounds[0], upper=bounds[1])
        return NotedFrame.of(
            result[wanted], f"{100 * level:g}% intervals ({method.replace('wald', 'Wald')})", notes
        )

    def test(self, *hypotheses: str) -> Hypothesis:
        """Wald's joint test of linear equations in the parameters, such as ``"top[a] = top[b]"``.

        Parameters
        ----------
        *hypotheses : str
            The equations, in the parameters' names as they print.

        Returns
        -------
        Hypothesis
            With `statistic`, `df`, `p_value`, and `estimates` for each equation.
        """
        tested = self.regression("tests").test(*hypotheses)
        return replace(tested, notes=(*tested.notes, *self.problems))

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        """By the delta method."""
        jacobian = Evaluation(self.curve, predictors).jacobian(self.parameters)
        margin = self.error_root.of(jacobian).std_errors() * critical_value(self.degrees_of(jacobian), level)
        return self.mean(predictors) + np.array([[-1], [1]]) * np.where(
            self.without_error(jacobian), np.nan, margin
        )

    def predictive(self, predictors: Predictors, weights: Floats) -> Distribution:
        jacobian = Evaluation(self.curve, predictors).jacobian(self.parameters)
        if self.target.weights_are == "sampling":
            # Their scale is arbitrary, and a new row has the average one.
            weights = weights * self.design.extent.weight / self.n
        scale = self.sigma * np.sqrt(np.nan_to_num(self.unscaled_root.of(jacobian).variances()) + 1 / weights)
        return Student(self.mean(predictors), np.maximum(scale, TINY), self.df_residual)

    def checks(self, *, order: str | None = None, seed: int = 0) -> Checks:
        """Test the curve's shape, and the scatter about it.

        Parameters
        ----------
        order
        seed for residuals

        Returns
        -------
        Checks
            A DataFrame with a row for each test, its `grade` and a `finding`.
        """
        found = checks(self.regression("checks"), order=order, seed=seed, own=CHECKERS)
        return found.of(found, found.title, (*found.notes, *self.problems), left_out=found.left_out)

    def plot(self, *, seed: int = 0) -> Figure:
        """Draw the diagnostic panels of the residuals. For the curve itself, see `plot_curve`.

        Parameters
        ----------
        seed for residuals

        Returns
        -------
        matplotlib.figure.Figure
            The panels of a regression's ``plot``.
        """
        return self.regression("diagnostic panels").plot(seed=seed)

    def vif(self) -> pd.DataFrame:
        """The variance inflation factors of the curve's derivatives in its parameters."""
        return self.regression("variance inflation factors").vif()

    def influence(self) -> pd.DataFrame:
        """Each row's `leverage`, `standardised` and `studentised` residual, and `cooks_distance`, to first order."""
        return self.regression("measures of influence").influence()

    def plot_curve(
        self, variable: str | None = None, *, level: float = LEVEL, log: bool | None = None
    ) -> Figure:
        """The rows and the curve, with its confidence band and its prediction band.

        Parameters
        ----------
        variable : str, optional
            The column along the axis; by default the curve's first number. Other numbers are held at their medians,
            and each level of a factor has its own curve.
        level
        log : bool, optional
            Whether the axis is logarithmic. By default it is where that spreads the rows far more evenly.

        Returns
        -------
        matplotlib.figure.Figure
            One panel.
        """
        from understanding.nonlinear.figures import curve_figure

        return curve_figure(self, variable, level, log)

    @cached_property
    def problems(self) -> tuple[str, ...]:
        found = self.minimum.problems(self.names)
        if self.is_exact:
            found.append(
                Problem("exact", "The fit is exact, so nothing is left from which to estimate errors.")
            )
        return (*found, *(note for note in self.remarks if isinstance(note, Problem)))

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*super().notes, *self.remarks, *self.error_notes)))

    @property
    def account(self) -> Account:
        linear = self.linearised.account if self.linearised else Account("")
        return Account(
            f"the nonlinear curve {self.formula.partition('~')[2].strip()}",
            "least squares",
            (_BATES_WATTS,),
            errors=linear.errors,
            foot={"Residual SE": self.sigma},
            statements=linear.statements,
        )

    def summary(self) -> Summary:
        setting = {
            "rows": self.n,
            "columns": list(self.design.formula.predictors),
            "weights": self.weighting,
            "errors": self.robust and self.errors,
        }
        sigma = self.sigma / np.sqrt(self.design.case_weight(self.model.weights))
        quality = {"residual std. error": sigma, "R²": self.r2}
        blocks: list[Block] = [
            *(Text(caveat, lead=True) for caveat in self.design.rows.caveats),
            Facts({name: value for name, value in setting.items() if value is not None}),
            coefficient_table(self.coefficients, self.reference_df),
            Facts({name: value for name, value in quality.items() if np.isfinite(value)}),
            Facts(likelihood_facts(self)),
            *([test_sentence("Lack of fit: F", self.lack_of_fit)] if self.lack_of_fit else []),
            *map(Note, notes_below(self)),
            *map(Note, findings(self.regression("checks"), CHECKERS) if self._is_checked else ()),
            Plot(
                self.plot_curve, "The curve, with a 95% band for its mean. Any paler band is for a new row."
            ),
            *details(self),
        ]
        return Summary(self.model.label, blocks)
