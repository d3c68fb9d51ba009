"""The specification of a regression for a time to an event."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

import numpy as np

from understanding.arrays import Floats
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.design.lifetimes import Surv
from understanding.distributions.lifetimes import LIFETIMES, Spells
from understanding.docstrings import documented
from understanding.errors import DataError, FitError, FormulaError, listing, require_choice
from understanding.formula import Formula
from understanding.inference.dwarfed import require_moderate, require_true_limit
from understanding.inference.errors import COVARIANCES
from understanding.inference.estimator import Estimator
from understanding.inference.maximum import Maximum
from understanding.linalg.gram import Gram
from understanding.linalg.root import as_array
from understanding.model import FormulaModel
from understanding.solvers.solver import Solution, Solver
from understanding.survival.cox import CoxFit
from understanding.survival.fit import SurvivalFit
from understanding.survival.log_time import LogTimeFit
from understanding.survival.partial import CoxSolver
from understanding.survival.prognosis import Prognosis
from understanding.survival.strata import lifetime_of, strata_name, stratified, without_events

# For predictions, an infinite coefficient gets a normal prior with this standard deviation across its column's range.
_PRIOR_SPREAD = 2.5
_MOST_SCALES = 100
_LEAST_SCALE = 1e-6


@documented
@dataclass(frozen=True)
class Survival(FormulaModel):
    """Cox regression, or a parametric model of the log of a time that may be censored.

    Parameters
    ----------
    formula : str
        ``"Surv(time, event) ~ x + strata(g)"``; or ``Surv(start, stop, event)`` for delayed entry and for
        time-varying rows. ``Surv(..., horizon=365)`` sets the time to which the predicted mean is restricted. By
        default it is one that a tenth of the rows reach.
    family : {"cox", "weibull", "lognormal", "loglogistic", "exponential"}, optional
        The default is Cox's model, with Efron's ties. The others have the coefficients of R's survreg.
    event : label, optional
        The status that means the event. It is not needed for 0 and 1, False and True, or 1 and 2.
    weights : str, optional
        The name of a column of weights.
    weights_are : {"counts", "sampling"}, optional
        By default whole weights on a frequency table are counts, and any others are sampling weights.
    functions
    groups
    covariance : {"model", "hc0", "hc1", "hc2", "hc3"}, optional
        The default is the model's own errors, or "hc3" with groups or sampling weights. "hc0" gives the robust
        errors of R's survival package, and "hc1" Stata's.

    Examples
    --------
    >>> fit = und.Survival("Surv(time, status) ~ age + sex").fit(tc.datasets.load("lung"))
    >>> fit.ratios.round(3)
         estimate  lower  upper  p_value
    age     1.017  0.999  1.036    0.065
    sex     0.599  0.431  0.831    0.002
    """

    _: KW_ONLY
    groups: str | None = None
    covariance: str | None = None

    takes_counts = keeps_weights = takes_survival = True
    special_terms = frozenset({"strata"})

    def __post_init__(self) -> None:
        require_choice("family", self.family or "cox", LIFETIMES)
        require_choice("covariance", self.covariance, [*COVARIANCES, None])
        super().__post_init__()

    @property
    def label(self) -> str:
        return self.formula if self.family in (None, "cox") else f"{self.formula} ({self.family})"

    @property
    def grouping(self) -> str | None:
        return self.groups

    def parse(self, data: Dataset) -> Formula:
        formula = super().parse(data)
        if not formula.is_survival:
            raise FormulaError(f"Survival needs a response Surv(time, event), not {formula.response.name}.")
        return formula

    def fit(self, data: Data, *, seed: int = 0) -> SurvivalFit:
        design = self.design(data)
        with design.threads():
            fit = self.estimate(design)
        return fit.validated()

    def estimate(self, design: Design, precisely: bool = False, predicts: bool = True) -> SurvivalFit:
        """`fit`, on a design that is already built. A fit that only gives its likelihood never `predicts`."""
        design = stratified(design)
        family, formula = lifetime_of(design.target), design.formula
        family.require_suits(formula.intercept, bool(formula.offsets), design.encoding.width)
        if not family.is_partial:
            _require_log_times(design)
        kind = CoxFit if family.is_partial else LogTimeFit

        def maximise(rows: Design) -> tuple[Solver, Maximum]:
            solver, solution = Estimator().settle(rows, kind.solver_on(rows.blocks(), family, True))
            return solver, Maximum.of(solver.basis, solution)

        solver, maximum = maximise(design)
        _require_scale(maximum.solution)
        if family.is_partial:
            require_moderate(design, solver.objective, maximum.solution.beta)
            require_true_limit(design, maximum, lambda rows: maximise(rows)[1])
        prognosis = Prognosis(family, maximum.parameters)
        if predicts:
            finite = _tempered(design, solver, maximum, design.case_weight(self.weights))
            sets = solver.objective.sets if isinstance(solver, CoxSolver) else None
            prognosis = Prognosis.of(design, finite, sets)
        return kind(self, design, maximum, None, Estimator(), self.covariance, prognosis=prognosis)


def _tempered(design: Design, solver: Solver, maximum: Maximum, case_weight: float) -> Floats:
    """The parameters, with any that are infinite held back by a weak prior."""
    if not maximum.infinite.any():
        return maximum.parameters
    ranges = np.ptp(design.matrix(), axis=0)[maximum.columns]
    rows = (as_array(maximum.to_parameters) * ranges[:, None] / _PRIOR_SPREAD)[maximum.infinite]
    return maximum.to_parameters @ solver.solve(penalty=Gram.of(rows.T @ rows * case_weight)).beta


def _require_scale(solution: Solution) -> None:
    log_scales = solution.beta[: solution.family.free_shapes]
    if not solution.converged and (log_scales < np.log(_LEAST_SCALE)).any():
        raise FitError(
            f"The {solution.family.name} likelihood has no maximum: the event times are fitted exactly, as when "
            "they are all the same, so its scale falls to zero. Check the times, use fewer terms, or use family='cox'."
        )


def _require_log_times(design: Design) -> None:
    family, name = lifetime_of(design.target), strata_name(design.encoding)
    if (faulty := Spells.of(design.y).stop == 0).any():
        raise DataError(
            f"A {family.name} model takes the log of the time, but {Surv.of(design.formula).stop.name} is 0 at "
            f"{design.data.locate(faulty)}. Add half a unit to those times, or use family='cox'."
        )
    if family.strata and not 0 < family.free_shapes <= _MOST_SCALES:
        reason = (
            f"the limit is {_MOST_SCALES}" if family.free_shapes else f"the {family.name} family has none"
        )
        raise FormulaError(
            f"strata({name}) asks for {len(family.strata):,} scales, but {reason}. Use family='cox', or make it a term."
        )
    if names := without_events(design):
        raise DataError(
            f"There is no event in the stratum {listing(map(repr, names))} of {name}, so its scale cannot be "
            "estimated. Merge it with another, or drop its rows."
        )
