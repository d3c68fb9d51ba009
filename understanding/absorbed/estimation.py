"""Slopes and effects by the Frisch-Waugh-Lovell theorem: the slopes are those of the columns' residuals on Z."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from understanding.absorbed.dummies import Dummies, Normal
from understanding.arrays import Bools, Floats
from understanding.distributions.likelihood import Likelihood
from understanding.linalg.blocks import Block
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import Dense, cross_products
from understanding.linalg.root import Root
from understanding.solvers.newton import Limit, maximise
from understanding.solvers.objective import Expansion, Objective

# A column is absorbed when the effects and the earlier columns leave this share of its spread.
_NOTHING_LEFT = 1e-7
_ENOUGH_LEFT = 1e-3
# The linear predictor of a row whose mean is zero in the limit, less that of the mean count.
FAR_BELOW = -60.0


class Partialled(NamedTuple):
    """The columns' residuals `within` the groups, and the columns' own effects, which are their `shifts`.

    With slopes b, the linear predictor is ``b @ within + offset``, and the effects are ``effects - b @ shifts``.
    `separated` rows have a mean of zero in the limit. `start` are the slopes, if they are known already.
    """

    within: Floats
    offset: Floats
    shifts: Floats
    effects: Floats
    separated: Bools
    start: Floats | None = None
    converged: bool = True


def partialled(family: Likelihood, rows: Block, dummies: Dummies) -> Partialled:
    """The block's matrix is dense and centred."""
    return _least_squares(rows, dummies) if family.is_least_squares else _poisson(family, rows, dummies)


def _least_squares(rows: Block, dummies: Dummies) -> Partialled:
    y, columns = rows.y if rows.offset is None else rows.y - rows.offset, rows.matrix.columns()
    level = y.mean()
    effects, residuals = Normal(dummies, rows.weights).regress(np.vstack([columns, y - level]))
    effects[-1, : dummies.sizes[0]] += level
    within = _exactly_dependent(residuals[:-1], columns, rows.weights)[0]
    return Partialled(within, rows.y - residuals[-1], effects[:-1], effects[-1], np.zeros(len(y), dtype=bool))


def _exactly_dependent(within: Floats, columns: Floats, weights: Floats | None) -> tuple[Floats, Bools]:
    """With the iteration's error taken out of the columns that add nothing, and which those are."""
    lengths = np.sqrt(np.vecdot(columns, columns if weights is None else columns * weights))
    lengths, dependent = np.where(lengths > 0, lengths, 1), np.zeros(len(columns), dtype=bool)
    if (
        np.linalg.eigvalsh(cross_products(within, weights) / np.outer(lengths, lengths)).min(initial=1)
        > 1e-10
    ):
        return within, dependent
    scaled = (within if weights is None else within * np.sqrt(weights)) / lengths[:, None]
    triangle = np.linalg.qr(scaled.T, "r")
    for k in range(len(within)):
        earlier = np.flatnonzero(~dependent[:k])
        shares = np.linalg.lstsq(triangle[:, earlier], triangle[:, k])[0]
        if np.linalg.norm(triangle[:, k] - triangle[:, earlier] @ shares) < _NOTHING_LEFT:
            shares[np.abs(shares) * np.linalg.norm(triangle[:, earlier], axis=0) < _NOTHING_LEFT] = 0
            dependent[k], within[k] = True, (shares * lengths[k] / lengths[earlier]) @ within[earlier]
    return within, dependent


def _poisson(family: Likelihood, rows: Block, dummies: Dummies) -> Partialled:
    """Rows whose mean goes to zero say nothing of the rest, and are set aside, as in Correia and others (2020)."""
    weights, offset = rows.unit_weights, 0.0 if rows.offset is None else rows.offset
    separated = dummies.times(dummies.sums(weights * rows.y) == 0)
    columns, typical = rows.matrix.columns(), float(weights @ rows.y) / len(rows.y)
    while True:
        kept, own = rows.take(~separated), dummies.take(~separated)
        values = kept.matrix.columns()
        plain_shifts, within = Normal(own, kept.unit_weights).regress(values)
        is_free = ~_exactly_dependent(within, values, kept.weights)[1]
        # The same model, in columns that leave Newton's steps little to eliminate.
        objective = _Joint(family, replace(kept, matrix=Dense(within[is_free])), own)
        stop = maximise(objective, objective.start, limit=Limit(1e-10 * typical, typical, lambda *_: True))
        if not (is_falling := (kept.y == 0) & (objective.moves(stop.step) < -0.1)).any():
            break
        separated[np.flatnonzero(~separated)[is_falling]] = True
    beta = stop.beta + stop.step if (converged := stop.is_maximum()) else stop.beta
    slopes, effects = np.zeros(len(columns)), beta[is_free.sum() :]
    slopes[is_free] = beta[: is_free.sum()]
    effects = effects - slopes @ plain_shifts
    eta = slopes @ columns + dummies.times(effects) + offset
    working = weights * np.exp(np.where(separated, -np.inf, eta))
    shifts, within = Normal(own, working[~separated]).regress(values)
    full = np.zeros(columns.shape)
    full[:, ~separated] = within
    within = _exactly_dependent(full, columns, working)[0]
    rest = np.where(separated, np.log(weights @ rows.y / weights.sum()) + FAR_BELOW, eta - slopes @ within)
    return Partialled(within, rest, shifts, effects + slopes @ shifts, separated, slopes, converged)


