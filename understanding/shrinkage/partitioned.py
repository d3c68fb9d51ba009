"""Every fold's least-squares fit on partitioned rows, from one pass that sums each fold's own moments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from understanding.arrays import Ints
from understanding.data.columns import as_factor
from understanding.data.sharing import together
from understanding.design import Batch, Design
from understanding.design.partitioned import PartitionedSource
from understanding.shrinkage.folds import by_fold, join_by_fold, remaining
from understanding.shrinkage.standardising import Moments
from understanding.shrinkage.training import Training
from understanding.solvers.folds import Folds


def from_moments[Found](
    solve: Callable[[Training], Found], design: Design, folds: Ints
) -> list[Found | None] | None:
    """For each fold; None for one that lacks a level or nearly all of some column's spread."""
    whole, source = Training.of(design), design.source
    assert isinstance(source, PartitionedSource)
    if not whole.is_least_squares or whole.is_wide or design.encoding.evaluate.memory:
        return None
    every = Folds.of(folds)

    def moments() -> list[dict[int, Moments]]:
        return design.blocks(folds).reduce(
            lambda block: [by_fold(block, repeat) for repeat in range(len(folds))],
            lambda first, second: list(map(join_by_fold, first, second)),
        )

    def held_counts() -> tuple[Ints, ...]:
        """Folds by levels, for a factor that all rows share and then for each of the design's."""

        def part(rows: Batch) -> tuple[Ints, ...]:
            held, counts = every.first + folds[:, rows.data.units], []
            codes = [as_factor(rows.predictors.values[name]) for name in design.encoding.factors]
            for factor in (as_factor(np.zeros(rows.n, dtype=bool)), *codes):
                size = len(factor.levels)
                cells = np.bincount((held * size + factor.codes).ravel(), minlength=len(every.labels) * size)
                counts.append(cells.reshape(-1, size))
            return tuple(counts)

        return design.reduce(part)

    found: list[Any] = together(lambda summed: summed(), [moments, held_counts])
    own, (sizes, *levels) = found
    total = reduce(Moments.joined, own[0].values())

    def fit(fold: int) -> Found | None:
        repeat, label = every.repeats[fold], every.labels[fold]
        known = remaining(total, own[repeat][label])
        factors = zip(levels, design.encoding.factors.values(), strict=True)
        if known is None or any((held[fold] == factor.counts).any() for held, factor in factors):
            return None
        rows = replace(source, data=source.data.having(kept=folds[repeat] != label)).blocks
        return solve(replace(whole, rows=rows, n=design.n - int(sizes[fold].sum()), known=known))

    return together(fit, range(len(every.labels)))
