"""Proposals for a number that no scale makes normal: it is any rising function of a latent normal score.

That is the Gaussian copula of Hoff (2007). Equal values, such as an amount's zeros, share an interval of scores.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from understanding.arrays import Bools, Floats, Ints
from understanding.imputation import draws
from understanding.tolerances import TINY

_ROUNDS = 4
# Beyond the last value, the function goes on as it rose over so long a run of scores.
_TAIL = 1.0
_FAR = 100.0
_EDGE = 1e-12
# The shares of a number's variance that the other columns leave, below which it is taken to follow them on its own
# scale: as a rule, and if it piles up at one end.
_COLLINEAR, _COLLINEAR_IF_PILED = 0.2, 0.05
# Below this share, the errors are only rounding.
_EXACT = 1e-8
_PILED = 0.05
_ROWS_FOR_A_FEATURE = 20
# The shares of a linear prediction that are tried, and the log-likelihood that one must gain over none.
_SHARES, _LEAST_GAIN = np.arange(11) / 10, 5.0
# From this share on, the other columns are taken only to shift the number.
_SHIFT = 0.8


class Ranking(NamedTuple):
    """What is ranked: a value, or if it `is_log` its logarithm, less a `share` of its linear prediction.

    The share is 1 where the other columns only shift the number's distribution, whatever shape that has.
    """

    share: float = 0.0
    is_log: bool = False

    @property
    def is_shift(self) -> bool:
        return self.share >= _SHIFT

    def scaled(self, values: Floats) -> Floats:
        # A value may have been rounded to 0.
        return np.log(np.maximum(values, values[values > 0].min())) if self.is_log else values


def ranking(features: Floats, values: Floats, scores: Floats, is_whole: Bools) -> Ranking | None:
    """None if a linear regression with nearly normal errors describes the `scores`, the values on their usual scale."""
    residuals, rows = np.sort(draws.residuals_of(features, scores)), len(scores)
    left = residuals.var() / scores.var()
    if max(np.sum(scores == scores.min()), np.sum(scores == scores.max())) > max(_PILED * rows, 2):
        return Ranking() if left > _COLLINEAR_IF_PILED else None
    if left < _EXACT:
        return None
    # Shapiro and Francia's statistic, with an allowance that keeps a slight departure from counting in many rows.
    if np.corrcoef(residuals, ndtri((np.arange(rows) + 0.5) / rows))[0, 1] ** 2 >= 0.995 - 4 / rows:
        return None
    # Other columns' first imputations would blur the shape of the errors.
    gains = {}
    if is_whole.sum() >= _ROWS_FOR_A_FEATURE * features.shape[1] and np.ptp(values[is_whole]):
        for is_log in (False, True) if values.min() > 0 else (False,):
            fits = _log_likelihoods(features[is_whole], (np.log(values) if is_log else values)[is_whole])
            gains[Ranking(float(_SHARES[fits.argmax()]), is_log)] = fits.max() - fits[0]
    if max(gains.values(), default=0) > _LEAST_GAIN:
        return max(gains, key=gains.__getitem__)
    return Ranking() if left > _COLLINEAR else None


def _log_likelihoods(features: Floats, values: Floats) -> Floats:
    """For each of the `_SHARES`, up to a constant."""
    # Rounded values are spread over their steps, so that they have a density.
    distinct, which, copies = np.unique(values, return_inverse=True, return_counts=True)
    steps = (np.gradient(distinct) * (copies > 1))[which]
    values = values + steps * np.random.default_rng(0).uniform(-0.5, 0.5, len(values))
    line, features = values - draws.residuals_of(features, values), _with_ranks(features)
    found = []
    for left in (values - share * line for share in _SHARES):
        scores = ndtri((left.argsort().argsort() + 0.5) / len(left))
        found.append(-_entropy(left) - _entropy(draws.residuals_of(features, scores)))
    return len(values) * np.array(found)


def _entropy(values: Floats) -> float:
    """Vasicek's estimate from spacings, up to a constant."""
    step = int(np.sqrt(len(values)) / 2)
    ordered = np.pad(np.sort(values), step, mode="edge")
    return float(np.log(np.maximum(ordered[2 * step :] - ordered[: -2 * step], TINY)).mean())


