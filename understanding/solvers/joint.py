"""The maximum of a joint likelihood, which may have several peaks, and may be highest at an infinite parameter."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.jets import Jet
from understanding.distributions.joint import MULTIMODAL_BELOW, Joint
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError
from understanding.linalg.blocks import Block, Blocks, LocalBlocks, gathered
from understanding.linalg.conditioning import condition, condition_parts
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Root
from understanding.solvers.joint_starts import Starts, nearest
from understanding.solvers.newton import MAX_ITERATIONS, Stop, maximise
from understanding.solvers.objective import Deviance, inputs_of
from understanding.solvers.separation import NOTHING_GAINED, limit_on
from understanding.solvers.solver import Null, Solution, Solver
from understanding.solvers.tempering import Along

# A direction is flat if a unit of the linear predictors along it has this little information in a typical row.
_FLAT = 1e-7
# Flat directions come from the information near the limit, not at it, and so have only a few digits.
_FLAT_DIGITS = 1e-3
# With so many rows, a first maximum that is regular is not checked from other starts.
_MANY_ROWS = 20_000
# The iterations that a search from another start may take.
_RESTART_ITERATIONS = 40
# The search beside the best peak ends after so many rounds, or after so many in a row that gain nothing.
_MOST_ROUNDS, _IDLE_ROUNDS = 15, 3
# A log dispersion so far below that of the whole table has no floor: on the way down, and at rest.
_COLLAPSED = 8, 30
# Student's t fits about nu / (nu + 1) of the rows closely. Below this nu, a peak needs so many for each coefficient.
_HEAVY_NU, _FEWEST_CLOSE = 2, 2
_CERTAIN = 1e-7


def solver_of(blocks: Blocks, family: Likelihood, intercept: bool) -> Solver:
    """The solver that suits the family, in well-conditioned coordinates."""
    basis = condition_parts(blocks) if family.parts else condition(blocks, intercept)
    return JointSolver(basis, family) if isinstance(family, Joint) else Solver(basis, family)


@dataclass(frozen=True, eq=False)
class JointSolver(Solver):
    """Its rows are in memory."""

    family: Joint

    @cached_property
    def starts(self) -> Starts:
        if self.family.zeros and not self.basis.blocks.reduce(lambda block: block.y.any(), max):
            raise FitError("These resampled rows have only zeros, so there is nothing to model.")
        starts = Starts(self.basis, self.family)
        if starts.is_exact:
            raise FitError(
                f"The terms fit the response exactly, so a {self.family.name} likelihood has no maximum. Leave out "
                "those that the response is computed from."
            )
        return starts

    @cached_property
    def objective(self) -> Deviance:
        family = self.family
        unit = None if family.link.unitless else float(np.exp(self.starts.rough[1][0] / 2))
        return Deviance(self.basis, replace(family, unit=unit))

    def solve(
        self, start: Floats | None = None, penalty: Gram | None = None, constraint: Constraint | None = None
    ) -> Solution:
        family, found, row = self.family, list[Solution](), self.basis.total_weight / self.basis.n
        limit = limit_on(self.basis, self._may_be_flat)
        has_peaks = family.zeros == "zero_inflation" or len(family.base.extra_starts) > 1
        # A step along a profile stays on the peak that it comes from.
        is_profile = start is not None and constraint is not None and bool(constraint.values.any())

        def climb(beta: Floats, iterations: int = MAX_ITERATIONS) -> Stop | None:
            """Where it has found a maximum, if it has."""
            stop = maximise(self.objective, beta, penalty, constraint, limit, iterations)
            if not stop.expansion.is_finite or self._has_collapsed(stop) or self._is_spike(stop):
                return None
            found.append(self._solution(stop))
            return stop if found[-1].converged else None

        def challenge(starts: Iterable[Floats]) -> None:
            """Such a start cannot spoil a maximum by failing, or by running off."""
            for beta in starts:
                count, stop = len(found), climb(nearest(beta, metric, constraint), _RESTART_ITERATIONS)
                # Under a constraint, flat directions are not worked out.
                if stop is None or found[-1].flat or (constraint and stop.limit):
                    del found[count:]

        def best() -> Solution:
            least = min(solution.deviance for solution in found)
            return min(found, key=lambda each: (each.deviance - least > 1e-6 * row, not each.converged))

        with np.errstate(all="ignore"):
            metric, is_small = self.objective.metric, self.basis.n <= _MANY_ROWS
            given = [start] if start is not None and np.isfinite(start).all() else []
            for beta in chain(given, self.starts.cold(metric, constraint)):
                if climb(beta) and (is_profile or not has_peaks or not (is_small or found[-1].flat)):
                    break
            if not found:
                raise self._unbounded()
            if is_small and not is_profile:
                peak = best().beta
                challenge(chain(self.starts.through_subsets(peak, constraint), self.starts.tilted(peak)))
                challenge(self.starts.steeper(peak))
                idle = 0
                for seed in range(_MOST_ROUNDS):
                    before = best()
                    challenge(self.starts.beside(before.beta, constraint, seed))
                    idle = 0 if best().deviance < before.deviance - 1e-6 * row else idle + 1
                    if idle == _IDLE_ROUNDS:
                        break
            return replace(best(), has_rivals=self._may_be_multimodal(best()))

    def _may_be_multimodal(self, solution: Solution) -> bool:
        """At any shape that a fold is likely to have."""
        if (least := MULTIMODAL_BELOW.get(self.family.base.extra)) is None:
            return False
        reach = np.fmin(1.5 * solution.root.take(np.arange(1)).std_errors()[0], 1)
        return bool(self.family.base.extra_at(Jet(solution.beta[0] - reach)).value < least)

    def tempered(self, solution: Solution, unit: float) -> Floats:
        """Parameters for predictions, which differ from the solution's only in its flat directions.

        Three zeros do not show that a level never has another value. So the rows that are fitted with certainty
        share half a case, of weight `unit`, for each flat direction and for each outcome that they rule out.
        """
        family, flat = self.family, solution.flat
        if (family.zeros is None and not family.discrete and not family.has_zero_mass) or flat is None:
            return solution.beta
        y = gathered(self.basis.blocks, lambda block: block.y)
        typical = max(np.rint(y[y > 0].mean()), 2) if family.discrete else np.median(y[y > 0])
        with np.errstate(all="ignore"):
            # A row can also be certain by lying far out, where the flat directions cannot reach it.
            moved = self.basis.blocks.map(partial(_moved, family, flat, self.basis.total_weight))
            found = moved.reduce(partial(_ruled_out, family, solution.beta, float(typical)))
            if not (count := sum(len(block.y) for block in found)):
                return solution.beta
            weight = unit * min(0.5 * flat.aliased.sum() / count, 0.5)
            added = [replace(block, weights=np.full(len(block.y), weight)) for block in found if len(block.y)]
            rows = LocalBlocks([*self.basis.blocks.reduce(lambda block: [block]), *added])
            along = Along(family, rows, solution.beta, flat, self.objective.metric)
            return along.at(maximise(along, np.zeros(flat.aliased.sum()), enough=NOTHING_GAINED * unit).beta)

    @cached_property
    def null(self) -> Null:
        """Only its deviance: that with the intercept of each part, the shapes and the offsets."""
        kept = np.concatenate([np.arange(own.rank) < own.intercept for own in self.starts.parts.values()])
        blocks = self.basis.blocks.map(lambda block: block.select(kept))
        try:
            found = solver_of(blocks, self.family, self.basis.intercept).solve()
        except FitError:  # as for Student's t, if most rows have one value
            return Null(np.empty(0), np.inf)
        return Null(np.empty(0), found.deviance if found.converged else np.inf)

    def _may_be_flat(self, beta: Floats, step: Floats, root: Root) -> bool:
        return bool(root.variances() @ self.objective.metric.diag() * self.basis.total_weight * _FLAT > 1e-3)

    def _solution(self, stop: Stop) -> Solution:
        point, flat, converged = stop.expansion, None, stop.is_maximum()
        if stop.limit is not None and stop.constraint is None:
            scale = Gram.of(self.objective.metric.toarray() * self.basis.total_weight)
            whitener = scale.inverse_root()
            assert whitener is not None
            values, axes = np.linalg.eigh(whitener.dense.T @ point.information.toarray() @ whitener.dense)
            directions = (whitener.dense @ axes[:, values < _FLAT]).T
            flat = replace(NullSpace.of_vectors(directions, np.sqrt(scale.diag())), tolerance=_FLAT_DIGITS)
            converged &= bool(values[0] > -_FLAT)
        information = Gram.of(point.information.toarray()) if flat else point.information
        found = Solution(
            self.objective.family, stop.beta, information, point.deviance, converged, flat=flat or None
        )
        if not converged or stop.constraint is not None or not found.root.is_finite:
            return found
        # The last step, which gains digits and no likelihood, leaves the flat directions alone.
        return replace(found, beta=stop.beta + found.root.covariance_times(point.gradient))

    def _has_collapsed(self, stop: Stop) -> bool:
        family = self.family
        if family.discrete:
            return False
        at = family.roles.index("dispersion")
        least = self.basis.blocks.reduce(
            lambda block: inputs_of(family, stop.beta, replace(block, shifts=()))[at].min(), min
        )
        return bool(least < self.starts.rough[1][0] - _COLLAPSED[stop.is_maximum()])

    def _is_spike(self, stop: Stop) -> bool:
        """Any p rows can be fitted exactly, so a peak that rests on few more is chance (Fernández and Steel, 1999)."""
        if self.family.base.extra != "nu" or (nu := np.exp(stop.beta[0])) > _HEAVY_NU:
            return False
        free = self.starts.parts["mean"].rank - (len(stop.constraint.matrix) if stop.constraint else 0)
        cases = self.basis.n if self.family.sampled else self.basis.total_weight
        return bool(cases * nu / (nu + 1) < _FEWEST_CLOSE * free)

    def _unbounded(self) -> FitError:
        if "dispersion" in self.family.parts:
            return FitError(
                "The dispersion part is not identified: some rows can be fitted exactly, so their dispersion falls "
                "to zero and the likelihood has no maximum. Merge its rare levels, or give it fewer terms."
            )
        return FitError(
            f"The {self.family.name} likelihood has no maximum on these rows, as when some are fitted so nearly "
            "exactly that the dispersion falls towards zero. Use fewer terms, or another family."
        )


def _moved(family: Joint, flat: NullSpace, total_weight: float, block: Block) -> Block:
    changes = inputs_of(family, flat.mixtures(2), replace(block, offset=None, shifts=()))[
        family.free_shapes :
    ]
    return block.take(
        np.flatnonzero(np.abs(changes).max(axis=(0, 1)) * np.sqrt(total_weight) > 10 * _FLAT_DIGITS)
    )


def _ruled_out(family: Joint, beta: Floats, typical: float, block: Block) -> list[Block]:
    """Copies of the rows that are certain of a zero, of a one or of no zero, each with a value that it excludes."""
    inputs, is_hurdle = inputs_of(family, beta, block), family.zeros == "hurdle"
    zero, one = (family.deviance(np.full(len(block.y), value), inputs) / -2 for value in (0.0, 1.0))
    is_certain = np.logaddexp(zero, one if family.discrete and is_hurdle else -np.inf) > -_CERTAIN
    never_zero = (zero < np.log(_CERTAIN)) & is_hurdle
    return [
        replace(block.take(np.flatnonzero(rows)), y=np.full(rows.sum(), value))
        for rows, value in ((is_certain, typical), (never_zero, 0.0))
    ]
