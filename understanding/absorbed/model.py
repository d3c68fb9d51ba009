"""The specification of a regression with absorbed fixed effects."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from understanding.absorbed.dummies import Dummies
from understanding.absorbed.effects import Effects
from understanding.absorbed.estimation import Partialled, partialled
from understanding.absorbed.fit import AbsorbedFit, carrying
from understanding.absorbed.within import Within, WithinFit, has_room_for, in_dummies
from understanding.arrays import Bools, Floats, Ints
from understanding.data.dataset import Data, Dataset
from understanding.design import Design, require_column_name
from understanding.design.batch import unusable_rows
from understanding.design.grouping import Grouping
from understanding.docstrings import documented
from understanding.errors import DataError, FormulaError, OptionError, TwoCulturesWarning, require_choice
from understanding.formula import Formula
from understanding.formula.expressions import Call, Name
from understanding.inference.errors import COVARIANCES
from understanding.inference.estimator import Estimator
from understanding.inference.maximum import Maximum
from understanding.linalg.blocks import Block
from understanding.linalg.matrix import Dense
from understanding.linalg.root import require_room
from understanding.model import FormulaModel, Shortcut
from understanding.regression.model import Regression
from understanding.solvers.focus import solve_in_focus
from understanding.solvers.solver import Solver

_FAMILIES = ("gaussian", "poisson", "quasipoisson")


@documented
@dataclass(frozen=True)
class Absorbed(FormulaModel):
    """A linear or Poisson regression with a fixed effect for each level of every factor in ``absorb()``.

    It is the model with those factors as dummies, at a cost that follows the rows and not the levels. `und.fit`
    chooses it for any formula with ``absorb()``.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + absorb(firm) + absorb(year)"``. ``absorb(a):absorb(b)`` absorbs their combinations.
    family : {"gaussian", "poisson", "quasipoisson"}, optional
        The default is gaussian. Quasi-Poisson takes any response that is not negative.
    event : None, optional
        Not used, as the response is a number.
    weights
    weights_are
    functions
    groups : str or pair of str, optional
        The column, or two columns, by which errors are clustered.
    covariance : {"model", "hc0", "hc1", "hc2", "hc3"}, optional
        As for `Regression`. "hc1" with groups gives the errors of fixest and reghdfe.

    Examples
    --------
    >>> fit = und.Absorbed("hwy ~ displ + absorb(model) + absorb(year)", groups="model").fit(tc.datasets.load("mpg"))
    >>> fit.coefficients[["estimate", "std_error"]].round(2)
           estimate  std_error
    displ     -1.84       0.34
    """

    _: KW_ONLY
    groups: str | Sequence[str] | None = None
    covariance: str | None = None

    takes_counts = keeps_weights = True
    special_terms = frozenset({"absorb"})

    def __post_init__(self) -> None:
        if isinstance(self.groups, list | tuple):
            names = tuple(dict.fromkeys(self.groups))
            if not 1 <= len(names) <= 2:
                raise OptionError(f"groups= takes one or two columns, not {len(names)}.")
            object.__setattr__(self, "groups", names if len(names) == 2 else names[0])
        for name in self.clusters:
            require_column_name("groups", name)
        super().__post_init__()
        require_choice("covariance", self.covariance, [*COVARIANCES, None])

    @property
    def label(self) -> str:
        return self.formula

    @property
    def clusters(self) -> tuple[str, ...]:
        groups = self.groups
        return groups if isinstance(groups, tuple) else () if groups is None else (groups,)

    @property
    def grouping(self) -> str | None:
        return self.clusters[0] if self.clusters else None

    def parse(self, data: Dataset) -> Formula:
        formula = super().parse(data.having(reserved=data.reserved.union(map(data.resolve, self.clusters))))
        if not formula.absorbed:
            raise FormulaError(f"{self.formula!r} absorbs nothing. Add absorb(g), or use Regression.")
        for variable in (variable for term in formula.absorbed for variable in term.variables):
            match variable.node:
                case Name() | Call("C" | "factor", (Name(),)):
                    continue
            raise FormulaError(f"absorb() takes columns. Compute {variable.name} as a column first.")
        return formula

    def unusable(self, data: Dataset, *, predictors: bool = True) -> dict[str, Bools]:
        return super().unusable(data, predictors=predictors) | unusable_rows(data, self.clusters)

    def fit(self, data: Data, *, seed: int = 0) -> AbsorbedFit:
        design, groupings, dummies = self._problem(data)
        require_room(design.n, design.encoding.width, copies=4)
        columns, weights = design.matrix().T, design.unit_weights
        centre = columns @ weights / weights.sum()
        columns -= centre[:, None]
        with design.threads(), np.errstate(all="ignore"):
            rows = Block(Dense(columns), design.y, design.weights, design.offset)
            found = partialled(design.target.family, rows, dummies)
            within = self._within(design, dummies, found)
            effects = found.effects - within.parameters @ found.shifts
            if found.separated.any():
                unit = design.case_weight(self.weights)
                _temper(effects, rows, within.parameters, dummies, found.separated, unit)
        absorbed = Effects.of(groupings, dummies, effects, design.counts, centre)
        design = design.having(predictors=carrying(design.predictors, dummies.times(absorbed.deviations)))
        fit = AbsorbedFit(self, design, absorbed, within)
        if not design.resampled:
            self._require_estimable(fit)
        return fit

    def _problem(self, data: Data) -> tuple[Design, tuple[Grouping, ...], Dummies]:
        design = self.design(data)
        if (family := design.target.family.name) not in _FAMILIES:
            raise OptionError(
                f"absorb() is for the families {', '.join(_FAMILIES)}, not {family}, whose slopes are biased when "
                "groups are small. Write the factor as C(g) or as (1 | g); for a linear probability model, pass "
                "family='gaussian'."
            )
        if not design.y.any():
            raise DataError(f"{design.target.name} is 0 in every row, so there is nothing to fit.")
        groupings, codes = zip(
            *(Grouping.learn(term, design.data) for term in design.formula.absorbed), strict=True
        )
        return design, groupings, Dummies(codes, tuple(map(len, groupings)))

    def _within(self, design: Design, dummies: Dummies, found: Partialled) -> WithinFit:
        predictors = Within(
            design.encoding, design.n, design.predictors.values, found.offset, columns=found.within
        )
        design = design.having(predictors=predictors)
        solver = Solver.of(design.blocks(), design.target.family, intercept=False)
        is_plain = found.start is not None and solver.basis.is_plain
        start = found.start if is_plain else None
        solver, solution = solve_in_focus(solver, design.named_blocks, start)
        maximum = Maximum.of(
            solver.basis, solution if found.converged else replace(solution, converged=False)
        )
        return WithinFit(
            self, design, maximum, None, Estimator(), self.covariance, self.clusters, dummies, found.separated
        )

    def _require_estimable(self, fit: AbsorbedFit) -> None:
        if fit.within.singleton_count == fit.n:
            raise DataError(
                f"Every row is alone in a level of {' or '.join(fit.absorbed.names)}, or linked only to such rows, "
                "so the effects fit it exactly. Absorb a coarser grouping."
            )
        if fit.within.group_count is not None and fit.within.group_count < 2:
            name = self.clusters[int(np.argmin(fit.within.group_counts))]
            raise DataError(
                f"Clustered errors need at least 2 groups, but {name!r} has 1. Leave it out of groups=."
            )
        if not fit.converged:
            warnings.warn(f"{self.label}: {fit.problems[0]}", TwoCulturesWarning, stacklevel=3)

    def shortcut(self, data: Dataset, folds: Ints) -> Shortcut | None:
        design, _, dummies = self._problem(data)
        if not design.target.family.is_least_squares or not has_room_for(dummies, design.encoding.width):
            return None
        formula, data = in_dummies(design.formula, data, dummies)
        plain = Regression(
            formula.text(),
            "gaussian",
            weights=self.weights,
            functions=self.functions,
            weights_are=self.weights_are,
        )
        return plain.shortcut(data.having(resampled=True), folds)


def _temper(
    effects: Floats, rows: Block, slopes: Floats, dummies: Dummies, separated: Bools, unit: float
) -> None:
    """A level without a count has its effect at minus infinity. It is given half a count, as Firth's method does."""
    is_empty = dummies.sums(~separated) == 0
    effects[is_empty] = 0
    eta = rows.eta(slopes)
    for k, (own, empty) in enumerate(zip(dummies.split(effects), dummies.split(is_empty), strict=True)):
        if empty.any():
            own[empty] = own[~empty].mean()
            expected = dummies.split(dummies.sums(rows.weigh(np.exp(eta + dummies.times(effects)))))[k]
            own[empty] += np.log(unit / 2 / expected[empty])
