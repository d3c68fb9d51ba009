"""The log-gamma function and its derivatives, less their leading terms, which cancel in every density."""

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.distributions.jets import Jet

# Beyond this, the series below are exact to rounding, while a gamma function less its leading terms is not.
_LARGE = 500.0
_SHIFT = 8


def stirling_rest(x: Floats) -> Floats:
    """log gamma(x) - x log(x) + x."""
    r, log = 1 / x, np.log(x)
    series = (np.log(2 * np.pi) - log) / 2 + r * (1 / 12 - r * r / 360)
    return np.where(x > _LARGE, series, special.gammaln(x) - x * log + x)


def digamma_rest(x: Floats) -> Floats:
    r = 1 / x
    return np.where(x > _LARGE, r * (r * (r * r / 120 - 1 / 12) - 0.5), special.digamma(x) - np.log(x))


def trigamma_rest(x: Floats) -> Floats:
    """By the recurrence and then the asymptotic series, which is several times as fast as scipy's zeta."""
    r = 1 / (x + _SHIFT)
    s = r * r
    series = s * (
        0.5 + r * (1 / 6 - s * (1 / 30 - s * (1 / 42 - s * (1 / 30 - s * (5 / 66 - s * 691 / 2730)))))
    )
    # Each step is 1 / z^2 + 1 / (z + 1) - 1 / z, in a form that cancels nothing.
    return sum((1 / ((x + k) ** 2 * (x + (k + 1))) for k in range(_SHIFT)), series)


def rest_of(x: Jet) -> Jet:
    """`stirling_rest`, with its derivatives."""
    return x.through(stirling_rest(x.value), lambda: digamma_rest(x.value), lambda: trigamma_rest(x.value))
