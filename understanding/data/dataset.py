"""The table that models read: columns converted once, rows taken cheaply, and how the rows are related."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Ints
from understanding.data.columns import Column, Factor, has_gaps, holds_dates, missing, read_column, zone_of
from understanding.data.dask_frames import is_dask_frame, needs_all_rows
from understanding.errors import DataError, counted, nearest

type Data = pd.DataFrame | Dataset


class Dataset:
    """A read-only view of a DataFrame.

    Resampling hands these to `Model.fit`, so that resampling inside a fit can see `units` (rows with one
    code stay together: a group, or a bootstrap's copies of a row), the column they are `grouped_by`, and
    `in_time_order`. `reserved` columns are left out of ``y ~ .``. `resampled` marks rows that resampling chose,
    not the user. `dates` names the columns of dates; one that holds them as objects joins when it is read.
    `zones` has the time zone of each that has been read from a frame, or "".

    Once counted rows have been taken apart, `cells` gives the row of which each is a piece, or -1 for a single case.
    `known` holds what was found out about the whole table, which its parts share. `bases` are knots and
    scales that a formula is to use in place of learning its own, as all imputations of one table do. They share
    `rejected_variance` too, which unless it is None stands for a fit's own test of its variance.
    """

    bases: Mapping[Any, Any] = {}
    rejected_variance: str | None = None
    zones: Mapping[str, str] = {}

    def __init__(self, frame: pd.DataFrame) -> None:
        # A fit is shielded from later edits of the frame. With pandas 3's copy-on-write, that costs nothing.
        frame = frame.copy(deep=pd.__version__.startswith("2."))
        self.names = tuple(map(str, frame.columns))
        self.ignore_case = bool(frame.attrs.get("ignore_case"))
        self.column_labels = labels_of(frame)
        self.units: Ints | None = None
        self.cells: Ints | None = None
        self.known: dict[Hashable, Any] = {}
        self.grouped_by: str | None = None
        self.in_time_order = False
        self.reserved: frozenset[str] = frozenset()
        self.resampled = False
        written = frame.attrs.get("zones")
        frame.attrs = {}
        self._frame: pd.DataFrame | None = frame
        self._labels = frame.index
        self._rows: Ints | None = None
        # A pickle keeps only its own rows' labels, so it records where those stood.
        self._places: Ints | None = None
        self._loaded: dict[str, Column] = {}
        self.dates = {name for name, dtype in zip(self.names, frame.dtypes, strict=True) if dtype.kind == "M"}
        self.zones = zones = dict(written) if isinstance(written, Mapping) else {}
        self._load: Callable[[str], Column] = partial(_from_frame, frame, self.names, self.dates, zones)

    @classmethod
    def of(cls, data: Any) -> Dataset:
        if isinstance(data, Dataset):
            return data
        if is_dask_frame(data):
            raise needs_all_rows("Anything but fitting, validating or comparing a Regression or a Ridge")
        frame = data.to_pandas() if hasattr(data, "to_pandas") else data
        if not isinstance(frame, pd.DataFrame):
            raise DataError(
                f"The data must be a pandas DataFrame, not {type(data).__name__}. "
                "Use pd.DataFrame(...), or twocultures.read_table(path) for a file."
            )
        return cls(frame)

    @classmethod
    def blank(cls, rows: int) -> Dataset:
        """With no columns."""
        return cls(pd.DataFrame(index=range(rows)))

    def __len__(self) -> int:
        return len(self._labels if self._rows is None else self._rows)

    def __getitem__(self, name: str) -> Column:
        if name not in self._loaded:
            exact = self.resolve(name)
            self._loaded[name] = self._load(name) if exact == name else self[exact]
        return self._loaded[name]

    def peek(self, name: str, rows: Ints | None = None) -> Column | None:
        """A column, or some rows of it, that is not kept and so stays out of pickles; None if it cannot be read."""
        if name in self._loaded or self._frame is None or list(map(str, self._frame)).count(name) != 1:
            column = self._loaded.get(name)
            return column if column is None or rows is None else column[rows]
        series = self._frame.iloc[:, list(map(str, self._frame)).index(name)]
        try:
            return read_column(series.iloc[self.positions if rows is None else self.positions[rows]], name)
        except DataError:
            return None

    def share_missing(self, name: str) -> float | None:
        """In the table as it was given, before any row was dropped; None if that is no longer at hand."""
        names = [] if self._frame is None else list(map(str, self._frame))
        if self._frame is None or (exact := self.resolve(name)) not in names:
            return None
        return float(self._frame.iloc[:, names.index(exact)].isna().mean())

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """The columns that are first read inside are not kept, so they stay out of pickles."""
        before = set(self._loaded)
        try:
            yield
        finally:
            for name in set(self._loaded) - before:
                del self._loaded[name]

    def resolve(self, name: str) -> str:
        return resolve_name(str(name), self.names, self.ignore_case)

    @property
    def index(self) -> pd.Index:
        return self._labels if self._rows is None else self._labels[self._rows]

    @property
    def positions(self) -> Ints:
        """Where the rows stand in the frame as given."""
        rows = np.arange(len(self)) if self._rows is None else self._rows
        return rows if self._places is None else self._places[rows]

    def locate(self, faulty: Bools) -> str:
        """Where a fault is, for a message: ``row 7 (and 2 more rows)``."""
        rows = np.flatnonzero(faulty)
        more = f" (and {counted(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
        return f"row {self.index[rows[:1]].tolist()[0]!r}{more}"

    def missing(self, names: Iterable[str]) -> dict[str, Bools]:
        """The missing rows of each named column that has any."""
        return {name: missing(self[name]) for name in names if has_gaps(self[name])}

    def take(self, rows: Ints, **changes: Any) -> Dataset:
        """The rows at these positions. `changes` are as for `having`."""
        units, cells = (None if codes is None else codes[rows] for codes in (self.units, self.cells))
        taken = self.having(**{"units": units, "cells": cells, **changes})
        taken._rows = rows if self._rows is None else self._rows[rows]
        taken._loaded, taken._load = {}, partial(_from_parent, self, rows)
        return taken

    def having(self, **changes: Any) -> Dataset:
        """The same rows with other `units`, `in_time_order`, `reserved` or `resampled`."""
        changed = object.__new__(Dataset)
        changed.__dict__.update(self.__dict__, **changes)
        return changed

    def assign(self, columns: Mapping[str, Column]) -> Dataset:
        """The same rows with columns replaced or added."""
        names = (
            tuple(dict.fromkeys([*self.names, *columns])) if set(columns) - set(self.names) else self.names
        )
        loaded = {name: column for name, column in self._loaded.items() if name in self.names}
        return self.having(names=names, _loaded={**loaded, **columns}, _load=self.__getitem__)

    def to_pandas(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        columns = {name: self[name] for name in (self.names if names is None else names)}
        values = {name: c.to_pandas() if isinstance(c, Factor) else c for name, c in columns.items()}
        return pd.DataFrame(values, index=self.index)

    def __getstate__(self) -> dict[str, Any]:
        # Columns that no model read stay behind: they may be large, or private.
        places = self._places if self._rows is None else self.positions
        return {
            **self.__dict__,
            "_labels": self.index,
            "column_labels": {k: v for k, v in self.column_labels.items() if k in self._loaded},
            "_rows": None,
            "_places": places,
            "_frame": None,
            "_load": _left_behind,
        }


def labels_of(frame: pd.DataFrame) -> dict[str, str]:
    """The descriptions that a file gave its columns."""
    labels = frame.attrs.get("labels")
    return {str(k): str(v) for k, v in labels.items() if v} if isinstance(labels, Mapping) else {}


def resolve_name(name: str, names: tuple[str, ...], ignore_case: bool) -> str:
    if name in names:
        return name
    alike = [other for other in names if other.casefold() == name.casefold()]
    if ignore_case and len(alike) == 1:
        return alike[0]
    raise DataError(f"The data have no column {name!r}. {nearest(name, names)}")


def _from_frame(
    frame: pd.DataFrame, names: tuple[str, ...], dates: set[str], zones: dict[str, str], name: str
) -> Column:
    if names.count(name) > 1:
        raise DataError(
            f"The data have {names.count(name)} columns named {name!r}. Rename or drop the others."
        )
    series = frame[frame.columns[names.index(name)]]
    if holds_dates(series):
        dates.add(name)
        zones[name] = zone_of(series) or zones.get(name, "")  # a file may have written an offset
    return read_column(series, name)


def _from_parent(parent: Dataset, rows: Ints, name: str) -> Column:
    return parent[name][rows]


def _left_behind(name: str) -> Column:
    raise DataError(
        f"Column {name!r} was not saved with this fit, which keeps only the columns that it used."
    )
