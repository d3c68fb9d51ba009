"""A family averaged over a normal error in its linear predictor, however precise one observation is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from understanding.arrays import Floats, Ints
from understanding.cores import runs
from understanding.distributions.glm import GlmFamily
from understanding.distributions.predictive import Predictive
from understanding.tolerances import TINY

# The trapezoid rule around an observation, in its own standard deviations.
_STEP = 0.6
_AROUND = _STEP * np.arange(-20, 21)[:, None]
# Components that are narrower than this share of their spacing leave ripples of more than 1e-5.
_OVERLAP = 0.8
# A finer rule over the whole of eta's error, in its standard deviations.
_FINE = np.linspace(-6.4, 6.4, 400)[:, None]
_FINE_AT_ONCE = 250
# It stands for an infinite mean. Only the share of eta past a link's pole leads a quantile anywhere near it.
LARGEST_MEAN = 1e100


class _Around(NamedTuple):
    """For some rows: the eta that has their value as its mean, its error given the value, and a rule about it."""

    centre: Floats
    width: Floats
    spread: Floats
    means: Floats
    dispersion: Floats
    log_weights: Floats


@dataclass(frozen=True, eq=False)
class NormalMixture(Predictive):
    """The components lie `spacing` standard deviations apart, in one layer for each value of the dispersion.

    A count of a million fixes eta to 0.001, and would fall between them. Such a value gets nodes of its own.
    Near the end of the range, as at a count of 1, it bounds eta on one side only, and gets a finer rule throughout.
    `spreads` is layers by rows.
    """

    family: GlmFamily
    eta: Floats
    spreads: Floats
    spacing: float

    def take(self, rows: Ints | slice) -> Self:
        return replace(
            self,
            means=self.means[:, rows],
            dispersions=self.dispersions[:, rows],
            eta=self.eta[rows],
            spreads=self.spreads[:, rows],
        )

    def cdf(self, y: Floats) -> Floats:
        return self._either(y, Predictive.cdf, NormalMixture._close_cdf)

    def log_density(self, y: Floats) -> Floats:
        logs = self._either(y, Predictive.log_density, NormalMixture._close_log_density)
        return np.where(np.isposinf(y), -np.inf, logs)

    def quantile(self, share: Any) -> Floats:
        values = super().quantile(share)
        return np.where(values > 1e-10 * LARGEST_MEAN, np.inf, values)

    def _either(self, y: Floats, usual: Callable[..., Floats], close: Callable[..., Floats]) -> Floats:
        y, family, (low, high) = np.broadcast_to(y, len(self)), self.family, self.family.means
        half = self.step / 2 if family.discrete else 0
        with np.errstate(all="ignore"):
            inside = np.clip(y, low + half, high - half)
            noise = np.sqrt(self.dispersions[0] * family.variance(inside))
            width = noise / np.abs(family.link.derivative(family.link.forward(inside)))
            is_narrow = width < _OVERLAP * self.spacing * self.spreads[0]
            is_near_end = ~(2 * noise < np.minimum(y - low, high - y))
        if not is_narrow.any():
            return usual(self, y)
        values = np.empty(len(self))
        for ask, is_asked, at_once in (
            (usual, ~is_narrow, len(self)),
            (close, is_narrow & ~is_near_end, len(self)),
            (lambda some, at: usual(some._finer(), at), is_narrow & is_near_end, _FINE_AT_ONCE),
        ):
            asked = np.flatnonzero(is_asked)
            for rows in (asked[run] for run in runs(len(asked), at_once)):
                values[rows] = ask(self.take(rows), y[rows])
        return values

    def _by_layer(self) -> tuple[Floats, Floats]:
        """Each layer's share, and its dispersions."""
        count = len(self.spreads)
        return self.shares.reshape(count, -1).sum(axis=1), self.dispersions[:: len(self.shares) // count]

    @np.errstate(all="ignore")
    def _finer(self) -> Predictive:
        shares, dispersions = self._by_layer()
        shares = np.outer(shares, np.exp(-(_FINE**2) / 2)).ravel()
        etas = (self.eta + self.spreads[:, None] * _FINE).reshape(len(shares), -1)
        means = np.clip(self.family.mean([etas]), TINY, LARGEST_MEAN)
        return Predictive(
            self.family, means, np.repeat(dispersions, len(_FINE), axis=0), shares / shares.sum()
        )

    def _layers(self, y: Floats) -> Iterator[tuple[float, _Around]]:
        family, centre = self.family, self.family.link.forward(y)
        for share, dispersion, spread in zip(*self._by_layer(), self.spreads, strict=True):
            width = np.sqrt(dispersion / family.information_at(centre))
            scores = ((etas := centre + width * _AROUND) - self.eta) / spread
            log_weights = np.log(_STEP * width / spread / np.sqrt(2 * np.pi)) - scores**2 / 2
            means = np.maximum(family.mean([etas]), TINY)
            yield share, _Around(centre, width, spread, means, dispersion, log_weights)

    @np.errstate(all="ignore")
    def _close_log_density(self, y: Floats) -> Floats:
        logs = np.concatenate(
            [
                np.log(share) + own.log_weights + self.family.log_density(y, own.means, own.dispersion[None])
                for share, own in self._layers(y)
            ]
        )
        return np.asarray(special.logsumexp(np.where(np.isnan(logs), -np.inf, logs), axis=0))

    @np.errstate(all="ignore")
    def _close_cdf(self, y: Floats) -> Floats:
        """That of a normal observation is known, and what the family adds to it vanishes far from y."""
        total = np.zeros(len(y))
        for share, own in self._layers(y):
            side = np.sign(self.family.link.derivative(own.centre))
            normal = special.ndtr(side * (own.centre - self.eta) / np.hypot(own.spread, own.width))
            added = self.family.cdf(y, own.means, own.dispersion[None]) - special.ndtr(-side * _AROUND)
            total += share * (normal + np.nansum(np.exp(own.log_weights) * added, axis=0))
        return np.clip(total, 0, 1)
