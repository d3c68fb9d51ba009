"""Find rows that belong together: copies of one row, and repeated measurements of one unit."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, Factor, number_in
from understanding.data.dataset import Dataset
from understanding.errors import DataError

type Keys = NDArray[np.uint64]

_FEWEST_UNITS = 20
_LARGEST_UNIT = 50
_MOST_VARYING = 4
_MOST_COLUMNS = 50
# A column that is named as a label may have fewer.
_FEWEST_NAMED_UNITS = 8
_LABEL_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|code)|^(no|nr|subj|subject|patient|person|participant|individual|animal|cluster))$"
    r"|[a-z]I[dD]$|(?i:^(subj|subject|patient|person|student|school|firm|county|state|case)[._]?(id|no|nr))$"
)


class Grouping(NamedTuple):
    """Rows that agree in `columns` share a code."""

    columns: tuple[str, ...]
    codes: Ints
    units: int

    @classmethod
    def of(cls, columns: Iterable[str], keys: NDArray[Any]) -> Grouping:
        found, codes = np.unique(keys, return_inverse=True)
        return cls(tuple(columns), codes, len(found))


def is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.search(name))


def copies(data: Dataset, predictors: Sequence[str], response: Sequence[str], seed: int) -> Grouping | None:
    """Rows that agree in the used columns, if there are far more than columns of so few values would give.

    Rows that other columns tell apart are no copies, unless those merely number the rows.
    """
    keys = _keys(data, used := [*predictors, *response])
    if len(data) - _distinct(_combined(keys.values())) < (fewest := max(0.02 * len(data), 3)):
        return None
    others = [name for name in _readable(data, data.names) if name not in used]
    keys = _keys(data, [*used, *(name for name in others if _distinct(_values(data[name])) < len(data))])
    whole = _combined(keys.values())
    repeated = len(data) - _distinct(whole)
    if repeated < fewest:
        return None
    # Copies put equal values into a fine column, which then meet again when shuffled. So chance is also counted
    # among the originals, and scaled up by the number of pairs.
    originals = np.unique(whole, return_index=True)[1]
    among_originals = _repeats_by_chance((key[originals] for key in keys.values()), seed)
    scaled = (among_originals + 1) * (len(data) / len(originals)) ** 2
    if repeated < 10 * min(scaled, _repeats_by_chance(keys.values(), seed)):
        return None
    # Related columns, such as an age and its band, agree more often than shuffled ones. But where rows agree
    # by chance, many more agree in all but the response.
    if response:
        answer = _combined(keys[name] for name in response)
        alike = len(data) - _distinct(whole - answer)
        if repeated < 0.8 * alike and repeated < 3 * _repeats_by_chance([whole - answer, answer], seed):
            return None
    return Grouping.of(keys, whole)


def fingerprint(data: Dataset, predictors: Sequence[str], rows: Ints, seed: int) -> Grouping | None:
    """Predictors that repeat together far beyond chance among `rows`, as the ingredients of one mix do.

    The few predictors that vary within a unit are dropped one by one, each time the one that joins most rows.
    """
    everywhere = _keys(
        data, _without_derived(data, predictors) if len(predictors) <= _MOST_COLUMNS else predictors
    )
    keys = {name: own for name, key in everywhere.items() if _distinct(own := key[rows]) <= 0.9 * len(rows)}
    best: tuple[float, tuple[str, ...]] = (0.15 * len(rows), ())
    for _ in range(_MOST_VARYING + 1):
        if len(keys) < 2:
            break
        whole = _combined(keys.values())
        units = _distinct(whole)
        repeated, by_chance = len(rows) - units, _repeats_by_chance(keys.values(), seed)
        # A further column is dropped only if that joins many more rows.
        if _could_be_units(units, len(rows)) and repeated > 2 * by_chance and repeated - by_chance > best[0]:
            best = (1.1 * (repeated - by_chance), tuple(keys))
        del keys[min(keys, key=lambda name: _distinct(whole - keys[name]))]
    if not best[1]:
        return None
    return _coarser(data, best[1]) or Grouping.of(best[1], _combined(everywhere[name] for name in best[1]))


def _coarser(data: Dataset, columns: Sequence[str]) -> Grouping | None:
    """The column that marks the units alone, if it is a label or fixes another: a county, not county by floor."""
    for name in sorted(
        columns, key=lambda name: (-_distinct(_values(data[name])), not _is_whole(data[name]))
    ):
        grouping = Grouping.of([name], _values(data[name]))
        fixes = (_is_fixed_by(grouping, _values(data[other])) for other in columns if other != name)
        is_unit = isinstance(data[name], Factor) or is_label_name(name) or any(fixes)
        if is_unit and _could_be_units(grouping.units, len(data)):
            return grouping
    return None


def _without_derived(data: Dataset, columns: Sequence[str]) -> list[str]:
    """An age and its square repeat together too. A column goes if one with too few values to be the units fixes it."""
    kept = list(columns)
    for name in columns:
        grouping = Grouping.of([name], _values(data[name]))
        if name in kept and grouping.units < max(_FEWEST_UNITS, len(data) / _LARGEST_UNIT):
            kept = [
                other for other in kept if other == name or not _is_fixed_by(grouping, _values(data[other]))
            ]
    return kept


def identifier(
    data: Dataset, columns: Iterable[str], predictors: Sequence[str], residuals: Sequence[Floats]
) -> Grouping | None:
    """The column of labels within whose values some residuals are most alike, if clearly.

    Whole numbers may be a measurement, such as an age, and a factor among the predictors a property, such as a
    colour. They count as labels only if they are named so, fix a predictor, or repeat equally often; or, for the
    factor, if its rows stand together.
    """
    best: tuple[float, Grouping | None] = (0.1, None)
    for name in _readable(data, columns):
        column = data[name]
        values = _values(column)
        fewest = _FEWEST_NAMED_UNITS if is_label_name(name) else _FEWEST_UNITS
        if not _is_whole(column) or not _could_be_units(_distinct(values), len(data), fewest):
            continue
        grouping = Grouping.of([name], values)
        others = (_values(data[other]) for other in predictors if other != name)
        if not (
            (isinstance(column, Factor) and (name not in predictors or _stands_in_blocks(grouping)))
            or is_label_name(name)
            or np.ptp(np.bincount(grouping.codes)) == 0
            or any(_is_fixed_by(grouping, other) for other in others)
        ):
            continue
        likeness = max(_intraclass_correlation(each, grouping) for each in residuals)
        best = (likeness, grouping) if likeness > best[0] else best
    return best[1]


def _readable(data: Dataset, columns: Iterable[str]) -> Iterator[str]:
    """A column that no model uses may hold anything."""
    for name in columns:
        with suppress(DataError):
            _ = data[name]
            yield name


def _is_fixed_by(grouping: Grouping, values: NDArray[Any]) -> bool:
    of_unit = np.empty(grouping.units, dtype=values.dtype)
    of_unit[grouping.codes] = values
    # Anything may fix a column that is nearly constant.
    return bool((of_unit[grouping.codes] == values).all() and np.mean(values == np.median(values)) < 0.9)


def _could_be_units(units: int, rows: int, fewest: int = _FEWEST_UNITS) -> bool:
    return max(fewest, rows / _LARGEST_UNIT) <= units <= 0.85 * rows


def _intraclass_correlation(values: Floats, grouping: Grouping) -> float:
    """The analysis of variance's estimate, or 0 if it is within three standard errors of that."""
    n, units = len(values), grouping.units
    centred = values - values.mean()
    between = float((np.bincount(grouping.codes, centred) ** 2 / np.bincount(grouping.codes)).sum())
    between, within = between / (units - 1), (float(centred @ centred) - between) / (n - units)
    if between <= within * (1 + 3 * np.sqrt(2 / (units - 1) + 2 / (n - units))):
        return 0.0
    return (between - within) / (between + (n / units - 1) * within)


def _is_whole(column: Column) -> bool:
    """Text such as "0.25" is a measurement that was not read as a number."""
    if isinstance(column, Factor):
        return sum(bool((number_in(level) or 0) % 1) for level in column.levels) <= len(column.levels) / 2
    return bool((column == np.rint(column)).all())


def _stands_in_blocks(grouping: Grouping) -> bool:
    return int(np.count_nonzero(np.diff(grouping.codes))) < grouping.units


def _values(column: Column) -> NDArray[Any]:
    return column.codes if isinstance(column, Factor) else column


def _keys(data: Dataset, columns: Sequence[str]) -> dict[str, Keys]:
    """Hashes that add up to a hash of the row, so that leaving a column out is one subtraction."""
    return {
        name: pd.util.hash_array(pd.util.hash_array(_values(data[name]) + 0) + np.uint64(position))
        for position, name in enumerate(columns)
    }


def _combined(keys: Iterable[Keys]) -> Keys:
    first, *others = keys
    return sum(others, first)


def _distinct(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _repeats_by_chance(keys: Iterable[Keys], seed: int) -> int:
    rng = np.random.default_rng(seed)
    shuffled = _combined(rng.permutation(key) for key in keys)
    return len(shuffled) - _distinct(shuffled)
