"""Clustered errors, where a group's rows may lie in any partition."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats, add, require_memory
from understanding.data.hashing import Keys, keys_of, mixed
from understanding.data.partitions import Partition
from understanding.design import Batch
from understanding.design.partitioned import PartitionedSource
from understanding.inference import sandwich
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.tolerances import ALL_LEVERAGE

type Scores = Callable[[Batch], tuple[Floats, Floats]]


def count_groups(source: PartitionedSource, groups: str) -> int:
    return sum(_by_group(source, groups, lambda piece: np.empty((piece.n, 0)), 1, len))


def by_group(
    source: PartitionedSource, working: sandwich.Working, root: Root, kind: str, groups: str, rank: float
) -> sandwich.Meat:
    """`sandwich.by_group`, for "hc0" and "hc1"."""
    whitener = root.toarray()
    size = whitener.shape[1]

    def scores(piece: Batch) -> tuple[Floats, Floats]:
        """Each row's scores, and the weighted rows, whitened."""
        (own, information), rows = working(piece), piece.predictors.compact().linear() @ whitener
        return rows * own[:, None], rows * np.sqrt(information)[:, None]

    def with_leverage(piece: Batch) -> Floats:
        own, rows = scores(piece)
        return np.column_stack([own, np.vecdot(rows, rows)])

    def finish(table: pd.DataFrame) -> tuple[Floats, int, list[int]]:
        sums, leverage = table.to_numpy()[:, :-1], table.to_numpy()[:, -1]
        return sums.T @ sums, len(sums), table.index[leverage > ALL_LEVERAGE].tolist()

    covariance, count, heavy = reduce(add, _by_group(source, groups, with_leverage, size + 1, finish))
    lone = _lone_directions(source, scores, groups, heavy, size) if heavy else np.empty((0, size))
    factor = sandwich.correction(kind, len(source.data), rank, count)
    return sandwich.Meat(sandwich.rows_with(Gram.of(covariance * factor)), Root(lone))


def _keys(piece: Batch, groups: str) -> Keys:
    return mixed(keys_of(piece.data[groups]))


def _by_group(
    source: PartitionedSource,
    groups: str,
    values: Callable[[Batch], Floats],
    width: int,
    finish: Callable[[pd.DataFrame], Any],
) -> list[Any]:
    def part(partition: Partition) -> pd.DataFrame | None:
        tables = [
            pd.DataFrame(values(piece), index=_keys(piece, groups)).groupby(level=0).sum()
            for data in source.data.datasets(partition)
            for piece in source.batches(data)
        ]
        return pd.concat(tables).groupby(level=0).sum() if tables else None

    return source.data.source.exchange(part, width, finish)


def _lone_directions(
    source: PartitionedSource, scores: Scores, groups: str, heavy: list[int], size: int
) -> Floats:
    """Only a group with a leverage of 1 can determine a direction, and there are no more of those than columns."""
    require_memory(8.0 * len(heavy) * size**2, "Clustered errors", "Use fewer columns.", copies=20)

    def information(piece: Batch) -> Floats:
        keys, rows = _keys(piece, groups), scores(piece)[1]
        return np.array([(own := rows[keys == np.uint64(key)]).T @ own for key in heavy])

    values, vectors = np.linalg.eigh(source.reduce(information))
    return vectors.transpose(0, 2, 1)[values > ALL_LEVERAGE]
