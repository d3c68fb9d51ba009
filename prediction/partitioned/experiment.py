"""`prepare`, for a Dask DataFrame: the rows, the response's coding, the weights and the folds are fixed once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from prediction.resampling.experiment import Experiment, Specification, leading, require_one_response, settle
from prediction.splitting.hashed import HashedFolds
from prediction.splitting.plans import KFold, too_rare
from understanding.arrays import Floats
from understanding.data.absent import absent, needs_all_rows
from understanding.data.dataset import Dataset
from understanding.data.hashing import BUCKETS
from understanding.data.sharing import together
from understanding.design import read_weights
from understanding.design.census import learn_design
from understanding.design.partitioned import PartitionedDesign
from understanding.design.response import Target
from understanding.design.screen import PartitionedData
from understanding.errors import require_whole


class Scoring(NamedTuple):
    """Where the response and the weights that score every model come from."""

    target: Target
    weights: str | None
    own_weights: str | None

    def read(self, data: Dataset) -> tuple[Floats, Floats | None]:
        response = self.target.read(data, read_weights(data, self.own_weights))
        return response.observed, response.weighted(read_weights(data, self.weights))


@dataclass(frozen=True, eq=False)
class PartitionedExperiment(Experiment):
    """`splits` are of the buckets. `totals` is the weight in each, and `sums` the weighted sum of the response."""

    data: PartitionedData  # type: ignore[assignment]
    scoring: Scoring
    totals: Floats
    sums: Floats

    def design(self, name: str) -> PartitionedDesign:
        return learn_design(self.models[name], self.data)


def prepare_partitioned(specified: Specification, frame: Any, plan: Any, seed: int) -> PartitionedExperiment:
    require_whole("seed", seed, 0)
    plan = KFold() if plan is None else plan
    if not isinstance(plan, KFold):
        raise needs_all_rows(f"The plan {type(plan).__name__}", "Use KFold or HashedFolds.")
    plan = HashedFolds(plan.folds, plan.repeats)
    data = PartitionedData.of(frame, specified.models, specified.weights, specified.groups, seed)

    def learn(name: str) -> PartitionedDesign:
        with data.screen.naming(name):
            return learn_design(specified.models[name], data)

    designs = dict(zip(specified.models, together(learn, list(specified.models)), strict=True))
    responses = {name: design.response for name, design in designs.items()}
    models, leader = settle(specified.models, responses), designs[leading(responses)]
    data = data.having(n=leader.n, designs=[(models[name], design) for name, design in designs.items()])
    scoring = Scoring(leader.target, specified.weights, leader.weights_column)
    totals, sums, classes = data.reduce(partial(_by_bucket, data, designs, scoring))
    for level, occupied in zip(leader.target.classes, classes, strict=False):
        if np.count_nonzero(occupied) < 2:
            raise too_rare(level, leader.target, "row" if specified.groups is None else "group")
    splits = plan.deal(totals > 0, seed, specified.groups is not None)
    weights = None if specified.weights is None and leader.response.trials is None else absent(leader.n)
    notes = (*leader.rows.notes, *specified.notes)
    return PartitionedExperiment(
        data, leader.rows, models, responses, weights, plan, splits, seed, notes, scoring, totals, sums
    )


def _by_bucket(
    whole: PartitionedData, designs: dict[str, PartitionedDesign], scoring: Scoring, data: Dataset
) -> tuple[Floats, Floats, Floats]:
    """Each bucket's weight, its weighted response, and its rows in each of two classes."""
    responses = {}
    for name, design in designs.items():
        with whole.screen.naming(name):
            responses[name] = design.target.read(data, read_weights(data, design.weights_column))
    require_one_response(responses)
    observed, weights = scoring.read(data)
    weights = np.ones(len(data)) if weights is None else weights
    totals, sums, *classes = (
        by_bucket(data, values) for values in (weights, weights * observed, 1 - observed, observed)
    )
    return totals, sums, np.array(classes)


def by_bucket(data: Dataset, values: Floats) -> Floats:
    assert data.units is not None
    return np.bincount(data.units, values, BUCKETS)
