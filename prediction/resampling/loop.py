"""The one loop: take the model's shortcut where it has one, and refit every fold that is left."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from prediction.resampling.experiment import Experiment, naming
from prediction.scoring.held_out import HeldOut
from prediction.splitting.splits import Fold, Splits
from understanding.arrays import Floats
from understanding.data.dataset import Dataset
from understanding.design.response import Target
from understanding.errors import FitError, TwoCulturesError, counted, require_choice
from understanding.fits import Fit
from understanding.model import Model
from understanding.parallel import run_tasks
from understanding.problems import Problem, kind_of


class Resampled(NamedTuple):
    """Held-out predictions, repeats by rows (by classes); how they were obtained; and what went on."""

    predicted: Floats
    method: str
    notes: tuple[str, ...]


class _Refitted(NamedTuple):
    values: Floats
    unseen: int
    problems: tuple[str, ...]


def resample(
    model: Model,
    data: Dataset,
    target: Target,
    splits: Splits,
    *,
    name: str | None = None,
    seed: int = 0,
    jobs: int | None = 1,
    method: str = "auto",
) -> Resampled:
    """Predict each held-out row from a fit that never saw it. `data` holds usable rows, coded as `target`."""
    require_choice("method", method, ("auto", "refit"))
    name = name or model.label
    model = model.with_defaults(family=target.family.name, event=target.event)
    with naming(name):
        shortcut = (
            model.shortcut(data, splits.folds) if method == "auto" and splits.training is None else None
        )
    if shortcut is None:
        classes = (len(target.classes),) if target.outcome == "classes" else ()
        predicted, left = np.full((*splits.folds.shape, *classes), np.nan), splits.every
    else:
        predicted = shortcut.predicted
        left = _declined(predicted, splits)
        if splits.folds.min() < 0:
            predicted[splits.folds < 0] = np.nan
    refitted = run_tasks(partial(_refit, name, model, data, target, splits, seed), left, jobs, name)
    for fold, result in zip(left, refitted, strict=True):
        predicted[fold[0], splits.test(fold)] = result.values
    used = shortcut.method if shortcut and (not left or len(left) < len(splits.every)) else "refit"
    unseen, problems = sum(result.unseen for result in refitted), [result.problems for result in refitted]
    if shortcut and shortcut.problems:
        problems = [shortcut.problems] * (len(splits.every) - len(left)) + problems
    return Resampled(predicted, used, fold_notes(unseen, problems, splits))


def run(
    experiment: Experiment, name: str, jobs: int | None, method: str = "auto"
) -> tuple[HeldOut, Resampled]:
    """One model of an experiment."""
    data, splits, response = experiment.data, experiment.splits, experiment.responses[name]
    result = resample(
        experiment.models[name],
        data,
        response.target,
        splits,
        name=name,
        seed=experiment.seed,
        jobs=jobs,
        method=method,
    )
    family, positions = experiment.families[0], experiment.rows.positions
    table = HeldOut(
        response.target,
        family,
        response.observed,
        result.predicted,
        experiment.weights,
        data.units if splits.units is None else splits.units,
        positions,
        splits,
        counts=experiment.counts,
    )
    return table, result


def _declined(predicted: Floats, splits: Splits) -> list[Fold]:
    if np.isfinite(predicted).all():
        return []
    lacking = ~np.isfinite(predicted).reshape(*splits.folds.shape, -1).all(axis=2) & (splits.folds >= 0)
    return [
        (repeat, int(fold))
        for repeat, rows in enumerate(lacking)
        for fold in np.unique(splits.folds[repeat, rows])
    ]


def fit_fold(model: Model, data: Dataset, splits: Splits, fold: Fold, seed: int) -> Fit:
    """The model fitted on one fold's training rows, with a seed of the fold's own."""
    train = splits.train(fold)
    training = data.take(train, resampled=True)
    if data.units is None and splits.training is not None and len(np.unique(train)) < len(train):
        # A bootstrap's copies of a row must stay together in any resampling inside the fit.
        training = training.having(units=train)
    return model.fit(training, seed=(seed * 1_000_003 + fold[0] * 10_007 + fold[1] + 1) % 2**31)


def _refit(
    name: str, model: Model, data: Dataset, target: Target, splits: Splits, seed: int, fold: Fold
) -> _Refitted:
    test = data.take(splits.test(fold), resampled=True)
    with naming(name, f" failed in fold {fold[1]} of repeat {fold[0]}"):
        try:
            fit = fit_fold(model, data, splits, fold, seed)
            values, unseen = fit.predict_rows(test, "average")
        except TwoCulturesError:
            raise
        except Exception as error:
            raise FitError(f"{type(error).__name__}: {error}") from error
        if fit.target.name != target.name:
            raise FitError(
                f"its response can be inverted on these rows but not on all. Compute {target.name} as a column."
            )
        if target.outcome == "classes" and fit.target.classes != target.classes:
            known, values = values, np.zeros((len(test), len(target.classes)))
            values[:, [target.classes.index(level) for level in fit.target.classes]] = known
        if (faulty := ~np.isfinite(values).reshape(len(test), -1).all(axis=1)).any():
            raise FitError(
                f"its prediction is not finite at {test.locate(faulty)}. Change the model or drop it."
            )
    return _Refitted(values, unseen, fit.problems)


def fold_notes(unseen: int, problems: list[tuple[str, ...]], splits: Splits) -> tuple[str, ...]:
    """`problems` holds those of each fold."""
    notes: list[str] = []
    if unseen:
        met = f"{counted(unseen, 'held-out prediction')} met a level unseen in training"
        kind = "unseen" if unseen > 0.02 * np.count_nonzero(splits.folds >= 0) else "rare level"
        notes.append(Problem(kind, f"{met}, and used the average level."))
    kinds = Counter(kind_of(problem) for own in problems for problem in own)
    examples = {kind_of(problem): problem for own in problems for problem in own}
    notes += [
        Problem(kind, f"In {count:,} of {counted(len(splits.every), 'fold')}, for example: {examples[kind]}")
        for kind, count in kinds.items()
    ]
    return tuple(notes)
