"""The rows that a metric scores."""

from collections.abc import Callable
from dataclasses import dataclass

from understanding.arrays import Floats, Ints
from understanding.distributions.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that one repeat held out. `rows` selects them among the usable rows.

    `base_rates` gives, for each row, the mean response in its fold's training rows.
    """

    observed: Floats
    predicted: Floats
    weights: Floats | None
    folds: Ints
    family: Likelihood
    rows: Ints | slice
    base_rates: Callable[[], Floats] | None = None

    def mean(self, values: Floats) -> float:
        return float(values.mean() if self.weights is None else values @ self.weights / self.weights.sum())
