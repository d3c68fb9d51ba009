"""Coordinates for a design in which a few perfectly fitted rows dwarf the rest.

A code such as 99999999, or a product of skewed predictors, sets the scale of its column. If such rows are fitted
with certainty they inform nothing, and beside them the rows that do look like zeros: the solver would stop early,
or take the column for separated. So it starts again, in coordinates that weigh those rows as if of ordinary size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError
from understanding.linalg.blocks import Block, Blocks, LocalBlocks, gathered
from understanding.linalg.coded import Coded
from understanding.linalg.conditioning import Basis, condition
from understanding.solvers.objective import inputs_of
from understanding.solvers.separation import AT_BOUNDARY
from understanding.solvers.solver import Solution, Solver

# In standard deviations of the informative rows: a huge row, and the largest that the first coordinates allow.
_HUGE, _MOST_UNAIDED = 1e4, 1e6
# The largest that new coordinates allow, and that the square roots of the information do.
_MOST_IN_FOCUS, _MOST_BY_ROOTS = 1e8, 1e10
# Below this root mean square of the linear predictor, a step that passes for short is short in every row.
_STEEP = 30
# Each round uncovers one more order of size among the rows.
_MOST_ROUNDS = 3


def solve_in_focus(
    solver: Solver, columns: Callable[[], tuple[Blocks, Sequence[str]]], start: Floats | None = None
) -> tuple[Solver, Solution]:
    """The maximum, and the solver in whose coordinates it is. `columns` builds the design's own, with their names."""
    first, found = solver, solver.solve(start)
    for _ in range(_MOST_ROUNDS if type(solver) is Solver else 0):
        if not _may_be_blinded(solver.basis, found):
            break
        blocks, names = columns()
        rows = HugeRows(blocks, found.family, first.basis.intercept, _in_design_units(solver.basis, found))
        if rows.largest <= _HUGE:
            break
        if not isinstance(blocks, LocalBlocks):
            rows.require_within(_MOST_UNAIDED, names)
            break
        rows.require_within(_MOST_BY_ROOTS if rows.inform_some_class else _MOST_IN_FOCUS, names)
        closer, rounding = rows.solver(first), 1e-7 * (abs(found.deviance) + 1)
        again = closer.solve()
        if not (again.converged and again.deviance < found.deviance + rounding):
            rows.require_within(_MOST_UNAIDED, names)
            break
        is_same = again.deviance > found.deviance - rounding
        solver, found = closer, replace(again, focus=rows.focus)
        if is_same:
            break
    return solver, found


@dataclass(frozen=True, eq=False)
class HugeRows:
    """The rows that are certain in some margin under the parameters in `focus`, and how far out they lie."""

    blocks: Blocks
    family: Likelihood
    intercept: bool
    focus: Floats

    @cached_property
    def _informative(self) -> list[Blocks]:
        """For each margin, the rows with no weight for the certain ones."""
        family, focus = self.family, self.focus
        margins = self.blocks.reduce(lambda block: len(_certain(family, focus, block.take(slice(1)))), max)
        every = [self.blocks.map(partial(_without_certain, family, focus, k)) for k in range(margins)]
        return [own for own in every if own.reduce(lambda block: block.unit_weights.any(), max)]

    @cached_property
    def _sizes(self) -> list[Floats]:
        """For each margin, the size of every row; or, of partitions, the largest in each."""
        bases = (condition(own, self.intercept) for own in self._informative)
        is_local = isinstance(self.blocks, LocalBlocks)
        return [np.concatenate(each.blocks.reduce(partial(_sizes, each, is_local))) for each in bases]

    @property
    def largest(self) -> float:
        return max((own.max() for own in self._sizes), default=1.0)

    @property
    def inform_some_class(self) -> bool:
        """Whether some rule out one class and leave others open, so that no one scale suits all coefficients."""
        certain = gathered(self.blocks, partial(_certain, self.family, self.focus)).all(axis=0)
        return bool((np.max(self._sizes, axis=0)[~certain] > _HUGE).any())

    def require_within(self, most: float, names: Sequence[str]) -> None:
        for informative, sizes in zip(self._informative, self._sizes, strict=True):
            if sizes.max() > most:
                _refuse_huge_column(informative, names)

    def solver(self, first: Solver) -> Solver:
        """For rows in memory."""
        if self.inform_some_class:
            return replace(first, by_roots=first.objective.can_use_roots)
        whole = self.blocks.reduce(lambda block: [block])
        sizes = np.split(np.max(self._sizes, axis=0), np.cumsum([len(block.y) for block in whole[:-1]]))
        shrunk = [replace(b, weights=b.unit_weights / own**2) for b, own in zip(whole, sizes, strict=True)]
        basis = condition(LocalBlocks(shrunk), self.intercept)
        conditioned = basis.blocks.reduce(lambda block: [block])
        restored = [replace(new, weights=old.weights) for new, old in zip(conditioned, whole, strict=True)]
        return Solver(replace(basis, blocks=LocalBlocks(restored)), first.family)


