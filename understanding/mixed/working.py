"""The fit on its training rows, as a weighted linear mixed model of the working response."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from understanding.arrays import Floats
from understanding.mixed.learnt import Learnt, quadratic
from understanding.mixed.marginal import Evaluation, inverse_root
from understanding.mixed.sparse import Absorbed, Penalised
from understanding.mixed.training import Training
from understanding.mixed.uncertainty import Uncertainty

# The variance of the latent variable behind each link of the binomial.
_LATENT = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}


@dataclass(frozen=True, eq=False)
class Working:
    """`weights` and `scores` are at the fit's `scale`, so that the model's dispersion is that scale."""

    training: Training
    point: Evaluation

    @cached_property
    def eta(self) -> Floats:
        return self.training.eta(self.point)

    @cached_property
    def _working(self) -> tuple[Floats, Floats]:
        point = self.point
        return point.family.working_at(self.training.rows.observed, self.eta, point.dispersion / point.scale)

    @property
    def scores(self) -> Floats:
        return self._working[0]

    @property
    def weights(self) -> Floats:
        return self._working[1]

    @cached_property
    def penalised(self) -> Penalised:
        return Penalised(self.training.pattern, np.dot(self.training.rows.z, self.point.root), self.weights)

    @cached_property
    def _fixed(self) -> tuple[Absorbed, Floats]:
        absorbed = self.penalised.absorb(self.training.rows.fixed())
        return absorbed, inverse_root(absorbed.products(absorbed))

    @cached_property
    def leverages(self) -> Floats:
        """How far each fitted value follows its own response. Their sum is the effective number of parameters."""
        absorbed, root = self._fixed
        return self.weights * (self.penalised.variances + quadratic(absorbed.left, root @ root.T))

    def added(self, columns: Floats) -> tuple[Floats, Floats]:
        """The score for further fixed columns, and its covariance."""
        (absorbed, root), own = self._fixed, self.penalised.absorb(np.ascontiguousarray(columns))
        shared = root.T @ absorbed.products(own)
        # Under quadrature the scores of the fixed columns are not quite zero at the modes.
        scores = self.scores @ columns - shared.T @ (root.T @ (self.scores @ self.training.rows.fixed()))
        return scores, self.point.scale * (own.products(own) - shared.T @ shared)

    def conditional(self, uncertainty: Uncertainty) -> tuple[float, float]:
        """The log-likelihood given the predicted effects, and the parameters that conditional AIC counts.

        Those are Vaida and Blanchard's, plus what estimating the variances adds (after Greven and Kneib).
        """
        point, rows, training = self.point, self.training.rows, self.training
        loglik = point.family.loglik_at(rows.observed, self.eta, point.dispersion).sum()
        moves = training.pattern.spread(
            training.random.matrix(training.design.predictors), uncertainty.effects
        )
        # The coefficients take back the part of a move that lies along their columns.
        weighted = (fixed := rows.fixed()).T * self.weights
        moves -= fixed @ np.linalg.solve(weighted @ fixed, weighted @ moves)
        further = point.family.estimates_dispersion + len(point.family.shapes)
        learning = float((self.weights @ moves**2).sum()) / point.scale
        return float(loglik), float(self.leverages.sum()) + min(learning, 2 * len(point.theta)) + further

    def variance_parts(self, learnt: Learnt) -> tuple[float, Floats, float]:
        """On the link's scale: that of the fixed terms, that of each grouping, and the rows' own.

        They are Nakagawa, Johnson and Schielzeth's (2017), with the log-normal approximation for the log link.
        """
        training, family = self.training, learnt.family
        design, z = training.design, training.random.matrix(training.design.predictors)
        cases = np.ones(design.n) if design.counts is None else design.counts
        fixed = float(np.cov(design.predictors.compact().times(learnt.coefficients), aweights=cases, ddof=0))
        products = learnt.covariance * ((z.T * cases) @ z) / cases.sum()
        groups = np.array([products[span, span].sum() for span in training.random.spans])
        weight = float(design.unit_weights.sum() / cases.sum())
        if family.is_least_squares:
            own = learnt.scale / weight
        elif family.outcome == "event":
            own = _LATENT[family.link.name]
        else:
            mean = np.array(design.extent.total / design.extent.weight)
            own = np.log1p(
                family.variance(mean) * learnt.dispersion / (1 if family.discrete else weight) / mean**2
            )
        return fixed * design.cases / (design.cases - 1), groups, float(own)
