"""The columns of the data that a formula uses, as things that can be set to other values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from understanding.arrays import Floats
from understanding.data.columns import Column, Factor, as_factor, has_gaps, missing, read_column
from understanding.design import Design
from understanding.effects.made import MadeFactor, made_factors, names_in
from understanding.errors import OptionError, listing, nearest
from understanding.formula import Variable
from understanding.formula.calendars import on_local_clock
from understanding.formula.expressions import Call, Name, walk
from understanding.inference.estimates import EstimatedFit


@dataclass(frozen=True, eq=False)
class Input:
    """One column, or one of the `made_factors`.

    It has `levels` if it is a factor, if the formula makes it one, or if it takes two values.
    """

    design: Design
    name: str

    @cached_property
    def _made(self) -> dict[str, MadeFactor]:
        return made_factors(self.design.encoding)

    @cached_property
    def column(self) -> Column:
        if made := self._made.get(self.name):
            return made.on(self.design.data)
        return self.design.data[self.name]

    @cached_property
    def known(self) -> Any:
        """An index of the rows that have it: all, unless the formula fills its gaps."""
        return np.flatnonzero(~missing(self.column)) if has_gaps(self.column) else slice(None)

    @cached_property
    def numbers(self) -> Floats:
        """In the `known` rows."""
        return np.asarray(self.column, dtype=float)[self.known]

    @property
    def weights(self) -> Floats | None:
        """Of the `numbers`, in an average."""
        weights = averaging_weights(self.design)
        return None if weights is None else weights[self.known]

    @property
    def gap(self) -> Column:
        """The column with a missing value in one row."""
        column = self.column
        return replace(column, codes=np.array([-1])) if isinstance(column, Factor) else np.array([np.nan])

    def to_pandas(self) -> pd.Series:
        return pd.Series(self.column.to_pandas() if isinstance(self.column, Factor) else self.column)

    @property
    def is_date(self) -> bool:
        """Dates are held as days since 1970, a zero that means nothing."""
        return self.name not in self._made and self.design.data.resolve(self.name) in self.design.data.dates

    @property
    def _zone(self) -> str:
        """That by whose clock the formula reads it, if any."""
        return self.design.encoding.evaluate.zones.get(self.name, "")

    def shown(self, days: Any) -> Any:
        """Values as the user knows them."""
        if not self.is_date or self.is_factor:
            return days
        return pd.to_datetime(
            on_local_clock(np.asarray(days), self._zone) if self._zone else days, unit="D"
        ).round("s")

    @cached_property
    def users(self) -> list[Variable]:
        """The formula's variables that are made from its values."""
        return [
            variable
            for variable in self.design.formula.variables
            if self.name in names_in(variable, self._made)
            and not (isinstance(variable.node, Call) and variable.node.function == "is_missing")
        ]

    @cached_property
    def is_factor(self) -> bool:
        def is_pooled(variable: Variable) -> bool:
            calls = (node for node in walk(variable.node) if isinstance(node, Call))
            return any(c.function in ("pool", "dummy") and c.arguments[0] == Name(self.name) for c in calls)

        if self.users and all(map(is_pooled, self.users)):
            return True
        return isinstance(self.column, Factor) or any(
            isinstance(node := variable.node, Call)
            and node.function in ("C", "factor")
            and node.arguments[:1] == (Name(self.name),)
            for variable in self.users
        )

    @cached_property
    def levels(self) -> tuple[Any, ...]:
        """The values present, in the order of the formula's own factor. Empty for a quantity."""
        if not self.is_factor:
            low, high = self.numbers.min(), self.numbers.max()
            is_binary = not ((self.numbers > low) & (self.numbers < high)).any()
            return tuple(dict.fromkeys([float(low), float(high)])) if is_binary else ()
        present = as_factor(self.column).trimmed().levels
        own = (factor.levels for factor in map(self.design.encoding.factors.get, self._names) if factor)
        return next((levels for levels in own if set(levels) == set(present)), present)

    @property
    def _names(self) -> list[str]:
        return [variable.name for variable in self.users]

    @property
    def reference(self) -> Any:
        """The level that the others are set against: the one without a coefficient, or else the first."""
        encoding = self.design.encoding
        for name in self._names:
            factor = encoding.factors.get(name)
            is_reduced = any(name in piece.variables and name not in piece.full for piece in encoding.pieces)
            if factor and is_reduced and factor.levels == self.levels:
                if factor.reference is not None:
                    return self.levels[factor.reference]
                return self.levels[int(np.argmax(~factor.matrix(name, False, True)[0][:, :-1].any(axis=0)))]
        return self.levels[0]

    def values(self, given: Sequence[Any]) -> Column:
        """The column with these values, one in each row."""
        each = [self.constant(value) for value in given]
        codes = np.concatenate([one.codes if isinstance(one, Factor) else one for one in each])
        return replace(each[0], codes=codes) if isinstance(each[0], Factor) else codes

    def constant(self, value: Any) -> Column:
        """The column with one value in one row."""
        if self.name in self._made and value not in self.levels:
            value = self._level_of(value)
        if self.is_factor and value not in self.levels:
            raise OptionError(
                f"{self.name} has no level {value!r}. It has {listing(map(repr, self.levels))}."
            )
        if isinstance(self.column, Factor):
            return Factor(
                np.array([self.column.levels.index(value)]), self.column.levels, self.column.ordered
            )
        try:
            if self.is_date and not isinstance(value, Real):
                moment = pd.Timestamp(value)
                moment = moment.tz_localize(self._zone) if self._zone and not moment.tz else moment
                return read_column(pd.Series([moment]), self.name)
            return np.array([value], dtype=self.column.dtype if self.is_factor else float)
        except (TypeError, ValueError):
            kind = "dates" if self.is_date else "numbers"
            raise OptionError(f"{self.name} holds {kind}, so it cannot be set to {value!r}.") from None

    def _level_of(self, value: Any) -> Any:
        """The band or pool in which one of the column's own values lies. Anything else stays as it is."""
        made, data = self._made[self.name], self.design.data
        if made.readers[0].columns != (self.name,):
            return value
        if isinstance(raw := data[self.name], Factor):
            if value not in raw.levels:
                return value
            one: Column = replace(raw, codes=np.array([raw.levels.index(value)]))
        elif isinstance(value, Real):
            one = np.array([value])
        else:
            return value
        found = made.on(data.take(np.arange(1)).assign({self.name: one}))
        return found.levels[found.codes[0]]


