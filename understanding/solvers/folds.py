"""Every fold's fit from the full one, by deleting the fold's own rows from the sums.

One Newton step is exact for least squares. Other families iterate all folds together, as one matrix product.
A fold is declined, with NaN, when its training rows lose a direction or it does not converge.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.cores import RUN, runs
from understanding.design import Design
from understanding.distributions.links import Link
from understanding.formula.transforms import Transform
from understanding.linalg.conditioning import Basis
from understanding.model import Shortcut
from understanding.solvers.objective import Block, Problem, cross_products
from understanding.solvers.solver import Solution, curvature

# A fold that keeps less than this share of the information in some direction is refitted instead.
_LEAST_SHARE = 1e-4
_TOLERANCE = 2e-8
_ITERATIONS = 8
_HESSIANS = 5
_HESSIAN_CELLS = 2_000_000
_WORKING_CELLS = 40_000


class Folds(NamedTuple):
    """Some folds, each named by its repeat and its label within that repeat."""

    repeats: Ints
    labels: Ints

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


def every_fold(folds: Ints) -> Folds:
    counts = folds.max(axis=1).astype(np.intp) + 1
    labels = np.concatenate([np.arange(count, dtype=folds.dtype) for count in counts])
    return Folds(np.repeat(np.arange(len(folds)), counts), labels)


def held_out(design: Design, problem: Problem, basis: Basis, full: Solution, folds: Ints) -> Shortcut:
    """Held-out predictions in the response's own units. The problem's blocks carry the same `folds`."""
    problem, transform = problem.on(basis.blocks), design.target.transform
    smears = transform is not None and transform.back == "mean"
    if problem.is_least_squares and not smears and folds.shape == (1, folds.max() + 1) and folds.min() == 0:
        root = full.inverse_root()
        means = np.concatenate(
            problem.blocks.reduce(lambda block: [_without_each_row(root, full.beta, block)])
        )[None]
        return Shortcut("deletion", means if transform is None else transform.invert(means))
    every = every_fold(folds)
    betas = fold_coefficients(problem, basis, full, every)
    first = every.first
    means = np.concatenate(
        problem.blocks.reduce(lambda block: [own_means(problem.link, betas, first, block)]), axis=1
    )
    if transform is not None:
        means = transform.restore(means, fold_smears(transform, problem, betas, every)[:, first + folds])
    return Shortcut(method_of(problem), means)


def method_of(problem: Problem) -> str:
    return "deletion" if problem.is_least_squares else "joint IRLS"


def fold_smears(transform: Transform, problem: Problem, betas: Floats, folds: Folds) -> Floats:
    """What `Transform.restore` needs of each fold's training residuals, with the folds on the last axis."""
    sums, total = problem.blocks.reduce(partial(_smear_sums, transform, problem, betas, folds))
    return sums / total


