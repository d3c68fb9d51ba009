"""Friedman's updating formulas: sums over the rows for every knot of every predictor in one pass.

Knots of all predictors lie end to end; `gaps[k]` is the distance to the predictor's next knot, and 0 at its
last. `cell[i, j]` is the highest knot at or below row i's value of predictor j, and `excess[i, j]` is how far
above that knot the value lies. Sums run down from the top knot, in distances, so that a predictor far from
zero loses no digits.
"""

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.compiling import kernel


@kernel()
def hinge_products(
    cell: Ints, excess: Floats, gaps: Floats, rows: Ints, parent: Floats, vectors: Floats, out: Floats
) -> None:
    """Set ``out[k, m]`` to the inner product of ``parent * hinge(x - knot k)`` with column m of `vectors`.

    `parent` holds the parent's values on `rows`, outside which it is zero. `out` arrives as zeros.
    """
    width = vectors.shape[1]
    mass = np.zeros((len(gaps), width))
    for r in range(len(rows)):
        i = rows[r]
        for j in range(cell.shape[1]):
            k, above = cell[i, j], excess[i, j]
            for m in range(width):
                value = parent[r] * vectors[i, m]
                mass[k, m] += value
                out[k, m] += value * above
    for k in range(len(gaps) - 2, -1, -1):
        if gaps[k] > 0:
            for m in range(width):
                out[k, m] += out[k + 1, m] + gaps[k] * mass[k + 1, m]
                mass[k, m] += mass[k + 1, m]


@kernel()
def hinge_moments(cell: Ints, excess: Floats, gaps: Floats, rows: Ints, parent: Floats, out: Floats) -> None:
    """Set ``out[k]`` to five sums over the rows at or above knot k, with h = hinge(x - knot k).

    They are parent^2 times 1, h and h^2; the number of rows; and the number exactly at the knot.
    """
    for r in range(len(rows)):
        i, square = rows[r], parent[r] * parent[r]
        for j in range(cell.shape[1]):
            k, above = cell[i, j], excess[i, j]
            out[k, 0] += square
            out[k, 1] += square * above
            out[k, 2] += square * above * above
            out[k, 3] += 1.0
            out[k, 4] += above == 0.0
    for k in range(len(gaps) - 2, -1, -1):
        gap = gaps[k]
        if gap > 0:
            out[k, 0] += out[k + 1, 0]
            out[k, 1] += out[k + 1, 1] + gap * out[k + 1, 0]
            out[k, 2] += out[k + 1, 2] + gap * (2 * out[k + 1, 1] + gap * out[k + 1, 0])
            out[k, 3] += out[k + 1, 3]
