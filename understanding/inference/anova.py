"""Tests of terms and of nested fits. Each compares two constraints on the largest fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import Test
from understanding.errors import DataError, OptionError, require_choice
from understanding.inference.maximum import LikelihoodFit, TestKind
from understanding.linalg.constraints import Constraint, Restricted, complement

_COLUMNS = ["statistic", "df", "p_value"]


class UntestableError(DataError):
    """The data cannot answer this test. The message is a clause that says why."""


def wald(fit: LikelihoodFit, constraint: Constraint) -> float:
    """The chi-square form of Wald's statistic, under the fit's own covariance."""
    if not constraint.df:
        return 0.0
    separation = fit.solution.separation
    if separation and separation.affects(constraint.matrix).any():
        raise UntestableError("separation leaves its coefficients without finite estimates")
    if not np.isfinite(fit.solver_root).all():
        raise UntestableError("the fit has no covariance")
    axes, distances = constraint.whitened(fit.solution.beta, fit.solver_root)
    values, vectors = np.linalg.eigh(axes.T @ fit.meat.covariance @ axes)
    if values[0] <= 1e-12 * values[-1]:
        raise UntestableError("it has more coefficients than the groups or rows can give a covariance for")
    return float((distances @ vectors) ** 2 @ (1 / values))


class Tester:
    """One kind of test on one fit. `restrict` stands in for the fit's own."""

    def __init__(
        self,
        fit: LikelihoodFit,
        kind: TestKind | None = None,
        restrict: Callable[[Constraint], Restricted] | None = None,
    ) -> None:
        require_choice("test", kind, (None, "lr", "f", "wald"))
        only_wald = fit.robust is not None or not fit.has_profile
        if only_wald and kind in {"lr", "f"}:
            why = "would ignore the robust errors" if fit.robust else "needs maximum likelihood estimates"
            raise OptionError(f"test={kind!r} {why}. Use test='wald'.")
        if kind == "f" and np.isinf(fit.model_df):
            raise OptionError(
                f"An F test needs an estimated dispersion, and the {fit.target.family.name} family has none. "
                "Use test='lr'."
            )
        self.fit = fit
        self.kind = kind or ("wald" if only_wald else "f" if fit.is_least_squares else "lr")
        self.df_residual = np.inf if self.kind == "lr" else fit.reference_df
        self._restrict = cache(restrict or fit.restrict)

    @property
    def name(self) -> str:
        if self.kind == "lr":
            return "likelihood ratio"
        form = "chi-square" if np.isinf(self.df_residual) else "F"
        return f"Wald {form}" if self.kind == "wald" else form

    def between(self, smaller: Constraint, larger: Constraint | None = None) -> Test:
        """The model that meets `smaller` against the one that meets only `larger`, or against the whole fit."""
        df = smaller.df - (larger.df if larger else 0)
        if df <= 0:
            raise UntestableError("it adds nothing to the other terms")
        if self.fit.is_exact:
            raise UntestableError("the fit is exact, which leaves no error to test against")
        statistic = max(self._cost(smaller) - (self._cost(larger) if larger else 0), 0)
        return Test(statistic if np.isinf(self.df_residual) else statistic / df, df, self.df_residual)

    def _cost(self, constraint: Constraint) -> float:
        # For least squares, Wald's statistic is exactly the rise in the sum of squares over the variance.
        if self.kind == "wald" or self.fit.is_least_squares or not constraint.df:
            return wald(self.fit, constraint)
        excess, converged = self._restrict(constraint)
        if not converged:
            raise UntestableError("the fit without it did not converge")
        return excess / self.fit.dispersion

    def notes(self) -> list[str]:
        return [f"Errors: {self.fit.errors}."] * (self.fit.robust is not None) + list(self.fit.problems)


def without(fit: LikelihoodFit, terms: Sequence[str]) -> Constraint:
    """The model that lacks these terms' columns. A column that the rest can replace constrains nothing."""
    dropped: Bools = np.zeros(len(fit.aliased), bool)
    for term in terms:
        dropped[fit.design.encoding.slices.get(term, slice(0))] = True
    rows = fit.to_design[dropped]
    if fit.aliased.any():
        lengths, dependencies = fit.dependencies
        rows = complement(dependencies[dropped]) @ (rows * lengths[dropped, None])
    return fit.lift(Constraint.zero(rows))


def all_terms(fit: LikelihoodFit) -> Test | None:
    try:
        return Tester(fit, restrict=fit.refit).between(without(fit, fit.terms))
    except UntestableError:
        return None


