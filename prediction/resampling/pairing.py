"""Folds for an AUC, where a plan such as leave-one-out gives no fit a pair of rows to rank."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from prediction.resampling.experiment import Experiment
from prediction.scoring.censored import events_of
from prediction.scoring.contributions import runs_forward
from prediction.scoring.metrics import Metric
from prediction.splitting.splits import Splits
from understanding.arrays import Floats, Ints
from understanding.errors import counted

_FOLDS, _REPEATS = 10, 5

NOTE = "An AUC or a concordance compares rows that one fit held out together, so it uses larger folds than the plan's."


def with_pairs(experiment: Experiment, metric: Metric) -> Experiment:
    """The experiment, on larger folds if the metric ranks pairs and the plan holds out none."""
    observed, units = experiment.response.observed, experiment.data.units
    if metric.ranks_pairs and (splits := paired_splits(experiment.splits, observed, units, experiment.seed)):
        return replace(experiment, splits=splits, notes=(*experiment.notes, NOTE))
    return experiment


def paired_splits(splits: Splits, observed: Floats, units: Ints | None, seed: int) -> Splits | None:
    """None if the folds hold two rows (or groups) on average and some hold both classes, or if no folds could."""
    is_timed, observed = observed.ndim > 1, events_of(observed)
    units = np.arange(len(observed)) if units is None else np.unique(units, return_inverse=True)[1]
    held = sum(np.count_nonzero(np.bincount(units[folds >= 0])) for folds in splits.folds)
    is_mixed = [is_timed or _has_mixed_fold(folds, observed) for folds in splits.folds]
    if len(splits.every) == 1:
        return None
    if held >= 2 * len(splits.every) and (all if splits.folds.min() >= 0 else any)(is_mixed):
        return None
    if runs_forward(splits):
        return _fewer_origins(splits)
    shares = np.bincount(units, observed) / np.bincount(units)
    if (count := min(_FOLDS, len(shares) // 2)) < 2:
        return None
    # Spreading mixed groups by their shares would pair unlike groups too often.
    strata = shares if np.isin(shares, (0, 1)).all() else np.zeros(len(shares))
    rng, folds = np.random.default_rng(seed), np.empty((_REPEATS, len(shares)), dtype=np.int8)
    for repeat in folds:
        repeat[np.lexsort([rng.random(len(shares)), strata])] = np.arange(len(shares)) % count
    return Splits(folds[:, units], f"{count} folds, {counted(_REPEATS, 'repeat')}")


def _has_mixed_fold(folds: Ints, observed: Floats) -> bool:
    events, others = (np.bincount(folds + np.intp(1), shares)[1:] for shares in (observed, 1 - observed))
    return bool((events * others).any())


def _fewer_origins(splits: Splits) -> Splits | None:
    """Neighbouring folds are merged, and train on the rows of the earliest."""
    labels = splits.folds[0].astype(np.int64)
    origins = int(labels.max()) + 1
    if (count := min(_FOLDS, origins // 4)) < 1:
        return None
    merged = np.where(labels < 0, -1, labels * count // origins)
    training = {(0, k): splits.train((0, int(labels[merged == k].min()))) for k in range(count)}
    return Splits(merged[None], f"rolling origin, {counted(count, 'origin')}", training, splits.units)
