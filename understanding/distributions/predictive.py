"""The distribution that a fit predicts for each of some rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.distributions.distribution import DENSITY, MASS, WITH_ZEROS, Distribution
from understanding.distributions.likelihood import Likelihood
from understanding.errors import OptionError
from understanding.tolerances import TINY

_MOST_STEPS = 1200
_SMALL_COUNT = 100
_SETTLED = 1e-10


@dataclass(frozen=True, eq=False)
class Predictive(Distribution):
    """For each row, a mixture of a family's distributions, on the scale of the response as the formula writes it.

    The components stand for the uncertainty of the estimates: posterior draws, or nodes of a quadrature rule.

    Parameters
    ----------
    family : Likelihood
        Its fields may be arrays that broadcast against the components and rows, such as each row's chance of a zero.
    means : array
        Components by rows, and for classes by the classes too.
    dispersions : array
        Each row's own dispersion, broadcasting against the components and rows.
    shares : array
        The weight of each component.
    """

    family: Likelihood
    means: Floats
    dispersions: Floats
    shares: Floats

    def __post_init__(self) -> None:
        if self.family.quasi:
            raise OptionError(
                f"A {self.family.name} fit has no distribution for a new observation. Use kind='mean'."
            )
        object.__setattr__(self, "dispersions", np.broadcast_to(self.dispersions, self.means.shape[:2]))

    @classmethod
    def at(cls, family: Likelihood, mean: Floats, dispersion: Any) -> Predictive:
        """With the estimates taken as known."""
        return cls(family, mean[None], dispersion, np.ones(1))

    def __len__(self) -> int:
        return self.means.shape[1]

    def take(self, rows: Ints | slice) -> Predictive:
        family = _with_arrays(self.family, lambda own: own[..., rows] if own.shape[-1] > 1 else own)
        return replace(self, family=family, means=self.means[:, rows], dispersions=self.dispersions[:, rows])

    @property
    def measure(self) -> str:
        if self.family.has_zero_mass:
            return WITH_ZEROS
        return MASS if self.family.discrete else DENSITY

    @property
    def step(self) -> Floats:
        return self.dispersions[0]

    def mean(self) -> Floats:
        return np.tensordot(self.shares, self.means, 1)

    def cdf(self, y: Floats) -> Floats:
        """P(Y <= y) for each row."""
        return self.shares @ self.family.cdf(y, self.means, self.dispersions)

    def log_density(self, y: Floats) -> Floats:
        # Components that share their dispersions share the costly constants too.
        dispersions = self.dispersions if self.dispersions.strides[0] else self.dispersions[:1]
        logs = self.family.log_density(y, self.means, dispersions)
        if len(logs) == 1:
            return logs[0]
        most = np.nan_to_num(logs.max(axis=0), posinf=0, neginf=0)
        with np.errstate(divide="ignore"):
            return most + np.log(self.shares @ np.exp(logs - most))

    def quantile(self, share: Any) -> Floats:
        """For each row, the least value at which `cdf` reaches `share`, which may be the row's own."""
        share = np.broadcast_to(np.asarray(share, dtype=float), len(self))
        if self.family.has_zero_mass and (is_zero := self.cdf(np.zeros(len(self))) >= share).any():
            values, rows = np.zeros(len(self)), np.flatnonzero(~is_zero)
            values[rows] = self.take(rows).quantile(share[rows]) if len(rows) else 0.0
            return values
        with np.errstate(all="ignore"):
            if not (self.family.discrete and self.family.outcome == "number"):
                return self._searched(share)
            values = self._counted_up(share)
            if len(rows := np.flatnonzero(np.isnan(values))):
                values[rows] = self.take(rows)._searched(share[rows]) + 0.0  # rounding up may give -0.0
            return values

    def _counted_up(self, share: Floats) -> Floats:
        """Small counts' quantiles, by adding up their masses, which cost far less than `cdf`. The others are NaN."""
        values, reached = np.full(len(self), np.nan), np.zeros(len(self))
        left = np.flatnonzero(self.mean() < _SMALL_COUNT * self.step)
        for count in range(4 * _SMALL_COUNT):
            if not len(left):
                break
            at = count * self.step[left]
            reached[left] += np.exp(self.take(left).log_density(at))
            values[left] = np.where(reached[left] >= share[left], at, np.nan)
            left = left[reached[left] < share[left]]
        return values

    def _searched(self, share: Floats) -> Floats:
        own = self.family.exact_quantile(share, self.means, self.dispersions)
        if own is not None and len(own) == 1:
            return own[0]
        low, high = self._bracket(share) if own is None else (own.min(axis=0), own.max(axis=0))
        low = np.maximum(low, 0) if self.family.has_zero_mass else low
        return self._invert(share, low, high, (low + high) / 2 if own is None else self.shares @ own)

    def sample(self, rng: np.random.Generator) -> Floats:
        """A value from each component for each row. Where the shares are equal, those are draws of the mixture."""
        drawn = self.family.draw(self.means, self.dispersions, rng)
        if drawn is not None:
            return drawn
        return np.array([self._component(k).quantile(rng.random(len(self))) for k in range(len(self.shares))])

    def _component(self, k: int) -> Predictive:
        family = _with_arrays(self.family, lambda own: own[k] if own.ndim > 1 and len(own) > 1 else own)
        return Predictive.at(family, self.means[k], self.dispersions[k])

    def _bracket(self, share: Floats) -> tuple[Floats, Floats]:
        """Values below and at or above each quantile, by doubling from the middle component."""
        if self.means.ndim == 3:
            return np.full(len(self), -1.0), np.full(len(self), self.means.shape[2] - 1.0)
        centre = np.median(self.means, axis=0)
        reach = np.minimum(
            np.median(self.family.spread(self.means, self.dispersions), axis=0), np.abs(centre) + 1
        )
        ends = []
        for side in (-1, 1):
            end, left = (
                centre + side * reach,
                np.flatnonzero(np.isfinite(centre + reach + self.dispersions[0])),
            )
            for _ in range(_MOST_STEPS):
                # Outside its support a family's distribution function may be undefined, where it is 0.
                left = left[(np.nan_to_num(self.take(left).cdf(end[left])) >= share[left]) == (side < 0)]
                if not len(left):
                    break
                end[left] += end[left] - centre[left] + side * TINY
            ends.append(end)
        return ends[0], ends[1]

    def _invert(self, share: Floats, low: Floats, high: Floats, x: Floats) -> Floats:
        """Bisection, which for a density takes Newton's step wherever that stays inside the bracket."""
        discrete, unit = self.family.discrete, self.dispersions[0]
        if discrete:
            low, high = np.floor(low / unit) * unit, np.floor(high / unit + 1e-7) * unit
        left = np.flatnonzero(high > low)
        for _ in range(_MOST_STEPS):
            if not len(left):
                break
            part, below, above = self.take(left), low[left], high[left]
            at = np.ceil((below + above) / 2 / unit[left] - 1e-7) * unit[left] if discrete else x[left]
            excess = np.nan_to_num(part.cdf(at)) - share[left]
            low[left], high[left] = below, above = np.where(excess < 0, [at, above], [below, at])
            if discrete:
                left = left[above - below > np.maximum(1.5 * unit[left], 1e-12 * np.abs(above))]
                continue
            newton = at - excess / np.exp(part.log_density(at))
            inside = (below <= newton) & (newton <= above)
            x[left] = np.where(inside, newton, (below + above) / 2)
            # Newton's step squares the error.
            is_near = inside & (excess**2 < _SETTLED * np.minimum(share[left], 1 - share[left]) ** 2)
            left = left[~is_near & (above - below > _SETTLED * np.abs(at) * 1e-3)]
        return np.where(np.isnan(low + high), np.nan, high) if discrete else x


def _with_arrays(family: Likelihood, change: Callable[[Floats], Floats]) -> Likelihood:
    """The family with this change to each of its arrays, and to those of any family that it holds."""
    changed: dict[str, Any] = {}
    for field in fields(family):
        if isinstance(value := vars(family).get(field.name), Likelihood):
            changed[field.name] = _with_arrays(value, change)
        elif isinstance(value, np.ndarray) and value.ndim:
            changed[field.name] = change(value)
    return replace(family, **changed) if changed else family
