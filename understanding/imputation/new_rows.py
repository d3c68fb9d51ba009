"""Values for the gaps of rows that are to be predicted. They come from the other predictors, never the response."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from understanding.arrays import Bools, Floats, Ints
from understanding.data.columns import Column, Factor, as_factor, as_numbers, missing
from understanding.data.dataset import Dataset
from understanding.formula import Formula
from understanding.imputation.columns import MOST_LEVELS
from understanding.imputation.roles import imputable, is_factor
from understanding.linalg.root import shortened

_SHARES = (np.arange(50) + 0.5) / 50
_MOST_ROWS = 100_000
_RIDGE = 1e-4
# A sum of standardised numbers is nearly constant below this variance. A number takes part in it from this loading.
_CONSTANT, _LOADING = 1e-3, 0.05


@dataclass(frozen=True, eq=False)
class Margin:
    """One column's distribution: `levels` with their shares as `values`, or no levels and some quantiles."""

    name: str
    levels: tuple[Hashable, ...]
    values: Floats
    is_text: bool

    @classmethod
    def of(cls, name: str, columns: Sequence[Column], as_levels: bool) -> Margin:
        first = columns[0]
        if not as_levels and len(np.unique(np.asarray(first))) > 2:
            return cls(name, (), np.quantile(np.concatenate(columns), _SHARES), False)  # type: ignore[arg-type]
        levels = as_factor(first).trimmed().levels
        counts = sum(as_factor(column).recoded(levels).counts()[: len(levels)] for column in columns)
        return cls(name, levels, np.asarray(counts) / np.sum(counts), isinstance(first, Factor))

    @property
    def width(self) -> int:
        return 1 if not self.levels else len(self.levels) * (len(self.levels) <= MOST_LEVELS)

    def features(self, column: Column) -> Floats:
        """A number's normal score, or a factor's indicators. An unseen level is the average one."""
        if self.levels:
            codes = as_factor(column).recoded(self.levels).codes[:, None]
            own = codes == np.arange(self.width)
            return np.where(codes == len(self.levels), self.values[: self.width], own)
        distinct, inverse = np.unique(self.values, return_inverse=True)
        scores = np.bincount(inverse, ndtri(_SHARES)) / np.bincount(inverse)
        return np.interp(as_numbers(column, self.name), distinct, scores)[:, None]

    def drawn(self, means: Floats, variance: Floats, shares: Floats) -> Column:
        """The value at each share of the distribution that has these expected features."""
        if not self.levels:
            scores = means[:, 0] + np.sqrt(max(variance[0, 0], 0)) * ndtri(shares)
            return np.interp(ndtr(scores), _SHARES, self.values)
        if self.width:
            totals = np.cumsum(np.maximum(means, 1e-9), axis=1)
            codes = (totals[:, :-1] < shares[:, None] * totals[:, -1:]).sum(axis=1)
        else:
            codes = np.searchsorted(np.cumsum(self.values)[:-1], shares)
        return Factor(codes, self.levels) if self.is_text else np.array(self.levels, dtype=float)[codes]


