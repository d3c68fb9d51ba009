"""The table of intervals for new rows. Each kind of fit supplies only its bounds."""

from __future__ import annotations

from abc import abstractmethod
from typing import Literal

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.dataset import Data, Dataset
from understanding.design import read_weights
from understanding.distributions.tails import LEVEL
from understanding.errors import OptionError, require_choice
from understanding.fits import FormulaFit
from understanding.formula import Predictors, Unseen


class RowIntervals(FormulaFit):
    """Bounds are two rows, on the scale of the response as the formula writes it."""

    @abstractmethod
    def mean_bounds(self, predictors: Predictors, level: float) -> Floats: ...

    @abstractmethod
    def observation_bounds(self, predictors: Predictors, weights: Floats, level: float) -> Floats: ...

    def intervals(
        self,
        new: Data | None = None,
        kind: Literal["mean", "observation"] = "mean",
        *,
        level: float = LEVEL,
        unseen: Unseen = "error",
    ) -> pd.DataFrame:
        """`estimate`, `lower` and `upper` for each row's mean, or for a new observation, in the response's units.

        A new measurement has its row's weight, and no bounds without a positive one.
        """
        require_choice("kind", kind, ("mean", "observation"))
        data, transform = self.design.data if new is None else Dataset.of(new), self.target.transform
        predictors, complete = self.encode(data, unseen)
        table = np.full((len(data), 3), np.nan)
        with np.errstate(all="ignore"):
            if kind == "mean":
                bounds = self.restore(self.mean_bounds(predictors, level))
            else:
                bounds = self.observation_bounds(predictors, self._precisions(data)[complete], level)
                bounds = bounds if transform is None else transform.invert(bounds)
            table[complete] = np.column_stack([self.restore(self.mean(predictors)), *np.sort(bounds, axis=0)])
        return pd.DataFrame(table, index=data.index, columns=["estimate", "lower", "upper"])

    def _precisions(self, data: Dataset) -> Floats:
        family = self.target.family
        if self.target.outcome == "event":
            raise OptionError(
                f"A {family.name} fit predicts a probability, which is the whole distribution of a new "
                "observation. Use kind='mean'."
            )
        name = None if family.discrete else getattr(self.model, "weights", None)
        if name is not None and str(name) not in data.names:
            raise OptionError(
                f"An observation's interval depends on its weight: add the column {name!r} to the new rows."
            )
        weights = read_weights(data, name)
        return np.ones(len(data)) if weights is None else np.where(weights > 0, weights, np.nan)
