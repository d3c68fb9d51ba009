"""Separation: a direction along which the likelihood rises for ever, so that no finite estimate exists.

The finding is a certificate, not a threshold on the estimates: a direction that leaves the other rows'
linear predictors unchanged, and moves each separated row towards the boundary at which it lies.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.linalg.conditioning import Basis
from understanding.solvers.objective import Block, Problem, cross_products

_AT_BOUNDARY = 1e-4
_NO_INFORMATION = 1e-10


@dataclass(frozen=True, eq=False)
class Separation:
    """How many rows are fitted perfectly, and the directions that only they inform (`infinite`) and the rest."""

    rows: int
    infinite: Floats
    finite: Floats

    def affects(self, combinations: Floats) -> Bools:
        """Which rows of a matrix, each a linear combination of beta, have no finite estimate."""
        beyond = np.linalg.norm(combinations @ self.infinite, axis=1)
        return beyond > 1e-6 * np.linalg.norm(combinations @ self.finite, axis=1)


def find_separation(problem: Problem, basis: Basis, beta: Floats, step: Floats) -> Separation | None:
    """Look among the rows fitted at their boundary, once the deviance has stopped falling."""
    if not problem.link.unitless:
        return None
    for course in (beta, step):
        directions: list[Floats] = []
        previous = -1
        while True:
            others, count = problem.blocks.reduce(partial(_information_of_others, problem, beta, directions))
            if not count:
                break
            values, vectors = np.linalg.eigh(basis.whitener @ others @ basis.whitener.T)
            null, vectors = values < _NO_INFORMATION, basis.whitener.T @ vectors
            if not null.any():
                break
            if count == previous:
                return Separation(count, vectors[:, null], vectors[:, ~null])
            # Rows that this direction does not carry outwards join the others, which narrows the next one.
            direction = vectors[:, null] @ (vectors[:, null].T @ basis.gram @ course)
            directions.append(direction)
            previous = count
    return None


def _information_of_others(
    problem: Problem, beta: Floats, directions: Sequence[Floats], block: Block
) -> tuple[Floats, int]:
    side = problem.family.boundary(block.y)
    if side is None:
        return np.zeros((len(beta), len(beta))), 0
    separated = (side != 0) & (np.abs(block.y - problem.link.inverse(block.eta(beta))) < _AT_BOUNDARY)
    for direction in directions:
        separated &= side * (direction @ block.columns) > 1e-6
    others = block.take(~separated)
    return cross_products(others.columns, others.weights), int(separated.sum())