def type_two(
    fit: LikelihoodFit,
    kind: TestKind | None = None,
    terms: Sequence[str] | None = None,
    restrict: Callable[[Constraint], Restricted] | None = None,
) -> NotedFrame:
    """As car's Anova. A term that cannot be tested is left out, with its reason among the notes."""
    tester, every = Tester(fit, kind, restrict), fit.design.formula.terms
    lacking = cache(lambda names: without(fit, names))
    rows, notes = {}, []
    for term in (term for term in every if terms is None or term.name in terms):
        relatives = tuple(other.name for other in every if other.contains(term))
        try:
            test = tester.between(lacking((term.name, *relatives)), lacking(relatives))
            rows[term.name] = (test.statistic, test.df, test.p_value)
        except UntestableError as reason:
            notes.append(f"{term.name} is left out: {reason}.")
    table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="term"), columns=_COLUMNS)
    if fit.is_least_squares and tester.kind == "f":
        table["sum_sq"] = table["statistic"] * table["df"] * fit.dispersion
    return NotedFrame.of(table, f"Type II tests ({tester.name})", (*notes, *tester.notes()))


def anova(*fits: LikelihoodFit, test: TestKind | None = None) -> pd.DataFrame:
    """Test each of some nested fits against the next smaller; with one fit, its type II tests.

    The dispersion and any robust errors are the largest fit's. The default is F where the dispersion is
    estimated, Wald where the errors are robust, and otherwise the likelihood ratio, with theta re-estimated.
    """
    if not fits or not all(isinstance(fit, LikelihoodFit) for fit in fits):
        raise OptionError(
            "anova() takes fitted regressions, as in anova(fit('y ~ x', d), fit('y ~ x + z', d))."
        )
    if len(fits) == 1:
        return fits[0].anova(test)
    ordered = sorted(fits, key=lambda fit: fit.rank)
    largest = ordered[-1]
    for smaller, larger in pairwise(ordered):
        _require_same_footing(smaller, larger)
        _within(smaller, larger)
    by_f = largest.robust is None and largest.has_profile and np.isfinite(largest.model_df)
    tester = Tester(largest, test or ("f" if by_f else None), largest.refit)
    constraints = [_within(fit, largest) for fit in ordered]
    rows = {}
    for fit, (inner, outer) in zip(ordered[1:], pairwise(constraints), strict=True):
        try:
            result = tester.between(inner, outer)
        except UntestableError as reason:
            raise DataError(
                f"{fit.model.label!r} cannot be tested against the fit before it: {reason}."
            ) from None
        rows[fit.model.label] = (result.statistic, result.df, result.p_value)
    table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="model"), columns=_COLUMNS)
    title = f"Each fit against the one before, starting from {ordered[0].model.label} ({tester.name})"
    return NotedFrame.of(table, title, tuple(tester.notes()))


def _require_same_footing(first: LikelihoodFit, second: LikelihoodFit) -> None:
    names = f"{first.model.label!r} and {second.model.label!r}"
    one, other = first.design, second.design
    if one.n != other.n or not one.data.index.equals(other.data.index):
        raise DataError(
            f"{names} were fitted to different rows ({one.n:,} and {other.n:,}). Drop the rows that either lacks, "
            "as with data.dropna(subset=[...]), and fit both again."
        )
    differences = {
        "response": not np.array_equal(one.y, other.y),
        "weights": not np.array_equal(one.unit_weights, other.unit_weights),
        "family": first.target.family.name != second.target.family.name,
        "link": first.link.name != second.link.name,
        "method": getattr(first.model, "method", first) != getattr(second.model, "method", second),
        "standard errors": first.errors != second.errors and first.robust is not None,
    }
    for what, differs in differences.items():
        if differs:
            raise DataError(
                f"{names} differ in their {what}, so neither is a case of the other. Use compare()."
            )


def _within(smaller: LikelihoodFit, larger: LikelihoodFit) -> Constraint:
    """The constraint on `larger` that gives `smaller`, found from their columns, whatever the terms are called."""
    axes, triangle = np.linalg.qr(larger.conditioned().T)
    own = np.linalg.qr(smaller.conditioned().T)[0]
    first, second = (0 if fit.design.offset is None else fit.design.offset for fit in (smaller, larger))
    wanted: Floats = np.column_stack([own, np.zeros(smaller.n) + first - second])
    inside = axes.T @ wanted
    if (np.linalg.norm(wanted - axes @ inside, axis=0) > 1e-6 * np.linalg.norm(wanted, axis=0)).any():
        raise DataError(
            f"{smaller.model.label!r} is not nested in {larger.model.label!r}, so no test applies. Use compare()."
        )
    across = complement(inside[:, :-1])
    return larger.lift(Constraint(across @ triangle, across @ inside[:, -1]))
