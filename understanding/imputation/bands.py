"""Columns that were made beforehand by cutting a number, as ``age > 65`` or an age group.

Imputed on its own, such a column would contradict its number, and take a part of that number's effect.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column, Factor, missing
from understanding.data.dataset import Dataset
from understanding.design.grouping import is_constant_within
from understanding.formula import quote
from understanding.imputation.columns import SCREENED_ROWS, Incomplete

MOST_BANDS = 20
# The most probable that unrelated columns may be to fall into bands.
CHANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Bands:
    """In rising order, each band has the `lows` and `highs` seen of the source, and one row among the `examples`.

    `own` is each row's band, or -1 where the `column` has a gap.
    """

    name: str
    source: str
    column: Column
    own: Ints
    examples: Ints
    lows: Floats
    highs: Floats

    @property
    def text(self) -> str:
        source = quote(self.source)
        return f"I({source} > {self.highs[0]:.10g})" if len(self.lows) == 2 else f"bands of {source}"

    def following(self, data: Dataset, at: Ints | slice = slice(None)) -> Dataset:
        """The rows, which are those `at`, with the column's gaps filled wherever the source has a value."""
        x, rows = np.asarray(data[self.source], dtype=float), np.arange(len(self.own))[at]
        bands = np.searchsorted((self.highs[:-1] + self.lows[1:]) / 2, x)
        donors = np.where((self.own[at] < 0) & ~np.isnan(x), self.examples[bands], rows)
        return data.assign({self.name: self.column[donors]})

    def confined(self, source: Incomplete, values: Floats) -> Floats:
        """Values for the source's gaps, moved into the band that their row shows, if it shows one."""
        own = self.own[source.gaps]
        lows, highs = np.r_[-np.inf, self.lows[1:], -np.inf], np.r_[self.highs[:-1], np.inf, np.inf]
        return np.clip(values, lows[own], highs[own])


def independent(rows: Ints, source: Ints, groups: Sequence[Ints]) -> Ints:
    """One of the rows from each group, if the source never varies within them: a subject's visits are one case."""
    for group in groups:
        if is_constant_within(source[rows], group[rows]):
            return rows[np.unique(group[rows], return_index=True)[1]]
    return rows


def find_bands(
    data: Dataset,
    few: Mapping[str, Factor],
    names: Sequence[str],
    numbers: Sequence[str],
    groups: Sequence[Ints],
) -> Iterator[Bands]:
    """Each of the `names` with the first of the `numbers` that determines it, if either has gaps."""
    taken, gaps = set[str](), data.missing([*names, *numbers])
    for name in names:
        if name in taken or len(few[name].levels) > MOST_BANDS:
            continue
        sources = (source for source in numbers if source != name and (name in gaps or source in gaps))
        if found := next(
            filter(None, (_bands(data, name, few[name].codes, s, groups) for s in sources)), None
        ):
            taken.add(found.source)
            numbers = [source for source in numbers if source != name]
            yield found


def _bands(data: Dataset, name: str, codes: Ints, source: str, groups: Sequence[Ints]) -> Bands | None:
    column, x = data[name], np.asarray(data[source], dtype=float)
    is_seen = ~missing(column)
    both = np.flatnonzero(is_seen & ~np.isnan(x))
    for rows in (both[:SCREENED_ROWS], both):
        rows = rows[x[rows].argsort()]
        firsts = np.flatnonzero(np.diff(codes[rows], prepend=-1))
        if len(firsts) > MOST_BANDS:
            return None
    if not 1 < len(firsts) == len(np.unique(codes[rows])) == len(np.unique(codes[is_seen])):
        return None
    sizes, examples = np.diff(firsts, append=len(rows)), rows[firsts]
    lows, highs = x[examples], x[rows[firsts + sizes - 1]]
    counts = np.bincount(codes[independent(rows, np.unique(x, return_inverse=True)[1], groups)])
    log_chance = gammaln(len(sizes) + 1) + gammaln(counts + 1).sum() - gammaln(counts.sum() + 1)
    if (highs[:-1] == lows[1:]).any() or (lows == highs).all() or log_chance > np.log(CHANCE):
        return None
    own = np.where(is_seen, (codes[:, None] == codes[examples]).argmax(axis=1), -1)
    return Bands(name, source, column, own, examples, lows, highs)
