"""Rows named in a sentence. A label may identify a person, so its position stands beside it, and can replace it."""

import re
from collections.abc import Iterable

import pandas as pd

from understanding.errors import listing

LABEL = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d+\b)"""
_NAMED = re.compile(rf"(?:(?<=\b[Rr]ow )|(?<=\b[Rr]ows )|(?<=\d\), )|(?<=\d\) and )){LABEL} \((#\d+)\)")


def name_rows(labels: pd.Index, positions: Iterable[int]) -> str:
    """``row 7`` if the labels only count the rows; else ``rows 'Ann' (#3) and 'Bo' (#8)``, counted from 1."""
    pairs = [(label, int(position)) for label, position in zip(labels.tolist(), positions, strict=True)]
    if all(type(label) is int and label - position in (0, 1) for label, position in pairs):
        names = [str(label) for label, _ in pairs]
    else:
        names = [
            f"{label if type(label) is int else str(label)!r} (#{position + 1})" for label, position in pairs
        ]
    return f"{'row' if len(names) == 1 else 'rows'} {listing(names)}"


def by_position(text: str) -> str:
    """The sentence without the labels that `name_rows` gave it."""
    return _NAMED.sub(r"\1", text)
