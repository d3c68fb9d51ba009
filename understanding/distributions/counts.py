"""Families for counts, and for successes out of some trials."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from understanding.arrays import Bools, Floats
from understanding.distributions.glm import GlmFamily, divergence, half_poisson_deviance
from understanding.distributions.jets import Jet
from understanding.distributions.likelihood import Derivatives, Inputs
from understanding.distributions.links import LARGEST_EXPONENT
from understanding.distributions.stirling import digamma_rest, stirling_rest, trigamma_rest
from understanding.errors import OptionError
from understanding.tolerances import TINY

# numpy's Poisson generator stops here, and a vague prior can go further.
_LARGEST_RATE = 1e15
# Beyond this, theta's square would overflow, and the family has long been Poisson's.
_LARGEST_LOG_THETA = 100.0
_CLOSE, _LARGE_THETA = 1e-4, 1e4


class Binomial(GlmFamily):
    """The response is a proportion, and its dispersion is one over its trials."""

    outcome, means = "event", (0.0, 1.0)
    way_out = (
        "For two other values, name the event with event=; for counts, write 'successes + failures ~'; "
        "for proportions, give the trials as weights= or use family='quasibinomial'."
    )

    def outside(self, y: Floats) -> Bools:
        return (y < 0) | (y > 1)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (divergence(y, mean) + divergence(1 - y, 1 - mean))

    def deviance_at(self, y: Floats, eta: Floats) -> Floats:
        if self.is_canonical:
            return self._refined(y, eta, _logit_deviance(y, eta, np.exp(-np.abs(eta))))
        if by_logs := _BY_LOGS.get(self.link.name):
            return self._refined(y, eta, by_logs(y, eta)[0])
        return self._by_ratios(y, eta)

    def _by_ratios(self, y: Floats, eta: Floats) -> Floats:
        link = self.link
        return 2 * (
            half_poisson_deviance(y, link.inverse(eta)) + half_poisson_deviance(1 - y, link.complement(eta))
        )

    def _refined(self, y: Floats, eta: Floats, deviance: Floats) -> Floats:
        """The forms that keep the tails cancel in a close fit, which matters where it sets the dispersion."""
        return self._by_ratios(y, eta) if self.quasi and (deviance < _CLOSE).all() else deviance

    def score_at(self, y: Floats, eta: Floats) -> Floats:
        link = self.link
        if self.is_canonical:
            return y - link.inverse(eta)
        if by_logs := _BY_LOGS.get(link.name):
            return by_logs(y, eta)[1]
        return link.derivative(eta) * (
            y / (link.inverse(eta) + TINY) - (1 - y) / (link.complement(eta) + TINY)
        )

    def information_at(self, eta: Floats) -> Floats:
        link, slope = self.link, self.link.derivative(eta)
        return (
            slope
            if self.is_canonical
            else slope * (slope / (link.inverse(eta) * link.complement(eta) + TINY))
        )

    def curvature_at(self, y: Floats, eta: Floats) -> Floats:
        link, slope = self.link, self.link.derivative(eta)
        if self.is_canonical:
            return slope
        if by_logs := _BY_LOGS.get(link.name):
            return by_logs(y, eta)[2]
        up, down, bend = (
            slope / (link.inverse(eta) + TINY),
            slope / (link.complement(eta) + TINY),
            link.relative_curvature(eta),
        )
        return y * up * (up - bend) + (1 - y) * down * (down + bend)

    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        if by_logs := _BY_LOGS.get(self.link.name):
            deviance, score, curvature = by_logs(y, inputs[-1])
            information = self.information_at(inputs[-1]) if expected else curvature
            return Derivatives(self._refined(y, inputs[-1], deviance), [score], [(0, 0, information)])
        if not self.is_canonical:
            return super().derivatives(y, inputs, expected)
        # One exponential serves all three, and the smaller chance keeps its digits in either tail.
        eta = inputs[-1]
        odds = np.exp(-np.abs(eta))
        smaller = odds / (1 + odds)
        score = y - ~np.signbit(eta) + np.copysign(smaller, eta)
        deviance = self._refined(y, eta, _logit_deviance(y, eta, odds))
        return Derivatives(deviance, [score], [(0, 0, smaller * (1 - smaller))])

    def near(self, y: Floats, weights: Floats) -> Floats:
        return (weights * y + 0.5) / (weights + 1)

    def start(self, y: Floats, weights: Floats) -> Floats | None:
        # Single trials say little about their own chance.
        return None if self.is_canonical else super().start(y, weights)

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        if not (y * (1 - y)).any():
            return np.zeros_like(y)
        size = 1 / dispersion
        ways = special.gammaln(size + 1) - special.gammaln(size * y + 1) - special.gammaln(size * (1 - y) + 1)
        return ways + size * _negative_entropy(y)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        trials = 1 / dispersion
        successes = np.floor(y * trials + 1e-7)
        below = special.betainc(
            np.maximum(trials - successes, TINY), np.maximum(successes + 1, TINY), 1 - mean
        )
        return np.where(successes < 0, 0, np.where(successes >= trials - 1e-7, 1, below))

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        size = np.maximum(np.rint(1 / dispersion), 1).astype(int)
        return rng.binomial(size, mean) / size


def _negative_entropy(y: Floats) -> Floats:
    return divergence(y, 1.0) + divergence(1 - y, 1.0)


def _logit_deviance(y: Floats, eta: Floats, odds: Floats) -> Floats:
    half = np.maximum(eta, 0) - y * eta + np.log1p(odds)
    return 2 * (half + _negative_entropy(y) if y @ (1 - y) else half)


def _probit(y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The deviance, the score and the curvature.

    Beyond 38 the smaller chance underflows. Its logarithm does not, so a search can find its way back from there.
    """
    size, is_negative = np.minimum(np.abs(eta), 1e100), np.signbit(eta)
    scaled, exponent = special.erfcx(size / np.sqrt(2)) / 2, size**2 / 2
    height, against = np.exp(-exponent), np.where(is_negative, y, 1 - y)
    half = against * (exponent - np.log(scaled)) - (1 - against) * np.log1p(-scaled * height)
    back, onward = 1 / np.sqrt(2 * np.pi) / scaled, height / np.sqrt(2 * np.pi) / (1 - scaled * height)
    score = (1 - against) * onward - against * back
    curvature = (1 - against) * onward * (onward + size) + against * np.clip(back * (back - size), 0.6, 1)
    return 2 * (half + _negative_entropy(y)), np.where(is_negative, -score, score), curvature