@dataclass(frozen=True, eq=False)
class PredictorModel:
    """The predictors' `margins`, with the mean and covariance of their features: a Gaussian copula.

    A copula cannot keep a total equal to the sum of its parts, and their coefficients may be vast and opposed. So
    each row of `sums` holds the numbers' weights in a nearly constant sum, then its value and its variance.
    """

    margins: tuple[Margin, ...]
    mean: Floats
    covariance: Floats
    sums: Floats | None = None

    @classmethod
    def learn(cls, formula: Formula, tables: Sequence[Dataset]) -> PredictorModel:
        """From the completed training rows."""
        tables = tables[: _MOST_ROWS // len(tables[0]) + 1]
        margins = tuple(
            Margin.of(name, [table[name] for table in tables], is_factor(formula, tables[0], name))
            for name in imputable(formula)
        )
        features = np.vstack([features_by(margins, table) for table in tables])
        centred = features - features.mean(axis=0)
        numbers = np.vstack([_numbers(margins, table) for table in tables])
        return cls(margins, features.mean(axis=0), centred.T @ centred / len(centred), _sums(numbers))

    def completed(self, data: Dataset, draws: int, which: Ints) -> Dataset:
        """The rows, once for each of some of the `draws`, with their gaps filled.

        Every row takes the same Latin hypercube, so that its values do not depend on the other rows.
        """
        rng, copies = np.random.default_rng(0), np.tile(np.arange(len(data)), len(which))
        features, data = features_by(self.margins, data)[copies], data.take(copies)
        gaps = np.column_stack([missing(data[margin.name]) for margin in self.margins])
        is_drawn = gaps[:, [not margin.levels for margin in self.margins]]
        owners = np.repeat(np.arange(len(self.margins)), [margin.width for margin in self.margins])
        for position, margin in enumerate(self.margins):
            shares = np.repeat((rng.permutation(draws)[which] + 0.5) / draws, len(data) // len(which))
            if not len(rows := np.flatnonzero(gaps[:, position])):
                continue
            own = owners == position
            patterns, inverse = np.unique(gaps[rows], axis=0, return_inverse=True)
            places, drawn = [rows[inverse.ravel() == k] for k in range(len(patterns))], []
            for pattern, at in zip(patterns, places, strict=True):
                known = ~pattern[owners]
                shared = self.covariance[np.ix_(known, own)]
                slopes = np.linalg.solve(
                    self.covariance[np.ix_(known, known)] + _RIDGE * np.eye(known.sum()), shared
                )
                means = self.mean[own] + (features[np.ix_(at, known)] - self.mean[known]) @ slopes
                drawn.append(
                    margin.drawn(means, self.covariance[np.ix_(own, own)] - shared.T @ slopes, shares[at])
                )
                features[np.ix_(at, own)] = margin.features(drawn[-1])
            data = data.assign(
                {margin.name: _with(data[margin.name], margin.name, np.concatenate(places), drawn)}
            )
            gaps[:, position] = False
        return self._keeping_sums(data, is_drawn)

    def _keeping_sums(self, data: Dataset, is_drawn: Bools) -> Dataset:
        """Moves the drawn numbers as little as that takes."""
        if self.sums is None:
            return data
        margins, numbers = [own for own in self.margins if not own.levels], _numbers(self.margins, data)
        weights, totals, variances = self.sums[:, :-2], self.sums[:, -2], self.sums[:, -1]
        scales = np.array([own.values.std() or 1.0 for own in margins])
        loadings = np.where(np.abs(weights * scales) > _LOADING, weights * scales, 0)
        lows, is_free = np.array([own.values[0] for own in margins]), is_drawn.copy()
        for _ in margins:
            for pattern in np.unique(is_free, axis=0):
                at, free = (is_free == pattern).all(axis=1), loadings * pattern
                gain = np.linalg.pinv((weights * scales) @ free.T + np.diag(variances)).T @ free
                numbers[at] += (totals - numbers[at] @ weights.T) @ gain * scales
            # The formula may take a log or a root. Such a number is held, and the others make up the sum.
            if not (is_held := is_free & (numbers <= 0) & (lows >= 0)).any():
                break
            numbers, is_free = np.where(is_held, lows / 10, numbers), is_free & ~is_held
        return data.assign({own.name: numbers[:, k] for k, own in enumerate(margins) if is_drawn[:, k].any()})


def _numbers(margins: Sequence[Margin], data: Dataset) -> Floats:
    columns = [as_numbers(data[own.name], own.name) for own in margins if not own.levels]
    return np.column_stack([np.empty((len(data), 0)), *columns])


def _sums(numbers: Floats) -> Floats | None:
    if not 1 < numbers.shape[1] < len(numbers) / 2:
        return None
    means, scales = numbers.mean(axis=0), numbers.std(axis=0)
    _, sizes, axes = np.linalg.svd(shortened((numbers - means) / scales))
    variances = sizes**2 / len(numbers)
    table = np.column_stack([axes / scales, axes / scales @ means, variances])[variances < _CONSTANT]
    return table if len(table) else None


def features_by(margins: Sequence[Margin], data: Dataset) -> Floats:
    return np.hstack([np.empty((len(data), 0)), *(margin.features(data[margin.name]) for margin in margins)])


def _with(column: Column, name: str, rows: Ints, drawn: Sequence[Column]) -> Column:
    """The column with these values at these rows."""
    if not isinstance(first := drawn[0], Factor):
        values = as_numbers(column, name).copy()
        values[rows] = np.concatenate(drawn)  # type: ignore[arg-type]
        return values
    given = as_factor(column)
    known = given.recoded(first.levels)
    unseen = [given.levels[code] for code in np.unique(given.codes[known.codes == len(first.levels)])]
    factor = given.recoded((*first.levels, *unseen))
    codes = factor.codes.copy()
    codes[rows] = np.concatenate([as_factor(part).codes for part in drawn])
    return Factor(codes, factor.levels)
