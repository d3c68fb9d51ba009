"""The one optimiser for coefficients: Newton's method with a line search, and the check of where it stops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats
from understanding.linalg.constraints import Constraint
from understanding.linalg.gram import Gram
from understanding.linalg.root import Root
from understanding.solvers.objective import Expansion, Objective
from understanding.tolerances import (
    CONVERGED_SCORE,
    CONVERGED_STEP,
    EPSILON,
    LAST_SCORE,
    LAST_STEP,
    SAME_DEVIANCE,
    TINY,
)

MAX_ITERATIONS = 200
# A curvature upwards of this share of the greatest is more than rounding.
_SADDLE = 1e-6
_MOST_BACKTRACKS = 50
# Steps this short are judged by the slope at their end, since rounding can hide their gain in the deviance.
_SHORT_STEP = 1e-4
_MOST_IDLE_STEPS, _MOST_STALLS = 12, 25
_TO_BOUNDARY = 0.99
# The damping that one upward curve needs can hold back all other directions. After so many steps, longer are tried.
_CRAWLING = 50
# At a maximum at infinity, rounding may stop the iteration while a step still promises so many times the limit.
_LIMIT_SLACK = 1e5
_LEAST_DAMPING = 1e-14
_DAMPING_GROWTH = 5
_STIFFNESS = 1e5
_LAST_GAIN, _FALLING = 1e-8, 0.999
# Towards a maximum at infinity each step gains 1 / e of the one before. Then so many are taken at once.
_DIVERGING_RATIOS, _STEPS_AT_ONCE = (0.2, 0.7), 10


class Limit(NamedTuple):
    """How to recognise a maximum at infinity.

    `is_reached` is called with the parameters, the step and the inverse root of the information, once a step would
    gain less than `gain`. `row` is a typical row's weight.
    """

    gain: float
    row: float
    is_reached: Callable[[Floats, Floats, Root], bool]


@dataclass(frozen=True, eq=False)
class Stop:
    """Where the iteration ended: the `expansion` at `beta`, penalty included, and the `step` that it would take next.

    Nothing here is a claim of success. `is_maximum` judges the numbers alone.
    """

    objective: Objective
    constraint: Constraint | None
    beta: Floats
    expansion: Expansion
    step: Floats
    is_concave: bool = False
    limit: Limit | None = None

    @property
    def score(self) -> float:
        """The largest entry of the gradient beyond its rounding, in units of its own standard error.

        That unit comes from the rows' scores and the design, so a wrong or infinite information cannot shrink it.
        """
        point, lengths = self.expansion, np.sqrt(self.objective.metric.diag())
        gradient = (
            point.gradient if self.constraint is None else self.constraint.tangential(point.gradient, lengths)
        )
        curvature = np.abs(point.information.diag())
        reach = np.sqrt(curvature @ (self.beta**2 + self.objective.unitless / lengths**2))
        beyond = np.abs(gradient) - 50 * EPSILON * np.sqrt(curvature) * reach
        squares = point.squares + (self.limit.row**2 if self.limit else 0)
        return float(np.max(beyond / lengths / np.sqrt(squares), where=beyond > 0, initial=0))

    @property
    def rounding(self) -> float:
        """Of the deviance, from that of the linear predictors. A steep separation makes it exceed a limit's gain."""
        return EPSILON * self.objective.size(self.beta) * float(np.sqrt(self.expansion.squares))

    @property
    def is_level(self) -> bool:
        """Whether nothing is left to gain, though some direction may have no curvature."""
        with np.errstate(all="ignore"):
            gain = abs(self.step @ self.expansion.gradient)
            return bool(self.score <= LAST_SCORE and gain <= SAME_DEVIANCE * self.expansion.deviance)

    def is_maximum(self, null_deviance: float = np.inf) -> bool:
        """Whether the gradient vanishes, the surface falls away on all sides, and the null model is no better."""
        with np.errstate(all="ignore"):
            if not self.expansion.is_finite or not self.score <= CONVERGED_SCORE:
                return False
            is_near = self.objective.size(self.step) <= CONVERGED_STEP * self.objective.scale(self.beta)
            rounding = (
                1e-8 * abs(null_deviance)
                + EPSILON * self.expansion.information.diag() @ (self.objective.unitless + self.beta**2) * 1e3
            )
            is_better = self.expansion.deviance <= null_deviance + rounding
            if self.limit:
                return bool(
                    is_better and abs(self.step @ self.expansion.gradient) <= _LIMIT_SLACK * self.limit.gain
                )
            return bool(is_better and is_near and self.is_concave)


