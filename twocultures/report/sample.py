"""The statistics of a sample's columns, by group: summaries, tests and standardised differences."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from understanding.account import Reference
from understanding.arrays import Floats, require_memory

_FEW_EXPECTED = 5
_TABLES_DRAWN = 20_000
YANG_DALTON = Reference(
    "Yang D, Dalton JE",
    2012,
    "A unified approach to measuring the effect size between two groups using SAS",
    "SAS Global Forum, paper 335-2012",
)


class Sample(NamedTuple):
    """Values that are not missing. Their `weights` count cases, unless they are a survey's."""

    values: Floats
    weights: Floats
    is_survey: bool = False

    @property
    def size(self) -> int:
        return len(self.values) if self.is_survey else round(self.weights.sum())

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights)) if self.size else np.nan

    def moment(self, power: int) -> float:
        return (
            float(np.average((self.values - self.mean) ** power, weights=self.weights))
            if self.size
            else np.nan
        )

    @property
    def variance(self) -> float:
        return self.moment(2) * self.size / (self.size - 1) if self.size > 1 else np.nan

    @property
    def quartiles(self) -> Floats:
        """R's default, of the repeated rows; for a survey, the inverse of the weighted distribution function."""
        shares = np.array([0.25, 0.5, 0.75])
        if not self.size:
            return shares * np.nan
        if self.is_survey:
            return np.quantile(self.values, shares, weights=self.weights, method="inverted_cdf")
        order, places = np.argsort(self.values), shares * (self.size - 1)
        below, above = (
            self.values[order[np.searchsorted(np.cumsum(self.weights[order]), rank, side="right")]]
            for rank in (np.floor(places), np.ceil(places))
        )
        return below + (above - below) * (places % 1)

    def totals(self, levels: int) -> Floats:
        """The weight of each level, where the values are a factor's codes."""
        return np.bincount(self.values.astype(np.intp), self.weights, levels).astype(float)


class Comparison(NamedTuple):
    test: str = ""
    p_value: float = np.nan


def compare_means(groups: Sequence[Sample]) -> Comparison:
    from statsmodels.stats.oneway import anova_generic

    means, variances, sizes = np.array([(group.mean, group.variance, group.size) for group in groups]).T
    if not (variances > 0).all():
        return Comparison()
    found = anova_generic(means, variances, sizes, use_var="unequal")
    return Comparison("Welch's t test" if len(groups) == 2 else "Welch's analysis of variance", found.pvalue)


def compare_ranks(groups: Sequence[Sample]) -> Comparison:
    from scipy import stats

    require_memory(8 * sum(group.size for group in groups), "Ranking the cases", "Pass statistic='mean'.", 6)
    cases = [np.repeat(group.values, group.weights.astype(np.intp)) for group in groups]
    if min(map(np.min, cases)) == max(map(np.max, cases)):
        return Comparison()
    if len(cases) > 2:
        return Comparison("the Kruskal-Wallis test", stats.kruskal(*cases).pvalue)
    # R's rule for the exact distribution.
    is_exact = max(map(len, cases)) < 50 and len(np.unique(np.concatenate(cases))) == sum(map(len, cases))
    found = stats.mannwhitneyu(*cases, method="exact" if is_exact else "asymptotic")
    return Comparison("Wilcoxon's rank-sum test", found.pvalue)


def compare_shares(counts: Floats) -> Comparison:
    """From groups by levels. Where a count is expected to be below 5, the test conditions on the margins."""
    from scipy import stats
    from scipy.special import gammaln

    table = np.rint(counts[:, counts.sum(axis=0) > 0]).astype(np.int64)
    if min(table.shape) < 2:
        return Comparison()
    found = stats.chi2_contingency(table, correction=False)
    if found.expected_freq.min() >= _FEW_EXPECTED:
        return Comparison("Pearson's chi-square test", found.pvalue)
    if table.shape == (2, 2):
        return Comparison("Fisher's exact test", stats.fisher_exact(table).pvalue)
    drawn = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=0).rvs(_TABLES_DRAWN)
    as_rare = gammaln(drawn + 1).sum(axis=(1, 2)) >= gammaln(table + 1).sum() - 1e-7
    return Comparison(
        f"Fisher's test on {_TABLES_DRAWN:,} random tables", (as_rare.sum() + 1) / (_TABLES_DRAWN + 1)
    )


def difference_of_means(groups: Sequence[Sample]) -> float:
    """The absolute standardised mean difference, averaged over all pairs of groups."""
    moments = [(np.array([group.mean]), np.array([[group.variance]])) for group in groups]
    return _standardised(moments)


def difference_of_shares(totals: Floats) -> float:
    """Yang and Dalton's, from groups by levels."""
    shares = (totals / totals.sum(axis=1, keepdims=True))[:, 1:]
    return _standardised([(own, np.diag(own) - np.outer(own, own)) for own in shares])


def _standardised(moments: Sequence[tuple[Floats, Floats]]) -> float:
    distances = []
    for (first, one), (second, other) in combinations(moments, 2):
        gap, pooled = first - second, (one + other) / 2
        if not np.isfinite(pooled).all():
            return np.nan
        direction = np.linalg.lstsq(pooled, gap)[0]
        # Groups that differ in a direction in which neither varies do not overlap at all.
        is_apart = np.abs(pooled @ direction - gap).sum() > 1e-8 * np.abs(gap).sum()
        distances.append(np.inf if is_apart else np.sqrt(max(float(gap @ direction), 0)))
    return float(np.mean(distances))
