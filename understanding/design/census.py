"""One pass that agrees the levels, classes, family and row counts across partitions.

Each partition offers a few exemplary rows: one for each level, and the extremes of the response. The ordinary
code then learns from those what it would have learnt from all.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from understanding.data.columns import Factor
from understanding.data.dask_frames import needs_all_rows
from understanding.data.dataset import Dataset
from understanding.data.rows import Rows
from understanding.design.design import Design
from understanding.design.groups import label_kinds, require_one_kind
from understanding.design.learned import learn_terms
from understanding.design.partitioned import PartitionedSource
from understanding.design.screen import PartitionedData, Screen, Shard, combined
from understanding.design.specification import Specification
from understanding.errors import DataError
from understanding.formula import Encoding, Formula, Variable
from understanding.formula.evaluation import Evaluator
from understanding.formula.screening import identifier_error, is_identifier

MAX_LEVELS = 5000


class _Count(NamedTuple):
    """`levels` counts rows by (variable, level), and `distinct` the rows of runs in which a column never repeats."""

    given: int
    usable: int
    dropped: Counter[str]
    levels: Counter[tuple[str, Any]]
    distinct: Counter[str]
    group_kinds: Counter[tuple[str, str]]
    exemplars: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class _Census:
    screen: Screen
    formula: Formula
    evaluate: Evaluator
    groups: list[str]

    def count(self, shard: Shard) -> _Count:
        data = shard.data
        count = _Count(
            len(shard.frame), len(data), Counter(shard.dropped), Counter(), Counter(), Counter(), None
        )
        if not len(data):
            return count
        count.distinct.update(
            {name: len(data) for name in self.formula.dotted if is_identifier(name, data[name])}
        )
        for variable in self.formula.variables:
            if isinstance(value := self.evaluate(variable, data), Factor):
                rows = value.counts()
                count.levels.update(
                    {(variable.name, value.levels[k]): int(rows[k]) for k in np.flatnonzero(rows)}
                )
        return count._replace(
            group_kinds=label_kinds(data, self.groups), exemplars=self._exemplars(shard.frame, data)
        )

    def join(self, first: _Count, second: _Count) -> _Count:
        from dask.dataframe.dispatch import concat

        sums = [a + b for a, b in zip(first[:-1], second[:-1], strict=True)]  # type: ignore[operator]
        if first.exemplars is None or second.exemplars is None:
            return _Count._make([*sums, second.exemplars if first.exemplars is None else first.exemplars])
        # Dask's own concatenation unites the categories of its partitions.
        frame = concat([first.exemplars, second.exemplars], uniform=True)
        return _Count._make([*sums, self._exemplars(frame, self.screen.read(frame))])

    def _exemplars(self, frame: pd.DataFrame, data: Dataset) -> pd.DataFrame:
        formula, rows = self.formula, [0]
        left = [] if formula.trials else [formula.response]
        for variable in (*left, *formula.variables):
            value = self.evaluate(variable, data)
            if isinstance(value, Factor):
                rows += _one_of_each(variable, value)
            elif variable in left and value.ndim == 1:
                # A third value tells a number from two classes.
                between = (value > value.min()) & (value < value.max())
                rows += [int(value.argmin()), int(value.argmax()), int(between.argmax())]
        for column in (data[name] for name in formula.response.columns):
            rows += [] if isinstance(column, Factor) else [int(column.argmin()), int(column.argmax())]
        return frame.iloc[data.positions[np.unique(rows)]]


def _one_of_each(variable: Variable, factor: Factor) -> list[int]:
    rows = np.full(len(factor.levels), -1)
    rows[factor.codes] = np.arange(len(factor))
    if np.count_nonzero(rows >= 0) > MAX_LEVELS:
        raise DataError(
            f"{variable.name} has more than {MAX_LEVELS:,} levels, the limit for a Dask DataFrame. If it is an "
            "identifier, leave it out of the formula; otherwise merge its rare levels."
        )
    return rows[rows >= 0].tolist()


def learn_design(model: Specification, data: Any) -> Design:
    """`Model.design`, for a Dask DataFrame or for rows that have already been screened."""
    if not isinstance(data, PartitionedData):
        data = PartitionedData.of(data, {model.label: model})
    for other, design in data.designs:
        if other is model:
            return replace(design, source=replace(design.source, data=data.having(n=design.n)))
    formula, evaluate = model.parse(data.screen.header), Evaluator(dict(model.functions or {}))
    learn_terms(formula, evaluate, data)
    groups = [name for name in (data.screen.groups, model.grouping) if name is not None]
    census = _Census(data.screen, formula, evaluate, groups)
    count: _Count | None = data.source.reduce(
        lambda partition: combined(census.join, map(census.count, data.shards(partition))), census.join
    )
    rows = Rows.counted(*((count.given, count.usable, count.dropped) if count else (0, 0, {})))
    assert count is not None and count.exemplars is not None
    require_one_kind(count.group_kinds)
    exemplars, n = data.screen.read(count.exemplars).having(resampled=data.resampled), count.usable
    exemplars = exemplars.having(known={"is_whole_table": False})
    for name, found in count.distinct.items() if data.kept is None else ():
        # Short runs of a factor may not repeat by chance, so it must have that many levels in all.
        if min(found, len(exemplars) if isinstance(exemplars[name], Factor) else n) >= 0.9 * n:
            raise identifier_error(formula, name)
    try:
        response = model.response(exemplars)
    except DataError as error:
        raise DataError(str(error).replace(f"in all {len(exemplars):,} ", f"in all {n:,} ")) from None
    if response.target.outcome == "classes":
        raise needs_all_rows(f"A model of {response.target.name} with more than two classes")
    learnt = Encoding.learn(formula, exemplars, model.functions, evaluate.memory)
    factors = {
        name: replace(factor, counts=np.array([count.levels[name, level] for level in factor.levels]))
        for name, factor in learnt.encoding.factors.items()
    }
    encoding, target = replace(learnt.encoding, factors=factors), response.target
    encoding.layout.require_room(len(exemplars), encoding.layout.is_coded)
    return Design(
        encoding, target, rows, PartitionedSource(data.having(n=n), encoding, target, model.weights)
    )