def maximise(
    objective: Objective,
    start: Floats,
    penalty: Gram | None = None,
    constraint: Constraint | None = None,
    limit: Limit | None = None,
    iterations: int = MAX_ITERATIONS,
    enough: float = -np.inf,
    most_blocked: int = MAX_ITERATIONS,
) -> Stop:
    """Minimise the deviance plus beta' penalty beta, from a `start` that meets any constraint.

    Where only a rough answer is wanted, it stops once a step would gain less than `enough`. It gives up once
    more than `most_blocked` steps have had to be cut short at a boundary.
    """

    def expand(beta: Floats, expected: bool = False) -> Expansion:
        return objective.expand(beta, expected).penalised(penalty, beta)

    with np.errstate(all="ignore"):
        stop = Stop(objective, constraint, start, expand(start), np.full(len(start), np.inf))
        previous, before, idle, blocked, stalls = np.inf, np.inf, 0, 0, 0
        for iteration in range(iterations + 1 if stop.expansion.is_finite else 0):
            beta, point = stop.beta, stop.expansion
            root, information = _damped(objective, point.information, 0.0), point.information
            if root is None and constraint is not None:
                root = _damped(objective, _augmented(objective, information, constraint), 0.0)
            is_concave = root is not None
            if root is None and objective.has_expected:
                information = expand(beta, expected=True).information
            towards = partial(_step, objective, constraint, beta, point.gradient, information)
            step, root = towards(0.0, root)
            stop, gain = replace(stop, step=step, is_concave=is_concave), float(step @ point.gradient)
            is_short = objective.size(step) <= LAST_STEP * objective.scale(beta)
            is_level = limit is not None and gain < limit.gain + stop.rounding
            idle += (is_short and not point.deviance < _FALLING * before) or is_level
            before = point.deviance
            # Where the residuals are tiny, a short step can still be many standard errors.
            is_spent = (
                gain <= _LAST_GAIN * abs(point.deviance) + EPSILON**2
                and is_short
                and stop.score <= LAST_SCORE
            )
            may_be_saddle = (is_spent or is_level) and not is_concave and constraint is None
            if may_be_saddle and (beyond := _off_saddle(stop, expand)):
                stop, idle = beyond, 0
                continue
            if is_level and _is_at_limit(replace(stop, limit=limit), root, idle > _MOST_IDLE_STEPS):
                return replace(stop, limit=limit)
            if gain < enough or is_spent or (is_short and idle > _MOST_IDLE_STEPS):
                return stop
            if iteration == iterations or stalls > _MOST_STALLS:
                # Rounding can keep the steps from ever counting as short, but not from gaining nothing.
                stop = replace(stop, is_concave=is_concave and stop.is_level)
                break
            room = objective.room(beta, step)
            if (blocked := blocked + (room <= 1)) > most_blocked:
                return stop
            is_diverging = (
                limit
                and room > _STEPS_AT_ONCE
                and _DIVERGING_RATIOS[0] * previous < gain < _DIVERGING_RATIOS[1] * previous
            )
            moved = _long_step(stop, expand) if is_diverging and gain < 1e-3 * point.deviance + 1 else None
            previous = gain if moved is None else np.inf
            if moved is None and not is_concave and iteration >= _CRAWLING and room > _STEPS_AT_ONCE:
                moved = _long_step(stop, expand)
            if (moved := moved or _line_search(stop, expand, towards, room)) is None:
                break
            # Steps that must be shortened and gain nothing would go on until the last iteration.
            is_cut = not np.array_equal(moved.beta, beta + step)
            is_lower = moved.expansion.deviance < point.deviance - SAME_DEVIANCE * abs(point.deviance)
            stop, stalls = moved, stalls + 1 if is_cut and not is_lower else 0
        if limit is None or not stop.expansion.is_finite:
            return stop
        step, root = _step(
            objective, constraint, stop.beta, stop.expansion.gradient, stop.expansion.information, 0.0
        )
        at_limit = replace(stop, step=step, limit=limit)
        return at_limit if _is_at_limit(at_limit, root, True) else stop


def _is_at_limit(stop: Stop, root: Root, is_last_chance: bool) -> bool:
    assert stop.limit is not None
    return (is_last_chance or stop.score <= CONVERGED_SCORE / 10) and stop.limit.is_reached(
        stop.beta, stop.step, root
    )


def _long_step(stop: Stop, expand: Callable[[Floats], Expansion]) -> Stop | None:
    """Several steps at once, if they gain more than one could."""
    beta, point = stop.beta + _STEPS_AT_ONCE * stop.step, stop.expansion
    trial = expand(beta)
    is_better = trial.is_finite and trial.deviance < point.deviance - 1.3 * (stop.step @ point.gradient)
    return replace(stop, beta=beta, expansion=trial, is_concave=False) if is_better else None


