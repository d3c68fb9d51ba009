"""Where the search for a joint likelihood's maximum begins: at an ordinary fit of each part."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from understanding.arrays import Floats
from understanding.distributions.families import BINOMIAL
from understanding.distributions.joint import MULTIMODAL_BELOW, Joint
from understanding.distributions.likelihood import Likelihood
from understanding.linalg.blocks import Block, LocalBlocks, gathered
from understanding.linalg.conditioning import Basis
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.linalg.stacked import Stacked
from understanding.solvers.newton import maximise
from understanding.solvers.objective import inputs_of
from understanding.solvers.planes import Plane, Planes
from understanding.solvers.solver import Solver
from understanding.tolerances import TINY

_CHI2_MEDIAN = 0.455
_ROUNDING = 1e-12
# The most rows times columns² for a search among subsets.
_MOST_WORK = 200_000
# With fewer rows for each parameter, each slope of the dispersion is tried in both directions.
_FEW_ROWS = 8
_STEEPER = 4


@dataclass(frozen=True, eq=False)
class Starts:
    basis: Basis
    family: Joint

    @cached_property
    def parts(self) -> dict[str, Basis]:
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
        basis = self.parts["mean"]
        if of_positive:
            y = gathered(basis.blocks, lambda block: block.y)
            basis = replace(basis, blocks=basis.blocks.map(partial(_without_zeros, y[y > 0].mean())))
        return _roughly(basis, self.family.base.simplest())

    @cached_property
    def rough(self) -> tuple[Floats, Floats]:
        """The mean's coefficients by an ordinary fit, and `_log_dispersions` there."""
        beta = self._mean_fit(self.family.zeros is not None)
        return beta, self._log_dispersions(beta)

    @property
    def is_exact(self) -> bool:
        """Whether the terms leave nothing of the response but rounding."""
        if self.family.discrete:
            return False
        base, y = self.family.base, gathered(self.basis.blocks, lambda block: block.y)
        with np.errstate(all="ignore"):
            rounding = np.log(np.mean((_ROUNDING * y) ** 2 / base.variance(np.abs(y)), where=y != 0))
        return not self.rough[1][0] > rounding

    def _log_dispersions(self, beta: Floats) -> Floats:
        """From the mean of the unit deviances, and from their median, which outliers do not move."""
        if (family := self.family).discrete:
            return np.array([-1.0, 0.0])
        at = family.roles.index("dispersion")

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
            if not np.ndim(own) and role in self.parts:
                own = own * self._constant(self.parts[role])
            found.append(np.atleast_1d(own))
        return np.concatenate(found)

    def cold(self, metric: Gram, constraint: Constraint | None) -> Iterator[Floats]:
        """Two starts. The second has fewer extra zeros, or heavier tails and less trust in the outlying rows."""
        family, (mean, logs) = self.family, self.rough
        for attempt in range(2):
            others: dict[str, float | Floats] = {family.base.extra: family.base.extra_starts[-attempt]}
            if family.zeros == "zero_inflation" and attempt:
                mean, others["zero"] = self._mean_fit(False), -2.0
            elif family.zeros:
                zeros = self.parts["zero"].blocks.map(lambda block: replace(block, y=1.0 * (block.y == 0)))
                others["zero"] = _roughly(replace(self.parts["zero"], blocks=zeros), BINOMIAL)
            elif attempt and len(family.base.extra_starts) > 1:
                own = self.parts["mean"]
                central = own.blocks.map(partial(_by_leverage, own.inverse_root, own.rank / own.total_weight))
                mean = _roughly(replace(own, blocks=central, gram=central.reduce(_gram)), family.base)
                logs = self._log_dispersions(mean)
            if constraint is not None:
                moved = nearest(self._whole(mean, others), metric, constraint)
                mean = moved[family.free_shapes :][: len(mean)]
                logs = self._log_dispersions(mean)
            others["dispersion"] = logs[attempt] if np.isfinite(logs[attempt]) else logs[0]
            yield nearest(self._whole(mean, others), metric, constraint)

    def tilted(self, beta: Floats) -> Iterator[Floats]:
        """With other slopes of the dispersion, first the reverse, and the mean fitted under those precisions."""
        if (own := self.parts.get("dispersion")) is None or own.rank < 2:
            return
        level, mean, shapes = self._constant(own), self.parts["mean"], self.family.free_shapes
        average = float(level @ own.gram.times(beta[-own.rank :]) / own.total_weight)
        slopes = [average * level - beta[-own.rank :]]
        if self.basis.n < _FEW_ROWS * len(beta):
            axes = np.diag(2 * np.sqrt(own.total_weight / own.gram.diag()))[int(own.intercept) :]
            slopes += [*axes, *-axes]
        for slope in slopes:
            moved = np.append(beta[: -own.rank], average * level + slope)
            if self.family.zeros is None:
                tilts = own.blocks.reduce(partial(_precisions, moved[-own.rank :], average))
                pairs = zip(mean.blocks.reduce(lambda block: [block]), tilts, strict=True)
                rows = LocalBlocks([replace(block, weights=block.weigh(tilt)) for block, tilt in pairs])
                basis = replace(mean, blocks=rows, gram=rows.reduce(_gram))
                moved[shapes : shapes + mean.rank] = _roughly(basis, self.family.base.simplest())
            yield moved

    def steeper(self, beta: Floats) -> Iterator[Floats]:
        """With steeper log odds of an extra zero about their median, since a few zeros far out can hold them flat."""
        if self.family.zeros != "zero_inflation" or (own := self.parts["zero"]).rank < 2:
            return
        first = self.family.free_shapes + self.parts["mean"].rank
        zero = beta[first : first + own.rank]
        level = np.median(gathered(own.blocks, lambda block: block.matrix.times(zero))) * self._constant(own)
        yield np.concatenate([beta[:first], level + _STEEPER * (zero - level), beta[first + own.rank :]])

    def through_subsets(self, beta: Floats, constraint: Constraint | None) -> Iterator[Floats]:
        """For Student's t, each of whose peaks takes other rows for outliers. `beta` is the best so far."""
        own = self.parts["mean"]
        if self.family.base.extra != "nu" or not own.rank:
            return
        if own.n * own.rank**2 <= _MOST_WORK:
            yield from self._planes(self._free(constraint), Planes.through_subsets)
        # With tails heavier than Cauchy's, the peak may lie along the commonest values of the response.
        if beta[0] < 0 and own.rank > 1:
            yield from self._planes(self._constant(own)[None], Planes.through_subsets)

    def beside(self, beta: Floats, constraint: Constraint | None, seed: int) -> Iterator[Floats]:
        """For Student's t with very heavy tails, the peaks that are likely to be higher than the one at `beta`."""
        own = self.parts["mean"]
        if self.family.base.extra != "nu" or not own.rank or (nu := np.exp(beta[0])) > MULTIMODAL_BELOW["nu"]:
            return
        mean = beta[self.family.free_shapes :][: own.rank]
        residuals = gathered(own.blocks, lambda block: block.y - block.eta(mean)) * self._scaling
        yield from self._planes(self._free(constraint), lambda planes: planes.beside(residuals, nu, seed))

    def _free(self, constraint: Constraint | None) -> Floats:
        """Rows that span the mean's coefficients under the constraint."""
        own = self.parts["mean"]
        sizes = np.sqrt(own.gram.diag())
        fixed = np.empty((0, own.rank))
        if constraint is not None:
            fixed = constraint.matrix[:, self.family.free_shapes :][:, : own.rank]
        return np.asarray(linalg.null_space(fixed / sizes, _ROUNDING**0.5).T / sizes)

    @cached_property
    def _scaling(self) -> Floats:
        """What brings the rows' residuals to one scale."""
        at = self.family.roles.index("dispersion")
        shifts = gathered(self.basis.blocks, lambda block: dict(block.shifts).get(at, 0.0) + 0 * block.y)
        return np.exp(-shifts / 2)

    def _planes(self, free: Floats, search: Callable[[Planes], list[Plane]]) -> Iterator[Floats]:
        """What the search finds among the coefficients in the span of the rows of `free`."""
        own = self.parts["mean"]
        x = gathered(own.blocks, lambda block: block.matrix.times(free))
        y = gathered(own.blocks, lambda block: block.y - block.eta(np.zeros(own.rank)))
        counts = gathered(own.blocks, lambda block: block.unit_weights)
        for found in search(Planes(x * self._scaling, y * self._scaling, counts / counts.sum())):
            others: dict[str, float | Floats] = {
                "nu": np.log(found.nu),
                "dispersion": np.log(found.dispersion),
            }
            yield self._whole(found.coefficients @ free, others)

    @staticmethod
    def _constant(basis: Basis) -> Floats:
        """The coefficients that come closest to a linear predictor of 1."""
        ones = basis.blocks.reduce(lambda block: block.matrix.transposed_times(block.unit_weights))
        return basis.inverse_root.covariance_times(ones)


def nearest(beta: Floats, metric: Gram, constraint: Constraint | None) -> Floats:
    root = None if constraint is None else metric.inverse_root()
    return beta if constraint is None or root is None else constraint.nearest(beta, root)


def _gram(block: Block) -> Gram:
    return block.matrix.gram(block.weights)


def _precisions(coefficients: Floats, average: float, block: Block) -> list[Floats]:
    return [np.exp(np.clip(average - block.eta(coefficients), -5, 5))]


def _by_leverage(root: Root, typical: float, block: Block) -> Block:
    return replace(
        block, weights=block.weigh(np.minimum(typical / (block.matrix.variances(root) + TINY), 1) ** 3)
    )


def _roughly(basis: Basis, family: Likelihood) -> Floats:
    """Close to the maximum, and well short of any that is infinite."""
    solver = Solver(basis, family)
    if family.is_least_squares or not basis.rank:
        return solver.solve().beta if basis.rank else np.empty(0)
    with np.errstate(all="ignore"):
        enough = 1e-4 * solver.null.deviance if np.isfinite(solver.null.deviance) else 0.0
        return maximise(solver.objective, solver.null.beta, iterations=8, enough=enough).beta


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
