"""Covariances that hold when the variance is misstated or the rows come in groups, as in R's sandwich."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats, Ints

# The power of 1 - leverage by which each kind divides a score.
POWERS = {"hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}
ALL_OF_IT = 1 - 1e-8


class Meat(NamedTuple):
    """The covariance of the summed scores, in coordinates where the information is the identity.

    The columns of `lone` are directions that a single row or group determines. Its residuals are zero there,
    whatever its variance, so those directions keep the variance that the model gives them.
    """

    covariance: Floats
    lone: Floats


def meat(kind: str, scores: Floats, rows: Floats, groups: Ints | None, rank: float) -> Meat:
    """The covariance of `scores` (rows by parameters), and the directions of `rows` that one unit determines.

    `rows` has orthonormal columns; "hc2" and "hc3" need them to be those of the scores. `groups` numbers the
    groups from 0. With them, "hc0" and "hc1" are also multiplied by G / (G - 1).
    """
    n, power = len(scores), POWERS[kind]
    leverage = np.vecdot(rows, rows)
    if groups is None:
        members, sums = None, scores.copy()
    else:
        sizes = np.bincount(groups)
        members = np.split(np.argsort(groups, kind="stable"), np.cumsum(sizes)[:-1])
        sums = np.column_stack([np.bincount(groups, column) for column in scores.T])
        leverage = np.bincount(groups, leverage)
    decompose = leverage > ALL_OF_IT
    if power and members is None:
        sums /= np.where(decompose, 1, 1 - leverage)[:, None] ** power
    elif power:
        decompose[:] = True
    lone = [np.empty((rows.shape[1], 0))]
    for unit in np.flatnonzero(decompose):
        _, singular, axes = np.linalg.svd(
            rows[[unit] if members is None else members[unit]], full_matrices=False
        )
        is_lone = singular**2 > ALL_OF_IT
        lone.append(axes[is_lone].T)
        if power:
            sums[unit] += ((np.where(is_lone, 1, 1 - singular**2) ** -power - 1) * (axes @ sums[unit])) @ axes
    return Meat(
        correction(kind, n, rank, None if groups is None else len(sums)) * sums.T @ sums, np.hstack(lone)
    )


def correction(kind: str, n: int, rank: float, groups: int | None) -> float:
    """The factor for small samples."""
    factor = (n - (groups is not None)) / (n - rank) if kind == "hc1" and n > rank else 1.0
    return factor if groups is None or POWERS[kind] else factor * groups / (groups - 1)
