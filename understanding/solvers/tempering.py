"""Finite predictions for separated rows. Three rows without an event do not show that the event is impossible.

The coefficients that the other rows determine stay at the maximum. In the directions of separation they take Firth's
estimate, found by adding half a case to each side of a row, times its leverage (Heinze and Schemper, 2002).
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.likelihood import Likelihood
from understanding.linalg.blocks import Block, Blocks
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Linear, Root
from understanding.solvers.newton import maximise
from understanding.solvers.objective import (
    Expansion,
    Objective,
    expansion_of,
    inputs_of,
    slope_of,
)

_ROUNDS, _MOST_FAILED, _SETTLED, _LEAST_CURVATURE = 60, 8, 1e-8, 1e-12


@dataclass(frozen=True, eq=False)
class Along(Objective):
    """The deviance of some rows as the parameters move from `origin` within a space.

    Each block may be so many `copies` of its rows, which differ only in what their information does not depend on.
    """

    family: Likelihood
    blocks: Blocks
    origin: Floats
    space: NullSpace
    scale_of_rows: Gram
    copies: int = 1

    @cached_property
    def axes(self) -> Linear:
        """Parameters by the coordinates of the space."""
        vectors, empty = self.space.vectors().T, np.flatnonzero(self.space.empty)
        if not self.scale_of_rows.levels:
            return np.hstack([vectors, np.arange(len(vectors))[:, None] == empty])
        from scipy.sparse import csr_array, eye_array, hstack

        return hstack([csr_array(vectors), eye_array(len(vectors), format="csc")[:, empty]], "csr")

    def within(self, gram: Gram) -> Gram:
        vectors = self.space.vectors()
        products = gram.times(vectors)
        return gram.select(self.space.empty).bordered(products @ vectors.T, products[:, self.space.empty])

    @cached_property
    def metric(self) -> Gram:
        return self.within(self.scale_of_rows)

    def at(self, position: Floats) -> Floats:
        return self.origin + self.axes @ position

    def least_deviance(self, beta: Floats) -> float:
        return (
            self.blocks.reduce(partial(slope_of, self.family, self.at(beta)))[0]
            if self.copies > 1
            else -np.inf
        )

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        point = Expansion(*self.blocks.reduce(partial(_expansion, self.family, self.at(beta), self.copies)))
        # Far out there is no curvature, and a step would be too long for any line search.
        information = self.within(point.information) + self.metric * _LEAST_CURVATURE
        return point._replace(gradient=point.gradient @ self.axes, information=information)


def _expansion(
    family: Likelihood, beta: Floats, copies: int, block: Block
) -> tuple[float, Floats, Gram, float]:
    if copies == 1:
        return expansion_of(family, None, False, beta, True, block)
    weights = block.unit_weights.reshape(copies, -1).sum(axis=0)
    once = replace(block.take(slice(len(weights))), weights=weights)
    _, _, information, squares = expansion_of(family, None, False, beta, True, once)
    return *slope_of(family, beta, block), information, squares


def tempered(
    family: Likelihood, separated: Blocks, limit: Floats, space: NullSpace, metric: Gram, unit: float = 1.0
) -> Floats:
    """Parameters that differ from `limit` only within the space of separation.

    The blocks hold the rows that it moves, and `unit` is the weight of one case.
    """
    plain = Along(family, separated, limit, space, metric)
    outwards = np.append(limit[space.dependent], limit[space.empty])
    halves = partial(_with_halves, family, unit, len(outwards) / separated.n)
    with np.errstate(all="ignore"):
        # The finite part alone may lie far on the wrong side, or put an ordinal's thresholds out of order.
        copies = len(family.classes) if family.predictors > 1 else 1
        smoothed = replace(plain, blocks=separated.map(partial(halves, limit, None)), copies=copies)
        # Classes that a steep slope divides leave the limit many orders of magnitude too far out.
        shares = [0, *10.0 ** -np.arange(np.log10(max(plain.size(outwards), 10)) // 1, 0, -1), 0.5, 1]
        starts = [(share - 1) * outwards for share in shares]
        position = starts[
            int(np.argmin(np.nan_to_num([smoothed.expand(s).deviance for s in starts], nan=np.inf)))
        ]
        failed = 0
        for _ in range(_ROUNDS):
            stop = maximise(smoothed, position)
            moved, failed = (stop.beta + stop.step, failed) if stop.is_maximum() else (stop.beta, failed + 1)
            is_settled, position = plain.size(moved - position) < _SETTLED or failed > _MOST_FAILED, moved
            if is_settled or (root := plain.expand(position).information.inverse_root()) is None:
                break
            smoothed = replace(
                smoothed, blocks=separated.map(partial(halves, plain.at(position), root.of(plain.axes)))
            )
    return plain.at(position)


def _with_halves(
    family: Likelihood, unit: float, typical: float, beta: Floats, root: Root | None, block: Block
) -> Block:
    leverage = unit * (
        np.full(len(block.y), typical) if root is None else _leverages(family, beta, root, block)
    )
    if family.outcome == "number":
        return replace(block, y=block.y + leverage / (2 * block.unit_weights))
    if family.outcome == "event":
        weights = block.unit_weights + leverage
        return replace(block, y=(block.weigh(block.y) + leverage / 2) / weights, weights=weights)
    count, rows = len(family.classes), np.arange(len(block.y))
    y = np.repeat(np.arange(count, dtype=float), len(rows))
    copies = block.take(np.tile(rows, count))
    return replace(
        copies, y=y, weights=copies.weigh(1.0 * (copies.y == y)) + np.tile(leverage, count) / (2 * count - 2)
    )


def _leverages(family: Likelihood, beta: Floats, root: Root, block: Block) -> Floats:
    """Each row's information in its inputs, times their covariance."""
    pairs = family.derivatives(block.y, inputs_of(family, beta, block), expected=True).information
    if family.outcome != "classes":
        [(_, _, information)] = pairs
        return block.weigh(information) * block.matrix.variances(root)
    # For each input, the root's columns by rows; a threshold's is the same in all rows.
    roots = inputs_of(family, root.toarray().T, replace(block, offset=None))
    terms = ((2 - (a == b)) * values * np.einsum("k...,k...", roots[a], roots[b]) for a, b, values in pairs)
    return block.weigh(np.maximum(np.nan_to_num(sum(terms), posinf=0), 0))
