"""A `Table` as columns of rounded text, which each renderer only has to escape and arrange."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import pandas as pd

from understanding.display.blocks import Block, Detail, Format, Interval, Plot, Rounded, Table, WithError
from understanding.display.rounding import (
    is_missing,
    is_number,
    show,
    show_errors,
    show_intervals,
    show_numbers,
    visible,
    with_one_precision,
)

MOST_ROWS = 1000
_USUAL_FORMATS: dict[str, Format] = {
    "p_value": "p",
    "df": "count",
    "statistic": "statistic",
    **dict.fromkeys(("loglik", "aic", "bic"), "criterion"),
}
_USUAL_LABELS = {"std_error": "std. error", "p_value": "p-value", "aic": "AIC", "bic": "BIC"}


@dataclass(frozen=True)
class Column:
    """On paper, numbers that their author rounded are centred; others stand to the right."""

    label: str
    cells: Sequence[str]
    numeric: bool = False
    span: str = ""
    is_centred: bool = False


@dataclass(frozen=True)
class Grid:
    """`stubs` name the rows. `footnote` is the legend, and says how many rows were left out, if any were."""

    title: str
    stubs: Sequence[Column]
    columns: Sequence[Column]
    highlighted: Sequence[bool]
    footer_start: int
    footnote: str
    indented: Sequence[bool]

    @property
    def every_column(self) -> list[Column]:
        return [*self.stubs, *self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*(column.cells for column in self.every_column), strict=True))

    def in_panels(self, parts: Sequence[Sequence[Column]]) -> list["Grid"]:
        """A table for each run of columns, with the title over the first and the footnote under the last."""
        return [
            replace(
                self,
                columns=part,
                title="" if at else self.title,
                footnote=self.footnote if at == len(parts) - 1 else "",
            )
            for at, part in enumerate(parts)
        ]


def spans_of(columns: Sequence[Column]) -> list[tuple[str, int]]:
    """Each heading over these columns, with how many it covers; empty if there is no heading."""
    runs = [(span, len(list(run))) for span, run in groupby(column.span for column in columns)]
    return runs if any(span for span, _ in runs) else []


def lay_out(table: Table, *, for_paper: bool = False) -> Grid:
    """`for_paper` keeps every row, and gives each column one number of decimals."""
    frame, footer_start = (
        table.frame.iloc[: None if for_paper else MOST_ROWS],
        len(table.frame) - table.footer,
    )
    folded = {name: pair for name, pair in table.intervals.items() if {name, *pair} <= set(frame.columns)}
    bounds = {bound for pair in folded.values() for bound in pair}
    span_of = {name: visible(span) for span, names in table.spans.items() for name in names}
    columns = []
    for name, series in frame.items():
        if name in bounds:
            continue
        key: Any = name
        kind, values = table.formats.get(key, _USUAL_FORMATS.get(key)), series.tolist()
        if key in folded:
            values = list(map(Interval, values, *(frame[bound].tolist() for bound in folded[key])))
        label = table.labels.get(key, _USUAL_LABELS.get(key, key))
        cells, numeric = _cells(values, kind)
        if for_paper and numeric and kind in (None, "number"):
            cells[:footer_start] = with_one_precision(values[:footer_start], cells[:footer_start])
        is_centred = any(type(value) is Rounded for value in values)
        columns.append(Column(_name(label), cells, numeric, span_of.get(key, ""), is_centred))
    left_out = len(table.frame) - len(frame)
    footnotes = [f"and {left_out:,} more rows" if left_out else "", visible(table.legend)]
    indented = set(table.indented)
    return Grid(
        visible(table.title),
        _stubs(frame.index, table),
        columns,
        [label in table.highlight for label in frame.index],
        footer_start,
        ". ".join(filter(None, footnotes)),
        [at in indented for at in range(len(frame))],
    )


def shown_blocks(blocks: Sequence[Block], *, details: bool, plots: bool = False) -> Iterator[Block]:
    """The blocks that a medium shows, with each `Detail` either computed or left out."""
    for block in blocks:
        if isinstance(block, Detail):
            yield from shown_blocks(block.make() if details else (), details=details, plots=plots)
        elif plots or not isinstance(block, Plot):
            yield block


def has_row_names(index: pd.Index) -> bool:
    """False for an index that merely numbers the rows from 0."""
    return any(name is not None for name in index.names) or not index.equals(pd.RangeIndex(len(index)))


def _cells(values: list[Any], kind: Format | None) -> tuple[list[str], bool]:
    present = [value for value in values if not is_missing(value)]
    if all(type(value) in (int, float) for value in present):
        return show_numbers([float("nan") if is_missing(v) else float(v) for v in values], kind), True
    intervals = [value for value in values if type(value) is Interval]
    pairs = [value for value in values if type(value) is WithError]
    together = {
        Interval: iter(show_intervals(intervals, kind) if intervals else ()),
        WithError: iter(show_errors(pairs) if pairs else ()),
    }
    cells = [
        next(together[type(value)]) if type(value) in together else show(value, kind) for value in values
    ]
    return cells, bool(intervals or pairs) or any(
        is_number(value) or type(value) is Rounded for value in present
    )


def _name(label: object) -> str:
    """Labels identify, so they are not rounded beyond floating-point noise."""
    if isinstance(label, tuple):
        return " ".join(map(_name, label))
    return f"{label:.10g}" if isinstance(label, float) else visible(label)


def _stubs(index: pd.Index, table: Table) -> list[Column]:
    if not has_row_names(index):
        return []
    stubs = []
    paths = list(zip(*(map(_name, index.get_level_values(at)) for at in range(index.nlevels)), strict=True))
    for level, name in enumerate(index.names):
        is_outer = level < index.nlevels - 1
        cells = [
            "" if is_outer and row and paths[row - 1][: level + 1] == path[: level + 1] else path[level]
            for row, path in enumerate(paths)
        ]
        stubs.append(Column("" if name is None else _name(table.labels.get(str(name), name)), cells))
    return stubs
