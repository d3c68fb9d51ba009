"""Rows in time. Random folds fill gaps in the past, which is easier than forecasting."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from prediction.resampling.pairing import with_pairs
from prediction.scoring.contributions import Contributions, distance_from_perfect
from prediction.scoring.held_out import HeldOut
from prediction.splitting.rolling import RollingOrigin
from prediction.splitting.times import times_of
from twocultures.evidence.base import Evidence
from twocultures.evidence.findings import Finding
from twocultures.evidence.trials import Trial, validated
from understanding.arrays import Floats, Ints
from understanding.display import Text
from understanding.errors import TwoCulturesError

_FEWEST_PERIODS = 6
# Training on fewer rows costs something too, so only a larger rise is put down to time.
_HARDER = 0.15


def time_order(study: Evidence, times: list[str]) -> Iterator[Finding]:
    """`times` names the columns that may be the time, the likeliest first."""
    data = study.experiment.data
    if data.in_time_order:
        is_named = isinstance(study.plan, RollingOrigin) and study.plan.time is not None
        if not is_named and all(np.diff(times_of(data, name)).min() < 0 for name in times):
            text = f"The rows are not in order of {times[0]}. If that is the time, {_advice(times[0])}."
            yield Finding("time", Text(text), {}, columns=(times[0],))
        return
    name = next((name for name in times if len(np.unique(times_of(data, name))) >= _FEWEST_PERIODS), None)
    if name is None or data.units is not None or study.recommended is None:
        return
    plan, order = RollingOrigin(time=name), np.argsort(times_of(data, name), kind="stable")
    ordered = data.take(order, in_time_order=True)
    try:
        splits = plan.split(ordered, study.experiment.response, study.seed)
        forward = with_pairs(replace(study.experiment, data=ordered, plan=plan, splits=splits), study.scorer)
        trial = Trial(study, study.risks, validated(study, forward))
    except TwoCulturesError:
        return
    if trial.rise(study.featured) >= _HARDER and _is_harder(trial, order, times_of(ordered, name)):
        parts = [
            f"The rows span time ({name}), and random folds train on the future. Trained on the past only, ",
            *trial.effect(study.featured),
            f"To forecast, {_advice(name)}.",
        ]
        yield trial.finding("time", parts, (name,), "", rise=trial.rise(study.featured))


def _advice(name: str) -> str:
    return f"use the plan RollingOrigin(time={name!r}), or --time in the command"


def _is_harder(trial: Trial, order: Ints, times: Floats | Ints) -> bool:
    """Whether the later rows do clearly worse when forecast than those same rows did in random folds.

    Errors that persist show as much, and leave so few independent stretches that the gap itself is rarely clear.
    """
    scorer, name = trial.study.scorer, trial.study.featured
    random, forward = trial.before[name].table, trial.after[name].table
    predicted = _over_repeats(random, random.predicted)[order]
    if np.isnan(predicted).any():
        return True
    # Later rows have been followed for less time, so their censored errors would always seem to persist.
    if predicted.ndim == forward.observed.ndim == 1 and _persist(forward.observed - predicted, times):
        return True
    at_random = replace(forward, predicted=predicted[None])
    if (needed := random.for_metric(scorer)[0].needed) is not None:
        at_random = at_random.holding(needed[0], _over_repeats(random, needed[1])[order][None])
    before = Contributions.of(at_random, scorer)
    gap = Contributions.of(forward, scorer).minus(before, scorer.sign)
    least = _HARDER * distance_from_perfect(before.estimate, scorer)
    # One bad stretch can make the gap as uncertain as it is large, and a doubled risk matters even so.
    return bool(gap.estimate >= max(least, min(2 * np.linalg.norm(gap.by_unit), least / _HARDER)))


def _persist(errors: Floats, times: Floats | Ints) -> bool:
    """Whether each period's mean error is clearly, and strongly, like that of the period before."""
    period = np.unique(times, return_inverse=True)[1]
    means = np.bincount(period, errors - errors.mean()) / np.bincount(period)
    return bool(means[1:] @ means[:-1] > max(0.5, 3 / np.sqrt(len(means))) * (means @ means))


def _over_repeats(table: HeldOut, values: Floats) -> Floats:
    tested = (table.folds >= 0).sum(axis=0)
    return (
        np.nansum(np.where((table.folds >= 0).T, values.T, 0), axis=-1) / np.where(tested, tested, np.nan)
    ).T
