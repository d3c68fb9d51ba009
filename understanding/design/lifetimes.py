"""The response ``Surv(time, event)`` or ``Surv(start, stop, event)``: its coding, its horizon and its values."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.data.columns import Factor, as_factor, as_numbers
from understanding.data.dataset import Dataset
from understanding.distributions.lifetimes import LIFETIMES, Lifetime, Spells
from understanding.distributions.likelihood import Likelihood
from understanding.errors import DataError, FormulaError, OptionError, listing, nearest
from understanding.formula import Formula, Functions, Variable, quote
from understanding.formula.evaluation import Evaluator
from understanding.formula.expressions import Call, Constant, Name, Node, columns_of

_USAGE = "Write Surv(time, event) or Surv(start, stop, event), with horizon= if you wish."
# Times that differ by less than this share were equal before some subtraction rounded them.
_SAME_TIME = 1e-10
# The default horizon leaves this share of the rows under observation, so no weight for censoring passes its inverse.
_STILL_FOLLOWED = 0.1
_PLAIN_CODINGS = [("0", "1"), ("1", "2"), ("false", "true"), ("no", "yes"), ("alive", "dead")]


@dataclass(frozen=True)
class Surv:
    """The arguments of a survival response. Without a `status`, every row ends in an event."""

    start: Variable | None
    stop: Variable
    status: Variable | None
    horizon: float | None

    @classmethod
    def of(cls, formula: Formula) -> Surv:
        call, name = formula.response.node, formula.response.name
        assert isinstance(call, Call)
        keywords = dict(call.keywords)
        horizon = keywords.pop("horizon", None)
        parts = [*call.arguments, *(keywords.pop(k) for k in ("time", "time2", "event") if k in keywords)]
        if keywords:
            raise FormulaError(
                f"{name} has the option {next(iter(keywords))}=, but only right censoring is fitted. {_USAGE}"
            )
        if not 1 <= len(parts) <= 3 or not all(map(columns_of, parts)):
            raise FormulaError(f"Cannot read {name}. {_USAGE}")
        given = horizon.value if isinstance(horizon, Constant) else None
        if horizon is not None and not (isinstance(given, int | float) and 0 < given < np.inf):
            raise FormulaError(f"The horizon in {name} must be a positive number, in the units of the times.")
        start = _variable(parts.pop(0), "start", name) if len(parts) == 3 else None
        status = _variable(parts[1], "status", name) if len(parts) > 1 else None
        return cls(start, _variable(parts[0], "time", name), status, given and float(given))

    def times(self, evaluate: Evaluator, data: Dataset) -> tuple[Floats, Floats]:
        """Each row's start and stop, once they are known to be possible."""
        stop = _read_time(self.stop, evaluate, data)
        if self.start is None:
            return np.full(len(stop), -np.inf), _tied(stop)
        start, stop = np.split(_tied(np.append(_read_time(self.start, evaluate, data), stop)), 2)
        if (faulty := stop < start).any():
            raise DataError(
                f"A row cannot stop before it starts, but {self.stop.name} is {stop[faulty][0]:g} and "
                f"{self.start.name} is {start[faulty][0]:g} at {data.locate(faulty)}. Correct or drop those rows."
            )
        return start, stop

    def read(self, evaluate: Evaluator, family: Lifetime, data: Dataset) -> Floats:
        """Complete rows by start, stop and event."""
        event = np.ones(len(data))
        if self.status is not None:
            given = as_factor(evaluate(self.status, data))
            event = given.recoded(family.status).codes.astype(float)
            if (unknown := event > 1).any():
                raise DataError(
                    f"{self.status.name} is {given.levels[given.codes[unknown][0]]!r} at {data.locate(unknown)}, "
                    f"but the event is {family.status[1]!r} and censoring is {family.status[0]!r}."
                )
        return np.array([*self.times(evaluate, data), event]).T


def learn_lifetime(
    formula: Formula, evaluate: Evaluator, data: Dataset, family: str | None, event: Hashable | None
) -> tuple[Lifetime, Floats]:
    """The family, with the coding of the status and the horizon; and the response."""
    surv, name = Surv.of(formula), formula.response.name
    if family not in (None, *LIFETIMES):
        raise OptionError(
            f"{name} is a time to an event, which the {family} family cannot fit. Use {listing(LIFETIMES)}."
        )
    _refuse_outcome_as_predictor(surv, formula)
    chosen = LIFETIMES[family or "cox"]
    # What was found for all rows must hold for every fold of them.
    known = data.known.get((name, "lifetime")) if data.resampled else None
    if surv.status is not None:
        status = (
            known.status if known else _coding(surv.status, as_factor(evaluate(surv.status, data)), event)
        )
        chosen = replace(chosen, status=status)
    spells = Spells.of(y := surv.read(evaluate, chosen, data))
    if not spells.event.any():
        raise DataError(
            f"{name} has no event in the {len(data):,} {'training' if data.resampled else 'complete'} rows, so "
            f"there is nothing to model. The event is {chosen.status[1]!r}; name another with event=."
        )
    horizon, reach, last = (
        (known.horizon, known.reach, known.last) if known else _horizons(surv, spells, name)
    )
    chosen = data.known[name, "lifetime"] = replace(chosen, horizon=horizon, reach=reach, last=last)
    return chosen, y


