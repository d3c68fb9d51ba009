"""The maximum of a joint likelihood, which may have several peaks, and may be highest at an infinite parameter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.families import BINOMIAL
from understanding.distributions.joint import Joint
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError
from understanding.linalg.blocks import Block, Blocks, LocalBlocks, gathered
from understanding.linalg.conditioning import Basis, condition, condition_parts
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Root
from understanding.linalg.stacked import Stacked
from understanding.solvers.newton import Limit, Stop, maximise
from understanding.solvers.objective import Deviance, inputs_of
from understanding.solvers.solver import Null, Solution, Solver
from understanding.solvers.tempering import Along

_NOTHING_GAINED = 1e-9
# A direction is flat if a unit of the linear predictors along it has this little information in a typical row.
_FLAT = 1e-7
# Flat directions come from the information near the limit, not at it, and so have only a few digits.
_FLAT_DIGITS = 1e-3
# With so many rows, a first maximum that is regular is not challenged from other starts.
_MANY_ROWS = 20_000
# A log dispersion so far below that of the whole table has no floor.
_COLLAPSED = 30
_CERTAIN = 1e-7
_CHI2_MEDIAN = 0.455


def solver_of(blocks: Blocks, family: Likelihood, intercept: bool) -> Solver:
    """The solver that suits the family, in well-conditioned coordinates."""
    basis = condition_parts(blocks) if family.parts else condition(blocks, intercept)
    return JointSolver(basis, family) if isinstance(family, Joint) else Solver(basis, family)


@dataclass(frozen=True, eq=False)
class JointSolver(Solver):
    """It starts from an ordinary fit of each part. Its rows are in memory."""

    family: Joint

    @cached_property
    def objective(self) -> Deviance:
        family = self.family
        unit = None if family.link.unitless else float(np.exp(self._rough[1][0] / 2))
        return Deviance(self.basis, replace(family, unit=unit))

    def solve(
        self, start: Floats | None = None, penalty: Gram | None = None, constraint: Constraint | None = None
    ) -> Solution:
        family, found, row = self.family, [], self.basis.total_weight / self.basis.n
        limit = Limit(_NOTHING_GAINED * row * max(1, self.basis.n / 1e5), row, self._may_be_flat)
        is_single = family.zeros != "zero_inflation" and len(family.base.extra_starts) < 2
        # A step along a profile stays on the peak that it comes from.
        is_single |= start is not None and constraint is not None and bool(constraint.values.any())
        with np.errstate(all="ignore"):
            for beta in self._starts(start, penalty, constraint):
                stop = maximise(self.objective, beta, penalty, constraint, limit)
                if stop.expansion.is_finite and not self._has_collapsed(stop.beta):
                    found.append(solution := self._solution(stop))
                    if solution.converged and (
                        is_single or (self.basis.n > _MANY_ROWS and not solution.flat)
                    ):
                        break
        if not found:
            raise self._unbounded()
        least = min(solution.deviance for solution in found)
        return min(found, key=lambda each: (each.deviance - least > 1e-6 * row, not each.converged))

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
            found = self.basis.blocks.reduce(partial(_ruled_out, family, solution.beta, float(typical)))
            if not (count := sum(len(block.y) for block in found)):
                return solution.beta
            weight = unit * min(0.5 * flat.aliased.sum() / count, 0.5)
            added = [replace(block, weights=np.full(len(block.y), weight)) for block in found if len(block.y)]
            rows = LocalBlocks([*self.basis.blocks.reduce(lambda block: [block]), *added])
            along = Along(family, rows, solution.beta, flat, self.objective.metric)
            return along.at(maximise(along, np.zeros(flat.aliased.sum()), enough=_NOTHING_GAINED * unit).beta)

    @cached_property
    def null(self) -> Null:
        """Only its deviance: that with the intercept of each part, the shapes and the offsets."""
        kept = np.concatenate([np.arange(own.rank) < own.intercept for own in self._parts.values()])
        blocks = self.basis.blocks.map(lambda block: block.select(kept))
        found = solver_of(blocks, self.family, self.basis.intercept).solve()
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

    def _has_collapsed(self, beta: Floats) -> bool:
        family = self.family
        if family.discrete:
            return False
        at = family.roles.index("dispersion")
        least = self.basis.blocks.reduce(
            lambda block: inputs_of(family, beta, replace(block, shifts=()))[at].min(), min
        )
        return bool(least < self._rough[1][0] - _COLLAPSED)

    def _unbounded(self) -> FitError:
        if "dispersion" in self.family.parts:
            return FitError(
                "The dispersion part is not identified: some rows can be fitted exactly, so their dispersion falls "
                "to zero and the likelihood has no maximum. Merge its rare levels, or give it fewer terms."
            )
        return FitError(
            f"The {self.family.name} likelihood has no maximum on these rows, as when so many are fitted exactly "
            "that the dispersion falls to zero. Use fewer terms, or another family."
        )

    # Starts.

    @cached_property
    def _parts(self) -> dict[str, Basis]:
        """Each part's own columns, with its own offset."""
        basis, family = self.basis, self.family
        if not family.parts:
            return {"mean": replace(basis, blocks=basis.blocks.map(lambda block: replace(block, shifts=())))}
        layout = basis.blocks.reduce(lambda block: block.matrix, lambda first, _: first)
        assert isinstance(layout, Stacked)
        owners = np.repeat(np.arange(len(layout.parts)), layout.widths)
        return {
            name: Basis.plain(
                basis.blocks.map(partial(_of_part, k, family.free_shapes + k)),
                basis.gram.select(owners == k),
                basis.total_weight,
                layout.intercepts[k],
            )
            for k, name in enumerate(family.parts)
        }

    def _mean_fit(self, of_positive: bool) -> Floats:
        basis = self._parts["mean"]
        if of_positive:
            y = gathered(basis.blocks, lambda block: block.y)
            basis = replace(basis, blocks=basis.blocks.map(partial(_without_zeros, y[y > 0].mean())))
        return _roughly(basis, self.family.base.simplest())

    @cached_property
    def _rough(self) -> tuple[Floats, Floats]:
        """The mean's coefficients by an ordinary fit, and `_log_dispersions` there."""
        beta = self._mean_fit(self.family.zeros is not None)
        logs = self._log_dispersions(beta)
        if not np.isfinite(logs[0]):
            raise self._unbounded()
        return beta, logs

    def _log_dispersions(self, beta: Floats) -> Floats:
        """From the mean of the unit deviances, and from their median, which outliers do not move."""
        family, at = (
            self.family,
            self.family.roles.index("dispersion") if self.family.base.has_dispersion else -1,
        )
        if family.discrete:
            return np.array([-1.0, 0.0])

        def deviances(block: Block) -> Floats:
            eta = inputs_of(family, self._whole(beta, {}), block)[family.free_shapes]
            own = family.base.deviance_at(block.y, eta) * np.exp(-dict(block.shifts).get(at, 0.0))
            return np.array([own, block.unit_weights])[:, block.y > 0 if family.zeros else slice(None)]

        with np.errstate(all="ignore"):
            values, weights = gathered(self.basis.blocks, deviances)
            return np.log([np.average(values, weights=weights), np.median(values) / _CHI2_MEDIAN])

    def _whole(self, mean: Floats, others: dict[str, float | Floats]) -> Floats:
        """The parameters, from the mean's and from each other input's coefficients or its constant value."""
        found = []
        for role in self.family.roles:
            own = mean if role == "mean" else others.get(role, 0.0)
            if not np.ndim(own) and role in self._parts:
                basis = self._parts[role]
                ones = basis.blocks.reduce(lambda block: block.matrix.transposed_times(block.unit_weights))
                own = own * basis.inverse_root.covariance_times(ones)
            found.append(np.atleast_1d(own))
        return np.concatenate(found)

    def _starts(
        self, given: Floats | None, penalty: Gram | None, constraint: Constraint | None
    ) -> Iterator[Floats]:
        if given is not None and np.isfinite(given).all():
            yield given
        family, (mean, logs) = self.family, self._rough
        for attempt in range(2):
            others: dict[str, float | Floats] = {family.base.extra: family.base.extra_starts[-attempt]}
            if family.zeros == "zero_inflation" and attempt:
                mean, others["zero"] = self._mean_fit(False), -2.0
            elif family.zeros:
                zeros = self._parts["zero"].blocks.map(lambda block: replace(block, y=1.0 * (block.y == 0)))
                others["zero"] = _roughly(replace(self._parts["zero"], blocks=zeros), BINOMIAL)
            if constraint is not None:
                mean = self._nearest(self._whole(mean, others), constraint)[family.free_shapes :][: len(mean)]
                logs = self._log_dispersions(mean)
            others["dispersion"] = logs[attempt] if np.isfinite(logs[attempt]) else logs[0]
            beta = self._whole(mean, others)
            yield beta if constraint is None else self._nearest(beta, constraint)

    def _nearest(self, beta: Floats, constraint: Constraint) -> Floats:
        root = self.objective.metric.inverse_root()
        assert root is not None
        return constraint.nearest(beta, root)


def _roughly(basis: Basis, family: Likelihood) -> Floats:
    """Close to the maximum, and well short of any that is infinite."""
    solver = Solver(basis, family)
    if family.is_least_squares or not basis.rank:
        return solver.solve().beta if basis.rank else np.empty(0)
    with np.errstate(all="ignore"):
        enough = 1e-4 * solver.null.deviance if np.isfinite(solver.null.deviance) else 0.0
        return maximise(solver.objective, solver.null.beta, iterations=8, enough=enough).beta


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


def _of_part(k: int, position: int, block: Block) -> Block:
    assert isinstance(block.matrix, Stacked)
    offset = dict(block.shifts).get(position) if k else block.offset
    return Block(block.matrix.parts[k], block.y, block.weights, offset)


def _without_zeros(typical: float, block: Block) -> Block:
    """The zeros keep a little weight, at a typical value, so that no level is left without rows."""
    is_zero = block.y == 0
    return replace(
        block, y=np.where(is_zero, typical, block.y), weights=block.weigh(np.where(is_zero, 1e-3, 1.0))
    )
