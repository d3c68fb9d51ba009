"""Cells read as numbers, under both conventions for the decimal mark."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV"]
MISSING = ["", "NA", "N/A", "N/a", "n/a", "n.a.", "N.A.", "NaN", "nan", "NULL", "null", "<NA>", "NaT"]
MISSING += ["\\N", ".", "?", *SPREADSHEET_ERRORS]
# Among words, these can be levels. "None" is in neither list: among numbers it may mean zero.
MISSING_NUMBER = ["-", "--", "\u2013", "\u2014", "..", "na", "Na", "NAN", "Null"]
MISSING_NUMBER += ["missing", "Missing", "MISSING"]
UNIT = "[$€£¥%]"
_GROUP = {".": "[, '\u2019]", ",": "[. '\u2019]"}
_WRITTEN = {
    mark: re.compile(
        rf"[-+]?(((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?|(?i:inf|infinity))"
    )
    for mark, group in _GROUP.items()
}
_FIGURES = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_PROBE = 200


@dataclass(frozen=True)
class Numbers:
    """Each cell's value with a decimal point and with a decimal comma; NaN where it has none.

    `coded` keeps the cells' dictionary encoding, if reading them took one.
    """

    point: np.ndarray
    comma: np.ndarray
    missing: np.ndarray
    unit: str = ""
    coded: pa.DictionaryArray | None = None

    @cached_property
    def found(self) -> np.ndarray:
        return ~(np.isnan(self.point) & np.isnan(self.comma))

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.found))

    @cached_property
    def present(self) -> int:
        return len(self.missing) - int(np.count_nonzero(self.missing))

    @property
    def complete(self) -> bool:
        """Whether every cell is a number or missing."""
        return self.count >= self.present

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark under which more cells are numbers; None when they do not tell."""
        if self.point is self.comma:
            return None
        lead = np.count_nonzero(np.isnan(self.comma)) - np.count_nonzero(np.isnan(self.point))
        return None if lead == 0 else "." if lead > 0 else ","

    @property
    def mostly(self) -> bool:
        return 2 * self.count >= self.present > 0

    def take(self, keep: np.ndarray) -> "Numbers":
        return Numbers(self.point[keep], self.comma[keep], self.missing[keep], self.unit)


def among(cells: pa.Array, words: Collection[str]) -> np.ndarray:
    return np.asarray(pc.is_in(cells, pa.array(words, cells.type)))


def holds(cells: pa.Array, character: str) -> bool:
    """Whether any cell has this character. Arrow's bytes rule most columns out far sooner than its search."""
    text = cells.buffers()[2]
    if text is None or not (np.frombuffer(text, np.uint8) == ord(character)).any():
        return False
    return bool(pc.any(pc.match_substring(cells, character)).as_py())


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, f"^(?:{pattern})$").fill_null(False))


def number_text(value: float) -> str:
    """A stored 1.234 is known not to be a thousand; a fourth decimal says so."""
    text = repr(value).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


@lru_cache(maxsize=8)
def codes_of(missing: tuple[str, ...]) -> np.ndarray:
    """The numbers among the spellings of missing."""
    values = _grouped(pa.array([word for word in missing if "," not in word], pa.string()), ".")
    return values[~np.isnan(values)]


def holds_number(cells: pa.Array) -> np.ndarray:
    """Whether each cell is a number under either mark, whatever the cells beside it are."""
    bare = pc.replace_substring_regex(_normalised(cells), f" ?{UNIT} ?", "")
    return matches(bare, "|".join(pattern.pattern for pattern in _WRITTEN.values()))


