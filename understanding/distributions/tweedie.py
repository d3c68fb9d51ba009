"""Tweedie's family with a power between 1 and 2: a Poisson number of gamma amounts, and so exactly zero at times."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from understanding.arrays import Bools, Floats
from understanding.distributions.glm import GlmFamily
from understanding.distributions.jets import Jet, chain
from understanding.distributions.stirling import digamma_rest, stirling_rest, trigamma_rest
from understanding.tolerances import TINY

# At a power of 1 the density is a row of spikes, and at 2 it has no zeros.
POWERS = 1.01, 1.999
# In standard deviations of the number of amounts: how wide a bin of rows is, and how far its terms reach.
_BIN, _BELOW, _ABOVE = 4, 12, 9
_MOST_AMOUNTS = 1e12


@dataclass(frozen=True)
class Tweedie(GlmFamily):
    """The variance is the dispersion times mean^power. Deviances score all models alike, at a power of 1.5."""

    power: Any = 1.5

    means, extra, extra_scale = (0.0, np.inf), "power", "logit"
    weighs_precision = needs_joint = True

    @property
    def has_zero_mass(self) -> bool:
        return True

    def outside(self, y: Floats) -> Bools:
        return y < 0

    def variance(self, mean: Floats) -> Floats:
        return mean**self.power

    def unit_deviance(self, y: Floats, mean: Floats) -> Floats:
        low, high = self.power - 1, 2 - self.power
        return 2 * (y * mean**-low / low + mean**high / high - y**high / (low * high))

    def saturated(self, y: Floats, dispersion: Any) -> Floats:
        positive = np.where(y > 0, y, 1.0)
        return np.where(y > 0, self.log_density(positive, positive, dispersion), 0.0)

    def extra_at(self, value: Jet) -> Jet:
        return (-(-value).softplus()).exp() * (POWERS[1] - POWERS[0]) + POWERS[0]

    def log_density(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        logs = self.log_jet(
            y, Jet(np.log(np.maximum(mean, TINY))), Jet(np.log(dispersion)), Jet(self.power)
        ).value
        return np.where(y < 0, -np.inf, np.where((y == 0) & _vanishes(mean), 0.0, logs))

    def log_jet(self, y: Floats, eta: Jet, dispersion: Jet, extra: Jet) -> Jet:
        is_positive, low, high = y > 0, extra - 1.0, 2.0 - extra
        log_y, log_low, log_high = np.log(np.where(is_positive, y, 1.0)), low.log(), high.log()
        # The log of the expected number of amounts, if the mean were y.
        log_count = high * log_y - (dispersion + log_high)
        log_shape, gap = log_high - log_low, eta - log_y
        # Half the deviance for each such amount, in a form that keeps its digits where the mean is nearly y.
        misfit = _expm1(high * gap, is_positive) + (log_shape.exp() * _expm1(-low * gap, True)).where(
            is_positive
        )
        own = _at_own_mean(log_count, log_shape, is_positive) - log_y
        return own.where(is_positive) - log_count.exp() * misfit

    def _compound(self, mean: Floats, dispersion: Any) -> tuple[Floats, Floats, Floats]:
        """The expected number of amounts, and the shape and scale of each."""
        low, high, mean = self.power - 1, 2 - self.power, np.maximum(mean, TINY)
        count = np.where(_vanishes(mean), 0.0, mean**high / (dispersion * high))
        return count, high / low, dispersion * low * mean**low

    def cdf(self, y: Floats, mean: Floats, dispersion: Any) -> Floats:
        count, shape, scale = self._compound(mean, dispersion)
        with np.errstate(over="ignore"):
            arrays = np.broadcast_arrays(count, shape, np.minimum(np.maximum(y, 0) / scale, 1 / TINY))
        count, shape, x = (each.ravel() for each in arrays)
        # Terms that change slowly are summed by the trapezoid rule, whose error falls exponentially.
        step = np.maximum(np.floor(np.sqrt(count / (1 + shape)) / 2), 1)
        j, last = np.maximum(np.floor(count - 8 * np.sqrt(count)), 1), count + 7 * np.sqrt(count) + 7
        total, left = np.exp(-count) + 0 * x, np.flatnonzero((x > 0) & (count > 0) & (count < _MOST_AMOUNTS))
        while len(left):
            at, rate = j[left], count[left]
            below = special.gammainc(at * shape[left], x[left])
            total[left] += step[left] * below * np.exp(_log_poisson(at, rate) - stirling_rest(at)) / at
            j[left] += step[left]
            left = left[(j[left] <= last[left]) & (below > 1e-14)]
        return np.where(y < 0, 0, np.minimum(total, 1).reshape(arrays[0].shape))

    def draw(self, mean: Floats, dispersion: Any, rng: np.random.Generator) -> Floats:
        count, shape, scale = self._compound(mean, dispersion)
        return rng.gamma(rng.poisson(np.minimum(count, _MOST_AMOUNTS)) * shape, scale)


def _vanishes(mean: Floats) -> Bools:
    """Near a power of 2, zeros become certain only at means far below any float. One that underflows is there."""
    return mean <= TINY


def _expm1(x: Jet, rows: Any) -> Jet:
    """exp(x) - 1 in these rows, and exp(x) in the others."""
    whole = np.exp(x.value)
    return x.through(np.where(rows, np.expm1(x.value), whole), lambda: whole, lambda: whole)


def _log_poisson(j: Floats, count: Any) -> Floats:
    """Minus half of Poisson's deviance."""
    return j - count - j * np.log1p((j - count) / count)


