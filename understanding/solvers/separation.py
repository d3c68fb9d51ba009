"""Separation: a direction along which the likelihood rises for ever, so that no finite estimate exists.

The finding is a certificate, not a threshold on the estimates: a direction that leaves the other rows'
linear predictors unchanged, and moves each separated row towards the boundary at which it lies.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.distributions.likelihood import Likelihood
from understanding.linalg.blocks import Block, Blocks, LocalBlocks
from understanding.linalg.conditioning import Basis
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Root
from understanding.solvers.newton import Limit
from understanding.solvers.objective import Deviance, information_of, inputs_of, root_of

NOTHING_GAINED = 1e-9
AT_BOUNDARY, _CERTAIN = 1e-4, 1e-8
_LARGEST_PROGRAMME, _ROUNDING, _LONGEST = 300_000, 1e-11, 1e6
_MOVES = 1e-6
_STRICTER = 0.03
# A cauchit's row is then within 1e-6 of its limit.
_FAR = 1e6


@dataclass(frozen=True, eq=False)
class Separation:
    """How many `rows` are fitted perfectly, the `space` that only they inform, and the `direction` that proves it."""

    rows: int
    space: NullSpace
    direction: Floats

    def moves(self, family: Likelihood, block: Block) -> Bools:
        """Which of a block's rows are separated."""
        return _moved(family, self.direction, block).any(axis=0)

    def held(self, objective: Deviance, beta: Floats) -> tuple[Floats, Constraint]:
        """`beta`, drawn in until the nearest of its far rows is only just far; and the constraint that holds it."""

        def share(block: Block) -> float:
            margins = _margins(objective.family, beta, block)
            return float(np.max(_FAR / margins[margins > _FAR], initial=0))

        start = beta - (1 - (objective.basis.blocks.reduce(share, max) or 1)) * self.space.along(beta)
        return start, Constraint(np.eye(len(beta))[self.space.aliased], start[self.space.aliased])

    def rows_of(self, family: Likelihood, blocks: Blocks) -> LocalBlocks:
        """The separated rows alone, in memory."""
        parts = blocks.reduce(lambda block: [block.take(np.flatnonzero(self.moves(family, block)))])
        return LocalBlocks.packed([part for part in parts if len(part.y)])


class _Round(NamedTuple):
    """How many margins and rows are separated.

    `unexplained` counts the margins that are fitted with certainty although no direction has moved them.
    """

    margins: int
    rows: int
    unexplained: int


def limit_on(basis: Basis, is_reached: Callable[[Floats, Floats, Root], bool]) -> Limit:
    row = basis.total_weight / basis.n
    return Limit(NOTHING_GAINED * row * max(1, basis.n / 1e5), row, is_reached)


def separation_limit(
    objective: Deviance, penalty: Gram | None, is_reached: Callable[[Floats, Floats, Root], bool]
) -> Limit | None:
    """None where no maximum can lie at infinity."""
    if not objective.family.may_separate or penalty is not None:
        return None
    return limit_on(objective.basis, is_reached)


