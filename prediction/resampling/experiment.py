"""Fix the rows, the response's coding, the weights and the splits once, for all the models of a comparison."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from prediction.resampling.buckets import Buckets
from prediction.splitting.hashed import HashedFolds
from prediction.splitting.plans import KFold, LeaveOneOut, Plan, as_plan
from prediction.splitting.splits import Splits
from understanding.arrays import Floats
from understanding.data.columns import as_factor
from understanding.data.dask_frames import needs_all_rows
from understanding.data.dataset import Data, Dataset
from understanding.data.rows import Rows, keep_usable
from understanding.data.sharing import together
from understanding.design import Design, read_weights, require_column_name
from understanding.design.batch import unusable_rows
from understanding.design.lifetimes import has_starts
from understanding.design.response import Response, Target
from understanding.design.screen import PartitionedData, is_partitioned
from understanding.design.subjects import has_lost_subjects, with_subjects
from understanding.design.weights import KINDS, MOST_CASES, as_cases, counts_of, typical_weight
from understanding.distributions.lifetimes import Lifetime
from understanding.distributions.likelihood import Likelihood
from understanding.errors import DataError, OptionError, listing, naming, require_choice, require_whole
from understanding.model import Model
from understanding.wrappers import as_model


@dataclass(frozen=True, eq=False)
class Experiment:
    """`data` holds the shared usable rows. `models` have their family and event settled, so no fold can differ.

    `scored_by` names the weights that score every model. For a Dask DataFrame, `splits` are of the `buckets`.
    """

    data: Dataset
    rows: Rows
    models: Mapping[str, Model]
    targets: Mapping[str, Target]
    scored_by: str | None
    plan: Plan
    splits: Splits
    seed: int
    notes: tuple[str, ...]
    buckets: Buckets | None = None

    @property
    def in_memory(self) -> bool:
        return self.buckets is None

    @property
    def target(self) -> Target:
        """The leading model's."""
        return self.targets[leading(self.targets)]

    @cached_property
    def responses(self) -> Mapping[str, Response]:
        """Each model's, on all rows at once. They have the same `observed`."""
        return {name: model.response(Dataset.of(self.data)) for name, model in self.models.items()}

    @property
    def response(self) -> Response:
        return self.responses[leading(self.targets)]

    @cached_property
    def weights(self) -> Floats | None:
        """Those that score every model, with the trials."""
        return self.response.weighted(read_weights(self.data, self.scored_by))

    @cached_property
    def counts(self) -> Floats | None:
        """The cases in each row, if any has several."""
        return counts_of(self.data, self.scored_by) if self.in_memory else None

    @property
    def n(self) -> int:
        return len(self.data) if self.counts is None else round(self.counts.sum())

    @property
    def families(self) -> list[Likelihood]:
        """The families that could define a deviance: gaussian only if there is no other."""
        found = {target.family.name.removeprefix("quasi"): target.family for target in self.targets.values()}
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
        weights_are: str | None,
        groups: str | None,
    ) -> Specification:
        require_column_name("weights", weights)
        require_column_name("groups", groups)
        options = {"family": family, "event": event, "weights": weights, "groups": groups}
        require_choice("weights_are", weights_are, (*KINDS, None))
        specified = {name: as_model(model).with_defaults(**options) for name, model in models.items()}
        specified = _of_one_kind(specified, weights_are)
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
    weights_are: str | None = None,
    groups: str | None = None,
    seed: int = 0,
) -> Experiment:
    """The options fill in what each model leaves open. Weights or groups that the models share need no repeating."""
    require_whole("seed", seed, 0)
    specification = Specification.of(models, family, event, weights, weights_are, groups)
    if is_partitioned(data):
        return _on_partitions(specification, data, plan, seed)
    specified, weights, groups, weight_notes = specification
    data = Dataset.of(data)
    settings = (weights, groups, *(model.weights for model in specified.values()))
    data = data.having(reserved=data.reserved | {data.resolve(name) for name in settings if name is not None})
    reasons = unusable_rows(data, (), weights, groups)
    for name, model in specified.items():
        with naming(name if len(specified) > 1 else None):
            reasons |= model.unusable(data)
    data, rows = keep_usable(data, reasons)
    specified, counts = _counted(specified, data)
    if counts is not None:
        data, rows = as_cases(data, rows, counts)
    if groups is None:
        data = _by_subject(specified, data)
    units = data.units if groups is None else as_factor(data[groups]).codes
    has_few_groups = units is not None and np.count_nonzero(np.bincount(units)) < KFold().folds
    plan = LeaveOneOut() if plan is None and has_few_groups else as_plan(plan, rows)
    data = data.having(
        units=units,
        grouped_by=data.grouped_by if groups is None else groups,
        in_time_order=data.in_time_order or plan.in_time_order,
    )
    if data.cells is not None and data.cells.max() >= 0 and units is None and not plan.deals_cells:
        raise OptionError(
            f"A frequency table of more than {MOST_CASES:,} cases can be split only by KFold or Holdout."
        )
    if (order := plan.order(data)) is not None:
        data, rows = data.take(order), Rows(rows.total, rows.dropped, rows.usable, rows.positions[order])
    responses = _responses(specified, data)
    require_one_response(responses)
    targets = {name: response.target for name, response in responses.items()}
    for name, model in specified.items():
        if model.weights is not None and targets[name].weights_are == "sampling":
            typical_weight(data, model.weights)  # or the first fold's would be remembered for all
    splits, notes = plan.split(data, responses[leading(targets)], seed), (*rows.notes, *weight_notes)
    experiment = Experiment(
        data, rows, settle(specified, targets), targets, weights, plan, splits, seed, notes
    )
    vars(experiment)["responses"] = responses
    return experiment


