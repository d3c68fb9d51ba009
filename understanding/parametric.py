"""A fit with parameters and their covariance, and the checks and effects that those make possible."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from understanding.distributions.tails import LEVEL
from understanding.inference.estimates import EstimatedFit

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
