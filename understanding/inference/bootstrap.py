"""The bootstrap of rows, which draws whole groups where there are groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from understanding.arrays import Ints
from understanding.data.columns import as_factor
from understanding.data.dataset import Dataset
from understanding.design import Design
from understanding.design.weights import MOST_CASES
from understanding.errors import OptionError, require_whole
from understanding.parallel import run_tasks


def bootstrap[Result](
    work: Callable[[Ints], Result], data: Dataset, replicates: int, seed: int, groups: str | None = None
) -> list[Result]:
    """`work` on each resample's row positions. It draws the column `groups`, else `data.units`, else rows."""
    require_whole("replicates", replicates, 1)
    require_whole("seed", seed, 0)
    codes = data.units if groups is None else as_factor(data[groups]).codes
    units = np.arange(len(data)) if codes is None else np.unique(codes, return_inverse=True)[1]
    count, random = int(units.max()) + 1, np.random.default_rng(seed)
    # A replicate travels as the generator's state, which is far smaller than its rows.
    states = []
    for _ in range(replicates):
        states.append(random.bit_generator.state)
        random.integers(count, size=count)
    return run_tasks(partial(_replicate, work, units, count), states, None, "Bootstrap")


def _replicate[Result](work: Callable[[Ints], Result], units: Ints, count: int, state: Any) -> Result:
    random = np.random.default_rng(0)
    random.bit_generator.state = state
    copies = np.bincount(random.integers(count, size=count), minlength=count)
    return work(np.repeat(np.arange(len(units)), copies[units]))


def resampled_data(data: Dataset, rows: Ints) -> Dataset:
    """A resample on which to fit a model afresh. Resampling inside that fit keeps a row's copies together."""
    return data.take(rows, resampled=True, units=rows if data.units is None else data.units[rows])


def resampled_design(design: Design, rows: Ints) -> Design:
    """A resample under the design's own levels, knots and scaling, so that coefficients keep their meaning."""
    return Design.of(design.batch.take(rows, resampled_data(design.data, rows)), design.rows)


def case_by_case(design: Design, weights: str | None) -> Design:
    """With a row for each case of a frequency table, since cases are what a bootstrap draws."""
    if design.counts is None or weights is None:
        return design
    if design.cases > MOST_CASES:
        raise OptionError(f"The bootstrap takes a frequency table of up to {MOST_CASES:,} cases.")
    rows = np.repeat(np.arange(design.n), design.counts.astype(np.intp))
    batch = design.batch.take(rows, design.data.take(rows).assign({weights: np.ones(len(rows))}))
    return Design.of(replace(batch, weights=batch.response.trials), design.rows)
