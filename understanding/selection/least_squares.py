"""Subsets of a linear model, measured without visiting the rows again."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.design import Design
from understanding.linalg.blocks import gathered
from understanding.regression.model import Regression
from understanding.selection.scope import Estimating, Measure, Scope, Subset
from understanding.selection.warm import warmed

_NOTHING_NEW = 1e-9


def scope_of(model: Estimating, design: Design) -> Scope:
    scope, family = Scope(model, design), design.target.family
    if isinstance(model, Regression) and family.is_least_squares and scope.has_fixed_coding:
        return LinearScope(model, design)
    return warmed(scope)


class LinearScope(Scope):
    """`matrix` and `response` are the columns and the response in an orthonormal basis of the full design.

    The columns have unit length, and the intercept is projected out. `floor` is the full model's deviance.
    """

    def __init__(self, model: Regression, design: Design) -> None:
        super().__init__(model, design)
        solver = model.solver(design)
        basis, beta, self.first = solver.basis, solver.solve().beta, int(design.formula.intercept)
        whole = np.zeros((basis.rank, len(basis.aliased)))
        whole[:, ~basis.aliased] = np.linalg.inv((basis.to_design @ basis.whitener.T)[~basis.aliased])
        whole[:, basis.null.dependent] = whole[:, ~basis.aliased] @ basis.null.recipes
        response = basis.whitener @ basis.gram.times(beta)
        lengths = np.linalg.norm(whole[self.first :], axis=0)
        # A constant column keeps only rounding once the intercept is gone.
        self.lengths = np.where(lengths > 1e-14 * np.linalg.norm(whole, axis=0), lengths, np.inf)
        self.matrix, self.response = whole[self.first :] / self.lengths, response[self.first :]
        self.intercept_row, self.intercept_response = whole[0], response[0]
        self.floor = float(
            design.unit_weights @ (design.y - gathered(basis.blocks, lambda block: block.eta(beta))) ** 2
        )

    def measure_of(self, deviance: Floats | float, slopes: Floats | int) -> Measure:
        null, n = self.null, self.design.cases
        # Below this share of the total, a sum of squares is rounding.
        share = np.maximum(deviance / null.deviance, 1e-24)
        return Measure(deviance, n * np.log(share) - 2 * null.formula_loglik, slopes + self.first)

    def deviance_for(self, misfit: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self.null.deviance * np.exp((misfit + 2 * self.null.formula_loglik) / self.design.cases)

    def _measure(self, subset: Subset) -> Measure:
        span = _span(self.matrix[:, self.columns_of(subset)])[0]
        residual = self.response - span @ (self.response @ span)
        return self.measure_of(self.floor + residual @ residual, span.shape[1])

    def measure_changes(self, subset: Subset, terms: Sequence[int]) -> Measure:
        columns = self.columns_of(subset)
        span, triangle = _span(self.matrix[:, columns])
        if triangle is None:
            return super().measure_changes(subset, terms)
        # Removing a term loses what lies along its dual columns; adding one gains what lies along its new part.
        inside = self.response @ span
        residual = self.response - span @ inside
        directions = self.matrix - span @ (span.T @ self.matrix)
        duals = span @ np.linalg.inv(triangle).T
        directions[:, columns] = duals / np.linalg.norm(duals, axis=0)
        lengths = np.linalg.norm(directions, axis=0)
        is_new = lengths > _NOTHING_NEW
        along = residual @ directions
        along[columns] = self.response @ directions[:, columns]
        squares = (along / np.where(is_new, lengths, np.inf)) ** 2
        deviance, changes = self.floor + residual @ residual, np.zeros((len(terms), 2))
        for change, k in zip(changes, terms, strict=True):
            own, sign = self.columns[k], -1 if k in subset else 1
            if len(own) == 1:
                change[:] = sign * squares[own[0]], sign * is_new[own[0]]
            else:
                basis = _span(directions[:, own])[0]
                part = (self.response if k in subset else residual) @ basis
                change[:] = sign * part @ part, sign * basis.shape[1]
        return self.measure_of(np.maximum(deviance - changes[:, 0], self.floor), len(columns) + changes[:, 1])

    @property
    def is_well_conditioned(self) -> bool:
        slopes = self.matrix[:, self.first :]
        return slopes.shape[0] == slopes.shape[1] > 0 and bool(np.linalg.cond(slopes) < 1e4)

    def estimates(self, subsets: Sequence[Subset]) -> tuple[pd.Index, Floats, Floats]:
        if not self.is_well_conditioned:
            return super().estimates(subsets)
        gram, products = self.matrix.T @ self.matrix, self.response @ self.matrix
        estimates, variances = np.zeros((2, len(subsets), len(gram)))
        chosen = [self.columns_of(subset) for subset in subsets]
        sizes = np.array([len(columns) for columns in chosen])
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            columns = np.array([chosen[row] for row in rows], dtype=np.intp).reshape(len(rows), size)
            inverses = np.linalg.inv(gram[columns[:, :, None], columns[:, None, :]])
            slopes, lengths = np.matvec(inverses, products[columns]), self.lengths[columns]
            deviance = self.floor + self.response @ self.response - np.vecdot(slopes, products[columns])
            dispersion = deviance[:, None] / (self.design.cases - size - self.first)
            estimates[rows[:, None], columns] = slopes / lengths
            variances[rows[:, None], columns] = dispersion * np.diagonal(inverses, 0, 1, 2) / lengths**2
            if self.first:
                means, unit = self.intercept_row[columns] / lengths, self.intercept_row[0]
                estimates[rows, 0] = (self.intercept_response - np.vecdot(means, slopes)) / unit
                variances[rows, 0] = (
                    dispersion[:, 0] * (1 + np.vecdot(means, np.matvec(inverses, means))) / unit**2
                )
        return pd.Index(self.design.encoding.names), estimates, variances


def _span(columns: Floats) -> tuple[Floats, Floats | None]:
    """An orthonormal basis of columns no longer than 1, and their QR triangle if they are independent."""
    basis, triangle = np.linalg.qr(columns)
    if columns.shape[1] <= len(columns) and np.abs(np.diag(triangle)).min(initial=1) > _NOTHING_NEW:
        return basis, triangle
    basis, values, _ = np.linalg.svd(columns, full_matrices=False)
    return basis[:, values > _NOTHING_NEW], None
