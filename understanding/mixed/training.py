"""A mixed model's problem on its training rows, from which come its fit, its folds, and the refits behind tests."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.design import Design
from understanding.distributions.glm import GlmFamily
from understanding.errors import DataError, OptionError
from understanding.linalg.conditioning import Basis
from understanding.linalg.root import require_room
from understanding.mixed import identification
from understanding.mixed.covariance import LEAST, Covariance
from understanding.mixed.gaussian import Cells, Linear, pattern_of
from understanding.mixed.laplace import Generalised
from understanding.mixed.marginal import Evaluation, Marginal, Optimum, Rows, maximum
from understanding.mixed.sparse import Pattern
from understanding.mixed.terms import RandomDesign
from understanding.solvers.focus import solve_in_focus
from understanding.solvers.secant import SETTLED
from understanding.solvers.separation import Separation
from understanding.solvers.solver import Solution, Solver
from understanding.solvers.tempering import tempered

MOST_NODES = 25
# With more rows, the fewest of these nodes are used that change the deviance of the full rule by no more than this.
_FEW_ROWS, _FEWER_NODES, _SAME = 3000, (3, 5, 7, 11, 15), 1e-7

type Start = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class Training:
    """The rows, with all that every fit to them shares.

    Under separation, the coefficients without a finite estimate stay at the `limit` that the regression without
    random effects reached, and the rest are estimated.
    """

    design: Design
    random: RandomDesign
    basis: Basis
    rows: Rows
    cells: Cells
    separation: Separation | None
    limit: Floats
    restricted: bool
    quadrature: int | None

    @classmethod
    def of(cls, design: Design, restricted: bool, quadrature: int | None) -> Training:
        random, design = RandomDesign.learn(design)
        family, z, codes = (
            design.target.family,
            random.columns(design.predictors),
            random.codes(design.predictors),
        )
        assert isinstance(family, GlmFamily)
        if not design.resampled:
            identification.require_identified(design, random, z)
        if not family.is_least_squares and len(random.names) > 1 and (quadrature or 1) > 1:
            raise OptionError(
                f"Quadrature needs one random effect for each group of one grouping, but the formula has "
                f"{len(random.names)}. Leave out quadrature=, for Laplace's approximation."
            )
        solver = Solver.of(design.blocks(), family, design.formula.intercept)
        if solver.basis.rank >= design.cases:
            raise DataError(f"The fixed terms fit all {design.cases:,} rows exactly. Use fewer terms.")
        require_room(solver.basis.rank + random.firsts[-1], solver.basis.rank, copies=8)
        if not design.resampled:
            identification.require_beyond_fixed(design, random, z, solver.basis)
        solver, plain = solve_in_focus(solver, design.named_blocks)
        identification.require_residuals(design, plain.deviance)
        limit = plain.separation.space.along(plain.beta) if plain.separation else np.zeros(len(plain.beta))
        rows = _rows(design, solver.basis, plain, limit, z)
        rows = replace(rows, z_whitener=identification.whitener(design, random, z, _precisions(rows, plain)))
        cells = Cells.of(random, codes) if family.is_least_squares else Cells(None, pattern_of(random, codes))
        held = plain.separation, limit, restricted and family.is_least_squares, quadrature
        return cls(design, random, solver.basis, rows, cells, *held)

    @property
    def z_whitener(self) -> Floats:
        """It takes effects from the coordinates of `rows` to the formula's own."""
        return self.rows.z_whitener

    @cached_property
    def codes(self) -> list[Ints]:
        return self.random.codes(self.design.predictors)

    @cached_property
    def pattern(self) -> Pattern:
        """Of the rows themselves."""
        return self.cells.pattern if self.cells.of_row is None else pattern_of(self.random, self.codes)

    @cached_property
    def covariance(self) -> Covariance:
        slots, stops = np.eye(len(self.random.names)), tuple(span.stop for span in self.random.spans)
        return Covariance(stops, tuple(slots[:, block.slots] for block in self.random.blocks))

    @cached_property
    def to_design(self) -> Floats:
        return self.basis.to_design @ self.rows.whitener

    @cached_property
    def infinite(self) -> Bools:
        """The design's columns that separation leaves without a finite coefficient."""
        if self.separation is None:
            return np.zeros(len(self.to_design), dtype=bool)
        return self.separation.space.affects(self.basis.to_design)

    def threads(self) -> AbstractContextManager[None]:
        """The dense factor of crossed groupings makes better use of the cores in LAPACK."""
        is_nested = self.random.nested == len(self.random.groupings)
        return self.design.threads() if is_nested else nullcontext()

    def coefficients(self, point: Evaluation) -> Floats:
        """For predictions, and so finite."""
        beta = self.rows.whitener @ point.beta + self.limit
        if (separation := self.separation) is not None:
            blocks, metric = separation.rows_of(point.family, self.basis.blocks), self.basis.gram
            beta = tempered(
                point.family, blocks, beta, separation.space, metric * (1 / self.basis.total_weight)
            )
        return self.basis.to_design @ beta

    def effects(self, point: Evaluation) -> Floats:
        """In the formula's units. Those of a variance of zero are exactly zero."""
        root = self.z_whitener @ (point.root * (np.linalg.norm(point.root, axis=0) > 2 * LEAST))
        parts = zip(self.random.by_grouping(point.effects), self.random.spans, strict=True)
        return np.concatenate([np.dot(own, root[span, span].T).ravel() for own, span in parts])

    def eta(self, point: Evaluation) -> Floats:
        """The rows' linear predictor, with their groups' effects."""
        effects = point.effects[self.random.positions(self.codes)]
        random = np.einsum("ij,ij->i", np.dot(self.rows.z, point.root), effects)
        return self.rows.times(point.beta) + self.rows.offset + random

    def marginal(self, rows: Rows, nodes: int = 1) -> Marginal:
        if rows.family.is_least_squares:
            make = partial(Linear.of, rows, covariance=self.covariance, restricted=self.restricted)
            linear = make(cells=self.cells) or make(cells=Cells(None, self.pattern))
            assert linear is not None
            return linear
        return Generalised.of(rows, self.pattern, self.covariance, nodes)

    def optimum(self, rows: Rows, start: Start | None = None) -> Optimum:
        """Of these rows, by the method that was asked for."""
        model = self.marginal(rows)
        if not isinstance(model, Generalised) or len(self.random.names) > 1 or self.quadrature == 1:
            return maximum(model, start)
        start = start or maximum(model, tolerance=1e-2).start
        return maximum(replace(model, nodes=self.quadrature or _enough_nodes(model, start)), start)

    def refitted(
        self, rows: Rows, like: Evaluation, directions: Floats, tolerance: float = SETTLED, nodes: int = 0
    ) -> Optimum:
        """By maximum likelihood, starting from another fit, and by default with its nodes.

        `directions` are those to which the coefficients have been confined since.
        """
        model = self.marginal(rows, nodes or like.model.nodes).by_likelihood()
        if rows.family.is_least_squares:
            return maximum(model, (like.matrix, like.others), tolerance)
        return maximum(model, (like.matrix, np.append(like.shape, like.beta @ directions)), tolerance)


