"""Tests of terms. Each compares two restrictions of one fit."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import Test
from understanding.errors import DataError, FitError, OptionError, require_choice
from understanding.inference.estimator import Restricted, excess_over
from understanding.inference.terms import hypotheses_of, type_three_notes
from understanding.inference.tested import TestedFit, TestKind
from understanding.linalg.constraints import Constraint, complement
from understanding.linalg.null_space import NullSpace
from understanding.linalg.root import Root, as_array
from understanding.solvers.solver import Solver

# Terms with more columns are tested by fitting the rest, since a constraint would hold their number squared.
_MOST_CONSTRAINED = 150
_MOST_FOR_WALD = 2000
_TOO_MANY = "it has more coefficients than the groups or rows can give a covariance for"
_MORE_THAN_ROUNDING = 0.1


class UntestableError(DataError):
    """The data cannot answer this test. The message is a clause that says why."""


class Submodel(NamedTuple):
    """A fit to fewer columns: how many parameters it has lost, and what that cost."""

    df: int
    restricted: Restricted


type Restriction = Constraint | Submodel


def hotelling(statistic: float, df: int, wishart_df: float) -> Test:
    """Wald's chi-square as an F, given the degrees of freedom of the covariance behind it."""
    if df > 2 and wishart_df < df - 1:
        raise UntestableError(_TOO_MANY)
    left = max(wishart_df - df + 1, 1)
    return Test(statistic * left / ((left + df - 1) * df), df, left)


def wald(fit: TestedFit, constraint: Constraint) -> float:
    """The chi-square form of Wald's statistic, under the fit's own covariance."""
    if not constraint.df:
        return 0.0
    solution = fit.solution
    if solution.without_error(constraint.matrix).any():
        lack = "separation leaves its coefficients without finite estimates"
        raise UntestableError(lack if solution.separation else "its coefficients have no standard errors")
    if not fit.solver_root.is_finite:
        raise UntestableError("the fit has no covariance")
    # Whitened by the model's own covariance, the equations have one scale.
    triangle = np.linalg.qr(solution.root.of(constraint.matrix).toarray().T, "r")
    distances = np.linalg.solve(triangle.T, constraint.matrix @ solution.beta - constraint.values)
    if fit.robust is None:
        return float(distances @ distances) / fit.deviance_unit
    spread = np.linalg.solve(triangle.T, fit.solver_root.of(constraint.matrix).toarray())
    values, vectors = np.linalg.eigh(spread @ spread.T)
    is_too_many = constraint.df >= (fit.group_count or np.inf) and not fit.error_notes
    if is_too_many or values[0] <= 1e-12 * values[-1]:
        raise UntestableError(_TOO_MANY)
    return float((distances @ vectors) ** 2 @ (1 / values))


def by_likelihood(fit: TestedFit, what: str, instead: str) -> tuple[TestedFit, tuple[str, ...]]:
    """The fit for a method that knows only the likelihood, with a note if the residuals reject its variance."""
    if reason := fit.rejected_variance:
        return fit.with_model_errors(), (
            f"These results overstate the evidence, because {reason}. Use {instead}.",
        )
    if fit.robust:
        raise OptionError(
            f"{what} would ignore the robust errors. Use {instead}, or fit with covariance='model'."
        )
    if not fit.estimator.has_profile:
        raise OptionError(f"{what} needs maximum likelihood estimates. Use {instead}.")
    return fit, ()


