"""Families hold the mathematics; the solver never asks which one it has. A new family is added here."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import special

from understanding.arrays import Bools, Floats
from understanding.distributions.links import LINKS, TINY, Link
from understanding.errors import OptionError, listing, require_choice

# What a prediction is: a mean, the probability of an event, or a probability for each class.
type Outcome = Literal["number", "event", "classes"]

_LOG_2PI = float(np.log(2 * np.pi))


@dataclass(frozen=True)
class Family:
    """What every family says about its response. `links` lists the default first.

    A `discrete` family has a probability mass, not a density. A `quasi` family has no likelihood.
    """

    name: str
    outcome: Outcome
    links: tuple[str, ...]
    discrete: bool = False
    quasi: bool = False
    support: str = "numbers"

    def outside(self, y: Floats) -> Bools:
        """The values that the family cannot produce."""
        return np.zeros(len(y), dtype=bool)

    def link(self, name: str | None = None) -> Link:
        if name is not None and name not in self.links:
            raise OptionError(
                f"The {self.name} family takes the links {listing(map(repr, self.links))}, not {name!r}."
            )
        return LINKS[name or self.links[0]]


@dataclass(frozen=True)
class GlmFamily(Family, ABC):
    """An exponential dispersion family. A row's weight multiplies its precision, or is its number of trials."""

    estimates_dispersion: bool = False
    canonical: str = ""
    # Parameters beside the mean and the dispersion, which a shortcut would have to estimate in each fold.
    shapes: int = 0

    @abstractmethod
    def variance(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        """NaN or infinite where the mean is impossible."""

    @abstractmethod
    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        """P(Y <= y). `dispersion` is the row's own: the fit's, over the row's weight or trials."""

    @abstractmethod
    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        """Each row's log-likelihood if its mean were its own value, with weights counted as R counts them."""

    def dispersion_rows(self, n: int, total_weight: float) -> float:
        """What R divides the deviance by, for the dispersion at which it evaluates the likelihood."""
        return total_weight

    def start(self, y: Floats, weights: Floats) -> Floats:
        """Possible means close to the data."""
        return y

    def boundary(self, y: Floats) -> Floats | None:
        """-1 or 1 for rows that an infinitely low or high eta would fit perfectly, else 0."""
        return None

    def deviance_at(self, link: Link, y: Floats, eta: Floats) -> Floats:
        return self.unit_deviance(y, link.inverse(eta))

    def score(self, link: Link, y: Floats, eta: Floats) -> Floats:
        """The derivative in eta of a row's log-likelihood, at unit weight and dispersion."""
        mean = link.inverse(eta)
        if link.name == self.canonical:
            return y - mean
        return (y - mean) * (link.slope(eta) / np.maximum(self.variance(mean), TINY))

    def information(self, link: Link, eta: Floats) -> Floats:
        """The expected information about eta, which is the working weight of IRLS."""
        slope = link.slope(eta)
        if link.name == self.canonical:
            return slope
        return slope * (slope / np.maximum(self.variance(link.inverse(eta)), TINY))


class Gaussian(GlmFamily):
    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        return special.ndtr((y - mean) / np.sqrt(dispersion))

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        return 0.5 * (np.log(weights / dispersion) - _LOG_2PI)

    def dispersion_rows(self, n: int, total_weight: float) -> float:
        return n


class Binomial(GlmFamily):
    def outside(self, y: Floats) -> Bools:
        return (y < 0) | (y > 1)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return self._deviance(y, mean, 1 - mean)

    def deviance_at(self, link: Link, y: Floats, eta: Floats) -> Floats:
        return self._deviance(y, link.inverse(eta), link.complement(eta))

    @staticmethod
    def _deviance(y: Floats, mean: Floats, rest: Floats) -> Floats:
        return 2 * (_divergence(y, mean) + _divergence(1 - y, rest))

    def score(self, link: Link, y: Floats, eta: Floats) -> Floats:
        mean = link.inverse(eta)
        if link.name == self.canonical:
            return y - mean
        return link.slope(eta) * (y / (mean + TINY) - (1 - y) / (link.complement(eta) + TINY))

    def information(self, link: Link, eta: Floats) -> Floats:
        slope = link.slope(eta)
        if link.name == self.canonical:
            return slope
        return slope * (slope / (link.inverse(eta) * link.complement(eta) + TINY))

    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        trials = 1 / dispersion
        successes = np.floor(y * trials + 1e-7)
        below = special.betainc(
            np.maximum(trials - successes, TINY), np.maximum(successes + 1, TINY), 1 - mean
        )
        return np.where(successes < 0, 0, np.where(successes >= trials - 1e-7, 1, below))

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        if not (y * (1 - y)).any():
            return np.zeros_like(y)
        size = weights if trials is None else trials
        ways = _log_factorial(size) - _log_factorial(size * y) - _log_factorial(size * (1 - y))
        return weights * (ways / size + _divergence(y, 1.0) + _divergence(1 - y, 1.0))

    def start(self, y: Floats, weights: Floats) -> Floats:
        return (weights * y + 0.5) / (weights + 1)

    def boundary(self, y: Floats) -> Floats:
        return (y == 1).astype(float) - (y == 0)


class Poisson(GlmFamily):
    def outside(self, y: Floats) -> Bools:
        return (y < 0) | ((np.abs(y - np.rint(y)) > 1e-7) & (not self.quasi))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (_divergence(y, mean) - (y - mean))

    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        return np.where(y < 0, 0, special.pdtr(np.floor(np.maximum(y, 0)), mean))

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        return weights * (_divergence(y, 1.0) - y - _log_factorial(y))

    def start(self, y: Floats, weights: Floats) -> Floats:
        return y + 0.1

    def boundary(self, y: Floats) -> Floats:
        return -(y == 0).astype(float)


@dataclass(frozen=True)
class NegativeBinomial(GlmFamily):
    """Counts with variance mean + mean^2 / theta, which is Poisson's at an infinite theta.

    `theta` is None until `solve_with_theta` estimates it. Until then the deviance is Poisson's, so that
    models with different thetas are scored alike.
    """

    theta: float | None = None

    outside, start, boundary = Poisson.outside, Poisson.start, Poisson.boundary

    @property
    def _finite_theta(self) -> float | None:
        return None if self.theta == np.inf else self.theta

    def variance(self, mean: Floats) -> Floats:
        if self.theta is None:
            raise OptionError(
                "This model cannot estimate the negative binomial's theta. Use Regression, or family='poisson'."
            )
        return mean + mean**2 / self.theta

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        if (theta := self._finite_theta) is None:
            return POISSON.unit_deviance(y, mean)
        ratio = np.log1p(np.abs(y - mean) / (np.minimum(y, mean) + theta)) * np.sign(y - mean)
        return 2 * (_divergence(y, mean) - (y + theta) * ratio)

    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        if (theta := self._finite_theta) is None:
            return POISSON.cdf(y, mean, dispersion)
        return np.where(
            y < 0, 0, special.betainc(theta, np.floor(np.maximum(y, 0)) + 1, theta / (theta + mean))
        )

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        if (theta := self._finite_theta) is None:
            return POISSON.saturated_loglik(y, weights, trials, dispersion)
        ways = -special.betaln(theta, y + 1) - np.log(theta + y)
        return weights * (ways - theta * np.log1p(y / theta) + _divergence(y, theta + y))


class Gamma(GlmFamily):
    def outside(self, y: Floats) -> Bools:
        return y <= 0

    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * ((y - mean) / mean - np.log(y / mean))

    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        return special.gammainc(1 / dispersion, y / (mean * dispersion))

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        shape = 1 / dispersion
        return weights * (shape * np.log(shape) - shape - special.gammaln(shape) - np.log(y))


class InverseGaussian(GlmFamily):
    def outside(self, y: Floats) -> Bools:
        return y <= 0

    def variance(self, mean: Floats) -> Floats:
        return mean**3

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return np.where(mean > 0, (y - mean) ** 2 / (y * mean**2), np.nan)

    def cdf(self, y: Floats, mean: Floats, dispersion: Floats) -> Floats:
        root = 1 / np.sqrt(dispersion * y)
        reflected = np.exp(2 / (dispersion * mean) + special.log_ndtr(-root * (y / mean + 1)))
        return special.ndtr(root * (y / mean - 1)) + reflected

    def saturated_loglik(
        self, y: Floats, weights: Floats, trials: Floats | None, dispersion: float
    ) -> Floats:
        return -0.5 * weights * (_LOG_2PI + np.log(dispersion) + 3 * np.log(y))


def _divergence(y: Floats, mean: Floats | float) -> Floats:
    """y log(y / mean): 0 where y is 0, and NaN where the mean is negative."""
    return y * (np.log(y + TINY) - np.log(mean + TINY))


def _log_factorial(x: Floats) -> Floats:
    return special.gammaln(x + 1)


def _quasi(family: GlmFamily, support: str) -> GlmFamily:
    return replace(family, name=f"quasi{family.name}", quasi=True, estimates_dispersion=True, support=support)


_PROBABILITY_LINKS = ("logit", "probit", "cloglog", "cauchit")
GAUSSIAN = Gaussian(
    "gaussian", "number", ("identity", "log", "inverse"), estimates_dispersion=True, canonical="identity"
)
BINOMIAL = Binomial(
    "binomial", "event", (*_PROBABILITY_LINKS, "log", "identity"), True, support="0 or 1", canonical="logit"
)
POISSON = Poisson("poisson", "number", ("log", "identity", "sqrt"), True, support="counts", canonical="log")

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        GAUSSIAN,
        BINOMIAL,
        POISSON,
        NegativeBinomial("negative_binomial", "number", POISSON.links, True, support="counts", shapes=1),
        Gamma(
            "gamma", "number", ("log", "inverse", "identity"), support="above 0", estimates_dispersion=True
        ),
        InverseGaussian(
            "inverse_gaussian",
            "number",
            ("inverse_squared", "log", "inverse", "identity"),
            support="above 0",
            estimates_dispersion=True,
        ),
        _quasi(BINOMIAL, "between 0 and 1"),
        _quasi(POISSON, "0 or more"),
        Family("multinomial", "classes", ("logit",), discrete=True),
        Family("ordinal", "classes", _PROBABILITY_LINKS, discrete=True),
        Family("student_t", "number", ("identity",)),
    )
}


_KNOWN_AS = {"normal": "gaussian", "linear": "gaussian", "logistic": "binomial", "logit": "binomial"}


def find_family(name: str) -> Family:
    if meant := _KNOWN_AS.get(str(name).lower()):
        raise OptionError(f"Unknown family {name!r}. Did you mean {meant!r}?")
    require_choice("family", name, FAMILIES)
    return FAMILIES[name]
