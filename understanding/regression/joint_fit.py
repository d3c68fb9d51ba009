"""A regression whose dispersion, shape or chance of a zero was estimated together with its mean."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from understanding.account import Account, Part, Statement, marked, regression_account
from understanding.arrays import Bools, Floats
from understanding.cores import runs
from understanding.display import Summary
from understanding.distributions.distribution import Distribution
from understanding.distributions.estimated import jointly_estimated
from understanding.distributions.jets import Jet
from understanding.distributions.joint import Joint
from understanding.distributions.tails import Test, critical_value
from understanding.errors import NotOffered, listing
from understanding.forecasting.forecaster import Forecaster
from understanding.formula import Predictors
from understanding.inference.anova import Tester, UntestableError
from understanding.inference.estimates import Estimates
from understanding.inference.linear import inputs_at
from understanding.linalg.root import Root
from understanding.problems import unconverged
from understanding.regression.fit import RegressionFit
from understanding.regression.limits import Limits, limits_of
from understanding.regression.printing import describe, details
from understanding.solvers.objective import in_parameters

_CELLS_AT_ONCE = 2_000_000
_DISPERSIONS = {
    "negative_binomial": "1 / theta",
    "beta": "1 / precision",
    "student_t": "scale²",
    "gaussian": "variance",
}
# The name and the power of a constant dispersion, as each family is usually reported.
_REPORTED_AS = {
    "negative_binomial": ("theta", -1.0),
    "beta": ("precision", -1.0),
    "student_t": ("scale", 0.5),
}


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(RegressionFit):
    """A zero-inflated, hurdle, Tweedie, beta or Student's t fit, or one with a formula for its dispersion.

    Standard errors allow for all that was estimated, and tests estimate it all again. Predictions and effects are
    of the response's overall mean.

    Attributes
    ----------
    coefficients : DataFrame
        With further parts it is indexed by (part, name). The parts are "mean", "zero" and "dispersion".
    shapes : DataFrame
        `estimate std_error lower upper` for the parameters that are the same in every row.
    deviance : float
        Minus twice the log-likelihood.
    null_deviance : float
        Minus twice the log-likelihood without the terms.
    r2 : float
        The likelihood-ratio R squared of Cox and Snell, which for least squares is the usual one.
    """

    @property
    def family(self) -> Joint:
        family = self.solution.family
        assert isinstance(family, Joint)
        return family

    @cached_property
    def estimates(self) -> Estimates:
        """The coefficients, then the shapes."""
        own = super().estimates
        is_shape = np.arange(len(own.values)) >= self.design.encoding.width
        return replace(own, unknown=np.where(is_shape, False, own.unknown | own.without_error))

    @property
    def coefficients(self) -> pd.DataFrame:
        table = self.estimates.table().iloc[: self.design.encoding.width]
        return table.set_axis(table.index.remove_unused_levels()) if self.family.parts else table

    @property
    def shapes(self) -> pd.DataFrame:
        base, width, rows = self.family.base, self.design.encoding.width, {}
        table, df = (
            self.estimates.table().iloc[width:],
            np.broadcast_to(self.estimates.df, len(self.parameters)),
        )
        for k, role in enumerate(self.family.shape_names):
            value, error = table["estimate"].iloc[k], table["std_error"].iloc[k]
            [at] = Jet.inputs([value + critical_value(df[width + k]) * np.array([0, -error, error])], 1)
            at.value[0] = value
            name, power = (role, 0.0) if role == base.extra else _REPORTED_AS.get(base.name, (role, 1.0))
            with np.errstate(over="ignore"):
                own = (at * power).exp() if power else base.extra_at(at)
            is_infinite = np.isnan(error) and own.value[0] > 1e3
            estimate = np.inf if is_infinite else own.value[0]
            rows[name] = [estimate, abs(own.first[0][0]) * error, *np.sort(own.value[1:])]
        return pd.DataFrame.from_dict(rows, "index", float, ["estimate", "std_error", "lower", "upper"])

    def _shape(self, name: str, column: str = "estimate") -> float:
        if name not in (shapes := self.shapes).index:
            raise NotOffered(
                f"This {self.family.name} fit has no single {name}. See its shapes and coefficients."
            )
        return float(shapes.loc[name, column])

    @property
    def theta(self) -> float:
        return self._shape("theta")

    @property
    def theta_std_error(self) -> float:
        """The standard error of a negative binomial's `theta`, allowing for all else that was estimated."""
        return self._shape("theta", "std_error")

    @property
    def power(self) -> float:
        """Tweedie's variance is the dispersion times the mean to this power."""
        return self._shape("power")

    @property
    def nu(self) -> float:
        """The degrees of freedom of Student's t."""
        return self._shape("nu")

    @property
    def dispersion(self) -> float:
        """The maximum-likelihood estimate, or NaN if it has a formula; 1 for counts."""
        if self.family.discrete or "dispersion" in self.family.parts:
            return 1.0 if self.family.discrete else np.nan
        name, power = _REPORTED_AS.get(self.family.name, ("dispersion", 1.0))
        return float(self._shape(name) ** (1 / power))

    @property
    def deviance(self) -> float:
        return self.solution.deviance

    @cached_property
    def null_deviance(self) -> float:
        return deviance if np.isfinite(deviance := self.solver().null.deviance) else np.nan

    @property
    def r2(self) -> float:
        cases = self.design.extent.weight if self.target.weights_are == "sampling" else self.n
        return float(-np.expm1(min(self.deviance - self.null_deviance, 0) / cases))

    @cached_property
    def overall_test(self) -> Test | None:
        """The terms of all parts against none: the likelihood ratio, or with robust errors Wald's."""
        df = (
            self.rank - self.family.free_shapes - sum(p.intercept for p in self.design.formula.parts.values())
        )
        if self.robust is None:
            return (
                Test(gain, df) if df > 0 and np.isfinite(gain := self.null_deviance - self.deviance) else None
            )
        try:
            return (tester := Tester(self)).between(tester.lacking(tuple(self.terms)))
        except UntestableError:
            return None

    @property
    def infinite_columns(self) -> Bools:
        """Where there are no extra zeros or no extra variance, the overall mean is still determined."""
        parts = np.repeat(self.family.parts or ("mean",), self.design.encoding.part_widths)
        matters = (parts == "mean") | ((parts == "zero") & (self.family.zeros == "hurdle"))
        return self.estimates.without_error[: len(parts)] & matters

    def eta_and_spread(self, predictors: Predictors) -> tuple[Floats, Floats]:
        """The link of the overall mean, and its standard error."""
        return self.link.forward(self.mean(predictors)), self.spread_under(predictors, self.error_root)

    def spread_under(self, predictors: Predictors, root: Root) -> Floats:
        """By the delta method."""
        family, encoding = self.family, self.design.encoding
        slopes, spread = (
            family.mean_slopes(inputs_at(family, predictors, self.parameters)),
            np.empty(predictors.n),
        )
        for rows in runs(predictors.n, _CELLS_AT_ONCE // len(self.parameters)):
            columns = predictors.take(rows).matrix().T
            [gradients] = in_parameters(family, columns, slopes[None, :, rows], encoding.part_widths)
            gradients = family.reported(gradients).T
            is_unknown = self.null.affects(gradients[:, : encoding.width]) | self.without_error(gradients)
            spread[rows] = np.where(is_unknown, np.nan, root.of(gradients).std_errors())
        return spread

    def predictive(self, predictors: Predictors, weights: Floats) -> Distribution:
        family, tempered = self.family, self.maximum.tempered
        inputs = inputs_at(family, predictors, self.parameters if tempered is None else tempered)
        spread = self.new_spread(predictors)
        return jointly_estimated(family, inputs, spread, weights, max(self.df_residual, 1) / self.n)

    def held_out_predictions(self) -> Floats:
        return Forecaster.held_out_predictions(self)

    def mean_df(self, predictors: Predictors) -> float:
        """An overall mean has none of its own, so it takes the fewest of any coefficient of the mean."""
        own = np.broadcast_to(self.estimates.df, len(self.parameters))[: self.design.encoding.part_widths[0]]
        return float(np.nanmin(own, initial=self.reference_df))

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        eta, spread = self.eta_and_spread(predictors)
        return self.link.inverse(
            eta + np.array([[-1], [1]]) * spread * critical_value(self.mean_df(predictors), level)
        )

    @property
    def eta(self) -> Floats:
        return self.inputs[self.family.free_shapes]

    @property
    def residuals(self) -> pd.Series:
        return pd.Series(self.design.y - self.fitted_mean, index=self.design.data.index, name="residual")

    @cached_property
    def _limits(self) -> Limits:
        return limits_of(self.family, self.estimates, self.inputs)

    @cached_property
    def problems(self) -> tuple[str, ...]:
        if not self.converged:
            return (unconverged("Give its parts fewer terms, or take the log of skewed ones."),)
        if self._limits.problems or not self.family.zeros:
            return self._limits.problems
        cause = (
            "rows with a zero do not hold the mean down. Look for a missing-value code in them, or take logs"
        )
        return tuple(self._runaway(cause))

    @property
    def notes(self) -> tuple[str, ...]:
        return (*super().notes, *self._limits.notes)

    @property
    def unrankable(self) -> str:
        return self._limits.unrankable or super().unrankable

    @property
    def account(self) -> Account:
        family, base = self.family, regression_account(self.family.base, self.target)
        ratio = "ratio of mean odds" if base.ratio == "odds ratio" else base.ratio
        mean = {
            "zero_inflation": "Mean, without the extra zeros",
            "hurdle": "Mean, before truncation at zero",
        }
        parts = {
            "mean": Part(
                mean.get(family.zeros or "", "Mean")
                if family.discrete
                else "Mean, if above zero"
                if family.zeros
                else "Mean",
                ratio,
            ),
            "zero": Part(f"Log odds of {'a' if family.zeros == 'hurdle' else 'an extra'} zero", "odds ratio"),
            "dispersion": Part(f"Log {_DISPERSIONS.get(family.base.name, 'dispersion')}", "ratio"),
        }
        formulas = self.design.formula.parts
        said = [
            Statement(f"The {parts[name].title[0].lower()}{parts[name].title[1:]} depended on {terms}")
            for name in family.parts[1:]
            if (terms := listing((marked(term.name) for term in formulas[name].terms), 25))
        ]
        return replace(
            super().account,
            method=family.title.removesuffix(family.name) + base.method,
            ratio=ratio,
            parts={name: parts[name] for name in family.parts},
            foot={name.capitalize(): value for name, value in self.shapes["estimate"].items()},
        ).adding(*said)

    def summary(self) -> Summary:
        facts: dict[str, object] = {
            str(name): "infinite"
            if np.isinf(value)
            else value
            if np.isnan(error)
            else [value, " (std. error ", error, ")"]
            for name, value, error in self.shapes[["estimate", "std_error"]].itertuples()
        }
        printed = describe(self, self.overall_test, facts)
        return Summary(printed.title, [*printed.blocks, *details(self)])
