"""A fit is what a model learnt. It is immutable, and predicts in the response's own units."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.absent import is_partitioned
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.design.response import Target
from understanding.display import Described, Interval
from understanding.distributions.families import Family
from understanding.distributions.links import Link
from understanding.distributions.tails import LEVEL
from understanding.errors import OptionError
from understanding.formula import Predictors, Unseen
from understanding.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from understanding.diagnostics import Checks

# Beyond this share of rows tied at the low end, the constant in log(y + c) decides the likelihood.
_TIED_AT_BOUNDARY = 0.02


class Predicted(NamedTuple):
    """A value, or a row of class probabilities, for each row; and how many rows had an unseen level."""

    values: Floats
    unseen: int = 0


class ApproximateLoo(NamedTuple):
    """PSIS-LOO's expected log predictive density, with a warning if its Pareto k says not to trust it."""

    elpd: Interval
    warning: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Described):
    """What every fit offers. `df`, `loglik`, `aic` and `bic` are NaN where there is no likelihood."""

    model: Model
    design: Design

    @abstractmethod
    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        """Predictions as plain arrays, NaN for a row that lacks a predictor."""

    def predict(self, new: Data | None = None, *, unseen: Unseen = "error") -> Any:
        """The mean, the event's probability, or a frame of class probabilities, for each row of `new`.

        Without `new`, for the training rows. A level that training never showed is an error, unless
        ``unseen="average"``, which averages the design rows of the known levels by their frequency.
        """
        if is_partitioned(new):
            from understanding.predicting import predict_lazily

            return predict_lazily(self, new, unseen)
        data = self.design.data if new is None else Dataset.of(new)
        values = self.predict_rows(data, unseen).values
        if self.target.outcome == "classes":
            return pd.DataFrame(values, index=data.index, columns=list(self.target.classes))
        return pd.Series(values, index=data.index, name=self.target.name)

    @property
    def target(self) -> Target:
        return self.design.target

    @property
    def n(self) -> int:
        return self.design.n

    @property
    def terms(self) -> list[str]:
        return [term.name for term in self.design.formula.terms]

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.design.notes, *self.problems)

    @property
    def problems(self) -> tuple[str, ...]:
        """The notes that must stand wherever this fit's numbers appear, such as a failure to converge."""
        return ()

    @property
    def df(self) -> float:
        """The (effective) number of parameters that AIC counts, with the dispersion."""
        return np.nan

    @property
    def formula_loglik(self) -> float:
        """The log-likelihood of the response as the formula writes it, before any Jacobian."""
        return np.nan

    @cached_property
    def loglik(self) -> float:
        """The log-likelihood of the response in its own units."""
        if (transform := self.target.transform) is None:
            return self.formula_loglik
        jacobian = float(
            self.design.reduce(lambda rows: transform.log_jacobian(rows.response.observed).sum())
        )
        return self.formula_loglik + jacobian if np.isfinite(jacobian) else np.nan

    @property
    def aic(self) -> float:
        return -2 * self.loglik + 2 * self.df

    @property
    def bic_rows(self) -> float:
        """The sample size in BIC. As in R's multinom and polr, the weights of classes count cases."""
        return float(self.design.unit_weights.sum()) if self.target.outcome == "classes" else self.n

    @property
    def bic(self) -> float:
        return float(-2 * self.loglik + np.log(self.bic_rows) * self.df)

    @property
    def aicc(self) -> float:
        """AIC with Hurvich and Tsai's correction for small samples."""
        spare = self.n - self.df - 1
        return np.inf if spare <= 0 else self.aic + 2 * self.df * (self.df + 1) / spare

    @property
    def unrankable(self) -> str:
        """Why this fit's AIC cannot be set against another's, as a clause; empty if it can."""
        transform = self.target.transform
        if transform and np.isfinite(self.formula_loglik):
            name = self.design.formula.response.name
            if np.isnan(self.loglik):
                return f"{name} is infinitely steep at some observed values, so it has no likelihood there"
            tied = self.design.tied_at_least if transform.is_shifted else 0
            if tied > max(1, _TIED_AT_BOUNDARY * self.n):
                return f"{tied:,} rows lie at the boundary of {name}, so the added constant decides the likelihood"
        if not np.isfinite(self.aic):
            return "it has no finite likelihood" if self.df > 0 else "it has no likelihood"
        return "" if self.model.weights is None else self._weight_scale()

    def _weight_scale(self) -> str:
        """Outside the gaussian family R's likelihood counts a weight as that many rows, so its units decide AIC."""
        family, design = self.target.family, self.design
        if family.discrete and design.reduce(lambda rows: np.count_nonzero(rows.unit_weights % 1)):
            return "its likelihood counts weights as rows, and they are not whole numbers"
        if (
            not family.discrete
            and family.name != "gaussian"
            and abs(design.extent.weight / self.n - 1) > 0.01
        ):
            return "its likelihood counts weights as rows, so scale them to average 1"
        return ""

    def approximate_loo(self) -> ApproximateLoo | None:
        """Only a fit with posterior draws has one."""
        return None


