"""Grids of settings, and how a setting reaches the model, the wrapped model or the estimator that has it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, replace
from itertools import islice, product
from math import prod
from numbers import Real
from typing import Any

import numpy as np

from prediction.learners.learner import Learner
from understanding.arrays import Floats
from understanding.data.dataset import Dataset
from understanding.errors import OptionError, nearest
from understanding.model import Model
from understanding.wrappers import Wrapper

type Grid = Mapping[str, Sequence[Any]]
type Settings = dict[str, Any]

MOST_CANDIDATES = 10_000
# These decide the rows or the response, which all candidates must share.
_FIXED = ("formula", "family", "event", "weights", "groups", "functions", "model")


def read_grid(model: Model, grid: object) -> dict[str, tuple[Any, ...]]:
    """A copy of the user's grid, once the model has accepted each name and each value."""
    if not isinstance(grid, Mapping) or not grid:
        raise OptionError(
            f"grid must map settings to their values, such as {{'penalty': [1, 10]}}, not {grid!r}."
        )
    known, checked = _setting_names(model), {}
    for name, values in grid.items():
        if name in _FIXED:
            raise OptionError(
                f"{name!r} cannot be tuned. Set the alternatives side by side with twocultures.compare."
            )
        if name not in known:
            raise OptionError(f"{model.label} has no setting {name!r} to tune. {nearest(name, known)}")
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping | set | frozenset)
        listed = islice(values if is_list else (), MOST_CANDIDATES + 1)
        checked[name] = tuple(v.item() if isinstance(v, np.generic) else v for v in listed)
        if len(checked[name]) > MOST_CANDIDATES:
            raise OptionError(f"The grid has more values of {name!r} than the limit of {MOST_CANDIDATES:,}.")
        if not checked[name]:
            raise OptionError(f"The grid needs a list of values for {name!r}, not {values!r}.")
    if (count := prod(map(len, checked.values()))) > MOST_CANDIDATES:
        raise OptionError(
            f"The grid has {count:,} combinations; the limit is {MOST_CANDIDATES:,}. Thin it out."
        )
    for settings in combinations(checked):
        configured(model, settings)
    return checked


def own_grid(model: Model, data: Dataset) -> Grid:
    """The model's default grid. In a `Tuned`, that name holds the user's grid, and nothing is left to tune."""
    if not callable(model.grid):
        return {}
    return model.grid(data) or (own_grid(model.model, data) if isinstance(model, Wrapper) else {})


def combinations(grid: Grid) -> list[Settings]:
    """The last setting varies fastest."""
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def configured(model: Model, settings: Mapping[str, Any]) -> Model:
    """A copy of the model with these settings. The outermost model that has a setting takes it."""
    names = {field.name for field in fields(model)}
    own = {name: value for name, value in settings.items() if name in names}
    if rest := {name: value for name, value in settings.items() if name not in names}:
        if isinstance(model, Wrapper):
            own["model"] = configured(model.model, rest)
        else:
            from sklearn.base import clone

            assert isinstance(model, Learner)
            own["estimator"] = clone(own.get("estimator", model.estimator)).set_params(**rest)
    return replace(model, **own)


def complexity(grid: Grid, default: Grid) -> Floats:
    """For each combination, the sum of its values' ranks from the simplest.

    Numbers are ranked in the direction of the model's own grid, whatever order the user gave them in. Any other
    values are taken to be listed from the simplest.
    """
    ranks = []
    for name, values in grid.items():
        own, rank = default.get(name, ()), np.arange(len(values))
        if len(own) > 1 and are_numbers([*own, *values]):
            rank = np.unique(np.sign(own[-1] - own[0]) * np.array(values), return_inverse=True)[1]
        ranks.append(rank / max(int(rank.max()), 1))
    return np.array([sum(combination) for combination in product(*ranks)])


def are_numbers(values: Iterable[object]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def _setting_names(model: Model) -> list[str]:
    names = [field.name for field in fields(model) if field.name not in _FIXED]
    if isinstance(model, Wrapper):
        return [*names, *_setting_names(model.model)]
    # A user's estimator needs only fit and predict.
    if isinstance(model, Learner) and hasattr(model.estimator, "get_params"):
        return [*names, *model.estimator.get_params()]
    return names
