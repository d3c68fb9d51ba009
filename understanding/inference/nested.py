"""Tests of nested fits, each of which is a restriction of the largest."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.display.noted import NotedFrame
from understanding.errors import DataError, OptionError
from understanding.fits import Fit
from understanding.inference.anova import Tester, UntestableError, table_of_tests, tests_of_terms
from understanding.inference.tested import TestedFit, TestKind
from understanding.linalg.constraints import Constraint, complement


class OwnTests(ABC):
    """A fit that is not tested by constraints, as a mixed model is not."""

    @abstractmethod
    def among(self, fits: Sequence[Fit], test: TestKind | None) -> pd.DataFrame:
        """What `und.anova` gives for some fits, of which this is one."""


def anova(*fits: Fit, test: TestKind | None = None) -> pd.DataFrame:
    """Test each of some nested fits against the next smaller; with one fit, its type II tests.

    Parameters
    ----------
    *fits : RegressionFit, MixedFit or NonlinearFit
        Fits to the same rows. Nesting is judged from their columns, whatever the terms are called. The dispersion
        and any robust errors are the largest fit's; among curves, those of the larger of each pair.
    test : {"f", "lr", "wald"}, optional
        The default is F where the dispersion is estimated, Wald's where the errors are robust, and otherwise the
        likelihood ratio, with theta estimated again.

    Returns
    -------
    DataFrame
        `statistic`, `df` and `p_value` for each fit but the smallest.

    Examples
    --------
    >>> births = tc.datasets.load("birthwt")
    >>> und.anova(und.fit("low ~ lwt", births), und.fit("low ~ lwt + smoke", births)).round(3)
                       statistic  df  p_value
    model
    low ~ lwt + smoke       4.35   1    0.037
    """
    if own := [fit for fit in fits if isinstance(fit, OwnTests)]:
        return own[0].among(fits, test)
    tested = [fit for fit in fits if isinstance(fit, TestedFit)]
    if not fits or len(tested) < len(fits):
        raise OptionError(
            "anova() takes fitted regressions, as in anova(fit('y ~ x', d), fit('y ~ x + z', d))."
        )
    if len(tested) == 1:
        return tests_of_terms(tested[0], test)
    ordered = sorted(tested, key=lambda fit: fit.rank)
    largest = ordered[-1]
    for smaller, larger in pairwise(ordered):
        is_alike = (smaller.asked, smaller.model.grouping) in [
            (None, None),
            (larger.asked, larger.model.grouping),
        ]
        others = {"method": smaller.estimator != larger.estimator, "standard errors": not is_alike}
        require_same_rows(smaller, larger, others)
        _within(smaller, larger)
    by_f = largest.robust is None and largest.estimator.has_profile and np.isfinite(largest.model_df)
    tester = Tester(largest, test or ("f" if by_f else None), release_shapes=True)
    constraints = [_within(fit, largest) for fit in ordered]
    rows = {}
    for fit, (inner, outer) in zip(ordered[1:], pairwise(constraints), strict=True):
        try:
            result = tester.between(inner, outer)
        except UntestableError as reason:
            raise DataError(
                f"{fit.model.label!r} cannot be tested against the fit before it: {reason}."
            ) from None
        rows[fit.model.label] = result
    table = table_of_tests(rows, "model", tester)
    title = f"Each fit against the one before, starting from {ordered[0].model.label} ({tester.name})"
    return NotedFrame.of(table, title, tuple(tester.notes()))


def require_same_rows(first: Fit, second: Fit, others: dict[str, bool] | None = None) -> None:
    """And the same response and family. `others` are further things in which the fits may differ."""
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
        "family": first.family.title != second.family.title,
        "link": first.family.link.name != second.family.link.name,
        **(others or {}),
    }
    for what, differs in differences.items():
        if differs:
            raise DataError(
                f"{names} differ in their {what}, so neither is a case of the other. Use compare()."
            )


def not_nested(smaller: Fit, larger: Fit) -> DataError:
    return DataError(
        f"{smaller.model.label!r} is not nested in {larger.model.label!r}, so no test applies. Use compare()."
    )


def _within(smaller: TestedFit, larger: TestedFit) -> Constraint:
    """The constraint on `larger` that gives `smaller`, found from their columns."""
    (own, _), (axes, triangle) = (
        np.linalg.qr(fit.design.matrix() @ fit.maximum.to_design) for fit in (smaller, larger)
    )
    first, second = (0 if fit.design.offset is None else fit.design.offset for fit in (smaller, larger))
    wanted: Floats = np.column_stack([own, np.zeros(len(own)) + first - second])
    inside = axes.T @ wanted
    # Offsets that are equal but for rounding differ by noise, which lies in no model.
    limits = 1e-6 * np.linalg.norm(wanted, axis=0)
    limits[-1] += 1e-9 * np.linalg.norm(smaller.eta)
    if (np.linalg.norm(wanted - axes @ inside, axis=0) > limits).any():
        raise not_nested(smaller, larger)
    across = complement(inside[:, :-1])
    return larger.maximum.lift(Constraint(across @ triangle, across @ inside[:, -1]))
