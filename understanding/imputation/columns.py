"""A column with gaps: the values that it shows, and how it enters the regressions that impute the others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, Factor, as_factor, missing
from understanding.data.dataset import Dataset
from understanding.errors import DataError

# A factor with more levels enters other regressions through its groups' means, and cannot be imputed itself.
MOST_LEVELS = 50
_FEWEST_SEEN, SCREENED_ROWS = 3, 300
# A number is taken as discrete if one value has this share of its rows, and fewer than that have a value of their own.
_TIED = 0.05
# Whole numbers over a shorter range may be a rating scale.
_LONGEST_SCALE = 7


def features_of(column: Column) -> Floats:
    """Rows by columns: a factor's indicators, or standardised numbers."""
    if isinstance(column, Factor):
        return 1.0 * (column.codes[:, None] == np.flatnonzero(column.counts())[1:])
    values = np.asarray(column, dtype=float).reshape(len(column), -1)
    spread = values.std(axis=0)
    return ((values - values.mean(axis=0)) / np.where(spread > 0, spread, 1))[:, spread > 0]


def few_valued(data: Dataset, most: Mapping[str, int]) -> dict[str, Factor]:
    """As factors, the columns that have at least two values and no more than their `most`."""
    first = np.arange(min(len(data), SCREENED_ROWS))
    factors = {
        name: as_factor(data[name]).trimmed()
        for name in most
        if np.count_nonzero(as_factor(data[name][first]).counts()) <= most[name]
    }
    return {name: factor for name, factor in factors.items() if 1 < len(factor.levels) <= most[name]}


@dataclass(frozen=True, eq=False)
class Incomplete(ABC):
    """Imputed values are floats, whose meaning is the subclass's. Any axes before the last are a batch of chains.

    `units` number the groups of a column that has one value in each.
    """

    name: str
    column: Column
    units: Ints | None = None

    def __post_init__(self) -> None:
        if len(self.seen) < _FEWEST_SEEN:
            raise DataError(
                f"{self.name} has a value in only {len(self.seen)} of {len(self.column):,} rows, which is too few to "
                "impute the rest. Leave it out."
            )

    @cached_property
    def gaps(self) -> Ints:
        return np.flatnonzero(missing(self.column))

    @cached_property
    def seen(self) -> Ints:
        return np.flatnonzero(~missing(self.column))

    @property
    @abstractmethod
    def values(self) -> Floats:
        """Those of the rows that are `seen`."""

    @abstractmethod
    def features(self, values: Floats) -> Floats:
        """With a further axis, of its columns in a regression."""

    @abstractmethod
    def as_column(self, values: Floats) -> Column: ...

    def score(self, values: Floats) -> Floats:
        """What predictive mean matching predicts."""
        return self.features(values)[..., 0]

    def shifted(self, values: Floats, shifts: Floats) -> Floats:
        """With their scores moved, if there is anything between one value and the next."""
        return values

    @property
    def classes(self) -> int:
        """How many values it can take, if they are levels."""
        return 0

    @property
    def is_discrete(self) -> bool:
        return True

    @property
    def is_nominal(self) -> bool:
        """Whether no one score can order its values."""
        return False

    def every(self, imputed: Floats) -> Floats:
        """A value for each row."""
        values = np.empty(len(self.column))
        values[self.seen], values[self.gaps] = self.values, imputed
        return values

    def filled(self, imputed: Floats) -> Column:
        return self.as_column(self.every(imputed))


