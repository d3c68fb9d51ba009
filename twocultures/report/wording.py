"""Columns, levels and terms as a paper names them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from understanding.display import Rounded
from understanding.display.rounding import MISSING
from understanding.errors import OptionError, listing, require_whole
from understanding.formula import Variable
from understanding.formula.expressions import Call, Name
from understanding.formula.spelling import with_columns

type Labels = Mapping[str, str]
type LevelLabels = Mapping[str, Mapping[Hashable, str]]

_MOST_DIGITS = 12
TIMES = " \N{MULTIPLICATION SIGN} "


@dataclass(frozen=True)
class Wording:
    """`labels` rename columns, and whatever else a table shows by name; `levels` rename each column's values."""

    labels: Labels
    levels: LevelLabels

    @classmethod
    def of(
        cls, of_files: Iterable[Labels], labels: Labels | None, levels: LevelLabels | None = None
    ) -> Wording:
        """The user's labels come before a file's own."""
        labels, levels = {} if labels is None else labels, {} if levels is None else levels
        if not isinstance(labels, Mapping) or not all(isinstance(label, str) for label in labels.values()):
            raise OptionError(
                "labels is a dict of text, as {'age': 'Age, years'}. Rename values with levels=."
            )
        if not isinstance(levels, Mapping) or not all(isinstance(own, Mapping) for own in levels.values()):
            raise OptionError("levels holds a dict for each column, as {'sex': {1: 'Male', 2: 'Female'}}.")
        own = {name: label for file in of_files for name, label in file.items()}
        # Files cut long labels short, which can leave several columns with the same one.
        uses = Counter(own.values())
        own = {name: label if uses[label] == 1 else f"{label} ({name})" for name, label in own.items()}
        return cls({**own, **labels}, levels)

    def name(self, name: str) -> str:
        return self.labels.get(name, name)

    def expression(self, text: str) -> str:
        """A formula's spelling, with its columns by their labels."""
        return self.labels.get(text) or with_columns(text, self.name)

    def variable(self, variable: Variable) -> str:
        if variable.name not in self.labels and (column := bare_column(variable)) is not None:
            return self.name(column)
        text = self.expression(variable.name)
        return text[2:-1] if variable.name.startswith("I(") and variable.name not in self.labels else text

    def level(self, column: str | None, level: Hashable) -> str:
        """`level` may be given as it prints: ``"2.0"`` finds the label of 2."""
        if level in (own := self.levels.get(column or "", {})):
            return str(own[level])
        printed = {_printed(key): str(label) for key, label in own.items()}
        text = _printed(level)
        return printed.get(text) or printed.get(text.removesuffix(".0"), text)


def _printed(level: Hashable) -> str:
    return f"{level:.10g}" if isinstance(level, float) else str(level)


class Worded:
    """A table for a paper, which has labels."""

    wording: Wording


def bare_column(variable: Variable) -> str | None:
    """The column that a variable is, or that it only declares to be a factor."""
    match variable.node:
        case Name(column) | Call("C" | "factor" | "ordered", (Name(column), *_)):
            return column
    return None


def p_value(value: float) -> Rounded:
    """To the three decimals that journals ask for."""
    if value != value:
        return Rounded(MISSING)
    return Rounded("<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}")


def require_digits(digits: int) -> None:
    require_whole("digits", digits, 0)
    if digits > _MOST_DIGITS:
        raise OptionError(
            f"digits may be {_MOST_DIGITS} at most. The result's .table has the unrounded numbers."
        )


def listed(labels: Iterable[str]) -> str:
    """All of them in a sentence, apart by semicolons if one has a comma of its own."""
    *first, last = labels = list(labels)
    if first and any("," in label for label in labels):
        return f"{'; '.join(first)}; and {last}"
    return listing(labels, len(labels))


def plural(ratio: str) -> str:
    """``odds ratios``, or ``ratios of means``."""
    return ratio.replace("ratio", "ratios", 1)


def as_names(setting: str, names: str | Iterable[str] | None) -> list[str]:
    """One name or several, as a list."""
    found = [] if names is None else list(names) if isinstance(names, Iterable) else [names]
    found = [names] if isinstance(names, str) else found
    if not all(isinstance(name, str) for name in found):
        raise OptionError(f"{setting} takes a name or a list of names, not {names!r}.")
    return found
