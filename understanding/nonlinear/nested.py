"""Tests of nested curves. Whether one is a case of another is found by fitting it, whatever the formulas look like."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import Test
from understanding.errors import DataError, OptionError, require_choice
from understanding.fits import Fit
from understanding.inference.anova import by_likelihood
from understanding.inference.estimates import EstimatedFit
from understanding.inference.nested import OwnTests, anova, not_nested, require_same_rows
from understanding.inference.tested import TestKind
from understanding.regression.fit import RegressionFit


class NestedCurves(OwnTests, EstimatedFit):
    """What `und.anova` asks of a curve."""

    @abstractmethod
    def regression(self, what: str) -> RegressionFit:
        """The regression on the derivatives at the estimates. `what` names its use, for the error if there is none."""

    @abstractmethod
    def tangent_at(self, means: Floats, start: pd.Series) -> RegressionFit | None:
        """The regression on the derivatives where the curve gives these means; None if it cannot give them."""

    def among(self, fits: Sequence[Fit], test: TestKind | None) -> pd.DataFrame:
        """The extra sum of squares over the larger fit's variance, as in R.

        With robust errors it is the test of the Gauss-Newton regression at the smaller fit (Davidson and MacKinnon,
        1993).
        """
        require_choice("test", test, (None, "f", "wald"))
        if len(fits) == 1:
            raise OptionError("A curve has no terms. Give anova() two nested fits, or use fit.test('a = 0').")
        ordered, rows, notes = sorted(map(_least_squares, fits), key=lambda fit: fit.rank), {}, list[str]()
        for smaller, larger in pairwise(ordered):
            rows[larger.model.label], remarks = _between(smaller, larger, test)
            notes += remarks
        table = pd.DataFrame(
            [(each.statistic, each.df, each.p_value, each.df_residual) for each in rows.values()],
            pd.Index(list(rows), name="model"),
            ["statistic", "df", "p_value", "df_residual"],
        )
        title = f"Each fit against the one before, starting from {ordered[0].model.label} (F)"
        return NotedFrame.of(table, title, tuple(dict.fromkeys(notes)))


type Squared = NestedCurves | RegressionFit


def _least_squares(fit: Fit) -> Squared:
    is_linear = isinstance(fit, RegressionFit) and fit.family.is_least_squares and fit.estimator.is_ml
    if not (is_linear or isinstance(fit, NestedCurves)):
        raise OptionError("anova() sets a curve against curves and least-squares regressions. Use compare().")
    assert isinstance(fit, NestedCurves | RegressionFit)
    return fit


def _linear(fit: Squared) -> RegressionFit:
    return fit.regression("tests") if isinstance(fit, NestedCurves) else fit


def _between(smaller: Squared, larger: Squared, test: TestKind | None) -> tuple[Test, list[str]]:
    inner, outer, df = _linear(smaller), _linear(larger), round(larger.rank - smaller.rank)
    is_alike = (inner.asked, inner.model.grouping) in [(None, None), (outer.asked, outer.model.grouping)]
    require_same_rows(smaller, larger, {"standard errors": not is_alike})
    design, tangent = larger.design, None
    if df > 0 and isinstance(larger, NestedCurves):
        tangent = larger.tangent_at(smaller.fitted_mean, smaller.coefficients["estimate"].dropna())
    elif df > 0:
        rest = smaller.fitted_mean - (0 if design.offset is None else design.offset)
        axes = np.linalg.qr(design.matrix() @ outer.maximum.to_design)[0]
        tangent = outer if np.allclose(axes @ (rest @ axes), rest, 0, 1e-8 * np.abs(rest).max()) else None
    if tangent is None:
        raise not_nested(smaller, larger)
    if larger.is_exact:
        raise DataError(f"{larger.model.label!r} fits exactly, which leaves no error to test against.")
    notes = [*smaller.problems, *larger.problems]
    is_regular = tangent.rank - inner.rank == df
    if test == "wald" or (outer.robust and test is None):
        if not is_regular:
            raise DataError(
                f"Where {larger.model.label!r} equals the smaller fit, some of its parameters have no effect or are "
                "at a bound, so no robust test applies. Use compare(), or test='f' with covariance='model'."
            )
        row = anova(inner, tangent, test="wald").iloc[0]
        return Test(row["statistic"], df, row["df_residual"]), [*notes, *larger.caveats]
    notes += by_likelihood(outer, "test='f'", "test='wald'")[1]
    if not is_regular:
        notes.append(
            f"Where {larger.model.label} equals the smaller fit, some of its parameters have no effect or are at a "
            "bound, so its p-value is only a rough guide."
        )
    less, more = (float(design.unit_weights @ (design.y - fit.fitted_mean) ** 2) for fit in (larger, smaller))
    if less > more * (1 + 1e-6):
        raise DataError(f"{larger.model.label!r} is at a local minimum. Start it from the smaller fit.")
    left = larger.n - larger.rank
    return Test(max(more - less, 0) / df / (less / left), df, left), notes