@dataclass(frozen=True, eq=False)
class _Joint(Objective):
    """The deviance in the slopes and then the effects."""

    family: Likelihood
    rows: Block
    dummies: Dummies

    @property
    def start(self) -> Floats:
        """Each grouping in turn takes its levels' ratios of observed to expected counts."""
        rows, dummies = self.rows, self.dummies
        effects, observed = np.zeros(sum(dummies.sizes)), dummies.sums(rows.weigh(rows.y))
        offset = 0.0 if rows.offset is None else rows.offset
        for k, own in enumerate(dummies.split(effects)):
            expected = dummies.sums(rows.weigh(np.exp(dummies.times(effects) + offset)))
            ratios = np.divide(observed, expected, out=np.ones(len(effects)), where=observed > 0)
            own += dummies.split(np.log(ratios))[k]
        return np.append(np.zeros(rows.matrix.width), effects)

    def moves(self, beta: Floats) -> Floats:
        width = self.rows.matrix.width
        return self.rows.matrix.times(beta[:width]) + self.dummies.times(beta[width:])

    def sums(self, values: Floats) -> Floats:
        return np.append(self.rows.matrix.transposed_times(values), self.dummies.sums(values))

    def size(self, step: Floats) -> float:
        """Newton's method asks several times for that of each step and point."""
        for vector, size in self._sizes:
            if np.array_equal(vector, step):
                return size
        self._sizes.appendleft((step.copy(), float(np.sqrt(self.metric.weights @ self.moves(step) ** 2))))
        return self._sizes[0][1]

    @cached_property
    def _sizes(self) -> deque[tuple[Floats, float]]:
        return deque(maxlen=2)

    @cached_property
    def metric(self) -> _Products:
        return _Products.at(self, self.rows.unit_weights / self.rows.unit_weights.sum())

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        rows, eta = self.rows, self.moves(beta)
        deviance, [score], [(_, _, information)] = self.family.derivatives(
            rows.y, [eta if rows.offset is None else eta + rows.offset]
        )
        score = rows.weigh(score)
        products = _Products.at(self, rows.weigh(information))
        return Expansion(float(rows.weigh(deviance).sum()), self.sums(score), products, float(score @ score))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Products(Gram):
    """The cross-products of X and Z, held as the rows' `weights`. It offers what Newton's method asks."""

    joint: _Joint
    weights: Floats

    @classmethod
    def at(cls, joint: _Joint, weights: Floats) -> _Products:
        return cls(np.empty((0, 0)), np.empty((0, 0)), np.empty(0), joint=joint, weights=weights)

    def __add__(self, other: Any) -> Gram:
        return replace(self, weights=self.weights + other.weights)

    def __mul__(self, factor: float) -> Gram:
        return replace(self, weights=self.weights * factor)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.weights.sum()))

    def diag(self) -> Floats:
        return self._diagonal

    @cached_property
    def _diagonal(self) -> Floats:
        levels, columns = self.joint.dummies.sums(self.weights), self.joint.rows.matrix.columns()
        # A level without rows has no gradient either.
        return np.append(
            np.einsum("ij,ij,j->i", columns, columns, self.weights), np.where(levels > 0, levels, 1e-300)
        )

    def times(self, vector: Floats) -> Floats:
        return self.joint.sums(self.weights * self.joint.moves(vector))

    def jittered(self) -> Gram:
        return self

    def inverse_root(self, without: Bools | None = None) -> Root | None:
        normal = Normal(self.joint.dummies, self.weights)
        columns = self.joint.rows.matrix.columns()
        shifts, left, lengths = normal.regress_roughly(columns)
        # As rows' means go to zero, the effects may leave so little of a column that the iteration's error would show.
        shares = left / lengths / lengths[:, None]
        if np.isfinite(shares).all() and (np.linalg.eigvalsh(shares) > _ENOUGH_LEFT).all():
            gram = Gram.of((left + left.T) / 2)
        else:
            shifts, within = normal.regress(columns)
            gram = Dense(within).gram(self.weights)
        root = gram.jittered().inverse_root()
        return None if root is None else _Inverse(root.dense, normal=normal, shifts=shifts)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Inverse(Root):
    """`dense` is the root for the slopes, once the effects are eliminated."""

    normal: Normal
    shifts: Floats

    def covariance_times(self, vector: Floats) -> Floats:
        own, others = np.split(vector, [len(self.dense)])
        slopes = super().covariance_times(own - self.shifts @ others)
        effects = self.normal.solve(others, np.sqrt(self.normal.totals.sum()))
        return np.append(slopes, effects - slopes @ self.shifts)
