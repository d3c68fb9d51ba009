"""Which rows of ``Surv(start, stop, event)`` are one subject's. Resampling must never part them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from understanding.arrays import Ints
from understanding.data.columns import Column, Factor
from understanding.data.dataset import Dataset
from understanding.design.response import Response
from understanding.distributions.lifetimes import Spells

# Neighbours must join up by so many standard deviations more often than chance would have them.
_BEYOND_CHANCE = 4
# Most columns are ruled out on so few rows.
_FIRST_ROWS = 1000


def with_subjects(data: Dataset, response: Response) -> Dataset:
    """The rows, with their subjects as `units` if they have none and some subject has several rows.

    A column names the subjects if the rows of each of its values follow one another in time and never overlap.
    Failing that, a row that starts as the one above it stops is the same subject's.
    """
    if data.units is not None or data.resampled or not _joins(response).any():
        return data
    spells, found = Spells.of(response.y), {}
    head = np.arange(min(len(data), _FIRST_ROWS))
    for name in data.names:
        if (some := data.peek(name, head)) is None or _joined_within(some, Spells.of(response.y[head])) < 0:
            continue
        if (column := data.peek(name)) is not None and (joined := _joined_within(column, spells)) > 0:
            found[name] = (joined, _codes(column))
    follows = spells.start[1:] == spells.stop[:-1]
    by_chance = _joins(response).sum() / len(data)
    is_in_order = follows.sum() > by_chance + _BEYOND_CHANCE * np.sqrt(by_chance)
    best = max(found, key=lambda name: found[name][0], default=None)
    # A column whose values merely happen to pair a few rows accounts for too few of the joins.
    if best is not None and found[best][0] >= (follows.sum() if is_in_order else _possible(spells) / 2):
        return data.having(units=found[best][1])
    return data.having(units=np.cumsum(np.append(False, ~follows))) if is_in_order else data


def has_lost_subjects(data: Dataset, response: Response) -> bool:
    """Whether every row that starts late continues some other, and nothing says which."""
    if data.units is not None or not _joins(response).any():
        return False
    spells = Spells.of(response.y)
    return _possible(spells) >= 0.95 * int(np.count_nonzero(spells.start > spells.start.min()))


def _joins(response: Response) -> Ints:
    """For each row, how many rows stop as it starts."""
    if response.target.outcome != "survival" or not (Spells.of(response.y).start > 0).any():
        return np.zeros(0, np.intp)
    spells = Spells.of(response.y)
    stops = np.sort(spells.stop)
    return np.searchsorted(stops, spells.start, "right") - np.searchsorted(stops, spells.start)


def _possible(spells: Spells) -> int:
    """The most rows that could each continue a different one."""
    starts, stops = (pd.Series(times).value_counts() for times in (spells.start, spells.stop))
    return int(np.minimum(*starts.align(stops, "inner")).sum())


def _codes(column: Column) -> Ints:
    return pd.factorize(column.codes if isinstance(column, Factor) else column, use_na_sentinel=False)[0]


def _joined_within(column: Column, spells: Spells) -> int:
    """How many rows continue one with the same value; -1 if any two with the same value overlap."""
    order = np.lexsort([spells.start, codes := _codes(column)])
    gaps = (spells.start[order][1:] - spells.stop[order][:-1])[np.diff(codes[order]) == 0]
    return -1 if (gaps < 0).any() else int(np.count_nonzero(gaps == 0))
