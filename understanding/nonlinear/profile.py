"""Profile intervals: how far a parameter can move before the best fit of the others is significantly worse."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.display.progress import track
from understanding.distributions.tails import critical_value
from understanding.errors import FitError
from understanding.inference.confidence import crossing
from understanding.nonlinear.squares import Minimum, Squares

_EVALUATIONS = 200


def profiles(
    squares: Squares, minimum: Minimum, wanted: Bools, margins: Floats, df: float, level: float
) -> Floats:
    """Both ends for the `wanted` parameters, cut at the quantile of t. Wald's `margins` set the first steps."""
    variance, cutoff = minimum.squares / df, critical_value(df, level)
    bounds, rows = np.full((2, len(wanted)), np.nan), np.flatnonzero(wanted).tolist()
    with np.errstate(divide="ignore"):
        alone = np.sqrt(variance) / np.linalg.norm(squares.jacobian(minimum.parameters), axis=0)
    steps = np.where(margins > 0, margins, np.where(np.isfinite(alone), alone, 1))
    for k in track(rows, len(rows), "Profiling"):
        bounds[:, k] = [_end(squares, minimum, k, side * steps[k], variance, cutoff) for side in (-1, 1)]
    return bounds


def _end(squares: Squares, minimum: Minimum, k: int, step: float, variance: float, cutoff: float) -> float:
    """The end that lies in the direction of `step`; NaN if the profile cannot be followed."""
    estimate, is_held = minimum.parameters[k], np.arange(len(minimum.parameters)) == k
    followed = {estimate: minimum.parameters}

    def within_bounds(value: float) -> float:
        return float(np.clip(value, squares.lower[k], squares.upper[k]))

    @cache
    def beyond(value: float) -> float:
        value = within_bounds(value)
        held = replace(
            squares,
            lower=np.where(is_held, value, squares.lower),
            upper=np.where(is_held, value, squares.upper),
        )
        found = min((held.descend(start, _EVALUATIONS) for start in _starts(followed, value)), key=held.total)
        distance = np.sqrt(np.clip((held.total(found) - minimum.squares) / variance, 0, 1e4)) - cutoff
        if distance < 0:
            followed[value] = found
        return float(distance)

    with suppress(FitError):
        # Short steps keep the other parameters in their valley.
        return within_bounds(crossing(beyond, estimate, estimate + step / 4, step / 4, doublings=24))
    return np.nan


def _starts(followed: dict[float, Floats], value: float) -> list[Floats]:
    """The nearest point of the profile, and the line through the two nearest."""
    first, *others = sorted(followed, key=lambda known: abs(known - value))
    lines = [
        followed[first] + (followed[other] - followed[first]) * (value - first) / (other - first)
        for other in others[:1]
    ]
    return [followed[first], *lines]
