"""Columns that say when each row was observed."""

import re
from contextlib import suppress

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.columns import Factor, missing
from understanding.data.dataset import Dataset
from understanding.errors import DataError

_DATE = re.compile(r"(?i)date|time|day|week|month")
_CALENDAR = re.compile(r"(?i)date|year|yr|season|time|yyyymm(dd)?")
_COUNTER = re.compile(r"(?i)date|year|yr|t|time|trend|period|quarter|month|week|day")
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d:[\d:.]+Z?)?)?")
_YEARS = (1500, 2200)


def times_of(data: Dataset, name: str) -> Floats | Ints:
    """Numbers in the order of the column's times. Text has an order only if it is written like 2021-03-14."""
    column = data[name]
    if (absent := missing(column)).any():
        raise DataError(f"The time {name!r} is missing at {data.locate(absent)}. Drop those rows.")
    if not isinstance(column, Factor):
        return column
    if column.ordered:
        return column.codes
    if not all(isinstance(level, str) and _ISO.fullmatch(level) for level in column.levels):
        raise DataError(f"The time {name!r} is text, which has no order. Convert it with pd.to_datetime.")
    return np.argsort(np.argsort(np.array(column.levels)))[column.codes]


def time_columns(data: Dataset) -> list[str]:
    """Complete columns of dates; of years, if they are named so; or with a name such as ``period``, if sorted."""
    found = []
    for name in data.names:
        if name in data.dates or _DATE.search(name) or _CALENDAR.fullmatch(name) or _COUNTER.fullmatch(name):
            with suppress(DataError):
                if _is_time(data, name):
                    found.append(name)
    return found


def _is_time(data: Dataset, name: str) -> bool:
    column, times = data[name], times_of(data, name)
    if not times.min() < times.max():
        return False
    if name in data.dates or (isinstance(column, Factor) and not column.ordered):
        return True
    # 2021, 202103 and 20210314 all start with a year.
    are_years = any(_YEARS[0] <= times.min() / k and times.max() / k <= _YEARS[1] for k in (1, 100, 10_000))
    steps = np.diff(times)
    is_sorted = steps.min() >= 0 or steps.max() <= 0
    return bool((are_years and _CALENDAR.fullmatch(name)) or (is_sorted and _COUNTER.fullmatch(name)))
