"""Random intercepts in the response's model, for many groups that are too small to have a level estimated.

A group's intercept is linear in its means of the predictors (Mundlak, 1978) and in a standard normal score. The scores
are a column of the model, whose coefficient is their spread, and are drawn in turn with the coefficients.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from understanding.arrays import Floats, Ints
from understanding.imputation import draws

_SWEEPS, _MOST_SHRINKINGS = 2, 8
_STEP = 1e-3

# Each row's log-likelihood, when its linear predictor is moved by so much.
type Shifted = Callable[[Floats], Floats]


def means_within(features: Floats, codes: Ints) -> Floats:
    """For each row, its group's means."""
    sizes = np.bincount(codes)
    return np.array([(np.bincount(codes, x) / sizes)[codes] for x in features.T]).reshape(-1, len(codes)).T


def first_scores(features: Floats, response: Floats, codes: Ints, rng: Generator) -> Floats:
    """Those of a linear model of one of the response's features."""
    residuals, sizes = draws.residuals_of(features, response), np.bincount(codes)
    within, between = draws.variances(residuals, codes)
    totals = within + sizes * between
    return rng.normal(np.sqrt(between) * np.bincount(codes, residuals) / totals, np.sqrt(within / totals))


def next_scores(scores: Floats, spread: float, codes: Ints, shifted: Shifted, rng: Generator) -> Floats:
    """By elliptical slice sampling (Murray, Adams and MacKay, 2010), which needs no tuning to a group's size."""

    def totals(offered: Floats) -> Floats:
        return np.bincount(codes, shifted(spread * (offered - scores)[codes]))

    drawn, count = scores.copy(), len(scores)
    for _ in range(_SWEEPS):
        start, other, least = (
            drawn.copy(),
            rng.standard_normal(count),
            totals(drawn) - rng.exponential(size=count),
        )
        angles, is_open = rng.uniform(0, 2 * np.pi, count), np.ones(count, dtype=bool)
        low, high = angles - 2 * np.pi, angles
        for _ in range(_MOST_SHRINKINGS):
            offered = start * np.cos(angles) + other * np.sin(angles)
            is_taken = is_open & (totals(offered) > least)
            drawn[is_taken] = offered[is_taken]
            is_open &= ~is_taken
            low, high = np.where(angles < 0, angles, low), np.where(angles < 0, high, angles)
            angles = rng.uniform(low, high)
    return drawn


def of_other_rows(moves: Floats, at: Ints, codes: Ints, shifted: Shifted) -> Floats:
    """To second order, what the rest of each row's group gains in log-likelihood when its intercept moves."""
    low, now, high = (shifted(np.full(len(codes), step)) for step in (-_STEP, 0, _STEP))
    slope, bend = (
        (np.bincount(codes, own)[codes] - own)[at]
        for own in ((high - low) / (2 * _STEP), (2 * now - low - high) / _STEP**2)
    )
    return slope * moves - np.maximum(bend, 0) * moves**2 / 2
