"""Clustered errors beside a large factor, at the cost of its codes. A cell is the rows of one level in one group.

A group's information is diagonal in the levels, so they are eliminated from it as they are in the solver.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.inference.degrees import Pieces
from understanding.linalg.root import Root
from understanding.tolerances import ALL_LEVERAGE


@dataclass(frozen=True, eq=False)
class Cells:
    """For each: its `scores`, its `shares` of the level's information, and its `products` with the other columns."""

    groups: Ints
    levels: Ints
    scores: Floats
    shares: Floats
    products: Floats
    width: int

    @classmethod
    def of(cls, groups: Ints, levels: Ints, scores: Floats, own: Floats, others: Floats, width: int) -> Cells:
        """From each row's group, its level or -1, and its entries in the level's column and in the others."""
        rows = np.flatnonzero(levels >= 0)
        keys, cells = np.unique(groups[rows].astype(np.int64) * width + levels[rows], return_inverse=True)
        products = np.zeros((len(keys), others.shape[1]))
        np.add.at(products, cells, others[rows] * own[rows, None])
        sums = (np.bincount(cells, values[rows], len(keys)) for values in (scores, own**2))
        return cls(keys // width, keys % width, next(sums), next(sums), products, width)

    @property
    def _is_lone(self) -> Bools:
        return self.shares > ALL_LEVERAGE

    @property
    def _gains(self) -> Floats:
        return ~self._is_lone / np.where(self._is_lone, 1, 1 - self.shares)

    def eliminated(
        self, groups: Ints, scores: Floats, vectors: Floats, power: float
    ) -> tuple[Ints, Floats, Floats]:
        """The rows, and one more for each cell, which passes its share on to the other columns."""
        joined = np.concatenate([groups, self.groups])
        order = np.argsort(joined, kind="stable")
        scores = np.concatenate([scores, self.products * (power * self._gains * self.scores)[:, None]])
        vectors = np.concatenate([vectors, (self.products * np.sqrt(self._gains)[:, None])[:, None]])
        return joined[order], scores[order], vectors[order]

    def restored(self, totals: Floats, lone: Pieces, power: float) -> tuple[Root, Root]:
        """The groups' adjusted scores and the lone directions, with the levels' columns again. `power` is 0 or 1."""
        from scipy.sparse import csr_array

        def sparse(values: Floats, rows: Ints, cells: Ints | slice, count: int) -> csr_array:
            return csr_array((values, (rows, self.levels[cells])), shape=(count, self.width))

        own = (
            self._gains * (self.scores + np.vecdot(self.products, totals[self.groups]))
            if power
            else self.scores
        )
        whole = np.flatnonzero(self._is_lone)
        count = len(whole)
        found = [
            Root(np.zeros((count, totals.shape[1])), sparse(np.ones(count), np.arange(count), whole, count))
        ]
        for group in np.unique(lone.owners):
            cells, dense = np.flatnonzero(self.groups == group), lone.rows[lone.owners == group]
            axes = np.linalg.qr(
                np.vstack([self._gains[cells, None] * self.products[cells] @ dense.T, dense.T])
            )[0]
            scores = np.append(own[cells], totals[group])
            own[cells], totals[group] = np.split(scores - axes @ (scores @ axes), [len(cells)])
            levels, rows = axes[: len(cells)].T.ravel(), np.repeat(np.arange(len(dense)), len(cells))
            found.append(
                Root(axes[len(cells) :].T, sparse(levels, rows, np.tile(cells, len(dense)), len(dense)))
            )
        return Root(totals, sparse(own, self.groups, slice(None), len(totals))), Root.stack(found)
