"""Tables of means, contrasts, effects and tests, in the words of the paper that they stand in."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

import pandas as pd

from twocultures.report.wording import TIMES, Wording, p_value
from understanding.display import Summary, Table
from understanding.formula.spelling import unquoted

_DECLARED = re.compile(r"(?:C|factor)\((`[^`]*`|[\w.]+)(?:, Treatment\(.*\))?\)")
_COMPARISON = re.compile(r"( - | / | vs )")


def relabelled(summary: Summary, wording: Wording, subject: str | None) -> Summary:
    """`subject` is the column whose levels are contrasted, if there is one."""
    blocks = [
        _table(block, wording, subject) if isinstance(block, Table) else block for block in summary.blocks
    ]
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
    return replace(table, frame=frame, labels={**table.labels, **named})


def _value(name: Hashable, value: Hashable, wording: Wording, subject: str | None) -> Hashable:
    if name == "contrast":
        return _compared(str(value), subject, wording)
    if name in (None, "term") and isinstance(value, str):
        return wording.labels.get(value) or _term(value, wording)
    return wording.levels.get(str(name), {}).get(value, value)


def _compared(text: str, column: str | None, wording: Wording) -> str:
    """Only a whole level is replaced, so a contrast that the user named stays as it is."""
    words = {
        Wording({}, {}).level(None, level): word
        for level, word in wording.levels.get(column or "", {}).items()
    }
    return "".join(words.get(piece, piece) for piece in _COMPARISON.split(text))


def _term(name: str, wording: Wording) -> str:
    """A row that is named otherwise than by a formula keeps its name."""
    cuts = [-1, *(found.start() for found in re.finditer(r":(?! )", unquoted(name))), len(name)]
    variables = [name[start + 1 : stop] for start, stop in pairwise(cuts)]
    bare = [found[1] if (found := _DECLARED.fullmatch(text)) else text for text in variables]
    return TIMES.join(map(wording.expression, bare))


def for_a_journal(table: Table, drop: Sequence[str], level: float | None) -> Table:
    """Without the columns in `drop`, and with p-values as the other tables of a paper have them.

    `level` is that of the estimates' intervals, if it is known.
    """
    frame = table.frame.drop(columns=[name for name in table.frame if name in drop])
    if "p_value" in frame and frame["p_value"].dtype.kind == "f":
        frame["p_value"] = pd.Series(list(map(p_value, frame["p_value"])), frame.index, dtype=object)
    heading = {"estimate": f"estimate [{100 * level:g}% interval]"} if level and "lower" in frame else {}
    return replace(table, frame=frame, labels={**table.labels, **heading})
