"""ROC, precision-recall and lift curves, and their uncertainty from resampling the cases."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from prediction.analysis.cases import Cases
from prediction.scoring.ranking import Ranking
from understanding.arrays import Floats
from understanding.distributions.tails import LEVEL

RESAMPLES = 500
# Beyond these sizes, neighbouring scores are merged and units are drawn in random bundles. Neither changes
# the spread of a curve visibly, and the cost then no longer grows with the rows.
_MOST_SCORES = 2000
_MOST_BUNDLES = 1000

# A function of the events and the other rows at or above each threshold, both from 0 to their totals.
type Reading = Callable[[Floats, Floats], Floats]


def cumulate(events: Floats, others: Floats) -> tuple[Floats, Floats]:
    """From weights at ascending scores, to those at or above each threshold, from the highest down."""
    return np.append(0, np.cumsum(events[::-1])), np.append(0, np.cumsum(others[::-1]))


def _height(at: Floats, x: Floats, y: Floats) -> Floats:
    """A rising curve at `at`: its top where it is vertical, and the straight line across a tie."""
    left = np.searchsorted(x, at + 1e-12, side="right") - 1
    right = np.minimum(left + 1, len(x) - 1)
    width = x[right] - x[left]
    return y[left] + (y[right] - y[left]) * np.maximum(at - x[left], 0) / np.where(width > 0, width, 1)


def sensitivity_at(rates: Floats) -> Reading:
    return lambda events, others: _height(rates, others / others[-1], events / events[-1])


def captured_at(shares: Floats) -> Reading:
    """The share of all events among each top share of the cases."""
    return lambda events, others: _height(
        shares, (events + others) / (events + others)[-1], events / events[-1]
    )


def average_precision(events: Floats, others: Floats) -> Floats:
    """The precision at each threshold, weighted by the recall gained there; no interpolation."""
    flagged = np.maximum(events[1:] + others[1:], 1e-300)
    return np.array([np.diff(events) @ (events[1:] / flagged) / events[-1]])


def resampled_curves(cases: Cases, ranking: Ranking, seed: int) -> list[tuple[Floats, Floats]]:
    """The cumulated curves of bootstrap samples of the independent units."""
    rng, weights = np.random.default_rng(seed), cases.unit_weights
    edges = ranking.scores
    if len(edges) > _MOST_SCORES:
        # Each class gets equal resolution, however rare it is.
        progress = (ranking.others_below + 1 - ranking.events_above) * (_MOST_SCORES / 2)
        edges = edges[np.unique(progress.astype(int), return_index=True)[1]]
    cells = np.searchsorted(edges, cases.score, side="right") - 1
    shares = (cases.observed, 1 - cases.observed)
    if cases.counts is not None:
        # The rows of a frequency table are not its units: the cases that they count are.
        mass = np.concatenate([np.bincount(cells, weights * share, len(edges)) for share in shares])
        drawn = rng.multinomial(round(cases.counts.sum()), mass / mass.sum(), size=RESAMPLES)
        events, others = np.hsplit(drawn.astype(float), 2)
    else:
        units = (
            np.arange(len(weights)) if cases.units is None else np.unique(cases.units, return_inverse=True)[1]
        )
        count = int(units.max()) + 1
        bundles = min(count, _MOST_BUNDLES)
        cells += (rng.permutation(count) % bundles)[units] * len(edges)
        draws = rng.multinomial(bundles, np.full(bundles, 1 / bundles), size=RESAMPLES).astype(float)
        events, others = (
            draws @ np.bincount(cells, weights * share, bundles * len(edges)).reshape(bundles, -1)
            for share in shares
        )
    return [cumulate(*pair) for pair in zip(events, others, strict=True) if pair[0].any() and pair[1].any()]


def with_bounds(
    reading: Reading, curve: tuple[Floats, Floats], resampled: list[tuple[Floats, Floats]]
) -> tuple[Floats, Floats, Floats]:
    """A reading of the curve, and its pointwise percentile interval."""
    estimate = reading(*curve)
    lower, upper = np.quantile(
        [reading(*each) for each in resampled], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0
    )
    return estimate, np.minimum(lower, estimate), np.maximum(upper, estimate)
