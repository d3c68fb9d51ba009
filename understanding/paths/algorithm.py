"""Wold's algorithm in Lohmöller's form, which needs only the indicators' correlations.

Every array has a first axis of samples, so that a bootstrap's resamples are solved together.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.tolerances import TINY

SCHEMES = ("path", "centroid", "factorial")
# Nearly collinear blocks settle slowly, so a resample goes on for as long as each round shortens its steps.
# The sample itself goes on to the end, since its weights may first drift a long way.
_MOST_STEPS, _ROUND, _SHORTENED = 50_000, 1000, 0.7
_LAST_STEP = 1e-10


class Structure(NamedTuple):
    """`members` is indicators by blocks, and `arrows` runs from the row's block to the column's."""

    members: Bools
    arrows: Bools
    formative: Bools
    scheme: str


class Solution(NamedTuple):
    """`weights` turn standardised indicators into scores of variance 1, which have the `correlations`.

    `loadings` are the correlations of all indicators with all scores.
    """

    weights: Floats
    loadings: Floats
    correlations: Floats
    paths: Floats
    converged: Bools

    @property
    def total_effects(self) -> Floats:
        """The sum over all chains of paths of their products."""
        identity = np.eye(self.paths.shape[-1])
        return np.linalg.inv(identity - self.paths) - identity

    def sample(self, k: int) -> Solution:
        return Solution(*(part[k] for part in self))


def solve(structure: Structure, indicators: Floats, like: Floats | None = None) -> Solution:
    """A score's sign is arbitrary: it follows most of its indicators, or else the score with the weights `like`."""
    members = structure.members
    # A formative block regresses its inner estimate on its indicators, and a reflective one correlates them with it.
    outer = np.tile(np.eye(len(members)), (len(indicators), 1, 1))
    for own in map(np.flatnonzero, members.T[structure.formative]):
        outer[:, own[:, None], own] = _inverse(indicators[:, own[:, None], own])
    first = members * 1.0 if like is None else like
    weights = _of_unit_variance(np.tile(first, (len(indicators), 1, 1)), indicators)
    active = np.arange(len(indicators))
    converged, earlier = np.zeros(len(active), dtype=bool), np.full(len(active), np.inf)
    for step in range(_MOST_STEPS):
        old, given = weights[active], indicators[active]
        loadings = given @ old
        inner = _inner_weights(structure, old.mT @ loadings)
        weights[active] = new = _of_unit_variance(outer[active] @ (loadings @ inner * members), given)
        # The scores settle even if their signs alternate.
        change = np.minimum(np.abs(new - old).max(axis=1), np.abs(new + old).max(axis=1))
        size = change.max(axis=1)
        is_going = size > _LAST_STEP * np.abs(new).max(axis=(1, 2))
        converged[active] = ~is_going
        if like is not None and step % _ROUND == _ROUND // 10:
            is_going &= size < _SHORTENED * earlier[active]
            earlier[active] = size
        if not len(active := active[is_going]):
            break
    loadings = indicators @ weights
    votes = (np.sign(loadings) + loadings / len(members)) * members if like is None else loadings * like
    signs = np.where(votes.sum(axis=1, keepdims=True) < 0, -1, 1)
    weights, loadings = weights * signs, loadings * signs
    correlations = weights.mT @ loadings
    return Solution(weights, loadings, correlations, _regressions(structure.arrows, correlations), converged)


def _inverse(correlations: Floats) -> Floats:
    return np.linalg.pinv(correlations, rtol=1e-12, hermitian=True)


def _of_unit_variance(weights: Floats, indicators: Floats) -> Floats:
    variances = (weights * (indicators @ weights)).sum(axis=1, keepdims=True)
    return weights / np.sqrt(np.maximum(variances, TINY))


def _regressions(arrows: Bools, correlations: Floats) -> Floats:
    paths = np.zeros_like(correlations)
    for target in np.flatnonzero(arrows.any(axis=0)):
        own = np.flatnonzero(arrows[:, target])
        paths[:, own, target] = np.matvec(
            _inverse(correlations[:, own[:, None], own]), correlations[:, own, target]
        )
    return paths


def _inner_weights(structure: Structure, correlations: Floats) -> Floats:
    """The share of the row's score in the inner estimate of the column's."""
    arrows = structure.arrows
    if structure.scheme == "path":
        return _regressions(arrows, correlations) + correlations * arrows.T
    return (np.sign(correlations) if structure.scheme == "centroid" else correlations) * (arrows | arrows.T)


def correlations_of(values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns' means, standard deviations and correlations. A constant column has none with any."""
    means = np.average(values, axis=0, weights=weights)
    centred = (values - means) * (np.ptp(values, axis=0) > 0)
    products = (centred.T * weights) @ centred / weights.sum()
    spreads = np.sqrt(np.diag(products))
    inverse = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 0)
    return means, spreads, products * inverse * inverse[:, None]
