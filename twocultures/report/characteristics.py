"""One column of a sample, described in each group."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from twocultures.report import sample, survey
from twocultures.report.sample import Comparison, Sample
from understanding.arrays import Bools, Floats
from understanding.data.columns import Column, Factor, as_factor, as_numbers, missing
from understanding.errors import DataError

type Statistic = Literal["mean", "median", "count"]

_MOST_CODES = 5
_SKEWED = 1.0


@dataclass(frozen=True)
class Groups:
    """The rows of each of a table's columns. Those that are `compared` exclude the total and a missing group."""

    rows: Mapping[str, Bools]
    compared: Sequence[str]
    weights: Floats
    is_survey: bool

    def samples(self, values: Floats, present: Bools) -> dict[str, Sample]:
        return {
            name: Sample(values[rows & present], self.weights[rows & present], self.is_survey)
            for name, rows in self.rows.items()
        }

    def sizes(self, among: Bools) -> dict[str, int]:
        return {name: own.size for name, own in self.samples(self.weights, among).items()}


@dataclass(frozen=True, eq=False)
class Characteristic:
    """`table` has a row for each level and group; a number's only level is None."""

    column: str
    statistic: Statistic
    levels: tuple[Hashable, ...]
    table: pd.DataFrame
    is_date: bool
    comparison: Comparison
    difference: float

    @classmethod
    def of(
        cls,
        name: str,
        column: Column,
        statistic: Statistic,
        groups: Groups,
        *,
        is_date: bool,
        is_tested: bool,
    ) -> Characteristic:
        present, levels = ~missing(column), tuple[Hashable, ...]()
        if statistic == "count":
            factor = as_factor(column)
            values, levels = factor.codes.astype(float), factor.levels
        elif np.isinf(values := as_numbers(column, name)).any():
            raise DataError(f"{name} has infinite values. Make them missing, or leave the column out.")
        samples, gaps = groups.samples(values, present), groups.sizes(~present)
        rows = [
            {"group": group, **row, "missing": gaps[group]}
            for group, own in samples.items()
            for row in (_counts(own, levels) if statistic == "count" else [_moments(own)])
        ]
        compared = [samples[group] for group in groups.compared if samples[group].size]
        comparison, difference = Comparison(), np.nan
        if len(compared) > 1 and statistic == "count":
            totals = np.array([own.totals(len(levels)) for own in compared])
            difference = sample.difference_of_shares(totals)
            if is_tested and groups.is_survey:
                comparison = survey.compare_shares(compared, len(levels))
            elif is_tested:
                comparison = sample.compare_shares(totals)
        elif len(compared) > 1:
            difference = sample.difference_of_means(compared)
            tests = survey if groups.is_survey else sample
            compare = tests.compare_means if statistic == "mean" else tests.compare_ranks
            comparison = compare(compared) if is_tested else comparison
        return cls(name, statistic, levels, pd.DataFrame(rows), is_date, comparison, difference)


def suitable_statistic(column: Column, groups: Groups, is_date: bool) -> Statistic:
    """Counts for levels and for a few values, the median for what is skewed, and otherwise the mean."""
    if isinstance(column, Factor):
        return "count"
    present = np.isfinite(column)
    whole = Sample(column[present].astype(float), groups.weights[present], groups.is_survey)
    distinct = pd.unique(whole.values)
    if is_date or not len(distinct):
        return "median"
    if set(distinct[:3]) <= {0, 1} or len(distinct) <= min(_MOST_CODES, whole.size / 3):
        return "count"
    return "median" if abs(whole.moment(3)) > _SKEWED * whole.moment(2) ** 1.5 else "mean"


def _counts(own: Sample, levels: tuple[Hashable, ...]) -> list[dict[str, object]]:
    totals = own.totals(len(levels))
    counts = own._replace(weights=np.ones(len(own.values))).totals(len(levels)) if own.is_survey else totals
    return [
        {"level": level, "n": round(count), "share": total / totals.sum() if own.size else np.nan}
        for level, count, total in zip(levels, counts, totals, strict=True)
    ]


def _moments(own: Sample) -> dict[str, object]:
    quartiles = dict(zip(("q1", "median", "q3"), own.quartiles, strict=True))
    return {"level": None, "n": own.size, "mean": own.mean, "std_dev": np.sqrt(own.variance), **quartiles}
