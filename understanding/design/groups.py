"""A group is known by a hash of its label, so every partition must hold the labels in the same way."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from understanding.data.columns import Factor
from understanding.data.dataset import Dataset
from understanding.errors import DataError

_EXACT, _ROUNDED = "long whole numbers", "rounded ones"


def label_kinds(data: Dataset, names: Iterable[str]) -> Counter[tuple[str, str]]:
    """How these rows hold each column of groups."""
    return Counter((name, kind) for name in names for kind in _kinds(data, name))


def _kinds(data: Dataset, name: str) -> list[str]:
    column = data[name]
    if isinstance(column, Factor):
        return ["text" if isinstance(column.levels[column.codes[0]], str) else "numbers"]
    if data.resolve(name) in data.dates:
        return ["dates"]
    if np.abs(column).max() < 2**53:
        return ["numbers"]
    return ["numbers", _EXACT if column.dtype.kind == "i" else _ROUNDED]


def require_one_kind(kinds: Counter[tuple[str, str]]) -> None:
    for name in dict.fromkeys(name for name, _ in kinds):
        found = {kind for column, kind in kinds if column == name}
        if len(basic := sorted(found - {_EXACT, _ROUNDED})) > 1:
            raise DataError(
                f"The groups in {name!r} are {basic[0]} in some partitions and {basic[1]} in others, which "
                "would split a group in two. Convert the column to one type."
            )
        if {_EXACT, _ROUNDED} <= found:
            raise DataError(
                f"The groups in {name!r} are {_EXACT} in some partitions and {_ROUNDED} in others, as where "
                "one is missing, which would split a group in two. Store the labels as text."
            )
