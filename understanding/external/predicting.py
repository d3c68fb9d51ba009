"""Predictions that only an estimator's own class can compute."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import runs
from understanding.distributions.distribution import MASS, Distribution
from understanding.external.estimation import blaming
from understanding.external.estimators import ESTIMATORS, class_named
from understanding.external.options import sort_options
from understanding.tolerances import TINY

# statsmodels gives counts only their probabilities, which must be summed. Beyond this response that is too slow.
LARGEST_COUNT = 1000
_FURTHEST = 2**16
_CELLS_AT_ONCE = 1_000_000


def stand_in(name: str, options: Mapping[str, Any], width: int, classes: int) -> Any:
    """A known class's `predict` needs only parameters and rows, so a model of made-up data serves as well."""
    model_class, rows = class_named(name), np.arange(width + classes + 3)
    own = sort_options(model_class, ESTIMATORS[name], options).of_class
    endog = rows % classes if classes else rows + own.get("truncation", 0) + 1
    with blaming(name, "predict"):
        return model_class(endog, exog=np.eye(len(rows), width), **own)


@dataclass(frozen=True, eq=False)
class Rows:
    """One of statsmodels' models, its parameters in its own order, and the rows to predict."""

    model: Any
    parameters: Floats
    matrix: Floats
    offset: Floats | None

    def take(self, rows: Ints | slice) -> Rows:
        return replace(
            self, matrix=self.matrix[rows], offset=None if self.offset is None else self.offset[rows]
        )

    def predict(self, **options: Any) -> Floats:
        name = type(self.model).__name__
        if self.offset is not None:
            options["offset"] = self.offset
        if name.startswith("ZeroInflated"):
            options["exog_infl"] = np.ones((len(self.matrix), 1))
        with blaming(name, "predict"):
            return np.asarray(self.model.predict(self.parameters, exog=self.matrix, **options), dtype=float)


@dataclass(frozen=True, eq=False)
class Counts(Distribution):
    """The estimator's own probabilities, with its parameters taken as known."""

    rows: Rows

    def __len__(self) -> int:
        return len(self.rows.matrix)

    def take(self, rows: Ints | slice) -> Counts:
        return Counts(self.rows.take(rows))

    @property
    def measure(self) -> str:
        return MASS

    def mean(self) -> Floats:
        return self.rows.predict()

    def _masses(self, rows: Ints, counts: Ints) -> Floats:
        """Rows by counts. A hurdle model takes the first count to be 0, and no other."""
        asked = np.union1d(0, counts)
        found = self.rows.take(rows).predict(which="prob", y_values=asked).reshape(len(rows), -1)
        return np.nan_to_num(found[:, -len(counts) :])

    def _sums(self, rows: Ints, size: int) -> Iterator[tuple[Ints, Floats]]:
        for some in runs(len(rows), max(_CELLS_AT_ONCE // size, 1)):
            yield rows[some], self._masses(rows[some], np.arange(size)).cumsum(axis=1)

    def log_density(self, y: Floats) -> Floats:
        masses = np.where(np.isnan(y), np.nan, 0.0)
        for count in np.unique(y[(y >= 0) & (y % 1 == 0)]):
            rows = np.flatnonzero(y == count)
            masses[rows] = self._masses(rows, np.array([count], dtype=np.intp))[:, 0]
        return np.log(masses + TINY)

    def cdf(self, y: Floats) -> Floats:
        y = np.broadcast_to(y, len(self))
        shares, counts = (
            np.where(np.isnan(y), np.nan, 0.0),
            np.nan_to_num(np.clip(y, 0, _FURTHEST)).astype(np.intp),
        )
        for rows, sums in self._sums(np.flatnonzero(y >= 0), int(counts.max(initial=0)) + 1):
            shares[rows] = sums[np.arange(len(rows)), counts[rows]]
        return np.minimum(shares, 1)

    def quantile(self, share: Any) -> Floats:
        share, found, size = np.broadcast_to(share, len(self)), np.full(len(self), np.inf), 32
        while size <= _FURTHEST and len(left := np.flatnonzero(np.isinf(found))):
            for rows, sums in self._sums(left, size):
                is_reached = sums >= share[rows, None]
                found[rows] = np.where(is_reached[:, -1], is_reached.argmax(axis=1), np.inf)
            size *= 4
        return found
