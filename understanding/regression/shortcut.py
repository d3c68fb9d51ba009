"""A regression's held-out predictions for all folds, from its fit to all rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.design import Design
from understanding.distributions.likelihood import Likelihood
from understanding.formula.transforms import Transform
from understanding.linalg.blocks import Block, Blocks, LocalBlocks, gathered
from understanding.linalg.conditioning import Basis
from understanding.linalg.matrix import Mixed
from understanding.linalg.root import Root
from understanding.solvers.folds import FoldFits, Folds, fit_folds
from understanding.solvers.solver import Solution, Solver
from understanding.solvers.tempering import tempered
from understanding.tolerances import LEAST_FOLD_SHARE


def method_of(family: Likelihood) -> str:
    return "deletion" if family.is_least_squares else "joint IRLS"


@dataclass(frozen=True, eq=False)
class FoldModels:
    """Every fold's parameters, and what takes its predictions back to the response's own units."""

    fits: FoldFits
    first: Ints
    transform: Transform | None
    smears: Floats

    @classmethod
    def of(cls, fits: FoldFits, blocks: Blocks, folds: Folds, transform: Transform | None) -> FoldModels:
        """The blocks are those of the training rows, in the coordinates of the fits."""
        smears = np.empty((0, len(fits.betas)))
        if transform is not None and transform.back == "mean":
            sums, total = blocks.reduce(partial(_smear_sums, transform, fits, folds))
            smears = sums / total
        return cls(fits, folds.first, transform, smears)

    def predict(self, block: Block) -> Floats:
        """Repeats by rows (by classes): each row as the fold that holds it out predicts it."""
        assert block.folds is not None
        means = self.fits.own_means(self.first, block)
        return (
            means
            if self.transform is None
            else self.transform.restore(means, self.smears[:, self.first + block.folds])
        )


class Deleted(NamedTuple):
    """Held-out predictions, NaN where a fold must be refitted, and the problem whose folds gave them.

    Leaving each row out of least squares needs no `fits`. The problem gives the `separated` rows no weight.
    """

    predicted: Floats
    basis: Basis
    full: Solution
    fits: FoldFits | None = None
    separated: Ints | None = None


def is_each_row(folds: Ints) -> bool:
    return bool(folds.shape == (1, folds.max() + 1) and folds.min() == 0)


def held_out(design: Design, basis: Basis, full: Solution, folds: Ints, unit: float) -> Deleted | None:
    """For rows in memory. The basis's blocks carry the same `folds`."""
    if full.separation:
        return _beside_separation(design, basis, full, folds, unit)
    transform = design.target.transform
    smears = transform is not None and transform.back == "mean"
    if full.family.is_least_squares and not smears and is_each_row(folds):
        means = gathered(basis.blocks, partial(_without_each_row, full.root, full.beta))[None]
        return Deleted(means if transform is None else transform.invert(means), basis, full)
    every = Folds.of(folds)
    models = FoldModels.of(fit_folds(basis, full, every), basis.blocks, every, transform)
    predicted = np.concatenate(basis.blocks.reduce(lambda block: [models.predict(block)]), axis=1)
    return Deleted(predicted, basis, full, models.fits)


def _beside_separation(
    design: Design, basis: Basis, full: Solution, folds: Ints, unit: float
) -> Deleted | None:
    """In the limit the separated rows, as of rare levels, tell the other coefficients nothing.

    The rest are then an ordinary problem.
    """
    separation, family = full.separation, full.family
    assert separation is not None
    if family.outcome == "classes" or separation.space.aliased.all() or 2 * separation.rows > basis.n:
        return None
    is_separated, block = gathered(basis.blocks, partial(separation.moves, family)), design.batch.block(folds)
    ordinary = LocalBlocks.of(replace(block, weights=block.unit_weights * ~is_separated))
    rest = Solver.of(ordinary, design.target.family, basis.intercept)
    # The kept columns' own coefficients, once the infinite directions are taken out, are the same fit.
    start = (basis.to_design @ (full.beta - separation.space.along(full.beta)))[~rest.basis.aliased]
    solution = rest.solve(start if rest.basis.is_plain else None)
    if solution.separation or solution.boundary or not solution.converged:
        return None
    every, rows = Folds.of(folds), np.flatnonzero(is_separated)
    fits = fit_folds(rest.basis, solution, every)
    predicted = gathered(rest.basis.blocks, partial(fits.own_means, every.first))
    # Any fixed mixture of the infinite directions tells apart the rows that they move differently.
    moves = block.matrix.take(rows).times(basis.to_design @ separation.space.mixtures(1)[0])
    order = np.argsort(moves)
    rows, moves = rows[order], moves[order]
    starts = np.flatnonzero(np.diff(moves, prepend=-np.inf) > 1e-9 * np.abs(moves).max())
    # A fold keeps all the directions of separation if a training row moves just as each of its own does.
    labels = folds[:, rows]
    has_twin = np.minimum.reduceat(labels, starts, axis=1) < np.maximum.reduceat(labels, starts, axis=1)
    has_twin = np.repeat(has_twin, np.diff(starts, append=len(rows)), axis=1)
    is_sound, predicted[:, rows] = has_twin & np.isfinite(predicted[:, rows]), np.nan
    deleted = Deleted(predicted, rest.basis, solution, fits, rows)
    own, fits = block.take(rows), fits.in_design_units(rest.basis.to_design)
    conditioned = (
        Mixed(own.matrix, basis.to_design) if not basis.is_plain else own.matrix.select(~basis.aliased)
    )
    metric, shapes = Solver(basis, family).objective.metric, fits.family.free_shapes
    for beta, repeat, label in zip(fits.betas, *every, strict=True):
        if (is_held := labels[repeat] == label).any() and is_sound[repeat, is_held].all():
            fitted = replace(own, matrix=conditioned, offset=own.eta(beta[shapes:]))
            held = fits.family.holding(beta[:shapes]) if shapes else family
            training = LocalBlocks([fitted.take(np.flatnonzero(~is_held))])
            move = tempered(held, training, np.zeros(basis.rank), separation.space, metric, unit)
            predicted[repeat, rows[is_held]] = held.mean([fitted.eta(move)[is_held]])
    return deleted


def _smear_sums(transform: Transform, fits: FoldFits, folds: Folds, block: Block) -> tuple[Floats, Floats]:
    sums, totals = [], []
    for inputs, weights in folds.training(fits.family, fits.betas, block):
        residuals = np.where(weights > 0, block.y - fits.family.mean(inputs), 0)
        sums.append(np.vecdot(transform.smear_terms(residuals), weights))
        totals.append(weights.sum(axis=1))
    return np.concatenate(sums, axis=1), np.concatenate(totals)


def _without_each_row(root: Root, beta: Floats, block: Block) -> Floats:
    """The leave-one-out identity: the residual grows by 1 / (1 - leverage)."""
    remaining = 1 - block.weigh(block.matrix.variances(root))
    return block.y - (block.y - block.eta(beta)) / np.where(remaining > LEAST_FOLD_SHARE, remaining, np.nan)
