"""The usable rows of a partitioned table, as a stream of ordinary `Dataset`s."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from understanding.arrays import Bools, add
from understanding.cores import RUN, runs
from understanding.data.dask_frames import is_dask_frame, needs_all_rows
from understanding.data.dataset import Dataset
from understanding.data.hashing import buckets_of
from understanding.data.partitions import Partition, Partitions
from understanding.design.batch import unusable_rows
from understanding.design.specification import Specification
from understanding.errors import FitError, naming

# A partition is converted this many rows at a time.
SHARD = 4 * RUN


class Shard(NamedTuple):
    """Consecutive rows as given, those of them that are usable, and how many were dropped for each reason."""

    frame: pd.DataFrame
    data: Dataset
    dropped: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Screen:
    """Which rows all the `models` can use. `header` has the table's columns and no rows.

    With a `seed`, each row's bucket becomes its unit: that of its group, or else of its position in the table.
    """

    header: Dataset
    models: Mapping[str, Specification]
    weights: str | None = None
    groups: str | None = None
    seed: int | None = None

    def naming(self, name: str) -> Any:
        return naming(name if len(self.models) > 1 else None)

    def columns(self) -> list[str]:
        names = [self.weights, self.groups]
        for name, model in self.models.items():
            with self.naming(name):
                formula = model.parse(self.header)
            names += [*formula.response.columns, *formula.predictors, model.weights, model.grouping]
        return [self.header.resolve(name) for name in names if name is not None]

    def read(self, frame: pd.DataFrame) -> Dataset:
        """The frame has only the columns in use, but a formula may name others, as in ``. - id``."""
        header = self.header
        return Dataset(frame).having(
            names=header.names, reserved=header.reserved, ignore_case=header.ignore_case, resampled=True
        )

    def shards(self, partition: Partition) -> list[Shard]:
        if self not in partition.cache:
            partition.require_unchanged(in_order=self.seed is not None and self.groups is None)
            frame = partition.frame
            partition.cache[self] = [
                self._shard(frame.iloc[rows], partition.rows_before + rows.start)
                for rows in runs(len(frame), SHARD)
            ]
        return partition.cache[self]

    def _shard(self, frame: pd.DataFrame, start: int) -> Shard:
        data = self.read(frame)
        reasons = unusable_rows(data, (), self.weights, self.groups)
        for name, model in self.models.items():
            with self.naming(name):
                reasons |= model.unusable(data)
        dropped = {reason: int(mask.sum()) for reason, mask in reasons.items() if mask.any()}
        if dropped:
            data = data.take(np.flatnonzero(~np.logical_or.reduce(list(reasons.values()))))
        if self.seed is not None and len(data):
            labels = start + data.positions if self.groups is None else data[self.groups]
            data = data.having(units=buckets_of(labels, self.seed))
        return Shard(frame, data, dropped)


@dataclass(frozen=True, eq=False)
class PartitionedData:
    """What a model is fitted on in place of a `Dataset`. `n` is 0 until a design has counted the rows.

    `kept` marks the buckets of a fold's training rows. `designs` holds those already learnt on these rows.
    """

    n: int
    source: Partitions
    screen: Screen
    kept: Bools | None = None
    resampled: bool = False
    designs: list[tuple[Specification, Any]] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        frame: Any,
        models: Mapping[str, Specification],
        weights: str | None = None,
        groups: str | None = None,
        seed: int | None = None,
    ) -> PartitionedData:
        header = Dataset(pd.DataFrame(columns=frame.columns))
        reserved = frozenset(header.resolve(name) for name in (weights, groups) if name is not None)
        screen = Screen(header.having(reserved=reserved), models, weights, groups, seed)
        for name, model in models.items():
            if obstacle := model.needs_all_rows:
                with screen.naming(name):
                    raise needs_all_rows(obstacle)
        return cls(0, Partitions(frame, screen.columns()), screen)

    def __len__(self) -> int:
        return self.n

    def to_pandas(self) -> NoReturn:
        raise needs_all_rows("This")

    def having(self, **changes: Any) -> PartitionedData:
        return replace(self, **changes)

    def only(self, kept: Bools) -> PartitionedData:
        """The rows in some buckets."""
        return replace(self, n=0, kept=kept, resampled=True, designs=[])

    def shards(self, partition: Partition) -> Iterator[Shard]:
        for shard in self.screen.shards(partition):
            if self.kept is None or shard.data.units is None:
                yield shard
            else:
                yield shard._replace(data=shard.data.take(np.flatnonzero(self.kept[shard.data.units])))

    def datasets(self, partition: Partition) -> Iterator[Dataset]:
        return (shard.data for shard in self.shards(partition) if len(shard.data))

    def reduce[Part](
        self, part: Callable[[Dataset], Part], combine: Callable[[Part, Part], Part] = add, step: int = 1
    ) -> Part:
        """Combine, in order, what `part` makes of each run of usable rows in every `step`th partition."""
        found = self.source.reduce(
            lambda partition: combined(combine, map(part, self.datasets(partition))), combine, step
        )
        if found is None:
            raise FitError("No usable rows are left to fit.")
        return found


def is_partitioned(data: object) -> bool:
    return isinstance(data, PartitionedData) or is_dask_frame(data)


def combined[Part](combine: Callable[[Part, Part], Part], parts: Iterator[Part]) -> Part | None:
    first = next(parts, None)
    return None if first is None else reduce(combine, parts, first)
