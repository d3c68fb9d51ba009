"""What every shrinkage method starts from. All of it is sums over blocks, so the rows may be anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.cores import runs
from understanding.design import Design
from understanding.distributions.glm import GlmFamily
from understanding.distributions.lifetimes import Spells
from understanding.distributions.likelihood import Likelihood
from understanding.errors import DataError
from understanding.linalg.blocks import Block, Blocks, LocalBlocks
from understanding.linalg.coded import Coded
from understanding.linalg.conditioning import Basis
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import Dense, Mixed
from understanding.linalg.root import Linear, require_room, shortened
from understanding.shrinkage.spectrum import Spectrum
from understanding.shrinkage.standardising import Moments, Scaling, stacked
from understanding.solvers.solver import Solver
from understanding.survival.partial import CoxSolver, PartialLikelihood
from understanding.survival.risk_sets import RiskSets

# Beyond so many columns, a decomposition costs more than eliminating a large factor at each penalty.
_MOST_DECOMPOSED = 1000


def is_general(family: Likelihood) -> bool:
    """Whether it estimates more than one linear predictor, as with theta or for several classes."""
    return family.outcome == "classes" or (family.outcome != "survival" and bool(family.shapes))


@dataclass(frozen=True, eq=False)
class Training:
    """`n` rows of a design that is `width` columns wide.

    `rows` is called only if needed: a fold whose moments are `known` may never have to be copied.
    """

    rows: Callable[[], Blocks]
    family: Likelihood
    intercept: bool
    n: int
    width: int
    known: Moments | None = None
    is_sampled: bool = False
    has_many_levels: bool = False

    @classmethod
    def of(cls, design: Design) -> Training:
        if design.target.outcome == "survival":
            return CoxTraining.of_cox(design)
        return cls.on(design, design.blocks())

    @classmethod
    def on(cls, design: Design, blocks: Blocks) -> Training:
        family = design.target.family
        is_sampled = design.target.weights_are == "sampling" and not design.formula.trials
        layout = design.encoding.layout
        is_large = (
            design.in_memory and layout.width > _MOST_DECOMPOSED and layout.is_coded and bool(layout.large)
        ) and not is_general(family)
        return cls(
            lambda: blocks,
            family,
            design.formula.intercept,
            design.cases,
            layout.width,
            None,
            is_sampled,
            is_large,
        )

    @cached_property
    def blocks(self) -> Blocks:
        return self.rows()

    @property
    def unit(self) -> float:
        """The weight that counts as one row, which acts as the dispersion of a family that has none."""
        return self.moments.weight / self.n if self.is_sampled else 1.0

    @property
    def is_least_squares(self) -> bool:
        return self.family.is_least_squares

    @property
    def is_wide(self) -> bool:
        """Whether the columns' cross-products would be larger than the columns."""
        return self.width >= self.n

    @cached_property
    def moments(self) -> Moments:
        if not self.has_many_levels:
            self._require_room()
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.known or self.blocks.reduce(
                partial(Moments.of, diagonal=self.is_wide or self.has_many_levels), Moments.joined
            )
        if not np.isfinite(moments.scatter).all():
            raise DataError(
                "The data have values beyond 1e150, whose squares overflow. Rescale those columns."
            )
        return moments

    def _require_room(self) -> None:
        require_room(min(self.width, self.n), self.width, copies=8)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.of(self.moments, self.intercept)

    @property
    def mean(self) -> float:
        """The constant of every least-squares fit in standardised form."""
        return float(self.moments.mean[-1]) * self.intercept

    @cached_property
    def products(self) -> Floats:
        """The weighted cross-products of the standardised columns and, last, the response less `mean`."""
        moments, scaling = self.moments, self.scaling
        if self.is_wide:
            return self._root.T @ self._root
        if self.has_many_levels:
            return replace(self, has_many_levels=False, known=None).products
        scatter = moments.scatter
        if not self.intercept:
            scatter = scatter + moments.weight * np.outer(moments.mean, moments.mean)
        kept, scale = np.append(scaling.varies, True), np.append(scaling.scale, 1)
        return scatter[kept][:, kept] / np.outer(scale, scale)

    @cached_property
    def spectrum(self) -> Spectrum:
        """From cross-products where they keep their digits, otherwise from the rows."""
        rows, scaling = self.n - self.intercept, self.scaling
        if not self.is_wide and (spectrum := Spectrum.of_products(self.products, rows)):
            return spectrum
        size = np.linalg.norm(scaling.centre / scaling.scale) * np.sqrt(self.moments.weight)
        rounding = float(4 * np.finfo(float).eps * size)
        return Spectrum.of_root(self._root, self.informative_rows - self.intercept, rounding)

    @cached_property
    def informative_rows(self) -> int:
        """The number of rows, with exact copies counted once if the columns are enough to fit all the rest.

        Otherwise the copies, as in a bootstrap, would seem to prove that there is no noise.
        """
        found: set[tuple[bytes, float]] = self.blocks.reduce(
            partial(_distinct, self.width), lambda some, more: some | more if len(some) < self.width else some
        )
        is_interpolable = len(found) < self.width and len({row for row, _ in found}) == len(found)
        return len(found) if is_interpolable else self.n

    @cached_property
    def _root(self) -> Floats:
        self._require_room()
        return self.blocks.reduce(
            partial(_root, self.scaling, self.mean), lambda *parts: shortened(np.vstack(parts))
        )

    @cached_property
    def standardised(self) -> Blocks:
        """A column of ones, if there is an intercept, and the standardised columns."""
        return self.blocks.map(_Standardiser(self.scaling, None))

    @cached_property
    def principal(self) -> Solver:
        """For the principal components, of which there are never more than rows."""
        blocks, weight = (
            self.blocks.map(_Standardiser(self.scaling, self.spectrum.vectors)),
            self.moments.weight,
        )
        gram = Gram.of(np.diag([*[weight] * self.intercept, *self.spectrum.values]))
        return self.solver_on(Basis.plain(blocks, gram, weight, self.intercept))

    def solver_on(self, basis: Basis) -> Solver:
        return Solver(basis, self.family)

    @property
    def sample_size(self) -> float:
        """What BIC takes the logarithm of."""
        return self.n

    @property
    def _glm(self) -> GlmFamily:
        assert isinstance(self.family, GlmFamily)
        return self.family

    def descent(self, beta: Floats) -> tuple[float, Floats]:
        """The deviance, and the gradient of the log-likelihood, in the `standardised` columns."""
        return self.standardised.reduce(partial(_descent, self._glm, beta))

    def information(self, beta: Floats, columns: Bools) -> Floats:
        """For some `standardised` columns, among which are all that `beta` uses."""

        def part(block: Block) -> Floats:
            weights = block.weigh(self._glm.information_at(block.eta(beta)))
            return block.matrix.select(columns).gram(weights).toarray()

        return self.standardised.reduce(part)

    @cached_property
    def shifts(self) -> Floats:
        """The means of the `standardised` columns of codes before they were centred; 0 for the others."""
        scaling = self.scaling
        numbers = self.blocks.reduce(lambda block: _coded(block).dense_at, lambda first, _: first)
        is_code = ~np.isin(np.flatnonzero(scaling.varies), numbers)
        return np.append([0.0] * self.intercept, is_code * scaling.centre / scaling.scale)

    def uncentred_information(self, beta: Floats) -> Gram:
        """`information` of the `standardised` columns plus their `shifts`, in which a large factor stays diagonal."""
        return self._level_products if self.is_least_squares else self._uncentred_information(beta)

    @cached_property
    def _level_products(self) -> Gram:
        return self._uncentred_information(np.zeros(len(self.shifts)))

    def _uncentred_information(self, beta: Floats) -> Gram:
        scaling = self.scaling
        kept = scaling.varies | (np.arange(self.width) < self.intercept)

        def part(block: Block) -> Gram:
            assert isinstance(block.matrix, Mixed)
            codes = _coded(replace(block, matrix=block.matrix.inner))
            gram = codes.gram(block.weigh(self._glm.information_at(block.eta(beta)))).select(kept)
            is_number = np.isin(np.flatnonzero(kept), codes.dense_at)
            others, own = gram.split(
                np.where(is_number, 1, 1 / np.append([1.0] * self.intercept, scaling.scale))
            )
            return Gram(
                gram.corner * np.outer(others, others),
                gram.cross * np.outer(own, others),
                gram.diagonal * own**2,
                gram.start,
            )

        return self.standardised.reduce(part)

    @cached_property
    def typical_information(self) -> float:
        """That of a row of unit weight, in the fit with no slopes."""
        if self.is_least_squares:
            return 1.0
        if self.family.outcome == "classes":
            return 0.25
        family = self._glm.simplest() if self.family.shapes else self._glm
        assert isinstance(family, GlmFamily)
        eta = family.null_inputs(self.blocks.reduce(lambda block: family.totals(block.y, block.unit_weights)))
        return float(family.information_at(eta)[0])

    @cached_property
    def null_constant(self) -> float:
        """The intercept of the fit with no slopes."""
        if self.is_least_squares or not self.intercept:
            return self.mean
        ones = self.blocks.map(lambda block: replace(block, matrix=Dense(np.ones((1, len(block.y))))))
        return float(Solver.of(ones, self.family, True).null.beta[0])


