"""The fold shortcut when some levels are separated, as rare levels often are.

In the limit the separated rows tell the other coefficients nothing, so the rest are an ordinary problem.
"""

from dataclasses import replace

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.design import Design
from understanding.linalg.conditioning import Basis, condition
from understanding.solvers import folds as deletion
from understanding.solvers.objective import Block, Problem
from understanding.solvers.solver import Solution, solve


def held_out(design: Design, problem: Problem, basis: Basis, full: Solution, folds: Ints) -> Floats | None:
    """Repeats by rows, NaN where a fold must be refitted."""
    separation = full.separation
    assert separation is not None
    if not separation.finite.size or 2 * separation.rows > basis.n:
        return None

    def is_separated(block: Block) -> Bools:
        return separation.affects(block.columns.T)

    def ordinary(block: Block) -> Block:
        weights = block.unit_weights * ~is_separated(block)
        return replace(block, columns=separation.finite.T @ block.columns, weights=weights)

    rest = condition(basis.blocks.map(ordinary), False)
    solution = solve(problem, rest)
    if solution.separation or not solution.converged:
        return None
    predicted = deletion.held_out(design, problem, rest, solution, folds).predicted
    rows = np.flatnonzero(np.concatenate(basis.blocks.reduce(lambda block: [is_separated(block)])))
    # Any fixed mixture of the infinite directions tells apart the rows that they move differently.
    mixture = separation.infinite @ np.cos(np.arange(separation.infinite.shape[1]) ** 2 + 1.0)
    moves = np.concatenate(basis.blocks.reduce(lambda block: [mixture @ block.columns]))[rows]
    order = np.argsort(moves)
    rows, moves = rows[order], moves[order]
    starts = np.flatnonzero(np.diff(moves, prepend=-np.inf) > 1e-9 * np.abs(moves).max())
    # A held-out row goes to its boundary if a training row moves just as it does.
    labels = folds[:, rows]
    has_twin = np.minimum.reduceat(labels, starts, axis=1) < np.maximum.reduceat(labels, starts, axis=1)
    has_twin = np.repeat(has_twin, np.diff(starts, append=len(rows)), axis=1)
    predicted[:, rows] = np.where(has_twin & np.isfinite(predicted[:, rows]), design.y[rows], np.nan)
    return predicted
