"""Fix the rows, the response's coding, the weights and the splits once, for all the models of a comparison."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prediction.splitting.plans import KFold, LeaveOneOut, Plan, as_plan
from prediction.splitting.splits import Splits
from understanding.arrays import Floats
from understanding.data.columns import as_factor
from understanding.data.dataset import Data, Dataset
from understanding.data.rows import Rows, keep_usable
from understanding.design import read_weights, require_column_name
from understanding.design.response import Response
from understanding.distributions.families import Family
from understanding.errors import DataError, OptionError, listing, naming, require_whole
from understanding.model import Model, as_model, unusable_rows


@dataclass(frozen=True, eq=False)
class Experiment:
    """`data` holds the shared usable rows. `models` have their family and event settled, so no fold can differ.

    `weights` score every model and include the trials.
    """

    data: Dataset
    rows: Rows
    models: Mapping[str, Model]
    responses: Mapping[str, Response]
    weights: Floats | None
    plan: Plan
    splits: Splits
    seed: int
    notes: tuple[str, ...]

    @property
    def response(self) -> Response:
        """The leading model's. All have the same `observed`."""
        return self.responses[leading(self.responses)]

    @property
    def families(self) -> list[Family]:
        """The families that could define a deviance: gaussian only if there is no other."""
        found = {r.target.family.name.removeprefix("quasi"): r.target.family for r in self.responses.values()}
        families = [family for name, family in found.items() if name != "gaussian" or len(found) == 1]
        return sorted(families, key=lambda family: family.outcome == "number")


class Specification(NamedTuple):
    """Models with their open settings filled in, the weights that score them, and the groups that folds follow."""

    models: dict[str, Model]
    weights: str | None
    groups: str | None
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        models: Mapping[str, Model | str],
        family: str | None,
        event: Hashable | None,
        weights: str | None,
        groups: str | None,
    ) -> Specification:
        require_column_name("weights", weights)
        require_column_name("groups", groups)
        options = {"family": family, "event": event, "weights": weights, "groups": groups}
        specified = {name: as_model(model).with_defaults(**options) for name, model in models.items()}
        groups = _shared_groups(specified.values()) if groups is None else groups
        weights, notes = _shared_weights(specified.values()) if weights is None else (weights, ())
        return cls(specified, weights, groups, notes)


def prepare(
    models: Mapping[str, Model | str],
    data: Data,
    plan: Any = None,
    *,
    family: str | None = None,
    event: Hashable | None = None,
    weights: str | None = None,
    groups: str | None = None,
    seed: int = 0,
) -> Experiment:
    """The options fill in what each model leaves open. Weights or groups that the models share need no repeating."""
    require_whole("seed", seed, 0)
    specified, weights, groups, weight_notes = Specification.of(models, family, event, weights, groups)
    data = Dataset.of(data)
    settings = (weights, groups, *(model.weights for model in specified.values()))
    data = data.having(reserved=data.reserved | {data.resolve(name) for name in settings if name is not None})
    reasons = unusable_rows(data, (), weights, groups)
    for name, model in specified.items():
        with naming(name if len(specified) > 1 else None):
            reasons |= model.unusable(data)
    data, rows = keep_usable(data, reasons)
    units = data.units if groups is None else as_factor(data[groups]).codes
    has_few_groups = units is not None and np.count_nonzero(np.bincount(units)) < KFold().folds
    plan = LeaveOneOut() if plan is None and has_few_groups else as_plan(plan, rows)
    data = data.having(
        units=units,
        grouped_by=data.grouped_by if groups is None else groups,
        in_time_order=data.in_time_order or plan.in_time_order,
    )
    responses = {}
    for name, model in specified.items():
        with naming(name if len(specified) > 1 else None):
            responses[name] = model.response(data)
    require_one_response(responses)
    settled, leader = settle(specified, responses), responses[leading(responses)]
    scoring = leader.weighted(read_weights(data, weights))
    splits = plan.split(data, leader, seed)
    return Experiment(
        data, rows, settled, responses, scoring, plan, splits, seed, (*rows.notes, *weight_notes)
    )


def settle(models: Mapping[str, Model], responses: Mapping[str, Response]) -> dict[str, Model]:
    targets = {name: response.target for name, response in responses.items()}
    return {
        name: model.with_defaults(family=targets[name].family.name, event=targets[name].event)
        for name, model in models.items()
    }


def leading(responses: Mapping[str, Response]) -> str:
    """The model whose response says most about the rows: their trials, or their classes."""
    return max(
        responses, key=lambda k: (responses[k].trials is not None, responses[k].target.outcome != "number")
    )


def _shared_groups(models: Iterable[Model]) -> str | None:
    named = list(dict.fromkeys(model.grouping for model in models if model.grouping is not None))
    if len(named) > 1:
        raise OptionError(
            f"The models group rows by {listing(named)}. Pass groups= to say which the folds follow."
        )
    return named[0] if named else None


def _shared_weights(models: Iterable[Model]) -> tuple[str | None, tuple[str, ...]]:
    named = {model.weights for model in models}
    if len(named) == 1:
        return named.pop(), ()
    return None, (
        "The models are fitted with different weights, and scored with none. Pass weights= to score with some.",
    )


def require_one_response(responses: Mapping[str, Response]) -> None:
    (first_name, first), *others = responses.items()
    for name, other in others:
        same_shape = (first.target.outcome == "classes") == (other.target.outcome == "classes")
        same_trials = first.trials is None or other.trials is None or np.allclose(first.trials, other.trials)
        if not (same_shape and same_trials and _same(first.observed, other.observed)):
            raise DataError(
                f"Models can be compared only on one response, but {first_name!r} predicts "
                f"{first.target.description} and {name!r} predicts {other.target.description}"
                + (" with other trials." if not same_trials else "." if same_shape else " by class.")
                + " Only a transform of one column that can be inverted, such as log(y), counts as the same."
            )


def _same(first: Floats, second: Floats) -> bool:
    return np.array_equal(first, second) or np.allclose(first, second, rtol=1e-14, atol=0)
