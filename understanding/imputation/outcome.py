"""The model of the response, at a draw of its parameters: how likely each row's response is under other predictors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from understanding.arrays import Floats, Ints
from understanding.data.columns import Column
from understanding.data.dataset import Dataset
from understanding.design import Batch, read_weights
from understanding.design.response import Response
from understanding.distributions.families import find_family
from understanding.distributions.glm import GlmFamily
from understanding.distributions.lifetimes import Spells
from understanding.distributions.likelihood import Likelihood
from understanding.errors import FitError
from understanding.formula import Encoding, Term, Variable
from understanding.formula.expressions import Name
from understanding.imputation.setting import Setting, exposures, without_groups
from understanding.inference.maximum import Maximum
from understanding.linalg.blocks import Block, LocalBlocks
from understanding.solvers.joint import solver_of
from understanding.solvers.objective import inputs_of
from understanding.tolerances import TINY

# The column that holds whatever the formula lacks: auxiliaries, weights and the means of groups.
OTHERS = "other columns"
# In rows' worth of information: a prior that keeps a draw finite under separation.
_PRIOR_ROWS = 0.02


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """`inputs` are the drawn parameters in the design's units. A time to an event has proportional hazards, which on
    the clock of its baseline is a Poisson model with the log of the `exposure` as an offset.
    """

    rows: Batch
    family: Likelihood
    inputs: Floats
    dispersion: float
    exposure: Floats | None

    @classmethod
    def drawn(
        cls,
        setting: Setting,
        data: Dataset,
        response: Response,
        bases: Mapping[Any, Any],
        last: OutcomeModel | None,
        rng: Generator,
    ) -> OutcomeModel:
        """`data` are completed, with the column `OTHERS`."""
        given, family, exposure = setting.formula, response.target.family, None
        others = (Term((Variable(OTHERS, Name(OTHERS)),)),) if np.asarray(data[OTHERS]).size else ()
        formula = replace(without_groups(given), terms=(*others, *given.terms))
        weights = (
            read_weights(data, setting.model.weights) if response.target.weights_are != "sampling" else None
        )
        if family.outcome == "survival":
            spells, family = Spells.of(response.y), find_family("poisson")
            risks = np.ones(len(data)) if last is None else last.relative_risks()
            exposure = np.maximum(exposures(spells, risks), 1e-12)
            formula = replace(formula, response=formula.variables[0])
            response = replace(response, y=spells.event, observed=spells.event)
        elif family.needs_joint:
            family = find_family("gaussian")
        response = replace(response, target=replace(response.target, family=family))
        predictors = Encoding.learn(formula, data, setting.model.functions, bases)
        rows = Batch(data, predictors, response, response.weighted(weights))
        block = _block(rows, exposure)
        solver = solver_of(LocalBlocks.of(block), family, True)
        found = solver.solve()
        if found.separation or (found.flat and not family.parts):
            found = solver.solve(
                None, solver.objective.metric * (_PRIOR_ROWS * solver.basis.total_weight / rows.n)
            )
        maximum, family, dispersion = Maximum.of(solver.basis, found), found.family, 1.0
        # Counts that vary more than their family allows say that much less about a missing value.
        may_vary = exposure is None and not np.isin(block.y, (0, 1)).all()
        if isinstance(family, GlmFamily) and (family.estimates_dispersion or may_vary):
            mean = family.mean(inputs_of(family, family.unreported(maximum.parameters), block))
            squares = block.unit_weights @ ((block.y - mean) ** 2 / np.maximum(family.variance(mean), TINY))
            dispersion = float(squares) / rng.chisquare(max(rows.n - len(found.beta), 1))
            dispersion = dispersion if family.estimates_dispersion else max(dispersion, 1.0)
        root = maximum.unscaled_root * np.sqrt(dispersion)
        columns = root.dense.shape[1] + (0 if root.sparse is None else root.sparse.shape[1])
        parameters = maximum.parameters + root.times(rng.standard_normal(columns))
        if not np.isfinite(parameters).all():
            raise FitError(
                "The model could not be fitted to the imputed rows, so no values can be drawn to suit it. Use fewer "
                "terms, or method='matching'."
            )
        return cls(rows, family, family.unreported(parameters), max(dispersion, TINY), exposure)

    def relative_risks(self) -> Floats:
        eta = self.rows.block().eta(self.inputs)
        return np.exp(eta - np.median(eta))

    def means(self) -> Floats:
        """Of each row as it now is."""
        return self.family.mean(inputs_of(self.family, self.inputs, self._at(np.arange(self.rows.n), {})))

    def _at(self, at: Ints, changed: Mapping[str, Column]) -> Block:
        data = self.rows.data.take(at).assign(changed)
        rows = replace(
            self.rows.take(at, data), predictors=self.rows.predictors.encoding.apply(data, "average")
        )
        return _block(rows, None if self.exposure is None else self.exposure[at])

    def log_likelihood(self, at: Ints, changed: Mapping[str, Column]) -> Floats:
        """Up to a constant for each of the rows `at`, which may repeat, with some columns changed."""
        block = self._at(at, changed)
        with np.errstate(all="ignore"):
            deviance = self.family.deviance(block.y, inputs_of(self.family, self.inputs, block))
            return -block.weigh(deviance) / (2 * self.dispersion)

    def having(self, data: Dataset) -> OutcomeModel:
        return replace(self, rows=replace(self.rows, data=data))


def _block(rows: Batch, exposure: Floats | None) -> Block:
    block = rows.block()
    if exposure is None:
        return block
    return replace(block, offset=np.log(exposure) + (0.0 if block.offset is None else block.offset))
