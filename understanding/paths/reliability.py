"""How well each block's indicators measure one thing, and one that differs from the other blocks'."""

from __future__ import annotations

from itertools import combinations

import numpy as np

from understanding.arrays import Floats
from understanding.paths.algorithm import Solution, Structure

MEASURES = ("alpha", "rho_a", "composite", "ave")


def reliabilities(structure: Structure, solution: Solution, indicators: Floats) -> Floats:
    """Blocks by `MEASURES`; NaN for a formative block or a single indicator.

    An indicator that runs against its score is taken as reversed.
    """
    table = np.full((len(structure.formative), len(MEASURES)), np.nan)
    for block, own in _reflective(structure).items():
        signs, count = np.where(solution.loadings[own, block] < 0, -1, 1), len(own)
        weights, loadings = (part[own, block] * signs for part in (solution.weights, solution.loadings))
        within = indicators[np.ix_(own, own)] * np.outer(signs, signs)
        squares, explained = weights @ weights, loadings.sum() ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            table[block] = (
                count / (count - 1) * (1 - count / within.sum()),
                squares**2 * (weights @ within @ weights - squares) / (squares**2 - (weights**4).sum()),
                explained / (explained + count - loadings @ loadings),
                loadings @ loadings / count,
            )
    return table


def heterotrait_ratios(structure: Structure, indicators: Floats) -> Floats:
    """Henseler, Ringle and Sarstedt's HTMT for each pair of reflective blocks, from absolute correlations."""
    blocks, sizes = _reflective(structure), np.abs(indicators)
    within = {
        k: (sizes[np.ix_(own, own)].sum() - len(own)) / (len(own) ** 2 - len(own))
        for k, own in blocks.items()
    }
    ratios = np.full(structure.arrows.shape, np.nan)
    for first, second in combinations(blocks, 2):
        between = sizes[np.ix_(blocks[first], blocks[second])].mean()
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios[first, second] = ratios[second, first] = between / np.sqrt(within[first] * within[second])
    return ratios


def _reflective(structure: Structure) -> dict[int, np.ndarray]:
    members = (np.flatnonzero(own) for own in structure.members.T)
    return {
        block: own for block, own in enumerate(members) if len(own) > 1 and not structure.formative[block]
    }