def _off_saddle(stop: Stop, expand: Callable[[Floats], Expansion]) -> Stop | None:
    """A higher point along the most upward curvature. Symmetric data lead Newton's method straight to a saddle."""
    point, lengths = stop.expansion, np.sqrt(stop.objective.metric.diag())
    if not lengths.all():
        return None
    if point.information.levels:
        # Of a matrix too large to decompose, only the diagonal is searched.
        values = point.information.diag() / lengths**2
        axis = 1.0 * (values == values.min())
    else:
        values, axes = np.linalg.eigh(point.information.corner / lengths / lengths[:, None])
        axis = axes[:, 0]
    if not values.min() < -_SADDLE * abs(values.max()):
        return None
    # The sign is fixed, so that the choice between two equal peaks does not depend on the library.
    direction = axis * np.sign(axis @ np.cos(np.arange(len(values)) ** 2)) / lengths
    # The last lengths suit a direction that moves only a few of many rows.
    reaches = [[stop.objective.scale(stop.beta)], [(-values.min()) ** -0.5]]
    for length in np.ravel(reaches * 4.0 ** -np.arange(6)):
        trial = expand(beta := stop.beta + length * direction)
        if trial.is_finite and trial.deviance < point.deviance - SAME_DEVIANCE * abs(point.deviance):
            return replace(stop, beta=beta, expansion=trial)
    return None


def _line_search(
    stop: Stop,
    expand: Callable[[Floats], Expansion],
    towards: Callable[[float], tuple[Floats, Root]],
    room: float,
) -> Stop | None:
    """The first of ever shorter steps that is an improvement. `room` is how far the bounds let it go."""
    objective, step, scale = stop.objective, stop.step, stop.objective.scale(stop.beta)
    # Damping shortens most where the information is least, as at a level that has overshot. It starts from the
    # curvature along the step itself, which it then halves.
    damping, length = (
        float(step @ stop.expansion.gradient) / max(objective.size(step) ** 2, TINY),
        min(1.0, _TO_BOUNDARY * room),
    )
    if objective.size(step) * _LEAST_DAMPING > scale:
        # A level that has overshot so far has no curvature left, and backtracking would never make up for that.
        damping = max(damping, _LEAST_DAMPING * _typical(objective, stop.expansion.information))
    for attempt in range(_MOST_BACKTRACKS):
        beta, size = stop.beta + length * step, length * objective.size(step) / scale
        # The first trial is nearly always taken, and so is not worth screening.
        if not (
            attempt and size >= _SHORT_STEP and _is_higher(objective.least_deviance(beta), stop.expansion)
        ):
            trial = expand(beta)
            if trial.is_finite and _improves(stop.expansion, trial, step, size):
                return replace(stop, beta=beta, expansion=trial, step=step, is_concave=False)
        if np.isinf(room) and 0 < damping < np.inf:
            step, damping = towards(damping)[0], _DAMPING_GROWTH * damping
        else:
            length /= 2
    return None


def _is_higher(deviance: float, point: Expansion) -> bool:
    return deviance > point.deviance + SAME_DEVIANCE * abs(point.deviance)


def _improves(point: Expansion, trial: Expansion, step: Floats, size: float) -> bool:
    if not _is_higher(trial.deviance, point):
        return True
    return bool(size < _SHORT_STEP and abs(trial.gradient @ step) < point.gradient @ step / 2)


def _damped(objective: Objective, information: Gram, damping: float) -> Root | None:
    """The inverse root, after adding this multiple of the metric."""
    if damping:
        information += objective.metric * damping
    root = information.jittered().inverse_root()
    return root if root is not None and root.is_finite else None


def _augmented(objective: Objective, information: Gram, constraint: Constraint) -> Gram:
    """Only the curvature along the constraint matters, so across it any amount may be added."""
    lengths = np.sqrt(objective.metric.diag())
    across = np.linalg.qr((constraint.matrix / lengths).T)[0] * lengths[:, None]
    return information + Gram.of(across @ across.T * (_STIFFNESS * _typical(objective, information)))


def _typical(objective: Objective, information: Gram) -> float:
    typical = float(np.mean(np.abs(information.diag()) / objective.metric.diag()))
    return typical if 0 < typical < np.inf else 1.0


def _step(
    objective: Objective,
    constraint: Constraint | None,
    beta: Floats,
    gradient: Floats,
    information: Gram,
    damping: float,
    root: Root | None = None,
) -> tuple[Floats, Root]:
    """Newton's step, damped as much as asked or as a positive definite system needs (Levenberg and Marquardt)."""
    while root is None:
        root = _damped(objective, information if information.is_finite else objective.metric, damping)
        damping = max(10 * damping, _LEAST_DAMPING * _typical(objective, information), TINY)
    step = root.covariance_times(gradient)
    return (step if constraint is None else constraint.nearest(beta + step, root) - beta), root
