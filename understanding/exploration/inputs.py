"""Users' tables, checked and turned into measurements, counts or categories."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats, Ints, require_memory
from understanding.data.columns import Factor, as_factor, as_numbers
from understanding.data.dataset import Dataset
from understanding.errors import DataError, OptionError, counted, listing
from understanding.exploration.alignment import Alignment
from understanding.exploration.regions import Cloud

_MOST_LEVELS = 200


@dataclass(frozen=True, eq=False)
class Measurements:
    """Complete numeric rows. `membership` gives each row's position in `levels`, when there are groups."""

    values: Floats
    rows: pd.Index
    columns: pd.Index
    membership: Ints | None = None
    levels: pd.Index | None = None
    notes: tuple[str, ...] = ()

    def centres(self, positions: pd.DataFrame) -> pd.DataFrame:
        return positions.groupby(self.membership).mean().set_axis(self.levels)

    def group_cloud(self, centres: pd.DataFrame, draws: Floats, alignment: Alignment) -> Cloud:
        """Centres of groups whose rows were resampled."""
        sizes = np.bincount(np.asarray(self.membership)).astype(float)
        return Cloud(centres, draws, alignment, np.full(draws.shape[2], len(self.rows) - 1.0), sizes)


def as_frame(data: Any) -> pd.DataFrame:
    data = data.to_pandas() if hasattr(data, "to_pandas") else data
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray | list | tuple) and np.asarray(data, dtype=object).ndim == 2:
        return pd.DataFrame(data)
    raise DataError(
        f"The data must be a DataFrame or a two-dimensional array, not this {type(data).__name__}."
    )


def read_numbers(data: Dataset, names: Iterable[str], purpose: str, remedy: str) -> Floats:
    """Columns as floats, with NaN for missing values."""
    columns = {name: data[name] for name in names}
    text = [
        name
        for name, column in columns.items()
        if isinstance(column, Factor) and not all(isinstance(level, int | float) for level in column.levels)
    ]
    if text:
        raise DataError(f"{purpose} needs numbers, but found text in {listing(map(repr, text))}. {remedy}")
    if not columns:
        raise DataError(f"{purpose} needs columns of numbers, and there are none.")
    values = np.array([as_numbers(column, name) for name, column in columns.items()]).T
    for name, infinite in zip(columns, np.isinf(values).T, strict=True):
        if infinite.any():
            raise DataError(f"Column {name!r} is infinite at {data.locate(infinite)}. Correct or drop it.")
    return values


def _complete(data: Dataset, names: Iterable[str], least: int) -> tuple[Dataset, list[str]]:
    gaps = data.missing(names)
    dropped = np.any([np.zeros(len(data), dtype=bool), *gaps.values()], axis=0)
    where = listing(f"{name!r} ({mask.sum():,})" for name, mask in gaps.items())
    if (~dropped).sum() < least:
        cause = f" Values are missing in {where}: drop or fill such columns." if gaps else ""
        raise DataError(
            f"The data have {counted(int((~dropped).sum()), 'complete row')}; {least} are needed.{cause}"
        )
    if not gaps:
        return data, []
    note = f"Dropped {counted(int(dropped.sum()), 'incomplete row')}: values are missing in {where}."
    return data.take(np.flatnonzero(~dropped)), [note]


def _levels(data: Dataset, name: str, most: int = _MOST_LEVELS) -> tuple[Ints, pd.Index]:
    factor = as_factor(data[name]).trimmed()
    if len(factor.levels) > most:
        raise DataError(
            f"Column {name!r} has {len(factor.levels):,} different values, and the limit for categories is "
            f"{most:,}. Merge them, cut numbers into classes with pd.qcut, or leave the column out."
        )
    return factor.codes, pd.Index(factor.levels, name=name)


def read_measurements(table: Any, groups: Hashable | None, purpose: str) -> Measurements:
    frame = as_frame(table)
    data = Dataset.of(frame)
    label = None if groups is None else data.resolve(str(groups))
    data, notes = _complete(data, data.names, 3)
    measured = [name != label for name in data.names]
    names = [name for name in data.names if name != label]
    values = read_numbers(data, names, purpose, "Leave such columns out; groups= can take one of them.")
    membership, levels = (None, None) if label is None else _levels(data, label)
    return Measurements(values, data.index, frame.columns[measured], membership, levels, tuple(notes))


def require_varying(table: Measurements) -> None:
    # Values that differ in their last bits alone are one value, computed in different ways.
    constant = np.ptp(table.values, axis=0) <= 1e-15 * np.abs(table.values[0])
    if constant.any():
        raise DataError(
            f"A PCA needs columns that vary, but {listing(map(repr, table.columns[constant]))} "
            f"{'is' if constant.sum() == 1 else 'are'} constant on the complete rows. Leave such columns out."
        )


