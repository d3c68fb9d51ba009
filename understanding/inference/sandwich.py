"""Covariances that hold when the variance is misstated or the rows come in groups, as in R's sandwich.

All of it is in whitened coordinates, those of the columns of the model's own root, where the information is the
identity. There the covariance of the estimates is that of the summed scores.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import in_threads, runs
from understanding.design import Batch, Design
from understanding.inference.cells import Cells
from understanding.inference.degrees import FEW_UNITS, LIGHT, Pieces
from understanding.linalg.coded import Coded
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import DesignMatrix, cross_products
from understanding.linalg.root import Root, squared_lengths
from understanding.tolerances import ALL_LEVERAGE, TINY

# The power of 1 - leverage by which each kind divides a score.
POWERS = {"hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}
_ROWS_AT_ONCE = 2000

# Each row's score in the linear predictor and its information, weighted, at unit dispersion.
type Working = Callable[[Batch], tuple[Floats, Floats]]


class Meat(NamedTuple):
    """Rows whose cross-products are the covariance of the summed scores; and rows for the `lone` directions.

    A single row or group determines those. Its residuals are zero there, whatever its variance, so they keep the
    variance that the model gives them. `pieces` and `levels` are as in `Degrees`.
    """

    scores: Root
    lone: Root
    pieces: Pieces
    levels: Floats


class Whitened(NamedTuple):
    """Some rows' `scores`, and for each some `vectors` whose outer products add up to its information.

    Beside a large factor, each row has at most one of its `levels`, with that column's score and vector.
    """

    scores: Floats
    vectors: Floats
    levels: tuple[Ints, Floats, Floats] | None = None


def correction(kind: str, n: int, rank: float, groups: int | None) -> float:
    """The factor for small samples. With groups, "hc0" and "hc1" are also multiplied by G / (G - 1)."""
    factor = (n - (groups is not None)) / (n - rank) if kind == "hc1" and n > rank else 1.0
    return factor if groups is None or POWERS[kind] else factor * groups / (groups - 1)


def least_leverage(units: int) -> float:
    """That of a unit whose own information must be kept."""
    return LIGHT if units > FEW_UNITS else -1.0


class _RowSums(NamedTuple):
    scores: Gram
    lone: Gram
    pieces: Pieces
    levels: Floats

    def joined(self, other: _RowSums) -> _RowSums:
        pieces = self.pieces.joined(other.pieces)
        return _RowSums(
            self.scores + other.scores, self.lone + other.lone, pieces, self.levels + other.levels
        )


def by_row(design: Design, working: Working, root: Root, kind: str) -> Meat:
    """For independent rows, wherever they are. A counted row stands for so many with a share of its weight."""
    power, least = POWERS[kind], least_leverage(design.n)

    def of_run(
        matrix: DesignMatrix, scores: Floats, information: Floats, copies: Floats, by_codes: bool
    ) -> _RowSums:
        whitened = None if by_codes else root.of(matrix.linear())
        leverage = (
            information / copies * (matrix.variances(root) if whitened is None else whitened.variances())
        )
        is_lone = leverage > ALL_LEVERAGE
        squares = (scores / np.where(is_lone, 1, 1 - leverage) ** power) ** 2 / copies
        if whitened is None:
            products, shares = Gram.of(root.dense.T @ matrix.gram(squares).toarray() @ root.dense), leverage
        else:
            products, shares = (
                _products(whitened, squares),
                information / copies * squared_lengths(whitened.dense),
            )
        heavy, lone = np.flatnonzero((shares > least) & ~is_lone & bool(power)), np.flatnonzero(is_lone)
        rows = matrix.take(heavy).linear() @ root.dense * np.sqrt(information / copies)[heavy, None]
        return _RowSums(
            products,
            _products(root.of(matrix.take(lone).linear()), information[lone]),
            Pieces(rows, leverage[heavy], np.arange(len(heavy)), copies[heavy]),
            np.empty(0) if whitened is None or whitened.sparse is None else copies @ (whitened.sparse != 0),
        )

    def part(batch: Batch) -> _RowSums:
        (scores, information), matrix = working(batch), batch.predictors.compact()
        copies = np.ones(batch.n) if batch.counts is None else batch.counts
        by_codes = isinstance(matrix, Coded) and matrix.keeps_digits_of(root)

        def of_rows(rows: slice) -> _RowSums:
            return of_run(matrix.take(rows), scores[rows], information[rows], copies[rows], by_codes)

        pieces = runs(batch.n, 2 * matrix.run_length if by_codes else 4 * _ROWS_AT_ONCE)
        # A few runs at a time, since each has a full matrix of sums.
        each = (reduce(_RowSums.joined, in_threads(of_rows, pieces[some])) for some in runs(len(pieces), 10))
        return reduce(_RowSums.joined, each)

    sums = design.reduce(part, _RowSums.joined)
    return Meat(rows_with(sums.scores), rows_with(sums.lone), sums.pieces, sums.levels)


def _products(rows: Root, weights: Floats) -> Gram:
    """No row has two levels of the large factor, so its block is diagonal."""
    corner = cross_products(rows.dense.T, weights)
    if rows.sparse is None:
        return Gram.of(corner)
    return Gram(
        corner, rows.sparse.T @ (rows.dense * weights[:, None]), weights @ (rows.sparse * rows.sparse)
    )


def rows_with(products: Gram) -> Root:
    """Rows that have these cross-products."""
    scale = np.sqrt(products.diagonal)
    upper = products.cross / np.where(scale > 0, scale, 1)[:, None]
    corner = products.corner - upper.T @ upper
    values, vectors = np.linalg.eigh(corner) if corner.any() else (np.empty(0), corner[:, :0])
    lower = (vectors * np.sqrt(np.maximum(values, 0))).T
    if not products.levels:
        return Root(lower)
    from scipy.sparse import diags_array

    shape = (len(scale) + len(lower), len(scale))
    return Root(np.vstack([upper, lower]), diags_array(scale, shape=shape, format="csr"))


def by_group(
    whiten: Callable[[Ints], Whitened], root: Root, kind: str, groups: Ints, copies: Floats | None = None
) -> Meat:
    """For rows in memory, which `whiten` takes by position. `groups` number from 0, and each may have `copies`."""
    power, least = POWERS[kind], least_leverage(int(groups.max()) + 1)
    if not power and root.sparse is None:
        return _as_they_are(whiten, groups)
    sums, lone, kept = list[Root](), list[Root](), list[Pieces]()
    units = np.zeros(0 if root.sparse is None else root.sparse.shape[1])
    for rows in _whole_groups(groups):
        (scores, vectors, levels), own = whiten(rows), groups[rows] - groups[rows[0]]
        if levels is not None:
            cells = Cells.of(own, *levels, vectors[:, 0], len(units))
            own, scores, vectors = cells.eliminated(own, scores, vectors, power)
            units += np.bincount(cells.levels, minlength=len(units))
        totals, alone, pieces = _of_groups(own, scores, vectors, power, least)
        found = (Root(totals), Root(alone.rows)) if levels is None else cells.restored(totals, alone, power)
        sums.append(found[0])
        lone.append(found[1])
        if copies is not None:
            pieces = pieces._replace(copies=copies[groups[rows[0]] + pieces.owners])
        leverage = np.bincount(pieces.owners, pieces.values)
        kept.append(pieces.take(np.flatnonzero(leverage[pieces.owners] > least)))
    return Meat(Root.stack(sums), Root.stack(lone), reduce(Pieces.joined, kept), units)


def _as_they_are(whiten: Callable[[Ints], Whitened], groups: Ints) -> Meat:
    """Scores that are not adjusted can be summed in any order."""
    count = int(groups.max()) + 1

    def part(some: slice) -> Floats:
        scores, vectors, _ = whiten(np.arange(some.start, some.stop))
        columns = [*scores.T, np.einsum("ijk,ijk->i", vectors, vectors)]
        return np.array([np.bincount(groups[some], column, count) for column in columns])

    sums = reduce(np.add, map(part, runs(len(groups), max(count, 4 * _ROWS_AT_ONCE))))
    rows = np.flatnonzero((sums[-1] > ALL_LEVERAGE)[groups])
    rows = rows[np.argsort(groups[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    vectors = whiten(rows).vectors if len(rows) else np.empty((0, 1, len(sums) - 1))
    _, lone, none = adjusted(
        sums[:-1, : len(starts)].T, _pieces(vectors, starts, np.arange(len(starts))), 0.0
    )
    return Meat(Root(sums[:-1].T), Root(lone.rows), none, np.zeros(0))


def _of_groups(
    groups: Ints, scores: Floats, vectors: Floats, power: float, least: float
) -> tuple[Floats, Pieces, Pieces]:
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    is_heavy = np.add.reduceat((vectors**2).sum(axis=(1, 2)), starts) > (least if power else ALL_LEVERAGE)
    totals = np.add.reduceat(scores, starts)
    # For a light group, two terms of the binomial series give the power of its matrix to eight digits.
    term = totals * ~is_heavy[:, None]
    for k in range(2 if power and term.any() else 0):
        term = (
            np.add.reduceat(np.vecmat(np.matvec(vectors, term[groups]), vectors), starts)
            * (power + k)
            / (k + 1)
        )
        totals += term
    return adjusted(totals, _pieces(vectors, starts, np.flatnonzero(is_heavy)), power)


def _whole_groups(groups: Ints) -> Iterator[Ints]:
    """The rows in order of their groups, in runs that end where a group does."""
    ends = np.cumsum(np.bincount(groups))
    cuts = np.unique(ends[np.searchsorted(ends, np.arange(_ROWS_AT_ONCE, len(groups), _ROWS_AT_ONCE))])
    return (rows for rows in np.split(np.argsort(groups, kind="stable"), cuts) if len(rows))


def _pieces(vectors: Floats, starts: Ints, chosen: Ints) -> Pieces:
    """Of the `chosen` groups, whose rows begin at `starts`. Groups of one size are decomposed together."""
    sizes, width = np.diff(starts, append=len(vectors))[chosen], vectors.shape[-1]
    found = [pieces_of(np.empty((0, width, width)), chosen[:0])]
    for size in np.unique(sizes):
        owners = chosen[sizes == size]
        own = vectors[starts[owners, None] + np.arange(size)].reshape(
            len(owners), size * vectors.shape[1], width
        )
        if own.shape[1] >= width:
            found.append(pieces_of(own.mT @ own, owners))
        else:
            values, mixtures = np.linalg.eigh(own @ own.mT)
            found.append(_flattened(mixtures.mT @ own, values, owners))
    pieces = Pieces(*map(np.concatenate, zip(*found, strict=True)))
    return pieces.take(np.argsort(pieces.owners, kind="stable"))


def pieces_of(informations: Floats, owners: Ints) -> Pieces:
    values, axes = np.linalg.eigh(informations)
    return _flattened(axes.mT * np.sqrt(np.maximum(values, 0))[..., None], values, owners)


def _flattened(rows: Floats, values: Floats, owners: Ints) -> Pieces:
    count = values.shape[1]
    pieces = Pieces(
        rows.reshape(values.size, rows.shape[-1]), values.ravel(), owners.repeat(count), np.ones(values.size)
    )
    return pieces.take(np.flatnonzero(pieces.values > 1e-14))


def adjusted(totals: Floats, pieces: Pieces, power: float) -> tuple[Floats, Pieces, Pieces]:
    """Groups' summed scores times (I - information) to minus the power; the lone pieces; the others."""
    is_lone = pieces.values > ALL_LEVERAGE
    lone, pieces = pieces.take(np.flatnonzero(is_lone)), pieces.take(np.flatnonzero(~is_lone & bool(power)))
    gains = np.expm1(-power * np.log1p(-pieces.values)) / np.maximum(pieces.values, TINY)
    moves = pieces.rows * (gains * np.vecdot(pieces.rows, totals[pieces.owners]))[:, None]
    totals = totals.copy()
    np.add.at(totals, pieces.owners, moves)
    return totals, lone, pieces
