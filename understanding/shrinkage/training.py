"""What every shrinkage method starts from. All of it is sums over blocks, so the rows may be anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.families import FAMILIES, GlmFamily
from understanding.errors import DataError
from understanding.linalg.conditioning import Basis, condition
from understanding.shrinkage.spectrum import Spectrum
from understanding.shrinkage.standardising import Moments, Scaling, stacked
from understanding.solvers.objective import Block, Blocks, Problem
from understanding.solvers.solver import solve


@dataclass(frozen=True, eq=False)
class Training:
    """`n` rows of a design that is `width` columns wide, with a canonical link.

    `rows` is called only if needed: a fold whose moments are `known` may never have to be copied.
    """

    rows: Callable[[], Blocks]
    family: GlmFamily
    intercept: bool
    n: int
    width: int
    known: Moments | None = None

    @classmethod
    def of(cls, design: Design) -> Training:
        return cls.on(design, design.blocks())

    @classmethod
    def on(cls, design: Design, blocks: Blocks) -> Training:
        """A family outside the GLMs, such as Student's t, gets the gaussian's algebra."""
        family = design.target.family if isinstance(design.target.family, GlmFamily) else FAMILIES["gaussian"]
        assert isinstance(family, GlmFamily)
        return cls(lambda: blocks, family, design.formula.intercept, design.n, design.encoding.width)

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.rows(), self.family, self.family.link())

    @property
    def is_least_squares(self) -> bool:
        return self.family.canonical == "identity"

    @property
    def is_wide(self) -> bool:
        """Whether the columns' cross-products would be larger than the columns."""
        return self.width >= self.n

    @cached_property
    def moments(self) -> Moments:
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.known or self.problem.blocks.reduce(
                partial(Moments.of, diagonal=self.is_wide), Moments.joined
            )
        if not np.isfinite(moments.scatter).all():
            raise DataError(
                "The data have values beyond 1e150, whose squares overflow. Rescale those columns."
            )
        return moments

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
        found: set[tuple[bytes, float]] = self.problem.blocks.reduce(
            partial(_distinct, self.width), lambda some, more: some | more if len(some) < self.width else some
        )
        is_interpolable = len(found) < self.width and len({row for row, _ in found}) == len(found)
        return len(found) if is_interpolable else self.n

    @cached_property
    def _root(self) -> Floats:
        return self.problem.blocks.reduce(
            partial(_root, self.scaling, self.mean), lambda *parts: _shortened(np.vstack(parts))
        )

    @cached_property
    def standardised(self) -> Problem:
        """The problem on a column of ones, if there is an intercept, and the standardised columns."""
        return self._rotated(None)

    def _rotated(self, rotation: Floats | None) -> Problem:
        return self.problem.on(self.problem.blocks.map(partial(_standardised, self.scaling, rotation)))

    @cached_property
    def principal(self) -> tuple[Problem, Basis]:
        """The problem on the principal components, of which there are never more than rows."""
        problem, weight = self._rotated(self.spectrum.vectors), self.moments.weight
        gram = np.diag([*[weight] * self.intercept, *self.spectrum.values])
        none_aliased = np.zeros(len(gram), dtype=bool), np.empty((len(gram), 0))
        return problem, Basis(problem.blocks, gram, np.eye(len(gram)), *none_aliased, self.n, weight)

    @cached_property
    def null_constant(self) -> float:
        """The intercept of the fit with no slopes."""
        if self.is_least_squares or not self.intercept:
            return self.mean
        blocks = self.problem.blocks.map(lambda block: replace(block, columns=block.columns[:1]))
        return float(solve(self.problem, condition(blocks, True)).beta[0])


def _distinct(enough: int, block: Block) -> set[tuple[bytes, float]]:
    found = set()
    for row, y in zip(
        block.columns.T, block.y if block.offset is None else block.y - block.offset, strict=True
    ):
        found.add((row.tobytes(), y))
        if len(found) >= enough:
            break
    return found


def _root(scaling: Scaling, mean: float, block: Block) -> Floats:
    rows = stacked(block)
    rows = np.vstack([scaling.apply(rows[:-1]), rows[-1] - mean])
    return _shortened((rows * np.sqrt(block.unit_weights)).T)


def _shortened(matrix: Floats) -> Floats:
    return np.linalg.qr(matrix, "r") if len(matrix) > matrix.shape[1] else matrix


def _standardised(scaling: Scaling, rotation: Floats | None, block: Block) -> Block:
    columns = scaling.apply(block.columns)
    columns = columns if rotation is None else rotation.T @ columns
    return replace(block, columns=np.vstack([np.ones((int(scaling.intercept), len(block.y))), columns]))
