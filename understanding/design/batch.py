"""Rows in memory, coded for a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from understanding.arrays import Bools, Floats, Ints, add
from understanding.data.columns import as_numbers
from understanding.data.dataset import Dataset
from understanding.design.response import Response
from understanding.design.weights import read_weights, typical_weight
from understanding.distributions.likelihood import Observed
from understanding.errors import OptionError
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
    def counts(self) -> Floats | None:
        """How many cases each row stands for, if the weights are counts."""
        if self.weights is None or self.response.target.weights_are != "counts":
            return None
        return self.weights if self.response.trials is None else np.rint(self.weights / self.response.trials)

    def total(self, values: Floats) -> float:
        """The sum over cases of a value for each row."""
        return float(values.sum() if self.counts is None else self.counts @ values)

    @property
    def observed(self) -> Observed:
        """A proportion without trials of its own takes its weights as those."""
        target, trials = self.response.target, self.response.trials
        if trials is None:
            trials = (
                self.unit_weights if target.outcome == "event" and not target.classes else np.ones(self.n)
            )
        return Observed(self.y, self.unit_weights, trials, self.counts is not None)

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

    def rescaled(self, weights: str) -> Batch:
        scaled = as_numbers(self.data[weights], weights) / typical_weight(self.data, weights)
        return replace(self, weights=self.response.weighted(scaled))


def require_column_name(setting: str, name: object) -> None:
    if name is not None and not isinstance(name, str | int):
        raise OptionError(
            f"{setting}= takes a column's name, not a {type(name).__name__}. Add it to the data first."
        )


def unusable_rows(
    data: Dataset, columns: Sequence[str], weights: str | None = None, groups: str | None = None
) -> dict[str, Bools]:
    """The rows that lack any of these columns or have no weight, by reason."""
    needed = [*columns, *(name for name in (weights, groups) if name is not None)]
    reasons = {f"missing {name}": mask for name, mask in data.missing(needed).items()}
    if (values := read_weights(data, weights)) is not None:
        reasons[f"with zero weight in {weights}"] = values == 0
    return reasons
