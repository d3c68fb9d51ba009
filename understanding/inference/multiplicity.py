"""P-values and intervals that allow for a whole family of contrasts."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy import special

from understanding.account import Reference
from understanding.arrays import Floats
from understanding.cores import runs
from understanding.distributions.tails import critical_value, two_sided_p
from understanding.errors import OptionError
from understanding.tolerances import TINY

# The chance that the largest |t| of a family exceeds each value, on the degrees of freedom beside it.
type Tail = Callable[[Floats, Floats], Floats]

# statsmodels' names, and how a table speaks of each.
_OF_STATSMODELS = {
    "bonferroni": "Bonferroni's method",
    "sidak": "Šidák's method",
    "holm": "Holm's method",
    "holm-sidak": "the Holm-Šidák method",
    "simes-hochberg": "Hochberg's method",
    "hommel": "Hommel's method",
    "fdr_bh": "Benjamini and Hochberg's false discovery rate",
    "fdr_by": "Benjamini and Yekutieli's false discovery rate",
    "fdr_tsbh": "the two-stage false discovery rate of Benjamini and Hochberg",
    "fdr_tsbky": "the two-stage false discovery rate of Benjamini, Krieger and Yekutieli",
}
ADJUSTMENTS = {
    "tukey": "Tukey's method",
    "dunnett": "Dunnett's method",
    "mvt": "the multivariate t distribution",
    **_OF_STATSMODELS,
    "none": "",
}
SOURCES = {
    "tukey": (
        Reference(
            "Tukey JW",
            1953,
            "The problem of multiple comparisons",
            "Unpublished manuscript, Princeton University",
        ),
    ),
    "dunnett": (
        Reference(
            "Dunnett CW",
            1955,
            "A multiple comparison procedure for comparing several treatments with a control",
            "Journal of the American Statistical Association 50:1096-1121",
        ),
    ),
    "mvt": (
        Reference(
            "Hothorn T, Bretz F, Westfall P",
            2008,
            "Simultaneous inference in general parametric models",
            "Biometrical Journal 50:346-363",
        ),
    ),
}
# Those whose intervals are Bonferroni's, since they have none of their own.
STEPWISE = frozenset(_OF_STATSMODELS) - {"bonferroni", "sidak"}

_MOST_CORRELATED = 500
_DIRECTIONS, _BINS = 2**16, 256
_NORMAL = 1e8  # degrees of freedom


def adjusted(
    method: str, statistic: Floats, df: Floats, level: float, root: Callable[[], Floats], asked: int
) -> tuple[Floats, Floats]:
    """For one family: the p-values, and the multiples of the errors that give simultaneous intervals.

    `root` gives a root of the contrasts' covariance. `asked` counts them with any that are undetermined, since
    Tukey's method holds for all the pairs of some means.
    """
    count, single = asked if method == "tukey" else len(statistic), two_sided_p(statistic, df)
    least, most = critical_value(df, level), critical_value(df, 1 - (1 - level) / max(count, 1))
    if method == "none" or count < 2:
        return single, least
    if method in _OF_STATSMODELS:
        from statsmodels.stats.multitest import multipletests

        multiple = critical_value(df, level ** (1 / count)) if method == "sidak" else most
        return multipletests(single, 1 - level, method)[1], multiple
    tail = (
        partial(range_tail, (1 + np.sqrt(1 + 8 * count)) / 2) if method == "tukey" else largest_t_tail(root())
    )
    df = np.minimum(df, _NORMAL)
    distinct, first, inverse = np.unique(df, return_index=True, return_inverse=True)
    low, high = least[first], most[first]
    for _ in range(32):
        middle = (low + high) / 2
        is_short = tail(middle, distinct) > 1 - level
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.clip(tail(np.abs(statistic), df), single, np.minimum(count * single, 1)), high[inverse]


def range_tail(means: float, t: Floats, df: Floats) -> Floats:
    """Of the studentised range. scipy integrates anew for each value, which takes a second for a few dozen."""
    tails, steps = np.empty(len(t)), np.linspace(0, 1, 201)
    for some in runs(len(t), 2000):
        own, nu = np.minimum(t[some, None], 1e100), df[some, None]
        # The trapezoid rule in the log of the estimated scale, around the peak of the integrand.
        peak, width = np.log(nu / (nu + own**2)) / 2, 1 / np.sqrt(2 * nu)
        low = peak - 9 * width - 22 / nu
        high = np.minimum(peak + 2, 0) + 8 * width / (1 + width)
        x = low + (high - low) * steps
        weights = np.exp(nu * (x - np.expm1(2 * x) / 2) + _log_constant(nu)) * (high - low) * steps[1]
        ranges = np.minimum(np.sqrt(2) * own * np.exp(x), 50)
        tails[some] = np.vecdot(weights, np.exp(_log_range_tail(means)(ranges)))
    return tails


def _log_constant(df: Floats) -> Floats:
    """Of the density of the log of a scale estimated on `df`, at 0. Stirling's series keeps digits for large df."""
    half = df / 2
    exact = np.log(2) + half * np.log(half) - half - special.gammaln(half)
    return np.where(df < 1000, exact, np.log(df / np.pi) / 2 - 1 / (6 * df))


@lru_cache(maxsize=16)
def _log_range_tail(means: float) -> Callable[[Floats], Floats]:
    """Of the range of so many standard normal values."""
    from scipy.interpolate import CubicSpline

    ranges = np.concatenate([np.linspace(0, 12, 481), np.linspace(12.5, 50, 76)])[:, None]
    z = ranges / 2 + np.linspace(-9, 9, 181)
    below = special.log_ndtr(z)
    with np.errstate(divide="ignore"):
        beyond = -np.expm1((means - 1) * np.log1p(-np.exp(special.log_ndtr(z - ranges) - below)))
    density = means * np.exp((means - 1) * below - z**2 / 2) / np.sqrt(2 * np.pi)
    return CubicSpline(ranges[:, 0], np.log(np.vecdot(density, beyond) * 0.1 + TINY))


def largest_t_tail(root: Floats) -> Tail:
    """Of the multivariate t, by Genz and Bretz's (2002) spherical-radial integral, to about three decimals.

    Along one direction the chance is an F tail, so one set of directions serves all values, and any rank.
    """
    from scipy.stats import qmc

    if len(root) > _MOST_CORRELATED:
        raise OptionError(
            f"This adjustment takes up to {_MOST_CORRELATED} contrasts, not {len(root):,}. Use adjust='holm'."
        )
    unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(unit @ unit.T)
    axes = (vectors * np.sqrt(np.abs(values)))[:, values > 1e-10][:, ::-1]
    rank = axes.shape[1]
    sobol, reaches = qmc.Sobol(rank, seed=0), []
    for _ in range(_DIRECTIONS // 4096):
        directions = special.ndtri(sobol.random(4096) + 2.0**-32)
        reaches.append(np.abs(directions @ axes.T).max(axis=1) / np.linalg.norm(directions, axis=1))
    reach = np.concatenate(reaches)
    bins = ((reach - reach.min()) / (np.ptp(reach) or 1) * _BINS).astype(np.intp)
    counts = np.bincount(bins)
    centres, shares = (
        np.bincount(bins, reach)[counts > 0] / counts[counts > 0],
        counts[counts > 0] / len(reach),
    )
    return lambda t, df: special.fdtrc(rank, df[:, None], (t[:, None] / centres) ** 2 / rank) @ shares
