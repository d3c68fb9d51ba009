"""The distribution of each row's time to the event: steps from a baseline hazard, or a family of log times."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.polynomial import chebyshev

from understanding.arrays import Floats, Ints
from understanding.cores import runs
from understanding.distributions.distribution import Distribution
from understanding.distributions.lifetimes import LogTime, Spells
from understanding.errors import NotOffered
from understanding.survival.risk_sets import Hazards, RiskSets, running

_LARGEST_EXPONENT = 300.0
_CELLS_AT_ONCE = 200_000
_NUDGE = 1e-4
# Over one unit of the log hazard ratio, so many nodes interpolate a mean time to 13 digits.
_NODES = 17
# A standard error needs only three digits, which so many points of a curve give.
_ROUGH_POINTS = 100


def ratio_of(log_ratio: Floats) -> Floats:
    return np.exp(np.clip(log_ratio, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


@dataclass(frozen=True, eq=False)
class Steps:
    """A rising step function for each stratum: it is `values` from `times` on, and 0 before its first."""

    strata: Ints
    times: Floats
    values: Floats

    @classmethod
    def of(cls, sets: RiskSets, rises: Floats) -> Steps:
        """The running sums, within each stratum, of a value or a row of values for each slot."""
        return cls(sets.strata, sets.times, running(rises, (np.diff(sets.strata) == 0).astype(float)))

    @classmethod
    def baseline(cls, hazards: Hazards, centre: float = 0.0) -> Steps:
        """The cumulative hazard at a linear predictor of `centre`: Breslow's, with Efron's correction for ties."""
        return cls.of(hazards.sets, hazards.terms(0, 1) * ratio_of(centre - hazards.shift))

    @classmethod
    def product_limit(cls, spells: Spells, weights: Floats) -> Steps:
        """Minus the logarithm of Kaplan and Meier's curve."""
        sets = RiskSets.of(spells, weights)
        at_risk = sets.at(np.zeros(len(weights))).at_risk
        return cls.of(sets, -np.log(np.maximum(1 - sets.deaths / at_risk, 1e-300)))

    def joined(self, other: Steps, stratum: int) -> Steps:
        """With a further, last stratum."""
        strata = np.append(self.strata, np.full(len(other.times), stratum))
        return Steps(strata, np.append(self.times, other.times), np.concatenate([self.values, other.values]))

    @cached_property
    def _keys(self) -> Any:
        """Complex numbers sort by their real part first."""
        return _pairs(self.strata, self.times)

    def span(self, stratum: int) -> slice:
        return slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))

    def at(self, times: Any, strata: Any = 0, before: bool = False) -> Floats:
        """The values at some times, or just `before` them."""
        side: Any = "left" if before else "right"
        if not np.any(strata) and not self.strata.any():
            found = np.searchsorted(self.times, times, side)
        else:
            found = np.searchsorted(self._keys, _pairs(strata, times), side)
            found = np.where(np.append(-1, self.strata)[found] == strata, found, 0)
        return np.concatenate([np.zeros((1, *self.values.shape[1:])), self.values])[found]


def _pairs(first: Any, second: Any) -> Any:
    return np.stack(np.broadcast_arrays(first, second), axis=-1).astype(float).view(complex)[..., 0]


@dataclass(frozen=True, eq=False)
class Curves(Distribution):
    """Survival curves, whose `mean` is restricted to the `horizon`."""

    horizon: float

    @abstractmethod
    def cumulative_hazard(self, times: Any) -> Floats:
        """At one time, or at each row's own."""

    @abstractmethod
    def shifted(self, by: float) -> Self:
        """With so much added to the linear predictor."""

    def slopes(self, change: Callable[[float], Curves] | None = None) -> Floats:
        """Of each row's mean, in the linear predictor or along another `change`."""
        above, below = ((change or self.shifted)(step).mean() for step in (_NUDGE, -_NUDGE))
        return (above - below) / (2 * _NUDGE)

    def cdf(self, y: Floats) -> Floats:
        return np.where(np.isnan(y), np.nan, -np.expm1(-self.cumulative_hazard(y)))

    def crps(self, y: Floats) -> Floats:
        raise NotOffered("A censored time has no CRPS. Its counterpart is the metric 'brier'.")


