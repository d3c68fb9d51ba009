"""The distribution that each fold's regression gives its held-out rows, from the fit to all rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.design import Design
from understanding.distributions.distribution import Distribution, HeldOutPart, Student
from understanding.distributions.estimated import jointly_estimated, with_estimation_error
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.forecasting.transformed import Transformed
from understanding.linalg.blocks import Block, gathered
from understanding.linalg.conditioning import Basis
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.solvers.folds import Folds, fit_folds
from understanding.solvers.objective import Deviance, in_parameters, inputs_of, parts_of
from understanding.solvers.solver import Solution
from understanding.tolerances import LEAST_FOLD_SHARE, TINY


def has_fold_distributions(design: Design) -> bool:
    """Whether a fold's distribution follows from its coefficients, their information and Pearson's dispersion."""
    family, kind = design.target.family, design.target.weights_are
    is_plain = isinstance(family, GlmFamily) and not family.quasi and set(family.shapes) <= {"theta"}
    is_plain |= isinstance(family, Joint) and kind != "exposure"
    has_precisions = kind == "exposure" or (kind == "precision" and not family.discrete)
    return (
        is_plain and family.outcome == "number" and (has_precisions or bool((design.unit_weights == 1).all()))
    )


def fold_distributions(design: Design, basis: Basis, full: Solution, folds: Ints) -> Iterator[HeldOutPart]:
    """The basis's blocks carry the same `folds`. Those that must be refitted are left out."""
    is_each_row = folds.shape == (1, folds.max() + 1) and folds.min() == 0
    parts = _without_each_row if full.family.is_least_squares and is_each_row else _without_each_fold
    parts = _of_joint_folds if isinstance(full.family, Joint) else parts
    for repeat, rows, distribution in parts(design, basis, full, folds):
        yield HeldOutPart(repeat, rows, Transformed.of(distribution, design.target.transform))


def _without_each_row(
    design: Design, basis: Basis, full: Solution, folds: Ints
) -> Iterator[tuple[int, Ints, Distribution]]:
    weights, df = design.unit_weights, design.n - basis.rank - 1
    errors = design.y - gathered(basis.blocks, lambda block: block.eta(full.beta))
    free = 1 - weights * gathered(basis.blocks, lambda block: block.matrix.variances(full.root))
    total = weights @ errors**2
    with np.errstate(all="ignore"):
        left = total - weights * errors**2 / free
        rows = np.flatnonzero((free > LEAST_FOLD_SHARE) & (left > LEAST_FOLD_SHARE * total) & (df > 0))
        own = Student(design.y - errors / free, np.sqrt(left / (df * weights * free)), df)
    yield 0, rows, own.take(rows)


def _without_each_fold(
    design: Design, basis: Basis, full: Solution, folds: Ints
) -> Iterator[tuple[int, Ints, Distribution]]:
    every = Folds.of(folds)
    fits = fit_folds(basis, full, every)
    shapes = fits.family.free_shapes
    for parameters, repeat, label in zip(fits.betas, *every, strict=True):
        rows = np.flatnonzero(folds[repeat] == label)
        if not np.isfinite(parameters).all() or (df := design.n - len(rows) - basis.rank) < 1:
            continue
        family = fits.family.holding(parameters[:shapes]) if shapes else fits.family
        assert isinstance(family, GlmFamily)
        fold = _Fold(family, parameters[shapes:], int(repeat), int(label))
        with np.errstate(all="ignore"):
            information, pearson = fold.training(basis, full)
        if (root := information.inverse_root()) is None or not pearson > LEAST_FOLD_SHARE * full.deviance:
            continue
        held = basis.blocks.reduce(lambda block, fold=fold: [fold.held(block)])  # type: ignore[misc]
        mean = np.concatenate([family.mean([block.eta(fold.beta)]) for block in held])
        variances = np.concatenate([block.matrix.variances(root) for block in held])
        dispersion, own_df = (pearson / df, df) if family.estimates_dispersion else (1.0, np.inf)
        spread, own = np.sqrt(dispersion * variances), dispersion / design.unit_weights[rows]
        yield int(repeat), rows, with_estimation_error(family, mean, spread, own, own_df)


def _of_joint_folds(
    design: Design, basis: Basis, full: Solution, folds: Ints
) -> Iterator[tuple[int, Ints, Distribution]]:
    every, family = Folds.of(folds), full.family
    assert isinstance(family, Joint)
    for beta, repeat, label in zip(fit_folds(basis, full, every).betas, *every, strict=True):
        if not np.isfinite(beta).all():
            continue
        fold, rows = _Fold(family.base, beta, int(repeat), int(label)), np.flatnonzero(folds[repeat] == label)
        with np.errstate(all="ignore"):
            root = (
                Deviance(replace(basis, blocks=basis.blocks.map(fold.kept)), family)
                .expand(beta)
                .information.inverse_root()
            )
            if root is None:
                continue
            *inputs, spread = gathered(
                basis.blocks.map(fold.held), partial(_inputs_and_spread, family, beta, root)
            )
        n = design.n - len(rows)
        yield int(repeat), rows, jointly_estimated(family, inputs, spread, 1.0, max(n - len(beta), 1) / n)


def _inputs_and_spread(family: Joint, beta: Floats, root: Root, block: Block) -> Floats:
    """The inputs hold any precision weights."""
    inputs = inputs_of(family, beta, block)
    widths = [matrix.width for matrix, _ in parts_of(block, beta[family.free_shapes :])]
    [gradients] = in_parameters(family, block.matrix.columns(), family.mean_slopes(inputs)[None], widths)
    return np.array(np.broadcast_arrays(*inputs, root.of(gradients.T).std_errors()))


class _Fold(NamedTuple):
    family: GlmFamily
    beta: Floats
    repeat: int
    label: int

    def _holds(self, block: Block) -> Bools:
        assert block.folds is not None
        return block.folds[self.repeat] == self.label

    def held(self, block: Block) -> Block:
        return replace(block, folds=None).take(np.flatnonzero(self._holds(block)))

    def kept(self, block: Block) -> Block:
        return replace(block, weights=block.weigh(1.0 - self._holds(block)))

    def training(self, basis: Basis, full: Solution) -> tuple[Gram, float]:
        """The expected information and Pearson's chi-square. Least squares needs only the held-out rows."""
        if not self.family.is_least_squares:
            return basis.blocks.reduce(lambda block: self._sums(block, ~self._holds(block)))
        information, pearson = basis.blocks.reduce(lambda block: self._sums(self.held(block), True))
        move = self.beta - full.beta
        total = full.deviance + float(full.information.times(move) @ move)
        return full.information - information, total - pearson

    def _sums(self, block: Block, is_counted: Bools | bool) -> tuple[Gram, float]:
        eta = block.eta(self.beta)
        mean, weights = self.family.mean([eta]), block.unit_weights * is_counted
        squares = (block.y - mean) ** 2 / np.maximum(self.family.variance(mean), TINY)
        information = np.where(weights > 0, weights * self.family.information_at(eta), 0)
        return block.matrix.gram(information), float(weights @ np.where(weights > 0, squares, 0))
