"""Harrell's concordance: of the pairs in which one row is known to fail first, the share that a score orders so."""

from __future__ import annotations

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.compiling import kernel
from understanding.distributions.lifetimes import Spells

# What happens to a row at one time, in order, as time runs backwards. Tied events are not compared with each other.
_LEAVES, _CENSORED_JOINS, _FAILS, _FAILED_JOINS = range(4)
_ROUNDING = 1e-12


def ranks_of(risk: Floats) -> Ints:
    """Scores that differ only by rounding, as those of equal rows can, are tied."""
    distinct, rank = np.unique(risk, return_inverse=True)
    return np.append(0, np.cumsum(np.diff(distinct) > _ROUNDING * np.abs(distinct).max()))[rank]


def concordant_pairs(spells: Spells, weights: Floats, rank: Ints, block: Ints) -> Floats:
    """For each row, the weight of its pairs within its block: the concordant ones, ties counting a half, and all.

    `rank` numbers the scores from 0, and is higher for those that should fail sooner.
    """
    n, failed = len(weights), np.flatnonzero(spells.event)
    rows = np.concatenate([np.arange(n), np.arange(n), failed])
    joins = np.where(spells.event > 0, _FAILED_JOINS, _CENSORED_JOINS)
    moves = np.concatenate([np.full(n, _LEAVES), joins, np.full(len(failed), _FAILS)])
    order = np.lexsort(
        [moves, -np.concatenate([spells.start, spells.stop, spells.stop[failed]]), block[rows]]
    )
    return _sweep(rows[order], moves[order], rank.astype(np.intp), np.array(weights, dtype=float)) * weights


@kernel()
def _sweep(rows: Ints, moves: Ints, rank: Ints, weights: Floats) -> Floats:
    """Two Fenwick trees over the ranks hold the weight at risk, and the weight of the events so far."""
    size = rank.max() + 1
    at_risk, failed, pairs = np.zeros(size + 1), np.zeros(size + 1), np.zeros((2, len(rank)))
    for k in range(len(rows)):
        row, own = rows[k], rank[rows[k]]
        if moves[k] == _FAILS:
            pairs[0, row] += (_below(at_risk, own) + _below(at_risk, own + 1)) / 2
            pairs[1, row] += _below(at_risk, size)
            _add(failed, own, weights[row])
            continue
        # A row meets the events between its joining and its leaving.
        sign, every = 1.0 if moves[k] == _LEAVES else -1.0, _below(failed, size)
        pairs[0, row] += sign * (every - (_below(failed, own) + _below(failed, own + 1)) / 2)
        pairs[1, row] += sign * every
        _add(at_risk, own, -sign * weights[row])
    return pairs


@kernel()
def _add(tree: Floats, rank: int, weight: float) -> None:
    place = rank + 1
    while place < len(tree):
        tree[place] += weight
        place += place & -place


@kernel()
def _below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total
