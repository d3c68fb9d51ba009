"""Every pandas dtype, reduced to the two things that a model can use: numbers and factors."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from understanding.arrays import Bools, Floats, Ints
from understanding.cores import halves, in_threads
from understanding.errors import DataError, listing

MIXED_ZONES = "mixed"

_FIGURES = re.compile(r"[-+]?(\d{1,300}\.?\d*|\.\d+)")
_TRUTHS = {"true": 1, "false": 0}
_DAY = pd.Timedelta(days=1)
_DATES = {"datetime64", "datetime", "date", "period"}
_LONG, _MANY_LEVELS = 400_000, 5000
_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "empty", "integer-na"}


@dataclass(frozen=True, eq=False)
class Factor:
    """Positions in `levels`, with -1 for a missing value. Some levels may be unused."""

    codes: Ints
    levels: tuple[Hashable, ...]
    ordered: bool = False
    declared: bool = True  # False for plain text, which the user never called a factor
    contrast: Any = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Factor:
        return replace(self, codes=self.codes[rows])

    def counts(self) -> Ints:
        present = self.codes if self.codes.min(initial=0) == 0 else self.codes[self.codes >= 0]
        return np.bincount(present, minlength=len(self.levels))

    def trimmed(self) -> Factor:
        """The same values without the unused levels."""
        used = self.counts() > 0
        return self if used.all() else self.recoded(tuple(self.levels[k] for k in np.flatnonzero(used)))

    def recoded(self, levels: tuple[Hashable, ...]) -> Factor:
        """The same values on other levels. A value that is not among them gets the code ``len(levels)``.

        A number is the same level as its text, and as itself in single precision: each file has its own types.
        """
        if levels == self.levels:
            return self
        position = {level: k for k, level in enumerate(levels)}
        if absent := [level for level in self.levels if level not in position]:
            position |= _equivalents(absent, levels)
        lookup = np.array([*(position.get(level, len(levels)) for level in self.levels), -1])
        return replace(self, codes=lookup[self.codes], levels=levels)

    def to_pandas(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.levels), ordered=self.ordered)


# Numbers are float64 with NaN for missing, or int64 when whole and complete, so that C(x) names levels 1, 2.
type Column = NDArray[Any] | Factor


def number_in(level: Hashable) -> float | None:
    """The number that a level is, or spells."""
    if isinstance(level, int | float):
        return level
    if not isinstance(level, str) or not _FIGURES.fullmatch(level):
        return _TRUTHS.get(str(level).lower())
    return float(level) if "." in level else int(level)


def in_single_precision(number: float) -> float:
    """Whole numbers stay as they are, because they may be identifiers."""
    return float(np.float32(number)) if number % 1 and abs(number) > 1e-37 else number


def _equivalents(absent: Sequence[Hashable], levels: Sequence[Hashable]) -> dict[Hashable, int]:
    """The positions of the levels that are these values in another type or precision."""
    if all(isinstance(level, str) for level in (*absent, *levels)):
        return {}  # as text, 01 and 1 are two codes
    alike = defaultdict(list)
    for k, level in enumerate(levels):
        if (number := number_in(level)) is not None:
            alike[in_single_precision(number)].append((k, number))
    found = {}
    for level in absent:
        if (number := number_in(level)) is None:
            continue
        single = in_single_precision(number)
        same = [
            k
            for k, other in alike.get(single, ())
            if (other == number or single in (other, number))
            and not (isinstance(level, str) and isinstance(levels[k], str))
        ]
        if len(same) > 1:
            raise DataError(
                f"The value {level!r} could be any of the levels {listing(repr(levels[k]) for k in same)}. "
                "Give the column the same type in both tables."
            )
        if same:
            found[level] = same[0]
    return found


def require_comparable(name: str, given: Factor, known: Sequence[Hashable]) -> None:
    """Codes in one table and their labels in another would make every row's level a new one."""
    for numbers, words in ((given.levels, known), (known, given.levels)):
        # The first levels usually settle it, however many there are.
        if not (len(numbers) and words and number_in(words[0]) is None):
            continue
        if all(isinstance(k, int | float) for k in numbers) and all(number_in(k) is None for k in words):
            raise DataError(
                f"{name} had levels such as {known[0]!r} when the model was fitted, but the new rows have "
                f"{given.levels[0]!r}. Code it in the same way in both tables."
            )


def has_gaps(column: Column) -> bool:
    """In one pass that writes nothing."""
    if isinstance(column, Factor):
        return bool(column.codes.min(initial=0) < 0)
    return bool(np.isnan(column.min(initial=0)))


def missing(column: Column) -> Bools:
    return column.codes < 0 if isinstance(column, Factor) else column != column


def as_factor(column: Column) -> Factor:
    if isinstance(column, Factor):
        return column
    if column.ndim != 1:
        raise DataError("A factor or a condition needs one column, unlike a spline or a polynomial.")
    if column.dtype == bool:
        return Factor(column.astype(np.intp), (False, True))
    if (
        column.dtype.kind == "i"
        and len(column)
        and int(column.max()) - (low := int(column.min())) < len(column)
    ):
        is_used = np.bincount(shifted := column - low) > 0
        return Factor((np.cumsum(is_used) - 1)[shifted], tuple((np.flatnonzero(is_used) + low).tolist()))
    return _factorize(column)


def as_numbers(column: Column, name: str) -> Floats:
    if not isinstance(column, Factor):
        return np.asarray(column, dtype=float)
    if not all(isinstance(level, int | float) for level in column.levels):
        words = [level for level in column.levels if not isinstance(level, int | float)]
        example = next((word for word in words if number_in(word) is None), words[0])
        raise DataError(f"{name} must be numbers here, but it holds text such as {example!r}.")
    return np.array([*column.levels, np.nan], dtype=float)[column.codes]


