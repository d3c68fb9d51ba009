"""What the optimiser works on: a deviance with its derivatives, as sums over blocks of rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.distributions.likelihood import Derivatives, Inputs, Likelihood, Pairs
from understanding.linalg.blocks import Block
from understanding.linalg.conditioning import Basis
from understanding.linalg.gram import Gram, Triangular
from understanding.linalg.matrix import Dense, DesignMatrix
from understanding.linalg.stacked import Stacked
from understanding.tolerances import TINY

_MOST_WORK_BY_ROOTS = 2e8


class Expansion(NamedTuple):
    """At some parameters: the `deviance`, and the `gradient` and `information` of the log-likelihood.

    `squares` sums the rows' squared scores, which says how large a gradient chance alone would give.
    """

    deviance: float
    gradient: Floats
    information: Gram
    squares: float

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.deviance + self.gradient.sum())) and self.information.is_finite

    def penalised(self, penalty: Gram | None, beta: Floats) -> Expansion:
        """With beta' penalty beta added to the deviance."""
        if penalty is None:
            return self
        pull = penalty.times(beta)
        return Expansion(
            self.deviance + float(pull @ beta), self.gradient - pull, self.information + penalty, self.squares
        )


class Objective(ABC):
    """A function to maximise, given as minus twice itself."""

    @property
    def unitless(self) -> bool:
        """Whether a change of 1 in a linear predictor means the same whatever the response's units."""
        return True

    @property
    def has_expected(self) -> bool:
        """Whether `expand` has a second, positive definite information to offer where the observed one is not."""
        return False

    @property
    @abstractmethod
    def metric(self) -> Gram:
        """M, where step' M step is the mean square change in the linear predictors."""

    @abstractmethod
    def expand(self, beta: Floats, expected: bool = False) -> Expansion: ...

    def least_deviance(self, beta: Floats) -> float:
        """A lower bound, worth giving where it costs far less than `expand`."""
        return -np.inf

    def room(self, beta: Floats, step: Floats) -> float:
        """The multiple of the step at which the parameters become impossible."""
        return np.inf

    def size(self, step: Floats) -> float:
        return float(np.sqrt(abs(self.metric.times(step) @ step)))

    def scale(self, beta: Floats) -> float:
        """The size against which a step counts as small."""
        return max(self.size(beta), 1.0 if self.unitless else TINY)


@dataclass(frozen=True, eq=False)
class Deviance(Objective):
    """A family's deviance on a basis. The parameters are its free shapes, then each predictor's coefficients.

    The predictors share the basis's columns, or else are the family's `parts`, which have each their own.

    `rows` stands in for the family's own `derivatives`, and `is_free` lets means leave their range. With
    `by_roots` the information is never summed as cross-products, which is slower and keeps twice the digits.
    """

    basis: Basis
    family: Likelihood
    rows: Callable[[Floats, Inputs, bool], Derivatives] | None = None
    is_free: bool = False
    by_roots: bool = False

    @property
    def can_use_roots(self) -> bool:
        """Whether it does not yet, and could at a modest cost."""
        work = self.basis.n * self.family.predictors * len(self.metric) ** 2
        return not self.by_roots and not self.family.is_bounded and work <= _MOST_WORK_BY_ROOTS

    @property
    def is_confined(self) -> bool:
        return self.family.is_bounded and not self.is_free

    @property
    def unitless(self) -> bool:
        return self.family.link.unitless or self.family.unit is not None

    @cached_property
    def units(self) -> Floats:
        """For each coefficient, a typical change in its linear predictor."""
        units = np.ones(self.basis.rank * self.family.predictors)
        if self.family.unit is not None:
            matrix = self.basis.blocks.reduce(lambda block: block.matrix, lambda first, _: first)
            units[: matrix.widths[0] if isinstance(matrix, Stacked) else None] = self.family.unit
        return units

    @property
    def has_expected(self) -> bool:
        return not self.family.has_one_information

    @cached_property
    def metric(self) -> Gram:
        shapes, predictors = self.family.free_shapes, self.family.predictors
        metric = self.basis.gram * (1 / self.basis.total_weight)
        if predictors > 1:
            metric = Gram.of(for_each_predictor(predictors, metric.toarray()))
        elif self.family.parts:
            metric = Gram.of(metric.toarray() / np.outer(self.units, self.units))
        elif self.family.unit is not None:
            metric *= self.family.unit**-2
        return metric.bordered(np.eye(shapes), np.zeros((shapes, len(metric)))) if shapes else metric

    def expand(self, beta: Floats, expected: bool = False) -> Expansion:
        point = Expansion(
            *self.basis.blocks.reduce(
                partial(expansion_of, self.family, self.rows, self.by_roots, beta, expected)
            )
        )
        if isinstance(point.information, Triangular) and self.has_expected and not expected:
            return point._replace(information=self._observed(beta, point.information))
        return point

    def _observed(self, beta: Floats, expected: Triangular) -> Triangular:
        """A row's curvature may have no root. In units of the expected information, their sum loses no digits."""
        if len(beta) > self.basis.rank or (root := expected.inverse_root()) is None:
            return expected

        def part(block: Block) -> Floats:
            [(_, _, curvature)] = self.family.derivatives(block.y, [block.eta(beta)]).information
            columns = root.dense.T @ block.matrix.columns()
            return (columns * block.weigh(curvature)) @ columns.T

        try:
            lower = np.linalg.cholesky(self.basis.blocks.reduce(part))
        except np.linalg.LinAlgError:
            return expected
        return Triangular.of_rows(lower.T @ expected.triangle)

    def room(self, beta: Floats, step: Floats) -> float:
        return (
            self.basis.blocks.reduce(partial(_room, self.family, beta, step), min)
            if self.is_confined
            else np.inf
        )

    def least_deviance(self, beta: Floats) -> float:
        return self.deviance(beta) if self.family.predictors > 1 and self.rows is None else -np.inf

    def deviance(self, beta: Floats) -> float:
        """Infinite where a mean is impossible."""
        with np.errstate(all="ignore"):
            total = float(self.basis.blocks.reduce(partial(_deviance, self.family, beta)))
        return np.inf if np.isnan(total) else total


