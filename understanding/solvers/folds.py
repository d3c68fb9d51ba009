"""Every fold's fit from the full one, by deleting the fold's own rows from the sums.

One Newton step is exact for least squares. For any other smooth likelihood all folds iterate together, as one matrix
product. A fold is declined, with NaN, when its training rows lose a direction or it does not converge.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints, larger
from understanding.cores import runs
from understanding.distributions.likelihood import Inputs, Likelihood
from understanding.linalg.blocks import Block, Blocks
from understanding.linalg.conditioning import Basis
from understanding.linalg.gram import Gram
from understanding.linalg.root import Linear
from understanding.solvers.objective import (
    Deviance,
    gradient_of,
    information_of,
    inputs_of,
    is_possible,
    parts_of,
    with_offsets,
)
from understanding.solvers.solver import Solution
from understanding.tolerances import LAST_FOLD_STEP, LEAST_FOLD_SHARE

_ITERATIONS = 8
_HESSIANS, _MANY_ROWS = 6, 100_000
# No row's linear predictor moves further in one step, which keeps a fold that has lost an outlier from overshooting.
_LONGEST_STEP = 30.0
_HESSIAN_CELLS = 2_000_000
_WORKING_CELLS = 40_000
# Broyden's step can be short by accident, so the plain one must be within this multiple of the tolerance too.
_PLAIN_SLACK = 30
# Where the likelihood can have several peaks, a fold that moves by this Cook's distance may belong on another.
_FURTHEST = 2.0

# The gradients at some parameters, each for the fold at the matching position.
type _Slopes = Callable[[Floats, Ints], Floats]


class Folds(NamedTuple):
    """Some folds, each named by its repeat and its label within that repeat."""

    repeats: Ints
    labels: Ints

    @classmethod
    def of(cls, folds: Ints) -> Folds:
        """All of them, from repeats by rows."""
        counts = folds.max(axis=1).astype(np.intp) + 1
        labels = np.concatenate([np.arange(count, dtype=folds.dtype) for count in counts])
        return cls(np.repeat(np.arange(len(folds)), counts), labels)

    @property
    def first(self) -> Ints:
        """A column with the position of each repeat's first fold."""
        return np.flatnonzero(self.labels == 0)[:, None]

    def take(self, chosen: slice | Ints | Bools) -> Folds:
        return Folds(self.repeats[chosen], self.labels[chosen])

    def held(self, block: Block) -> Bools:
        """Folds by rows: whether the fold holds the row out."""
        assert block.folds is not None
        return block.folds[self.repeats] == self.labels[:, None]

    def weights(self, block: Block) -> Floats:
        """Folds by rows: the weight with which the fold trains on the row, which a merged block holds ready."""
        if block.weights is not None and block.weights.ndim > 1:
            return block.weights[self.repeats, self.labels]
        return block.weigh((~self.held(block)).astype(float))

    def training(self, family: Likelihood, betas: Floats, block: Block) -> Iterator[tuple[Inputs, Floats]]:
        """The inputs and the training `weights`, for as many folds at a time as the cache holds."""
        for chunk in runs(len(betas), max(_WORKING_CELLS // len(block.y), 1)):
            yield inputs_of(family, betas[chunk], block), self.take(chunk).weights(block)


class FoldFits(NamedTuple):
    """`betas` is folds by the parameters of `family`, whose shapes are free again.

    Least squares keeps the information of each fold's `held` rows, if all folds were solved in one batch.
    """

    family: Likelihood
    betas: Floats
    held: Gram | None = None

    def in_design_units(self, to_design: Linear) -> FoldFits:
        shapes = self.family.free_shapes
        each = np.split(self.betas[:, shapes:], self.family.predictors, axis=1)
        return FoldFits(
            self.family, np.hstack([self.betas[:, :shapes], *(own @ to_design.T for own in each)])
        )

    def own_means(self, first: Ints, block: Block) -> Floats:
        """Repeats by rows (by classes): each row's mean under the fold that holds it out."""
        with np.errstate(all="ignore"):
            return np.array([self.family.mean(inputs) for inputs in self.own_inputs(first, block)])

    def own_inputs(self, first: Ints, block: Block) -> Iterator[Inputs]:
        """For each repeat, the inputs behind `own_means`."""
        assert block.folds is not None
        shapes = self.family.free_shapes
        for labels, start, stop in zip(
            block.folds, first[:, 0], [*first[1:, 0], len(self.betas)], strict=True
        ):
            own = self.betas[start:stop]
            each = own[:, shapes:].reshape(len(own), self.family.predictors, -1).swapaxes(0, 1)
            eta = [
                matrix.times_own(part, labels) for whole in each for matrix, part in parts_of(block, whole)
            ]
            yield with_offsets(block, [shape[labels] for shape in own.T[:shapes]], eta)


def fit_folds(basis: Basis, full: Solution, folds: Folds) -> FoldFits:
    """The basis's blocks carry the folds. Parameters are in its coordinates."""
    family, held = full.family, full.family.held
    is_free = bool(len(held)) and bool(np.isfinite(held).all())
    objective = Deviance(basis, family.released() if is_free else family)
    beta = np.append(held, full.beta) if is_free else full.beta
    with np.errstate(all="ignore"):
        information = full.information if family.has_one_information else objective.expand(beta).information
        deletion = _Deletion.of(objective, beta, information)
        betas = np.full((len(folds.labels), len(beta)), np.nan)
        cells = (information.corner.size + information.cross.size) or 1
        batches, kept = runs(len(betas), max(1, _HESSIAN_CELLS // cells)), None
        for batch in batches if deletion else ():
            own = basis.blocks.reduce(partial(_own_sums, objective.family, beta, folds.take(batch)))
            betas[batch] = deletion.solve(folds.take(batch), *own)  # type: ignore[union-attr]
            kept = own[0] if family.is_least_squares and len(batches) == 1 else None
        if family.link.name not in family.concave:
            moves, unit = betas - beta, full.deviance / basis.n if family.estimates_dispersion else 1.0
            betas[~(np.vecdot(information.times(moves), moves) < _FURTHEST * len(beta) * unit)] = np.nan
        if family.is_bounded:
            betas[basis.blocks.reduce(partial(_impossible_rows, objective.family, betas, folds)) > 0] = np.nan
        if len(held) and not is_free:
            # The full fit is at the simplest shapes, but a fold's need not be.
            sums = basis.blocks.reduce(partial(_shape_sums, family, betas, folds))
            betas[np.isfinite(family.shape_start(sums)).any(axis=0)] = np.nan
    return FoldFits(objective.family, betas, kept)


@dataclass(frozen=True, eq=False)
class _Deletion:
    """`whitener` takes the full fit's Schur complement to the identity. `reach` is each column's largest size.

    Where many rows are copies, the folds iterate on the `merged` ones, and all rows only confirm where they end.
    """

    objective: Deviance
    beta: Floats
    information: Gram
    whitener: Floats
    reach: Floats
    merged: Blocks | None

    @classmethod
    def of(cls, objective: Deviance, beta: Floats, information: Gram) -> _Deletion | None:
        family = objective.family
        if (root := Gram.of(information.eliminated()[0]).inverse_root()) is None:
            return None
        reach, merged = np.ones(len(beta)), None
        if not family.is_least_squares:
            largest = objective.basis.blocks.reduce(lambda block: block.matrix.largest(), larger)
            reach[family.free_shapes :] = np.tile(largest, family.predictors) / objective.units
            reach[family.free_shapes :] /= 1.0 if objective.unitless else objective.size(beta)
            merged = objective.basis.blocks.merged(by_fold=True)
        return cls(objective, beta, information, root.dense, reach, merged)

    def solve(self, folds: Folds, own_information: Gram, own_gradients: Floats) -> Floats:
        family, blocks = self.objective.family, self.objective.basis.blocks
        remaining, gradients = self.information - own_information, -own_gradients
        if family.is_least_squares:
            return self.beta + self._solved_once(remaining, gradients)

        def slopes_on(rows: Blocks) -> _Slopes:
            return lambda betas, chosen: rows.reduce(partial(_gradients, family, betas, folds.take(chosen)))

        result, slopes = np.full(gradients.shape, np.nan), slopes_on(self.merged or blocks)
        active: Ints = np.arange(len(result))
        betas: Floats = np.tile(self.beta, (len(result), 1))
        information = remaining
        # With many rows a fold barely moves, so one that is still slow has become separated.
        for attempt in range(_HESSIANS if blocks.n < _MANY_ROWS else 2):
            if attempt:
                information = blocks.reduce(partial(_informations, family, betas, folds.take(active)))
            active, betas, gradients = self._iterate(slopes, information, active, betas, gradients, result)
            if not len(active):
                break
        if self.merged is None or not len(solved := np.flatnonzero(np.isfinite(result).all(axis=1))):
            return result
        gradients, confirmed = np.full((2, *result.shape), np.nan)
        gradients[solved] = slopes_on(blocks)(result[solved], solved)
        self._iterate(slopes_on(blocks), remaining, np.arange(len(result)), result, gradients, confirmed)
        return confirmed

    def _iterate(
        self, slopes: _Slopes, remaining: Gram, active: Ints, betas: Floats, gradients: Floats, result: Floats
    ) -> tuple[Ints, Floats, Floats]:
        """Steps with one information for each fold, improved by Broyden's updates. Returns the folds still going."""
        whitener, (schur, means) = self.whitener, remaining.eliminated()
        inverses = _solve_each(whitener.T @ schur @ whitener, np.eye(len(whitener)))
        going = np.flatnonzero(self._is_sound(remaining, inverses) & np.isfinite(gradients).all(axis=1))
        history: list[Floats] = []
        metric, slow = self.information.diag(), np.zeros(len(active), dtype=bool)
        # A new information costs as much as one iteration for every few columns.
        for left in reversed(range(min(max(_ITERATIONS, len(whitener) // 4), 60))):
            others, own = remaining.split(gradients)
            others = np.matvec(inverses, (others - np.vecmat(own, means)) @ whitener) @ whitener.T
            steps = remaining.join(others, own / remaining.diagonal - np.matvec(means, others))
            is_near = np.linalg.norm(steps * self.reach, axis=1) < _PLAIN_SLACK * LAST_FOLD_STEP
            steps = _broyden(steps, history, metric)
            lengths = np.linalg.norm(steps * self.reach, axis=1)
            if history:
                is_stuck = ~(lengths < np.linalg.norm(history[-1] * self.reach, axis=1))[going]
                slow[going[is_stuck]], going = True, going[~is_stuck]
            is_long = lengths > _LONGEST_STEP
            betas[going] += (steps * np.where(is_long, _LONGEST_STEP / lengths, 1)[:, None])[going]
            is_done = (is_near & (lengths < LAST_FOLD_STEP))[going]
            result[active[going[is_done]]], going = betas[going[is_done]], going[~is_done]
            if len(going):
                gradients[going] = slopes(betas[going], active[going])
            slow[going[is_long[going] | (not left)]], going = True, going[~is_long[going]]
            if not len(going):
                break
            history.append(steps)
        slow &= np.isfinite(gradients).all(axis=1)
        return active[slow], betas[slow], gradients[slow]

    def _solved_once(self, remaining: Gram, gradients: Floats) -> Floats:
        """Probes show a direction that is nearly lost, at a fraction of the cost of the inverse.

        It overwrites `remaining`.
        """
        whitener, (schur, means), (others, own) = (
            self.whitener,
            remaining.eliminated(),
            remaining.split(gradients),
        )
        # Only the probes are whitened. For the systems themselves, columns of unit length are enough.
        whole = self.information.eliminated()[0]
        colour, scale = whole @ whitener, whole.diagonal()[:, None] ** -0.5
        right = np.empty((*others.shape, 3))
        right[..., 0] = others - np.vecmat(own, means)
        right[..., 1:] = colour @ np.cos(np.outer(np.arange(len(whitener)), [1, 2.7]) ** 2)
        schur *= scale * scale.T
        solved = _solve_each(schur, right * scale) * scale
        others = solved[..., 0]
        steps = remaining.join(others, own / remaining.diagonal - np.matvec(means, others))
        return np.where(self._is_sound(remaining, colour.T @ solved[..., 1:])[:, None], steps, np.nan)

    def _is_sound(self, remaining: Gram, inverses: Floats) -> Bools:
        keeps_levels = (remaining.diagonal > LEAST_FOLD_SHARE * self.information.diagonal).all(axis=1)
        return keeps_levels & (np.abs(inverses).max(axis=(1, 2), initial=0) < 1 / LEAST_FOLD_SHARE)


def _broyden(steps: Floats, history: list[Floats], metric: Floats) -> Floats:
    """Broyden's step from the plain one and the earlier steps alone (Kelley, 1995, section 7.3)."""
    for k, earlier in enumerate(history):
        weighted = earlier * metric
        share = (np.vecdot(weighted, steps) / np.vecdot(weighted, earlier))[:, None]
        steps = steps + share * history[k + 1] if k + 1 < len(history) else steps / (1 - share)
    return steps


def _solve_each(matrices: Floats, right: Floats) -> Floats:
    """It overwrites the matrices."""
    if not np.isfinite(matrices.sum()):
        np.nan_to_num(matrices, copy=False, posinf=0, neginf=0)
    # The nudge keeps an exactly singular fold from failing the whole batch.
    np.einsum("kii->ki", matrices)[:] += 1e-14
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        return np.full((len(matrices), *right.shape[-2:]), np.nan)


def _own_sums(family: Likelihood, beta: Floats, folds: Folds, block: Block) -> tuple[Gram, Floats]:
    """Each fold's own share of the information and of the gradient."""
    if family.is_least_squares:
        return block.matrix.normal_equations(block.y - block.eta(beta), block.weights, folds.held(block))
    _, scores, pairs = family.derivatives(block.y, inputs_of(family, beta, block))
    held, scores = folds.held(block), [block.weigh(score) for score in scores]
    chunks = runs(len(held), max(_WORKING_CELLS // len(block.y), 1))
    gradients = [gradient_of(family, block, [score * held[chunk] for score in scores]) for chunk in chunks]
    return information_of(family, block, pairs, held), np.concatenate(gradients)


def _gradients(family: Likelihood, betas: Floats, folds: Folds, block: Block) -> Floats:
    gradients = []
    for inputs, weights in folds.training(family, betas, block):
        scores = family.score(block.y, inputs)
        for score in scores:
            score *= weights
        gradients.append(gradient_of(family, block, scores))
    return np.concatenate(gradients)


def _informations(family: Likelihood, betas: Floats, folds: Folds, block: Block) -> Gram:
    grams = []
    for beta, held in zip(betas, folds.held(block), strict=True):
        pairs = family.derivatives(block.y, inputs_of(family, beta, block)).information
        grams.append(information_of(family, replace(block, weights=block.weigh(1.0 - held)), pairs))
    return Gram.stack(grams)


def _impossible_rows(family: Likelihood, betas: Floats, folds: Folds, block: Block) -> Ints:
    chunks = folds.training(family, betas, block)
    return np.concatenate(
        [((weights > 0) & ~np.asarray(is_possible(family, inputs))).sum(axis=1) for inputs, weights in chunks]
    )


def _shape_sums(family: Likelihood, betas: Floats, folds: Folds, block: Block) -> Floats:
    sums = [
        np.vecdot(family.shape_sums(block.y, family.mean(inputs), True), weights)
        for inputs, weights in folds.training(family, betas, block)
    ]
    return np.concatenate(sums, axis=1)