def read_counts(
    table: Any, row: Hashable | None, column: Hashable | None, count: Hashable | None
) -> tuple[pd.DataFrame, list[str]]:
    """A contingency table, given whole or as two columns, and notes on how it was read."""
    frame = as_frame(table)
    data = Dataset.of(frame)
    notes: list[str] = []
    if row is not None and column is not None:
        frame, notes = _cross(data, str(row), str(column), None if count is None else str(count))
    elif (row, column, count) != (None, None, None):
        raise OptionError("To count two columns, name both: ca(data, row, column).")
    else:
        remedy = "Move row labels to the index, or name two columns to count: ca(data, row, column)."
        frame = pd.DataFrame(
            read_numbers(data, data.names, "A table of counts", remedy), frame.index, frame.columns
        )
    if min(frame.shape) < 2:
        raise DataError(
            "A table needs at least 2 rows and 2 columns, but this one is {} by {}.".format(*frame.shape)
        )
    refuse_cells(frame, frame.isna(), "A count is missing", "If nothing was seen there, use fillna(0).")
    refuse_cells(frame, frame < 0, "A count is negative", "Counts must be 0 or more.")
    for side, totals in [("row", frame.sum(axis=1)), ("column", frame.sum(axis=0))]:
        if len(empty := totals.index[totals == 0]):
            raise DataError(
                f"An empty {side} has no place on the map. Drop {side} {listing(map(repr, empty))}."
            )
    _refuse_totals(frame)
    return frame, notes


def _refuse_totals(frame: pd.DataFrame) -> None:
    """A line that is the sum of the others is a margin if its label says so, or both sides end in one."""
    sums = [
        (side, label)
        for side, lines in [("row", frame), ("column", frame.T)]
        if len(lines) > 2
        for label in lines.index[(np.abs(2 * lines / lines.sum() - 1) < 1e-9).all(axis=1)]
    ]
    named = any(
        re.search(r"(?i)\b(all|overall|sum|summe|gesamt|tota\w+|margin)\b", str(label)) for _, label in sums
    )
    if named or sums == [("row", frame.index[-1]), ("column", frame.columns[-1])]:
        where = listing(f"{side} '{label}'" for side, label in sums)
        raise DataError(f"The counts in {where} are totals, which would count everything again. Drop them.")


def refuse_cells(frame: pd.DataFrame, faulty: Any, fault: str, remedy: str) -> None:
    if len(cells := np.argwhere(np.asarray(faulty))):
        i, j = cells[0]
        value = "" if np.isnan(frame.iat[i, j]) else f" ({frame.iat[i, j]:g})"
        more = f", and in {counted(len(cells) - 1, 'more cell')}" if len(cells) > 1 else ""
        raise DataError(
            f"{fault}{value} at row '{frame.index[i]}', column '{frame.columns[j]}'{more}. {remedy}"
        )


def _cross(data: Dataset, row: str, column: str, count: str | None) -> tuple[pd.DataFrame, list[str]]:
    if row == column:
        raise OptionError(f"The rows and the columns are both {row!r}. Name two different columns.")
    data, notes = _complete(data, [row, column, *filter(None, [count])], 1)
    weights = None
    if count is not None:
        weights = read_numbers(data, [count], "A count", "Name a column of frequencies.")[:, 0]
        if (weights < 0).any():
            raise DataError(
                f"The count {count!r} is negative at {data.locate(weights < 0)}. Correct or drop it."
            )
    (i, rows), (j, columns) = (_levels(data, name, 10_000) for name in (row, column))
    shape = len(rows), len(columns)
    require_memory(
        8 * shape[0] * shape[1], f"The table of {row!r} by {column!r}", "Merge rare categories.", 6
    )
    cells = np.bincount(np.ravel_multi_index((i, j), shape), weights, shape[0] * shape[1])
    return pd.DataFrame(cells.reshape(shape).astype(float), rows, columns), notes


def read_categories(table: Any) -> tuple[Ints, pd.Index, Ints, pd.Index, list[str]]:
    """Each row's categories, numbered across all variables; their labels and variables; the rows; notes."""
    data = Dataset.of(as_frame(table))
    if len(data.names) < 2:
        raise DataError(f"An MCA needs at least 2 columns of categories, not {len(data.names)}.")
    data, notes = _complete(data, data.names, 3)
    codes: list[Ints] = []
    labels: list[str] = []
    variables: list[int] = []
    for number, name in enumerate(data.names):
        column = data[name]
        if not isinstance(column, Factor) and (column % 1 != 0).any():
            raise DataError(
                f"Column {name!r} holds measurements. Cut it into classes with pd.qcut, or leave it out."
            )
        own, levels = _levels(data, name)
        if len(levels) in (1, len(data)):
            fault = "is constant" if len(levels) == 1 else "is different in every row"
            raise DataError(f"Column {name!r} {fault}, so it says nothing about the others. Leave it out.")
        codes.append(own + len(labels))
        labels += [f"{name}={level}" for level in levels]
        variables += [number] * len(levels)
    return np.column_stack(codes), pd.Index(labels), np.array(variables), data.index, notes
