"""Intervals for a new observation, which add the family's own scatter to the uncertainty of the mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from understanding.arrays import Floats
from understanding.distributions.tails import critical_value
from understanding.errors import OptionError

if TYPE_CHECKING:
    from understanding.regression.fit import GlmFit

_NODES = 15
_BISECTIONS = 60


def observation_bounds(fit: GlmFit, eta: Floats, spread: Floats, weights: Floats, level: float) -> Floats:
    """Lower and upper bounds on the formula's scale. `spread` is the standard error of `eta`.

    They are exact for least squares. Otherwise they are quantiles of the family's distribution, averaged over
    a normal error in eta.
    """
    family, link = fit.family, fit.link
    multiple = critical_value(fit.reference_df, level) * np.array([[-1], [1]])
    if family.canonical == "identity":
        variance = (spread * link.slope(eta)) ** 2 + fit.dispersion / weights
        return link.inverse(eta) + multiple * np.sqrt(variance)
    if family.quasi or family.outcome != "number":
        reason = (
            "has no distribution"
            if family.quasi
            else "predicts a probability, which is the whole distribution"
        )
        raise OptionError(f"A {family.name} fit {reason} for a new observation. Use kind='mean'.")
    nodes, shares = np.polynomial.hermite_e.hermegauss(_NODES)
    means = np.maximum(link.inverse(eta[:, None] + spread[:, None] * nodes), 1e-300)
    dispersion = fit.dispersion / weights[:, None]
    # Tails as far out as the t distribution's allow for an estimated dispersion.
    tails = ndtr(multiple)
    low, high = np.zeros((2, len(eta))), np.ones((2, len(eta)))
    centre = link.inverse(eta)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        value = centre * middle / (1 - middle)
        enough = family.cdf(value[..., None], means, dispersion) @ (shares / shares.sum()) >= tails
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    bounds = np.where(np.isnan(spread), np.nan, centre * high / (1 - high))
    return np.rint(bounds) if family.discrete else bounds