def _cloglog(y: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """As `_probit`. The chance of no event underflows from 6.6 on, where such a row would lose all its pull."""
    rate = np.exp(np.minimum(eta, 200))
    logs = np.where(eta < 0, eta + np.log(special.exprel(-rate)), np.log1p(-np.exp(-np.maximum(rate, 1))))
    up, against = 1 / special.exprel(np.minimum(rate, 700)), (1 - y) * rate
    curvature = y * up * np.maximum(up - 1 + rate, 0) + against
    return 2 * (against - y * logs + _negative_entropy(y)), y * up - against, curvature


_BY_LOGS = {"probit": _probit, "cloglog": _cloglog}
_THETAS = (*np.logspace(-1.5, 4, 12), np.inf)


class Poisson(GlmFamily):
    """The response is a count, or a rate whose dispersion is one over its exposure."""

    means = (0.0, np.inf)
    way_out = (
        "For a rate, give its exposure as weights=, or model the count with offset(log(exposure)); "
        "otherwise try 'quasipoisson' or 'gamma'."
    )

    def outside(self, y: Floats) -> Bools:
        # A rate of one in a billion is no rounded zero.
        return (y < 0) | ((np.abs(y - np.rint(y)) > 1e-7 * np.clip(y, 1e-7, 1)) & (not self.quasi))

    def variance(self, mean: Floats) -> Floats:
        return mean

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * half_poisson_deviance(y, mean)

    def curvature_at(self, y: Floats, eta: Floats) -> Floats:
        """The general form cancels at a zero whose mean lies against the boundary, and leaves only rounding."""
        link, slope = self.link, self.link.derivative(eta)
        if link.name == "log":
            return slope
        up, bend = slope / (link.inverse(eta) + TINY), link.relative_curvature(eta)
        return y * up * (up - bend) + slope * bend

    def near(self, y: Floats, weights: Floats) -> Floats:
        return y + 0.1

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        count = y / dispersion
        return divergence(count, 1.0) - count - special.gammaln(count + 1)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return np.where(
            y < 0, 0, special.pdtr(np.floor(np.maximum(y, 0) / dispersion + 1e-7), mean / dispersion)
        )

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        return rng.poisson(np.minimum(mean / dispersion, _LARGEST_RATE)) * np.asarray(dispersion, float)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with variance mean + mean^2 / theta, which is Poisson's at an infinite theta.

    While `theta` is None, its logarithm is the first input. The deviance is then measured from Poisson's saturated
    model, and `unit_deviance` is Poisson's, so that models with different thetas are scored alike.
    """

    theta: Any = None

    shapes = ("theta",)

    @property
    def free_shapes(self) -> int:
        return int(self.theta is None)

    @property
    def _is_poisson(self) -> bool:
        return self.theta is None or bool(np.isinf(self.theta).all())

    def holding(self, values: Floats) -> Self:
        return replace(self, theta=float(np.exp(values[0])))

    @property
    def held(self) -> Floats:
        return np.log([self.theta])

    def simplest(self) -> Self:
        return replace(self, theta=np.inf)

    def shape_sums(self, y: Floats, mean: Floats, thorough: bool) -> Floats:
        shares = 1 / (1 + mean) ** 2
        surplus, squares = (y - mean) ** 2 - y, mean**2
        sums = [surplus, np.broadcast_to(y, mean.shape), surplus * shares, squares * shares]
        if thorough:
            sums += [replace(self, theta=theta).log_density(y, mean, 1.0) for theta in _THETAS]
        return np.stack(sums)

    def shape_start(self, sums: Floats) -> Floats:
        """The surplus of the variance over Poisson's is the score of 1 / theta at zero.

        One huge count that is fitted exactly can make it negative, and hide a higher peak that a scan then finds.
        """
        (surplus, total, tempered, squares), scan = sums[:4], sums[4:]
        hidden = np.full(np.shape(total), np.inf)
        if len(scan):
            falls = np.diff(scan, axis=0) < -1e-6
            hidden = np.where(falls.any(axis=0), np.log(_THETAS)[falls.argmax(axis=0)], np.inf)
        with np.errstate(all="ignore"):
            rough = np.log(np.clip(squares / np.maximum(tempered, TINY), 1e-3, 1e3))
        return np.where((surplus > 1e-6 * total) & (total > 0), rough, hidden)[None]

    def variance(self, mean: Floats) -> Floats:
        if self.theta is None:
            raise OptionError(
                "This model cannot estimate the negative binomial's theta. Use Regression, or family='poisson'."
            )
        return mean + mean**2 / self.theta

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        if self._is_poisson:
            return super().unit_deviance(y, mean)
        return 2 * (divergence(y, mean) - (y + self.theta) * _log_ratio(y, mean, self.theta))

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        poisson = super().saturated(y, dispersion)
        return poisson if self._is_poisson else poisson + _by_count(stirling_rest, y, self.theta)

    def score_at(self, y: Floats, eta: Floats) -> Floats:
        """Without the variance, which overflows where a far row still pulls."""
        if self.link.name != "log":
            return super().score_at(y, eta)
        mean = self.link.inverse(eta)
        return y - mean if self._is_poisson else (y - mean) / (1 + mean / self.theta)

    def curvature_at(self, y: Floats, eta: Floats) -> Floats:
        if self._is_poisson:
            return super().curvature_at(y, eta)
        link, mean = self.link, self.link.inverse(eta)
        if link.name == "log":
            # As two shares, since an extra zero can have a mean whose square overflows.
            return (self.theta + y) * (mean / (self.theta + mean)) * (self.theta / (self.theta + mean))
        slope, bend = link.derivative(eta), link.relative_curvature(eta)
        up, down = slope / (mean + TINY), slope / (self.theta + mean)
        return y * up * (up - bend) - (self.theta + y) * down * (down - bend)

    def deviance(self, y: Floats, inputs: Inputs) -> Floats:
        if self.theta is not None:
            return super().deviance(y, inputs)
        theta = np.exp(inputs[0])
        return replace(self, theta=theta).deviance_at(y, inputs[1]) - 2 * _by_count(stirling_rest, y, theta)

    def score(self, y: Floats, inputs: Inputs) -> Sequence[Floats]:
        if self.theta is not None:
            return super().score(y, inputs)
        theta, mean = np.exp(inputs[0]), self.link.inverse(inputs[1])
        ratio = (y - mean) / (theta + mean)
        own = theta * (_by_count(digamma_rest, y, theta) + _log_ratio(y, mean, theta) - ratio)
        if self.link.name != "log":
            return [own, theta * ratio * self.link.derivative(inputs[1]) / mean]
        # The mean stops at the largest exponent, and its logarithm does not.
        return [own - theta * np.maximum(inputs[1] - LARGEST_EXPONENT, 0), theta * ratio]

    def derivatives(self, y: Floats, inputs: Inputs, expected: bool = False) -> Derivatives:
        if self.theta is not None:
            return super().derivatives(y, inputs, expected)
        theta, eta = np.exp(inputs[0]), inputs[1]
        held, score, mean = replace(self, theta=theta), self.score(y, inputs), self.link.inverse(eta)
        own = theta**2 * self.theta_information(y, mean, theta)
        if expected:
            information = [(0, 0, score[0] ** 2), (1, 1, held.information_at(eta))]
        else:
            cross = -score[1] * (mean / (theta + mean))
            information = [(0, 0, own - score[0]), (0, 1, cross), (1, 1, held.curvature_at(y, eta))]
        return Derivatives(self.deviance(y, inputs), score, information)

    @property
    def has_dispersion(self) -> bool:
        """In a `Joint` likelihood it is 1 / theta."""
        return True

    def log_jet(self, y: Floats, eta: Jet, dispersion: Jet, extra: Jet) -> Jet:
        log_theta = replace(-dispersion, value=np.minimum(-dispersion.value, _LARGEST_LOG_THETA))
        return self.released().half_deviance(y, [log_theta, eta]) + super().saturated(y, 1.0)

    def shape_and_dispersion(self, extra: Any, log_dispersion: Floats) -> tuple[Any, Floats]:
        return np.exp(np.minimum(-log_dispersion, _LARGEST_LOG_THETA)), np.ones(1)

    def with_shape(self, shape: Any) -> Self:
        return replace(self, theta=shape)

    @staticmethod
    def theta_information(y: Floats, mean: Floats, theta: Any) -> Floats:
        """Each row's observed information about theta, with its mean fixed."""
        return -_by_count(trigamma_rest, y, theta) - ((y - mean) / (theta + mean)) ** 2 / (theta + y)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        if self._is_poisson:
            return super().cdf(y, mean, dispersion)
        following, total = np.floor(np.maximum(y, 0)) + 1, self.theta + mean
        # The complement keeps its digits at a large theta, and takes seven times as long.
        if np.max(self.theta, initial=0) > _LARGE_THETA:
            below = special.betaincc(following, self.theta, mean / total)
        else:
            below = special.betainc(self.theta, following, self.theta / total)
        return np.where(y < 0, 0, below)

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        rates = mean if self._is_poisson else mean * rng.gamma(self.theta, 1 / self.theta, mean.shape)
        return super().draw(rates, dispersion, rng)


def _log_ratio(y: Floats, mean: Floats, theta: Any) -> Floats:
    """log((theta + y) / (theta + mean)), with all its digits whichever is larger."""
    return np.copysign(np.log1p(np.abs(y - mean) / (np.minimum(y, mean) + theta)), y - mean)


def _by_count(rest: Any, y: Floats, theta: Any) -> Floats:
    """``rest(theta + y) - rest(theta)``, computed once for each distinct count."""
    if y.ndim > 1 or np.shape(theta)[-1:] > (1,):
        return rest(theta + y) - rest(theta)
    is_dense = (
        y.min(initial=0) >= 0 and y.max(initial=0) < len(y) // 8 and (y == (whole := y.astype(np.intp))).all()
    )
    counts, positions = (np.arange(whole.max() + 1), whole) if is_dense else np.unique(y, return_inverse=True)
    return (rest(theta + counts) - rest(np.asarray(theta))).take(positions, axis=-1)