def fold_coefficients(problem: Problem, basis: Basis, full: Solution, folds: Folds) -> Floats:
    """Folds by columns, in the basis's coordinates. The problem is on the basis's blocks."""
    root = full.inverse_root()
    batches = runs(len(folds.labels), max(1, _HESSIAN_CELLS // basis.rank**2))
    with np.errstate(all="ignore"):
        tolerance = 0.0 if problem.is_least_squares else _step_tolerance(problem, basis, full, root)
        return np.concatenate([_batch(problem, basis, full, root, tolerance, folds.take(b)) for b in batches])


def _step_tolerance(problem: Problem, basis: Basis, full: Solution, root: Floats) -> float:
    """The change in any row's eta is at most the step's length times that of the longest whitened row."""
    reach = problem.blocks.reduce(
        lambda block: np.sqrt(((root.T @ block.columns) ** 2).sum(axis=0).max()), max
    )
    return float(_TOLERANCE / reach * (1 if problem.link.unitless else basis.size(full.beta)))


def _batch(
    problem: Problem, basis: Basis, full: Solution, root: Floats, tolerance: float, folds: Folds
) -> Floats:
    own_hessians, own_slopes = problem.blocks.reduce(partial(_own_sums, problem, full.beta, folds))
    remaining = _whitened(root, full.hessian - own_hessians)
    if problem.is_least_squares:
        # Probes show a direction that is nearly lost, at a fraction of the cost of the inverse.
        probes = np.broadcast_to(
            np.cos(np.outer(np.arange(basis.rank), [1, 2.7]) ** 2), (len(remaining), basis.rank, 2)
        )
        solved = _solve_each(remaining, np.concatenate([(own_slopes @ root)[..., None], probes], axis=2))
        sound = np.abs(solved[..., 1:]).max(axis=(1, 2)) < 1 / _LEAST_SHARE
        return np.where(sound[:, None], full.beta - solved[..., 0] @ root.T, np.nan)
    result = np.full(own_slopes.shape, np.nan)
    active, betas, slopes = np.arange(len(result)), np.tile(full.beta, (len(result), 1)), -own_slopes
    for _ in range(_HESSIANS):
        inverses = _solve_each(remaining, np.eye(basis.rank))
        going = np.abs(inverses).max(axis=(1, 2)) < 1 / _LEAST_SHARE
        # A new Hessian costs as much as one iteration for every few columns.
        for _ in range(min(max(_ITERATIONS, basis.rank // 8), 60)):
            if not going.all():
                active, betas, slopes, inverses = active[going], betas[going], slopes[going], inverses[going]
            steps = np.matvec(inverses, slopes @ root)
            lengths = np.linalg.norm(steps, axis=1)
            betas = betas + steps @ root.T
            done = lengths < tolerance
            result[active[done]] = betas[done]
            going = lengths >= tolerance
            if not going.any():
                return result
            slopes = np.zeros_like(betas)
            slopes[going] = problem.blocks.reduce(
                partial(_slopes, problem, betas[going], folds.take(active[going]))
            )
        active, betas, slopes = active[going], betas[going], slopes[going]
        remaining = _whitened(
            root, problem.blocks.reduce(partial(_hessians, problem, betas, folds.take(active)))
        )
    return result


def _whitened(root: Floats, hessians: Floats) -> Floats:
    return root.T @ hessians @ root


def _solve_each(matrices: Floats, right: Floats) -> Floats:
    # The nudge keeps an exactly singular fold from failing the whole batch.
    nudge = 1e-14 * np.eye(matrices.shape[1])
    try:
        return np.linalg.solve(matrices + nudge, right)
    except np.linalg.LinAlgError:
        return np.full((len(matrices), *right.shape[-2:]), np.nan)


def _own_sums(problem: Problem, beta: Floats, folds: Folds, block: Block) -> tuple[Floats, Floats]:
    """Each fold's own share of the Hessian and of the gradient, from one product with the scores as a column."""
    family, link, eta, width = problem.family, problem.link, block.eta(beta), len(beta)
    spread = np.sqrt(block.weigh(family.information(link, eta)))
    rows = np.empty((len(eta), width + 1))
    np.multiply(block.columns.T, spread[:, None], out=rows[:, :width])
    rows[:, width] = block.weigh(family.score(link, block.y, eta)) / np.maximum(spread, 1e-150)
    sums = np.empty((len(folds.labels), width + 1, width + 1))
    for total, held in zip(sums, folds.held(block), strict=True):
        own = rows.compress(held, axis=0)
        np.dot(own.T, own, out=total)
    return sums[:, :width, :width], sums[:, width, :width]


def _in_chunks(betas: Floats, folds: Folds, block: Block) -> Iterator[tuple[Floats, Bools]]:
    """The linear predictor and the training mask, for as many folds at a time as the cache holds."""
    for chunk in runs(len(betas), max(_WORKING_CELLS // min(len(block.y), RUN), 1)):
        yield block.eta(betas[chunk]), ~folds.take(chunk).held(block)


def _slopes(problem: Problem, betas: Floats, folds: Folds, block: Block) -> Floats:
    slopes = []
    for eta, training in _in_chunks(betas, folds, block):
        scores = block.weigh(problem.family.score(problem.link, block.y, eta))
        scores *= training
        slopes.append(scores @ block.columns.T)
    return np.concatenate(slopes)


def _hessians(problem: Problem, betas: Floats, folds: Folds, block: Block) -> Floats:
    return np.array(
        [
            cross_products(block.columns, weights)
            for eta, training in _in_chunks(betas, folds, block)
            for weights in curvature(problem, block, eta) * training
        ]
    )


def own_means(link: Link, betas: Floats, first: Ints, block: Block) -> Floats:
    """Repeats by rows: each row's mean under the fold that holds it out."""
    assert block.folds is not None
    rows = np.arange(len(block.y))
    eta = np.empty(block.folds.shape)
    for own, labels, start, stop in zip(
        eta, block.folds, first[:, 0], [*first[1:, 0], len(betas)], strict=True
    ):
        if stop - start <= 20:
            own[:] = (betas[start:stop] @ block.columns)[labels, rows]
        else:
            own[:] = np.einsum("ij,ji->i", betas[start:stop][labels], block.columns)
    with np.errstate(all="ignore"):
        return link.inverse(eta if block.offset is None else eta + block.offset)


def _smear_sums(
    transform: Transform, problem: Problem, betas: Floats, folds: Folds, block: Block
) -> tuple[Floats, Floats]:
    sums, totals = [], []
    for eta, training in _in_chunks(betas, folds, block):
        weights = training * block.unit_weights
        residuals = np.where(training, block.y - problem.link.inverse(eta), 0)
        sums.append(np.vecdot(transform.smear_terms(residuals), weights))
        totals.append(weights.sum(axis=1))
    return np.concatenate(sums, axis=1), np.concatenate(totals)


def _without_each_row(root: Floats, beta: Floats, block: Block) -> Floats:
    """The leave-one-out identity: the residual grows by 1 / (1 - leverage)."""
    remaining = 1 - block.weigh(((root.T @ block.columns) ** 2).sum(axis=0))
    return block.y - (block.y - block.eta(beta)) / np.where(remaining > _LEAST_SHARE, remaining, np.nan)
