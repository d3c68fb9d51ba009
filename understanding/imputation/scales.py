"""Which numbers are drawn on the scale of their logarithm, and which are curves of one another."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.data.columns import Column
from understanding.data.dataset import Dataset
from understanding.formula import Formula
from understanding.formula.expressions import Call, Name, Node, columns_of, walk
from understanding.imputation.columns import features_of
from understanding.imputation.draws import residuals_of

_LOGS = ("log", "log2", "log10")
_UNCHANGING = ("I", "C", "factor", "ordered", "center", "scale", "standardize", "offset", "np.negative")
_MOST_COMPARED, _FEWEST_STEPS, _STRAIGHT = 2000, 5, 0.9995
# Where gaps depend strongly on the response, the second stands for a bias below a fifth of a standard error.
_SKEWED, _TOLERATED = 0.5, 3.0
_ROWS_FOR_A_FEATURE = 5


def is_straight(node: Node) -> bool:
    """Whether it is a column, perhaps in other units, as in ``I((age - 50) / 10)``."""
    match node:
        case Call("np.add" | "np.subtract" | "np.multiply", (first, second)) if not columns_of(first):
            return is_straight(second)
        case Call("np.add" | "np.subtract" | "np.multiply" | "np.divide", (first, second)):
            return is_straight(first) and not columns_of(second)
        case Call(function, (first, *_)):
            return function in _UNCHANGING and is_straight(first)
    return isinstance(node, Name)


def is_skewed(column: Column) -> bool:
    """Whether it holds positive numbers that are much less skewed on the log scale."""
    values = np.asarray(column, dtype=float)
    values = values[~np.isnan(values)]
    if values.min() <= 0 or len(np.unique(values)) < 3:
        return False
    skew, logged = (abs(float(np.mean(features_of(x) ** 3))) for x in (values, np.log(values)))
    return skew > max(_SKEWED, 2 * logged)


def shape_biases_matching(values: Floats, terms: Floats, others: Sequence[Floats], response: Floats) -> bool:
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


def has_curve_of(name: str, data: Dataset, numbers: Sequence[str]) -> bool:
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


def logged_columns(
    formula: Formula, data: Dataset, numbers: Sequence[str], is_whole: Bools, features: Floats
) -> list[str]:
    """The incomplete `numbers` to model on a log scale.

    They are those that the formula logs; and skewed ones, unless they follow the other columns better as they are.
    `features` are those of the complete terms.
    """
    calls = (node for variable in (*formula.variables, *formula.offsets) for node in walk(variable.node))
    inside = [
        call.arguments[:1]
        for call in calls
        if isinstance(call, Call) and call.function.removeprefix("np.") in _LOGS
    ]
    values = {name: np.asarray(data[name], dtype=float) for name in numbers}
    skewed = [name for name in numbers if is_skewed(values[name])]

    def prefers_log(name: str) -> bool:
        others = [values[other] for other in numbers if other != name]
        others += [np.log(values[other]) for other in skewed if other != name]
        return _prefers_log(values[name][is_whole], features[is_whole], [x[is_whole] for x in others])

    return [
        name
        for name in data.missing(numbers)
        if ((Name(name),) in inside and np.nanmin(values[name]) > 0) or (name in skewed and prefers_log(name))
    ]


def _prefers_log(values: Floats, features: Floats, others: Sequence[Floats]) -> bool:
    """By Box and Cox's likelihood, if there are rows enough to tell."""
    if len(values) < features.shape[1] + len(others) + 3:
        return True
    features, scaled = (
        np.hstack([features, *map(features_of, others)]),
        values / np.exp(np.log(values).mean()),
    )
    plain, logged = (np.linalg.norm(residuals_of(features, x)) for x in (scaled, np.log(scaled)))
    return bool(logged <= plain)
