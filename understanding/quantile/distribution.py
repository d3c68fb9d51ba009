"""A distribution from a few of its quantiles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from understanding.arrays import Floats, Ints
from understanding.distributions.distribution import Distribution


@dataclass(frozen=True, eq=False)
class ThroughQuantiles(Distribution):
    """`values` is rows by rising `shares`. Between and beyond them, a quantile is linear in its normal score."""

    shares: Floats
    values: Floats

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Ints | slice) -> ThroughQuantiles:
        return ThroughQuantiles(self.shares, self.values[rows])

    def _line(self, knots_below: Any) -> tuple[Floats, Floats, Floats]:
        """The score and the value at which each row's segment starts, and its slope."""
        scores, rows = special.ndtri(self.shares), np.arange(len(self))
        k = np.clip(knots_below - 1, 0, len(scores) - 2)
        start = self.values[rows, k]
        return scores[k], start, (self.values[rows, k + 1] - start) / np.diff(scores)[k]

    def _score(self, y: Floats) -> tuple[Floats, Floats]:
        score, start, slope = self._line((self.values <= np.reshape(y, (-1, 1))).sum(axis=1))
        return score + (y - start) / slope, slope

    def quantile(self, share: Any) -> Floats:
        score, start, slope = self._line(np.searchsorted(self.shares, share, side="right"))
        return start + slope * (special.ndtri(share) - score)

    def cdf(self, y: Floats) -> Floats:
        return special.ndtr(self._score(y)[0])

    def log_density(self, y: Floats) -> Floats:
        score, slope = self._score(y)
        return -(score**2 + np.log(2 * np.pi)) / 2 - np.log(slope)
