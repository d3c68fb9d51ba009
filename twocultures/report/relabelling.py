"""Tables of means, contrasts, effects and tests, in the words of the paper that they stand in."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import pandas as pd

from twocultures.report.footnotes import footnote, term_in_words, with_labels
from twocultures.report.wording import Wording, p_value
from understanding.display import Note, Summary, Table

_COMPARISON = re.compile(r"( - | / | vs )")


def relabelled(summary: Summary, wording: Wording, subject: str | None) -> Summary:
    """`subject` is the column whose levels are contrasted, if there is one."""
    blocks = [_table(b, wording, subject) if isinstance(b, Table) else b for b in summary.blocks]
    return with_footnotes(replace(summary, blocks=blocks), wording)


def with_footnotes(summary: Summary, wording: Wording) -> Summary:
    blocks = [Note(footnote(b.text, wording)) if isinstance(b, Note) else b for b in summary.blocks]
    return replace(summary, blocks=blocks)


def _table(table: Table, wording: Wording, subject: str | None) -> Table:
    index = table.frame.index
    levels = [
        pd.Index([_value(name, value, wording, subject) for value in index.get_level_values(at)], name=name)
        for at, name in enumerate(index.names)
    ]
    frame = table.frame.set_axis(pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0])
    if "change" in frame:
        # Each row of effects has its own variable.
        names = index.get_level_values(-1)
        frame["change"] = [_compared(*pair, wording) for pair in zip(frame["change"], names, strict=True)]
    named = {str(name): wording.labels[name] for name in index.names if name in wording.labels}
    return replace(
        table, frame=frame, title=with_labels(table.title, wording), labels={**table.labels, **named}
    )


def _value(name: Hashable, value: Hashable, wording: Wording, subject: str | None) -> Hashable:
    if name == "contrast":
        return _compared(str(value), subject, wording)
    if name in (None, "term") and isinstance(value, str):
        return term_in_words(value, wording)
    return wording.level(str(name), value) if name in wording.levels else value


def _compared(text: str, column: str | None, wording: Wording) -> str:
    """Only a whole level is replaced, so a contrast that the user named stays as it is."""
    return "".join(wording.level(column, piece) for piece in _COMPARISON.split(text))


def named_once(table: Table) -> Table:
    """A factor's name stands only beside the first of its rows."""
    index = table.frame.index
    *outer, names = map(index.get_level_values, range(index.nlevels))
    names = names.where(~index.duplicated(), "")
    return replace(
        table, frame=table.frame.set_axis(pd.MultiIndex.from_arrays([*outer, names]) if outer else names)
    )


def for_a_journal(table: Table, drop: Sequence[str], level: float | None) -> Table:
    """Without the columns in `drop`, and with p-values as the other tables of a paper have them.

    `level` is that of the estimates' intervals, if it is known.
    """
    frame = table.frame.drop(columns=[name for name in table.frame if name in drop])
    if "p_value" in frame and frame["p_value"].dtype.kind == "f":
        frame["p_value"] = pd.Series(list(map(p_value, frame["p_value"])), frame.index, dtype=object)
    heading = {"estimate": f"estimate [{100 * level:g}% interval]"} if level and "lower" in frame else {}
    return replace(table, frame=frame, labels={**table.labels, **heading})
