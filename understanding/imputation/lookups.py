"""Columns that the level of another determines: a day's name and its number, or a county's state.

Imputed each on its own, they would form pairs that cannot occur, and those rows would seem to tell the two apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, Factor, missing
from understanding.data.dataset import Dataset
from understanding.formula import quote
from understanding.imputation.bands import CHANCE, independent
from understanding.imputation.columns import Incomplete


@dataclass(frozen=True, eq=False)
class Lookup:
    """Each value of the source has one row among the `examples`, which also shows the `column`.

    `own` is each row's level of the column, or -1 where it has a gap.
    """

    name: str
    source: str
    column: Column
    own: Ints
    examples: Ints
    keys: Column

    @property
    def text(self) -> str:
        return f"a function of {quote(self.source)}"

    def following(self, data: Dataset, at: Ints | slice = slice(None)) -> Dataset:
        """The rows, which are those `at`, with a gap in either column filled wherever the other determines it."""
        source, own, rows = data[self.source], self.own[at], np.arange(len(self.own))[at]
        if isinstance(source, Factor):
            assert isinstance(self.keys, Factor)
            found = self.keys.codes.searchsorted(source.recoded(self.keys.levels).codes)
        else:
            keys = np.asarray(self.keys)
            found = np.searchsorted((keys[1:] + keys[:-1]) / 2, source)
        gaps, images = missing(source), self.own[self.examples]
        filled = {self.name: self.column[np.where((own < 0) & ~gaps, self.examples[found * ~gaps], rows)]}
        if gaps.any():
            is_told = gaps & (own >= 0) & (np.bincount(images)[own] == 1)
            donors = self.examples[(own[:, None] == images).argmax(axis=1)]
            filled[self.source] = source[np.where(is_told, donors, rows)]
        return data.assign(filled)

    def confined(self, source: Incomplete, values: Floats) -> Floats:
        """Values for the source's gaps, each moved to the nearest that suits its row."""
        keys, own = source.values[source.seen.searchsorted(self.examples)], self.own[source.gaps]
        values = values.copy()
        for level in np.unique(own):
            suited = np.sort(keys if level < 0 else keys[self.own[self.examples] == level])
            nearest = np.searchsorted((suited[1:] + suited[:-1]) / 2, values[..., own == level])
            values[..., own == level] = suited[nearest]
        return values


def find_lookups(
    data: Dataset, few: Mapping[str, Factor], names: Sequence[str], groups: Sequence[Ints]
) -> Iterator[Lookup]:
    """Each of the `names` that one of the columns with `few` values determines, if either has gaps.

    The source is the one with the most values; of two that determine each other, the factor.
    """
    gaps = data.missing(few)
    order = sorted(few, key=lambda name: (-len(few[name].levels), not isinstance(data[name], Factor)))
    sources: list[str] = []
    for name in order:
        each = (
            _lookup(data, few, name, s, groups)
            for s in sources
            if name in names and (name in gaps or s in gaps)
        )
        if found := next(filter(None, each), None):
            yield found
        else:
            sources.append(name)


def _lookup(
    data: Dataset, few: Mapping[str, Factor], name: str, source: str, groups: Sequence[Ints]
) -> Lookup | None:
    own, keys = (np.where(missing(data[each]), -1, few[each].codes) for each in (name, source))
    rows, shape = np.flatnonzero((own >= 0) & (keys >= 0)), (len(few[source].levels), len(few[name].levels))
    counts = np.bincount(keys[rows] * shape[1] + own[rows], minlength=shape[0] * shape[1]).reshape(shape)
    if (np.count_nonzero(counts, axis=1) != 1).any() or not counts.any(axis=0).all():
        return None
    # The chance that an unrelated column has one value throughout each level.
    cases = independent(rows, keys, groups)
    logs = np.bincount(keys[cases])[:, None] * np.log(np.bincount(own[cases]) / len(cases))
    if logsumexp(logs, axis=1).sum() > np.log(CHANCE):
        return None
    examples = rows[np.unique(keys[rows], return_index=True)[1]]
    return Lookup(name, source, data[name], own, examples, data[source][examples])
