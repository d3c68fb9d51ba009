"""Averages that involve the absorbed effects, such as marginal means, with the errors of the model in dummies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from understanding.absorbed.dummies import MOST_DENSE, Dummies, Normal
from understanding.absorbed.effects import Effects
from understanding.absorbed.estimation import FAR_BELOW
from understanding.absorbed.within import WithinFit
from understanding.arrays import Bools, Floats, Ints
from understanding.design import Design
from understanding.design.grouping import is_constant_within
from understanding.errors import listing
from understanding.inference.sandwich import POWERS
from understanding.linalg.root import Linear, Root, as_array, require_room
from understanding.regression.fit import RegressionFit

# An estimate's error has a term in each row's score, with some multiplier. From those, it gives how far the error
# follows each slope's; and the covariance of what is left with each row's score.
type Scatter = Callable[[Floats], tuple[Floats, Floats]]
# A difference of two gradients may be all rounding error.
_RIDGE = 1e-11


@dataclass(frozen=True, eq=False)
class Averages:
    """Averages of the linear predictor, with their errors.

    An error has two parts: that of the slopes, with the effects refitted to them; and that of the effects at fixed
    slopes, which one solution of the normal equations traces to the rows.
    """

    within: WithinFit
    design: Design
    effects: Effects

    @property
    def _dummies(self) -> Dummies:
        return self.within.indicators

    @property
    def width(self) -> int:
        return len(self.effects.centre) + 1 + len(self.effects.deviations)

    @cached_property
    def _has_mean(self) -> Bools:
        """The other rows have a mean of zero in the limit, and their effects no error."""
        assert self.within.separated is not None
        return ~self.within.separated

    @cached_property
    def _can_be_balanced(self) -> bool:
        """Whether the data are known to determine the average with equal weights, as those of nested factors do not."""
        dummies, count = self._dummies.take(self._has_mean), len(self.effects.names)
        if count > 2 and sum(dummies.sizes) - max(dummies.sizes) > MOST_DENSE:
            return False
        return bool(dummies.rank == np.count_nonzero(dummies.sums(None)) - count + 1)

    @cached_property
    def _shares(self) -> Floats:
        """Of each level in the typical sum of effects."""
        cases = self._dummies.sums(
            np.where(self._has_mean, 1.0 if self.design.counts is None else self.design.counts, 0)
        )
        weights = self._dummies.split(cases > 0 if self._can_be_balanced else cases)
        return np.concatenate([own / own.sum() for own in weights])

    @property
    def typical(self) -> float:
        return self.effects.constant(self.within.parameters) + float(self._shares @ self.effects.deviations)

    @property
    def averaging(self) -> str:
        weights = "equal weights" if self._can_be_balanced else "weights in proportion to their rows"
        some = "" if self._shares.all() else ", without the levels that have no counts"
        return f"The effects of {listing(self.effects.names)} are averaged with {weights}{some}."

    def _of(self, rows: Ints | None) -> Dummies:
        return self._dummies if rows is None else self._dummies.take(rows)

    def on_rows(self, rows: Ints | None) -> Floats:
        """The half count that predictions give a level without any is no part of an average."""
        deviations = self.effects.deviations + FAR_BELOW * (self._dummies.sums(self._has_mean) == 0)
        return self.effects.constant(self.within.parameters) + self._of(rows).times(deviations)

    def gradient(self, rows: Ints | None, weights: Floats) -> Floats:
        return np.append(
            0, self._of(rows).sums(weights * self._has_mean[slice(None) if rows is None else rows])
        )

    def _parts(self, gradients: Linear) -> tuple[Floats, Linear]:
        """In the slopes, and in each effect."""
        gradients, count = sparse.csr_array(gradients), len(self.effects.centre)
        effects = gradients[:, [count]] @ sparse.csr_array(self._shares[None])
        if gradients.shape[1] == self.width:
            effects = effects + gradients[:, count + 1 :]
        effects.eliminate_zeros()
        return gradients[:, :count].toarray(), effects

    @property
    def _with_dummies(self) -> RegressionFit | None:
        """Errors that rest on the effects' leverages are taken from that model, where there is room for it."""
        within = self.within
        return within.with_dummies if within.robust and len(within.clusters) < 2 else None

    def _in_dummies(self, gradients: Linear) -> Linear:
        """Its intercept stands for the first level of each grouping."""
        (slopes, effects), sizes = self._parts(gradients), self._dummies.sizes
        later = np.delete(np.arange(sum(sizes)), np.cumsum([0, *sizes[:-1]]))
        return sparse.hstack([effects[:, : sizes[0]].sum(axis=1)[:, None], effects[:, later], slopes], "csr")

    def degrees_of(self, gradients: Linear) -> float | Floats:
        if (whole := self._with_dummies) is not None:
            return whole.degrees_of(self._in_dummies(gradients))
        slopes, effects = self._parts(gradients)
        return np.where(np.diff(effects.indptr) > 0, self.within.reference_df, self.within.degrees_of(slopes))

    def root_of(self, gradients: Linear) -> Root:
        if (whole := self._with_dummies) is not None:
            return whole.error_root.of(self._in_dummies(gradients))
        slopes, effects = self._parts(gradients)
        roots = (self._root_under(scatter, slopes, effects) for scatter in self._scatters)
        # Two ways, the one that shows more error decides.
        return max(roots, key=lambda root: root.variances().sum())

    def _root_under(self, scatter: Scatter, slopes: Floats, effects: Linear) -> Root:
        dummies, normal, matrix = self._dummies, self._normal, self.design.predictors.compact()
        moving = np.flatnonzero(np.diff(effects.indptr))
        require_room(len(moving), effects.shape[1], copies=2)
        slopes, (solved, images) = slopes.copy(), np.zeros((2, len(moving), effects.shape[1]))
        for k, row in enumerate(moving):
            own = as_array(effects[[row]])[0]
            if not np.isfinite(size := np.linalg.norm(own * normal.scales)):
                slopes[row] = np.nan
                continue
            solved[k] = normal.solve(own, float(size), _RIDGE)
            multipliers = dummies.times(solved[k])
            shares, (along, left) = multipliers * self._information, scatter(multipliers)
            # The shares should add up to the gradient's total, and a column with a large mean magnifies any gap.
            gap = own[: dummies.sizes[0]].sum() - shares.sum()
            slopes[row] += along - matrix.transposed_times(shares) - gap * self.effects.centre
            images[k] = dummies.sums(left)
        covariance = solved @ images.T
        sizes = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        variances, axes = np.linalg.eigh(covariance / sizes / sizes[:, None])
        apart = np.zeros((len(slopes), len(moving)))
        apart[moving] = sizes[:, None] * axes * np.sqrt(np.maximum(variances, 0))
        return Root(np.hstack([self.within.error_root.of(slopes).toarray(), apart]))

    @cached_property
    def _information(self) -> Floats:
        within = self.within
        return self.design.unit_weights * (
            1 if within.family.is_least_squares else within.fitted_mean * self._has_mean
        )

    @cached_property
    def _normal(self) -> Normal:
        return Normal(self._dummies, self._information)

    @cached_property
    def _scatters(self) -> list[Scatter]:
        if not self.within.robust:
            return [self._modelled]
        ways: list[Ints | None] = [*self.within.cluster_codes] or [None]
        return [_Sandwich.of(self.within, self._information, codes) for codes in ways]

    def _modelled(self, multipliers: Floats) -> tuple[Floats, Floats]:
        return np.zeros(len(self.effects.centre)), self.within.dispersion * self._information * multipliers


