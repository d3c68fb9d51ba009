"""The rules that choose between matching and compatible draws, before any value is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from understanding.arrays import Floats
from understanding.data.dataset import Dataset
from understanding.imputation.columns import features_of
from understanding.imputation.draws import residuals_of
from understanding.imputation.roles import curved, imputable
from understanding.imputation.setting import Setting

# The share of the response's variance that a close fit leaves.
CLOSE = 0.1
_MOST_COMPARED, _FEWEST_STEPS, _STRAIGHT = 2000, 5, 0.9995
# Where gaps depend strongly on the response, the second stands for a bias below a fifth of a standard error.
_SKEWED, _TOLERATED = 0.5, 3.0
_ROWS_FOR_A_FEATURE = 5


def with_method(setting: Setting) -> Setting:
    return replace(setting, is_compatible=True) if _is_compatible(setting) else setting


def _is_compatible(setting: Setting) -> bool:
    if setting.method is not None:
        return setting.method == "compatible"
    gaps = setting.data.missing(setting.names)
    if setting.formula.is_survival or not all(may_match(setting, name) for name in gaps):
        return True
    return bool(gaps) and _needs_exact_responses(setting)


def may_match(setting: Setting, name: str) -> bool:
    """Whether the method is open, and the column has no curve and is nearly linear in the response.

    Matching also shrinks hazard ratios.
    """
    formula, data = setting.formula, setting.data
    if setting.method or formula.is_survival or set(setting.followers) & set(formula.predictors):
        return False
    if name in curved(formula):
        return False
    numbers = [own for own in imputable(formula) if own in setting.numbers]
    # A fold's fit only predicts, which a small bias in its coefficients does not harm.
    if not setting.given.resampled and name not in setting.units and name in imputable(formula):
        if setting.is_under_link or setting.has_large_counts:
            return False
        if name in numbers:
            gaps, at = dict.fromkeys([name, *data.missing(numbers)]), setting.answered
            values, *others = (np.asarray(data[own], dtype=float)[at] for own in gaps)
            if _shape_biases_matching(values, setting.of_terms[at], others, setting.response_features):
                return False
    return not (name in numbers and _has_curve_of(name, data, numbers))


def _needs_exact_responses(setting: Setting) -> bool:
    """Whether a missing response is fitted so closely that a donor's would blur the other columns' regressions."""
    whole, outcome = setting.is_whole, setting.response.target.outcome
    if setting.is_answered.all() or outcome != "number" or setting.given.resampled or not whole.any():
        return False
    terms = setting.terms_of(setting.data.take(np.flatnonzero(whole)))
    y = setting.response_features[whole[setting.answered], -1]
    return bool(residuals_of(terms, y).var() < CLOSE * y.var())


def _shape_biases_matching(values: Floats, terms: Floats, others: Sequence[Floats], response: Floats) -> bool:
    """Whether a number with gaps, or its error given the other columns, is so far from normal that it matters.

    Its mean given the response is then no function of one linear predictor, and its tail has few donors. The bias, in
    standard errors, is about in proportion to the skewness, the share of gaps and the number's own t statistic.
    `terms` and `response` are features, and `others` are the other numbers with gaps.
    """
    is_seen = ~np.isnan(values)
    if len(np.unique(values[is_seen])) < _FEWEST_STEPS:
        return False
    scores, table = features_of(values[is_seen])[:, 0], np.column_stack([values, *others])
    skew, at = abs(float(np.mean(scores * scores * scores))), np.flatnonzero(~np.isnan(table).any(axis=1))
    if len(at) > _ROWS_FOR_A_FEATURE * (terms.shape[1] + len(others)):
        features = np.hstack([terms[at], features_of(table[at, 1:])])
        errors = features_of(residuals_of(features, values[at] - values[at].mean())).ravel()
        squares = errors * errors
        # Two long tails count by the kurtosis, in a form that for one long tail is about the skewness.
        excess = max(float(squares @ squares) / len(at) / 3 - 1, 0)
        skew = max(skew, abs(float(squares @ errors)) / len(at), min(excess, excess**0.5))
    if skew < _SKEWED:
        return False
    without, given = (residuals_of(x[is_seen], scores).var() for x in (terms, np.hstack([terms, response])))
    return bool((skew * (1 - is_seen.mean())) ** 2 * len(scores) * (without - given) > _TOLERATED**2 * given)


def _has_curve_of(name: str, data: Dataset, numbers: Sequence[str]) -> bool:
    """Whether another of the `numbers` is a rising or falling curve of this one, as a square made beforehand is."""
    x = np.asarray(data[name], dtype=float)
    rows = np.flatnonzero(~np.isnan(x))[:_MOST_COMPARED]
    rows = rows[x[rows].argsort()]
    for other in numbers:
        y = np.asarray(data[other], dtype=float)
        both = rows[~np.isnan(y[rows])]
        steps = np.diff(y[both])
        is_monotone = np.count_nonzero(steps) >= _FEWEST_STEPS and not steps.min() < 0 < steps.max()
        if is_monotone and np.ptp(x[both]) and abs(np.corrcoef(x[both], y[both])[0, 1]) < _STRAIGHT:
            return True
    return False
