"""A shrunken fit: coefficients in the data's units, effective degrees of freedom, and the path that it lies on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.sharing import together
from understanding.display import Facts, Note, Plot, Summary, Table
from understanding.display.summary import Block
from understanding.distributions.families import GlmFamily
from understanding.distributions.links import Link
from understanding.errors import counted
from understanding.fits import FormulaFit
from understanding.formula import Predictors
from understanding.inference.deviances import deviance_at, loglik_at, null_deviance
from understanding.regression.describe import likelihood_facts
from understanding.shrinkage.standardising import Scaling
from understanding.shrinkage.training import Training

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from understanding.shrinkage.model import Shrinkage, Trace

_MOST_SHOWN = 40
CROWDED = "its columns come close to interpolating the rows, where the likelihood grows without bound"


def shortened(table: pd.DataFrame, parameters: Floats, scaling: Scaling) -> Table:
    """Of many coefficients, the intercept and those that move the prediction most."""
    if len(table) <= _MOST_SHOWN:
        return Table(table)
    largest = scaling.largest(parameters, _MOST_SHOWN // 2 - scaling.intercept)
    shown = [*[0] * scaling.intercept, *largest[parameters[largest] != 0]]
    title = f"The largest {len(shown)} of {len(table):,} coefficients, by standardised size"
    return Table(table.iloc[shown], title=title)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`coefficients` are in the data's units. `edf` counts the slopes, without the intercept.

    `note` says why an open setting is not simply its criterion's best.
    """

    setting: Any
    coefficients: Floats
    edf: float
    scaling: Scaling
    converged: bool = True
    note: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkageFit(FormulaFit):
    """Shrinkage biases the estimates, so they have no sampling intervals or tests.

    The fit has its setting, given or chosen, under the model's name for it: `penalty` or `components`.
    """

    model: Shrinkage
    estimate: Estimate

    # Of the rows: what a fit whose columns could interpolate them may spend and still be ranked by AIC.
    most_edf_share: ClassVar[float] = 0.5

    @property
    def penalty(self) -> float:
        return float(self._setting("penalty"))

    @property
    def components(self) -> int:
        return int(self._setting("components"))

    def _setting(self, name: str) -> Any:
        if name != self.model.path_setting:
            raise AttributeError(
                f"A {type(self.model).__name__} fit has {self.model.path_setting}, not {name}."
            )
        return self.estimate.setting

    @property
    def family(self) -> GlmFamily:
        assert isinstance(self.target.family, GlmFamily)
        return self.target.family

    @property
    def link(self) -> Link:
        return self.family.link()

    @property
    def parameters(self) -> Floats:
        return self.estimate.coefficients

    @property
    def coefficients(self) -> pd.DataFrame:
        estimates = np.where(self.estimate.scaling.constant, np.nan, self.parameters)
        return pd.DataFrame({"estimate": estimates}, index=list(self.design.encoding.names))

    def eta_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return predictors.matrix() @ parameters + (0.0 if predictors.offset is None else predictors.offset)

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return self.link.inverse(self.eta_at(predictors, parameters))

    def mean(self, predictors: Predictors) -> Floats:
        return self.mean_at(predictors, self.parameters)

    @cached_property
    def eta(self) -> Floats:
        return self.eta_at(self.design.predictors, self.parameters)

    @property
    def residuals(self) -> pd.Series:
        return pd.Series(self.design.y - self.fitted, index=self.design.data.index, name="residual")

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the slopes."""
        return self.estimate.edf

    @property
    def df(self) -> float:
        return self.edf + self.design.formula.intercept + self.family.estimates_dispersion

    @property
    def df_residual(self) -> float:
        return self.n - self.design.formula.intercept - self.edf

    @cached_property
    def deviance(self) -> float:
        return deviance_at(
            self.design,
            self.family,
            self.link,
            lambda rows: self.eta if rows is self.design else self.eta_at(rows.predictors, self.parameters),
        )

    @cached_property
    def null_deviance(self) -> float:
        return null_deviance(self.design, self.family, self.link)

    @property
    def r2(self) -> float:
        """The share of the null deviance that the fit explains."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else np.nan

    @property
    def adj_r2(self) -> float:
        spare = self.df_residual
        return 1 - (1 - self.r2) * (spare + self.edf) / spare if spare >= 1 else np.nan

    @property
    def dispersion(self) -> float:
        if not self.family.estimates_dispersion:
            return 1.0
        return self.deviance / self.df_residual if self.df_residual >= 1 else np.nan

    @property
    def sigma(self) -> float:
        return float(np.sqrt(self.dispersion))

    def _loglik_at(self, deviance: float) -> float:
        return loglik_at(self.design, self.family, deviance)

    @cached_property
    def formula_loglik(self) -> float:
        return self._loglik_at(self.deviance)

    @property
    def unrankable(self) -> str:
        is_crowded = self.estimate.scaling.width >= self.n - 1 and self.edf > self.n * self.most_edf_share
        return CROWDED if self.family.estimates_dispersion and is_crowded else super().unrankable

    @cached_property
    def _traced(self) -> tuple[Trace, Floats, Floats, Floats]:
        training = Training.of(self.design)
        trace = self.model.trace(training, self.model.candidates(training))
        edf = trace.edf()
        return trace, trace.coefficients(training), edf, self.model.criterion(training, trace, edf)

    @property
    def path(self) -> pd.DataFrame:
        """`edf deviance aic bic` along the path, simplest first, and the `criterion` that an open setting minimises,
        as its excess over the path's least.
        """
        trace, _, edf, criterion = self._traced
        df, jacobian = edf + (self.df - self.edf), self.loglik - self.formula_loglik
        deviances = trace.deviance.tolist()
        logliks = (
            list(map(self._loglik_at, deviances))
            if self.design.in_memory
            else together(self._loglik_at, deviances, 100)
        )
        misfit = -2 * (np.array(logliks) + jacobian)
        table = {
            "edf": edf,
            "deviance": trace.deviance,
            "aic": misfit + 2 * df,
            "bic": misfit + np.log(self.n) * df,
        }
        index = pd.Index(trace.settings, name=self.model.path_setting)
        return pd.DataFrame({**table, "criterion": criterion - criterion.min()}, index=index)

    @property
    def coefficient_path(self) -> pd.DataFrame:
        """The coefficients in the data's units, with a row for each row of `path`."""
        trace, coefficients, *_ = self._traced
        return pd.DataFrame(
            np.where(self.estimate.scaling.constant, np.nan, coefficients),
            index=pd.Index(trace.settings, name=self.model.path_setting),
            columns=list(self.design.encoding.names),
        )

    def plot_path(self) -> Figure:
        """The standardised coefficients and the criterion along the path, with this fit marked."""
        from understanding.shrinkage.figures import plot_path

        return plot_path(self)

    def plot(self) -> Figure:
        return self.plot_path()

    @property
    def notes(self) -> tuple[str, ...]:
        own = self.estimate.scaling.note(self.design.encoding.names), self.estimate.note
        return (*super().notes, *filter(None, own))

    @property
    def problems(self) -> tuple[str, ...]:
        if not self.estimate.converged:
            return (
                "The fit did not converge: the classes or counts may be separated. Use a larger penalty.",
            )
        if self.model.setting not in (None, self.estimate.setting):
            return (f"Fewer components than asked for: the training rows have rank {self.estimate.setting}.",)
        return ()

    def _table(self) -> Table:
        return shortened(self.coefficients, self.parameters, self.estimate.scaling)

    def _findings(self) -> list[Block]:
        return [self._table()]

    def summary(self) -> Summary:
        model, value = self.model, self.estimate.setting
        setting: dict[str, object] = {"family": f"{self.family.name} ({self.link.name} link)", "rows": self.n}
        if self.target.outcome == "event":
            setting["response"] = self.target.description
        if model.weights is not None:
            setting["weights"] = model.weights
        setting[model.path_setting] = (
            [value, f" (by {model.criterion_name})"] if model.setting is None else value
        )
        setting["effective df"] = [self.edf, f" for {counted(self.estimate.scaling.width, 'slope')}"]
        if self.family.estimates_dispersion:
            quality = {"residual std. error": self.sigma, "R²": self.r2}
        else:
            quality = {"deviance": self.deviance, "null deviance": self.null_deviance, "deviance R²": self.r2}
        return Summary(
            model.label,
            [
                Facts(setting),
                *self._findings(),
                Facts({name: value for name, value in quality.items() if np.isfinite(value)}),
                Facts(likelihood_facts(self)),
                *map(Note, self.notes),
                Plot(self.plot, f"The path of {model.label}. The vertical line marks this fit."),
            ],
        )
