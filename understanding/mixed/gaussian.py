"""The linear mixed model's REML or ML criterion, profiled over the coefficients and the residual variance.

Bates, Mächler, Bolker and Walker (2015) give the criterion; Gilmour, Thompson and Cullis (1995) the average
information, which steers the search.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd

from understanding.arrays import Floats, Ints, add
from understanding.cores import halves, in_threads
from understanding.distributions.glm import GlmFamily
from understanding.linalg.matrix import squared
from understanding.mixed import kernels
from understanding.mixed.covariance import Covariance
from understanding.mixed.marginal import Evaluation, Marginal, Rows, inverse_root
from understanding.mixed.sparse import Absorbed, Pattern, Penalised
from understanding.mixed.terms import RandomDesign

_LEAST_WITHIN = 1e-4
_FEWEST_RUNS = 12


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows that share all their groups act only through a few orthogonal combinations: as many as Z has slots.

    `of_row` is None where that would save nothing, as in most crossed designs.
    """

    of_row: Ints | None
    pattern: Pattern

    @classmethod
    def of(cls, random: RandomDesign, codes: list[Ints]) -> Cells:
        cells, slots = codes[0], len(random.names)
        for own, grouping in list(zip(codes, random.groupings, strict=True))[random.nested :]:
            cells = pd.factorize(cells * len(grouping) + own)[0]
        if (count := cells.max() + 1) * slots >= len(cells):
            return cls(None, pattern_of(random, codes))
        of_cells: list[Ints] = [np.arange(count) for _ in codes]
        for own, of_rows in zip(of_cells, codes, strict=True):
            if of_rows is not cells:
                own[cells] = of_rows
        once = pattern_of(random, of_cells)
        return cls(
            cells, replace(once, at=once.at.repeat(slots, axis=0), places=once.places.repeat(slots, axis=0))
        )


def pattern_of(random: RandomDesign, codes: list[Ints]) -> Pattern:
    nested = random.spans[random.nested - 1].stop, random.firsts[random.nested]
    return Pattern.of(random.positions(codes), random.firsts[-1], *nested)


