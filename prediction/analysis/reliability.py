"""Calibration: whether events happen as often as their probabilities say."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from prediction.analysis.cases import Cases
from prediction.scoring.scored import Scored
from understanding.arrays import Floats
from understanding.display import Described, Facts, Interval, Note, Plot, Summary, Table, Text
from understanding.distributions.families import BINOMIAL
from understanding.distributions.tails import critical_value
from understanding.errors import DataError, require_whole
from understanding.linalg.blocks import LocalBlocks
from understanding.solvers.solver import Solver

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A probability of exactly 0 or 1 has no log odds, and is taken as this far from certain.
_LEAST_DOUBT = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Described):
    """Calibrated probabilities have `slope` 1 and `intercept` 0. Both are NaN where no finite estimate exists."""

    name: str
    cases: Cases
    bins: int

    def __post_init__(self) -> None:
        require_whole("bins", self.bins, 1)
        self.cases.require_probabilities()

    @cached_property
    def curve(self) -> pd.DataFrame:
        """Bins of equal numbers of cases, with ties kept together: `predicted`, and `observed` with its bounds."""
        cases = self.cases
        edges = np.quantile(cases.score, np.arange(1, self.bins) / self.bins, method="lower")
        place, rows = np.searchsorted(edges, cases.score), []
        for label in np.unique(place):
            inside = (place == label).astype(float)
            size = cases.unit_weights @ inside
            predicted = cases.unit_weights @ (inside * cases.score) / size
            rows.append((size, predicted, *cases.share(cases.observed * inside, inside)))
        return pd.DataFrame(rows, columns=["cases", "predicted", "observed", "lower", "upper"])

    @cached_property
    def _log_odds(self) -> Floats:
        score = self.cases.score
        return logit(np.where(score == 0, _LEAST_DOUBT, np.where(score == 1, 1 - _LEAST_DOUBT, score)))

    @property
    def slope(self) -> Interval:
        """Of a logistic regression on the predicted log odds. Below 1, the predictions are too extreme."""
        return _interval(*self._coefficients["slope"])

    @property
    def intercept(self) -> Interval:
        """The shift that the log odds need, with the slope held at 1. Above 0, events are underpredicted."""
        return _interval(*self._coefficients["intercept"])

    def minus(self, other: Calibration) -> pd.DataFrame:
        """The `estimate lower upper` of this slope and intercept less another model's, paired on the same rows."""
        if not np.array_equal(self.cases.observed, other.cases.observed):
            raise DataError(
                "These calibrations are of different rows or times. Take both from one comparison."
            )
        gaps = {
            name: _interval(value - other._coefficients[name][0], moves - other._coefficients[name][1])
            for name, (value, moves) in self._coefficients.items()
        }
        return pd.DataFrame(gaps.values(), list(gaps))

    @cached_property
    def _coefficients(self) -> dict[str, tuple[float, Floats]]:
        """Each with how far every unit moves it."""
        ones = np.ones((len(self._log_odds), 1))
        return {
            "slope": self._last_coefficient(np.column_stack([ones, self._log_odds]), None),
            "intercept": self._last_coefficient(ones, self._log_odds),
        }

    def _last_coefficient(self, matrix: Floats, offset: Floats | None) -> tuple[float, Floats]:
        cases = self.cases
        solver = Solver.of(LocalBlocks.dense(matrix.T, cases.observed, cases.weights, offset), BINOMIAL, True)
        basis, solution = solver.basis, solver.solve()
        if basis.rank < matrix.shape[1] or solution.separation or not solution.converged:
            return np.nan, np.full(1, np.nan)
        beta = basis.to_design @ solution.beta
        mean = expit(matrix @ beta + (0 if offset is None else offset))
        # A sandwich over units, since repeats and groups make cases dependent.
        bread = basis.to_design @ solution.root.dense
        moves = cases.independent(cases.by_unit((cases.observed - mean) * (matrix @ (bread @ bread[-1]))))
        return float(beta[-1]), moves

    def plot(self) -> Figure:
        from prediction.analysis.figures import calibration_panel

        return calibration_panel(self.curve, self.slope)

    def summary(self) -> Summary:
        return Summary(
            f"Calibration of {self.name}",
            [
                Text(["Slope ", self.slope, " (1 is calibrated; below 1 is overconfident)"], lead=True),
                Facts({"response": self.cases.description, "intercept at slope 1": self.intercept}),
                Table(self.curve, formats={"cases": "count"}, intervals={"observed": ("lower", "upper")}),
                *map(Note, self.cases.notes),
                Plot(
                    self.plot, "The share of events against their predicted probability, with 95% intervals."
                ),
            ],
        )


def _interval(value: float, moves: Floats) -> Interval:
    margin = critical_value() * float(np.linalg.norm(moves))
    return Interval(value, value - margin, value + margin)


def calibration(
    observed: Any, probability: Any, event: Hashable | None = None, *, bins: int = 10
) -> Calibration:
    """The calibration curve and slope of the event's probabilities.

    >>> calibration(test["status"], fit.predict(test)).slope
    """
    return Calibration("the probabilities", Cases.read(observed, probability, event), bins)


def without_pure_drift(rows: Scored) -> Floats:
    """The predictions as they are, unless they only follow each fold's share of events: then one constant."""
    predicted, mean = rows.predicted, rows.mean(rows.predicted)
    is_constant = np.ptp(predicted) < 1e-8 * mean
    if not is_constant and rows.base_rates is not None and np.ptp(rates := rows.base_rates()) > 1e-12:
        is_constant = np.corrcoef(predicted, rates)[0, 1] > 0.995
    return np.full(len(predicted), mean) if is_constant else predicted
