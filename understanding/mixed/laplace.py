"""A generalised mixed model's likelihood, by Laplace's approximation or adaptive Gauss-Hermite quadrature.

The gradient is exact. It follows the modes and their curvature as the parameters move, by one adjoint solve.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from understanding.arrays import Floats
from understanding.cores import runs
from understanding.distributions.glm import GlmFamily
from understanding.distributions.likelihood import Observed
from understanding.mixed.covariance import Covariance
from understanding.mixed.marginal import Evaluation, Marginal, Rows, inverse_root
from understanding.mixed.sparse import Absorbed, Pattern, Penalised

# Modes that need more halvings than this in all lie far out, where a line search has overshot.
_MOST_STEPS, _MOST_HALVINGS = 100, 100
_SETTLED, _CLOSE, _HOPELESS = 1e-9, 1e-5, 1e15
# Beside a larger pivot, rounding takes over 1% of the prior's share of the factor.
_LARGEST_PIVOT = 5e13
_NUDGE = 1e-4
_CELLS_AT_ONCE = 200_000
# Below this, the root of 1 / theta leaves a negative binomial no different from the Poisson.
POISSON = 1e-5


@cache
def normal_rule(count: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes and their shares, for the standard normal."""
    nodes, shares = np.polynomial.hermite_e.hermegauss(count)
    return nodes, shares / shares.sum()


class Shaped(NamedTuple):
    """The family at one value of its shape. `weights` are divided by any dispersion."""

    family: GlmFamily
    dispersion: float
    weights: Floats

    def information(self, y: Floats, eta: Floats) -> Floats:
        """Behind the approximation: the expected one, as in lme4; but with a dispersion the observed, as in glmmTMB."""
        family = self.family
        return self.weights * (
            family.curvature_at(y, eta) if family.estimates_dispersion else family.information_at(eta)
        )


@dataclass(frozen=True, eq=False)
class Generalised(Marginal):
    """After theta comes any shape (the log dispersion, or the root of 1 / theta), and then the coefficients.

    `modes` holds the last effects that were found, in Z's slots, as a start for the next evaluation.
    """

    z: Floats
    fixed: Floats
    offset: Floats
    observed: Observed
    family: GlmFamily
    cases: float
    rough: Floats
    modes: Floats

    @classmethod
    def of(cls, rows: Rows, pattern: Pattern, covariance: Covariance, nodes: int) -> Generalised:
        arrays = rows.z, rows.fixed(), rows.offset
        rough, modes = np.append(rows.shape, rows.start), np.zeros(pattern.size)
        return cls(covariance, nodes, pattern, *arrays, rows.observed, rows.family, rows.cases, rough, modes)

    @property
    def shapes(self) -> int:
        return int(self.family.estimates_dispersion or bool(self.family.shapes))

    def shaped(self, shape: Floats) -> Shaped:
        weights = self.observed.weights
        if self.family.estimates_dispersion:
            return Shaped(self.family, dispersion := float(np.exp(shape[0])), weights / dispersion)
        if self.family.shapes:
            return Shaped(
                self.family.holding(-2 * np.log(np.maximum(np.abs(shape), POISSON / 100))), 1.0, weights
            )
        return Shaped(self.family, 1.0, weights)

    def off_zero(self, others: Floats) -> Floats:
        return np.append(max(abs(others[0]), POISSON), others[1:]) if self.family.shapes else others

    def saturated(self, shaped: Shaped) -> float:
        return float(self._saturated(shaped) if self.shapes else self._constant)

    @cached_property
    def _constant(self) -> float:
        return self._saturated(self.shaped(np.empty(0)))

    def _saturated(self, shaped: Shaped) -> float:
        rows = self.observed.take(self.observed.weights > 0)
        if shaped.family.estimates_dispersion and not rows.counted:
            return float(shaped.family.saturated(rows.y, shaped.dispersion / rows.weights).sum())
        return float(shaped.family.saturated_loglik(rows, shaped.dispersion).sum())

    def at(self, x: Floats) -> GeneralisedEvaluation:
        return GeneralisedEvaluation(self, x)

    def start(self) -> tuple[Floats, Floats]:
        y, shaped = self.observed.y, self.shaped(self.rough[: self.shapes])
        eta = self.fixed @ self.rough[self.shapes :] + self.offset
        scores, information = shaped.family.score_at(y, eta), shaped.family.information_at(eta)
        sums = self.pattern.gather(self.z, shaped.weights * scores)[:, 0]
        squares = self.pattern.gather(self.z**2, shaped.weights * information)[:, 0]
        total = shaped.weights @ (scores**2 / np.maximum(information, 1e-10))
        # A standard deviation above 2 on the link's scale is better approached from below.
        return np.minimum(
            self.moments(sums, squares, float(total), self.cases),
            4 / np.mean(self.z**2, axis=0),
        ), self.rough