@dataclass(frozen=True, eq=False)
class _Sandwich:
    """A `Scatter` from the `scores` of units: rows, or clusters. `moves` are what each unit does to the slopes.

    The scores of a row alone in its level, or of a level within a cluster, sum to zero whatever their variance. That
    part, which `lone` finds, keeps the model's `variances`.
    """

    scores: Floats
    units: Ints
    moves: Floats
    inflation: float
    variances: Floats
    lone: Callable[[Floats], Floats]

    @classmethod
    def of(cls, within: WithinFit, information: Floats, clusters: Ints | None) -> _Sandwich:
        design, dummies, kind = within.design, within.indicators, str(within.robust)
        scores, inflation = design.unit_weights * (design.y - within.fitted_mean), within.correction(kind)
        lone: Callable[[Floats], Floats] = partial(np.multiply, within.alone)
        if clusters is None:
            scores = scores if design.counts is None else scores / np.sqrt(design.counts)
        else:
            # Each cluster's leverage on an average over all is about its share of them.
            inflation *= (1 - 1 / (clusters.max() + 1)) ** (-2 * POWERS[kind])
            if nested := [k for k, own in enumerate(dummies.codes) if is_constant_within(clusters, own)]:
                lone = partial(_fitted, Normal(dummies.select(nested), information))
        units, bread = np.arange(design.n) if clusters is None else clusters, within.unscaled_root.toarray()
        each = bread @ (bread.T @ design.matrix().T) * scores
        moves = np.array([np.bincount(units, row) for row in each]).reshape(len(each), units.max() + 1)
        return cls(scores, units, moves, inflation, within.lone_dispersion * information, lone)

    def __call__(self, multipliers: Floats) -> tuple[Floats, Floats]:
        own = np.bincount(self.units, multipliers * self.scores)
        lengths = np.maximum(np.linalg.norm(self.moves, axis=1), 1e-300)
        along = np.linalg.lstsq(self.moves.T / lengths, own, 1e-8)[0] / lengths
        left = self.inflation * self.scores * (own - along @ self.moves)[self.units]
        return along, left + self.variances * self.lone(multipliers)


def _fitted(normal: Normal, values: Floats) -> Floats:
    return values - normal.regress(values[None])[1][0]
