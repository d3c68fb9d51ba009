"""The variances and correlations of the random effects, as tables."""

from __future__ import annotations

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.distributions.tails import critical_value
from understanding.mixed.learnt import Learnt
from understanding.mixed.profile import Profile, Quantity
from understanding.mixed.terms import Block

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


def _slots(block: Block) -> range:
    return range(block.slots.start, block.slots.stop)


def std_devs(learnt: Learnt) -> pd.Series:
    random, variances = learnt.random, learnt.covariance.diagonal()
    found = {
        (random.groupings[block.grouping].name, random.names[slot]): variances[slot]
        for block in random.written
        for slot in _slots(block)
    }
    if learnt.family.is_least_squares:
        found[RESIDUAL] = learnt.scale
    return np.sqrt(pd.Series(found)).rename_axis(["group", "term"])


def variance_table(learnt: Learnt, profile: Profile, level: float) -> pd.DataFrame:
    quantities: list[Quantity] = [
        partial(_std_dev, learnt, slot) for block in learnt.random.written for slot in _slots(block)
    ]
    estimates, cutoff = std_devs(learnt), critical_value(level=level)
    if RESIDUAL in estimates:
        quantities.append(lambda theta, shape, scale: scale**0.5)
    bounds = [
        profile.bounds(each, np.inf, cutoff) if learnt.converged else (np.nan, np.nan) for each in quantities
    ]
    table = pd.DataFrame({"variance": estimates**2, "std_dev": estimates})
    return table.assign(**dict(zip(("lower", "upper"), np.transpose(bounds), strict=True)))


def correlations(learnt: Learnt) -> dict[tuple[str, str, str], tuple[tuple[int, int], float]]:
    """The slots and the estimate of each; NaN where a variance is zero."""
    random = learnt.random
    return {
        (random.groupings[block.grouping].name, *(random.names[slot] for slot in pair)): (  # type: ignore[misc]
            pair,
            float(np.cos(_angle(learnt, pair, learnt.theta, np.empty(0), 1))),
        )
        for block in random.written
        for pair in combinations(_slots(block), 2)
    }


def correlation_table(
    learnt: Learnt, profile: Profile, level: float, variances: pd.DataFrame
) -> pd.DataFrame:
    rows = {}
    for (group, *terms), (pair, estimate) in correlations(learnt).items():
        # If either variance may be zero, the data allow any correlation.
        is_open = any(variances["lower"][group, term] == 0 for term in terms)
        angles = (0.0, np.pi) if learnt.converged else (np.nan, np.nan)
        if learnt.converged and not is_open:
            angles = profile.bounds(partial(_angle, learnt, pair), np.pi, critical_value(level=level))
        rows[group, *terms] = (estimate, *np.cos(angles[::-1]))
    index = pd.MultiIndex.from_tuples(list(rows), names=["group", "term", "other"])
    return pd.DataFrame(list(rows.values()), index, ["correlation", "lower", "upper"], dtype=float)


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


def effect_tables(learnt: Learnt) -> dict[str, pd.DataFrame]:
    random, tables = learnt.random, {}
    parts = zip(random.by_grouping(learnt.effects), learnt.conditional_errors(), random.spans, strict=True)
    for grouping, (effects, errors, span) in zip(random.groupings, parts, strict=True):
        names = [*random.names[span], *(f"{name}_std_error" for name in random.names[span])]
        tables[grouping.name] = pd.DataFrame(np.hstack([effects, errors]), grouping.index, names)
    return {
        name: tables[name]
        for name in dict.fromkeys(random.groupings[b.grouping].name for b in random.written)
    }
