"""Scores of a censored time: the Brier score of Graf and others (1999), and Harrell's concordance.

A row with a start is scored on the time since then, given that it got so far.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from prediction.scoring.needs import Need, Tested
from prediction.scoring.ranking import Area, within_fits
from prediction.scoring.scored import Scored
from understanding.arrays import Floats, Ints
from understanding.distributions.lifetimes import Lifetime, Spells
from understanding.distributions.likelihood import Likelihood
from understanding.errors import OptionError
from understanding.survival.concordance import concordant_pairs, ranks_of
from understanding.survival.curves import StepCurves, Steps

STEPS = 50


@dataclass(frozen=True)
class Failing(Need):
    """Each row's chance of the event by one `time`; or, left open, by each of equal steps up to the horizon."""

    time: float | None = None

    def __post_init__(self) -> None:
        is_number = isinstance(self.time, int | float | np.number) and not isinstance(self.time, bool)
        if self.time is not None and not (is_number and 0 < self.time < np.inf):
            raise OptionError(
                f"The time must be a positive number, in the response's units, not {self.time!r}."
            )

    def times(self, family: Likelihood) -> Floats:
        assert isinstance(family, Lifetime)
        return (
            np.arange(1, STEPS + 1) / STEPS * family.reach
            if self.time is None
            else np.array([self.time * 1.0])
        )

    def values(self, tested: Tested) -> Floats:
        spells, curves = Spells.of(tested.observed), tested.distribution
        if self.time is not None and self.time > spells.duration.max():
            raise OptionError(
                f"No row was followed to {self.time:g}: the longest time is {spells.duration.max():g}."
            )
        before = curves.cdf(spells.start)
        chances = np.array([curves.cdf(spells.entry + time) for time in self.times(tested.target.family)])
        return np.where(before == 1, 1, (chances - before) / (1 - before)).T

    def outcomes(self, rows: Scored) -> Iterator[tuple[Floats, Floats]]:
        """For each time: whether each row had failed, and its weight, the inverse of its chance of being observed.

        Censoring comes after the events of the same time. If it leaves no row under observation, the weights are NaN.
        """
        spells = Spells.of(rows.observed)
        duration, is_event = spells.duration, spells.event > 0
        stop = np.where(is_event, np.nextafter(duration, -np.inf), duration)
        censored = Spells(np.full(len(stop), -np.inf), stop, 1 - spells.event, spells.stratum)
        censoring = Steps.product_limit(
            censored, np.ones(len(stop)) if rows.weights is None else rows.weights
        )
        own = np.exp(censoring.at(duration, before=True))
        for time in self.times(rows.family):
            failed, later = is_event & (duration <= time), float(censoring.at(time, before=True))
            weights = np.where(failed, own, (stop >= time) * np.exp(later))
            yield failed * 1.0, weights if later < 100 else weights * np.nan

    def errors(self, rows: Scored) -> Iterator[Floats]:
        """For each time, the rows' weighted squared errors."""
        assert rows.needed is not None
        for (failed, weights), chances in zip(self.outcomes(rows), rows.needed.T, strict=True):
            yield weights * (failed - chances) ** 2

    def brier(self, rows: Scored) -> Floats:
        """Each row's loss: at the one time, or averaged over time by the trapezoid rule from no error at time 0."""
        total = np.zeros(len(rows.observed))
        for errors in self.errors(rows):
            total += errors
        return total if self.time is not None else (total - errors / 2) / STEPS


def harrell(rows: Scored, units: Ints | None = None) -> Area:
    """A shorter predicted time should mark the row that fails first."""
    weights = np.ones(len(rows.observed)) if rows.weights is None else rows.weights
    pairs = partial(concordant_pairs, Spells.of(rows.observed), weights, ranks_of(-rows.predicted))
    return within_fits(pairs, rows.folds, units)


def events_of(observed: Floats) -> Floats:
    """The response, or for survival whether each row ends in an event."""
    return observed if observed.ndim == 1 else Spells.of(observed).event


def as_one_number(observed: Floats, family: Likelihood) -> Floats:
    """The response; or for survival a rough stand-in, in which a censored time is halfway to the horizon."""
    if not isinstance(family, Lifetime):
        return observed
    spells = Spells.of(observed)
    seen = np.minimum(spells.stop, family.horizon)
    return np.where(spells.event > 0, seen, (seen + family.horizon) / 2)


def restricted_mean(rows: Scored) -> float:
    """The area under the rows' Kaplan-Meier curve up to the horizon, which their predictions should average."""
    assert isinstance(rows.family, Lifetime)
    weights = np.ones(len(rows.observed)) if rows.weights is None else rows.weights
    curve = Steps.product_limit(Spells.of(rows.observed), weights)
    return float(StepCurves(rows.family.horizon, curve, np.zeros(1, np.intp), np.zeros((1, 1))).mean()[0])
