"""One column's new values against its training spread, and the chance that sampling alone would go as far."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy import stats

from twocultures.saving.baseline import FEWEST_IN_BIN, Spread
from understanding.arrays import Floats
from understanding.data.columns import Column, as_factor

# Rarer levels are pooled, so that the index of a large factor is not all noise.
_LEAST_SHARE = 0.01


class Sizes(NamedTuple):
    """What clustering multiplies a share's variance by, in the training rows and in the new ones (Kish, 1965)."""

    training: float
    new: float

    @classmethod
    def of(cls, likeness: float, training_group: float, new_group: float) -> Sizes:
        return cls(1 + likeness * (training_group - 1), 1 + likeness * (new_group - 1))


class Index(NamedTuple):
    """The population stability index, the value that sampling passes one time in twenty, and a p-value."""

    psi: float
    by_chance: float
    p_value: float


def stability(spread: Spread, before: Floats, now: Floats, effects: Sizes) -> Index:
    """The p-value is Pearson's, of two samples, whose statistic the index approximates (Yurdakul and Naranjo, 2020)."""
    if not before.sum() or not now.sum():
        return Index(np.nan, np.nan, np.nan)
    sizes = np.array([before.sum() / effects.training, now.sum() / effects.new])
    shares = _merged(np.stack([before / before.sum(), now / now.sum()]), sizes, spread.edges is not None)
    if (df := shares.shape[1] - 1) < 1:
        return Index(0.0, np.nan, 1.0)
    variance = float((1 / sizes).sum())
    statistic = ((shares[0] - shares[1]) ** 2 / (sizes @ shares / sizes.sum())).sum() / variance
    # An empty bin would make the index infinite, so it is given half a row.
    first, second = np.where(shares > 0, shares, 0.5 / np.array([[before.sum()], [now.sum()]]))
    psi = float((second - first) @ np.log(second / first))
    return Index(psi, float(stats.chi2.isf(0.05, df) * variance), float(stats.chi2.sf(statistic, df)))


def _merged(shares: Floats, sizes: Floats, in_order: bool) -> Floats:
    """Bins in which the smaller sample expects five rows. Levels are taken from the commonest to the rarest."""
    pooled, least = sizes @ shares / sizes.sum(), FEWEST_IN_BIN / float(sizes.min())
    if not in_order:
        order, least = np.argsort(-pooled, kind="stable"), max(least, _LEAST_SHARE)
        shares, pooled = shares[:, order], pooled[order]
    ends, totals = [0], np.append(0, pooled.cumsum())
    while (end := int(np.searchsorted(totals, totals[ends[-1]] + least))) < len(pooled) and 1 - totals[
        end
    ] >= least:
        ends.append(end)
    return np.add.reduceat(shares, ends, axis=1)


def more_than_before(count: float, rows: float, before: float, training_rows: float, effects: Sizes) -> float:
    """The chance of so many rows of some sort, if there were `before` among the training rows: Fisher's exact test."""
    count, rows = int(count / effects.new), max(round(rows / effects.new), 1)
    before, training_rows = (
        int(np.ceil(before / effects.training)),
        int(np.ceil(training_rows / effects.training)),
    )
    return float(stats.hypergeom.sf(count - 1, rows + max(training_rows, before), count + before, rows))


def new_levels(spread: Spread, values: Column, cases: Floats) -> dict[Hashable, float]:
    """With their counts, commonest first. None can be told if the training rows had unnamed levels."""
    if spread.edges is not None or not len(spread.counts) or spread.counts[-1]:
        return {}
    factor, is_new = as_factor(values), spread.bins_of(values) == len(spread.levels)
    counts = np.bincount(factor.codes[is_new], cases[is_new], len(factor.levels))
    return {
        factor.levels[k]: float(counts[k])
        for k in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    }
