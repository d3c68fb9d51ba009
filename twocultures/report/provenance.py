"""What a reader needs in order to get the same numbers."""

import hashlib
import platform
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from understanding.display import Block, Code, Note, Text
from understanding.errors import counted

_LIBRARIES = ("twocultures", "numpy", "scipy", "pandas", "patsy", "scikit-learn", "statsmodels")
# Each look-up reads and parses the library's whole description.
_version = cache(version)


class Outline(NamedTuple):
    """What identifies a table, without any of its values."""

    rows: int
    columns: int
    hash: str
    notes: tuple[str, ...]


def outline_of(data: Any) -> Any:
    """The outline of a table in memory. Anything else stays as it is."""
    frame = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(frame, pd.DataFrame):
        return data
    return Outline(len(frame), frame.shape[1], fingerprint(frame), tuple(frame.attrs.get("notes", ())))


@dataclass(frozen=True, eq=False)
class Provenance:
    """Where a result came from: its data, the command that made it, and a line about the subject."""

    data: pd.DataFrame | Outline | None = None
    test: pd.DataFrame | Outline | None = None
    command: str = ""
    about: str = ""

    @property
    def notes(self) -> list[str]:
        """What `read_table` changed or left out."""
        frames = {"": self.data, "In the test data: ": self.test}
        return [
            prefix + note
            for prefix, frame in frames.items()
            if isinstance(frame, Outline | pd.DataFrame)
            for note in (frame.notes if isinstance(frame, Outline) else frame.attrs.get("notes", ()))
        ]

    def introduction(self) -> list[Block]:
        return [Text(self.about)] if self.about else []

    def facts(self) -> dict[str, object]:
        facts: dict[str, object] = {}
        for name, frame in {"data": self.data, "test data": self.test}.items():
            if isinstance(outline := outline_of(frame), Outline):
                facts[name] = f"{counted(outline.rows, 'row')}, {counted(outline.columns, 'column')}"
                facts[f"{name} hash"] = outline.hash
        return facts | {"versions": [f"{name} {number}" for name, number in versions().items()]}

    def remarks(self) -> list[Block]:
        command: list[Block] = [Text("On the command line:"), Code(self.command)] if self.command else []
        return [*map(Note, self.notes), *command]


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: _version(name) for name in _LIBRARIES}


def fingerprint(frame: pd.DataFrame) -> str:
    """The SHA-256 of a table's column names and values in order, whatever file format or dtypes held them."""
    digest = hashlib.sha256()
    for name, column in frame.items():
        levels: list[str] = []
        if column.dtype.kind in "biuf":
            numbers = column.to_numpy(float, na_value=np.nan)
            values = np.where(np.isnan(numbers), np.nan, numbers + 0.0)  # one NaN, and one zero
        else:
            values, found = pd.factorize(column.astype("str") if column.dtype == object else column)
            levels = list(map(str, found))
        digest.update(ascii([str(name), len(column), *levels]).encode())
        digest.update(values.astype("<f8").tobytes())
    return digest.hexdigest()
