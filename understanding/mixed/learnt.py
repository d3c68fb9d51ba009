"""What a mixed model has learnt, as plain data without the rows, and what that says of any row."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from understanding.arrays import Bools, Floats
from understanding.cores import runs
from understanding.distributions.distribution import Deferred, Distribution, Student
from understanding.distributions.glm import GlmFamily
from understanding.distributions.links import Link
from understanding.distributions.normal_mixture import NormalMixture
from understanding.distributions.tails import critical_value
from understanding.formula import Predictors
from understanding.formula.transforms import Transform
from understanding.linalg.root import Root
from understanding.mixed import kernels
from understanding.mixed.covariance import Covariance
from understanding.mixed.laplace import POISSON
from understanding.mixed.marginal import Evaluation, Optimum, Rows
from understanding.mixed.sparse import Cholesky
from understanding.mixed.terms import RandomDesign
from understanding.mixed.training import Training
from understanding.mixed.uncertainty import Uncertainty
from understanding.tolerances import TINY

_MOST_NODES, _ROWS_AT_ONCE, _MOST_STEPS = 401, 4000, 100


@dataclass(frozen=True, eq=False)
class Learnt:
    """`coefficients` and `effects` are in the formula's units. `Evaluation` describes the others of the same name.

    `seen` marks the effects whose group had a training row. `smear` is that of the residuals within groups.
    """

    random: RandomDesign
    family: GlmFamily
    converged: bool
    dispersion: float
    scale: float
    coefficients: Floats
    to_design: Floats
    fixed_root: Floats
    structure: Covariance
    theta: Floats
    z_whitener: Floats
    effects: Floats
    seen: Bools
    shifts: Floats
    cholesky: Cholesky
    smear: Floats
    restricted: bool = False

    @classmethod
    def of(cls, training: Training, rows: Rows, optimum: Optimum) -> Learnt:
        point, random, weights = optimum.point, training.random, rows.observed.weights
        family, seen = point.family, np.ones(random.firsts[-1], dtype=bool)
        if not weights.all():
            for own, codes in zip(random.by_grouping(seen), training.codes, strict=True):
                own[:] = np.bincount(codes, weights, len(own))[:, None] > 0
        return cls(
            random,
            family.simplest() if family.shapes and abs(point.shape[0]) < POISSON else family,
            optimum.converged,
            float(point.dispersion),
            float(point.scale),
            training.coefficients(point),
            training.to_design,
            point.fixed_root * np.sqrt(point.scale),
            point.model.covariance,
            point.theta,
            training.z_whitener,
            training.effects(point),
            seen,
            np.ascontiguousarray(point.shifts),
            point.penalised.cholesky,
            _smear(training, rows, point),
            training.restricted,
        )

    def covariance_at(self, theta: Floats) -> Floats:
        factor = self.z_whitener @ self.structure.factor(theta)
        return self.scale * factor @ factor.T

    @cached_property
    def covariance(self) -> Floats:
        """Of the effects in Z's slots."""
        return self.covariance_at(self.theta)

    @cached_property
    def root(self) -> Floats:
        """From effects of variance `scale`, which `cholesky` and `shifts` describe, to those of the slots."""
        return self.z_whitener @ self.structure.root(self.theta)

    @cached_property
    def groups(self) -> Floats:
        """How many inform each variance in theta; 0 for its other entries."""
        random, counts = self.random, np.zeros(len(self.theta))
        counts[self.structure.on_diagonal == 1] = [
            len(random.groupings[block.grouping]) for block in random.blocks for _ in block.each
        ]
        return counts

    def conditional_errors(self) -> Floats:
        """Each effect's standard deviation given the data and the estimates."""
        errors, random = [], self.random
        for span, at in zip(random.spans, random.by_grouping(np.arange(len(self.effects))), strict=True):
            first, second = (pick(at[:, :, None], at[:, None]) for pick in (np.minimum, np.maximum))
            root = self.root[span, span] * (self.covariance.diagonal()[span, None] > 0)
            errors.append(
                np.sqrt(self.scale * np.vecdot(root @ self.cholesky.inverse_at(first, second), root))
            )
        return np.concatenate([own.ravel() for own in errors])


def _smear(training: Training, rows: Rows, point: Evaluation) -> Floats:
    if (transform := training.design.target.transform) is None:
        return np.empty(0)
    weights = rows.observed.weights
    return transform.smear_terms(stretched_residuals(training, rows, point)) @ weights / weights.sum()


def stretched_residuals(training: Training, rows: Rows, point: Evaluation) -> Floats:
    """A linear model's residuals with the whole residual variance, some of which the effects have taken up."""
    weights = rows.observed.weights
    residuals = np.where(weights > 0, rows.observed.y - point.family.mean([training.eta(point)]), 0)
    stretch = point.scale * rows.cases / (weights @ residuals**2) if point.family.is_least_squares else 1
    return residuals * np.sqrt(stretch)