class Tester:
    """One kind of test on one fit. With `release_shapes`, a theta is estimated again under each restriction."""

    def __init__(self, fit: TestedFit, kind: TestKind | None = None, release_shapes: bool = False) -> None:
        require_choice("test", kind, (None, "lr", "f", "wald"))
        self._warnings: tuple[str, ...] = ()
        if kind in {"lr", "f"}:
            fit, self._warnings = by_likelihood(fit, f"test={kind!r}", "test='wald'")
        only_wald = fit.robust is not None or not fit.estimator.has_profile
        if kind == "f" and np.isinf(fit.model_df):
            raise OptionError(
                f"An F test needs an estimated dispersion, and the {fit.family.name} family has none. Use test='lr'."
            )
        self.fit, self.release_shapes = fit, release_shapes
        self.kind = kind or ("wald" if only_wald else "f" if fit.family.is_least_squares else "lr")
        self.df_residual = np.inf if self.kind == "lr" else fit.reference_df
        self._restricted: dict[Constraint, Restricted] = {}
        self._lacking: dict[tuple[str, ...], Restriction] = {}

    @property
    def name(self) -> str:
        if self.kind == "lr":
            return "likelihood ratio"
        form = "chi-square" if np.isinf(self.df_residual) else "F"
        return f"Wald {form}" if self.kind == "wald" else form

    @cached_property
    def _solver(self) -> Solver:
        return self.fit.solver(self.release_shapes)

    def restrict(self, constraint: Constraint) -> Restricted:
        if constraint not in self._restricted:
            fit = self.fit
            self._restricted[constraint] = fit.estimator.restrict(
                fit.design, self._solver, fit.solution, constraint
            )
        return self._restricted[constraint]

    def between(self, smaller: Restriction, larger: Restriction | None = None) -> Test:
        """The model that meets `smaller` against the one that meets only `larger`, or against the whole fit."""
        df = smaller.df - (0 if larger is None else larger.df)
        if df <= 0:
            raise UntestableError("it adds nothing to the other terms")
        if self.fit.is_exact:
            raise UntestableError("the fit is exact, which leaves no error to test against")
        gain = self._cost(smaller) - (0 if larger is None else self._cost(larger))
        if self.kind == "lr" and gain < -_MORE_THAN_ROUNDING:
            raise UntestableError("the fit without it is better, so the likelihood has several peaks")
        statistic = max(gain, 0)
        if self.fit.sandwich and (degrees := self.fit.sandwich.degrees):
            assert isinstance(smaller, Constraint) and not isinstance(larger, Submodel)
            return hotelling(statistic, df, degrees.of_all(self._added(smaller, larger)))
        return Test(statistic if np.isinf(self.df_residual) else statistic / df, df, self.df_residual)

    def _added(self, smaller: Constraint, larger: Constraint | None) -> Root:
        """The whitened directions that only `smaller` constrains."""
        root = self.fit.solution.root
        own = root.of(smaller.matrix)
        if larger is None or not larger.df or own.has_sparse_entries:
            return own
        axes, others = (np.linalg.qr(root.of(each.matrix).toarray().T)[0] for each in (smaller, larger))
        added = complement(axes.T @ others) @ axes.T
        return Root(
            added if own.sparse is None else added[:, own.sparse.shape[1] :],
            None if own.sparse is None else own.sparse[: len(added)],
        )

    def _cost(self, restriction: Restriction) -> float:
        if isinstance(restriction, Submodel):
            excess, converged = restriction.restricted
        elif self.kind == "wald" or self.fit.family.is_least_squares or not restriction.df:
            # For least squares, Wald's statistic is exactly the rise in the sum of squares over the variance.
            return wald(self.fit, restriction)
        else:
            excess, converged = self.restrict(restriction)
        if not converged:
            raise UntestableError("the fit without it did not converge")
        return excess / self.fit.deviance_unit

    def lacking(self, terms: tuple[str, ...]) -> Restriction:
        """The model without these terms' columns."""
        if terms not in self._lacking:
            fit = self.fit
            dropped: Bools = np.zeros(fit.design.encoding.width, bool)
            for term in terms:
                dropped[fit.design.encoding.slices.get(term, slice(0))] = True
            can_refit = self.kind != "wald" and fit.estimator.is_ml
            if can_refit and (dropped.sum() > _MOST_CONSTRAINED or fit.family.has_rival_peaks):
                self._lacking[terms] = self._submodel(~dropped)
            elif min(int(dropped.sum()), fit.rank) > _MOST_FOR_WALD:
                raise UntestableError(f"this test takes up to {_MOST_FOR_WALD:,} coefficients at once")
            else:
                self._lacking[terms] = _constraint(fit, dropped)
        return self._lacking[terms]

    def _submodel(self, kept: Bools) -> Submodel:
        fit, family = self.fit, self.fit.family.released() if self.release_shapes else self.fit.family
        blocks = fit.design.blocks().map(lambda block: block.select(kept))
        try:
            found = fit.solver_on(blocks, family, fit.design.formula.intercept).solve()
        except FitError:
            raise UntestableError("no fit without it gives possible means") from None
        cost = Restricted(excess_over(fit.design, found, fit.solution), found.converged)
        return Submodel(len(fit.solution.beta) - len(found.beta), cost)

    def notes(self) -> list[str]:
        return [*self._warnings, *self.fit.caveats]


