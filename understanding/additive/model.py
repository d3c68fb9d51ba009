"""The additive model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np

from understanding.additive.coordinates import keeping_unpenalised, with_diagonal_penalty
from understanding.additive.fit import AdditiveFit
from understanding.additive.growth import enlarged
from understanding.additive.smoothness import Penalties, Smoother
from understanding.additive.smooths import thin_plate
from understanding.additive.surfaces import tensor_interaction, tensor_product
from understanding.additive.terms import penalty_weights, with_margins
from understanding.arrays import Bools, Floats
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.distributions.glm import GlmFamily
from understanding.docstrings import documented
from understanding.errors import DataError, OptionError, require_choice
from understanding.formula import Learned
from understanding.inference.dwarfed import require_moderate
from understanding.inference.errors import COVARIANCES
from understanding.inference.estimator import Estimator
from understanding.inference.maximum import Maximum
from understanding.linalg.blocks import LocalBlocks, gathered
from understanding.linalg.matrix import Mixed
from understanding.linalg.root import as_array
from understanding.model import FormulaModel
from understanding.regression.model import Regression
from understanding.solvers.focus import solve_in_focus
from understanding.solvers.solver import Solver
from understanding.solvers.tempering import tempered

SMOOTH = {
    "s": Learned(thin_plate),
    "te": Learned(tensor_product, columns=2),
    "ti": Learned(tensor_interaction, columns=2),
}
# What a larger basis must gain in AIC.
_LEAST_GAIN = 2.0


@documented
@dataclass(frozen=True)
class Additive(FormulaModel):
    """A generalised additive model (GAM): a regression in which ``s(x)`` is a smooth curve, as in R's mgcv.

    REML chooses each curve's penalty.

    Parameters
    ----------
    formula : str
        As in ``"y ~ s(x) + g + s(z):g"``. The basis of ``s(x)`` grows until it is enough; ``s(x, k=20)`` fixes its
        size. ``te(x, z)`` is a surface, and ``ti(x, z)`` what a surface adds to ``s(x) + s(z)``.
    stiffness : float, default 1.0
        A factor on all the chosen penalties. Above 1, the curves are smoother.
    family
    event
    weights
    weights_are
    functions
    link
    groups
    covariance : {"model", "hc0", "hc1", "hc2", "hc3"}, optional
        The standard errors: the posterior's, or a robust sandwich. The default is a sandwich only with `groups` or
        sampling weights.

    Examples
    --------
    >>> und.Additive("accel ~ s(times, k=15)").fit(tc.datasets.load("mcycle")).edf.round(1).to_dict()
    {'s(times, k=15)': 11.2}
    """

    stiffness: float = 1.0
    _: KW_ONLY
    link: str | None = None
    groups: str | None = None
    covariance: str | None = None

    takes_counts = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("covariance", self.covariance, [*COVARIANCES, None])
        if not isinstance(self.stiffness, Real) or not 0 < self.stiffness < np.inf:
            raise OptionError(f"stiffness must be a number above 0, not {self.stiffness!r}.")

    def grid(self, data: Dataset) -> Mapping[str, Sequence[Any]]:
        return {"stiffness": [100.0, 10.0, 3.0, 1.0, 0.3, 0.1]}

    def fit(self, data: Data, *, seed: int = 0) -> AdditiveFit:
        self.parse(data := Dataset.of(data))
        functions = {**(self.functions or {}), **SMOOTH}
        plain = Regression(
            self.formula,
            self.family,
            self.link,
            self.weights,
            self.event,
            self.groups,
            functions=functions,
            weights_are=self.weights_are,
        )
        fit = self._fit_on(plain, with_margins(plain.design(data).rescaled(self.weights)))
        while (design := enlarged(fit)) is not None:
            larger = self._fit_on(plain, design)
            gain = (fit.deviance - larger.deviance) / larger.dispersion - 2 * (larger.rank - fit.rank)
            if not (larger.converged and (fit.aic - larger.aic if fit.family.shapes else gain) > _LEAST_GAIN):
                break
            fit = larger
        return fit

    def _fit_on(self, plain: Regression, design: Design) -> AdditiveFit:
        if not isinstance(design.target.family, GlmFamily):
            raise OptionError(
                f"Additive cannot fit the {design.target.family.name} family. Use Regression with ns(x)."
            )
        if design.encoding.width >= design.cases:
            raise DataError(
                f"The formula has {design.encoding.width:,} columns for {design.cases:,} rows. "
                "Use s(x, k=5), or fewer terms."
            )
        solver = plain.solver(design)
        weights = penalty_weights(design)
        free = ~weights.any(axis=0)
        basis = keeping_unpenalised(solver.basis, ~free)
        penalised = ~free & ~basis.aliased
        if not penalised.any():
            maximum = Maximum.of(basis, solver.solve()).with_finite_predictions(solver, 1.0)
            return AdditiveFit(
                self,
                design,
                maximum,
                None,
                Estimator(),
                self.covariance,
                np.zeros(len(free)),
                maximum.infinite,
            )
        infinite, separated = np.zeros(len(free), dtype=bool), _separated(design, free)
        if separated is not None:
            infinite[free] = separated[1].infinite
        separation = separated and separated[1].solution.separation
        separated_rows = separation.rows if separation else 0
        basis = with_diagonal_penalty(basis, penalised)
        solver = replace(solver, basis=basis)
        weights = weights[:, penalised]
        penalties = Penalties(as_array(basis.to_design[penalised]), weights[weights.any(axis=1)])
        # A faint ridge keeps separated coefficients finite. Beside few other rows, it must outweigh rounding,
        # and there is nothing to choose the smoothness by.
        is_mostly_separated = 2 * separated_rows > design.n
        floor = 1e-4 if is_mostly_separated else 1e-9 * bool(separated_rows)
        smoother = Smoother(design, solver, penalties, basis.gram.toarray() / basis.n * floor)
        found = smoother.at(smoother.centre) if is_mostly_separated else smoother.best()
        require_moderate(design, Solver(basis, found.solution.family).objective, found.solution.beta)
        if self.stiffness != 1:
            found = smoother.at(found.logs + np.log(self.stiffness), found.solution.beta)
        strengths, maximum = np.zeros(len(free)), Maximum.of(basis, found.solution)
        strengths[penalised] = penalties.strengths(found.logs)
        if separated is not None:
            maximum = replace(maximum, tempered=_finite_predictions(design, maximum, free, *separated))
        return AdditiveFit(self, design, maximum, None, Estimator(), self.covariance, strengths, infinite)

    @property
    def link_name(self) -> str | None:
        return self.link

    @property
    def grouping(self) -> str | None:
        return self.groups


def _separated(design: Design, unpenalised: Bools) -> tuple[Solver, Maximum] | None:
    """The fit to the unpenalised columns, if it is separated. Only they can run off to infinity."""
    if not (family := design.target.family.simplest()).may_separate:
        return None
    blocks = design.blocks().map(lambda block: block.select(unpenalised))
    solver = Solver.of(blocks, family, design.formula.intercept)
    solver, solution = solve_in_focus(
        solver, lambda: (blocks, list(compress(design.encoding.names, unpenalised)))
    )
    maximum = Maximum.of(solver.basis, solution)
    return (solver, maximum) if maximum.solution.separation else None


def _finite_predictions(
    design: Design, full: Maximum, unpenalised: Bools, solver: Solver, plain: Maximum
) -> Floats:
    """`Maximum.tempered`, with the curves as an offset."""
    separation, basis = plain.solution.separation, solver.basis
    assert separation is not None
    rows = np.flatnonzero(gathered(basis.blocks, partial(separation.moves, plain.family)))
    block = design.batch.block().take(rows)
    conditioned = Mixed(block.matrix.select(unpenalised), basis.to_design)
    start = np.linalg.lstsq(as_array(basis.to_design), full.parameters[unpenalised])[0]
    block = replace(block, matrix=conditioned, offset=block.eta(full.parameters) - conditioned.times(start))
    found = tempered(full.family, LocalBlocks([block]), start, separation.space, solver.objective.metric)
    parameters = full.parameters.copy()
    parameters[unpenalised] += basis.to_design @ (found - start)
    return parameters
