"""A formula on its training rows: everything that an estimator starts from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.columns import as_numbers
from understanding.data.dataset import Dataset
from understanding.data.hashing import keys_of, mixed
from understanding.data.rows import Rows
from understanding.design.response import Response, Target
from understanding.errors import DataError, OptionError
from understanding.formula import Encoding, Formula, Predictors
from understanding.solvers.objective import Block, Blocks, LocalBlocks, add


class Extent(NamedTuple):
    """The response's least and greatest value, the total weight, and the weighted sum."""

    low: float
    high: float
    weight: float
    total: float

    @classmethod
    def of(cls, rows: Design) -> Extent:
        return cls(rows.y.min(), rows.y.max(), rows.unit_weights.sum(), float(rows.unit_weights @ rows.y))

    def joined(self, other: Extent) -> Extent:
        return Extent(min(self.low, other.low), max(self.high, other.high), *add(self[2:], other[2:]))


@dataclass(frozen=True, eq=False)
class Design:
    """`data` holds the complete rows. `weights` include the trials, and are None when there are neither."""

    data: Dataset
    rows: Rows
    predictors: Predictors
    response: Response
    weights: Floats | None

    in_memory: ClassVar[bool] = True

    @property
    def n(self) -> int:
        return len(self.data)

    @property
    def encoding(self) -> Encoding:
        return self.predictors.encoding

    @property
    def formula(self) -> Formula:
        return self.encoding.formula

    @property
    def target(self) -> Target:
        return self.response.target

    @property
    def y(self) -> Floats:
        return self.response.y

    @property
    def offset(self) -> Floats | None:
        return self.predictors.offset

    @property
    def unit_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(self.n) if self.weights is None else self.weights

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.rows.notes, *self.encoding.notes, *self.target.notes)

    def matrix(self) -> Floats:
        """A new design matrix, which the caller may change. The intercept, if any, is its first column."""
        return self.predictors.matrix()

    def block(self, folds: Ints | None = None) -> Block:
        return Block(self.matrix().T, self.y, self.weights, self.offset, folds)

    def blocks(self, folds: Ints | None = None) -> Blocks:
        """What a solver sums over."""
        return LocalBlocks.of(self.block(folds))

    def reduce[Part](
        self, part: Callable[[Design], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        """Combine what `part` makes of the design on each run of rows. In memory, all rows are one run."""
        return part(self)

    @cached_property
    def extent(self) -> Extent:
        return self.reduce(Extent.of, Extent.joined)

    @cached_property
    def tied_at_least(self) -> int:
        """How many rows have the least value of the response, in its own units."""
        least = self.reduce(lambda rows: rows.response.observed.min(), min)
        return int(self.reduce(lambda rows: (rows.response.observed == least).sum()))

    def shares(self, other: Design, values: Callable[[Design], Floats]) -> bool:
        """Whether two designs have the same `values` for their rows. Partitions are compared by a sum of hashes."""
        if self.in_memory and other.in_memory:
            return np.array_equal(values(self), values(other))
        first, second = (
            design.reduce(lambda rows: int(mixed(keys_of(values(rows))).sum())) for design in (self, other)
        )
        return first % 2**64 == second % 2**64

    def smear(self, residuals: Floats) -> Floats:
        """What `Transform.restore` needs of the residuals on the formula's scale."""
        return self.smear_of(lambda _: residuals)

    def smear_of(self, residuals: Callable[[Design], Floats]) -> Floats:
        if (transform := self.target.transform) is None:
            return np.empty(0)
        sums, weight = self.reduce(
            lambda rows: (transform.smear_terms(residuals(rows)) @ rows.unit_weights, rows.unit_weights.sum())
        )
        return sums / weight


def require_column_name(setting: str, name: object) -> None:
    if name is not None and not isinstance(name, str | int):
        raise OptionError(
            f"{setting}= takes a column's name, not a {type(name).__name__}. Add it to the data first."
        )


def read_weights(data: Dataset, name: str | None) -> Floats | None:
    if name is None:
        return None
    weights = as_numbers(data[name], f"The weights column {name!r}")
    if (faulty := (weights < 0) | np.isinf(weights)).any():
        raise DataError(
            f"Weights must be finite and not negative, but {name!r} is {weights[faulty][0]:g} at {data.locate(faulty)}."
        )
    return weights