def _at_own_mean(log_count: Jet, log_shape: Jet, rows: Bools) -> Jet:
    """log(y f(y)) where the mean is y: Dunn and Smyth's (2005) series over the number of amounts.

    Rows with about the same count share their terms, which makes the sums a product of matrices.
    """
    logs, shapes, rows = np.broadcast_arrays(log_count.value, np.exp(log_shape.value), rows)
    found, at = np.full((6, logs.size), np.nan), np.flatnonzero(rows & (logs < np.log(_MOST_AMOUNTS)))
    own, shape = logs.ravel()[at], shapes.ravel()[at]
    bins = np.floor(2 * np.sqrt(np.exp(own) * (1 + shape)) / _BIN)
    order = np.lexsort((bins, shape))
    starts = np.flatnonzero((np.diff(bins[order]) != 0) | (np.diff(shape[order]) != 0)) + 1
    for some in np.split(order, starts) if len(at) else ():
        found[:, at[some]] = _series(own[some], shape[some[0]], bins[some[0]] * _BIN)
    value, by_count, by_shape, *second = found.reshape(6, *logs.shape)
    pairs = [(0, 0, second[0]), (0, 1, second[1]), (1, 1, second[2])]
    return chain(value, (log_count, log_shape), lambda: (by_count, by_shape), lambda: pairs)


def _series(log_count: Floats, shape: float, start: float) -> Floats:
    """The log of the sum, its two first derivatives and its three second ones. `start` is that of the bin."""
    total = 1 + shape
    low, centre, high = (max(start + gap, 0) ** 2 / (4 * total) for gap in (-_BELOW, _BIN / 2, _BIN + _ABOVE))
    step = max(np.floor(np.sqrt(start**2 / (4 * total) / total) / 2), 1)
    j = np.arange(max(np.floor(low), 1), high + 2 + step, step)
    gap, misfit, x = j - centre, _log_poisson(j, centre), j * shape
    shift = log_count - np.log(centre)
    # A term's log is total * (misfit + shift * gap + common), less the rests.
    common, surplus = centre * (shift - np.expm1(shift)), centre * np.expm1(shift)
    terms = np.outer(total * shift, gap)
    terms += total * misfit - stirling_rest(j) - np.log(j) - stirling_rest(x)
    terms -= (top := terms.max(axis=1))[:, None]
    tilt = shape * misfit - x * digamma_rest(x)
    features = np.array([gap**0, gap, tilt, gap * gap, gap * tilt, tilt * tilt, x * x * trigamma_rest(x)])
    sums = features @ np.exp(terms, out=terms).T
    gaps, tilts, gaps2, both, tilts2, bend = sums[1:] / sums[0]
    variance, covariance, pull = gaps2 - gaps**2, both - gaps * tilts, shape * shift
    by_shape = tilts + pull * gaps + shape * common
    return np.array(
        [
            top + np.log(step * sums[0]) + total * common,
            total * (gaps - surplus),
            by_shape,
            total * (total * variance - centre - surplus),
            total * (covariance + pull * variance) + shape * (gaps - surplus),
            tilts2 - tilts**2 + pull * (2 * covariance + pull * variance) + by_shape - bend,
        ]
    )