def normal_grid(spacing: float, reach: float = 7.0) -> tuple[Floats, Floats]:
    """The trapezoid rule for the standard normal, which unlike Gauss-Hermite's resolves a narrow integrand."""
    nodes = np.linspace(-reach, reach, min(2 * int(np.ceil(reach / min(spacing, 0.7))) + 1, _MOST_NODES))
    shares = np.exp(-(nodes**2) / 2)
    return nodes, shares / shares.sum()


def averaged(link: Link, eta: Floats, variance: Floats) -> Floats:
    """The mean of the inverse link, over a normal error in eta."""
    if link.name in ("identity", "log"):
        return eta if link.name == "identity" else link.inverse(eta + variance / 2)
    if not (spread := np.sqrt(variance)).any():
        return link.inverse(eta)
    rule = zip(*normal_grid(0.5 / spread.max()), strict=True)
    return sum((share * link.inverse(eta + node * spread) for node, share in rule), np.zeros(eta.shape))


def restored(transform: Transform, mean: Floats, variance: Floats, smear: Floats) -> Floats:
    """The mean in the response's own units, over a normal error on the formula's scale; or else the median."""
    if transform.back != "mean":
        return transform.invert(mean)
    spread, rule = np.sqrt(variance), zip(*normal_grid(0.7, 10), strict=True)
    return sum(
        (share * transform.restore(mean + node * spread, smear) for node, share in rule), np.zeros(len(mean))
    )


def quadratic(z: Floats, matrix: Floats) -> Floats:
    return np.einsum("ij,ij->i", np.dot(z, matrix), z)


class Placed:
    """Some rows under a fit. Z is split between the groups that it knows and the new ones.

    Without an `uncertainty`, the variances are taken as known.
    """

    def __init__(
        self, learnt: Learnt, predictors: Predictors, uncertainty: Uncertainty | None = None
    ) -> None:
        self.learnt, self.uncertainty, random = learnt, uncertainty, learnt.random
        at, z = random.positions(random.codes(predictors)), random.matrix(predictors)
        self.is_known = (at >= 0) & learnt.seen[at]
        self.at, self.known, self.new = np.maximum(at, 0), z * self.is_known, z * ~self.is_known
        self.matrix = predictors.compact()
        self.eta = self.matrix.times(learnt.coefficients) + (self.known * learnt.effects[self.at]).sum(axis=1)
        if predictors.offset is not None:
            self.eta += predictors.offset

    @cached_property
    def between(self) -> Floats:
        """The variance of the new groups' effects."""
        return np.maximum(quadratic(self.new, self.learnt.covariance), 0)

    @cached_property
    def _scaled(self) -> Floats:
        return np.dot(self.known, self.learnt.root)

    @cached_property
    def within(self) -> Floats:
        """The variance that is left of the known groups' effects, given the coefficients."""
        if not self.is_known.any():
            return np.zeros(len(self.eta))
        return self.learnt.scale * self.learnt.cholesky.quadratic_forms(self.at, self._scaled)

    def mean(self) -> Floats:
        return averaged(self.learnt.family.link, self.eta, self.between)

    def restored(self, transform: Transform | None) -> Floats:
        """The mean in the response's own units. An effect's variance raises it, as the residual's does."""
        if transform is None:
            return self.mean()
        if transform.back != "mean" or not self.learnt.family.is_least_squares:
            return transform.restore(self.mean(), self.learnt.smear)
        return restored(transform, self.eta, self.between + self.within, self.learnt.smear)

    @cached_property
    def _loadings(self) -> Floats:
        """How the prediction moves with each coefficient, once the known effects have followed it."""
        own = Root(self.learnt.to_design).of(self.matrix.linear()).dense
        return own - kernels.spread(self.at, self._scaled, self.learnt.shifts)

    @cached_property
    def _exposed(self) -> Floats:
        """Z times the share of each effect that its group's rows leave unknown.

        A quadratic form in it is how `between` plus `within` follows the covariance, exactly so for one effect.
        """
        prior = quadratic(self.known, self.learnt.covariance)
        shares = np.divide(self.within, prior, out=np.ones(len(prior)), where=prior > self.within)
        return self.new + self.known * shares[:, None]

    @cached_property
    def variance(self) -> Floats:
        """Of the error in eta. That of the variances adds to it, by Kackar and Harville's approximation."""
        found, uncertainty = self.between + self.within, self.uncertainty
        if uncertainty is None:
            return found + Root(self.learnt.fixed_root).of(self._loadings).variances()
        found += Root(uncertainty.root[: self._loadings.shape[1]]).of(self._loadings).variances()
        if uncertainty.is_generalised:
            # Datta and Lahiri's (2000) term for variances that are by maximum likelihood.
            found += np.maximum(quadratic(self._exposed, uncertainty.shortfall), 0)
        # Once for the error that it causes, and once for the bias of the variances above (Prasad and Rao).
        return found + 2 * Root(kernels.spread(self.at, self.known, uncertainty.effects)).variances()

    def degrees(self, noise: Floats | float = 0.0) -> Floats:
        """Satterthwaite's, for `variance` plus so many residual variances."""
        if (uncertainty := self.uncertainty) is None:
            return np.full(len(self.eta), np.inf)
        total = self.variance + noise * self.learnt.scale
        is_new, squares = ~self.is_known.any(axis=1), np.zeros(len(total))
        # Without a scale, all the error in a known group's variance comes from the covariance.
        exposed = self._exposed if uncertainty.is_generalised else self.new
        slopes = zip(uncertainty.covariance, uncertainty.fixed, uncertainty.log_scale, strict=True)
        for covariance, fixed, log_scale in slopes:
            rest = np.where(
                is_new, quadratic(self._loadings, fixed), (self.variance - self.between) * log_scale
            )
            squares += (quadratic(exposed, covariance) + rest + noise * self.learnt.scale * log_scale) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(squares > 1e-7 * total**2, np.maximum(2 * total**2 / squares, 1), np.inf)

    def margins(self, level: float, rows: int) -> Floats:
        """Of intervals for eta in each row's own group, from a fit to so many rows.

        Only REML's variances are centred well enough for `_new_group_margins`. The others keep the t.
        """
        learnt = self.learnt
        is_new = ~self.is_known.all(axis=1) & (learnt.restricted and self.uncertainty is not None)
        # Half the standard error of an estimate of zero, in a balanced design. A smaller variance cannot be told
        # from zero, and would leave the t interval far too narrow.
        least = np.sqrt(learnt.groups / 2) / rows
        shortfall = learnt.covariance_at(np.sqrt(np.maximum(least - learnt.theta**2, 0)))
        hidden = quadratic(self.known + self.new * ~is_new[:, None], shortfall)
        total, degrees = self.variance + hidden, self.degrees(hidden / learnt.scale)
        margins = np.sqrt(total) * critical_value(degrees, level)
        # The noise in a typical group's mean; and the error of a variance at zero, where the Hessian gives none.
        noise, error = (
            quadratic(self.new, learnt.covariance_at(np.sqrt(own)))
            for own in (learnt.groups / rows, 2 * least)
        )
        at = np.flatnonzero(is_new & (noise > 0))
        squared_error = np.maximum(2 * total[at] ** 2 / degrees[at], error[at] ** 2)
        parts = np.array(
            [total[at], self.between[at], noise[at], 2 * (total + noise)[at] ** 2 / squared_error]
        )
        for some in runs(len(at), _ROWS_AT_ONCE):
            margins[at[some]] = _new_group_margins(level, *parts[:, some])
        return margins

    def predictive(self, weights: Floats) -> Distribution:
        """Of a new observation with these precision weights, on the formula's scale."""
        family, dispersions = self.learnt.family, self.learnt.dispersion / weights
        if family.is_least_squares:
            return Student(self.eta, np.sqrt(self.variance + dispersions), self.degrees(1 / weights))
        # The error of the variances lengthens the tails, which is allowed for at the usual level.
        spread = np.sqrt(self.variance) * critical_value(np.maximum(self.degrees(), 3)) / critical_value()
        return Deferred(partial(_mixture, family), (self.eta, spread, dispersions), _ROWS_AT_ONCE)


