"""Rows in memory, coded for a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from understanding.arrays import Bools, Floats, Ints, add
from understanding.data.columns import as_numbers
from understanding.data.dataset import Dataset
from understanding.data.rows import lacking, without_weight
from understanding.design.response import Response
from understanding.design.weights import read_weights, typical_weight
from understanding.distributions.joint import Joint
from understanding.distributions.likelihood import Likelihood, Observed
from understanding.errors import OptionError
from understanding.formula import Predictors
from understanding.linalg.blocks import Block, LocalBlocks
from understanding.linalg.stacked import Stacked


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete rows: all of a table, or a run of one partition. `weights` include the trials, if there are either.

    As a source of rows it is the case of a single partition.
    """

    data: Dataset
    predictors: Predictors
    response: Response
    weights: Floats | None
    # What the column of weights was divided by.
    weight_unit: float = 1.0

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
        """A proportion without trials of its own takes its weights as those, and a rate its exposure."""
        target, trials, weights = self.response.target, self.response.trials, self.unit_weights
        if trials is None:
            is_ratio = (target.outcome == "event" and not target.classes) or target.weights_are == "exposure"
            trials = weights if is_ratio or self.weights is None else np.ones(self.n)
        return Observed(self.y, weights, trials, self.counts is not None)

    def take(self, rows: Ints, data: Dataset | None = None) -> Batch:
        """Some rows under the same coding. `data` are those rows, if they have been taken already."""
        response = self.response
        trials, weights = (None if part is None else part[rows] for part in (response.trials, self.weights))
        return Batch(
            self.data.take(rows) if data is None else data,
            self.predictors.take(rows),
            replace(response, y=response.y[rows], observed=response.observed[rows], trials=trials),
            weights,
            self.weight_unit,
        )

    def block(self, folds: Ints | None = None) -> Block:
        family, kind = self.response.target.family, self.response.target.weights_are
        block = replace(block_of(family, self.predictors), y=self.y, weights=self.weights, folds=folds)
        if not isinstance(family, Joint) or self.weights is None:
            return block
        # These weights are part of a row's distribution, and do not multiply its log-likelihood.
        if kind == "exposure":
            offset = np.log(self.weights) + (0.0 if block.offset is None else block.offset)
            return replace(block, y=np.rint(self.y * self.weights), weights=None, offset=offset)
        if kind == "precision" and not family.discrete:
            shifts, at = dict(block.shifts), family.roles.index("dispersion")
            shifts[at] = shifts.get(at, 0.0) - np.log(self.weights)
            return replace(block, weights=None, shifts=tuple(shifts.items()))
        return block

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
        unit = typical_weight(self.data, weights)
        scaled = as_numbers(self.data[weights], weights) / unit
        return replace(self, weights=self.response.weighted(scaled), weight_unit=unit)


def block_of(family: Likelihood, predictors: Predictors) -> Block:
    """The columns and offsets from which a family's inputs follow, without a response."""
    matrix, encoding = predictors.compact(), predictors.encoding
    if not family.parts:
        return Block(matrix, np.empty(0), offset=predictors.offset)
    parts = list(encoding.formula.parts.values())
    shifts = tuple(
        (family.free_shapes + k, np.sum([predictors.values[offset.name] for offset in own.offsets], axis=0))
        for k, own in enumerate(parts)
        if k and own.offsets
    )
    stacked = Stacked.of(matrix, encoding.part_widths, [own.intercept for own in parts])
    return Block(stacked, np.empty(0), offset=predictors.offset, shifts=shifts)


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
    reasons: dict[str, Bools] = {lacking(name): mask for name, mask in data.missing(needed).items()}
    if weights is not None and (values := read_weights(data, weights)) is not None:
        reasons[without_weight(weights)] = values == 0
    return reasons
