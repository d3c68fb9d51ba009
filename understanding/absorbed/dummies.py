"""The indicator columns Z of several groupings, and least squares on them, however many levels they have."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import LinearOperator, cg

from understanding.arrays import Bools, Floats, Ints
from understanding.cores import in_threads
from understanding.errors import FitError
from understanding.tolerances import EPSILON

# Of the size of what is regressed. Estimates are off by about the square of what this leaves.
_TOLERANCE, _ROUGH = 1e-13, 1e-5
_MOST_STEPS, _MANY_ROWS = 20_000, 20_000
# Beside the largest grouping, so many levels can be held in a full matrix.
MOST_DENSE = 1500


@dataclass(frozen=True, eq=False)
class Dummies:
    """Each grouping's `codes` for the rows, and its number of levels. Effects stand one grouping after another."""

    codes: tuple[Ints, ...]
    sizes: tuple[int, ...]
    _pairs: dict[tuple[int, int], tuple[Ints, Any]] = field(default_factory=dict, init=False, repr=False)

    def split(self, effects: Any) -> list[Any]:
        return np.split(effects, np.cumsum(self.sizes)[:-1], axis=-1)

    def times(self, effects: Any) -> Any:
        """Z a. Of a mask, it is whether any of a row's levels is marked."""
        first, *others = (own.take(codes) for own, codes in zip(self.split(effects), self.codes, strict=True))
        for other in others:
            first += other
        return first

    def sums(self, values: Floats | Bools | None) -> Floats:
        """Z'v, or each level's rows."""
        each = zip(self.codes, self.sizes, strict=True)
        return np.concatenate([np.bincount(codes, values, size) for codes, size in each], dtype=float)

    @cached_property
    def rounding(self) -> float:
        """The relative error of `sums`. Where a level repeats a few values, its additions all round the same way."""
        return EPSILON * float(self.sums(None).max()) / 4

    def take(self, rows: Bools | Ints) -> Dummies:
        return Dummies(tuple(codes[rows] for codes in self.codes), self.sizes)

    def select(self, groupings: list[int]) -> Dummies:
        return Dummies(tuple(self.codes[k] for k in groupings), tuple(self.sizes[k] for k in groupings))

    def crossed(self, first: int, second: int, weights: Floats | None = None) -> Any:
        """The total weight in each pair of levels of two groupings, as a compressed sparse matrix."""
        shape = self.sizes[first], self.sizes[second]
        if weights is None:
            at = tuple(self.codes[k].astype(np.int32) for k in (first, second))
            return sparse.coo_array((np.ones(len(at[0])), at), shape=shape).tocsr()
        # Newton's method asks again with other weights, so each row's place is kept.
        if (first, second) not in self._pairs:
            keys, places = np.unique(self.codes[first] * shape[1] + self.codes[second], return_inverse=True)
            starts = np.searchsorted(keys, np.arange(shape[0] + 1) * shape[1])
            self._pairs[first, second] = places, ((keys % shape[1]).astype(np.int32), starts.astype(np.int32))
        places, pattern = self._pairs[first, second]
        return sparse.csr_array((np.bincount(places, weights), *pattern), shape)

    def singletons(self, among: Bools) -> Bools:
        """The rows that are alone in a level, or become so once those are set aside. Each is fitted exactly."""
        left = among.copy()
        while (is_alone := self.sums(None if left.all() else left) == 1).any():
            if not (found := left & (self.times(is_alone))).any():
                break
            left &= ~found
        return among & ~left

    def components(self, first: int, second: int) -> tuple[int, Ints]:
        """The sets of the two groupings' levels that rows connect; and each level's set, the first's first."""
        size, at = (
            self.sizes[first] + self.sizes[second],
            (self.codes[first], self.codes[second] + self.sizes[first]),
        )
        graph = sparse.coo_array(
            (np.ones(len(at[0])), tuple(own.astype(np.int32) for own in at)), shape=(size, size)
        )
        return connected_components(graph, directed=False)

    @cached_property
    def links(self) -> tuple[int, Ints]:
        """`components` of the first two groupings."""
        return self.components(0, 1)

    @cached_property
    def rank(self) -> int:
        """Exact for two groupings, and for more up to `MOST_DENSE`.

        Beyond, only pairs are searched for dependencies, as in reghdfe, so that the rank may be too high and the
        errors slightly too large.
        """
        if len(self.sizes) < 2:
            return int(np.count_nonzero(self.sums(None))) if self.sizes else 0
        if len(self.sizes) > 2 and sum(self.sizes) - max(self.sizes) <= MOST_DENSE:
            return Normal(self, None).rank()
        redundant = [0] * len(self.sizes)
        used = [int(np.count_nonzero(own)) for own in self.split(self.sums(None))]
        for first, second in combinations(range(len(self.sizes)), 2):
            # A level without rows is a set by itself.
            unused = self.sizes[first] - used[first] + self.sizes[second] - used[second]
            count = (self.links if second == 1 else self.components(first, second))[0]
            redundant[second] = max(redundant[second], count - unused)
        return int(sum(used) - sum(redundant))


