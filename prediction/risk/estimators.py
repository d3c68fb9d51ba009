"""The bootstrap's estimates of risk: Efron's optimism correction, .632, and Efron and Tibshirani's .632+."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from prediction.resampling.origin import Resampling
from prediction.scoring.held_out import HeldOut
from prediction.scoring.metrics import Metric
from prediction.scoring.scored import Scored

_IN_BAG = 0.632
_MOST_PAIRS = 1_000_000


def no_information(training: Scored, metric: Metric, seed: int) -> float:
    """The score when every response meets every prediction; with many rows, a balanced sample of those pairs."""
    n = len(training.observed)
    shifts = np.arange(min(n, max(_MOST_PAIRS // training.predicted.size, 1)))
    own = np.tile(np.arange(n), len(shifts))
    other = np.random.default_rng(seed).permutation(n)[(own + np.repeat(shifts, n)) % n]
    weights = None if training.weights is None else training.weights[own] * training.weights[other]
    pairs = replace(
        training,
        observed=training.observed[own],
        predicted=training.predicted[other],
        weights=weights,
        folds=training.folds[own],
    )
    return metric.score(pairs)


def point_632_plus(empirical: float, out_of_bag: float, uninformed: float, sign: int = 1) -> float:
    """Efron and Tibshirani (1997), equation 32: the weight on the out-of-bag score grows with the overfitting."""
    fitted, held, chance = sign * empirical, sign * out_of_bag, sign * uninformed
    capped = min(held, chance)
    overfitting = (capped - fitted) / (chance - fitted) if capped > fitted else 0.0
    gain = (capped - fitted) * (1 - _IN_BAG) * _IN_BAG * overfitting / (1 - (1 - _IN_BAG) * overfitting)
    return sign * ((1 - _IN_BAG) * fitted + _IN_BAG * held + gain)


def bootstrap_estimates(
    origin: Resampling, table: HeldOut, metric: Metric, training: Scored, out_of_bag: float
) -> dict[str, float]:
    """The optimism correction needs each sample's fit on all rows, so the samples are fitted again."""
    samples = [table.splits.train(fold) for fold in table.splits.every]
    optimism = [
        metric.score(rows) - metric.score(rows.take(sample))
        for rows, sample in zip(
            origin.predict_all(table, samples, metric.need).repeats(), samples, strict=True
        )
    ]
    empirical = metric.score(training)
    estimates = {
        "out_of_bag": out_of_bag,
        "optimism_corrected": empirical + float(np.mean(optimism)),
        ".632": (1 - _IN_BAG) * empirical + _IN_BAG * out_of_bag,
    }
    # The no-information rate pairs each response with other rows' point predictions.
    if metric.need is None:
        uninformed = no_information(training, metric, origin.seed)
        estimates[".632+"] = point_632_plus(empirical, out_of_bag, uninformed, metric.sign)
    return estimates
