"""A data frame in an R file.

rdata parses the file. Its own conversion takes all objects or none, and drops the attributes of a plain vector,
so the columns are converted here, one at a time.
"""

from __future__ import annotations

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from understanding.errors import DataError, OptionError, listing, nearest

from .limits import require_shape, require_unpacked
from .stored import Stored, Variable

_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


class _Object:
    """A node of rdata's parse tree."""

    def __init__(self, node: Any, encoding: str) -> None:
        self.node, self.encoding = node.referenced_object or node, encoding
        self.type: str = self.node.info.type.name

    def pairs(self) -> dict[str, _Object]:
        """A pairlist's items by name."""
        items, link = {}, self
        while link.type == "LIST":
            first, rest = link.node.value
            items[self._text(_Object(link.node.tag, self.encoding).node.value)] = _Object(
                first, self.encoding
            )
            link = _Object(rest, self.encoding)
        return items

    @cached_property
    def attributes(self) -> dict[str, _Object]:
        return _Object(self.node.attributes, self.encoding).pairs() if self.node.attributes else {}

    def __getitem__(self, attribute: str) -> list[Any]:
        """An attribute's values; none if it is absent, or is not a plain vector."""
        found = self.attributes.get(attribute)
        return found.values().tolist() if found and found.type in ("STR", "LGL", "INT", "REAL") else []

    def items(self) -> list[_Object]:
        return [_Object(node, self.encoding) for node in self.node.value]

    def values(self) -> pd.Series:
        if self.type == "STR":
            return pd.Series([self._text(node) for node in self.node.value])
        if self.type not in ("LGL", "INT", "REAL"):
            raise TypeError("it holds a list or another R object, not numbers, text or dates")
        values, gaps = np.ma.getdata(self.node.value), np.ma.getmaskarray(self.node.value)
        return _with_gaps(values.astype({"LGL": bool, "INT": np.int64, "REAL": float}[self.type]), gaps)

    def _text(self, node: Any) -> Any:
        from rdata.conversion import convert_char

        return convert_char(node, default_encoding=self.encoding)


def read_r(path: Path, name: str | int | None) -> Stored:
    from rdata.parser import parse_file

    require_unpacked(path)
    parsed = parse_file(path)
    top = _Object(parsed.object, parsed.extra.encoding or "utf-8")
    objects = top.pairs() or {path.stem: top}
    if top.type == "VEC" and "data.frame" not in top["class"]:
        objects = dict(zip(top["names"], top.items(), strict=False))
    frames = {key: value for key, value in objects.items() if "data.frame" in value["class"]}
    if not frames:
        raise DataError("It holds no data frame.")
    if name is None and len(frames) > 1:
        raise DataError(
            f"It holds the data frames {listing(map(repr, frames))}. Set sheet to the one to read."
        )
    if name is not None and name not in frames:
        raise OptionError(f"There is no data frame {name!r}. {nearest(name, frames)}")
    return _frame(frames[str(name)] if name is not None else next(iter(frames.values())))


def _frame(frame: _Object) -> Stored:
    labels = frame["row.names"]
    # R stores the labels 1 to n as NA and n.
    rows = abs(labels[1]) if len(labels) == 2 and pd.isna(labels[0]) else len(labels)
    require_shape(rows, len(frame["names"]))
    variables = [
        Variable(
            str(name), partial(_column, column, rows), next(map(str, column["label"]), None), _labels(column)
        )
        for name, column in zip(frame["names"], frame.items(), strict=True)
    ]
    return Stored(variables, rows, pd.Index(labels) if rows and isinstance(labels[0], str) else None)


def _labels(column: _Object) -> dict[Any, str]:
    """haven's value labels."""
    labels = column.attributes.get("labels")
    return dict(zip(column["labels"], map(str, labels["names"]), strict=False)) if labels else {}


def _column(column: _Object, rows: int) -> Any:
    values, classes = column.values(), column["class"]
    if len(values) != rows:
        raise TypeError("it holds a matrix. Give each of its columns a name of its own")
    if "factor" in classes:
        # addNA makes a level of NA, which is then an answer like any other.
        levels = pd.Series(column["levels"], dtype=object).fillna("(NA)").tolist()
        return pd.Categorical.from_codes(values.fillna(0).to_numpy(int) - 1, levels, "ordered" in classes)
    if "integer64" in classes:
        whole = values.to_numpy().view(np.int64)
        return _with_gaps(whole, whole == np.iinfo(np.int64).min)
    if column.type == "STR":
        return values.mask(values.isin(column["na_values"]))
    numbers = pd.Series(values.to_numpy(float, na_value=np.nan))
    if "Date" in classes or "POSIXct" in classes:
        return pd.to_datetime(numbers * (86_400 if "Date" in classes else 1), unit="s")
    if "difftime" in classes or "ITime" in classes:
        return pd.to_timedelta(numbers * _SECONDS[next(iter(column["units"]), "secs")], unit="s")
    if "Period" in classes:
        raise TypeError("it holds lubridate periods. Convert them with as.numeric")
    low, high = column["na_range"] or (np.inf, -np.inf)
    declared = numbers.isin(column["na_values"]) | numbers.between(low, high)
    return values.mask(declared) if declared.any() else values


def _with_gaps(values: np.ndarray, gaps: np.ndarray) -> pd.Series:
    return pd.Series(pd.array(values)).mask(gaps) if gaps.any() else pd.Series(values)
