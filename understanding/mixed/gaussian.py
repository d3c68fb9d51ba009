"""The linear mixed model's REML or ML criterion, profiled over the coefficients and the residual variance.

Bates, Mächler, Bolker and Walker (2015) give the criterion; Gilmour, Thompson and Cullis (1995) the average
information, which steers the search.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from understanding.arrays import Floats, Ints
from understanding.distributions.glm import GlmFamily
from understanding.mixed import kernels
from understanding.mixed.covariance import Covariance
from understanding.mixed.marginal import Evaluation, Marginal, Rows, inverse_root
from understanding.mixed.sparse import Pattern, Penalised
from understanding.mixed.terms import RandomDesign

_LEAST_WITHIN = 1e-4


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

    @classmethod
    def of(cls, rows: Rows, cells: Cells, covariance: Covariance, restricted: bool) -> Linear | None:
        """None if the rows vary so little within the cells that sums by cell would lose it in rounding."""
        weights, slots, width = rows.observed.weights, covariance.slots, len(rows.start) + 1
        unequal, within = weights[weights != 1], np.zeros((width, width))

        def columns_of(some: slice, x: Floats) -> Floats:
            columns = np.empty((width, len(x)))
            columns[:-1], columns[-1] = x.T, rows.observed.y[some] - rows.offset[some] - x @ rows.start
            return columns

        if cells.of_row is None:
            z, columns = (
                part * np.sqrt(weights)[:, None] for part in (rows.z, columns_of(slice(None), rows.fixed()).T)
            )
        else:
            sums = np.zeros((len(cells.pattern.at) // slots, slots, slots + width))
            for some, x in rows.runs():
                own = columns_of(some, x)
                kernels.add_to_cells(sums, cells.of_row[some], rows.z[some], own, weights[some])
                within += (own * weights[some] if len(unequal) else own) @ own.T
            kernels.to_triangles(sums)
            z, columns = np.hsplit(sums.reshape(-1, slots + width), [slots])
            total, within = within[-1, -1], within - columns.T @ columns
            explained = within[-1, :-1] @ np.linalg.lstsq(within[:-1, :-1], within[-1, :-1], 1e-12)[0]
            if within[-1, -1] - explained < _LEAST_WITHIN * total:
                return None
        arrays = np.ascontiguousarray(z), np.ascontiguousarray(columns), within, rows.start
        log_weights = 0.0 if rows.observed.counted else float(np.log(unequal[unequal > 0]).sum())
        return cls(covariance, 1, cells.pattern, *arrays, rows.cases, log_weights, rows.family, restricted)

    @cached_property
    def ones(self) -> Floats:
        return np.ones(len(self.z))

    @property
    def df_residual(self) -> float:
        return self.cases - self.restricted * len(self.origin)

    def by_likelihood(self) -> Linear:
        return replace(self, restricted=False)

    def at(self, x: Floats) -> LinearEvaluation:
        return LinearEvaluation(self, x)

    def start(self) -> tuple[Floats, Floats]:
        y = self.columns[:, -1]
        sums, squares = (self.pattern.gather(self.z, y), self.pattern.gather(self.z**2, self.ones))
        return self.moments(sums[:, 0], squares[:, 0], y @ y + self.within[-1, -1], self.cases), np.empty(0)


class LinearEvaluation(Evaluation):
    model: Linear

    def __init__(self, model: Linear, x: Floats) -> None:
        self.model, self.x, self.family, self.shape = model, x, model.family, np.empty(0)
        self.root = model.covariance.root(x)
        self.penalised = Penalised(model.pattern, np.dot(model.z, self.root), model.ones)
        self.both = both = self.penalised.absorb(model.columns)
        gram = both.products(both, False) + model.within
        self.fixed_root = inverse_root(gram[:-1, :-1])
        step = self.fixed_root @ (gram[:-1, -1] @ self.fixed_root)
        self.beta, self.to_residual = model.origin + step, np.append(-step, 1)
        self.effects, self.residuals = both.effects @ self.to_residual, both.left @ self.to_residual
        self.squares = self.residuals @ self.residuals + self.effects @ self.effects
        self.squares += self.to_residual @ model.within @ self.to_residual
        self.scale = self.dispersion = self.squares / model.df_residual
        self.value = self.penalised.cholesky.log_determinant - model.log_weights
        self.value += model.df_residual * (1 + np.log(2 * np.pi * self.scale))
        if model.restricted:
            self.value -= 2 * np.log(self.fixed_root.diagonal()).sum()

    @property
    def shifts(self) -> Floats:
        return self.both.effects[:, :-1]

    @cached_property
    def in_matrix(self) -> Floats:
        model, both = self.model, self.both
        mixing = np.outer(self.to_residual, self.to_residual) / self.scale
        if model.restricted:
            mixing[:-1, :-1] += self.fixed_root @ self.fixed_root.T
        rows = self.penalised.solved_rows - kernels.paired(model.pattern.at, both.left, both.effects @ mixing)
        return model.covariance.in_matrix(self.root, 2 * (model.z.T @ rows))

    @cached_property
    def gradient(self) -> Floats:
        return self.model.covariance.gradient(self.x, self.in_matrix)

    @cached_property
    def _variates(self) -> Floats:
        return self.working_variates(self.model.z, self.residuals)

    @property
    def scale_gradient(self) -> Floats:
        return -(self.residuals @ self._variates) / self.squares

    @cached_property
    def information(self) -> Floats:
        own = self.penalised.absorb(self._variates)
        fixed = self.fixed_root.T @ self.both.products(own, False)[:-1]
        average = (own.products(own, False) - fixed.T @ fixed) / self.scale
        average -= self.model.df_residual * np.outer(self.scale_gradient, self.scale_gradient)
        return average + self.model.covariance.curvature(self.in_matrix)