def read_numbers(cells: pa.Array, missing: Collection[str] = ()) -> Numbers:
    # Most numeric columns have no gap but an empty cell, and need no search for other spellings of one.
    if not missing and (values := _plain(_without_empty(cells), ".")) is not None:
        return _with_rival(cells, values, np.isnan(values), ".")
    spellings = [*MISSING, *MISSING_NUMBER, *missing]
    if any(map(_FIGURES.fullmatch, cells[:_PROBE].to_pylist())):
        absent = among(cells, spellings)
        for mark in ".,":
            if (values := _plain(_masked(cells, absent), mark)) is not None:
                return _with_rival(cells, values, absent, mark)
    coded = cells.dictionary_encode()
    codes, absent = np.asarray(coded.indices), among(coded.dictionary, spellings)
    distinct, unit = _without_unit(_normalised(pc.if_else(absent, "", coded.dictionary)))
    point, comma = _grouped(distinct, "."), _grouped(distinct, ",")
    if np.isnan(point).all() and np.isnan(comma).all():
        none = _no_numbers(len(cells))
        return Numbers(none, none, absent.take(codes), "", coded)
    return Numbers(point[codes], comma[codes], absent.take(codes), unit, coded)


def _with_rival(cells: pa.Array, values: np.ndarray, absent: np.ndarray, mark: str) -> Numbers:
    """Few columns also fit the other convention, and their first rows usually show it."""
    other = "," if mark == "." else "."
    fits = all(map(_WRITTEN[other].fullmatch, compress(cells[:_PROBE].to_pylist(), ~absent[:_PROBE])))
    if fits and not holds(cells, mark):
        return Numbers(values, values, absent)
    rival = _grouped(_masked(cells, absent), other) if fits else _no_numbers(len(cells))
    return Numbers(values, rival, absent) if mark == "." else Numbers(rival, values, absent)


@lru_cache(maxsize=1)
def _no_numbers(count: int) -> np.ndarray:
    return np.broadcast_to(np.nan, count)


def is_filled(cells: pa.Array) -> np.ndarray:
    ends = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
    return ends[1:] > ends[:-1]


def _without_empty(cells: pa.Array) -> pa.Array:
    return cells if (filled := is_filled(cells)).all() else _masked(cells, ~filled)


def _masked(cells: pa.Array, absent: np.ndarray) -> pa.Array:
    """The cells with nulls, sharing their text."""
    valid = np.packbits(np.r_[np.zeros(cells.offset, bool), ~absent], bitorder="little")
    return pa.Array.from_buffers(
        cells.type, len(cells), [pa.py_buffer(valid), *cells.buffers()[1:]], offset=cells.offset
    )


def _normalised(cells: pa.Array) -> pa.Array:
    # NFKC would make a digit of a footnote's mark or an exponent, as in 12.5¹ and 10².
    plain = pc.utf8_normalize(pc.replace_substring_regex(cells, r"\p{No}", "?"), "NFKC")
    return pc.replace_substring(plain, "\u2212", "-")


def _plain(cells: pa.Array, mark: str) -> np.ndarray | None:
    """The quick path, for a column in which every cell is a bare number."""
    with suppress(pa.ArrowInvalid):
        # A cast is slow to fail on a long column.
        for part in (cells[:_PROBE], cells[::97], cells) if len(cells) > 2_000 else (cells,):
            if mark == ",":
                part = pc.replace_substring(pc.replace_substring(part, ".", "?"), ",", ".")
            values = part.cast(pa.float64())
        return values.to_numpy(zero_copy_only=False)
    return None


def _grouped(cells: pa.Array, mark: str) -> np.ndarray:
    """Values of the cells that are numbers with this decimal mark, with or without thousands marks."""
    fits = matches(cells, _WRITTEN[mark].pattern)
    bare = pc.replace_substring(pc.replace_substring_regex(cells.filter(fits), _GROUP[mark], ""), ",", ".")
    values = np.full(len(cells), np.nan)
    values[fits] = bare.cast(pa.float64())
    return values


def _without_unit(cells: pa.Array) -> tuple[pa.Array, str]:
    """Remove a currency or percent sign, if every number but zero has the same one."""
    numeric = cells.filter(matches(cells, rf".*([1-9]|\d.*{UNIT}|{UNIT}.*\d).*"))
    units = pc.extract_regex(numeric, f"(?P<unit>{UNIT}|$)").field(0).unique().to_pylist()
    if len(units) != 1 or not units[0]:
        return cells, ""
    return pc.replace_substring_regex(cells, f" ?{UNIT} ?", ""), units[0]
