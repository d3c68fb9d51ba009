"""From averages over rows to intervals, by the delta method."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.design.sampling import sample_rows
from understanding.distributions.tails import critical_value
from understanding.effects.surface import Average, Change, LinearSurface, Surface, surface_of
from understanding.inference.estimates import EstimatedFit

# With this standard error on the log scale, a mean is so far from linear that the delta method fails.
WILD = 3


@dataclass(frozen=True, eq=False)
class Inference:
    """Estimates use every row. Gradients, which need only two or three digits, use a sample of many rows."""

    fit: EstimatedFit
    level: float

    @cached_property
    def whole(self) -> Surface:
        return surface_of(self.fit)

    @cached_property
    def most_rows(self) -> int:
        # Without a linear predictor, a gradient costs two predictions for each parameter.
        width = max(len(self.fit.parameters), 1)
        return int(np.clip(2e7 / width, 5000, 20_000)) if isinstance(self.whole, LinearSurface) else 3000

    @cached_property
    def sample(self) -> Surface:
        rows = sample_rows(self.fit.n, self.most_rows)
        return self.whole if rows is None else surface_of(self.fit, rows)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        return self.fit.coefficients

    @cached_property
    def multiple(self) -> float:
        df = self.fit.reference_df
        return critical_value(df if df > 0 else np.nan, self.level)

    def bounded(self, average: Average) -> Floats:
        """The estimate, lower bound and upper bound, by classes."""
        margin = self.multiple * np.linalg.norm(average.gradient, axis=-1)
        return np.array([average.estimate, average.estimate - margin, average.estimate + margin])

    @cached_property
    def _null(self) -> Floats:
        """Directions in which the data leave the coefficients free, because columns are aliased."""
        null = self.fit.null
        return np.hstack(
            [null.vectors().T, np.arange(len(null.empty))[:, None] == np.flatnonzero(null.empty)]
        )

    @cached_property
    def _unknown(self) -> Bools:
        """The design's columns that lack an estimate for some other reason, such as separation."""
        table = self.coefficients
        absent = table.index.get_level_values(-1)[table["estimate"].isna()]
        unknown = np.isin(self.fit.design.encoding.names, list(absent))
        return unknown & ~self.fit.null.aliased

    def determines(self, high: Change, low: Change) -> bool:
        """Whether the data determine the difference between two settings of the same columns."""
        if not (self._null.size or self._unknown.any()):
            return True
        gap = high.matrix - low.matrix
        null = self._null[high.columns]
        size = np.abs(gap).max(axis=0, initial=0)
        return not (
            size[self._unknown[high.columns]].any() or self._leaves(gap @ null, size @ np.abs(null), high)
        )

    def determines_level(self, surface: Surface, change: Change) -> bool:
        """Whether aliasing leaves the predictions under one setting determined."""
        null = self._null[change.columns]
        gap = change.matrix - surface.matrix[:, change.columns]
        return not self._leaves(gap @ null, np.abs(gap).max(axis=0, initial=0) @ np.abs(null), change)

    def bounds_level(self, change: Change) -> bool:
        """Whether every coefficient that sets the level of these predictions has a finite estimate."""
        lacks_intercept = self.fit.design.formula.intercept and self._unknown[0]
        return not (lacks_intercept or change.matrix[:, self._unknown[change.columns]].any())

    def _leaves(self, departure: Floats, size: Floats, change: Change) -> bool:
        # A dependency's coefficients carry rounding from the columns that are no part of it.
        share = self._lengths[change.columns] @ np.abs(self._null[change.columns])
        takes_part = share > 1e-7 * (self._lengths @ np.abs(self._null))
        is_empty = (self._null[change.columns] == 1).any(axis=0)
        return bool(((np.abs(departure) > 1e-6 * size) & (takes_part | is_empty)).any())

    @cached_property
    def _lengths(self) -> Floats:
        return np.linalg.norm(self.sample.matrix, axis=0)
