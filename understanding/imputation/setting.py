"""What is to be imputed, and from what: the model's other columns, its response, its groups and any auxiliaries."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from understanding.arrays import Bools, Floats, Ints
from understanding.data.columns import Column, Factor, as_factor, missing
from understanding.data.dataset import Dataset
from understanding.design import read_weights
from understanding.design.grouping import Grouping, is_constant_within
from understanding.design.lifetimes import has_starts
from understanding.design.response import Response
from understanding.distributions.lifetimes import Spells
from understanding.errors import DataError, FormulaError
from understanding.formula import Formula, Term, Variable, quote
from understanding.formula.evaluation import Evaluator
from understanding.formula.expressions import Name
from understanding.imputation.bands import MOST_BANDS, Bands, find_bands
from understanding.imputation.columns import (
    MOST_LEVELS,
    Incomplete,
    Levels,
    Number,
    Outcome,
    features_of,
    few_valued,
)
from understanding.imputation.hazards import exposures
from understanding.imputation.lookups import Lookup, find_lookups
from understanding.imputation.relations import Relation, deduced, find_relations
from understanding.imputation.roles import groupings, imputable, is_factor
from understanding.imputation.scales import is_skewed, logged_columns
from understanding.model import Model

_WIDEST_TERM = 200
# A value may lie so many times the range of those seen beyond them, as the largest of a skewed column can.
_REACH = 10
# So many rows must agree with another of their group before a column is taken to have one value in each.
_FEWEST_AGREEING = 15
# Of the row that an average event is in.
_LARGE_COUNT = 30


class Groups(NamedTuple):
    """One way in which the rows are grouped. Its `role` in the model is "term", "absorbed", "random" or "cluster"."""

    codes: Ints
    role: str


@dataclass(frozen=True, eq=False)
class Setting:
    """`given` are the usable rows, with their gaps. If it `is_compatible`, values are drawn to suit the model."""

    model: Model
    given: Dataset
    auxiliary: Sequence[str]
    method: str | None
    is_compatible: bool = False

    @cached_property
    def formula(self) -> Formula:
        return self.model.parse(self.given)

    @cached_property
    def names(self) -> list[str]:
        """The predictors and the auxiliaries."""
        filled = set(self.formula.predictors) - set(self.formula.required)
        return [
            name for name in dict.fromkeys([*imputable(self.formula), *self.auxiliary]) if name not in filled
        ]

    @cached_property
    def numbers(self) -> list[str]:
        return [name for name in self.names if not is_factor(self.formula, self.given, name)]

    @cached_property
    def groupings(self) -> list[Groups]:
        """With the fewest groups first."""
        large = [name for name in self.names if self._is_large(name) and not self.given.missing([name])]
        columns = dict.fromkeys(filter(None, [self.model.grouping]), "cluster")
        columns |= {name: "term" if name in imputable(self.formula) else "cluster" for name in large}
        roles = {Term((Variable(quote(name), Name(name)),)): role for name, role in columns.items()}
        roles |= {
            term: "absorbed" if term in self.formula.absorbed else "random"
            for term in groupings(self.formula)
        }
        found = [Groups(Grouping.learn(term, self.given)[1], role) for term, role in roles.items()]
        # The spells of one subject.
        if self.formula.is_survival and has_starts(self.formula) and self.given.units is not None:
            found.append(Groups(np.unique(self.given.units, return_inverse=True)[1], "cluster"))
        return sorted(found, key=lambda groups: groups.codes.max())

    @property
    def groups(self) -> list[Ints]:
        return [groups.codes for groups in self.groupings]

    def _is_large(self, name: str) -> bool:
        if not is_factor(self.formula, self.given, name):
            return False
        return _has_many_levels(as_factor(self.given[name]))

    @cached_property
    def units(self) -> dict[str, Ints]:
        """The groups of each incomplete column that never varies within them."""
        found = {}
        for name, gaps in self.given.missing(self.names if self.groups else ()).items():
            codes = as_factor(self.given[name]).codes[~gaps]
            for group in reversed(self.groups) if len(codes) else ():
                agreeing = len(codes) - len(np.unique(group[~gaps]))
                if agreeing >= _FEWEST_AGREEING and is_constant_within(codes, group[~gaps]):
                    found[name] = group
        return found

    @cached_property
    def _deduced(self) -> Dataset:
        """With the gaps filled that are determined: from the row's own group, a column's only value, or a relation."""
        filled = {}
        for name, gaps in self.given.missing(self.names).items():
            column = self.given[name]
            if gaps.all():
                raise DataError(f"Column {name!r} is missing in every row. Leave it out.")
            is_constant = np.count_nonzero(as_factor(column).counts()) == 1
            if (group := np.zeros(len(gaps), np.intp) if is_constant else self.units.get(name)) is not None:
                source = np.full(group.max() + 1, -1)
                source[group[~gaps]] = np.flatnonzero(~gaps)
                filled[name] = column[np.where(source[group] < 0, np.arange(len(gaps)), source[group])]
        data = self.given.assign(filled)
        related = {name for relation in self.relations for name in (relation.name, *relation.sources)}
        columns = deduced(self.relations, _floats(data, related))
        return data.assign({name: columns[name] for name in data.missing(related)})

    @cached_property
    def data(self) -> Dataset:
        """With the bands of the numbers that are known, too."""
        return reduce(lambda data, bands: bands.following(data), self.bands, self._deduced)

    @cached_property
    def bands(self) -> list[Bands | Lookup]:
        """A value that a relation computes cannot be confined to a band, so no row may ask for that."""
        data, made = self._deduced, [relation.name for relation in self.relations]
        if not data.missing(self.names):
            return []
        related = {*made, *(source for relation in self.relations for source in relation.sources)}
        few = few_valued(data, {n: MOST_BANDS if n in self.numbers else MOST_LEVELS for n in self.names})
        names = [name for name in few if name not in related]
        bands = [
            own
            for own in find_bands(data, few, names, sorted(self.numbers, key=made.count), self.groups)
            if own.source not in made or (own.own[missing(data[own.source])] < 0).all()
        ]
        few = {name: few[name] for name in few if name not in [*made, *(own.name for own in bands)]}
        names = [name for name in names if all(name != own.source for own in bands)]
        # Lookups come first, since they may fill a number that has bands.
        return [*find_lookups(data, few, names, self.groups), *bands]

    @cached_property
    def relations(self) -> list[Relation]:
        """Among the numbers, and the complete factors of two levels that they may have been multiplied by."""
        data, numbers = self.given, self.numbers
        if not data.missing(numbers):
            return []
        factors = [name for name in self.names if name not in numbers and not data.missing([name])]
        pairs = [name for name in factors if np.count_nonzero(as_factor(data[name]).counts()) == 2]
        return find_relations(_floats(data, [*numbers, *pairs]))

    @cached_property
    def computed(self) -> list[Relation]:
        """The relations of the columns whose gaps follow from imputed values."""
        return [relation for relation in self.relations if self.data.missing([relation.name])]

    @cached_property
    def followers(self) -> list[str]:
        """The names of the `computed` columns, and of the bands that still have gaps."""
        return list(self.data.missing([r.name for r in self.relations] + [b.name for b in self.bands]))

    def confined(self, column: Incomplete, values: Floats) -> Floats:
        """Values for a column's gaps, within any bands that their rows show."""
        for bands in self.bands:
            values = bands.confined(column, values) if bands.source == column.name else values
        return values

    def following(self, data: Dataset, at: Ints | slice = slice(None)) -> Dataset:
        """Completed rows, which are those `at`, with the computed columns brought up to date."""
        for relation in self.computed:
            seen = np.asarray(self.data[relation.name])[at]
            values = relation.value(_floats(data, relation.sources))
            data = data.assign({relation.name: np.where(np.isnan(seen), values, seen)})
        return reduce(lambda data, bands: bands.following(data, at), self.bands, data)

    @cached_property
    def is_answered(self) -> Bools:
        """The rows that have a response."""
        gaps = self.data.missing(self.formula.response.columns).values()
        return ~reduce(np.logical_or, gaps, np.zeros(len(self.data), dtype=bool))

    @cached_property
    def answered(self) -> Ints:
        return np.flatnonzero(self.is_answered)

    @cached_property
    def response(self) -> Response:
        """Of the `answered` rows."""
        data = self.data
        return self.model.response(data if len(self.answered) == len(data) else data.take(self.answered))

    @property
    def is_under_link(self) -> bool:
        """No predictor is then linear in the response, on any scale of that."""
        target = self.response.target
        return target.outcome == "number" and target.family.link.name != "identity"

    @cached_property
    def has_large_counts(self) -> bool:
        """Such rows decide the fit, and fix a missing value far more closely than matching, which weighs all alike."""
        y, trials, target = self.response.y, self.response.trials, self.response.target
        if target.weights_are in ("trials", "exposure"):
            trials = read_weights(self.data, self.model.weights)
        if trials is not None:
            y = trials * y * (1 - y if target.outcome == "event" else 1)
        elif not (self.is_under_link and target.family.discrete):
            return False
        return bool(y @ y > _LARGE_COUNT * y.sum())

    @cached_property
    def incomplete(self) -> list[Incomplete]:
        """In the order of their gaps, so that each is first imputed from the more complete ones."""
        found = [self._incomplete(n) for n in self.data.missing(self.names) if n not in self.followers]
        if len(self.answered) < len(self.data):
            name = self.formula.response.columns[0]
            found.append(Outcome(name, self.data[name], table=self.response_features))
        return sorted(found, key=lambda column: len(column.gaps))

    def _incomplete(self, name: str) -> Incomplete:
        column, units = self.data[name], self.units.get(name)
        if self._is_large(name):
            raise DataError(
                f"{name} has gaps and more than {MOST_LEVELS} levels, which is too many to impute. Merge its rare "
                "levels, give the gaps a level of their own, or drop those rows."
            )
        if (
            is_factor(self.formula, self.data, name)
            or len(np.unique(np.asarray(column)[~missing(column)])) == 2
        ):
            return Levels(name, column, units)
        bounds = self._bounds(name, np.asarray(column)[~missing(column)])
        return Number(name, column, units, bounds, name in self._logged, name in self._on_both_scales)

    @cached_property
    def is_whole(self) -> Bools:
        """The rows that have every value."""
        gaps = self.data.missing([*self.formula.response.columns, *self.names]).values()
        return ~reduce(np.logical_or, gaps, np.zeros(len(self.data), dtype=bool))

    @cached_property
    def _logged(self) -> list[str]:
        """The incomplete numbers that are drawn on the log scale. Matching needs no scale."""
        if not self.is_compatible:
            return []
        numbers = [name for name in self.numbers if name not in self.followers]
        sources = [relation.sources[0] for relation in self.computed if relation.is_log]
        return [*sources, *logged_columns(self.formula, self.data, numbers, self.is_whole, self.of_terms)]

    @cached_property
    def _on_both_scales(self) -> list[str]:
        """A logarithm follows the logarithms of other skewed columns, and a plain number their plain values."""
        names = self.numbers if self._logged else ()
        return [name for name in names if name in self._logged or is_skewed(self.data[name])]

    @cached_property
    def of_scales(self) -> Floats:
        """The features of the complete columns that predict on both scales."""
        columns = [np.asarray(self.data[n]) for n in self._on_both_scales if not self.data.missing([n])]
        return np.hstack(
            [self.of_terms[:, :0], *(features_of(np.column_stack([x, np.log(x)])) for x in columns)]
        )

    def _bounds(self, name: str, seen: Floats) -> tuple[float, float]:
        """A column keeps its sign. On a side where a term is undefined, as a log is at 0, it keeps to what was seen."""
        low, high, reach = seen.min(), seen.max(), _REACH * np.ptp(seen)
        ends = [
            max(low - reach, 0) if low >= 0 else low - reach,
            min(high + reach, 0) if high <= 0 else high + reach,
        ]
        users = [v for v in (*self.formula.variables, *self.formula.offsets) if name in v.columns]
        curves = [own for own in self.computed if own.curve and name in own.sources]
        if any(own.power < 0 and name == own.sources[1] for own in self.computed):
            ends[0] = low
        for side, inside in enumerate((low, high)):
            if not np.isfinite([own.value({name: np.array(ends[side], float)}) for own in curves]).all():
                ends[side] = inside
            for variable in users:
                rows = self.data.take(
                    np.flatnonzero(~np.any([missing(self.data[c]) for c in variable.columns], 0))
                )
                evaluate = Evaluator(dict(self.model.functions or {}))
                own = evaluate(variable, rows)
                try:
                    beyond = evaluate(variable, rows.assign({name: np.full(len(rows), ends[side])}))
                    is_possible = not isinstance(own, Factor) or set(as_factor(beyond).levels) <= set(
                        own.levels
                    )
                except (DataError, FormulaError):
                    is_possible = False
                if not is_possible:
                    ends[side] = inside
        return float(ends[0]), float(ends[1])

    @cached_property
    def response_features(self) -> Floats:
        """For a time to an event, those of White and Royston (2009): the event and the cumulative hazard."""
        response, outcome = self.response, self.response.target.outcome
        if outcome == "survival":
            spells = Spells.of(response.y)
            return features_of(np.column_stack([spells.event, exposures(spells, np.ones(len(response.y)))]))
        if outcome == "classes":
            classes = features_of(as_factor(response.y))
            is_ordered = response.target.family.name == "ordinal"
            return np.hstack([features_of(response.y), classes[:, 1:]]) if is_ordered else classes
        if outcome == "number" and response.target.family.link.name != "identity" and response.y.min() >= 0:
            # Large counts are all but linear in the predictors on the log scale, and far from it on the others.
            logs = np.log(response.y + np.min(response.y, where=response.y > 0, initial=1) / 2)
            return features_of(np.column_stack([np.sqrt(response.y), logs]))
        if outcome == "event" and response.trials is not None:
            half = 0.5 / np.maximum(response.trials, 1)
            return features_of(
                np.column_stack([response.y, np.log((response.y + half) / (1 - response.y + half))])
            )
        return features_of(response.y)

    @cached_property
    def of_response(self) -> Floats:
        """The features of a complete response. An incomplete one is among the columns to impute."""
        is_complete = len(self.answered) == len(self.data)
        return self.response_features if is_complete else np.empty((len(self.data), 0))

    @cached_property
    def of_terms(self) -> Floats:
        return self.terms_of(self.data)

    def terms_of(self, data: Dataset) -> Floats:
        """The features of the complete predictors: as the formula has them, and with its interactions."""
        formula, evaluate = self.formula, Evaluator(dict(self.model.functions or {}))
        skipped = {*data.missing(self.names), *filter(self._is_large, self.names)}
        values = {
            v: evaluate(v, data)
            for v in (*formula.variables, *formula.offsets)
            if not skipped & set(v.columns)
        }
        own = {
            variable: features_of(value) for variable, value in values.items() if not _has_many_levels(value)
        }
        parts = [np.ones((len(data), 1)), *own.values()]
        for term in formula.terms:
            factors = [own[variable] for variable in term.variables if variable in own]
            if (
                1 < len(factors) == len(term.variables)
                and np.prod([f.shape[1] for f in factors]) <= _WIDEST_TERM
            ):
                parts.append(reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), factors))
        used = {name for variable in own for name in variable.columns}
        parts += [features_of(data[name]) for name in imputable(formula) if name not in skipped | used]
        return np.hstack(parts)

    @cached_property
    def of_others(self) -> Floats:
        """The features of what the formula's terms lack: complete auxiliaries, weights and trials."""
        data, own = self.data, imputable(self.formula)
        names = [name for name in self.auxiliary if name not in own and not self._is_large(name)]
        parts = [features_of(data[name]) for name in names if not data.missing([name])]
        sizes = (read_weights(data, self.model.weights), self.response.trials)
        parts += [features_of(np.log(size)) for size in sizes if size is not None]
        return np.hstack([np.empty((len(data), 0)), *parts])

    def slopes_within(self, name: str, units: Ints) -> Floats:
        """Rows whose group means are the response's slopes, within groups, on what a column interacts with.

        For a column with one value in each group, that is what an interaction tells of it.
        """
        evaluate, gaps = Evaluator(dict(self.model.functions or {})), set(self.data.missing(self.names))
        terms = (term for term in self.formula.terms if any(name in v.columns for v in term.variables))
        partners = dict.fromkeys(v for term in terms for v in term.variables if not gaps & set(v.columns))
        values = [evaluate(variable, self.data) for variable in partners]
        own = np.hstack(
            [np.empty((len(units), 0)), *(features_of(v) for v in values if not _has_many_levels(v))]
        )
        for column in own.T:
            column -= (np.bincount(units, column) / np.bincount(units))[units]
        return (own[:, :, None] * self.of_response[:, None]).reshape(len(units), -1)

    def completed(self, imputed: Sequence[Floats]) -> Dataset:
        """With a value in each gap of each of the `incomplete` columns."""
        pairs = zip(self.incomplete, imputed, strict=True)
        return self.following(
            self.data.assign({column.name: column.filled(values) for column, values in pairs})
        )

    def response_with(self, imputed: Sequence[Floats]) -> Response:
        """Of all the rows."""
        response = self.response
        for column, values in zip(self.incomplete, imputed, strict=True):
            if isinstance(column, Outcome):
                donors = column.every(values).astype(np.intp)
                return replace(response, y=response.y[donors], observed=response.observed[donors])
        return response


def _floats(data: Dataset, names: Iterable[str]) -> dict[str, Floats]:
    columns = {name: data[name] for name in names}
    return {name: np.asarray(x.codes if isinstance(x, Factor) else x, float) for name, x in columns.items()}


def _has_many_levels(value: Column) -> bool:
    return isinstance(value, Factor) and int(np.count_nonzero(value.counts())) > MOST_LEVELS
