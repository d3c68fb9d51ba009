"""Harrell's concordance: of the pairs in which one row is known to fail first, the share that a score orders so."""

from __future__ import annotations

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.distributions.lifetimes import Spells

_ROUNDING = 1e-12


def ranks_of(risk: Floats) -> Ints:
    """Scores that differ only by rounding, as those of equal rows can, are tied."""
    distinct, rank = np.unique(risk, return_inverse=True)
    return np.append(0, np.cumsum(np.diff(distinct) > _ROUNDING * np.abs(distinct).max()))[rank]


def concordant_pairs(spells: Spells, weights: Floats, rank: Ints, block: Ints) -> Floats:
    """For each row, the weight of its pairs within its block: the concordant ones, ties counting a half, and all.

    `rank` numbers the scores from 0, and is higher for those that should fail sooner.
    """
    from understanding.survival.kernels import CENSORED_JOINS, FAILED_JOINS, FAILS, LEAVES, sweep

    n, failed = len(weights), np.flatnonzero(spells.event)
    rows = np.concatenate([np.arange(n), np.arange(n), failed])
    joins = np.where(spells.event > 0, FAILED_JOINS, CENSORED_JOINS)
    moves = np.concatenate([np.full(n, LEAVES), joins, np.full(len(failed), FAILS)])
    order = np.lexsort(
        [moves, -np.concatenate([spells.start, spells.stop, spells.stop[failed]]), block[rows]]
    )
    return sweep(rows[order], moves[order], rank.astype(np.intp), np.array(weights, dtype=float)) * weights