@dataclass(frozen=True, eq=False, repr=False)
class FormulaFit(Fit):
    """A fit that predicts from its design's encoding. Subclasses give `mean`."""

    @abstractmethod
    def mean(self, predictors: Predictors) -> Floats:
        """Predictions on the formula's scale."""

    @cached_property
    def fitted(self) -> Floats:
        """`mean` on the training rows."""
        return self.mean(self.design.predictors)

    def fitted_on(self, rows: Design) -> Floats:
        """`fitted`, for the rows that `Design.reduce` hands out."""
        return self.fitted if rows is self.design else self.mean(rows.predictors)

    @cached_property
    def smear(self) -> Floats:
        """A black box, whose training residuals are too small, overrides this with out-of-fold ones."""
        return self.design.smear_of(lambda rows: rows.y - self.fitted_on(rows))

    def restore(self, mean: Floats) -> Floats:
        """From the formula's scale to the response's own units."""
        transform = self.target.transform
        return mean if transform is None else transform.restore(mean, self.smear)

    def encode(self, data: Dataset, unseen: Unseen) -> tuple[Predictors, Any]:
        """The predictors of the complete rows, and an index that selects those rows."""
        incomplete = data.missing(self.design.formula.predictors)
        if not incomplete:
            return self.design.encoding.apply(data, unseen), slice(None)
        complete = np.flatnonzero(~np.logical_or.reduce(list(incomplete.values())))
        return self.design.encoding.apply(data.take(complete), unseen), complete

    def predict_rows(self, data: Dataset, unseen: Unseen) -> Predicted:
        classes = (len(self.target.classes),) if self.target.outcome == "classes" else ()
        values = np.full((len(data), *classes), np.nan)
        predictors, complete = self.encode(data, unseen)
        if predictors.n:
            values[complete] = self.restore(self.mean(predictors))
        return Predicted(values, predictors.unseen)

    def lacks(self, what: str) -> OptionError:
        """The error for something that only a regression can give."""
        return OptionError(f"{self.model.label} has no {what}. For those, fit the formula with Regression.")

    def anova(self, *args: Any, **options: Any) -> pd.DataFrame:
        raise self.lacks("tests of terms")

    def test(self, *args: Any, **options: Any) -> Any:
        raise self.lacks("tests of hypotheses")

    def confint(self, *args: Any, **options: Any) -> pd.DataFrame:
        raise self.lacks("profile or bootstrap intervals")

    def intervals(self, *args: Any, **options: Any) -> pd.DataFrame:
        raise self.lacks("intervals for predictions")

    def checks(self, *args: Any, **options: Any) -> Checks:
        raise self.lacks("goodness-of-fit checks")

    def effects(self, *args: Any, **options: Any) -> pd.DataFrame:
        raise self.lacks("marginal effects")

    def effect_curve(self, *args: Any, **options: Any) -> pd.DataFrame:
        raise self.lacks("effect curves")

    def plot_effects(self, *args: Any, **options: Any) -> Figure:
        raise self.lacks("effect curves")

    def vif(self) -> pd.DataFrame:
        raise self.lacks("variance inflation factors")

    def influence(self) -> pd.DataFrame:
        raise self.lacks("measures of influence")

    def to_statsmodels(self) -> Any:
        raise self.lacks("results in statsmodels' form")


