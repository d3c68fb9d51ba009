"""Exponential dispersion families: one linear predictor, and a variance that follows from the mean."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.jets import Jet, chain
from understanding.distributions.likelihood import Derivatives, Inputs, Likelihood, Observed, Pairs
from understanding.distributions.links import LINKS
from understanding.tolerances import TINY

_NUDGE = 1e-5
_FAR = 300


@dataclass(frozen=True)
class GlmFamily(Likelihood):
    """A new one gives its `variance`, `unit_deviance`, `saturated` log density and `cdf`, and the rest follows.

    Under the `canonical` link the variance is the slope of the mean, which saves work.
    """

    canonical: str = ""

    # The means that are possible.
    means: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    # A field beside the dispersion that a `Joint` likelihood estimates, on which scale, and from which starts.
    extra: ClassVar[str] = ""
    extra_scale: ClassVar[str] = "log"
    extra_starts: ClassVar[tuple[float, ...]] = (0.0,)

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """At a dispersion of 1."""

    @abstractmethod
    def unit_deviance(self, y: Floats, mean: Floats) -> Floats: ...

    @abstractmethod
    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        """The log density of each value, if it were its own mean."""

    def near(self, y: Floats, weights: Floats) -> Floats:
        """Possible means close to the data."""
        return y

    @property
    def is_canonical(self) -> bool:
        return self.link.name == self.canonical

    @property
    def is_least_squares(self) -> bool:
        return self.link.name == self.canonical == "identity"

    @property
    def has_one_information(self) -> bool:
        return self.is_canonical

    @property
    def bounds(self) -> tuple[float, float]:
        return _bounds(self.means, self.link.name)

    def deviance_at(self, y: Floats, eta: Floats) -> Floats:
        if self.link.name != "log" or (eta.min(initial=0) > -_FAR and eta.max(initial=0) < _FAR):
            return self.unit_deviance(y, self.link.inverse(eta))
        # The mean leaves the range of floats. A deviance that is not vast by then is a straight line in eta.
        near = np.clip(eta, -_FAR, _FAR)
        tangent = np.where(near == eta, 0, -2 * self.score_at(y, near) * (eta - near))
        return self.unit_deviance(y, np.exp(near)) + tangent

    def score_at(self, y: Floats, eta: Floats) -> Floats:
        """The derivative in eta of a row's log-likelihood, at unit weight and dispersion."""
        mean = self.link.inverse(eta)
        if self.is_canonical:
            return y - mean
        return (y - mean) * (self._slope(eta, mean) / np.maximum(self.variance(mean), TINY))

    def information_at(self, eta: Floats) -> Floats:
        """The expected information about eta, which is the working weight of IRLS."""
        slope = self.link.derivative(eta)
        if self.is_canonical:
            return slope
        return slope * (slope / np.maximum(self.variance(self.link.inverse(eta)), TINY))

    def curvature_at(self, y: Floats, eta: Floats) -> Floats:
        """The observed information. Off the canonical link, steps by the expected one converge slowly."""
        mean = self.link.inverse(eta)
        slope, variance = self._slope(eta, mean), np.maximum(self.variance(mean), TINY)
        if self.is_canonical:
            return slope
        nudge = _NUDGE * np.abs(mean) + TINY
        growth = (self.variance(mean + nudge) - self.variance(mean - nudge)) / (2 * nudge) / variance
        return slope / variance * (slope - (y - mean) * (self.link.relative_curvature(eta) - slope * growth))

    def _slope(self, eta: Floats, mean: Floats) -> Floats:
        return mean if self.link.name == "log" else self.link.derivative(eta)

    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        eta = inputs[-1]
        information = self.information_at(eta) if expected else self.curvature_at(y, eta)
        return Derivatives(self.deviance_at(y, eta), [self.score_at(y, eta)], [(0, 0, information)])

    def deviance(self, y: Floats, inputs: Inputs) -> Floats:
        return self.deviance_at(y, inputs[-1])

    def score(self, y: Floats, inputs: Inputs) -> Sequence[Floats]:
        return [self.score_at(y, inputs[-1])]

    def mean(self, inputs: Inputs) -> Floats:
        """Beyond the bounds, where only a new row can lie, the mean stays at its limit."""
        with np.errstate(all="ignore"):
            return self.link.inverse(np.clip(inputs[-1], *self.bounds) if self.is_bounded else inputs[-1])

    def null_inputs(self, totals: Floats) -> Floats:
        mean = totals[:1] / totals[1]
        return self.link.forward(self.near(mean, totals[1:]) if mean[0] in self.means else mean)

    def start(self, y: Floats, weights: Floats) -> Floats | None:
        return self.link.forward(self.near(y, weights))

    @property
    def may_separate(self) -> bool:
        return self.discrete and self.link.unitless

    def _sides(self, y: Floats) -> Floats:
        """-1 or 1 for rows that an infinitely low or high eta would fit perfectly, else 0."""
        ends = zip(self.means, self.bounds, strict=True)
        low, high = (1.0 * ((y == mean) & np.isinf(bound)) for mean, bound in ends)
        return high - low

    def margins(self, y: Floats, inputs: Inputs) -> Floats:
        return (self._sides(y) * inputs[-1])[None]

    def misses(self, y: Floats, inputs: Inputs) -> Floats:
        return np.where(self._sides(y) == 0, np.inf, np.abs(y - self.link.inverse(inputs[-1])))[None]

    def margin_information(self, y: Floats, weights: Floats) -> Pairs:
        last = self.free_shapes
        return [(last, last, weights[0]), *((shape, shape, np.ones(len(y))) for shape in range(last))]

    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return self.saturated(y, dispersion) - self.unit_deviance(y, mean) / (2 * dispersion)

    def spread(self, mean: Floats, dispersion: Any) -> Floats:
        return np.sqrt(self.variance(mean) * dispersion)

    def saturated_loglik(self, rows: Observed, dispersion: Any) -> Floats:
        """Each row's log-likelihood if its mean were its own value, with weights counted as R counts them."""
        if self.weighs_precision and not rows.counted:
            return self.saturated(rows.y, dispersion / rows.weights)
        return rows.weights / rows.trials * self.saturated(rows.y, dispersion / rows.trials)

    def loglik_at(self, rows: Observed, eta: Floats, dispersion: Any) -> Floats:
        """Each row's weighted log-likelihood."""
        misfit = rows.weights * self.deviance_at(rows.y, eta) / (2 * dispersion)
        return self.saturated_loglik(rows, dispersion) - misfit

    def working_at(self, rows: Observed, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        """The score and the expected information of `loglik_at`."""
        precision = rows.weights / dispersion
        return precision * self.score_at(rows.y, eta), precision * self.information_at(eta)

    # As the base of a `Joint` likelihood.

    @property
    def has_dispersion(self) -> bool:
        """Whether its likelihood has one."""
        return self.estimates_dispersion and not self.quasi

    def log_jet(self, y: Floats, eta: Jet, dispersion: Jet, extra: Jet) -> Jet:
        """`log_density` with its derivatives, from the linear predictor and the log of the dispersion."""
        fit = self.half_deviance(y, [eta])
        if not self.has_dispersion:
            return fit + self.saturated(y, 1.0)
        return self.saturated_jet(y, dispersion) + fit * (-dispersion).exp()

    def saturated_jet(self, y: Floats, dispersion: Jet) -> Jet:
        """This one holds where the saddlepoint approximation is exact."""
        return dispersion * -0.5 + self.saturated(y, 1.0)

    def half_deviance(self, y: Floats, inputs: Sequence[Jet]) -> Jet:
        """Minus half the deviance, with the family's own derivatives."""
        values = [jet.value for jet in inputs]
        if any(jet.second is None or not jet.first for jet in inputs):
            return chain(self.deviance(y, values) / -2, inputs, lambda: self.score(y, values))
        deviance, score, pairs = self.derivatives(y, values)
        return chain(deviance / -2, inputs, lambda: score, lambda: ((a, b, -own) for a, b, own in pairs))

    def extra_at(self, value: Jet) -> Jet:
        return value.exp()

    def shape_and_dispersion(self, extra: Any, log_dispersion: Floats) -> tuple[Any, Floats]:
        """What `with_shape` and the distribution's functions take."""
        return extra if self.extra else None, np.exp(log_dispersion)

    def with_shape(self, shape: Any) -> Self:
        return replace(self, **{self.extra: shape}) if self.extra else self


@cache
def _bounds(means: tuple[float, float], link: str) -> tuple[float, float]:
    if np.isinf(means).all():
        return means
    with np.errstate(all="ignore"):
        ends = np.sort(LINKS[link].forward(np.array(means, dtype=float)))
    # The tangent of a right angle rounds to a large number.
    low, high = np.where(np.abs(ends) > 1e15, np.copysign(np.inf, ends), ends).tolist()
    return low, high


def divergence(y: Floats, mean: Floats | float) -> Floats:
    """y log(y / mean): 0 where y is 0, and NaN where the mean is negative."""
    return y * (np.log(y + TINY) - np.log(mean + TINY))


def half_poisson_deviance(y: Floats, mean: Floats) -> Floats:
    """y log(y / mean) - (y - mean). Both terms use one ratio, so that its rounding cancels in a close fit."""
    ratio = (y + TINY**0.5) / (mean + TINY)
    return y * np.log(ratio + TINY) - mean * (ratio - 1)
