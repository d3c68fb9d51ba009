"""Families for measurements."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from understanding.arrays import Bools, Floats
from understanding.distributions.glm import GlmFamily, divergence
from understanding.distributions.jets import Jet
from understanding.distributions.likelihood import Observed
from understanding.distributions.stirling import rest_of

_LOG_2PI = float(np.log(2 * np.pi))


class Gaussian(GlmFamily):
    weighs_precision = True

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return (y - mean) ** 2

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        return np.zeros_like(y) - 0.5 * (np.log(dispersion) + _LOG_2PI)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return special.ndtr((y - mean) / np.sqrt(dispersion))

    def exact_quantile(self, share: Floats, mean: Floats, dispersion: Any) -> Floats:
        return mean + np.sqrt(dispersion) * special.ndtri(share)

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        return mean + np.sqrt(dispersion) * rng.standard_normal(mean.shape)


@dataclass(frozen=True)
class StudentT(Gaussian):
    """Student's t on `nu` degrees of freedom, whose squared scale is the dispersion.

    Its deviance, and so its R squared, is the sum of squares, which is not what its likelihood depends on.
    """

    nu: Any = None

    needs_joint, extra, extra_starts = True, "nu", (3.0, 1.0)

    def with_nu(self, nu: Any) -> StudentT:
        return replace(self, nu=nu)

    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return self.log_jet(y, Jet(mean), Jet(np.log(dispersion)), Jet(np.minimum(self.nu, 1e12))).value

    def log_jet(self, y: Floats, eta: Jet, dispersion: Jet, extra: Jet) -> Jet:
        half, log_nu, gap = (extra + 1.0) * 0.5, extra.log(), y - eta
        constant = rest_of(half) - rest_of(extra * 0.5) + half * (-log_nu).exp().log1p() - (1 + _LOG_2PI) / 2
        return constant - dispersion * 0.5 + -half * (gap * gap * (-(dispersion + log_nu)).exp()).log1p()

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        z = (y - mean) / np.sqrt(dispersion)
        return special.ndtr(z) if np.isinf(self.nu).all() else special.stdtr(self.nu, z)

    def exact_quantile(self, share: Floats, mean: Floats, dispersion: Any) -> Floats:
        return mean + np.sqrt(dispersion) * special.stdtrit(self.nu, share)

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        return mean + np.sqrt(dispersion) * rng.standard_t(np.minimum(self.nu, 1e12), mean.shape)

    def loglik_at(self, rows: Observed, eta: Floats, dispersion: Any) -> Floats:
        return self.log_density(rows.y, eta, dispersion / rows.weights)

    def working_at(self, rows: Observed, eta: Floats, dispersion: Any) -> tuple[Floats, Floats]:
        nu, variance, error = self.nu, dispersion / rows.weights, rows.y - eta
        return (nu + 1) * error / (nu * variance + error**2), (nu + 1) / (nu + 3) / variance


class _Positive(GlmFamily):
    means = (0.0, np.inf)

    def outside(self, y: Floats) -> Bools:
        return y <= 0

    @property
    def forgives_outliers(self) -> bool:
        return self.link.name not in self.concave


class Gamma(_Positive):
    def variance(self, mean: Floats) -> Floats:
        return mean**2

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        ratio = y / mean  # in both terms, so that its rounding cancels in a close fit
        return 2 * (ratio - 1 - np.log(ratio))

    def score_at(self, y: Floats, eta: Floats) -> Floats:
        return y * np.exp(-eta) - 1 if self.link.name == "log" else super().score_at(y, eta)

    def information_at(self, eta: Floats) -> Floats:
        return np.ones_like(eta) if self.link.name == "log" else super().information_at(eta)

    def curvature_at(self, y: Floats, eta: Floats) -> Floats:
        return y * np.exp(-eta) if self.link.name == "log" else super().curvature_at(y, eta)

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        return self.saturated_jet(y, Jet(np.log(dispersion))).value

    def saturated_jet(self, y: Floats, dispersion: Jet) -> Jet:
        return -rest_of((-dispersion).exp()) - np.log(y)

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return special.gammainc(1 / dispersion, np.maximum(y, 0) / (mean * dispersion))

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        return mean * rng.gamma(1 / dispersion, dispersion, mean.shape)


class InverseGaussian(_Positive):
    """Written in y / mean, since the likelihood levels off as a mean grows, and lets some grow very large."""

    def variance(self, mean: Floats) -> Floats:
        return mean**3

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return np.where(mean > 0, (y / mean - 1) ** 2 / y, np.nan)

    def score_at(self, y: Floats, eta: Floats) -> Floats:
        return (y * np.exp(-eta) - 1) * np.exp(-eta) if self.link.name == "log" else super().score_at(y, eta)

    def information_at(self, eta: Floats) -> Floats:
        return np.exp(-eta) if self.link.name == "log" else super().information_at(eta)

    def curvature_at(self, y: Floats, eta: Floats) -> Floats:
        if self.link.name == "log":
            return (2 * y * np.exp(-eta) - 1) * np.exp(-eta)
        return y * np.ones_like(eta) if self.link.name == "inverse" else super().curvature_at(y, eta)

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        return -0.5 * (_LOG_2PI + np.log(dispersion) + 3 * np.log(y))

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        root = 1 / np.sqrt(dispersion * y)
        near, far = root * (y / mean - 1), root * (y / mean + 1)
        # The usual factor exp(2 / (dispersion * mean)) is cancelled by hand, since a close fit makes it huge.
        return special.ndtr(near) + special.erfcx(far / np.sqrt(2)) * np.exp(-(near**2) / 2) / 2

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        return rng.wald(mean, 1 / dispersion, mean.shape)


class Beta(GlmFamily):
    """Shares strictly between 0 and 1. The dispersion is one over the precision, which is the sum of the two shapes.

    Its deviance is the binomial's, which is not what its likelihood depends on.
    """

    means = (0.0, 1.0)
    weighs_precision = needs_joint = True
    way_out = (
        "For exact zeros add hurdle='~ 1'; otherwise use family='quasibinomial', which takes both 0 and 1. "
        "Divide percentages by 100."
    )

    def outside(self, y: Floats) -> Bools:
        return (y <= 0) | (y >= 1)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def spread(self, mean: Floats, dispersion: Any) -> Floats:
        return super().spread(mean, dispersion / (1 + dispersion))

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        return 2 * (divergence(y, mean) + divergence(1 - y, 1 - mean))

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        return self.log_density(y, y, dispersion)

    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        with np.errstate(all="ignore"):
            logs = _log_beta(y, Jet(mean), Jet(1 - mean), Jet(1 / dispersion)).value
        return np.where(self.outside(y), -np.inf, logs)

    def log_jet(self, y: Floats, eta: Jet, dispersion: Jet, extra: Jet) -> Jet:
        link, at = self.link, eta.value
        slope = link.derivative(at)
        mean = eta.through(link.inverse(at), lambda: slope, lambda: slope * link.relative_curvature(at))
        return _log_beta(y, mean, replace(-mean, value=link.complement(at)), (-dispersion).exp())

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        return special.betainc(mean / dispersion, (1 - mean) / dispersion, np.clip(y, 0, 1))

    def exact_quantile(self, share: Floats, mean: Floats, dispersion: Any) -> Floats:
        return special.betaincinv(mean / dispersion, (1 - mean) / dispersion, share)

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        return rng.beta(mean / dispersion, (1 - mean) / dispersion)


def _log_beta(y: Floats, mean: Jet, complement: Jet, precision: Jet) -> Jet:
    log_y, log_rest = np.log(y), np.log1p(-y)
    misfit = mean * (mean.log() - log_y) + complement * (complement.log() - log_rest)
    rests = rest_of(mean * precision) + rest_of(complement * precision)
    return rest_of(precision) - (rests + precision * misfit + (log_y + log_rest))
