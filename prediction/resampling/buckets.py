"""The rows of a Dask DataFrame hash to buckets, and only sums by bucket leave the workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from prediction.scoring.held_out import precisions_in
from prediction.splitting.plans import too_rare
from understanding.arrays import Floats
from understanding.data.dask_frames import needs_all_rows
from understanding.data.dataset import Dataset
from understanding.data.hashing import BUCKETS
from understanding.data.sharing import together
from understanding.design import read_weights
from understanding.design.response import Target
from understanding.design.screen import PartitionedData
from understanding.fits import Fit


@dataclass(frozen=True, eq=False)
class Buckets:
    """`totals` is the weight in each bucket, and `sums` the weighted sum of the response.

    `target` and `own_weights` read the response that scores every model, and `weights` weigh it.
    """

    data: PartitionedData
    target: Target
    own_weights: str | None
    weights: str | None
    totals: Floats
    sums: Floats

    @classmethod
    def of(
        cls, data: PartitionedData, target: Target, own_weights: str | None, check: Callable[[Dataset], None]
    ) -> Buckets:
        """`check` is given every run of rows."""
        blank = cls(data, target, own_weights, data.screen.weights, np.empty(0), np.empty(0))
        totals, sums, *classes = data.reduce(partial(_by_bucket, blank, check))
        for level, occupied in zip(target.classes, classes, strict=False):
            if np.count_nonzero(occupied) < 2:
                raise too_rare(level, target, "row" if data.screen.groups is None else "group")
        return cls(data, target, own_weights, blank.weights, totals, sums)

    def read(self, data: Dataset) -> tuple[Floats, Floats | None]:
        """The response in its own units, and its weights."""
        response = self.target.read(data, read_weights(data, self.own_weights))
        return response.observed, response.weighted(read_weights(data, self.weights))

    def precisions(self, data: Dataset, weights: Floats | None) -> Floats | None:
        """The part of those weights that a distribution allows for."""
        return precisions_in(self.target.read(data, read_weights(data, self.own_weights)), weights)

    def ready(self, fits: Sequence[Fit]) -> None:
        """Make the passes that each fit's first distribution needs, since a worker cannot."""
        if not fits:
            return
        columns = self.data.screen.columns()
        row = self.data.reduce(
            lambda data: data.take(np.arange(1)).to_pandas(columns), lambda first, _: first
        )
        if None in together(lambda fit: fit.stated_distribution(Dataset.of(row), "average"), fits):
            raise needs_all_rows("A distribution from held-out residuals")


def _by_bucket(buckets: Buckets, check: Callable[[Dataset], None], data: Dataset) -> tuple[Floats, ...]:
    """Each bucket's weight, its weighted response, and its rows in each of two classes."""
    check(data)
    observed, weights = buckets.read(data)
    weights = np.ones(len(data)) if weights is None else weights
    return tuple(by_bucket(data, values) for values in (weights, weights * observed, 1 - observed, observed))


def by_bucket(data: Dataset, values: Floats) -> Floats:
    assert data.units is not None
    return np.bincount(data.units, values, BUCKETS)