@dataclass(frozen=True, eq=False)
class StepCurves(Curves):
    """Each row's hazard is its stratum's `baseline` times a ratio, which may change just after each of the `cuts`.

    `log_ratios` is rows by periods. A curve stays level after the last event, so a late quantile is infinite.
    """

    baseline: Steps
    strata: Ints
    log_ratios: Floats
    cuts: tuple[float, ...] = ()

    def __len__(self) -> int:
        return len(self.strata)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, strata=self.strata[rows], log_ratios=self.log_ratios[rows])

    def shifted(self, by: float) -> Self:
        return replace(self, log_ratios=self.log_ratios + by)

    @cached_property
    def _periods(self) -> list[tuple[Floats, Floats, Floats]]:
        """For each, the rows' ratios, and their baselines at its start and at its end."""
        ends = [self.baseline.at(time, self.strata) for time in (-np.inf, *self.cuts, np.inf)]
        return list(zip(ratio_of(self.log_ratios.T), ends, ends[1:], strict=False))

    def cumulative_hazard(self, times: Any) -> Floats:
        reached = self.baseline.at(times, self.strata)
        return np.asarray(
            sum(ratio * (np.clip(reached, low, high) - low) for ratio, low, high in self._periods)
        )

    def log_density(self, y: Floats) -> Floats:
        raise NotOffered(
            "A curve of steps has no density. For one, fit a parametric family such as 'weibull'."
        )

    def quantile(self, share: Any) -> Floats:
        left, wanted = -np.log1p(-np.broadcast_to(share, len(self))), np.zeros(len(self))
        for ratio, low, high in self._periods:
            wanted += np.clip(left / ratio, 0, high - low)
            left = left - ratio * (high - low)
        steps = self.baseline
        found = np.searchsorted(_pairs(steps.strata, steps.values), _pairs(self.strata, wanted * (1 - 1e-13)))
        is_reached = (left <= 1e-13) & (np.append(steps.strata, -1)[found] == self.strata)
        return np.where(is_reached, np.append(steps.times, np.inf)[found], np.inf)

    def mean(self) -> Floats:
        means, order = np.empty(len(self)), np.argsort(self.strata, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1) if len(self) else ():
            span = self.baseline.span(self.strata[rows[0]])
            times, values = self.baseline.times[span], np.append(0, self.baseline.values[span])
            widths = np.diff(np.minimum(times, self.horizon), prepend=0, append=self.horizon)
            ends = np.searchsorted(times, [-np.inf, *self.cuts, np.inf], "right")
            total, alive = np.full(len(rows), widths[0]), np.ones(len(rows))
            for log_ratio, low, high in zip(self.log_ratios[rows].T, ends, ends[1:], strict=False):
                own = low + 1 + np.flatnonzero(widths[low + 1 : high + 1])
                total += alive * _area(values[own] - values[low], widths[own], log_ratio)
                alive *= np.exp(-(values[high] - values[low]) * ratio_of(log_ratio))
            means[rows] = total
        return means

    def step_slopes(self, weights: Floats) -> Floats:
        """The derivative of a weighted sum of the means in each rise of the baseline, if no ratio changes."""
        steps, ratios = self.baseline, ratio_of(self.log_ratios[:, 0])
        slopes = np.zeros(len(steps.times))
        for stratum in np.unique(self.strata):
            span, rows = steps.span(stratum), self.strata == stratum
            if len(values := steps.values[span]):
                some = np.append(values[: -1 : len(values) // _ROUGH_POINTS + 1], values[-1])
                falls = np.interp(
                    values, some, np.exp(np.outer(-some, ratios[rows])) @ (weights * ratios)[rows]
                )
                widths = np.diff(np.minimum(steps.times[span], self.horizon), append=self.horizon)
                slopes[span] = -np.cumsum((falls * widths)[::-1])[::-1]
        return slopes


def _area(hazards: Floats, widths: Floats, log_ratios: Floats) -> Floats:
    """Under each row's curve. It is smooth in the log ratio, so for many rows and steps it is interpolated."""

    def summed(at: Floats) -> Floats:
        pieces = runs(len(at), _CELLS_AT_ONCE // max(len(widths), 1) + 1)
        return np.concatenate([np.exp(np.outer(-ratio_of(at[some]), hazards)) @ widths for some in pieces])

    if len(log_ratios) * len(widths) <= _CELLS_AT_ONCE:
        return summed(log_ratios)
    cells, cell = np.unique(np.floor(log_ratios), return_inverse=True)
    if _NODES * len(cells) >= len(log_ratios):
        return summed(log_ratios)
    nodes = chebyshev.chebpts1(_NODES)
    values = summed((cells + (nodes[:, None] + 1) / 2).ravel()).reshape(_NODES, -1)
    series = chebyshev.chebfit(nodes, values, _NODES - 1)
    return chebyshev.chebval(2 * (log_ratios - cells[cell]) - 1, series[:, cell], tensor=False)


@dataclass(frozen=True, eq=False)
class LogTimeCurves(Curves):
    """log T = `location` + `scale` * Z."""

    family: LogTime
    location: Floats
    scale: Floats

    def __len__(self) -> int:
        return len(self.location)

    def take(self, rows: Ints | slice) -> Self:
        return replace(self, location=self.location[rows], scale=self.scale[rows])

    def shifted(self, by: float) -> Self:
        return replace(self, location=self.location + by)

    def z(self, times: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray((np.log(np.maximum(times, 0)) - self.location) / self.scale)

    def cumulative_hazard(self, times: Any) -> Floats:
        with np.errstate(over="ignore"):
            return -self.family.log_survival(self.z(times))

    def log_density(self, y: Floats) -> Floats:
        return self.family.log_density(y, np.exp(self.location), self.scale)

    def quantile(self, share: Any) -> Floats:
        return np.exp(self.location + self.scale * self.family.z_at(share))

    def mean(self) -> Floats:
        return self.horizon * self.family.share_lived(self.z(self.horizon), self.scale)