@dataclass(frozen=True, eq=False)
class Linear(Marginal):
    """`z` and `columns`, which are X and then y, have the weights in them. `within` is the rest of their Gram matrix.

    y is the residual from the coefficients `origin`, so that a large mean costs no digits.
    """

    z: Floats
    columns: Floats
    within: Floats
    origin: Floats
    cases: float
    log_weights: float
    family: GlmFamily
    restricted: bool
    # With one grouping and its cells: `z` and `columns` as columns by rows by groups.
    by_group: Floats | None

    @classmethod
    def of(cls, rows: Rows, cells: Cells, covariance: Covariance, restricted: bool) -> Linear | None:
        """None if the rows vary so little within the cells that sums by cell would lose it in rounding."""
        weights, slots, width = rows.observed.weights, covariance.slots, len(rows.start) + 1
        unequal, within, by_group = weights[weights != 1], np.zeros((width, width)), None

        def columns_of(some: slice, x: Floats) -> Floats:
            columns = np.empty((slots + width, len(x)))
            np.matmul(rows.z_whitener.T, rows.written_z[some].T, out=columns[:slots])
            columns[slots:-1], columns[-1] = x.T, rows.observed.y[some] - rows.offset[some] - x @ rows.start
            return columns

        if cells.of_row is None:
            z, columns = np.hsplit((columns_of(slice(None), rows.fixed()) * np.sqrt(weights)).T, [slots])
        else:
            shape, of_row = (len(cells.pattern.at) // slots, slots, slots + width), cells.of_row

            def add_up(share: slice) -> tuple[Floats, Floats]:
                sums, gram = np.zeros(shape), np.zeros((width, width))
                for some, x in rows.runs(share):
                    own = columns_of(some, x)
                    kernels.add_to_cells(sums, of_row[some], own, weights[some])
                    gram += squared(own[slots:] * np.sqrt(weights[some]) if len(unequal) else own[slots:])
                return sums, gram

            sums, within = reduce(add, in_threads(add_up, halves(len(rows.conditioned), _FEWEST_RUNS), 2))
            kernels.to_triangles(sums)
            by_group = np.ascontiguousarray(sums.T) if len(covariance.stops) == 1 else None
            z, columns = np.hsplit(sums.reshape(-1, slots + width), [slots])
            total, within = within[-1, -1], within - columns.T @ columns
            explained = within[-1, :-1] @ np.linalg.lstsq(within[:-1, :-1], within[-1, :-1], 1e-12)[0]
            if within[-1, -1] - explained < _LEAST_WITHIN * total:
                return None
        arrays = np.ascontiguousarray(z), np.ascontiguousarray(columns), within, rows.start
        log_weights = 0.0 if rows.observed.counted else float(np.log(unequal[unequal > 0]).sum())
        return cls(
            covariance, 1, cells.pattern, *arrays, rows.cases, log_weights, rows.family, restricted, by_group
        )

    @cached_property
    def ones(self) -> Floats:
        return np.ones(len(self.z))

    @property
    def df_residual(self) -> float:
        return self.cases - self.restricted * len(self.origin)

    def by_likelihood(self) -> Linear:
        return replace(self, restricted=False)

    def at(self, x: Floats) -> LinearEvaluation:
        return (SparseEvaluation if self.by_group is None else GroupwiseEvaluation)(self, x)

    def start(self) -> tuple[Floats, Floats]:
        y = self.columns[:, -1]
        sums, squares = (self.pattern.gather(self.z, y), self.pattern.gather(self.z**2, self.ones))
        return self.moments(sums[:, 0], squares[:, 0], y @ y + self.within[-1, -1], self.cases), np.empty(0)


class LinearEvaluation(Evaluation):
    """Subclasses give the products with the inverse of V, the rows' covariance at a scale of 1."""

    model: Linear

    def __init__(self, model: Linear, x: Floats) -> None:
        self.model, self.x, self.family, self.shape = model, x, model.family, np.empty(0)
        self.root = model.covariance.root(x)
        log_determinant, gram = self._factorise()
        gram = gram + model.within
        self.fixed_root = inverse_root(gram[:-1, :-1])
        step = self.fixed_root @ (gram[:-1, -1] @ self.fixed_root)
        self.beta, self.to_residual = model.origin + step, np.append(-step, 1)
        self.squares = self._residual_squares() + self.to_residual @ model.within @ self.to_residual
        self.scale = self.dispersion = self.squares / model.df_residual
        self.value = (
            log_determinant - model.log_weights + model.df_residual * (1 + np.log(2 * np.pi * self.scale))
        )
        if model.restricted:
            self.value -= 2 * np.log(self.fixed_root.diagonal()).sum()

    @abstractmethod
    def _factorise(self) -> tuple[float, Floats]:
        """The log determinant of V, and the cross-products of the model's columns."""

    @abstractmethod
    def _residual_squares(self) -> float:
        """From the residuals themselves, since their cross-products would lose digits."""

    @abstractmethod
    def _in_matrix(self, mixing: Floats) -> Floats:
        """Over the groups, the sum of Z' V^-1 Z - S S', where S is Z' V^-1 times the columns times `mixing`."""

    @abstractmethod
    def _variate_products(self) -> tuple[Floats, Floats]:
        """Those of the working variates with themselves, and with the model's columns."""

    @cached_property
    def penalised(self) -> Penalised:  # type: ignore[override]
        return Penalised(self.model.pattern, np.dot(self.model.z, self.root), self.model.ones)

    @cached_property
    def both(self) -> Absorbed:
        return self.penalised.absorb(self.model.columns)

    @cached_property
    def gradient(self) -> Floats:
        return self.model.covariance.gradient(self.x, self.in_matrix)

    @cached_property
    def in_matrix(self) -> Floats:
        mixing = self.to_residual[:, None] / np.sqrt(self.scale)
        if self.model.restricted:
            mixing = np.hstack([mixing, np.vstack([self.fixed_root, np.zeros(len(self.fixed_root))])])
        return self._in_matrix(mixing)

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        return self._variate_products()

    @property
    def scale_gradient(self) -> Floats:
        return -(self.to_residual @ self._products[1]) / self.squares

    @cached_property
    def information(self) -> Floats:
        fixed = self.fixed_root.T @ self._products[1][:-1]
        average = (self._products[0] - fixed.T @ fixed) / self.scale
        average -= self.model.df_residual * np.outer(self.scale_gradient, self.scale_gradient)
        return average + self.model.covariance.curvature(self.in_matrix)


class SparseEvaluation(LinearEvaluation):
    """For any groupings, by the sparse Cholesky factor."""

    def _factorise(self) -> tuple[float, Floats]:
        return self.penalised.cholesky.log_determinant, self.both.products(self.both, False)

    def _residual_squares(self) -> float:
        self.effects, self.residuals = self.both.effects @ self.to_residual, self.both.left @ self.to_residual
        return float(self.residuals @ self.residuals + self.effects @ self.effects)

    @property
    def shifts(self) -> Floats:
        return self.both.effects[:, :-1]

    def _in_matrix(self, mixing: Floats) -> Floats:
        model, mixed = self.model, self.both.effects @ (mixing @ mixing.T)
        rows = self.penalised.solved_rows - kernels.paired(model.pattern.at, self.both.left, mixed)
        return model.covariance.in_matrix(self.root, 2 * (model.z.T @ rows))

    def _variate_products(self) -> tuple[Floats, Floats]:
        own = self.penalised.absorb(self.working_variates(self.model.z, self.residuals))
        return own.products(own, False), self.both.products(own, False)


class GroupwiseEvaluation(LinearEvaluation):
    """One grouping's groups are independent, so each whitens its own rows. That is several times faster.

    Arrays end in rows by groups, so that each operation runs along the groups.
    """

    def _factorise(self) -> tuple[float, Floats]:
        whitened, diagonal = kernels.whiten(self.model.by_group, self.root)
        self.z, self.columns = whitened[: len(self.root)], whitened[len(self.root) :]
        return 2 * float(np.log(diagonal).sum()), squared(_flat(self.columns))

    def _residual_squares(self) -> float:
        self.residuals = self.to_residual @ _flat(self.columns)
        return float(self.residuals @ self.residuals)

    def _sums(self, columns: Floats) -> Floats:
        """Z' times flat whitened columns: slots by columns by groups."""
        return np.einsum("arg,crg->acg", self.z, columns.reshape(len(columns), *self.z.shape[1:]))

    @cached_property
    def _scores(self) -> Floats:
        return self._sums(self.residuals[None])[:, 0]

    @cached_property
    def effects(self) -> Floats:  # type: ignore[override]
        return (self._scores.T @ self.root).ravel()

    @property
    def shifts(self) -> Floats:
        found = np.tensordot(self.root.T, self._sums(self.columns[:-1]), 1).transpose(2, 0, 1)
        return found.reshape(self.model.pattern.size, len(self.beta))

    def _in_matrix(self, mixing: Floats) -> Floats:
        return squared(_flat(self.z)) - squared(_flat(self._sums(mixing.T @ _flat(self.columns))))

    def _variate_products(self) -> tuple[Floats, Floats]:
        moves = self.model.covariance.changes(self.x) @ self._scores
        variates = _flat(np.einsum("arg,kag->krg", self.z, moves))
        return squared(variates), _flat(self.columns) @ variates.T


def _flat(values: Floats) -> Floats:
    return values.reshape(len(values), values.shape[1] * values.shape[2])
