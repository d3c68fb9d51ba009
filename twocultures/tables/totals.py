"""Rows that summarise other rows. A label suggests one, and arithmetic confirms it."""

import math
import re
from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from understanding.errors import DataError

from .grid import Grid
from .layout import rows_named, shown
from .numbers import Numbers, matches

TOTAL_WORDS = "totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis"
TOTAL = rf"(?i)(.* )?(sub-?)?({TOTAL_WORDS}|overall)([ :(].*)?|(?-i:All)"
# Only these labels are questioned when the arithmetic fails; the others also occur in ordinary text.
PLAIN_TOTAL = rf"(?i)(grand |sub-?)?({TOTAL_WORDS})( ?[:(].*)?"
MEAN = "mean|average|avg|mittelwert|moyenne"
STATISTICS: dict[str, Callable[[np.ndarray], float]] = {
    MEAN: np.mean,
    "median": np.median,
    r"sd|std|st\.? ?dev|standard deviation": lambda values: values.std(ddof=1),
    "min|minimum": np.min,
    "max|maximum": np.max,
    "count|n": len,
    r"se|sem|std\.? ?err(or)?|standard error": lambda values: values.std(ddof=1) / np.sqrt(len(values)),
    "var|variance": lambda values: values.var(ddof=1),
}
SUMMARY = rf"{TOTAL}|({'|'.join(STATISTICS)}|(grand |sample )?({MEAN})( values?)?)([.:]| ?\(.*)?"
INCIDENTAL = r"(?i)n|se|var"
PLAIN_MEAN = r"(?i)(overall |grand )?(mean|average)( ?[:(].*)?"


def observations(body: Grid, numbers: list[Numbers], totals: str, notes: list[str]) -> np.ndarray:
    """Which rows to keep. "Total" can also be a kind of surgery, and "Average" a rating."""
    drop = np.zeros(len(body.rows), bool)
    if totals == "keep":
        return ~drop
    measures = [column.comma if column.mark == "," else column.point for column in numbers if column.mostly]
    labels = [
        cells.dictionary_encode() if column.coded is None else column.coded
        for cells, column in zip(body.columns, numbers, strict=True)
        if not column.complete
    ]
    for cells in labels:
        codes = np.asarray(cells.indices)
        if not (summary := matches(cells.dictionary, SUMMARY)).any():
            continue
        total = matches(cells.dictionary, TOTAL)[codes]
        # Only a label that occurs once, at the foot of the table, is taken for a statistic.
        foot = np.logical_and.accumulate((summary & (np.bincount(codes) == 1))[codes][::-1])[::-1]
        rest = ~(foot | total | drop)
        for row in np.flatnonzero(foot).tolist():
            # Nitrogen and the south-east are no statistics, unless the figures say so or they follow one.
            label = cells[row].as_py()
            if not re.fullmatch(INCIDENTAL, label) or _summarises(label, row, rest, measures):
                break
            foot[row], rest[row] = False, not drop[row]
        rows = [
            row for row in np.flatnonzero(foot).tolist() if not re.fullmatch(INCIDENTAL, cells[row].as_py())
        ]
        if any(_summarises(cells[row].as_py(), row, rest, measures) for row in rows):
            drop |= foot
        if _add_up(total & ~drop, rest, measures):
            drop |= total
        doubtful = matches(cells.dictionary, PLAIN_TOTAL)[codes] & ~drop
        # A mean, unlike a rating called "Average", leaves the other labels of its row empty.
        for row in np.flatnonzero(matches(cells.dictionary, PLAIN_MEAN)[codes] & foot & ~drop).tolist():
            doubtful[row] = sum(bool(other[row].as_py()) for other in labels) == 1
        if totals == "drop":
            drop |= doubtful
        else:
            _question_totals(body, doubtful, foot, notes)
    if not drop.any():
        drop[-1] = _unlabelled_total(body, measures)
    if drop.any():
        first = shown(body.row(int(drop.argmax())))
        notes.append(f"Left out {rows_named(body.rows[drop])} ({first}): a summary of other rows.")
    return ~drop


def _question_totals(body: Grid, total: np.ndarray, foot: np.ndarray, notes: list[str]) -> None:
    if not total.any():
        return
    rows, first = rows_named(body.rows[total]), shown(body.row(int(total.argmax())))
    if (total & foot).any():
        raise DataError(
            f"The label in {rows} ({first}) suggests a summary, but the rows above do not give it. "
            "Set totals='drop' to leave it out, or totals='keep' if it is an observation."
        )
    notes.append(
        f"Kept {rows} ({first}): not the sum of other rows. Set totals='drop' to leave such rows out."
    )


def _agrees(written: float, computed: float) -> bool:
    """Equal after rounding to the digits written. Zeros and ones agree too easily to count."""
    if not np.isfinite(written) or written in (0, 1):
        return False
    decimals = len(np.format_float_positional(written).partition(".")[2])
    return bool(
        abs(written - computed) <= min(0.51 * 10.0**-decimals, 0.02 * abs(written)) + 1e-9 * abs(written)
    )


def _equals(written: float, statistic: Callable[[np.ndarray], float], values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    return len(values) > 1 and _agrees(written, statistic(values))


def _summarises(label: str, row: int, rest: np.ndarray, measures: list[np.ndarray]) -> bool:
    name = label.partition("(")[0]
    named = [statistic for words, statistic in STATISTICS.items() if re.search(rf"(?i)\b({words})\b", name)]
    statistic = named[-1] if named else np.sum
    agree = [_equals(values[row], statistic, values[rest]) for values in measures if np.isfinite(values[row])]
    # One column in several can sit at its median or extreme by chance; a sum cannot.
    return 2 * sum(agree) > len(agree) if named else any(agree)


def _add_up(total: np.ndarray, rest: np.ndarray, measures: list[np.ndarray]) -> bool:
    """Whether the labelled rows together, or most of them alone, are the sum of the rows they stand for."""
    rows = np.flatnonzero(total)[:200]
    starts = np.r_[0, rows + 1]
    for values in measures if len(rows) else []:
        subtotals = sum(
            _equals(values[row], np.sum, values[start:row]) for start, row in zip(starts, rows, strict=False)
        )
        if 2 * subtotals > len(rows) or _equals(round(np.nansum(values[total]), 9), np.sum, values[rest]):
            return True
    return False


def _unlabelled_total(body: Grid, measures: list[np.ndarray]) -> bool:
    """A last row of sums, under no label or one in another language; or of means, under no label."""
    written = [values for values in measures if math.isfinite(values[-1])]
    if len(body.rows) < 6 or not written:
        return False
    if len(written) > 1 and all(_equals(values[-1], np.mean, values[:-1]) for values in written):
        # A central observation can equal whole means by chance.
        unlabelled = any(pc.index(cells, "").as_py() == len(cells) - 1 for cells in body.columns)
        return unlabelled and any(values[-1] % 1 for values in written)
    for values in written:
        if not (_equals(values[-1], np.sum, values[:-1]) and np.count_nonzero(np.nan_to_num(values)) > 3):
            return False
    return len(written) > 1 or "" in body.row(-1)
