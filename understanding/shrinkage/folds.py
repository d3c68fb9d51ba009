"""Every fold's fits from one design matrix. A fold's moments are those of all rows less its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.cores import in_threads
from understanding.data.columns import Factor
from understanding.data.dataset import Dataset
from understanding.design import Design
from understanding.forecasting.folds import FoldForecast, held_out_part
from understanding.linalg.blocks import Block, LocalBlocks
from understanding.model import Model, Shortcut
from understanding.shrinkage.standardising import Moments
from understanding.shrinkage.training import Training

# A fold that keeps less than this share of a column's squares has its moments summed afresh.
_LEAST_SHARE = 1e-3
_MOST_CELLS = 20_000_000
_WIDE_FOR_THREADS = 80

# A fold's coefficients, NaN if it must be refitted; and what gives its distributions, if they are wanted.
type FitFold = Callable[[Training], tuple[Floats, FoldForecast | None]]


@dataclass(frozen=True, eq=False)
class FoldFits:
    """`folds` is repeats by rows. `first` holds the moments of the first repeat's folds, if they gave the total."""

    model: Model
    design: Design
    block: Block
    folds: Ints
    whole: Training
    first: dict[int, Moments]

    @classmethod
    def of(cls, model: Model, data: Dataset, folds: Ints) -> FoldFits:
        design = model.design(data)
        block = design.batch.block(folds)
        blocks, first = LocalBlocks.of(block), {}
        whole = Training.on(design, blocks)
        if (
            whole.is_least_squares
            and not (whole.is_wide or whole.has_many_levels)
            and (folds.max() + 2.0) * whole.width**2 < _MOST_CELLS
        ):
            first = blocks.reduce(by_fold, join_by_fold)
            total, *others = first.values()
            for part in others:
                total = total.joined(part)
            whole = replace(whole, known=total)
        return cls(model, design, block, folds, whole, first)

    @property
    def shares_design(self) -> bool:
        """Knots and bases that a term learns change the penalty's meaning, even where they keep the span."""
        return not (self.design.encoding.evaluate.memory or self.design.target.evaluate.memory)

    def shortcut(self, fit: FitFold) -> Shortcut | None:
        """A fold that needs a design of its own is left to be refitted."""
        if not self.shares_design:
            return None
        solved, parts = [], []
        for repeat, test in self._tests():
            if self._keeps_levels(test):
                coefficients, forecast = fit(self._training(test, self._own_moments(repeat, test)))
                solved.append(_Fold(repeat, test, coefficients[None], None, None))
                if forecast is not None:
                    parts.append(held_out_part(forecast, self.design.batch, repeat, test))
        return Shortcut("one design", Solved(self, solved).predicted(slice(1))[0], parts=parts or None)

    def solve(self, coefficients: Callable[[Training], Floats]) -> Solved:
        """Each fold's `coefficients`, settings by columns."""

        def solved(held_out: tuple[int, Ints]) -> _Fold:
            repeat, test = held_out
            if not (self.shares_design and self._keeps_levels(test)):
                design = self.model.design(self.design.data.take(self._others(test), resampled=True))
                return _Fold(repeat, test, coefficients(Training.of(design)), None, design)
            own = self._own_moments(repeat, test)
            found = coefficients(self._training(test, own))
            # Leaving one row out of a wide design must not keep a matrix for every row.
            return _Fold(repeat, test, found, own if len(test) > self.whole.width else None, None)

        # From moments, a fold needs no copy of the rows, and its time goes to algebra that releases the interpreter.
        is_shared = self.first and self.shares_design and self.whole.width >= _WIDE_FOR_THREADS
        return Solved(
            self, in_threads(solved, list(self._tests())) if is_shared else list(map(solved, self._tests()))
        )

    def _tests(self) -> Iterator[tuple[int, Ints]]:
        for repeat, labels in enumerate(self.folds):
            yield from ((repeat, rows) for label, rows in _grouped(labels) if label >= 0)

    def _others(self, test: Ints) -> Ints:
        return np.delete(np.arange(self.design.n), test)

    def _cases_beside(self, test: Ints) -> int:
        counts = self.design.counts
        return self.design.cases - (len(test) if counts is None else round(counts[test].sum()))

    def _keeps_levels(self, test: Ints) -> bool:
        design, counts = self.design, self.design.counts
        if design.target.classes and design.y[test].sum() == design.y.sum():
            return False
        if design.target.classes and (1 - design.y[test]).sum() == (1 - design.y).sum():
            return False
        for name, levels in design.encoding.factors.items():
            factor = design.predictors.values[name]
            assert isinstance(factor, Factor)
            held = np.bincount(
                factor.codes[test], None if counts is None else counts[test], len(levels.counts)
            )
            if (held == levels.counts).any():
                return False
        return True

    def _own_moments(self, repeat: int, test: Ints) -> Moments | None:
        whole = self.whole
        if not whole.is_least_squares or whole.has_many_levels or whole.width >= self._cases_beside(test):
            return None
        if self.first and not repeat:
            return self.first[int(self.folds[0, test[0]])]
        return Moments.of(self.block.take(test))

    def _training(self, test: Ints, own: Moments | None) -> Training:
        known = None if own is None else remaining(self.whole.moments, own)

        def rows() -> LocalBlocks:
            return LocalBlocks.of(replace(self.block, folds=None).take(self._others(test)))

        return replace(self.whole, rows=rows, n=self._cases_beside(test), known=known)


