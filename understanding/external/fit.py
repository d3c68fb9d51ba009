"""A fit by one of statsmodels' estimators."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from understanding.account import Account, Part, Reference, regression_account
from understanding.arrays import Bools, Floats
from understanding.data.dataset import Dataset
from understanding.design import Design
from understanding.design.specification import Specification
from understanding.display import Criterion, Facts, Note, Summary, Text
from understanding.distributions.distribution import Distribution
from understanding.distributions.estimated import with_estimation_error
from understanding.distributions.families import FAMILIES
from understanding.distributions.glm import GlmFamily
from understanding.distributions.likelihood import Likelihood
from understanding.distributions.links import LINKS
from understanding.distributions.tails import critical_value
from understanding.docstrings import documented
from understanding.errors import NotOffered, listing
from understanding.external.estimation import Estimation, Solved
from understanding.external.estimators import Estimator
from understanding.external.predicting import LARGEST_COUNT, Counts, Rows, stand_in
from understanding.formula import Predictors, Unseen
from understanding.inference.describe import coefficient_table, likelihood_facts, notes_below
from understanding.inference.estimates import Estimates
from understanding.inference.hypotheses import Hypothesis
from understanding.inference.intervals import RowIntervals
from understanding.inference.linear import loglik_at
from understanding.inference.robust import count_groups
from understanding.inference.wald import wald_hypothesis, wald_terms
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root, as_array
from understanding.parametric import EffectsFit
from understanding.problems import Problem, unconverged
from understanding.tolerances import TINY

_PARTS = {"hurdle": Part("Hurdle: log mean of the censored count"), "zero": Part("Extra zeros")}
_SEABOLD_PERKTOLD = Reference(
    "Seabold S, Perktold J",
    2010,
    "statsmodels: econometric and statistical modeling with Python",
    "Proceedings of the 9th Python in Science Conference, 92-96",
)
_NUDGE = 1e-4  # in standard errors
# statsmodels' names for the errors that trust the model.
_MODEL_BASED = {"nonrobust", "naive", "opg", "oim", "approx"}


class Specified(Specification, Protocol):
    """What a fit needs of its `Statsmodels`."""

    @property
    def class_name(self) -> str: ...
    @property
    def estimator(self) -> Estimator: ...
    @property
    def options(self) -> Mapping[str, Any] | None: ...
    def as_plain_data(self) -> Self: ...
    def estimation(self, design: Design) -> tuple[Estimation, Any]: ...


@documented
@dataclass(frozen=True, eq=False, repr=False)
class StatsmodelsFit(RowIntervals, EffectsFit):
    """A fitted `Statsmodels` model, with statsmodels' estimates and errors.

    Attributes
    ----------
    coefficients : DataFrame
        `estimate std_error statistic p_value lower upper`: the formula's columns, then the further parameters.
    converged : bool
        For a likelihood, whether its score vanishes at the estimates; otherwise, what the estimator reports.
    loglik, aic, bic : float
        NaN unless the likelihood is known to follow the convention of the other models.
    """

    model: Specified
    solved: Solved
    infinite: Bools
    separation: tuple[str, ...]
    live: Any

    @property
    def family(self) -> Likelihood:
        """The family. It is quasi-Poisson for counts whose distribution is the estimator's own."""
        return FAMILIES["quasipoisson"] if self.model.estimator.has_own_counts else self.target.family

    @cached_property
    def is_exact(self) -> bool:
        design = self.design
        if not design.target.family.estimates_dispersion or self.fitted_mean.ndim > 1:
            return False
        return bool(np.abs(design.y - self.mean(design.predictors)).max() <= 1e-11 * np.abs(design.y).max())

    @property
    def parameters(self) -> Floats:
        return self.solved.parameters

    @property
    def covariance_root(self) -> Floats:
        return self.solved.root

    @property
    def reference_df(self) -> float:
        return self.solved.df

    @property
    def null(self) -> NullSpace:
        return self.solved.null

    @property
    def estimates(self) -> Estimates:
        solved = self.solved
        absent = ~np.isin(np.arange(len(solved.names)), solved.order)
        lacking = np.full(len(absent), not self.converged or self.is_exact)
        return Estimates(
            solved.names,
            solved.parameters,
            Root(solved.root),
            solved.df,
            absent | self.infinite | solved.flat,
            lacking,
        )

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.estimates.table()

    def anova(self) -> pd.DataFrame:
        """Wald's test of each term after all others except those that contain it, in all parts of the model."""
        return wald_terms(self, self.solved.kept, np.eye(self.solved.blocks))

    def test(self, *hypotheses: str) -> Hypothesis:
        """Test linear equations in the coefficients jointly, by Wald's test.

        Parameters
        ----------
        *hypotheses

        Returns
        -------
        Hypothesis
            With `statistic`, `df`, `p_value`, and `estimates` for each equation.
        """
        return wald_hypothesis(self, self.estimates, hypotheses)

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted mean, on the formula's scale."""
        if self.fitted_mean.ndim > 1:
            raise NotOffered("A response of classes has no residuals.")
        return pd.Series(self.design.y - self.fitted_mean, index=self.design.data.index, name="residual")

    def without_error(self, combinations: Linear) -> Bools:
        unknown = self.infinite | self.solved.flat
        unknown[: len(self.solved.kept)] |= self.solved.vanished
        return as_array(combinations)[:, unknown].any(axis=1) | (not self.converged)

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        solved, offset = self.solved, predictors.offset
        if self.model.estimator.mean in ("link", "series"):
            eta = predictors.compact().times(parameters[: len(solved.kept)])
            return self.link.inverse(eta if offset is None else eta + offset)
        return self._rows(predictors, parameters).predict()

    def _rows(self, predictors: Predictors, parameters: Floats) -> Rows:
        matrix, theirs = predictors.matrix()[:, self.solved.kept], parameters[self.solved.order]
        if self.family.name == "multinomial" and len(theirs) == matrix.shape[1] * (
            len(self.target.classes) - 1
        ):
            theirs = theirs.reshape(matrix.shape[1], -1, order="F")
        return Rows(self._predictor, theirs, matrix, predictors.offset)

    @cached_property
    def _predictor(self) -> Any:
        if self.live is not None:
            return self.live.model
        model, width = self.model, int(self.solved.kept.sum())
        return stand_in(model.class_name, model.options or {}, width, len(self.target.classes))

    def mean_bounds(self, predictors: Predictors, level: float) -> Floats:
        """By the delta method, on the scale of the link; for classes, on that of each probability's logit."""
        link = LINKS["logit"] if self.target.outcome == "classes" else self.link

        def at(step: Floats) -> Floats:
            return link.forward(self.mean_at(predictors, self.parameters + _NUDGE * step))

        spread = np.sqrt(sum((at(step) - at(-step)) ** 2 for step in self.covariance_root.T)) / (2 * _NUDGE)
        centre, margin = at(np.zeros(1)), spread * critical_value(self.reference_df, level)
        margin[self.null.affects(predictors.compact().linear()) | (not self.converged)] = np.nan
        return link.inverse(np.array([centre - margin, centre + margin]))

    def predictive(self, predictors: Predictors, weights: Floats) -> Distribution | None:
        """Models of counts state one, and so does a maximum likelihood fit of one of our families."""
        if self.model.estimator.has_own_counts and self.solved.largest <= LARGEST_COUNT:
            return Counts(self._rows(predictors, self.parameters))
        if not (self._is_of_family and isinstance(family := self.family, GlmFamily)):
            return None
        spread = np.sqrt(predictors.compact().variances(self.error_root))
        spread[self._is_undetermined(predictors)] = 0
        df = self.n - self.rank if family.estimates_dispersion else np.inf
        return with_estimation_error(family, self.mean(predictors), spread, self.dispersion / weights, df)

    def _is_undetermined(self, predictors: Predictors) -> Bools:
        matrix, unknown = predictors.compact().linear(), self.infinite | self.solved.flat
        return self.null.affects(matrix) | (abs(matrix) @ unknown[: matrix.shape[1]] > 0)

    def undetermined_rows(self, data: Dataset, unseen: Unseen) -> Bools:
        rows = super().undetermined_rows(data, unseen)
        if self._is_of_family and self.target.outcome == "number":
            predictors, complete = self.encode(data, unseen)
            rows[complete] = self._is_undetermined(predictors)
        return rows

    @cached_property
    def dispersion(self) -> float:
        """Pearson's estimate, or 1 where the family has none to estimate."""
        design, family = self.design, self.family
        if not (family.estimates_dispersion and isinstance(family, GlmFamily)):
            return 1.0
        squares = (design.y - self.fitted_mean) ** 2 / np.maximum(family.variance(self.fitted_mean), TINY)
        return float(design.unit_weights @ squares / max(self.n - self.rank, 1))

    def without_rows(self) -> Self:
        fit, live = super().without_rows(), copy.deepcopy(self.live)
        with suppress(AttributeError):  # not every result can let go of its rows
            live.remove_data()
        vars(fit).update(model=self.model.as_plain_data(), live=live)
        return fit

    def to_statsmodels(self) -> Any:
        """statsmodels' own result, fitted again to the formula's columns in their own units."""
        estimation = replace(self.model.estimation(self.design)[0], as_given=True)
        start = {"start_params": self.parameters[self.solved.order]} if self.model.estimator.maximises else {}
        return estimation.run(**start)

    @property
    def converged(self) -> bool:
        return self.solved.converged or bool(self.separation) or self.is_exact

    @property
    def _is_of_family(self) -> bool:
        """Whether it is the maximum likelihood fit of one of our families, whose likelihood we compute ourselves."""
        estimator = self.model.estimator
        return estimator.follows_family and estimator.likelihood and self._has_our_likelihood

    @property
    def _has_our_likelihood(self) -> bool:
        is_quasi = self.target.family.quasi or "scale" in (self.model.options or {})
        return self.model.estimator.likelihood and not is_quasi

    @property
    def rank(self) -> float:
        return len(self.solved.order)

    @property
    def df(self) -> float:
        if not self._has_our_likelihood:
            return np.nan
        return self.rank + (self._is_of_family and self.family.estimates_dispersion)

    @cached_property
    def formula_loglik(self) -> float:
        if self.is_exact:
            return np.nan
        if not self._is_of_family:
            return self.solved.loglik if self._has_our_likelihood else np.nan
        design = self.design
        with np.errstate(all="ignore"):
            deviance = design.unit_weights @ self.family.deviance(design.y, [self.eta])
        return loglik_at(design, self.family, float(deviance))

    @property
    def unrankable(self) -> str:
        if not self._has_our_likelihood and np.isfinite(self.solved.loglik) and not self.target.family.quasi:
            return "its likelihood is not known to follow the same convention as the others"
        return super().unrankable

    @property
    def robust(self) -> str | None:
        return None if self.solved.errors in _MODEL_BASED else self.solved.errors

    @cached_property
    def errors(self) -> str:
        if (kind := self.robust) is None:
            return "from the model"
        if (groups := self.model.grouping) is not None and kind in ("cluster", "robust", "bias_reduced"):
            return f"clustered by {groups} ({count_groups(self.design, groups):,} groups)"
        return "robust" if kind == "robust" else f"robust ({kind})"

    @cached_property
    def error_notes(self) -> tuple[str, ...]:
        if (groups := self.model.grouping) is None or self.model.estimator.mean == "object":
            return ()
        if not self.errors.startswith("clustered"):
            return (f"The standard errors take the rows as independent, although {groups} groups them.",)
        count = count_groups(self.design, groups)
        if count < 40 and self.robust != "bias_reduced":
            remedy = "cov_type='bias_reduced'" if self.robust == "robust" else "Regression(groups=...)"
            return (f"With only {count} groups these errors are too small. {remedy} corrects them.",)
        return ()

    @property
    def problems(self) -> tuple[str, ...]:
        if self.is_exact:
            return (Problem("exact", "The fit is exact, so nothing is left from which to estimate errors."),)
        if self.converged and not self.separation and self.solved.flat.any():
            names = listing(self.solved.names[self.solved.flat])
            return (Problem("flat", f"The data do not determine {names}. A simpler model fits as well."),)
        if self.converged and not self.separation and np.isnan(self.solved.root).any():
            text = f"{self.model.class_name} gave no covariance, so nothing shows that the data determine its numbers."
            return (Problem("flat", text),)
        if self.converged:
            return self.separation
        advice = (
            "alpha has run to 0, as it does where counts vary no more than Poisson's: use the Poisson model."
            if "alpha" in self.solved.names[self.solved.flat]
            else "A further parameter may be at the end of its range: try a simpler model, or another method=."
        )
        return (unconverged(advice, "its solution", self.model.class_name),)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [*super().notes, *self.error_notes]
        if self.null:
            names = listing(np.array(self.design.encoding.names)[self.null.aliased])
            notes.append(f"Aliased with earlier columns, so not estimated: {names}.")
        if self.solved.vanished.any():
            names = listing(np.array(self.design.encoding.names)[self.solved.vanished])
            notes.append(f"Removed by the differencing, so not estimated: {names}.")
        if self.family.name == "ordinal":
            notes.append("The thresholds are statsmodels' own: the first one, and then the logs of the gaps.")
        return tuple(notes)

    @property
    def _ordinal_link(self) -> str | None:
        """statsmodels' default is not ours."""
        own = (self.model.options or {}).get("distr", "probit")
        return own if self.model.class_name == "OrderedModel" and isinstance(own, str) else None

    @property
    def account(self) -> Account:
        model, is_linear = self.model, self.model.estimator.mean in ("link", "series")
        return Account(
            " ".join(filter(None, [self._ordinal_link, model.estimator.title or model.class_name])),
            f"statsmodels' {model.class_name}",
            (_SEABOLD_PERKTOLD,),
            regression_account(self.family, self.target).ratio
            if is_linear and self.rank <= len(self.solved.kept)
            else "",
            errors=self.errors[0].upper() + self.errors[1:] if self.robust else "Model-based",
            parts=_PARTS,
        )

    def summary(self) -> Summary:
        estimator = self.model.estimator
        setting = {
            "method": estimator.title or None,
            "family": f"{self.family.name} ({self.link.name} link)"
            if estimator.takes_family and "family" not in (self.model.options or {})
            else None,
            "link": self._ordinal_link,
            "rows": self.n,
            "response": self.target.description if self.target.outcome == "event" else None,
            "weights": self.weighting,
            "errors": self.robust and self.errors,
            "working correlation": self.solved.correlation,
        }
        likelihood = likelihood_facts(self)
        if (
            not likelihood
            and np.isfinite(self.solved.loglik)
            and not (self.target.family.quasi or self.is_exact)
        ):
            likelihood = {"statsmodels' log-likelihood": Criterion(self.solved.loglik)}
        shown = self.coefficients.iloc[int(self.design.formula.intercept and not self.solved.kept[0]) :]
        return Summary(
            self.model.label,
            [
                *(Text(caveat, lead=True) for caveat in self.design.rows.caveats),
                Facts({name: value for name, value in setting.items() if value is not None}),
                coefficient_table(shown, self.reference_df),
                *([Facts(likelihood)] if likelihood else []),
                *map(Note, notes_below(self)),
            ],
        )