def _new_group_margins(
    level: float, total: Floats, between: Floats, noise: Floats, degrees: Floats
) -> Floats:
    """Quantiles of a normal error, mixed over the confidence distribution of its variance.

    What is estimated like a chi-square is the variance of a group's observed mean, so its `noise` is taken off
    afterwards. A t on Satterthwaite's degrees of freedom would widen without need as `between` nears zero.
    """
    # The log of a chi-square over its degrees of freedom, on a grid that reaches far into its long left tail.
    degrees, grid = np.clip(degrees, 1, 1e8), np.linspace(-2.8, 1.4, 43)[:, None]
    logs = np.sinh(grid) * np.sqrt(8 / degrees)
    shares = np.cosh(grid) * np.exp(degrees / 2 * (logs - np.expm1(logs)))
    shares /= shares.sum(axis=0)
    stretch = np.exp(-logs)
    sharpness = (
        stretch * (total - between) + np.maximum(stretch * (between + noise) - noise, 0) + TINY
    ) ** -0.5
    # The tail is convex, so Newton's steps rise to the quantile from below.
    margins = np.zeros(len(total))
    for _ in range(_MOST_STEPS):
        scores = margins * sharpness
        excess = (shares * ndtr(-scores)).sum(axis=0) - (1 - level) / 2
        step = excess * np.sqrt(2 * np.pi) / (shares * sharpness * np.exp(-(scores**2) / 2)).sum(axis=0)
        margins += step
        if not (step > 1e-6 * margins).any():
            break
    return margins


def _mixture(family: GlmFamily, eta: Floats, spread: Floats, dispersions: Floats) -> NormalMixture:
    """Neighbouring components overlap, as far as their number allows."""
    sharpest = eta + 2 * spread if family.outcome == "number" else np.zeros(len(eta))
    sharpness = spread * np.sqrt(family.information_at(sharpest) / dispersions)
    nodes, shares = normal_grid(1 / np.nanmax(np.fmax(sharpness, spread), initial=1), 5)
    means = np.maximum(family.mean([eta + spread * nodes[:, None]]), TINY)
    return NormalMixture(family, means, dispersions, shares, eta, spread[None], nodes[1] - nodes[0])
