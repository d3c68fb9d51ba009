"""Likelihood-ratio tests between nested fits, some of which have random effects."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.display.noted import NotedFrame
from understanding.distributions.tails import Test
from understanding.errors import DataError, OptionError
from understanding.fits import Fit
from understanding.inference.nested import require_same_rows
from understanding.inference.tested import TestedFit
from understanding.mixed.estimated import MixedEstimates
from understanding.mixed.significance import on_boundary


def nested_tests(fits: Sequence[Fit]) -> NotedFrame:
    """By maximum likelihood, whatever the fits' own method. If one needs Laplace's approximation, all take it."""
    for fit in fits:
        is_plain = isinstance(fit, TestedFit) and fit.estimator.is_ml and fit.model.grouping is None
        if not (is_plain or isinstance(fit, MixedEstimates)):
            raise OptionError(
                f"{fit.model.label!r} has no likelihood to set against a mixed model's. Use compare()."
            )
    ordered, rows = sorted(fits, key=lambda fit: fit.df), {}
    for smaller, larger in pairwise(ordered):
        require_same_rows(smaller, larger)
        df = round(larger.df - smaller.df)
        if df < 1 or not _has_columns_of(larger, smaller) or not _variances(smaller) <= _variances(larger):
            raise DataError(
                f"{smaller.model.label!r} is not nested in {larger.model.label!r}, so no test applies. Use compare()."
            )
        by_laplace = isinstance(larger, MixedEstimates) and larger.optimum.point.model.nodes == 1
        statistic = max(2 * (larger.formula_loglik - _loglik(smaller, by_laplace)), 0)
        is_bounded = any(len(key[1]) == 1 for key in _variances(larger) - _variances(smaller))
        rows[larger.model.label] = (
            statistic,
            df,
            on_boundary(statistic, df) if is_bounded else Test(statistic, df).p_value,
        )
    table = pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name="model"), ["statistic", "df", "p_value"]
    )
    notes = (
        "Where a variance is added, p is from an equal mixture of chi-squares on df and df - 1. For fixed terms "
        "with few groups, the larger fit's own anova() is more accurate.",
        *dict.fromkeys(problem for fit in ordered for problem in fit.problems),
    )
    return NotedFrame.of(
        table,
        f"Each fit against the one before, starting from {ordered[0].model.label} (likelihood ratio)",
        notes,
    )


def _loglik(fit: Fit, by_laplace: bool) -> float:
    if not (by_laplace and isinstance(fit, MixedEstimates) and fit.optimum.point.model.nodes > 1):
        return fit.formula_loglik
    point = fit.optimum.point
    return -fit.training.refitted(fit.training.rows, point, np.eye(len(point.beta)), nodes=1).point.value / 2


def _variances(fit: Fit) -> set[tuple[frozenset[str], frozenset[str]]]:
    """Each free entry of the effects' covariance, by the grouping's columns and those of the one or two effects."""
    if not isinstance(fit, MixedEstimates):
        return set()
    random = fit.learnt.random
    return {
        (frozenset(random.groupings[block.grouping].columns), frozenset({first, second}))
        for block in random.blocks
        for first in random.names[block.slots]
        for second in random.names[block.slots]
    }


def _has_columns_of(larger: Fit, smaller: Fit) -> bool:
    def unit(matrix: Floats) -> Floats:
        return matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)

    first, second = (0.0 if fit.design.offset is None else fit.design.offset for fit in (smaller, larger))
    inner, outer = (unit(fit.design.matrix()) for fit in (smaller, larger))
    wanted = np.column_stack([inner, unit(np.zeros(len(inner)) + first - second)])
    return bool(np.linalg.norm(wanted - outer @ np.linalg.lstsq(outer, wanted)[0], axis=0).max() < 1e-6)
