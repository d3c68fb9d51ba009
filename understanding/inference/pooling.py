"""Rubin's rules, which join the estimates from several imputations of one table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.tails import critical_value


class Margins(NamedTuple):
    """Estimates, each with its own error. `missing_information` is None unless they were pooled."""

    estimate: Floats
    std_error: Floats
    df: Floats
    missing_information: Floats | None = None


def pool(each: list[Margins]) -> Margins:
    """Rubin's (1987) rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    estimates, errors, dfs = (np.array([margins[k] for margins in each]) for k in range(3))
    count = len(each)
    with np.errstate(all="ignore"):
        between = (1 + 1 / count) * (estimates - estimates[0]).var(axis=0, ddof=min(count - 1, 1))
        total = (errors**2).mean(axis=0) + between
        share = np.where(total == 0, 0, between / total)
        df = barnard_rubin(share, count, dfs.mean(axis=0))
    return Margins(estimates.mean(axis=0), np.sqrt(total), df, information_lost(share, df))


def pooled_margins(intervals: Floats, dfs: Sequence[float], level: float) -> Floats:
    """From each imputation's estimates, lower and upper ends: what to add to a pooled estimate for its own ends.

    Each side is pooled by itself, so that an interval keeps its skew.
    """
    margins = []
    for side, sign in ((1, -1), (2, 1)):
        each = [
            Margins(own[0], np.abs(own[side] - own[0]) / critical_value(df, level), np.full_like(own[0], df))
            for own, df in zip(intervals, dfs, strict=True)
        ]
        pooled = pool(each)
        margins.append(sign * pooled.std_error * critical_value(pooled.df, level))
    return np.array(margins)


def barnard_rubin(share: Floats, count: int, complete_df: Floats | float) -> Floats:
    """For estimates that owe this `share` of their variance to the missing values, from `count` imputations."""
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = (1 - 2 / (complete_df + 3)) * complete_df * (1 - share)
        return np.where(share == 0, complete_df, 1 / (share**2 / np.float64(count - 1) + 1 / observed))


def information_lost(share: Floats, df: Floats | float) -> Floats:
    """Rubin's fraction of missing information."""
    return np.where(share == 0, 0, share + (1 - share) * 2 / (df + 3))
