"""Where a risk's predictions came from, for the questions that need its fits again."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from prediction.resampling.loop import fit_fold, resample
from prediction.resampling.pairing import paired_splits
from prediction.scoring.held_out import HeldOut
from prediction.scoring.scored import Scored
from prediction.splitting.splits import Fold, Splits
from understanding.arrays import Floats, Ints, require_memory
from understanding.data.dataset import Dataset
from understanding.design.response import Target
from understanding.errors import OptionError
from understanding.fits import Fit
from understanding.model import Model


def scored(table: HeldOut, predicted: Floats, rows: Ints | slice = slice(None)) -> Scored:
    """Some of a table's rows under one fit's predictions for all of them."""
    observed, weights = table.observed[rows], None if table.weights is None else table.weights[rows]
    return Scored(
        observed, predicted[rows], weights, np.zeros(len(observed), dtype=np.int8), table.family, rows
    )


def predict_as(target: Target, fit: Fit, data: Dataset) -> Floats:
    """A fit's predictions, with a column for each of the target's classes even if its training rows lacked some."""
    values = fit.predict_rows(data, "average").values
    if target.outcome != "classes" or fit.target.classes == target.classes:
        return values
    return (
        pd.DataFrame(values, columns=fit.target.classes)
        .reindex(columns=target.classes, fill_value=0.0)
        .to_numpy()
    )


@dataclass(frozen=True, eq=False)
class Origin(ABC):
    """`data` holds the rows of the held-out table."""

    data: Dataset
    seed: int
    jobs: int | None

    @property
    @abstractmethod
    def full_fit(self) -> Fit:
        """The model on all its training rows."""

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the model may use."""
        return self.full_fit.design.formula.predictors

    @property
    def has_training_fit(self) -> bool:
        """Whether the empirical risk can be had without fitting anything."""
        return False

    def with_pairs(self, table: HeldOut) -> HeldOut:
        """The table itself, unless its folds are too small for an AUC and larger ones can be fitted."""
        return table

    @abstractmethod
    def fit(self, splits: Splits, fold: Fold) -> Fit:
        """The fit that predicted a fold."""

    @abstractmethod
    def training(self, table: HeldOut) -> Scored:
        """The full fit on its own rows."""

    @property
    def outside(self) -> pd.DataFrame:
        raise OptionError(
            "Only a final test set has rows outside the training data. Use evaluate(fit, test)."
        )


@dataclass(frozen=True, eq=False)
class Resampling(Origin):
    model: Model
    is_bootstrap: bool = False

    @cached_property
    def full_fit(self) -> Fit:
        return self.model.fit(self.data.having(resampled=True), seed=self.seed)

    @property
    def predictors(self) -> tuple[str, ...]:
        return self.model.parse(self.data).predictors

    def fit(self, splits: Splits, fold: Fold) -> Fit:
        return fit_fold(self.model, self.data, splits, fold, self.seed)

    def training(self, table: HeldOut) -> Scored:
        return scored(table, predict_as(table.target, self.full_fit, self.data))

    def predict_all(self, table: HeldOut, samples: Sequence[Ints]) -> HeldOut:
        """A repeat for each training sample, which predicts every row, its own included."""
        shape = (len(samples), len(self.data))
        require_memory(
            9.0 * len(samples) * table.predicted[0].size, "The predictions", "Use fewer folds or repeats."
        )
        training = {(repeat, 0): sample for repeat, sample in enumerate(samples)}
        return self._on(table, Splits(np.zeros(shape, dtype=np.int8), table.splits.description, training))

    def with_pairs(self, table: HeldOut) -> HeldOut:
        splits = paired_splits(table.splits, table.observed, self.data.units, self.seed)
        return table if splits is None else self._on(table, splits)

    def _on(self, table: HeldOut, splits: Splits) -> HeldOut:
        result = resample(self.model, self.data, table.target, splits, seed=self.seed, jobs=self.jobs)
        return replace(table, predicted=result.predicted, splits=splits)
