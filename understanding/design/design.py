"""A formula on its training rows: a coding that is plain data, and a source of rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Protocol

import numpy as np

from understanding.arrays import Floats, Ints, add
from understanding.cores import reserved_threads
from understanding.data.dataset import Dataset
from understanding.data.hashing import keys_of, mixed
from understanding.data.rows import Rows
from understanding.design.batch import Batch
from understanding.design.response import Response, Target
from understanding.design.weights import typical_weight
from understanding.distributions.glm import GlmFamily
from understanding.distributions.lifetimes import Spells
from understanding.errors import DataError
from understanding.formula import Encoding, Formula, Predictors
from understanding.linalg.blocks import Blocks, LocalBlocks
from understanding.linalg.matrix import Dense

_TALL, _NARROW = 30_000, 500


class Source(Protocol):
    """Where a design's rows are: a `Batch` in memory, the partitions of a Dask DataFrame, or nowhere any more."""

    @property
    def in_memory(self) -> bool: ...

    def whole(self) -> Batch:
        """All rows at once, or an error that says why not."""

    def reduce[Part](
        self, part: Callable[[Batch], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        """Combine, in order, what `part` makes of each run of rows."""

    def blocks(self, folds: Ints | None = None) -> Blocks:
        """What a solver sums over. `folds` is repeats by the source's own units: rows, or buckets of them."""

    def folds_of(self, folds: Ints, batch: Batch) -> Ints:
        """Repeats by the rows of one run."""

    def rescaled(self, weights: str) -> Source:
        """With the weights of this column divided by their mean."""


class NeedsRows(DataError):
    """The training rows were asked of a fit that has let go of them."""


class NoRows:
    """The source of a fit that has let go of its training rows."""

    in_memory = False

    def whole(self, *_: Any, **__: Any) -> NoReturn:
        raise NeedsRows("This needs the training rows, and the fit no longer has them. Fit the model again.")

    reduce = blocks = folds_of = rescaled = whole


class Extent(NamedTuple):
    """The response's least and greatest value, the total weight, and the weighted sum."""

    low: float
    high: float
    weight: float
    total: float

    @classmethod
    def of(cls, rows: Batch) -> Extent:
        y = Spells.of(rows.y).stop if rows.response.target.outcome == "survival" else rows.y
        if rows.weights is None:
            return cls(y.min(), y.max(), float(len(y)), float(y.sum()))
        return cls(y.min(), y.max(), rows.weights.sum(), float(rows.weights @ y))

    def joined(self, other: Extent) -> Extent:
        return Extent(min(self.low, other.low), max(self.high, other.high), *add(self[2:], other[2:]))


@dataclass(frozen=True, eq=False)
class Design:
    """`encoding` and `target` are all that coding new rows takes, and `rows` accounts for the training rows.

    Whatever has a value for each row asks the `source` for all of them at once. Code that can do with sums uses
    `reduce` or `blocks`, and so serves partitions too.
    """

    encoding: Encoding
    target: Target
    rows: Rows
    source: Source

    @classmethod
    def of(cls, batch: Batch, rows: Rows) -> Design:
        return cls(batch.predictors.encoding, batch.response.target, rows, batch)

    def having(self, **changes: Any) -> Design:
        """The design with other `data`, `predictors`, `response` or `weights` for the same rows."""
        return Design.of(replace(self.batch, **changes), self.rows)

    def without_rows(self) -> Design:
        return Design(self.encoding, self.target, replace(self.rows, _kept=None, cases=self.cases), NoRows())

    @property
    def n(self) -> int:
        return self.source.n if isinstance(self.source, Batch) else self.rows.usable

    @cached_property
    def cases(self) -> int:
        """The sample size: `n`, or the sum of the weights if they are counts."""
        if not self.has_rows:
            return self.rows.cases or self.n
        is_counted = self.target.weights_are == "counts"
        return round(self.reduce(lambda rows: rows.total(np.ones(rows.n)))) if is_counted else self.n

    @property
    def counts(self) -> Floats | None:
        return self.batch.counts

    def case_weight(self, weights: str | None) -> float:
        """The weight that counts as one case: 1, unless these are sampling weights on their own scale."""
        if self.target.weights_are != "sampling" or weights is None:
            return 1.0
        if not self.in_memory:
            return self.extent.weight / self.n
        return typical_weight(self.data, weights) / self.batch.weight_unit

    def rescaled(self, weights: str | None) -> Design:
        """With sampling weights that average 1, for whatever reads their total as the sample size."""
        if self.target.weights_are != "sampling" or weights is None:
            return self
        return replace(self, source=self.source.rescaled(weights))

    @property
    def formula(self) -> Formula:
        return self.encoding.formula

    @property
    def resampled(self) -> bool:
        """Whether resampling chose the rows, so that no reader will see this fit."""
        return self.source.data.resampled if isinstance(self.source, Batch) else self.encoding.resampled

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.rows.notes, *self.encoding.notes, *self.target.notes)

    @property
    def in_memory(self) -> bool:
        return self.source.in_memory

    @property
    def has_rows(self) -> bool:
        return not isinstance(self.source, NoRows)

    @property
    def batch(self) -> Batch:
        return self.source.whole()

    @property
    def data(self) -> Dataset:
        return self.batch.data

    @property
    def predictors(self) -> Predictors:
        return self.batch.predictors

    @property
    def response(self) -> Response:
        return self.batch.response

    @property
    def y(self) -> Floats:
        return self.batch.y

    @property
    def offset(self) -> Floats | None:
        return self.batch.offset

    @property
    def weights(self) -> Floats | None:
        return self.batch.weights

    @property
    def unit_weights(self) -> Floats:
        return self.batch.unit_weights

    def matrix(self) -> Floats:
        """A new array with every entry, which the caller may change. The intercept, if any, is its first column."""
        return self.predictors.matrix()

    def blocks(self, folds: Ints | None = None) -> Blocks:
        return self.source.blocks(folds)

    def named_blocks(self) -> tuple[Blocks, tuple[str, ...]]:
        return self.blocks(), self.encoding.names

    def threads(self) -> AbstractContextManager[None]:
        """For work that is mostly passes over many rows, with small algebra between them."""
        is_tall = self.in_memory and self.n >= _TALL and self.encoding.width <= _NARROW
        return reserved_threads() if is_tall else nullcontext()

    def null_blocks(self) -> Blocks:
        """The blocks of the model with no terms, which cost none of the terms' columns."""
        width = int(self.formula.intercept)
        if isinstance(batch := self.source, Batch):
            return LocalBlocks.dense(np.ones((width, batch.n)), batch.y, batch.weights, batch.offset)
        return self.blocks().map(lambda block: replace(block, matrix=Dense(np.ones((width, len(block.y))))))

    def reduce[Part](
        self, part: Callable[[Batch], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        return self.source.reduce(part, combine)

    @cached_property
    def extent(self) -> Extent:
        return self.reduce(Extent.of, Extent.joined)

    @cached_property
    def tied_at_least(self) -> int:
        """How many rows have the least value of the response, in its own units."""
        least = self.reduce(lambda rows: rows.response.observed.min(), min)
        return int(self.reduce(lambda rows: rows.total(rows.response.observed == least)))

    def shares(self, other: Design, values: Callable[[Batch], Floats]) -> bool:
        """Whether two designs have the same `values` for their rows. Partitions are compared by a sum of hashes."""
        if self.in_memory and other.in_memory:
            return np.array_equal(values(self.batch), values(other.batch))
        first, second = (
            design.reduce(lambda rows: int(mixed(keys_of(values(rows))).sum())) for design in (self, other)
        )
        return first % 2**64 == second % 2**64

    @property
    def is_all_at_end(self) -> bool:
        """Whether the response is all zeros of a count, or all failures or all successes."""
        if not isinstance(family := self.target.family, GlmFamily):
            return False
        return self.extent.low == self.extent.high and self.extent.low in family.means

    def smear(self, residuals: Floats) -> Floats:
        """What `Transform.restore` needs of the residuals on the formula's scale."""
        return self.smear_of(lambda _: residuals)

    def smear_of(self, residuals: Callable[[Batch], Floats]) -> Floats:
        if (transform := self.target.transform) is None:
            return np.empty(0)
        sums, weight = self.reduce(
            lambda rows: (transform.smear_terms(residuals(rows)) @ rows.unit_weights, rows.unit_weights.sum())
        )
        return sums / weight