def read_column(series: pd.Series, name: str) -> Column:
    """Numbers stay numbers whatever holds them; dates and durations become days; the rest are factors."""
    dtype = series.dtype
    if dtype == np.float64 or dtype == np.int64:
        return series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.intp)
        return Factor(codes, _plain(dtype.categories), ordered=bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype):
        return read_column(series.dt.to_timestamp(), name)
    if isinstance(dtype, pd.SparseDtype):
        return read_column(series.sparse.to_dense(), name)
    if dtype == np.object_ and len(series) and isinstance(series.iat[0], str):
        # Text can be sorted only with text, which spares a pass over the column's types.
        with suppress(TypeError):
            return replace(_factorize(series), declared=False)
    kind = _kind(series)
    if kind == "boolean":
        return Factor(series.astype("Int64").to_numpy(np.intp, na_value=-1), (False, True))
    if kind in _NUMBERS:
        numbers = series.to_numpy(float, na_value=np.nan)
        whole = kind == "integer" and (np.abs(numbers) < 2**63).all()
        is_rounded = kind == "integer" and not whole and (np.abs(numbers) >= 2**53).any()
        if is_rounded and pd.Series(numbers).nunique() < series.nunique():
            raise DataError(
                f"Column {name!r} has whole numbers too large to tell apart as floats. If they are labels, "
                "convert them with .astype('string')."
            )
        return series.to_numpy(np.int64) if whole else numbers
    if kind in _DATES:
        moments = pd.to_datetime(series.astype(object) if kind == "date" else series, utc=True)
        return (moments.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    if kind in {"timedelta64", "timedelta"}:
        return (pd.to_timedelta(series) / _DAY).to_numpy(float, na_value=np.nan)
    if kind in {"string", "bytes", "categorical", "interval", "time"}:
        return replace(_factorize_text(series), declared=False)
    present = series.dropna()
    examples = present.groupby(
        present.astype(object).map(lambda value: type(value).__name__).to_numpy()
    ).head(1)
    found = ", ".join(f"{value!r} at row {row!r}" for row, value in examples.head(3).items())
    raise DataError(
        f"Column {name!r} is not all numbers, all text or all dates: it has {found}. "
        "Convert it to one type, for example with pd.to_numeric(..., errors='coerce')."
    )


def holds_dates(series: pd.Series) -> bool:
    # Text in the first row settles it, without a pass over the column.
    if series.dtype.kind in "fiub" or (len(series) and isinstance(series.iat[0], str)):
        return False
    return _kind(series) in _DATES


def zone_of(series: pd.Series) -> str:
    """The name of the time zone of a column of dates; empty if it has none."""
    if series.dtype.kind == "M":
        zones = {series.dt.tz} if _kind(series) != "date" else {None}
    else:
        zones = {
            moment.tzinfo if isinstance(moment, datetime) else None for moment in series.dropna().unique()
        }
    if not any(zones):
        return ""
    import pyarrow as pa

    names = {pa.timestamp("s", zone).tz if zone else "" for zone in zones}
    return names.pop() if len(names) == 1 else MIXED_ZONES


def _kind(series: pd.Series) -> str:
    kind = "string" if isinstance(series.dtype, pd.StringDtype) else types.infer_dtype(series, skipna=True)
    return types.infer_dtype(series.astype(object), skipna=True) if kind == "unknown-array" else kind


def _factorize(values: Any) -> Factor:
    codes, found = pd.factorize(values)
    if found.dtype.kind in "iuf" or isinstance(found.dtype, pd.StringDtype):
        order = _order_of(found)
        levels = tuple(found.take(order).tolist())
    else:
        each = found.tolist()
        order = np.array(sorted(range(len(each)), key=each.__getitem__), dtype=np.intp)
        levels = _plain([each[k] for k in order])
    ranks = np.full(len(order) + 1, -1)
    ranks[order] = np.arange(len(order))
    return Factor(ranks.take(codes), levels)


def _factorize_text(series: pd.Series) -> Factor:
    """Arrow releases the interpreter, so two threads can each read half of a long column."""
    parts = halves(len(series), _LONG)
    if len(parts) < 2 or series.dtype != "str":
        return _factorize(series)
    (first, found), (second, more) = in_threads(lambda rows: pd.factorize(series.iloc[rows]), parts, 2)
    both, codes = _factorize(found.append(more)), np.empty(len(series), dtype=np.intp)
    for rows, own, ranks in zip(parts, (first, second), np.split(both.codes, [len(found)]), strict=True):
        np.append(ranks, -1).take(own, out=codes[rows], mode="wrap")
    return replace(both, codes=codes)


def _order_of(found: Any) -> Ints:
    """Labels of up to eight bytes, as most identifiers are, sort ten times faster as numbers."""
    if len(found) > _MANY_LEVELS and found.dtype == "str":
        import pyarrow as pa
        from pyarrow import compute

        padded = compute.ascii_rpad(pa.table([found], ["labels"])[0].combine_chunks(), 8, "\0")
        if compute.max(compute.binary_length(padded)).as_py() == 8:
            return np.frombuffer(padded.buffers()[2], ">u8", len(found)).astype(np.uint64).argsort()
    return np.asarray(found.argsort())


def _plain(levels: Any) -> tuple[Hashable, ...]:
    return tuple(level if isinstance(level, (str, int, float)) else str(level) for level in levels)
