"""A trial of both methods on values that were seen, which are hidden and imputed again.

Compatible draws rest on a model of each predictor and one of the response. If both hold, no method comes closer to the
true values. So where matching comes much closer, one of them is wrong, and its draws would distort the fit.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from understanding.arrays import Floats, Ints
from understanding.data.dataset import Dataset
from understanding.errors import DataError, FitError
from understanding.imputation.chains import Imputer
from understanding.imputation.columns import Number
from understanding.imputation.setting import Setting

_FOLDS, _MOST_ITERATIONS, _FEWEST_SEEN = 4, 5, 30
# How many times those of matching the errors may be: on average; and as a root mean square, if the fit is so close
# that a few wrong values would decide its residuals.
_MEAN, _ROOT_MEAN_SQUARE = 1.5, 2.0
# In standard errors of the mean difference.
_BEYOND_CHANCE = 3.0
# In standard deviations of the column.
_NEGLIGIBLE = 1e-4


def imputer_for(setting: Setting, iterations: int, seed: int) -> Imputer:
    """With the setting's method, unless that was left open and compatible draws fail the trial."""
    imputer = Imputer(setting, iterations, seed)
    columns = [c for c in setting.incomplete if isinstance(c, Number) and len(c.seen) >= _FEWEST_SEEN]
    # Matching shrinks hazard ratios, however close it comes.
    if setting.method or not setting.is_compatible or not columns or setting.formula.is_survival:
        return imputer
    form, shapes, _ = imputer.choices
    if form.is_plain and not form.zooms and not any(own.ranking or own.bent for own in shapes):
        return imputer
    matching = replace(setting, method="matching", is_compatible=False)
    try:
        drawn, matched = (
            _errors(own, columns, min(iterations, _MOST_ITERATIONS), seed) for own in (setting, matching)
        )
    except (DataError, FitError):
        # Too little is left without the hidden values.
        return imputer
    fails = _is_worse(drawn, matched, 1, _MEAN)
    if form.zooms:
        fails = fails or _is_worse(drawn, matched, 2, _ROOT_MEAN_SQUARE)
    # In a small table, one draw from a long tail can decide the trial although both models hold. Only a fit that is
    # nearly exact, and so has several zooms, cannot bear that one.
    if len(form.zooms) < 2:
        fails = fails and any(_is_clear(a - b) for a, b in zip(drawn, matched, strict=True))
    return Imputer(matching, iterations, seed) if fails else imputer


def _is_clear(excess: Floats) -> bool:
    return bool(excess.mean() * np.sqrt(len(excess)) > _BEYOND_CHANCE * excess.std())


def _is_worse(drawn: list[Floats], matched: list[Floats], order: int, times: float) -> bool:
    """For some column, by more than it is better for any other."""
    ratios = [
        np.linalg.norm(a, order) / np.linalg.norm(b, order) for a, b in zip(drawn, matched, strict=True)
    ]
    return bool(max(ratios) * min(1, *ratios) > times)


def _errors(setting: Setting, columns: list[Number], iterations: int, seed: int) -> list[Floats]:
    """For each column, how far each value that was seen is from its own imputation."""
    rng = np.random.default_rng(seed)
    folds = [rng.permutation(len(column.seen)) % _FOLDS for column in columns]
    errors = [np.empty(len(column.seen)) for column in columns]
    for fold in range(_FOLDS):
        data = setting.data
        for column, own in zip(columns, folds, strict=True):
            data = _hidden(setting, data, column.name, column.seen[own == fold])
        table = next(Imputer(replace(setting, given=data), iterations, seed + fold)(1))
        for column, own, error in zip(columns, folds, errors, strict=True):
            error[own == fold] = (np.asarray(table[column.name])[column.seen] - column.values)[own == fold]
    return [np.abs(error) / c.values.std() + _NEGLIGIBLE for error, c in zip(errors, columns, strict=True)]


def _hidden(setting: Setting, data: Dataset, name: str, rows: Ints) -> Dataset:
    """Without the values in these rows, or anything that was computed from them."""
    values = np.array(data[name], dtype=float)
    values[rows] = np.nan
    data = data.assign({name: values})
    for relation in setting.relations:
        if name in relation.sources:
            data = _hidden(setting, data, relation.name, rows)
    return data