class _Fold(NamedTuple):
    """`own` are the moments of the held-out rows. `design` is there if the fold cannot use the shared one."""

    repeat: int
    test: Ints
    coefficients: Floats
    own: Moments | None
    design: Design | None


@dataclass(frozen=True, eq=False)
class Solved:
    fits: FoldFits
    folds: list[_Fold]

    def predicted(self, settings: slice) -> Floats:
        """Settings by repeats by rows, in the response's own units."""
        count = len(self.folds[0].coefficients[settings]) if self.folds else 1
        predicted = np.full((count, *self.fits.folds.shape), np.nan)
        with np.errstate(all="ignore"):
            for fold in self.folds:
                predicted[:, fold.repeat, fold.test] = self._means(fold, fold.coefficients[settings])
        return predicted

    def _means(self, fold: _Fold, coefficients: Floats) -> Floats:
        fits, design = self.fits, fold.design or self.fits.design
        if fold.design is None:
            held = fits.block.take(fold.test)
        else:
            new = design.encoding.apply(fits.design.data.take(fold.test, resampled=True), "average")
            held = Block(new.compact(), fits.design.y[fold.test], None, new.offset)
        means, transform = fits.whole.family.mean([held.eta(coefficients)]), design.target.transform
        if transform is None:
            return means
        if transform.back != "mean":
            return transform.invert(means)
        if fold.design is None:
            rows, weights = fits.block, design.unit_weights.copy()
            weights[fold.test] = 0
        else:
            rows, weights = design.batch.block(), design.unit_weights
        residuals = np.where(weights > 0, rows.y - rows.eta(coefficients), 0)
        return transform.restore(
            means, (transform.smear_terms(residuals) @ weights / weights.sum())[..., None]
        )

    def squared_errors(self) -> Floats | None:
        """Settings by folds: the held-out weighted sums of squared errors, if the folds' moments give them."""
        if self.fits.design.target.transform is not None:
            return None
        errors = []
        for fold in self.folds:
            if fold.own is None:
                return None
            residual = np.column_stack([-fold.coefficients, np.ones(len(fold.coefficients))])
            spread = np.vecdot(residual @ fold.own.scatter, residual)
            if (spread < 1e-7 * residual**2 @ fold.own.squares).any():
                # The fit is so close that cancellation leaves few digits of its error.
                return None
            errors.append(spread + fold.own.weight * (residual @ fold.own.mean) ** 2)
        return np.array(errors).T


def remaining(whole: Moments, own: Moments) -> Moments | None:
    """The moments of a fold's training rows, unless subtraction would leave too few of their digits."""
    if own.weight >= (1 - _LEAST_SHARE) * whole.weight:
        return None
    rest = whole.without(own)
    return rest if (rest.squares >= _LEAST_SHARE * whole.squares).all() else None


def _grouped(labels: Ints) -> Iterator[tuple[int, Ints]]:
    order = np.argsort(labels, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield int(labels[rows[0]]), rows


def by_fold(block: Block, repeat: int = 0) -> dict[int, Moments]:
    assert block.folds is not None
    # Rows are gathered once, since each fold's own gathering would read the whole block again.
    groups = dict(_grouped(block.folds[repeat]))
    ordered = block.take(np.concatenate(list(groups.values())))
    spans = pairwise(np.cumsum([0, *map(len, groups.values())]))
    return {label: Moments.of(ordered.take(slice(*span))) for label, span in zip(groups, spans, strict=True)}


def join_by_fold(first: dict[int, Moments], second: dict[int, Moments]) -> dict[int, Moments]:
    return first | {
        label: first[label].joined(part) if label in first else part for label, part in second.items()
    }
