"""The compiled loops of survival analysis. numba is slow to load, so this module loads on first use."""

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.compiling import kernel

# What happens to a row at one time, in order, as time runs backwards. Tied events are not compared with each other.
LEAVES, CENSORED_JOINS, FAILS, FAILED_JOINS = range(4)


@kernel()
def accumulate(values: Floats, carry: Floats, backwards: bool) -> None:
    """Running sums down the rows, in place. What passes between rows k and k + 1 is multiplied by carry[k]."""
    for step in range(len(values) - 1):
        k = len(values) - 2 - step if backwards else step
        source, target = (k + 1, k) if backwards else (k, k + 1)
        if carry[k] != 0:
            for j in range(values.shape[1]):
                values[target, j] += carry[k] * values[source, j]


@kernel()
def accumulate_largest(values: Floats, continues: Floats) -> None:
    for k in range(len(values) - 2, -1, -1):
        if continues[k] != 0:
            values[k] = max(values[k], values[k + 1])


@kernel()
def sweep(rows: Ints, moves: Ints, rank: Ints, weights: Floats) -> Floats:
    """Two Fenwick trees over the ranks hold the weight at risk, and the weight of the events so far."""
    size = rank.max() + 1
    at_risk, failed, pairs = np.zeros(size + 1), np.zeros(size + 1), np.zeros((2, len(rank)))
    for k in range(len(rows)):
        row, own = rows[k], rank[rows[k]]
        if moves[k] == FAILS:
            pairs[0, row] += (_below(at_risk, own) + _below(at_risk, own + 1)) / 2
            pairs[1, row] += _below(at_risk, size)
            _add(failed, own, weights[row])
            continue
        # A row meets the events between its joining and its leaving.
        sign, every = 1.0 if moves[k] == LEAVES else -1.0, _below(failed, size)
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