def log_density(errors: Floats, at: Floats) -> Floats:
    """From the spacings of quantiles, which crowd towards the ends so as to keep a sharp edge."""
    shares = ndtr(np.linspace(1, -1, int(np.sqrt(len(errors))) + 3) * ndtri(0.5 / len(errors)))
    places = np.unique((shares * len(errors)).astype(np.intp))
    knots = np.sort(errors)[places]
    widths = np.maximum(np.diff(knots), _EXACT * errors.std())
    beyond = np.maximum((knots[0] - at) / widths[0], (at - knots[-1]) / widths[-1])
    return np.interp(at, (knots[1:] + knots[:-1]) / 2, np.log(np.diff(places) / widths)) - np.maximum(
        beyond, 0
    )


def proposed(
    features: Floats, values: Floats, gaps: Ints, how: Ranking, count: int, zoom: int, rng: Generator
) -> tuple[Floats, Floats]:
    """Candidate values by gaps, and the logs of their weights. `values` are those of all rows, as they now are."""
    values = how.scaled(values)
    line = how.share * (values - draws.residuals_of(features, values))
    offered, weights = _by_ranks(features, values - line, gaps, count, zoom, rng)
    offered += line[gaps]
    return np.exp(np.minimum(offered, values.max() + _FAR)) if how.is_log else offered, weights


def _by_ranks(
    features: Floats, values: Floats, gaps: Ints, count: int, zoom: int, rng: Generator
) -> tuple[Floats, Floats]:
    distinct, which, copies = np.unique(values, return_inverse=True, return_counts=True)
    # A Bayesian bootstrap draws the distribution of the values.
    shares = np.append(0, np.cumsum(rng.gamma(copies)))
    shares /= shares[-1]
    middles, cuts = ndtri((shares[1:] + shares[:-1]) / 2), ndtri(np.clip(shares, _EDGE, 1 - _EDGE))
    low, high = (np.where(copies > 1, ends, middles) for ends in (cuts[:-1], cuts[1:]))
    # Only a pile makes the last value a limit. A few copies of it may be one donor's.
    if copies[-1] <= _PILED * len(values):
        high[-1] = middles[-1]
    if copies[0] <= _PILED * len(values):
        low[0] = middles[0]
    features, scores = _with_ranks(features), middles[which]
    tied = np.flatnonzero(copies[which] > 1)
    for _ in range(_ROUNDS if len(tied) else 0):
        residuals = draws.residuals_of(features, scores)
        centres, spread = (scores - residuals)[tied], max(float(residuals.std()), _EDGE)
        ends = low[which[tied]], high[which[tied]]
        drawn = ndtri(rng.uniform(*(ndtr((end - centres) / spread) for end in ends)))
        scores[tied] = np.clip(centres + spread * drawn, *ends)
    offered, weights = draws.proposed(features, scores, gaps, count, zoom, rng)
    return _at(offered, np.column_stack([low, high]).ravel(), np.repeat(distinct, 2)), weights


def _at(scores: Floats, knots: Floats, values: Floats) -> Floats:
    """The rising function through the knots. The tail of a skewed column may be missing, so it goes on past them."""
    inner = np.interp(knots[[0, -1]] + [_TAIL, -_TAIL], knots, values)
    beyond = values[[0, -1]] + (values[[0, -1]] - inner) * _FAR / _TAIL
    return np.interp(
        scores, np.r_[knots[0] - _FAR, knots, knots[-1] + _FAR], np.r_[beyond[0], values, beyond[1]]
    )


def _with_ranks(features: Floats) -> Floats:
    """A score follows the ranks of skewed columns more closely than their values."""
    if len(features) < _ROWS_FOR_A_FEATURE * features.shape[1]:
        return features
    ranks = [
        (ordered.searchsorted(column) + ordered.searchsorted(column, "right")) / (2 * len(column))
        for column, ordered in zip(features.T, np.sort(features.T), strict=True)
        if np.count_nonzero(np.diff(ordered)) > 1
    ]
    return np.column_stack([features, *map(ndtri, ranks)])
