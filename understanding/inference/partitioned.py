"""Robust and clustered errors, where a group's rows may lie in any partition."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats, require_memory
from understanding.data.hashing import Keys, keys_of, mixed
from understanding.data.partitions import Partition
from understanding.design import Design
from understanding.design.partitioned import PartitionedDesign
from understanding.inference import sandwich
from understanding.solvers.objective import add

type Scores = Callable[[Design], tuple[Floats, Floats]]


def count_groups(design: Design, groups: str) -> int:
    return sum(_by_group(design, groups, lambda piece: np.empty((piece.n, 0)), 1, len))


def meat(
    design: Design, scores: Scores, kind: str, groups: str | None, size: int, rank: float
) -> sandwich.Meat:
    """`sandwich.meat` for all rows, where `scores` gives its `scores` and `rows`, with `size` columns, for some."""
    if groups is None:
        unscaled = "hc0" if kind == "hc1" else kind
        covariance, lone = design.reduce(
            lambda piece: sandwich.meat(unscaled, *scores(piece), None, rank),
            lambda first, second: sandwich.Meat(first[0] + second[0], np.hstack([first[1], second[1]])),
        )
        return sandwich.Meat(covariance * sandwich.correction(kind, design.n, rank, None), lone)

    def with_leverage(piece: Design) -> Floats:
        own, rows = scores(piece)
        return np.column_stack([own, np.vecdot(rows, rows)])

    def finish(table: pd.DataFrame) -> tuple[Floats, int, list[int]]:
        sums, leverage = table.to_numpy()[:, :-1], table.to_numpy()[:, -1]
        return sums.T @ sums, len(sums), table.index[leverage > sandwich.ALL_OF_IT].tolist()

    covariance, count, heavy = reduce(add, _by_group(design, groups, with_leverage, size + 1, finish))
    lone = _lone_directions(design, scores, groups, heavy, size) if heavy else np.empty((size, 0))
    return sandwich.Meat(covariance * sandwich.correction(kind, design.n, rank, count), lone)


def _keys(piece: Design, groups: str) -> Keys:
    return mixed(keys_of(piece.data[groups]))


def _by_group(
    design: Design,
    groups: str,
    values: Callable[[Design], Floats],
    width: int,
    finish: Callable[[pd.DataFrame], Any],
) -> list[Any]:
    assert isinstance(design, PartitionedDesign)

    def part(partition: Partition) -> pd.DataFrame | None:
        tables = [
            pd.DataFrame(values(piece), index=_keys(piece, groups)).groupby(level=0).sum()
            for data in design.data.datasets(partition)
            for piece in design.pieces(data)
        ]
        return pd.concat(tables).groupby(level=0).sum() if tables else None

    return design.data.source.exchange(part, width, finish)


def _lone_directions(design: Design, scores: Scores, groups: str, heavy: list[int], size: int) -> Floats:
    """Only a group with a leverage of 1 can determine a direction, and there are no more of those than columns."""
    require_memory(8.0 * len(heavy) * size**2, "Clustered errors", "Use fewer columns.", copies=20)

    def information(piece: Design) -> Floats:
        keys, rows = _keys(piece, groups), scores(piece)[1]
        return np.array([(own := rows[keys == np.uint64(key)]).T @ own for key in heavy])

    values, vectors = np.linalg.eigh(design.reduce(information))
    return vectors.transpose(0, 2, 1)[values > sandwich.ALL_OF_IT].T
