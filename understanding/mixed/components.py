"""The variances and correlations of the random effects, as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.distributions.tails import critical_value
from understanding.mixed.learnt import Learnt
from understanding.mixed.profile import Profile, Quantity
from understanding.mixed.terms import RandomDesign

RESIDUAL = ("Residual", "")


def _matrix(learnt: Learnt, theta: Floats) -> Floats:
    return learnt.covariance_at(theta) / learnt.scale


def _std_dev(learnt: Learnt, slot: int, theta: Floats, shape: Floats, scale: float) -> float:
    return float(np.sqrt(scale * _matrix(learnt, theta)[slot, slot]))


def _angle(learnt: Learnt, pair: tuple[int, int], theta: Floats, shape: Floats, scale: float) -> float:
    """The arc cosine of a correlation, which near 1 or -1 behaves as a standard deviation does near 0."""
    first, second = (learnt.z_whitener @ learnt.structure.factor(theta))[list(pair)]
    with np.errstate(invalid="ignore"):
        first, second = first / np.linalg.norm(first), second / np.linalg.norm(second)
    return float(2 * np.arctan2(np.linalg.norm(first - second), np.linalg.norm(first + second)))


def std_devs(learnt: Learnt) -> pd.Series:
    random, variances = learnt.random, learnt.covariance.diagonal()
    found = {
        (random.groupings[block.grouping].name, random.names[slot]): variances[slot]
        for block in random.written
        for slot in block.each
    }
    if learnt.family.is_least_squares:
        found[RESIDUAL] = learnt.scale
    return np.sqrt(pd.Series(found)).rename_axis(["group", "term"])


def variance_table(learnt: Learnt, profile: Profile, level: float) -> pd.DataFrame:
    quantities: list[Quantity] = [
        partial(_std_dev, learnt, slot) for block in learnt.random.written for slot in block.each
    ]
    estimates, cutoff = std_devs(learnt), critical_value(level=level)
    if RESIDUAL in estimates:
        quantities.append(lambda theta, shape, scale: scale**0.5)
    bounds = [
        profile.bounds(each, np.inf, cutoff) if learnt.converged else (np.nan, np.nan) for each in quantities
    ]
    table = pd.DataFrame({"variance": estimates**2, "std_dev": estimates})
    return table.assign(**dict(zip(("lower", "upper"), np.transpose(bounds), strict=True)))


def correlations(learnt: Learnt) -> dict[tuple[str, str, str], float]:
    """NaN where a variance is zero."""
    pairs = learnt.random.pairs.items()
    return {
        key: float(np.cos(_angle(learnt, pair, learnt.theta, np.empty(0), 1))) for key, (_, pair) in pairs
    }


def correlation_table(
    learnt: Learnt, profile: Profile, level: float, variances: pd.DataFrame
) -> pd.DataFrame:
    rows = {}
    for key, estimate in correlations(learnt).items():
        # If either variance may be zero, the data allow any correlation.
        is_open = any(variances["lower"][key[0], term] == 0 for term in key[1:])
        angles = (0.0, np.pi) if learnt.converged else (np.nan, np.nan)
        if learnt.converged and not is_open:
            angle = partial(_angle, learnt, learnt.random.pairs[key][1])
            angles = profile.bounds(angle, np.pi, critical_value(level=level))
        rows[key] = (estimate, *np.cos(angles[::-1]))
    return pair_table(rows)


def pair_table(rows: Mapping[tuple[str, str, str], Sequence[float]]) -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(list(rows), names=["group", "term", "other"])
    return pd.DataFrame(list(rows.values()), index, ["correlation", "lower", "upper"], dtype=float)


def variance_foot(random: RandomDesign, sizes: pd.Series, pairs: Any) -> dict[str, object]:
    """For the foot of a table, from the standard deviations and the correlations."""
    foot: dict[str, object] = {
        f"SD: {term} | {group}" if term else "SD: residual": size
        for (group, term), size in dict(sizes).items()
    }
    foot |= {
        f"Correlation: {a}, {b} | {group}": value
        for (group, a, b), value in pairs.items()
        if np.isfinite(value)
    }
    return foot | {f"Groups: {name}": count for name, count in random.counts.items()}


def boundary_notes(learnt: Learnt) -> list[str]:
    """A variance of zero, or a covariance of less than full rank, in words."""
    notes, random = [], learnt.random
    ranks = np.split(
        learnt.theta[learnt.structure.on_diagonal == 1] > 0, [block.slots.stop for block in random.blocks]
    )
    for block in random.written:
        free, name = ranks[random.blocks.index(block)], random.groupings[block.grouping].name
        if not free.any():
            what = " and ".join(random.names[block.slots])
            notes.append(
                f"The variance of {what} over {name} is estimated as zero: the groups differ in it no more than "
                "chance would make them. Its interval shows how large it could be."
            )
        elif not free.all():
            found = "a correlation of 1 or -1" if len(free) == 2 else f"a covariance of rank {free.sum()}"
            notes.append(
                f"The effects of {block.term.name} are estimated to have {found}: the data show them varying in "
                f"fewer ways than {len(free)}. The fit holds; a simpler term may serve as well."
            )
    return notes


def effect_tables(random: RandomDesign, effects: Floats, errors: Floats) -> dict[str, pd.DataFrame]:
    tables, parts = (
        {},
        zip(random.groupings, random.spans, *map(random.by_grouping, (effects, errors)), strict=True),
    )
    for grouping, span, *values in parts:
        names = [*random.names[span], *(f"{name}_std_error" for name in random.names[span])]
        tables[grouping.name] = pd.DataFrame(np.hstack(values), grouping.index, names)
    return {name: tables[name] for name in random.counts}