def with_counts(formula: Formula, family: Likelihood, y: Floats, counts: Floats, data: Dataset) -> Lifetime:
    """The family with the horizon of the cases that the rows count. It is known only once the weights' kind is."""
    assert isinstance(family, Lifetime)
    if data.resampled:
        return family
    name = formula.response.name
    horizon, reach, _ = _horizons(Surv.of(formula), Spells.of(y), name, counts)
    data.known[name, "lifetime"] = counted = replace(family, horizon=horizon, reach=reach)
    return counted


def has_starts(formula: Formula) -> bool:
    return formula.is_survival and Surv.of(formula).start is not None


def empty_spells(formula: Formula, data: Dataset, functions: Functions | None) -> Bools:
    """The complete rows that stop as they start. They are never at risk."""
    empty, surv = np.zeros(len(data), dtype=bool), Surv.of(formula)
    if surv.start is not None:
        gaps = data.missing(formula.response.columns).values()
        present = np.flatnonzero(~np.logical_or.reduce([empty, *gaps]))
        empty[present] = np.equal(*surv.times(Evaluator(dict(functions or {})), data.take(present)))
    return empty


def _refuse_outcome_as_predictor(surv: Surv, formula: Formula) -> None:
    """Rows that are split at every event may use their stop, which then stands for the current time."""
    used = {name for variable in (*formula.variables, *formula.offsets) for name in variable.columns}
    for part in (surv.status, None if surv.start else surv.stop):
        if part and len(part.columns) == 1 and part.columns[0] in used:
            raise FormulaError(
                f"{quote(part.columns[0])} is part of the response, so as a predictor it would give the answer away. "
                "For an effect that changes with time, split the rows and write Surv(start, stop, event) ~ x:period."
            )


def _variable(node: Node, role: str, response: str) -> Variable:
    return Variable(quote(node.column) if isinstance(node, Name) else f"the {role} in {response}", node)


def _read_time(variable: Variable, evaluate: Evaluator, data: Dataset) -> Floats:
    time = as_numbers(evaluate(variable, data), variable.name)
    if time.ndim != 1 or evaluate.memory:
        raise FormulaError(
            f"A time must be one column that learns nothing from the data, unlike {variable.name}."
        )
    if isinstance(variable.node, Name) and data.resolve(variable.node.column) in data.dates:
        raise DataError(
            f"{variable.name} holds dates, but a time is counted from each row's own origin. For the days between "
            "two dates, write Surv(end - begin, event)."
        )
    if (faulty := time < 0).any():
        raise DataError(
            f"A time cannot be negative, but {variable.name} is {time[faulty][0]:g} at {data.locate(faulty)}. "
            "Correct or drop those rows."
        )
    return time


def _tied(times: Floats) -> Floats:
    """With those that differ only by rounding made equal."""
    distinct = np.unique(times)
    is_new = np.diff(distinct, prepend=-np.inf) > _SAME_TIME * distinct
    return times if is_new.all() else distinct[is_new][np.searchsorted(distinct[is_new], times, "right") - 1]


def _coding(status: Variable, value: Factor, event: Hashable | None) -> tuple[Hashable, Hashable]:
    """As in R: 0 and 1, False and True, or 1 and 2. Other values need `event`, because a guess could invert a fit."""
    levels = [int(k) if isinstance(k, float) and k.is_integer() else k for k in value.trimmed().levels]
    if len(levels) > 2:
        raise DataError(
            f"A status must have two values, censored and the event, but {status.name} has "
            f"{listing(map(repr, levels))}. For one event, with the others as censoring, write it as "
            f"{status.name} == {levels[-1]!r}."
        )
    spelt = {str(level).lower(): level for level in levels}
    plain = next((pair for pair in _PLAIN_CODINGS if set(spelt) <= set(pair)), None)
    usual = plain and [spelt.get(word, int(word) if word.isdigit() else word) for word in plain]
    if levels and isinstance(levels[0], bool):
        usual = [False, True]
    if event is None:
        if not usual:
            raise DataError(
                f"{status.name} is {listing(map(repr, levels))}. Say which means that the event happened, with "
                f"event= or by writing it as {status.name} == {levels[-1]!r}."
            )
        return usual[0], usual[1]
    # A command line can give only text.
    named = next((level for level in levels if level == event or str(level) == str(event)), None)
    if named is None:
        raise OptionError(f"The event {event!r} is not a value of {status.name}. {nearest(event, levels)}")
    return next((level for level in (*levels, *(usual or ())) if level != named), None), named


def _horizons(
    surv: Surv, spells: Spells, name: str, counts: Floats | None = None
) -> tuple[float, float, float]:
    if surv.horizon is not None and surv.horizon > spells.stop.max():
        raise DataError(
            f"The horizon in {name} lies beyond the last time, {spells.stop.max():g}. Choose an earlier one."
        )
    horizon = surv.horizon or _well_followed(spells.stop, counts)
    reach = horizon if surv.start is None else min(horizon, _well_followed(spells.duration, counts))
    return horizon, reach, float(spells.stop.max())


def _well_followed(times: Floats, counts: Floats | None) -> float:
    """A time of two digits that a tenth of the cases reach."""
    if counts is None:
        time = float(np.quantile(times, 1 - _STILL_FOLLOWED, method="lower"))
    else:
        cases = counts[order := np.argsort(times)].cumsum()
        time = float(times[order[np.searchsorted(cases, (1 - _STILL_FOLLOWED) * (cases[-1] - 1), "right")]])
    time = time or float(times.max())
    if not time:
        raise DataError("Every time is 0, so there is nothing to model.")
    unit = 10.0 ** (np.floor(np.log10(time)) - 1)
    return min(float(f"{np.floor(time / unit + 1e-9) * unit:.2g}"), time)