class _Gradients(NamedTuple):
    """Derivatives of the criterion with the nodes held: in each row's linear predictor, and in `root`.

    Then those in each mode, and the multiple of each row's log determinant, which is 1 for Laplace. At an exact mode
    the first would be 0, but large counts multiply what is left of its error into a large error in the scores.
    """

    eta: Floats
    root: Floats
    modes: Floats
    determinants: Floats | float


class GeneralisedEvaluation(Evaluation):
    model: Generalised

    def __init__(self, model: Generalised, x: Floats) -> None:
        self.model, self.x, self.scale = model, x, 1.0
        self.shape, self.beta = self.others[: model.shapes], self.others[model.shapes :]
        self.shaped = model.shaped(self.shape)
        self.family, self.dispersion = self.shaped[:2]
        self.root = model.covariance.root(self.theta)
        self.scaled, self.linear = np.dot(model.z, self.root), model.fixed @ self.beta + model.offset
        deviance = self._find_modes()
        self.penalised = self.newton
        if not (self.family.is_canonical or self.family.estimates_dispersion):
            self.penalised = Penalised(
                model.pattern, self.scaled, self.shaped.information(model.observed.y, self.eta)
            )
        self.value = self.penalised.cholesky.log_determinant - 2 * model.saturated(self.shaped)
        self.value += deviance if model.nodes == 1 else self._integrate()

    @property
    def is_resolved(self) -> bool:
        return (
            len(self.model.covariance.stops) == 1
            or float(self.newton.cholesky.entries.max()) < _LARGEST_PIVOT
        )

    def _find_modes(self) -> float:
        """The penalised deviance at the modes, which are sought from the last ones if that succeeds."""
        model, pattern = self.model, self.model.pattern
        effects = np.zeros(pattern.size)
        # Regularised, so that the last effects give no huge start along an axis that has since vanished.
        effects[pattern.at] = model.modes[pattern.at] @ (
            self.root / (np.vecdot(self.root.T, self.root.T) + 1e-4)
        )
        if np.isfinite(deviance := self._reweight(effects, _HOPELESS)):
            return deviance
        # Large effects can offset large coefficients, so this start undoes them, back to the fit without groups.
        rough = model.fixed @ model.rough[model.shapes :] + model.offset
        nearest = Penalised(pattern, self.scaled, self.shaped.weights * self.family.information_at(rough))
        return self._reweight(nearest.absorb((rough - self.linear)[:, None]).effects[:, 0], np.inf)

    def _reweight(self, effects: Floats, hopeless: float) -> float:
        """Penalised iteratively reweighted least squares; NaN if it fails, or starts at a `hopeless` deviance."""
        model, (family, _, weights), y = self.model, self.shaped, self.model.observed.y
        pattern = model.pattern

        def expand(effects: Floats) -> tuple[float, Floats, Floats, Floats]:
            eta = self.linear + pattern.spread(self.scaled, effects[:, None])[:, 0]
            deviances, [scores], [(_, _, curvatures)] = family.derivatives(y, [eta])
            return float(weights @ deviances + effects @ effects), eta, weights * scores, weights * curvatures

        if (found := expand(effects))[0] > hopeless:
            return np.nan
        halvings, last = iter(range(_MOST_HALVINGS)), np.inf
        for _ in range(_MOST_STEPS):
            deviance, self.eta, self.scores, curvatures = found
            self.newton, self.effects = Penalised(pattern, self.scaled, curvatures), effects
            self.pull = pattern.gather(self.scaled, self.scores) - effects[:, None]
            step = self.newton.cholesky.solve(self.pull.copy())[:, 0]
            if not (size := np.abs(step).max()) < np.inf:
                break
            # Steps stop shrinking at the scores' rounding, which grows with the counts. Where one grouping's effects
            # can offset another's, only the prior damps it.
            if size < _SETTLED or last / 2 < size < _CLOSE:
                model.modes[pattern.at] = effects[pattern.at] @ self.root.T
                return deviance
            while not (
                (found := expand(effects + step))[0] <= deviance + 1e-11 * abs(deviance) or size < _CLOSE
            ):
                if next(halvings, None) is None:
                    return np.nan
                step = step / 2
            effects, last = effects + step, size
        return np.nan

    def _at_nodes(self, some: slice) -> Floats:
        """Nodes by rows: the linear predictor."""
        return self.linear + self.scaled[:, 0] * self.points[some].take(self.model.pattern.at[:, 0], axis=1)

    def _by_group(self, values: Floats) -> Floats:
        pattern = self.model.pattern
        return np.array([np.bincount(pattern.at[:, 0], row, pattern.size) for row in values])

    @cached_property
    def _runs(self) -> list[slice]:
        return runs(self.model.nodes, max(_CELLS_AT_ONCE // len(self.linear), 1))

    def _deviances(self, shaped: Shaped) -> Floats:
        """Nodes by groups."""
        y = self.model.observed.y
        parts = (shaped.weights * shaped.family.deviance_at(y, self._at_nodes(some)) for some in self._runs)
        return np.concatenate([self._by_group(part) for part in parts])

    def _integrate(self) -> float:
        nodes, shares = (part[:, None] for part in normal_rule(self.model.nodes))
        self.reach = nodes * np.sqrt(self.penalised.cholesky.inverse)
        self.points = self.effects + self.reach
        logs = np.log(shares) + (nodes**2 - self.points**2 - self._deviances(self.shaped)) / 2
        logs[np.isnan(logs)] = -np.inf
        peaks = logs.max(axis=0)
        self.posterior = np.exp(logs - peaks)
        totals = self.posterior.sum(axis=0)
        self.posterior /= totals
        return float(-2 * (peaks + np.log(totals)).sum())

    def _gradients(self) -> _Gradients:
        model, at = self.model, self.model.pattern.at
        if model.nodes == 1:
            in_root = -2 * (model.z.T * self.scores) @ self.effects[at]
            return _Gradients(-2 * self.scores, in_root, -2 * self.pull[:, 0], 1.0)
        in_eta, sums = np.zeros(len(at)), np.empty(self.points.shape)
        for some in self._runs:
            shares = self.posterior[some].take(at[:, 0], axis=1)
            scores = self.shaped.weights * self.family.score_at(model.observed.y, self._at_nodes(some))
            scores = np.where(shares > 0, scores * shares, 0)
            in_eta, sums[some] = in_eta - 2 * scores.sum(axis=0), self._by_group(scores * model.z[:, 0])
        slopes = sums * self.root[0, 0] - self.posterior * self.points
        in_root = np.full((1, 1), -2 * (sums * self.points).sum())
        return _Gradients(
            in_eta, in_root, -2 * slopes.sum(axis=0), 1 + (slopes * self.reach).sum(axis=0)[at[:, 0]]
        )

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        """In the covariance of the effects, and in the other parameters."""
        model, pattern, pulls, y = self.model, self.model.pattern, self._gradients(), self.model.observed.y
        variances = self.penalised.variances * pulls.determinants
        above, below = (self.shaped.information(y, self.eta + sign * _NUDGE) for sign in (1, -1))
        in_eta = variances * (above - below) / (2 * _NUDGE)
        adjoint = self.newton.cholesky.solve(pattern.gather(self.scaled, in_eta) + pulls.modes[:, None])
        moved = pattern.spread(self.scaled, adjoint)[:, 0]
        in_eta -= self.newton.weights * moved
        rows = (2 * self.penalised.weights * pulls.determinants)[:, None] * self.penalised.solved_rows
        rows += in_eta[:, None] * self.effects[pattern.at] + self.scores[:, None] * adjoint[:, 0][pattern.at]
        in_matrix = model.covariance.in_matrix(self.root, pulls.root + model.z.T @ rows)

        def at_shape(shaped: Shaped) -> float:
            moves = float(shaped.information(y, self.eta) @ variances)
            moves += float((shaped.weights * shaped.family.score_at(y, self.eta)) @ moved)
            if model.nodes == 1:
                return moves + self._conditional(shaped)
            return moves + np.nansum(self.posterior * self._deviances(shaped)) - 2 * model.saturated(shaped)

        in_shape = [(at_shape(up) - at_shape(down)) / (2 * step) for up, down, step in self._nudged_shapes(1)]
        return in_matrix, np.append(in_shape, (pulls.eta + in_eta) @ model.fixed)

    def _nudged_shapes(self, times: float) -> list[tuple[Shaped, Shaped, float]]:
        if not self.model.shapes:
            return []
        step = times * _NUDGE * (max(abs(self.shape[0]), 0.01) if self.family.shapes else 1)
        return [(self.model.shaped(self.shape + step), self.model.shaped(self.shape - step), step)]

    def _conditional(self, shaped: Shaped) -> float:
        """Minus twice the log-likelihood, given the effects."""
        deviance = shaped.weights @ shaped.family.deviance_at(self.model.observed.y, self.eta)
        return float(deviance - 2 * self.model.saturated(shaped))

    @cached_property
    def gradient(self) -> Floats:
        return np.append(
            self.model.covariance.gradient(self.theta, self._derivatives[0]), self._derivatives[1]
        )

    @cached_property
    def _absorbed(self) -> Absorbed:
        return self.penalised.absorb(self.model.fixed)

    @property
    def shifts(self) -> Floats:
        return self._absorbed.effects

    @cached_property
    def _fixed_information(self) -> Floats:
        return self._absorbed.products(self._absorbed)

    @cached_property
    def fixed_root(self) -> Floats:  # type: ignore[override]
        return inverse_root(self._fixed_information)

    @cached_property
    def information(self) -> Floats:
        """That of the linear mixed model of the working response."""
        own = self.penalised.absorb(self.working_variates(self.model.z, self.scores))
        shared, count, first = self._absorbed.products(own), len(self.theta), len(self.x) - len(self.beta)
        explained = self.fixed_root.T @ shared
        matrix = np.zeros((len(self.x), len(self.x)))
        matrix[:count, :count] = own.products(own) + explained.T @ explained
        matrix[:count, :count] += self.model.covariance.curvature(self._derivatives[0])
        matrix[first:, first:], matrix[first:, :count] = 2 * self._fixed_information, 2 * shared
        matrix[:count, first:] = 2 * shared.T
        y = self.model.observed.y
        for up, down, step in self._nudged_shapes(100):
            values = [
                self._conditional(shaped) + shaped.information(y, self.eta) @ self.penalised.variances
                for shaped in (up, self.shaped, down)
            ]
            matrix[count, count] = np.diff(values, 2)[0] / step**2
        return matrix