def for_each_predictor(predictors: int, matrix: Floats) -> Floats:
    """Copies of a matrix down the diagonal."""
    return np.kron(np.eye(predictors), matrix).astype(float, copy=False)


def inputs_of(family: Likelihood, beta: Floats, block: Block) -> Inputs:
    """The family's inputs on a block, for one vector of parameters or for a batch of them."""
    shapes, predictors = family.free_shapes, family.predictors
    if predictors == 1:
        constants = [beta[..., k : k + 1] for k in range(shapes)]
        return with_offsets(
            block, constants, [matrix.times(own) for matrix, own in parts_of(block, beta[..., shapes:])]
        )
    each = np.moveaxis(beta[..., shapes:].reshape(*beta.shape[:-1], predictors, -1), -2, 0)
    eta = block.eta(each)
    return [*(beta[..., k : k + 1] for k in range(shapes)), *eta] if shapes else eta  # type: ignore[return-value]


def parts_of(block: Block, coefficients: Floats) -> list[tuple[DesignMatrix, Floats]]:
    """The columns and the coefficients of each part."""
    matrix = block.matrix
    return matrix.split(coefficients) if isinstance(matrix, Stacked) else [(matrix, coefficients)]


def with_offsets(block: Block, shapes: Sequence[Floats], linear: Sequence[Floats]) -> Inputs:
    """The inputs, from the shapes and from new arrays for the linear predictors, of which the mean's is first."""
    inputs = [*shapes, *linear]
    if block.offset is not None:
        inputs[len(shapes)] += block.offset
    for position, shift in block.shifts:
        inputs[position] = inputs[position] + shift
    return inputs


def is_possible(family: Likelihood, inputs: Inputs) -> Bools | bool:
    """For each row, whether its mean lies strictly within the family's range."""
    low, high = family.bounds
    return (inputs[-1] > low) & (inputs[-1] < high) if family.is_bounded else True


def gradient_of(family: Likelihood, block: Block, scores: Sequence[Floats]) -> Floats:
    """From weighted scores in the inputs to the gradient in the parameters."""
    shapes = family.free_shapes
    if len(scores) == 1:
        return block.matrix.transposed_times(scores[0])
    sums = [score.sum(axis=-1, keepdims=True) for score in scores[:shapes]]
    if isinstance(block.matrix, Stacked):
        own = zip(block.matrix.parts, scores[shapes:], strict=True)
        return np.concatenate([*sums, *(matrix.transposed_times(score) for matrix, score in own)], axis=-1)
    return np.concatenate([*sums, *block.matrix.transposed_times(np.asarray(scores[shapes:]))], axis=-1)


