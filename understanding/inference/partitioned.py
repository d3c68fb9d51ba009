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
    source: PartitionedSource, working: sandwich.Working, root: Root, kind: str, groups: str
) -> sandwich.Meat:
    """`sandwich.by_group`. A light group is taken to spread its leverage evenly, which moves no error by 0.2%."""
    whitener, power = root.toarray(), sandwich.POWERS[kind]
    size = whitener.shape[1]
    least = sandwich.least_leverage(count_groups(source, groups)) if power else ALL_LEVERAGE

    def scores(piece: Batch) -> tuple[Floats, Floats]:
        """Each row's scores, and the weighted rows, whitened."""
        (own, information), rows = working(piece), piece.predictors.compact().linear() @ whitener
        return rows * own[:, None], rows * np.sqrt(information)[:, None]

    def with_leverage(piece: Batch) -> Floats:
        own, rows = scores(piece)
        return np.column_stack([own, np.vecdot(rows, rows)])

    def finish(table: pd.DataFrame) -> tuple[Floats, list[pd.DataFrame]]:
        is_heavy = table.iloc[:, -1] > least
        light = table[~is_heavy].to_numpy()
        sums = light[:, :-1] / (1 - light[:, -1:] / size) ** power
        return sums.T @ sums, [table[is_heavy].iloc[:, :-1]]

    covariance, tables = reduce(add, _by_group(source, groups, with_leverage, size + 1, finish))
    heavy = pd.concat(tables).sort_index()
    informations = _informations(source, scores, groups, heavy.index.to_numpy(np.uint64), size)
    pieces = sandwich.pieces_of(informations, np.arange(len(heavy)))
    sums, lone, pieces = sandwich.adjusted(heavy.to_numpy(), pieces, power)
    return sandwich.Meat(
        sandwich.rows_with(Gram.of(covariance + sums.T @ sums)), Root(lone.rows), pieces, np.empty(0)
    )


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


def _informations(source: PartitionedSource, scores: Scores, groups: str, heavy: Keys, size: int) -> Floats:
    """Of the groups with these keys, in order. Leverages add up to the number of columns, so they are few."""
    remedy = "Use fewer columns, or covariance='hc1'."
    require_memory(8.0 * len(heavy) * size**2, "The jackknife of clustered errors", remedy, copies=20)

    def part(piece: Batch) -> Floats:
        keys, rows, sums = _keys(piece, groups), scores(piece)[1], np.zeros((len(heavy), size, size))
        order = np.argsort(keys)
        starts, stops = (np.searchsorted(keys[order], heavy, side) for side in ("left", "right"))
        for k in np.flatnonzero(stops > starts):
            own = rows[order[starts[k] : stops[k]]]
            sums[k] = own.T @ own
        return sums

    return source.reduce(part) if len(heavy) else np.zeros((0, size, size))
