"""The error of the variance parameters, and what it does to everything that depends on them.

The Hessian comes from differences of the exact gradient. The same evaluations give the derivatives behind
Satterthwaite's degrees of freedom, as in lmerTest (Kuznetsova, Brockhoff and Christensen, 2017).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from understanding.arrays import Floats
from understanding.cores import in_threads
from understanding.distributions.tails import Test
from understanding.mixed.few_groups import kenward_roger, restricting_step, restriction
from understanding.mixed.marginal import Evaluation
from understanding.mixed.training import Training
from understanding.tolerances import EPSILON

# Least squares has no inner search, so its gradient bears a smaller step.
_NUDGE, _FINE_NUDGE, _LONGEST_NUDGE = 1e-5, 3e-7, 0.03
_NO_CURVATURE = 1e-5
_MANY_EFFECTS = 20_000
# In a generalised model, more degrees of freedom only say that the variances hardly matter.
AS_NORMAL = 1e4


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """Coefficients are in the coordinates of the training rows.

    Attributes
    ----------
    outer : array
        The root of the covariance of the parameters that were searched for.
    root : array
        The same for the coefficients, followed in a generalised model by theta. Any columns beyond the usual
        ones are the adjustment for few groups.
    working : array
        The inverse of X' V^-1 X.
    fixed, covariance, log_scale, effects : array
        How `working`, the covariance of the effects, the log of the scale and the predicted effects change over one
        standard error, in each independent direction of the variance parameters' error.
    """

    outer: Floats
    root: Floats
    working: Floats
    fixed: Floats
    covariance: Floats
    log_scale: Floats
    effects: Floats

    @classmethod
    def of(cls, training: Training, point: Evaluation) -> Uncertainty:
        count, is_profiled = len(point.theta) + len(point.shape), point.family.is_least_squares

        def state(at: Evaluation) -> list[Floats]:
            covariance = training.z_whitener @ at.matrix @ training.z_whitener.T
            working = at.fixed_root @ at.fixed_root.T
            return [
                at.scale * working,
                at.scale * covariance,
                np.log(np.array(at.scale)),
                training.effects(at),
            ]

        with np.errstate(all="ignore"):
            axes, step = _nudges(training, point)

            def slopes_in(k: int) -> tuple[Floats, list[Floats]]:
                moved = point.model.at(point.x + step * axes[:, k])
                pairs = zip(state(moved), here, strict=True) if k < count else ()
                changes = [(new - old) / (step * axes[k, k]) for new, old in pairs]
                return (moved.gradient - gradient) @ axes / step, changes

            here, gradient = state(point), point.gradient
            # A generalised model's evaluations start from each other's modes.
            is_shared = is_profiled and point.model.pattern.size > _MANY_EFFECTS
            with training.threads():
                each = in_threads(slopes_in, range(len(axes)), 2 if is_shared else len(axes) + 1)
        hessian, slopes = np.array([row for row, _ in each]), [own for _, own in each[:count]]
        outer = axes @ _inverse_root((hessian + hessian.T) / 4)
        directions = np.linalg.qr(outer[:count].T, "r")
        changes = [np.tensordot(directions, np.array(part), 1) for part in zip(*slopes, strict=True)]
        root = np.vstack([outer[count:], outer[: len(point.theta)]])
        if is_profiled:
            # Given theta, the scale has an independent error, which moves no effect.
            error, root = np.sqrt(2 / point.model.df_residual), point.fixed_root * np.sqrt(point.scale)
            root = np.hstack([root, kenward_roger(training, point)])
            own = [error * here[0], error * here[1], np.array(error), 0 * here[3]]
            changes = [np.concatenate([part, last[None]]) for part, last in zip(changes, own, strict=True)]
        else:
            if point.family.outcome == "event":
                changes[0] = np.tensordot(_as_working(point, directions), changes[0], 1)
            added = restriction(training, point, changes[0])
            root = np.hstack([root, np.pad(added, [(0, len(point.theta)), (0, 0)])])
        return cls(
            outer, root, here[0], changes[0], changes[1], changes[2], np.ascontiguousarray(changes[3].T)
        )

    @property
    def is_generalised(self) -> bool:
        return len(self.root) > len(self.working)

    @property
    def _usual_columns(self) -> int:
        return len(self.outer if self.is_generalised else self.working)

    @property
    def is_adjusted(self) -> bool:
        return self.root.shape[1] > self._usual_columns

    @property
    def unadjusted(self) -> Uncertainty:
        """As in lme4 and lmerTest."""
        return replace(self, root=self.root[:, : self._usual_columns])

    @property
    def shortfall(self) -> Floats:
        """By how much maximum likelihood understates the covariance of the effects."""
        return np.tensordot(restricting_step(self.working, self.fixed), self.covariance, 1)

    def degrees(self, combinations: Floats) -> Floats:
        """For each row of a matrix, a linear combination of the coefficients."""
        variances = np.vecdot(combinations @ self.working, combinations)
        squares = (np.vecdot(combinations @ self.fixed, combinations) ** 2).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            degrees = 2 * variances**2 / squares
            if self.is_generalised and self.is_adjusted:
                # The step to the restricted likelihood turns G groups into G - p here too.
                parts = (combinations @ self.root[: len(self.working)]) ** 2
                degrees = degrees * parts[..., : self._usual_columns].sum(axis=-1) / parts.sum(axis=-1)
            degrees = np.maximum(degrees, 1)
        return np.where(degrees < AS_NORMAL if self.is_generalised else True, degrees, np.inf)

    def f_test(self, combinations: Floats, distances: Floats) -> Test:
        """That independent combinations, estimated at these distances, are zero: by Fai and Cornelius' method."""
        axes, errors, _ = np.linalg.svd(
            combinations @ self.root[: combinations.shape[1]], full_matrices=False
        )
        statistic = float(np.mean((distances @ axes / errors) ** 2))
        each = np.nan_to_num(self.degrees(axes.T @ combinations), nan=np.nan, posinf=AS_NORMAL)
        if np.ptp(each) < 1e-8 or each.min() <= 2:
            return Test(statistic, len(each), float(each.max() if each.min() > 2 else min(each.max(), 2)))
        return Test(statistic, len(each), float(2 + 1 / np.mean(1 / (each - 2))))


