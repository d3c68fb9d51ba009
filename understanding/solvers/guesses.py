"""Where the solver starts from, cheapest and likeliest first."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.likelihood import Likelihood
from understanding.linalg.blocks import SAMPLE_STEP, Block
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.solvers import boundary
from understanding.solvers.gradients import by_gradients
from understanding.solvers.newton import Stop, maximise
from understanding.solvers.objective import Deviance, gradient_of, information_of
from understanding.solvers.separation import separation_limit

_ROWS_FOR_EACH_COLUMN, _COSTLY_INFORMATION = 200, 2e7
# How far each scattered start lies from the best peak, in multiples of that peak's own reach.
_DISTANCES = (0.3, 1, 3, 10) * 5
# Rows times squared parameters, beside what a row's derivatives cost.
_MOST_WORK_TO_SCATTER, _WORK_OF_A_ROW = 1e7, 200
# Where the observed information was within this factor of the expected in all directions, no real table hid a peak.
_AS_EXPECTED = 1.5


class Level(NamedTuple):
    """The parameters that come closest to giving every row the overall mean."""

    beta: Floats
    has_offset: bool


@dataclass(frozen=True, eq=False)
class Guesses:
    objective: Deviance

    @cached_property
    def level(self) -> Level:
        basis, family = self.objective.basis, self.objective.family
        totals, shift, offsets = basis.blocks.reduce(partial(_totals, family))
        with np.errstate(all="ignore"):
            inputs, shapes = family.null_inputs(totals), family.free_shapes
        if basis.intercept:
            constant = np.eye(1, basis.rank)[0] * np.sqrt(basis.total_weight / basis.gram.diag()[0])
        else:
            ones = basis.blocks.reduce(lambda block: block.matrix.transposed_times(block.unit_weights))
            constant = basis.inverse_root.covariance_times(ones)
        levels = np.nan_to_num(inputs[shapes:] - shift / basis.total_weight, posinf=0, neginf=0)
        return Level(np.append(inputs[:shapes], np.outer(levels, constant)), bool(offsets))

    def in_turn(
        self,
        given: Floats | None = None,
        penalty: Gram | None = None,
        constraint: Constraint | None = None,
        null_deviance: float = np.inf,
    ) -> Iterator[Floats]:
        """Each is worked out only when it is asked for, meets the constraint, and gives possible means."""
        from_sample = partial(self._from_sample, null_deviance)
        guesses = self._from_merged, self._from_gradients, from_sample, self._from_data
        for guess in (lambda _: given, *guesses, lambda _: self.level.beta):
            if (beta := guess(penalty)) is not None and np.isfinite(beta).all():
                yield from self._allowed(beta, constraint)

    def may_hide_peaks(self, stop: Stop, penalty: Gram | None) -> bool:
        """Whether rows far from their means shape this peak, so that taking others for outliers may give another."""
        objective = self.objective
        if stop.constraint is not None or not self._can_scatter:
            return False
        if objective.family.outcome == "classes":
            # An ordinal has no expected information to tell by, so only small problems are searched unasked.
            return 5 * self._work <= _MOST_WORK_TO_SCATTER
        expected = objective.expand(stop.beta, expected=True).penalised(penalty, stop.beta).information
        observed = stop.expansion.information
        margins = observed * _AS_EXPECTED - expected, expected * _AS_EXPECTED - observed
        return any(margin.inverse_root() is None for margin in margins)

    def may_have_near_peaks(self, has_rivals: bool) -> bool:
        """Under heavy tails, each choice of the misplaced rows can have a peak within the errors of the next."""
        family = self.objective.family
        return (
            family.link.has_heavy_tails and (has_rivals or family.outcome == "classes") and self._can_scatter
        )

    def beside(self, peak: Stop, rng: np.random.Generator) -> Floats | None:
        """A point two to eight standard errors from a peak, as they would be if the weights averaged 1."""
        basis, root = self.objective.basis, peak.expansion.information.inverse_root()
        if root is None:
            return None
        move, along = root.times(rng.standard_normal(len(peak.beta))), self.objective.metric.times(peak.beta)
        # Scaling all parameters alike misplaces the same rows, and a long step that way passes through zero.
        move -= peak.beta * (along @ move) / (along @ peak.beta)
        return peak.beta + move * rng.uniform(2, 8) * np.sqrt(basis.total_weight / basis.n)

    @property
    def _can_scatter(self) -> bool:
        return self.objective.basis.rank > 1 and self._work <= _MOST_WORK_TO_SCATTER

    @property
    def _work(self) -> int:
        return self.objective.basis.n * (len(self.objective.metric) ** 2 + _WORK_OF_A_ROW)

    def scattered(self, peak: Floats, constraint: Constraint | None) -> Iterator[Floats]:
        """Points in seeded directions from a peak, for a likelihood that may have a higher one."""
        objective, rng = self.objective, np.random.default_rng(0)
        reach, lengths = objective.scale(peak), np.sqrt(objective.metric.diag())
        for distance in _DISTANCES if self._can_scatter else ():
            move = rng.standard_normal(len(peak)) / lengths
            move[: objective.family.free_shapes] = 0  # thresholds must stay in order
            yield from self._allowed(peak + move * (distance * reach / objective.size(move)), constraint)

    def _allowed(self, beta: Floats, constraint: Constraint | None) -> Iterator[Floats]:
        for start in [beta] if constraint is None else self.moved_to(constraint, beta):
            if not self.objective.family.is_bounded:
                yield start
            elif (inside := boundary.feasible(self.objective, start, constraint)) is not None:
                yield inside

    def moved_to(self, constraint: Constraint, beta: Floats) -> Iterator[Floats]:
        metric, shapes = self.objective.metric, self.objective.family.free_shapes
        # Shapes move last, since an ordinal's thresholds must stay in order.
        for stiffness in (0.0, 1e8) if shapes else (0.0,):
            stiffer = metric.plus_diagonal(np.where(np.arange(len(metric)) < shapes, stiffness, 0.0))
            if root := stiffer.inverse_root():
                yield constraint.nearest(beta, root)

    def _from_merged(self, penalty: Gram | None) -> Floats | None:
        """The fit to the distinct rows, of which a large table of factors has few."""
        basis, family = self.objective.basis, self.objective.family
        if basis.rank < 2 or family.is_bounded or (merged := basis.blocks.merged()) is None:
            return None
        limit = separation_limit(self.objective, penalty, lambda *_: True)
        objective = Deviance(replace(basis, blocks=merged), family)
        return maximise(objective, self.level.beta, penalty, limit=limit).beta

    def _from_gradients(self, penalty: Gram | None) -> Floats | None:
        """With several linear predictors, the information takes a product for each pair, and a gradient one each."""
        objective, level = self.objective, self.level.beta
        is_costly = (
            objective.family.predictors > 1 and objective.basis.n * len(level) ** 2 >= _COSTLY_INFORMATION
        )
        return by_gradients(objective, level, penalty) if is_costly else None

    def _from_sample(self, null_deviance: float, penalty: Gram | None) -> Floats | None:
        """The fit to a tenth of many rows, if it is better than the null model on all of them."""
        basis, family = self.objective.basis, self.objective.family
        is_large = basis.rank > 1 and basis.n > SAMPLE_STEP * _ROWS_FOR_EACH_COLUMN * basis.rank
        if not is_large or family.is_bounded or (sample := basis.blocks.sample()) is None:
            return None
        # The sample may lack levels, which a light penalty keeps at zero.
        ridge = self.objective.metric * (0.1 * basis.total_weight / basis.n)
        ridge = ridge if penalty is None else ridge + penalty * (1 / SAMPLE_STEP)
        objective = Deviance(replace(basis, blocks=sample), family)
        beta = maximise(objective, self.level.beta, ridge, iterations=10).beta
        return beta if self.objective.deviance(beta) < null_deviance else None

    def _from_data(self, penalty: Gram | None) -> Floats | None:
        """One weighted least-squares step from means close to the data, as R starts."""
        family = self.objective.family
        if family.free_shapes or family.start(np.ones(1), np.ones(1)) is None:
            return None
        information, target = self.objective.basis.blocks.reduce(partial(_working, family))
        root = (information if penalty is None else information + penalty).inverse_root()
        return None if root is None else root.covariance_times(target)


def _totals(family: Likelihood, block: Block) -> tuple[Floats, float, int]:
    weights = block.unit_weights
    shift = 0.0 if block.offset is None else float(weights @ block.offset)
    return family.totals(block.y, weights), shift, block.offset is not None


def _working(family: Likelihood, block: Block) -> tuple[Gram, Floats]:
    eta = family.start(block.y, block.unit_weights)
    assert eta is not None
    _, [score], pairs = family.derivatives(block.y, [eta], expected=True)
    [(_, _, weights)] = pairs
    target = block.weigh(weights * (eta if block.offset is None else eta - block.offset) + score)
    return information_of(family, block, pairs), gradient_of(family, block, [target])
