"""A family's maximum likelihood on a basis: the climb from each start, and the proof of what is found."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError
from understanding.linalg.blocks import Block, Blocks
from understanding.linalg.conditioning import Basis, condition
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root
from understanding.solvers import boundary
from understanding.solvers.guesses import Guesses
from understanding.solvers.newton import MAX_ITERATIONS, Limit, Stop, maximise
from understanding.solvers.objective import Deviance, inputs_of
from understanding.solvers.separation import NOTHING_GAINED, Separation, find_separation, separation_limit

# Steps that would cross a bound, after which the maximum is taken to lie against it.
_MOST_BLOCKED = 2
_SCATTERED_ITERATIONS = 30
# Starts beside the best peak: in all, and in a row without a gain, by whether another peak is known.
_MOST_HOPS, _IDLE_HOPS = 100, {False: 6, True: 20}
# A scattered start goes at most this share of the way from the null model to the nearest pole.
_TOWARDS_POLE = 0.9
# A direction whose variance is this many times what the design alone would give may have no information at all.
_FLAT = 1e6
# After a last step this short, the errors from before it have eight digits.
_SAME_INFORMATION = 3e-9
_HEAVY_ROW = 100
_MANY_ROWS, _HARMLESS_LOSS = 100_000, 1e4


@dataclass(frozen=True, eq=False)
class Solution:
    """Parameters in the solver's coordinates, and what is known of them.

    Attributes
    ----------
    family : Likelihood
        With any shape that it holds, such as theta, at its estimate.
    information : Gram
        That behind the standard errors, with any penalty.
    deviance : float
        Without any penalty.
    converged : bool
        Whether the check of `Stop.is_maximum` passed.
    boundary : int
        How many rows have a mean at the end of its range.
    flat : NullSpace
        The directions without information.
    has_rivals : bool
        Whether the likelihood has other peaks, so that a fold may belong on one of them.
    focus : array or None
        The parameters, on the design's own columns, by which `HugeRows` chose the coordinates.
    """

    family: Likelihood
    beta: Floats
    information: Gram
    deviance: float
    converged: bool = True
    separation: Separation | None = None
    boundary: int = 0
    flat: NullSpace | None = None
    has_rivals: bool = False
    focus: Floats | None = None

    @cached_property
    def root(self) -> Root:
        """Of the inverse of the information, over the directions that have any."""
        root = self.information.inverse_root(self.flat.aliased if self.flat else None)
        return Root(np.full((len(self.beta), 1), np.nan)) if root is None else root

    def without_error(self, combinations: Linear) -> Bools:
        """Which rows of a matrix, each a linear combination of the parameters, have no standard error."""
        return self.flat.affects(combinations) if self.flat else np.zeros(combinations.shape[0], dtype=bool)


class Null(NamedTuple):
    """The fit with only the intercepts, if there are any, and the offset."""

    beta: Floats
    deviance: float


class _Peak(NamedTuple):
    stop: Stop
    converged: bool
    separation: Separation | None


@dataclass(frozen=True, eq=False)
class Solver:
    """Keep one for a run of penalties or constraints, which share its null model."""

    basis: Basis
    family: Likelihood
    by_roots: bool = False

    @classmethod
    def of(cls, blocks: Blocks, family: Likelihood, intercept: bool) -> Solver:
        return cls(condition(blocks, intercept), family)

    @cached_property
    def objective(self) -> Deviance:
        return Deviance(self.basis, self.family, by_roots=self.by_roots)

    @cached_property
    def guesses(self) -> Guesses:
        return Guesses(self.objective)

    def solve(
        self, start: Floats | None = None, penalty: Gram | None = None, constraint: Constraint | None = None
    ) -> Solution:
        """Minimise deviance + beta' penalty beta. `start` is only a candidate: if it fails, cold starts follow."""
        with np.errstate(all="ignore"):
            if self.family.is_least_squares and constraint is None:
                return self._least_squares(penalty)
            if self.family.shapes and self.family.free_shapes:
                return self._with_shapes(start, penalty, constraint)
            null = np.inf if constraint else self.null.deviance + _cost(penalty, self.null.beta)
            starts = self.guesses.in_turn(start, penalty, constraint, self.null.deviance)
            found = self._best(starts, penalty, constraint, null)
            # It must beat what was found, unless that is no maximum.
            rival = found.deviance + _cost(penalty, found.beta) if found.converged else null
            if one_sided := self._beside_pole(penalty, constraint, rival):
                return one_sided
            # Where a few huge rows are fitted perfectly, the rest can lie below the rounding of cross-products.
            if found.converged or not self.objective.can_use_roots:
                return found
            careful = replace(self, by_roots=True).solve(None, penalty, constraint)
            if careful.separation and not careful.converged and self.family.link.has_heavy_tails:
                careful = self._short_of_limit(careful.separation, careful.beta, null)
            return careful if careful.converged or careful.deviance < found.deviance else found

    def _short_of_limit(self, separation: Separation, beta: Floats, null: float) -> Solution:
        """A heavy tail gains only the inverse of a row's predictor, so its steps outgrow the other rows' digits."""
        start, held = separation.held(self.objective, beta)
        stop = maximise(self.objective, start, None, held)
        return self._finish(replace(stop, constraint=None), stop.is_maximum(null), separation, None)

    def _beside_pole(
        self, penalty: Gram | None, constraint: Constraint | None, rival: float
    ) -> Solution | None:
        """Rows that cross the inverse link's pole can run off or stick, so a path that never crosses is tried."""
        if not self.family.has_pole:
            return None
        start = (
            self.null.beta if constraint is None else next(self.guesses.moved_to(constraint, self.null.beta))
        )
        objective = boundary.OneSided(self.basis, self.family)
        stop = maximise(objective, start, penalty, constraint)
        if stop.is_maximum() and self.guesses.may_hide_peaks(stop, penalty):
            for other in self.guesses.scattered(stop.beta, None):
                other = start + min(_TOWARDS_POLE * objective.room(start, other - start), 1) * (other - start)
                found = maximise(objective, other, penalty)
                stop = found if found.is_maximum((1 - 1e-6) * stop.expansion.deviance) else stop
        return self._finish(stop, True, None, penalty) if stop.is_maximum(rival) else None

    @cached_property
    def null(self) -> Null:
        """Its deviance is infinite if no such fit is possible."""
        beta, has_offset = self.guesses.level
        if not (self.basis.intercept and has_offset):
            return Null(beta * self.basis.intercept, self.objective.deviance(beta * self.basis.intercept))
        first = np.arange(self.basis.rank) == 0
        blocks, gram = self.basis.blocks.map(lambda block: block.select(first)), self.basis.gram.select(first)
        alone = Solver(Basis.plain(blocks, Gram.of(gram.corner), self.basis.total_weight, True), self.family)
        try:
            with np.errstate(all="ignore"):
                found = alone._best(alone.guesses.in_turn(), None, None, np.inf)
        except FitError:
            return Null(beta, np.inf)
        return Null(np.pad(found.beta, (0, self.basis.rank - 1)), found.deviance)

    def _least_squares(self, penalty: Gram | None) -> Solution:
        basis = self.basis
        information = basis.gram if penalty is None else basis.gram + penalty
        root, beta = (
            basis.inverse_root if penalty is None else information.inverse_root(),
            np.zeros(basis.rank),
        )
        if root is None:
            return Solution(self.family, beta, information, np.nan, converged=False)
        # The second step fits the first one's residuals, which removes its rounding.
        for _ in range(2):
            gradient, squares = basis.blocks.reduce(partial(_residual_products, beta))
            step = root.covariance_times(gradient if penalty is None else gradient - penalty.times(beta))
            beta = beta + step
            if penalty is None and basis.n > _MANY_ROWS:
                left = squares - float(step @ gradient)
                # Over many rows a pass is costly, and is spared where the first step lost few digits.
                if squares * (root.variances() @ information.diag()) < _HARMLESS_LOSS * left:
                    squares = left
                    break
        solution = Solution(self.family, beta, information, float(squares), bool(np.isfinite(beta).all()))
        vars(solution)["root"] = root
        return solution

    def _best(
        self, starts: Iterator[Floats], penalty: Gram | None, constraint: Constraint | None, null: float
    ) -> Solution:
        """The first maximum that passes the check; or the highest of all, where there may be several."""
        found, is_single = list[_Peak](), self.family.link.name in self.family.concave
        for start in starts:
            stop, separation = self._climb(start, penalty, constraint)
            if stop.expansion.is_finite:
                # With every digit kept, a level point of a concave likelihood is its maximum, however flat.
                is_plateau = is_single and self.by_roots and stop.is_level and stop.expansion.deviance <= null
                found.append(_Peak(stop, stop.is_maximum(null) or is_plateau, separation))
                if is_single and found[-1].converged:
                    break
        if not found:
            raise FitError(
                f"No coefficients give possible means for the {self.family.name} family with the "
                f"{self.family.link.name} link. Use its default link, {self.family.links[0]!r}."
            )
        best, has_rivals = _highest(found)
        is_searched = not is_single and best.converged and not best.stop.limit and not self.family.has_pole
        if is_searched and (has_rivals or self.guesses.may_hide_peaks(best.stop, penalty)):
            for start in self.guesses.scattered(best.stop.beta, constraint):
                stop = maximise(self.objective, start, penalty, constraint, iterations=_SCATTERED_ITERATIONS)
                # Such a start cannot spoil a maximum by failing, or by running off.
                if stop.is_maximum(null):
                    found.append(_Peak(stop, True, None))
            best, has_rivals = _highest(found)
        if is_searched and constraint is None and self.guesses.may_have_near_peaks(has_rivals):
            best, has_rivals = _highest(self._hopped(found, penalty, null))
        return replace(self._finish(*best, penalty), has_rivals=has_rivals)

    def _hopped(self, found: list[_Peak], penalty: Gram | None, null: float) -> list[_Peak]:
        """With the peaks that lie beside the best so far, until several starts in a row gain nothing."""
        rng, idle, (best, has_rivals) = np.random.default_rng(0), 0, _highest(found)
        for _ in range(_MOST_HOPS):
            if idle >= _IDLE_HOPS[has_rivals] or (start := self.guesses.beside(best.stop, rng)) is None:
                break
            stop = maximise(self.objective, start, penalty, iterations=2 * _SCATTERED_ITERATIONS)
            if stop.is_maximum(null):
                found = [*found, _Peak(stop, True, None)]
            before, (best, has_rivals) = best, _highest(found)
            idle = (
                0 if best.stop.expansion.deviance < (1 - 1e-6) * before.stop.expansion.deviance else idle + 1
            )
        return found

    def _climb(
        self, start: Floats, penalty: Gram | None, constraint: Constraint | None
    ) -> tuple[Stop, Separation | None]:
        proofs: list[Separation | None] = [None]

        def is_reached(beta: Floats, step: Floats, root: Root) -> bool:
            if root.variances() @ self.objective.metric.diag() * self.basis.total_weight < _FLAT:
                return False
            # Under a constraint only the deviance is wanted, which has stopped falling.
            proofs[0] = None if constraint else find_separation(self.objective, beta, step)
            return bool(constraint or proofs[0])

        limit = separation_limit(self.objective, penalty, is_reached)
        if limit and limit.row > _HEAVY_ROW:
            # A few events in millions of trials inform no more than a few rows, as their deviance shows.
            share = float(
                np.fmin(np.maximum(self._level_deviance / self.basis.n, 1) / limit.row * _HEAVY_ROW, 1)
            )
            limit = Limit(limit.gain * share, limit.row * share, is_reached)

        def run(objective: Deviance, beta: Floats, most_blocked: int = MAX_ITERATIONS) -> Stop:
            proofs[0] = None
            return maximise(
                objective, beta, penalty, constraint, limit, MAX_ITERATIONS, most_blocked=most_blocked
            )

        stop = run(self.objective, start, _MOST_BLOCKED)
        if self.family.is_bounded and not stop.is_maximum():
            stop = boundary.along_barrier(self.objective, start, run)
            if not boundary.rows_on_boundary(self.objective, stop.beta):
                inside = run(self.objective, stop.beta, _MOST_BLOCKED)
                stop = inside if inside.is_maximum() else stop
        return stop, proofs[0]

    @cached_property
    def _level_deviance(self) -> float:
        solver = self._simplest if self.family.shapes and self.family.free_shapes else self
        return solver.objective.deviance(solver.guesses.level.beta)

    def _finish(
        self, stop: Stop, converged: bool, separation: Separation | None, penalty: Gram | None
    ) -> Solution:
        objective, flat, information = (
            self.objective,
            separation.space if separation else None,
            stop.expansion.information,
        )
        touching = (
            boundary.rows_on_boundary(objective, stop.beta, stop.objective is not objective)
            if self.family.is_bounded
            else 0
        )
        is_plateau = converged and not (stop.limit or touching or stop.is_maximum())
        is_last_step = (
            converged and not touching and not is_plateau and not (stop.limit and self.family.is_bounded)
        )
        moved = objective.size(stop.step) if is_last_step else 0.0
        beta = stop.beta + stop.step if 0 < moved < 10 else stop.beta
        deviance = stop.expansion.deviance - _cost(penalty, stop.beta)
        # At a maximum at infinity the step is long, and may carry a row back from its limit.
        if stop.limit and not objective.deviance(beta) <= deviance + stop.limit.gain:
            beta = stop.beta
        is_stale = not self.family.has_one_information or (moved > _SAME_INFORMATION and not stop.limit)
        if touching or (is_stale and not stop.constraint):
            # On the boundary the expected information is infinite, and would give errors of zero.
            point = objective.expand(beta, expected=not (touching or self.family.has_one_information))
            deviance, information = point.deviance, point.penalised(penalty, beta).information
        if touching and information.inverse_root() is None and not self.family.free_shapes:
            information = boundary.concave_part(objective).expand(beta).penalised(penalty, beta).information
        if is_plateau:
            information = Gram.of(information.toarray())
        if (touching or is_plateau) and information.is_finite:
            unit = np.median(np.abs(information.diag()) / objective.metric.diag()) or 1.0
            flat = NullSpace.of(information, np.sqrt(objective.metric.diag() * unit * 1e3))
        return Solution(
            self.family, beta, information, float(deviance), converged, separation, touching, flat
        )

    @cached_property
    def _simplest(self) -> Solver:
        return Solver(self.basis, self.family.simplest())

    def _with_shapes(
        self, start: Floats | None, penalty: Gram | None, constraint: Constraint | None
    ) -> Solution:
        """Shapes and coefficients together, from the fit at the simplest shapes, and then with the shapes held."""
        family, count = self.family, self.family.free_shapes
        simplest = self._simplest.solve(start, penalty, constraint)
        for thorough in (False, True):
            sums = self.basis.blocks.reduce(partial(_shape_sums, simplest.family, simplest.beta, thorough))
            if np.isfinite(shapes := family.shape_start(sums)).all():
                break
        else:
            return simplest
        starts = [
            np.append(shapes, beta)
            for beta in (simplest.beta, *([] if constraint else [self._simplest.guesses.level.beta]))
        ]
        if family.is_bounded:
            starts = [beta for beta in starts if np.isfinite(self.objective.deviance(beta))]
        padded = penalty and penalty.bordered(np.zeros((count, count)), np.zeros((count, len(penalty))))
        beaten = simplest.deviance + _cost(penalty, simplest.beta)
        joint = self._best(iter(starts), padded, constraint and constraint.after(count), beaten)
        if thorough and not joint.deviance + _cost(padded, joint.beta) < beaten - NOTHING_GAINED:
            return simplest
        held = Solver(self.basis, family.holding(joint.beta[:count])).solve(
            joint.beta[count:], penalty, constraint
        )
        return replace(held, converged=held.converged and joint.converged)


def _highest(found: list[_Peak]) -> tuple[_Peak, bool]:
    """The best, and whether any other is a lower maximum. One that another start has beaten is only local."""
    least = min(each.stop.expansion.deviance for each in found)

    def is_lower(each: _Peak) -> bool:
        return each.stop.expansion.deviance - least > 1e-7 * abs(least) + 1e-7

    best = min(found, key=lambda each: (is_lower(each), not each.converged, each.stop.expansion.deviance))
    return best, any(each.converged and is_lower(each) for each in found)


def _cost(penalty: Gram | None, beta: Floats) -> float:
    return 0.0 if penalty is None else float(penalty.times(beta) @ beta)


def _residual_products(beta: Floats, block: Block) -> tuple[Floats, float]:
    fitted = block.eta(beta) if beta.any() else 0.0 if block.offset is None else block.offset
    weighted = block.weigh(residuals := block.y - fitted)
    return block.matrix.transposed_times(weighted), float(weighted @ residuals)


def _shape_sums(family: Likelihood, beta: Floats, thorough: bool, block: Block) -> Floats:
    return (
        family.shape_sums(block.y, family.mean(inputs_of(family, beta, block)), thorough) @ block.unit_weights
    )
