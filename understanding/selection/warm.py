"""Subsets of a GLM, each solved from the fit to a neighbouring subset."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from understanding.arrays import Floats
from understanding.design import Design
from understanding.distributions.families import GlmFamily
from understanding.inference.deviances import loglik_at
from understanding.regression.fit import GlmFit
from understanding.regression.model import Regression
from understanding.selection.scope import Measure, Scope, Subset
from understanding.solvers.objective import LocalBlocks, Problem, cross_products
from understanding.solvers.solver import curvature, gradient

_ITERATIONS = 25
_WORST_CONDITION = 1e9


class WarmScope(Scope):
    """Newton's method, which keeps the neighbour's Hessian while it converges fast. Doubtful cases start cold.

    `full` has a finite maximum and no aliased column, and so has every subset.
    """

    effort = 1.0

    def __init__(self, model: Regression, design: Design, full: GlmFit) -> None:
        super().__init__(model, design)
        self.first, block = int(design.formula.intercept), design.block()
        columns = block.columns
        columns[self.first :] -= columns[self.first :].mean(axis=1, keepdims=True) * self.first
        columns /= np.linalg.norm(columns, axis=1, keepdims=True)
        self.block, self.problem = block, Problem(LocalBlocks([block]), full.family, full.link)
        self.tolerance = 1e-9 * min(full.dispersion, full.deviance / design.n + 1e-3) + 1e-14 * full.deviance
        gram = cross_products(columns)
        self.is_well_conditioned = bool(np.linalg.cond(gram) < _WORST_CONDITION)
        self.betas: dict[Subset, Floats] = {}
        if self.is_well_conditioned:
            linear = full.eta - block.eta(np.zeros(len(gram)))
            self.betas[self.everything] = np.linalg.solve(gram, columns @ linear)
            self._move_to(self.everything)

    def _hessian(self, eta: Floats, own: list[int] | slice = slice(None)) -> Floats:
        return cross_products(self.block.columns[own], curvature(self.problem, self.block, eta))

    def _move_to(self, subset: Subset) -> None:
        """Expand the likelihood about a subset's fit. The quadratic's slope at zero is `pull`."""
        if (beta := self.betas.get(subset)) is not None:
            with np.errstate(all="ignore"):
                self.hessian = self._hessian(self.block.eta(beta))
                self.pull = self.hessian @ beta + gradient(self.problem, beta, self.block)

    def measure_changes(self, subset: Subset, terms: Sequence[int]) -> Measure:
        if len(terms) > 1:
            self.measure(subset)
            self._move_to(subset)
        return super().measure_changes(subset, terms)

    def _measure(self, subset: Subset) -> Measure:
        own = [*range(self.first), *self.columns_of(subset)]
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            if own and (beta := self._maximum(own)) is not None:
                family, link, block = self.problem.family, self.problem.link, self.block
                deviance = float(block.weigh(family.deviance_at(link, block.y, block.eta(beta))).sum())
                if 0 < deviance < np.inf:
                    self.betas[subset] = beta
                    return Measure(deviance, -2 * loglik_at(self.design, family, deviance), len(own))
        return super()._measure(subset)

    def _maximum(self, own: list[int]) -> Floats | None:
        inverse, beta = np.linalg.inv(self.hessian[np.ix_(own, own)]), np.zeros(len(self.pull))
        beta[own], previous = inverse @ self.pull[own], np.inf
        for _ in range(_ITERATIONS):
            slope = gradient(self.problem, beta, self.block)[own]
            if not (gain := slope @ inverse @ slope) < previous / 20:
                inverse = np.linalg.inv(self._hessian(self.block.eta(beta), own))
                if not (gain := slope @ inverse @ slope) < 2 * previous:
                    return None
            beta[own] += inverse @ slope
            if gain < self.tolerance:
                return beta if gain >= 0 else None
            previous = float(gain)
        return None


def warmed(scope: Scope) -> Scope:
    """A scope that gives the same measures sooner, if there is one."""
    design, family = scope.design, scope.design.target.family
    is_plain = scope.model.method == "ml" and isinstance(family, GlmFamily) and not family.shapes
    # Under other links a mean can be impossible, and the maximum can lie on that boundary.
    link = family.link(scope.model.link)
    is_free = link.unitless and not (family.outcome == "event" and link.name == "log")
    is_tall = 0 < design.encoding.width < design.n - 1
    if not (is_plain and is_free and is_tall and scope.has_fixed_coding):
        return scope
    full = scope.fit(scope.everything, quickly=True)
    if full.problems or full.aliased.any():
        return scope
    warm = WarmScope(scope.model, design, full)
    return warm if warm.is_well_conditioned else scope
