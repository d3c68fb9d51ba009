"""The area under the ROC curve, as the probability that an event outranks a non-event."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from prediction.scoring.scored import Scored
from understanding.arrays import Floats, Ints
from understanding.cores import halves, in_threads

# Probabilities whose odds differ by less than this share were tied before a shortcut's rounding.
_ROUNDING = 1e-10
# Pooling may move the area by this many standard errors.
_TOLERATED = 0.5
_MANY = 100_000


@dataclass(frozen=True, eq=False)
class Ranking:
    """The distinct scores, ascending, with the weight of the events and of the other rows at each."""

    scores: Floats
    events: Floats
    others: Floats

    @classmethod
    def of(cls, observed: Floats, score: Floats, weights: Floats | None = None) -> Ranking:
        """`observed` is 0 or 1, or with `weights` a proportion."""
        if weights is not None:
            distinct, rank = np.unique(score, return_inverse=True)
            return cls(
                distinct, np.bincount(rank, weights * observed), np.bincount(rank, weights * (1 - observed))
            )
        # Sorting values is several times faster than sorting positions, and a stable sort only merges sorted runs.
        is_event = observed == 1
        values, count = np.append(score.compress(is_event), score.compress(~is_event)), int(is_event.sum())
        ends = sorted({count, *(run.stop for run in halves(len(values), _MANY))})
        in_threads(np.ndarray.sort, np.split(values, ends[:-1]), fewest=3)
        values = values[order := np.argsort(values, kind="stable")]
        events = (order < count).astype(float)
        if (is_first := np.append(True, values[1:] != values[:-1])).all():
            return cls(values, events, 1 - events)
        events = np.add.reduceat(events, first := np.flatnonzero(is_first))
        return cls(values[first], events, np.diff(first, append=len(values)) - events)

    @cached_property
    def others_below(self) -> Floats:
        """DeLong's placement of an event at each score. Ties count a half."""
        return _midranks(self.others)

    @cached_property
    def events_above(self) -> Floats:
        """DeLong's placement of a non-event at each score."""
        return 1 - _midranks(self.events)

    @cached_property
    def area(self) -> float:
        return min(float(self.events @ self.others_below / self.events.sum()), 1.0)


def _midranks(weights: Floats) -> Floats:
    """The share of the weight below each place, and half of that at it. In place, as the arrays are long."""
    ranks = np.cumsum(weights)
    ranks -= weights / 2
    return np.divide(ranks, weights.sum(), out=ranks)


class Area(NamedTuple):
    """`influence` is n times each row's first-order effect on the `value`: DeLong's placements, centred."""

    value: float
    influence: Floats
    is_pooled: bool


def concordance(rows: Scored, units: Ints | None = None) -> Area:
    """The share of pairs in which the event scores higher, ties counting a half."""
    weights = np.ones(len(rows.observed)) if rows.weights is None else rows.weights
    events, others = weights * rows.observed, weights * (1 - rows.observed)
    is_one_fit = rows.folds.min() == rows.folds.max()
    ranks = np.unique(rows.predicted, return_inverse=True)[1] if is_one_fit else _ranks(rows.predicted)
    return within_fits(
        partial(_pairs, events, others, ranks), rows.folds, units, np.outer([1, 2], events * others)
    )


def within_fits(
    pairs: Callable[[Ints], Floats], folds: Ints, units: Ints | None, own: Floats | None = None
) -> Area:
    """The share of concordant pairs. `pairs` counts each row's within given blocks, and `own` those with itself.

    Two fits differ by the outcomes that each left out, which sets their scores against the rows held out. So
    pairs that one fit scored decide, and all pairs are pooled only where that gives much the same area.
    A fold overstates the share of pairs within one of the `units`, so those count only if there are no others.
    """
    n, folds = len(folds), folds.astype(np.int64)
    pooled = _area(pairs(np.zeros(n, np.intp)), is_pooled=True)
    if folds.min() == folds.max():
        return pooled
    same_fit = pairs(folds)
    if units is not None:
        own = pairs(np.unique(folds * (int(units.max()) + 1) + units, return_inverse=True)[1])
    if own is not None and own[1].sum() < (1 - _ROUNDING) * same_fit[1].sum():
        same_fit -= own
    sound = _area(same_fit, is_pooled=False)
    std_error = np.linalg.norm(sound.influence if units is None else np.bincount(units, sound.influence)) / n
    return pooled if abs(pooled.value - sound.value) <= _TOLERATED * std_error else sound


def _ranks(probabilities: Floats) -> Ints:
    distinct, rank = np.unique(probabilities, return_inverse=True)
    is_step = np.diff(distinct) > _ROUNDING * np.abs(distinct * (1 - distinct))[1:]
    return np.append(0, np.cumsum(is_step))[rank]


def _pairs(events: Floats, others: Floats, rank: Ints, block: Ints) -> Floats:
    """For each row, the weight of its pairs within its block: those that the event wins, and all of them."""
    width = int(rank.max()) + 1
    cells, cell = np.unique(block * width + rank, return_inverse=True)
    owner = cells // width

    def below_and_all(weights: Floats) -> tuple[Floats, Floats]:
        tied = np.bincount(cell, weights)
        totals = np.bincount(owner, tied)
        below = np.cumsum(tied) - tied / 2 - (np.cumsum(totals) - totals)[owner]
        return below[cell], totals[block]

    (events_below, all_events), (others_below, all_others) = below_and_all(events), below_and_all(others)
    won = events * others_below + others * (all_events - events_below)
    return np.array([won, events * all_others + others * all_events])


def _area(pairs: Floats, is_pooled: bool) -> Area:
    won, met = pairs
    if not (total := met.sum()) > 0:
        return Area(np.nan, np.full(len(met), np.nan), is_pooled)
    value = float(np.clip(won.sum() / total, 0, 1))
    return Area(value, (won - value * met) * (2 * len(met) / total), is_pooled)


def aligned_across_folds(rows: Scored) -> Floats:
    """Each prediction's place within its fold, as the same quantile of all the predictions."""
    places = pd.Series(_ranks(rows.predicted)).groupby(rows.folds)
    shares = ((places.rank() - 0.5) / places.transform("size")).to_numpy()
    return np.sort(rows.predicted)[(shares * len(shares)).astype(np.intp)]
