"""The residuals of a joint likelihood, and the checks that only it needs.

Each response is taken to the normal scale through its own fitted distribution. There the gaussian's checks apply.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from understanding.arrays import Floats
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import Check, NotApplicable
from understanding.distributions.families import GAUSSIAN, NEGATIVE_BINOMIAL
from understanding.distributions.glm import GlmFamily
from understanding.distributions.joint import Joint
from understanding.distributions.likelihood import Inputs
from understanding.distributions.predictive import Predictive
from understanding.formula import Predictors
from understanding.inference.estimates import EstimatedFit
from understanding.linalg.blocks import Block
from understanding.solvers.objective import in_parameters, inputs_of

_TAIL = 1e-15
# So small a dispersion is Poisson's, but for the slope of the likelihood.
_NEARLY_POISSON = 1e-6


@dataclass(frozen=True, eq=False)
class NormalScores(Residuals):
    """Their design is that of the mean. A count has a range of scores, and takes their average."""

    @property
    def joint(self) -> Joint:
        assert isinstance(self.fit.family, Joint)
        return self.fit.family

    @property
    def has_variance(self) -> bool:
        return True

    @property
    def family(self) -> GlmFamily:
        return GAUSSIAN

    @property
    def dispersion(self) -> float:
        return 1.0

    @cached_property
    def predictors(self) -> Predictors:
        own = super().predictors
        return replace(own, encoding=replace(own.encoding, formula=own.encoding.formula.parts["mean"]))

    @cached_property
    def rank(self) -> float:
        return self.basis.rank

    @cached_property
    def block(self) -> Block:
        whole = self.fit.design.batch.block()
        return whole if self.rows is None else whole.take(self.rows)

    @cached_property
    def inputs(self) -> Inputs:
        return inputs_of(self.joint, self.joint.unreported(self.fit.parameters), self.block)

    @cached_property
    def distribution(self) -> Predictive:
        return Predictive.at(*self.joint.given(self.inputs))

    @cached_property
    def _range(self) -> Floats:
        """The chance of a lower response, and of one that is no higher."""
        y = self.block.y
        upper = self.distribution.cdf(y)
        lower = (
            self.distribution.below(y)
            if self.joint.discrete
            else upper * (y != 0) ** self.joint.has_zero_mass
        )
        return np.clip([lower, upper], _TAIL, 1 - _TAIL)

    @cached_property
    def _moments(self) -> Floats:
        """The mean score and the mean squared score over that range."""
        ends, width = special.ndtri(self._range), self._range[1] - self._range[0]
        densities = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi) / np.maximum(width, _TAIL) * [[1], [-1]]
        middle = ends.mean(axis=0)
        return np.where(
            width > 1e-9, [densities.sum(axis=0), 1 + (ends * densities).sum(axis=0)], [middle, middle**2]
        )

    @cached_property
    def pearson(self) -> Floats:
        return self._moments[0]

    @cached_property
    def unit_deviance(self) -> Floats:
        return self._moments[1]

    @cached_property
    def quantile(self) -> Floats:
        lower, upper = self._range
        return special.ndtri(lower + np.random.default_rng(self.seed).random(self.n) * (upper - lower))

    @cached_property
    def information(self) -> Floats:
        at = self.joint.free_shapes
        return self.joint.information_roots(self.block.y, self.inputs)[at, at] ** 2

    @cached_property
    def leverage(self) -> Floats:
        if self.is_sampled:
            whole = NormalScores(self.fit)
            counts = self.fit.design.counts
            return self.on_rows(whole.leverage if counts is None else whole._leverage_under(counts))
        return self._leverage_under(np.ones(self.n))

    def _leverage_under(self, counts: Floats) -> Floats:
        basis = self.conditioned(self.information * counts)
        return np.minimum(self._precision_shares(basis.inverse_root.of(basis.to_design)), 1)

    def score_test(self, scores: Floats) -> float:
        """z for a sum of rows' scores, less what the fit's own scores explain of them (Newey, 1985)."""
        self.require_independent()
        family, widths = self.joint, self.fit.design.encoding.part_widths
        own = np.array(family.score(self.block.y, self.inputs))[None]
        whitened = in_parameters(family, self.block.matrix.columns(), own, widths)[0].T @ family.unreported(
            np.nan_to_num(self.fit.covariance_root)
        )
        left = scores - whitened @ np.linalg.lstsq(whitened, scores)[0]
        if not left @ left > 1e-10 * (scores @ scores):
            raise NotApplicable("the fit leaves it no room to differ")
        return float(left.sum() / np.linalg.norm(left))


def kind_for(fit: EstimatedFit) -> type[Residuals]:
    return NormalScores if isinstance(fit.family, Joint) else Residuals


def overdispersion(residuals: Residuals) -> Check:
    """The score test of Poisson counts against the negative binomial, beside the zero part; one-sided."""
    assert isinstance(residuals, NormalScores)
    family, inputs = residuals.joint, residuals.inputs
    wider = Joint.of(NEGATIVE_BINOMIAL, family.zeros)
    scores = wider.score(residuals.block.y, [np.log([_NEARLY_POISSON]), *inputs])[0] / _NEARLY_POISSON
    z = residuals.score_test(scores)
    size = 1 + 2 * float(scores.sum() / residuals.distribution.mean().sum())
    fault = f"beside the zeros, the variance is {size:.2f} times what the poisson family allows"
    return Check(z, np.nan, float(special.ndtr(-z)), size, "x the variance").graded(
        1.2, fault, "Try family='negative_binomial'."
    )


def excess_zeros(residuals: Residuals) -> Check:
    """The number of zeros against its expectation, one-sided. The size is the excess as a share of the rows."""
    assert isinstance(residuals, NormalScores)
    is_zero, chance = residuals.y == 0, residuals.distribution.cdf(np.zeros(residuals.n))
    if not is_zero.any():
        raise NotApplicable("the response has no zeros")
    z = residuals.score_test(is_zero - chance)
    settings = (
        "zero_inflation='~ 1' or hurdle='~ 1'"
        if residuals.joint.discrete
        else "family='gamma' with hurdle='~ 1'"
    )
    return Check(z, np.nan, float(special.ndtr(-z)), float(np.mean(is_zero - chance)), "of the rows").graded(
        0.02,
        f"there are {is_zero.sum():,} zeros where the fit expects {chance.sum():,.1f}",
        f"Try {settings}.",
    )
