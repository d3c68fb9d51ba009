"""Every fold's fit to partitioned rows: by the model's algebra where it has some, and otherwise refitted."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from prediction.resampling.bucketed import BucketedLosses, require_summable
from prediction.resampling.experiment import Experiment
from prediction.resampling.loop import fold_notes
from prediction.scoring.metrics import Metric
from prediction.splitting.splits import Fold
from understanding.arrays import Floats, Ints
from understanding.data.dataset import Dataset
from understanding.data.sharing import together
from understanding.design.partitioned import PartitionedSource
from understanding.errors import FitError, naming, require_choice
from understanding.fits import Fit
from understanding.model import BatchShortcut

# Refits that share a pass each bring a matrix of cross-products from every partition.
_CELLS_IN_A_PASS = 2_000_000


def run_on_buckets(
    experiment: Experiment, name: str, metric: Metric, method: str
) -> tuple[BucketedLosses, str, tuple[str, ...]]:
    """One model's losses, how they were obtained, and what went on."""
    require_choice("method", method, ("auto", "refit"))
    buckets, model, splits = experiment.buckets, experiment.models[name], experiment.splits
    assert buckets is not None
    require_summable(metric, experiment.families[0])
    design = model.design(buckets.data)
    assert isinstance(design.source, PartitionedSource)
    with naming(name):
        shortcut = model.batch_shortcut(design, splits.folds) if method == "auto" else None
    shortcut = shortcut if shortcut and shortcut.solved.any() else None
    left = [fold for k, fold in enumerate(splits.every) if shortcut is None or not shortcut.solved[k]]

    def refit(fold: Fold) -> tuple[Fit, tuple[str, ...]]:
        with naming(name, f" failed in fold {fold[1]} of repeat {fold[0]}"):
            fit = model.fit(buckets.data.only(splits.folds[fold[0]] != fold[1]))
            return fit.without_rows(), fit.problems

    fits = together(refit, left, int(np.clip(_CELLS_IN_A_PASS // (design.encoding.width + 1) ** 2, 1, 64)))
    refitted = {fold: fit for fold, (fit, _) in zip(left, fits, strict=True)}
    predict = _FoldPredictor(design.source, splits.folds, shortcut, refitted)
    losses = BucketedLosses(experiment.targets[name], experiment.families[0], splits, buckets, predict)
    with naming(name):
        notes = fold_notes(losses.unseen(metric), [problems for _, problems in fits], splits)
    return losses, shortcut.method if shortcut else "refit", notes


@dataclass(frozen=True, eq=False)
class _FoldPredictor:
    """`folds` is repeats by buckets."""

    source: PartitionedSource
    folds: Ints
    shortcut: BatchShortcut | None
    refitted: dict[Fold, Fit]

    def __call__(self, data: Dataset) -> tuple[Floats, int]:
        folds, unseen = self.folds[:, data.units], 0
        predicted = np.full(folds.shape, np.nan)
        if self.shortcut:
            blocks = (
                batch.block(self.source.folds_of(self.folds, batch)) for batch in self.source.batches(data)
            )
            predicted = np.hstack(list(map(self.shortcut.predict, blocks)))
        for (repeat, label), fit in self.refitted.items():
            if len(rows := np.flatnonzero(folds[repeat] == label)):
                predicted[repeat, rows], strangers = fit.predict_rows(data.take(rows), "average")
                unseen += strangers
        if (faulty := ~np.isfinite(predicted).all(axis=0)).any():
            raise FitError(
                f"its prediction is not finite at {data.locate(faulty)}. Change the model or drop it."
            )
        return predicted, unseen
