"""Which numbers are drawn on the scale of their logarithm."""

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
_SKEWED = 0.5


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