def _by_subject(models: Mapping[str, Model], data: Dataset) -> Dataset:
    """The time-varying rows of one subject must stay together."""
    timed = {name: model for name, model in models.items() if has_starts(model.parse(data))}
    for response in list(_responses(timed, data).values())[:1]:
        data = with_subjects(data, response)
        if not data.resampled and has_lost_subjects(data, response):
            raise DataError(
                f"In {response.target.name}, rows start where others stop, as time-varying rows do, but no column "
                "says whose they are. Folds must keep a subject's rows together: add a column of subjects and pass "
                "it as groups=. If every row is another subject, that column numbers the rows."
            )
    return data


def _responses(models: Mapping[str, Model], data: Dataset) -> dict[str, Response]:
    responses = {}
    for name, model in models.items():
        with naming(name if len(models) > 1 else None):
            responses[name] = model.response(data)
    return responses


def _of_one_kind(models: dict[str, Model], kind: str | None) -> dict[str, Model]:
    if kind is not None and all(model.weights is None for model in models.values()):
        raise OptionError(f"weights_are={kind!r} describes a column of weights. Name it with weights=.")
    return {
        name: model if model.weights is None else model.with_defaults(weights_are=kind)
        for name, model in models.items()
    }


def _counted(models: dict[str, Model], data: Dataset) -> tuple[dict[str, Model], str | None]:
    """The column of counts, if the rows are a frequency table. They are one for all models or for none."""
    weighted = {name: model for name, model in models.items() if model.weights is not None}
    kinds = {name: response.target.weights_are for name, response in _responses(weighted, data).items()}
    if not (counted := [name for name, kind in kinds.items() if kind == "counts"]):
        return models, None
    column, models = models[counted[0]].weights, _of_one_kind(models, "counts")
    for name, model in models.items():
        if (model.weights, model.weights_are) != (column, "counts"):
            raise OptionError(
                f"{counted[0]!r} takes {column!r} as counts of rows and {name!r} does not, so they describe "
                f"different data. Pass weights={column!r} and weights_are= for all models."
            )
    return models, column


def _on_partitions(specified: Specification, frame: Any, plan: Any, seed: int) -> Experiment:
    plan = KFold() if plan is None else plan
    if not isinstance(plan, KFold):
        raise needs_all_rows(f"The plan {type(plan).__name__}", "Use KFold or HashedFolds.")
    plan = HashedFolds(plan.folds, plan.repeats)
    data = PartitionedData.of(frame, specified.models, specified.weights, specified.groups, seed)

    def learn(name: str) -> Design:
        with data.screen.naming(name):
            return specified.models[name].design(data)

    def require_one(rows: Dataset) -> None:
        responses = {}
        for name, target in targets.items():
            with data.screen.naming(name):
                responses[name] = target.read(rows, read_weights(rows, models[name].weights))
        require_one_response(responses)

    designs = dict(zip(specified.models, together(learn, list(specified.models)), strict=True))
    targets = {name: design.target for name, design in designs.items()}
    if any(target.weights_are == "counts" for target in targets.values()):
        raise needs_all_rows("Resampling a frequency table")
    models, leader = settle(specified.models, targets), leading(targets)
    rows = designs[leader].rows
    counted: Any = data.having(
        n=rows.usable, designs=[(models[name], design) for name, design in designs.items()]
    )
    buckets = Buckets.of(counted, targets[leader], models[leader].weights, require_one)
    splits, notes = (
        plan.deal(buckets.totals > 0, seed, specified.groups is not None),
        (*rows.notes, *specified.notes),
    )
    return Experiment(counted, rows, models, targets, specified.weights, plan, splits, seed, notes, buckets)


def settle(models: Mapping[str, Model], targets: Mapping[str, Target]) -> dict[str, Model]:
    return {
        name: model.with_defaults(family=targets[name].family.name, event=targets[name].event)
        for name, model in models.items()
    }


def leading(targets: Mapping[str, Target]) -> str:
    """The model whose response says most about the rows: their trials, or their classes."""
    return max(targets, key=lambda k: (bool(targets[k].formula.trials), targets[k].outcome != "number"))


def counts_beside(targets: Mapping[str, Target], name: str) -> bool:
    """Whether a rival of this model gives counts a probability mass, while its own family does not."""
    is_count = any(target.family.discrete and target.outcome == "number" for target in targets.values())
    return is_count and not targets[name].family.discrete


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
        if (
            len(
                horizons := {
                    r.target.family.horizon for r in (first, other) if isinstance(r.target.family, Lifetime)
                }
            )
            > 1
        ):
            raise DataError(
                f"{first_name!r} and {name!r} predict up to different horizons, {listing(f'{h:g}' for h in horizons)}. "
                "Write the same horizon= in every Surv(...)."
            )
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
    return first.shape == second.shape and (
        np.array_equal(first, second) or np.allclose(first, second, rtol=1e-14, atol=0)
    )
