"""Rows in memory, coded for a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from understanding.arrays import Bools, Floats, Ints, add
from understanding.data.columns import as_numbers
from understanding.data.dataset import Dataset
from understanding.design.response import Response
from understanding.distributions.likelihood import Observed
from understanding.errors import DataError, OptionError
from understanding.formula import Predictors
from understanding.linalg.blocks import Block, LocalBlocks


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete rows: all of a table, or a run of one partition. `weights` include the trials, if there are either.

    As a source of rows it is the case of a single partition.
    """

    data: Dataset
    predictors: Predictors
    response: Response
    weights: Floats | None

    in_memory = True

    @property
    def n(self) -> int:
        return len(self.data)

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
    def observed(self) -> Observed:
        """A proportion without trials of its own takes its weights as those."""
        target, trials = self.response.target, self.response.trials
        if trials is None:
            trials = (
                self.unit_weights if target.outcome == "event" and not target.classes else np.ones(self.n)
            )
        return Observed(self.y, self.unit_weights, trials)

    def take(self, rows: Ints, data: Dataset | None = None) -> Batch:
        """Some rows under the same coding. `data` are those rows, if they have been taken already."""
        response = self.response
        trials, weights = (None if part is None else part[rows] for part in (response.trials, self.weights))
        return Batch(
            self.data.take(rows) if data is None else data,
            self.predictors.take(rows),
            replace(response, y=response.y[rows], observed=response.observed[rows], trials=trials),
            weights,
        )

    def block(self, folds: Ints | None = None) -> Block:
        return Block(self.predictors.compact(), self.y, self.weights, self.offset, folds)

    def whole(self) -> Batch:
        return self

    def reduce[Part](
        self, part: Callable[[Batch], Part], combine: Callable[[Part, Part], Part] = add
    ) -> Part:
        return part(self)

    def blocks(self, folds: Ints | None = None) -> LocalBlocks:
        return LocalBlocks.of(self.block(folds))

    def folds_of(self, folds: Ints, batch: Batch) -> Ints:
        return folds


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


def unusable_rows(
    data: Dataset, columns: Sequence[str], weights: str | None = None, groups: str | None = None
) -> dict[str, Bools]:
    """The rows that lack any of these columns or have no weight, by reason."""
    needed = [*columns, *(name for name in (weights, groups) if name is not None)]
    reasons = {f"missing {name}": mask for name, mask in data.missing(needed).items()}
    if (values := read_weights(data, weights)) is not None:
        reasons[f"with zero weight in {weights}"] = values == 0
    return reasons