class Normal:
    """Z'WZ. The largest grouping is eliminated exactly, and conjugate gradients solve for the others."""

    def __init__(self, dummies: Dummies, weights: Floats | None) -> None:
        self.dummies, self.weights = dummies, weights
        self.totals = dummies.sums(weights)
        # With the levels scaled to unit length, the system is preconditioned by its diagonal.
        self.scales = np.where(self.totals > 0, self.totals, np.inf) ** -0.5
        largest = int(np.argmax(dummies.sizes))
        others = [k for k in range(len(dummies.sizes)) if k != largest]
        self.is_first = np.repeat(np.arange(len(dummies.sizes)), dummies.sizes) == largest
        scales = dummies.split(self.scales)

        def scaled(first: int, second: int) -> Any:
            pairs = dummies.crossed(first, second, weights)
            pairs.data *= np.repeat(scales[first], np.diff(pairs.indptr)) * scales[second][pairs.indices]
            return pairs

        if others:
            each = [scaled(largest, k) for k in others]
            self.cross = sparse.hstack(each, "csr") if each[1:] else each[0]
            self.back = self.cross.T
            among = {pair: scaled(*pair) for pair in combinations(others, 2)}
            among |= {(second, first): pairs.T for (first, second), pairs in among.items()}
            among |= {(k, k): sparse.diags_array(1.0 * (scales[k] > 0)) for k in others}
            self.rest = sparse.block_array([[among[j, k] for k in others] for j in others], format="csr")

    def solve(self, sums: Floats, size: float, ridge: float = 0.0, tolerance: float = _TOLERANCE) -> Floats:
        """Effects a with Z'WZ a = `sums`, which are Z'Wv for some v whose weighted length is about `size`.

        A `ridge` lets the sums be so only up to rounding.
        """
        scaled = sums * self.scales
        if not self.is_first.all():
            own, cross, count = scaled[self.is_first], self.cross, self.rest.shape[0]
            schur = LinearOperator(
                (count, count), lambda v: self.rest @ v + ridge * v - self.back @ (cross @ v), dtype=float
            )
            right = scaled[~self.is_first] - self.back @ own
            least = max(tolerance, self.dummies.rounding) * size + 1e-300
            with np.errstate(all="ignore"):
                others, failed = cg(schur, right, rtol=0, atol=least, maxiter=_MOST_STEPS)
            if failed:
                raise FitError(
                    "So few rows link the levels of the absorbed factors that their effects cannot be told apart. "
                    "Absorb fewer factors, or their combinations with absorb(a):absorb(b)."
                )
            scaled[~self.is_first], scaled[self.is_first] = others, own - cross @ others
        return scaled * self.scales

    def regress(self, columns: Floats) -> tuple[Floats, Floats]:
        """Each column's effects, and its residuals."""
        effects, residuals = np.empty((len(columns), len(self.totals))), np.empty(columns.shape)

        def fit(k: int) -> None:
            weighted = columns[k] if self.weights is None else columns[k] * self.weights
            effects[k] = self.solve(self.dummies.sums(weighted), np.sqrt(weighted @ columns[k]))
            np.subtract(columns[k], self.dummies.times(effects[k]), out=residuals[k])

        _each_column(fit, columns)
        return effects, residuals

    def regress_roughly(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """To about five digits: each column's effects, the residuals' cross-products, and the columns' lengths."""
        (effects, sums), products = (
            np.empty((2, len(columns), len(self.totals))),
            np.empty((len(columns),) * 2),
        )

        def fit(k: int) -> None:
            weighted = columns[k] if self.weights is None else columns[k] * self.weights
            sums[k], products[k] = self.dummies.sums(weighted), columns @ weighted
            effects[k] = self.solve(sums[k], np.sqrt(products[k, k]), tolerance=_ROUGH)

        _each_column(fit, columns)
        return effects, products - effects @ sums.T, np.sqrt(products.diagonal())

    def rank(self) -> int:
        schur = (self.rest - self.cross.T @ self.cross).toarray()
        return int(np.count_nonzero(self.totals[self.is_first]) + (np.linalg.eigvalsh(schur) > 1e-11).sum())


def _each_column(work: Callable[[int], None], columns: Floats) -> None:
    in_threads(work, range(len(columns)), 2 if columns.shape[1] > _MANY_ROWS else len(columns) + 1)