def find_separation(objective: Deviance, beta: Floats, step: Floats) -> Separation | None:
    """Look among the rows fitted at their boundary, once the deviance has stopped falling.

    The parameters or their last step nearly always point the way. If they do not, a linear programme decides.
    """
    lengths = np.sqrt(objective.metric.diag() * objective.basis.total_weight)
    # Where a second attempt with more digits can follow, only what is plainly zero counts as zero.
    lengths *= _STRICTER if objective.can_use_roots else 1

    def survey(directions: Sequence[Floats]) -> _Round:
        return _Round(*objective.basis.blocks.reduce(partial(_survey, objective.family, beta, directions)))

    def left_free(directions: Sequence[Floats]) -> NullSpace:
        """The directions that move none of the other margins."""
        part = partial(_other_products, objective.family, objective.by_roots, beta, directions)
        return NullSpace.of(objective.basis.blocks.reduce(part), lengths)

    def follow(course: Floats) -> tuple[Separation | None, bool]:
        """What a course proves, and whether that accounts for every certain margin."""
        directions, space, previous = list[Floats](), widest, first.margins
        while space:
            # Rows that this direction does not carry outwards join the others, which narrows the next one.
            directions.append(space.along(course))
            found = survey(directions)
            if found.margins == previous:
                return Separation(found.rows, space, directions[-1]), not found.unexplained
            if not (previous := found.margins):
                break
            space = left_free(directions)
        return None, False

    if not (first := survey([])).margins or not (widest := left_free([])):
        return None
    separation, is_complete = follow(beta)
    if is_complete:
        return separation
    is_small = first.margins * widest.aliased.sum() <= _LARGEST_PROGRAMME
    other = follow(_widest_direction(objective, beta, widest) if is_small else step)[0]
    return max(filter(None, (separation, other)), key=lambda found: found.space.aliased.sum(), default=None)


def _widest_direction(objective: Deviance, beta: Floats, space: NullSpace) -> Floats:
    """The direction that carries the most separated margins outwards and none inwards (Konis, 2007)."""
    from scipy.optimize import linprog
    from scipy.sparse import eye_array, hstack

    family, units = objective.family, np.flatnonzero(space.aliased)[:, None] == np.arange(len(beta))
    axes = np.array([space.along(unit / space.lengths) for unit in units])

    def part(block: Block) -> list[Floats]:
        settled = family.misses(block.y, inputs_of(family, beta, block)) < AT_BOUNDARY
        return [np.array([_margins(family, axis, block)[settled] for axis in axes]).T]

    margins = np.vstack(objective.basis.blocks.reduce(part))
    margins[np.abs(margins) < _ROUNDING * np.abs(margins).max(axis=0)] = 0
    sizes = np.abs(margins).max(axis=1)
    if not sizes.any():
        return beta
    margins = np.unique(margins[sizes > 0] / sizes[sizes > 0, None], axis=0)
    count, free = margins.shape
    result = linprog(
        np.repeat([0, -1], [free, count]),
        hstack([-margins, eye_array(count)]),
        np.zeros(count),
        bounds=[(-_LONGEST, _LONGEST)] * free + [(0, 1)] * count,
    )
    return result.x[:free] @ axes / np.median(sizes[sizes > 0]) if result.success else beta


def _margins(family: Likelihood, direction: Floats, block: Block) -> Floats:
    return family.margins(block.y, inputs_of(family, direction, replace(block, offset=None)))


def _moved(family: Likelihood, direction: Floats, block: Block) -> Bools:
    return _margins(family, direction, block) > _MOVES


def _settled(family: Likelihood, misses: Floats, directions: Sequence[Floats], block: Block) -> Bools:
    settled = misses < AT_BOUNDARY
    for direction in directions if settled.any() else ():
        settled &= _moved(family, direction, block)
    return settled


def _survey(
    family: Likelihood, beta: Floats, directions: Sequence[Floats], block: Block
) -> tuple[int, int, int]:
    misses = family.misses(block.y, inputs_of(family, beta, block))
    settled = _settled(family, misses, directions, block)
    return int(settled.sum()), int(settled.any(axis=0).sum()), int((~settled & (misses < _CERTAIN)).sum())


def _other_products(
    family: Likelihood, by_roots: bool, beta: Floats, directions: Sequence[Floats], block: Block
) -> Gram:
    """The cross-products of the margins that are not separated."""
    inputs = inputs_of(family, beta, block)
    is_other = ~_settled(family, family.misses(block.y, inputs), directions, block)
    if not by_roots:
        return information_of(family, block, family.margin_information(block.y, is_other.astype(float)))
    units = (
        [np.full(np.shape(each), 1.0 * (j == k)) for j, each in enumerate(inputs)] for k in range(len(inputs))
    )
    return root_of(family, block, np.stack([family.margins(block.y, unit) * is_other for unit in units], 1))