@dataclass(frozen=True, eq=False)
class CoxTraining(Training):
    """The `sets` hold the response, so the blocks need only its events."""

    sets: RiskSets = field(kw_only=True)

    @classmethod
    def of_cox(cls, design: Design) -> CoxTraining:
        spells = Spells.of(design.y)
        plain = Training.on(design, LocalBlocks.of(replace(design.batch.block(), y=spells.event)))
        sets = RiskSets.of(spells, design.unit_weights, design.counts is not None)
        return cls(**{**vars(plain), "has_many_levels": False}, sets=sets)

    @cached_property
    def _likelihood(self) -> PartialLikelihood:
        return PartialLikelihood(self.standardised, self.sets)

    def solver_on(self, basis: Basis) -> Solver:
        return CoxSolver(basis, self.family, sets=self.sets)

    @property
    def sample_size(self) -> float:
        return float(self.sets.deaths.sum() if self.sets.counted else self.sets.event.sum())

    def descent(self, beta: Floats) -> tuple[float, Floats]:
        return self._likelihood.descent(beta)

    def information(self, beta: Floats, columns: Bools) -> Floats:
        return self._likelihood.select(columns).expand(beta[columns]).information.corner

    @cached_property
    def typical_information(self) -> float:
        return float(self.sets.deaths.sum() / self.sets.weights.sum())

    @cached_property
    def null_constant(self) -> float:
        return 0.0


