"""A fit with parameters and their covariance, and the checks and effects that those make possible."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.display import Facts, Note, Summary, Table
from understanding.distributions.likelihood import Likelihood
from understanding.distributions.tails import LEVEL
from understanding.formula import Predictors
from understanding.inference.derived import derived
from understanding.inference.estimates import EstimatedFit
from understanding.linalg.null_space import NullSpace

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from understanding.diagnostics import Checks


@dataclass(frozen=True, eq=False, repr=False)
class ParametricFit(EstimatedFit):
    """Subclasses give `parameters`, `covariance_root`, `coefficients` and `mean_at`. Analyses load on first use."""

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

    def derived(
        self, functions: str | Sequence[str] | Mapping[str, str], *, level: float = LEVEL
    ) -> pd.DataFrame:
        """Any function of the coefficients, with its interval: by the delta method, or from the posterior draws.

        Parameters
        ----------
        functions : str, list of str or dict
            Arithmetic in the coefficients' names as they print, with functions such as `exp`, `log` and `sqrt`. A
            dict names the rows. The interval of ``exp(...)`` is formed on the log scale.
        level : float
            The coverage, such as 0.95.

        Examples
        --------
        >>> fit = und.fit("hwy ~ displ + I(displ ** 2)", tc.datasets.load("mpg"))
        >>> fit.derived({"turning point": "-displ / (2 * I(displ ** 2))"})
        """
        return derived(self, functions, level)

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


@dataclass(frozen=True, eq=False, repr=False)
class PointEstimates(ParametricFit):
    """Another fit's estimates without their errors, and the `reason` why those do not hold."""

    source: EstimatedFit
    reason: str

    @property
    def family(self) -> Likelihood:
        return self.source.family

    @property
    def parameters(self) -> Floats:
        return self.source.parameters

    @property
    def covariance_root(self) -> Floats:
        return np.zeros((len(self.parameters), 1))

    @property
    def coefficients(self) -> pd.DataFrame:
        return self.source.coefficients[["estimate"]]

    @property
    def null(self) -> NullSpace:
        return self.source.null

    @property
    def undetermined(self) -> Bools:
        return self.source.undetermined

    def mean_at(self, predictors: Predictors, parameters: Floats) -> Floats:
        return self.source.mean_at(predictors, parameters)

    @property
    def problems(self) -> tuple[str, ...]:
        return self.source.problems

    @property
    def caveats(self) -> tuple[str, ...]:
        return (self.reason, *self.problems)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.design.notes, *self.caveats)

    def summary(self) -> Summary:
        facts = {
            "family": f"{self.family.name} ({self.link.name} link)",
            "rows": self.n,
            "response": self.target.description,
        }
        return Summary(self.model.label, [Facts(facts), Table(self.coefficients), *map(Note, self.notes)])
