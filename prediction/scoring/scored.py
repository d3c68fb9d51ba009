"""The rows that a metric scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from understanding.arrays import Bools, Floats, Ints
from understanding.distributions.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that one repeat held out. `rows` selects them among the usable rows.

    `base_rates` gives, for each row, the mean response in its fold's training rows. `needed` has the values
    of the metric's `need`, if it has one.
    """

    observed: Floats
    predicted: Floats
    weights: Floats | None
    folds: Ints
    family: Likelihood
    rows: Ints | slice
    base_rates: Callable[[], Floats] | None = None
    needed: Floats | None = None

    def take(self, chosen: Ints | Bools) -> Scored:
        """Some of the rows, for a score of them alone."""
        weights, needed = (None if own is None else own[chosen] for own in (self.weights, self.needed))
        observed, predicted, folds = self.observed[chosen], self.predicted[chosen], self.folds[chosen]
        return replace(
            self, observed=observed, predicted=predicted, weights=weights, folds=folds, needed=needed
        )

    def mean(self, values: Floats) -> float:
        return float(values.mean() if self.weights is None else values @ self.weights / self.weights.sum())