def _nudges(training: Training, point: Evaluation) -> tuple[Floats, float]:
    """Axes for forward differences, each as long as the scale on which the likelihood bends, and the share to go.

    For coefficients that scale is a standard error, which large counts make far smaller within groups than between.
    """
    sizes = point.model.covariance.sizes(point.theta) + 0.05
    axes = np.diag(np.append(sizes, 10 * np.abs(point.shape) + 1))
    # Effects that dwarf the noise cost the gradient as many digits as their rows outweigh their prior.
    rounding = EPSILON * sizes.max() ** 2 * training.rows.cases / point.model.pattern.fewest_groups
    share = min(float(np.sqrt(rounding)), _LONGEST_NUDGE)
    if point.family.is_least_squares:
        return axes, max(share, _FINE_NUDGE)
    return block_diag(axes, point.fixed_root), max(share, _NUDGE)


def _as_working(point: Evaluation, directions: Floats) -> Floats:
    """What shortens steps of one standard error in theta to those of the working linear model.

    The rest of a binary model's error in theta stretches the coefficients along with their errors, and moves no test.
    """
    own = directions @ point.information[: len(directions), : len(directions)] @ directions.T / 2
    values, vectors = np.linalg.eigh(np.nan_to_num(own))
    return vectors / np.sqrt(np.maximum(values, 1)) @ vectors.T


def _inverse_root(information: Floats) -> Floats:
    """Over the directions that have any information."""
    if not np.isfinite(information).all():
        return np.full(information.shape, np.nan)
    scale = np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-6))
    values, vectors = np.linalg.eigh(information / scale / scale[:, None])
    return vectors / scale[:, None] / np.sqrt(np.where(values > _NO_CURVATURE, values, np.inf))
