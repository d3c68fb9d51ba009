"""Traps that flatter a flexible model. Each is first looked for cheaply, then measured by validating again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prediction.risk.result import Risk
from prediction.scoring.contributions import Contributions, distance_from_perfect
from prediction.scoring.metrics import Metric
from prediction.splitting.plans import inner_splits
from prediction.validation import assess
from twocultures.evidence import repeats
from twocultures.evidence.base import Evidence
from twocultures.evidence.findings import Finding, called
from twocultures.evidence.standings import share
from understanding.arrays import Floats, Ints
from understanding.data.columns import Factor
from understanding.data.dataset import Dataset
from understanding.display import Percent, Text
from understanding.errors import TwoCulturesError, listing

_FLATTERY = 0.05
_MANY_COPIES = 0.05
_TOO_NARROW = 1.7
_CODE_WIDTH = 76
# With more rows than this for each parameter, a model cannot learn single units.
_ROWS_PER_PARAMETER = 500
# The share of the response's variance that one predictor may leave before it is suspected.
_SUSPECT, _GIVEN_AWAY = 0.1, 0.02


def find_traps(study: Evidence) -> Iterator[Finding]:
    data = study.experiment.data
    formulas = [model.parse(data) for model in study.experiment.models.values()]
    predictors = list(dict.fromkeys(name for formula in formulas for name in formula.predictors))
    response = [name for name in formulas[0].response.columns if name not in predictors]
    # Groups or an order in time say that the user has chosen the question.
    if predictors and data.units is None and not data.in_time_order:
        yield from _related_rows(study, predictors, response)
    if len(predictors) > 1:
        yield from _leak(study, predictors)


@dataclass(frozen=True)
class _Trial:
    """Every model's risk before and after a change to the data or to their grouping."""

    before: Mapping[str, Risk]
    after: Mapping[str, Risk]
    scorer: Metric

    @classmethod
    def of(cls, study: Evidence, changed: Dataset) -> _Trial | None:
        """One repeat of ten folds; None if some model cannot be fitted on them."""
        experiment = study.experiment

        def validate(data: Dataset) -> dict[str, Risk]:
            again = replace(experiment, data=data, splits=inner_splits(data, experiment.response, study.seed))
            return {name: assess(again, name, study.scorer, study.jobs) for name in study.risks}

        splits = experiment.splits
        is_alike = splits.training is None and splits.folds.min() >= 0
        try:
            return cls(
                study.risks if is_alike else validate(experiment.data), validate(changed), study.scorer
            )
        except TwoCulturesError:
            return None

    def rise(self, name: str) -> float:
        before, after = self.before[name].estimate, self.after[name].estimate
        return share(self.scorer.sign * (after - before), distance_from_perfect(before, self.scorer))

    def hurts(self, name: str) -> bool:
        """Whether holding out whole units costs a model more than other folds would."""
        if not self.rise(name) >= _FLATTERY:
            return False
        table = self.after[name].table
        before = Contributions.of(replace(self.before[name].table, units=table.units), self.scorer)
        after = Contributions.of(table, self.scorer)
        return bool(
            abs(after.estimate - before.estimate) > 2 * np.linalg.norm(after.by_unit - before.by_unit)
        )

    def widening(self, name: str) -> float:
        """A risk's standard error by unit, over that by row."""
        by_row = self.before[name].table
        by_unit = replace(by_row, units=self.after[name].table.units)
        return share(
            *(float(np.linalg.norm(Contributions.of(t, self.scorer).by_unit)) for t in (by_unit, by_row))
        )

    def best(self, risks: Mapping[str, Risk]) -> str:
        return min(risks, key=lambda name: self.scorer.sign * risks[name].estimate)

    def effect(self) -> list[object]:
        """What happens to the most affected model, to the least, and to first place."""
        most, *others = sorted(self.after, key=lambda name: -self.rise(name))

        def change(name: str) -> list[object]:
            return [" from ", self.before[name].estimate, " to ", self.after[name].estimate]

        parts = [f"the {self.scorer.label} of {called(most)} goes", *change(most)]
        if others:
            best = self.best(self.after)
            parts += [f", and that of {called(others[-1])}", *change(others[-1])]
            parts += [f"; {called(best)} {'stays' if best == self.best(self.before) else 'becomes'} best"]
        return [*parts, ". "]

    def finding(
        self, kind: str, parts: Sequence[object], columns: tuple[str, ...], code: str, **numbers: float
    ) -> Finding:
        risks = {name: risk.estimate for name, risk in self.after.items()}
        return Finding(kind, Text(parts), numbers, tuple(risks), columns, code, risks)


def _related_rows(study: Evidence, predictors: list[str], response: list[str]) -> Iterator[Finding]:
    data, n = study.experiment.data, len(study.experiment.data)
    copied = repeats.copies(data, predictors, response, study.seed)
    originals = np.unique(copied.codes, return_index=True)[1] if copied else np.arange(n)
    flexible = max(study.parameters.values()) * _ROWS_PER_PARAMETER >= n
    for grouping in _possible_units(study, predictors, response, originals) if flexible else ():
        if grouping.units > 0.85 * len(originals):
            continue
        trial = _Trial.of(study, data.having(units=grouping.codes))
        if trial and (any(map(trial.hurts, study.risks)) or trial.widening(study.best) >= _TOO_NARROW):
            yield _units_finding(data, grouping, predictors, trial)
            break
    many_copies = copied and copied.units <= (1 - _MANY_COPIES) * n
    if copied and many_copies and (trial := _Trial.of(study, data.having(units=copied.codes))):
        yield _copies_finding(data, copied, trial)


