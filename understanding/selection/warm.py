"""Subsets of a GLM, each solved from the fit to a neighbouring subset."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from understanding.arrays import Floats
from understanding.design import Design
from understanding.inference.linear import loglik_at
from understanding.linalg.blocks import LocalBlocks
from understanding.linalg.conditioning import Basis
from understanding.linalg.gram import Gram
from understanding.linalg.matrix import cross_products
from understanding.regression.fit import RegressionFit
from understanding.regression.model import Regression
from understanding.selection.scope import Measure, Scope, Subset
from understanding.solvers.newton import maximise
from understanding.solvers.objective import Deviance

_WORST_CONDITION = 1e9
# A criterion needs the deviance alone, whose error is the square of the coefficients'.
_ENOUGH_GAIN = 1e-5


class WarmScope(Scope):
    """Each subset starts at the maximum of a neighbour's quadratic expansion. Doubtful cases start cold.

    `full` has a finite maximum and no aliased column, and so has every subset.
    """

    effort = 2.0

    def __init__(self, model: Regression, design: Design, full: RegressionFit) -> None:
        super().__init__(model, design)
        self.first, self.values = int(design.formula.intercept), design.matrix().T
        self.values[self.first :] -= self.values[self.first :].mean(axis=1, keepdims=True) * self.first
        self.values /= np.linalg.norm(self.values, axis=1, keepdims=True)
        self.gram = cross_products(self.values, design.weights)
        self.enough = _ENOUGH_GAIN * min(full.dispersion, full.deviance / design.cases + 1e-3)
        self.is_well_conditioned = bool(np.linalg.cond(self.gram) < _WORST_CONDITION)
        self.betas: dict[Subset, Floats] = {}
        if self.is_well_conditioned:
            linear = full.eta - (0.0 if design.offset is None else design.offset)
            self.betas[self.everything] = np.linalg.solve(
                self.gram, self.values @ (design.unit_weights * linear)
            )
            self._move_to(self.everything)

    def _objective(self, own: list[int]) -> Deviance:
        design = self.design
        blocks = LocalBlocks.dense(self.values[own], design.y, design.weights, design.offset)
        basis = Basis.plain(blocks, Gram.of(self.gram[np.ix_(own, own)]), design.extent.weight, False)
        return Deviance(basis, design.target.family)

    def _move_to(self, subset: Subset) -> None:
        """Expand the likelihood about a subset's fit. The quadratic's slope at zero is `pull`."""
        if (beta := self.betas.get(subset)) is not None:
            with np.errstate(all="ignore"):
                point = self._objective(list(range(len(beta)))).expand(beta)
            self.hessian = point.information.corner
            self.pull = self.hessian @ beta + point.gradient

    def measure_changes(self, subset: Subset, terms: Sequence[int]) -> Measure:
        if len(terms) > 1:
            self.measure(subset)
            self._move_to(subset)
        return super().measure_changes(subset, terms)

    def _measure(self, subset: Subset) -> Measure:
        own = [*range(self.first), *self.columns_of(subset)]
        if own and (root := Gram.of(self.hessian[np.ix_(own, own)]).inverse_root()) is not None:
            stop = maximise(
                self._objective(own), root.covariance_times(self.pull[own]), iterations=25, enough=self.enough
            )
            gain = float(stop.step @ stop.expansion.gradient)
            if (
                stop.is_concave
                and 0 <= gain <= self.enough
                and (deviance := stop.expansion.deviance - gain) > 0
            ):
                self.betas[subset] = np.zeros(len(self.pull))
                self.betas[subset][own] = stop.beta + stop.step
                return Measure(
                    deviance, -2 * loglik_at(self.design, self.design.target.family, deviance), len(own)
                )
        return super()._measure(subset)


def warmed(scope: Scope) -> Scope:
    """A scope that gives the same measures sooner, if there is one."""
    design, family = scope.design, scope.design.target.family
    if not isinstance(scope.model, Regression):
        return scope
    # Under other links there can be several maxima, or one on a boundary.
    is_regular = family.link.name in family.concave and not family.is_bounded
    is_plain = scope.model.method == "ml" and family.outcome != "classes" and not family.shapes
    is_tall = 0 < design.encoding.width < design.cases - 1
    if not (is_plain and is_regular and is_tall and scope.has_fixed_coding):
        return scope
    full = scope.fit(scope.everything, quickly=True)
    if full.problems or full.null:
        return scope
    warm = WarmScope(scope.model, design, full)
    return warm if warm.is_well_conditioned else scope
