"""What stands under a coefficient table: the rows of its foot, and its notes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from twocultures.report.estimates import Column
from twocultures.report.wording import Wording, listed
from understanding.display import Criterion, Rounded
from understanding.display.rounding import is_missing, with_places
from understanding.fits import Fit
from understanding.selection.ranking import unrankable

_CRITERIA = ("AIC", "BIC")


def foot_rows(columns: Sequence[Column], wording: Wording) -> dict[str, list[object]]:
    """A cell for each column. What all columns share in their scale needs no row."""
    left_out = not_ranked(columns)
    scales = [_scale(column, wording) for column in columns]
    differing = [name for name in scales[0] if len({scale[name] for scale in scales} - {""}) > 1]
    sections: list[list[Mapping[str, object]]] = [
        [{name: scale[name] for name in differing} for scale in scales],
        [_size(column.whole.fit) for column in columns],
        [{} if column.is_crude else column.whole.account.foot for column in columns],
        [{} if c.is_crude or c.name in left_out else _criteria(c.whole.fit) for c in columns],
        [{"Standard errors": _errors(column)} for column in columns],
    ]
    rows: dict[str, list[object]] = {}
    for section in sections:
        for at, facts in enumerate(section):
            for name, value in facts.items():
                if not is_missing(value) and value != "":
                    rows.setdefault(name, [""] * len(columns))[at] = _shown(name, value)
    return rows


def notes_of(columns: Sequence[Column], has_criteria: bool) -> list[str]:
    """Each caveat once, with the columns that it is about."""
    about: dict[str, list[str]] = {}
    for column in columns:
        # Crude fits are given the rows that the whole one kept.
        inherited = column.whole.fit.design.rows if column.is_crude else None
        for caveat in dict.fromkeys(
            [*(inherited.notes + inherited.caveats if inherited else ()), *column.caveats]
        ):
            about.setdefault(caveat, []).append(column.name)
    notes = [
        caveat if len(names) == len(columns) else f"{listed(names)}: {caveat}"
        for caveat, names in about.items()
    ]
    left_out = not_ranked(columns) if has_criteria else {}
    return notes + [f"{name} has no AIC or BIC here: {why}." for name, why in left_out.items()]


def not_ranked(columns: Sequence[Column]) -> dict[str, str]:
    """Criteria in one row invite a ranking, so those that cannot be ranked are left out."""
    fits = {column.name: column.whole.fit for column in columns if not column.is_crude}
    first, design = next((name, fit.design) for name, fit in fits.items())
    alike = {
        name: fit
        for name, fit in fits.items()
        if name == first
        or (
            design.has_rows
            and fit.design.has_rows
            and fit.design.shares(design, lambda rows: rows.response.observed)
        )
    }
    others = {name: f"its rows or response are not those of {first}" for name in fits if name not in alike}
    reasons = (unrankable(alike) if design.has_rows else {first: "it no longer has its rows"}) | others
    return {name: reasons[name] for name in fits if name in reasons}


def _scale(column: Column, wording: Wording) -> dict[str, str]:
    fit, method = column.whole.fit, column.whole.account.method
    response, event = fit.design.formula.response, fit.target.event
    return {
        "Response": wording.variable(response),
        "Event": "" if event is None else wording.level(fit.target.name, event),
        "Model": method[:1].upper() + method[1:],
    }


def _size(fit: Fit) -> dict[str, object]:
    design, target = fit.design, fit.target
    is_counted = target.outcome == "event" and target.classes and target.weights_are in (None, "counts")
    return {
        "Rows": int(fit.n),
        "Events": round(design.extent.total) if is_counted and design.has_rows else "",
    }


def _criteria(fit: Fit) -> dict[str, object]:
    return dict(zip(_CRITERIA, map(Criterion, (fit.aic, fit.bic)), strict=True))


def _errors(column: Column) -> str:
    return ", or ".join(dict.fromkeys(source.account.errors for source in column.sources))


def _shown(name: str, value: object) -> object:
    return Rounded(with_places(value, 3)) if name.endswith("R²") and isinstance(value, float) else value
