"""Refitting a separated model under a constraint. Only the deviance is wanted, so no separation is proved again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count

import numpy as np

from understanding.arrays import Floats
from understanding.errors import FitError
from understanding.inference.estimator import Restricted
from understanding.inference.tested import TestedFit
from understanding.linalg.blocks import Blocks
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.solvers.newton import maximise
from understanding.solvers.objective import Expansion, Objective, expansion_of
from understanding.tolerances import EPSILON

_ENOUGH_GAIN, _MOST_STEPS = 1e-8, 60


@dataclass(frozen=True, eq=False)
class AtLimit(Objective):
    """The rise in deviance from the maximum: exact for `rows`, the separated among them, and otherwise quadratic."""

    fit: TestedFit
    rows: Blocks
    scale_of_rows: Gram
    is_exact: bool
    most_passes: float
    _passes: Iterator[int] = field(default_factory=count)

    @classmethod
    def of(cls, fit: TestedFit, exactly: bool, most_passes: float = np.inf) -> AtLimit:
        solver, separation = fit.solver(), fit.solution.separation
        assert separation is not None
        blocks = solver.basis.blocks
        return cls(
            fit,
            blocks if exactly else separation.rows_of(fit.family, blocks),
            solver.objective.metric,
            exactly,
            most_passes,
        )

    @property
    def metric(self) -> Gram:
        return self.scale_of_rows

    def _own(self, beta: Floats) -> Expansion:
        if next(self._passes) > self.most_passes:
            raise FitError("The profile takes too long.")
        return Expansion(*self.rows.reduce(partial(expansion_of, self.fit.family, None, False, beta, True)))

    @cached_property
    def _at_limit(self) -> Expansion:
        return self._own(self.fit.solution.beta)

    @cached_property
    def _others(self) -> Gram:
        return self.fit.solution.information - self._at_limit.information

    @cached_property
    def _yielding(self) -> Root | None:
        """By this a start moves where the information is least, which is along the separation."""
        return (self.fit.solution.information + self.metric * 1e-6).inverse_root()

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        solution, own, limit = self.fit.solution, self._own(beta), self._at_limit
        if self.is_exact:
            return own._replace(deviance=own.deviance - limit.deviance)
        others, move = self._others, beta - solution.beta
        pull = others.times(move) + limit.gradient
        rise = own.deviance - limit.deviance + float(move @ (pull + limit.gradient))
        return Expansion(rise, own.gradient - pull, own.information + others, own.squares)

    def restrict(self, constraint: Constraint) -> Restricted:
        solution, found = self.fit.solution, Restricted(np.inf, converged=False)
        assert solution.separation is not None
        outwards = solution.separation.space.along(solution.beta)
        if (root := self._yielding) is None:
            return found
        for share in self._shares(constraint, outwards):
            start = constraint.nearest(solution.beta - share * outwards, root)
            stop = maximise(self, start, None, constraint, iterations=_MOST_STEPS, enough=_ENOUGH_GAIN)
            with np.errstate(all="ignore"):
                # Beside a vast deviance, a step's gain is lost in rounding.
                gain = abs(stop.step @ stop.expansion.gradient) + EPSILON * stop.expansion.deviance
                if stop.expansion.is_finite:
                    converged = bool(gain < 1e3 * _ENOUGH_GAIN)
                    found = min(found, Restricted(stop.expansion.deviance, converged))
                    if converged:
                        break
        return found

    def _shares(self, constraint: Constraint, outwards: Floats) -> Iterator[float]:
        """How much of the separation each start gives up.

        From far out, rows that the constraint turns to the wrong side have no curvature to guide the steps. So the
        first start, if it can, meets the constraint by that alone, and keeps every row on its side.
        """
        [excess] = constraint.matrix @ self.fit.solution.beta - constraint.values
        [reach] = constraint.matrix @ outwards
        if 0 < excess * reach < reach**2:
            yield excess / reach
        yield 1
        if self.fit.family.free_shapes:
            # With nothing left of the separation, an ordinal's thresholds may coincide.
            yield 1 - 1 / max(self.size(outwards), 10)
        yield from (0.8, 0)
