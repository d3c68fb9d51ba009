"""The proximal Newton method for a lasso or an elastic net, where cross-products alone do not serve."""

from __future__ import annotations

import numpy as np

from understanding.arrays import Floats
from understanding.linalg.gram import Gram
from understanding.shrinkage.descent import descend
from understanding.shrinkage.training import Training

_MOST_STEPS = 100
_CHEAP_HESSIAN = 2e6
# With every level in use, a column that is constant within levels has no curvature of its own.
_STEADY = 1e-10


class ProximalNewton:
    """Each step minimises the penalised quadratic expansion over the columns that are in use or about to be.

    A costly Hessian is kept, across penalties too, for as long as the steps shrink quickly.
    """

    def __init__(self, training: Training, unit: float) -> None:
        self.training, self.n, self.first = training, training.n, int(training.intercept)
        self.weight, self.unit = training.moments.weight, unit
        self.working = np.zeros(self.first + training.scaling.width, dtype=bool)
        self.hessian = np.empty((0, 0))

    def minimise(self, beta: Floats, l1: float, l2: float) -> tuple[Floats, float, bool]:
        def expand(at: Floats) -> tuple[float, float, Floats]:
            deviance, slope = self.training.descent(at)
            slopes = at[self.first :]
            cost = l1 * np.abs(slopes).sum() + l2 * (slopes @ slopes) / 2
            return deviance / (2 * self.weight) + cost, deviance, slope / self.weight

        (objective, deviance, slope), last, is_slow = expand(beta), np.inf, False
        for _ in range(_MOST_STEPS):
            fresh = self._refresh(beta, slope, l1, is_slow)
            step, solved = self._step(beta, slope, l1, l2)
            size = np.abs(step).max(initial=0)
            if size <= (1e-7 if fresh else 1e-9) * self.unit:
                return beta + step, deviance - 2 * self.weight * float(slope @ step), solved
            for _ in range(30):
                if (trial := expand(beta + step))[0] <= objective + 1e-12 * (abs(objective) + self.unit**2):
                    break
                step = step / 2
            else:
                break
            beta, (objective, deviance, slope), is_slow, last = beta + step, trial, size > last / 20, size
        return beta, deviance, False

    def _step(self, beta: Floats, slope: Floats, l1: float, l2: float) -> tuple[Floats, bool]:
        own = beta[self.working]
        target = slope[self.working] + self.hessian @ own
        solved = descend(self.hessian, target, own, l1, l2, self.first, self.unit)
        step = -beta
        step[self.working] += own
        return step, solved

    def _refresh(self, beta: Floats, slope: Floats, l1: float, is_slow: bool) -> bool:
        used = beta != 0
        used[: self.first] = True
        is_cheap = self.n * len(self.hessian) ** 2 < _CHEAP_HESSIAN
        if not (is_slow or is_cheap or (used | (np.abs(slope) > l1))[~self.working].any()):
            return False
        pull = np.where(used, np.inf, np.abs(slope))
        self.working = pull > l1 * (0.99 if is_cheap else 0.7)
        if self.working.sum() > (most := 2 * used.sum() + 100):
            self.working &= pull >= np.partition(pull, -most)[-most]
        self.hessian = self.training.information(beta, self.working) / self.weight
        return True


class ByLevels(ProximalNewton):
    """Beside a large factor, whose levels are soft-thresholded all at once given the other coefficients.

    It works in columns that are scaled but not centred, in which the levels meet only on the diagonal.
    """

    gram: Gram | None = None

    def _refresh(self, beta: Floats, slope: Floats, l1: float, is_slow: bool) -> bool:
        if self.gram is None or (is_slow and not self.training.is_least_squares):
            self.gram = self.training.uncentred_information(beta) * (1 / self.weight)
            return True
        return self.training.is_least_squares

    def _step(self, beta: Floats, slope: Floats, l1: float, l2: float) -> tuple[Floats, bool]:
        gram, first, shifts = self.gram, self.first, self.training.shifts
        assert gram is not None
        start = beta.copy()
        start[:first] -= shifts @ beta
        target, own_target = gram.split(slope + shifts * slope[0] + gram.times(start))
        curvature = gram.diagonal + l2

        def at(others: Floats) -> tuple[float, Floats, Floats]:
            """With the levels at their best, the objective is convex and piecewise quadratic in the others."""
            pull = own_target - gram.cross @ others
            levels = np.sign(pull) * np.maximum(np.abs(pull) - l1, 0) / curvature
            cost = l1 * np.abs(others[first:]).sum() + l2 * (others[first:] @ others[first:]) / 2
            return (
                others @ (gram.corner @ others / 2 - target) + cost - curvature @ levels**2 / 2,
                others,
                levels,
            )

        (value, others, levels), solved = at(gram.split(start)[0]), False
        for _ in range(_MOST_STEPS):
            cross = gram.cross[levels != 0]
            hessian = gram.corner - (cross.T / curvature[levels != 0]) @ cross
            hessian += _STEADY * np.diag(gram.corner.diagonal())
            new = others.copy()
            linear = target - gram.corner @ others - levels @ gram.cross + hessian @ others
            descend(hessian, linear, new, l1, l2, first, self.unit)
            if solved := np.abs(move := new - others).max(initial=0) <= 1e-10 * self.unit:
                break
            while (trial := at(others + move))[0] > value + 1e-14 * (abs(value) + self.unit**2):
                move = move / 2
            value, others, levels = trial
        step = gram.join(others, levels) - start
        step[:first] += shifts @ step
        return step, bool(solved)
