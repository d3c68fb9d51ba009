"""Covariances that hold when the variance is misstated or the rows come in groups, as in R's sandwich.

All of it is in whitened coordinates, those of the columns of the model's own root, where the information is the
identity. There the covariance of the estimates is that of the summed scores.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import runs
from understanding.design import Batch, Design
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import cross_products
from understanding.linalg.root import Root
from understanding.tolerances import ALL_LEVERAGE

# The power of 1 - leverage by which each kind divides a score.
POWERS = {"hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}
_ROWS_AT_ONCE = 2000

# Each row's score in the linear predictor and its information, weighted, at unit dispersion.
type Working = Callable[[Batch], tuple[Floats, Floats]]


class Meat(NamedTuple):
    """Rows whose cross-products are the covariance of the summed scores; and rows for the `lone` directions.

    A single row or group determines those. Its residuals are zero there, whatever its variance, so they keep the
    variance that the model gives them.
    """

    scores: Root
    lone: Root


def correction(kind: str, n: int, rank: float, groups: int | None) -> float:
    """The factor for small samples. With groups, "hc0" and "hc1" are also multiplied by G / (G - 1)."""
    factor = (n - (groups is not None)) / (n - rank) if kind == "hc1" and n > rank else 1.0
    return factor if groups is None or POWERS[kind] else factor * groups / (groups - 1)


def by_row(design: Design, working: Working, root: Root, kind: str, rank: float) -> Meat:
    """For independent rows, wherever they are."""

    def part(batch: Batch) -> tuple[Gram, Gram]:
        (scores, information), matrix = working(batch), batch.predictors.compact()
        sums = None
        for rows in runs(batch.n, 4 * _ROWS_AT_ONCE):
            whitened = root.of(matrix.take(rows).linear())
            leverage = information[rows] * whitened.variances()
            is_lone = leverage > ALL_LEVERAGE
            squares = (scores[rows] / np.where(is_lone, 1, 1 - leverage) ** POWERS[kind]) ** 2
            lone = whitened.take(np.flatnonzero(is_lone))
            own = _products(whitened, squares), _products(lone, information[rows][is_lone])
            sums = own if sums is None else (sums[0] + own[0], sums[1] + own[1])
        assert sums is not None
        return sums

    scores, lone = design.reduce(part)
    return Meat(rows_with(scores * correction(kind, design.n, rank, None)), rows_with(lone))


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
    values, vectors = np.linalg.eigh(products.corner - upper.T @ upper)
    lower = (vectors * np.sqrt(np.maximum(values, 0))).T
    if not products.levels:
        return Root(lower)
    from scipy.sparse import diags_array

    return Root(
        np.vstack([upper, lower]), diags_array(scale, shape=(len(products), len(scale)), format="csr")
    )


def by_group(batch: Batch, working: Working, root: Root, kind: str, groups: Ints, rank: float) -> Meat:
    """For rows in memory. `groups` numbers them from 0."""
    (scores, information), matrix = working(batch), batch.predictors.compact()
    sums, lone = list[Root](), list[Root]()
    for rows in _whole_groups(groups):
        whitened = root.of(matrix.take(rows).linear())
        # Of a large factor, only the levels in these rows matter.
        levels = (
            np.empty(0, np.intp) if whitened.sparse is None else np.unique(whitened.sparse.tocsr().indices)
        )
        values = (
            whitened.toarray()
            if whitened.sparse is None
            else Root(whitened.dense, whitened.sparse[:, levels]).toarray()
        )
        own = values * scores[rows, None], values * np.sqrt(information[rows, None])
        found = group_sums(kind, *own, groups[rows] - groups[rows[0]])
        for stack, part in zip((sums, lone), found, strict=True):
            stack.append(_scattered(part, levels, root))
    factor = correction(kind, batch.n, rank, int(groups.max()) + 1)
    return Meat(Root.stack(sums) * np.sqrt(factor), Root.stack(lone))


def _whole_groups(groups: Ints) -> Iterator[Ints]:
    """The rows in order of their groups, in runs that end where a group does."""
    ends = np.cumsum(np.bincount(groups))
    cuts = np.unique(ends[np.searchsorted(ends, np.arange(_ROWS_AT_ONCE, len(groups), _ROWS_AT_ONCE))])
    return (rows for rows in np.split(np.argsort(groups, kind="stable"), cuts) if len(rows))


def _scattered(values: Floats, levels: Ints, like: Root) -> Root:
    if like.sparse is None:
        return Root(values)
    from scipy.sparse import csr_array

    own = csr_array(values[:, : len(levels)])
    sparse = csr_array((own.data, levels[own.indices], own.indptr), shape=(len(values), like.sparse.shape[1]))
    return Root(values[:, len(levels) :].copy(), sparse)


def group_sums(kind: str, scores: Floats, rows: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """Each group's sum of `scores`, and the directions of `rows` that one group determines.

    `groups` rise from 0. `rows` are part of a matrix with orthonormal columns; "hc2" and "hc3" need those to be
    the scores' own.
    """
    power, edges = POWERS[kind], np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
    sums, leverage = np.add.reduceat(scores, edges[:-1]), np.bincount(groups, np.vecdot(rows, rows))
    lone = [np.empty((0, rows.shape[1]))]
    for group in np.flatnonzero((leverage > ALL_LEVERAGE) | bool(power)):
        own = rows[edges[group] : edges[group + 1]]
        used = np.flatnonzero(own.any(axis=0))
        _, singular, part = np.linalg.svd(own[:, used], full_matrices=False)
        axes, is_lone = np.zeros((len(part), own.shape[1])), singular**2 > ALL_LEVERAGE
        axes[:, used] = part
        lone.append(axes[is_lone])
        if power:
            sums[group] += (
                (np.where(is_lone, 1, 1 - singular**2) ** -power - 1) * (axes @ sums[group])
            ) @ axes
    return sums, np.vstack(lone)