def _enough_nodes(model: Generalised, start: Start) -> int:
    if len(model.z) <= _FEW_ROWS:
        return MOST_NODES
    # Near a variance of zero any rule is exact, and would hide what it misses further out.
    covariance, theta = model.covariance.aligned(start[0], 0.3)

    def value(nodes: int) -> float:
        with np.errstate(all="ignore"):
            return replace(model, covariance=covariance, nodes=nodes).at(np.append(theta, start[1])).value

    full = value(MOST_NODES)
    is_enough = (nodes for nodes in _FEWER_NODES if abs(value(nodes) - full) < _SAME + 1e-13 * abs(full))
    return next(is_enough, MOST_NODES)


def _rows(design: Design, basis: Basis, plain: Solution, limit: Floats, z: Floats) -> Rows:
    family = design.target.family
    assert isinstance(family, GlmFamily)
    kept = ~plain.separation.space.aliased if plain.separation else np.ones(basis.rank, dtype=bool)
    gram = basis.gram.toarray()[np.ix_(kept, kept)] / basis.total_weight
    triangle = np.linalg.cholesky(gram).T
    whitener = np.zeros((basis.rank, len(gram)))
    whitener[kept] = np.linalg.inv(triangle)
    conditioned = tuple(basis.blocks.reduce(lambda block: [block.matrix]))
    offset = np.zeros(design.n) if design.offset is None else design.offset
    if plain.separation:
        offset = offset + np.concatenate([matrix.times(limit) for matrix in conditioned])
    shape = []
    if family.shapes:
        shape = [max(float(np.exp(-plain.family.held[0] / 2)) * 0.8, 0.05)]
    elif family.estimates_dispersion and not family.is_least_squares:
        shape = [np.log(max(plain.deviance / design.cases, 1e-12) * 0.6)]
    start = triangle @ (plain.beta - limit)[kept]
    as_written = z, np.eye(z.shape[1])
    return Rows(
        family, design.batch.observed, offset, conditioned, whitener, *as_written, start, np.array(shape)
    )


def _precisions(rows: Rows, plain: Solution) -> Floats:
    """Each row's weight times the typical information of a row, so that theta = 1 is as large as the noise."""
    weights, family = rows.observed.weights, plain.family
    assert isinstance(family, GlmFamily)
    weights = weights / weights.mean() if rows.observed.counted else weights
    if family.is_least_squares:
        return weights
    typical = np.average(family.information_at(rows.times(rows.start) + rows.offset), weights=weights)
    return weights * max(typical, 1e-3) / (np.exp(rows.shape[0]) if family.estimates_dispersion else 1)
