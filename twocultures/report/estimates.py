"""One column of a coefficient table: a fit's estimates, or the crude ones that stand beside them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from twocultures.report.entries import Entry, entries_of
from twocultures.report.footnotes import caveats_of, footnote
from twocultures.report.wording import Wording
from understanding.account import Account
from understanding.errors import OptionError, TwoCulturesError, listing, naming
from understanding.fits import Fit
from understanding.formula import Term
from understanding.model import model_of


def has_coefficients(fit: Any) -> bool:
    with suppress(AttributeError):
        return isinstance(fit, Fit) and "estimate" in fit.coefficients  # type: ignore[attr-defined]
    return False


@dataclass(frozen=True, eq=False)
class Source:
    """A fit, and the `entries` that a column takes from it. With `ratios`, those that have one are exponentiated."""

    fit: Any
    account: Account
    coefficients: pd.DataFrame
    entries: Sequence[Entry]
    ratios: bool

    @classmethod
    def of(cls, fit: Any, wording: Wording, ratios: bool, profile: bool) -> Source:
        account, table = fit.account, fit.coefficients
        if profile:
            bounds = fit.confint("profile")
            table = table.assign(lower=bounds["lower"].to_numpy(), upper=bounds["upper"].to_numpy())
        return cls(
            fit,
            account,
            table,
            entries_of(table, fit.core.design.encoding, account, wording, fit.target.outcome == "classes"),
            ratios,
        )

    def ratio_of(self, entry: Entry) -> str:
        return entry.part.ratio if self.ratios and entry.kind != "other" else ""

    @property
    def has_further_parts(self) -> bool:
        """Whether its first part is the mean, and the others have formulas of their own."""
        return self.coefficients.index.nlevels > 1 and self.fit.target.outcome != "classes"

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each entry that is a coefficient. A ratio's standard error is the delta method's."""
        entries = [entry for entry in self.entries if entry.position is not None]
        table = pd.DataFrame(self.coefficients).iloc[[entry.position for entry in entries]].copy()
        if (rows := np.array([bool(self.ratio_of(entry)) for entry in entries], dtype=bool)).any():
            scaled = [name for name in ("estimate", "lower", "upper") if name in table]
            with np.errstate(over="ignore"):
                table.loc[rows, scaled] = np.exp(table.loc[rows, scaled])
            if "std_error" in table:
                table.loc[rows, "std_error"] *= table.loc[rows, "estimate"]
        return table.set_axis(
            [": ".join(map(str, key)) if isinstance(key, tuple) else key for key in table.index]
        )

    def numbers(self) -> list[tuple[Entry, dict[str, float]]]:
        """Each entry with its row of `table`, which is empty for a reference level."""
        rows = iter(self.table.to_dict("records"))
        return [(entry, {} if entry.position is None else next(rows)) for entry in self.entries]

    @cached_property
    def term_tests(self) -> pd.DataFrame:
        """The fit's own tests of whole terms; empty if it has none."""
        with suppress(TwoCulturesError, AttributeError):
            return self.fit.anova()
        return pd.DataFrame()

    def term_p_value(self, term: Term) -> float:
        return float(self.term_tests["p_value"].get(term.name, np.nan)) if len(self.term_tests) else np.nan


@dataclass(frozen=True, eq=False)
class Column:
    """`whole` is the fit with all its terms, which is the only one of the `sources` unless the column is crude."""

    name: str
    whole: Source
    sources: Sequence[Source]
    is_crude: bool = False

    def caveats(self, wording: Wording) -> list[str]:
        """What holds for only some of the crude fits says for which."""
        found: dict[str, list[Source]] = {}
        for source in self.sources:
            for caveat in caveats_of(source.fit):
                found.setdefault(footnote(caveat, wording), []).append(source)
        return [
            caveat
            if len(sources) == len(self.sources)
            else f"{caveat} That concerns {listing((source.entries[0].heading for source in sources), len(sources))}."
            for caveat, sources in found.items()
        ]


def crude_sources(whole: Source, shown: Sequence[Entry], wording: Wording, profile: bool) -> list[Source]:
    """Each term with only those that use no other columns: its own main effects, powers and transforms."""
    fit, formula = whole.fit, whole.fit.design.formula
    main = {entry.part for entry in whole.entries[: 1 if whole.has_further_parts else None]}
    terms = dict.fromkeys(entry.term for entry in shown if entry.term and entry.part in main)
    if not terms:
        raise OptionError(
            f"Crude estimates take one term at a time, and the table of {fit.model.label} has none."
        )
    sources, fitted = [], {}
    for term in terms:
        text = formula.text(
            other for other in formula.terms if not other.part and _columns(other) <= _columns(term)
        )
        if text not in fitted:
            with naming(text):
                fitted[text] = Source.of(model_of(fit).refit(fit, text), wording, whole.ratios, profile)
        names = {entry.names for entry in shown if entry.term == term}
        everything = len(names) == len({entry.names for entry in whole.entries if entry.term == term})
        own = [
            entry
            for entry in fitted[text].entries
            if entry.term == term and entry.part in main and (everything or entry.names in names)
        ]
        if own:
            sources.append(replace(fitted[text], entries=own))
    return sources


def _columns(term: Term) -> set[str]:
    return {column for variable in term.variables for column in variable.columns}