def _refuse_huge_column(informative: Blocks, names: Sequence[str]) -> None:
    """There may be none: rows also lie far from a handful of others that happen to be nearly in line."""

    def extremes(block: Block) -> list[Floats]:
        return [np.array([block.matrix.largest(), block.matrix.take(block.unit_weights > 0).largest()])]

    huge, usual = np.max(informative.reduce(extremes), axis=0)
    ratios = np.divide(huge, usual, np.zeros(len(huge)), where=usual > 0)
    if ratios[column := int(np.argmax(ratios))] > _HUGE:
        raise FitError(lost_in_rounding(names[column], huge[column], usual[column]))


def lost_in_rounding(name: str, huge: float, usual: float) -> str:
    return (
        f"{name} reaches {huge:.3g} in rows that are fitted perfectly, and only {usual:.3g} in those that decide its "
        "coefficient, so the maximum is lost in rounding. Look for a missing-value code or mixed units, or take logs."
    )


def _may_be_blinded(basis: Basis, found: Solution) -> bool:
    family = found.family
    if not family.may_separate or family.is_bounded:
        return False
    objective = Solver(basis, family).objective
    if not found.converged or objective.size(found.beta) > _STEEP:
        return True
    if not found.flat:
        return False
    if family.predictors > 1 or family.free_shapes:
        return True
    # A level of a factor has one size in all its rows.
    return bool((found.flat.involved_with(found.flat.aliased) & basis.blocks.reduce(_numbers)).any())


def _numbers(block: Block) -> Bools:
    matrix = block.matrix
    if isinstance(matrix, Coded) and matrix.values is None:
        return np.isin(np.arange(matrix.width), matrix.dense_at[np.ptp(matrix.dense, axis=1) > 0])
    return np.ones(matrix.width, bool)


def _in_design_units(basis: Basis, found: Solution) -> Floats:
    shapes = found.family.free_shapes
    each = found.beta[shapes:].reshape(found.family.predictors, -1)
    return np.append(found.beta[:shapes], (basis.to_design @ each.T).T)


def _certain(family: Likelihood, focus: Floats, block: Block) -> Bools:
    """Margins by rows. A row that is certain wherever it can be informs no margin."""
    with np.errstate(all="ignore"):
        misses = family.misses(block.y, inputs_of(family, focus, block))
    certain = misses < AT_BOUNDARY
    return certain | (certain.any(axis=0) & (certain | np.isinf(misses)).all(axis=0))


def _without_certain(family: Likelihood, focus: Floats, margin: int, block: Block) -> Block:
    return replace(block, weights=block.unit_weights * ~_certain(family, focus, block)[margin])


def _sizes(others: Basis, of_each_row: bool, block: Block) -> list[Floats]:
    """Each certain row's distance, in standard deviations of the others, or else 1; or only the largest."""
    squares = block.matrix.variances(others.inverse_root) * (others.total_weight / max(others.rank, 1))
    sizes = np.sqrt(np.where(block.unit_weights == 0, np.maximum(squares, 1), 1))
    return [sizes if of_each_row else sizes.max(initial=1, keepdims=True)]
