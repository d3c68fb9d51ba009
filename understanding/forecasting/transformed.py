"""A distribution on the scale of a transformed response, taken back to the response's own units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.distributions.distribution import Distribution
from understanding.formula.transforms import Transform


@dataclass(frozen=True, eq=False)
class Transformed(Distribution):
    inner: Distribution
    transform: Transform

    @classmethod
    def of(cls, inner: Distribution, transform: Transform | None) -> Distribution:
        return inner if transform is None or not transform.steps else cls(inner, transform)

    def __len__(self) -> int:
        return len(self.inner)

    def take(self, rows: Ints | slice) -> Transformed:
        return replace(self, inner=self.inner.take(rows))

    @property
    def measure(self) -> str:
        return self.inner.measure

    @property
    def _range(self) -> Floats:
        return np.sort(self.transform.invert(np.array([-np.inf, np.inf])))

    def cdf(self, y: Floats) -> Floats:
        (low, high), z = self._range, self.transform.apply(y)
        shares = self.inner.cdf(z) if self.transform.rises else 1 - self.inner.below(z)
        return np.where(y < low, 0, np.where(y >= high, 1, shares))

    def log_density(self, y: Floats) -> Floats:
        (low, high), z = self._range, self.transform.apply(y)
        logs = self.inner.log_density(z) + self.transform.log_jacobian(y)
        return np.where((y < low) | (y > high) | np.isinf(z), -np.inf, logs)

    def quantile(self, share: Any) -> Floats:
        return self.transform.invert(self.inner.quantile(share if self.transform.rises else 1 - share))