def require_means(fit: EstimatedFit) -> None:
    if fit.target.outcome == "survival":
        raise OptionError("For a time to an event, effects() and effect_curve() average over the rows.")


def completed_design(fit: EstimatedFit) -> Design:
    """A pooled fit's own rows have gaps, so its first imputation stands in for their levels and ranges."""
    return (fit.imputation_fits or (fit,))[0].design


def inputs_of(fit: EstimatedFit, names: str | Sequence[str] | None, offsets: bool = False) -> list[Input]:
    """The named columns, or all those of the formula's terms; and of its `offsets`, if they are asked for."""
    design = completed_design(fit)
    variables = (*design.formula.variables, *(design.formula.offsets if offsets else ()))
    made = made_factors(design.encoding)
    known = list(dict.fromkeys(name for variable in variables for name in names_in(variable, made)))
    known = [name for name in known if name in made or not missing(design.data[name]).all()]
    if not known:
        raise OptionError(f"The formula {design.formula.text()!r} has no predictor, and so no effects.")
    chosen = (
        [name for name in known if offsets or name not in _absorbed(fit)]
        if names is None
        else list(names)
        if isinstance(names, list | tuple) or np.ndim(names)
        else [names]
    )
    spellings = {"".join(v.name.split()): name for name, own in made.items() for v in own.readers}
    chosen = [name if name in known else spellings.get("".join(str(name).split()), name) for name in chosen]
    for name in chosen:
        if name not in known:
            raise OptionError(
                f"Effects are by column, and the formula's terms use no {name!r}. {nearest(name, known)}"
            )
    if not chosen:
        raise OptionError("Name at least one variable, or none to get them all.")
    return [Input(design, str(name)) for name in dict.fromkeys(chosen)]


def _absorbed(fit: EstimatedFit) -> set[str]:
    return {name for term in fit.design.formula.absorbed for one in term.variables for name in one.columns}


def require_unabsorbed(fit: EstimatedFit, names: Iterable[str]) -> None:
    """A column of the terms that is also absorbed cannot be given another value, since its effect would stay."""
    if both := [name for name in names if name in _absorbed(fit)]:
        raise OptionError(
            f"The effects of {listing(both)} are absorbed, so no other value can be set. Write C({both[0]}) in place "
            f"of absorb({both[0]}), or average within its levels, with by={both[0]!r} and over='rows'."
        )


def averaging_weights(design: Design) -> Floats | None:
    """Trials, counts and sampling weights weigh in an average over rows; the precision of a measurement does not."""
    if design.target.weights_are == "precision" and design.target.outcome == "number":
        return None
    weights = design.weights
    # The scale of sampling weights is arbitrary, so they count as many cases as there are rows.
    return (
        weights / weights.mean()
        if weights is not None and design.target.weights_are == "sampling"
        else weights
    )


def spread_of(values: Floats, weights: Floats | None) -> float:
    """The SD, with divisor n - 1, where weights count cases."""
    count = len(values) if weights is None else max(weights.sum(), len(values))
    variance = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return float(np.sqrt(variance * count / max(count - 1, 1)))


def quantiles_of(values: Floats, shares: Sequence[float], weights: Floats | None) -> Floats:
    if weights is None:
        return np.quantile(values, shares)
    if not (weights % 1).any():
        # Those of the repeated rows.
        order, places = np.argsort(values), (weights.sum() - 1) * np.asarray(shares)
        ends = np.cumsum(weights[order])
        low, high = (values[order[np.searchsorted(ends, at(places), "right")]] for at in (np.floor, np.ceil))
        return low + (high - low) * (places % 1)
    return np.quantile(values, shares, weights=weights, method="inverted_cdf")
