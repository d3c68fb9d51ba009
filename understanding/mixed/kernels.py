"""Compiled loops of the mixed model's algebra. `at` gives, for each row, the random effect in each of its slots.

A symmetric matrix is one flat array: its first columns compressed by `starts` and `below`, each led by its diagonal
entry, and then the upper triangle of a dense square of side `tail`.
"""

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.compiling import kernel

_GROUPS_AT_ONCE = 256


@kernel()
def add_to_cells(sums: Floats, cells: Ints, columns: Floats, weights: Floats) -> None:
    """Add each row to its cell's Z'W columns. `columns` are columns by rows, those of Z first.

    The rows are the inner loop, so that the processor can wait for many cells' memory at once.
    """
    flat = sums.reshape(len(sums), -1)
    for a in range(sums.shape[1]):
        weighted = weights * columns[a]
        for c in range(a, len(columns)):
            entry, own = np.uint64(a * len(columns) + c), columns[c]
            for i in range(len(cells)):
                flat[np.uint64(cells[i]), entry] += weighted[i] * own[i]


@kernel(error_model="numpy")
def whiten(values: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Each group's rows, divided by the Cholesky factor of their covariance I + Z root root' Z'; and its diagonal.

    `values` are columns, those of Z first, by rows by groups. The factor grows from I by a rotation at a time, since
    in the covariance itself a large variance would swamp the I.
    """
    width, slots, groups = values.shape
    whitened, diagonal = np.empty(values.shape), np.empty((slots, groups))
    factor, added = np.empty((slots, slots, _GROUPS_AT_ONCE)), np.empty((slots, _GROUPS_AT_ONCE))
    cosines, sines = np.empty(_GROUPS_AT_ONCE), np.empty(_GROUPS_AT_ONCE)
    for start in range(0, groups, _GROUPS_AT_ONCE):
        count = min(_GROUPS_AT_ONCE, groups - start)
        factor[:] = 0
        for a in range(slots):
            factor[a, a] = 1
        for k in range(slots):
            added[:] = 0
            for a in range(slots):
                for b in range(slots):
                    own, entry = values[b, a, start:], root[b, k]
                    for g in range(count):
                        added[a, g] += own[g] * entry
            for a in range(slots):
                pivots, entries = factor[a, a], added[a]
                for g in range(count):
                    length = np.sqrt(pivots[g] ** 2 + entries[g] ** 2)
                    cosines[g], sines[g], pivots[g] = pivots[g] / length, entries[g] / length, length
                for b in range(a + 1, slots):
                    below, later = factor[b, a], added[b]
                    for g in range(count):
                        below[g], later[g] = (
                            cosines[g] * below[g] + sines[g] * later[g],
                            cosines[g] * later[g] - sines[g] * below[g],
                        )
        for a in range(slots):
            pivots, kept = factor[a, a], diagonal[a, start:]
            for g in range(count):
                kept[g], cosines[g] = pivots[g], 1 / pivots[g]
            for c in range(width):
                own, solved = values[c, a, start:], whitened[c, a, start:]
                for g in range(count):
                    solved[g] = own[g] * cosines[g]
                for b in range(a):
                    below, earlier = factor[a, b], whitened[c, b, start:]
                    for g in range(count):
                        solved[g] -= below[g] * cosines[g] * earlier[g]
    return whitened, diagonal


@kernel(error_model="numpy")
def to_triangles(sums: Floats) -> None:
    """Each cell's Cholesky factor, in place. A slot that adds nothing to the earlier ones gets a row of zeros."""
    for cell in range(len(sums)):
        for a in range(sums.shape[1]):
            least = 1e-13 * sums[cell, a, a]
            for earlier in range(a):
                for b in range(a, sums.shape[2]):
                    sums[cell, a, b] -= sums[cell, earlier, a] * sums[cell, earlier, b]
            scale = 1 / np.sqrt(sums[cell, a, a]) if sums[cell, a, a] > least else 0.0
            for b in range(a, sums.shape[2]):
                sums[cell, a, b] *= scale


@kernel()
def assemble(entries: Floats, places: Ints, z: Floats, weights: Floats) -> None:
    """Add Z'WZ. `places` are the entries of each row's pairs of slots."""
    for i in range(len(z)):
        pair = 0
        for a in range(z.shape[1]):
            weighted = weights[i] * z[i, a]
            for b in range(a, z.shape[1]):
                entries[np.uint64(places[i, pair])] += weighted * z[i, b]
                pair += 1


@kernel(error_model="numpy")
def eliminate(entries: Floats, starts: Ints, below: Ints, tail: int) -> None:
    """L D L' for the compressed columns, which leaves the Schur complement in the dense square."""
    count = len(starts) - 1
    for j in range(count):
        stop = starts[j + 1]
        for x in range(starts[j] + 1, stop):
            a, share = below[x], entries[x] / entries[starts[j]]
            if a < count:
                place = starts[a]
                for y in range(x, stop):
                    while below[place] != below[y]:
                        place += 1
                    entries[place] -= share * entries[y]
            else:
                row = len(below) + (a - count) * tail - count
                for y in range(x, stop):
                    entries[np.uint64(row + below[np.uint64(y)])] -= share * entries[np.uint64(y)]
            entries[x] = share


@kernel(error_model="numpy")
def invert(inverse: Floats, entries: Floats, starts: Ints, below: Ints, tail: int) -> None:
    """Takahashi's recurrence: the inverse on the compressed columns' pattern, given its dense square."""
    count = len(starts) - 1
    for j in range(count - 1, -1, -1):
        stop, diagonal = starts[j + 1], 1 / entries[starts[j]]
        for x in range(starts[j] + 1, stop):
            a, share = below[x], entries[x]
            if a < count:
                place = starts[a]
                total = inverse[place] * share
                for y in range(x + 1, stop):
                    while below[place] != below[y]:
                        place += 1
                    total += inverse[place] * entries[y]
                    inverse[y] -= inverse[place] * share
            else:
                row = len(below) + (a - count) * tail - count
                total = inverse[row + a] * share
                for y in range(x + 1, stop):
                    value = inverse[np.uint64(row + below[np.uint64(y)])]
                    total += value * entries[np.uint64(y)]
                    inverse[np.uint64(y)] -= value * share
            inverse[x] -= total
            diagonal -= inverse[x] * share
        inverse[starts[j]] = diagonal


@kernel()
def forward(sides: Floats, entries: Floats, starts: Ints, below: Ints) -> None:
    for j in range(len(starts) - 1):
        for x in range(starts[j] + 1, starts[j + 1]):
            for c in range(sides.shape[1]):
                sides[np.uint64(below[x]), c] -= entries[x] * sides[j, c]


@kernel(error_model="numpy")
def backward(sides: Floats, entries: Floats, starts: Ints, below: Ints) -> None:
    for j in range(len(starts) - 2, -1, -1):
        for c in range(sides.shape[1]):
            total = sides[j, c] / entries[starts[j]]
            for x in range(starts[j] + 1, starts[j + 1]):
                total -= entries[x] * sides[np.uint64(below[x]), c]
            sides[j, c] = total


@kernel()
def on_rows(inverse: Floats, places: Ints, z: Floats) -> Floats:
    """Each row of z times the block of a matrix that its own effects span."""
    products = np.zeros(z.shape)
    for i in range(len(z)):
        pair = 0
        for a in range(z.shape[1]):
            for b in range(a, z.shape[1]):
                value = inverse[np.uint64(places[i, pair])]
                products[i, a] += value * z[i, b]
                if b > a:
                    products[i, b] += value * z[i, a]
                pair += 1
    return products


@kernel()
def gather(at: Ints, z: Floats, weights: Floats, columns: Floats, size: int) -> Floats:
    """Z'W columns."""
    sums = np.zeros((size, columns.shape[1]))
    for i in range(len(z)):
        for a in range(z.shape[1]):
            effect, weighted = np.uint64(at[i, a]), weights[i] * z[i, a]
            for c in range(columns.shape[1]):
                sums[effect, c] += weighted * columns[i, c]
    return sums


@kernel()
def spread(at: Ints, z: Floats, effects: Floats) -> Floats:
    """Z effects."""
    values = np.zeros((len(z), effects.shape[1]))
    for i in range(len(z)):
        for a in range(z.shape[1]):
            effect, entry = np.uint64(at[i, a]), z[i, a]
            for c in range(effects.shape[1]):
                values[i, c] += entry * effects[effect, c]
    return values


@kernel()
def paired(at: Ints, columns: Floats, effects: Floats) -> Floats:
    """The entries of ``columns @ effects.T`` in each row's slots."""
    values = np.empty(at.shape)
    for i in range(len(at)):
        for a in range(at.shape[1]):
            effect, total = np.uint64(at[i, a]), 0.0
            for c in range(effects.shape[1]):
                total += columns[i, c] * effects[effect, c]
            values[i, a] = total
    return values


@kernel()
def bilinear(at: Ints, z: Floats, matrices: Floats, effects: Floats) -> Floats:
    """Rows by matrices: the row of z, times the matrix, times the row's own effects."""
    values = np.zeros((len(z), len(matrices)))
    for k, a, b in zip(*np.nonzero(matrices)):  # noqa: B905
        entry = matrices[k, a, b]
        for i in range(len(z)):
            values[i, k] += entry * z[i, a] * effects[np.uint64(at[i, b])]
    return values