def _constraint(fit: TestedFit, dropped: Bools) -> Constraint:
    """That these columns have no effect. A column that the rest can replace constrains nothing."""
    null, dropped = fit.null, dropped & ~fit.null.empty
    rows = as_array(fit.maximum.to_design[dropped])
    if len(null.dependent):
        vectors = null.vectors() * null.lengths
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        rows = complement(vectors[:, dropped].T) @ (rows * null.lengths[dropped, None])
    return fit.maximum.lift(Constraint.zero(rows))


def all_terms(fit: TestedFit) -> Test | None:
    """All terms against none. Theta is estimated again: held fixed, it would overstate the evidence."""
    family, df = (
        fit.family,
        fit.rank - fit.design.formula.intercept * (fit.family.predictors + fit.family.free_shapes),
    )
    if df <= 0 or fit.is_exact or fit.design.is_all_at_end:
        return None
    if fit.robust is None and fit.estimator.is_ml and not family.shapes:
        if not np.isfinite(gain := fit.null_deviance - fit.deviance):
            return None
        return (
            Test(gain / df / fit.deviance_unit, df, fit.df_residual)
            if family.estimates_dispersion
            else Test(gain, df)
        )
    try:
        tester = Tester(fit, release_shapes=True)
        return tester.between(tester.lacking(tuple(fit.terms)))
    except UntestableError:
        return None


def term_table(
    tester: Tester, kind: int = 2, nonlinear: bool = False, only: Sequence[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """As car's Anova; and why any term that cannot be tested is left out. `only` names some of the terms."""
    fit, rows, left_out = tester.fit, {}, []
    for name, _, relatives, combinations in hypotheses_of(fit.design, kind, nonlinear):
        try:
            if combinations is not None:
                require_determined(fit.null, combinations)
                constraint = Constraint.zero(combinations @ fit.maximum.to_design)
                rows[name] = tester.between(fit.maximum.lift(constraint))
            elif only is None or name in only:
                above = tuple(other.name for other in relatives)
                rows[name] = tester.between(tester.lacking((name, *above)), tester.lacking(above))
        except UntestableError as reason:
            left_out.append(f"{name} is left out: {reason}.")
    return table_of_tests(rows, "term", tester), left_out


def require_determined(null: NullSpace, rows: Floats) -> None:
    """Of combinations of the design's columns."""
    if null.affects(rows).any():
        raise UntestableError("aliasing or an empty cell leaves its hypothesis undetermined")


def table_of_tests(tests: dict[str, Test], name: str, tester: Tester) -> pd.DataFrame:
    """The denominator degrees of freedom of F tests are a last column."""
    rows = [(test.statistic, test.df, test.p_value, test.df_residual) for test in tests.values()]
    table = pd.DataFrame(
        rows, pd.Index(list(tests), name=name), ["statistic", "df", "p_value", "df_residual"]
    )
    return (
        table
        if np.isfinite(table["df_residual"].to_numpy(float)).any()
        else table.drop(columns="df_residual")
    )


def tests_of_terms(
    fit: TestedFit,
    test: TestKind | None,
    release_shapes: bool = False,
    kind: int = 2,
    nonlinear: bool = False,
) -> NotedFrame:
    tester = Tester(fit, test, release_shapes)
    table, left_out = term_table(tester, kind, nonlinear)
    if fit.family.is_least_squares and tester.kind == "f":
        table["sum_sq"] = table["statistic"] * table["df"] * fit.deviance_unit
        last = "(Residuals)" if "Residuals" in table.index else "Residuals"
        table.loc[last, ["df", "sum_sq"]] = fit.df_residual, fit.deviance
        table = table.astype(float)
    notes = (*left_out, *type_three_notes(fit.design, kind), *tester.notes())
    return NotedFrame.of(table, f"Type {'I' * kind} tests ({tester.name})", notes)