def _possible_units(
    study: Evidence, predictors: list[str], response: list[str], originals: Ints
) -> Iterator[repeats.Grouping]:
    data, observed = study.experiment.data, study.experiment.response.observed
    unused = [name for name in data.names if name not in {*predictors, *response, *data.reserved}]
    # A black box that has learnt the units leaves nothing of them in its residuals.
    readable = [name for name, count in study.parameters.items() if np.isfinite(count)]
    residuals = [_residuals(study.risks[name]) for name in readable[:3]]
    if named := repeats.identifier(data, unused, predictors, [observed, *residuals]):
        yield named
    if combined := repeats.fingerprint(data, predictors, originals, study.seed):
        yield combined
    elif used := repeats.identifier(data, predictors, predictors, [observed, *residuals]):
        yield used


def _residuals(risk: Risk) -> Floats:
    table = risk.table
    return table.observed if table.predicted.ndim == 3 else np.nan_to_num(table.observed - table.predicted[0])


def _as_column(grouping: repeats.Grouping, data: Dataset) -> tuple[str, str]:
    """The name to pass as groups, and the code that makes that column if it does not exist."""
    if len(grouping.columns) == 1:
        return grouping.columns[0], ""
    name = "unit"
    while name in data.names:
        name += "_"
    others = [column for column in data.names if column not in grouping.columns]
    if len(grouping.columns) <= len(others):
        listed = _listed("columns = [", grouping.columns, "]")
    else:
        listed = (
            _listed("columns = list(data.columns.drop([", others, "]))")
            if others
            else "columns = list(data.columns)"
        )
    return name, f"{listed}\ndata[{name!r}] = data.groupby(columns, dropna=False).ngroup()"


def _listed(opening: str, names: Sequence[str], closing: str) -> str:
    """Python code for a list of names, in lines that fit a terminal."""
    if len(line := opening + ", ".join(map(repr, names)) + closing) <= _CODE_WIDTH:
        return line
    lines = [opening]
    for name in names:
        if len(lines) == 1 or len(f"{lines[-1]} {name!r},") > _CODE_WIDTH:
            lines.append("   ")
        lines[-1] += f" {name!r},"
    return "\n".join([*lines, closing])


def _units_finding(
    data: Dataset, grouping: repeats.Grouping, predictors: list[str], trial: _Trial
) -> Finding:
    varying = [name for name in predictors if name not in grouping.columns]
    most = 0 < len(varying) < len(grouping.columns)
    shared = f"every predictor but {listing(varying)}" if most else listing(grouping.columns)
    column, code = _as_column(grouping, data)
    widening = trial.widening(trial.best(trial.before))
    parts = [
        f"Repeated units: the {len(data):,} rows are {grouping.units:,} units, whose rows agree in {shared}. ",
        *("With whole units held out, ", *trial.effect()),
        f"Intervals by unit are {widening:.1f} times as wide. " if widening >= _TOO_NARROW else "",
        f"Folds by row answer for a new row of a known unit; for a new unit, pass groups={column!r}.",
    ]
    return trial.finding(
        "repeated units", parts, grouping.columns, code, units=grouping.units, widening=widening
    )


def _copies_finding(data: Dataset, copied: repeats.Grouping, trial: _Trial) -> Finding:
    count, (column, code) = len(data) - copied.units, _as_column(copied, data)
    parts = [
        f"Duplicates: {count:,} of {len(data):,} rows are copies of others, so models are ",
        *("tested on rows that they trained on. With copies held out together, ", *trial.effect()),
        f"Drop the copies, or pass groups={column!r}, unless new data will repeat these rows too.",
    ]
    return trial.finding("duplicates", parts, copied.columns, code, copies=count)


def _leak(study: Evidence, predictors: list[str]) -> Iterator[Finding]:
    """One predictor that tells nearly all, and leaves the others nothing to add."""
    data, best = study.experiment.data, study.risks[study.best]
    observed, by_class = best.table.observed, best.table.predicted.ndim == 3
    spread = 1 - np.sum((np.bincount(observed.astype(int)) / len(data)) ** 2) if by_class else observed.var()
    if len(data) < 30 or not spread:
        return
    left = best.score("brier" if by_class else "mse") / spread
    if left > 1.5 * _SUSPECT:
        return
    shuffle = np.random.default_rng(study.seed).permutation(len(data))
    some = shuffle[:20_000]

    def left_by(name: str) -> float:
        """Rice's estimate, from the responses of rows that are neighbours in the column."""
        column = data[name]
        values = column.codes if isinstance(column, Factor) else column
        steps = np.diff(observed[some][np.argsort(values[some], kind="stable")])
        return float(np.mean(steps != 0 if by_class else steps**2 / 2) / spread)

    alone, name = min((left_by(name), name) for name in predictors)
    if alone > min(_SUSPECT, max(1.5 * left, _GIVEN_AWAY / 2)):
        return
    if not (trial := _Trial.of(study, data.assign({name: data[name][shuffle]}))):
        return
    seeing, blind, mean = (
        distance_from_perfect(score, study.scorer)
        for score in (best.estimate, trial.after[study.best].estimate, study.baseline)
    )
    # A strong cause among useless predictors is no leak, and nor is one of several measures of one size.
    if alone <= _GIVEN_AWAY or 1.5 * seeing < blind < 0.95 * mean:
        parts = [
            *(f"{name} may give the answer away: alone it explains about ", Percent(1 - alone)),
            *(f" of the variance of {best.table.target.name}. With it shuffled, ", *trial.effect()),
            "If it is known only once the response is, drop it; no groups= mends that.",
        ]
        yield trial.finding("leak", parts, (name,), "", explained=1 - alone)
