"""Proposals for a number that no scale makes normal: it is any rising function of a latent normal score.

That is the Gaussian copula of Hoff (2007). Equal values, such as an amount's zeros, share an interval of scores.
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, ndtri

from understanding.arrays import Floats, Ints
from understanding.imputation import draws

_ROUNDS = 4
# Beyond the last value, the function goes on as it rose over so long a run of scores.
_TAIL = 1.0
_FAR = 100.0
_EDGE = 1e-12
# The shares of a number's variance that the other columns leave, below which it is taken to follow them on its own
# scale: as a rule, and if it piles up at one end.
_COLLINEAR, _COLLINEAR_IF_PILED = 0.2, 0.05
_PILED = 0.05
_ROWS_FOR_A_FEATURE = 20


def needs_ranks(features: Floats, scores: Floats) -> bool:
    """Whether a linear regression with nearly normal errors would misdescribe the scores."""
    residuals, rows = np.sort(draws.residuals_of(features, scores)), len(scores)
    is_piled = max(np.sum(scores == scores.min()), np.sum(scores == scores.max())) > max(_PILED * rows, 2)
    if residuals.var() <= (_COLLINEAR_IF_PILED if is_piled else _COLLINEAR) * scores.var():
        return False
    # Shapiro and Francia's statistic, with an allowance that keeps a slight departure from counting in many rows.
    straightness = np.corrcoef(residuals, ndtri((np.arange(rows) + 0.5) / rows))[0, 1] ** 2
    return bool(is_piled or straightness < 0.995 - 4 / rows)


def proposed(
    features: Floats, values: Floats, gaps: Ints, count: int, zoom: int, rng: Generator
) -> tuple[Floats, Floats]:
    """Candidate values by gaps, and the logs of their weights. `values` are those of all rows, as they now are."""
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