@dataclass(frozen=True, eq=False)
class Number(Incomplete):
    """A numeric column, which is modelled on the scale of its logarithm if it `is_log`.

    One that `has_both` scales predicts other columns by both. Values that are not a donor's stay within `bounds`.
    """

    bounds: tuple[float, float] = (-np.inf, np.inf)
    is_log: bool = False
    has_both: bool = False

    @cached_property
    def values(self) -> Floats:
        return np.asarray(self.column, dtype=float)[self.seen]

    def _on_scales(self, values: Floats) -> Floats:
        if not (self.is_log or self.has_both):
            return values[..., None]
        logs = np.log(values if self.is_log else np.maximum(values, self.values.min() / 2))
        return np.stack(([logs, values] if self.is_log else [values, logs])[: 1 + self.has_both], axis=-1)

    @cached_property
    def _scale(self) -> tuple[Floats, Floats]:
        values = self._on_scales(self.values)
        return values.mean(axis=0), values.std(axis=0)

    def features(self, values: Floats) -> Floats:
        centre, spread = self._scale
        return (self._on_scales(values) - centre) / spread

    @cached_property
    def _spread(self) -> float:
        return float(self.values.std())

    def score(self, values: Floats) -> Floats:
        """Never a logarithm, which a large response would send too far."""
        return (values - self.values.mean()) / self._spread

    def shifted(self, values: Floats, shifts: Floats) -> Floats:
        values, far = values.copy(), shifts != 0
        values[far] = self.nearest(values[far] + shifts[far] * self._spread)
        return values

    def from_feature(self, first: Floats) -> Floats:
        values = first * self._scale[1][0] + self._scale[0][0]
        return self.nearest(np.exp(values) if self.is_log else values)

    def nearest(self, values: Floats) -> Floats:
        """That the column can take."""
        values = np.clip(values, *self.bounds)
        if (support := self._support) is not None:
            seen = support[np.searchsorted((support[1:] + support[:-1]) / 2, values)]
            return np.where(values > support[-1], np.rint(values), seen) if self._has_tail else seen
        values = np.rint(values) if self._is_whole else values
        return np.where(values > 0, values, self.values.min()) if self.is_log else values

    @property
    def is_discrete(self) -> bool:
        return self._support is not None

    @cached_property
    def _is_whole(self) -> bool:
        return not (self.values % 1).any()

    @cached_property
    def _has_tail(self) -> bool:
        """Whether it is a count that thins out, so that the largest value seen is no limit."""
        is_rare = np.sum(self.values == self.values.max()) <= 2
        return bool(self._is_whole and is_rare and np.ptp(self.values) >= _LONGEST_SCALE)

    @cached_property
    def _support(self) -> Floats | None:
        distinct, counts = np.unique(self.values, return_counts=True)
        return distinct if counts.max() > _TIED * len(self.values) > (counts == 1).sum() else None

    def as_column(self, values: Floats) -> Column:
        return values


@dataclass(frozen=True, eq=False)
class Levels(Incomplete):
    """A factor, or a number that serves as one. A value is a position among the levels that occur."""

    @cached_property
    def _factor(self) -> Factor:
        return as_factor(self.column[self.seen]).trimmed()

    @cached_property
    def values(self) -> Floats:
        return self._factor.codes.astype(float)

    @property
    def classes(self) -> int:
        return len(self._factor.levels)

    @property
    def is_nominal(self) -> bool:
        return self.classes > 2 and not self._factor.ordered

    def features(self, values: Floats) -> Floats:
        return 1.0 * (values[..., None] == np.arange(1, self.classes))

    def score(self, values: Floats) -> Floats:
        return values

    def as_column(self, values: Floats) -> Column:
        codes = values.astype(np.intp)
        if isinstance(self.column, Factor):
            return replace(self._factor, codes=codes)
        return np.array(self._factor.levels, dtype=float)[codes]


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome(Incomplete):
    """The response. A value is a donor's position among the rows that are seen, whose features are in `table`."""

    table: Floats

    @cached_property
    def values(self) -> Floats:
        return np.arange(len(self.seen), dtype=float)

    def features(self, values: Floats) -> Floats:
        return self.table[values.astype(np.intp)]

    def as_column(self, values: Floats) -> Column:
        return self.column[self.seen[values.astype(np.intp)]]
