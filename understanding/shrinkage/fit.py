"""A shrunken fit: coefficients in the data's units, effective degrees of freedom, and the path that it lies on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from understanding.account import Account, Statement
from understanding.arrays import Floats, Ints
from understanding.data.sharing import together
from understanding.display import Block, Facts, Note, Plot, Summary, Table
from understanding.display.rounding import show
from understanding.errors import NotOffered, counted
from understanding.inference.describe import likelihood_facts
from understanding.inference.linear import LinearFit, loglik_at
from understanding.problems import Problem, unconverged
from understanding.shrinkage.method import Estimate, PathMethod
from understanding.shrinkage.standardising import Scaling
from understanding.shrinkage.training import Training

if TYPE_CHECKING:
    from matplotlib.figure import Figure


MOST_SHOWN = 40
CROWDED = "its columns come close to interpolating the rows, where the likelihood grows without bound"


def shortened(table: pd.DataFrame, parameters: Floats, scaling: Scaling) -> Table:
    """Of many coefficients, the intercept and those that move the prediction most."""
    if len(table) <= MOST_SHOWN:
        return Table(table)
    largest = scaling.largest(parameters, MOST_SHOWN // 2 - scaling.intercept)
    shown = [*[0] * scaling.intercept, *largest[parameters[largest] != 0]]
    title = f"The largest {len(shown)} of {len(table):,} coefficients, by standardised size"
    return Table(table.iloc[shown], title=title)


class _Traced(NamedTuple):
    """The path as numbers alone, so that a fit which has computed it holds no rows for it."""

    settings: Floats | Ints
    coefficients: Floats
    deviance: Floats
    edf: Floats
    criterion: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ShrinkageFit(LinearFit):
    """A fitted `Lasso`, `ElasticNet`, `PCR` or `PLS`.

    Shrinkage biases the estimates, so they have no sampling intervals or tests.
    """

    model: PathMethod
    estimate: Estimate

    # Of the rows: what a fit whose columns could interpolate them may spend and still be ranked by AIC.
    most_edf_share: ClassVar[float] = 0.5

    @property
    def penalty(self) -> float:
        """The penalty, as given or chosen. `PCR` and `PLS` have `components` instead."""
        return float(self._setting("penalty"))

    @property
    def components(self) -> int:
        """The number of components of a `PCR` or `PLS`, as given or chosen."""
        return int(self._setting("components"))

    def _setting(self, name: str) -> Any:
        if name != self.model.path_setting:
            raise NotOffered(f"A {type(self.model).__name__} fit has {self.model.path_setting}, not {name}.")
        return self.estimate.setting

    @property
    def parameters(self) -> Floats:
        return self.estimate.coefficients

    @property
    def coefficients(self) -> pd.DataFrame:
        """The `estimate` of each coefficient, in the data's units. A constant column's is NaN."""
        estimates = np.where(
            self.estimate.scaling.constant[self._columns], np.nan, self.estimate.coefficients
        )
        return pd.DataFrame({"estimate": estimates}, index=self._names)

    @property
    def _columns(self) -> Ints:
        """The design column of each coefficient."""
        return np.arange(self.design.encoding.width)

    @property
    def _names(self) -> pd.Index:
        return pd.Index(list(self.design.encoding.names))

    @property
    def edf(self) -> float:
        """The effective degrees of freedom of the slopes."""
        return self.estimate.edf

    @property
    def rank(self) -> float:
        return self.edf + self.design.formula.intercept

    @property
    def converged(self) -> bool:
        return self.estimate.converged

    def _loglik_at(self, deviance: float) -> float:
        return loglik_at(self.design, self.family, deviance)

    @property
    def unrankable(self) -> str:
        is_crowded = self.estimate.scaling.width >= self.n - 1 and self.edf > self.n * self.most_edf_share
        return CROWDED if self.family.estimates_dispersion and is_crowded else super().unrankable

    @cached_property
    def _traced(self) -> _Traced:
        training = Training.of(self.design)
        trace = self.model.trace(training, self.model.candidates(training))
        edf = trace.edf()
        criterion = self.model.criterion(training, trace, edf)
        return _Traced(trace.settings, trace.coefficients(training), trace.deviance, edf, criterion)

    @property
    def path(self) -> pd.DataFrame:
        """`edf deviance aic bic` along the path, simplest first.

        `criterion` is what the default setting minimises, as its excess over the path's least.
        """
        trace = self._traced
        edf, criterion = trace.edf, trace.criterion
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
            "bic": misfit + np.log(self.sample_size) * df,
        }
        index = pd.Index(trace.settings, name=self.model.path_setting)
        return pd.DataFrame({**table, "criterion": criterion - criterion.min()}, index=index)

    @property
    def coefficient_path(self) -> pd.DataFrame:
        """The coefficients in the data's units, with a row for each row of `path`."""
        trace = self._traced
        return pd.DataFrame(
            np.where(self.estimate.scaling.constant[self._columns], np.nan, trace.coefficients),
            index=pd.Index(trace.settings, name=self.model.path_setting),
            columns=self._names,
        )

    def plot_path(self) -> Figure:
        """The standardised coefficients and the criterion along the path, with this fit marked."""
        from understanding.shrinkage.figures import plot_path

        model, scaling = self.model, self.estimate.scaling
        varies = scaling.varies[self._columns]
        scale = scaling.by_column(scaling.scale, 0)[self._columns][varies]
        names = [": ".join(map(str, name)) if isinstance(name, tuple) else name for name in self._names]
        path = pd.DataFrame(self._traced.coefficients, self.path.index, names)
        slopes, sizes = path.loc[:, varies] * scale, np.abs(self.estimate.coefficients[varies]) * scale
        return plot_path(slopes, sizes, self.path["criterion"], model.criterion_name, self.estimate.setting)

    def plot(self) -> Figure:
        """The same as `plot_path`."""
        return self.plot_path()

    @property
    def notes(self) -> tuple[str, ...]:
        own = self.estimate.scaling.note(self.design.encoding.names), self.estimate.note
        return (*super().notes, *filter(None, own))

    @property
    def problems(self) -> tuple[str, ...]:
        if not self.estimate.converged:
            advice = "The classes or counts may be separated. Use a larger penalty."
            return (unconverged(advice, "the penalised maximum"),)
        if self.model.setting not in (None, self.estimate.setting):
            text = f"Fewer components than asked for: the training rows have rank {self.estimate.setting}."
            return (Problem("rank", text),)
        return ()

    def _table(self) -> Table:
        return shortened(self.coefficients, self.parameters, self.estimate.scaling)

    def _findings(self) -> list[Block]:
        return [self._table()]

    @property
    def account(self) -> Account:
        model, account = self.model, super().account
        chosen = (
            f"chosen by {model.criterion_name}" if model.setting is None else f"set to {show(model.setting)}"
        )
        subject = "penalty" if model.path_setting == "penalty" else "number of components"
        said = Statement(f"The predictors were standardised, and the {subject} was {chosen}")
        account = replace(account, method=f"{account.method} with {model.known_as.text}")
        return replace(account, references=model.known_as.references).adding(
            said, foot={model.path_setting.capitalize(): self.estimate.setting}
        )

    def _setting_facts(self) -> dict[str, object]:
        setting: dict[str, object] = {"family": f"{self.family.name} ({self.link.name} link)", "rows": self.n}
        if self.target.outcome == "event":
            setting["response"] = self.target.description
        if self.model.weights is not None:
            setting["weights"] = self.weighting
        return setting

    def _quality(self) -> dict[str, float]:
        if self.family.is_least_squares:
            sigma = self.sigma / np.sqrt(self.design.case_weight(self.model.weights))
            return {"residual std. error": sigma, "R²": self.r2}
        return {"deviance": self.deviance, "null deviance": self.null_deviance, "deviance R²": self.r2}

    def summary(self) -> Summary:
        model, value, setting = self.model, self.estimate.setting, self._setting_facts()
        setting[model.path_setting] = (
            [value, f" (by {model.criterion_name})"] if model.setting is None else value
        )
        setting["effective df"] = [self.edf, f" for {counted(self.estimate.scaling.width, 'slope')}"]
        return Summary(
            model.label,
            [
                Facts(setting),
                *self._findings(),
                Facts({name: value for name, value in self._quality().items() if np.isfinite(value)}),
                Facts(likelihood_facts(self)),
                *map(Note, self.notes),
                Plot(self.plot, f"The path of {model.label}. The vertical line marks this fit."),
            ],
        )