@dataclass(frozen=True, eq=False, repr=False)
class ParametricFit(FormulaFit):
    """A fit whose predictions are a smooth function of parameters with a (sampling or posterior) covariance."""

    @property
    @abstractmethod
    def parameters(self) -> Floats:
        """A flat vector in the order of `coefficients`, with 0 for an aliased column."""

    @property
    @abstractmethod
    def covariance_root(self) -> Floats:
        """A matrix A with covariance A A'. Variances as squared lengths keep digits that the covariance loses."""

    @property
    @abstractmethod
    def coefficients(self) -> pd.DataFrame: ...

    @abstractmethod
    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        """`mean` under other parameters."""

    @property
    def reference_df(self) -> float:
        """The degrees of freedom of the t distribution behind tests and intervals; infinite for the normal."""
        return np.inf

    def mean(self, predictors: Predictors) -> Floats:
        return self.mean_at(predictors, self.parameters)

    @property
    def covariance(self) -> pd.DataFrame:
        table = self.coefficients
        root = np.where(table["estimate"].notna().to_numpy()[:, None], self.covariance_root, np.nan)
        return pd.DataFrame(root @ root.T, index=table.index, columns=table.index)

    @property
    def fitted_family(self) -> Family:
        """The family with whatever the fit estimated of it, such as a negative binomial's theta."""
        return getattr(self, "family", self.target.family)

    @property
    def fitted_link(self) -> Link:
        return getattr(self, "link", None) or self.fitted_family.link(getattr(self.model, "link", None))

    def checks(self, *, order: str | None = None, seed: int = 0) -> Checks:
        """The goodness-of-fit tests that suit the family. `order` names the column that orders rows in time."""
        from understanding.diagnostics import checks

        return checks(self, order=order, seed=seed)

    def plot(self, *, seed: int = 0) -> Figure:
        """The diagnostic panels. `seed` draws the quantile residuals of a discrete family."""
        from understanding.diagnostics import plot

        return plot(self, seed=seed)

    def vif(self) -> pd.DataFrame:
        """Each term's generalised variance inflation factor: `gvif`, `df` and `gvif_adj`."""
        from understanding.diagnostics import vif

        return vif(self)

    def influence(self) -> pd.DataFrame:
        """Each row's `leverage`, `standardised` and `studentised` residual, and `cooks_distance`."""
        from understanding.diagnostics import influence

        return influence(self)

    def effects(self, variables: str | Sequence[str] | None = None, *, level: float = LEVEL) -> pd.DataFrame:
        """What each variable does to the response, in the user's units, through transforms and interactions."""
        from understanding.effects import effects

        return effects(self, variables, level=level)

    def effect_curve(
        self, variable: str, at: Sequence[Any] | None = None, *, by: str | None = None, level: float = LEVEL
    ) -> pd.DataFrame:
        """The average prediction with `variable` set to each value of `at`, and `by` to each of a few values."""
        from understanding.effects import effect_curve

        return effect_curve(self, variable, at, by=by, level=level)

    def plot_effects(self, variables: str | Sequence[str] | None = None, *, by: str | None = None) -> Figure:
        """Each variable's effect curve, with its band. `by` draws one for each of a few values of another."""
        from understanding.effects import plot_effects

        return plot_effects(self, variables, by=by)
