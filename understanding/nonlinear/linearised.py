"""The regression on a curve's derivatives, which has the curve's own estimates, residuals and sandwich.

Errors, tests and checks are those of this regression (Bates and Watts, 1988).
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from understanding.arrays import Bools, Floats
from understanding.data.columns import Factor
from understanding.design import Design
from understanding.design.specification import Specification
from understanding.diagnostics import mean, scatter
from understanding.diagnostics.residuals import Residuals
from understanding.diagnostics.results import Check, NotApplicable
from understanding.diagnostics.running import Checker
from understanding.distributions.tails import Test
from understanding.formula import Encoding, Predictors, Term, Variable
from understanding.formula.expressions import Call, Name
from understanding.inference.estimates import Sandwich
from understanding.nonlinear.squares import Minimum, Squares
from understanding.regression.fit import RegressionFit
from understanding.regression.model import Regression

_ROWS_FOR_EACH_TERM = 3
_LEAST_NEW = 0.1
_ANOTHER_CURVE = "Try another curve, and compare it with a spline."


def linearise(
    model: Specification,
    covariance: str | None,
    design: Design,
    labels: pd.Index,
    squares: Squares,
    at: Minimum,
) -> RegressionFit | None:
    """None if no parameter is free to move the curve."""
    if not (kept := at.kept).any():
        return None
    names = list(labels.where(~at.undetermined, labels + " (undetermined)")[kept])
    jacobian = squares.jacobian(at.parameters)[:, kept] / squares.roots[:, None]
    offset = squares.rows.mean(at.parameters) - jacobian @ at.parameters[kept]
    # Each derivative is a function of all the curve's columns, by which rows are recognised as repeats.
    node = Call("derivative", tuple(map(Name, design.formula.predictors)))
    terms = tuple(Term((Variable(name, node),)) for name in names)
    formula = replace(design.formula, terms=terms, intercept=False)
    encoding = Encoding(formula, design.encoding.evaluate, {}, dict.fromkeys(names, 1), design.resampled)
    predictors = Predictors(encoding, design.n, dict(zip(names, jacobian.T, strict=True)), offset)
    regression = Regression(
        model.formula, "gaussian", weights=model.weights, groups=model.grouping, covariance=covariance
    )
    return regression.estimate(design.having(predictors=predictors))


class Uncertainty(NamedTuple):
    """What a curve keeps of that regression's errors, as `EstimatedFit` names them."""

    root: Floats
    unscaled_root: Floats
    df: float
    robust: str | None = None
    errors: str = "from the model"
    rejected_variance: str = ""
    notes: tuple[str, ...] = ()
    sandwich: Sandwich | None = None

    @classmethod
    def of(cls, linear: RegressionFit | None, kept: Bools, sigma: float, df: float) -> Uncertainty:
        """The curve's own `sigma` has digits that the regression's loses."""
        if linear is None:
            return cls(np.zeros((len(kept), 1)), np.zeros((len(kept), 1)), df)
        spread = np.eye(len(kept))[:, kept]
        unscaled = spread @ linear.unscaled_root.toarray()
        if linear.robust is None:
            return cls(unscaled * sigma, unscaled, df)
        stated = linear.robust, linear.errors, linear.rejected_variance, linear.error_notes
        return cls(spread @ linear.covariance_root, unscaled, linear.reference_df, *stated, linear.sandwich)


def lack_of_fit_test(linear: RegressionFit) -> Test | None:
    residuals = Residuals.of_cases(linear)
    try:
        check = mean.lack_of_fit(residuals)
    except NotApplicable:
        return None
    return Test(check.statistic, check.df, residuals.n - residuals.basis.rank - check.df)


def curvature(residuals: Residuals) -> Check:
    """For each column, the lowest polynomials in its ranks that the parameters cannot take up, as further terms."""
    further: list[Floats] = []
    for name in residuals.fit.design.formula.predictors:
        if isinstance(column := residuals.column(name), Factor) or len(points := np.unique(column)) < 3:
            continue
        ranks = 2 * np.searchsorted(points, column) / (len(points) - 1) - 1
        new = mean.new_part(
            residuals, np.polynomial.legendre.legvander(ranks, min(len(points) - 1, 12)).T.astype(float)
        )
        further += list(new[np.vecdot(new, new) > _LEAST_NEW][:2])
    if not further:
        raise NotApplicable("the curve can already follow any smooth pattern in these rows")
    if residuals.df_residual < _ROWS_FOR_EACH_TERM * len(further):
        raise NotApplicable("too few rows to try a freer curve")
    check = mean.added(residuals, np.array(further))
    return check.graded(
        mean.PATTERN_MATTERS,
        f"the residuals follow a smooth pattern, as large as {check.size:.0%} of their SD",
        _ANOTHER_CURVE,
    )


def _advising(checker: Checker, advice: str) -> Checker:
    """A regression's check, with a remedy that suits a curve."""

    def check(residuals: Residuals) -> Check:
        found = checker(residuals)
        return (
            found.noting(f"{found.finding.partition('. ')[0]}. {advice}")
            if found.grade == "notable"
            else found
        )

    return check


def _of_terms(_: Residuals) -> Check:
    raise NotApplicable("it is about the terms of a linear formula")


CHECKERS: dict[str, Checker] = {
    "lack_of_fit": _advising(mean.lack_of_fit, _ANOTHER_CURVE),
    "curvature": curvature,
    "normality": _advising(
        scatter.normality, "See the Q-Q panel of plot(); intervals for new observations suffer most."
    ),
    "reset": _of_terms,
    "vif": _of_terms,
}
