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
from understanding.linalg.root import Root

# With this standard error on the log scale, a mean is so far from linear that the delta method fails.
WILD = 3
# A change in scatter counts if it is significant at 1%, and moves an effect by this share and half its error.
_SCATTER_Z, _SCATTER_MATTERS = 2.58, 0.15


@dataclass(frozen=True, eq=False)
class Inference:
    """Estimates use every row. Gradients, which need only two or three digits, use a sample of many rows."""

    fit: EstimatedFit
    level: float
    smears: bool = True

    @cached_property
    def whole(self) -> Surface:
        return surface_of(self.fit, None, self.smears)

    @cached_property
    def most_rows(self) -> int:
        # Without a linear predictor, a gradient costs two predictions for each parameter.
        width = max(len(self.fit.parameters), 1)
        return int(np.clip(2e7 / width, 5000, 20_000)) if isinstance(self.whole, LinearSurface) else 3000

    @cached_property
    def sample(self) -> Surface:
        rows = sample_rows(self.fit.design.n, self.most_rows)
        return self.whole if rows is None else surface_of(self.fit, rows, self.smears)

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        return self.fit.coefficients

    def errors(self, gradient: Floats) -> Floats:
        """The standard errors of averages with these gradients. Any further entries are those of smearing."""
        if self.fit.sandwich is None:
            return np.linalg.norm(gradient, axis=-1)
        width = self.whole.root.shape[1]
        own = Root(self._meat).of(gradient[:, :width]).variances() + (gradient[:, width:] ** 2).sum(axis=-1)
        return np.where(np.isinf(gradient).any(axis=-1), np.inf, np.sqrt(own))

    @cached_property
    def _meat(self) -> Floats:
        assert self.fit.sandwich is not None
        return np.linalg.qr(self.fit.sandwich.rows.toarray(), "r").T / self.whole.unit

    def degrees(self, gradient: Floats) -> Floats:
        """The degrees of freedom of those errors."""
        df = self.fit.reference_df
        if self.fit.sandwich is None or (degrees := self.fit.sandwich.degrees) is None:
            return np.full(len(gradient), df if df > 0 else np.nan)
        return degrees.of_whitened(gradient[:, : self.whole.root.shape[1]])

    def bounded(self, average: Average) -> Floats:
        """The estimate, lower bound and upper bound, by classes."""
        margin = critical_value(self.degrees(average.gradient), self.level) * self.errors(average.gradient)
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
        absent = table.index.get_level_values(-1)[
            table["estimate"].isna() & ~self.fit.undetermined[: len(table)]
        ]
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

    def changes_scatter(self, high: Change, low: Change, weights: Floats) -> bool:
        """Whether two settings of the sample differ so much in residual variance that the mean of a transformed
        response does not follow from one smearing factor. To second order, half that variance adds to the mean.
        """
        if self._scatter is None:
            return False
        slopes, root, noise = self._scatter
        gap, contrast = high.matrix - low.matrix, np.zeros(len(slopes))
        contrast[high.columns] = weights @ gap if len(gap) > 1 else weights.sum() * gap[0]
        shift, effect = abs(contrast @ slopes), abs(contrast @ self.fit.parameters[: len(slopes)])
        is_real = shift > _SCATTER_Z * noise * np.linalg.norm(contrast @ root)
        if not (is_real and shift > _SCATTER_MATTERS * effect):
            return False
        return bool(2 * shift > np.linalg.norm(contrast @ self.fit.covariance_root[: len(slopes)]))

    @cached_property
    def _scatter(self) -> tuple[Floats, Floats, float] | None:
        """The regression on the design of what each squared residual adds to the mean: slopes, their root, noise."""
        fit, sample, transform = self.fit, self.sample, self.fit.target.transform
        if transform is None or transform.back != "mean" or fit.link.name != "identity":
            return None
        rows = slice(None) if sample.rows is None else sample.rows
        residuals, centre = (fit.design.y - fit.fitted)[rows], float(np.median(fit.fitted))
        step = 0.01 * float(residuals.std())
        below, middle, above = transform.invert(centre + step * np.array([-1.0, 0, 1]))
        added = (
            (residuals**2 - np.mean(residuals**2)) * (above - 2 * middle + below) / (step * (above - below))
        )
        if not np.isfinite(added).all():
            return None
        root = np.linalg.pinv(sample.matrix / np.where(self._lengths > 0, self._lengths, 1), 1e-9)
        root /= np.where(self._lengths > 0, self._lengths, 1)[:, None]
        return root @ added, root, float(added.std())

    @cached_property
    def _lengths(self) -> Floats:
        return np.linalg.norm(self.sample.matrix, axis=0)