def information_of(family: Likelihood, block: Block, pairs: Pairs, subsets: Bools | None = None) -> Gram:
    """From each row's information in the inputs to the total in the parameters; or a batch, for `subsets` of rows."""
    shapes, predictors, matrix = family.free_shapes, family.predictors, block.matrix
    if isinstance(matrix, Stacked):
        return _of_parts(shapes, block, list(pairs), subsets)
    batch, width = () if subsets is None else (len(subsets),), matrix.width
    corner, cross = np.zeros((*batch, shapes, shapes)), np.zeros((*batch, shapes, predictors, width))
    whole = np.zeros((*batch, predictors, width, predictors, width)) if predictors > 1 else None
    for a, b, values in pairs:
        weights = block.weigh(values)
        if b < shapes:
            corner[..., a, b] = corner[..., b, a] = weights.sum() if subsets is None else subsets @ weights
        elif a < shapes:
            cross[..., a, b - shapes, :] = matrix.transposed_times(
                weights if subsets is None else subsets * weights
            )
        else:
            gram = matrix.gram(weights) if subsets is None else matrix.grams(weights, subsets)
            if whole is not None:
                whole[..., a - shapes, :, b - shapes, :] = whole[..., b - shapes, :, a - shapes, :] = (
                    gram.toarray()
                )
    if whole is not None:
        gram = Gram.of(whole.reshape(*batch, predictors * width, predictors * width))
    return gram.bordered(corner, cross.reshape(*batch, shapes, predictors * width)) if shapes else gram


def _of_parts(shapes: int, block: Block, pairs: Pairs, subsets: Bools | None) -> Gram:
    if subsets is not None:
        own = [
            (block.take(rows), [(a, b, v[rows]) for a, b, v in pairs])
            for rows in map(np.flatnonzero, subsets)
        ]
        return Gram.stack([_of_parts(shapes, *each, None) for each in own])
    assert isinstance(block.matrix, Stacked)
    # A shape is a part with one constant column.
    constants = [Dense(np.ones((1, len(block.y))))] * shapes
    whole = replace(block.matrix, parts=[*constants, *block.matrix.parts])
    return whole.gram_by_parts({(a, b): block.weigh(values) for a, b, values in pairs})


def root_of(family: Likelihood, block: Block, vectors: Floats) -> Triangular:
    """`information_of`, from any number of vectors by inputs by rows, whose outer products add up to the pairs."""
    rows = in_parameters(family, block.matrix.columns(), vectors * np.sqrt(block.unit_weights))
    return Triangular.of_rows(np.hstack(list(rows)).T)


def in_parameters(family: Likelihood, columns: Floats, vectors: Floats, widths: Sequence[int] = ()) -> Floats:
    """From vectors by inputs by rows, to vectors by parameters by rows. `widths` are those of any parts."""
    shapes, vectors = family.free_shapes, np.nan_to_num(vectors, posinf=0, neginf=0)
    if family.parts:
        return np.concatenate(
            [vectors[:, :shapes], vectors[:, shapes:].repeat(widths, axis=1) * columns], axis=1
        )
    slopes = (vectors[:, shapes:, None] * columns).reshape(len(vectors), -1, vectors.shape[-1])
    return np.concatenate([vectors[:, :shapes], slopes], axis=1)


def expansion_of(
    family: Likelihood,
    rows: Callable[[Floats, Inputs, bool], Derivatives] | None,
    by_roots: bool,
    beta: Floats,
    expected: bool,
    block: Block,
) -> tuple[float, Floats, Gram, float]:
    inputs = inputs_of(family, beta, block)
    deviance, score, pairs = (rows or family.derivatives)(block.y, inputs, expected)
    scores = [block.weigh(each) for each in score]
    return (
        block.weigh(deviance).sum() if rows or np.all(is_possible(family, inputs)) else np.inf,
        gradient_of(family, block, scores),
        root_of(family, block, family.information_roots(block.y, inputs))
        if by_roots
        else information_of(family, block, pairs),
        sum(float(each @ each) for each in scores),
    )


def slope_of(family: Likelihood, beta: Floats, block: Block) -> tuple[float, Floats]:
    """The deviance and the gradient alone."""
    deviance, scores, _ = family.derivatives(block.y, inputs_of(family, beta, block))
    return float(block.weigh(deviance).sum()), gradient_of(
        family, block, [block.weigh(each) for each in scores]
    )


def _room(family: Likelihood, beta: Floats, step: Floats, block: Block) -> float:
    eta, move = inputs_of(family, beta, block)[-1], inputs_of(family, step, replace(block, offset=None))[-1]
    low, high = family.bounds
    return float(
        np.min(np.where(move < 0, eta - low, high - eta) / np.abs(move), where=move != 0, initial=np.inf)
    )


def _deviance(family: Likelihood, beta: Floats, block: Block) -> float:
    inputs = inputs_of(family, beta, block)
    return (
        block.weigh(family.deviance(block.y, inputs)).sum() if np.all(is_possible(family, inputs)) else np.inf
    )
