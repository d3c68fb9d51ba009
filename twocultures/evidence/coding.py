"""Columns that the formulas take for something that they are not."""

from collections.abc import Iterator, Mapping

import numpy as np

from twocultures.evidence.base import Evidence
from twocultures.evidence.findings import Finding, called
from twocultures.evidence.repeats import is_label_name
from understanding.data.columns import Factor, as_factor
from understanding.data.dataset import Dataset
from understanding.display import Text
from understanding.errors import listing
from understanding.formula import Formula, Variable, quote
from understanding.formula.expressions import Call, Name


def coding_traps(study: Evidence, formulas: Mapping[str, Formula]) -> Iterator[Finding]:
    data = study.experiment.data
    yield from _coded_classes(study)
    numbers: dict[str, list[str]] = {}
    factors: dict[str, list[str]] = {}
    for name, formula in formulas.items():
        for variable in formula.variables:
            if len(variable.columns) == 1 and _is_factor(variable, data):
                factors.setdefault(variable.columns[0], []).append(name)
            elif isinstance(variable.node, Name):
                numbers.setdefault(variable.columns[0], []).append(name)
    for column, names in numbers.items():
        if _is_label(data, column):
            yield _label_finding(data, column, names)
    for column, names in factors.items():
        if _is_new_in_every_group(data, column):
            text = (
                f"The term {column} cannot help {listing(map(called, names))} here, because a held-out group's "
                "level of it is never seen in training. For new rows of known groups, leave out groups=."
            )
            yield Finding("term is the groups", Text(text), {}, tuple(names), (column,))


def _coded_classes(study: Evidence) -> Iterator[Finding]:
    target, values = study.experiment.target, np.unique(study.experiment.response.observed)
    is_open = "family" not in study.options and all(model.family is None for model in study.models.values())
    if (
        is_open
        and target.outcome == "number"
        and len(values) == 2
        and isinstance(target.formula.response.node, Name)
    ):
        text = (
            f"{target.name} is only ever {values[0]:g} or {values[1]:g}, but is modelled as a number. "
            f"If these are classes, write C({quote(target.name)}) as the response."
        )
        yield Finding("coded classes", Text(text), {}, tuple(study.models), (target.name,))


def _is_factor(variable: Variable, data: Dataset) -> bool:
    if isinstance(variable.node, Call):
        return variable.node.function in ("C", "factor")
    return isinstance(data[variable.columns[0]], Factor)


def _is_label(data: Dataset, column: str) -> bool:
    if not (is_label_name(column) or column == data.grouped_by):
        return False
    values = np.asarray(data[column], dtype=float)
    return column not in data.dates and not (values % 1 > 0).any() and len(np.unique(values)) > 2


def _label_finding(data: Dataset, column: str, names: list[str]) -> Finding:
    advice = "Leave it out"
    if column != data.grouped_by and len(np.unique(np.asarray(data[column]))) <= len(data) / 2:
        advice = f"Write C({quote(column)}), or leave it out and pass groups={column!r}"
    text = (
        f"{column} looks like a label, but is used as a number in {listing(map(called, names), 3)}. {advice}."
    )
    return Finding("label as number", Text(text), {}, tuple(names), (column,))


def _is_new_in_every_group(data: Dataset, column: str) -> bool:
    if data.units is None or data.in_time_order:
        return False
    codes = as_factor(data[column]).codes
    pairs = np.unique(np.c_[codes, data.units][codes >= 0], axis=0)
    return len(pairs) == len(np.unique(pairs[:, 0]))