def _coded(block: Block) -> Coded:
    assert isinstance(block.matrix, Coded)
    return block.matrix


def _descent(family: GlmFamily, beta: Floats, block: Block) -> tuple[float, Floats]:
    eta = block.eta(beta)
    gradient = block.matrix.transposed_times(block.weigh(family.score_at(block.y, eta)))
    return block.weigh(family.deviance_at(block.y, eta)).sum(), gradient


def _distinct(enough: int, block: Block) -> set[tuple[bytes, float]]:
    found = set()
    for rows in runs(len(block.y), enough):
        found |= {(row[:-1].tobytes(), row[-1]) for row in stacked(block.take(rows)).T}
        if len(found) >= enough:
            break
    return found


def _root(scaling: Scaling, mean: float, block: Block) -> Floats:
    root = np.empty((0, scaling.width + 1))
    for part in map(block.take, runs(len(block.y))):
        rows = stacked(part)
        rows = np.vstack([scaling.apply(rows[:-1]), rows[-1] - mean])
        root = shortened(np.vstack([root, (rows * np.sqrt(part.unit_weights)).T]))
    return root


@dataclass(frozen=True, eq=False)
class _Standardiser:
    """Takes a block to the standardised columns, turned by any `rotation`. Codes are standardised only in effect."""

    scaling: Scaling
    rotation: Floats | None
    _mix: list[Linear] = field(default_factory=list)

    def __call__(self, block: Block) -> Block:
        scaling, matrix = self.scaling, block.matrix
        if isinstance(matrix, Coded):
            centre, scale = (
                scaling.by_column(scaling.centre, 0)[matrix.dense_at],
                scaling.by_column(scaling.scale, 1),
            )
            numbers = (matrix.dense - centre[:, None]) / scale[matrix.dense_at, None]
            return replace(block, matrix=Mixed(replace(matrix, dense=numbers), self._mix_for(matrix)))
        columns = scaling.apply(matrix.columns())
        columns = columns if self.rotation is None else self.rotation.T @ columns
        return replace(
            block, matrix=Dense(np.vstack([np.ones((int(scaling.intercept), len(block.y))), columns]))
        )

    def _mix_for(self, matrix: Coded) -> Linear:
        from scipy.sparse import coo_array, eye_array, hstack

        if not self._mix:
            scaling, at = self.scaling, np.flatnonzero(self.scaling.varies)
            is_code, slopes = ~np.isin(at, matrix.dense_at), np.arange(len(at))
            entries = np.append(
                np.where(is_code, 1 / scaling.scale, 1), -scaling.centre / scaling.scale * is_code
            )
            mix = coo_array(
                (entries, (np.append(at, 0 * at), np.tile(slopes, 2))), (matrix.size, len(at))
            ).tocsr()
            ones = eye_array(matrix.size, int(scaling.intercept))
            turned = None if self.rotation is None else np.hstack([ones.toarray(), mix @ self.rotation])
            self._mix.append(hstack([ones, mix], "csr") if turned is None else turned)
        return self._mix[0]
