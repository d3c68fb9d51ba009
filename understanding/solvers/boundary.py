"""Links under which a mean can be impossible: a start within the bounds, and a maximum that lies on them.

The maximum is approached from inside, along the central path of a logarithmic barrier. Where its gradient vanishes,
the barrier's pulls are Lagrange multipliers of the right sign, which is the Karush-Kuhn-Tucker condition.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from understanding.arrays import Floats
from understanding.distributions.likelihood import Derivatives, Inputs, Likelihood
from understanding.linalg.blocks import Block
from understanding.linalg.constraints import Constraint
from understanding.solvers.newton import Stop, maximise
from understanding.solvers.objective import Deviance, inputs_of
from understanding.tolerances import LAST_STEP

# The last leaves the deviance within about 1e-9 of its least.
_BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
_MARGINS = (1e-1, 1e-3, 1e-6)
# Where a bound only just holds, the last barrier leaves a row about its square root away.
_TOUCHING = 3e-5


def feasible(objective: Deviance, beta: Floats, constraint: Constraint | None) -> Floats | None:
    """Parameters near `beta` under which every mean is possible, if there are any."""
    scale = objective.scale(beta) if beta.any() else 1.0
    for margin in _MARGINS:
        if np.isfinite(objective.deviance(beta)):
            return beta
        outside = replace(
            objective,
            rows=partial(_outside, objective.family, margin * min(scale, _room(objective))),
            is_free=True,
        )
        beta = maximise(outside, beta, None, constraint, iterations=30).beta
    return beta if np.isfinite(objective.deviance(beta)) else None


def _room(objective: Deviance) -> float:
    low, high = objective.family.bounds
    return high - low


def _outside(family: Likelihood, margin: float, y: Floats, inputs: Inputs, expected: bool) -> Derivatives:
    """The squared distance to the bounds, drawn in by a margin. Rows inside resist a step only slightly."""
    eta, (low, high), last = inputs[-1], family.bounds, family.free_shapes
    gap = np.clip(eta, low + margin, high - margin) - eta
    pairs = [(last, last, (gap != 0) + 1e-6), *((shape, shape, np.ones_like(y)) for shape in range(last))]
    return Derivatives(gap**2, [*[np.zeros_like(y)] * last, gap], pairs)


def along_barrier(objective: Deviance, start: Floats, run: Callable[[Deviance, Floats], Stop]) -> Stop:
    """`run` on the deviance with ever lighter barriers, each from where the one before ended."""
    unit = 1.0 if objective.family.discrete else _dispersion(objective, start)
    length = 1.0 if objective.family.link.unitless else objective.scale(start)
    for strength in _BARRIERS:
        stop = run(
            replace(objective, rows=partial(_barred, objective.family, strength * unit, length)), start
        )
        start = stop.beta
    return stop


def _dispersion(objective: Deviance, beta: Floats) -> float:
    """The lesser of two estimates. A response near zero swells the deviance, and a mean near zero Pearson's."""

    def pearson(block: Block) -> float:
        _, [score], [(_, _, information)] = objective.family.derivatives(block.y, [block.eta(beta)], True)
        return float(block.weigh(score**2 / information).sum())

    least = np.fmin(objective.deviance(beta), objective.basis.blocks.reduce(pearson))
    return float(least) / objective.basis.total_weight


def _barred(
    family: Likelihood, strength: float, length: float, y: Floats, inputs: Inputs, expected: bool
) -> Derivatives:
    deviance, score, pairs = family.derivatives(y, inputs, expected)
    last, pull, curvature = family.free_shapes, np.zeros(1), np.zeros(1)
    for side, bound in zip((1, -1), family.bounds, strict=True):
        if np.isfinite(bound):
            room = side * (inputs[-1] - bound) / length
            # Towards an open side the barrier levels off, or it would push rows that nothing holds to infinity.
            gap, inverse = -np.expm1(-room), 1 / np.expm1(room) / length
            deviance = deviance - 2 * strength * np.log(gap)
            pull, curvature = pull + side * strength * inverse, curvature + strength * inverse / gap / length
    pairs = [(a, b, values + curvature * (a == last)) for a, b, values in pairs]
    return Derivatives(deviance, [*score[:-1], score[-1] + pull], pairs)


def concave_part(objective: Deviance) -> Deviance:
    """Without the rows' upward curvature, which the boundary holds in check but which would leave no errors."""
    return replace(objective, rows=partial(_concave, objective.family))


def _concave(family: Likelihood, y: Floats, inputs: Inputs, expected: bool) -> Derivatives:
    deviance, score, pairs = family.derivatives(y, inputs, expected)
    return Derivatives(deviance, score, [(a, b, np.maximum(values, 0)) for a, b, values in pairs])


class OneSided(Deviance):
    """For a link whose mean is infinite at 0. No step carries a row across, where its mean would change sign."""

    def room(self, beta: Floats, step: Floats) -> float:
        def part(block: Block) -> float:
            shares = -block.eta(beta) / block.matrix.times(step)
            return float(shares.min(where=shares > 0, initial=np.inf))

        return self.basis.blocks.reduce(part, min)


def rows_on_boundary(objective: Deviance, beta: Floats, barred: bool = True) -> int:
    """How many rows touch a bound at which their deviance stays finite."""
    reach = (_TOUCHING if barred else 10 * LAST_STEP) * objective.scale(beta)
    return int(objective.basis.blocks.reduce(partial(_touching, objective.family, beta, reach)))


def _touching(family: Likelihood, beta: Floats, reach: float, block: Block) -> int:
    *shapes, eta = inputs_of(family, beta, block)
    low, high = family.bounds
    bound = np.where(eta - low < high - eta, low, high)
    here, closer = (family.deviance(block.y, [*shapes, bound + share * (eta - bound)]) for share in (1, 1e-6))
    return int(((np.abs(eta - bound) < reach) & (closer - here <= 1e-2 * np.abs(here) + 1e-12)).sum())
