"""Design-based tests across groups, for rows that have sampling weights and were drawn one by one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from twocultures.report.sample import Comparison, Sample
from understanding.arrays import require_memory


def compare_means(groups: Sequence[Sample], test: str = "a design-based Wald test") -> Comparison:
    from scipy.special import fdtrc

    if any(np.ptp(group.values) == 0 for group in groups):
        return Comparison()
    n, df = sum(group.size for group in groups), len(groups) - 1
    means = np.array([group.mean for group in groups])
    influences = [group.weights / group.weights.sum() * (group.values - group.mean) for group in groups]
    precisions = np.array([(n - 1) / n / (own @ own) for own in influences])
    wald = precisions @ (means - np.average(means, weights=precisions)) ** 2
    return Comparison(test, fdtrc(df, n - len(groups), wald / df))


def compare_ranks(groups: Sequence[Sample]) -> Comparison:
    """Lumley and Scott's: the means of the population's estimated mid-ranks."""
    values, weights = (np.concatenate(own) for own in list(zip(*groups, strict=True))[:2])
    distinct, codes = np.unique(values, return_inverse=True)
    shares = np.bincount(codes, weights) / weights.sum()
    ranks = np.cumsum(shares) - shares / 2
    ranked = [group._replace(values=ranks[np.searchsorted(distinct, group.values)]) for group in groups]
    return compare_means(ranked, "a design-based rank test")


def compare_shares(groups: Sequence[Sample], levels: int) -> Comparison:
    """Pearson's statistic with Rao and Scott's second-order correction, referred to F."""
    from scipy.linalg import helmert
    from scipy.special import fdtrc

    totals = np.array([group.totals(levels) for group in groups])
    squares = np.array([group._replace(weights=group.weights**2).totals(levels) for group in groups])
    is_seen, n = totals.any(axis=0), sum(group.size for group in groups)
    if is_seen.sum() < 2:
        return Comparison()
    table, squares = totals[:, is_seen] / totals.sum(), squares[:, is_seen].ravel() / totals.sum() ** 2
    require_memory(8 * table.size**2, "The test of so many cells", "Merge some levels.", 6)
    shares, expected = table.ravel(), np.outer(table.sum(axis=1), table.sum(axis=0))
    pearson = n * ((table - expected) ** 2 / expected).sum()
    interactions = np.kron(helmert(table.shape[0]), helmert(table.shape[1]))
    slopes = interactions * np.divide(1, shares, out=np.zeros_like(shares), where=shares > 0)
    centred = slopes - (slopes @ shares)[:, None]
    covariance = n / (n - 1) * (centred * squares) @ centred.T
    effects = np.linalg.lstsq(slopes @ interactions.T / n, covariance)[0]
    if not (total := np.trace(effects)) > 1e-8:
        return Comparison()
    df = total**2 / (effects * effects.T).sum()
    return Comparison("Rao and Scott's chi-square test", fdtrc(df, df * (n - 1), pearson / total))
