"""Products of factors held as codes, in numba. Only a design that is large enough to gain loads them.

`codes` is rows by slots: the column in which each slot is not zero. `values` holds its entry there, and has no rows
if all entries are 1. A slot that is zero, as at a reference level, points to a spare last column.
"""

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.compiling import kernel


@kernel()
def add_times(codes: Ints, values: Floats, coefficients: Floats, out: Floats) -> None:
    """Add X b to a row of `out` for each row b of `coefficients`."""
    for k in range(len(out)):
        own, total = coefficients[k], out[k]
        for i in range(len(codes)):
            eta = total[i]
            for slot in range(codes.shape[1]):
                eta += own[codes[i, slot]] * (values[i, slot] if len(values) else 1.0)
            total[i] = eta


@kernel()
def add_own(
    codes: Ints,
    values: Floats,
    dense: Floats,
    dense_at: Ints,
    coefficients: Floats,
    owners: Ints,
    out: Floats,
) -> None:
    """Add to `out` each row of X times the row of `coefficients` that `owners` gives it."""
    for i in range(len(codes)):
        own, eta = coefficients[owners[i]], out[i]
        for j in range(len(dense)):
            eta += own[dense_at[j]] * dense[j, i]
        for slot in range(codes.shape[1]):
            eta += own[codes[i, slot]] * (values[i, slot] if len(values) else 1.0)
        out[i] = eta


@kernel()
def add_transposed(codes: Ints, values: Floats, vectors: Floats, out: Floats) -> None:
    """Add X'v to a row of `out` for each row v of `vectors`."""
    for k in range(len(out)):
        own, total = vectors[k], out[k]
        for i in range(len(codes)):
            for slot in range(codes.shape[1]):
                total[codes[i, slot]] += own[i] * (values[i, slot] if len(values) else 1.0)


@kernel(fastmath={"contract"})
def add_pairs(
    codes: Ints, values: Floats, dense: Floats, weights: Floats, place: Ints, table: Floats, squares: Floats
) -> None:
    """Add each row's weighted products.

    That of a slot with itself goes to `squares`. Those with the dense columns, and then with each later slot, go to
    the slot's row of `table`, in which a later slot's column has its `place`.
    """
    slots, numbers = codes.shape[1], np.empty(len(dense))
    for i in range(len(codes)):
        for j in range(len(numbers)):
            numbers[j] = dense[j, i]
        for slot in range(slots):
            code, value = codes[i, slot], values[i, slot] if len(values) else 1.0
            weighted, row = weights[i] * value, table[code]
            squares[code] += weighted * value
            for j in range(len(numbers)):
                row[j] += weighted * numbers[j]
            for later in range(slot + 1, slots):
                row[place[codes[i, later]]] += weighted * (values[i, later] if len(values) else 1.0)


@kernel(fastmath={"contract"})
def add_pairs_within(
    codes: Ints,
    values: Floats,
    dense: Floats,
    dense_at: Ints,
    y: Floats,
    weights: Floats,
    subsets: Bools,
    place: Ints,
    tables: Floats,
    squares: Floats,
) -> None:
    """`add_pairs` for each subset of the rows, in one pass.

    A table's first column takes the products with `y`, and the dense columns have their rows too.
    """
    slots, numbers = codes.shape[1], np.empty(len(dense) + 1)
    owners = np.empty(len(subsets), np.intp)
    for i in range(len(codes)):
        count, numbers[0] = 0, y[i]
        for k in range(len(subsets)):
            owners[count] = k
            count += subsets[k, i]
        for j in range(len(dense)):
            numbers[j + 1] = dense[j, i]
        for k in owners[:count]:
            for j in range(len(dense)):
                weighted, at = weights[i] * numbers[j + 1], dense_at[j]
                squares[k, at] += weighted * numbers[j + 1]
                for earlier in range(j + 1):
                    tables[k, at, earlier] += weighted * numbers[earlier]
            for slot in range(slots):
                code, value = codes[i, slot], values[i, slot] if len(values) else 1.0
                weighted = weights[i] * value
                squares[k, code] += weighted * value
                for j in range(len(numbers)):
                    tables[k, code, j] += weighted * numbers[j]
                for later in range(slot + 1, slots):
                    entry = values[i, later] if len(values) else 1.0
                    tables[k, code, place[codes[i, later]] + 1] += weighted * entry


@kernel(fastmath={"contract"})
def add_quadratic(
    codes: Ints, values: Floats, dense: Floats, dense_at: Ints, matrix: Floats, out: Floats
) -> None:
    """Add x' M x to `out` for each row x, but for the products among the dense columns. M is symmetric."""
    slots = codes.shape[1]
    for i in range(len(codes)):
        total = 0.0
        for a in range(slots):
            code, value = codes[i, a], values[i, a] if len(values) else 1.0
            own = matrix[code, code] * value / 2
            for b in range(a):
                own += matrix[code, codes[i, b]] * (values[i, b] if len(values) else 1.0)
            for j in range(len(dense)):
                own += matrix[code, np.uint64(dense_at[j])] * dense[j, i]
            total += own * value
        out[i] += 2 * total
