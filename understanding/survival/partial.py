"""Cox's partial likelihood, with Efron's ties, as an objective for the one optimiser."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.cores import in_threads
from understanding.distributions.lifetimes import Cox, Spells
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError
from understanding.linalg.blocks import Block, Blocks, gathered
from understanding.linalg.conditioning import condition
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root, as_array, require_room
from understanding.solvers.newton import Limit, maximise
from understanding.solvers.objective import Expansion, Objective
from understanding.solvers.separation import Separation
from understanding.solvers.solver import Null, Solution, Solver
from understanding.survival.risk_sets import Hazards, Moments, RiskSets

_NOTHING_GAINED = 1e-10
# A direction that keeps less than this share of the information that it had at zero has run off to infinity.
_SPENT = 1e-6


@dataclass(frozen=True, eq=False)
class PartialLikelihood(Objective):
    """The first column of the `blocks` is constant. It cancels from the likelihood, so a square holds it at 0."""

    blocks: Blocks
    sets: RiskSets

    @classmethod
    def of(cls, blocks: Blocks, family: Likelihood) -> PartialLikelihood:
        assert isinstance(family, Cox)
        y, weights = (
            gathered(blocks, lambda block: block.y.T).T,
            gathered(blocks, lambda block: block.unit_weights),
        )
        if not (spells := Spells.of(y)).event.any():
            raise FitError("These resampled rows have no event, so there is nothing to model.")
        return cls(blocks, RiskSets.of(spells, weights, family.counted))

    @cached_property
    def _parts(self) -> list[tuple[Block, slice]]:
        blocks = self.blocks.reduce(lambda block: [block])
        ends = accumulate(len(block.y) for block in blocks)
        return [(block, slice(end - len(block.y), end)) for block, end in zip(blocks, ends, strict=True)]

    @cached_property
    def rows(self) -> Linear:
        """The columns, stored row by row."""
        from scipy.sparse import vstack

        parts = [block.matrix.linear() for block, _ in self._parts]
        require_room(self.sets.size, parts[0].shape[1], copies=6)
        if not isinstance(parts[0], np.ndarray):
            return vstack(parts, "csr")
        return np.concatenate(parts, out=np.empty((self.blocks.n, parts[0].shape[1])))

    @cached_property
    def _pin(self) -> float:
        return float(self.sets.deaths.sum())

    @cached_property
    def at_zero(self) -> Expansion:
        return self._expand(np.zeros(self.rows.shape[1]))

    @cached_property
    def metric(self) -> Gram:
        """The spread of the columns within the risk sets, which is all that the likelihood sees of them."""
        return self.at_zero.information * (1 / self._pin)

    def eta(self, beta: Floats) -> Floats:
        return np.concatenate([block.eta(beta) for block, _ in self._parts])

    def deviance(self, beta: Floats) -> float:
        eta = self.eta(beta)
        return -2 * self.sets.at(eta).loglik(eta) + self._pin * beta[0] ** 2

    def descent(self, beta: Floats) -> tuple[float, Floats]:
        """The deviance and the gradient."""
        return self._first_order(beta)[:2]

    def _first_order(self, beta: Floats) -> tuple[float, Floats, Hazards, Floats]:
        sets, eta = self.sets, self.eta(beta)
        hazards = sets.at(eta)
        expected = np.maximum(hazards.expected(), 0) * sets.weights
        gradient = (sets.weights * sets.event - expected) @ self.rows
        gradient[0] = -self._pin * beta[0]
        return -2 * hazards.loglik(eta) + self._pin * beta[0] ** 2, gradient, hazards, expected

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        return self._expand(beta) if beta.any() else self.at_zero

    def _expand(self, beta: Floats) -> Expansion:
        deviance, gradient, hazards, expected = self._first_order(beta)
        information = self.spread(hazards, hazards.moments(self.rows), expected)
        information[0] = information[:, 0] = 0
        information[0, 0] = self._pin
        weights = self.sets.weights
        return Expansion(deviance, gradient, Gram.of(information), float(weights**2 @ self.sets.event))

    def spread(
        self, hazards: Hazards, moments: Moments, expected: Floats, by: Floats | float = 1.0
    ) -> Floats:
        """The covariance of the columns in each risk set, summed over events. `expected` is weighted, and `by` too."""
        grams = in_threads(lambda part: part[0].matrix.gram(expected[part[1]]), self._parts)
        return sum(grams[1:], grams[0]).toarray() - hazards.between(moments, by)

    def select(self, kept: Bools) -> PartialLikelihood:
        return replace(self, blocks=self.blocks.map(lambda block: block.select(kept)))


@dataclass(frozen=True, eq=False)
class CoxSolver(Solver):
    """The partial likelihood is concave, so one start is enough. Left open, the `sets` are read from the blocks."""

    sets: RiskSets | None = None

    @classmethod
    def of(cls, blocks: Blocks, family: Likelihood, intercept: bool = True) -> CoxSolver:
        """A column is aliased too if it never varies among those at risk together, as one of the strata does not."""
        solver = cls(basis := condition(blocks, True), family)
        lengths = np.sqrt(basis.gram.diag() * solver.objective.sets.deaths.sum() / basis.total_weight)
        idle = NullSpace.of(solver.objective.at_zero.information, lengths, in_order=True)
        if not idle:
            return solver
        positions, to_design = np.flatnonzero(~basis.aliased), as_array(basis.to_design)
        vectors = np.vstack([idle.vectors(), np.eye(basis.rank)[idle.empty]]) @ to_design.T
        null = NullSpace.spanned_by(
            np.vstack([basis.null.vectors(), vectors]),
            np.concatenate([basis.null.dependent, positions[idle.dependent], positions[idle.empty]]),
            basis.null.empty,
            basis.null.lengths,
        )
        basis = condition(blocks.map(lambda block: block.select(~null.aliased)), True)
        to_design = np.zeros((len(null.aliased), basis.rank))
        to_design[~null.aliased] = as_array(basis.to_design)
        return cls(replace(basis, to_design=to_design, null=null, is_plain=False), family)

    @cached_property
    def objective(self) -> PartialLikelihood:  # type: ignore[override]
        blocks = self.basis.blocks
        return (
            PartialLikelihood.of(blocks, self.family)
            if self.sets is None
            else PartialLikelihood(blocks, self.sets)
        )

    @cached_property
    def null(self) -> Null:
        return Null(np.zeros(self.basis.rank), self.objective.at_zero.deviance)

    def solve(
        self, start: Floats | None = None, penalty: Gram | None = None, constraint: Constraint | None = None
    ) -> Solution:
        objective, row, beta = self.objective, self.basis.total_weight / self.basis.n, self.null.beta
        if constraint is not None and (root := objective.metric.inverse_root()) is not None:
            beta = constraint.nearest(beta, root)
        scale = objective.at_zero.information.diag()

        def is_reached(beta: Floats, step: Floats, root: Root) -> bool:
            return bool(root.variances() @ scale > 1 / _SPENT)

        limit = Limit(_NOTHING_GAINED * row * max(1, self.basis.n / 1e4), row, is_reached)
        for guess in [beta] if start is None else [start, beta]:
            stop = maximise(objective, guess, penalty, constraint, None if penalty else limit)
            if converged := stop.is_maximum(np.inf if constraint else self.null.deviance):
                break
        information, flat = stop.expansion.information, None
        if stop.limit:
            flat = NullSpace.of(information, np.sqrt(scale * _SPENT / information.resolution))
        beta = stop.beta + stop.step if converged and not stop.limit else stop.beta
        deviance = stop.expansion.deviance - (
            0.0 if penalty is None else penalty.times(stop.beta) @ stop.beta
        )
        separation = Separation(self.basis.n, flat, flat.along(beta)) if flat else None
        return Solution(
            self.family, beta, information, float(deviance), converged, separation, 0, flat or None
        )
