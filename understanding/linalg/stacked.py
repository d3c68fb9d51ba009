"""The designs of a likelihood's parts, side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import Dense, DesignMatrix
from understanding.linalg.root import Linear, as_array, require_room

_NARROW = 8


@dataclass(frozen=True, eq=False)
class Stacked(DesignMatrix):
    """Each of the `parts` gives its own linear predictor. `intercepts` says which start with a column of ones."""

    parts: Sequence[DesignMatrix]
    intercepts: Sequence[bool]

    @classmethod
    def of(cls, whole: DesignMatrix, widths: Sequence[int], intercepts: Sequence[bool]) -> Stacked:
        if isinstance(whole, Dense):
            return cls([Dense(own) for own in np.split(whole.values, np.cumsum(widths)[:-1])], intercepts)
        owners = np.repeat(np.arange(len(widths)), widths)
        return cls([whole.select(owners == k) for k in range(len(widths))], intercepts)

    @property
    def n(self) -> int:
        return self.parts[0].n

    @property
    def widths(self) -> list[int]:
        return [part.width for part in self.parts]

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def run_length(self) -> int:
        return max(part.run_length for part in self.parts)

    def split(self, vectors: Any) -> list[tuple[DesignMatrix, Any]]:
        """Each part with its own entries, which lie along the last axis."""
        return list(zip(self.parts, np.split(vectors, np.cumsum(self.widths)[:-1], axis=-1), strict=True))

    def times(self, coefficients: Floats) -> Floats:
        return np.sum([part.times(own) for part, own in self.split(coefficients)], axis=0)

    def transposed_times(self, vectors: Floats) -> Floats:
        return np.concatenate([part.transposed_times(vectors) for part in self.parts], axis=-1)

    def gram(self, weights: Floats | None = None) -> Gram:
        count, weights = len(self.parts), np.ones(self.n) if weights is None else weights
        return self.gram_by_parts({(a, b): weights for b in range(count) for a in range(b + 1)})

    def gram_by_parts(self, weights: dict[tuple[int, int], Floats]) -> Gram:
        """Cross-products in which each pair of parts has its own weights, or else has none."""
        require_room(self.width, self.width)
        whole, ends = np.zeros((self.width, self.width)), np.cumsum([0, *self.widths])
        for (a, b), own in weights.items():
            first, second = self.parts[a], self.parts[b]
            rows, columns = slice(ends[a], ends[a + 1]), slice(ends[b], ends[b + 1])
            whole[rows, columns] = first.gram(own).toarray() if a == b else _products(first, second, own)
            whole[columns, rows] = whole[rows, columns].T
        return Gram.of(whole)

    def take(self, rows: Any) -> Stacked:
        return replace(self, parts=[part.take(rows) for part in self.parts])

    def above(self, *others: Self) -> Self:
        parts = [part.above(*(each.parts[k] for each in others)) for k, part in enumerate(self.parts)]
        return replace(self, parts=parts)

    def select(self, kept: Bools) -> Stacked:
        each = self.split(kept)
        intercepts = [has and bool(own[0]) for has, (_, own) in zip(self.intercepts, each, strict=True)]
        return Stacked([part.select(own) for part, own in each], intercepts)

    def linear(self) -> Linear:
        return np.hstack([as_array(part.linear()) for part in self.parts])

    def largest(self) -> Floats:
        return np.concatenate([part.largest() for part in self.parts])


def _products(first: DesignMatrix, second: DesignMatrix, weights: Floats) -> Floats:
    if first.width < second.width:
        return _products(second, first, weights).T
    if isinstance(second, Dense) or second.width <= _NARROW:
        return first.transposed_times(second.columns() * weights).T
    return as_array(first.linear().T @ (second.linear() * weights[:, None]))
