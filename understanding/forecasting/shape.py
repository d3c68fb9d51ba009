"""The distribution of scaled residuals, held as a few of their quantiles."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from understanding.arrays import Floats, Ints
from understanding.distributions.distribution import DENSITY, MASS, WITH_ZEROS, Distribution
from understanding.distributions.predictive import Predictive
from understanding.tolerances import EPSILON, TINY

# The lower half of the levels, most wanted first. One is kept if enough rows lie between it and its neighbours.
_LEVELS = (0.025, 0.15, 0.05, 0.3, 0.005, 0.1, 0.4, 0.01, 0.2, 0.001)
_FEWEST_BETWEEN, _FEWEST_BEYOND = 12, 5
# Residuals are in units of their typical size. Beyond so many, the tails turn from exponential to a power law.
_BEND = 4.0
# Tied residuals would have an infinite density, and a short tail that was seen by chance would be trusted.
_LEAST_SLOPE, _LEAST_TAIL_SLOPE = 1e-3, 0.05
# A recalibrated count ends where its base has this share left.
_FURTHEST = 1e-12


@dataclass(frozen=True, eq=False)
class Shape:
    """A broken line from the logit of a level to the arcsinh of its quantile, which is continued at both ends."""

    logits: Floats
    values: Floats

    @classmethod
    def of(cls, residuals: Floats, weights: Floats, cases: float) -> Shape:
        """A level p takes the order statistic p (n + 1), below which a new residual falls with chance p."""
        order = np.argsort(residuals)
        shares = weights[order] / weights.sum()
        ranks = (cases * (np.cumsum(shares) - shares / 2) + 0.5) / (cases + 1)
        kept = [0.5, max(_LEVELS[0], 1 / (cases + 1))]
        for level in _LEVELS[1:]:
            gap = min(abs(level - other) for other in kept)
            if gap * cases >= _FEWEST_BETWEEN and level * cases >= _FEWEST_BEYOND:
                kept.append(level)
        logits = special.logit(np.unique(kept))
        logits = np.append(logits, -logits[-2::-1])
        values = np.arcsinh(np.interp(special.expit(logits), ranks, residuals[order]) / _BEND)
        slopes = np.maximum(np.diff(values) / np.diff(logits), _LEAST_SLOPE)
        rises = np.append(0, np.cumsum(slopes * np.diff(logits)))
        middle = len(logits) // 2
        values = values[middle] + rises - rises[middle]
        tails = np.maximum(slopes[[0, -1]], _LEAST_TAIL_SLOPE)
        return cls(
            np.concatenate([[logits[0] - 1], logits, [logits[-1] + 1]]),
            np.concatenate([[values[0] - tails[0]], values, [values[-1] + tails[1]]]),
        )

    def logit(self, z: Floats) -> Floats:
        return _line(np.arcsinh(z / _BEND), self.values, self.logits)[0]

    def log_density(self, z: Floats) -> Floats:
        logit, slope = _line(np.arcsinh(z / _BEND), self.values, self.logits)
        return special.log_expit(logit) + special.log_expit(-logit) + np.log(slope / np.hypot(z, _BEND))

    def quantile(self, share: Any) -> Floats:
        return _BEND * np.sinh(_line(special.logit(share), self.logits, self.values)[0])


def _line(x: Floats, knots: Floats, heights: Floats) -> tuple[Floats, Floats]:
    """The height and the slope of a broken line."""
    piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    slope = (np.diff(heights) / np.diff(knots))[piece]
    return heights[piece] + slope * (x - knots[piece]), slope


@dataclass(frozen=True, eq=False)
class Scaled(Distribution):
    """``location + scale * residual``. What would lie beyond the `bounds` is a probability mass at them."""

    location: Floats
    scale: Floats
    shape: Shape
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def __len__(self) -> int:
        return len(self.location)

    def take(self, rows: Ints | slice) -> Scaled:
        return replace(self, location=self.location[rows], scale=self.scale[rows])

    @property
    def measure(self) -> str:
        return WITH_ZEROS if self.bounds[0] == 0 else DENSITY

    def logit(self, y: Floats) -> Floats:
        """Of `cdf`, inside the bounds."""
        return self.shape.logit((y - self.location) / self.scale)

    def cdf(self, y: Floats) -> Floats:
        low, high = self.bounds
        return np.where(y < low, 0, np.where(y >= high, 1, special.expit(self.logit(y))))

    def log_density(self, y: Floats) -> Floats:
        (low, high), logit = self.bounds, self.logit(y)
        inside = self.shape.log_density((y - self.location) / self.scale) - np.log(self.scale)
        at_ends = [-np.inf, special.log_expit(logit), special.log_expit(-logit)]
        return np.select([(y < low) | (y > high), y == low, y == high], at_ends, inside)

    def quantile(self, share: Any) -> Floats:
        return np.clip(self.location + self.scale * self.shape.quantile(share), *self.bounds)


def normal_scores(shares: Floats) -> Floats:
    return special.ndtri(np.clip(shares, TINY, 1 - EPSILON))


@dataclass(frozen=True, eq=False)
class Recalibrated(Distribution):
    """Counts whose quantile residuals under the `base` distribution follow `scores`, not the normal distribution."""

    base: Predictive
    scores: Scaled

    def __len__(self) -> int:
        return len(self.base)

    def take(self, rows: Ints | slice) -> Recalibrated:
        return Recalibrated(self.base.take(rows), self.scores.take(rows))

    @property
    def measure(self) -> str:
        return MASS

    def _logit(self, y: Floats) -> Floats:
        shares = self.base.cdf(y)
        ends = [y < 0, shares >= 1 - 2 * _FURTHEST]
        return np.select(ends, [-np.inf, np.inf], self.scores.logit(normal_scores(shares)))

    def cdf(self, y: Floats) -> Floats:
        return special.expit(self._logit(y))

    def log_density(self, y: Floats) -> Floats:
        low, high = self._logit(y - 1), self._logit(y)
        with np.errstate(all="ignore"):
            logs = special.log_expit(high) + special.log_expit(-low) + np.log(-np.expm1(low - high))
            # Beyond the furthest quantile, the base's own mass stands in.
            return np.where(low == high, self.base.log_density(y), logs)

    def quantile(self, share: Any) -> Floats:
        return self.base.quantile(np.clip(special.ndtr(self.scores.quantile(share)), TINY, 1 - _FURTHEST))
