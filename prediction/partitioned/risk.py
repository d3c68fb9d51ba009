"""The risks of models on a Dask DataFrame."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

from prediction.partitioned.experiment import PartitionedExperiment
from prediction.partitioned.folds import FoldFits
from prediction.partitioned.table import PartitionedTable, require_summable
from prediction.resampling.loop import fold_notes
from prediction.resampling.origin import Resampling
from prediction.risk.result import Risk, transform_notes
from prediction.scoring.contributions import pooled_score
from prediction.scoring.metrics import Metric
from understanding.arrays import Floats
from understanding.data.absent import needs_all_rows
from understanding.data.dataset import Dataset
from understanding.data.sharing import together
from understanding.errors import naming, require_choice
from understanding.predicting import self_contained

_MODELS_IN_A_PASS = 8


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedRisk(Risk):
    table: PartitionedTable

    def plot(self) -> NoReturn:
        raise needs_all_rows("A figure of the held-out predictions")

    @cached_property
    def empirical(self) -> float:
        fit = self_contained(self.source.full_fit)

        def predict(data: Dataset) -> tuple[Floats, int]:
            return fit.predict_rows(data, "error").values[None], 0

        return pooled_score(replace(self.table, predict=predict), self.scorer)


def assess_partitioned(
    experiment: PartitionedExperiment, metric: Metric, method: str, notes: tuple[str, ...]
) -> dict[str, Risk]:
    """The risk of each model. They share their passes over the data."""
    require_choice("method", method, ("auto", "refit"))
    require_summable(metric, experiment)

    def assess(name: str) -> Risk:
        fits, target = FoldFits.of(experiment, name, method), experiment.responses[name].target
        table = PartitionedTable.of(experiment, target, fits.predict)
        with naming(name):
            own = fold_notes(table.unseen(metric), fits.problems, experiment.splits)
        origin = Resampling(experiment.data, experiment.seed, None, experiment.models[name])  # type: ignore[arg-type]
        return PartitionedRisk(
            name, table, metric, fits.method, (*notes, *transform_notes(target), *own), origin
        )

    names = list(experiment.models)
    return dict(zip(names, together(assess, names, _MODELS_IN_A_PASS), strict=True))
