"""A column of a typed file, and its meaning once value labels and missing codes are applied."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from understanding.errors import DataError, counted, listing

from .columns import Column
from .numbers import codes_of, number_text, read_numbers


class Unreadable(DataError):
    """A column of a type that no model can use."""


@dataclass(frozen=True)
class Variable:
    """`load` gives the values as stored, less the codes that the file declares missing."""

    name: str
    load: Callable[[], Any]
    label: str | None = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)

    def read(self, missing: tuple[str, ...], as_text: bool, notes: list[str]) -> pd.Series:
        """Keep a stored type, but check plain text as a CSV file's is checked."""
        try:
            values = pd.Series(self.load()).reset_index(drop=True)
        except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
            raise Unreadable(f"Column {self.name!r} cannot be read: {error}.") from error
        if values.dtype.kind in "iuf":
            values = without_codes(values, missing)
        if self.value_labels:
            values = self._labelled(values, missing, notes)
        if values.dtype == "category" and not as_text:
            # The file's author declared these levels, so "N/A" is an answer, and "AA" is not "Aa".
            levels = values.cat.categories.to_series()
            kept = without_codes(levels, missing) if levels.dtype.kind in "iuf" else levels
            return values.cat.remove_categories(levels[kept.isna() | kept.isin(["", *missing])])
        if pd.api.types.infer_dtype(values) != "string" and not as_text:
            return values
        words = values.astype("string").fillna("").tolist()
        cells = pc.utf8_trim_whitespace(pa.array(words, pa.string()))
        column = Column(self.name, cells, np.arange(1, len(cells) + 1), missing, notes)
        if as_text:
            return column.as_text()
        numbers = read_numbers(cells, missing)
        if numbers.complete:
            notes.append(f"{self.name!r} holds numbers stored as text, and was kept as text.")
            return column.levels()
        return pd.Series(column.interpret(numbers, "."))

    def _labelled(self, values: pd.Series, missing: tuple[str, ...], notes: list[str]) -> pd.Series:
        """Levels in the order of their codes; but numbers, if some of those have no label."""
        labels: dict[Hashable, str] = {
            code: word.strip() for code, word in self.value_labels.items() if word.strip()
        }
        absent = [*missing, "", *(code for code, word in labels.items() if word in missing)]
        values = values.mask(values.isin(absent))
        codes = sorted(values.dropna().unique().tolist())
        if values.dtype.kind in "iuf" and not labels.keys() >= set(codes):
            if named := [code for code in codes if code in labels]:
                pairs = listing(f"{number_text(code)} = {labels[code]!r}" for code in named)
                notes.append(
                    f"{self.name!r} was read as numbers, because only some of its values have labels: {pairs} "
                    f"({counted(values.isin(named).sum(), 'cell')}). If such a code means no answer, set "
                    f"missing=[{number_text(named[-1])}]."
                )
            return values
        words = pd.Index([labels.get(code, code) for code in codes])
        if words.has_duplicates:
            shared = listing(map(repr, words[words.duplicated()].unique()))
            notes.append(f"In {self.name!r}, codes that share a label were merged: {shared}.")
        return values.map(dict(zip(codes, words, strict=True))).astype(pd.CategoricalDtype(words.unique()))


@dataclass(frozen=True)
class Stored:
    """A typed file's columns, and its row labels if it has any."""

    variables: list[Variable]
    rows: int
    index: pd.Index | None = None


def without_codes(values: pd.Series, missing: tuple[str, ...]) -> pd.Series:
    """A code is matched in the column's own precision, and in single precision in case it was widened."""
    codes = codes_of(missing)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            single = codes.astype(np.float32)
        codes = np.r_[codes, single if values.dtype.itemsize == 4 else single[codes % 1 != 0]]
    if not len(codes):
        return values
    return values.mask(np.isin(values.to_numpy(float, na_value=np.nan), codes))
